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
    "a shift where the row is a power of two": (
        """unsigned i = t, s = h + 1, row, column;
        if (s & s - 1) { row = i / s; column = i - row * s; }
        else { column = i & s - 1; row = i >> __popc(s - 1); }
        sum = p[row * w + column];""",
        31 * W + 4,
    ),
    "a shift that takes a power of two for granted": ("sum = p[t >> __popc(h)];", 32),
    "a long division": ("sum = p[(t + 1LL * w * w) % (1LL * h * h)];", H * H),
    "a reflected border": (
        """int i = t - 5; i = (i < 0 ? -1 - i : i) % (2 * h);
        sum = p[min(i, 2 * h - 1 - i)];""",
        H,
    ),
    "a mirrored border": (
        "int i = 1 + (abs(t - 5) - 1) % (2 * h - 2); sum = p[min(i, 2 * h - 2 - i)];",
        H,
    ),
    "a wrapped border": ("int i = (t - 5) % h; sum = p[i < 0 ? i + h : i];", H),
    "a border with a sentinel": (
        """int x = t % 8 - 1, y = t / 8 - 1;
        x = x < 0 || x >= h ? -1 : x; y = y < 0 || y >= h ? -1 : y;
        if ((x | y) >= 0) sum = p[y * w + x];""",
        2 * W + H,
    ),
    "a negative stride": ("sum = p[381 + t * (long long)-h];", 382),
    "the row above, unless it is the first": (
        "if (t / 8 % 4 > 0) sum = p[t - 8];",
        THREADS - 8,
    ),
    "what is left for the last block": (
        """unsigned left = w / 3 - blockIdx.x * 64;
        if (left >= 64) sum = p[t]; else if (threadIdx.x < left) sum = -p[t];""",
        W // 3,
    ),
    "a resized image": (
        "sum = p[(int)fmaxf((t + 0.5f) * 0.25f - 0.5f, 0.0f)] + p[(int)(t * 0.25f)];",
        THREADS // 4,
    ),
    "a binary search": (
        """int low = 0, high = w;
        while (low < high) {
          int middle = low + (high - low) / 2;
          if (p[middle] < t + 1) low = middle + 1; else high = middle;
        }
        sum = low;""",
        W,
    ),
    "a path for small sizes": ("if (w < 32) sum = p[w + 64]; else sum = -p[t % 4];", 4),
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
