"""Whole models with random weights through torch.compile, forward and backward."""

import functools
from collections.abc import Callable

import torch
import torch._functorch.config
from torch.nn import functional

from benchmarks.calls import Call, Make, adding_to
from benchmarks.calls.compiling import compiled, varying
from benchmarks.calls.tensors import labels, normal

CALLS: dict[str, Make] = {}
INEXACT = {"llama_forward", "llama_backward", "resnet_forward", "resnet_backward"}
call = adding_to(CALLS)
VOCABULARY, CLASSES = 8000, 1000

Model = tuple[Callable[..., torch.Tensor], list[torch.Tensor]]  # the loss, and the parameters

# One forward pass serves many backward ones, so these must not overwrite what it saved.
torch._functorch.config.donated_buffer = False


@functools.cache
def llama() -> Model:
    from transformers import LlamaConfig, LlamaForCausalLM

    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=1024,
        intermediate_size=2816,
        num_hidden_layers=2,
        num_attention_heads=16,
        num_key_value_heads=4,
        use_cache=False,
    )
    model = LlamaForCausalLM(config).to("cuda", torch.bfloat16)
    return compiled(lambda text: model(text, labels=text).loss), list(model.parameters())


@functools.cache
def resnet() -> Model:
    """ResNet-18 with one block in each stage: the same kernels, and half as much to compile."""
    from torchvision.models.resnet import BasicBlock, ResNet

    torch.manual_seed(0)
    model = ResNet(BasicBlock, [1, 1, 1, 1], CLASSES)
    model.to("cuda", torch.bfloat16, memory_format=torch.channels_last)
    loss = compiled(lambda images, wanted: functional.cross_entropy(model(images).float(), wanted))
    return loss, list(model.parameters())


def backward(loss: torch.Tensor, parameters: list[torch.Tensor]) -> Call:
    return lambda: torch.autograd.grad(loss, parameters, retain_graph=True)


@call
def llama_forward(step: int) -> Call:
    text = varying(labels(VOCABULARY, 8, 520 + 8 * step), 1)
    return lambda: llama()[0](text)


@call
def llama_backward(step: int) -> Call:
    return backward(llama_forward(step)(), llama()[1])


@call
def resnet_forward(step: int) -> Call:
    images = normal(48 + step, 3, 224, 224).to(memory_format=torch.channels_last)
    batch = varying(images, 0), varying(labels(CLASSES, len(images)), 0)
    return lambda: resnet()[0](*batch)


@call
def resnet_backward(step: int) -> Call:
    return backward(resnet_forward(step)(), resnet()[1])
