"""Finds a kernel's final checks: those whose inline test has the last word.

That takes exact bounds. A variable's always are. An argument's are at most launches, and the
launcher runs a careful twin, which has no final check, at the others.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from xdsl.ir import BlockArgument, Operation, SSAValue

from cucatch.analysis.cfg import Cfg
from cucatch.dialects import checks, cucatch, editing, ptx
from cucatch.dialects.checks import Checked
from cucatch.dialects.tensor_copies import BOX
from cucatch.dialects.traits import Input, arithmetic_of, constant_of, signed_value
from cucatch.lowering.bounds import WIDE_SPACES
from cucatch.lowering.judged_bytes import is_any_byte_enough
from cucatch.manifest import Pointer
from cucatch.ptx_heads import isa_version, read_target

_CHECKS = cucatch.ACCESS_OPS - {cucatch.PointerOp}
_PASSES_ON = (cucatch.SelectMetadataOp, cucatch.MapMetadataOp)
_SAME_ADDRESS = ("copy", "from_generic", "to_generic")
# A report reads an argument's bounds through `cvta.param`.
_FIRST_VERSION, _FIRST_TARGET = (7, 7), 70
_MOST_STEPS = 64
# No program gets from null to its memory by an offset of so few bits.
_NEAR_BITS = 40

# By instruction. The checks of one are all final, or none is.
Finals = dict[Operation, list[Checked]]


def final_checks(cfg: Cfg, pointers: Iterable[Pointer]) -> Finals:
    """Only those that ask no more of the launcher than the kernel's `pointers` say."""
    passed = (pointer for pointer in pointers if pointer.passed)
    exact = {index for index, pointer in enumerate(passed) if pointer.exact}
    found: Finals = {}
    others: set[Operation] = set()
    for check, arguments in _candidates(cfg):
        if arguments is None or arguments - exact or check.op.parent is not check.user.parent:
            others.add(check.user)
        found.setdefault(check.user, []).append(check)
    return {user: finals for user, finals in found.items() if user not in others}


def demands(
    twins: Iterable[ptx.FuncOp], pointers: Iterable[Pointer], header: ptx.Header
) -> tuple[Pointer, ...] | None:
    """A kernel's pointers, each with what final checks ask of it; None if there can be none."""
    version, target = isa_version(header.version), read_target(header.target).architecture
    if version < _FIRST_VERSION or target < _FIRST_TARGET:
        return None
    has_finals, exact, far, near = False, set[int](), set[int](), set[SSAValue]()
    for cfg in (Cfg(function.body) for function in twins):
        for check, arguments in _candidates(cfg):
            if arguments is not None:
                has_finals = True
                exact |= arguments
                if not arguments <= far and not _is_near_its_root(check.address, cfg, near):
                    far |= arguments
    marked, index = [], 0
    for pointer in pointers:
        is_exact = pointer.passed and index in exact
        marked.append(pointer._replace(exact=is_exact, nullable=is_exact and index not in far))
        index += pointer.passed
    return tuple(marked) if has_finals else None


def _candidates(cfg: Cfg) -> Iterator[tuple[Checked, frozenset[int] | None]]:
    """Each check, with the passed pointers whose bounds it may use; None if it cannot be final."""
    sources: dict[SSAValue, frozenset[int] | None] = {}
    for check in map(checks.checked_by, editing.ops_among(cfg.order, _CHECKS)):
        if check.metadata not in sources:
            sources[check.metadata] = _arguments_behind(check.metadata, cfg)
        arguments = sources[check.metadata]
        is_plain = _is_plain(check) and (check.access.space in WIDE_SPACES or not arguments)
        yield check, arguments if is_plain else None


def _is_plain(check: Checked) -> bool:
    """Whether the inline test can judge the very bytes that the slow path would."""
    access = check.access
    if access.byte_mask is not None or access.ignored:
        return False
    if access.sized_by_map:
        return access.sized_by_map == BOX and not checks.info_of(check.op).whole_word
    if checks.info_of(check.op).whole_word:
        return is_any_byte_enough(check)
    return access.length is not None or access.size > access.skipped


def _arguments_behind(metadata: SSAValue, cfg: Cfg) -> frozenset[int] | None:
    """None unless it is always an argument's or a variable's."""
    arguments, seen, pending = set[int](), {metadata}, [metadata]
    while pending:
        value = pending.pop()
        source, inputs = value.owner, []
        if isinstance(value, BlockArgument):
            inputs = cfg.inputs(value)
        elif isinstance(source, _PASSES_ON):
            inputs = [item for item in source.operands if item.type == cucatch.METADATA]
        elif isinstance(source, cucatch.ParamMetadataOp):
            arguments.add(source.info.data.index)
        elif not isinstance(source, cucatch.ObjectMetadataOp):
            return None
        pending += (item for item in inputs if item not in seen)
        seen.update(inputs)
        if len(seen) > _MOST_STEPS:
            return None
    return frozenset(arguments)


def _is_near_its_root(address: SSAValue, cfg: Cfg, near: set[SSAValue]) -> bool:
    """Whether only short offsets are added to an argument. `near` holds those found to be so.

    With a long one, null is a root like any other: the offset may be the real pointer.
    """
    seen: set[SSAValue] = set()
    pending: list[Input] = [address]
    while pending:
        value = pending.pop()
        if isinstance(value, int) or value in seen or value in near:
            continue
        seen.add(value)
        inputs = _pointers_in(value, cfg)
        if inputs is None or len(seen) > _MOST_STEPS:
            return False
        pending += inputs
    near |= seen
    return True


def _pointers_in(value: SSAValue, cfg: Cfg) -> list[Input] | None:
    """What a pointer may have been before its last short step; None if that is not known."""
    if isinstance(value, BlockArgument):
        return list(cfg.inputs(value))
    if isinstance(value.owner, ptx.ParamOp):
        return []
    op = arithmetic_of(value)
    if op is None:
        return None
    if op.kind in _SAME_ADDRESS or op.kind == "select":
        return list(op.inputs[:2])
    if op.kind == "mad" and _product_bits(op.inputs, op.source_bits, 0) <= _NEAR_BITS:
        return [op.inputs[2]]
    if op.kind in ("add", "sub"):
        for pointer, offset in (op.inputs, op.inputs[::-1])[: 1 + (op.kind == "add")]:
            if _offset_bits(offset, 0) <= _NEAR_BITS:
                return [pointer]
    return None


def _offset_bits(offset: Input, depth: int) -> int:
    """How many bits a 64-bit value's magnitude can take."""
    if isinstance(offset, int):
        return signed_value(offset, 64).bit_length()
    op = arithmetic_of(offset) if depth < 6 else None
    if op is None:
        return 64
    if op.kind == "convert":
        return op.source_bits
    if op.kind == "mul":
        return _product_bits(op.inputs, op.source_bits, depth + 1)
    if op.kind == "shl" and (amount := constant_of(op.inputs[1])) is not None:
        return _offset_bits(op.inputs[0], depth + 1) + amount % (1 << 32)
    if op.kind in ("copy", "add", "sub"):
        return max(_offset_bits(item, depth + 1) for item in op.inputs) + len(op.inputs) - 1
    return 64


def _product_bits(inputs: tuple[Input, ...], source_bits: int, depth: int) -> int:
    return sum(
        source_bits if source_bits and not isinstance(factor, int) else _offset_bits(factor, depth)
        for factor in inputs[:2]
    )
