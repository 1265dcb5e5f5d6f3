"""What can be read from the machine code of a kernel that has no PTX.

The encodings are those that nvdisasm shows for sm_75 to sm_120.
"""

from __future__ import annotations

import contextlib
import struct
from collections.abc import Iterator
from typing import NamedTuple

from cucatch.toolchain import elf, fatbin
from cucatch.toolchain.code import NoPtxError
from cucatch.toolchain.cubin import Cubin, is_cubin
from cucatch.toolchain.line_tables import Rows, read_table

_INSTRUCTION = struct.Struct("<QQ")
_OPERATION = 0x1FF
_TENSOR_COPIES = (0x1B4, 0x1B5, 0x1B6)  # UTMALDG, UTMASTG and UTMAREDG
_READS = (0x180, 0x181, 0x18A, 0x18B, 0x1A8, 0x1A9)  # LD, LDG, and ATOM and ATOMG with their CAS
_ORDER_SHIFT, _ORDER_MASK = 13, 0xF  # in an instruction's second word
_SYSTEM_WIDE, _SYSTEM_WIDE_BEFORE_SM_80 = 0xA, 0xB
_LITERALS = ("$str", "__unnamed_")


class MachineCode(NamedTuple):
    uses_tensor_maps: bool
    listens: bool  # it reads in a way that sees what the host writes while it runs
    lines: Rows | None


def read_machine_code(image: bytes, kernel: str, binary_version: int) -> MachineCode | None:
    """None if the image has no machine code of that name that can be read."""
    with contextlib.suppress(NoPtxError):  # it is damaged, or too large
        for cubin in _cubins(image, binary_version):
            if cubin.elf.named(f".text.{kernel}"):
                return _read(cubin, kernel, binary_version)
    return None


def variables_in(image: bytes, binary_version: int) -> list[str]:
    """The names of the variables that its code may load from or store to, the largest first.

    Literals are left out, as only `printf` and `assert` read them, and so are empty objects.
    """
    with contextlib.suppress(NoPtxError):  # it is damaged, or too large
        for cubin in _cubins(image, binary_version):
            sizes = cubin.global_variables()
            names = [name for name in sizes if sizes[name] > 1 and not name.startswith(_LITERALS)]
            return sorted(names, key=lambda name: -sizes[name])
    return []


def _cubins(image: bytes, binary_version: int) -> Iterator[Cubin]:
    if is_cubin(image):
        yield Cubin(image)
    elif image.startswith(fatbin.MAGIC):
        entries = fatbin.read_entries(image)
        for entry in sorted(entries, key=lambda entry: (entry.architecture, entry.suffix))[::-1]:
            if entry.kind == fatbin.Kind.CUBIN and entry.architecture <= binary_version:
                yield Cubin(fatbin.Unpacker()(entry))


def _read(cubin: Cubin, kernel: str, binary_version: int) -> MachineCode:
    """Only kernels have a bank of parameters. Any other function may be called by this one."""
    bank = ".nv.constant0."
    others = {section.name.removeprefix(bank) for section in cubin.elf.sections(bank)} - {kernel}
    code = b"".join(
        cubin.elf.content(section)
        for section in cubin.elf.sections(".text.")
        if section.name.removeprefix(".text.") not in others
    )
    if len(code) % _INSTRUCTION.size:
        raise elf.DamagedError
    forms = {
        (first & _OPERATION, second >> _ORDER_SHIFT & _ORDER_MASK)
        for first, second in _INSTRUCTION.iter_unpack(code)
    }
    system_wide = _SYSTEM_WIDE if binary_version >= 80 else _SYSTEM_WIDE_BEFORE_SM_80
    lines = None
    with contextlib.suppress(elf.DamagedError):
        lines = read_table(cubin, ".debug_line").get(f".text.{kernel}")
    return MachineCode(
        uses_tensor_maps=any(operation in _TENSOR_COPIES for operation, _ in forms),
        listens=any((operation, system_wide) in forms for operation in _READS),
        lines=lines,
    )
