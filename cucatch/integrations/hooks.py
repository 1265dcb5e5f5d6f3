"""Installs a framework's hooks, and keeps one that no longer fits from breaking the program."""

from __future__ import annotations

import contextlib
import functools
import importlib
import sys
from collections.abc import Callable, Iterator, Mapping
from types import ModuleType
from typing import Any

from cucatch.integrations.notices import first_line, warn_once
from cucatch.run.client import at_start

# For each module that the bootstrap watches: our modules, and what each lets cucatch check.
_HOOKS = {
    "cupy": {"cupy.kernels": "CuPy's kernels", "cupy.pool": "CuPy's memory pool"},
    "numba.cuda": {"numba.kernels": "Numba's kernels", "numba.frees": "Numba's deferred frees"},
    "triton": {"triton": "Triton's kernels"},
    "torch.cuda": {"torch.allocator": "PyTorch's caching allocator"},
    "torch._inductor.cudagraph_trees": {"torch.graphs": "the graphs of torch.compile"},
    "jax._src.compiler": {"jax": "the kernels in JAX's persistent caches"},
    "cuda.core.utils._program_cache._keys": {"cuda_core": "cuda.core's cached programs"},
}
_installed: set[str] = set()


def install(module: ModuleType, environ: Mapping[str, str]) -> None:
    """`environ` is what the process started with."""
    at_start.update(environ)
    if module.__name__ in _installed:  # it has been reloaded
        return
    _installed.add(module.__name__)
    for name in _HOOKS[module.__name__]:
        with guarded(name):
            importlib.import_module(f"{__package__}.{name}").install(module)


@contextlib.contextmanager
def guarded(hook: str) -> Iterator[None]:
    """Turns a failure in the named hook module's own code into a warning."""
    try:
        yield
    except Exception as error:
        watched, names = next(item for item in _HOOKS.items() if hook in item[1])
        package = watched.partition(".")[0]
        version = getattr(sys.modules.get(package), "__version__", "of unknown version")
        warn_once(
            f"cannot check {names[hook]}: the hook does not fit {package} {version} "
            f"({type(error).__name__}: {first_line(error)})"
        )


def wrap(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Replaces `owner.name` by the decorated function, which gets the original first."""
    original = getattr(owner, name)

    def replace(function: Callable[..., Any]) -> None:
        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            return function(original, *args, **kwargs)

        setattr(owner, name, wrapper)

    return replace
