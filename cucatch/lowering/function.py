"""Lowers one twin."""

from __future__ import annotations

from collections import ChainMap

from xdsl.dialects.builtin import IntAttr
from xdsl.ir import Block, Operation, SSAValue

from cucatch import abi
from cucatch.analysis.cfg import Cfg
from cucatch.dialects import cucatch, editing, ptx, state
from cucatch.dialects.tensor_copies import with_base
from cucatch.dialects.traits import bits_of
from cucatch.errors import CucatchError
from cucatch.lowering import bounds, indices, lookups
from cucatch.lowering.accesses import lower_access
from cucatch.lowering.argument_lookups import lower_argument_lookups
from cucatch.lowering.exactness import Finals
from cucatch.lowering.frame import Metadata, TwinFrame
from cucatch.lowering.notes import Notes
from cucatch.lowering.snippet import Item, emit_before
from cucatch.lowering.span_tests import SpanTests
from cucatch.lowering.tiles import Tiles
from cucatch.lowering.unchecked_calls import lower_unchecked_call

# The hardware misreads a tagged pointer in these, so their first input loses its tag.
_READS_SPACE = ("cvta.to.local", "cvta.to.shared", "cvta.to.const", "cvta.to.param", "isspacep")
_STORES_ADDRESS = "tensormap.replace.tile.global_address"
_NEEDS_NO_TAG = (*_READS_SPACE, _STORES_ADDRESS)


class FunctionLowering:
    def __init__(self, function: ptx.FuncOp, frame: TwinFrame, cfg: Cfg, finals: Finals) -> None:
        self.function, self.frame, self.cfg = function, frame, cfg
        self.metadata: dict[SSAValue, Metadata] = {}
        own = {variable.name: variable for variable in function.signature.data.variables}
        self._tests = SpanTests(cfg, ChainMap(own, frame.module.variables), self.metadata)
        self._notes = Notes(cfg, finals, frame, self.metadata)
        self._tiles = Tiles(cfg, self.metadata, frame, self._tests, self._notes)
        self._memos: dict[SSAValue, lookups.Memo] = {}
        # The loop-carried metadata that each metadata value is passed to.
        self._carriers = {
            value: argument
            for loop in self.cfg.loops
            for argument in loop.header.args
            if argument.type == cucatch.METADATA
            for value in self.cfg.inputs(argument)
        }
        self._lowered: list[Operation] = []
        self._pushes = self._looks_up = False
        self._checked_blocks: set[Block] = set()

    def shares_registers(self) -> bool:
        """Whether values of hot code may be live across a slow-path call. Ask after `run`."""
        return self._looks_up or not self._is_forked()

    def _is_forked(self) -> bool:
        """Whether the only checks are in a copy of the whole function, which the entry may pick."""
        cfg = self.cfg
        halves = cfg.successors[cfg.entry]
        if len(halves) != 2 or any(len(cfg.predecessors[half]) > 1 for half in halves):
            return False
        return all(cfg.dominates(halves[1], block) for block in self._checked_blocks)

    def run(self) -> None:
        merges = (block for block in self.cfg.order if block.args)
        joins = {b: [a for a in b.args if a.type == cucatch.METADATA] for b in merges}
        branches = {
            branch: branch.edges()
            for block, arguments in joins.items()
            if arguments
            for source in self.cfg.predecessors[block]
            if isinstance(branch := source.last_op, ptx.BranchOp)
        }
        for block, arguments in joins.items():
            for argument in arguments:
                base, size, info = (
                    editing.add_argument(block, ptx.INTEGERS[bits]) for bits in bounds.WIDTHS
                )
                self.metadata[argument] = Metadata(base, size, info)
        counts = {
            branch: [len(values) for _, values in edges] for branch, edges in branches.items()
        }
        if self.function.signature.data.variables and not self.frame.is_kernel:
            self.frame.forget_popped()
        self.metadata |= lower_argument_lookups(self.cfg, self.frame)
        for block in self.cfg.order:
            self._block(block)
        for branch, sizes in counts.items():
            self._expand_edges(branch, sizes)
        for op in reversed(self._lowered):
            editing.erase(op)
        for block, arguments in joins.items():
            for argument in arguments:
                block.erase_arg(argument)
        if self._pushes:
            last_ops = (editing.terminator(block) for block in self.cfg.order)
            self.frame.pop_on_return([op for op in last_ops if isinstance(op, ptx.ReturnOp)])

    def _expand_edges(self, branch: ptx.BranchOp, sizes: list[int]) -> None:
        def value_of(item: Item, bits: int) -> SSAValue:
            return (
                item
                if isinstance(item, SSAValue)
                else emit_before(branch, bits, f"mov.b{bits}", item)
            )

        selector, edges = branch.selector, []
        rest = list(branch.operands[selector is not None :])
        for target, size in zip(branch.successors, sizes, strict=True):
            values, rest = rest[:size], rest[size:]
            expanded = [value for value in values if value not in self.metadata]
            for metadata in (self.metadata[value] for value in values if value in self.metadata):
                expanded += map(
                    value_of, (metadata.base, metadata.size, metadata.info), bounds.WIDTHS
                )
            edges.append((target, expanded))
        editing.set_edges(branch, edges, selector)

    def _block(self, block: Block) -> None:
        waiting: dict[Operation, list[cucatch.AccessOp]] = {}
        boundaries = self._notes.boundaries
        for op in editing.ops_of(block):
            kind = type(op)
            if op in boundaries:
                self._notes.reach(op)
            if op in waiting:
                self._access(op, waiting.pop(op))
            if kind is ptx.ArithOp or kind is ptx.InstOp or kind is ptx.MemoryOp:
                opcode = ptx.template_of(op).opcode
                if opcode.startswith(_NEEDS_NO_TAG):
                    _strip_input(op)
                elif opcode.startswith("alloca"):
                    self.frame.forget_popped(op)
            elif isinstance(op, cucatch.CucatchOp):
                self._lowered.append(op)
                if not isinstance(op, cucatch.AccessOp):
                    self._own(op, block)
                elif users := editing.users_of(*op.results):
                    waiting.setdefault(users[0], []).append(op)
                    if kind is not cucatch.PointerOp:
                        self._checked_blocks.add(block)
            elif isinstance(op, ptx.CallOp):
                self._call(op)
        for user, pointers in waiting.items():  # an access that was moved to another block
            self._access(user, pointers)

    def _access(self, op: Operation, pointers: list[cucatch.AccessOp]) -> None:
        if isinstance(op, ptx.MemoryOp) and (copy := with_base(ptx.template_of(op), op)):
            self._tiles.lower(op, copy, pointers)
        else:
            lower_access(op, pointers, self.metadata, self.frame, self._tests, self._notes)

    def _call(self, op: ptx.CallOp) -> None:
        site = op.attributes.pop(state.CALL_SITE, None)
        if not isinstance(site, IntAttr):
            return
        if site.data in self.frame.module.unchecked_calls:
            lower_unchecked_call(op, site.data, self.frame)
        else:
            passed = [self.metadata[value] for value in op.operands if value in self.metadata]
            self.frame.redirect(op, site.data, passed)

    def _own(self, op: cucatch.CucatchOp, block: Block) -> None:
        given = [self.metadata[value] for value in op.operands if value in self.metadata]
        if isinstance(op, cucatch.ReadMetadataOp):
            self._lookup(op, block)
        elif isinstance(op, cucatch.MetadataOp):
            self.metadata[op.result] = self._metadata(op, given)
        else:
            for old, new in zip(op.results, self._values(op, given), strict=True):
                editing.replace_uses(old, new)

    def _lookup(self, op: cucatch.ReadMetadataOp, block: Block) -> None:
        self._looks_up = True
        if op.result in self.metadata:
            return
        carried = self._carriers.get(op.result)
        if (carried or block in self.cfg.loop_of) and op.info.data.space in bounds.WIDE_SPACES:
            # A list's head and its next nodes share what they remember.
            key = carried or op.result
            if key not in self._memos:
                self._memos[key] = lookups.new_memo(editing.ops_of(self.cfg.entry)[0])
            self.metadata[op.result] = lookups.lower_repeated_lookup(
                op, self.frame, self._memos[key]
            )
            return
        group = [op]
        while isinstance(following := group[-1].next_op, cucatch.ReadMetadataOp):
            group.append(following)
        group = [member for member in group if member.result not in self.metadata]
        lowered = lookups.lower_lookups(group, self.frame)
        self.metadata.update(zip((member.result for member in group), lowered, strict=True))

    def _metadata(self, op: cucatch.MetadataOp, given: list[Metadata]) -> Metadata:
        if isinstance(op, cucatch.ParamMetadataOp):
            return self.frame.passed_bounds(op.info.data.index, op)
        if isinstance(op, cucatch.ObjectMetadataOp):
            self._pushes |= op.info.data.escapes
            return bounds.object_metadata(op, self.frame)
        if isinstance(op, cucatch.SelectMetadataOp):
            return bounds.select_metadata(op, given[0], given[1], op.condition)
        if isinstance(op, cucatch.ChooseMetadataOp):
            return bounds.choose_metadata(op, given)
        if isinstance(op, cucatch.MapMetadataOp):
            return bounds.map_metadata(op, given[0])
        if isinstance(op, cucatch.AimMetadataOp):
            return bounds.aim_metadata(op, given[0])
        if isinstance(op, cucatch.NarrowMetadataOp):
            return indices.narrow_metadata(op, given[0], self.frame)
        return bounds.MISSING

    def _values(self, op: cucatch.CucatchOp, given: list[Metadata]) -> list[SSAValue]:
        if isinstance(op, cucatch.InBoundsOp):
            return self._tests.guard(op, given[0])
        if isinstance(op, cucatch.ExtentOp):
            return bounds.extent(op, given[0])
        if isinstance(op, cucatch.StackSpentOp):
            return [self.frame.stack_spent(op)]
        if isinstance(op, cucatch.ElementOp):
            raise CucatchError(f"'{op.name}' was added too late: it must precede base analysis")
        if isinstance(op, cucatch.TagOp):
            return [bounds.tagged(op, op.address, given[0])]
        assert isinstance(op, cucatch.StripOp)
        return [emit_before(op, 64, "and.b64", op.address, abi.ADDRESS_MASK)]


def _strip_input(op: Operation) -> None:
    operands = list(op.operands)
    index = int(ptx.template_of(op).opcode.startswith(_STORES_ADDRESS))
    if index < len(operands) and bits_of(operands[index]) == 64:
        operands[index] = emit_before(op, 64, "and.b64", operands[index], abi.ADDRESS_MASK)
        editing.set_operands(op, operands)
