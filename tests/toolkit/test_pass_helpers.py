"""What `cucatch.passes` promises to the authors of passes."""

import runpy
from dataclasses import dataclass

import numpy as np
import pytest
from plugin_helpers import EXAMPLE
from toolkit_helpers import OPTIMISERS, SOURCE, parsed, through_text
from xdsl.context import Context
from xdsl.rewriter import Rewriter

import cucatch
from cucatch import CucatchError, passes
from cucatch.compiler import instrument_ir, reprint, to_ptx
from cucatch.dialects import ptx
from cucatch.frontends.ptx.builder import parse_ptx
from cucatch.passes import Pass, Status
from cucatch.transforms import InsertChecks

COPY = """__device__ __forceinline__ int get(const int *p, int i) { return p[i]; }
extern "C" __global__ void copy(int *out, const int *in, int n) {
    for (int i = 0; i < n; i++)
        out[i] = get(in, i);
}"""


def after(steps, source=SOURCE):
    module = parsed(source)
    for step in steps:
        step().apply(Context(), module)
    return module


@dataclass(frozen=True)
class Nothing(Pass):
    name = "nothing"

    def run(self, module):
        pass


def test_a_pass_without_a_prerequisite_adds_no_checks():
    assert to_ptx(after([Nothing])) == to_ptx(parsed())


def test_only_a_stage_of_the_pipeline_can_be_a_prerequisite():
    with pytest.raises(TypeError, match=r"must be from cucatch\.transforms"):
        type("Next", (Nothing,), {"prerequisite": Nothing})


@pytest.mark.parametrize("steps", [[InsertChecks], OPTIMISERS, OPTIMISERS[::-1]])
def test_each_access_is_listed_once_and_stays_discharged(steps):
    module = after(steps)
    found = passes.checks_of(module)
    sites = [index for index, site in enumerate(passes.sites_of(module)) if site.is_access]
    assert sorted(check.op.info.data.site for check in found) == sites
    by_twin = [passes.checks_of(function) for function in passes.functions(module)]
    assert [check for checks in by_twin for check in checks] == found
    for check in found:
        passes.discharge(check, Status.UNCHECKED, "mine")
    assert {site.reason for site in passes.sites_of(module) if site.is_access} == {"mine"}


@pytest.mark.parametrize(("status", "reason"), [(Status.GUARDED, "mine"), (Status.SAFE, "")])
def test_a_discharge_that_lowering_would_undo_is_refused(status, reason):
    check = passes.checks_of(after([InsertChecks], COPY))[0]
    with pytest.raises(CucatchError, match=r"k\.cu:1: a check can only be discharged"):
        passes.discharge(check, status, reason)


def test_sites_are_the_manifests_and_asking_changes_nothing():
    module = after(OPTIMISERS)
    before, sites = str(module), passes.sites_of(module)
    assert str(module) == before
    assert Status.LAUNCH in {site.status for site in sites}
    assert sites == instrument_ir(after(OPTIMISERS)).manifest.sites


def test_an_access_that_was_erased_is_not_listed():
    module = after([InsertChecks])
    first, *rest = passes.checks_of(module)
    Rewriter.erase_op(first.user)
    assert passes.checks_of(module) == rest


def test_sources_are_those_of_reports_also_in_textual_ir():
    module = after([InsertChecks], COPY)
    for version in (module, through_text(module)):
        sites = passes.sites_of(version)
        for check in passes.checks_of(version):
            frame = sites[check.op.info.data.site].frames[0]
            assert passes.source_of(check.user) == passes.source_of(check.op) == frame
        assert passes.source_of(passes.functions(version)[0]) is None
    assert str(passes.error_at(check.user, "no")).startswith("k.mlir:")


def test_an_instruction_gets_the_class_that_the_front_end_gives_it():
    guarded = """.version 7.0\n.target sm_75\n.address_size 64\n.entry k() {
        .reg .pred %p; .reg .b16 %h; .reg .b64 %a;
        @%p add.u16 %h, %h, 1; @!%p ld.u16 %h, [%a+-2]; ret; }"""
    modules = (parsed(), parse_ptx(reprint(guarded, "k.ptx"), "k.ptx"))
    ops = [op for module in modules for op in module.walk() if isinstance(op, ptx.InstructionOp)]
    assert {ptx.ArithOp, ptx.ParamOp, ptx.MemoryOp, ptx.InstOp} <= set(map(type, ops))
    for op in ops:
        widths = [result.type.bitwidth for result in op.results]
        new = passes.instruction(op.text.data.text, op.operands, widths, at=op)
        assert (type(new), new.properties) == (type(op), op.properties)


@pytest.mark.parametrize(
    ("text", "widths", "message"),
    [
        ("ld.u32 #0, [%0 + 4]", [32], "write an address as"),
        ("ld.u32 #0, [ %0 ]", [32], "write an address as"),
        ("ld.u32 #0, [%0+0x10]", [32], "write an address as"),
        ("ld.u32 #0, [%0-4]", [32], "write an address as"),
        ("ld.u32 #0, [%0];", [32], "without ';'"),
        ("@p ld.u32 #0, [%0]", [32], "a guard as"),
        ("ld.u32 #0, [%0]", [], "names 1 results, not 0"),
        ("ld.u32 #0, [%1]", [32], "names 2 operands, not 1"),
        ("ld.u32 #0, [%0]", [4], "a width must be"),
    ],
)
def test_an_instruction_that_would_be_misread_is_refused(text, widths, message):
    address = passes.instruction("mov.u64 #0, 0", [], [64])
    with pytest.raises(CucatchError, match=message):
        passes.instruction(text, address.results, widths)


def test_the_example_reports_a_write_and_counts_the_reads_as_unchecked(backend):
    skip_reads = runpy.run_path(str(EXAMPLE / "skip_reads.py"))["SkipReads"]
    checked = instrument_ir(after([skip_reads], COPY))
    assert checked.manifest.kernels[0].unchecked == ("reads are skipped",)
    values = np.arange(9, dtype=np.int32)
    with cucatch.Sanitizer(backend) as sanitizer:
        copy = sanitizer.load(code=checked.ptx).get_function("copy")
        for count, lines in ((8, []), (9, [4])):
            out = np.zeros(8, np.int32)
            copy((1,), (1,), (out, values, count))
            assert [violation.line for violation in sanitizer.violations()] == lines
            assert out.tolist() == list(range(8))
