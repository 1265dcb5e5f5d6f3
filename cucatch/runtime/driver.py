"""Loads the CUDA driver through cuda-bindings, and turns its statuses into errors."""

from __future__ import annotations

import ctypes
import functools
import importlib
from typing import Any

from cucatch.device import DeviceError, DeviceFault

OUT_OF_MEMORY = 2
UNSUPPORTED_PTX_VERSION = 222
NOT_READY = 600
# After one of these, every call in the context fails.
FAULTS = frozenset({214, 226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721})


class Driver:
    """Each function of `api` returns a status, and then its results."""

    def __init__(self, api: Any, library: ctypes.CDLL) -> None:
        self.api = api  # `cuda.bindings.driver`
        self.library = library  # the same driver, for a call that `api` cannot make

    def check(self, returned: tuple[Any, ...]) -> None:
        if returned[0]:
            raise self.error(returned[0])

    def result(self, returned: tuple[Any, Any]) -> int:
        self.check(returned)
        return int(returned[1])

    def error(self, status: int, doing: str = "") -> DeviceError:
        status = self.api.CUresult(status)
        name, text = self.api.cuGetErrorName(status)[1], self.api.cuGetErrorString(status)[1]
        message = f"{(text or b'CUDA error').decode()} ({name.decode() if name else int(status)})"
        if status in FAULTS:
            return DeviceFault(message)
        if status == OUT_OF_MEMORY:
            message = "out of device memory"
        return DeviceError(f"{doing}: {message}" if doing else message)


@functools.cache
def load_driver() -> Driver:
    try:  # first, as no extra helps a machine that has no driver
        library = ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise DeviceError("no NVIDIA driver is installed") from None
    driver = Driver(import_from_extra("cuda.bindings.driver", "cuda-bindings"), library)
    try:
        (status,) = driver.api.cuInit(0)
    except RuntimeError:  # cuda-bindings could not look up the driver's functions
        raise DeviceError("libcuda.so.1 is a toolkit's stub, or older than CUDA 12") from None
    if status:
        raise driver.error(status, "the NVIDIA driver found no usable GPU")
    return driver


def import_from_extra(module: str, package: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        advice = '`pip install ".[cu13]"`, or [cu12], in a clone of cucatch'
        raise DeviceError(f"{package} is not installed ({advice})") from None
