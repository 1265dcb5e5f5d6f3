"""Bugs in calls of ATen and cuBLAS: `python aten_bugs.py bug|clean CASE...`.

A case returns whether its result is right. Tensors are copied from the host, as a kernel that
filled them could be the bad launch's own kernel, and would then use up its first launch.
"""

import sys
from types import SimpleNamespace

import torch

N = 1000  # floats, which leave 96 bytes of their block free


def ones(*shape, dtype=torch.float32):
    return torch.ones(shape, dtype=dtype).cuda()


def blob(owner, *shape):
    """What a C++ extension's from_blob makes: it neither knows its owner's size nor keeps it."""
    interface = {"data": (owner.data_ptr(), False), "shape": shape, "version": 2}
    interface["typestr"] = f"<i{owner.element_size()}"
    holder = SimpleNamespace(__cuda_array_interface__=interface)
    return torch.as_tensor(holder, device="cuda").view(owner.dtype)


def holds(tensor, value):
    return bool((tensor.cpu() == value).all())


def read_past(bug):
    owner = ones(N)  # <- buffer read_past
    total = blob(owner, N + bug).sum()  # <- culprit read_past
    return holds(total, N)


def write_past(bug):
    owner = ones(N)  # <- buffer write_past
    blob(owner, N + bug).fill_(3)  # <- culprit write_past
    return holds(owner, 3)


def vector_past(bug):
    """The last store is a vector, which starts inside the tensor."""
    owner = ones(4095)  # <- buffer vector_past
    blob(owner, 4095 + bug).fill_(3)  # <- culprit vector_past
    return holds(owner, 3)


def freed(bug):
    owner = ones(N)  # <- buffer freed
    stale = blob(owner, N)
    if bug:
        del owner  # <- freed freed
    stale.mul_(2)  # <- culprit freed
    return bug or holds(owner, 2)


def freed_later(bug):
    owner = ones(1100)  # <- buffer freed_later
    stale = blob(owner, 1100)
    for turn in range(51):
        if bug and turn == 50:
            del owner  # <- freed freed_later
        stale.add_(1)  # <- culprit freed_later
    return bug or holds(owner, 52)


def backward_gather(bug):
    """The backward pass runs in a thread of its own."""
    table = ones(N)  # <- buffer backward_gather
    index = torch.tensor([0, 7, N - 1 + bug]).cuda()

    class Lookup(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x.clone()

        @staticmethod
        def backward(context, gradient):
            return blob(table, N + 1).gather(0, index)  # <- culprit backward_gather

    x = ones(3).requires_grad_()
    Lookup.apply(x).backward(ones(3))
    return holds(x.grad, 1)


def single_product(bug):
    factor = ones(512, 512)
    owner = ones(512 * 512 - 64 * bug)  # <- buffer single_product
    torch.mm(factor, factor, out=blob(owner, 512, 512))  # <- culprit single_product
    return holds(owner, 512)


def half_product(bug):
    factor = ones(512, 512, dtype=torch.bfloat16)
    owner = ones(512 * 512 - 64 * bug, dtype=torch.bfloat16)  # <- buffer half_product
    torch.mm(factor, factor, out=blob(owner, 512, 512))  # <- culprit half_product
    return holds(owner, 512)


def reused_at_once(bug):
    """By the time that the overrun happens, the host has given its address to a longer tensor."""
    torch.cuda._sleep(1)  # loading a kernel may wait for the device
    ones(N).fill_(0)
    owner = ones(N)  # <- buffer reused_at_once
    address, view = owner.data_ptr(), blob(owner, N + bug)
    torch.cuda._sleep(1_000_000_000)
    view.fill_(3)  # <- culprit reused_at_once
    del owner
    successor = torch.empty(N + 20, device="cuda").fill_(4)
    assert successor.data_ptr() == address, "the block was not reused"
    assert not torch.cuda.current_stream().query(), "the host waited for the device"
    return holds(successor, 4)


if __name__ == "__main__":
    variant, *cases = sys.argv[1:]
    for case in cases:
        right = globals()[case](variant == "bug")
        assert right or variant == "bug", f"{case} gave a wrong result"
        print("finished", case, flush=True)
