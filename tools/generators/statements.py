"""Writes a random kernel body twice: as C++, and as Python that only traces its accesses.

Threads never race in a way that shows, so the output is exact. That comes from each array's role:
"read" arrays do not change, "store" arrays get one value from everyone, "atomic" arrays are only
added to, and "private" arrays belong to one thread.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from random import Random

INDEX_TABLE_SIZE = 16
MAX_DEPTH = 3
THREAD_IDS = "t, b, g, n, m, bug"


@dataclass
class Text:
    """A function in both languages. `@N@` in the C++ stands for the index of access N."""

    cuda: list[str] = field(default_factory=list)
    python: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Scope:
    text: Text
    integers: tuple[str, ...]
    uniform_integers: tuple[str, ...]  # the same in all threads of a block
    pointers: tuple[tuple[str, str], ...]  # name and role
    movable: tuple[tuple[str, str], ...] = ()  # those that may be assigned to
    depth: int = 0
    uniform: bool = False  # the whole block gets here together, so a barrier is allowed
    loop: str = ""  # "uniform" or "divergent"
    leave: str = ""  # the statement that returns early, if that is allowed
    in_kernel: bool = True

    def emit(self, cuda: str, python: str = "pass") -> None:
        self.text.cuda.append("  " * (self.depth + 1) + cuda)
        self.text.python.append("    " * (self.depth + 1) + python)


class Writer:
    def __init__(self, random: Random, prefix: str, element: str) -> None:
        self.random = random
        self.prefix = prefix  # keeps module-level names apart from other kernels'
        self.element = element
        self.indices: list[str] = []  # by access
        self.functions: list[Text] = []
        self.pointer_table: tuple[str, ...] = ()  # the "read" arrays that `rows` points to
        self._names = 0

    def block(self, scope: Scope, statements: int) -> None:
        kinds: list[Callable[[Scope], Scope | None]] = [self.access] * 6
        kinds += [self.select, self.load_index, self.load_pointer, self.move_pointer]
        kinds += [self.jump, self.synchronise]
        if scope.depth < MAX_DEPTH:
            kinds += [self.loop] * (4 - scope.depth) + [self.branch] * 2
        if scope.in_kernel or (scope.depth == 0 and len(self.functions) < 3):
            kinds += [self.call]
        for _ in range(statements):
            scope = self.random.choice(kinds)(scope) or scope
        self.access(scope)

    def access(self, scope: Scope) -> None:
        name, role = self.random.choice(scope.pointers)
        site, index = len(self.indices), self.index(scope.integers)
        self.indices.append(index)
        place = f"{name}[@{site}@]"
        read = f"sum = sum * 31 + {place};"
        statement = {
            "read": read,
            "store": f"{place} = n + 1;",
            "atomic": f"atomicAdd(&{place}, ({self.element})t + 1);",
            "private": self.random.choice([read, f"{place} = sum + t;", f"{place} += g + 1;"]),
        }[role]
        scope.emit(statement, f"touch({site}, {name}, {index})")

    def index(self, integers: tuple[str, ...]) -> str:
        r = self.random
        recent = r.choice(integers[-2:])
        terms = [recent, *r.sample(integers, r.randint(0, 2))]
        text = " + ".join(f"{r.choice([1, 1, 1, 2, 3, 4, -1, -2])} * {term}" for term in terms)
        shapes = [
            f"DIV({text}, {r.randint(2, 5)})",
            f"MOD({text}, {r.randint(2, 9)})",
            f"(({text}) & {r.choice([3, 7, 6, 15])})",
            f"(({text}) ^ {r.randint(1, 3)})",
            f"(({text}) >> 1)",
            f"min({text}, m)",
            f"max({text}, 0)",
            f"{recent} * n + {r.choice(integers)}",
            f"PICK({self.condition(integers)}, {text}, {recent})",
        ]
        return r.choice(shapes) if r.random() < 0.35 else text

    def condition(self, integers: tuple[str, ...]) -> str:
        r = self.random
        left, right = r.choice(integers[-2:] + integers), r.choice(integers)
        return r.choice(
            [
                f"{left} < {right} + {r.randint(0, 9)}",
                f"{left} >= {r.randint(1, 6)}",
                f"({left} & {r.randint(1, 3)}) != 0",
                f"{left} + {right} == {r.randint(1, 8)}",
                f"AND({left} > 0, {right} < {r.randint(2, 40)})",
                f"U32({left} - 2) < {r.randint(1, 30)}",
            ]
        )

    def loop(self, scope: Scope) -> None:
        r, i = self.random, self._name("i")
        uniform = scope.uniform and r.random() < 0.6
        integers = scope.uniform_integers if uniform else scope.integers
        start = r.choice(["0", "0", "1", f"({r.choice(integers)} & 3)"])
        end = r.choice(["n", "m", "n + 2", str(r.randint(2, 5)), f"({r.choice(integers)} & 7)"])
        step = r.choice([1, 1, 1, 2, 3])
        header, values = r.choice(
            [
                (f"{i} = {start}; {i} < {end}; {i} += {step}", f"{start}, {end}, {step}"),
                (f"{i} = {start}; {i} <= {end}; {i} += {step}", f"{start}, {end} + 1, {step}"),
                (f"{i} = {end}; {i} > {start}; {i} -= {step}", f"{end}, {start}, -{step}"),
                (f"{i} = 0; {i} != {end}; ++{i}", end),
            ]
        )
        if not uniform and r.random() < 0.2:
            header, values = f"{i} = t; {i} < 20 * n; {i} += blockDim.x", "t, 20 * n, THREADS"
        if unroll := r.choice([0, 1, 1, 2]):
            scope.emit(f"#pragma unroll {unroll}")
        scope.emit(f"for (int {header}) {{", f"for {i} in range({values}):")
        inner = replace(
            scope,
            integers=(*scope.integers, i),
            uniform_integers=scope.uniform_integers + (i,) * uniform,
            uniform=uniform,
            loop="uniform" if uniform else "divergent",
        )
        self._nested(inner)
        scope.emit("}")

    def branch(self, scope: Scope) -> None:
        uniform = scope.uniform and self.random.random() < 0.3
        condition = self.condition(scope.uniform_integers if uniform else scope.integers)
        scope.emit(f"if ({condition}) {{", f"if {condition}:")
        self._nested(replace(scope, uniform=uniform))
        if self.random.random() < 0.4:
            scope.emit("} else {", "else:")
            self._nested(replace(scope, uniform=uniform))
        scope.emit("}")

    def jump(self, scope: Scope) -> None:
        choices = [(scope.leave, "return")] if scope.leave else []
        if scope.loop == "divergent" or (scope.loop and scope.uniform):
            choices += [("break;", "break"), ("continue;", "continue")]
        if choices:
            cuda, python = self.random.choice(choices)
            integers = scope.uniform_integers if scope.loop == "uniform" else scope.integers
            condition = self.condition(integers)
            scope.emit(f"if ({condition}) {cuda}", f"if {condition}: {python}")

    def synchronise(self, scope: Scope) -> None:
        if scope.uniform:
            shuffle = f"sum += __shfl_xor_sync(~0u, sum, {self.random.randint(1, 31)});"
            scope.emit(self.random.choice(["__syncthreads();", shuffle]))

    def select(self, scope: Scope) -> Scope:
        first, role = self.random.choice(scope.pointers)
        # A private array can stand in for any but an atomic one: local memory has no atomics.
        roles = (role,) if role == "atomic" else (role, "private")
        second = self.random.choice([name for name, other in scope.pointers if other in roles])
        condition, offset = self.condition(scope.integers), self.random.randint(0, 3)
        cuda = f"{condition} ? {first} + {offset} : {second}"
        return self._pointer(scope, role, cuda, f"PICK({condition}, {first} + {offset}, {second})")

    def load_pointer(self, scope: Scope) -> Scope | None:
        if not scope.in_kernel:
            return None
        row = f"{self.random.choice(scope.integers)} & 1"
        return self._pointer(scope, "read", f"rows[{row}]", f"{self.pointer_table}[{row}]", True)

    def move_pointer(self, scope: Scope) -> None:
        if not scope.movable:
            return
        name, role = self.random.choice(scope.movable)
        other = self.random.choice([n for n, other_role in scope.movable if other_role == role])
        if other == name:
            scope.emit(f"++{name};", f"{name} += 1")
        else:
            swap = f"{{ auto* old = {name}; {name} = {other}; {other} = old; }}"
            scope.emit(swap, f"{name}, {other} = {other}, {name}")

    def load_index(self, scope: Scope) -> Scope | None:
        if not scope.in_kernel:
            return None
        name = self._name("j")
        value = f"indices[({self.index(scope.integers)}) & {INDEX_TABLE_SIZE - 1}]"
        scope.emit(f"int {name} = {value};", f"{name} = {value}")
        return replace(scope, integers=(*scope.integers, name))

    def call(self, scope: Scope) -> None:
        r, name, text = self.random, self._name(f"{self.prefix}_f"), Text()
        passed = [r.choice(scope.pointers) for _ in range(r.randint(1, 2))]
        pointers = tuple((self._name("q"), role) for _, role in passed)
        inlining = r.choice(["__noinline__", "__noinline__", "__forceinline__"])
        declared = [f"{self._type(role)} {pointer}" for pointer, role in pointers]
        declared += [f"int {integer}" for integer in ("x", *THREAD_IDS.split(", "))]
        text.cuda.append(f"__device__ {inlining} unsigned {name}({', '.join(declared)}) {{")
        text.python.append(f"def {name}({', '.join(p for p, _ in pointers)}, x, {THREAD_IDS}):")
        inner = Scope(
            text,
            ("n", "m", "t", "x"),
            ("n", "m"),
            pointers,
            pointers,
            uniform=scope.uniform,
            leave="" if scope.uniform else "return sum;",
            in_kernel=False,
        )
        inner.emit("unsigned sum = 0;")
        self.block(inner, r.randint(1, 2))
        text.cuda += ["  return sum;", "}"]
        self.functions.append(text)
        arguments = [*(pointer for pointer, _ in passed), r.choice(scope.integers), THREAD_IDS]
        call = f"{name}({', '.join(arguments)})"
        scope.emit(f"sum += {call};", call)

    def _nested(self, scope: Scope) -> None:
        self.block(replace(scope, depth=scope.depth + 1), self.random.randint(0, 2))

    def _pointer(
        self, scope: Scope, role: str, cuda: str, python: str, by_name: bool = False
    ) -> Scope:
        name = self._name("p")
        value = f"ARRAYS[{python}]" if by_name else python
        scope.emit(f"{self._type(role)} {name} = {cuda};", f"{name} = {value}")
        new = ((name, role),)
        return replace(scope, pointers=scope.pointers + new * 2, movable=scope.movable + new)

    def _type(self, role: str) -> str:
        return f"const {self.element}*" if role == "read" else f"{self.element}*"

    def _name(self, stem: str) -> str:
        self._names += 1
        return f"{stem}{self._names}"
