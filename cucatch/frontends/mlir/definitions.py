"""Finds the functions and globals in MLIR text, without parsing it.

Only a dialect's own parser knows where one of its ops ends. So host code of any dialect is skipped
by starting to parse at each kernel, and at whatever that refers to.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field

# A comment, a string, a brace, or a word together with its sigil.
_TOKEN = re.compile(r'//[^\n]*|"(?:[^"\\\n]|\\.)*"|[{}]|[%@#!^]?[\w$.]+(?:-[\w$.]+)*|@')
_DEFINING = ("module", "builtin.module", "gpu.module", "gpu.func", "func.func", "memref.global")


@dataclass(eq=False)
class Definition:
    op: str
    start: int
    scope: Scope
    name: str | None = None


@dataclass(eq=False)
class Scope:
    """A pair of braces, or the whole text."""

    outer: Scope | None = None
    owner: Definition | None = None  # the last one that started before it, beside it
    definitions: list[Definition] = field(default_factory=list)


class Outline:
    def __init__(self, text: str) -> None:
        self.definitions: list[Definition] = []
        self.words: dict[str, int] = {}  # where each first stands, quoted or not
        scope, previous = Scope(), ""
        for match in _TOKEN.finditer(text):
            token, word = match[0], match[0].strip('"')
            last = scope.definitions[-1] if scope.definitions else None
            if token.startswith("//"):
                continue
            if token == "{":
                scope = Scope(scope, last)
            elif token == "}":
                scope = scope.outer or scope
            elif previous == "sym_name":  # the generic form
                _name(scope.owner, word)
            elif token[0] == "@" or previous == "@":
                _name(last, word.removeprefix("@"))
            elif word in _DEFINING and (word == token or text.startswith("(", match.end())):
                scope.definitions.append(Definition(word, match.start(), scope))
                self.definitions.append(scope.definitions[-1])
            self.words.setdefault(word, match.start())
            previous = token

    def named(self, name: str, user: Definition) -> list[Definition]:
        """The nearest definition of a function or a global, looking outwards; else every one."""
        found = [d for d in self.definitions if d.name == name and not d.op.endswith("module")]
        scope: Scope | None = user.scope
        while scope is not None:
            if near := [definition for definition in found if definition.scope is scope]:
                return near
            scope = scope.outer
        return found


def _name(definition: Definition | None, name: str) -> None:
    if definition is not None and definition.name is None and name:
        definition.name = name
