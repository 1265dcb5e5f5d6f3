"""What each PTX instruction reads, writes and computes. Memory is in `memory_instructions`."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from cucatch.dialects.templates import Template, integer, operand_index
from cucatch.dialects.traits import Effect


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_PURE = _words("""abs add and bfe bfi bfind bmsk brev clz cnot copysign cos createpolicy cvt cvta
    div dp2a dp4a ex2 fma fns getctarank isspacep istypep lg2 lop3 mad mad24 mapa max min mov mul
    mul24 neg not or popc prmt rcp rem rsqrt sad selp set setp shf shl shr sin slct sqrt sub szext
    tanh testp vabsdiff vadd vmad vmax vmin vset vshl vshr vsub xor""")
_READS = _words("ld ldu tex tld4 suld txq suq prefetch prefetchu")
_WRITES = _words("""st sust sured addc subc madc cp discard applypriority alloca stacksave
    stackrestore nanosleep pmevent trap brkpt .pragma""")
_ORDERS = _words("atom red fence membar mbarrier multimem")
_ORDERED = _words("volatile relaxed acquire release mmio")

# The first operand is a destination unless it is an address, or the instruction is one of these.
_NO_DESTINATION = _words("""bar barrier nanosleep pmevent setmaxnreg stackrestore tcgen05.dealloc
    cp wgmma.wait_group""")
_MORE_DESTINATIONS = _words("mbarrier.test_wait mbarrier.try_wait tcgen05.ld")

_INTEGER_TYPES = {
    f"{kind}{bits}": (kind == "s", bits) for kind in "usb" for bits in (8, 16, 32, 64)
}
_INTEGER_TYPES["pred"] = (False, 1)
_PLAIN = _words("add sub neg not and or xor shl shr div rem min max")
_RENAMED = {"mov": "copy", "selp": "select", "bfe": "extract"}
_COMPARISONS = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}
# Reading these twice may give two answers.
_VOLATILE_SPECIALS = ("%clock", "%globaltimer", "%pm", "%smid", "%warpid")


class Opcode(NamedTuple):
    name: str
    modifiers: tuple[str, ...]
    effect: Effect
    has_destination: bool
    reads_destination: bool
    writes_up_to_address: bool  # every operand before its address is a destination


@lru_cache(maxsize=4096)
def opcode(text: str) -> Opcode:
    name, *modifiers = (text,) if text.startswith(".") else text.split(".")
    family = ".".join([name, *modifiers[:1]])
    no_destination = name in _NO_DESTINATION or family in _NO_DESTINATION
    return Opcode(
        name,
        tuple(modifiers),
        _effect(name, modifiers),
        has_destination=not no_destination or (name != "cp" and "red" in modifiers),
        # An instruction that we do not know may read its first operand, as wgmma does.
        reads_destination=family == "wgmma.mma_async" or not is_known(name),
        writes_up_to_address=family in _MORE_DESTINATIONS,
    )


def is_known(name: str) -> bool:
    together = _words("""bar barrier shfl vote match redux activemask elect mma wmma wgmma ldmatrix
        stmatrix movmatrix tcgen05 tensormap setmaxnreg griddepcontrol clusterlaunchcontrol""")
    return any(name in group for group in (_PURE, _READS, _WRITES, _ORDERS, together))


def _effect(name: str, modifiers: list[str]) -> Effect:
    if name in _PURE:
        return Effect.WRITES if "cc" in modifiers else Effect.NONE
    if name in _ORDERS or (name in ("ld", "st") and _ORDERED.intersection(modifiers)):
        return Effect.ORDERS
    if name in _READS:
        return Effect.READS
    is_by_one_thread = name in _WRITES or (name == "tensormap" and "replace" in modifiers)
    return Effect.WRITES if is_by_one_thread else Effect.CONVERGENT


class Formula(NamedTuple):
    """A `traits.Arithmetic` whose inputs are (is an operand, its index or a constant)."""

    kind: str
    inputs: tuple[tuple[bool, int], ...]
    signed: bool
    source_bits: int
    detail: str
    bits: int


def formula(text: Template) -> Formula | None:
    """What an unpredicated instruction computes, if it is plain integer arithmetic."""
    shape = _shape(text.opcode)
    if shape is None or text.fields[:1] != ["#0"]:
        return None
    inputs = []
    for field in text.fields[1:]:
        if (index := operand_index(field)) is not None:
            inputs.append((True, index))
        elif (number := integer(field)) is not None:
            if inputs and shape.kind in ("shl", "shr"):  # its 32 bits are clamped to the width
                number = min(number % (1 << 32), shape.bits)
            inputs.append((False, number))
        elif shape.kind == "copy" and _is_name(field):
            return shape._replace(kind="special" if field[0] == "%" else "symbol", detail=field)
        else:
            return None
    return shape._replace(inputs=tuple(inputs)) if len(inputs) == _arity(shape.kind) else None


def _arity(kind: str) -> int:
    if kind in ("copy", "neg", "not", "convert", "to_generic", "from_generic"):
        return 1
    return 3 if kind in ("mad", "extract", "select") else 2


def _is_name(field: str) -> bool:
    return (field[0].isalpha() or field[0] in "%$_") and not is_volatile(field)


def is_volatile(text: str) -> bool:
    return any(special in text for special in _VOLATILE_SPECIALS)


@lru_cache(maxsize=4096)
def _shape(text: str) -> Formula | None:
    name, *modifiers = text.split(".")
    if not modifiers or modifiers[-1] not in _INTEGER_TYPES:
        return None
    signed, bits = _INTEGER_TYPES[modifiers.pop()]

    def shaped(kind: str, source: int = 0, detail: str = "", result: int = bits) -> Formula:
        return Formula(kind, (), signed, source, detail, result)

    match name, modifiers:
        case _, [] if name in _PLAIN or name in _RENAMED:
            return shaped(_RENAMED.get(name, name))
        case "mul" | "mad", ["lo"]:
            return shaped(name)
        case "mul" | "mad", ["wide"]:
            return shaped(name, source=bits, result=2 * bits)
        case "bmsk", ["clamp"]:
            return shaped("mask")
        case "mul", ["hi"]:
            return shaped("mulhi")
        case "setp", [test]:
            return shaped("compare", bits, _COMPARISONS.get(test, test), result=1)
        case "cvt", [destination] if destination in _INTEGER_TYPES:
            return shaped("convert", source=bits, result=_INTEGER_TYPES[destination][1])
        case "cvta", ["to", space]:
            return shaped("from_generic", detail=space.removesuffix("::cta"))
        case "cvta", [space]:
            return shaped("to_generic", detail=space.removesuffix("::cta"))
        case "mapa", _:
            return shaped("map", detail="shared::cluster" if modifiers else "generic")
    return None
