"""The runtime at its limits. The simulator gets smaller numbers than a GPU."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cucatch
from cucatch import abi
from cucatch.device import DeviceError
from cucatch.runtime import allocator, log, tables
from cucatch.simulator import SimDevice


def touch_rows(bench, pointers, columns):
    table, columns = np.array(pointers, np.uint64), np.array(columns, np.int32)
    bench.run("touch_rows", table, columns, len(table), grid=-(-len(table) // 256), block=256)


def test_many_live_allocations(bench):
    count = 100_000 if bench.backend == "gpu" else 10_000
    sizes = [1 + index % 97 for index in range(count)]
    pointers = [bench.malloc(size) for size in sizes]
    touch_rows(bench, pointers, [size - 1 for size in sizes])
    bench.quiet()
    touch_rows(bench, pointers, sizes)
    assert bench.only("out-of-bounds").count == count
    assert not bench.statistics.unchecked_events


def test_endless_allocating_and_freeing_takes_bounded_memory(backend, open_bench, monkeypatch):
    monkeypatch.setattr(allocator, "HISTORY_BLOCKS", 2000)
    bench = open_bench(backend, quarantine=1 << 20)
    session, count = bench.s._session, 1_000_000 if backend == "gpu" else 10_000
    for index in range(count):
        p = bench.malloc(400)
        if index % (count // 10) == 0:
            bench.poke("table", p, 399)
        bench.free(p)
    bench.quiet()
    bench.poke("table", p, 0)
    bench.only("use-after-free")
    assert len(session.allocator._index._blocks) <= 1024 and len(session.allocator._history) == 2000
    assert len(session.tables._changed) <= 1024 and len(session.tables._page_memory) <= 8


def test_shadow_pages_are_recycled(backend, open_bench):
    bench = open_bench(backend, quarantine=0)
    table = bench.malloc(8)
    for _ in range(2):
        pointers = [bench.malloc(20 << 20) for _ in range(6)]
        for p in pointers:
            bench.write(table, np.uint64(p & abi.ADDRESS_MASK))
            bench.run("poke_table", table, 0, 20 << 20)
        assert bench.only("out-of-bounds").count == 6
        for p in pointers:
            bench.free(p)
        bench.write(table, np.uint64(table))
        bench.run("poke_table", table, 0, 7)
        assert len(bench.s._session.tables._page_memory) <= 3


def test_the_shadow_map_is_filled_only_when_a_kernel_needs_it(bench):
    bench.run("fill", bench.malloc(4), block=2)
    bench.only("out-of-bounds")
    assert not bench.s._session.tables._page_memory


@pytest.mark.parametrize("route", ["argument", "table"])
def test_a_buffer_above_4_gib(bench, route):
    size = (4 << 30) + 1000
    p = bench.malloc(size)
    for pointer in (p, p & abi.ADDRESS_MASK):
        bench.poke(route, pointer, size - 1)
        bench.quiet()
        bench.poke(route, pointer + (3 << 30), size - (3 << 30))
        assert bench.only("out-of-bounds").offset == size
    assert bench.read(p + size - 1, np.int8, 1) == 7


@pytest.mark.parametrize("route", ["argument", "table"])
def test_zero_size_allocations(bench, route):
    p, q = bench.malloc(0), bench.malloc(0, managed=True)
    bench.run("axpy", p, np.zeros(0, np.float32), 1.0, 0)
    assert bench.read(p, np.int32, 0).size == 0
    bench.quiet()
    for pointer in (p, q):
        bench.poke(route, pointer, 0)
        assert bench.only("out-of-bounds").allocation.size == 0
        bench.free(pointer)
    bench.quiet()


def test_every_thread_failing_at_once_is_one_report(bench):
    grid = 4096 if bench.backend == "gpu" else 64
    bench.run("fill", bench.malloc(4), grid=grid, block=256)
    assert bench.only("out-of-bounds").count == grid * 256 - 1


def test_a_full_table_says_what_goes_unchecked(backend, open_bench, monkeypatch):
    monkeypatch.setattr(abi, "BST_ENTRIES", 256 + 10)
    bench = open_bench(backend)
    pointers = [bench.malloc(8, managed=True) for _ in range(20)]
    with pytest.warns(RuntimeWarning, match="table of allocations is full"):
        touch_rows(bench, pointers, [8] * 20)
    assert bench.only("out-of-bounds").count == 10
    assert bench.statistics.unchecked_events.total() == 10
    bench.poke("argument", pointers[-1], 8)
    bench.only("out-of-bounds")


def test_a_full_log_says_so_and_recovers(backend, open_bench, monkeypatch):
    monkeypatch.setattr(log, "LOG_CAPACITY", 1)
    bench = open_bench(backend)
    p = bench.malloc(4)
    bench.run("poke", p, 4)
    bench.run("peek", p, p, 4)
    with pytest.warns(RuntimeWarning, match="log filled up"):
        assert bench.only("out-of-bounds").kernel == "poke"
    assert bench.statistics.lost_reports == 1
    bench.run("peek", p, p, 4)
    assert bench.only("out-of-bounds").kernel == "peek"


def test_a_report_outlives_the_record_of_its_launch(backend, open_bench, monkeypatch):
    monkeypatch.setattr(log, "_REMEMBERED_LAUNCHES", 4)
    monkeypatch.setattr(log, "_PEEK_EVERY", 2)
    bench = open_bench(backend, prove=False)
    p = bench.malloc(4, name="early")
    for index in (4, *[0] * 12):
        bench.run("poke", p, index)
        bench.read(p, np.int8, 1)
    assert bench.only("out-of-bounds").allocation.name == "early"


def test_out_of_device_memory(bench):
    with pytest.raises(cucatch.CucatchError, match=r"cannot allocate .* bytes"):
        bench.malloc(1 << 50)
    bench.poke("argument", bench.malloc(4), 4)
    bench.only("out-of-bounds")


def test_no_memory_for_the_shadow_map(open_bench, monkeypatch):
    def refuse(self):
        raise DeviceError("out of device memory")

    monkeypatch.setattr(tables.Tables, "_allocate_page", refuse)
    bench = open_bench("sim")
    with pytest.warns(RuntimeWarning, match="no device memory left for the shadow map"):
        bench.poke("table", bench.allocate("random", 4), 3)
    bench.quiet()
    assert bench.statistics.unchecked_events.total() == 1


def test_several_host_threads(bench):
    def work(size):
        for _ in range(5):
            p = bench.malloc(size)
            bench.poke("table", p, size - 1)
            bench.poke("argument", p, size)
            assert bench.read(p + size - 1, np.int8, 1) == 7
            bench.free(p)

    bench.function("poke")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(1, 5)))
    assert bench.only("out-of-bounds").count == 20


def test_a_runaway_thread_is_stopped_and_explained(open_bench):
    bench = open_bench("sim")
    session = bench.s._session
    limit = session.arena + abi.Context.failure_limit.offset
    session.device.write(limit, (50).to_bytes(8, "little"))
    bench.run("find_marker", bench.upload([1, 2], np.int32), bench.malloc(4))
    with pytest.warns(RuntimeWarning, match="^cucatch: stopped .* at .*runtime_kernels.cu"):
        assert bench.only("out-of-bounds").line == bench.line_of("find_marker")
    bench.run("find_marker", bench.upload([1, 42], np.int32), bench.malloc(4))
    bench.quiet()


def test_a_fault_through_an_unknown_pointer_is_a_wild_pointer(open_bench, monkeypatch):
    monkeypatch.setattr(SimDevice, "open_range", lambda self: (1 << 32, 1 << 56))  # as on a GPU
    bench = open_bench("sim")
    table = bench.upload([0x123456789000], np.uint64)
    bench.run("poke_table", table, 0, 0)
    with pytest.warns(RuntimeWarning, match="the device faulted"):
        assert bench.only("wild-pointer").line == bench.line_of("poke_table")


def test_a_trap_is_not_blamed_on_an_unchecked_pointer(open_bench):
    bench = open_bench("sim")
    code = "__global__ void k(volatile int** p) { **p; __trap(); }"
    table = bench.upload([bench.s._session.device.open_range()[1] - 4096], np.uint64)
    with pytest.raises(cucatch.CucatchError, match="the device faulted"):
        bench.load(code=code).get_function("k")((1,), (1,), (table,))
    bench.quiet()


def test_ctrl_c_during_a_table_update_loses_nothing(open_bench, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    bench = open_bench("sim")
    p = bench.allocate("random", 8)
    table = bench.upload([p], np.uint64)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(bench.s._session.device, "write", interrupt)
        bench.run("poke_table", table, 0, 0)
    bench.run("poke_table", table, 0, 8)
    assert bench.only("out-of-bounds").allocation.size == 8


def test_ctrl_c_interrupts_a_long_kernel(backend):
    spin = (
        "__global__ void spin(long long n) { long long t = clock64(); while (clock64() - t < n); }"
    )
    s = cucatch.Sanitizer(backend)
    kernel = s.load(code=spin).get_function("spin")
    timer = threading.Timer(0.2, signal.pthread_kill, (threading.get_ident(), signal.SIGINT))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), s:
            timer.start()
            kernel((1,), (1,), (3_000_000_000,))
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)
    with pytest.raises(cucatch.CucatchError, match="closed"):
        s.malloc(4)
