"""Floating-point sums that name no rounding mode, so that `--fmad` decides what is fused."""

from __future__ import annotations

import re

FREE_SUM = re.compile(r"(?<![\w.])(add|sub)((?:\.ftz|\.sat){0,2}\.b?f[0-9])")


def without_fusing(ptx: str) -> str:
    """The same lines, which round as under `--fmad=false` whatever assembles them."""
    return FREE_SUM.sub(r"\1.rn\2", ptx)
