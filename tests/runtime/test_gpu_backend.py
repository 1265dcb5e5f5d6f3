"""CuPy's arrays, streams and the driver. Most of these also run on a stand-in driver."""

import gc
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from cucatch.device import DeviceFault

SHARED = """
extern "C" __global__ void last(int* out, int i) {
    extern __shared__ int tile[];
    tile[i] = i;
    __syncthreads();
    *out = tile[i - threadIdx.x];
}"""
WAIT_THEN_WRITE = """
extern "C" __global__ void wait_then_write(volatile int* flag, int* volatile* table) {
    for (long long start = clock64(); !*flag && clock64() - start < 4000000000ll;) {}
    **table = *flag;
}"""


@pytest.mark.parametrize("older", [False, True], ids=["new", "older"])
def test_arrays_are_bounded_by_the_requested_size(cupy, open_bench, older):
    array = cupy.empty(100, np.int32) if older else None
    bench = open_bench("gpu")
    array = array if older else cupy.empty(100, np.int32)
    bench.run("fill", array, block=100)
    bench.run("poke", array[50:60], -200)  # a view may reach all of its allocation
    bench.poke("table", array.data.ptr, 399)
    bench.quiet()
    for launch in (
        lambda: bench.run("fill", array, block=101),
        lambda: bench.run("fill", array[50:], block=51),
        lambda: bench.poke("argument", array.data.ptr, 400),
        lambda: bench.poke("table", array.data.ptr, 400),
    ):
        launch()
        found = bench.only("out-of-bounds")
        assert found.offset == 400 and "400-byte CuPy array" in str(found)


def test_an_older_array_is_found_through_a_table_alone(cupy, open_bench):
    array = cupy.empty(100, np.int32)
    bench = open_bench("gpu")
    bench.poke("table", array.data.ptr, 400)
    assert bench.only("out-of-bounds").allocation.size == 400


def test_an_array_made_under_an_earlier_sanitizer(cupy, open_bench):
    allocator = cupy.cuda.get_allocator()
    first = open_bench("gpu")
    array = cupy.empty(100, np.int32)
    first.close()
    assert cupy.cuda.get_allocator() == allocator
    bench = open_bench("gpu")
    bench.run("fill", array, block=101)
    assert bench.only("out-of-bounds").allocation.size == 400


@pytest.mark.parametrize("route", ["argument", "table"])
def test_memory_returned_to_the_pool(cupy, open_bench, route):
    bench = open_bench("gpu")
    array = cupy.empty(100, np.int32)
    address = array.data.ptr
    bench.poke(route, address, 0)
    del array
    others = [cupy.empty(100, np.int32) for _ in range(4)]
    bench.poke(route, others[0].data.ptr, 399)
    bench.quiet()
    bench.poke(route, address, 0)
    assert bench.only("use-after-free").allocation.freed_at[0].source == "del array"


@pytest.mark.parametrize("route", ["argument", "table"])
def test_reused_pool_memory_is_no_false_alarm(cupy, open_bench, route):
    unseen = cupy.cuda.get_allocator()
    older = cupy.empty(4, np.int8)
    bench = open_bench("gpu", quarantine=0)
    small = cupy.empty(4, np.int8)
    for array in (older, small):
        bench.poke(route, array.data.ptr, 3)
    del older, small, array
    with cupy.cuda.using_allocator(unseen):
        larger = [cupy.empty(512, np.int8) for _ in range(2)]
    dense = [cupy.empty(512, np.int8) for _ in range(3)]
    for array in larger + dense:
        bench.poke(route, array.data.ptr, 511)
        bench.poke(route, array.data.ptr + 512, -1)
    for array in dense:
        bench.poke(route, array.data.ptr - 4, 4)
    bench.quiet()


def test_another_thread_can_allocate_and_launch(cupy, open_bench):
    bench = open_bench("gpu")

    def work():
        bench.poke("table", bench.malloc(8), 7)
        bench.run("fill", cupy.empty(10, np.int32), block=11)

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    assert bench.only("out-of-bounds").allocation.size == 40


@pytest.mark.parametrize("cooperative", [False, True])
def test_large_dynamic_shared_memory(cupy, open_bench, cooperative):
    bench = open_bench("gpu", prove=False)
    last, out = bench.load(code=SHARED).get_function("last"), np.zeros(1, np.int32)
    last((1,), (1,), (out, 14999), shared_mem=60000, cooperative=cooperative)
    assert out == 14999
    bench.quiet()


def test_recursion_gets_a_larger_stack_and_everything_is_freed(fake_cupy, open_bench):
    library, bench = fake_cupy.fake_library, open_bench("gpu")
    bench.poke("table", bench.malloc(8), 0)
    assert library.limits[0] == 1024
    bench.load(
        code="__device__ int f(int* p, int n) { return n < 2 ? p[n] : f(p, n - 1) * f(p, n - 2); }"
        "__global__ void k(int* p) { *p = f(p, p[2]); }"
    )
    assert library.limits[0] > 1024
    bench.close()
    assert not library.allocations


def test_reports_survive_a_lost_context(fake_cupy, open_bench):
    bench = open_bench("gpu")
    p = bench.malloc(8)
    bench.poke("argument", p, 8)
    bench.run("poke_table", bench.upload([0x123456789000], np.uint64), 0, 0)
    with pytest.warns(RuntimeWarning, match="context is lost"):
        assert [v.kind for v in bench.violations()] == ["out-of-bounds", "wild-pointer"]
    with pytest.raises(DeviceFault, match="context is lost"):
        bench.malloc(8)
    bench.free(p)
    assert bench.violations() == []


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("launch", "expected"),
    [
        ("get('find_marker')((1,), (1,), (s.malloc(0), s.malloc(4)))", "kept failing"),
        ("get('poke_table')((1,), (1,), (table, 0, 0))", "wild-pointer"),
    ],
)
def test_a_real_fault_is_explained(launch, expected):
    script = f"""
import cucatch, numpy as np
with cucatch.Sanitizer('gpu') as s:
    get = s.load({str(Path(__file__).with_name("runtime_kernels.cu"))!r}).get_function
    table = s.malloc(8)
    s.write(table, np.uint64(0x123456789000))
    {launch}
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=90
    )
    assert "MemorySafetyError" in done.stderr, done.stderr
    assert expected in done.stderr and "context is lost" in done.stderr, done.stderr


@pytest.mark.gpu
def test_a_kernel_on_another_stream_does_not_see_a_later_free(open_bench):
    cupy = pytest.importorskip("cupy")
    bench = open_bench("gpu")
    wait = bench.load(code=WAIT_THEN_WRITE).get_function("wait_then_write")
    flag, p = bench.upload([0], np.int32), bench.malloc(4)
    table = bench.upload([p], np.uint64)
    bench.run("poke_table", table, 0, 0)
    bench.quiet()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        wait((1,), (1,), (flag, table))
    bench.free(p)
    bench.run("poke_table", table, 0, 0)
    assert not stream.done
    bench.write(flag, np.int32(1))
    assert bench.only("use-after-free").kernel == "poke_table"


@pytest.mark.gpu
def test_torch_and_numba_arrays(open_bench):
    torch = pytest.importorskip("torch")
    bench = open_bench("gpu")
    tensor = torch.zeros(100, dtype=torch.int32, device="cuda")
    bench.run("fill", tensor[50:], block=51)
    assert bench.only("out-of-bounds").allocation.size == 400
    assert tensor.sum().item() == 50
    np.row_stack = np.vstack  # numba-cuda 0.30 needs it
    array = pytest.importorskip("numba.cuda").device_array(100, np.int32)
    bench.run("fill", array, block=100)
    bench.quiet()
    bench.run("fill", array, block=101)
    assert bench.only("out-of-bounds").allocation.size == 400


def test_device_memory_overhead(cupy, open_bench, monkeypatch):
    """Counts the driver's 2 MiB pages, as free memory also moves with other processes."""
    from cucatch.runtime.gpu import GpuDevice

    taken, allocate, release = {}, GpuDevice.allocate, GpuDevice.release

    def counting_allocate(self, size, **options):
        address = allocate(self, size, **options)
        taken[address] = size + -size % (2 << 20)
        return address

    def counting_release(self, address):
        taken.pop(address, None)
        release(self, address)

    monkeypatch.setattr(GpuDevice, "allocate", counting_allocate)
    monkeypatch.setattr(GpuDevice, "release", counting_release)
    gc.collect()
    free = [] if hasattr(cupy, "fake_library") else [cupy.cuda.runtime.memGetInfo()[0]]
    bench = open_bench("gpu")
    table = bench.malloc(8)
    bench.write(table, np.uint64(table))
    bench.run("poke_table", table, 0, 0)
    fixed = sum(taken.values())
    free += [cupy.cuda.runtime.memGetInfo()[0]] if free else []
    p = bench.malloc(1 << 30)
    bench.write(table, np.uint64((p & (1 << 56) - 1) + (1 << 29)))
    bench.run("poke_table", table, 0, 1 << 29)
    assert bench.only("out-of-bounds").offset == 1 << 30
    extra = sum(taken.values()) - fixed - (1 << 30)
    print(f"device memory: {fixed / 2**20:.1f} MiB fixed, {extra / 2**30:.2%} more for 1 GiB")
    if free:
        used = -np.diff([*free, cupy.cuda.runtime.memGetInfo()[0]]) / 2**20
        print(f"by the driver's count: {used[0]:.1f} MiB fixed, {used[1]:.1f} MiB for 1 GiB")
    assert fixed <= 64 << 20 and extra <= (1 << 30) // 100
