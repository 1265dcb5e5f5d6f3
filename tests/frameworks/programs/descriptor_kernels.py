"""Triton kernels that use tensor descriptors. They compile without PyTorch or a GPU."""

import triton
import triton.language as tl
from triton.tools.ragged_tma import load_ragged


@triton.jit
def copy_tile(source, target, row):
    tile = source.load([row, 0])  # BUG host_descriptor, BUG freed_tensor
    target.store([0, 0], tile)  # BUG rounds_up_row


@triton.jit
def add_tile(target, row):
    target.atomic_add([row, 0], tl.full((8, 64), 1, tl.int32))  # BUG reduction


@triton.jit
def copy_rows(source, target, rows):
    reader = tl.make_tensor_descriptor(source, [rows, 64], [64, 1], [8, 64])
    writer = tl.make_tensor_descriptor(target, [rows, 64], [64, 1], [8, 64])
    for row in range(0, rows, 8):
        tile = reader.load([row, 0])
        writer.store([row, 0], tile)  # BUG device_descriptor


@triton.jit
def copy_batch(source, target, first, count):
    target.store([0, 0], load_ragged(source, first, count, [0, 0]))  # BUG ragged


@triton.jit
def multiply(a, b, c, depth):
    m, n = tl.program_id(0) * 64, tl.program_id(1) * 64
    total = tl.zeros((64, 64), tl.float32)
    for k in range(0, depth, 64):
        total = tl.dot(a.load([m, k]), b.load([n, k]).T, total)  # BUG matmul
    c.store([m, n], total)


@triton.jit
def multiply_pointers(a, b, c, size, depth):
    multiply(
        tl.make_tensor_descriptor(a, [size, depth], [depth, 1], [64, 64]),
        tl.make_tensor_descriptor(b, [size, depth], [depth, 1], [64, 64]),
        tl.make_tensor_descriptor(c, [size, size], [size, 1], [64, 64]),
        depth,
    )
