"""The driver API through ctypes, so that one test program serves a GPU and the stand-in."""

import contextlib
import ctypes
import itertools
import os
import struct
from ctypes import byref, c_uint, c_uint64, c_void_p
from pathlib import Path

NON_BLOCKING = 1
LEGACY, PER_THREAD = 1, 2  # the default streams. The second is a flag of cuGetProcAddress too
HOST, DEVICE = 1, 2  # types of memory
DISABLE_TIMING, INTERPROCESS = 2, 4  # flags of an event
DEVICE_MAP = 2
GATES = 1024  # so many holds can be open at once
CONDITIONAL = 13  # a type of node
UPDATABLE = 13  # an attribute of one


class CudaError(Exception):
    pass


class Shape(ctypes.Structure):
    _fields_ = (("grid", c_uint * 3), ("block", c_uint * 3), ("shared", c_uint))


class LaunchConfig(ctypes.Structure):
    _fields_ = (("shape", Shape), ("stream", c_uint64), ("attributes", c_uint64), ("count", c_uint))


class KernelNode(ctypes.Structure):
    _fields_ = (
        ("function", c_uint64),
        ("shape", Shape),
        ("parameters", c_void_p),
        ("extra", c_void_p),
        ("kernel", c_uint64),
        ("context", c_uint64),
    )


class ConditionalNode(ctypes.Structure):
    _fields_ = (
        ("type", c_uint * 4),
        ("handle", c_uint64),
        ("kind", c_uint),
        ("size", c_uint),
        ("bodies", ctypes.POINTER(c_uint64)),
        ("context", c_uint64),
        ("rest", c_uint64 * 26),
    )


class CopySide(ctypes.Structure):
    _fields_ = (
        *((name, c_uint64) for name in ("x", "y", "z", "level")),
        ("type", c_uint),
        *((name, c_uint64) for name in ("host", "device", "array", "context", "pitch", "height")),
    )


class CopyNode(ctypes.Structure):
    _fields_ = (
        ("source", CopySide),
        ("target", CopySide),
        *((name, c_uint64) for name in ("width", "height", "depth")),
    )


class FillNode(ctypes.Structure):
    _fields_ = (
        ("target", c_uint64),
        ("pitch", c_uint64),
        ("value", c_uint),
        ("element_size", c_uint),
        ("width", c_uint64),
        ("height", c_uint64),
    )


class AllocationNode(ctypes.Structure):
    _fields_ = (
        ("pool_properties", c_uint * 22),
        *((name, c_uint64) for name in ("access", "access_count", "size", "address")),
    )


class IpcHandle(ctypes.Structure):
    _fields_ = (("data", ctypes.c_ubyte * 64),)


def copy_node(target, source, size, target_type=DEVICE, source_type=DEVICE):
    def side(address, kind):
        return CopySide(type=kind, **{"host" if kind == HOST else "device": address})

    return CopyNode(side(source, source_type), side(target, target_type), size, 1, 1)


def allocation_node(size):
    """Pinned memory on device 0. Adding the node sets its `address`."""
    return AllocationNode((1, 0, 1, 0), size=size)


def handle_list(*handles):
    """The two arguments that give a node's dependencies."""
    return (c_uint64 * len(handles))(*handles) if handles else None, len(handles)


def shape(threads, shared=0):
    return Shape((1, 1, 1), (threads, 1, 1), shared)


def parameter_list(*values):
    """Every parameter of the test kernels is 8 bytes."""
    words = (c_uint64 * len(values))(*values)
    pointers = (c_void_p * len(values))(
        *(ctypes.addressof(words) + 8 * i for i in range(len(words)))
    )
    pointers.words = words
    return pointers


class Cuda:
    """`cu.MemFree_v2(p)` raises on an error; `cu.status("MemFree_v2", p)` returns it."""

    def __init__(self, ptx):
        self.library = ctypes.CDLL("libcuda.so.1")
        self.is_real = not hasattr(self.library, "stand_in_dispatch")
        if not self.is_real:
            import stand_in_driver

            self.stand_in = stand_in_driver.attach(self.library)
        self.ptx = ptx
        self.Init(0)
        self.open_context()

    def open_context(self):
        self.context = self.get("DevicePrimaryCtxRetain", 0)
        self.CtxSetCurrent(self.context)
        self.module = self.get("ModuleLoadData", self.ptx)
        self.gates, self.holds = None, itertools.count(1)

    def __getattr__(self, name):
        def call(*arguments):
            if status := self.status(name, *arguments):
                raise CudaError(f"cu{name} gave error {status}")

        return call

    def status(self, name, *arguments):
        function = name if callable(name) else getattr(self.library, f"cu{name}")
        return function(*(c_uint64(a) if isinstance(a, int) else a for a in arguments))

    def get(self, name, *arguments):
        """Calls a function whose first parameter receives its result."""
        result = c_uint64()
        getattr(self, name)(byref(result), *arguments)
        return result.value

    def entry(self, name, flags=0):
        found = c_void_p()
        self.GetProcAddress_v2(name.encode(), byref(found), 12080, flags, None)
        return ctypes.CFUNCTYPE(ctypes.c_int)(found.value)

    def kernel(self, name):
        return self.get("ModuleGetFunction", self.module, name.encode())

    def without_ptx(self):
        """The stand-in's test kernels as machine code alone."""
        cubin = Path(os.environ["SHIM_TEST_PTX"]).with_name("bare.cubin")
        return self.disguised(cubin.read_bytes())

    def disguised(self, image):
        """Loads any bytes, which the stand-in takes for the test kernels."""
        self.stand_in.disguise = self.ptx.decode()
        return self.get("ModuleLoadData", image)

    def malloc(self, size):
        return self.get("MemAlloc_v2", size)

    def launch(self, kernel, threads, *values, stream=0, shared=0):
        function = self.kernel(kernel) if isinstance(kernel, str) else kernel
        sizes = (1, 1, 1, threads, 1, 1, shared)
        self.LaunchKernel(function, *sizes, stream, parameter_list(*values), None)

    def read(self, address, count):
        data = ctypes.create_string_buffer(4 * count)
        self.CtxSynchronize()
        self.MemcpyDtoH_v2(data, address, 4 * count)
        return list(struct.unpack(f"{count}i", data.raw))

    def table(self, *pointers):
        address = self.malloc(8 * len(pointers))
        self.MemcpyHtoD_v2(address, struct.pack(f"{len(pointers)}Q", *pointers), 8 * len(pointers))
        self.CtxSynchronize()
        return address

    def pinned(self, count):
        """That many words of zeroed host memory, and their address on the device."""
        host = self.get("MemHostAlloc", 4 * count, DEVICE_MAP)
        ctypes.memset(host, 0, 4 * count)
        return (c_uint * count).from_address(host), self.get("MemHostGetDevicePointer_v2", host, 0)

    def stream(self, blocking=False):
        return self.get("StreamCreate", 0 if blocking else NON_BLOCKING)

    def event(self, flags=DISABLE_TIMING):
        return self.get("EventCreate", flags)

    @contextlib.contextmanager
    def held(self, *streams):
        """Keeps these streams' later work from starting until the block ends.

        Whatever waits for the device meanwhile hangs. A kernel's first launch, a module's load,
        cuMemFree and the growth of the stream-ordered pool all may, so warm up first. Streams that
        share one of a GPU's queues hold each other up: it has CUDA_DEVICE_MAX_CONNECTIONS, or 8.
        """
        self.gates = self.gates or self.pinned(GATES)
        (gates, address), number = self.gates, next(self.holds)
        try:
            for stream in streams:
                self.StreamWaitValue32_v2(stream, address + number % GATES * 4, number, 0)
            yield
        finally:
            gates[number % GATES] = number

    @contextlib.contextmanager
    def capture(self, stream, mode=0):
        """Yields a word that holds the graph once the block has ended."""
        graph = c_uint64()
        self.StreamBeginCapture_v2(stream, mode)
        try:
            yield graph
        finally:
            self.StreamEndCapture(stream, byref(graph))

    def instantiate(self, graph, flags=0):
        return self.get("GraphInstantiateWithFlags", graph, flags)


def connect():
    with open(os.environ["SHIM_TEST_PTX"], "rb") as ptx:
        return Cuda(ptx.read())
