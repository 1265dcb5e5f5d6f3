"""The device-side routines that checked code calls.

Each is a PTX template beside this file: `NAME.ptx` defines `__cucatch_NAME`, `${...}` stands
for one of `constants.CONSTANTS`, and `#include` for another file. They need PTX ISA 6.3 and sm_75.
None waits for another thread or uses a warp-wide instruction, so divergent code may call them.
"""

import re
import struct
from collections.abc import Collection, Sequence
from functools import cache
from importlib.resources import files

from cucatch.lowering.support.constants import CONSTANTS, NoteRow

_PREFIX = "__cucatch_"
_CALLEE = re.compile(rf"\bcall (?:\([^)]*\), )?{_PREFIX}(\w+)")
_PLACEHOLDER = re.compile(r"\$\{([\w.]+)\}")
_DECLARED = re.compile(r"(?<!\w)\.(?:param|local)(?: \.align \d+)? \.\w+ (\w+)")
_NAME = re.compile(r"(?<![\w%$.{])\w+")
_COMMENT = re.compile(r"\s*//.*")
_INCLUDE = re.compile(r'#include "(.*)"')


def support_text(
    needed: Collection[str],
    module_id: int,
    variables: Sequence[tuple[str, int, int]],
    rows: Sequence[NoteRow] = (),
    *,
    has_release: bool = True,
) -> str:
    """Define the `needed` routines and those that they call, with internal linkage.

    `variables` are the (symbol, size, object index) of the module's .global and .const
    variables. They, and `malloc`, `free` or `vprintf` where called, must be declared earlier.
    """
    order: list[str] = []
    for name in sorted(needed):
        _add_after_callees(name.removeprefix(_PREFIX), order)
    listed = [variable for variable in variables if variable[1] < 1 << 32]
    values = {"MODULE": module_id, "VARIABLES": len(listed)}
    text = _PLACEHOLDER.sub(lambda m: _literal(values[m[1]]), "".join(map(_with_constants, order)))
    if not has_release:
        text = text.replace("st.release.sys", "membar.sys;\n    st.volatile")
    if "flush" in order:
        text = _note_table(rows) + text
    return _variable_table(listed) + text if "find" in order else text


def _add_after_callees(name: str, order: list[str]) -> None:
    if name not in order:
        for callee in _callees(name):
            _add_after_callees(callee, order)
        order.append(name)


@cache
def _callees(name: str) -> list[str]:
    return _CALLEE.findall(_template(name))


@cache
def _with_constants(name: str) -> str:
    """It lacks only what differs between modules."""
    return _PLACEHOLDER.sub(
        lambda match: _literal(CONSTANTS[match[1]]) if match[1] in CONSTANTS else match[0],
        _template(name),
    )


def _read(file: str) -> str:
    text = files(__name__).joinpath(file).read_text(encoding="utf-8")
    return _INCLUDE.sub(lambda include: _read(include[1]), text)


@cache
def _template(name: str) -> str:
    lines = (_COMMENT.sub("", line) for line in _read(f"{name}.ptx").splitlines())
    text = "".join(f"{line}\n" for line in lines if line) + "\n"
    # ptxas can take a parameter for the module's variable of the same name, so none may have one.
    own = set(_DECLARED.findall(text))
    return _NAME.sub(lambda name: f"{_PREFIX}own_{name[0]}" if name[0] in own else name[0], text)


def _literal(value: int) -> str:
    return str(value) if value < 1 << 16 else f"0x{value:X}"


def _note_table(rows: Sequence[NoteRow]) -> str:
    lines = ["0x{:X}, 0x{:X}".format(*struct.unpack("<QQ", row)) for row in rows or [NoteRow()]]
    body = ",\n    ".join(lines)
    return f".global .align 16 .u64 {_PREFIX}notes[{2 * len(lines)}] = {{\n    {body}\n}};\n\n"


def _variable_table(variables: Sequence[tuple[str, int, int]]) -> str:
    """An array of `abi.ThreadEntry`, so that one loop searches it and a thread's own table."""
    rows = [
        f"generic({symbol}), {_literal((CONSTANTS['OBJECT'] | index) << 32 | size)}"
        for symbol, size, index in variables
    ] or ["0, 0"]
    body = ",\n    ".join(rows)
    return f".global .align 8 .u64 {_PREFIX}variables[{2 * len(rows)}] = {{\n    {body}\n}};\n\n"
