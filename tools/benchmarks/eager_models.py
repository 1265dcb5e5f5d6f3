"""Two models that PyTorch trains eagerly, so that nearly all their kernels have no PTX.

`python -m benchmarks.eager_models MODEL [--attach]` obeys the lines that benchmark_eager.py sends.
"""

import ctypes
import functools
import json
import sys
import time

import torch
from torch import nn

from cucatch.toolchain.patching import find_library

VOCABULARY, CLASSES = 8191, 101

Problem = tuple[nn.Module, torch.Tensor, torch.Tensor]  # a model, its input and the labels


def transformer(batch: int = 8) -> Problem:
    layer = nn.TransformerEncoderLayer(512, 8, 2048, batch_first=True, activation="gelu")
    model = nn.Sequential(
        nn.Embedding(VOCABULARY, 512),
        nn.TransformerEncoder(layer, 4),
        nn.Linear(512, VOCABULARY),
        nn.Flatten(0, 1),
    )
    return model, torch.randint(VOCABULARY, (batch, 250)), torch.randint(VOCABULARY, (batch * 250,))


def normed_convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.first = normed_convolution(inputs, outputs, 3, stride)
        self.second = normed_convolution(outputs, outputs, 3)
        self.skip = normed_convolution(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (self.second(self.first(x).relu_()) + self.skip(x)).relu_()


def resnet(batch: int = 16) -> Problem:
    """It has ResNet-18's layers."""
    widths = (64, 64, 64, 128, 128, 256, 256, 512, 512)
    model = nn.Sequential(
        normed_convolution(3, 64, 7, 2),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(3, 2, 1),
        *map(Residual, widths, widths[1:]),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(512, CLASSES),
    )
    return model, torch.randn(batch, 3, 112, 112), torch.randint(CLASSES, (batch,))


# With the small batches, the GPU waits for the host, whose time then counts in full.
MODELS = {
    "transformer": transformer,
    "resnet": resnet,
    "transformer-large": functools.partial(transformer, 128),
    "resnet-large": functools.partial(resnet, 512),
}


class Training:
    def __init__(self, name: str, *, channels_last: bool = False) -> None:
        torch.manual_seed(0)
        self.model, self._input, self._labels = (part.to("cuda") for part in MODELS[name]())
        if channels_last:
            self.model.to(memory_format=torch.channels_last)
            self._input = self._input.to(memory_format=torch.channels_last)
        self._optimizer = torch.optim.AdamW(self.model.parameters(), 1e-4)

    def step(self) -> float:
        with torch.autocast("cuda", torch.bfloat16):
            loss = nn.functional.cross_entropy(self.model(self._input), self._labels)
        loss.backward()
        nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        self._optimizer.step()
        self._optimizer.zero_grad()
        return loss.item()


def attach_library() -> None:
    """It needs a callback, for which any harmless function will do."""
    ctypes.CDLL("libcuda.so.1").cuInit(0)
    subscribe = ctypes.CDLL(str(find_library())).sanitizerSubscribe
    if status := subscribe(ctypes.byref(ctypes.c_void_p()), ctypes.CDLL(None).getpid, None):
        raise SystemExit(f"NVIDIA's library did not attach: error {status}")


def main(name: str, *options: str) -> None:
    """The first line starts CUDA. Each later one is the seconds to train for, at least a step."""
    torch.optim.AdamW([torch.zeros(1)])  # the first optimizer imports much of PyTorch
    print("READY", flush=True)
    sys.stdin.readline()
    if "--attach" in options:
        attach_library()
    training, seconds = Training(name), []
    torch.cuda.synchronize()
    print("READY", flush=True)
    for line in sys.stdin:
        now = time.perf_counter()
        end = now + float(line)
        while now <= end:
            training.step()
            start, now = now, time.perf_counter()
            seconds.append(now - start)
        print("READY", flush=True)
    print("RESULT", json.dumps(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])
