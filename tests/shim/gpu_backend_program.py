"""Makes each driver call of the GPU back end, through the real cuda-bindings to the stand-in."""

import ctypes
import struct
import sys
from ctypes import c_int, c_void_p
from pathlib import Path
from types import SimpleNamespace

import pytest
import stand_in_driver
from stand_in_parts import INVALID_VALUE, DriverError, low, put, word

from cucatch.device import DeviceError, DeviceFault
from cucatch.errors import InputError
from cucatch.runtime.gpu import GpuDevice
from cucatch.runtime.map_layout import is_layout_known

RANGE_START, RANGE_SIZE, REGISTERS = 11, 12, 4
INVALID_PTX, UNSUPPORTED_PTX_VERSION, ILLEGAL_ADDRESS = 218, 222, 700
ERROR_TEXT = b"it went wrong"


class Driver(stand_in_driver.Driver):
    """With the calls that only the GPU back end makes."""

    reserved = None  # a range that spans several allocations

    def cuDeviceGet(self, out, ordinal):
        put(out, ordinal, c_int)

    def cuDriverGetVersion(self, out):
        put(out, 12040, c_int)

    def cuGetErrorString(self, error, out):
        put(out, ctypes.cast(ERROR_TEXT, c_void_p).value)

    def cuPointerGetAttribute(self, out, attribute, address):
        if not self.reserved:
            raise DriverError(INVALID_VALUE)
        put(out, self.reserved[{RANGE_START: 0, RANGE_SIZE: 1}[low(attribute)]])

    def cuModuleLoadDataEx(self, out, image, count, options, values):
        if b".version 99" in ctypes.string_at(image):
            raise DriverError(UNSUPPORTED_PTX_VERSION)
        if ctypes.string_at(image) == b"nonsense":
            assert (c_int * low(count)).from_address(options)[:] == [5, 6]  # the log and its size
            ctypes.memmove(word(values), b"first line\nsecond", min(17, word(values + 8)))
            raise DriverError(INVALID_PTX)
        self.cuModuleLoadData(out, image)


def use_memory(gpu, driver):
    address, side = gpu.allocate(64), gpu.beside_kernels()
    side.fill(address, 0xFFFF_FFFF, 16)
    gpu.write(address + 4, memoryview(b"abcd"))
    assert gpu.read(address, 12) == b"\xff" * 4 + b"abcd" + b"\xff" * 4
    assert gpu.read(address, 0) == b""
    start, size = gpu.address_range(address + 8)
    assert start == address and 64 <= size < 1 << 33
    assert gpu.address_range((1 << 64) - 1) is None
    driver.reserved = (address - 512, 1 << 33)
    assert gpu.address_range(address) == driver.reserved
    gpu.release(gpu.allocate(8, managed=True))
    mapped, view = gpu.allocate_mapped(8)
    gpu.write(mapped, b"from gpu")
    assert bytes(view) == b"from gpu"
    assert gpu.heap_size() == driver.device.heap_size()
    with pytest.raises(DeviceError, match="out of device memory"):
        gpu.allocate(1 << 62)


def use_modules(gpu, driver, ptx):
    module, out = gpu.load(ptx, "kernels.ptx"), gpu.allocate(16)
    for count, cooperative in ((2, False), (4, True)):
        gpu.fill(out, 0xFFFF_FFFF, 4)
        arguments = [struct.pack("Q", out), struct.pack("i", count)]
        module.launch("fill", (1, 1, 1), (count, 1, 1), 60000, arguments, cooperative=cooperative)
        assert gpu.read(out, 16).count(b"\xff") == 4 * (4 - count)
    driver.objects[driver.functions[module.handle, b"fill"]].attributes[REGISTERS] = 24
    assert module.registers("fill") == 24
    with pytest.raises(DeviceError, match=r"^it went wrong \(CUDA_ERROR_\w+\)$"):
        module.registers("missing")
    with pytest.raises(InputError, match=r"on sm_75: first line$"):
        gpu.load("nonsense", "bad.ptx")
    with pytest.raises(InputError, match=r"supports CUDA 12\.4, and nvJitLink"):
        gpu.load(".version 99.0\n", "new.ptx")
    gpu._raise_stack_limit()
    assert driver.stack_limit > 1024 and gpu.stack_budget()


def main():
    stand_in_driver.Driver = Driver
    driver = stand_in_driver.attach(ctypes.CDLL("libcuda.so.1"))
    runtime, stream = SimpleNamespace(getDevice=lambda: 0), SimpleNamespace(ptr=0)
    cuda = SimpleNamespace(runtime=runtime, get_current_stream=lambda: stream)
    sys.modules["cupy"] = SimpleNamespace(cuda=cuda)
    gpu = GpuDevice()
    driver.contexts[-1] = 0  # as in a new thread
    use_memory(gpu, driver)
    assert driver.contexts == [stand_in_driver.CONTEXT]
    use_modules(gpu, driver, Path(sys.argv[1]).read_text())
    assert is_layout_known(gpu.driver.library)
    driver.failing["cuCtxSynchronize"] = ILLEGAL_ADDRESS
    with pytest.raises(DeviceFault):
        gpu.synchronize()
    gpu.close()
    assert not (driver.sizes or driver.mapped or driver.modules or driver.streams or driver.misused)


if __name__ == "__main__":
    main()
