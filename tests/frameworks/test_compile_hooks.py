"""The hooks against the real compilers of Triton, Numba and CuPy."""

import importlib.util

import pytest
from hooked_programs import run_hooked, twins


def needs(package):
    missing = importlib.util.find_spec(package) is None
    return pytest.mark.skipif(missing, reason=f"{package} is not installed")


TRITON = """
import os, sys
os.environ["TRITON_CACHE_DIR"] = "own-cache"
import triton, triton.language as tl
from triton.backends.compiler import GPUTarget

@triton.jit
def gather(source, BLOCK: tl.constexpr, index, target):
    i = tl.arange(0, BLOCK)
    tl.store(target + i, tl.load(source + tl.load(index + i)))  # the store

types = {"source": "*fp32", "BLOCK": "constexpr", "index": "*i32", "target": "*fp32"}
source = triton.compiler.ASTSource(gather, types, {"BLOCK": 64})
kernel = triton.compile(source, GPUTarget("cuda", 90, 32))
disturbed = "xdsl" in sys.modules or "cucatch" in kernel.asm["ptx"]
import cubins
result = {**cubins.facts(kernel.asm["cubin"]), "disturbed": disturbed}
"""


@needs("triton")
def test_triton_never_mixes_with_a_plain_run_even_in_the_programs_own_cache(tmp_path):
    before, checked, after = (run_hooked(tmp_path, TRITON, hooks=on) for on in (False, True, False))
    assert before == after and before[0]["kernels"] == ["gather"]
    facts, errors = checked
    assert errors == ""
    assert twins(facts) == ["gather__cucatch"] and not facts["disturbed"]
    assert facts["arguments"][0][:3] == ["source", "index", "target"]
    assert facts["elements"] == {"source": ["f32", 4], "index": ["i32", 4], "target": ["f32", 4]}
    assert [line.endswith("# the store") for line in facts["lines"]] == [True]


@needs("triton")
def test_triton_kernel_that_does_not_assemble_runs_unchecked_and_prints_nothing(tmp_path):
    sabotage = """
from cucatch.integrations import prepare
prepare.prepare_ptx = lambda ptx, *_, **__: ptx + "nonsense"
"""
    facts, errors = run_hooked(tmp_path, sabotage + TRITON)
    assert facts["kernels"] == ["gather"]
    [warning] = errors.splitlines()
    assert "gather runs unchecked: its checked code does not assemble" in warning


NUMBA = """
import types
import numpy as np
np.row_stack = np.vstack
import cubins
from numba import cuda, float32, int32
from numba.cuda import codegen, dispatcher

dispatcher.get_current_device = lambda: types.SimpleNamespace(compute_capability=(9, 0))
codegen.CUDACodeLibrary._ensure_cc = lambda self, cc: (9, 0, "a")
SOURCE = 'extern "C" __device__ int triple(int* out, int x) { *out = 3 * x; return 0; }'
PTX = b'''.version 8.0
.target sm_80
.address_size 64
.visible .func (.param .b32 status) triple(.param .b64 out, .param .b32 x) {
    st.param.b32 [status], 0;
    ret;
}'''
triple = cuda.declare_device("triple", "int32(int32)")

@cuda.jit(device=True)
def put(out, i):
    out[i, 0] = triple(i)  # the store

def fill(n, out):
    if cuda.grid(1) < n:
        put(out, cuda.grid(1))

def together(n, out):
    cuda.cg.this_grid().sync()
    out[n, 0] = 1

def gather(n, out):
    out[int32(out[n, 0]), n] = 1

def build(function, **options):
    kernel = dispatcher._Kernel(function, (int32, float32[:, ::1]), **options)
    return cubins.facts(bytes(kernel.library.get_cubin().code))

result = [
    build(fill, lto=True, link=[cuda.CUSource(SOURCE)]),
    build(fill, lto=True, link=[cuda.PTXSource(PTX)]),
    build(fill, lto=False, link=[cuda.PTXSource(PTX)]),
    build(together, lto=True),
    build(gather, lto=True),
    build(gather, lto=False, max_registers=24),
    build(fill, lto=False, link=[cuda.PTXSource(PTX)], launch_bounds=(1024, 2)),
]

def put_one(out, strided):
    out[out[0]] = strided[0]

kernel = dispatcher._Kernel(put_one, (int32[::1], int32[:]), lto=False)
result.append(cubins.facts(bytes(kernel.library.get_cubin().code)))
"""


@needs("numba_cuda")
def test_numba_with_and_without_lto_and_with_linked_code(tmp_path):
    results, errors = run_hooked(tmp_path, NUMBA)
    assert "cucatch" not in errors
    assert results.pop()["elements"] == {"out": ["int32", 4]}
    for facts in results:
        assert len(twins(facts)) == 1
        assert ["n", *["out"] * 9] in facts["arguments"]
    assert any(line.endswith("# the store") for line in results[0]["lines"])


CUPY = """
import cupy_without_gpu as driver
import cubins, cupy
from cupyx import jit
from cucatch.integrations.frameworks import assemblers

SOURCE = '''template <class T> __global__ void __launch_bounds__(256) put(T* out, const int* at) {
    out[at[threadIdx.x]] = 1;  // the store
}'''
PLAIN = 'extern "C" __global__ void put(int* out, int n) { out[n] = 1; /* the store */ }'

@jit.rawkernel()
def fill(out):
    out[jit.threadIdx.x] = 1

def built(action):
    action()
    return cubins.facts(driver.loaded[-1])

x = cupy.empty(10, "f4")
module = cupy.RawModule(code=SOURCE, name_expressions=["put<float>"], options=("--fmad=false",))
result = {
    "template": built(lambda: module.get_function("put<float>")),
    "ufunc": built(lambda: x + x),
    "jit": built(lambda: fill[1, 10](x)),
}
with open("put.ptx", "w") as file:
    program = cupy.cuda.compiler._NVRTCProgram(PLAIN)
    file.write(type(program).compile.__wrapped__(program)[0].decode())
cupy.RawModule(path="put.ptx").get_function("put")
result["file"] = b"put__cucatch" in driver.loaded[-1]
BOUNDED = PLAIN.replace("void", "void __launch_bounds__(1024, 2)")
result["-dc"] = cubins.facts(cupy.cuda.compiler.compile_using_nvrtc(BOUNDED, ("-dc",))[0])
assemblers._find_ptxas = lambda release: None
result["nvJitLink, bounded"] = built(cupy.RawKernel(BOUNDED, "put").compile)
result["nvJitLink"] = built(cupy.RawKernel(PLAIN, "put", ("-maxrregcount=40",)).compile)
"""


@needs("cupy")
def test_cupy_kernels_of_each_sort(tmp_path):
    results, errors = run_hooked(tmp_path, CUPY)
    assert "cucatch" not in errors and results.pop("file")
    assert all(len(twins(facts)) == 1 for facts in results.values())
    assert results["template"]["arguments"] == [["out", "at"]]
    assert results["template"]["elements"] == {"out": ["float", 4], "at": ["int", 4]}
    assert results["template"]["lines"] == ["out[at[threadIdx.x]] = 1;  // the store"]
    assert results["nvJitLink"]["arguments"] == [["out", "n"]]


@needs("cupy")
def test_cupy_nvcc_back_end_uses_the_wrapper(tmp_path):
    program = """
    import cupy_without_gpu as driver
    import cubins, cupy
    source = 'extern "C" __global__ void put(int* out, int n) { out[n] = 1; }'
    cupy.RawKernel(source, "put", backend="nvcc").compile()
    result = cubins.facts(driver.loaded[-1])
    """
    facts, _ = run_hooked(tmp_path, program)
    assert twins(facts) == ["put__cucatch"]
    assert [line.endswith("{ out[n] = 1; }") for line in facts["lines"]] == [True]


def test_program_that_used_the_compiler_exits_with_no_resource_warning(tmp_path):
    code = """
    import os
    from cucatch.integrations import worker
    worker._idle.append(worker._start_helper())
    os.held = worker  # as a framework's hooks do, until late in the exit
    result = len(worker._idle)
    """
    assert run_hooked(tmp_path, code, PYTHONDEVMODE="1", PYTHONWARNINGS="error") == (1, "")
