"""Writes small MLIR kernels."""

import numpy as np


def kernel(arguments, body, outside="", attributions=""):
    constants = "".join(f"%c{n} = arith.constant {n} : index\n" for n in range(5))
    return f"""gpu.module @m {{
        {outside}
        gpu.func @k({arguments}) {attributions} kernel {{
            %i = gpu.thread_id x
            {constants}{body}
            gpu.return
        }}
    }}"""


def line_of(text, needle):
    [number] = [n for n, line in enumerate(text.splitlines(), 1) if needle in line]
    return number


def bf16(values):
    """The bits of the nearest bf16 numbers."""
    bits = np.asarray(values, np.float32).view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16)


def from_bf16(bits):
    return (bits.astype(np.uint32) << 16).view(np.float32)
