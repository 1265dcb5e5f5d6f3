"""Small but real programs that live in streams and graphs: `python workloads.py NAME`.

Each prints results that are the same in every run.
"""

import sys

import torch
from torch import nn
from torch.nn import functional

DEVICE = "cuda"


def prefetched(batches):
    """Copies and normalises the next batch on a side stream, while the caller uses this one."""
    main, side = torch.cuda.current_stream(), torch.cuda.Stream()
    mean, deviation = (torch.full((1, 3, 1, 1), value, device=DEVICE) for value in (127.0, 64.0))
    side.wait_stream(main)

    def load(batch):
        with torch.cuda.stream(side):
            images, labels = (part.pin_memory().to(DEVICE, non_blocking=True) for part in batch)
            return (images.float() - mean).div_(deviation), labels

    upcoming = load(batches[0])
    for following in [*batches[1:], None]:
        main.wait_stream(side)
        current = upcoming
        for part in current:
            part.record_stream(main)
        upcoming = following and load(following)
        yield current


def prefetched_training():
    layers = [nn.Flatten(), nn.Linear(3 * 16 * 16, 96), nn.LayerNorm(96), nn.GELU()]
    model = nn.Sequential(*layers, nn.Linear(96, 10)).to(DEVICE)
    optimizer = torch.optim.AdamW(model.parameters())
    batches = [
        (torch.randint(256, (size, 3, 16, 16), dtype=torch.uint8), torch.randint(10, (size,)))
        for size in [32, 32, 32, 19] * 10
    ]
    losses = []
    for images, labels in prefetched(batches):
        torch.cuda._sleep(20_000_000)  # as with a large model, the host runs ahead
        optimizer.zero_grad()
        loss = functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    return torch.stack(losses).tolist()


def graph_trees():
    from torch._inductor.cudagraph_trees import get_manager

    manager = get_manager(0, create_if_none_exists=False)
    assert manager and list(manager.get_roots()), "no CUDA graph was recorded"
    return manager


class Forked(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.left, self.right = nn.Linear(24, 40), nn.Linear(40, 8), nn.Linear(40, 8)

    def forward(self, x):
        hidden = self.stem(x).relu()
        if x[0, 0] > 0:  # breaks the graph
            return self.left(hidden).tanh()
        return self.right(hidden).sigmoid()


def compiled_training():
    model = Forked().to(DEVICE)
    compiled = torch.compile(model, mode="reduce-overhead", dynamic=False)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    results = []
    # A branch that is first taken after a replay makes the tree restore the allocator's state.
    steps = [(16, 1)] * 4 + [(16, -1)] * 4 + [(7, 1)] * 4 + [(16, 1), (7, 1), (16, -1)] * 2
    for size, sign in steps:
        torch.compiler.cudagraph_mark_step_begin()
        x, wanted = torch.randn(size, 24), torch.rand(size, 8)
        x[0, 0] = sign
        optimizer.zero_grad()
        y = compiled(x.to(DEVICE))
        loss = functional.mse_loss(y, wanted.to(DEVICE))
        results.append((loss.item(), y.detach().abs().max().item()))
        loss.backward()
        optimizer.step()
    assert graph_trees().debug_checkpointing_counter, "the tree never restored a checkpoint"
    return results


def generation():
    """With a static cache, transformers compiles the decoding step for CUDA graphs."""
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(
        vocab_size=200,
        hidden_size=64,
        intermediate_size=96,
        num_hidden_layers=1,
        num_attention_heads=4,
        num_key_value_heads=2,
        initializer_range=0.3,
        eos_token_id=None,
        pad_token_id=0,
    )
    model = LlamaForCausalLM(config).to(DEVICE).eval()
    options = {"max_new_tokens": 12, "do_sample": False, "cache_implementation": "static"}
    texts = []
    for _ in range(3):
        prompt = torch.randint(3, 200, (2, 5)).to(DEVICE)
        texts += model.generate(prompt, attention_mask=torch.ones_like(prompt), **options).tolist()
    graph_trees()
    return texts


if __name__ == "__main__":
    # Otherwise kernels are chosen by timing, and round differently from run to run.
    from torch._inductor import config
    from torch._inductor.runtime.triton_heuristics import CachingAutotuner

    config.deterministic, config.shape_padding = True, False
    CachingAutotuner.bench = lambda *_, **__: 1.0
    torch.manual_seed(0)
    print("result", globals()[sys.argv[1]](), flush=True)
