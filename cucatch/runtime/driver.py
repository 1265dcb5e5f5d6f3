"""The few CUDA driver calls that the GPU back end makes."""

from __future__ import annotations

import ctypes
import functools
from ctypes import c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

from cucatch.device import DeviceError, DeviceFault

OUT_OF_MEMORY = 2
UNSUPPORTED_PTX_VERSION = 222
NOT_READY = 600
# After one of these, every call in the context fails.
FAULTS = frozenset({214, 226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721})

_P, _ADDRESS = c_void_p, c_uint64
_LAUNCH = (_P, *[c_uint] * 7, _P, _P)
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "cuInit": (c_uint,),
    "cuDriverGetVersion": (_P,),
    "cuGetErrorName": (c_int, _P),
    "cuGetErrorString": (c_int, _P),
    "cuDeviceGet": (_P, c_int),
    "cuDeviceGetAttribute": (_P, c_int, c_int),
    "cuDevicePrimaryCtxRetain": (_P, c_int),
    "cuCtxGetCurrent": (_P,),
    "cuCtxSetCurrent": (_P,),
    "cuCtxGetLimit": (_P, c_int),
    "cuCtxSetLimit": (c_int, c_size_t),
    "cuCtxSynchronize": (),
    "cuStreamCreate": (_P, c_uint),
    "cuStreamDestroy_v2": (_P,),
    "cuStreamQuery": (_P,),
    "cuStreamSynchronize": (_P,),
    "cuMemAlloc_v2": (_P, c_size_t),
    "cuMemAllocManaged": (_P, c_size_t, c_uint),
    "cuMemFree_v2": (_ADDRESS,),
    "cuMemHostAlloc": (_P, c_size_t, c_uint),
    "cuMemHostGetDevicePointer_v2": (_P, _P, c_uint),
    "cuMemFreeHost": (_P,),
    "cuMemcpyAsync": (_P, _P, c_size_t, _P),
    "cuMemsetD32Async": (_ADDRESS, c_uint, c_size_t, _P),
    "cuMemGetAddressRange_v2": (_P, _P, _ADDRESS),
    "cuPointerGetAttribute": (_P, c_int, _ADDRESS),
    "cuModuleLoadDataEx": (_P, _P, c_uint, _P, _P),
    "cuModuleUnload": (_P,),
    "cuModuleGetFunction": (_P, _P, _P),
    "cuFuncGetAttribute": (_P, c_int, _P),
    "cuFuncSetAttribute": (_P, c_int, c_int),
    "cuTensorMapEncodeTiled": (_P, c_int, c_uint, _ADDRESS, *[_P] * 4, *[c_int] * 4),
    "cuLaunchKernel": (*_LAUNCH, _P),
    "cuLaunchCooperativeKernel": _LAUNCH,
}
_OPTIONAL = {"cuTensorMapEncodeTiled"}  # it came with CUDA 12, and few modules need it


class Driver:
    """`functions` return a status; `call` and `get` raise instead."""

    def __init__(self, library: ctypes.CDLL) -> None:
        names = [name for name in _SIGNATURES if name not in _OPTIONAL or hasattr(library, name)]
        self.functions: dict[str, Any] = {name: library[name] for name in names}
        for name, function in self.functions.items():
            function.argtypes = _SIGNATURES[name]

    def call(self, name: str, *arguments: object) -> None:
        if status := self.functions[name](*arguments):
            raise self.error(status)

    def get(self, name: str, result: Any, *arguments: object) -> int:
        """Call a function whose first parameter receives a value of the ctypes type `result`."""
        value = result()
        self.call(name, ctypes.byref(value), *arguments)
        return value.value or 0

    def error(self, status: int, doing: str = "") -> DeviceError:
        name, text = ctypes.c_char_p(), ctypes.c_char_p()
        self.functions["cuGetErrorName"](status, ctypes.byref(name))
        self.functions["cuGetErrorString"](status, ctypes.byref(text))
        code = name.value.decode() if name.value else status
        message = f"{(text.value or b'CUDA error').decode()} ({code})"
        if status in FAULTS:
            return DeviceFault(message)
        if status == OUT_OF_MEMORY:
            message = "out of device memory"
        return DeviceError(f"{doing}: {message}" if doing else message)


@functools.cache
def load_driver() -> Driver:
    try:
        driver = Driver(ctypes.CDLL("libcuda.so.1"))
    except OSError:
        raise DeviceError("no NVIDIA driver is installed") from None
    except AttributeError:
        raise DeviceError("the NVIDIA driver is too old") from None
    if status := driver.functions["cuInit"](0):
        raise driver.error(status, "the NVIDIA driver found no usable GPU")
    return driver
