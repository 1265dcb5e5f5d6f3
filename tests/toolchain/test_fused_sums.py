"""CUDA 12 records no options in a cubin. Its PTX must still come back rounding as it did."""

import pytest
from image_samples import behind, cubin, linked, needs_toolkit, ptxas_of_cuda_12
from recorded_builds import machine_code

from cucatch.run.compiling import jobs
from cucatch.settings import Settings
from cucatch.toolchain.code import Code, NoPtxError

pytestmark = needs_toolkit

KERNEL = """\
.version 8.0
.target sm_{target}
.address_size 64
.visible .entry {name}(.param .u64 p)
{{
.reg .b64 %p; .reg .b{bits} a, b, c, t, u, r;
.loc 1 1 1
ld.param.u64 %p, [p];
ld.global.b{bits} a, [%p];
ld.global.b{bits} b, [%p+8];
ld.global.b{bits} c, [%p+16];
{body}
st.global.b{bits} [%p], r;
ret;
}}
.file 1 "my.cu"
"""
BITS = {"f32": 32, "f64": 64, "f16": 16, "f16x2": 32, "bf16": 16, "bf16x2": 32}
PRODUCT_AND_SUM = "mul.T t, a, b;\nsub.T r, c, t;"
# Multiply-adds that are no fused sums: its own, and those that stand for a product or a sum.
SUMS_AND_MORE = (
    "add.T t, a, b;\nadd.T u, t, c;\nsub.T t, u, a;\nfma.rn.T u, t, b, c;\nmul.T r, u, a;"
)
MIXED_LINE = "fma.rn.T t, a, b, c; add.T r, t, a;"


def kernel(body, kind="f32", target=90, name="k"):
    return KERNEL.format(body=body.replace("T", kind), bits=BITS[kind], target=target, name=name)


def by_cuda_12(text, *options, target=90):
    return cubin(text, target, "-lineinfo", *options, ptxas=ptxas_of_cuda_12())


@pytest.mark.parametrize(
    ("body", "kind", "target"),
    [
        *((PRODUCT_AND_SUM, kind, 90) for kind in BITS),
        *((PRODUCT_AND_SUM, kind, target) for kind in ("f32", "f16x2") for target in (70, 86)),
        ("div.full.T t, a, b;\nadd.T r, t, c;", "f32", 90),
        ("mul.T t, a, b;\nadd.T r, t, 0f00000000;", "f32", 90),
        ("{ mul.T t, a, b; add.T r, t, c; }", "f32", 90),
        ("mov.b32 u, 0x3f803f80;\nmul.T t, a, u;\nadd.T r, t, c;", "f16x2", 90),
        (f"{MIXED_LINE}\nmul.T t, r, b;\nadd.rn.T u, a, c;\nadd.T r, t, u;", "f32", 90),
    ],
)
def test_a_fused_sum_stays_fused(body, kind, target):
    text = kernel(body, kind, target)
    image = by_cuda_12(text, target=target)
    code = behind(image, target, target)
    again = by_cuda_12(code.modules[0], *code.options, target=target)
    unfused = by_cuda_12(text, "--fmad=false", target=target)
    assert machine_code(again) == machine_code(image) != machine_code(unfused)


@pytest.mark.parametrize("option", ["--fmad=false", "-O0", "-g"])
@pytest.mark.parametrize("kind", BITS)
def test_nothing_is_fused_where_nothing_was(kind, option):
    text = kernel(f"{SUMS_AND_MORE}\nmov.b{BITS[kind]} a, r;\n{PRODUCT_AND_SUM}", kind)
    code = behind(by_cuda_12(text, option))
    again = by_cuda_12(code.modules[0], *code.options)
    unfused, fused = by_cuda_12(text, "--fmad=false"), by_cuda_12(text)
    assert machine_code(again) == machine_code(unfused) != machine_code(fused)


def test_each_linked_part_keeps_its_own_rounding():
    fused = by_cuda_12(kernel(PRODUCT_AND_SUM, name="fused"), "-c")
    unfused = by_cuda_12(kernel(PRODUCT_AND_SUM, name="unfused"), "-c", "--fmad=false")
    modules = behind(linked(fused, unfused)).modules
    assert {"unfused" in text: "sub.rn.f32" in text for text in modules} == {
        True: True,
        False: False,
    }


@pytest.mark.parametrize(("body", "target"), [(MIXED_LINE, 90), (PRODUCT_AND_SUM, 61)])
def test_what_cannot_be_told_is_not_guessed(body, target):
    with pytest.raises(NoPtxError, match="whether ptxas fused"):
        behind(by_cuda_12(kernel(body, target=target), target=target), target, target)
    without_sums = by_cuda_12(kernel("mul.T r, a, b;", target=target), target=target)
    assert "mul.f32" in behind(without_sums, target, target).modules[0]


@pytest.mark.parametrize("body", ["div.full.T t, a, b;\nadd.T r, t, c;", PRODUCT_AND_SUM])
def test_a_twin_rounds_alike_under_the_drivers_compiler_which_takes_no_options(body):
    def twin(*options):
        source = jobs._Source(Code((kernel(body),), options=options))
        return source.planned("k", Settings(), keep=False).twin(partial=False).ptx

    free, forbidden = twin(), twin("--fmad=false")
    unfused = machine_code(cubin(free, 90, "--fmad=false"))
    assert machine_code(cubin(forbidden, 90)) == unfused != machine_code(cubin(free, 90))
    assert machine_code(cubin(forbidden, 90, "--fmad=false")) == unfused


def test_an_atomic_sum_takes_no_rounding_mode():
    image = by_cuda_12(kernel("add.T t, a, b;\natom.global.add.T r, [%p], t;"))
    assert machine_code(by_cuda_12(behind(image).modules[0])) == machine_code(image)
