"""Describes functions, records and enums from their signatures, docstrings and comments."""

import ast
import inspect
import itertools
import re
import textwrap
from collections.abc import Callable, Iterator
from enum import Enum
from typing import Any

from reference_pages.markdown import code, sentence, table


def description(item: object) -> str:
    return inspect.cleandoc(item.__doc__ or "")


def function(item: Callable[..., Any], name: str = "") -> list[str]:
    """Also a class, by its constructor."""
    declared = inspect.signature(item).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in declared if p.name != "self"]
    signature = str(inspect.Signature(bare)).replace("'", '"')
    return [f"#### `{name or item.__name__}{signature}`", description(item)]


def members(owner: type, prefix: str) -> Iterator[str]:
    """A class's public methods and properties."""
    for name, item in vars(owner).items():
        if isinstance(item, property) and name[0] != "_":
            yield from (f"#### `{prefix}.{name}`", description(item))
        elif inspect.isfunction(item) and name[0] != "_":
            yield from function(item, f"{prefix}.{name}")


def record(owner: type, *properties: str) -> str:
    """The fields of a dataclass or a named tuple, and some of its properties."""
    lines, definition = _parse(owner)
    rows = [
        (code(ast.unparse(node.target)), code(ast.unparse(node.annotation)), _comment(lines, node))
        for node in definition.body
        if isinstance(node, ast.AnnAssign)
    ]
    for name in properties:
        item = getattr(owner, name)
        rows.append((code(name), code(item.fget.__annotations__["return"]), description(item)))
    return table(("Field", "Type", "Meaning"), rows)


def enumeration(owner: type[Enum]) -> str:
    lines, definition = _parse(owner)
    nodes = [node for node in definition.body if isinstance(node, ast.Assign)]
    rows = [
        (code(member.value), code(f"{owner.__name__}.{member.name}"), _comment(lines, node))
        for member, node in zip(owner, nodes, strict=True)
    ]
    return table(("Printed", "In Python", "Meaning"), rows)


def keys(*builders: Callable[..., Any]) -> str:
    """The keys of the JSON object that these functions return, or build as `summary`."""
    rows = []
    for builder in builders:
        lines, definition = _parse(builder)
        nodes = list(ast.walk(definition))
        found = [node.value for node in nodes if isinstance(node, ast.Return | ast.Assign)]
        named = [key for node in found if isinstance(node, ast.Dict) for key in node.keys]
        named += [
            node.slice
            for node in nodes
            if isinstance(node, ast.Subscript)
            and isinstance(node.ctx, ast.Store)
            and ast.unparse(node.value) == "summary"
        ]
        named = sorted(filter(None, named), key=lambda key: key.lineno)
        rows += [(code(key.value), _comment(lines, key)) for key in named]
    return table(("Key", "Meaning"), rows)


def _parse(item: Any) -> tuple[list[str], Any]:
    source = textwrap.dedent(inspect.getsource(item))
    return source.splitlines(), ast.parse(source).body[0]


def _comment(lines: list[str], node: ast.stmt | ast.expr) -> str:
    """The comment at the end of the node's first line, or else the one above it."""
    if trailing := re.search(r"\S  # (.*)", lines[node.lineno - 1]):
        return sentence(trailing[1])
    before = (line.strip() for line in reversed(lines[: node.lineno - 1]))
    above = list(itertools.takewhile(lambda line: line.startswith("# "), before))
    return sentence(" ".join(line[2:] for line in reversed(above)))
