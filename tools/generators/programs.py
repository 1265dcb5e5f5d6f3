"""Random kernels with known ground truth.

A Python copy of the kernel traces every index of every thread. Arrays are then made just large
enough, and one access gets `+ bug` added to its index: 0 in the clean launch, and in the other an
amount that takes it out of its array.
"""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from random import Random
from typing import Any, NamedTuple

import numpy as np
from harness.launches import Argument, Buffer, Launch, table, zeros

from generators.expressions import FUNCTIONS
from generators.statements import INDEX_TABLE_SIZE, Scope, Text, Writer

PLANTED = "// planted"
ELEMENTS = {
    "unsigned": np.uint32,
    "unsigned long long": np.uint64,
    "unsigned short": np.uint16,
    "unsigned char": np.uint8,
}
# By space: the roles that its arrays can have, and the widest span of one access's indices.
SPACES = {
    "global": (("read", "store", "atomic"), 1000),
    "managed": (("read", "store", "atomic"), 1000),
    "shared": (("read", "store", "atomic"), 200),
    "dynamic": (("read", "store", "atomic"), 200),
    "constant": (("read",), 40),
    "variable": (("read",), 40),
    "local": (("private",), 16),
    "heap": (("private",), 16),
}
SPACE_ODDS = ["global", "shared", "local"] * 4 + [*SPACES]
NARROWING_MASK = 7
NEVER_REACHED_OFFSET = -1000
MOST_ACCESSES, MOST_STEPS = 16, 6000


@dataclass(eq=False)
class Array:
    name: str
    space: str
    role: str
    size: int = 4  # the compiler takes any index into a single element to be 0


class Traced(NamedTuple):
    """A pointer in the Python copy. Pointers stay inside their arrays, as C++ requires."""

    array: Array
    offset: int = 0

    def __add__(self, step: Any) -> Traced:
        self.array.size = max(self.array.size, self.offset + step + 1)
        return Traced(self.array, self.offset + step)


@dataclass
class Program:
    name: str
    source: str  # needs `expressions.MACROS`; the planted access's line ends with `PLANTED`
    clean: Launch
    planted: Launch


def generate(seed: int) -> Program:
    random = Random(seed)
    while True:
        builder = _Builder(random, f"k{seed}")
        if builder.trace():
            return builder.finish()


class _Builder:
    def __init__(self, random: Random, name: str) -> None:
        self.random, self.name = random, name
        self.element = random.choice(["unsigned"] * 4 + [*ELEMENTS])
        self.dtype = np.dtype(ELEMENTS[self.element])
        self.blocks, self.threads = random.randint(1, 2), random.choice([32, 32, 64])
        self.n, self.m = random.randint(1, 5), random.randint(0, 4)
        self.indices = [random.randint(-3, 9) for _ in range(INDEX_TABLE_SIZE)]
        self.barriers = random.random() < 0.5  # or else early returns
        self.arrays = self._choose_arrays()
        self.writer = Writer(random, name, self.element)
        self.writer.pointer_table = (self.arrays[0].name, self.arrays[1].name)
        self.body = Text()
        self.touched: dict[int, set[tuple[Traced, int]]] = defaultdict(set)
        pointers = tuple((array.name, array.role) for array in self.arrays[1:])
        leave = "" if self.barriers else "goto done;"
        scope = Scope(self.body, ("n", "m", "b", "g", "t"), ("n", "m", "b"), pointers, leave=leave)
        self.writer.block(replace(scope, uniform=self.barriers), random.randint(2, 4))

    def _choose_arrays(self) -> list[Array]:
        chosen = [("global", "read"), (self.random.choice(["global", "managed"]), "read")]
        for space in self.random.choices(SPACE_ODDS, k=self.random.randint(2, 4)):
            role = self.random.choice(SPACES[space][0])
            if role == "atomic" and self.dtype.itemsize < 4:
                role = "store"
            if space != "dynamic" or all(other != space for other, _ in chosen):
                chosen.append((space, role))
        return [Array(f"{self.name}_{s}{i}", s, role) for i, (s, role) in enumerate(chosen)]

    def trace(self) -> bool:
        """Runs the Python copy. False if the kernel does nothing, or too much to be quick."""
        if len(self.writer.indices) > MOST_ACCESSES:
            return False
        steps = []

        def touch(site: int, pointer: Traced, index: int) -> None:
            self.touched[site].add((pointer, index))
            steps.append(site)

        arrays = {array.name: Traced(array) for array in self.arrays}
        names = {"ARRAYS": arrays, "THREADS": self.threads, "indices": self.indices, "touch": touch}
        names |= FUNCTIONS | arrays
        lines = [line for function in self.writer.functions for line in function.python]
        exec("\n".join([*lines, "def kernel(t, b, g, n, m, bug):", *self.body.python]), names)
        kernel: Any = names["kernel"]
        for g in range(self.blocks * self.threads):
            kernel(g % self.threads, g // self.threads, g, self.n, self.m, 0)
        return 0 < len(steps) <= MOST_STEPS

    def finish(self) -> Program:
        texts, reached = {}, {}
        for site, index in enumerate(self.writer.indices):
            texts[site], reached[site] = self._fit(site, index)
        for array in self.arrays:
            if array.space == "local":  # so that no padding follows it in its frame
                array.size += -array.size % (16 // self.dtype.itemsize)
        site = self.random.choice(sorted(self.touched))
        texts[site] += " + bug"
        lines = [f"{line}  {PLANTED}" if f"@{site}@" in line else line for line in self._lines()]
        source = re.sub(r"@(\d+)@", lambda match: texts[int(match[1])], "\n".join(lines))
        launches = self._launch(0), self._launch(self._way_out(reached[site]))
        return Program(self.name, source + "\n", *launches)

    def _fit(self, site: int, index: str) -> tuple[str, list[tuple[Array, int]]]:
        """Shifts an index to start at 0, and grows its arrays to hold it."""
        if site not in self.touched:
            return f"{index} + {NEVER_REACHED_OFFSET} * n", []
        touched = self.touched[site]
        values = [value for _, value in touched]
        if max(values) - min(values) > min(SPACES[p.array.space][1] for p, _ in touched):
            index = f"(({index}) & {NARROWING_MASK})"
            touched = {(pointer, value & NARROWING_MASK) for pointer, value in touched}
        shift = -min(pointer.offset + value for pointer, value in touched)
        reached = [(pointer.array, pointer.offset + value + shift) for pointer, value in touched]
        for array, element in reached:
            array.size = max(array.size, element + 1)
        return f"{index} + {shift}", reached

    def _way_out(self, reached: list[tuple[Array, int]]) -> int:
        further = self.random.choice([0, 0, 0, self.random.randint(1, 300)])
        if self.random.random() < 0.3:
            return -1 - further
        return min(array.size - element for array, element in reached) + further

    def _in(self, *spaces: str) -> list[Array]:
        return [array for array in self.arrays if array.space in spaces]

    def _lines(self) -> list[str]:
        element, lines = self.element, []
        for array in self._in("constant", "variable"):
            space = "__constant__" if array.space == "constant" else "__device__"
            values = ", ".join(str(self.random.randint(0, 99)) for _ in range(array.size))
            lines.append(f"{space} {element} {array.name}[{array.size}] = {{{values}}};")
        lines += [line for function in self.writer.functions for line in function.cuda]
        restrict = self.random.choice(["", " __restrict__"])
        parameters = [f"unsigned*{restrict} out", "const int* indices", f"{element}** rows"]
        parameters += [f"{element}* {a.name}" for a in self._in("global", "managed")[1:]]
        lines += [
            f'extern "C" __global__ void {self.name}(',
            f"    {', '.join(parameters)}, int n, int m, int bug) {{",
            "  int t = threadIdx.x, b = blockIdx.x, g = b * blockDim.x + t;",
            "  unsigned sum = g;",
        ]
        return [*lines, *self._prologue(), "  {", *self.body.cuda, "  }", *self._epilogue(), "}"]

    def _each(self, array: Array) -> str:
        first, step = ("0", "1") if array.role == "private" else ("t", "blockDim.x")
        return f"  for (int e = {first}; e < {array.size}; e += {step})"

    def _prologue(self) -> list[str]:
        element, lines = self.element, []
        for array in self._in("shared", "dynamic", "local", "heap"):
            name, size = array.name, array.size
            declaration = {
                "shared": f"__shared__ {element} {name}[{size}];",
                "dynamic": f"extern __shared__ {element} {name}[];",
                "local": f"{element} {name}[{size}];",
                "heap": f"{element}* {name} = new {element}[{size}];",
            }[array.space]
            lines += [f"  {declaration}", f"{self._each(array)} {name}[e] = 7 * e + m;"]
        return lines + ["  __syncthreads();"] * bool(self._in("shared", "dynamic"))

    def _epilogue(self) -> list[str]:
        """Reads back what was written, so that the compiler keeps every store."""
        lines = ["done:"] * any("goto" in line for line in self.body.cuda)
        lines += ["  __syncthreads();"] * bool(self._in("shared", "dynamic"))
        for array in self._in("shared", "dynamic", "local", "heap"):
            if array.role != "read":
                lines.append(f"{self._each(array)} sum = sum * 31 + {array.name}[e];")
        lines += [f"  delete[] {array.name};" for array in self._in("heap")]
        return [*lines, "  out[g] = sum;"]

    def _launch(self, bug: int) -> Launch:
        buffers = [
            Buffer(
                (np.arange(array.size) * 5 + 3).astype(self.dtype),
                array.role != "read",
                "managed" if array.space == "managed" else "device",
            )
            for array in self._in("global", "managed")
        ]
        out = zeros(self.blocks * self.threads, np.uint32)
        fixed = (out, Buffer(np.array(self.indices, np.int32)), table(*buffers[:2]))
        shared = sum(array.size for array in self._in("dynamic")) * self.dtype.itemsize
        arguments: tuple[Argument, ...] = (*fixed, *buffers[1:], self.n, self.m, bug)
        return Launch((self.blocks,), (self.threads,), arguments, shared)
