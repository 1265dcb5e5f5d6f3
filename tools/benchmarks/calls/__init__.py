"""The calls that tools/benchmark_calls.py times, in one module for each family.

A module's CALLS maps a name to `make(step)`, which makes the inputs on the device and returns the
call. The call returns an array or several. Each step from 0 to 10 has a slightly larger shape than
the last, and needs no other kernels. Its INEXACT names the calls that add in no fixed order.
"""

import ast
from collections.abc import Callable
from pathlib import Path
from typing import Any

Call = Callable[[], Any]
Make = Callable[[int], Call]

FAMILIES = ("cupy", "scipy", "numba", "inductor", "models", "liger", "thrust")


def adding_to(calls: dict[str, Make]) -> Callable[[Make], Make]:
    return lambda make: calls.setdefault(make.__name__, make)


def names_in(family: str) -> list[str]:
    """Read from the source, since importing a family takes seconds and needs its libraries."""
    source = Path(__file__).with_name(f"{family}_calls.py").read_text("utf-8")
    functions = (node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef))
    return [node.name for node in functions if "call" in map(ast.unparse, node.decorator_list)]
