"""Import this before CuPy, and its real compiler and pools run with no GPU. Kernels do nothing.

CuPy's compiled modules reach CUDA through the tables that two of them export, which this refills.
"""

import collections
import ctypes
import itertools
from pathlib import Path

from cupy_backends.cuda.api import driver, runtime

from cucatch.integrations.labels import kernel_names

loaded = []  # every module image
capacity = 1 << 30

_C_TYPES = {
    "int": ctypes.c_int,
    "unsigned int": ctypes.c_uint,
    "size_t": ctypes.c_size_t,
    "intptr_t": ctypes.c_ssize_t,
    "PyObject *": ctypes.py_object,
}
_ATTRIBUTES = {75: 9, 76: 0}  # the compute capability
_RELEASE_THRESHOLD = 4
_handles = itertools.count(1000)


class HostMemory:
    def __init__(self):
        self.live = {}

    def malloc(self, size):
        buffer = ctypes.create_string_buffer(size + 512)
        address = -(-ctypes.addressof(buffer) // 512) * 512
        self.live[address] = buffer
        return address

    def free(self, address):
        del self.live[address]


device = HostMemory()  # a program may put other memory here


def _malloc(size, *_):
    return device.malloc(size)


def _load(image):
    assert image.startswith(b"\x7fELF") or kernel_names(image.decode())
    loaded.append(image)
    return next(_handles)


def _copy(target, source, size, *_):
    ctypes.memmove(target, source, size)


_BEHAVIOUR = {
    "getDevice": lambda: 0,
    "getDeviceCount": lambda: 1,
    "getDeviceProperties": lambda _: collections.defaultdict(lambda: 1024),
    "deviceGetAttribute": lambda attribute, _: _ATTRIBUTES.get(attribute, 1024),
    "runtimeGetVersion": lambda: 13000,
    "driverGetVersion": lambda: 13000,
    "memGetInfo": lambda: (capacity, capacity),
    "funcGetAttribute": lambda attribute, _: 32,
    "streamIsCapturing": lambda _: 0,
    "eventQuery": lambda _: 0,
    "memPoolGetAttribute": lambda _, attribute: capacity if attribute == _RELEASE_THRESHOLD else 0,
    "moduleLoadData": _load,
    "moduleLoad": lambda path: _load(Path(path).read_bytes()),
    **dict.fromkeys(["malloc", "mallocManaged", "mallocAsync", "hostAlloc"], _malloc),
    **dict.fromkeys(["free", "freeAsync"], lambda address, *_: device.free(address)),
    **dict.fromkeys(["memcpy", "memcpyAsync"], _copy),
}
_UNTOUCHED = ("check_status", "get_build_version", "_getCUDAMajorVersion")


def _refill(module):
    name_of, make = ctypes.pythonapi.PyCapsule_GetName, ctypes.pythonapi.PyCapsule_New
    name_of.restype, name_of.argtypes = ctypes.c_char_p, [ctypes.py_object]
    make.restype = ctypes.py_object
    make.argtypes = [ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p]
    for name, capsule in module.__pyx_capi__.items():
        signature = name_of(capsule)
        result, is_function, rest = signature.decode().rstrip(")").partition("(")
        parameters = [p for p in rest.split(", ") if p != "void" and "__pyx_" not in p]
        kinds = [_C_TYPES.get(kind.strip()) for kind in (result, *parameters)]
        if not is_function or None in kinds or name in _UNTOUCHED:
            continue
        gives_handle = kinds[0] is not ctypes.py_object
        default = (lambda *_: next(_handles)) if gives_handle else (lambda *_: None)
        function = _BEHAVIOUR.get(name, default)
        callback = ctypes.PYFUNCTYPE(*kinds)(function)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object((callback, signature)))  # outlive shutdown
        module.__pyx_capi__[name] = make(ctypes.cast(callback, ctypes.c_void_p), signature, None)
        setattr(module, name, function)


_refill(runtime)
_refill(driver)
