"""Bugs in global memory, for each kind of tag and each way that a pointer reaches a kernel."""

import numpy as np
import pytest

import cucatch
from cucatch.abi import ADDRESS_MASK

flavours = pytest.mark.parametrize("flavour", ["direct", "random", "managed"])
routes = pytest.mark.parametrize("route", ["argument", "table"])
SETTINGS = [
    {},
    {"optimize": False},
    {"prove": False},
    {"metadata": "tagged"},
    {"metadata": "shadow"},
]


@flavours
@routes
def test_overflow_underflow_and_a_jump_into_a_neighbour(bench, flavour, route):
    p, neighbour = bench.allocate(flavour, 401), bench.allocate(flavour, 401)
    bench.write(neighbour, bytes(401))
    for index in (0, 400):
        bench.poke(route, p, index)
        assert bench.read(p + index, np.int8, 1) == 7
    bench.quiet()
    for index in (401, -1, (neighbour & ADDRESS_MASK) - (p & ADDRESS_MASK)):
        bench.poke(route, p, index)
        found = bench.only("out-of-bounds")
        assert (found.offset, found.allocation.size, found.action) == (index, 401, "write")
    assert not bench.read(neighbour, np.int8, 401).any()


@flavours
@routes
def test_pointers_just_outside_their_allocation_are_fine(bench, flavour, route):
    p = bench.allocate(flavour, 512)
    bench.allocate(flavour, 512)
    bench.poke(route, p + 512, -1)
    bench.poke(route, p - 8, 8)
    bench.quiet()
    bench.poke(route, p + 512, 0)
    assert bench.only("out-of-bounds").offset == 512


@flavours
@routes
def test_use_after_free_at_once_and_much_later(bench, flavour, route):
    p = bench.allocate(flavour, 400)
    bench.poke(route, p, 3)
    bench.free(p)
    bench.quiet()
    for later in (0, 1000):
        others = [bench.malloc(400, managed=flavour == "managed") for _ in range(later)]
        for other in others[::2]:
            bench.free(other)
        bench.poke(route, p, 3)
        found = bench.only("use-after-free")
        assert (found.offset, found.allocation.size) == (3, 400)
        assert found.allocation.freed_at[0].source == "bench.free(p)"


@routes
def test_use_after_free_once_the_direct_tag_has_a_new_holder(backend, open_bench, route):
    bench = open_bench(backend, quarantine=0)
    p = bench.malloc(400)
    bench.free(p)
    tags = [bench.malloc(64) >> 56 for _ in range(241)]
    assert tags.index(p >> 56) == 239
    bench.poke(route, p + 300, 3)
    assert bench.only("use-after-free").allocation.size == 400


@routes
def test_random_tags_alone_catch_about_14_in_15(backend, open_bench, route):
    bench = open_bench(backend, quarantine=0, seed=1)
    bench.allocate("random", 64)
    table = bench.malloc(8)
    trials, caught, reused = 120 if backend == "sim" else 600, 0, 0
    p = bench.malloc(4096)
    for _ in range(trials):
        bench.free(p)
        stale, p = p, bench.malloc(4096)
        if (stale ^ p) & ADDRESS_MASK:
            continue
        reused += 1
        bench.write(table, np.uint64(stale))
        bench.run(*(("poke", stale, 0) if route == "argument" else ("poke_table", table, 0, 0)))
        kinds = [violation.kind for violation in bench.violations()]
        assert kinds == ([] if stale == p else ["use-after-free"])
        caught += len(kinds)
    print(f"{caught} caught of {reused} uses after reuse")
    assert reused > trials // 2
    assert 0.86 < caught / reused < 0.99


def test_neighbours_never_share_a_random_tag(bench):
    pointers = [bench.allocate("random", 64) for _ in range(300)]
    tags = [pointer >> 56 for pointer in sorted(pointers, key=lambda p: p & ADDRESS_MASK)]
    assert set(tags) == set(range(1, 16))
    assert all(map(int.__ne__, tags, tags[1:]))


@flavours
def test_bad_frees_are_recorded(bench, flavour):
    p = bench.allocate(flavour, 400)
    bench.free(p + 16)
    found = bench.only("invalid-free")
    assert (found.kernel, found.file, found.line, found.offset) == (None, None, None, 16)
    bench.free(0)
    bench.free(p)
    bench.quiet()
    bench.free(p)
    found = bench.only("double-free")
    assert found.allocation.freed_at[0].line == found.host_stack[0].line - 2
    bench.free(0x123456789000)
    assert bench.only("invalid-free").allocation is None


def test_host_copies_are_checked(bench):
    p = bench.upload(range(100), np.int32)
    bench.write(p + 4, np.zeros(100, np.int32))
    assert bench.only("out-of-bounds").action == "write"
    assert bench.read(p, np.int32, (10, 10))[9, 9] == 99
    assert not bench.read(p, np.int32, 101).any()
    assert bench.only("out-of-bounds").size == 404
    bench.free(p)
    bench.read(p, np.int32, 1)
    bench.only("use-after-free")
    bench.write(0, b"x")
    bench.only("wild-pointer")


def test_misaligned_null_and_host_pointers(bench):
    out, p = bench.upload([5], np.int32), bench.malloc(64)
    host = np.zeros(4, np.int32)
    for pointer, kind in (
        (p + 2, "misaligned"),
        (0, "wild-pointer"),
        (host.ctypes.data, "wild-pointer"),
    ):
        bench.run("peek", out, pointer, 1)
        assert bench.only(kind).line == bench.line_of("peek")
        assert bench.read(out, np.int32, 1) == 0
    bench.poke("table", 0, 8)
    assert "null pointer plus 8" in str(bench.only("wild-pointer"))


def test_a_report_names_the_culprit(bench):
    x = bench.upload(range(100), np.float32)
    y = bench.upload(range(128), np.float32)
    for _ in range(2):
        bench.run("axpy", y, x, 2.0, 101, grid=4, block=32)
    found = bench.only(cucatch.Kind.OUT_OF_BOUNDS)
    assert (found.kernel, found.line) == ("axpy", bench.line_of("axpy"))
    assert found.file.endswith("runtime_kernels.cu") and "y[i] += a * x[i]" in found.source
    assert (found.action, found.size, found.argument, found.count) == ("read", 4, 1, 2)
    assert (found.thread, found.block, found.offset) == ((4, 0, 0), (3, 0, 0), 400)
    assert "bench.upload(range(100)" in found.allocation.allocated_at[1].source
    assert any('bench.run("axpy"' in frame.source for frame in found.host_stack)
    bench.quiet()


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_clean_output_is_bit_identical_and_bugs_are_found(backend, open_bench, settings):
    bench = open_bench(backend, **settings)
    values = np.random.default_rng(0).random(1000, np.float32)
    outputs = []
    for checked in (True, False):
        x, y = bench.upload(values, np.float32), bench.upload(values[::-1], np.float32)
        bench.run("axpy", y, x, 0.3, 1000, grid=8, block=128, checked=checked)
        outputs.append(bench.read(y, np.float32, 1000))
    bench.quiet()
    assert outputs[0].tobytes() == outputs[1].tobytes()
    np.testing.assert_allclose(outputs[0], values[::-1] + 0.3 * values, rtol=1e-5)
    assert (x >> 56 == 0) == (settings.get("metadata") == "shadow")
    bench.run("axpy", y, x, 0.3, 1001, grid=8, block=128)
    assert {violation.kind for violation in bench.violations()} == {"out-of-bounds"}
    bench.free(x)
    bench.poke("argument", x, 0)
    assert bench.only("use-after-free").allocation.size == 4000


def test_leaving_with_uncollected_violations_raises(backend):
    with pytest.raises(cucatch.MemorySafetyError, match="double-free") as raised:  # noqa: SIM117
        with cucatch.Sanitizer(backend) as s:
            p = s.malloc(4)
            s.free(p)
            s.free(p)
    assert len(raised.value.violations) == 1
    assert s.violations() == []
    with pytest.raises(cucatch.CucatchError, match="closed"):
        s.malloc(4)


def test_another_exception_is_not_masked(backend):
    with pytest.raises(KeyError) as raised, cucatch.Sanitizer(backend) as s:
        s.free(4096)
        raise KeyError
    assert "invalid-free" in raised.value.__notes__[0]
