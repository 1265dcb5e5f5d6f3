"""The edits that are made to PTX as text, because no IR of it is at hand.

Each is for PTX that goes to the driver or that another tool made, and keeps its lines in place.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from cucatch.ptx_heads import VERSION_LINE, version_in

# One that names no rounding mode, and so lets `--fmad` decide whether a product is fused into it.
FREE_SUM = re.compile(r"(?<![\w.])(add|sub)((?:\.ftz|\.sat){0,2}\.b?f[0-9])")


def without_fusing(ptx: str) -> str:
    """The same lines, which round as under `--fmad=false` whatever assembles them."""
    return FREE_SUM.sub(r"\1.rn\2", ptx)


def under_older_versions(ptx: str) -> Iterator[str]:
    """The same code, newest first. A version only adds features, and the driver checks for them."""
    major, minor = version_in(ptx)
    for older in reversed(range(minor)):
        yield VERSION_LINE.sub(f".version {major}.{older}", ptx, count=1)


def with_addresses_of(ptx: str, table: str, functions: Sequence[str]) -> str:
    """Functions are numbered as they are met, so a table at the end changes no number."""
    return f"{ptx}\n.global .align 8 .u64 {table}[] = {{{', '.join(functions)}}};\n"
