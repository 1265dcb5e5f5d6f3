"""Trains a small torch.compile transformer, and prints its losses and step time as JSON."""

import argparse
import json
import statistics
import sys
import time

import torch
from torch import nn
from torch.nn import functional

VOCABULARY, WIDTH, HEADS, LAYERS, BATCH, LENGTH = 1000, 256, 4, 2, 16, 127


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attention_norm, self.hidden_norm = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.split, self.join = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.widen, self.narrow = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        heads = self.split(self.attention_norm(x)).view(BATCH, LENGTH, 3, HEADS, -1)
        query, key, value = heads.permute(2, 0, 3, 1, 4)
        future = torch.ones(LENGTH, LENGTH, dtype=torch.bool, device=x.device).triu(1)
        scores = (query @ key.transpose(2, 3) / 8).masked_fill(future, -torch.inf)
        x = x + self.join((scores.softmax(-1) @ value).transpose(1, 2).reshape(x.shape))
        return x + self.narrow(functional.gelu(self.widen(self.hidden_norm(x))))


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(VOCABULARY, WIDTH)
        self.places = nn.Parameter(torch.randn(LENGTH, WIDTH))
        self.layers = nn.Sequential(*(Layer() for _ in range(LAYERS)), nn.LayerNorm(WIDTH))
        self.guess = nn.Linear(WIDTH, VOCABULARY)

    def forward(self, text: torch.Tensor) -> torch.Tensor:
        logits = self.guess(self.layers(self.words(text[:, :-1]) + self.places))
        return functional.cross_entropy(logits.flatten(0, 1), text[:, 1:].flatten())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--wait", action="store_true", help="after step 1, wait for stdin to end")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    model = Transformer().to(arguments.device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    # Without this, reductions are tuned by timing, and add in another order from run to run.
    compiled = torch.compile(model, options={"deterministic": True})
    text = torch.randint(VOCABULARY, (BATCH, LENGTH + 1)).to(arguments.device)
    losses, times = [], []
    for _ in range(arguments.steps):
        start = time.perf_counter()
        optimizer.zero_grad()
        loss = compiled(text)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        times.append(time.perf_counter() - start)
        if arguments.wait and len(times) == 1:
            print("READY", flush=True)
            sys.stdin.read()
    seconds = statistics.median(times[len(times) // 2 :])
    print("RESULT", json.dumps({"losses": losses, "seconds": seconds}))


if __name__ == "__main__":
    main()
