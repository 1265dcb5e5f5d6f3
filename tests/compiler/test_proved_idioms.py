"""Common kernels are proved at launch when their buffer fits, and reported when it does not."""

import numpy as np
import pytest

import cucatch

KERNEL = """
extern "C" __global__ void k(int* out, const int* p, int w, int h) {
  int t = blockIdx.x * blockDim.x + threadIdx.x, sum = 0;
  %s
  out[t] = sum;
}
"""
W, H, THREADS = 300, 3, 128
# Each body, and the elements of p that it needs.
IDIOMS = {
    "a warp for each row": (
        "if (t / 32 < h) for (int c = t & 31; c < w; c += 32) sum += p[t / 32 * w + c];",
        W * H,
    ),
    "a chunk for each thread": (
        """int c = (w + blockDim.x * gridDim.x - 1) / (int)(blockDim.x * gridDim.x);
        for (int i = t * c; i < min(w, t * c + c); ++i) sum += p[i];""",
        W,
    ),
    "padding on two sides": (
        """int x = threadIdx.x - 1, y = blockIdx.x - 1;
        if (x >= 0 && y >= 0 && x < h && y < h) sum = p[y * w + x];""",
        H,
    ),
    "a constant divisor in a loop": ("for (int i = t; i < w; i += 7) sum += p[i / 20];", W // 20),
}


@pytest.mark.parametrize("settings", [{}, {"prove": False}], ids=str)
@pytest.mark.parametrize("idiom", IDIOMS)
def test_it_is_proved_only_if_it_fits(backend, idiom, settings):
    body, needed = IDIOMS[idiom]
    with cucatch.Sanitizer(backend=backend, **settings) as s:
        kernel = s.load(code=KERNEL % body).get_function("k")
        for count, kinds in ((needed, set()), (needed - 1, {"out-of-bounds"})):
            buffers = (np.uint64(s.malloc(4 * size)) for size in (THREADS, count))
            kernel((2,), (THREADS // 2,), (*buffers, np.int32(W), np.int32(H)))
            assert {violation.kind for violation in s.violations()} == kinds
        assert (s.statistics.proved, s.statistics.checked) == ((0, 2) if settings else (1, 1))
