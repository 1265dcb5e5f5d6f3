"""Passes, dialects and traits"""

import dataclasses
import inspect
from collections.abc import Iterable, Iterator

from xdsl.ir import Attribute, Dialect, Operation, TypeAttribute
from xdsl.irdl import IRDLOperation, OptionalDef, VariadicDef

from cucatch.cli.opt_arguments import ALL_PASSES, flag_of
from cucatch.dialects import traits
from cucatch.dialects.ptx import PTX
from cucatch.dialects.state import CUCATCH
from cucatch.dialects.templates import Template
from cucatch.manifest import Status
from reference_pages.definitions import description, enumeration
from reference_pages.markdown import bullets, code, table

_ANSWERS = {
    traits.AccessesMemory: traits.Access,
    traits.ComputesInteger: traits.Arithmetic,
    traits.HasEffect: traits.Effect,
}
_SHOWN_TRAITS = ("Pure", "IsTerminator", *(trait.__name__ for trait in _ANSWERS))


def parts() -> Iterator[str]:
    yield "[tests/filecheck/dialects](../../tests/filecheck/dialects) shows the syntax of every op."
    yield (
        "*Metadata* is an object's bounds and whether it is live. A *site* is one access,\n"
        "lookup or call of the input. OOBCHECK, TAGCHECK, SAFETYCHECK and READMETADATA are the\n"
        "cuCatch paper's names for ops of [the `cucatch` dialect](#the-cucatch-dialect). The\n"
        "manual defines [the other terms](../terms.md)."
    )
    yield from _passes()
    yield from ("## Status", description(Status), enumeration(Status))
    yield from _dialect(PTX)
    yield from ("An instruction's `text.data` is a `Template`:", description(Template))
    yield from _dialect(CUCATCH)
    yield from _traits()


def _passes() -> Iterator[str]:
    yield from ("## Passes", "In the default order. `xdsl-opt` knows each as `cucatch-NAME`.")
    for item in ALL_PASSES:
        yield from (f"### `{flag_of(item)}`", description(item))
        facts = [f"Its class is `{item.__module__}.{item.__name__}`."]
        if needed := getattr(item, "prerequisite", None):
            facts.append(f"It runs `{flag_of(needed)}` first, if that has not run.")
        if options := dataclasses.fields(item):
            defaults = (f"{option.name}={str(option.default).lower()}" for option in options)
            facts.append(f"Options, with their defaults: {code(*defaults)}.")
        yield "\n".join(facts)


def _dialect(definition: Dialect) -> Iterator[str]:
    ops = list(definition.operations)
    home = inspect.getmodule(ops[0])
    yield from (f"## The `{definition.name}` dialect", description(home))
    yield f"Import its classes from `{home.__name__}`. `?` marks an optional operand."
    yield table(("Op", "Class", "Meaning", "Operands", "Properties", "Traits"), map(_op, ops))
    yield _details(ops)
    bases = {base: None for op in ops for base in op.__mro__[1:] if inspect.getmodule(base) is home}
    yield table(
        ("Base class", "Meaning", "Of"),
        [
            (code(base.__name__), description(base), code(*_derived(base, ops)))
            for base in bases
            if base.__doc__ and base.__name__[0] != "_" and len(_derived(base, ops)) < len(ops)
        ],
    )
    yield table(
        ("Type or attribute", "Class", "Meaning", "Fields"),
        [
            (
                code(_name(item)),
                code(item.__name__),
                _summary(item),
                code(*item.record._fields) if hasattr(item, "record") else "",
            )
            for item in definition.attributes
        ],
    )
    yield _details(definition.attributes)


def _name(item: type[Operation | Attribute]) -> str:
    if issubclass(item, Operation):
        return item.name
    return ("!" if issubclass(item, TypeAttribute) else "#") + item.name


def _summary(item: type) -> str:
    return description(item).partition("\n\n")[0]


def _details(items: Iterable[type[Operation | Attribute]]) -> str:
    """The docstrings' later paragraphs, which would not fit in a table."""
    rests = {_name(item): description(item).partition("\n\n")[2] for item in items}
    return bullets(f"{code(name)}: {rest}" for name, rest in rests.items() if rest)


def _derived(base: type, ops: list[type[IRDLOperation]]) -> list[str]:
    return [op.__name__ for op in ops if issubclass(op, base)]


def _op(op: type[IRDLOperation]) -> tuple[str, ...]:
    definition = op.get_irdl_definition()
    operands = [
        name + ("?" if isinstance(item, OptionalDef) else "..." * isinstance(item, VariadicDef))
        for name, item in definition.operands
    ]
    kinds = {base.__name__ for trait in op.traits for base in type(trait).__mro__}
    return (
        *(code(op.name), code(op.__name__), _summary(op)),
        *(code(*operands), code(*definition.properties)),
        ", ".join(trait for trait in _SHOWN_TRAITS if trait in kinds),
    )


def _traits() -> Iterator[str]:
    yield from ("## Traits", description(traits))
    for trait, answer in _ANSWERS.items():
        [method] = trait.__abstractmethods__
        yield from (f"### `{trait.__name__}`", description(trait))
        yield f"Its method `{method}(op)` answers with:"
        yield f"```\n{inspect.getsource(answer)}```"
