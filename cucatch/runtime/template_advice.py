"""Advice for a kernel template that has not been instantiated as the user asks for it."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from cucatch.runtime.declarations import split_arguments, without_noise
from cucatch.runtime.sources import Sources

_DEFINITION = r"\btemplate\s*<([^;{{}}]+?)>[\w\s]*\b__global__\b[\w\s]*\b{}\s*\(([^;{{}}]*)\)\s*\{{"
_INCLUDE = re.compile(r'#\s*include\s*"([^"\n]+)"')
_TYPE_PARAMETER = re.compile(r"(?:typename|class)\b")
_INTEGER_PARAMETER = re.compile(r"\b(?:auto|unsigned|short|int|long|size_t|u?int\d+_t)\b")
_TYPE_NAME = re.compile(r"(?:\b(?:cuda::)?std::)?\b(\w+)(?=\s*[,>*])")
# As the demangler spells them. A 64-bit integer is a `long` or a `long long`, by the compiler.
_ALIASES = {
    "half": "__half",
    "half2": "__half2",
    "nv_bfloat16": "__nv_bfloat16",
    "nv_bfloat162": "__nv_bfloat162",
    "cuComplex": "float2",
    "cuFloatComplex": "float2",
    "cuDoubleComplex": "double2",
    "unsigned": "unsigned int",
    "size_t": "unsigned long",
    "int8_t": "signed char",
    "uint8_t": "unsigned char",
    "int16_t": "short",
    "uint16_t": "unsigned short",
    "int32_t": "int",
    "uint32_t": "unsigned int",
    "int64_t": "{long}",
    "uint64_t": "unsigned {long}",
}


class Instance(NamedTuple):
    name: str  # with every template argument
    parameters: str = "PARAMETER TYPES"
    is_example: bool = True  # some of the arguments are made up
    is_written: bool = False  # the source already instantiates it in these words

    @property
    def advice(self) -> str:
        return (
            "a template is compiled only where it is instantiated, so add "
            f"{'a line like this' if self.is_example else 'this line'} after its definition:\n"
            f"  template __global__ void {self.name}({self.parameters});"
        )


def without_aliases(name: str) -> list[str]:
    """What the compiler may call an instance that is named like `k<uint8_t>`."""
    function, bracket, arguments = name.partition("<")
    spelled = _TYPE_NAME.sub(lambda found: _ALIASES.get(found[1], found[0]), arguments)
    return [function + bracket + spelled.replace("{long}", n) for n in ("long", "long long")]


def instance_for(name: str, source: str, file: str) -> Instance | None:
    """None unless `source`, or a header beside its `file`, defines the template `name`."""
    function, _, given = name.removeprefix("void ").partition("(")[0].strip().partition("<")
    function = function.strip()
    pattern = _DEFINITION.format(re.escape(function.rpartition("::")[2]))
    headers = (os.path.join(os.path.dirname(file), header) for header in _INCLUDE.findall(source))
    texts = (source, *map(Sources().text, headers))
    text = "\n".join(map(without_noise, texts))
    found = re.search(pattern, text) if function else None
    if found is None:
        return None
    if "..." in found[1]:
        return Instance(f"{function}<{given or 'ARGUMENTS>'}")
    arguments, is_example = split_arguments(given.removesuffix(">")), False
    meanings: dict[str, str] = {}
    for position, formal in enumerate(split_arguments(found[1])):
        declaration, _, default = map(str.strip, formal.partition("="))
        if position == len(arguments):
            is_example |= not default
            arguments.append(_substitute(default, meanings) or _example(declaration))
        if named := re.search(r"\s(\w+)$", declaration):
            meanings[named[1]] = arguments[position]
    parameters = (p.partition("=")[0] for p in split_arguments(_substitute(found[2], meanings)))
    listed = ", ".join(" ".join(parameter.split()) for parameter in parameters)
    instance = f"{function}<{', '.join(arguments)}>"
    return Instance(instance, listed, is_example, _is_written(instance, text))


def _is_written(instance: str, source: str) -> bool:
    function, _, arguments = instance.replace(" ", "").partition("<")
    own = re.escape(f"{function.rpartition('::')[2]}<{arguments}")
    return bool(re.search(rf"(?:void|::){own}\(|(?<!\w){own}<<<", "".join(source.split())))


def _example(declaration: str) -> str:
    if _TYPE_PARAMETER.match(declaration):
        return "float"
    if _INTEGER_PARAMETER.search(declaration):
        return "32"
    words = re.findall(r"\w+", declaration) or ["ARGUMENT"]
    return "true" if "bool" in words else words[-1]  # no value can be guessed for an enum


def _substitute(text: str, meanings: dict[str, str]) -> str:
    def meaning(word: re.Match[str]) -> str:
        qualifier, value = word[1] or "", meanings.get(word[2], word[2])
        # `const T` of a pointer is a constant pointer.
        return f"{value} const" if qualifier and value.endswith("*") else qualifier + value

    return re.sub(r"(\bconst\s+)?(\w+)", meaning, text)
