"""The stand-in driver's modules and launches.

Loading a module waits for the device. The driver claims to be older than any assembler, so twins
reach it as PTX.
"""

import ctypes
import re
import struct
from ctypes import c_int, c_uint64, c_void_p
from dataclasses import dataclass, field

from driver_api import LaunchConfig, Shape
from stand_in_operations import Kernel
from stand_in_parts import (
    INVALID_HANDLE,
    INVALID_VALUE,
    NOT_FOUND,
    OUT_OF_RESOURCES,
    DriverError,
    low,
    put,
    word,
)

MAX_DYNAMIC_SHARED = 8
VERSIONS = {5: 75, 6: 75}  # of a function's PTX and machine code


@dataclass
class Function:
    module: int
    name: bytes
    sizes: list
    attributes: dict = field(
        default_factory=lambda: {0: 1024, MAX_DYNAMIC_SHARED: 48 << 10, **VERSIONS}
    )


def parameter_size(declaration):
    bits, count = re.search(r"\.[busf](\d+)\b[^[]*(?:\[(\d+)\])?", declaration).groups()
    return int(bits) // 8 * int(count or 1)


class Modules:
    def __init__(self):
        super().__init__()
        self.modules, self.functions = set(), {}
        self.disguise = ""  # the PTX that stands for the next image, whatever that is
        self.refused_suffix, self.refuses_patched, self.patched_launches = None, False, 0
        self.map_flags = 0  # other than 0, its tensor maps have another layout

    def cuModuleLoadData(self, out, image):
        self.cuCtxSynchronize()
        ptx, self.disguise = self.disguise or self.ptx_of(image), ""
        self.modules.add(self.new(out, (ptx, self.device.load(ptx, "module.ptx"))))

    cuLibraryLoadData = cuModuleLoadDataEx = cuModuleLoadFatBinary = cuModuleLoadData

    def ptx_of(self, image):
        from cucatch.toolchain.images import code_behind

        if ctypes.string_at(image, 4) == b"\x50\xed\x55\xba":
            image = ctypes.string_at(image, 16 + word(image + 8))
            versions = {"ptx_version": 75, "binary_version": 75}
            return code_behind(image, **versions, recorded=lambda _: None).modules[0]
        return ctypes.string_at(image).decode()

    def cuModuleLoad(self, out, path):
        with open(ctypes.string_at(path), "rb") as file:
            image = ctypes.create_string_buffer(file.read())
        self.cuModuleLoadData(out, ctypes.addressof(image))

    def cuModuleUnload(self, module):
        self.cuCtxSynchronize()
        self.sanitizer.note_unload(module)
        self.modules.remove(module)

    def cuLibraryGetModule(self, out, library):
        put(out, library)

    def cuModuleGetFunction(self, out, module, name):
        name = ctypes.string_at(name)
        if (module, name) not in self.functions:
            pattern = rf"\.entry {name.decode()}\s*\(([^)]*)\)"
            if not (found := re.search(pattern, self.objects[module][0])):
                raise DriverError(NOT_FOUND)
            sizes = [parameter_size(parameter) for parameter in found[1].split(",")]
            self.functions[module, name] = self.new(0, Function(module, name, sizes))
        put(out, self.functions[module, name])

    def cuLibraryGetKernel(self, out, library, name):
        self.cuModuleGetFunction(out, library, name)
        self.new(out, word(out))

    def cuKernelGetFunction(self, out, kernel):
        if not isinstance(self.objects[kernel], int):
            raise DriverError(INVALID_HANDLE)
        put(out, self.objects[kernel])

    def variable(self, module, name):
        from cucatch.simulator.memory import WINDOWS

        if not (found := module._program.variables.get(("", name))):
            raise DriverError(NOT_FOUND)
        return module._program.address(("", name)) + WINDOWS[found.space], found.size

    def cuModuleGetGlobal_v2(self, out, size, module, name):
        found = self.variable(self.objects[module][1], ctypes.string_at(name).decode())
        put(out, found[0])
        put(size, found[1])

    def cuFuncGetParamInfo(self, function, index, offset, size):
        sizes = self.objects[function].sizes
        if index >= len(sizes):
            raise DriverError(INVALID_VALUE)
        put(offset, sum(sizes[:index]))
        put(size, sizes[index])

    def cuTensorMapEncodeTiled(self, out, kind, rank, base, dims, strides, box, steps):
        """By what an H200's driver writes, and not by cucatch's own layout."""
        rank = low(rank)
        dims, strides = ((c_uint64 * rank).from_address(at)[:] for at in (dims, strides))
        box, steps = ((ctypes.c_uint32 * rank).from_address(at)[:] for at in (box, steps))
        strides = [stride >> 4 for stride in strides[:-1]] + [0] * (5 - rank)
        dims, box, steps = ([n - 1 for n in each] + [0] * (5 - rank) for each in (dims, box, steps))
        flags = self.map_flags | rank - 1 << 4 | (0, 1, 2, 3, 4, 5, 6, 7, 9, 10)[low(kind)] << 7
        tops = sum(stride >> 32 << 4 * axis for axis, stride in enumerate(strides))
        steps = sum(step << 3 * axis for axis, step in enumerate(steps)).to_bytes(3, "little")
        words = (flags, *map(low, strides), tops, *dims)
        ctypes.memmove(out, struct.pack("<Q11I3s5B68x", base, *words, steps, *box), 128)

    def cuFuncGetName(self, out, function):
        put(out, ctypes.cast(self.objects[function].name, c_void_p).value)

    def cuFuncGetModule(self, out, function):
        put(out, self.objects[function].module)

    def cuFuncGetAttribute(self, out, attribute, function):
        put(out, self.objects[function].attributes.get(low(attribute), 0), c_int)

    def cuFuncSetAttribute(self, function, attribute, value):
        self.objects[function].attributes[low(attribute)] = low(value)

    def node(self, handle, shape, parameters, extra):
        handle = self.objects[handle] if isinstance(self.objects[handle], int) else handle
        function = self.objects[handle]
        if shape.shared > function.attributes[MAX_DYNAMIC_SHARED]:
            raise DriverError(INVALID_VALUE)
        if self.refused_suffix and self.refused_suffix in function.name:
            raise DriverError(OUT_OF_RESOURCES)
        places = [
            word(parameters + 8 * i) if parameters else word(extra + 8) + 8 * i
            for i in range(len(function.sizes))
        ]
        arguments = list(map(ctypes.string_at, places, function.sizes))
        if b"__cucatch" in function.name:
            self.require_own(word(places[-1]))  # its tables
        return Kernel(handle, Shape.from_buffer_copy(shape), arguments)

    def launch(self, node, stream):
        if not (stream := self.stream(stream)).capture:
            if (
                self.refuses_patched
                and self.objects[node.function].module in self.sanitizer.patched
            ):
                raise DriverError(OUT_OF_RESOURCES)
            node.given = self.sanitizer.data_for_launch()
        self.submit(node, stream)

    def cuLaunchKernel(self, function, gx, gy, gz, bx, by, bz, shared, stream, parameters, extra):
        shape = Shape((gx, gy, gz), (bx, by, bz), shared)
        self.launch(self.node(function, shape, parameters, extra), stream)

    cuLaunchCooperativeKernel = cuLaunchKernel

    def cuLaunchKernelEx(self, config, function, parameters, extra):
        config = LaunchConfig.from_address(config)
        self.launch(self.node(function, config.shape, parameters, extra), config.stream)

    def run(self, node):
        function, shape = self.objects[node.function], node.shape
        module = self.objects[function.module][1]
        if patched := self.sanitizer.patched.get(function.module):
            assert node.allows_patches, "a graph from before the patches"
            module, self.patched_launches = patched, self.patched_launches + 1
            self.device.write(
                self.variable(module, "stand_in_given")[0], bytes(c_uint64(node.given))
            )
        sizes = (tuple(shape.grid), tuple(shape.block), shape.shared)
        module.launch(function.name.decode(), *sizes, node.arguments)
