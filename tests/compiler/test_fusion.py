"""A check between a product and its sum must not change how often they are rounded."""

import random
import re
import shutil

import numpy as np
import pytest

import cucatch
from cucatch.compiler import instrument
from cucatch.frontends.cuda import compile_source
from cucatch.settings import Settings
from cucatch.toolchain.assemblers import run_ptxas
from cucatch.toolchain.cubin import Cubin

# Inline asm keeps NVVM from fusing, so that the choice is ptxas's.
SOURCE = r"""
__device__ float mul(float a, float b) {
  float r;
  asm volatile("mul.f32 %0, %1, %2;" : "=f"(r) : "f"(a), "f"(b));
  return r;
}
#define KERNEL(name, body)                                                  \
  extern "C" __global__ void name(const float* a, const int* at, float* o) { \
    int i = threadIdx.x;                                                    \
    float p = mul(a[i], a[i + 64]);                                         \
    o[i + 128] = 1;                                                         \
    body;                                                                   \
  }
KERNEL(one_sum, o[i] = p + a[at[i]])
KERNEL(two_sums, o[i] = p + a[at[i]]; o[i + 64] = p - a[at[i] + 1])
KERNEL(also_stored, o[i + 64] = p; o[i] = p + a[at[i]])
KERNEL(rivals, float q = mul(a[at[i]], a[i]); o[i] = p + q; o[i + 64] = p + a[at[i] + 1])
"""
KERNELS = ["one_sum", "two_sums", "also_stored", "rivals"]


@pytest.mark.parametrize(("kernel", "fused"), [*zip(KERNELS, [1, 2, 0, 1], strict=True)])
def test_a_product_that_ptxas_fuses_stands_right_before_its_sum(kernel, fused):
    checked = instrument(compile_source(SOURCE, "k.cu"), "k.ptx").ptx
    twin = checked.partition(f".entry {kernel}__cucatch(")[2].partition("\n}\n")[0]
    hot = re.sub(r"\t\.loc .*\n", "", twin).partition("\tret;")[0]
    assert len(re.findall(r"mul\.f32 (%\w+).*\n\t(?:add|sub)\.f32 .*\1\b", hot)) == fused


@pytest.mark.parametrize("settings", [{}, {"prove": False}, {"optimize": False}], ids=str)
def test_results_are_the_plain_kernels(backend, settings):
    rng = np.random.default_rng(5)
    a, at = rng.standard_normal(129, np.float32), rng.integers(0, 128, 64, np.int32)
    with cucatch.Sanitizer(backend=backend, **settings) as s:
        modules = [s.load(code=SOURCE, checked=checked) for checked in (False, True)]
        for name in KERNELS:
            plain, checked = outputs = [np.zeros(192, np.float32) for _ in modules]
            for module, output in zip(modules, outputs, strict=True):
                module.get_function(name)((1,), (64,), (a, at, output))
            assert not s.violations()
            assert plain.any() and plain.tobytes() == checked.tobytes(), name


FORMULA = """
.visible .entry formula_{seed}(.param .u64 a, .param .u64 at, .param .u64 o)
{{
.reg .b64 %a, %at, %o, %p; .reg .b32 %r<2>; .reg .f32 %f<64>;
.reg .b64 %l; .reg .b32 %x; .reg .f32 %y; .reg .pred %odd, %true;
ld.param.u64 %a, [a]; ld.param.u64 %at, [at]; ld.param.u64 %o, [o];
mov.u32 %r0, %tid.x; mad.wide.u32 %at, %r0, 256, %at; mad.wide.u32 %o, %r0, 32, %o;
ld.global.u64 %l, [%at+240]; ld.global.u32 %x, [%at+248]; cvt.rn.f32.u32 %y, %x;
and.b32 %r1, %r0, 1; setp.eq.u32 %odd, %r1, 1; mov.pred %true, -1; add.u32 %r0, %r0, 1;
{body}
cvt.rn.f32.u64 %f63, %l; add.rn.f32 %y, %y, %f63; mov.b32 %r1, %y; xor.b32 %x, %x, %r1;
st.global.u32 [%o+28], %x;
ret;
}}
"""
SEEDS = range(60)
# ptxas ends a basic block at some of these.
INTERLUDES = [
    *(f"{op} %y, %y;" for op in ("sqrt.rn.f32", "sqrt.approx.f32", "rcp.rz.f32", "ex2.approx.f32")),
    *(f"{op} %x, %x, %r0;" for op in ("div.s32", "div.u32", "rem.s32", "rem.u32", "@%odd add.u32")),
    *(f"{guard} st.global.u32 [%o+24], %x;" for guard in ("@%odd", "@%true", "")),
    *(
        f"{guard} ld.global.u32 %r1, [%at+252]; xor.b32 %x, %x, %r1;"
        for guard in ("@%odd", "@%true")
    ),
    *("div.rn.f32 %y, %y, 0f40400000;", "rem.u64 %l, %l, 77;", "membar.gl;", "bar.sync 0;"),
    *("@%odd ld.global.u32 %r1, [%at+252];", "@%odd prefetch.global.L2 [%at];"),
    "{ .reg .pred on; mov.u32 %r1, 1; setp.ne.b32 on, %r1, 0; @on st.global.u32 [%o+24], %x; }",
]
FFMA, FFMA2 = 0x23, 0x49  # the first of their 16 bytes


def formula(seed):
    """Sums of products and quotients, with checked loads among them."""
    rng, lines = random.Random(seed), []
    flushing = rng.choice([[""], [".ftz"], ["", ".ftz"]])

    def computed(opcodes, *operands):
        result, opcode = f"%f{len(lines)}", rng.choice(opcodes) + rng.choice(flushing)
        guard = f"mov.f32 {result}, 0f00000000; @%odd " * (rng.random() < 0.05)
        lines.append(f"{guard}{opcode}.f32 {result}, {', '.join(operands)};")
        return result

    def loaded():
        lines.extend(rng.sample(INTERLUDES, rng.random() < 0.2))
        result, index = f"%f{len(lines)}", f"ld.global.u32 %r1, [%at+{4 * len(lines)}];"
        lines.append(f"{index} mad.wide.u32 %p, %r1, 4, %a; ld.global.f32 {result}, [%p];")
        return result

    kinds = ["mul", "mul", "div.full", "div.approx"]
    products = [computed(kinds, loaded(), loaded()) for _ in range(rng.randint(1, 4))]
    results = [
        computed(["add", "sub"], *rng.sample([*products, loaded()], 2))
        for _ in range(rng.randint(1, 4))
    ]
    if rng.random() < 0.1:
        results.append(computed(["add"], products[0], products[0]))
    results += rng.sample(products, rng.random() < 0.2)
    lines += [f"st.global.f32 [%o+{4 * index}], {one};" for index, one in enumerate(results)]
    return FORMULA.format(seed=seed, body="\n".join(lines))


FORMULAS = ".version 8.0\n.target sm_80\n.address_size 64\n" + "".join(map(formula, SEEDS))


@pytest.mark.skipif(not shutil.which("ptxas"), reason="needs ptxas")
def test_ptxas_fuses_as_many_sums_in_a_twin_as_in_its_original():
    checked = instrument(FORMULAS, "k.ptx", Settings(optimize=False, prove=False)).ptx
    elf = Cubin(run_ptxas("ptxas", ["-arch=sm_90"], checked)).elf
    originals, twins = (
        [
            elf.content(elf.named(f".text.formula_{seed}{suffix}"))[::16].count(FFMA)
            for seed in SEEDS
        ]
        for suffix in ("", "__cucatch")
    )
    assert twins == originals and {0, 1, 2, 3} <= set(originals)


@pytest.mark.gpu
def test_random_formulas_give_the_same_bits():
    rng = np.random.default_rng(5)
    a, at = rng.standard_normal(999, np.float32), rng.integers(0, 999, 64 * 64, np.int32)
    with cucatch.Sanitizer(backend="gpu") as s:
        modules = [s.load(code=FORMULAS, checked=checked) for checked in (False, True)]
        for seed in SEEDS:
            plain, checked = outputs = [np.zeros(64 * 8, np.float32) for _ in modules]
            for module, output in zip(modules, outputs, strict=True):
                module.get_function(f"formula_{seed}")((1,), (64,), (a, at, output))
            assert not s.violations()
            assert any(plain.tobytes()) and plain.tobytes() == checked.tobytes(), seed


@pytest.mark.skipif(not shutil.which("ptxas"), reason="needs ptxas")
def test_packed_floats_are_fused_though_they_name_their_rounding():
    body = """ld.global.b64 %l, [%a]; mul.rn.f32x2 %l, %l, %l;
        ld.global.u32 %r1, [%at]; mad.wide.u32 %p, %r1, 8, %a; ld.global.b64 %p, [%p];
        add.rn.f32x2 %l, %l, %p;"""
    text = ".version 8.8\n.target sm_100\n.address_size 64\n" + FORMULA.format(seed=0, body=body)
    checked = instrument(text, "k.ptx", Settings(optimize=False, prove=False)).ptx
    elf = Cubin(run_ptxas("ptxas", ["-arch=sm_100"], checked)).elf
    names = (".text.formula_0", ".text.formula_0__cucatch")
    assert [elf.content(elf.named(name))[::16].count(FFMA2) for name in names] == [1, 1]
