"""Single operations through torch.compile."""

import torch
from torch.nn import functional

from benchmarks.calls import Call, Make, adding_to
from benchmarks.calls.compiling import compiled, varying
from benchmarks.calls.tensors import labels, normal

CALLS: dict[str, Make] = {}
INEXACT = {"embedding_backward"}
call = adding_to(CALLS)


@call
def interpolate(step: int) -> Call:
    x = varying(normal(8, 16, 240 + 2 * step, 320 + 2 * step, dtype=torch.float32), 2, 3)
    return lambda: _enlarge(x)


@compiled
def _enlarge(x: torch.Tensor) -> torch.Tensor:
    return functional.interpolate(x, scale_factor=2, mode="bilinear")


@call
def layer_norm_gelu(step: int) -> Call:
    x = varying(normal(65_000 + 8 * step, 1024), 0)
    weight, bias = normal(1024, seed=1), normal(1024, seed=2)
    return lambda: _norm(x, weight, bias)


@compiled
def _norm(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    return functional.gelu(functional.layer_norm(x, weight.shape, weight, bias))


@call
def softmax(step: int) -> Call:
    scores = varying(normal(4, 12, 1100 + 4 * step, 1100 + 4 * step), 2, 3)
    return lambda: _attend(scores)


@compiled
def _attend(scores: torch.Tensor) -> torch.Tensor:
    return (scores / 8).softmax(-1)


@call
def cross_entropy(step: int) -> Call:
    rows = 4000 + 8 * step
    logits, wanted = varying(normal(rows, 32_000), 0), varying(labels(32_000, rows), 0)
    return lambda: _loss(logits, wanted)


@compiled
def _loss(logits: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
    return functional.cross_entropy(logits.float(), wanted)


@call
def embedding_backward(step: int) -> Call:
    table = normal(32_000, 768, dtype=torch.float32).requires_grad_()
    words = _embed(varying(labels(32_000, 30_000 + 8 * step), 0), table)
    gradient = normal(*words.shape, dtype=torch.float32, seed=1)
    return lambda: torch.autograd.grad(words, table, gradient, retain_graph=True)


@compiled
def _embed(tokens: torch.Tensor, table: torch.Tensor) -> torch.Tensor:
    return functional.embedding(tokens, table)


@call
def max_pool(step: int) -> Call:
    x = varying(normal(64 + step, 64, 112, 112, dtype=torch.float32), 0)
    return lambda: _pool(x)


@compiled
def _pool(x: torch.Tensor) -> torch.Tensor:
    return functional.max_pool2d(x.relu(), 3, 2, 1)
