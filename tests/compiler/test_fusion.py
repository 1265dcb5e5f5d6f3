"""A check between a product and its sum must not change how often they are rounded."""

import re

import numpy as np
import pytest

import cucatch
from cucatch.compiler import instrument
from cucatch.frontends.cuda import compile_source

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
    random = np.random.default_rng(5)
    a, at = random.standard_normal(129, np.float32), random.integers(0, 128, 64, np.int32)
    with cucatch.Sanitizer(backend=backend, **settings) as s:
        modules = [s.load(code=SOURCE, checked=checked) for checked in (False, True)]
        for name in KERNELS:
            plain, checked = outputs = [np.zeros(192, np.float32) for _ in modules]
            for module, output in zip(modules, outputs, strict=True):
                module.get_function(name)((1,), (64,), (a, at, output))
            assert not s.violations()
            assert plain.any() and plain.tobytes() == checked.tobytes(), name
