"""Kernels whose indices depend only on the launch, and launches at the edge of their buffer.

These are what launch proofs and loop guards reason about. The Python copy of a kernel only aims
the launches; whether a launch is safe is for the unoptimised checks to say.
"""

from __future__ import annotations

from dataclasses import dataclass
from random import Random
from typing import Any

import numpy as np
from harness.launches import Buffer, Launch, Pointer, zeros

from generators.expressions import FUNCTIONS

# By the name of its cast.
INTEGERS: dict[str, tuple[str, Any]] = {
    "I32": ("int", np.int32),
    "U32": ("unsigned", np.uint32),
    "I64": ("long long", np.int64),
    "U64": ("unsigned long long", np.uint64),
}
ELEMENTS = {"int": 4, "char": 1, "short": 2, "long long": 8}

# `x` is the loop's variable, or else the thread's number; `y` is its row in the grid.
INDICES = [
    "x",
    "x",
    "x + a",
    "x - a",
    "x * a",
    "x * a + b",
    "n - 1 - x",
    "b - x * a",
    "y * a + x",
    "y * n + x + b",
    "x * a + y * b",
    "x * a + g",
    "I64(y) * a + I64(x)",
    "I32(x + a)",
    "U32(x * a + b)",
    "DIV(x, d)",
    "MOD(x, d)",
    "DIV(W(x + a), d)",
    "MOD(W(x + a), d)",
    "DIV(x, d) * a + MOD(x, d)",
    "MOD(x, 4) * a + DIV(x, 4)",
    "MOD(W(x - b), 8)",
    "DIV(W(x + a), 3)",
    "DIV(W(x + a), 7)",
    "DIV(x, 5) * a + MOD(x, 5)",
    "I32(I64(I32(x + a)) + b)",
    "(W(x + a) >> 2) + b",
    "(x << 1) + a",
    "(W(x + a) & 15) + b",
    "x & W(a)",
    "(x | 3) + a",
    "(x ^ 1) + a",
    "min(W(x + a), W(n - 1))",
    "max(W(x - a), W(0))",
    "PICK(x < b, x + a, n - x)",
    "x * x + a",
    "AROUND(W(x - b), n)",
    "AROUND(MOD(W(x - b), d), d) * a",
    "REFLECT(MOD(FOLD(W(x - b)), W(2 * d)), W(2 * d - 1)) * a",
    "REFLECT(W(1 + MOD(W(max(W(x - b), W(b - x)) - 1), W(2 * d))), W(2 * d))",
    "DIV(x, d) + PICK(MOD(x, d) > 0, 1, 0)",
    "PICK(a > 1, x + b, n - x)",
    "x + PICK(a > b, a, b + 1)",
    "QUOTIENT(U32(x), U32(d)) * a + REMAINDER(U32(x), U32(d)) * b",
    "(U32(x) >> POPC(U32(d - 1))) * a + (x & W(d - 1))",
    "PICK(OR(W(x - b) < 0, W(x - b) >= n), -1, x - b)",
]
GUARDS = [
    "true",
    "x < n",
    "x < n",
    "x <= n",
    "W(x + a) < n",
    "W(x * a) < n",
    "AND(x >= b, x < n)",
    "AND(x < n, y < b)",
    "OR(x < n, x == b)",
    "U32(x - b) < U32(n)",
    "I32(x + a) < I32(n)",
    "x != n",
    "x > b",
    "AND(AND(I32(x - b) >= 0, I32(y - a) >= 0), x < n)",
    "I32(I32(x + a) | I32(n - x)) >= 0",
    "AND(b != 0, x < n)",
    "b == 2",
    "a != 1",
    "INDEX < n",
    "I64(INDEX) >= 0",
    "x < PICK(a > 1, n, W(n - y))",
    "x < min(W(n - y), W(b + 9))",
    "AND(INDEX >= 0, INDEX < n)",
]
# First value, condition, next value.
LOOPS = [
    None,
    None,
    None,
    ("g", "x < n", "x + all"),
    ("g + b", "x < n", "x + all"),
    ("0", "x < n", "x + 1"),
    ("0", "x < n", "x + d"),
    ("b", "x <= n", "x + 2"),
    ("b", "x != n", "x + 1"),
    ("n", "x > b", "x - 1"),
    ("n - 1 - g", "I32(x) >= 0", "x - all"),
    ("g * d", "x < W(g * d + d)", "x + 1"),
    ("g * d", "x < min(n, W(g * d + d))", "x + 1"),
    ("g & 3", "x < n", "x + 4"),
    ("g & 1", "x <= MOD(W(y + n), 16)", "x + 2"),
    ("g", "x < n", "x + 3"),
    ("g", "x < n", "x + 7"),
    ("n", "x > 0", "x >> 1"),
]
# What is added to the index in a second access, or in an inner loop over `k`, from 0 to `d`.
NEIGHBOURS = ["1", "-1", "3", "a", "-b", "k", "k", "-k", "k * a", "k * n"]
EXTREMES = [-1, -2, -7, 2**31 - 1, 2**31 - 3, -(2**31), 2**30, 2**32 - 1, 2**32, 2**62, 2**63 - 2]
MOST_TRIPS = 24
NEAR = 4096


class _Unsuitable(Exception):
    """The launch would run too long, or overflow a signed loop variable."""


@dataclass
class AffineKernel:
    seed: int
    cast: str
    element: str
    index: str
    guard: str
    loop: tuple[str, str, str] | None
    writes: bool
    neighbour: str = ""

    @property
    def name(self) -> str:
        return f"affine{self.seed}"

    @property
    def source(self) -> str:
        integer = INTEGERS[self.cast][0]
        statement = "data[{}] = 1;" if self.writes else "sum += data[{}];"
        access = statement.format(self.index)
        if self.neighbour:
            inner = f"for ({integer} k = 0; k < d; ++k) " * ("k" in self.neighbour)
            access = f"{{\n    {access}\n    {inner}{statement.format(self._second_index)}\n  }}"
        head = f"{integer} x = g;"
        if self.loop:
            head = f"for ({integer} x = {self.loop[0]}; {self.loop[1]}; x = {self.loop[2]})"
        scalars = ", ".join(f"{integer} {name}" for name in "nabd")
        return f"""\
extern "C" __global__ void {self.name}(int* out, {self.element}* data, {scalars}) {{
  {integer} g = blockIdx.x * blockDim.x + threadIdx.x, all = gridDim.x * blockDim.x;
  {integer} y = blockIdx.y * blockDim.y + threadIdx.y;
  int sum = 0;
  {head}
  if ({self.guard}) {access}
  out[y * all + g] = sum;
}}
"""

    @property
    def _second_index(self) -> str:
        return f"{self.cast}({self.index} + {self.neighbour})"

    def launch(self, random: Random) -> Launch:
        """One whose buffer fits exactly, lacks an element at either end, is empty or misaligned."""
        while True:
            grid = (random.randint(1, 3), random.choice([1, 1, 2]))
            block = (random.choice([1, 4, 7, 16]), random.choice([1, 1, 2]))
            columns, rows = grid[0] * block[0], grid[1] * block[1]
            scalars = self._scalars(random, columns)
            try:
                touched = self._touched(scalars, columns, rows)
            except _Unsuitable:
                continue
            near = [index for index in touched if abs(index) < NEAR]
            low, end = min([*near, 0]), max([*near, -1]) + 1
            low, end = random.choice([(low, end)] * 4 + [(low, end - 1)] * 2 + [(low + 1, end)])
            low, end = (0, 0) if random.random() < 0.05 else (min(low, 0), max(end, 0))
            width = ELEMENTS[self.element]
            data = Buffer(np.arange((end - low) * width).astype(np.uint8), output=True)
            values = (INTEGERS[self.cast][1](value) for value in scalars.values())
            out = zeros(columns * rows, np.int32)
            askew = width > 1 and end > 1 and random.random() < 0.03
            return Launch(grid, block, (out, data + (askew - low * width), *values))

    def _scalars(self, random: Random, columns: int) -> dict[str, int]:
        scalars = {
            "n": random.choice([0, 1, columns - 1, columns, columns + 1, random.randint(2, 60)]),
            "a": random.choice([0, 1, 1, 2, 3, 5, columns, -1, -3]),
            "b": random.choice([0, 0, 1, 2, 9]),
            "d": random.choice([1, 2, 3, 8]),
        }
        if random.random() < 0.3:
            extreme = random.choice(EXTREMES)
            for name in random.sample("nab", random.randint(1, 2)):
                scalars[name] = extreme + random.choice([0, 0, -1, -5])
        return {name: FUNCTIONS[self.cast](value) for name, value in scalars.items()}

    def _touched(self, scalars: dict[str, int], columns: int, rows: int) -> set[int]:
        wrap = FUNCTIONS[self.cast]
        names = FUNCTIONS | scalars | {"all": columns, "true": True}
        first, more, advance = self.loop or ("g", "x == g", "x + 1")
        texts = (first, more, advance, self.guard, self.index)
        start, goes_on, step, guard, index = (eval(f"lambda g, y, x: {t}", names) for t in texts)
        second = eval(f"lambda g, y, x, k: {self._second_index}", names) if self.neighbour else None
        touched = set()
        for g, y in np.ndindex(columns, rows):
            x = start(g, y, 0)
            for trips in range(MOST_TRIPS + 1):
                if trips == MOST_TRIPS or (self.cast[0] == "I" and x != wrap(x)):
                    raise _Unsuitable
                if not goes_on(g, y, x := wrap(x)):
                    break
                if guard(g, y, x):
                    touched.add(FUNCTIONS["I64"](index(g, y, x)))
                    if second is not None:
                        others = (second(g, y, x, k) for k in range(scalars["d"]))
                        touched.update(map(FUNCTIONS["I64"], others))
                x = step(g, y, x)
        return touched


def generate(seed: int) -> AffineKernel:
    random = Random(seed)
    cast = random.choice(["I32", "I32", "I32", "U32", "U32", "I64", "U64"])
    index = random.choice(INDICES)
    index = index if index.startswith(("I32", "U32", "I64")) else f"W({index})"
    guard = random.choice(GUARDS).replace("INDEX", index)
    loop = random.choice(LOOPS)

    def typed(text: str) -> str:
        return text.replace("W(", f"{cast}(")

    return AffineKernel(
        seed,
        cast,
        random.choice([*ELEMENTS]),
        typed(index),
        typed(guard),
        loop and (typed(loop[0]), typed(loop[1]), typed(loop[2])),
        writes=random.random() < 0.5,
        neighbour=random.choice(NEIGHBOURS) if random.random() < 0.35 else "",
    )


def describe(launch: Launch) -> str:
    _, data, *scalars = launch.arguments
    assert isinstance(data, Pointer)
    return (
        f"grid {launch.grid}, block {launch.block}, data at byte {data.offset} of "
        f"{data.buffer.data.nbytes}, (n, a, b, d) = ({', '.join(map(str, scalars))})"
    )
