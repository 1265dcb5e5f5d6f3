"""Correct PyTorch that a checker could mistake for bugs: `python aten_legal.py CASE...`."""

import sys

import torch
from torch.testing import assert_close


def small_atomics():
    """ATen updates a small element through the whole word around it."""

    def updates(dtype, size, device):
        index = torch.tensor([0, size - 1, size - 1, size // 2], device=device)
        values = torch.ones(4, dtype=dtype, device=device)
        target = torch.zeros(size, dtype=dtype, device=device)
        yield target.clone().index_add_(0, index, values)
        yield target.clone().scatter_add_(0, index, values)
        for how in ("sum", "prod", "amax") if dtype != torch.bool else ():
            yield target.clone().scatter_reduce_(0, index, values, how)

    for dtype in (torch.float16, torch.bfloat16, torch.int16, torch.int8, torch.bool):
        for size in (1, 7, 1021):
            results = [result.cpu() for result in updates(dtype, size, "cuda")]
            assert_close(results, list(updates(dtype, size, "cpu")), rtol=0, atol=0)


def optimizers():
    """Their kernels get many tensors in one struct, beside the stale addresses of earlier ones."""

    def trained(kind, device, **options):
        sizes = (1, 3, 1021, 65537, *range(5, 125, 2))
        weights = [torch.linspace(-1, 1, size).to(device).requires_grad_() for size in sizes]
        optimizer = kind(weights, lr=0.01, **options)
        for _ in range(2):
            for weight in weights:
                weight.grad = weight.detach() + 2
            torch.nn.utils.clip_grad_norm_(weights, 1e4)
            optimizer.step()
            optimizer.zero_grad()
        return torch.cat(weights).detach().cpu()

    for kind in (torch.optim.AdamW, torch.optim.SGD):
        expected = trained(kind, "cpu")
        assert_close(trained(kind, "cuda", foreach=True), expected)
        assert_close(trained(kind, "cuda", fused=True), expected)


def side_streams():
    """Each tensor is dropped while another stream has yet to read it."""
    side, totals = torch.cuda.Stream(), []
    for turn in range(10):
        x = torch.full((1021,), float(turn), device="cuda")
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            torch.cuda._sleep(5_000_000)
            totals.append((x * 2).sum())
        x.record_stream(side)
        del x
        torch.full((1001,), -1.0, device="cuda")
    side.synchronize()
    assert [total.item() for total in totals] == [2042 * turn for turn in range(10)]


def sleep():
    """The host frees and reuses blocks, in other sizes, long before the device comes to them."""
    total = torch.zeros((), device="cuda")
    for cycles in (1, 100_000_000):
        torch.cuda._sleep(cycles)
        for size in range(1020, 900, -7):
            total += torch.ones(size, device="cuda").sum()
    assert total.item() == 2 * sum(range(1020, 900, -7))


def growth():
    """Segments come, grow and go. A tensor may span several mappings."""
    for _ in range(2):
        tensors = [torch.ones(size, device="cuda") for size in (300_001, 3_000_001, 6_000_001)]
        assert [tensor.sum().item() for tensor in tensors] == list(map(len, tensors))
        del tensors
        torch.cuda.empty_cache()


def graph():
    """The same kernels run in the graph and between its replays."""
    x, weights = torch.ones(37, 53, device="cuda"), torch.ones(53, 53, device="cuda")

    def work():
        return ((x @ weights).relu() + 1).sum(0)

    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        work()
    side.synchronize()
    with torch.cuda.graph(captured := torch.cuda.CUDAGraph(), stream=side):
        replayed = work()
    for turn in range(5):
        x.fill_(turn)
        captured.replay()
        eager = work()
        captured.replay()
        assert (replayed + 0).tolist() == eager.tolist() == [37 * (53 * turn + 1)] * 53


if __name__ == "__main__":
    for case in sys.argv[1:]:
        globals()[case]()
        print("finished", case, flush=True)
