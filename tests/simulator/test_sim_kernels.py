"""Compiled CUDA kernels give the results that NumPy or plain Python computes."""

from pathlib import Path

import numpy as np
import pytest
from sim_harness import compiled, launch

from cucatch.device import DeviceFault
from cucatch.simulator import SimDevice

SOURCE = Path(__file__).with_name("kernels.cu").read_text()


@pytest.fixture(scope="module", params=[(), ("-G",)], ids=["optimised", "debug"])
def run(request):
    device = SimDevice()
    module = device.load(compiled(SOURCE, *request.param), "kernels.ptx")
    return lambda *arguments, **shape: launch(device, module, *arguments, **shape)


def ints(*shape):
    return np.zeros(shape, np.int32)


def test_axpy_over_a_million_elements(run):
    x, y = np.arange(10**6, dtype=np.float32), np.ones(10**6, np.float32)
    run("axpy", np.float32(2), x, y, len(x) - 1, grid=3907, block=256)
    assert np.array_equal(y[:-1], 2 * x[:-1] + 1)
    assert y[-1] == 1


def test_three_dimensional_launch_with_partial_warps(run):
    out = ints(24, 30)
    run("coordinates", out, grid=(2, 3, 4), block=(5, 3, 2))
    assert np.array_equal(out, np.arange(24)[:, None] * 1000 + np.arange(30))


def test_threads_reconverge_after_a_divergent_loop(run):
    def collatz(n):
        return 0 if n == 1 else 1 + collatz(3 * n + 1 if n % 2 else n // 2)

    steps, together = ints(64), ints(64)
    run("collatz", steps, together, block=64)
    assert steps.tolist() == [collatz(n) for n in range(1, 65)]
    assert (together == -1).all()


def test_barriers_ignore_exited_threads(run):
    values, out = np.arange(250, dtype=np.int32), ints(3)
    run("block_sum", values, out, 250, grid=3, block=100, shared=400)
    assert out.tolist() == [values[start : start + 100].sum() for start in (0, 100, 200)]


def test_votes_and_shuffles(run):
    values = np.random.default_rng(1).integers(-4, 9, 128, np.int32)
    values[:64][values[:64] == 3] = 4
    out = ints(128, 11)
    run("votes", values, out, grid=2, block=64)
    for i, value in enumerate(values):
        block, warp, lane = values[i & ~63 :][:64], values[i & ~31 :][:32], i % 32
        ballot, match = np.packbits([warp & 1, warp == value], 1, "little").view(np.int32)[:, 0]
        assert out[i].tolist() == [
            *((block & 1).sum(), 3 in block, 3 not in block, ballot, match, warp.min()),
            values[i - 3] if lane % 8 >= 3 else value,
            values[i + 3] if lane % 16 < 13 else value,
            values[i & ~7 | 5],
            warp[i % 2 :: 2].sum(),
            2 * values[i - 1] + 100 if i % 2 else -values[i + 1],
        ]


def test_spin_lock_within_a_warp(run):
    count = ints(1)
    run("locked_count", ints(1), count, grid=3, block=40)
    assert count[0] == 120


def test_blocks_may_wait_for_blocks_of_a_later_batch(run):
    depth = ints(40)
    run("wait_for_next_block", depth, grid=40, block=1024)
    assert depth.tolist() == list(range(40, 0, -1))


@pytest.mark.parametrize("slots", [1, 7, 3000])
def test_colliding_atomics(run, slots):
    chosen = np.random.default_rng(slots).integers(0, slots, 40 * 1024, np.int32)
    cells, sums, tickets = ints(slots, 6), np.zeros(slots, np.float32), ints(len(chosen))
    run("atomics", chosen, cells, sums, tickets, grid=40, block=1024)
    for slot in range(0, slots, 1 + slots // 20):
        ids = np.flatnonzero(chosen == slot)
        expected = [len(ids), ids.max(), np.bitwise_xor.reduce(ids), len(ids) % 7, 1, 1]
        assert cells[slot].tolist() == expected
        assert sorted(tickets[ids]) == list(range(len(ids)))
        assert sums[slot] == len(ids) / 2


def test_recursive_indirect_and_by_value_calls(run):
    layout = np.dtype([("tag", "i1"), ("value", "f8"), ("parts", "i4", 3)], align=True)
    out = ints(32, 4)
    run("calls", out, np.array((5, 1.0, (1, 2, 3)), layout)[()])
    for i, row in enumerate(out.tolist()):
        depth = i % 5
        assert row == [
            [0, 1, 1, 2, 3, 5, 8, 13, 21, 34][i % 10],
            7 if i % 3 == 1 else 2,
            sum(10 * (d % 4) + depth - d + 1 for d in range(1, depth + 1)),
            i * i if i % 2 else 2 * i,
        ]


def test_one_generic_load_reaches_every_space(run):
    out = ints(32)
    run("spaces", out)
    assert out.tolist() == [[41, 2002 + 10 * i, 1003 + 10 * i, 74][i % 4] for i in range(32)]


def test_heap_is_reused_at_once_and_gives_null_when_full(run):
    out = np.ones(3, np.uint64)
    run("heap", out, 5 << 20, block=1)
    assert out[0] == out[1] != 0
    assert out[0] % 16 == out[2] == 0


def test_printf_and_assert(run, capsys):
    run("greet", 2, block=2)
    lines = "0  0.00|ab  |10000000000 z 000%\n-1  1.50|ab  |10000000000 z 001%\n"
    assert capsys.readouterr().out == lines
    with pytest.raises(DeviceFault, match=r"assertion `.* < limit` failed.*thread \(1, 0, 0\)"):
        run("greet", 1, block=2)
    assert capsys.readouterr().out == lines
