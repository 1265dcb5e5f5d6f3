"""A module's top-level statements, found without reading the functions' bodies."""

from __future__ import annotations

import re
from typing import NamedTuple

from cucatch.errors import InputError
from cucatch.frontends.ptx.reader import (
    COMMENTS,
    HEADER,
    MODULE_STATEMENT,
    TUNINGS,
    without_comments,
)
from cucatch.frontends.ptx.reader_constants import NAME, quoted
from cucatch.listing import Listing, Statement
from cucatch.ptx_heads import isa_version, read_target

_START = re.compile(r"\S")
_TO_BRACE = re.compile(r'(?:[^{}"]++|"(?:[^"\\\n]|\\.)*+"|")*+([{}])')
_DECLARED = re.compile(rf"(?<![.\w$%:])({NAME})")
_PREFIX = re.compile(r"(?:\s*+\.attribute\s*\([^;=]*\)|\s*+\.align\s+\w+|\s*+\.[\w:]+)*+")


class Item(NamedTuple):
    kind: str  # "entry", "func", "variable", "alias", "section", or "" for any other
    names: tuple[str, ...]  # that it declares
    linkage: str
    start: int
    head_end: int  # where its body or initialiser starts, or else `end`
    end: int
    tuning: str = ""  # a function's directives

    @property
    def has_body(self) -> bool:
        return self.head_end < self.end


class Outline:
    def __init__(self, text: str, name: str) -> None:
        self.text = without_comments(text)
        self.items: list[Item] = []
        self._name = name
        self.header = header = HEADER.search(self.text)
        self.header_end = at = header.end() if header else 0
        while found := _START.search(self.text, at):
            self.items.append(self._item(found.start()))
            at = self.items[-1].end

    def _item(self, start: int) -> Item:
        match = MODULE_STATEMENT.match(self.text, start)
        if not match:
            raise self._unreadable(start)
        end = match.end()
        if match["kind"]:
            head_end = end - (match["function"] == "{")
            end = self._body_end(head_end) if head_end < end else end
            names, linkage = (match["name"],), match["linkage"] or ""
            return Item(match["kind"], names, linkage, start, head_end, end, match["tuning"])
        if match["variable"]:
            return _variable(match[0], start)
        if match["alias"]:
            return Item("alias", (_DECLARED.findall(match[0])[0],), "", start, end, end)
        return Item("section" if match["section"] else "", (), "", start, end, end)

    def _body_end(self, start: int) -> int:
        depth, at = 0, start
        while brace := _TO_BRACE.match(self.text, at):
            depth, at = depth + (1 if brace[1] == "{" else -1), brace.end()
            if not depth:
                return at
        raise self._unreadable(start)

    def _unreadable(self, at: int) -> InputError:
        excerpt = quoted(self.text[at : at + 200].partition("\n")[0])
        return InputError(f"cannot read {excerpt}", self._name, self.text.count("\n", 0, at) + 1)


def read_listing(ptx: str, name: str) -> Listing:
    """For PTX that comes as text. The listing's text is the same, with its comments."""
    outline = _outline_in_place(ptx, name)
    if not outline.header:
        raise InputError("this is not PTX: it does not start with .version", name, 1)
    version, target = outline.header["version"], outline.header["target"] or ""
    return Listing(isa_version(version), read_target(target), _statements(ptx, outline))


def read_statements(text: str, name: str) -> tuple[Statement, ...]:
    """As `read_listing`, for a part of a module."""
    return _statements(text, _outline_in_place(text, name))


def _outline_in_place(text: str, name: str) -> Outline:
    """Its offsets hold for the text with its comments too."""

    def blank(found: re.Match[str]) -> str:
        is_string = found[0][0] == '"'
        return found[0] if is_string else "\n".join(" " * len(p) for p in found[0].split("\n"))

    return Outline(COMMENTS.sub(blank, text) if "//" in text or "/*" in text else text, name)


def _statements(text: str, outline: Outline) -> tuple[Statement, ...]:
    starts = [item.start for item in outline.items] + [len(text)]
    found = [Statement(text[: starts[0]])]
    for item, end in zip(outline.items, starts[1:], strict=True):
        split = item.head_end if item.has_body and item.kind != "variable" else end
        parts = text[item.start : split], text[split:end]
        name, directives = "".join(item.names[:1]), tuple(TUNINGS.findall(item.tuning))
        found.append(Statement(*parts, item.kind, name, item.linkage, directives))
    return tuple(found)


def _variable(text: str, start: int) -> Item:
    head = text.partition("=")[0]
    prefix = _PREFIX.match(head)
    assert prefix
    names = tuple(_DECLARED.findall(head, prefix.end()))
    linkage = next(
        (w[1:] for w in head.split() if w in (".extern", ".visible", ".weak", ".common")), ""
    )
    return Item("variable", names, linkage, start, start + len(head), start + len(text))
