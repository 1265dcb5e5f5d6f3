"""No choice or order of passes loses a bug, or an option."""

import random

import numpy as np
import pytest
from toolkit_helpers import BUGS, OPTIMISERS, findings, parsed, through_text
from xdsl.context import Context

from cucatch import CucatchError, manifest_io
from cucatch.cli.opt import main
from cucatch.compiler import PASSES, instrument_ir, to_ptx
from cucatch.dialects import state
from cucatch.settings import Settings
from cucatch.transforms.base_analysis import BaseAnalysis
from cucatch.transforms.hoist_checks import HoistChecks
from cucatch.transforms.insert_checks import InsertChecks
from cucatch.transforms.merge_checks import MergeChecks
from cucatch.transforms.prove_launches import ProveLaunches


def orders():
    """Each guarding pass before the proof, the default order backwards, and random subsets."""
    eliminate, prove, *guarding = OPTIMISERS
    found = [[step, prove] for step in guarding] + [[*reversed(guarding), prove, eliminate]]
    rng = random.Random(7)
    return found + [rng.sample(OPTIMISERS, size) for size in (2, 3, 3, 4, 4, 5, 5, 5)]


@pytest.fixture(scope="module")
def precise():
    """What is found, and what each kernel computes, with every check left in place."""
    module = parsed()
    InsertChecks().apply(Context(), module)
    found = findings(to_ptx(module))
    for name in BUGS:
        assert found[name, "clean"].violations == [] and found[name, "bug"].violations
    plain = findings(to_ptx(parsed()), checked=False)
    assert all(np.array_equal(plain[key].output, found[key].output) for key in plain)
    return found


@pytest.mark.parametrize(
    "order", orders(), ids=lambda order: ",".join(step.name.split("-")[1] for step in order)
)
def test_any_order_finds_what_plain_checks_find(precise, order):
    module, rng = parsed(), random.Random(str([step.name for step in order]))
    pause = rng.choice(order)
    for step in order:
        step().apply(Context(), module)
        module = through_text(module) if step is pause else module
    assert not state.seal_of(module).edited
    for key, outcome in findings(to_ptx(module)).items():
        assert outcome.violations == precise[key].violations, key
        assert np.array_equal(outcome.output, precise[key].output), key
        provable = ProveLaunches in order and key[1] == "clean" and key[0] != "gather"
        assert outcome.proved == provable, key


def test_ir_that_holds_a_false_proof_and_no_seal_is_proved_again(precise):
    """The first release wrote such IR: it proved only the checks that no guard had taken."""
    module = parsed()
    for step in (HoistChecks, MergeChecks, ProveLaunches):
        step().apply(Context(), module)
    for function, twin in state.twins(module):
        state.record(function, twin._replace(proof=state.LaunchProof(complete=True)))
    for op in module.walk():
        op.attributes.pop(state.GUARD, None)
    del module.attributes[state.SealAttr.name]
    for key, outcome in findings(to_ptx(through_text(module))).items():
        assert outcome.violations == precise[key].violations, key


@pytest.fixture
def opt(capsys, tmp_path):
    def run(*arguments, text="__global__ void fill(int *out) { out[threadIdx.x] = 1; }"):
        path = tmp_path / ("k.cu" if "__global__" in text else "k.mlir")
        path.write_text(text)
        return main([str(path), *arguments]), *capsys.readouterr()

    return run


def test_a_prerequisite_that_is_listed_late_runs_with_its_options(opt):
    expected = opt("--base-analysis=metadata=tagged", "--insert-checks")
    assert expected[0] == 0 and "cucatch.read_metadata" in expected[1]
    assert opt("--insert-checks", "--base-analysis=metadata=tagged") == expected
    assert opt("-p", "cucatch-insert-checks,cucatch-base-analysis{metadata=tagged}") == expected
    for again in ("--base-analysis", "--base-analysis=metadata=tagged"):
        assert opt(again, text=expected[1]) == expected
    for other in ("metadata=parameters", "metadata=nonsense", "relocatable=true"):
        status, out, err = opt(f"--base-analysis={other}", text=expected[1])
        assert (status, out) == (2, "") and "has already run" in err


@pytest.mark.parametrize(
    "arguments",
    [
        ["--insert-checks", "--base-analysis=metadata=nonsense"],
        ["--base-analysis", "--base-analysis=metadata=tagged"],
        ["--base-analysis=metadata=tagged", "--base-analysis=metadata=parameters"],
        ["--base-analysis=metadata=nonsense metadata=tagged"],
        ["--hoist-checks", "--insert-checks=metadata=tagged"],
    ],
)
def test_an_option_that_cannot_take_effect_is_refused(opt, arguments):
    status, out, err = opt(*arguments)
    assert (status, out, err.count("\n")) == (2, "", 1) and "metadata" in err


def test_options_in_python():
    module = parsed()
    BaseAnalysis("tagged").apply(Context(), module)
    for step in (BaseAnalysis(), BaseAnalysis(metadata="tagged"), InsertChecks()):
        step.apply(Context(), module)
    for step in (BaseAnalysis("parameters"), BaseAnalysis(relocatable=True)):
        with pytest.raises(CucatchError, match="has already run"):
            step.apply(Context(), module)
    with pytest.raises(CucatchError, match="metadata=shadow cannot take effect"):
        instrument_ir(module, Settings(metadata="shadow"))
    checked = instrument_ir(module)
    assert checked.manifest == manifest_io.extract(checked.ptx, "k.ptx")
    assert checked.manifest.metadata == "tagged"


def test_the_list_has_every_pass_that_runs_in_the_order_that_it_runs():
    module = parsed()
    instrument_ir(module)
    assert state.progress_of(module).passes == tuple(step.name for step in PASSES)


def test_ir_that_names_base_analysis_alone_gets_no_second_twins():
    """Stored IR does not name the passes that come before it."""
    module = parsed()
    BaseAnalysis().apply(Context(), module)
    state.record(module, state.progress_of(module)._replace(passes=(BaseAnalysis.name,)))
    kernels = instrument_ir(module).manifest.kernels
    assert [kernel.twin for kernel in kernels] == [f"{name}__cucatch" for name in BUGS]
