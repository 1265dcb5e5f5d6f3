"""Kernels that no launch proof covers, each with a sequence of launches that are nearly alike.

A kernel is made to be safe in its usual launch. Each other launch changes one thing from that, so
a launch is remembered wrongly if that thing is missing from its key.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from random import Random
from typing import NamedTuple

SLOT_BYTES = 512
INPUTS, OUTPUTS = ("a", "b", "optional", "data"), ("out", "marks")
SLOTS = 32  # inputs lie in the lower half, so that no thread reads what another writes
RARE = 5  # usual data never has this value

PRELUDE = """\
__device__ __noinline__ int fetch(const int *from, int at) { return from[at]; }
__device__ int load_if(const int *at, int wanted) {
  int value = 0;
  asm volatile("{ .reg .pred p; setp.ne.s32 p, %2, 0; @p ld.global.s32 %0, [%1]; }"
               : "+r"(value) : "l"(at), "r"(wanted));
  return value;
}
#define BITS(pointer) ((unsigned long long)(pointer))
"""
_KERNEL = """\
extern "C" __global__ void {name}(const int *a, const int *b, const int *optional, const int *data,
    int *out, int *marks, const int *end, int n, int m, long long step, float scale, float rate) {{
  extern __shared__ int tile[];
  int t = blockIdx.x * blockDim.x + threadIdx.x;
  int sum = 1;
  {body}
}}
"""

# Those in [0, n) at the usual launch.
_INDICES = (
    *("t", "n - 1 - t", "(t * 7 + m) % n", "t * n / (gridDim.x * blockDim.x)", "__brev(t) % n"),
    *("(t ^ t >> 1) % n", "n - 1 - __popc(t ^ m)", "(int)(scale * (n - 1 - t))", "t % 4 + step"),
    *(
        "(int)sqrtf(t * n)",
        "(t & 3) * step",
        "(t + (int)step) % n",
        "(t + (BITS(a) >> 2 & 63)) % n",
    ),
)
_UNPROVABLE = ("n - 1 - __popc(t * m)", "(int)(scale * (n - 1 - t))")
_DATA_INDICES = ("data[{}]", "(data[{}] + 1) / 2", f"(data[{{}}] == {RARE} ? n : t)")
# Those that have n elements.
_POINTERS = (
    *("a", "a", "a", "b", "b", "(end - n)", "(optional ? optional : b)", "(a < b ? a : b)"),
    *("((const int *)(BITS(a) & ~15ull))", "((const int *)(BITS(b) + 15 & ~15ull))"),
    *("(a + (b - a))", "({} ? a : b)", "({} ? a : b)"),
)
_TESTS = ("t & 1", "t < m", "t % 3 == 0", "a < b", "step < 9", "a + t < end - 4", "scale * t < 4")
_DATA_TESTS = ("data[{}] & 1", "data[{}] < n / 2")
# Those that are false at the usual launch, wherever its buffers are, or nearly so.
# None may depend on where the arena is, which differs between the runs that are compared.
_RARE_TESTS = (
    *("BITS(a) & 15", "(BITS(a) | BITS(b)) & 15", "((int)BITS(b) & 15) == 4", "a == b"),
    "!optional",
    *("(BITS(a) & 0x1e00) == 0x600", "b - a == 384", "a + n < end", "end - a != n", "m > 6"),
    *("step > 4", "(step & 0xff00) != 0", "scale > 1", "gridDim.x > 2", "blockDim.x > 8"),
    *("(BITS(a) ^ BITS(b)) >> 9 == 3", "(unsigned)BITS(end) - (unsigned)BITS(a) > 4 * n"),
    *("(BITS(a) | 255) + 257 == BITS(b)", "a + step > end - n + 4", "(t & 1 ? a : b) + 384 == a"),
)
_RARE_DATA_TESTS = (f"data[{{}}] == {RARE}",)


class Place(NamedTuple):
    """A buffer, in an arena whose address has its low 16 bits clear."""

    slot: int
    elements: int
    shift: int = 0  # bytes from the slot to the buffer
    skip: int = 0  # bytes from the buffer to the pointer that the kernel gets
    freed: bool = False

    @property
    def start(self) -> int:
        return self.slot * SLOT_BYTES + self.shift


@dataclass(frozen=True)
class Step:
    places: dict[str, Place]  # a buffer that has none is null
    n: int
    reach: int  # elements from `a` to `end`
    shared: int
    m: int = 3
    step: int = 2
    scale: float = 1
    rate: float = 1  # it feeds no address
    grid: int = 2
    block: int = 8
    data: int = 0  # the seed of what the buffers hold
    odd_data: tuple[int, float] = (0, 0)  # a value, and how much of `data` has it
    has_neighbour: bool = False  # another buffer starts where `a` ends
    replays: int = 0  # if any, it is captured in a graph
    change: str = "nothing"


class Sequence(NamedTuple):
    name: str
    source: str
    steps: list[Step]


def generate(seed: int) -> Sequence:
    random, name = Random(seed), f"repeated_{seed}"
    body = _Writer(random, uses_data=seed % 2 == 1).body()
    return Sequence(name, _KERNEL.format(name=name, body="\n  ".join(body)), _steps(random))


class _Writer:
    """Each access has a line of its own, so that reports tell them apart."""

    def __init__(self, random: Random, *, uses_data: bool) -> None:
        self._random, self._uses_data = random, uses_data

    def body(self) -> list[str]:
        lines = [line for _ in range(self._random.randint(2, 4)) for line in self._statement(0)]
        at = self._random.choice(_UNPROVABLE)
        lines.append(f"atomicAdd(&out[{at}], (int)(rate * (sum & 255)));")
        if self._random.random() < 0.3:
            lines += [f"if (!({self._rare()})) return;", "marks[n] = 1;"]
        return lines

    def _either(self, fixed: tuple[str, ...], of_data: tuple[str, ...], share: float) -> str:
        if self._uses_data and self._random.random() < share:
            return self._random.choice(of_data).format(self._random.choice(_INDICES))
        return self._random.choice(fixed)

    def _index(self) -> str:
        return self._either(_INDICES, _DATA_INDICES, 0.3)

    def _test(self) -> str:
        return self._either(_TESTS, _DATA_TESTS, 0.4)

    def _rare(self) -> str:
        return self._either(_RARE_TESTS, _RARE_DATA_TESTS, 0.6)

    def _pointer(self) -> str:
        return self._random.choice(_POINTERS).format(f"({self._test()})")

    def _statement(self, depth: int) -> list[str]:
        p, q, i = self._pointer(), self._pointer(), self._index()
        test, rare = self._test(), self._rare()
        past = self._random.choice(("n", "n + t % 3", "-1"))
        forms = [
            [f"sum += {p}[{i}];"],
            [f"marks[{i}] = 1;"],
            [f"tile[{i}] = 1;"],
            [f"sum += fetch({p}, {i});"],
            [f"sum += ((const long long *){p})[({i}) / 2];"],
            [f"if (optional) sum += optional[{i}];"],
            [f"if ({rare})", f"  sum += {p}[{past}];"],
            [f"if ({rare})", f"  marks[{past}] = 1;"],
            [f"sum += load_if({p} + {past}, !!({rare}));"],
            [f"sum += load_if({p} + ({i}), !!({test}));"],
            [f"sum += ({rare} ? {p} + 1 : {q})[n - 1];"],
            [f"if ({test}) return;"],
            [f"if ({self._either(('m == 99',), ('data[{}] == 999',), 0.8)}) __trap();"],
            [
                f"if (BITS({p}) % 16 == 0) sum += ((const int4 *){p})[({i}) / 4].w;",
                f"else sum += {p}[({i}) + {self._random.choice('01')}];",
            ],
            _loop("for (const int *p = a + t % 4; p < end; p += 4)", "sum += *p;"),
            _loop("for (const int *p = end - 1 - t; p >= a; p -= 8)", "sum += *p;"),
            _loop(
                f"const int *p = {p}, *q = {q};",
                "for (int k = 0; k < m; k++)",
                f"{{ sum += p[{i}]; const int *was = p; p = q; q = was; }}",
            ),
            _loop(
                "int k = 0;",
                "for (; k < m; k++)",
                f"if (!({rare})) break;",
                f"sum += {p}[n - 1 + k];",
            ),
            _loop(
                "for (int k = n - 1; k < n + m; k++)",
                f"{{ sum += {p}[k];",
                f"if (!({rare})) break; }}",
            ),
            _loop(
                "int own[20];",
                "for (int k = 0; k < m; k++) own[k] = k;",
                f"own[({i}) % (17 + m)] = 1; sum += own[t % m];",
            ),
        ]
        if depth < 2 and self._random.random() < 0.25:
            head = self._random.choice((f"if ({test})", "for (int r = t % 2; r < m; r += 2)"))
            return [head + " {", *self._statement(depth + 1), *self._statement(depth + 1), "}"]
        return self._random.choice(forms)


def _loop(*lines: str) -> list[str]:
    before = ('_Pragma("unroll 1") ' * line.startswith("for") + line for line in lines)
    return ["{", *before, "}"]


def _with(step: Step, name: str, **fields: int) -> Step:
    place = step.places[name]._replace(**fields)  # type: ignore[arg-type]
    return replace(step, places={**step.places, name: place})


def _changes(random: Random, n: int) -> dict[str, Callable[[Step], Step]]:
    def resized(name: str) -> Callable[[Step], Step]:
        return lambda s: _with(s, name, elements=n - random.choice((1, 1, 2, n // 2)))

    def shifted(name: str) -> Callable[[Step], Step]:
        return lambda s: _with(s, name, shift=random.choice((4, 4, 8, 2 if name != "a" else 12)))

    either, any_one = random.choice("ab"), random.choice([*INPUTS, *OUTPUTS])
    return {
        **{f"{name} shrinks": resized(name) for name in ("a", "b", "out", any_one)},
        **{f"{name} loses alignment": shifted(name) for name in ("a", "b", any_one)},
        f"{either} points further in": lambda s: _with(s, either, shift=240, skip=16),
        f"{either} is freed": lambda s: _with(s, either, freed=True),
        f"{any_one} is freed": lambda s: _with(s, any_one, freed=True),
        "b is a": lambda s: replace(s, places={**s.places, "b": s.places["a"]}),
        "optional is null": lambda s: replace(
            s, places={name: at for name, at in s.places.items() if name != "optional"}
        ),
        "a has a neighbour": lambda s: replace(s, has_neighbour=True),
        "end is further": lambda s: replace(s, reach=n + random.choice((1, 64))),
        "n grows": lambda s: replace(s, n=n + 4, reach=n + 4),
        "m changes": lambda s: replace(s, m=random.choice((2, 4, 7, 8))),
        "step grows": lambda s: replace(s, step=random.choice((n - 3, 258))),
        "scale grows": lambda s: replace(s, scale=1.25),
        "the grid grows": lambda s: replace(s, grid=random.choice((3, 6))),
        "blocks grow": lambda s: replace(s, block=random.choice((9, 24))),
        "shared memory shrinks": lambda s: replace(s, shared=4 * n - random.choice((4, 2 * n))),
        "some data is rare": lambda s: replace(s, odd_data=(RARE, 0.3)),
        "all data is rare": lambda s: replace(s, odd_data=(RARE, 1)),
        "some data is too large": lambda s: replace(s, odd_data=(2 * n, 0.3)),
    }


def _slots(random: Random) -> list[int]:
    """The first and last of each half stay empty, for accesses that miss."""
    lower, upper = range(1, SLOTS // 2 - 1), range(SLOTS // 2 + 1, SLOTS - 1)
    return random.sample(lower, len(INPUTS)) + random.sample(upper, len(OUTPUTS))


def _moved(random: Random, step: Step, chance: float) -> Step:
    """As in a program's next round. Nothing here can make a launch unsafe but a rare test."""
    places = step.places
    if random.random() < chance:
        slots = zip(places.items(), _slots(random), strict=True)
        places = {name: place._replace(slot=slot) for (name, place), slot in slots}
    replays = 3 * (random.random() < 0.06)
    return replace(
        step, places=places, rate=random.random(), data=random.getrandbits(32), replays=replays
    )


def _steps(random: Random) -> list[Step]:
    n = random.choice((16, 20, 32))
    slots = zip((*INPUTS, *OUTPUTS), _slots(random), strict=True)
    usual = Step({name: Place(slot, n) for name, slot in slots}, n, n, 4 * n)
    steps, changes = [usual], list(_changes(random, n).items())
    random.shuffle(changes)
    for name, change in changes:
        if random.random() < 0.25:
            steps.append(replace(_moved(random, usual, 1), change="buffers move"))
        changed = replace(change(_moved(random, usual, 0.3)), change=name)
        steps += [changed] * (1 + (random.random() < 0.2))
    return steps
