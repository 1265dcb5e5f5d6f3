"""What the calls through torch.compile share."""

from collections.abc import Callable
from typing import Any

import torch

# Tuning by timing would give each side other kernels.
OPTIONS = {"deterministic": True, "triton.autotune_pointwise": False, "shape_padding": False}


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    return torch.compile(function, options=OPTIONS)


def varying(tensor: torch.Tensor, *dimensions: int) -> torch.Tensor:
    """New sizes of these dimensions need no new kernels."""
    for dimension in dimensions:
        torch._dynamo.maybe_mark_dynamic(tensor, dimension)
    return tensor
