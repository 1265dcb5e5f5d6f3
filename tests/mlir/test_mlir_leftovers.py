"""The kernels of programs/leftovers.mlir, as written and in both printed forms."""

from pathlib import Path

import numpy as np
import pytest
from mlir_helpers import from_bf16

import cucatch

PROGRAMS = Path(__file__).with_name("programs")


@pytest.fixture(scope="module", params=["", "usual", "generic"])
def launch(request, backend):
    with cucatch.Sanitizer(backend=backend) as sanitizer:
        module = sanitizer.load(PROGRAMS / request.param / "leftovers.mlir")

        def run(name, *arguments, block=(1,)):
            values = [np.int64(a) if isinstance(a, int) else a for a in arguments]
            known = len(sanitizer.violations())
            module.get_function(name)((1,), block, values)
            return sanitizer.violations()[known:]

        yield run


def test_constants_that_are_printed_as_bits(launch):
    floats, halves, bits = np.zeros(6, np.float32), np.zeros(2, np.uint16), np.zeros(10, bool)
    assert launch("constants", floats, halves, bits) == []
    assert floats.tolist() == [np.inf, 123456792] + [-np.inf] * 4
    assert from_bf16(halves).tolist() == [-np.inf, 1.5]
    assert np.flatnonzero(bits).tolist() == [0, 1, 3, 9]


def test_parallel_loops_run_in_one_thread(launch):
    a, b, out = np.zeros((3, 4), np.int64), np.zeros((3, 4), np.int64), np.zeros(2, np.int64)
    assert launch("loops", 4, a, b, out) == []
    assert a.tolist() == np.arange(12).reshape(4, 3).T.tolist()
    assert b.tolist() == [[0, 1, 0, 3]] * 3
    assert out.tolist() == [3 + a[:, 1:].sum(), a[::2, 1:3].max()]


def test_an_overrun_in_each_parallel_loop(launch):
    a, b, out = np.zeros(32, np.int64), np.zeros(32, np.int64), np.zeros(2, np.int64)
    found = [v.element.indices for v in launch("loops", 6, a, b, out)]
    assert sorted(found) == [(0, 4), (0, 4), (0, 4), (5, 0)]


def test_products_and_memrefs_of_vectors(launch):
    m, out = np.array([[100, -2, 3], [-4, 50, 6]], np.int8), np.zeros((5, 6), np.int32)
    assert launch("products", m, out) == []
    x, y = m.astype(int)
    assert out[0].tolist() == m.T.ravel().tolist()
    assert out[1:3, :3].tolist() == [(5 * y + x).tolist(), y.tolist()]
    assert out[1:4, 3:].tolist() == np.maximum(np.outer(x, y), np.outer(y, y)).tolist()
    assert out[4, 0] == 5 + x @ x + y @ y


@pytest.mark.parametrize("count", [32, 45])
def test_reductions_within_a_warp(launch, count):
    lanes = np.arange(count)
    x = (lanes * 7 % count - 50).astype(np.float32)
    sums, peaks = np.zeros_like(x), np.zeros_like(x)
    assert launch("warps", x, count, sums, count, peaks, count, block=(count,)) == []
    assert sums.tolist() == [x[lanes // 32 == lane // 32].sum() for lane in lanes]
    assert peaks.tolist() == [x[lanes & ~6 == lane & ~6].max() for lane in lanes]
