"""The objects that an access may be to, and its address in each."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import BlockArgument, SSAValue

from cucatch.analysis.cfg import Cfg
from cucatch.analysis.ranges.atoms import Term, joined
from cucatch.analysis.ranges.values import Values
from cucatch.dialects import cucatch, editing
from cucatch.dialects.checks import Checked, unnarrowed
from cucatch.dialects.traits import Input, arithmetic_of, bits_of, without_copies

_MOST_JOINED = 16
_GIVEN = (cucatch.ObjectMetadataOp, cucatch.ParamMetadataOp)


@dataclass(slots=True)
class Target:
    address: Term
    metadata: SSAValue


def targets(values: Values, check: Checked) -> list[Target]:
    """An access's address and metadata; or, if it follows a phi or select, those of each input.

    None at all, if the first one's object is plainly not fixed within the scope.
    """
    root = unnarrowed(check.metadata)[0]
    joined_pointer = None if values.scope.loop else _paired_pointer(check.address, root)
    leaves = joined_pointer and _leaves(values.cfg, joined_pointer, root)
    if not _may_be_fixed(values, leaves[0][1] if leaves else root):
        return []
    term = values.of(check.address, bits_of(check.address))
    whole = Target(Term(term.poly + check.access.offset, term.needs), root)
    if joined_pointer is None or not leaves:
        return [whole]
    bits = bits_of(joined_pointer)
    pointer, found = values.of(joined_pointer, bits), []
    for leaf, metadata in leaves:
        start = values.of(leaf, bits)
        # In a loop the input is from an earlier trip, so only a fixed one can stand in for it.
        if any(
            values.atoms[a].varies and values.atoms[a].kind != "leaf" for a in start.poly.atoms()
        ):
            return [whole]
        address = joined(whole.address.poly - pointer.poly + start.poly, term, pointer, start)
        found.append(Target(address, metadata))
    return found


def _may_be_fixed(values: Values, metadata: SSAValue) -> bool:
    home, loop = editing.block_of(metadata), values.scope.loop
    if loop is not None:
        return home not in loop.blocks
    return home is values.cfg.entry or isinstance(metadata.owner, _GIVEN)


def _joins_with(pointer: Input, metadata: SSAValue) -> bool:
    """Whether both are arguments of one block, or selects on one condition."""
    if isinstance(pointer, BlockArgument):
        return pointer.block is metadata.owner
    op, source = arithmetic_of(pointer), metadata.owner
    if op is None or op.kind != "select" or not isinstance(source, cucatch.SelectMetadataOp):
        return False
    return op.inputs[2] is source.condition


def _paired_pointer(address: SSAValue, metadata: SSAValue) -> SSAValue | None:
    source = metadata.owner
    if isinstance(source, cucatch.CucatchOp) and not isinstance(source, cucatch.SelectMetadataOp):
        return None
    pending: list[Input] = [address]
    for value in pending:  # grows as the loop runs
        if isinstance(value, SSAValue) and _joins_with(value, metadata):
            return value if bits_of(value) == bits_of(address) else None
        op = arithmetic_of(value)
        if (
            op is not None
            and op.kind in ("copy", "add", "from_generic")
            and len(pending) < _MOST_JOINED
        ):
            pending += op.inputs
    return None


def _leaves(cfg: Cfg, pointer: SSAValue, metadata: SSAValue) -> list[tuple[Input, SSAValue]]:
    """The pairs that a pointer and its metadata can be, through phis and selects of both."""
    pairs: list[tuple[Input, SSAValue]] = [(pointer, metadata)]
    leaves = []
    for value, bounds in pairs:  # grows as the loop runs
        if len(pairs) > _MOST_JOINED:
            return []
        if not _joins_with(value, bounds):
            leaves.append((value, bounds))
            continue
        if isinstance(value, BlockArgument) and isinstance(bounds, BlockArgument):
            inputs: list[tuple[Input, SSAValue]] = list(
                zip(cfg.inputs(value), cfg.inputs(bounds), strict=True)
            )
        else:
            op = arithmetic_of(value)
            assert op is not None and isinstance(bounds.owner, cucatch.SelectMetadataOp)
            inputs = [(op.inputs[0], bounds.owner.if_true), (op.inputs[1], bounds.owner.if_false)]
        for item, its_bounds in inputs:
            if (without_copies(item), its_bounds) not in pairs:
                pairs.append((without_copies(item), its_bounds))
    return leaves
