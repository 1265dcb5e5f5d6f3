"""Kernels that give each optimising pass work, and a launch of each with and without a bug."""

import functools
from typing import NamedTuple

import numpy as np

import cucatch
from cucatch.analysis.verifier import verify
from cucatch.compiler import PASSES
from cucatch.frontends.cuda import compile_source
from cucatch.frontends.mlir import parse_module, standard_context
from cucatch.frontends.ptx.builder import parse_ptx
from cucatch.transforms import InsertChecks, LowerChecks

OPTIMISERS = list(PASSES[PASSES.index(InsertChecks) + 1 : PASSES.index(LowerChecks)])
SOURCE = """extern "C" {
__global__ void pair(int *out, int i) { out[i] = 1; out[i + 1] = 2; }
__global__ void loop(int *out, int n) {
#pragma unroll 1
    for (int i = threadIdx.x; i < n; i += 4) { out[2 * i] = i; out[2 * i + 1] = n; }
}
__global__ void branch(int *out, int i) {
    out[i] = 1;
    if (threadIdx.x == 0) ((volatile int *)out)[i + 1] = 2;
}
__global__ void tile(int *out, int n) {
    __shared__ int own[8];
    own[threadIdx.x & 7] = 1;
    own[threadIdx.x + n] = n;
    __syncthreads();
    out[threadIdx.x] = own[threadIdx.x & 3];
}
__global__ void gather(int *out, int i) {
    int j = out[0] + i;
    out[j] = 1;
    out[j + 1] = 2;
}
}"""
# The largest second argument with which each kernel is correct, for 16 elements and 4 threads.
BUGS = {"pair": 14, "loop": 8, "branch": 14, "tile": 4, "gather": 14}


class Outcome(NamedTuple):
    violations: list
    output: np.ndarray
    proved: bool


@functools.cache
def _ptx(source):
    return compile_source(source, "k.cu")


def parsed(source=SOURCE):
    return parse_ptx(_ptx(source), "k.ptx")


def through_text(module):
    module = parse_module(standard_context(), str(module), "k.mlir")
    verify(module)
    return module


def launch(sanitizer, function, number):
    out, before = np.zeros(16, np.int32), sanitizer.statistics.proved
    function((1,), (4,), (out, number))
    found = sorted((v.kind, v.line, v.offset) for v in sanitizer.violations())
    return Outcome(found, out, sanitizer.statistics.proved > before)


def findings(ptx, checked=True):
    """By kernel and "clean" or "bug". Code without checks gets no bug."""
    with cucatch.Sanitizer("sim") as s:
        module = s.load(code=ptx, checked=checked)
        return {
            (name, mode): launch(s, module.get_function(name), largest + (mode == "bug"))
            for name, largest in BUGS.items()
            for mode in ("clean", "bug")[: 1 + checked]
        }
