"""A CUDA driver on the simulator, so that the GPU back end's own code runs without a GPU."""

import ctypes
import re
from ctypes import c_uint64
from types import SimpleNamespace

from cuda.bindings import driver as bindings

from cucatch.device import DeviceError, DeviceFault
from cucatch.frontends.ptx.reader import read_module
from cucatch.runtime import driver
from cucatch.simulator import SimDevice

INVALID_VALUE, NOT_FOUND, ILLEGAL_ADDRESS = 1, 500, 700
SURVIVE_FAULTS = ("cuGetErrorName", "cuGetErrorString", "cuCtxGetCurrent")
WITH_TWO_RESULTS = ("cuMemGetAddressRange", "cuMemGetInfo")
WITHOUT_RESULTS = (
    *("cuCtxSynchronize", "cuCtxSetLimit", "cuStreamQuery", "cuStreamSynchronize"),
    *("cuStreamDestroy", "cuMemFree", "cuMemFreeHost", "cuMemcpyAsync", "cuMemsetD32Async"),
    *("cuModuleUnload", "cuFuncSetAttribute", "cuLaunchKernel", "cuLaunchCooperativeKernel"),
)


class Refused(Exception):
    """With the status."""


class FakeApi:
    """`cuda.bindings.driver`, with its types and constants, and the functions of `FakeLibrary`."""

    def __init__(self, library):
        self._library = library

    def __getattr__(self, name):
        if not name.startswith("cu"):
            return getattr(bindings, name)
        method = getattr(self._library, name)
        results = 2 if name in WITH_TWO_RESULTS else int(name not in WITHOUT_RESULTS)

        def call(*arguments):
            try:
                if self._library.fault and name not in SURVIVE_FAULTS:
                    raise Refused(self._library.fault)
                values = method(*arguments)
            except Refused as refusal:
                return bindings.CUresult(refusal.args[0]), *[None] * results
            return bindings.CUresult.CUDA_SUCCESS, *(values if results == 2 else [values] * results)

        return call


class FakeLibrary:
    """Each method takes what the function of that name takes, and returns its results."""

    def __init__(self):
        self.sim = SimDevice()
        self.fault = 0
        self.limits = {0: 1024, 2: self.sim.heap_size()}
        self.mapped, self.modules = {}, []
        self.allocations = set()

    def cuGetErrorName(self, status):
        return status.name.encode()

    def cuGetErrorString(self, status):
        return b"an illegal memory access was encountered"

    def cuDriverGetVersion(self):
        return 13000

    def cuDeviceGetAttribute(self, attribute, device):
        return {16: 132, 39: 2048, 75: 7, 76: 5}[attribute]

    def cuCtxGetCurrent(self, *_):
        return 0x1000

    cuDeviceGet = cuDevicePrimaryCtxRetain = cuStreamCreate = cuCtxGetCurrent

    def cuCtxSynchronize(self, *_):
        """A launch has ended by the time that it returns."""

    cuStreamQuery = cuStreamSynchronize = cuStreamDestroy = cuCtxSynchronize
    cuMemFreeHost = cuModuleUnload = cuCtxSynchronize

    def cuCtxGetLimit(self, limit):
        return self.limits[limit]

    def cuCtxSetLimit(self, limit, value):
        self.limits[limit] = value

    def cuMemGetInfo(self):
        return 64 << 30, 80 << 30

    def cuMemAlloc(self, size, *_):
        try:
            address = self.sim.allocate(size)
        except DeviceError:
            raise Refused(driver.OUT_OF_MEMORY) from None
        self.allocations.add(address)
        return address

    cuMemAllocManaged = cuMemAlloc

    def cuMemFree(self, address):
        self.allocations.remove(address)
        self.sim.release(address)

    def cuMemHostAlloc(self, size, flags):
        address, view = self.sim.allocate_mapped(size)
        host = ctypes.addressof(ctypes.c_char.from_buffer(view))
        self.mapped[host] = address
        return host

    def cuMemHostGetDevicePointer(self, host, flags):
        return self.mapped[host]

    def cuMemcpyAsync(self, target, source, size, stream):
        if self.sim.address_range(target):
            self.sim.write(target, ctypes.string_at(source, size))
        else:
            ctypes.memmove(target, self.sim.read(source, size), size)

    def cuMemsetD32Async(self, address, word, count, stream):
        self.sim.fill(address, word, count)

    def cuMemGetAddressRange(self, address):
        if not (found := self.sim.address_range(address)):
            raise Refused(NOT_FOUND)
        return found

    def cuPointerGetAttribute(self, attribute, address):
        return self.cuMemGetAddressRange(address)[attribute - 11]

    def cuModuleLoadDataEx(self, image, count, options, values):
        ptx = image.rstrip(b"\0").decode()
        if float(re.search(r"\.version (\S+)", ptx)[1]) > 9.0:
            raise Refused(driver.UNSUPPORTED_PTX_VERSION)
        self.modules.append(ptx)
        return 0x2000 + len(self.modules) - 1

    def cuModuleGetFunction(self, module, name):
        ptx, attributes = self.modules[module - 0x2000], {4: 32, 8: 48 << 10}
        return SimpleNamespace(name=name.decode(), ptx=ptx, attributes=attributes, code=None)

    def cuFuncGetAttribute(self, attribute, function):
        return function.attributes[attribute]

    def cuFuncSetAttribute(self, function, attribute, value):
        function.attributes[attribute] = value

    def cuLaunchKernel(self, function, gx, gy, gz, bx, by, bz, shared, stream, pointers, *_):
        if shared > function.attributes[8]:
            raise Refused(INVALID_VALUE)
        if function.code is None:
            items = read_module(function.ptx, "fake").items
            kernel = next(item for item in items if getattr(item, "name", "") == function.name)
            function.sizes = [parameter.size for parameter in kernel.params]
            function.code = self.sim.load(function.ptx, "fake")
        addresses = (c_uint64 * len(function.sizes)).from_buffer(pointers)
        data = [ctypes.string_at(*pair) for pair in zip(addresses, function.sizes, strict=True)]
        try:
            function.code.launch(function.name, (gx, gy, gz), (bx, by, bz), shared, data)
        except DeviceFault:
            self.fault = ILLEGAL_ADDRESS  # as on a GPU, only later calls hear of it

    cuLaunchCooperativeKernel = cuLaunchKernel


def install_fake_gpu(cupy, monkeypatch):
    """Yields CuPy, whose `empty` then takes rounded blocks from one segment and reuses them."""
    library = FakeLibrary()
    fake = driver.Driver(FakeApi(library), library)
    monkeypatch.setattr(driver, "load_driver", lambda: fake)
    monkeypatch.setattr(cupy.cuda.runtime, "getDevice", lambda: 0)
    monkeypatch.setattr(cupy.cuda, "get_current_stream", lambda: SimpleNamespace(ptr=0))
    monkeypatch.setattr(cupy, "fake_library", library, raising=False)
    unused = [library.sim.allocate(1 << 22)]
    returned = {}

    class PooledMemory(cupy.cuda.BaseMemory):
        def __init__(self, size):
            self.size, self.device_id = size + -size % 512, 0
            if returned.get(self.size):
                self.ptr = returned[self.size].pop()
            else:
                self.ptr, unused[0] = unused[0], unused[0] + self.size

        def __del__(self):
            returned.setdefault(self.size, []).append(self.ptr)

    previous = cupy.cuda.get_allocator()
    cupy.cuda.set_allocator(lambda size: cupy.cuda.MemoryPointer(PooledMemory(size), 0))
    yield cupy
    cupy.cuda.set_allocator(previous)
