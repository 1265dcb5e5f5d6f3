"""Liger's Triton kernels. Each call is a forward pass and a backward one."""

from collections.abc import Callable
from typing import Any

import torch
import torch.distributed.tensor  # Liger uses it without importing it
from liger_kernel.ops.cross_entropy import LigerCrossEntropyFunction
from liger_kernel.ops.experimental.embedding import LigerEmbeddingFunction
from liger_kernel.ops.geglu import LigerGELUMulFunction
from liger_kernel.ops.layer_norm import LigerLayerNormFunction
from liger_kernel.ops.rms_norm import LigerRMSNormFunction
from liger_kernel.ops.rope import LigerRopeFunction
from liger_kernel.ops.swiglu import LigerSiLUMulFunction

from benchmarks.calls import Call, Make, adding_to
from benchmarks.calls.tensors import labels, normal

CALLS: dict[str, Make] = {}
INEXACT = {"embedding"}
call = adding_to(CALLS)


def rows(step: int, base: int) -> int:
    """Always odd, as Triton compiles again for a multiple of 16."""
    return base + 1 + 2 * step


def both_ways(forward: Callable[..., Any], inputs: list[torch.Tensor], *gradients: Any) -> Call:
    for tensor in inputs:
        tensor.requires_grad_()

    def run() -> Any:
        outputs = forward(*inputs)
        return outputs, torch.autograd.grad(outputs, inputs, gradients)

    return run


def activations(step: int, count: int) -> list[torch.Tensor]:
    return [normal(rows(step, 8192), 4096, seed=seed) for seed in range(count)]


@call
def rms_norm(step: int) -> Call:
    x, gradient = activations(step, 2)
    inputs = [x, normal(4096)]
    return both_ways(lambda *given: LigerRMSNormFunction.apply(*given, 1e-6), inputs, gradient)


@call
def layer_norm(step: int) -> Call:
    x, gradient = activations(step, 2)
    inputs = [x, normal(4096), normal(4096, seed=1)]
    return both_ways(lambda *given: LigerLayerNormFunction.apply(*given, 1e-6), inputs, gradient)


@call
def swiglu(step: int) -> Call:
    *inputs, gradient = activations(step, 3)
    return both_ways(LigerSiLUMulFunction.apply, inputs, gradient)


@call
def geglu(step: int) -> Call:
    *inputs, gradient = activations(step, 3)
    return both_ways(LigerGELUMulFunction.apply, inputs, gradient)


@call
def rope(step: int) -> Call:
    length = rows(step, 2048)
    q, k, *gradients = (
        normal(4, length, heads, 128, seed=seed).transpose(1, 2)
        for seed, heads in enumerate((32, 8, 32, 8))
    )
    angles = normal(1, length, 128)
    table = angles.cos(), angles.sin()
    return both_ways(lambda *given: LigerRopeFunction.apply(*given, *table), [q, k], *gradients)


@call
def cross_entropy(step: int) -> Call:
    logits, wanted = normal(rows(step, 8192), 32_000), labels(32_000, rows(step, 8192))
    return both_ways(lambda x: LigerCrossEntropyFunction.apply(x, wanted, None)[0], [logits], None)


@call
def embedding(step: int) -> Call:
    table, tokens = normal(32_000, 768, dtype=torch.float32), labels(32_000, rows(step, 16_384))
    gradient = normal(len(tokens), 768, dtype=torch.float32, seed=1)
    return both_ways(lambda x: LigerEmbeddingFunction.apply(x, tokens), [table], gradient)
