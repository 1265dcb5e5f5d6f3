"""What Triton and nvcc make of tensor maps: its twins assemble, and run on the simulator."""

import functools
import runpy
import subprocess
from pathlib import Path

import numpy as np
import pytest
from tile_kernels import Tensor

from cucatch import Sanitizer
from cucatch.compiler import instrument

TESTS = Path(__file__).parents[1]
TILE, HALVES = "tensordesc<i32[8,64]>", "tensordesc<fp16[64,64]>"
SIGNATURES = {
    "add_tile": [TILE, "i32"],
    "copy_rows": ["*i32", "*i32", "i32"],
    "copy_batch": ["tensordesc<i32[1,1,8,64]>", TILE, "i32", "i32"],
    "multiply": [HALVES, HALVES, "tensordesc<fp32[64,64]>", "i32"],
    "multiply_pointers": ["*fp16", "*fp16", "*fp32", "i32", "i32"],
}


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    triton = pytest.importorskip("triton")
    kernels = runpy.run_path(str(TESTS / "frameworks/programs/descriptor_kernels.py"))

    @functools.cache
    def compile_kernel(name):
        types = dict(zip(kernels[name].arg_names, SIGNATURES[name], strict=True))
        target = triton.backends.compiler.GPUTarget("cuda", 90, 32)
        return triton.compile(triton.compiler.ASTSource(kernels[name], types), target)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRITON_CACHE_DIR", str(tmp_path_factory.mktemp("triton")))
        yield compile_kernel


def assemble(ptx, folder):
    (folder / "k.ptx").write_text(ptx)
    command = ["ptxas", "-arch=sm_90a", "k.ptx", "-o", "k.cubin"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0 and "serialized" not in done.stdout + done.stderr, done.stderr


@pytest.mark.parametrize("name", SIGNATURES)
def test_tritons_twins_assemble_and_leave_no_gap(compiled, name, tmp_path):
    checked = instrument(compiled(name).asm["ptx"], "k.ptx")
    [kernel] = checked.manifest.kernels
    assert set(kernel.unchecked) <= {"a matrix descriptor"}
    assert kernel.proof.complete == ("tensordesc" in SIGNATURES[name][0])
    assemble(checked.ptx, tmp_path)


@pytest.mark.parametrize("room", [20, 19])
def test_descriptors_that_triton_makes_on_the_device(compiled, room):
    made = compiled("copy_rows")
    source, target = np.arange(20 * 64, dtype=np.int32), np.zeros(room * 64, np.int32)
    with Sanitizer("sim") as s:
        scratch = s.malloc(made.metadata.global_scratch_size)
        kernel = s.load(code=made.asm["ptx"]).get_function("copy_rows")
        kernel((1,), (128,), (source, target, 20, scratch, 0), shared_mem=made.metadata.shared)
        found = {(v.action, "BUG device_descriptor" in v.source) for v in s.violations()}
        assert not s.statistics.unchecked_events
    assert found == ({("write", True)} if room < 20 else set())
    stored = 64 * (20 if room == 20 else 16)
    assert np.array_equal(target[:stored], source[:stored]) and not target[stored:].any()


@pytest.mark.parametrize("option", ["-lineinfo", "-G"])
def test_libcudacxx_wrappers(option, tmp_path):
    program, ptx = TESTS / "programs/tensor_map_wrappers.cu", tmp_path / "plain.ptx"
    subprocess.run(["nvcc", "-arch=sm_90", "-ptx", option, program, "-o", ptx], check=True)
    given = np.arange(7 * 32, dtype=np.uint32)
    with Sanitizer("sim") as s:
        kernel = s.load(ptx).get_function("copy_rows")
        source, target = s.malloc(given.nbytes), s.malloc(given.nbytes)
        s.write(source, given)
        for rows, actions in (((7, 7), []), ((8, 7), ["read"]), ((7, 8), ["write"])):
            pairs = zip(rows, (source, target), strict=True)
            maps = [Tensor((32, n), (128,), (32, 2)).encode(base) for n, base in pairs]
            padding = kernel.kernel.parameters[0].size - 256
            kernel((1,), (1,), ((7).to_bytes(padding, "little") + b"".join(maps),))
            found = s.violations()
            assert [v.action for v in found if "<- culprit" in v.source] == actions
            assert len(found) == len(actions)
            assert actions or np.array_equal(s.read(target, np.uint32, given.size), given)
