"""What checks machine code: NVIDIA's Sanitizer library, and our callbacks for it."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from cucatch import abi
from cucatch.errors import CucatchError
from cucatch.frontends.cuda_toolkit import tool_folders

#: The path of `libsanitizer-public.so`. By default NVIDIA's wheel is searched, and then the
#: toolkit.
LIBRARY_VARIABLE = "CUCATCH_SANITIZER_LIBRARY"
_LIBRARY = "libsanitizer-public.so"
_IN_WHEELS = ("cu[0-9]*/compute-sanitizer", "cu[0-9]*/lib", "cuda_sanitizer_api/lib")
_BESIDE_TOOLS = ("../compute-sanitizer", "../lib/nvidia-cuda-toolkit/compute-sanitizer", "../lib")
_HEADER = ".version 6.3\n.target sm_75\n.address_size 64\n"


def find_library() -> Path | None:
    if chosen := os.environ.get(LIBRARY_VARIABLE):
        if not os.path.isfile(chosen):
            raise CucatchError(f"{LIBRARY_VARIABLE} is {chosen}, which is not a file")
        return Path(chosen).absolute()
    files = (folder / _LIBRARY for folder in _folders())
    return next((file.resolve() for file in files if os.path.isfile(file)), None)


def _folders() -> Iterator[Path]:
    """A wheel was installed for this purpose, while a toolkit may be any old one."""
    for packages in sys.path:
        for pattern in _IN_WHEELS:
            yield from sorted(Path(packages, "nvidia").glob(pattern), reverse=True)
    for tools in tool_folders():
        yield from (tools / place for place in _BESIDE_TOOLS)


def callbacks_ptx() -> str:
    from cucatch.lowering.support import support_text

    return _HEADER + support_text(["callbacks"], abi.PATCH_MODULE, [])


def assemble_callbacks(device_version: int, driver_major: int) -> bytes:
    """Only ptxas can keep to the few registers that the library saves for them."""
    from cucatch.toolchain.assemblers import assemblers, run_ptxas
    from cucatch.toolchain.code import Code

    failure = CucatchError("there is no ptxas here (cucatch's cu13 or cu12 extra brings it)")
    options = ["--compile-as-tools-patch", f"-arch=sm_{device_version}"]
    for ptxas in assemblers(Code(()), driver_major or sys.maxsize):
        try:
            return run_ptxas(ptxas, options, callbacks_ptx())
        except CucatchError as error:  # it may be too old for the device
            failure = error
    raise failure
