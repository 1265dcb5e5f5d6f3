"""Gives each root pointer its metadata, once, right where the root is defined."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Attribute, Block, BlockArgument, Operation, OpResult, SSAValue

from cucatch import gaps
from cucatch.analysis.escapes import Usage
from cucatch.analysis.pointers import TAGGABLE_SPACES, FunctionPointers
from cucatch.analysis.roots import Candidates, Field, Root, Slot, Variable, is_alloca
from cucatch.dialects import cucatch, editing, ptx, state
from cucatch.dialects.cucatch import Source
from cucatch.dialects.templates import operand_index
from cucatch.dialects.traits import Input, arithmetic_of, bits_of, constant_of
from cucatch.frontends.ptx.syntax import Position
from cucatch.transforms.catalog import CatalogBuilder, place_of


class MetadataPlacer:
    def __init__(
        self,
        pointers: FunctionPointers,
        passed: Sequence[Field],
        catalog: CatalogBuilder,
        function: str,
    ) -> None:
        """`passed` are the parameters' fields whose bounds come with them, by pointer index."""
        self.pointers, self.catalog, self.function = pointers, catalog, function
        self._passed = {field: index for index, field in enumerate(passed)}
        self._known: dict[Root | Candidates, SSAValue] = {}
        self._rank: dict[SSAValue, int] = {}  # metadata with a higher rank is defined later
        self._unfilled: list[tuple[BlockArgument, str]] = []
        self._at: Position | None = None
        entry = pointers.cfg.entry
        assert entry.first_op is not None
        # Metadata that depends on no instruction goes before this.
        self._entry = entry.first_op
        self._missing: SSAValue | None = None
        self._entry_lookups: Operation | None = None
        self.lookup_spaces: set[str] = set()
        self.has_escaping_stack = False

    def of(self, value: SSAValue, space: str, user: Operation, offset: int = 0) -> SSAValue:
        """The metadata of a pointer in a space, for an op that uses it."""
        self._at = place_of(user)
        if constant_of(value) is not None:
            needs_sum = space not in TAGGABLE_SPACES  # a window has no null, so it is looked up
        else:
            needs_sum = bool(offset) and not self.pointers.roots.candidates(value).added
        if needs_sum:
            bits = bits_of(value)
            value = self._emit(user, f"add.s{bits} #0, %0, {offset}", [value], bits)
        return self._of(value, space)

    def of_argument(self, value: SSAValue, call: Operation, *, may_be_an_offset: bool) -> SSAValue:
        self._at = place_of(call)
        return self._of(value, "generic", may_be_an_offset=may_be_an_offset)

    def coarseness(self, address: SSAValue) -> str:
        """Why an address's bounds are wider than its own object, if they are."""
        added = self.pointers.roots.candidates(address).added
        if not added:
            return "" if constant_of(address) is not None else gaps.HIDDEN_ORIGIN
        if isinstance(added[0], Variable) and added[0].name.startswith("__local_depot"):
            # A constant offset from the frame is the compiler's own slot.
            return "" if self._is_frame(address) else gaps.WHOLE_FRAME
        return ""

    def obstacle(self, address: SSAValue) -> str:
        """Why an address cannot be checked, if it cannot."""
        for root in self.pointers.roots.candidates(address).added:
            variable = self.pointers.variable(root.name) if isinstance(root, Variable) else None
            if variable is not None and variable.size is None and variable.space != "shared":
                return gaps.UNSIZED_VARIABLE
        return ""

    def missing(self) -> SSAValue:
        if self._missing is None:
            self._missing = self._metadata(cucatch.NoMetadataOp, self._entry, [], None, -1)
        return self._missing

    def finish(self) -> None:
        """Pass metadata along the edges into the blocks that were given arguments for it."""
        cfg = self.pointers.cfg
        extra: dict[tuple[Block, int], list[SSAValue]] = {}
        for argument, space in self._unfilled:  # grows as the loop runs
            doubtful = self.pointers.may_be_an_offset(argument)
            for edge in cfg.incoming[argument.block]:
                metadata = self._of(edge.values[argument.index], space, may_be_an_offset=doubtful)
                extra.setdefault((edge.source, edge.target_index), []).append(metadata)
        counts = {block: len(edges[0].values) for block, edges in cfg.incoming.items() if edges}
        for source in dict.fromkeys(source for source, _ in extra):
            targets = range(len(cfg.successors[source]))
            editing.extend_edges(source, counts, [extra.get((source, i), []) for i in targets])

    def _is_frame(self, address: Input) -> bool:
        while (op := arithmetic_of(address)) is not None and op.kind != "symbol":
            if any(constant_of(item) is None for item in op.inputs[1:]):
                return False
            address = op.inputs[0]
        return op is not None

    def _of(self, value: Input, space: str, *, may_be_an_offset: bool = False) -> SSAValue:
        number = constant_of(value)
        if number and space not in TAGGABLE_SPACES:
            return self._lookup(self._value(self._entry, number, 64), space, self._entry)
        if isinstance(value, int) or number is not None or isinstance(value.owner, ptx.UndefOp):
            return self.missing()
        candidates = self.pointers.roots.candidates(value)
        # Only its value tells whether `p - q` is a pointer, or a distance that has no bounds.
        is_unclear = may_be_an_offset and len(candidates.added) <= len(candidates.subtracted)
        if not candidates.added or is_unclear:
            if value not in self._known:
                self._known[value] = self._lookup(value, space, editing.after(value))
            return self._known[value]
        if len(candidates.added) == 1:
            return self._of_root(candidates.added[0], space)
        if candidates not in self._known:
            self._known[candidates] = self._choice(candidates, space)
        return self._known[candidates]

    def _choice(self, candidates: Candidates, space: str) -> SSAValue:
        subtracted = [self._of_root(root, space) for root in candidates.subtracted]
        *others, chosen = [self._of_root(root, space) for root in candidates.added]
        for other in reversed(others):
            operands = [other, chosen, *subtracted]
            rank = max(self._rank[value] for value in operands)
            last = max(operands, key=self._rank.__getitem__)
            anchor = self._entry if rank < 0 else _after_metadata(last)
            chosen = self._metadata(cucatch.ChooseMetadataOp, anchor, operands, None, rank)
        return chosen

    def _of_root(self, root: Root, space: str) -> SSAValue:
        # Selects can chain further than Python recurses, so the innermost is done first.
        pending = [root]
        while pending:
            current = pending[-1]
            inner = [] if isinstance(current, BlockArgument) else self.pointers.joined(current)
            found = (r for value in inner for r in self.pointers.roots.candidates(value).added)
            waiting = [r for r in found if r not in self._known]
            if current not in self._known and waiting:
                pending += waiting
                continue
            if current not in self._known:
                own_space = self.pointers.roots.space_of.get(current, space)
                self._known[current] = self._create(current, own_space)
            pending.pop()
        return self._known[root]

    def _create(self, root: Root, space: str) -> SSAValue:
        if isinstance(root, Field):
            return self._of_field(root, space)
        if isinstance(root, Variable):
            return self._of_variable(root)
        if isinstance(root, Slot):
            return self._of_slot(root)
        rank = self.pointers.roots.position[root]
        if isinstance(root, BlockArgument):
            self._unfilled.append((root, space))
            metadata = editing.add_argument(root.block, cucatch.METADATA)
            self._rank[metadata] = rank
            return metadata
        if is_alloca(root):
            return self._of_alloca(root, rank)
        op, anchor = arithmetic_of(root), editing.after(root)
        if op is not None and op.kind == "select" and isinstance(op.inputs[2], SSAValue):
            doubtful = self.pointers.may_be_an_offset(root)
            operands = [self._of(v, space, may_be_an_offset=doubtful) for v in op.inputs[:2]]
            operands.append(op.inputs[2])
            return self._metadata(cucatch.SelectMetadataOp, anchor, operands, None, rank)
        if op is not None and op.kind == "map":
            mapped = self._of(op.inputs[0], "generic" if op.detail == "generic" else "shared")
            operands = [mapped, self._value(anchor, op.inputs[1], 32)]
            return self._metadata(cucatch.MapMetadataOp, anchor, operands, None, rank)
        return self._lookup(root, space, anchor)

    def _of_field(self, field: Field, space: str) -> SSAValue:
        # Whoever passed the bounds took the value for a generic address.
        if field in self._passed and space in TAGGABLE_SPACES:
            source = Source(index=self._passed[field])
            return self._metadata(cucatch.ParamMetadataOp, self._entry, [], source, -1)
        name = self.pointers.signature.params[field.parameter].name
        load = editing.instruction(
            ptx.ParamOp, f"ld.param.u64 #0, [{name}+{field.offset}]", (), [64]
        )
        # The lookups stay side by side, so that the lowering can overlap their loads.
        editing.insert_before(self._entry_lookups or self._entry, load)
        anchor = _after_metadata(self._entry_lookups.results[0]) if self._entry_lookups else None
        metadata = self._lookup(load.results[0], space, anchor or self._entry)
        assert isinstance(metadata, OpResult)
        self._entry_lookups = self._entry_lookups or metadata.op
        return metadata

    def _of_variable(self, root: Variable) -> SSAValue:
        variable = self.pointers.variable(root.name)
        assert variable is not None
        is_own = root.name in self.pointers.own_variables
        index = self.catalog.variable(variable, self.function * is_own)
        operands = [self._emit(self._entry, f"mov.u64 #0, {root.name}", [], 64)]
        if variable.size is None and variable.space != "shared":
            return self._lookup(operands[0], variable.space, self._entry)
        if variable.size is None:
            operands.append(self._emit(self._entry, "mov.u32 #0, %dynamic_smem_size", [], 32))
        # A frame's own address is never tagged: its slots are.
        escapes = variable.space == "local" and not root.name.startswith("__local_depot")
        source = Source(
            variable.space, index, variable.size, escapes=escapes and self._escapes(root)
        )
        return self._metadata(cucatch.ObjectMetadataOp, self._entry, operands, source, -1)

    def _of_slot(self, slot: Slot) -> SSAValue:
        size = self.pointers.slot_size(slot)
        definition = self.pointers.definitions[slot][0].owner
        at = place_of(definition) if isinstance(definition, Operation) else None
        entry = state.ObjectEntry(f"{slot.frame}+{slot.start}", "local", size, self.function, at)
        address = self._emit(self._entry, f"mov.u64 #0, {slot.frame}", [], 64)
        if slot.start:
            address = self._emit(self._entry, f"add.s64 #0, %0, {slot.start}", [address], 64)
        source = Source("local", self.catalog.object(entry), size, escapes=self._escapes(slot))
        return self._metadata(cucatch.ObjectMetadataOp, self._entry, [address], source, -1)

    def _of_alloca(self, root: SSAValue, rank: int) -> SSAValue:
        assert isinstance(root, OpResult)
        anchor, field = editing.after(root), ptx.template_of(root.op).fields[1]
        index = operand_index(field)
        size = self._value(anchor, int(field) if index is None else root.op.operands[index], 64)
        entry = state.ObjectEntry("alloca", "local", None, self.function, place_of(root.op))
        source = Source("local", self.catalog.object(entry), escapes=self._escapes(root))
        return self._metadata(cucatch.ObjectMetadataOp, anchor, [root, size], source, rank)

    def _escapes(self, root: Root) -> bool:
        escapes = self.pointers.usage(root) is Usage.ESCAPES
        self.has_escaping_stack |= escapes
        return escapes

    def _lookup(self, root: SSAValue, space: str, anchor: Operation) -> SSAValue:
        self.lookup_spaces.add(space)
        site = self.catalog.site(state.SiteEntry(self.function, "lookup", at=self._at))
        rank = self.pointers.roots.position.get(root, -1)
        return self._metadata(
            cucatch.ReadMetadataOp, anchor, [root], Source(space, site=site), rank
        )

    def _metadata(
        self,
        kind: type[Operation],
        anchor: Operation,
        operands: Sequence[SSAValue],
        source: Source | None,
        rank: int,
    ) -> SSAValue:
        properties: dict[str, Attribute] = {"info": cucatch.SourceAttr(source)} if source else {}
        op = editing.insert_before(
            anchor, editing.make(kind, operands, [cucatch.METADATA], properties)
        )
        self._rank[op.results[0]] = rank
        return op.results[0]

    def _value(self, anchor: Operation, item: Input, bits: int) -> SSAValue:
        if isinstance(item, SSAValue):
            return item
        return self._emit(anchor, f"mov.u{bits} #0, {item}", [], bits)

    @staticmethod
    def _emit(anchor: Operation, text: str, operands: list[SSAValue], bits: int) -> SSAValue:
        op = editing.instruction(ptx.ArithOp, text, operands, [bits])
        return editing.insert_before(anchor, op).results[0]


def _after_metadata(value: SSAValue) -> Operation:
    """The first op after a value's definition and the metadata that stands with it."""
    op = editing.after(value)
    while isinstance(op, cucatch.MetadataOp) and op.next_op is not None:
        op = op.next_op
    return op
