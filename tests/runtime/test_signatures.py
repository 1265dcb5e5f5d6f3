"""Kernels' signatures: arrays of the wrong element type, and elements in reports."""

import numpy as np
import pytest

import cucatch
from cucatch import CucatchError, signatures
from cucatch.frontends.cuda import compile_source
from cucatch.runtime.declarations import comments_from_source
from cucatch.runtime.details import Element
from cucatch.runtime.element_types import from_bfloat16, number_in, to_bfloat16

XYZ = [("x", "f4"), ("y", "f4"), ("z", "f4")]
# By what a pointer points to: the arrays that it takes, and some that it refuses.
POINTEES = {
    "const float": (["f4", "c8", "u1", "V4", XYZ], ["f8", "i4", "f2", "c16", "?"]),
    "real": (["f8", "c16"], ["f4", "i8", XYZ]),
    "unsigned": (["u4", "i4", "i1"], ["i8", "f4", "i2"]),
    "size_t": (["u8", "i8", "M8[s]"], ["i4", "f8"]),
    "void": (["f8", "i2"], []),
    "char": (["f8", "S3", "?"], []),
    "bool": (["?", "u1"], ["i8"]),
    "__half": (["f2", "u2", "i2"], ["f4"]),
    "__nv_bfloat162": (["u2", "u4"], ["f2", "f4"]),
    "uchar4": (["u1", "u4", "f4"], ["f8", "i8"]),
    "Tf32": (["u4", "f4"], ["f8", "i2"]),
    "int2": (["i4"], ["i8", "f4"]),
    "unsigned short": (["f2", "i2"], ["i4"]),
    "float2": (["f4", "c8"], ["f8", "c16"]),
    "uint4": (["u4", "f2", "f4"], ["i8"]),
    "Point": (["f4", XYZ], ["f8"]),
    "Mixed": (["f4", "i4", "f8"], []),
    "Either": (["f4", "i8"], []),
    "Colour": (["i4"], ["i8"]),
    "float*": (["u8", "i8"], ["f4", "f8"]),
    "Opaque": (["f8"], []),
}
TYPES = """#include <cuda_bf16.h>
#include <cuda_fp16.h>
typedef double real;
struct Point { float x, y, z; };
struct Mixed { int a; float b; };
union Either { int a; float b; };
struct Tf32 { unsigned storage; };
enum Colour { RED };
struct Opaque;
template <class T> __device__ auto touch(T* p) -> decltype(void(sizeof(T))) { auto next = p + 1; }
__device__ void touch(...) {}
""" + "".join(
    f'extern "C" __global__ void k{i}({t}* p) {{ touch(p); }}\n' for i, t in enumerate(POINTEES)
)

SOURCE = """
struct Base { int* first; };
struct View : Base { double* rows[2]; int n; };
struct Node { Node* next; short value; };
__global__ void twice(float* x) { x[threadIdx.x] *= 2; }
__global__ void put(int* __restrict__ other, float* x, long i) { x[i] = other[0]; }
extern "C" __global__ void member(View v, int i) { v.rows[1][i] = *v.first; }
extern "C" __global__ void table(float (*a)[4], int i, int j) { a[i][j] = 1; }
extern "C" __global__ void node(Node* nodes, int i) { nodes[i].value = 1; }
struct List { int n; float data[]; };
extern "C" __global__ void list(List* list, int i) { list->data[i] = 1; }
extern "C" __global__ void bytes(void* p, int i) { ((char*)p)[i] = 1; }
extern "C" __global__ void loaded(float** p, int i) { p[0][i] = 1; }
"""


@pytest.fixture
def s(backend):
    with cucatch.Sanitizer(backend) as sanitizer:
        yield sanitizer


def launch(s, kernel, *arguments, code=SOURCE, options=(), **keywords):
    s.load(code=code, options=options).get_function(kernel)((1,), (1,), arguments, **keywords)
    return [violation.element for violation in s.violations()]


@pytest.mark.parametrize(("index", "pointee"), list(enumerate(POINTEES)))
def test_which_arrays_a_pointer_takes(s, index, pointee):
    taken, refused = POINTEES[pointee]
    for dtype in taken:
        assert launch(s, f"k{index}", np.zeros(4, dtype), code=TYPES) == []
    for dtype in refused:
        with pytest.raises(CucatchError, match=r"argument 0 \(p\) .* takes an array of"):
            launch(s, f"k{index}", np.zeros(4, dtype), code=TYPES)


def test_a_wrong_array_is_refused_untouched_unless_it_is_meant(s):
    x = np.ones(2)
    with pytest.raises(CucatchError, match=r"float\*.*float32.*float64.*check_types=False"):
        launch(s, "twice", x)
    assert x.tolist() == [1, 1]
    x.view("f4")[0] = 3
    launch(s, "twice", x, check_types=False)
    assert x.view("f4")[0] == 6
    assert launch(s, "put", np.zeros(1, "i4"), np.array([]), 0) == [Element("x", "float", (0,))]


def test_an_array_for_a_value_of_eight_bytes(s):
    code = """struct One { float* p; };
    __global__ void k(One one, size_t address, double d, int2 pair) {}"""
    good = [np.ones(2, "f4"), np.ones(2), 1.0, bytes(8)]
    assert launch(s, "k", *good, code=code) == []
    for index, problem in ((0, "array of float32"), (2, "is no pointer"), (3, "is no pointer")):
        with pytest.raises(CucatchError, match=f"argument {index} .* {problem}"):
            launch(s, "k", *good[:index], np.ones(2), *good[index + 1 :], code=code)


def test_a_device_array_is_checked_at_each_launch(cupy):
    with cucatch.Sanitizer("gpu") as s:
        for _ in range(2):
            assert launch(s, "twice", cupy.empty(2, "f4")) == []
            with pytest.raises(CucatchError, match="one of float64"):
                launch(s, "twice", cupy.empty(2, "f8"))


def test_pytorch_types_are_read_by_name():
    names = ("float32", "bfloat16", "complex128", "bool", "float8_e5m2", "complex32")
    assert [number_in(f"torch.{name}") for name in names] == ["f32", "bf16", "f64", "bool", "", ""]


@pytest.mark.parametrize("options", [(), ("-G",)])
def test_reports_name_the_element(s, options):
    def elements(*arguments):
        return launch(s, *arguments, options=options)

    other, x = np.zeros(1, "i4"), s.malloc(80000)
    assert elements("put", other, x, 19999) == []
    assert elements("put", other, x, 20005) == [Element("x", "float", (20005,))]
    assert elements("put", other, x + 40, -11) == [Element("x", "float", (-11,))]
    assert elements("put", other, None, 3) == [Element("x", "float", (3,))]
    view = np.array([s.malloc(4), s.malloc(8), s.malloc(16), 0], "u8").tobytes()
    assert elements("member", view, 1) == []
    # Under -G the pointer is read from a copy of the struct, so it is no longer the argument.
    member = None if options else Element("v.rows[1]", "double", (2,))
    assert elements("member", view, 2) == [member]
    assert elements("table", s.malloc(64), 4, 1) == [Element("a", "float", (4, 1))]
    assert elements("node", s.malloc(32), 2) == [Element("nodes", "Node", (2,))]
    assert elements("list", s.malloc(32), 7) == [None]
    assert elements("bytes", s.malloc(8), 8) == [None]
    assert elements("loaded", np.array([x], "u8"), 20000) == [None]
    s.free(x)
    assert elements("put", other, x, 7) == [Element("x", "float", (7,))]


@pytest.mark.parametrize("metadata", ["tagged", "shadow"])
def test_elements_with_bounds_from_the_tables(backend, metadata):
    with cucatch.Sanitizer(backend, metadata=metadata) as s:
        found = launch(s, "put", s.malloc(4), s.malloc(400) + 8, 98)
        assert found == [Element("x", "float", (98,))]
        view = np.array([s.malloc(4), s.malloc(8), s.malloc(16), 0], "u8").tobytes()
        assert launch(s, "member", view, 2) == [Element("v.rows[1]", "double", (2,))]


def test_plain_ptx_has_its_mangled_types_and_its_sources_names(s, tmp_path):
    source = tmp_path / "k.cu"
    ptx = compile_source(SOURCE, str(source))
    with pytest.raises(CucatchError, match=r"argument 0 of kernel twice\(float\*\) has type"):
        launch(s, "twice", np.ones(2), code=ptx)
    assert launch(s, "table", np.ones(2), 0, 0, code=ptx) == []
    arguments = ("put", s.malloc(4), s.malloc(8), 2)
    assert launch(s, *arguments, code=ptx) == [Element("", "float", (2,))]
    source.write_text(SOURCE)
    assert launch(s, *arguments, code=ptx) == [Element("x", "float", (2,))]


def test_debug_ptx_has_its_whole_signature(s):
    ptx = compile_source(SOURCE, "gone.cu", ["-G"])
    assert launch(s, "node", s.malloc(32), 2, code=ptx) == [Element("nodes", "Node", (2,))]


@pytest.mark.parametrize(
    ("kernel", "source", "expected"),
    [
        ("k", "k(const float* __restrict__ x, unsigned n = 1) {}", "x:f32 n:"),
        ("k", "k(Pair<T, Pair<1, 2>> a /* , b */, long long b[3]) {}", "a: b:i64"),
        ("k", "k(uchar4*, unsigned int) {}", ":u8 :"),
        ("k", "k(const Thing, real *const p) {}", ": p:"),
        ("k", "k(ARGUMENTS) {}", ": :"),
        ("k", "k(float* x, int n) {}\n#define float double", "x: n:"),
        ("k", "k(float* x, int n) {}\n#else\n__global__ void k(double* y, int n) {}", ": :"),
        ("k", "k(float (*x)[4], int n) {}", ": n:"),
        ("k", "k(float (*x)[4], int n) {}\n#else\n__global__ void k(double* y, int n) {}", ": :"),
        ("k", "k(float* x, int n)\n#else\n__global__ void k(double* y, int n) {\n#endif", ": :"),
        ("k", "k(ALL) {}\n#define ALL\n__global__ void k(double* y, int n) {}", ": :"),
        ("_Z1kPdi", "k(float* x, int n) {} __global__ void k(double* y, int n) {}", "y:f64 n:"),
        ("_Z1kIPK6float2EvT_i", "k(T x, int n) {}", "x:f32 n:"),
        ("_ZN12_GLOBAL__N_11kEPFviEP6__half", "other(int* a, int* b) {}", ": :f16"),
    ],
)
def test_signatures_without_a_compiler(kernel, source, expected):
    ptx = f".entry {kernel}(.param .u64 a, .param .u32 b)"
    stated = comments_from_source(f"__global__ void {source}", ptx)
    declared = signatures.comments_in(stated, "k.ptx")[kernel]
    read = (f"{p.name}:{p.type.target.number if p.type.target else ''}" for p in declared)
    assert " ".join(read) == expected


def test_bfloat16_rounds_to_nearest_even():
    finite = np.arange(0x7F80, dtype=np.uint16)
    exact = from_bfloat16(finite).astype("f8")
    halves = (exact[:-1] + exact[1:]) / 2
    assert (to_bfloat16(exact) == finite).all()
    assert (to_bfloat16(halves) == finite[:-1] + finite[:-1] % 2).all()
    assert (to_bfloat16(-np.nextafter(halves, np.inf)) == finite[1:] | 0x8000).all()
    special = from_bfloat16(to_bfloat16([1e39, -np.inf, np.nan]))
    assert str(special.tolist()) == "[inf, -inf, nan]"
