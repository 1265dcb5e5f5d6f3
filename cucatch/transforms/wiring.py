"""Connects one twin's accesses and calls to the metadata of their roots."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence

from xdsl.dialects.builtin import IntAttr
from xdsl.ir import Attribute, Operation, SSAValue

from cucatch import gaps
from cucatch.analysis.call_targets import SYSTEM_CALLS
from cucatch.analysis.calls import is_indirect, ops_in
from cucatch.analysis.escapes import Usage
from cucatch.analysis.pointers import TAGGABLE_SPACES, FunctionPointers, needs_root, passed_value
from cucatch.analysis.roots import Field, Root, Slot, Variable
from cucatch.analysis.subword import AlignedBlock, WholeWords
from cucatch.dialects import cucatch, editing, ptx, state
from cucatch.dialects.tensor_copies import TILE, UNKNOWN_MAP_SITE
from cucatch.dialects.traits import Access, accesses_of, bits_of
from cucatch.manifest import Status
from cucatch.transforms import twins
from cucatch.transforms.catalog import CatalogBuilder, opcode_of, place_of
from cucatch.transforms.metadata import MetadataPlacer
from cucatch.transforms.narrowing import Indexings, narrow
from cucatch.transforms.recursion import is_way_out


def _site_entry(function: str, op: Operation, access: Access, instruction: int) -> state.SiteEntry:
    space = access.space.removesuffix("::cluster")
    what = (function, access.action, space, opcode_of(op), place_of(op), instruction)
    return state.SiteEntry(*what, unchecked=access.unchecked)


def count_unchecked(function: ptx.FuncOp, catalog: CatalogBuilder, reason: str) -> None:
    name = function.signature.data.name
    for op in ops_in(function):
        for access in accesses_of(op):
            entry = _site_entry(name, op, access, catalog.next_instruction())
            catalog.site(entry._replace(unchecked=reason))


class Wiring:
    def __init__(
        self,
        pointers: FunctionPointers,
        functions: Mapping[str, FunctionPointers],
        passed: Mapping[str, Sequence[Field]],
        catalog: CatalogBuilder,
        whole_words: WholeWords,
        indexings: Indexings,
    ) -> None:
        self.pointers, self.catalog, self._indexings = pointers, catalog, indexings
        self._functions, self._passed, self._whole_words = functions, passed, whole_words
        name = pointers.signature.name
        self.original = name.removesuffix(twins.SUFFIX)
        self.placer = MetadataPlacer(pointers, passed[name], catalog, self.original)
        # A kernel's pointer that is only ever an address loses its tag as it is loaded.
        self._stripped = [
            field
            for field in pointers.fields
            if pointers.signature.kernel
            and field in pointers.roots.declared
            and pointers.usage(field) is Usage.ADDRESS
        ]
        # Asked before the IR changes: to `usage`, the ops added here would look like escapes.
        stack: list[Root] = [r for r in pointers.definitions if isinstance(r, Slot)]
        stack += [r for r in pointers.roots.declared if not isinstance(r, Field)]
        self._escaping = {root for root in stack if pointers.usage(root) is Usage.ESCAPES}

    def run(self) -> None:
        for op, accesses in self.pointers.accesses:
            instruction = self.catalog.next_instruction()
            operands = list(editing.operands_of(op))
            for access in accesses:
                operands[access.operand] = self._pointer(op, access, instruction)
            editing.set_operands(op, operands)
        for call in self.pointers.calls:
            self._call(call)
        tags = [(v, self.placer.of(v, "generic", _definition(v))) for v in self._generic_locals()]
        self.placer.finish()
        for value, metadata in tags:
            _interpose(cucatch.TagOp, value, metadata)
        for field in self._stripped:
            for value in self.pointers.definitions[field]:
                _interpose(cucatch.StripOp, value)

    def _generic_locals(self) -> list[SSAValue]:
        """Those that may point to an escaping object, and so must be in the table and tagged."""
        return [
            value
            for value in self.pointers.generic_locals
            if any(map(self._may_escape, self.pointers.roots.candidates(value).added))
        ]

    def _may_escape(self, root: Root) -> bool:
        if isinstance(root, Variable) and root.name.startswith("__local_depot"):
            return False
        return root in self._escaping if isinstance(root, Variable | Slot) else True

    def _may_be_tagged(self, address: SSAValue, space: str) -> bool:
        if space not in TAGGABLE_SPACES or bits_of(address) != 64:
            return False
        added, subtracted = self.pointers.roots.candidates(address)
        if len(added) != 1 or subtracted:
            return True
        if isinstance(added[0], Variable | Slot):
            variable = self.pointers.variable(added[0][0])
            return variable is not None and variable.space == "local" and self._may_escape(added[0])
        return added[0] not in self._stripped

    def _pointer(self, op: Operation, access: Access, instruction: int) -> SSAValue:
        address = editing.operand_at(op, access.operand)
        entry = _site_entry(self.original, op, access, instruction)
        if not needs_root(access, op):
            self.catalog.site(entry)
            return address
        obstacle = access.unchecked or self.placer.obstacle(address)
        added = self.pointers.roots.candidates(address).added
        if self.pointers.signature.kernel and len(added) == 1 and isinstance(added[0], Field):
            entry = entry._replace(argument=added[0].parameter)
        is_tile = access.sized_by_map == TILE
        coarse = "" if obstacle or is_tile else self.placer.coarseness(address)
        block = self._whole_words.blocks.get((op, access.operand))
        check = cucatch.Check(
            self.catalog.site(entry._replace(coarse=coarse, unchecked=obstacle)),
            Status.UNCHECKED,
            obstacle,
            tagged=self._may_be_tagged(address, access.space),
            whole_word=block is not None,
            block=block.size if block else 0,
        )
        if is_tile:
            self._prepare_tile(op, address, check.site)
        if obstacle:
            metadata = self.placer.missing()
        else:
            metadata = self.placer.of(self._judged_by(address), access.space, op, access.offset)
            metadata = narrow(op, metadata, self._indexings.get((op, access.operand), ()))
        kind = cucatch.POINTERS.get(access.space, cucatch.POINTERS["generic"])
        operands = [address, metadata, *([block.unrounded] if block and block.unrounded else [])]
        pointer = editing.make(
            cucatch.PointerOp, operands, [kind], {"info": cucatch.CheckAttr(check)}
        )
        return editing.insert_before(op, pointer).results[0]

    def _prepare_tile(self, op: Operation, base: SSAValue, site: int) -> None:
        entry = state.SiteEntry(
            self.original, "lookup", at=place_of(op), unchecked=gaps.UNKNOWN_MAP
        )
        counter = self.catalog.site(entry)
        assert counter == site + UNKNOWN_MAP_SITE
        if ptx.is_undefined(base):  # its check reads the base from the map, and looks it up
            self.placer.lookup_spaces.add("global")

    def _judged_by(self, pointer: SSAValue) -> SSAValue:
        """What a callee has rounded keeps the bounds of the pointer that it was given."""
        while self._whole_words.arguments_rounded:
            added, subtracted = self.pointers.roots.candidates(pointer)
            root = added[0] if len(added) == 1 and not subtracted else None
            if not isinstance(root, SSAValue) or root not in self._whole_words.arguments_rounded:
                break
            pointer = self._whole_words.arguments_rounded[root]
        return pointer

    def _call(self, call: ptx.CallOp) -> None:
        callee = call.call.data.callee
        unchecked = _why_unchecked(call, self._passed)
        entry = state.SiteEntry(
            self.original, "call", "", callee, place_of(call), unchecked=unchecked
        )
        call.attributes[state.CALL_SITE] = IntAttr(self.catalog.site(entry))
        bounds = []
        for field in self._passed.get(callee, ()):
            value = passed_value(call, field)
            if value is None:  # the pointer is passed in pieces, or is a literal
                self.placer.lookup_spaces.add("generic")
                bounds.append(self.placer.missing())
            else:
                doubtful = self._functions[callee].may_be_an_offset(field)
                root = self._judged_by(value)
                metadata = self.placer.of_argument(root, call, may_be_an_offset=doubtful)
                bounds.append(
                    _aimed(call, value, metadata, self._whole_words.aims.get((call, field)))
                )
        editing.add_operands(call, bounds)


def _aimed(
    call: Operation, word: SSAValue, metadata: SSAValue, block: AlignedBlock | None
) -> SSAValue:
    if block is None or block.unrounded is None:
        return metadata
    info: dict[str, Attribute] = {"info": cucatch.SourceAttr(cucatch.Source(size=block.size))}
    op = editing.make(
        cucatch.AimMetadataOp, [word, metadata, block.unrounded], [cucatch.METADATA], info
    )
    return editing.insert_before(call, op).results[0]


def _definition(value: SSAValue) -> Operation:
    assert isinstance(value.owner, Operation)
    return value.owner


def _interpose(kind: type[Operation], value: SSAValue, *others: SSAValue) -> None:
    """Make all that uses a value use the result of a new op on it."""
    anchor = editing.after(value)
    while any(other.owner is anchor for other in others) or isinstance(anchor, cucatch.MetadataOp):
        anchor = editing.after(anchor.results[0])
    users = editing.users_of(value)
    new = editing.insert_before(anchor, editing.make(kind, [value, *others], [value.type], {}))
    for user in dict.fromkeys(users):
        if not isinstance(user, cucatch.MetadataOp):
            editing.set_operands(user, [new.results[0] if v is value else v for v in user.operands])


def _why_unchecked(call: ptx.CallOp, checked: Container[str]) -> str:
    """Why a call in a twin reaches code without checks, if it does. `checked` names the twins."""
    callee = call.call.data.callee
    if callee in checked or callee in SYSTEM_CALLS:
        return ""
    if is_way_out(call):
        return gaps.DEEP_RECURSION
    if is_indirect(call):
        return gaps.FOREIGN_POINTER_CALL
    return gaps.FOREIGN_CALL
