"""Decides, at launch, whether a kernel's `Proof` holds."""

from __future__ import annotations

from collections.abc import Sequence

from cucatch.manifest import Kernel, Proof, Step

# A pointer's offset from the base of its live allocation, and that allocation's size.
Extent = tuple[int, int] | None

_LIMIT = 1 << 127
_REMEMBERED = 1024
_CONSTANT, _SIGNED, _UNSIGNED = int(Step.CONSTANT), int(Step.SIGNED), int(Step.UNSIGNED)
_LAUNCH, _OFFSET, _SIZE = int(Step.LAUNCH), int(Step.OFFSET), int(Step.SIZE)
_ADD, _MULTIPLY, _DIVIDE = int(Step.ADD), int(Step.MULTIPLY), int(Step.DIVIDE)
_MODULO, _MINIMUM, _MAXIMUM = int(Step.MODULO), int(Step.MINIMUM), int(Step.MAXIMUM)
_WRAP_SIGNED, _WRAP_UNSIGNED = int(Step.WRAP_SIGNED), int(Step.WRAP_UNSIGNED)


def holds(
    proof: Proof, parameters: bytes, launch: Sequence[int], extents: Sequence[Extent]
) -> bool:
    """`launch` is the grid, the block and the dynamic shared size; one extent for each pointer."""
    values = evaluate(proof, parameters, launch, extents)
    return values is not None and all(values[condition] >= 0 for condition in proof.conditions)


def evaluate(
    proof: Proof, parameters: bytes, launch: Sequence[int], extents: Sequence[Extent]
) -> list[int] | None:
    """The value of every step, or None if one has none. One flat loop, as launches wait for it."""
    x: list[int] = []
    for step, a, b in proof.steps:
        if step == _ADD:
            value = x[a] + x[b]
        elif step == _MULTIPLY:
            value = x[a] * x[b]
        elif step == _CONSTANT:
            value = a
        elif step == _MINIMUM:
            value = x[a] if x[a] < x[b] else x[b]
        elif step == _MAXIMUM:
            value = x[a] if x[a] > x[b] else x[b]
        elif step == _DIVIDE:
            value = x[a] // x[b] if x[b] > 0 else 0
        elif step == _MODULO:
            value = x[a] % x[b] if x[b] > 0 else 0
        elif step == _WRAP_SIGNED:
            value = (x[a] + (1 << b - 1)) % (1 << b) - (1 << b - 1)
        elif step == _WRAP_UNSIGNED:
            value = x[a] % (1 << b)
        elif step in (_SIGNED, _UNSIGNED):
            value = int.from_bytes(parameters[a : a + b], "little", signed=step == _SIGNED)
        elif step == _LAUNCH:
            value = launch[a]
        elif step in (_OFFSET, _SIZE) and (extent := extents[a]) is not None:
            value = extent[step == _SIZE]
        else:
            return None
        if not -_LIMIT <= value < _LIMIT:
            return None
        x.append(value)
    return x


class Prover:
    """Remembers a kernel's verdicts by the launch values that its proof reads."""

    def __init__(self, kernel: Kernel, proof: Proof) -> None:
        self._proof = proof
        self._parameters = kernel.parameters
        reads = [(a, a + b) for step, a, b in proof.steps if step in (_SIGNED, _UNSIGNED)]
        self._read = [
            index
            for index, parameter in enumerate(kernel.parameters)
            if any(a < parameter.offset + parameter.size and b > parameter.offset for a, b in reads)
        ]
        self._verdicts: dict[tuple[object, ...], bool] = {}

    def holds(
        self, arguments: Sequence[bytes], launch: tuple[int, ...], extents: Sequence[Extent]
    ) -> bool:
        key = (launch, *extents, *[arguments[index] for index in self._read])
        verdict = self._verdicts.get(key)
        if verdict is None:
            if len(self._verdicts) >= _REMEMBERED:
                self._verdicts.clear()
            verdict = holds(self._proof, self._pack(arguments), launch, extents)
            self._verdicts[key] = verdict
        return verdict

    def _pack(self, arguments: Sequence[bytes]) -> bytes:
        packed = b""
        for parameter, argument in zip(self._parameters, arguments, strict=True):
            packed = packed.ljust(parameter.offset, b"\0") + argument
        return packed
