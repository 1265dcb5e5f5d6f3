"""Advice for a kernel template that has not been instantiated as the user asks for it."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from cucatch.runtime.declarations import split_list, without_noise
from cucatch.runtime.sources import Sources

_DEFINITION = r"\btemplate\s*<([^;{{}}]+?)>[\w\s]*\b__global__\b[\w\s]*\b{}\s*\(([^;{{}}]*)\)\s*\{{"
_INCLUDE = re.compile(r'#\s*include\s*"([^"\n]+)"')
_TYPE_PARAMETER = re.compile(r"(?:typename|class)\b")


class Instance(NamedTuple):
    name: str  # with every template argument
    parameters: str = "PARAMETER TYPES"
    is_example: bool = True  # some of the arguments are made up

    @property
    def advice(self) -> str:
        return (
            "a template is compiled only where it is instantiated, so add "
            f"{'a line like this' if self.is_example else 'this line'} after its definition:\n"
            f"  template __global__ void {self.name}({self.parameters});"
        )


def instance_for(name: str, source: str, file: str) -> Instance | None:
    """None unless `source`, or a header beside its `file`, defines the template `name`."""
    function, _, given = name.removeprefix("void ").partition("(")[0].strip().partition("<")
    function = function.strip()
    pattern = _DEFINITION.format(re.escape(function.rpartition("::")[2]))
    headers = (os.path.join(os.path.dirname(file), header) for header in _INCLUDE.findall(source))
    texts = (source, *map(Sources().text, headers))
    found = re.search(pattern, "".join(map(without_noise, texts))) if function else None
    if found is None:
        return None
    if "..." in found[1]:
        return Instance(f"{function}<{given or 'ARGUMENTS>'}")
    arguments, is_example = split_list(given.removesuffix(">")), False
    meanings: dict[str, str] = {}
    for position, formal in enumerate(split_list(found[1])):
        declaration, _, default = map(str.strip, formal.partition("="))
        if position == len(arguments):
            is_example |= not default
            arguments.append(_substitute(default, meanings) or _example(declaration))
        if named := re.search(r"\s(\w+)$", declaration):
            meanings[named[1]] = arguments[position]
    parameters = (p.partition("=")[0] for p in split_list(_substitute(found[2], meanings)))
    listed = ", ".join(" ".join(parameter.split()) for parameter in parameters)
    return Instance(f"{function}<{', '.join(arguments)}>", listed, is_example)


def _example(declaration: str) -> str:
    if _TYPE_PARAMETER.match(declaration):
        return "float"
    return "true" if declaration.startswith("bool") else "32"


def _substitute(text: str, meanings: dict[str, str]) -> str:
    return re.sub(r"\w+", lambda word: meanings.get(word[0], word[0]), text)
