"""What the stand-in libcuda does: the driver API over the simulator.

Like a GPU, it queues kernels until something waits, reuses freed memory at once, and spoils a
capture on an unsafe call. Work on a high-priority stream (the shim's) overtakes the queue. Loading
a module waits for the queue. It claims to be older than any assembler, so twins reach it as PTX.
"""

import atexit
import ctypes
import graphlib
import itertools
import mmap
import os
import re
import struct
import threading
import traceback
from ctypes import c_int, c_uint64, c_void_p
from dataclasses import dataclass, field, replace

from driver_api import CONDITIONAL, UPDATABLE, ConditionalNode, KernelNode, LaunchConfig, Shape
from stand_in_sanitizer import SanitizerError, SanitizerLibrary

INVALID_VALUE, OUT_OF_MEMORY, INVALID_HANDLE, NOT_FOUND, NOT_READY = 1, 2, 400, 500, 600
ILLEGAL_ADDRESS, OUT_OF_RESOURCES, CAPTURE_UNSUPPORTED, UNKNOWN = 700, 701, 900, 999
CONTEXT, URGENT_STREAM, RELAXED, MAX_DYNAMIC_SHARED, STACK_LIMIT = 1, 3, 2, 8, 0
MEMORY_TYPE, RANGE_SIZE, POOL, THREAD_LOCAL = 2, 12, 17, 1
UNSAFE_IN_CAPTURE = ("cuMemAlloc_v2", "cuMemFree_v2", "cuStreamSynchronize", "cuEventQuery")
VARIANTS = ("cuLaunchKernel_ptsz", "cuStreamSynchronize_ptsz")
DOES_NOTHING = (
    *("cuInit", "cuEventDestroy_v2", "cuDevicePrimaryCtxRelease_v2"),
    *("cuGraphExecDestroy", "cuMemCreate", "cuMemSetAccess", "cuMemMap"),
    *("cuMemUnmap", "cuMemPoolDestroy", "cuGraphUpload", "cuMemcpy3DPeer", "cuMemcpyAtoD_v2"),
    *("cuMemcpyBatchAsync_v2", "cuGraphAddMemsetNode", "cuLaunchGrid"),
    *(
        "cuMemAdvise_v2",
        "cuMemDiscardBatchAsync",
    ),
    *("cuStreamBatchMemOp_v2", "cuLaunchHostFunc"),
)
VERSIONS = {5: 75, 6: 75}  # of a function's PTX and machine code
CAPABILITY = {75: 7, 76: 5}  # the device's, by attribute
_LIBC = ctypes.CDLL(None)


class DriverError(Exception):
    pass


@dataclass
class Function:
    module: int
    name: bytes
    sizes: list
    attributes: dict = field(
        default_factory=lambda: {0: 1024, MAX_DYNAMIC_SHARED: 48 << 10, **VERSIONS}
    )


@dataclass
class Node:
    function: int
    shape: Shape
    arguments: list
    enabled: bool = True
    updatable: int = 0
    given: int = 0  # what its patches get
    allows_patches: bool = True


@dataclass
class Crumb:
    address: int
    value: int


@dataclass
class Branch:
    body: int
    taken: bool


def put(address, value, kind=c_uint64):
    if address:
        kind.from_address(address).value = value


def word(address):
    return c_uint64.from_address(address).value


def low(value):
    """A 32-bit argument: the rest of its register holds anything."""
    return value & 0xFFFFFFFF


def parameter_size(declaration):
    bits, count = re.search(r"\.[busf](\d+)\b[^[]*(?:\[(\d+)\])?", declaration).groups()
    return int(bits) // 8 * int(count or 1)


def entry_points():
    return [*(name for name in vars(Driver) if name.startswith("cu")), *VARIANTS, *DOES_NOTHING]


def attach(library):
    driver = Driver()
    kind = ctypes.CFUNCTYPE(c_int, ctypes.c_char_p, ctypes.POINTER(c_uint64))
    driver.callback = kind(driver.dispatch)
    c_void_p.in_dll(library, "stand_in_dispatch").value = ctypes.cast(
        driver.callback, c_void_p
    ).value
    atexit.register(setattr, c_int.in_dll(library, "stand_in_finished"), "value", 1)
    return driver


class Driver:
    def __init__(self):
        from cucatch.runtime.sim import SimDevice

        self.device = SimDevice()
        self.lock = threading.RLock()
        self.handles = itertools.count(0x1000, 16)
        self.objects, self.functions, self.mapped, self.sizes = {}, {}, {}, {}
        self.queue, self.captures, self.mapped_ranges = [], {}, []
        self.owners, self.pools, self.stack_limit, self.heap_limit = {}, {}, 1024, None
        self.capturers, self.failing = {}, {}  # `failing`: the error for a call's next use
        self.modes = threading.local()
        self.generation, self.error = 1, 0
        self.memory_limit, self.refused_suffix = 1 << 40, None
        self.disguise = ""  # the PTX that stands for the next image, whatever that is
        self.stalled = False  # the queue is waiting for something, so whoever waits for it hangs
        self.events, self.modules = {}, set()
        self.edges = {}  # the nodes that each must follow
        self.misused = False  # a call has done what could crash a real driver
        self.sanitizer = SanitizerLibrary(self)
        self.patched_launches, self.kernel_milliseconds = 0, 0.01
        self.refuses_patched = False
        self.map_flags = 0  # other than 0, its tensor maps have another layout

    def dispatch(self, name, arguments):
        name = name.decode().removesuffix("_ptsz")
        with self.lock:
            try:
                relaxed = getattr(self.modes, "mode", 0) == RELAXED
                mine = [self.capturers[s] in (None, threading.get_ident()) for s in self.captures]
                if name in self.failing:
                    return self.failing.pop(name)
                unsafe = any(mine) and name in UNSAFE_IN_CAPTURE and not relaxed
                if unsafe or (
                    mine and name in ("cuCtxSynchronize", "cuCtxSetLimit", "cuCtxRecordEvent")
                ):
                    self.captures = dict.fromkeys(self.captures)
                    return CAPTURE_UNSUPPORTED
                if name not in DOES_NOTHING:
                    method = getattr(self if name.startswith("cu") else self.sanitizer, name)
                    method(*arguments[: method.__code__.co_argcount - 1])
                return 0
            except (DriverError, SanitizerError) as error:
                return error.args[0]
            except Exception:
                traceback.print_exc()
                self.misused = True
                return UNKNOWN

    def new(self, out, value):
        handle = next(self.handles)
        self.objects[handle] = value
        put(out, handle)
        return handle

    # Contexts and streams.

    @property
    def contexts(self):
        """This thread's stack of them. A device's context is its number plus one."""
        return vars(self.modes).setdefault("contexts", [CONTEXT])

    def cuCtxGetCurrent(self, out):
        put(out, self.contexts[-1])

    def cuCtxSetCurrent(self, context):
        self.contexts[-1] = context

    def cuCtxPushCurrent_v2(self, context):
        self.contexts.append(context)

    def cuCtxPopCurrent_v2(self, out):
        put(out, self.contexts.pop())

    def cuCtxGetDevice(self, out):
        put(out, self.contexts[-1] - CONTEXT, c_int)

    def cuDevicePrimaryCtxRetain(self, out, device):
        put(out, CONTEXT + low(device))

    def cuCtxGetId(self, context, out):
        put(out, self.generation << 8 | context)

    def cuCtxGetLimit(self, out, limit):
        heap = self.heap_limit or self.device.heap_size()
        put(out, self.stack_limit if low(limit) == STACK_LIMIT else heap)

    def cuCtxSetLimit(self, limit, value):
        setattr(self, "stack_limit" if low(limit) == STACK_LIMIT else "heap_limit", value)

    def require_own(self, address):
        """No device has access to a peer's memory."""
        found = self.device.address_range(address)
        if found and self.owners.get(found[0], self.contexts[-1]) != self.contexts[-1]:
            raise DriverError(INVALID_VALUE)

    def cuDeviceGetAttribute(self, out, attribute):
        put(out, CAPABILITY.get(low(attribute), 0), c_int)

    def cuDevicePrimaryCtxGetState(self, device, flags, active):
        put(active, 1, c_int)

    def cuDevicePrimaryCtxReset_v2(self):
        self.generation += 1
        for address in list(self.sizes):
            self.cuMemFreeAsync(address)

    def cuGetErrorName(self, error, out):
        put(out, ctypes.cast(b"CUDA_ERROR_ILLEGAL_ADDRESS", c_void_p).value)

    def cuStreamCreate(self, out):
        self.new(out, "stream")

    def cuStreamDestroy_v2(self, stream):
        self.captures.pop(stream, None)

    def cuStreamCreateWithPriority(self, out):
        put(out, URGENT_STREAM)

    def cuEventCreate(self, out):
        self.new(out, "event")

    def cuEventRecord(self, event, stream):
        self.events[event] = stream != URGENT_STREAM and bool(self.queue)

    def cuCtxRecordEvent(self, context, event):
        self.cuEventRecord(event, 0)

    def cuEventQuery(self, event):
        """The device goes on by itself, so one who asks is told that it has finished."""
        if self.events.get(event) and self.stalled:
            raise DriverError(NOT_READY)
        if self.events.pop(event, False):
            self.cuCtxSynchronize()

    def cuEventElapsedTime(self, out):
        put(out, self.kernel_milliseconds, ctypes.c_float)

    def cuStreamWaitEvent(self):
        """There is one queue, so all is in order."""

    def cuStreamWriteValue32_v2(self, stream, address, value):
        """Only the shim's, to its host memory, are carried out."""
        if any(address in mapped for mapped in self.mapped_ranges):
            self.queue.append(Crumb(address, low(value)))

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

    def cuCtxSynchronize(self):
        from cucatch.runtime.device import DeviceFault

        assert not (self.stalled and self.queue), "deadlock"
        while self.queue and not self.error:
            node = self.queue.pop(0)
            try:
                if isinstance(node, Crumb):
                    self.device.fill(node.address, node.value, 1)
                else:
                    self.run(node)
            except DeviceFault:
                self.error = ILLEGAL_ADDRESS
        if self.error:
            raise DriverError(self.error)

    def cuStreamSynchronize(self, stream):
        if stream != URGENT_STREAM or self.error:
            self.cuCtxSynchronize()

    # Memory.

    def cuMemAlloc_v2(self, out, size):
        if sum(self.sizes.values()) + size > self.memory_limit:
            raise DriverError(OUT_OF_MEMORY)
        address = self.device.allocate(size)
        self.sizes[address], self.owners[address] = size, self.contexts[-1]
        put(out, address)

    cuMemAllocManaged = cuMemAllocHost_v2 = cuMemAllocAsync = cuMemAlloc_v2
    cuMemAddressReserve = cuMemAlloc_v2

    def cuMemPoolCreate(self, out):
        self.new(out, "pool")

    def cuMemAllocFromPoolAsync(self, out, size, pool):
        self.cuMemAlloc_v2(out, size)
        self.pools[word(out)] = pool

    def cuMemAllocPitch_v2(self, out, pitch, width, height):
        put(pitch, -(-width // 512) * 512)
        self.cuMemAlloc_v2(out, word(pitch) * height)

    def cuMemFreeAsync(self, address):
        if self.sizes.pop(address, None) is None:
            raise DriverError(INVALID_VALUE)
        self.device.release(address)

    def cuMemFree_v2(self, address):
        self.cuCtxSynchronize()
        self.cuMemFreeAsync(address)

    cuMemFreeHost = cuMemFree_v2

    def cuMemGetInfo_v2(self, available, total):
        put(available, self.memory_limit - sum(self.sizes.values()))

    def cuMemGetAddressRange_v2(self, base, size, address):
        if not (found := self.device.address_range(address)):
            raise DriverError(NOT_FOUND)
        put(base, found[0])
        put(size, found[1])

    def cuPointerGetAttributes(self, count, attributes, results, address):
        start, end = self.device.open_range()
        found, attribute = self.device.address_range(address), c_int.from_address(attributes).value
        if attribute == MEMORY_TYPE:
            put(word(results), 2 if found or start <= address < end else 0, c_int)
        elif attribute == POOL:
            put(word(results), self.pools.get(address, 0))
        elif attribute == RANGE_SIZE and found:
            put(word(results), found[1])

    def map_for_device(self, size):
        address, view = self.device.allocate_mapped(size + mmap.PAGESIZE)
        self.mapped_ranges.append(range(address, address + size + mmap.PAGESIZE))
        host = ctypes.addressof(ctypes.c_char.from_buffer(view))
        return host + -host % mmap.PAGESIZE, address + -host % mmap.PAGESIZE

    def cuMemHostAlloc(self, out, size):
        host, self.mapped[host] = self.map_for_device(size)
        put(out, host)

    def cuMemHostRegister_v2(self, host, size):
        if os.environ.get("STAND_IN_REFUSES_FILES"):
            raise DriverError(INVALID_VALUE)
        target, self.mapped[host] = self.map_for_device(size)
        # With an old size of 0, this maps the same shared pages a second time.
        _LIBC.mremap(c_void_p(host), c_uint64(0), c_uint64(size), 3, c_void_p(target))

    def cuMemHostGetDevicePointer_v2(self, out, host):
        put(out, self.mapped[host])

    def cuMemcpyHtoDAsync_v2(self, target, source, size, stream):
        self.cuStreamSynchronize(stream)
        self.require_own(target)
        self.device.write(target, ctypes.string_at(source, size))

    def cuMemcpyDtoHAsync_v2(self, target, source, size, stream):
        self.cuStreamSynchronize(stream)
        self.require_own(source)
        ctypes.memmove(target, self.device.read(source, size), size)

    def cuMemcpyHtoD_v2(self, target, source, size):
        self.cuMemcpyHtoDAsync_v2(target, source, size, 0)

    def cuMemcpyDtoH_v2(self, target, source, size):
        self.cuMemcpyDtoHAsync_v2(target, source, size, 0)

    def cuMemsetD32Async(self, target, value, count, stream):
        self.cuStreamSynchronize(stream)
        self.require_own(target)
        self.device.fill(target, low(value), count)

    def cuMemsetD32_v2(self, target, value, count):
        self.cuMemsetD32Async(target, value, count, 0)

    def cuMemsetD2D32_v2(self, target, pitch, value, count, rows):
        for row in range(rows):
            self.cuMemsetD32_v2(target + row * pitch, value, count)

    # Modules and launches.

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
        from cucatch.runtime.sim.memory import WINDOWS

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
        return Node(handle, Shape.from_buffer_copy(shape), arguments)

    def submit(self, node, stream):
        if stream in self.captures:
            self.captures[stream].append(self.new(0, node))
        elif self.refuses_patched and self.objects[node.function].module in self.sanitizer.patched:
            raise DriverError(OUT_OF_RESOURCES)
        else:
            self.queue.append(replace(node, given=self.sanitizer.data_for_launch()))

    def cuLaunchKernel(self, function, gx, gy, gz, bx, by, bz, shared, stream, parameters, extra):
        shape = Shape((gx, gy, gz), (bx, by, bz), shared)
        self.submit(self.node(function, shape, parameters, extra), stream)

    cuLaunchCooperativeKernel = cuLaunchKernel

    def cuLaunchKernelEx(self, config, function, parameters, extra):
        config = LaunchConfig.from_address(config)
        self.submit(self.node(function, config.shape, parameters, extra), config.stream)

    # Graphs. A graph is a list of node handles, and an instantiated one a dict by those handles.

    def cuThreadExchangeStreamCaptureMode(self, mode):
        old, self.modes.mode = getattr(self.modes, "mode", 0), c_int.from_address(mode).value
        put(mode, old, c_int)

    def cuStreamBeginCapture_v2(self, stream, mode):
        self.captures[stream] = []
        self.capturers[stream] = threading.get_ident() if low(mode) == THREAD_LOCAL else None

    def cuStreamIsCapturing(self, stream, out):
        put(out, stream in self.captures, c_int)

    def cuStreamEndCapture(self, stream, out):
        if (nodes := self.captures.pop(stream)) is None:
            raise DriverError(CAPTURE_UNSUPPORTED)
        self.new(out, nodes)

    def cuGraphCreate(self, out):
        self.new(out, [])

    def cuGraphDestroy(self, graph):
        for node in self.objects.pop(graph):
            del self.objects[node]

    def cuGraphDestroyNode(self, node):
        del self.objects[node]
        for nodes in self.objects.values():
            if isinstance(nodes, list) and node in nodes:
                nodes.remove(node)

    def cuGraphClone(self, out, graph):
        self.new(out, [self.new(0, self.objects[node]) for node in self.objects[graph]])

    def described(self, description):
        given = KernelNode.from_address(description)
        return self.node(given.function or given.kernel, given.shape, given.parameters, given.extra)

    def cuGraphAddKernelNode_v2(self, out, graph, after, count, description):
        self.objects[graph].append(self.new(out, self.described(description)))

    def cuGraphAddDependencies(self, graph, sources, targets, count):
        for at in range(0, 8 * count, 8):
            self.edges.setdefault(word(targets + at), []).append(word(sources + at))

    def cuGraphAddChildGraphNode(self, out, graph, after, count, child):
        self.cuGraphClone(out, child)
        self.objects[graph].append(self.new(out, word(out)))

    def cuGraphConditionalHandleCreate(self, out, graph, context, value):
        self.new(out, bool(low(value)))

    def cuGraphAddNode_v2(self, out, graph, after, edges, count, description):
        given = ConditionalNode.from_address(description)
        given.bodies = (c_uint64 * 1)(self.new(0, []))
        self.objects[self.new(0, None)] = given._objects  # the driver owns the list of bodies
        branch = Branch(given.bodies[0], self.objects[given.handle])
        self.objects[graph].append(self.new(out, branch))

    def cuGraphKernelNodeSetAttribute(self, node, attribute, value):
        assert low(attribute) == UPDATABLE
        self.objects[node].updatable = c_int.from_address(value).value

    def cuGraphKernelNodeGetAttribute(self, node, attribute, value):
        put(value, low(attribute) == UPDATABLE and self.objects[node].updatable, c_int)

    def cuGraphChildGraphNodeGetGraph(self, node, out):
        put(out, self.objects[node])

    def cuGraphGetNodes(self, graph, nodes, count):
        put(count, len(self.objects[graph]))
        for index, node in enumerate(self.objects[graph] if nodes else ()):
            put(nodes + 8 * index, node)

    def cuGraphNodeGetType(self, node, out):
        put(out, {Node: 0, int: 4, Branch: CONDITIONAL}[type(self.objects[node])], c_int)

    def cuGraphKernelNodeGetParams_v2(self, handle, out):
        node = self.objects[handle]
        node.places = (ctypes.c_char_p * len(node.arguments))(*node.arguments)
        described = KernelNode(node.function, node.shape, ctypes.addressof(node.places))
        ctypes.memmove(out, ctypes.byref(described), ctypes.sizeof(described))

    def cuGraphKernelNodeSetParams_v2(self, node, description):
        updatable = self.objects[node].updatable
        self.objects[node] = replace(self.described(description), updatable=updatable)

    def flatten(self, graph):
        nodes, edges = {}, {handle: self.edges.get(handle, ()) for handle in self.objects[graph]}
        for handle in graphlib.TopologicalSorter(edges).static_order():
            node = self.objects[handle]
            if isinstance(node, Branch):
                nodes |= self.flatten(node.body) if node.taken else {}
            else:
                nodes |= {handle: replace(node)} if isinstance(node, Node) else self.flatten(node)
        return nodes

    def cuGraphInstantiateWithFlags(self, out, graph):
        nodes = self.flatten(graph)
        for node in nodes.values():
            node.allows_patches = self.objects[node.function].module in self.sanitizer.patched
        self.new(out, nodes)

    def cuGraphExecUpdate_v2(self, graph_exec, graph):
        nodes = self.objects[graph_exec]
        for handle, node in zip(nodes, self.flatten(graph).values(), strict=True):
            nodes[handle] = replace(node, enabled=nodes[handle].enabled)

    def cuGraphExecKernelNodeSetParams_v2(self, graph_exec, node, description):
        assert node in self.objects, "a node that has been destroyed"
        self.objects[graph_exec][node] = self.described(description)

    def cuGraphNodeSetEnabled(self, graph_exec, node, enabled):
        self.objects[graph_exec][node].enabled = low(enabled)

    def cuGraphLaunch(self, graph_exec):
        self.queue += [node for node in self.objects[graph_exec].values() if node.enabled]
