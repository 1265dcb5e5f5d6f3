"""What the stand-in libcuda does: the driver API over the simulator.

Like a GPU, it queues work until something waits, reuses freed memory at once, and spoils a capture
on an unsafe call. Each part of `Driver` has a file of its own. A method whose name starts with `cu`
is an entry point, and takes as many of its arguments as it needs.
"""

import atexit
import ctypes
import inspect
import itertools
import threading
import traceback
from ctypes import c_int, c_uint64, c_void_p

from stand_in_captures import Captures
from stand_in_copies import Copies
from stand_in_graphs import Graphs
from stand_in_memory import Memory
from stand_in_modules import Modules
from stand_in_parts import UNKNOWN, DriverError, low, put
from stand_in_queue import Crumb, Queue
from stand_in_replays import Replays
from stand_in_sanitizer import SanitizerError, SanitizerLibrary
from stand_in_streams import Streams

__all__ = ["Crumb", "attach", "entry_points"]

CONTEXT, STACK_LIMIT = 1, 0
ATTRIBUTES = {16: 132, 39: 2048, 75: 7, 76: 5}  # processors, the threads of each, and capability
DOES_NOTHING = (
    *("cuInit", "cuDevicePrimaryCtxRelease_v2", "cuGraphExecDestroy", "cuGraphUpload"),
    *("cuMemCreate", "cuMemSetAccess", "cuMemMap", "cuMemUnmap", "cuMemPoolDestroy"),
    *("cuMemcpy3DPeer", "cuMemcpyAtoD_v2", "cuMemcpyBatchAsync_v2", "cuLaunchGrid"),
    *("cuMemAdvise_v2", "cuMemDiscardBatchAsync", "cuStreamBatchMemOp_v2", "cuMemPoolSetAttribute"),
)
IN_THE_DEFAULT_STREAM = (
    *("cuMemcpy", "cuMemcpyHtoD_v2", "cuMemcpyDtoH_v2", "cuMemcpyDtoD_v2"),
    *("cuMemsetD32_v2", "cuMemsetD2D32_v2"),
)


def entry_points():
    """With their variants for per-thread default streams."""
    names = [name for name in dir(Driver) if name.startswith("cu")]
    in_streams = [n for n in names if "stream" in inspect.signature(getattr(Driver, n)).parameters]
    return [
        *names,
        *DOES_NOTHING,
        *(f"{name}_ptsz" for name in (*in_streams, "cuLaunchKernelEx")),
        *(f"{name}_ptds" for name in IN_THE_DEFAULT_STREAM),
    ]


def attach(library):
    driver = Driver()
    kind = ctypes.CFUNCTYPE(c_int, ctypes.c_char_p, ctypes.POINTER(c_uint64))
    driver.callback = kind(driver.dispatch)
    c_void_p.in_dll(library, "stand_in_dispatch").value = ctypes.cast(
        driver.callback, c_void_p
    ).value
    atexit.register(setattr, c_int.in_dll(library, "stand_in_finished"), "value", 1)
    return driver


class Driver(Queue, Streams, Captures, Memory, Copies, Modules, Graphs, Replays):
    def __init__(self):
        from cucatch.simulator import SimDevice

        super().__init__()
        self.device = SimDevice()
        self.lock = threading.Condition()
        self.handles, self.numbers = itertools.count(0x1000, 16), itertools.count(1)
        self.objects = {}
        self.modes = threading.local()
        self.generation, self.stack_limit, self.heap_limit = 1, 1024, None
        self.failing = {}  # the error for a call's next use
        self.misused = False  # a call has done what could crash or hang a real driver
        self.kernel_milliseconds = 0.01
        self.sanitizer = SanitizerLibrary(self)

    def dispatch(self, name, arguments):
        name = name.decode()
        self.modes.per_thread = name.endswith(("_ptsz", "_ptds"))
        name = name.removesuffix("_ptsz").removesuffix("_ptds")
        with self.lock:
            try:
                if name in self.failing:
                    return self.failing.pop(name)
                if self.captures:
                    self.require_allowed_in_captures(name)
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

    def cuDeviceGetAttribute(self, out, attribute):
        put(out, ATTRIBUTES.get(low(attribute), 0), c_int)

    def cuDevicePrimaryCtxGetState(self, device, flags, active):
        put(active, 1, c_int)

    def cuDevicePrimaryCtxReset_v2(self):
        self.generation += 1
        for address in list(self.sizes):
            self.release(address)
        self.queue, self.graph_memory, self.live_graph_memory = [], set(), set()

    def cuGetErrorName(self, error, out):
        put(out, ctypes.cast(b"CUDA_ERROR_ILLEGAL_ADDRESS", c_void_p).value)
