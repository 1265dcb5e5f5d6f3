"""Which of an access's frames is the user's own."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # Numba's adapter imports this module into the program
    from cucatch.manifest import Frame

_HEADER = re.compile(r"\.(h|hh|hpp|hxx|h\+\+|cuh|inl|inc|ipp|tcc)$", re.I)
_LIBRARY_HEADER = re.compile(
    r"/(site|dist)-packages/|^/usr/(local/)?(include|lib)/|/cuda(-[\d.]+)?/(bin/\.\./)?include/"
    r"|/targets/[^/]+/include/|/include/(cccl|crt|cub|thrust|cuda|nv|cutlass|cute|c\+\+)/"
    r"|/cooperative_groups[/.]|(^|/)(__nv_\w+|sm_\d+_\w+|device_\w*functions)\.h(pp)?$"
    r"|(^|/)cucatch\.h$|(^|/)cuda_(fp\d+|bf16|pipeline\w*|awbarrier\w*)\.h(pp)?$"
)
_LIBRARY_PYTHON = re.compile(r"/(triton/language|numba|numba_cuda|torch/_inductor/runtime)/.*\.py$")
_TEST = re.compile(r"/tests/(.*/)?test_[^/]*\.py$")
GENERATED_PTX = "<generated PTX>"  # the file of compiled source's instructions without line info
_OWN, _OWN_HEADER, _LIBRARY = range(3)


def is_test(file: str) -> bool:
    """A package's tests are its user, also where they are installed with it."""
    return _TEST.search(file) is not None


def _rank(file: str) -> int:
    if file == GENERATED_PTX:
        return _LIBRARY
    if is_test(file):
        return _OWN
    is_header = _HEADER.search(file) or "." not in os.path.basename(file)
    if _LIBRARY_PYTHON.search(file) or (is_header and _LIBRARY_HEADER.search(file)):
        return _LIBRARY
    return _OWN_HEADER if _HEADER.search(file) else _OWN


def is_library(file: str) -> bool:
    """Whether a file belongs to CUDA, a system library or a framework's kernel language."""
    return _rank(file) == _LIBRARY


def users_frame(frames: Sequence[Frame]) -> Frame | None:
    """The innermost frame outside headers, else the innermost outside libraries' headers."""
    own = [frame for frame in frames if not is_library(frame.file)]
    return min(own, key=lambda frame: (frame.line == 0, _rank(frame.file)), default=None)


def blamed_frame(frames: Sequence[Frame]) -> Frame | None:
    """The user's if there is one, else the innermost."""
    return users_frame(frames) or next(iter(frames), None)
