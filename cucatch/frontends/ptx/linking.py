"""Joins the modules of a `cuobjdump -ptx` dump into one, in which each keeps its meaning."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from cucatch.dialects.locs import renumbered
from cucatch.errors import InputError
from cucatch.frontends.ptx.dumps import Section, section_of
from cucatch.frontends.ptx.reader import defines, read_module
from cucatch.frontends.ptx.syntax import (
    AddressOf,
    Directive,
    Function,
    Instruction,
    Module,
    Position,
    Variable,
)
from cucatch.ptx_heads import isa_version

Named = Variable | Function

# Group 1 is a name. Strings, modifiers, registers and opcodes are passed over.
_WORD = re.compile(
    r'"(?:[^"\\\n]|\\.)*"|^[ \t]*+(?:@\S+\s+)?(?:ret|exit|trap|brkpt|bra|call)(?=[\s;])'
    r"|[\w$%]*+\.[\w.:]*|%[\w$]*|([\w$]+)",
    re.MULTILINE,
)


def link(sections: Sequence[Section], name: str) -> Module:
    """Lines are those of the dump. A private name that is taken gets `$2`, `$3` and so on."""
    modules = [_read(section, section.ptx, name) for section in sections]
    if len(modules) == 1:
        return modules[0]
    pairs = list(zip(sections, modules, strict=True))
    taken = {i.name for s, module in pairs for i in _named(module) if _is_public(i, s)}
    for index, (section, module) in enumerate(pairs):
        public = {item.name for item in _named(module) if _is_public(item, section)}
        private = dict.fromkeys(item.name for item in _named(module) if item.name not in public)
        renamed = {old: new for old in private if (new := _unused(old, taken)) != old}
        if renamed:
            modules[index] = _read(section, _rename(section.ptx, renamed), name)
    files: dict[str, int] = {}
    if any(module.files for module in modules):
        for module in modules:
            _renumber_files(module, files)
    version = max((m.version for m in modules), key=isa_version)
    target = "sm_{}{}".format(*max((s.architecture, s.suffix) for s in sections))
    return Module(name, version, target, _items(modules), {n: file for file, n in files.items()})


def join(objects: Sequence[str], name: str) -> Module:
    """As `link`, for the PTX of relocatable objects."""
    return link([section_of(ptx) for ptx in objects], name)


def _read(section: Section, ptx: str, name: str) -> Module:
    module = read_module(ptx, name, first_line=section.line)
    if any("__cucatch" in item.name for item in _named(module)):
        message = "this was built by `cucatch nvcc`: use `cucatch run`, or dump a plain build"
        raise InputError(message, name, section.line)
    return module


def _named(module: Module) -> Iterator[Named]:
    return (item for item in module.items if not isinstance(item, Directive))


def _is_public(item: Named, section: Section) -> bool:
    """Whether its name means the same in every module."""
    if item.linkage == "extern":  # dynamic shared memory is declared so, with any type
        return not (isinstance(item, Variable) and item.space == "shared" and not item.size)
    is_kernel = isinstance(item, Function) and item.is_kernel  # the host's linker joins those
    return bool(item.linkage) and (section.relocatable or is_kernel)


def _unused(name: str, taken: set[str]) -> str:
    candidates = itertools.chain([name], (f"{name}${n}" for n in itertools.count(2)))
    new = next(candidate for candidate in candidates if candidate not in taken)
    taken.add(new)
    return new


def _rename(ptx: str, renamed: dict[str, str]) -> str:
    return _WORD.sub(lambda word: renamed.get(word[1], word[0]), ptx)


def _renumber_files(module: Module, files: dict[str, int]) -> None:
    """A module without line info gets the dump's lines, as it would if it were alone."""
    own = module.files or {0: module.name}
    numbers = {n: files.setdefault(file, len(files) + 1) for n, file in own.items()}

    @functools.cache
    def moved(position: Position) -> Position:
        caller = position.inlined_at and moved(position.inlined_at)
        return position._replace(file=numbers.get(position.file, 0), inlined_at=caller)

    def placed(instruction: Instruction) -> Instruction:
        position = instruction.position if module.files else Position(0, instruction.line, 0)
        return instruction._replace(position=position and moved(position))

    for item in module.items:
        if isinstance(item, Function) and item.body:
            item.body = [placed(s) if isinstance(s, Instruction) else s for s in item.body]
            item.text = renumbered(item.text, numbers)


def _items(modules: Sequence[Module]) -> list[Variable | Function | Directive]:
    """One of each name, declared before its uses. DWARF sections cannot be joined, and go."""
    named = [item for module in modules for item in _named(module)]
    chosen: dict[str, Named] = {}
    for item in named:
        if item.name not in chosen or _strength(item) > _strength(chosen[item.name]):
            chosen[item.name] = item
    declared = {item.name for item in named if not defines(item)}
    functions = [item for item in chosen.values() if isinstance(item, Function)]
    prototypes = [
        Function(f.name, f.is_kernel, f.linkage, f.params, f.results, [], None, line=f.line)
        if f.is_kernel
        else replace(f, body=None, variables=[], branch_targets={}, prototypes={})
        for f in functions
        if f.name in declared or not f.is_kernel
    ]
    variables = {name: item for name, item in chosen.items() if isinstance(item, Variable)}
    directives = dict.fromkeys(
        item
        for module in modules
        for item in module.items
        if isinstance(item, Directive) and not item.text.startswith(".section")
    )
    return [*prototypes, *_in_order(variables), *filter(defines, functions), *directives]


def _strength(item: Named) -> tuple[bool, bool]:
    return defines(item), item.linkage == "visible"


def _in_order(variables: dict[str, Variable]) -> Iterator[Variable]:
    """Each after those whose addresses it holds."""
    seen = set()
    pending = [(variable, False) for variable in reversed(variables.values())]
    while pending:
        variable, is_ready = pending.pop()
        if is_ready:
            yield variable
        elif variable.name not in seen:
            seen.add(variable.name)
            held = (value.name for value in variable.initial if isinstance(value, AddressOf))
            pending += [(variable, True), *((variables[n], False) for n in held if n in variables)]
