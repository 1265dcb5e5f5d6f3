"""A real GPU, on CuPy's current device and stream."""

from __future__ import annotations

import contextlib
import copy
import ctypes
import importlib
import time
from collections.abc import Callable, Mapping, Sequence
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from typing import Any, NamedTuple

from cucatch import abi, manifest_io
from cucatch.device import DeviceError, Dim3
from cucatch.errors import CucatchError, InputError
from cucatch.lowering.registers import assemble_or_relax, isa_version, limit_registers
from cucatch.runtime import driver as cuda
from cucatch.runtime import newer_ptx
from cucatch.runtime.gpu_stack import STACK_FACTOR, STACK_MARGIN, stack_budget, with_unbounded_stack
from cucatch.runtime.map_layout import is_layout_known

_COMPUTE_CAPABILITY = (75, 76)
_STACK_LIMIT, _HEAP_LIMIT = 0, 2
_REGISTERS, _MAX_DYNAMIC_SHARED = 4, 8
_RANGE_START, _RANGE_SIZE = 11, 12
_ERROR_LOG, _ERROR_LOG_SIZE = 5, 6
_ATTACH_GLOBAL = _NON_BLOCKING = 1
_PORTABLE_AND_MAPPED = 3
_BUSY_WAIT_SECONDS = 0.002

_stack_limits: dict[int, tuple[int, int]] = {}  # by context: the program's, and the raised one


class _Refusal(NamedTuple):
    cause: str
    too_new: bool  # the PTX's version is


class GpuDevice:
    def __init__(self) -> None:
        self.driver = cuda.load_driver()
        self.cupy = _import_cupy()
        try:
            self.ordinal: int = self.cupy.cuda.runtime.getDevice()
        except RuntimeError as error:
            raise DeviceError(f"CuPy cannot use the GPU: {error}") from None
        handle = self.driver.get("cuDeviceGet", c_int, self.ordinal)
        self._context = self.driver.get("cuDevicePrimaryCtxRetain", c_void_p, handle)
        major, minor = (
            self.driver.get("cuDeviceGetAttribute", c_int, attribute, handle)
            for attribute in _COMPUTE_CAPABILITY
        )
        self.architecture = major * 10 + minor
        self._own_stream: int | None = None
        self._resources: dict[int, str] = {}  # each handle, and the call that frees it

    def beside_kernels(self) -> GpuDevice:
        """The same device on a stream of its own, whose copies wait for no kernel."""
        self._bind()
        other = copy.copy(self)
        other._own_stream = self.driver.get("cuStreamCreate", c_void_p, _NON_BLOCKING)
        self._resources[other._own_stream] = "cuStreamDestroy_v2"
        return other

    def stream(self) -> int:
        """The stream to use now. It also makes our context current in this thread."""
        self._bind()
        return self._own_stream or self.cupy.cuda.get_current_stream().ptr

    def allocate(self, size: int, *, managed: bool = False) -> int:
        self._bind()
        if size >> 63:
            raise self.driver.error(cuda.OUT_OF_MEMORY)
        if managed:
            address = self.driver.get("cuMemAllocManaged", c_uint64, size, _ATTACH_GLOBAL)
        else:
            address = self.driver.get("cuMemAlloc_v2", c_uint64, size)
        self._resources[address] = "cuMemFree_v2"
        return address

    def release(self, address: int) -> None:
        self._bind()
        self.driver.call(self._resources.pop(address), address)

    def allocate_mapped(self, size: int) -> tuple[int, memoryview]:
        self._bind()
        host = self.driver.get("cuMemHostAlloc", c_void_p, size, _PORTABLE_AND_MAPPED)
        self._resources[host] = "cuMemFreeHost"
        ctypes.memset(host, 0, size)
        address = self.driver.get("cuMemHostGetDevicePointer_v2", c_uint64, host, 0)
        return address, memoryview((ctypes.c_ubyte * size).from_address(host)).cast("B")

    def write(self, address: int, data: bytes | memoryview) -> None:
        data = bytes(data)
        self._finish("cuMemcpyAsync", address, data, len(data))

    def read(self, address: int, size: int) -> bytes:
        buffer = ctypes.create_string_buffer(size)
        self._finish("cuMemcpyAsync", buffer, address, size)
        return buffer.raw

    def fill(self, address: int, word: int, count: int) -> None:
        self._finish("cuMemsetD32Async", address, word, count)

    def address_range(self, address: int) -> tuple[int, int] | None:
        self._bind()
        functions = self.driver.functions
        start, size = c_uint64(), c_size_t()
        ranges = []
        status = functions["cuMemGetAddressRange_v2"](byref(start), byref(size), address)
        if status in cuda.FAULTS:
            raise self.driver.error(status)
        if not status:
            ranges.append((start.value, size.value))
        # One buffer can span several mappings of a reserved range, and this gives the whole.
        query = functions["cuPointerGetAttribute"]
        if not (
            query(byref(start), _RANGE_START, address) or query(byref(size), _RANGE_SIZE, address)
        ):
            ranges.append((start.value, size.value))
        inside = [(base, length) for base, length in ranges if base <= address < base + length]
        return max(inside, key=lambda found: found[1], default=None)

    def open_range(self) -> tuple[int, int]:
        """Kernels can use registered host memory, and a non-PIE program's heap lies low."""
        start = 1 << 32
        with contextlib.suppress(OSError), open("/proc/self/maps", "rb") as maps:
            heaps = [int(line.split(b"-")[0], 16) for line in maps if line.endswith(b"[heap]\n")]
            start = min([start, *heaps])
        return start, 1 << abi.TAG_SHIFT

    def heap_size(self) -> int:
        self._bind()
        return self.driver.get("cuCtxGetLimit", c_size_t, _HEAP_LIMIT)

    def stack_budget(self) -> int:
        limits = _stack_limits.get(self._context)
        return stack_budget(*limits) if limits else 0

    def load(self, ptx: str, name: str, original: str | None = None) -> GpuModule:
        """Twins get no more registers than their originals leave room for.

        `original` is the PTX before it was checked, which is quicker to measure.
        """
        manifest = manifest_io.extract(ptx, name)
        if manifest is None:
            return self._assemble(ptx, name, {})
        plain = self._assemble(original or ptx, name, {})
        used = {kernel.name: plain.registers(kernel.name) for kernel in manifest.kernels}
        self.release(plain.handle)
        if any(s.reads_tensor_map for s in manifest.sites) and not is_layout_known(self.driver):
            message = "it uses tensor maps, and this driver's have a layout that is not known"
            raise InputError(f"{message}: load it with checked=False", name)
        if with_unbounded_stack(original or ptx):
            self._raise_stack_limit()
        limited = limit_registers(ptx, manifest, used)
        return assemble_or_relax(limited, lambda text: self._assemble(text, name, used))

    def synchronize(self) -> None:
        self._wait(self.stream())
        self.driver.call("cuCtxSynchronize")

    def close(self) -> None:
        """Free everything. After a fault the driver refuses, and there is nothing to be done."""
        with contextlib.suppress(DeviceError):
            self.synchronize()
            while self._resources:
                handle, call = self._resources.popitem()
                self.driver.call(call, handle)

    def _bind(self) -> None:
        current = c_void_p()
        self.driver.functions["cuCtxGetCurrent"](byref(current))
        if current.value is None:
            self.driver.call("cuCtxSetCurrent", self._context)
        elif current.value != self._context:
            raise DeviceError(f"this Sanitizer belongs to GPU {self.ordinal}, which is not current")

    def _finish(self, name: str, *arguments: object) -> None:
        stream = self.stream()
        self._wait(stream)
        self.driver.call(name, *arguments, stream)
        self.driver.call("cuStreamSynchronize", stream)

    def _wait(self, stream: int) -> None:
        """Wait in Python, where Ctrl-C is heard even if a kernel never ends."""
        patience = time.monotonic() + _BUSY_WAIT_SECONDS
        while self.driver.functions["cuStreamQuery"](stream) == cuda.NOT_READY:
            if time.monotonic() > patience:
                time.sleep(0.0002)

    def _assemble(self, ptx: str, name: str, used: Mapping[str, int]) -> GpuModule:
        ptx = ptx.encode("ascii", "replace").decode()  # ptxas refuses the rest, even in comments
        loaded = self._load_image(ptx.encode())
        if isinstance(loaded, _Refusal) and loaded.too_new:
            loaded = self._load_newer_ptx(ptx, name, used)
        if isinstance(loaded, _Refusal):
            message = f"the driver cannot load it on sm_{self.architecture}: {loaded.cause}"
            raise InputError(message, name)
        return loaded

    def _load_newer_ptx(self, ptx: str, name: str, used: Mapping[str, int]) -> GpuModule | _Refusal:
        for older in newer_ptx.under_older_versions(ptx):
            loaded = self._load_image(older.encode())
            if isinstance(loaded, GpuModule):
                return loaded
            if not loaded.too_new:  # it needs a feature that the driver lacks
                break
        major, minor = divmod(self.driver.get("cuDriverGetVersion", c_int) // 10, 100)
        try:
            cubin = newer_ptx.as_cubin(ptx, self.architecture, major, used)
        except CucatchError as error:
            version = "{}.{}".format(*isa_version(ptx))
            raise InputError(
                f"PTX {version} is newer than the driver, which supports CUDA {major}.{minor}, "
                f"and {error}: update the driver, or install the compiler and nvJitLink of one "
                f"release of CUDA {major}",
                name,
            ) from None
        return self._load_image(cubin)

    def _load_image(self, image: bytes) -> GpuModule | _Refusal:
        self._bind()
        handle, buffer = c_void_p(), ctypes.create_string_buffer(1 << 14)
        options = (c_int * 2)(_ERROR_LOG, _ERROR_LOG_SIZE)
        values = (c_void_p * 2)(ctypes.addressof(buffer), len(buffer))
        load = self.driver.functions["cuModuleLoadDataEx"]
        status = load(byref(handle), image, len(options), options, values)
        if status in cuda.FAULTS:
            raise self.driver.error(status)
        if status:
            log = buffer.value.decode(errors="replace").strip()
            too_new = status == cuda.UNSUPPORTED_PTX_VERSION or "Unsupported .version" in log
            return _Refusal(log.partition("\n")[0] or str(self.driver.error(status)), too_new)
        assert handle.value is not None
        self._resources[handle.value] = "cuModuleUnload"
        return GpuModule(self, handle.value)

    def _raise_stack_limit(self) -> None:
        limit = self.driver.get("cuCtxGetLimit", c_size_t, _STACK_LIMIT)
        if _stack_limits.get(self._context, (0, 0))[1] != limit:
            with contextlib.suppress(DeviceError):  # no memory for it: recursion goes unchecked
                self.driver.call("cuCtxSetLimit", _STACK_LIMIT, STACK_FACTOR * limit + STACK_MARGIN)
            raised = self.driver.get("cuCtxGetLimit", c_size_t, _STACK_LIMIT)
            _stack_limits[self._context] = (limit, raised)


class GpuModule:
    def __init__(self, device: GpuDevice, handle: int) -> None:
        self.handle = handle
        self._driver = device.driver
        self._stream: Callable[[], int] = device.stream
        self._functions: dict[str, int] = {}
        self._shared_limits: dict[str, int] = {}

    def registers(self, kernel: str) -> int:
        return self._driver.get("cuFuncGetAttribute", c_int, _REGISTERS, self._function(kernel))

    def launch(
        self,
        kernel: str,
        grid: Dim3,
        block: Dim3,
        shared_bytes: int,
        arguments: Sequence[bytes],
        *,
        cooperative: bool = False,
    ) -> None:
        stream = self._stream()
        function = self._functions.get(kernel) or self._function(kernel)
        if shared_bytes > self._shared_limits[kernel]:
            self._allow_shared(kernel, shared_bytes)
        pointers = (ctypes.c_char_p * len(arguments))(*arguments)
        call = (function, *grid, *block, shared_bytes, stream, pointers)
        if cooperative:
            status = self._driver.functions["cuLaunchCooperativeKernel"](*call)
        else:
            status = self._driver.functions["cuLaunchKernel"](*call, None)
        if status:
            raise self._driver.error(status, f"cannot launch {kernel} with {grid} x {block}")

    def _function(self, kernel: str) -> int:
        function = self._driver.get("cuModuleGetFunction", c_void_p, self.handle, kernel.encode())
        limit = self._driver.get("cuFuncGetAttribute", c_int, _MAX_DYNAMIC_SHARED, function)
        self._shared_limits[kernel] = limit
        self._functions[kernel] = function
        return function

    def _allow_shared(self, kernel: str, size: int) -> None:
        allow = self._driver.functions["cuFuncSetAttribute"]
        if status := allow(self._functions[kernel], _MAX_DYNAMIC_SHARED, size):
            raise self._driver.error(
                status, f"cannot give {kernel} {size:,} bytes of shared memory"
            )
        self._shared_limits[kernel] = size


def _import_cupy() -> Any:
    try:
        return importlib.import_module("cupy")
    except ImportError:
        raise DeviceError(
            'CuPy is not installed (`pip install ".[cu13]"` in a clone of cucatch)'
        ) from None
