"""A real GPU, on CuPy's current device and stream."""

from __future__ import annotations

import contextlib
import copy
import ctypes
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from cucatch import abi, manifest_io
from cucatch.device import DeviceError, Dim3
from cucatch.errors import CucatchError, InputError
from cucatch.frontends.ptx.outline import read_listing
from cucatch.lowering.registers import assemble_or_relax, limit_registers
from cucatch.ptx_heads import version_in
from cucatch.runtime import driver as cuda
from cucatch.runtime import newer_ptx
from cucatch.runtime.gpu_stack import stack_budget, stack_needed
from cucatch.runtime.map_layout import is_layout_known
from cucatch.toolchain.text_edits import under_older_versions

_LEGACY_STREAM = 1
_BUSY_WAIT_SECONDS = 0.002

_stack_limits: dict[int, tuple[int, int]] = {}  # by context: the program's, and the raised one


class _Refusal(NamedTuple):
    cause: str
    too_new: bool  # the PTX's version is


class GpuDevice:
    def __init__(self) -> None:
        self.driver = cuda.load_driver()
        api = self._api = self.driver.api
        self.cupy = cuda.import_from_extra("cupy", "CuPy")
        try:
            self.ordinal: int = self.cupy.cuda.runtime.getDevice()
        except RuntimeError as error:
            raise DeviceError(f"CuPy cannot use the GPU: {error}") from None
        handle = self.driver.result(api.cuDeviceGet(self.ordinal))
        self._context = self.driver.result(api.cuDevicePrimaryCtxRetain(handle))
        major, minor, processors, threads = (
            self.driver.result(api.cuDeviceGetAttribute(attribute, handle))
            for attribute in (
                api.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                api.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                api.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
                api.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR,
            )
        )
        self.architecture = major * 10 + minor
        self._most_threads: int = processors * threads
        self._own_stream: int | None = None
        self._resources: dict[
            int, Callable[[int], Any]
        ] = {}  # each handle, and the call that frees it

    def beside_kernels(self) -> GpuDevice:
        """The same device on a stream of its own, whose copies wait for no kernel."""
        self._bind()
        other = copy.copy(self)
        flags = self._api.CUstream_flags.CU_STREAM_NON_BLOCKING
        other._own_stream = self.driver.result(self._api.cuStreamCreate(flags))
        self._resources[other._own_stream] = self._api.cuStreamDestroy
        return other

    def stream(self) -> int:
        """The stream to use now. It also makes our context current in this thread."""
        self._bind()
        # CuPy's 0 is the legacy stream, but cuda-bindings can be set to read 0 otherwise.
        return self._own_stream or self.cupy.cuda.get_current_stream().ptr or _LEGACY_STREAM

    def allocate(self, size: int, *, managed: bool = False) -> int:
        self._bind()
        if size >> 63:
            raise self.driver.error(cuda.OUT_OF_MEMORY)
        if managed:
            flags = self._api.CUmemAttach_flags.CU_MEM_ATTACH_GLOBAL
            address = self.driver.result(self._api.cuMemAllocManaged(size, flags))
        else:
            address = self.driver.result(self._api.cuMemAlloc(size))
        self._resources[address] = self._api.cuMemFree
        return address

    def release(self, address: int) -> None:
        self._bind()
        self.driver.check(self._resources.pop(address)(address))

    def allocate_mapped(self, size: int) -> tuple[int, memoryview]:
        self._bind()
        api = self._api
        flags = api.CU_MEMHOSTALLOC_PORTABLE | api.CU_MEMHOSTALLOC_DEVICEMAP
        host = self.driver.result(api.cuMemHostAlloc(size, flags))
        self._resources[host] = api.cuMemFreeHost
        ctypes.memset(host, 0, size)
        address = self.driver.result(api.cuMemHostGetDevicePointer(host, 0))
        return address, memoryview((ctypes.c_ubyte * size).from_address(host)).cast("B")

    def write(self, address: int, data: bytes | memoryview) -> None:
        source = np.frombuffer(bytes(data), np.uint8)
        self._finish(self._api.cuMemcpyAsync, address, source.ctypes.data, len(source))

    def read(self, address: int, size: int) -> bytes:
        target = np.empty(size, np.uint8)
        self._finish(self._api.cuMemcpyAsync, target.ctypes.data, address, size)
        return target.tobytes()

    def fill(self, address: int, word: int, count: int) -> None:
        self._finish(self._api.cuMemsetD32Async, address, word, count)

    def address_range(self, address: int) -> tuple[int, int] | None:
        self._bind()
        ranges = []
        status, start, size = self._api.cuMemGetAddressRange(address)
        if status in cuda.FAULTS:
            raise self.driver.error(status)
        if not status:
            ranges.append((int(start), size))
        # One buffer can span several mappings of a reserved range, and this gives the whole.
        query, attributes = self._api.cuPointerGetAttribute, self._api.CUpointer_attribute
        status, start = query(attributes.CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, address)
        if not status:
            status, size = query(attributes.CU_POINTER_ATTRIBUTE_RANGE_SIZE, address)
        if not status:
            ranges.append((int(start), size))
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
        return self.driver.result(
            self._api.cuCtxGetLimit(self._api.CUlimit.CU_LIMIT_MALLOC_HEAP_SIZE)
        )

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
        if any(s.reads_tensor_map for s in manifest.sites) and not is_layout_known(
            self.driver.library
        ):
            message = "it uses tensor maps, and this driver's have a layout that is not known"
            raise InputError(f"{message}: load it with checked=False", name)
        if any(kernel.unbounded_stack for kernel in manifest.kernels):
            self._raise_stack_limit()
        limited = limit_registers(read_listing(ptx, name), manifest, used)
        return assemble_or_relax(limited, lambda listing: self._assemble(listing.text, name, used))

    def synchronize(self) -> None:
        self._wait(self.stream())
        self.driver.check(self._api.cuCtxSynchronize())

    def close(self) -> None:
        """Free everything. After a fault the driver refuses, and there is nothing to be done."""
        with contextlib.suppress(DeviceError):
            self.synchronize()
            while self._resources:
                handle, free = self._resources.popitem()
                self.driver.check(free(handle))

    def _bind(self) -> None:
        status, context = self._api.cuCtxGetCurrent()
        current = 0 if status else int(context)
        if not current:
            self.driver.check(self._api.cuCtxSetCurrent(self._context))
        elif current != self._context:
            raise DeviceError(f"this Sanitizer belongs to GPU {self.ordinal}, which is not current")

    def _finish(self, call: Callable[..., Any], *arguments: int) -> None:
        stream = self.stream()
        self._wait(stream)
        self.driver.check(call(*arguments, stream))
        self.driver.check(self._api.cuStreamSynchronize(stream))

    def _wait(self, stream: int) -> None:
        """Wait in Python, where Ctrl-C is heard even if a kernel never ends."""
        patience = time.monotonic() + _BUSY_WAIT_SECONDS
        while self._api.cuStreamQuery(stream)[0] == cuda.NOT_READY:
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
        for older in under_older_versions(ptx):
            loaded = self._load_image(older.encode())
            if isinstance(loaded, GpuModule):
                return loaded
            if not loaded.too_new:  # it needs a feature that the driver lacks
                break
        major, minor = divmod(self.driver.result(self._api.cuDriverGetVersion()) // 10, 100)
        try:
            cubin = newer_ptx.as_cubin(ptx, name, self.architecture, major, used)
        except CucatchError as error:
            version = "{}.{}".format(*version_in(ptx))
            raise InputError(
                f"PTX {version} is newer than the driver, which supports CUDA {major}.{minor}, "
                f"and {error}: update the driver, or install the compiler and nvJitLink of one "
                f"release of CUDA {major}",
                name,
            ) from None
        return self._load_image(cubin)

    def _load_image(self, image: bytes) -> GpuModule | _Refusal:
        self._bind()
        option, buffer = self._api.CUjit_option, bytearray(1 << 14)
        options = [option.CU_JIT_ERROR_LOG_BUFFER, option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
        load = self._api.cuModuleLoadDataEx
        status, module = load(image + b"\0", len(options), options, [buffer, len(buffer)])
        if status in cuda.FAULTS:
            raise self.driver.error(status)
        if status:
            log = buffer.partition(b"\0")[0].decode(errors="replace").strip()
            too_new = status == cuda.UNSUPPORTED_PTX_VERSION or "Unsupported .version" in log
            return _Refusal(log.partition("\n")[0] or str(self.driver.error(status)), too_new)
        self._resources[int(module)] = self._api.cuModuleUnload
        return GpuModule(self, int(module))

    def _raise_stack_limit(self) -> None:
        stack = self._api.CUlimit.CU_LIMIT_STACK_SIZE
        limit = self.driver.result(self._api.cuCtxGetLimit(stack))
        if _stack_limits.get(self._context, (0, 0))[1] != limit:
            free_memory = self.driver.result(self._api.cuMemGetInfo())
            # If there is no memory for it, recursion goes unchecked.
            self._api.cuCtxSetLimit(stack, stack_needed(limit, free_memory, self._most_threads))
            raised = self.driver.result(self._api.cuCtxGetLimit(stack))
            _stack_limits[self._context] = (limit, raised)


class GpuModule:
    def __init__(self, device: GpuDevice, handle: int) -> None:
        self.handle = handle
        self._driver = device.driver
        self._api = device.driver.api
        self._stream: Callable[[], int] = device.stream
        self._functions: dict[str, Any] = {}  # each a `CUfunction`, which is quicker to pass
        self._shared_limits: dict[str, int] = {}
        attributes = self._api.CUfunction_attribute
        self._max_dynamic_shared = attributes.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES

    def registers(self, kernel: str) -> int:
        attribute = self._api.CUfunction_attribute.CU_FUNC_ATTRIBUTE_NUM_REGS
        return self._driver.result(self._api.cuFuncGetAttribute(attribute, self._function(kernel)))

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
        # cuda-bindings packs only scalars itself, and more slowly.
        pointers = (ctypes.c_char_p * len(arguments))(*arguments)
        call = (function, *grid, *block, shared_bytes, stream, pointers)
        if cooperative:
            (status,) = self._api.cuLaunchCooperativeKernel(*call)
        else:
            (status,) = self._api.cuLaunchKernel(*call, 0)
        if status:
            raise self._driver.error(status, f"cannot launch {kernel} with {grid} x {block}")

    def _function(self, kernel: str) -> Any:
        status, function = self._api.cuModuleGetFunction(self.handle, kernel.encode())
        if status:
            raise self._driver.error(status)
        limit = self._api.cuFuncGetAttribute(self._max_dynamic_shared, function)
        self._shared_limits[kernel] = self._driver.result(limit)
        self._functions[kernel] = function
        return function

    def _allow_shared(self, kernel: str, size: int) -> None:
        allow = self._api.cuFuncSetAttribute
        if status := allow(self._functions[kernel], self._max_dynamic_shared, size)[0]:
            raise self._driver.error(
                status, f"cannot give {kernel} {size:,} bytes of shared memory"
            )
        self._shared_limits[kernel] = size
