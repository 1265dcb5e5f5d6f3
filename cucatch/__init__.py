"""A memory-safety checker for CUDA.

The exports are loaded on first use, so that the compiler can be imported without the runtime.
"""

from __future__ import annotations

import importlib

from cucatch.errors import CucatchError

TYPE_CHECKING = False  # `typing` is slow to import, and `cucatch nvcc` starts once for each file
if TYPE_CHECKING:
    from cucatch.run.pools import declare_allocation, release_allocation
    from cucatch.runtime.details import Kind
    from cucatch.runtime.sanitizer import Sanitizer
    from cucatch.runtime.violation import MemorySafetyError, Violation

__version__ = "0.1.0"
__all__ = [
    "CucatchError",
    "Kind",
    "MemorySafetyError",
    "Sanitizer",
    "Violation",
    "__version__",
    "declare_allocation",
    "release_allocation",
]

_HOMES = {
    "Kind": "cucatch.runtime.details",
    "MemorySafetyError": "cucatch.runtime.violation",
    "Sanitizer": "cucatch.runtime.sanitizer",
    "Violation": "cucatch.runtime.violation",
    "declare_allocation": "cucatch.run.pools",
    "release_allocation": "cucatch.run.pools",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
