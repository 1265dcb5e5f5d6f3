"""Which argument and element `cucatch run` names where one buffer is passed several times."""

import sys

from shim_harness import HERE, build_kernels

from cucatch.run.journal import LAUNCH_POINTERS
from cucatch.runtime.details import Element

FIRST = [f"p{index}" for index in range(LAUNCH_POINTERS)]
SOURCE = f"""
extern "C" __global__ void twice(float* a, double* b, long i) {{ b[i] = *a; }}
extern "C" __global__ void many(int* {", int* ".join(FIRST)}, short* a, short* b, long i) {{
    (i & 1 ? a : b)[i] = *{" + *".join(FIRST)};
}}
"""
PROGRAM = f"""
import sys
sys.path.insert(0, sys.argv[1])
from driver_api import Cuda
cu = Cuda(open(sys.argv[2], "rb").read())
p, q = cu.malloc(64), cu.malloc(64)
cu.launch("twice", 1, p, p + 16, 6)
cu.launch("many", 1, q, *[p] * {LAUNCH_POINTERS - 1}, q, q, 32)
cu.CtxSynchronize()
"""


def test_the_same_buffer_in_several_arguments(stand_in, tmp_path):
    (source := tmp_path / "k.cu").write_text(SOURCE)
    build_kernels(tmp_path, source)
    run = stand_in.run(sys.executable, "-c", PROGRAM, HERE, tmp_path / "kernels.ptx")
    named = {v.kernel: (v.argument, v.element) for v in run.violations}
    assert named == {"twice": (1, Element("b", "double", (6,))), "many": (None, None)}, run
