"""Run kernels on a bare `Device`, without checks."""

import functools

import numpy as np

from cucatch.frontends.cuda import compile_source

HEADER = ".version 8.0\n.target sm_90\n.address_size 64\n"


@functools.cache
def compiled(source, *options):
    return compile_source(source, "test.cu", options, architecture=90)


def launch(device, module, kernel, *arguments, grid=1, block=32, shared=0):
    """Arrays are copied in and back; Python integers are passed as 32 bits."""
    buffers, packed = [], []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            address = device.allocate(argument.nbytes)
            device.write(address, argument.tobytes())
            buffers.append((argument, address))
            argument = np.uint64(address)
        packed.append((np.int32(argument) if type(argument) is int else argument).tobytes())
    grid, block = ((*np.atleast_1d(shape).tolist(), 1, 1)[:3] for shape in (grid, block))
    module.launch(kernel, grid, block, shared, packed)
    for array, address in buffers:
        array.flat = np.frombuffer(device.read(address, array.nbytes), array.dtype)
        device.release(address)


def run_ptx(device, body, *, before="", words=32, **shape):
    """Run a kernel body in which %t is the thread and %out the address of its 32-bit result."""
    text = f"""{HEADER}{before}
    .visible .entry k(.param .u64 buffer) {{
        .reg .b32 %t, %r<16>; .reg .b64 %base, %out, %d<8>; .reg .pred %p<4>;
        mov.u32 %t, %tid.x;
        ld.param.u64 %base, [buffer];
        mad.wide.u32 %out, %t, 4, %base;
        {body}
    }}"""
    out = np.zeros(words, np.int32)
    launch(device, device.load(text, "test.ptx"), "k", out, **shape)
    return out
