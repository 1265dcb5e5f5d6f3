"""Cuts one kernel out of a program's PTX, with all that it may call. Lines keep their numbers."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from cucatch import gaps, signatures
from cucatch.errors import CucatchError
from cucatch.frontends.ptx.outline import Item, Outline
from cucatch.frontends.ptx.words import WORD, words_in
from cucatch.links import OF_A_LIBRARY

# What compilers make for strings and tables. Nothing writes them, and their names repeat in a link.
COMPILER_CONSTANT = re.compile(r"\$str|__unnamed|__cudart_|__const[_$.]")

_MOVED = re.compile(r"mov(?<!\wmov)\.[bus](?:32|64)\s+[\w$%]+\s*,\s*([A-Za-z_$][\w$]*)")
_CALL = re.compile(r"call(?:targets)?\b[^;]*")
_INDIRECT = re.compile(r"\.call(?:prototype|targets)\b")
_FLOAT_ARITHMETIC = re.compile(r"(?<![\w.])(?!ld|st\.|mov|selp)[a-z][\w.]*\.b?f\d+(?:x2)?(?=\s)")
_VTABLE = re.compile(r"\.u64 _ZTV[\w$]+\[\d+\] = \{([^}]*)\}")
_MODULE_WIDE = re.compile(r"\.(?:global|const)\b")
_EMPTY_OBJECT = re.compile(rf"\b{OF_A_LIBRARY}[\w$]*(?:\[[1-8]\])?\s*;?$")


class Place(NamedTuple):
    module: int
    item: Item


class Slice(NamedTuple):
    modules: list[str]
    targets: list[str]  # the functions that its calls through pointers may reach
    foreign: set[str]  # the functions that it calls in another module than the caller's
    names_kernels: bool  # as one does that launches them
    slots: dict[str, set[int]]  # for each target that only vtables name, where its calls look


class Program:
    """One module, or the several of a link."""

    def __init__(self, modules: Sequence[str], name: str) -> None:
        self.name = name
        stated = (item for text in modules for item in signatures.comments_in(text, name).items())
        self.notes = "".join(signatures.comment(*item) for item in stated)
        self._outlines = [Outline(text, name) for text in modules]
        self._own: list[defaultdict[str, list[Place]]] = [defaultdict(list) for _ in modules]
        self._public: defaultdict[str, list[Place]] = defaultdict(list)
        for place in self._places():
            for declared in place.item.names:
                self._own[place.module][declared].append(place)
                if place.item.linkage:
                    self._public[declared].append(place)

    @cached_property
    def repeats_constants(self) -> bool:
        """Whether two modules have a `COMPILER_CONSTANT` of one name. The driver finds only one."""
        names = [name for own in self._own for name in own if COMPILER_CONSTANT.match(name)]
        return len(set(names)) < len(names)

    def slice(self, kernel: str) -> Slice:
        named = (place for own in self._own for place in own.get(kernel, ()))
        entries = [place for place in named if place.item.kind == "entry" and place.item.has_body]
        if not entries:
            raise CucatchError(gaps.KERNEL_WITHOUT_PTX)
        if entries[1:] and not all(place.item.linkage for place in entries):
            raise CucatchError(gaps.RIVAL_KERNELS)
        # A pointer from memory may lead to any variable of the program's.
        variables = self._variables
        roots = [entries[0], *filter(self._needs_initialiser, variables)]
        whole, heads, foreign = self._needed_by(roots)
        targets, slots = [], {}
        if any(_INDIRECT.search(self._text(place)) for place in whole):
            whole, heads, foreign = self._needed_by([*roots, *self._addresses_taken])
            targets = [place.item.names[0] for place in self._addresses_taken]
            slots = self._virtual_slots
            private = [p.item.names[0] for p in self._addresses_taken if not p.item.linkage]
            if len(set(private)) < len(private):
                raise CucatchError(gaps.RIVAL_FUNCTIONS)
        self._refuse_rival_definitions(whole)
        texts = [self._cut(n, whole, heads.union(variables)) for n in range(len(self._outlines))]
        bodies = (self._text(place)[place.item.head_end - place.item.start :] for place in whole)
        moved = {word for body in bodies for word in _MOVED.findall(body)}
        names_kernels = any(p.item.kind == "entry" and p.item.names[0] in moved for p in whole)
        return Slice(texts, list(dict.fromkeys(targets)), foreign, names_kernels, slots)

    def _places(self) -> Iterator[Place]:
        return (
            Place(n, item) for n, outline in enumerate(self._outlines) for item in outline.items
        )

    def _text(self, place: Place) -> str:
        return self._outlines[place.module].text[place.item.start : place.item.end]

    def _head(self, place: Place) -> str:
        return self._outlines[place.module].text[place.item.start : place.item.head_end]

    def _meaning(self, name: str, module: int) -> list[Place]:
        own = self._own[module].get(name, [])
        return [*own, *self._public[name]] if any(place.item.linkage for place in own) else own

    def _needed_by(self, roots: Iterable[Place]) -> tuple[set[Place], set[Place], set[str]]:
        """What is needed whole, what only has to be declared, and `Slice.foreign`."""
        whole = set(pending := list(roots))
        heads, foreign = set[Place](), set[str]()
        while pending:
            place = pending.pop()
            text = self._text(place)
            called = set(WORD.findall(" ".join(_CALL.findall(text))))
            for word in words_in(text):
                for named in self._meaning(word, place.module):
                    if named.module != place.module and word in called:
                        foreign.add(word)
                    is_called = word in called or place.item.kind == "alias"
                    if not self._is_needed_whole(named, is_called):
                        heads.add(named)
                    elif named not in whole:
                        whole.add(named)
                        pending.append(named)
        return whole, heads, foreign

    def _refuse_rival_definitions(self, whole: Collection[Place]) -> None:
        """Files with other flags, such as fast math, may each define one template or inline
        function. nvlink keeps the one with the fewest registers, which the PTX does not show."""
        weak = {p.item.names[0] for p in whole if p.item.linkage == "weak"}
        for name in sorted(weak) if self._outlines[1:] else ():
            rivals = [place for place in self._public[name] if place.item.has_body]
            if rivals[1:] and all(place.item.linkage == "weak" for place in rivals):
                kinds = {frozenset(_FLOAT_ARITHMETIC.findall(self._text(p))) for p in rivals}
                if len(kinds) > 1:
                    raise CucatchError(gaps.RIVAL_ARITHMETIC.format(name))

    def _is_needed_whole(self, place: Place, is_called: bool) -> bool:
        if place.item.kind == "variable":
            return self._needs_initialiser(place) or bool(
                COMPILER_CONSTANT.match(place.item.names[0])
            )
        return is_called or place.item.kind != "func"

    def _needs_initialiser(self, variable: Place) -> bool:
        """A twin uses the original's variables, so only where that gives a size, or more names."""
        item, text = variable.item, self._outlines[variable.module].text
        after = max(text.rfind("}", item.head_end, item.end), item.head_end)
        return item.has_body and ("[]" in self._head(variable) or "," in text[after : item.end])

    def _may_be_pointed_to(self, place: Place) -> bool:
        if place.item.kind != "variable" or any("__cucatch" in name for name in place.item.names):
            return False
        head = self._head(place)
        return bool(_MODULE_WIDE.search(head)) and not _EMPTY_OBJECT.search(head)

    @cached_property
    def _variables(self) -> list[Place]:
        return list(filter(self._may_be_pointed_to, self._places()))

    @cached_property
    def _takers(self) -> dict[Place, list[str]]:
        """The names whose address each variable or function may take."""
        return {
            place: (WORD if place.item.kind == "variable" else _MOVED).findall(self._text(place))
            for place in self._places()
            if place.item.has_body and "__cucatch" not in place.item.names[0]
        }

    @cached_property
    def _virtual_slots(self) -> dict[str, set[int]]:
        """An object points to just behind a null in its vtable, but an unused slot is null too."""
        slots: defaultdict[str, set[int]] = defaultdict(set)
        elsewhere: set[str] = set()
        for place, words in self._takers.items():
            if not (vtable := _VTABLE.search(self._text(place))):
                elsewhere.update(words)
                continue
            entries = [entry.strip() for entry in vtable[1].split(",")]
            nulls = [at for at, entry in enumerate(entries) if at and entry == "0"]
            for at, entry in enumerate(entries):
                slots[entry].update(8 * (at - null - 1) for null in nulls if null < at)
        return {name: offsets for name, offsets in slots.items() if name not in elsewhere}

    @cached_property
    def _addresses_taken(self) -> list[Place]:
        found = {}
        for place, words in self._takers.items():
            for word in dict.fromkeys(words):
                for named in self._meaning(word, place.module):
                    if named.item.kind == "alias" or (
                        named.item.kind == "func" and named.item.has_body
                    ):
                        found[named] = True
        return list(found)

    def _cut(self, index: int, whole: set[Place], heads: set[Place]) -> str:
        outline = self._outlines[index]
        parts, done = [outline.text[: outline.header_end]], outline.header_end
        for item in outline.items:
            place = Place(index, item)
            if place in whole or not item.kind or (place in heads and not item.has_body):
                end, closing = item.end, ""
            elif place in heads:
                end, closing = item.head_end, ";"
            else:
                continue
            parts += ["\n" * outline.text.count("\n", done, item.start) or " "]
            parts += [outline.text[item.start : end], closing]
            done = end
        return "".join([*parts, "\n"])
