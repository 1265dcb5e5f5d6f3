"""The names of kernels' arguments, read from CUDA source text without a compiler."""

from __future__ import annotations

import re
from collections.abc import Iterator

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_ATTRIBUTE = re.compile(r"__(?:launch_bounds|cluster_dims|maxnreg)__\s*\([^()]*\)")
_KERNEL = re.compile(r"\b__global__\b[^(){};]*?(\w+)\s*\(([^(){};]*)\)\s*\{")
_TEMPLATE_ARGUMENTS = re.compile(r"<[^<>]*>")
_NAME = re.compile(r"\w[\s*&]+([A-Za-z_]\w*)\s*(?:\[[^]]*\]\s*)*(?:=.*)?$", re.DOTALL)
_TYPE_WORDS = frozenset(("const", "__restrict__", "char", "short", "int", "long", "double"))
_ENTRY = re.compile(r"\.entry\s+([\w$]+)\s*\(([^)]*)\)")


def argument_names(source: str, ptx: str) -> dict[str, list[str]]:
    """By mangled name. A kernel is left out unless just one reading of the source fits it."""
    declared = list(_declarations(source))
    found = {}
    for kernel, parameters in _ENTRY.findall(ptx):
        fitting = {
            names
            for function, names in declared
            if (function == kernel or f"{len(function)}{function}" in kernel)
            and len(names) == parameters.count(".param")
        }
        if len(fitting) == 1:
            found[kernel] = list(fitting.pop())
    return found


def _declarations(source: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    for function, parameters in _KERNEL.findall(_ATTRIBUTE.sub(" ", _COMMENT.sub(" ", source))):
        while _TEMPLATE_ARGUMENTS.search(parameters):
            parameters = _TEMPLATE_ARGUMENTS.sub(" ", parameters)
        yield function, tuple(_name(parameter) for parameter in parameters.split(","))


def _name(parameter: str) -> str:
    match = _NAME.search(parameter)
    return match[1] if match and match[1] not in _TYPE_WORDS else ""
