"""The values of function pointers in a cubin that ptxas assembled as a whole program.

Such a pointer is no address, but an offset into a table. Each kernel that needs it has a copy at
the start of its own constant bank, which leads to the kernel's own copies of the functions.
"""

from __future__ import annotations

import struct

from cucatch import gaps
from cucatch.errors import CucatchError
from cucatch.toolchain.cubin import Cubin

_BANK = ".nv.constant2."
_FIRST_WORD = (1).to_bytes(8, "little")  # where a null pointer leads


def function_numbers(cubin: Cubin) -> dict[str, int]:
    copies: dict[str, dict[int, str]] = {}
    for symbol in cubin.symbols:
        kernel = symbol.section.removeprefix(".text.")
        if symbol.kind == "function" and symbol.name.startswith(f"${kernel}$"):
            copies.setdefault(kernel, {})[symbol.value] = symbol.name[len(kernel) + 2 :]
    numbers: dict[str, int] = {}
    for kernel, functions in copies.items():
        bank = cubin.elf.content(cubin.elf.named(_BANK + kernel))
        if not bank.startswith(_FIRST_WORD):
            continue
        for at in range(8, len(bank) - 7, 8):
            name = functions.get(struct.unpack_from("<Q", bank, at)[0])
            if name is None:
                break
            if numbers.setdefault(name, at) != at:
                raise CucatchError(gaps.UNKNOWN_FUNCTION_POINTERS)
    return numbers
