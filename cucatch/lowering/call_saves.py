"""Makes slow-path calls pay for their own spills.

A call leaves a kernel capped at 32 registers only a dozen that survive it. ptxas would spill
the others everywhere, hot loops included, for the sake of a call that never happens. Saving
them by hand around the call leaves it nothing to spill.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterable
from functools import cache, lru_cache

from xdsl.ir import Block, Operation, SSAValue

from cucatch.analysis.cfg import Cfg
from cucatch.dialects import editing, ptx
from cucatch.dialects.traits import bits_of

# The attribute of a lowered twin whose hot values may be live across a slow-path call.
NEEDS_SAVES = "cucatch.needs_saves"

_AREA = "__cucatch_saved"
# In 32-bit words. Fewer survive a call anyway, and a kernel with more has registers to spare.
_FEWEST, _MOST = 5, 40
_SLOW_CALL = re.compile(r"__cucatch_(?:fail|flush|lookup|recheck|tile)[^;]*;")
# Each call gets longer, and ptxas slower: code with more is left to ptxas.
#: With over {} slow-path calls in a function, no registers are saved round them, and ptxas spills
#: as it sees fit. `cucatch run` counts a twin and its callees together.
MOST_CALLS = 200
_CHEAP = ("ld.param", "mov.", "cvta.", "and.b64", "cvt.u64.u32")

_Live = dict[SSAValue, int]  # with their widths
_Calls = dict[Operation, tuple[int, int]]  # with where they are in its text


def save_around_calls(functions: Iterable[ptx.FuncOp]) -> None:
    """The functions count as one towards the limit."""
    graphs = {function: Cfg(function.body) for function in functions}
    found = {function: _slow_calls(cfg) for function, cfg in graphs.items()}
    if sum(map(len, found.values())) <= MOST_CALLS:
        for function, calls in found.items():
            if calls:
                _save_in(function, graphs[function], calls)


def _slow_calls(cfg: Cfg) -> _Calls:
    texts = ((op, ptx.template_of(op).text) for op in editing.ops_among(cfg.order, {ptx.InstOp}))
    return {op: span for op, text in texts if text[0] == "{" and (span := _calls_in(text))}


def _save_in(function: ptx.FuncOp, cfg: Cfg, calls: _Calls) -> None:
    blocks, is_cheap, most = {op.parent for op in calls}, cache(_is_cheap), 0
    for block, live in _live_out(cfg, is_cheap).items():
        for op in reversed(editing.ops_of(block)) if block in blocks else ():
            for result in op.results:
                live.pop(result, None)
            if op in calls:
                most = max(most, _save(op, calls[op], live))
            for value in editing.operands_of(op):
                if value not in live and not is_cheap(value):
                    live[value] = bits_of(value)
    if most:
        area = ptx.Declaration(_AREA, ".local .align 8 .b8", f"[{most}]", "local", most, 8)
        signature = function.signature.data
        signature = signature._replace(variables=(*signature.variables, area))
        function.properties["signature"] = ptx.SignatureAttr(signature)


def _calls_in(snippet: str) -> tuple[int, int] | None:
    """From the start of its first call to the end of its last slow-path call."""
    start = snippet.find("call ")
    ends = [call.end() for call in _SLOW_CALL.finditer(snippet, start)] if start >= 0 else []
    return (start, ends[-1]) if ends else None


def _is_cheap(value: SSAValue, depth: int = 3) -> bool:
    """Whether it takes none of a thread's registers: it is made of constants, or is the warp's."""
    op = getattr(value, "op", None)
    if not isinstance(op, ptx.InstructionOp):
        return ptx.is_undefined(value)
    opcode = ptx.template_of(op).opcode
    if opcode.startswith("redux"):
        return True
    is_simple = depth > 0 and opcode.startswith(_CHEAP)
    return is_simple and all(_is_cheap(operand, depth - 1) for operand in editing.operands_of(op))


def _live_out(cfg: Cfg, is_cheap: Callable[[SSAValue], bool]) -> dict[Block, _Live]:
    live_out: dict[Block, _Live] = {block: {} for block in cfg.order}
    for home in cfg.order:
        values: list[SSAValue] = list(home.args)
        for op in editing.ops_of(home):
            values += op.results
        for value in values:
            pending = editing.other_blocks_using(value, home)
            if not pending or is_cheap(value):
                continue
            bits = bits_of(value)
            while pending:
                for source in cfg.predecessors[pending.pop()]:
                    if value not in (live := live_out[source]) and len(live) <= _MOST:
                        live[value] = bits
                        if source is not home:
                            pending.append(source)
    return live_out


def _save(op: Operation, calls: tuple[int, int], live: _Live) -> int:
    wide, narrow = ([value for value in live if live[value] == bits] for bits in (64, 32))
    if not _FEWEST <= 2 * len(wide) + len(narrow) <= _MOST:
        return 0
    saved, present = wide + narrow, set(editing.operands_of(op))
    editing.add_operands(op, [value for value in saved if value not in present])
    places = dict(zip(editing.operands_of(op), itertools.count()))
    stores, loads, size = _transfers(tuple(map(places.__getitem__, saved)), len(wide))
    text, (start, end) = ptx.template_of(op).text, calls
    text = "".join([text[:start], stores, text[start:end], loads, text[end:]])
    op.properties["text"] = ptx.template_attr(text)
    return size


@lru_cache(maxsize=1024)
def _transfers(operands: tuple[int, ...], wide: int) -> tuple[str, str, int]:
    """The stores, loads and bytes for these operands, of which the first `wide` have 64 bits."""
    stores, loads, offset = [], [], 0
    for place, operand in enumerate(operands):
        bits = 64 if place < wide else 32
        stores.append(f"st.local.b{bits} [{_AREA}+{offset}], %{operand};\n\t")
        loads.append(f"\n\tld.local.b{bits} %{operand}, [{_AREA}+{offset}];")
        offset += bits // 8
    return "".join(stores), "".join(loads), offset
