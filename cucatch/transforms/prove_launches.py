"""The pass that moves checks from the kernel to its launch."""

from __future__ import annotations

import functools

from xdsl.dialects.builtin import ModuleOp

from cucatch.analysis.calls import ops_in
from cucatch.analysis.launch_shape import grid_scale
from cucatch.analysis.ranges import safety
from cucatch.analysis.ranges.atoms import Needs
from cucatch.analysis.ranges.function import Ranges
from cucatch.analysis.ranges.integers import Scope
from cucatch.analysis.ranges.polynomial import Poly
from cucatch.analysis.ranges.targets import Target
from cucatch.analysis.ranges.values import Values
from cucatch.analysis.roots import Field, field_of
from cucatch.dialects import checks, cucatch, editing, ptx, state
from cucatch.dialects.checks import Checked
from cucatch.dialects.tensor_copies import TILE, tensor_copy
from cucatch.manifest import Status, Step
from cucatch.tensor_maps import TensorMap
from cucatch.transforms import twins
from cucatch.transforms.base import CucatchPass
from cucatch.transforms.insert_checks import InsertChecks
from cucatch.transforms.map_steps import LARGEST_SIZE, MapLeaf
from cucatch.transforms.proof_steps import LaunchLeaf, StepWriter

#: A launch proof has at most {} steps. Further accesses keep their checks.
_MOST_STEPS = 2000
_PROVED = "proved at launch"
_UNKNOWN_GRID = "its kernel has directives whose effect on a launch is not known"


class ProveLaunches(CucatchPass):
    """Gives each kernel conditions, over its launch's values, that make its accesses safe.

    If some accesses still need checks, it also gets a partial twin with only those. An access
    behind a guard is proved in both of its versions, as the original kernel has no guard.
    """

    name = "cucatch-prove-launches"
    prerequisite = InsertChecks

    def run(self, module: ModuleOp) -> None:
        variables = state.variables(module)
        diverged = (state.seal_of(module) or state.Seal()).diverged
        for function, twin in state.twins(module):
            if function.signature.data.kernel:
                with Ranges(function, variables) as ranges:
                    prove(function, twin, ranges, diverged=twin.original in diverged)
                if partial_name(function) is not None:
                    proved = state.twin_of(function) or twin
                    partial = twins.copy_function(function, function.signature.data, proved)
                    make_partial(partial)
                    module.body.block.insert_op_after(partial, function)


def prove(
    function: ptx.FuncOp, twin: state.Twin, ranges: Ranges, *, diverged: bool = False
) -> None:
    """Record a kernel's proof, if it has one. `diverged` says that its original does other work."""
    values = ranges.within(Scope())
    found = list(map(checks.checked_by, open_accesses(function)))
    scale = grid_scale(values.signature)
    if scale is None:
        _explain(found, {checks.info_of(check.op).site: _UNKNOWN_GRID for check in found})
        return
    writer = StepWriter(values, scale)
    proved: dict[int, Needs] = {}
    unproved: dict[int, str] = {}
    for check in found:
        result: Needs | str = "the proof would be too long"
        if len(writer.steps) <= _MOST_STEPS:
            extent_of = functools.partial(_extent, values, check, twin)
            result = safety.conditions(values, check, extent_of, _size_in_map(values, check))
        site = check.op.info.data.site
        if isinstance(result, str):
            unproved[site] = result
        else:
            proved[site] = proved.get(site, frozenset()) | result
            writer.share(result)
    _explain(found, unproved)
    proved = {site: needs for site, needs in proved.items() if site not in unproved}
    complete = not unproved and not diverged and is_self_contained(function)
    if proved or complete:
        state.record(function, twin._replace(proof=writer.finish(proved, complete=complete)))


def partial_name(function: ptx.FuncOp) -> str | None:
    """Of the partial twin that a full one's proof calls for, if any."""
    twin = state.twin_of(function)
    if twin is None or twin.proof is None or not twin.proof.by_site:
        return None
    if twin.proof.complete and all(pointer.address_only for pointer in twin.pointers):
        return None
    return function.signature.data.name + "_partial"


def make_partial(function: ptx.FuncOp) -> None:
    """Turn a full twin into its partial twin."""
    twin, name = state.twin_of(function), partial_name(function)
    assert twin is not None and twin.proof is not None and name is not None
    drop_proved_checks(function)
    function.properties["signature"] = ptx.SignatureAttr(
        function.signature.data._replace(name=name)
    )
    state.record(function, twin._replace(partial=True, proof=None, fixed=None))


def drop_proved_checks(function: ptx.FuncOp, doubted: frozenset[int] = frozenset()) -> None:
    """For launches in which all of the proof's conditions hold, but perhaps for those `doubted`."""
    twin = state.twin_of(function)
    assert twin is not None and twin.proof is not None
    if doubted.difference(*(needs for _, *needs in twin.proof.by_site)):
        return  # a condition that no site has is one that all of them have
    proved = {site for site, *needs in twin.proof.by_site if doubted.isdisjoint(needs)}
    for op in open_accesses(function):
        if checks.info_of(op).site in proved:
            checks.discharge(op, Status.LAUNCH, _PROVED)


def open_accesses(function: ptx.FuncOp) -> list[cucatch.AccessOp]:
    """Those that a launch could get wrong, whether a check or a guard stands before them."""
    ops = editing.ops_among(editing.blocks_of(function.body), cucatch.ACCESS_OPS)
    return [op for op in ops if checks.info_of(op).status not in (Status.SAFE, Status.UNCHECKED)]


def _explain(found: list[Checked], reasons: dict[int, str]) -> None:
    for check in found:
        info = checks.info_of(check.op)
        if info.site in reasons and info.status is Status.CHECKED:
            checks.amend(check.op, reason=reasons[info.site])


def _size_in_map(values: Values, check: Checked) -> Poly | None:
    """A tile counts as the whole tensor: where that fits, the coordinates do not matter."""
    part, op = check.access.sized_by_map, check.user
    if not part or (copy := tensor_copy(ptx.template_of(op))) is None:
        return None
    pointer = op.operands[-1].owner
    assert isinstance(pointer, cucatch.AccessOp)
    if (base := field_of(pointer.address, values.signature)) is None:
        return None
    start = values.signature.offsets[base.parameter] + base.offset - TensorMap.base.offset
    leaf = MapLeaf(part, start, copy.rank, writes=part == TILE and copy.action != "read")
    return values.atoms.leaf(leaf, 0, LARGEST_SIZE)


def _extent(
    values: Values, check: Checked, twin: state.Twin, target: Target
) -> safety.Extent | None:
    source = target.metadata.owner
    if not isinstance(source, cucatch.ParamMetadataOp) or check.access.space not in (
        "global",
        "generic",
    ):
        return safety.object_extent(values, check, target)
    if source not in values.extents:
        values.extents[source] = _argument_extent(values, twin, source)
    extent: safety.Extent = values.extents[source]
    return extent


def _argument_extent(
    values: Values, twin: state.Twin, source: cucatch.ParamMetadataOp
) -> safety.Extent:
    passed = [index for index, pointer in enumerate(twin.pointers) if pointer.passed]
    index = passed[source.info.data.index]
    pointer = twin.pointers[index]
    field = Field(pointer.parameter, pointer.offset - values.signature.offsets[pointer.parameter])
    offset = values.atoms.leaf(LaunchLeaf(Step.OFFSET, index), -(1 << 56), 1 << 56)
    size = values.atoms.leaf(LaunchLeaf(Step.SIZE, index), 0, 1 << 63)
    return safety.Extent(safety.argument_pointer(values, field), offset, size)


def is_self_contained(function: ptx.FuncOp) -> bool:
    """Whether the original kernel can stand in: it meets no tag, and calls nothing to check."""
    for op in ops_in(function):
        if isinstance(op, ptx.CallOp) and op.call.data.callee != "__assertfail":
            return False
        if isinstance(op, cucatch.AccessOp):
            info = op.info.data
            if info.freeable or (info.tagged and info.status is Status.UNCHECKED):
                return False
    return True
