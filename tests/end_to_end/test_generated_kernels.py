"""Quick seeded runs of what tools/differential.py does at length."""

import numpy as np
import pytest
from generators import programs
from generators.affine import AffineKernel
from generators.checking import check_affine, check_kernels, check_programs
from harness.launches import Launch, zeros
from harness.memory import SETTINGS, run_once

from cucatch import Kind, Sanitizer
from cucatch.analysis.ranges.bounds import Bounds
from cucatch.analysis.ranges.integers import Integers


def test_a_kernel_depends_only_on_its_seed():
    assert programs.generate(7).source == programs.generate(7).source
    assert programs.generate(7).source != programs.generate(8).source.replace("k8", "k7")


@pytest.mark.parametrize(
    ("seeds", "settings", "options"),
    [(range(6), [*SETTINGS], ()), (range(10, 13), ["unoptimised", "default"], ("-G",))],
)
def test_planted_bugs_are_found_and_clean_kernels_are_exact(seeds, settings, options):
    findings = check_programs(seeds, "sim", settings, options)
    assert findings.problems == []
    assert findings.reported == len(seeds)
    assert findings.misplaced <= len(seeds) // 3


def test_guards_and_proofs_let_nothing_through():
    findings = check_affine(range(20), "sim", launches_each=6)
    assert findings.problems == []
    # Otherwise agreement would be easy: by proving nothing, or by never being near a bug.
    safe = findings.launches - findings.reported
    assert findings.proved >= safe / 5
    assert findings.reported >= findings.launches / 10


# These two take other text than the test above, as checked modules are cached by their text.


def test_a_rule_that_is_off_by_one_is_noticed(monkeypatch):
    prove = Bounds.prove
    monkeypatch.setattr(
        Bounds, "prove", lambda self, poly, *rest, **how: prove(self, poly + 1, *rest, **how)
    )
    assert "default reports []" in str(check_affine(range(7, 14), "sim", launches_each=6).problems)


def test_a_rule_that_ignores_wrap_around_is_noticed(monkeypatch):
    monkeypatch.setattr(Integers, "read", lambda self, term, *rest, **how: term)
    loop = ("g * d", "x < I32(g * d + d)", "x + 1")
    kernel = AffineKernel(14, "I32", "short", "I32(DIV(x, d))", "I32(x + a) < n", loop, True, "-k")
    assert "default reports []" in str(check_kernels([kernel], "sim", launches_each=6).problems)


def test_a_guard_whose_constant_needs_more_than_64_bits():
    loop = ("g * d", "x < U64(g * d + d)", "x + 1")
    kernel = AffineKernel(0, "U64", "short", "(U64(x + a) >> 2) + b", "U64(x * a) < n", loop, True)
    assert check_kernels([kernel], "sim", launches_each=4).problems == []


def test_an_offset_that_changes_only_the_top_byte_is_out_of_bounds(backend):
    code = 'extern "C" __global__ void k(char* p, long long i) { p[i] = 1; }'
    launch = Launch((1,), (1,), (zeros(4, np.uint8), np.int64(1 << 62)))
    with Sanitizer(backend) as s:
        outcome = run_once(s, s.load(code=code).get_function("k"), launch, tagged=True)
    assert [violation.kind for violation in outcome.violations] == [Kind.OUT_OF_BOUNDS]
    assert outcome.outputs == [bytes(4)]
