"""Writes docs/reference.md from the definitions of the dialects, traits and passes."""

import dataclasses
import inspect
import itertools
from collections.abc import Iterable
from pathlib import Path

from xdsl.ir import Dialect, TypeAttribute

from cucatch.cli.opt_arguments import ALL_PASSES, flag_of
from cucatch.dialects import traits
from cucatch.dialects.ptx import PTX
from cucatch.dialects.state import CUCATCH
from cucatch.frontends.mlir.kernels import KNOWN_OPS

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
INTRODUCTION = """\
# Dialect and pass reference

Generated from the definitions by `python tools/reference.py`. The syntax of every op is shown in
[tests/filecheck/dialects](../tests/filecheck/dialects)."""
TRAITS = (traits.AccessesMemory, traits.ComputesInteger, traits.HasEffect)
SHOWN_TRAITS = ("Pure", "IsTerminator", *(trait.__name__ for trait in TRAITS))


def description(item: object) -> str:
    return inspect.cleandoc(item.__doc__ or "")


def cell(item: object) -> str:
    return " ".join(description(item).split()).replace("|", "\\|")


def code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def table(header: tuple[str, ...], rows: list[tuple[str, ...]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def passes() -> list[str]:
    parts = ["## Passes", "In the default order. `xdsl-opt` knows each as `cucatch-NAME`."]
    for item in ALL_PASSES:
        parts += [f"### `{flag_of(item)}`", description(item)]
        if needed := getattr(item, "prerequisite", None):
            parts.append(f"Runs `{flag_of(needed)}` first, if that has not run.")
        if options := dataclasses.fields(item):
            defaults = (f"{option.name}={str(option.default).lower()}" for option in options)
            parts.append(f"Options, with their defaults: {code(defaults)}.")
    return parts


def dialect(definition: Dialect) -> list[str]:
    ops = []
    for op in definition.operations:
        kinds = {base.__name__ for trait in op.traits for base in type(trait).__mro__}
        ops.append((f"`{op.name}`", cell(op), ", ".join(t for t in SHOWN_TRAITS if t in kinds)))
    attributes = [
        (
            f"`{'!' if issubclass(item, TypeAttribute) else '#'}{item.name}`",
            cell(item),
            code(item.record._fields) if hasattr(item, "record") else "",
        )
        for item in definition.attributes
    ]
    return [
        f"## The `{definition.name}` dialect",
        description(inspect.getmodule(next(definition.operations))),
        table(("Op", "Meaning", "Traits"), ops),
        table(("Type or attribute", "Meaning", "Fields"), attributes),
    ]


def trait_section() -> list[str]:
    parts = ["## Traits", description(traits)]
    for trait, answer in zip(
        TRAITS, (traits.Access, traits.Arithmetic, traits.Effect), strict=True
    ):
        [method] = trait.__abstractmethods__
        parts += [f"### `{trait.__name__}`", description(trait)]
        parts.append(f"Its method `{method}(op)` answers with:")
        parts.append(f"```\n{inspect.getsource(answer)}```")
    return parts


def mlir_ops() -> list[str]:
    names = sorted(name.split(".", 1) for name in KNOWN_OPS)
    groups = itertools.groupby(names, key=lambda name: name[0])
    rows = [(f"`{prefix}`", code(name for _, name in group)) for prefix, group in groups]
    return ["## MLIR ops that are translated", table(("Dialect", "Ops"), rows)]


def page() -> str:
    parts = [
        INTRODUCTION,
        *passes(),
        *dialect(PTX),
        *dialect(CUCATCH),
        *trait_section(),
        *mlir_ops(),
    ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
