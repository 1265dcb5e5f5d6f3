"""A module that is ready to assemble, but for the register limits that depend on how and where.

Those are set as fields here, so nothing has to search or edit its text. It needs no xDSL.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from cucatch.ptx_heads import Target


class Statement(NamedTuple):
    """One at module scope, with the blank space round it."""

    head: str  # all of it, unless it is a definition that may be given a limit
    body: str = ""
    kind: str = ""  # as in `outline.Item`
    name: str = ""
    linkage: str = ""
    directives: tuple[str, ...] = ()  # those in a function's head
    limit: str = ""  # one more directive, which is printed after them


class Listing(NamedTuple):
    version: tuple[int, ...]
    target: Target
    statements: tuple[Statement, ...]

    @property
    def text(self) -> str:
        return joined(self.statements)


def joined(statements: Iterable[Statement]) -> str:
    return "".join(
        part for s in statements for part in (s.head, s.limit and f"{s.limit}\n", s.body)
    )
