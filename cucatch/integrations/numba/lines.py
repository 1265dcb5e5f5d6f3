"""Numba's LLVM IR with line info, made beside the IR without it that Numba goes on to compile.

Numba's own `lineinfo` changes its cubins, and breaks some of its links.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from cucatch.blame import is_test
from cucatch.integrations.hooks import guarded, wrap
from cucatch.textio import verbatim_bytes

_PLACE, _LINE = "_cucatch_place", "_cucatch_line"  # attributes that we add to llvmlite's objects
# Linked modules must agree on what a mismatch of it means. NVIDIA's compilers say 1, and Numba 2.
_VERSION_FLAG = '!"Debug Info Version"'


def note_lines(debuginfo: ModuleType) -> None:
    """Without line info, Numba tells each line to a builder that ignores it."""
    ignoring = debuginfo.DummyDIBuilder
    own_folder = os.path.dirname(debuginfo.__file__ or "") + os.sep

    @wrap(ignoring, "__init__")
    def start(original: Any, self: Any, *args: Any, **kwargs: Any) -> None:
        original(self, *args, **kwargs)
        setattr(self, _PLACE, kwargs.get("filepath"))

    @wrap(ignoring, "mark_subprogram")
    def mark_subprogram(original: Any, self: Any, *args: Any, **kwargs: Any) -> None:
        original(self, *args, **kwargs)
        with guarded("numba.kernels"):
            file = getattr(self, _PLACE)
            # Its own functions count as their caller's line.
            if is_test(file) or not file.startswith(own_folder):
                place = (os.path.abspath(file), kwargs["qualname"], kwargs["line"])
                setattr(kwargs["function"], _PLACE, place)

    @wrap(ignoring, "mark_location")
    def mark_location(original: Any, self: Any, builder: Any, line: int) -> None:
        original(self, builder, line)
        if not hasattr(builder, _LINE):
            with guarded("numba.kernels"):
                _note_each_instruction(builder)
        setattr(builder, _LINE, line)


def _note_each_instruction(builder: Any) -> None:
    insert = builder._insert

    def noting_insert(instruction: Any) -> None:
        setattr(instruction, _LINE, getattr(builder, _LINE))
        insert(instruction)

    builder._insert = noting_insert


def with_lines(module: Any, text: str) -> str:
    """`text` is what llvmlite printed for `module`."""
    functions = [function for function in module.functions if hasattr(function, _PLACE)]
    if not functions or "!llvm.dbg.cu" in text:
        return text.replace(f"i32 2, {_VERSION_FLAG}", f"i32 1, {_VERSION_FLAG}")
    nodes = _Nodes(len(module.metadata))
    units = []
    for function in functions:
        path, name, line = getattr(function, _PLACE)
        directory, base = map(_quoted, os.path.split(path))
        file = nodes.add(f"!DIFile(filename: {base}, directory: {directory})")
        unit = nodes.add(
            f"distinct !DICompileUnit(language: DW_LANG_C_plus_plus, file: {file}, "
            "isOptimized: true, emissionKind: DebugDirectivesOnly)"
        )
        scope = nodes.add(
            f"distinct !DISubprogram(name: {_quoted(name)}, linkageName: {_quoted(function.name)}, "
            f"scope: {file}, file: {file}, line: {line}, "
            f"type: !DISubroutineType(types: !{{}}), isDefinition: true, unit: {unit})"
        )
        units.append(unit)
        plain = str(function)
        head = plain.partition("\n{\n")[0]
        body = "".join(_body(function, line, scope, nodes))
        text = text.replace(plain, f"{head} !dbg {scope}\n{{\n{body}}}\n")
    version = nodes.add(f"!{{i32 1, {_VERSION_FLAG}, i32 3}}")
    tables = [f"!llvm.dbg.cu = !{{{', '.join(units)}}}", f"!llvm.module.flags = !{{{version}}}"]
    return "\n".join([text, *tables, *nodes.lines()])


def _body(function: Any, line: int, scope: str, nodes: _Nodes) -> Iterator[str]:
    for block in function.blocks:
        yield f"{_quoted(block.name)}:\n"
        for instruction in block.instructions:
            line = getattr(instruction, _LINE, line)
            place = nodes.add(f"!DILocation(line: {line}, column: 1, scope: {scope})")
            yield f"  {str(instruction).rstrip()}, !dbg {place}\n"


def _quoted(text: str) -> str:
    plain = range(ord(" "), ord("~") + 1)
    data = verbatim_bytes(text)
    return (
        '"'
        + "".join(chr(b) if b in plain and b not in b'"\\' else f"\\{b:02x}" for b in data)
        + '"'
    )


class _Nodes:
    """Metadata, numbered on from a module's own."""

    def __init__(self, first: int) -> None:
        self._first = first
        self._names: dict[str, str] = {}

    def add(self, node: str) -> str:
        return self._names.setdefault(node, f"!{self._first + len(self._names)}")

    def lines(self) -> list[str]:
        return [f"{name} = {node}" for node, name in self._names.items()]
