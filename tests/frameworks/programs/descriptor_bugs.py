"""Bugs in Triton's tensor descriptors, and their clean versions."""

import cases
import descriptor_kernels as kernels
import numpy as np
import torch
import triton
from triton.tools.ragged_tma import create_ragged_descriptor
from triton.tools.tensor_descriptor import TensorDescriptor

BOX = [8, 64]
triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.uint8, device="cuda"))


def ramp(rows):
    return torch.arange(rows * 64, dtype=torch.int32, device="cuda").reshape(rows, 64)


def zeros(*shape):
    return torch.zeros(shape, dtype=torch.int32, device="cuda")


def described(tensor, rows=None, box=BOX):
    shape = [rows or tensor.shape[0], tensor.shape[1]]
    return TensorDescriptor(tensor, shape, list(tensor.stride()), box)


def host_descriptor(bug):
    """The descriptor is too long in both, and only the bug goes there."""
    source, target = ramp(20), zeros(*BOX)
    kernels.copy_tile[(1,)](described(source, 32), described(target), 13 if bug else 12)
    return target.cpu(), source[12:].cpu()


class Address:
    """Outlives its tensor, as a cached descriptor's does."""

    def __init__(self, tensor):
        address, self.dtype = tensor.data_ptr(), tensor.dtype
        self.data_ptr = lambda: address


def freed_tensor(bug):
    source, target = ramp(8), zeros(*BOX)
    reader = TensorDescriptor(Address(source), BOX, [64, 1], BOX)
    if bug:
        del source
    kernels.copy_tile[(1,)](reader, described(target), 0)
    return target.cpu(), np.arange(8 * 64).reshape(BOX)


def rounds_up_row(bug):
    width = 50 if bug else 48
    source, target = ramp(8), zeros(7 * 64 + width).as_strided((8, width), (64, 1))
    kernels.copy_tile[(1,)](described(source), described(target), 0)
    return target.cpu(), source[:, :width].cpu()


def reduction(bug):
    target = zeros(12, 64)
    kernels.add_tile[(1,)](described(target, 13 if bug else 12), 8)
    return target.sum(1).cpu(), [0] * 8 + [64] * 4


def device_descriptor(bug):
    source, target = ramp(20), zeros(19 if bug else 20, 64)
    kernels.copy_rows[(1,)](source, target, 20)
    return target.cpu(), source.cpu()


def ragged(bug):
    source, target = ramp(20), zeros(*BOX)
    reader = create_ragged_descriptor(source, BOX)
    kernels.copy_batch[(1,)](reader, described(target), 15, 6 if bug else 5)
    return target.cpu(), np.pad(source[15:].cpu().numpy(), ((0, 3), (0, 0)))


def matmul(bug):
    """Small integers, so that every sum is exact."""
    size, depth, box = 200, 520, [64, 64]
    a, b = torch.randint(-3, 4, (2, size, depth))
    expected = (a @ b.T).numpy()
    a, b = a.half().cuda(), b.half().cuda()
    c = torch.zeros(2, size, size, device="cuda")
    descriptors = (described(a, size + bug, box), described(b, box=box), described(c[0], box=box))
    kernels.multiply[(4, 4)](*descriptors, depth)
    kernels.multiply_pointers[(4, 4)](a, b, c[1], size, depth)
    return c.cpu(), [expected, expected]


cases.run(globals())
