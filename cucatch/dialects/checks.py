"""Finding checks, and replacing one with another."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeGuard

from xdsl.ir import Block, Operation, SSAValue

from cucatch.dialects import cucatch, editing
from cucatch.dialects.traits import Access, accesses_of
from cucatch.manifest import Status

_BOUNDS_CHECKS = (cucatch.OobCheckOp, cucatch.SafetyCheckOp)
_FIELD_PLACES = {name: place for place, name in enumerate(cucatch.Check._fields)}


@dataclass(slots=True)
class Checked:
    """A bounds check and the access that it protects.

    Where `metadata` is a variable's, `arithmetic_of(metadata.owner.address).detail` is its name.
    """

    op: cucatch.AccessOp  # the check
    user: Operation  # the instruction that makes the access
    access: Access
    address: SSAValue
    metadata: SSAValue  # where paths meet, a block argument
    unrounded: SSAValue | None = None  # a sub-word atomic's address before it was rounded

    @property
    def span(self) -> tuple[int, int] | None:
        """The bytes from the address that it may touch, if constants limit them."""
        access = self.access
        size = access.size if access.length is None else access.limit
        return (access.offset + access.skipped, access.offset + size) if size > 0 else None


def checked_by(op: cucatch.AccessOp) -> Checked:
    [pointer] = op.results
    use = pointer.first_use
    assert use is not None
    user, index = editing.user_and_index(use)
    for access in accesses_of(user):
        if access.operand == index:
            return Checked(op, user, access, *editing.operands_of(op))
    raise AssertionError("a check's pointer is an address operand")


def unnarrowed(metadata: SSAValue) -> tuple[SSAValue, list[tuple[SSAValue, SSAValue]]]:
    """The whole object's metadata, and each index and extent that it has been narrowed by."""
    dimensions = []
    while type(source := metadata.owner) is cucatch.NarrowMetadataOp:
        metadata = source.metadata
        dimensions += source.dimensions
    return metadata, dimensions


def metadata_source(check: cucatch.AccessOp) -> Operation | Block:
    """What made the metadata of the whole object."""
    return unnarrowed(check.metadata)[0].owner


def is_chosen_argument(metadata: SSAValue, depth: int = 3) -> bool:
    """Whether a few selects pick it from among the bounds that a function was passed."""
    source = metadata.owner
    if not depth or not isinstance(source, cucatch.SelectMetadataOp):
        return False
    return all(
        isinstance(option.owner, cucatch.ParamMetadataOp) or is_chosen_argument(option, depth - 1)
        for option in (source.if_true, source.if_false)
    )


def info_of(op: Operation) -> cucatch.Check:
    """`op.info.data`, without xDSL's slow accessor."""
    info: cucatch.CheckAttr = op.properties["info"]  # type: ignore[assignment]
    return info.data


def amend(op: Operation, **fields: Any) -> None:
    values = list(info_of(op))  # three times as quick as `_replace`
    for name in fields:
        values[_FIELD_PLACES[name]] = fields[name]
    op.properties["info"] = cucatch.CheckAttr(tuple.__new__(cucatch.Check, values))


def is_hot_check(op: Operation) -> TypeGuard[cucatch.AccessOp]:
    return isinstance(op, _BOUNDS_CHECKS) and not info_of(op).cold


def hot_check_ops(blocks: Iterable[Block]) -> list[cucatch.AccessOp]:
    """The bounds checks that are still worth optimising."""
    return [op for op in editing.ops_among(blocks, _BOUNDS_CHECKS) if not info_of(op).cold]


def hot_checks(blocks: Iterable[Block]) -> list[Checked]:
    return [checked_by(op) for op in hot_check_ops(blocks)]


def change(op: cucatch.AccessOp, kind: type[cucatch.AccessOp], **fields: Any) -> None:
    """In place, as the kinds of check differ only in their class."""
    op.__class__ = kind
    amend(op, **fields)


def discharge(op: cucatch.AccessOp, status: Status, reason: str) -> None:
    """Drop a check of bounds. Where a free could intervene, its TAGCHECK is retained."""
    kind = cucatch.TagCheckOp if info_of(op).freeable else cucatch.PointerOp
    change(op, kind, status=status, reason=reason)
