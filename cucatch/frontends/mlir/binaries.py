"""Reads the PTX that `--gpu-lower-to-nvvm-pipeline` leaves in `gpu.binary` ops."""

from __future__ import annotations

import re
import zlib
from collections import Counter

from xdsl.dialects.builtin import ModuleOp

from cucatch.errors import InputError
from cucatch.frontends.mlir.symbols import qualified
from cucatch.frontends.ptx.builder import build_module
from cucatch.frontends.ptx.dumps import Section
from cucatch.frontends.ptx.linking import link
from cucatch.ptx_heads import parameter_counts, target_in

_BINARY = re.compile(r'^\s*(?:gpu\.binary\s+@([\w$]+)|"gpu\.binary").*', re.MULTILINE)
_NAME = re.compile(r'sym_name = "([\w$]+)"')
_ASSEMBLY = re.compile(r'#nvvm\.target.*?assembly = "((?:[^"\\]|\\.)*)"')
_ESCAPE = re.compile(rb"\\([0-9A-F]{2}|\\)")


def read_binaries(text: str, name: str) -> ModuleOp | None:
    """None if there are none. A report's line is that of its binary's PTX."""
    found = [_read(match, text, name) for match in _BINARY.finditer(text)]
    if not found:
        return None
    counts = Counter(kernel for _, section in found for kernel in parameter_counts(section.ptx))
    sections = []
    for module, section in found:
        for kernel in (k for k in parameter_counts(section.ptx) if counts[k] > 1):
            word = rf"(?<![\w$.%]){re.escape(kernel)}(?![\w$.])"
            section = section._replace(ptx=re.sub(word, qualified(module, kernel), section.ptx))
        sections.append(section)
    return build_module(link(sections, f"the PTX in {name}"), zlib.crc32(text.encode()))


def _read(binary: re.Match[str], text: str, name: str) -> tuple[str, Section]:
    assembly, symbol = _ASSEMBLY.search(binary[0]), _NAME.search(binary[0])
    escaped = assembly[1].encode() if assembly else b""
    data = _ESCAPE.sub(lambda m: m[1] if m[1] == b"\\" else bytes.fromhex(m[1].decode()), escaped)
    ptx = data.decode(errors="replace")
    architecture, suffix, _ = target_in(ptx)
    if not architecture:
        message = "this 'gpu.binary' holds no PTX: lower with the option cubin-format=isa"
        raise InputError(message, name, text.count("\n", 0, binary.end()) + 1)
    module = binary[1] or (symbol[1] if symbol else "")
    return module, Section(0, 0, 1, ptx, (), architecture, suffix, relocatable=False)
