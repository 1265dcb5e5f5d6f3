"""The edits that are made to PTX as text, because no IR of it is at hand.

Each is for PTX that goes to the driver or that another tool made, and keeps its lines in place.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from cucatch.ptx_heads import VERSION_LINE, version_in


def under_older_versions(ptx: str) -> Iterator[str]:
    """The same code, newest first. A version only adds features, and the driver checks for them."""
    major, minor = version_in(ptx)
    for older in reversed(range(minor)):
        yield VERSION_LINE.sub(f".version {major}.{older}", ptx, count=1)


def with_addresses_of(ptx: str, table: str, functions: Sequence[str]) -> str:
    """Functions are numbered as they are met, so a table at the end changes no number."""
    return f"{ptx}\n.global .align 8 .u64 {table}[] = {{{', '.join(functions)}}};\n"
