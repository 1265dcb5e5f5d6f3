"""The copies and reductions that move one tile through a tensor map.

In a twin, base analysis gives such an instruction one more operand than its text names: the map's
base address, which is undefined unless the map is at a fixed place in the kernel's parameters.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from xdsl.ir import Operation

from cucatch.dialects.instructions import opcode
from cucatch.dialects.internals import operands_of
from cucatch.dialects.memory_forms import objection
from cucatch.dialects.templates import CACHED_TEMPLATES, Bracket, Template, integer, operand_index
from cucatch.tensor_maps import MAP_MOST_RANK

# The values of `Access.sized_by_map`.
TILE = "tile"
BOX = "box"
# The site that counts maps which are not understood comes so many after its tile's.
UNKNOWN_MAP_SITE = 1

_RANKS = {f"{rank}d": rank for rank in range(1, MAP_MOST_RANK + 1)}


class TensorCopy(NamedTuple):
    action: str  # what it does to global memory: "read", "write" or "atomic"
    map: Bracket
    coordinates: tuple[str, ...]  # the text of each, the innermost first
    box: Bracket  # in shared memory
    barrier: Bracket | None
    shared_space: str
    is_multicast: bool
    is_paired: bool  # its shared side may be another block's

    @property
    def rank(self) -> int:
        return len(self.coordinates)


@lru_cache(CACHED_TEMPLATES)
def tensor_copy(text: Template) -> TensorCopy | None:
    """None for any other instruction, and for a form that is not understood."""
    name, modifiers = opcode(text.opcode)[:2]
    if name != "cp" or "tensor" not in modifiers or "prefetch" in modifiers:
        return None
    spaces = [m.removesuffix("::cta") for m in modifiers if m.startswith(("global", "shared"))]
    if objection(text.opcode, len(text.fields)) or len(spaces) != 2 or "global" not in spaces:
        return None
    is_load, brackets = spaces[1] == "global", text.brackets
    if len(brackets) != 2 + is_load or any(isinstance(b.base, str) for b in brackets):
        return None
    tensor = brackets[is_load]
    coordinates = tuple(text.fields[tensor.field].partition(", ")[2].strip("{}]").split(", "))
    if [_RANKS[m] for m in modifiers if m in _RANKS] != [len(coordinates)]:
        return None
    if any(operand_index(field) is None and integer(field) is None for field in coordinates):
        return None
    return TensorCopy(
        "read" if is_load else "atomic" if "reduce" in modifiers else "write",
        tensor,
        coordinates,
        brackets[not is_load],
        brackets[2] if is_load else None,
        spaces[not is_load],
        any(m.startswith("multicast") for m in modifiers),
        "cta_group::2" in modifiers,
    )


def with_base(text: Template, op: Operation) -> TensorCopy | None:
    """As `tensor_copy`, if the op has been given its map's base."""
    return tensor_copy(text) if len(operands_of(op)) == text.counts[0] + 1 else None
