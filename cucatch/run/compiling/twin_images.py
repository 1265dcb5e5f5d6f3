"""Makes a twin ready for the shim: assembled, and with the links to its original's module."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from cucatch import gaps
from cucatch.errors import CucatchError
from cucatch.links import Links
from cucatch.listing import Listing
from cucatch.lowering.registers import ROOMY, assemble_or_relax, limit_twin, needs_room
from cucatch.run import plan_format as layout
from cucatch.run.compiling.plans import c_string
from cucatch.run.plan_format import CompileRequest, LinkKind
from cucatch.toolchain.assemblers import Assembled, assemble
from cucatch.toolchain.code import Code
from cucatch.toolchain.cubin import Cubin
from cucatch.toolchain.function_numbers import function_numbers
from cucatch.toolchain.text_edits import with_addresses_of

if TYPE_CHECKING:
    from cucatch.run.compiling.single_kernel import SingleTwin

_UNUSED_FUNCTION = 1  # stands for one whose address the machine code never takes

_Row = tuple[LinkKind, int, str, int]  # with its index, its name and `Link.value`


def encode_twin(
    twin: SingleTwin, code: Code, request: CompileRequest, *, may_spread: bool
) -> bytes:
    """`may_spread` if no block waits for another, so that fewer may run at once."""
    name, listing, links = twin.name, twin.listing, twin.links
    cubin = Cubin(code.cubin) if code.cubin else None
    rows = list(_rows(links, cubin))
    functions = [row[2] for row in rows if row[0] is LinkKind.FUNCTION]
    probe = _probe(code, functions) if functions and not (code.cubin or code.linked) else b""
    # A linked cubin leaves out the `a` or `f` of its parts' target.
    target = code.target or f"sm_{request.binary_version}"
    target += listing.target.suffix * target[-1].isdigit()

    def image_of(limited: Listing) -> Assembled:
        made = assemble(limited, code, target, request.driver_version // 1000)
        return made or Assembled(c_string(limited.text))  # for the driver's own compiler

    def is_cramped(spilled: int) -> bool:
        return may_spread and needs_room(request.registers, spilled, twin.instructions)

    # A twin spills no less than its original, and a try at one that large can take a minute.
    spilled = cubin.frame_bytes(twin.original) - twin.array_bytes if cubin else 0
    if not is_cramped(spilled):
        image, spilled = assemble_or_relax(limit_twin(listing, name, request.registers), image_of)
    if is_cramped(spilled):
        image, _ = assemble_or_relax(limit_twin(listing, name, ROOMY), image_of)
    strings, entries = bytearray(c_string(name)), []
    for kind, index, symbol, value in rows:
        entries.append(bytes(layout.Link(value, len(strings), kind, index)))
        strings += c_string(symbol)
    header = layout.TwinImage(len(image), len(probe), len(rows), twin.unbounded_stack)
    return b"".join([bytes(header), *entries, _padded(image), _padded(probe), strings])


def encode_failure(reason: str) -> bytes:
    return bytes(layout.TwinImage()) + c_string(reason)


def _rows(links: Links, cubin: Cubin | None) -> Iterator[_Row]:
    symbols = Counter(s.name for s in cubin.symbols if s.kind == "variable") if cubin else Counter()
    functions = [name for name in links.addresses if name and name not in links.sizes]
    numbers = (
        _numbers(functions, links.calls_through_pointers, cubin) if cubin and functions else {}
    )
    for index, name in enumerate(links.addresses):
        if symbols[name] > 1:
            raise CucatchError(gaps.RIVAL_VARIABLES.format(name))
        if name in links.sizes:
            yield LinkKind.VARIABLE, index, name, links.sizes[name] or 0
        elif name:
            yield LinkKind.FUNCTION, index, name, numbers.get(name, 0)
    for index, name in enumerate(links.listed):
        if name and symbols[name] <= 1:
            yield LinkKind.LISTED, index, name, links.sizes[name] or 0


def _numbers(functions: Sequence[str], are_called: bool, cubin: Cubin) -> dict[str, int]:
    """Without those that have code of their own, whose pointers are addresses."""
    numbers = function_numbers(cubin)
    names = {
        symbol.name for symbol in cubin.symbols if symbol.kind == "function" and symbol.section
    }
    copied = {name.rpartition("$")[2] for name in names if name.startswith("$")}
    has_strangers = are_called and not numbers.keys() <= set(functions)
    if has_strangers or (not numbers and copied.intersection(functions)):
        raise CucatchError(gaps.UNKNOWN_FUNCTION_POINTERS)
    return {name: numbers.get(name, _UNUSED_FUNCTION) for name in functions if name not in names}


def _probe(code: Code, functions: Sequence[str]) -> bytes:
    return c_string(with_addresses_of(code.modules[0], layout.PROBE_TABLE, functions))


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 8)
