"""Arguments, kernel names, loading, and the messages for getting them wrong."""

import subprocess
import sys

import numpy as np
import pytest

import cucatch
from cucatch import CucatchError
from cucatch.abi import ADDRESS_MASK
from cucatch.device import DeviceError
from cucatch.runtime import driver, loading

NAMES = """
namespace image { template <class T> __global__ void scale(T* p) { *p = sizeof(T); } }
template __global__ void image::scale<short>(short*);
template __global__ void image::scale<double>(double*);
__global__ void both(int* p) { *p = 1; }
__global__ void both(float* p) { *p = 2; }
__global__ void single(int* p, int i) { p[i] = 3; }
"""
VIEW = np.dtype([("size", np.int32), ("data", np.uint64)], align=True)


def test_numpy_arrays_are_copied_in_and_back(bench):
    y, x = np.ones((4, 8), np.float32, order="F"), np.arange(64, dtype=np.float32)[::2]
    x.flags.writeable = False
    bench.run("axpy", y, x, np.float32(2), np.int32(32), block=32)
    bench.quiet()
    assert (y.ravel("F") == 1 + 2 * x).all()
    bench.run("fill", np.zeros(31, np.int32), block=32)
    found = bench.only("out-of-bounds")
    assert "the 124-byte NumPy array" in str(found) and not found.allocation.freed


def test_overlapping_numpy_arrays_share_device_memory(bench):
    data = np.arange(8, dtype=np.int32)
    bench.run("peek", data[2:], data, 7)
    assert data[2] == 7
    bench.quiet()


@pytest.mark.parametrize("as_scalar", [True, False])
def test_a_pointer_inside_a_struct(bench, as_scalar):
    p = bench.malloc(40)
    for size in (10, 11):
        view = np.array([(size, p)], VIEW)
        bench.run("fill_view", view[0] if as_scalar else view, block=32)
        assert (bench.read(p, np.int32, 10) == size).all()
        assert [v.argument for v in bench.violations()] == [0] * (size - 10)


def test_a_stored_pointer_keeps_its_tag(bench):
    table, p = bench.malloc(8), bench.malloc(8)
    bench.run("keep", table, p)
    assert bench.read(table, np.uint64, 1) == p > ADDRESS_MASK


def test_an_object_with_the_array_interface(bench):
    class Array:
        def __init__(self, pointer):
            self.__cuda_array_interface__ = {"data": (pointer, False), "version": 3}

    p = bench.malloc(128, managed=True)
    bench.run("fill", Array(p), block=32)
    bench.quiet()
    bench.run("fill", Array(p + 4), block=32)
    assert bench.only("out-of-bounds").offset == 128


def test_bare_addresses_get_the_drivers_bounds(cupy, open_bench):
    bench = open_bench("gpu")
    device = bench.s._session.device
    starts = {device.allocate(512) for _ in range(8)}
    first = next(a for a in sorted(starts) if a + 512 in starts)
    bench.run("poke", first + 512, -1)  # an end pointer, which is also the next one's start
    bench.run("poke", first + 512, 511)
    bench.quiet()
    bench.run("poke", first + 8, 504)
    assert bench.only("out-of-bounds").allocation.size == 512
    bench.poke("table", first, 0)
    bench.quiet()
    assert bench.statistics.unchecked_events.total() == 1


def test_a_device_heap_pointer_as_an_argument(bench):
    make = bench.load(code="__global__ void make(void** p) { *p = malloc(40); }")
    pointer = np.zeros(1, np.uint64)
    make.get_function("make")((1,), (1,), (pointer,))
    bench.run("poke", pointer[0], 39)
    bench.quiet()
    bench.run("poke", pointer[0], 40)
    assert "40-byte device-heap block" in str(bench.only("out-of-bounds"))


def test_cpp_kernels_by_any_name(bench):
    module = bench.load(code=NAMES)
    for name in ("single", "single(int*, int)", "single(int *,int)", "_Z6singlePii"):
        assert module.get_function(name) is module.get_function("single")
    for name in ("image::scale<short>", "scale<short>", "void image::scale<short>(short*)"):
        assert module.get_function(name).kernel.name == "_ZN5image5scaleIsEEvPT_"
    module.get_function("single")((1,), (1,), (bench.malloc(4), 1))
    found = bench.only("out-of-bounds")
    assert (found.kernel, found.file, found.line) == ("single(int*, int)", "<code>.cu", 7)
    assert "p[i] = 3" in found.source
    with pytest.raises(CucatchError, match=r"(?s)ambiguous.*both\(float\*\)"):
        module.get_function("both")
    with pytest.raises(CucatchError, match="no kernel is named 'singel'; did you mean 'single'"):
        module.get_function("singel")


def test_wrong_launches_get_one_message(bench):
    p, peek = bench.malloc(4), bench.function("peek")
    for grid, block, arguments, message in [
        ((1,), (1,), (p, p), "takes 3 arguments .*given 2"),
        ((1,), (1,), (p, p, np.int32(0)), r"argument 2 of kernel peek takes 8 bytes.*int32 \(4"),
        ((1,), (1,), (p, p, 1 << 64), "argument 2 .*the number 18446744073709551616"),
        ((1,), (1,), (p, [1], 0), "argument 1 .*a list"),
        ((1,), (1,), p, "must be a tuple"),
        ((0,), (1,), (p, p, 0), "grid"),
        ((1.5,), (1,), (p, p, 0), "grid must be a tuple of one to three integers"),
        ((1,), (64, 32), (p, p, 0), "at most 1024 threads"),
    ]:
        with pytest.raises(CucatchError, match=message):
            peek(grid, block, arguments)
    with pytest.raises(CucatchError, match=r"argument 3 .*takes 4 bytes.*an array"):
        bench.run("axpy", p, p, 1.0, np.zeros(1))
    with pytest.warns(RuntimeWarning, match="argument 2 .*f32.*int32"):
        bench.run("axpy", p, p, np.int32(0), 0)
    bench.quiet()


def test_bad_modules_get_one_message(bench, tmp_path):
    with pytest.raises(CucatchError, match=r'^<code>\.cu:2: compile error: identifier "y"'):
        bench.load(code="\n__global__ void k() { y = 1; }")
    with pytest.raises(CucatchError, match=r"^<code>\.ptx:\d+: "):
        bench.load(code=".version 8.0\n.target sm_75\n.address_size 64\n.entry k( {")
    with pytest.raises(CucatchError, match=r"missing\.cu: cannot read it: no such file"):
        bench.load(tmp_path / "missing.cu")
    with pytest.raises(CucatchError, match="code="):
        bench.load("__global__ void k() {\n}")


def test_without_a_gpu(monkeypatch, capsys):
    def refuse():
        raise DeviceError("no NVIDIA driver is installed")

    monkeypatch.setattr(driver, "load_driver", refuse)
    with pytest.raises(CucatchError, match="needs a GPU, but no NVIDIA driver"):
        cucatch.Sanitizer(backend="gpu")
    with cucatch.Sanitizer() as s:
        assert s.backend == "sim" and "simulator" in capsys.readouterr().err
    with pytest.raises(CucatchError, match="backend must be one of"):
        cucatch.Sanitizer(backend="cuda")


def test_a_second_load_is_served_from_the_cache_unless_a_header_changed(open_bench, tmp_path):
    source, header = tmp_path / "k.CU", tmp_path / "value.h"
    source.write_text('#include "value.h"\nextern "C" __global__ void k(int* p) { *p = VALUE; }')
    bench, out = open_bench("sim"), np.zeros(1, np.int32)
    for value in (1, 2):
        header.write_text(f"#define VALUE {value}")
        module = bench.load(source)
        module.get_function("k")((1,), (1,), (out,))
        assert out == value and bench.load(source) is module
    misses = loading._from_ptx.cache_info().misses
    open_bench("sim").load(source)
    assert loading._from_ptx.cache_info().misses == misses


@pytest.mark.parametrize("options", [(), ("-G",)], ids=str)
def test_an_access_in_a_header_is_blamed_on_the_users_line(bench, options):
    code = """#include <algorithm>
    extern "C" __global__ void k(int* out, const int* in, int i) {
        atomicAdd(out + i, 1);
        *out = std::max(in[0], in[i]);
    }"""
    module = bench.load(code=code, options=options)
    module.get_function("k")((1,), (1,), (bench.malloc(4), bench.malloc(4), 1))
    found = {(v.kind, v.action, v.file, v.line) for v in bench.violations()}
    expected = {
        ("out-of-bounds", "atomic", "<code>.cu", 3),
        ("out-of-bounds", "read", "<code>.cu", 4),
    }
    assert found == expected


def test_importing_the_package_loads_neither_cupy_nor_the_runtime():
    check = (
        "import sys, cucatch, cucatch.compiler; assert cucatch.__version__;"
        "assert not [m for m in sys.modules if m.startswith(('cupy', 'cucatch.runtime'))];"
        "assert all(hasattr(cucatch, name) for name in cucatch.__all__)"
    )
    subprocess.run([sys.executable, "-c", check], check=True, timeout=60)


def test_ordinary_uses_of_the_standard_library(bench):
    source = """
        #include <cmath>
        #include <type_traits>
        #include <utility>
        using namespace std;
        static_assert(is_reference_v<add_lvalue_reference_t<int>>);
        static_assert(make_integer_sequence<int, 3>::size() == 3);
        __global__ void k(double* out, int n) {
            out[0] = std::sqrt(n) + sqrt(4.0f) + std::fabsf(-1.0f);
            out[1] = int((__int128(n) << 70) >> 69);
        }
    """
    out = np.zeros(2)
    bench.load(code=source).get_function("k")((1,), (1,), (out, 9))
    assert out.tolist() == [6, 18]
