"""The pass that takes checks out of loops."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from cucatch.analysis.call_targets import SYSTEM_CALLS
from cucatch.analysis.calls import ops_in
from cucatch.analysis.cfg import Cfg, Loop
from cucatch.analysis.ranges import safety
from cucatch.analysis.ranges.function import Ranges
from cucatch.analysis.ranges.integers import Scope
from cucatch.analysis.ranges.polynomial import Poly
from cucatch.analysis.ranges.targets import Target
from cucatch.analysis.ranges.values import Values
from cucatch.dialects import checks, cucatch, editing, ptx, state
from cucatch.dialects.checks import Checked
from cucatch.dialects.traits import Effect, bits_of, effect_of
from cucatch.transforms import versioning
from cucatch.transforms.base import CucatchPass
from cucatch.transforms.guard_code import Anchor, ExtentLeaf, GuardWriter
from cucatch.transforms.guard_needs import simplified
from cucatch.transforms.insert_checks import InsertChecks

# A check is copied once for each level of loops that is versioned around it.
#: At most {} levels of nested loops get guards of their own.
_MOST_LEVELS = 3
# For pricing, in machine instructions: one check, and how often a loop is taken to go round.
_CHECK_COST = 11
_TRIPS = 12
_SHORT_TRIPS = 1
_GRID_TRIPS = 2
# Where each loop could have a guard of its own, one for the whole kernel may cost this much.
_DEAREST_OPTIONAL = 320
# Of the checks outside loops, in a twin that runs only when its proof fails.
#: In a twin that runs only when its proof fails, checks outside loops get no guards if there are
#: over {} and they are over 1/{_FEWEST_OPS_A_CHECK} of its ops. A second copy of them would double
#: ptxas's time.
MOST_COPIED_AFTER_A_PROOF = 64
_FEWEST_OPS_A_CHECK = 8
_WHOLE_BLOCK = Scope(block_is_fixed=True)


class _Plan(NamedTuple):
    writer: GuardWriter
    guard: SSAValue
    covered: list[cucatch.AccessOp]


class HoistChecks(CucatchPass):
    """Replaces the checks in a loop nest with one guard before it, over their whole ranges.

    The guard picks the loops without those checks, or a copy with them. A TAGCHECK stays where a
    free could intervene.

    Around barriers and warp-wide instructions a guard covers the whole block of threads, so that
    all go the same way and no barrier is added. Such a guard may stand for a whole kernel. To stay
    short, it picks the copy with checks if a 32-bit argument that it depends on is negative.
    """

    name = "cucatch-hoist-checks"
    prerequisite = InsertChecks

    def run(self, module: ModuleOp) -> None:
        variables = state.variables(module)
        for function, twin in state.twins(module):
            hot = checks.hot_check_ops(function.body.blocks)
            is_mostly_cold = _cool_if_too_dear_to_copy(function, hot)
            if hot and versioning.is_small_enough(function):
                _Hoister(function, variables).run(twin, loops_only=is_mostly_cold)


class _Hoister:
    def __init__(self, function: ptx.FuncOp, variables: Mapping[str, ptx.Declaration]) -> None:
        self.function, self.variables = function, variables
        self.tried: set[Block] = set()

    def run(self, twin: state.Twin, *, loops_only: bool) -> None:
        cfg = Cfg(self.function.body)
        self.preheaders = {loop.header: _preheader(cfg, loop) for loop in cfg.loops}
        # A twin with a proof runs when that has failed, but a guard for each thread may pass.
        is_nest = twin.proof is None and any(
            loop.depth > 1 or len(cfg.loops) > 1 for loop in cfg.loops
        )
        is_kernel = self.function.signature.data.kernel
        if is_kernel and not loops_only and (is_nest or _is_convergent(cfg.order)):
            self._whole_kernel()
        for _ in range(_MOST_LEVELS):
            blocks = editing.blocks_of(self.function.body)
            if self.tried.issuperset(self.preheaders) or not checks.hot_check_ops(blocks):
                return
            with Ranges(self.function, self.variables) as ranges:
                outermost = [loop for loop in ranges.cfg.loops if loop.parent is None]
                regions = self._loops(ranges, outermost)
            if not regions:
                return
            versioning.version(self.function, regions)

    def _whole_kernel(self) -> None:
        entry = self.function.body.first_block
        assert entry is not None
        editing.split_before(_gather_launch_metadata(entry))
        with Ranges(self.function, self.variables) as ranges:
            blocks = ranges.cfg.order[1:]
            plan = _plan(ranges, _WHOLE_BLOCK, blocks, depth=0)
        if plan is not None and plan.writer.cost > _DEAREST_OPTIONAL and not _is_convergent(blocks):
            plan.writer.discard()
        elif plan is not None:
            region = _placed(plan, entry, blocks, "one guard covers the whole kernel")
            versioning.version(self.function, [region])

    def _loops(self, ranges: Ranges, loops: Sequence[Loop]) -> list[versioning.Region]:
        """Version the outermost loops that gain by it. Those inside wait for the next round."""
        plans, pending = [], list(reversed(loops))
        while pending:
            loop = pending.pop()
            plan = None
            if loop.header in self.preheaders and loop.header not in self.tried:
                self.tried.add(loop.header)
                scope = _WHOLE_BLOCK if _is_convergent(loop.blocks) else Scope(loop=loop)
                plan = _plan(ranges, scope, list(loop.blocks), loop.depth - 1)
            if plan is None:
                pending += reversed(loop.children)
            else:
                plans.append((plan, loop))
        reason = "one guard before its loop covers its whole range"
        return [
            _placed(p, self.preheaders[loop.header], list(loop.blocks), reason) for p, loop in plans
        ]


def _cool_if_too_dear_to_copy(function: ptx.FuncOp, hot: Sequence[cucatch.AccessOp]) -> bool:
    """Where checks are most of the code, two versions of it double the wait for a rare launch.

    Those that get no guard then count as cold, and so take the form that assembles quickest.
    """
    if state.AFTER_A_PROOF not in function.attributes or len(hot) <= MOST_COPIED_AFTER_A_PROOF:
        return False
    may_get_guards = Cfg(function.body).loop_of if versioning.is_small_enough(function) else {}
    unguarded = [op for op in hot if op.parent not in may_get_guards]
    least = max(MOST_COPIED_AFTER_A_PROOF, len(ops_in(function)) // _FEWEST_OPS_A_CHECK)
    if len(unguarded) <= least:
        return False
    for op in unguarded:
        checks.amend(op, cold=True)
    return True


def _is_convergent(blocks: Iterable[Block]) -> bool:
    return any(
        effect_of(op) is Effect.CONVERGENT and not _is_system_call(op)
        for b in blocks
        for op in editing.ops_of(b)
        if type(op) is not ptx.ArithOp
    )


def _is_system_call(op: Operation) -> bool:
    return isinstance(op, ptx.CallOp) and op.call.data.callee in SYSTEM_CALLS


def _preheader(cfg: Cfg, loop: Loop) -> Block:
    """A new block through which alone the loop is entered."""
    header = loop.header
    entering = [source for source in cfg.predecessors[header] if source not in loop.blocks]
    edges = [edge for edge in cfg.incoming[header] if edge.source not in loop.blocks]
    assert header.prev_block is not None
    block = editing.new_block_after(header.prev_block, header.arg_types if len(edges) > 1 else ())
    passed = list[SSAValue](block.args) if len(edges) > 1 else edges[0].values
    editing.append(block, editing.branch([(header, passed)]))
    for source in entering:
        jump = editing.terminator(source)
        assert isinstance(jump, ptx.BranchOp)
        redirected = [
            (block, values[: len(block.args)]) if t is header else (t, values)
            for t, values in jump.edges()
        ]
        editing.set_edges(jump, redirected, jump.selector)
    return block


def _gather_launch_metadata(entry: Block) -> Operation:
    """The first op after those that make the metadata of parameters and variables."""
    for op in editing.ops_of(entry):
        if not isinstance(op, cucatch.MetadataOp) and not _feeds_only_metadata(op):
            return op
    raise AssertionError("a block ends in a terminator")


def _feeds_only_metadata(op: Operation) -> bool:
    """Base analysis starts a function with such ops."""
    users = [use.operation for result in op.results for use in result.uses]
    return (
        bool(users)
        and all(
            isinstance(user, cucatch.MetadataOp)
            or (
                type(user) is ptx.ArithOp
                and all(
                    isinstance(u.operation, cucatch.ObjectMetadataOp) for u in user.results[0].uses
                )
            )
            for user in users
        )
        and (type(op) is ptx.ParamOp or (type(op) is ptx.ArithOp and effect_of(op) is Effect.NONE))
    )


def _is_block_uniform(metadata: SSAValue, values: Values) -> bool:
    source = metadata.owner
    if not isinstance(source, Operation) or source.parent is not values.cfg.entry:
        return False
    if isinstance(source, cucatch.ReadMetadataOp):
        return values.signature.kernel and isinstance(source.pointer.owner, ptx.ParamOp)
    return isinstance(source, cucatch.ParamMetadataOp) and values.signature.kernel


def _extent(
    values: Values, check: Checked, inside: set[Block], target: Target
) -> safety.Extent | str:
    is_uniform = values.scope.loop is None
    if is_uniform and (known := safety.object_extent(values, check, target)) is not None:
        return known
    if editing.block_of(target.metadata) in inside:
        return safety.UNKNOWN_ROOT
    if is_uniform and not _is_block_uniform(target.metadata, values):
        return safety.UNKNOWN_ROOT
    space = check.access.space
    bits = 64 if space in ("global", "generic") else 32
    pointer = safety.fixed_pointer(values, target.address.poly.without_constant(), bits)
    if not pointer.terms or bits > bits_of(check.address):
        return safety.DEPENDS_ON_DATA
    # A kernel's parameter is read again here, so it has its tag even if the access's has not.
    tagged = check.op.info.data.tagged or (is_uniform and bits == 64)
    if tagged and not check.op.info.data.tagged and len(pointer.terms) > 1:
        return safety.DEPENDS_ON_DATA  # an offset's top byte would go with the tag
    key = (pointer, target.metadata, space, tagged)
    extent: safety.Extent | None = values.extents.get(key)
    if extent is None:
        anchor = Anchor(pointer, target.metadata, cucatch.Span(space, tagged=tagged))
        limit = 1 << (56 if bits == 64 else 31)
        offset = values.atoms.leaf(ExtentLeaf(anchor, 0), -limit, limit - 1)
        size = values.atoms.leaf(ExtentLeaf(anchor, 1), 0, limit - 1)
        extent = values.extents[key] = safety.Extent(pointer, offset, size)
    return extent


def _without_hopeless(ranges: Ranges, found: list[Checked]) -> list[Checked]:
    """Where data left an index without a bound for the launch, fixing the block gives it none."""
    return [
        check
        for check in found
        if checks.info_of(check.op).reason != safety.DEPENDS_ON_DATA
        or check.address not in ranges.from_data
    ]


def _plan(ranges: Ranges, scope: Scope, blocks: list[Block], depth: int) -> _Plan | None:
    found = checks.hot_checks(blocks)
    if not found:
        return None
    hopeful = _without_hopeless(ranges, found) if scope.loop is None else found
    values, inside = ranges.within(scope), set(blocks)
    needs, covered = set[Poly](), []
    for check in hopeful:
        result = safety.conditions(values, check, partial(_extent, values, check, inside))
        if isinstance(result, str):
            checks.amend(check.op, reason=result)
            continue
        needs |= result
        covered.append(check.op)
    if not covered:
        return None
    writer = GuardWriter(values)
    guard = writer.require(simplified(values, needs))
    # A loop that must still test what it loads is typically a short one, over a row or a list.
    trips = _TRIPS if len(covered) == len(found) or scope.loop is None else _SHORT_TRIPS
    if writer.cost >= sum(_CHECK_COST * _repeats(ranges, op, depth, trips) for op in covered):
        writer.discard()
        return None
    return _Plan(writer, guard, covered)


def _repeats(ranges: Ranges, check: Operation, depth: int, trips: int) -> int:
    """How often a check is taken to run, for each time that a guard at this depth does."""
    loop, factors = ranges.cfg.loop_of.get(editing.block_of(check)), []
    while loop is not None and loop.depth > depth:
        factors.append(min(trips, _GRID_TRIPS) if loop in ranges.grid_loops else trips)
        loop = loop.parent
    return math.prod(factors[:_MOST_LEVELS])


def _placed(plan: _Plan, before: Block, blocks: list[Block], reason: str) -> versioning.Region:
    for op in plan.writer.ops:
        editing.insert_before(editing.terminator(before), op)
    return versioning.Region(before, blocks, plan.guard, plan.covered, reason)
