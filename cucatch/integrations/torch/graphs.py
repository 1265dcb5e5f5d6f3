"""Lets the graphs of `mode="reduce-overhead"` go on with new tensors in the places of old ones.

PyTorch replays one only after it has found its static inputs at the addresses that it recorded.
"""

from __future__ import annotations

from types import ModuleType
from typing import Any

from cucatch.integrations.hooks import wrap
from cucatch.run import client


def install(trees: ModuleType) -> None:
    @wrap(trees.CUDAGraphNode, "_record")
    def record(original: Any, *args: Any, **kwargs: Any) -> Any:
        with client.graphs_that_follow_blocks():
            return original(*args, **kwargs)
