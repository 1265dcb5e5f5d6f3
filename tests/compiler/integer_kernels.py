"""Random integer PTX, in forms that nvcc would fold away, and launches at its buffer's edge.

Each kernel has a probe: the same code, which notes the offsets instead of using them and gives
up on endless loops. It only aims the launches; the unoptimised checks say which are safe.
"""

import contextlib
from random import Random

import numpy as np
from generators.checking import Runner
from harness.launches import Buffer, Launch
from harness.memory import signature

SETTINGS = ("unoptimised", "optimised", "default")
HEADER = ".version 8.0\n.target sm_80\n.address_size 64\n"
REGISTERS = {1: "%p", 16: "%h", 32: "%r", 64: "%d"}
NEAR = 1 << 12
FUEL = 60
SMALL = [0, 1, 1, 2, 2, 3, 4, 5, 7, 8, 15, 16, 31, -1, -2, -4]
EXTREMES = [2**15, 2**16, 2**31, 2**31, 2**32, 2**56, 2**62, 2**63]
RELATIONS = ["lt", "lt", "le", "gt", "ge", "eq", "ne"]


def kernel(name, body):
    """`body` finds its buffer in %data, 32-bit arguments in %r0-2 and 64-bit ones in %d0-1."""
    return f"""
.visible .entry {name}(.param .u64 data, .param .u32 a, .param .u32 b, .param .u32 c,
                       .param .u64 e, .param .u64 f)
{{
.reg .pred %p<900>, %q;
.reg .b16 %h<900>;
.reg .b32 %r<900>, %fuel;
.reg .b64 %d<900>, %data, %at;
ld.param.u64 %data, [data]; cvta.to.global.u64 %data, %data;
ld.param.u32 %r0, [a]; ld.param.u32 %r1, [b]; ld.param.u32 %r2, [c];
ld.param.u64 %d0, [e]; ld.param.u64 %d1, [f];
{body}
ret;
}}
"""


def launch_of(data, scalars, grid=1, block=1):
    a, b, c, e, f = (*scalars, 0, 0, 0, 0, 0)[:5]
    narrow = (np.uint32(number % 2**32) for number in (a, b, c))
    return Launch((grid,), (block,), (data, *narrow, np.uint64(e % 2**64), np.uint64(f % 2**64)))


def bytes_of(count):
    return Buffer(np.zeros(count, np.uint8), output=True)


def disagreements(runner, name, launch):
    """The unoptimised reports, and the settings that give other reports or another output."""
    truth, *others = (runner.run(how, name, launch) for how in SETTINGS)
    return truth.violations, [
        how
        for how, outcome in zip(SETTINGS[1:], others, strict=True)
        if (signature(outcome.violations), outcome.outputs)
        != (signature(truth.violations), truth.outputs)
    ]


class Program:
    def __init__(self, seed):
        self.random, self.name = Random(seed), f"k{seed}"
        self.lines, self.probe = [], ["mov.u32 %fuel, 0;"]
        self.counts = {1: 0, 16: 0, 32: 3, 64: 2, "label": 0}
        self.live = {16: [], 32: ["%r0", "%r1", "%r2"], 64: ["%d0", "%d1"]}
        self.width = self.random.choice([1, 1, 2, 4])
        self.bits = self.random.choice([16, 32, 32, 32, 32, 64])
        self.signed = self.random.choice("ssu")
        for special in self.random.sample(["%tid.x", "%tid.x", "%ctaid.x", "%ntid.x"], 2):
            self.live[32].append(self.compute(32, "mov.u32", special))
        if self.bits != 32:
            for source in self.live[32][1:]:
                self.live[self.bits].append(self.convert(source, 32, self.bits))
        self.body(self.random.randint(1, 3), accesses=True)

    def chance(self, probability):
        return self.random.random() < probability

    def emit(self, line, probe=None):
        self.lines.append(line)
        self.probe.append(line if probe is None else probe)

    def new(self, kind):
        self.counts[kind] += 1
        return f"{REGISTERS.get(kind, 'L')}{self.counts[kind] - 1}"

    def compute(self, bits, opcode, *inputs):
        result = self.new(bits)
        self.emit(f"{opcode} {', '.join(map(str, (result, *inputs)))};")
        return result

    def type(self, bits):
        return f"{self.signed if self.chance(0.8) else self.random.choice('su')}{bits}"

    def convert(self, source, bits, to):
        sign = self.type("")
        return self.compute(to, f"cvt.{sign}{to}.{sign}{bits}", source)

    def value(self):
        live = self.live[self.bits]
        return self.random.choice(live[-3:] if self.chance(0.6) else live)

    def argument(self):
        return self.random.choice(self.live[self.bits][:3] if self.bits > 16 else self.live[16])

    def near(self, number):
        """Mostly the number that an idiom calls for."""
        return number if self.chance(0.9) else number + self.random.choice([-1, 1])

    def operand(self):
        return self.random.choice(SMALL) if self.chance(0.45) else self.value()

    def test(self, left=None, relations=RELATIONS):
        bits, sides = self.bits, [left or self.value(), self.operand()]
        if bits < 64 and self.chance(0.15):
            wide = [self.convert(side, bits, 2 * bits) for side in (sides[0], self.value())]
            bits, sides = 2 * bits, [wide[0], self.random.choice([wide[1], *self.live[2 * bits]])]
        result = self.compute(1, f"setp.{self.random.choice(relations)}.{self.type(bits)}", *sides)
        if self.chance(0.15):
            result = self.compute(
                1, self.random.choice(["and.pred", "or.pred"]), result, self.test()
            )
        if self.chance(0.06):  # two predicates, packed into bits
            parts = [
                self.compute(16, "selp.b16", n, 0, p) for n, p in ((-1, result), (1, self.test()))
            ]
            packed = self.compute(16, "or.b16", self.compute(16, "shl.b16", parts[0], 1), parts[1])
            if self.chance(0.5):
                packed = self.compute(16, "shr.u16", packed, self.random.choice([1, 15]))
            masked = self.compute(16, "and.b16", packed, self.random.randint(1, 3))
            relation = self.random.choice(["eq", "ne"])
            result = self.compute(1, f"setp.{relation}.b16", masked, self.random.randint(0, 3))
        if self.chance(0.06):
            sign = self.compute(1, f"setp.gt.{self.type(self.bits)}", self.argument(), 0)
            result = self.compute(1, "xor.pred", *self.random.sample([result, sign], 2))
        if self.chance(0.1):
            flag = self.compute(32, "selp.b32", *self.random.sample([0, 1, "%r2"], 2), result)
            result = self.compute(1, f"setp.{self.random.choice(['eq', 'ne'])}.s32", flag, 0)
        return result

    def arithmetic(self):
        bits, choice, a = self.bits, self.random.choice, self.value()
        typed = self.type(bits)
        kinds = ["ring"] * 4 + ["number"] * 3 + ["bits", "shift", "select", "other"] * 2
        match choice(kinds + ["idiom"] * 5):
            case "idiom":
                idioms = [self.paired] * (bits == 16) + [
                    self.by_sign,
                    self.mirrored,
                    self.rounded_up,
                    self.sentinel,
                ]
                return choice(idioms + [self.by_power, self.bypassed, self.scaled] * (bits > 16))(a)
            case "ring":
                opcode, inputs = choice(["add", "add", "sub", "mul.lo"]) + f".{typed}", ()
            case "number":
                opcode, inputs = choice(["div", "rem", "min", "max"]) + f".{typed}", ()
            case "bits":
                opcode, inputs = choice(["and", "and", "or", "xor"]) + f".b{bits}", ()
            case "shift":
                amount = choice([1, 1, 2, 3, bits - 1, bits, self.live[32][-1]])
                opcode, inputs = choice([f"shl.b{bits}", f"shr.{typed}"]), (a, amount)
            case "select":
                opcode, inputs = f"selp.b{bits}", (a, self.operand(), self.test(choice([a, None])))
            case _:
                return self.unusual(a, typed)
        return self.compute(bits, opcode, *(inputs or (a, self.operand())))

    def unusual(self, a, typed):
        bits, choice = self.bits, self.random.choice
        other = choice([size for size in (16, 32, 64) if size != bits])
        forms = [
            (f"neg.s{bits}", a),
            (f"not.b{bits}", a),
            (f"mad.lo.{typed}", a, self.operand(), self.operand()),
            (f"mul.hi.{typed}", a, choice([(1 << bits) // n + 1 for n in (3, 5, 7)])),
            (f"add.{typed}", a, choice([1, -1]) * ((1 << bits - 1) - choice([1, 3]))),
            (f"cvt.{typed}.{typed[0]}8", a),
            (f"cvt.{typed[0]}8.{typed}", a),
            *[(f"bfe.s{bits}", a, choice([3, bits - 11, bits - 1]), 1)] * (bits > 16),
            *[(f"bfe.{typed}", a, choice([0, 1, 2]), choice([0, 2, 3, bits]))] * (bits > 16),
        ]
        if self.chance(0.15):
            return self.convert(self.convert(a, bits, other), other, bits)
        if self.chance(0.15):
            by = self.operand()
            whole = self.compute(
                bits, f"mul.lo.{typed}", self.compute(bits, f"div.{typed}", a, by), by
            )
            return whole if self.chance(0.5) else self.compute(bits, f"sub.{typed}", a, whole)
        return self.compute(bits, *choice(forms))

    def by_sign(self, a):
        bits, choice = self.bits, self.random.choice
        sign = self.compute(bits, f"shr.{choice('sssu')}{bits}", a, min(self.near(bits - 1), bits))
        match choice(["wraparound", "wraparound", "fold", "abs", "bit", "differs"]):
            case "wraparound":
                part = self.compute(bits, f"and.b{bits}", sign, self.argument())
            case "fold":
                return self.compute(bits, f"xor.b{bits}", sign, choice([a, a, a, self.value()]))
            case "abs":
                return self.compute(bits, f"abs.s{bits}", a)
            case "bit":
                bit = self.compute(bits, f"and.b{bits}", a, -(1 << bits - 1))
                part = self.compute(bits, f"shr.u{bits}", bit, bits - 4)
            case _:
                signs = self.compute(bits, f"xor.b{bits}", a, by := self.argument())
                differ = self.compute(1, f"setp.lt.s{bits}", signs, self.near(0))
                part = self.compute(bits, f"selp.b{bits}", by, 0, differ)
        return self.compute(bits, f"add.s{bits}", a, part)

    def mirrored(self, a):
        bits, by = self.bits, self.argument()
        rest = self.compute(bits, f"rem.{self.type(bits)}", a, by)
        other = self.compute(bits, f"sub.s{bits}", by, rest)
        return self.compute(bits, f"{self.random.choice(['min', 'max'])}.s{bits}", rest, other)

    def rounded_up(self, a):
        bits, typed, by = self.bits, self.type(self.bits), self.operand()
        whole, rest = (self.compute(bits, f"{name}.{typed}", a, by) for name in ("div", "rem"))
        relation = self.random.choice(["gt", "ne", "eq"])
        is_left = self.compute(1, f"setp.{relation}.{typed}", rest, self.near(0))
        more = self.compute(bits, f"selp.b{bits}", self.near(1), 0, is_left)
        return self.compute(bits, f"add.{typed}", whole, more)

    def sentinel(self, a):
        outside = self.compute(1, "or.pred", self.test(a, ["lt"]), self.test(a, ["ge"]))
        return self.compute(self.bits, f"selp.b{self.bits}", self.near(-1), a, outside)

    def paired(self, a):
        first, second = (
            self.compute(32, "mov.b32", f"{{{x}, {self.value()}}}") for x in (a, self.value())
        )
        total = self.compute(32, "add.s16x2", first, second)
        low, high = self.new(16), self.new(16)
        self.emit(f"mov.b32 {{{low}, {high}}}, {total};")
        return self.random.choice([low, high])

    def scaled(self, a):
        choice = self.random.choice
        numbers = [f"0f{np.float32(n).view(np.uint32):08X}" for n in (0, 0.5, -0.5, 1 / 3, 2, -1.5)]
        real = self.compute(32, f"cvt.rn.f32.s{self.bits}", a)
        for _ in range(self.random.randint(1, 3)):
            name = choice(["add", "mul", "max", "fma.rn"])
            others = [choice(numbers) for _ in range(1 + (name == "fma.rn"))]
            real = self.compute(32, f"{name}.f32", real, *others)
        return self.compute(self.bits, f"cvt.{choice(['rzi', 'rmi'])}.s{self.bits}.f32", real)

    def search(self, depth, accesses):
        bits, choice, before = self.bits, self.random.choice, list(self.live[self.bits])
        low, high = (self.compute(bits, f"mov.b{bits}", self.operand()) for _ in range(2))
        top, end, tested_first = self.new("label"), self.new("label"), self.chance(0.3)
        relation = f"setp.{choice(['lt', 'lt', 'le'])}.{self.type(bits)}"
        if self.chance(0.9):
            self.emit(f"@!{self.compute(1, relation, low, high)} bra {end};")
        self.emit(f"{top}:", f"{top}: add.u32 %fuel, %fuel, 1; {_GIVE_UP}")
        if tested_first:
            self.emit(f"@!{self.compute(1, relation, low, high)} bra {end};")
        name, base = choice([("add", 0), ("sub", low)])
        both = self.compute(bits, f"{name}.s{bits}", high, low)
        half = self.compute(bits, *choice([(f"shr.s{bits}", both, 1), (f"div.s{bits}", both, 2)]))
        middle = self.compute(bits, f"add.s{bits}", half, base)
        self.live[bits] = [*before, high, middle, middle]
        self.body(depth, accesses=accesses)
        is_above = self.test(middle)
        for register, step, mask in ((low, 1, ""), (high, choice([0, -1]), "!")):
            moved = self.compute(bits, f"add.s{bits}", middle, self.near(step))
            arms = (register, moved) if mask else (moved, register)
            self.emit(f"selp.b{bits} {register}, {arms[0]}, {arms[1]}, {is_above};")
        again = "" if tested_first else f"@{self.compute(1, relation, low, high)} "
        self.emit(f"{again}bra {top};\n{end}:")
        self.live[bits] = [*before, low, high]

    def either(self, test, first, second):
        """The value of one of two functions, each of which emits an arm of a branch."""
        merged, other, end = self.new(self.bits), self.new("label"), self.new("label")
        self.emit(f"@!{test} bra {other};")
        self.emit(f"mov.b{self.bits} {merged}, {first()}; bra {end};\n{other}:")
        self.emit(f"mov.b{self.bits} {merged}, {second()};\n{end}:")
        return merged

    def by_power(self, a):
        bits, by, name = self.bits, self.argument(), self.random.choice(["div", "rem"])
        mask = self.compute(bits, f"add.s{bits}", by, self.near(-1))

        def shifted():
            if name == "rem":
                return self.compute(bits, f"and.b{bits}", a, mask)
            count = self.compute(32, f"popc.b{bits}", mask)
            return self.compute(bits, f"shr.{self.type(bits)}", a, count)

        if self.chance(0.3):
            return shifted()
        test = self.compute(1, f"setp.eq.s{bits}", self.compute(bits, f"and.b{bits}", by, mask), 0)
        return self.either(test, shifted, lambda: self.compute(bits, f"{name}.u{bits}", a, by))

    def bypassed(self, a):
        """A division that takes half as many bits where its numbers fit those."""
        bits, by, name = self.bits, self.argument(), self.random.choice(["div", "rem"])
        half, both = bits // 2, self.compute(bits, f"or.b{bits}", a, by)
        high = self.compute(bits, f"and.b{bits}", both, -(1 << self.near(half)))

        def narrow():
            parts = (self.compute(half, f"cvt.u{half}.u{bits}", part) for part in (a, by))
            result = self.compute(half, f"{name}.u{half}", *parts)
            return self.compute(bits, f"cvt.u{bits}.u{half}", result)

        test, typed = self.compute(1, f"setp.eq.s{bits}", high, 0), self.type(bits)
        return self.either(test, narrow, lambda: self.compute(bits, f"{name}.{typed}", a, by))

    def counted(self, depth, accesses):
        """Numba's `range`, perhaps unrolled, and with its leftover trips before or after."""
        bits, choice, before = self.bits, self.random.choice, list(self.live[self.bits])
        first, count, step = self.operand(), self.value(), choice([1, 1, -1, 2, self.argument()])
        index, end = self.compute(bits, f"mov.b{bits}", first), self.new("label")
        following = self.compute(bits, f"add.s{bits}", index, step if self.chance(0.9) else 1)
        steps = count if self.chance(0.8) else self.value()
        left = self.compute(bits, f"add.s{bits}", steps, self.near(-1))
        rest = self.compute(bits, f"and.b{bits}", count, 1)
        whole = self.compute(bits, f"sub.s{bits}", count, rest)
        self.emit(f"@{self.compute(1, f'setp.lt.s{bits}', count, self.near(1))} bra {end};")
        loops = [[(1, None)], [(1, count)], [(1, rest), (2, None)], [(2, whole), (1, rest)]]
        for copies, trips in choice(loops):
            top, past = self.new("label"), self.new("label")
            to_go = self.compute(bits, f"mov.b{bits}", count if trips is None else trips)
            if self.chance(0.9):
                self.emit(f"@{self.compute(1, f'setp.lt.s{bits}', to_go, copies)} bra {past};")
            self.emit(f"{top}:", f"{top}: add.u32 %fuel, %fuel, 1; {_GIVE_UP}")
            for _ in range(copies):
                self.live[bits] = [*before, index, index, index]
                self.body(depth // copies, accesses=accesses)
                more = self.compute(1, f"setp.gt.s{bits}", left, self.near(0))
                self.emit(f"selp.b{bits} {index}, {following}, 0, {more};")
                for register, by in ((following, step), (left, self.near(-1))):
                    by = self.compute(bits, f"selp.b{bits}", by, 0, more)
                    self.emit(f"add.s{bits} {register}, {register}, {by};")
            if trips is not None:
                self.emit(f"sub.s{bits} {to_go}, {to_go}, {copies};")
                more = self.compute(1, f"setp.ne.s{bits}", to_go, 0)
            self.emit(f"@{more} bra {top};\n{past}:")
        self.emit(f"{end}:")
        self.live[bits] = [*before, following, index]

    def body(self, depth, *, accesses):
        for _ in range(self.random.choice([0, 1, 1, 2, 3])):
            self.live[self.bits].append(self.arithmetic())
        if depth:
            inside = accesses and self.chance(0.7)
            parts = [self.loop, self.branch] * 2 + [self.loop, self.counted, self.search]
            self.random.choice(parts)(depth - 1, inside)
            if accesses and not inside:
                self.body(depth - 1, accesses=True)
        elif accesses:
            self.access()

    def branch(self, depth, accesses):
        merged, end = (
            self.compute(self.bits, f"mov.b{self.bits}", self.operand()),
            self.new("label"),
        )
        before = list(self.live[self.bits])
        self.emit(f"@{self.random.choice(['', '!'])}{self.test()} bra {end};")
        self.body(depth, accesses=accesses)
        self.emit(f"mov.b{self.bits} {merged}, {self.value()};\n{end}:")
        self.live[self.bits] = [*before, merged]

    def loop(self, depth, accesses):
        bits, choice = self.bits, self.random.choice
        top, end, middle = (self.new("label") for _ in range(3))
        steps = [("add", 1), ("add", 1), ("add", 2), ("add", self.operand()), ("sub", 1)]
        steps += [("sub", self.operand()), ("shr", 1), ("shl", 1), ("div", 3), ("xor", 5)]
        carried = {
            self.compute(bits, f"mov.b{bits}", self.operand()): choice(steps)
            for _ in range(self.random.randint(1, 2))
        }
        counter, (first_step, _) = next(iter(carried.items()))
        relations = ["lt", "le", "ne"] if first_step in ("add", "shl") else ["gt", "ge", "ne"]
        before, tested_first = list(self.live[bits]), self.chance(0.4)
        self.live[bits] = [*before]
        if self.chance(0.4):
            self.emit(f"@!{self.test(counter, relations)} bra {end};")
        if self.chance(0.08):  # a second way in makes the loop irreducible
            self.emit(f"@{self.test()} bra {middle};")
        self.emit(f"{top}:")
        if tested_first:
            self.emit(f"@!{self.test(counter, relations)} bra {end};")
        self.live[bits] += reversed(carried)
        self.body(depth, accesses=accesses)
        if self.chance(0.15):
            self.emit(f"@{self.test()} bra {choice([end, middle])};")
        self.emit(f"{middle}:", f"{middle}: add.u32 %fuel, %fuel, 1; {_GIVE_UP}")
        self.live[bits] = [*before]
        for register, (step, by) in carried.items():
            typed = f"b{bits}" if step in ("shl", "xor") else self.type(bits)
            self.emit(f"{step}.{typed} {register}, {register}, {by};")
        again = "" if tested_first else f"@{self.test(counter, relations)} "
        self.emit(f"{again}bra {top};\n{end}:")
        self.live[bits] += carried

    def access(self):
        index = self.value()
        mask = f"@{self.test(index)} " if self.chance(0.3) else ""
        wide = index if self.bits == 64 else self.convert(index, self.bits, 64)
        offset = self.compute(64, "mul.lo.s64", wide, self.width if self.chance(0.95) else 1)
        if self.chance(0.1):
            offset = self.compute(64, "add.s64", offset, "%d1")
        space, base = "global", "%data"
        if self.chance(0.2):  # a fixed size, which may need no check at all
            size = self.random.choice([1, 4, 7, 8, 15, 16, 31, 32, 255]) * self.width
            tile = self.new("label")
            self.lines.insert(0, f".shared .align 4 .b8 {tile}[{size}];")
            space, base = "shared", self.new(64)
            self.emit(f"mov.u64 {base}, {tile};", "")
        self.emit(f"add.s64 %at, {base}, {offset};", "")
        for step in [0, *self.random.sample([-1, 1, 3], self.random.choice([0, 0, 1, 2]))]:
            past = self.new("label")
            if step and self.chance(0.5):  # a later block, which the first access dominates
                self.emit(f"@{self.test()} bra {past};")
            store = f"{mask}st.{space}.u{8 * self.width} [%at+{step * self.width}], 1;"
            self.emit(store, _note(offset, step * self.width, mask))
            self.emit(f"{past}:")
        if self.chance(0.15):  # asks for a guard that covers the whole block
            self.emit("activemask.b32 %r899;")


_GIVE_UP = f"setp.gt.u32 %q, %fuel, {FUEL}; @%q st.global.u64 [%data+16], 1; @%q ret;"


def _note(offset, step, mask):
    both = f"and.pred %q, %q, {mask[1:]};" if mask else ""
    return f"""add.s64 %at, {offset}, {step + NEAR}; setp.lt.u64 %q, %at, {2 * NEAR}; {both}
    sub.s64 %at, %at, {NEAR};
    @%q red.global.min.s64 [%data], %at; @%q red.global.max.s64 [%data+8], %at;"""


def _scalar(random):
    if random.random() < 0.1:
        return random.choice(EXTREMES) + random.choice([0, 1, -1, -2, -5])
    return random.choice(SMALL) if random.random() < 0.7 else random.randint(0, 24)


def launches(program, runner, count):
    """Buffers that fit exactly, or lack one element at an end."""
    random = Random(program.name)
    for _ in range(count):
        shape = [_scalar(random) for _ in range(5)], random.randint(1, 2), random.choice([1, 3, 8])
        notes = Buffer(np.array([NEAR, -NEAR, 0], np.int64), output=True)
        [noted] = runner.run("plain", program.name, launch_of(notes, *shape)).outputs
        low, high, endless = map(int, np.frombuffer(noted, np.int64))
        if endless:
            continue
        low, end = (low, high + program.width) if low <= high else (0, 64)
        for start, stop in ((low, end), (low + program.width, end), (low, end - program.width)):
            # A pointer must lie in its buffer, or at its end, to be known as that buffer's.
            if (start, stop) == (low, end) or (start <= 0 if start != low else stop >= 0):
                start, stop = min(start, 0) // 4 * 4, max(stop, 0)
                yield launch_of(bytes_of(stop - start) + -start, *shape)


def check(seeds, count):
    """What went wrong, how many launches had violations, and how many were proved."""
    programs = [Program(seed) for seed in seeds]
    code = HEADER + "".join(kernel(p.name, "\n".join(p.lines)) for p in programs)
    probes = HEADER + "".join(kernel(p.name, "\n".join(p.probe)) for p in programs)
    problems, reported = [], 0
    with contextlib.ExitStack() as stack:
        runner, aim = Runner(code, "sim", SETTINGS, stack), Runner(probes, "sim", ["plain"], stack)
        for program in programs:
            for launch in launches(program, aim, count):
                violations, wrong = disagreements(runner, program.name, launch)
                reported += bool(violations)
                problems += [(program.name, how, launch) for how in wrong]
        return problems, reported, runner.loaded["default"][0].statistics.proved
