"""Copies through tensor maps: what is reported, what is proved, and what is counted."""

import numpy as np
import pytest
from tile_kernels import COPIES, HEADER, LOAD, WAIT, Tensor, kernel_text, move

from cucatch import Sanitizer
from cucatch.compiler import instrument
from cucatch.run.compiling.plans import encode_plan
from cucatch.run.plan_format import PlanFlag, PlanHeader

ROWS = Tensor(dims=(16, 8), strides=(64,), box=(16, 2))
TOO_LONG = Tensor(dims=(16, 1000), strides=(64,), box=(16, 2))
PLACES = pytest.mark.parametrize("where", ["parameter", "memory"])
ACTIONS = pytest.mark.parametrize("action", list(COPIES))


@pytest.fixture
def s(backend):
    with Sanitizer(backend) as sanitizer:
        yield sanitizer


@pytest.fixture
def sim():
    with Sanitizer("sim") as sanitizer:
        yield sanitizer


def ramp(s, count=128):
    data = s.malloc(4 * count)
    s.write(data, np.arange(count, dtype=np.uint32))
    return data


def words(box, count=32):
    return list(box.view(np.uint32)[:count])


def kinds(s):
    return [(str(v.kind), v.action, v.space) for v in s.violations()]


@ACTIONS
def test_a_map_that_fits_is_proved_at_launch(s, action):
    move(s, kernel_text("parameter", action, 2), ROWS.encode(ramp(s)), (0, 7), 128)
    assert (kinds(s), s.statistics.proved) == ([], 1)


@PLACES
def test_a_map_that_is_too_long_is_quiet_until_a_tile_goes_there(s, where):
    text, data = kernel_text(where, "read", 2), ramp(s)
    assert words(move(s, text, TOO_LONG.encode(data), (0, 6), 128)) == list(range(96, 128))
    assert kinds(s) == [] and not s.statistics.proved and not s.statistics.unchecked_events
    assert words(move(s, text, TOO_LONG.encode(data), (0, 7), 128)) == [0] * 32
    [found] = s.violations()
    assert (str(found.kind), found.offset, found.size) == ("out-of-bounds", 512, 64)
    assert "cp.async.bulk.tensor" in text.splitlines()[found.line - 1]
    assert found.argument == (0 if where == "parameter" else None)


@pytest.mark.parametrize("settings", [{"metadata": "shadow"}, {"optimize": False}], ids=str)
def test_other_settings_find_the_same(settings):
    with Sanitizer("sim", **settings) as s:
        text, encoded = kernel_text("parameter", "write", 2), TOO_LONG.encode(ramp(s))
        for row, expected in ((6, []), (7, [("out-of-bounds", "write", "global")])):
            move(s, text, encoded, (0, row), 128)
            assert kinds(s) == expected


@PLACES
@ACTIONS
def test_a_tile_of_freed_memory_is_reported_unless_it_is_clipped_away(s, where, action):
    text, data = kernel_text(where, action, 2), ramp(s)
    s.free(data)
    move(s, text, ROWS.encode(data), (0, 8), 128)
    assert kinds(s) == []
    move(s, text, ROWS.encode(data), (0, 7), 128)
    assert kinds(s) == [("use-after-free", action, "global")]


@PLACES
def test_a_load_through_a_null_map_is_skipped_and_its_barrier_completes(s, where):
    """A GPU would fault on it, even with the tile moved outside the tensor."""
    text = kernel_text(where, "read", 2)
    assert set(move(s, text, ROWS.encode(0), (0, 0), 128, times=2)) == {9}
    assert kinds(s) == [("wild-pointer", "read", "global")]
    assert words(move(s, text, ROWS.encode(ramp(s)), (0, 0), 128, times=2)) == list(range(32))
    assert kinds(s) == []


@pytest.mark.parametrize("metadata", ["parameters", "shadow"])
@PLACES
def test_a_base_outside_any_live_allocation_is_judged_by_its_tiles(metadata, where):
    text, rows = kernel_text(where, "write", 2), 1 << 30
    with Sanitizer("sim", metadata=metadata) as s:
        data = ramp(s)
        for before in (1, rows):
            shifted = Tensor((16, before + 9), (64,), (16, 2)).encode(data - 64 * before)
            for row, expected in ((6, []), (7, [("out-of-bounds", "write", "global")])):
                move(s, text, shifted, (0, before + row), 128)
                assert kinds(s) == expected
        s.free(data)
        move(s, text, ROWS.encode(data), (0, 0), 128)
        assert kinds(s) == [("use-after-free", "write", "global")]


@PLACES
@pytest.mark.parametrize(("action", "reported"), [("read", 0), ("write", 1), ("atomic", 1)])
def test_only_a_store_rounds_its_row_up(s, where, action, reported):
    text, tensor = kernel_text(where, action, 2), Tensor((14, 2), (64,), (16, 2))
    move(s, text, tensor.encode(ramp(s, 32)), (0, 0), 128)
    assert kinds(s) == []
    move(s, text, tensor.encode(ramp(s, 30)), (0, 0), 128)
    assert [(v.offset, v.size) for v in s.violations()] == [(64, 64)] * reported


@PLACES
def test_addresses_wrap_as_tritons_ragged_maps_need(s, where):
    most, many = 0x7FFF0000, 1 << 30
    tensor = Tensor((16, many, most, most), (64, 64, (1 << 36) - 64), (16, 2, 1, 1))
    text, encoded = kernel_text(where, "read", 4), tensor.encode(ramp(s))

    def rows(first, count):
        return words(move(s, text, encoded, (0, many - count, first + count, many), 128))

    assert (rows(7, 1), kinds(s)) == ([*range(112, 128), *[0] * 16], [])
    rows(7, 2)
    rows(-1, 2)
    assert [(v.offset, v.count) for v in s.violations()] == [(512, 2)]


@PLACES
@pytest.mark.parametrize(("action", "shared"), [("read", "write"), ("write", "read")])
def test_a_box_must_fit_in_shared_memory(s, where, action, shared):
    text, data = kernel_text(where, action, 2), ramp(s)
    move(s, text, ROWS.encode(data), (0, 0), 128, shared=120)
    [found] = s.violations()
    assert (found.action, found.space, found.size) == (shared, "shared", 128)
    assert list(s.read(data, np.uint32, 32)) == list(range(32))
    move(s, text, ROWS.encode(data), (0, 0), 128, shared=128)
    assert kinds(s) == []


@PLACES
@pytest.mark.parametrize(("shared", "reports"), [(256, 0), (248, 1)])
def test_a_box_may_be_at_an_address_that_was_rounded_up(s, where, shared, reports):
    rounded = "mov.u32 c4, box; add.u32 c4, c4, 255; and.b32 c4, c4, -128;"
    text = kernel_text(where, "read", 2, before=rounded).replace("[box]", "[c4]")
    move(s, text, ROWS.encode(ramp(s)), (0, 0), 128, shared=shared)
    assert kinds(s) == [("out-of-bounds", "write", "shared")] * reports


@ACTIONS
def test_the_map_itself_must_be_in_bounds(s, action):
    text = kernel_text("memory", action, 2, before="add.s64 map, map, 128;")
    encoded = ROWS.encode(ramp(s))
    move(s, text, bytes(128) + encoded, (0, 0), 128)
    assert kinds(s) == []
    move(s, text, encoded, (0, 0), 128)
    assert [(v.action, v.offset, v.size) for v in s.violations()] == [("read", 128, 64)]


@pytest.mark.parametrize("space", ["const", "global"])
def test_a_map_may_be_a_variable(s, space):
    encoded = TOO_LONG.encode(ramp(s))
    variable = f".{space} .align 64 .b8 fixed[128] = {{{', '.join(map(str, encoded))}}};"
    text = kernel_text("memory", "read", 2, before=f"cvta.{space}.u64 map, fixed;")
    text = text.replace(HEADER, f"{HEADER}{variable}\n")
    assert (words(move(s, text, bytes(128), (0, 6), 128)), kinds(s)) == ([*range(96, 128)], [])
    move(s, text, bytes(128), (0, 7), 128)
    assert kinds(s) == [("out-of-bounds", "read", "global")]


NEXT_ROWS = "add.s32 c1, c1, 2;"
NEXT_MAP = "add.s64 map, map, 128;"
LENGTHEN = """tensormap.replace.tile.global_dim.global.b1024.b32 [map], 1, 1000;
fence.proxy.tensormap::generic.release.gpu;
fence.proxy.tensormap::generic.acquire.gpu [map], 128;"""
REWRITE = "mov.u32 n, 999; st.global.u32 [map+36], n;" + LENGTHEN.partition(";")[2]


@pytest.mark.parametrize(
    ("tensors", "change", "expected"),
    [
        ([ROWS], "", 0),
        ([TOO_LONG], "", 1),
        ([ROWS, TOO_LONG], NEXT_MAP, 1),
        ([ROWS], LENGTHEN, 1),
        ([ROWS], REWRITE, 1),
    ],
    ids=["fits", "too long", "another map", "changed", "stored to"],
)
def test_a_loop_remembers_only_the_map_that_fitted(s, tensors, change, expected):
    data, text = ramp(s), kernel_text("memory", "write", 2, after=NEXT_ROWS + change)
    move(s, text, b"".join(tensor.encode(data) for tensor in tensors), (0, 6), 128, times=2)
    assert [v.offset for v in s.violations()] == [512] * expected
    assert not s.statistics.unchecked_events


def test_a_loop_reads_a_map_that_fits_only_once(sim):
    """So it misses a change that has no fence, which the ISA forbids."""
    spoil = "mov.u32 n, 1000; st.global.u32 [map+36], n;"
    text = kernel_text("memory", "write", 2, after=NEXT_ROWS + spoil)
    data, _neighbour = ramp(sim), sim.malloc(512)
    move(sim, text, ROWS.encode(data), (0, 6), 128, times=2)
    assert kinds(sim) == []


OTHER_WARP = f"""{HEADER}.visible .entry k(.param .u64 tensor, .param .u32 rows) {{
.reg .b64 map; .reg .b32 warp, i, n; .reg .pred p;
ld.param.u64 map, [tensor]; ld.param.u32 n, [rows]; mov.u32 warp, %tid.x; shr.u32 warp, warp, 5;
mov.u32 i, 0; setp.eq.u32 p, warp, 0; @p bra EDITED;
EDIT: setp.ne.u32 p, i, 0; @p {LENGTHEN.replace("1000", "n")}
bar.sync 0; bar.sync 0; add.u32 i, i, 2; setp.lt.u32 p, i, 4; @p bra EDIT;
EDITED: mov.u32 i, 6; setp.ne.u32 p, warp, 0; @p bra DONE;
STORE: bar.sync 0; {COPIES["write"].replace("RANK", "2").replace("CORNER", "0, i")}
bar.sync 0; add.u32 i, i, 2; setp.lt.u32 p, i, 10; @p bra STORE;
DONE: ret;
}}"""


@pytest.mark.parametrize(("rows", "reports"), [(8, 0), (10, 1)])
def test_a_loop_sees_the_change_that_another_warps_loop_makes(sim, rows, reports):
    tensor, data, _neighbour = sim.malloc(128), ramp(sim), sim.malloc(512)
    sim.write(tensor, ROWS.encode(data))
    sim.load(code=OTHER_WARP).get_function("k")((1,), (64,), (tensor, rows), shared_mem=128)
    assert [v.offset for v in sim.violations()] == [512] * reports


@PLACES
def test_a_map_that_is_not_understood_runs_and_is_counted(sim, where):
    tensor = Tensor((16, 8), (64,), (16, 2), flags=4)  # the simulator ignores that bit
    box = move(sim, kernel_text(where, "read", 2), tensor.encode(ramp(sim)), (0, 0), 128)
    assert (words(box), kinds(sim), sim.statistics.proved) == (list(range(32)), [], 0)
    assert ["unknown kind" in reason for reason in sim.statistics.unchecked_events] == [True]


MULTICAST = f"""{HEADER}.visible .entry k(.param .align 64 .b8 tensor[128], .param .u32 row,
    .param .u64 result) .reqnctapercluster 2 {{
.reg .b64 map, out; .reg .b32 y, rank, v, phase; .reg .b16 both; .reg .pred p;
mov.b64 map, tensor; cvta.param.u64 map, map; ld.param.u32 y, [row]; mov.b16 both, 3;
mbarrier.init.shared.b64 [signal], 1; mbarrier.arrive.expect_tx.shared.b64 _, [signal], 128;
fence.proxy.async; barrier.cluster.arrive; barrier.cluster.wait;
mov.u32 rank, %cluster_ctarank; setp.eq.u32 p, rank, 0;
@p {LOAD.replace("RANK", "2")}.multicast::cluster [box], [map, {{0, y}}], [signal], both;
mov.u32 phase, 0; {WAIT}
barrier.cluster.arrive; barrier.cluster.wait;
ld.param.u64 out, [result]; mad.wide.u32 out, rank, 4, out;
ld.shared.u32 v, [box]; st.global.u32 [out], v;
}}"""


@pytest.mark.parametrize(("row", "first", "reports"), [(6, 96, 0), (7, 0, 1)])
def test_a_refused_multicast_still_reaches_every_barrier(s, row, first, reports):
    out, kernel = np.ones(2, np.uint32), s.load(code=MULTICAST).get_function("k")
    kernel((2,), (1,), (TOO_LONG.encode(ramp(s)), row, out), shared_mem=128)
    assert (list(out), len(s.violations())) == ([first] * 2, reports)


@pytest.mark.parametrize(
    ("copy", "gap"),
    [
        (f"{LOAD}.L2::cache_hint [box], [map, {{c0, 1, c2}}], [signal], x;", None),
        (f"{LOAD}.im2col [box], [map, {{c0, c1, c2}}], [signal], {{1}};", ".im2col"),
        (f"{LOAD}.tile::gather4 [box], [map, {{c0, c1, c2, c3, c4}}], [signal];", "gather4"),
        (f"{LOAD}.cta_group::2 [box], [map, {{c0, c1, c2}}], [signal];", "paired block"),
        (f"{LOAD}.new [box], [map, {{c0, c1, c2}}], [signal];", ".new"),
        (f"{LOAD} [box], [map, {{c0, c1}}], [signal];", "tensor map"),
        ("cp.async.bulk.prefetch.tensor.3d.L2.global [map, {c0, c1, c2}];", None),
    ],
)
def test_a_form_that_is_not_understood_is_a_gap(copy, gap):
    text = kernel_text("parameter", "write", 3).replace(
        COPIES["write"].replace("RANK", "3").replace("CORNER", "c0, c1, c2"),
        copy.replace("RANK", "3"),
    )
    manifest = instrument(text, "k.ptx").manifest
    [kernel] = manifest.kernels
    assert [gap in reason for reason in kernel.unchecked] == [True] * bool(gap)
    flags = PlanHeader.from_buffer_copy(encode_plan(kernel, manifest, 0, False)).flags
    assert bool(flags & PlanFlag.READS_TENSOR_MAPS) == ("cache_hint" in copy or "group" in copy)
