# mypy: ignore-errors
"""The benchmark's Triton kernels, compiled ahead of time, which needs no GPU."""

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def triton_softmax(x, out, stride, n, B: tl.constexpr):
    at = tl.program_id(0) * stride
    j = tl.arange(0, B)
    v = tl.load(x + at + j, mask=j < n, other=float("-inf"))
    e = tl.exp(v - tl.max(v, 0))
    tl.store(out + at + j, e / tl.sum(e, 0), mask=j < n)


@triton.jit
def triton_matmul(a, b, c, m, n, k, B: tl.constexpr, BK: tl.constexpr):
    rows = tl.program_id(0) * B + tl.arange(0, B)[:, None]
    cols = tl.program_id(1) * B + tl.arange(0, B)[None, :]
    ks = tl.arange(0, BK)
    pa = a + rows * k + ks[None, :]
    pb = b + ks[:, None] * n + cols
    acc = tl.zeros([B, B], tl.float32)
    for done in range(0, k, BK):
        ta = tl.load(pa, mask=(rows < m) & (ks[None, :] < k - done), other=0.0)
        tb = tl.load(pb, mask=(cols < n) & (ks[:, None] < k - done), other=0.0)
        acc = tl.dot(ta, tb, acc)
        pa += BK
        pb += BK * n
    tl.store(c + rows * n + cols, acc.to(tl.float16), mask=(rows < m) & (cols < n))


@triton.jit
def triton_attention(q, k, v, out, n, B: tl.constexpr, D: tl.constexpr):
    head = tl.program_id(1) * n * D
    rows = tl.program_id(0) * B + tl.arange(0, B)
    tile = head + rows[:, None] * D + tl.arange(0, D)[None, :]
    tq = tl.load(q + tile, mask=rows[:, None] < n, other=0.0)
    pk = tl.make_block_ptr(k + head, (D, n), (1, D), (0, 0), (D, B), (0, 1))
    pv = tl.make_block_ptr(v + head, (n, D), (D, 1), (0, 0), (B, D), (1, 0))
    peak = tl.full([B], float("-inf"), tl.float32)
    norm = tl.zeros([B], tl.float32)
    acc = tl.zeros([B, D], tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * B, B):
        s = tl.dot(tq, tl.load(pk, boundary_check=(1,), padding_option="zero"))
        s = tl.where(rows[:, None] >= start + tl.arange(0, B)[None, :], s, -1e9)
        top = tl.maximum(peak, tl.max(s, 1))
        w = tl.exp2(s - top[:, None])
        fade = tl.exp2(peak - top)
        norm = norm * fade + tl.sum(w, 1)
        tv = tl.load(pv, boundary_check=(0,), padding_option="zero")
        acc = tl.dot(w.to(tl.float16), tv, acc * fade[:, None])
        peak = top
        pk = tl.advance(pk, (0, B))
        pv = tl.advance(pv, (B, 0))
    tl.store(out + tile, acc / norm[:, None], mask=rows[:, None] < n)


# By name: argument types, constants, compiler options.
SIGNATURES = {
    "triton_softmax": ("*fp32 *fp32 i32 i32", {"B": 2048}, {}),
    "triton_matmul": ("*fp16 *fp16 *fp16 i32 i32 i32", {"B": 128, "BK": 32}, {"num_stages": 3}),
    "triton_attention": ("*fp16 *fp16 *fp16 *fp16 i32", {"B": 64, "D": 64}, {"num_stages": 2}),
}


def compile_kernel(name: str, capability: int) -> tuple[str, int]:
    """The kernel's PTX, and the dynamic shared memory that it must be launched with."""
    function = globals()[name]
    types, constants, options = SIGNATURES[name]
    types = types.split()
    signature = dict(zip(function.arg_names, types + ["constexpr"] * len(constants), strict=True))
    # What the JIT assumes when pointers and sizes are multiples of 16.
    hints = {(i,): [["tt.divisibility", 16]] for i in range(len(types))}
    kernel = triton.compile(
        ASTSource(function, signature, constants, hints),
        target=GPUTarget("cuda", capability, 32),
        options=options,
    )
    return kernel.asm["ptx"], kernel.metadata.shared
