"""A tile is reported if and only if the device, without checks, touches a byte outside."""

import random

import numpy as np
import pytest
from tile_kernels import TYPE_CODES, Tensor, kernel_text, move

from cucatch import Sanitizer

CANVAS, INSIDE, OUTSIDE = 1 << 17, 1, 2
SHARED = 2048
CASES = 20


def random_tile(rng, rank, action):
    dtype = rng.choice(["u4", "u8"] if action == "atomic" else list(TYPE_CODES))
    piece = 16 // np.dtype(dtype).itemsize
    dims = (rng.randint(1, 3 * piece), *(rng.randint(1, 6) for _ in range(rank - 1)))
    strides = tuple(16 * rng.randrange(40) for _ in range(rank - 1))
    box = (piece * rng.randint(1, 2), *(rng.randint(1, 7 - rank) for _ in range(rank - 1)))
    steps = tuple(rng.choice((1, 1, 1, 2, 3)) for _ in range(5))
    corner = [rng.randrange(n) for n in dims]
    axis = rng.randrange(rank)  # along this one, it may start outside
    corner[axis] = rng.randint(-box[axis] if action == "read" else 0, dims[axis])
    corner[0] = corner[0] // piece * piece
    return Tensor(dims, strides, box, dtype, steps), corner


def run(s, text, tensor, corner, buffer, size, lead, *, checked):
    """`size` bytes are inside. Returns the box and those bytes, and whether any other was met."""
    length = size if checked else CANVAS
    s.write(buffer, np.where(np.arange(length) < size, INSIDE, OUTSIDE).astype(np.uint8))
    encoded = tensor.encode(buffer + lead)
    box = move(s, text, encoded, corner, tensor.box_bytes, shared=SHARED, checked=checked)
    after = s.read(buffer, np.uint8, length)
    return box.tobytes(), after[:size].tobytes(), OUTSIDE in box or any(after[size:] != OUTSIDE)


def reach(s, tensor, corner, canvas):
    """Where a tile ends, as a store shows. The sizes to try lie around that."""
    s.write(canvas, bytes(CANVAS))
    text, start = kernel_text("memory", "write", len(corner)), [max(c, 0) for c in corner]
    move(s, text, tensor.encode(canvas), start, 0, shared=SHARED, checked=False)
    return int(max(np.flatnonzero(s.read(canvas, np.uint8, CANVAS)), default=15)) + 1


@pytest.mark.parametrize("where", ["parameter", "memory"])
@pytest.mark.parametrize(
    ("action", "rank"),
    [("read", 1), ("read", 2), ("read", 3), ("read", 5), ("write", 2), ("write", 4), ("atomic", 3)],
)
def test_a_report_means_that_a_byte_outside_is_touched(backend, where, action, rank):
    rng, text, verdicts = random.Random(f"{action}{rank}"), kernel_text(where, action, rank), set()
    with Sanitizer(backend) as s:
        canvas = s.malloc(CANVAS)
        for _ in range(CASES):
            tensor, corner = random_tile(rng, rank, action)
            lead = rng.choice((0, 0, 32))
            end = reach(s, tensor, corner, canvas)
            size = lead + max(end + rng.choice((0, 0, -1, -1, -8, -16, -100, 4000)), 1)
            *plain, is_bad = run(s, text, tensor, corner, canvas, size, lead, checked=False)
            *checked, _ = run(s, text, tensor, corner, s.malloc(size), size, lead, checked=True)
            found = [(str(v.kind), v.action) for v in s.violations()]
            assert found == [("out-of-bounds", action)] * is_bad, (tensor, corner, size, lead)
            if is_bad:
                assert set(checked[1]) == {INSIDE} and OUTSIDE not in checked[0]
            else:
                assert checked == plain
            verdicts.add(is_bad)
        assert not s.statistics.unchecked_events
    assert verdicts == {False, True}
