"""Frees a Numba array when it dies, not when Numba's queue of deferred frees next empties.

The queue itself is left alone: a real free waits for the device, and would change the timing of
streams. So it serves as a quarantine.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from cucatch.integrations.hooks import guarded, wrap
from cucatch.integrations.numba.kernels import simulated
from cucatch.run import client


def install(cuda: ModuleType) -> None:
    if simulated(cuda):
        return
    pool = client.register_pool("Numba array")

    @wrap(sys.modules["numba.cuda.cudadrv.driver"], "_alloc_finalizer")
    def make_finalizer(original: Any, *args: Any, **kwargs: Any) -> Callable[[], None]:
        queue_free: Callable[[], None] = original(*args, **kwargs)

        def finalize() -> None:
            client.release_allocation(address, pool)
            queue_free()

        with guarded("numba.frees"):
            _, pointer, _, size = args
            address = int(getattr(pointer, "value", pointer))
            client.declare_allocation(address, size, pool=pool)
            return finalize
        return queue_free
