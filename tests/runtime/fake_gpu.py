"""A CUDA driver on the simulator, so that the GPU back end's own code runs without a GPU."""

import ctypes
import re
from ctypes import c_int, c_uint64
from types import SimpleNamespace

from cucatch.device import DeviceError, DeviceFault
from cucatch.frontends.ptx.reader import read_module
from cucatch.runtime import driver
from cucatch.simulator import SimDevice

INVALID_VALUE, NOT_FOUND, ILLEGAL_ADDRESS = 1, 500, 700
_ERROR_TEXT = ctypes.create_string_buffer(b"an illegal memory access was encountered")


def put(address, value, kind=c_uint64):
    kind.from_address(address).value = value


class FakeLibrary:
    """Each method takes what the driver's function of that name takes."""

    def __init__(self):
        self.sim = SimDevice()
        self.fault = 0
        self.limits = {0: 1024, 2: self.sim.heap_size()}
        self.mapped, self.modules, self.functions = {}, [None], [None]
        self.allocations = set()

    def __getitem__(self, name):
        method = getattr(self, name, lambda *arguments: None)
        survives = name.startswith(("cuGetError", "cuCtxGetCurrent"))

        def call(*arguments):
            return self.fault if self.fault and not survives else method(*arguments) or 0

        return ctypes.CFUNCTYPE(c_int, *driver._SIGNATURES[name])(call)

    def cuGetErrorString(self, status, text):
        put(text, ctypes.addressof(_ERROR_TEXT))

    def cuDriverGetVersion(self, version):
        put(version, 13000, c_int)

    def cuDeviceGetAttribute(self, value, attribute, device):
        put(value, {75: 7, 76: 5}[attribute], c_int)

    def cuCtxGetCurrent(self, handle, *_):
        put(handle, 0x1000)

    cuDevicePrimaryCtxRetain = cuStreamCreate = cuCtxGetCurrent

    def cuCtxGetLimit(self, value, limit):
        put(value, self.limits[limit])

    def cuCtxSetLimit(self, limit, value):
        self.limits[limit] = value

    def cuMemAlloc_v2(self, result, size, *_):
        try:
            address = self.sim.allocate(size)
        except DeviceError:
            return driver.OUT_OF_MEMORY
        self.allocations.add(address)
        put(result, address)

    cuMemAllocManaged = cuMemAlloc_v2

    def cuMemFree_v2(self, address):
        self.allocations.remove(address)
        self.sim.release(address)

    def cuMemHostAlloc(self, result, size, flags):
        address, view = self.sim.allocate_mapped(size)
        host = ctypes.addressof(ctypes.c_char.from_buffer(view))
        self.mapped[host] = address
        put(result, host)

    def cuMemHostGetDevicePointer_v2(self, result, host, flags):
        put(result, self.mapped[host])

    def cuMemcpyAsync(self, target, source, size, stream):
        if self.sim.address_range(target):
            self.sim.write(target, ctypes.string_at(source, size))
        else:
            ctypes.memmove(target, self.sim.read(source, size), size)

    def cuMemsetD32Async(self, address, word, count, stream):
        self.sim.fill(address, word, count)

    def cuMemGetAddressRange_v2(self, base, size, address):
        found = self.sim.address_range(address)
        if not found:
            return NOT_FOUND
        put(base, found[0])
        put(size, found[1])

    def cuPointerGetAttribute(self, value, attribute, address):
        found = self.sim.address_range(address)
        return put(value, found[attribute - 11]) if found else INVALID_VALUE

    def cuModuleLoadDataEx(self, result, text, count, options, values):
        ptx = ctypes.string_at(text).decode()
        if float(re.search(r"\.version (\S+)", ptx)[1]) > 9.0:
            return driver.UNSUPPORTED_PTX_VERSION
        put(result, 0x2000 + len(self.modules))
        self.modules.append(ptx)

    def cuModuleGetFunction(self, result, module, name):
        put(result, len(self.functions))
        name = ctypes.string_at(name).decode()
        self.functions.append(SimpleNamespace(name=name, ptx=self.modules[module - 0x2000]))
        self.functions[-1].attributes = {4: 32, 8: 48 << 10}
        self.functions[-1].code = None

    def cuFuncGetAttribute(self, value, attribute, function):
        put(value, self.functions[function].attributes[attribute], c_int)

    def cuFuncSetAttribute(self, function, attribute, value):
        self.functions[function].attributes[attribute] = value

    def cuLaunchKernel(self, handle, gx, gy, gz, bx, by, bz, shared, stream, pointers, *_):
        function = self.functions[handle]
        if shared > function.attributes[8]:
            return INVALID_VALUE
        if function.code is None:
            items = read_module(function.ptx, "fake").items
            kernel = next(item for item in items if getattr(item, "name", "") == function.name)
            function.sizes = [parameter.size for parameter in kernel.params]
            function.code = self.sim.load(function.ptx, "fake")
        addresses = (c_uint64 * len(function.sizes)).from_address(pointers)
        data = [ctypes.string_at(*pair) for pair in zip(addresses, function.sizes, strict=True)]
        try:
            function.code.launch(function.name, (gx, gy, gz), (bx, by, bz), shared, data)
        except DeviceFault:
            self.fault = ILLEGAL_ADDRESS  # as on a GPU, only later calls hear of it

    cuLaunchCooperativeKernel = cuLaunchKernel


def install_fake_gpu(cupy, monkeypatch):
    """Yields CuPy, whose `empty` then takes rounded blocks from one segment and reuses them."""
    library = FakeLibrary()
    fake = driver.Driver(library)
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
