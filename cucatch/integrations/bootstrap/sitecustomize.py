"""Python imports this as it starts under `cucatch run`. It only waits for a framework's import.

Every Python in the run loads it, whatever its version and environment, so it imports nothing
that start-up has not imported already.
"""

import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))
_PACKAGE_PARENT = os.path.abspath(os.path.join(_HERE, "..", "..", ".."))
_WATCHED = (
    *("cupy", "numba.cuda", "triton", "torch.cuda", "torch._inductor.cudagraph_trees"),
    *("jax._src.compiler", "cuda.core.utils._program_cache._keys"),
)
_OLDEST_PYTHON = (3, 11)
_AT_START = dict(os.environ)  # the program may clear it
_NEEDED = ("CUCATCH_GENERATION", "CUCATCH_BUILDS_DIR")  # or give a child only a part of it


def _search(name: str, path: "list[str]") -> "Any":
    from importlib.machinery import PathFinder

    return PathFinder.find_spec(name, path)


class _Finder:
    def __init__(self) -> None:
        self._searching = set()  # type: set[str]

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name == "cucatch":  # the one that matches the shim, in any environment
            return _search(name, [_PACKAGE_PARENT])
        if name not in _WATCHED or name in self._searching:
            return None
        self._searching.add(name)  # numba-cuda's finder, like this one, asks all the others
        try:
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            specs = (finder.find_spec(name, path, target) for finder in finders)
            spec = next(filter(None, specs), None)
        finally:
            self._searching.discard(name)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: "Any") -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._loader, name)

    def exec_module(self, module: "Any") -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        if sys.version_info < _OLDEST_PYTHON:
            sys.stderr.write("cucatch: warning: checking " + module.__name__)
            sys.stderr.write(" needs Python 3.11 or later\n")
            return
        from cucatch.integrations.hooks import install

        install(module, _AT_START)


def _run_own_sitecustomize() -> None:
    """Loads the sitecustomize that this one hides, in its place."""
    folders = [os.path.abspath(entry) for entry in sys.path]
    later = folders[folders.index(_HERE) :] if _HERE in folders else []
    spec = _search("sitecustomize", [folder for folder in later if folder != _HERE])
    if spec is not None and spec.loader is not None:
        from importlib.util import module_from_spec

        module = sys.modules["sitecustomize"] = module_from_spec(spec)
        spec.loader.exec_module(module)


TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

if all(name in _AT_START for name in _NEEDED):
    sys.meta_path.insert(0, _Finder())
_run_own_sitecustomize()
