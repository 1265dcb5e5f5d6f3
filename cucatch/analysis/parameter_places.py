"""Recognises an address that is at a constant place in a parameter, as a struct's member is."""

from __future__ import annotations

from cucatch.analysis.roots import Field
from cucatch.dialects import ptx
from cucatch.dialects.traits import Input, arithmetic_of, constant_of, without_copies

_STEPS = ("add", "to_generic")


def parameter_place(
    address: Input, offset: int, size: int, signature: ptx.Signature
) -> Field | None:
    """Where `size` bytes at `address + offset` start, if all of them are in one parameter."""
    while (step := arithmetic_of(without_copies(address))) is not None and step.kind in _STEPS:
        if (number := constant_of(step.inputs[1]) if step.kind == "add" else 0) is None:
            return None
        address, offset = step.inputs[0], offset + number
    for index, param in enumerate(signature.params):
        if step is not None and step.detail == param.name:
            return Field(index, offset) if 0 <= offset <= (param.size or 0) - size else None
    return None
