"""A user's pass that changes checked code is refused, or the code is checked as it now is."""

from dataclasses import dataclass

import pytest
from toolkit_helpers import OPTIMISERS, findings, launch, parsed, through_text
from xdsl.context import Context
from xdsl.rewriter import InsertPoint, Rewriter

import cucatch
from cucatch import CucatchError, manifest_io
from cucatch.analysis.verifier import verify
from cucatch.compiler import instrument_ir, to_ptx
from cucatch.dialects import checks, editing, ptx, state
from cucatch.dialects import cucatch as ops
from cucatch.manifest import Status
from cucatch.transforms import CopyFunctions, CucatchPass, RedirectCalls
from cucatch.transforms.insert_checks import InsertChecks
from cucatch.transforms.merge_checks import MergeChecks

PUT = 'extern "C" __global__ void put(int *out, int i) {\n out[i] = 1; }'


def after(steps, *source):
    module = parsed(*source)
    for step in steps:
        step().apply(Context(), module)
    return module


def find(root, kind):
    return [op for op in root.walk() if isinstance(op, kind)]


def put(module, index):
    with cucatch.Sanitizer("sim") as s:
        return launch(s, s.load(code=to_ptx(module)).get_function("put"), index)


def erase_check(check, store):
    Rewriter.replace_op(check, [], [check.operands[0]])


def disarm_check(check, store):
    check.__class__ = ops.PointerOp


def keep_only_the_tag_check(check, store):
    check.__class__ = ops.TagCheckOp


def claim_safety_without_a_reason(check, store):
    checks.change(check, ops.PointerOp, status=Status.SAFE, reason="")


def clone_access(check, store):
    Rewriter.insert_op(store.clone(), InsertPoint.after(store))


def add_access(check, store, kind=ptx.MemoryOp):
    added = editing.instruction(kind, "st.global.u32 [%0+4], 1", [check.operands[0]])
    added.properties["at"] = store.properties["at"]
    Rewriter.insert_op(added, InsertPoint.after(store))


def add_access_in_disguise(check, store):
    add_access(check, store, ptx.InstOp)


@pytest.mark.parametrize("finish", [verify, to_ptx, instrument_ir])
@pytest.mark.parametrize(
    "edit",
    [
        *(erase_check, disarm_check, keep_only_the_tag_check, claim_safety_without_a_reason),
        *(clone_access, add_access, add_access_in_disguise),
    ],
)
def test_an_access_with_no_check_and_no_reason_is_refused(edit, finish):
    module = after([InsertChecks], PUT)
    verify(module)
    [check] = find(module, ops.SafetyCheckOp)
    edit(check, check.next_op)
    with pytest.raises(CucatchError, match=r"k\.cu:2: .*checked copy of put|exactly one access"):
        finish(module)


@pytest.mark.parametrize("status", [Status.SAFE, Status.UNCHECKED])
def test_a_recorded_reason_is_kept(status):
    module = after([InsertChecks], PUT)
    [check] = find(module, ops.SafetyCheckOp)
    checks.discharge(check, status, "my own analysis")
    verify(module)
    [site] = instrument_ir(module).manifest.sites
    assert (site.status, site.reason) == (status, "my own analysis")


def test_a_site_that_vanished_is_not_called_safe():
    module = after([InsertChecks], PUT)
    [check] = find(module, ops.SafetyCheckOp)
    Rewriter.erase_op(check.next_op)
    manifest = instrument_ir(module).manifest
    assert manifest.sites[0].status is Status.UNCHECKED and manifest.kernels[0].unchecked


def shift_stores(root):
    for store in find(root, ptx.MemoryOp):
        text = ptx.template_of(store).text
        store.properties["text"] = ptx.template_attr(text.replace("[%0]", "[%0+4]"))


def double_indices(root):
    for op in find(root, ptx.ArithOp):
        text = ptx.template_of(op).text
        op.properties["text"] = ptx.template_attr(text.replace("%0, 4", "%0, 8"))


@dataclass(frozen=True)
class ShiftStores(CucatchPass):
    name = "shift-stores"

    def run(self, module):
        shift_stores(module)


@pytest.mark.parametrize("resume", [lambda module: module, through_text])
@pytest.mark.parametrize(
    ("edit", "last"),
    [(shift_stores, 14), (double_indices, 7), (lambda m: ShiftStores().apply(Context(), m), 14)],
)
def test_an_access_that_changes_after_its_proof_is_proved_again(edit, last, resume):
    for index in (last, last + 1):
        module = after(OPTIMISERS[:2], PUT)
        edit(module)
        MergeChecks().apply(Context(), module)
        outcome = put(resume(module), index)
        assert (outcome.proved, len(outcome.violations)) == (index == last, index > last)


def test_an_access_that_changes_after_its_check_was_eliminated_gets_it_back():
    source = """extern "C" __global__ void put(int *out, int i) {
        volatile __shared__ int own[16];
        own[i & 15] = 1; }"""
    for index, expected in ((14, []), (15, [("out-of-bounds", 3, 64)])):
        module = after(OPTIMISERS, source)
        shift_stores(module)
        assert put(module, index).violations == expected


def test_an_original_that_changed_alone_does_not_stand_in_for_its_twin():
    module = after(OPTIMISERS, PUT)
    shift_stores(state.functions(module)[0])
    outcome = put(module, 15)
    assert not outcome.proved and outcome.output[15] == 1


CALLS = """extern "C" __device__ __noinline__ void set(int *out, int i) { out[i] = 1; }
extern "C" __global__ void put(int *out, int i) { set(out, i); }"""


def named(module, name):
    return next(f for f in state.functions(module) if f.signature.data.name == name)


def add_copy(module, name, new_name):
    copy = named(module, name).clone()
    copy.signature = ptx.SignatureAttr(copy.signature.data._replace(name=new_name))
    Rewriter.insert_op(copy, InsertPoint.before(named(module, name)))


@pytest.mark.parametrize("step", [CopyFunctions, RedirectCalls])
def test_a_callee_whose_twin_changed_alone_before_inlining_keeps_the_original_from_running(step):
    untouched, module = after([step], CALLS), after([step], CALLS)
    shift_stores(named(module, "set__cucatch"))
    assert instrument_ir(untouched).manifest.kernels[0].proof.complete
    assert not instrument_ir(module).manifest.kernels[0].proof.complete


def test_a_function_that_is_added_once_twins_are_made_is_called_as_it_is_and_counted():
    module = after([CopyFunctions], CALLS)
    add_copy(module, "set", "late")
    for call in find(module, ptx.CallOp):
        call.call = ptx.CallAttr(call.call.data._replace(callee="late"))
    assert put(module, 3).output[3] == 1
    sites = manifest_io.extract(to_ptx(module), "k.ptx").sites
    assert [site.action for site in sites if site.is_gap] == ["call"]


def test_a_kernel_that_is_added_once_twins_are_made_is_refused():
    module = after([CopyFunctions], PUT)
    add_copy(module, "put", "late")
    with pytest.raises(CucatchError, match="late has no twin: add kernels before cucatch-copy"):
        to_ptx(module)


def guards(module):
    return [op for op in find(module, ptx.BranchOp) if state.GUARD in op.attributes]


def erase_cold_copies(module):
    for jump in guards(module):
        editing.replace(jump, editing.branch(jump.edges()[:1]))


def erase_hot_copies(module):
    for jump in guards(module):
        editing.replace(jump, editing.branch(jump.edges()[1:]))


def make_guards_pass(module):
    for jump in guards(module):
        true = editing.insert_before(jump, editing.single(ptx.ArithOp, 1, "mov.pred", [1]))
        editing.set_operand(jump, 0, true.results[0])


def swap_versions(module):
    for jump in guards(module):
        editing.set_edges(jump, jump.edges()[::-1], jump.selector)


@pytest.fixture(scope="module")
def unharmed():
    return to_ptx(after(OPTIMISERS))


@pytest.mark.parametrize(
    "edit", [erase_cold_copies, erase_hot_copies, make_guards_pass, swap_versions]
)
def test_a_broken_guard_loses_no_bug(edit, unharmed):
    module = after(OPTIMISERS)
    assert len(guards(module)) >= 4
    edit(module)
    expected = findings(unharmed)
    for key, outcome in findings(to_ptx(module)).items():
        assert outcome.violations == expected[key].violations, key
        assert outcome.output.tolist() == expected[key].output.tolist(), key


def test_a_harmless_edit_costs_no_guard_and_no_proof(unharmed):
    module = after(OPTIMISERS)
    for op in find(module, ptx.ReturnOp):
        editing.insert_before(op, editing.instruction(ptx.InstOp, "pmevent 0"))
    edited = to_ptx(module)
    before, now = (manifest_io.extract(text, "k.ptx") for text in (unharmed, edited))
    assert now.sites == before.sites and now.kernels == before.kernels
    assert edited.count("st.global") == unharmed.count("st.global")


def test_a_call_that_a_pass_adds_is_counted_as_unchecked():
    module = after(OPTIMISERS, PUT)
    for op in find(module, ptx.ReturnOp):
        call = editing.make(ptx.CallOp, (), (), {"call": ptx.CallAttr(ptx.Call("elsewhere"))})
        editing.insert_before(op, call)
    [kernel] = instrument_ir(module).manifest.kernels
    assert kernel.unchecked == ("a call that was added after base analysis",)
