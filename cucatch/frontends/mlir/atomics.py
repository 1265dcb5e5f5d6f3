"""Translates `memref`'s atomics. Those that the hardware lacks become a compare-and-swap loop."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from xdsl.dialects import memref
from xdsl.ir import Operation, SSAValue

from cucatch.frontends.mlir import addressing, control, scalars
from cucatch.frontends.mlir.atomic_kinds import kind_of, operation_of
from cucatch.frontends.mlir.emitter import Emitter, Handlers, Unsupported, View

HANDLERS = Handlers()

_INSTRUCTIONS = {
    "addf": "add.f",
    "addi": "add.u",
    "assign": "exch.b",
    "maxs": "max.s",
    "maxu": "max.u",
    "mins": "min.s",
    "minu": "min.u",
    "ori": "or.b",
    "xori": "xor.b",
    "andi": "and.b",
}


@HANDLERS.add("memref.atomic_rmw")
def _atomic(out: Emitter, op: memref.AtomicRMWOp) -> str:
    if (kind := kind_of(op)) is None:
        raise Unsupported(f"atomic of kind {op.kind.value.data} on {op.memref.type}")
    (view, place), value = _place(out, op.memref, op.indices), out.scalar(op.value)
    element = view.element
    if kind in _INSTRUCTIONS and element.bits >= 32:
        opcode = scalars.opcode("atom", view.space, f"{_INSTRUCTIONS[kind]}{element.bits}")
        return out.compute(element.kind, opcode, place, value)
    if kind == "assign":
        return _swap_until_unchanged(out, view, place, lambda old: value)
    return _swap_until_unchanged(
        out, view, place, lambda old: scalars.apply(out, operation_of(kind), element, old, value)
    )


@HANDLERS.add("memref.generic_atomic_rmw")
def _generic_atomic(out: Emitter, op: Operation) -> str:
    view, place = _place(out, op.operands[0], op.operands[1:])
    return _swap_until_unchanged(
        out, view, place, lambda old: control.run_scalar_region(out, op.regions[0], old)
    )


def _place(out: Emitter, buffer: SSAValue, indices: Sequence[SSAValue]) -> tuple[View, str]:
    view = out.view(buffer)
    if view.element.bits < 16 or view.lanes is not None or view.space in ("local", "const"):
        raise Unsupported(f"atomic on {buffer.type}")
    return view, addressing.address(out, view, addressing.indices_of(out, indices))


def _swap_until_unchanged(
    out: Emitter, view: View, place: str, update: Callable[[str], str]
) -> str:
    """It starts from a guess of zero, and not from a load, so that one bug gives one report."""
    element, kind, again = view.element, f"b{view.element.bits}", out.label()
    expected = out.compute(kind, f"mov.{kind}", 0)
    out.mark(again)
    old = scalars.from_bits(out, element, expected)
    new = scalars.to_bits(out, element, update(old))
    found = out.compute(kind, scalars.opcode("atom", view.space, "cas", kind), place, expected, new)
    differs = out.compute("pred", f"setp.ne.{kind}", found, expected)
    out.emit(f"mov.{kind}", expected, found)
    out.emit(f"@{differs} bra", again)
    return scalars.from_bits(out, element, found)
