"""Generated scripts and links, kept in the cache so that builds can remember their paths."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import shlex
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from cucatch.errors import CucatchError
from cucatch.textio import describe_error
from cucatch.toolchain.cache import NOEXEC_ADVICE, cache_root


def python_script(module: str) -> str:
    """A shell script that calls `module.main()` from this cucatch, whatever its environment."""
    package_parent = str(Path(__file__).resolve().parents[3])
    # The folder of the running script differs from one caller to the next, and holds no library.
    libraries = sys.path if sys.flags.safe_path else sys.path[1:]
    path = list(filter(os.path.isabs, libraries))
    if package_parent not in path:
        path.insert(0, package_parent)
    code = f"import sys; sys.path[:] = {path!a}; from {module} import main; sys.exit(main())"
    return f'#!/bin/sh\nexec {shlex.join([sys.executable, "-IS", "-c", code])} "$@"\n'


def cached_folder(files: Mapping[str, str], links: Mapping[str, str]) -> Path:
    """A folder of executable files and symbolic links, named after its content.

    Every caller replaces what is missing or damaged, each entry in one step, so parallel builds
    need no lock.
    """
    content = json.dumps([files, links], sort_keys=True)
    folder = cache_root() / "nvcc" / hashlib.sha256(content.encode()).hexdigest()[:16]
    try:
        for name, text in files.items():
            if not _is_executable_with(folder / name, text):
                with _replacing(folder / name) as draft:
                    draft.write_bytes(os.fsencode(text))
                    draft.chmod(0o755)
                if not os.access(folder / name, os.X_OK):
                    raise CucatchError(f"cannot run programs in {folder}: {NOEXEC_ADVICE}")
        for name, target in links.items():
            if not (folder / name).is_symlink():
                with _replacing(folder / name) as draft:
                    draft.symlink_to(target)
    except OSError as error:
        raise CucatchError(f"cannot write in {folder}: {describe_error(error)}") from None
    return folder


def _is_executable_with(path: Path, text: str) -> bool:
    return os.access(path, os.X_OK) and path.read_bytes() == os.fsencode(text)


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{os.urandom(8).hex()}")
    yield draft
    draft.replace(path)
