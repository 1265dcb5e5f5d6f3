"""PTX to a cubin through nvJitLink, which needs neither ptxas nor the driver's compiler."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any

from cucatch.errors import CucatchError
from cucatch.textio import verbatim_bytes


@functools.cache
def _api() -> Any:
    """Imported on first use: that takes long, and most compilations go to ptxas."""
    try:
        api = importlib.import_module("cuda.bindings.nvjitlink")
        api.version()  # which loads the library
    except ImportError:
        raise CucatchError("nvJitLink needs cuda-bindings, of the cu13 or cu12 extra") from None
    except Exception as error:  # cuda-bindings keeps the classes of these private
        reason = str(error).partition("\n")[0]
        raise CucatchError(f"nvJitLink 12.3 or later is not installed ({reason})") from None
    return api


def release() -> tuple[int, int]:
    """The version of CUDA that it belongs to."""
    major, minor = _api().version()
    return major, minor


def link(ptx: str, options: Sequence[str], libraries: Sequence[bytes] = ()) -> bytes:
    """`options` are those of ptxas, and name the architecture."""
    api = _api()
    refusals = (api.nvJitLinkError, ValueError)  # the second for a status newer than cuda-bindings
    flags = [option if option.startswith("-arch=") else f"-Xptxas={option}" for option in options]
    data = verbatim_bytes(ptx) + b"\0"
    try:
        handle = api.create(len(flags), flags)
    except refusals as error:
        raise CucatchError(f"nvJitLink refuses its options ({error})") from None

    def fetch(size: Callable[[int], int], get: Callable[[int, bytearray], None]) -> bytes:
        buffer = bytearray(size(handle))
        if buffer:
            get(handle, buffer)
        return bytes(buffer)

    try:
        api.add_data(handle, api.InputType.PTX, data, len(data), "checked.ptx")
        for library in libraries:
            api.add_data(handle, api.InputType.ANY, library, len(library), "library")
        api.complete(handle)
        return fetch(api.get_linked_cubin_size, api.get_linked_cubin)
    except refusals as error:
        log = fetch(api.get_error_log_size, api.get_error_log).rstrip(b"\0")
        raise CucatchError(log.decode(errors="replace") or str(error)) from None
    finally:
        api.destroy(handle)
