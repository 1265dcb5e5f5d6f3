"""The ops of programs/vocabulary.mlir, as written and in both printed forms, and the way round."""

from pathlib import Path

import numpy as np
import pytest

import cucatch

PROGRAMS = Path(__file__).with_name("programs")


@pytest.fixture(scope="module", params=["", "usual", "generic"])
def launch(request, backend):
    with cucatch.Sanitizer(backend=backend) as sanitizer:
        module = sanitizer.load(PROGRAMS / request.param / "vocabulary.mlir")

        def run(name, *arguments, block=(1,)):
            values = [np.int64(a) if isinstance(a, int) else a for a in arguments]
            module.get_function(name)((1,), block, values)
            assert sanitizer.violations() == []

        yield run


def integers(*values):
    return np.array(values, np.int32)


def test_lanes(launch):
    v, out = integers(3, 70000, 5, -9), np.zeros((13, 4), np.int32)
    launch("lanes", v, out, 2)
    words = v.view(np.int16).reshape(4, 2)[:, ::-1].copy().view(np.int32).ravel()
    assert out.tolist() == [
        [0, 1, 2, 3],
        [-9, 7, 3, 70000],
        [7, 7, 5, 7],
        [-9, 5, 70000, 3],
        [7, 7, 70000, 5],
        [3, 5, 70000, -9],
        words.tolist(),
        [3, 70000, 5, 7],
        [3, 7 * 3 * 70000 * 5 * -9, 70000 + 3 + 5, 5 + 70000 - 9],
        (words.astype(np.int64) ** 2 >> 32).tolist(),
        [0, 0, 0, 1],
        v.tolist(),
        [3, 70000, 5, 7],
    ]


def test_lanes_that_a_mask_leaves_out_are_not_accessed(launch):
    out, packed, spread = (np.zeros(shape, np.int32) for shape in ((16, 4), 3, 6))
    launch("sparse", integers(10, 20, 30), out, packed, spread)
    assert out[:2].tolist() == [[10, 99, 20, 30], [10, 1, 30, 1]]
    assert (packed.tolist(), spread.tolist()) == ([5, 0, 2], [20, 0, 30, 0, 0, 10])


@pytest.mark.parametrize(("a", "b"), [(-7, 3), (7, 3), (-6, 3), (0, 5), (9, 1)])
def test_indices(launch, a, b):
    out = np.ones(12, np.int64)
    launch("indices", a, b, out)
    up, least = -(-a // b), min(a, b) if a >= 0 else b
    expected = [a * b, a // b, up, np.fmod(a, b), least, a << b, 64, a < b, a % b, a // b, up, 0]
    assert out.tolist() == expected


def test_atomics(launch):
    x = np.arange(40, dtype=np.float32) * 2 - 17
    floats = np.array([-99, np.nan, np.nan, 0, 3, 0, 0], np.float32)
    halves, words = np.array([5, 5], np.float16), integers(0, 0, 0, -1, 0)
    launch("atomics", x, floats, halves, words, block=(40,))
    np.testing.assert_array_equal(floats, [61, np.nan, 61, -17, 3, -1, -x.sum()])
    assert (halves.tolist(), words.tolist()) == ([5, -17], [-17, -1, -1, 1, 61])


@pytest.mark.parametrize("block", [(8, 1), (32, 1), (11, 7)])
def test_reductions_and_shuffles(launch, block):
    count = block[0] * block[1]
    x, out = np.arange(count) * 37 % count + 0.5, np.zeros((6, count))
    launch("exchange", x, count, out, count, block=block)
    assert out[:2].tolist() == [[x.sum()] * count, [x.max()] * count]
    shuffled = [[-1] * 3 + [*x[:5]], [*x[3:8]] + [-1] * 3, [x[3]] * 8, [*x[np.arange(8) ^ 3]]]
    assert out[2:, :8].tolist() == shuffled


def test_printf(launch, capfd):
    launch("say", np.int8(-3), np.float32(0.5), 1 << 40)
    assert capfd.readouterr().out == f'café {{"\n-3 0.480 {1 << 40} 0\n'


@pytest.mark.parametrize("form", ["usual", "generic"])
def test_the_way_round_an_op_without_a_translation(backend, form):
    advice = "lowered.mlir:8.*'complex.create'.*--gpu-lower-to-nvvm-pipeline=cubin-format=isa"
    with cucatch.Sanitizer(backend=backend) as sanitizer:
        with pytest.raises(cucatch.CucatchError, match=advice):
            sanitizer.load(PROGRAMS / "lowered.mlir")
        module, a = sanitizer.load(PROGRAMS / form / "lowered.mlir"), np.zeros(4, np.float32)
        module.get_function("second::k")((1,), (4,), (a, np.float32(3)))
        module.get_function("first::k")((1,), (4,), (a,))
        assert (a.tolist(), sanitizer.violations()) == ([18] * 4, [])
        module.get_function("first::k")((1,), (5,), (a,))
        assert [(v.action, v.offset) for v in sanitizer.violations()] == [
            ("read", 16),
            ("write", 16),
        ]
