"""Evaluating proofs, and choosing between the original kernel and its twins."""

import struct
import timeit

import numpy as np
import pytest

from cucatch.manifest import Proof, Step
from cucatch.runtime.proofs import evaluate, holds


def proof_of(*steps, conditions=()):
    return Proof(steps, conditions, (), True)


@pytest.mark.parametrize(
    ("step", "a", "b", "expected"),
    [
        (Step.ADD, -7, 2, -5),
        (Step.MULTIPLY, 1 << 62, 1 << 62, 1 << 124),
        (Step.DIVIDE, -7, 2, -4),
        (Step.DIVIDE, 7, 0, 0),
        (Step.DIVIDE, 7, -2, 0),
        (Step.MODULO, -7, 2, 1),
        (Step.MODULO, 7, -2, 0),
        (Step.MINIMUM, -7, 2, -7),
        (Step.MAXIMUM, -7, 2, 2),
    ],
)
def test_arithmetic(step, a, b, expected):
    proof = proof_of((Step.CONSTANT, a, 0), (Step.CONSTANT, b, 0), (step, 0, 1))
    assert evaluate(proof, b"", (), ())[-1] == expected


def test_inputs_and_wrapping():
    proof = proof_of(
        (Step.SIGNED, 4, 4),
        (Step.UNSIGNED, 4, 4),
        (Step.WRAP_SIGNED, 1, 32),
        (Step.WRAP_UNSIGNED, 0, 8),
        (Step.LAUNCH, 6, 0),
        (Step.OFFSET, 1, 0),
        (Step.SIZE, 1, 0),
    )
    values = evaluate(proof, struct.pack("<ii", 1, -2), range(10, 17), [None, (-4, 400)])
    assert values == [-2, 2**32 - 2, -2, 254, 16, -4, 400]


def test_a_proof_fails_on_a_negative_condition_an_overflow_or_a_dead_pointer():
    size = proof_of((Step.OFFSET, 0, 0), conditions=(0,))
    verdicts = [holds(size, b"", (), [extent]) for extent in ((0, 4), (-1, 4), None)]
    assert verdicts == [True, False, False]
    huge = proof_of((Step.CONSTANT, 1 << 62, 0), (Step.MULTIPLY, 0, 0), (Step.MULTIPLY, 1, 0))
    assert not holds(huge, b"", (), ())


def counts(bench):
    return bench.statistics.proved, bench.statistics.partial, bench.statistics.checked


def test_the_cheapest_safe_kernel_is_chosen(bench):
    x, y = bench.upload(range(100), np.int32), bench.malloc(400)
    bench.run("axpy", y, x, 1.0, 100, block=128)
    assert counts(bench) == (1, 0, 0)
    bench.run("gather", y, x, x, 100, block=128)
    assert counts(bench) == (1, 1, 0)
    bench.quiet()
    bench.run("axpy", y, x + 4, 1.0, 100, block=128)
    assert counts(bench) == (1, 1, 1)
    bench.only("out-of-bounds")
    bench.run("gather", y, x + 4, x, 100, block=128)
    assert counts(bench) == (1, 2, 1)
    assert bench.only("out-of-bounds").line == bench.line_of("gather")
    bench.free(x)
    bench.run("axpy", y, x, 1.0, 100, block=128)  # the shape that was proved before
    bench.only("use-after-free")


def test_nothing_is_proved_when_proofs_are_off(backend, open_bench):
    bench = open_bench(backend, prove=False)
    bench.run("fill", bench.malloc(4))
    bench.run("fill", bench.malloc(4), checked=False)
    assert (*counts(bench), bench.statistics.unchecked) == (0, 0, 1, 1)


@pytest.mark.gpu
def test_host_cost_of_a_launch(open_bench):
    def microseconds(bench, sizes):
        axpy, p = bench.function("axpy"), np.uint64(bench.malloc(1 << 20))
        launches = iter([(p, p, np.float32(0), np.int32(size)) for size in sizes])
        times = timeit.repeat(lambda: axpy((1,), (32,), next(launches)), number=20, repeat=100)
        bench.quiet()
        return min(times) / 20 * 1e6

    base = microseconds(open_bench("gpu", prove=False), [32] * 2000)
    repeated = microseconds(open_bench("gpu"), [32] * 2000)
    new = microseconds(open_bench("gpu"), range(2000))
    print(f"launch: {base:.1f} us without proofs, {repeated:.1f} repeated, {new:.1f} new shape")
    assert repeated - base <= 10 and new - base <= 500
