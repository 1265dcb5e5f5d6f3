"""The memory that a checked process shares with `cucatch run`, defined once.

The shim keeps everything that a report needs here, so reports and counts survive the program's
crash. Only touched pages take memory. A field called text is an offset into `Journal.text`, and
0 is none. Both sides come from one installation, and nothing here is stored.
"""

import ctypes
from ctypes import c_uint8, c_uint32, c_uint64
from enum import IntEnum, IntFlag

from cucatch import abi

KERNELS = abi.WAIVER_SLOTS  # kernel 0 stands for all that did not fit
LAUNCHES = 1 << 16  # each ring's length
#: Reports name an element only for a kernel's first {} pointers.
LAUNCH_POINTERS = 13
LOGS = 32  # one for each context that runs checked kernels
LOG_RECORDS = 1 << 13
TEXT_BYTES = 1 << 27


class Memory(IntEnum):
    """What made an allocation."""

    DEVICE = 1
    MANAGED = 2
    PINNED = 3
    REGISTERED = 4
    ASYNC = 5
    GRAPH = 6
    MAPPED = 7
    IPC = 8
    BLOCK = 9  # declared by a pool
    IMPORTED = 10  # from another process's stream-ordered pool


class Mark(IntFlag):
    SEGMENT = 1  # a pool's: only its blocks are valid
    CAPTURED = 2  # made during a stream capture
    RELEASED = 4  # back with the driver, so the addresses may become anything
    LEAKED = 8  # live when its context was destroyed
    JOINED = 16  # a mapping that takes its bounds from the entry of its run
    ORPHANED = 32  # the driver's pool that it came from has been destroyed
    IN_GRAPH = 64  # some instantiated graph uses it
    PRIVATE = 128  # of a pool that may serve graphs, whose users keep tensors in its free blocks
    KEPT = 256  # stands for such free blocks
    COARSE = 512  # its bounds may be wider than the tensor's
    OVERLAID = 1024  # its addresses also belong to other memory of some graph
    FREED_IN_CAPTURE = 2048  # a graph allocation, by the capture that made it


class Outcome(IntEnum):
    """What became of a launch."""

    CHECKED = 0
    PARTIAL = 1
    PROVED = 2
    NO_PTX = 3
    NO_TWIN = 4
    FILTERED = 5
    NO_ANSWER = 6
    TWIN_FAILED = 7
    TWIN_REFUSED = 8
    NO_TABLES = 9
    DEVICE_UPDATED = 10
    UNREADABLE = 11
    NO_STACK = 12
    OLD_LAUNCH_CALL = 13
    DEVICE_BUSY = 14
    NO_IMAGE = 15
    MACHINE_CODE = 16
    NOT_SAMPLED = 17
    PATCH_REFUSED = 18
    NEAR_GRAPH = 19
    UNKNOWN_MAPS = 20
    REMEMBERED = 21
    PARTLY_REMEMBERED = 22


class MapUse(IntEnum):
    """Whether a kernel's machine code copies through tensor maps."""

    UNASKED = 0
    NONE = 1
    SOME = 2
    UNKNOWN = 3


class HostAction(IntEnum):
    FREE = 0
    READ = 1
    WRITE = 2
    REPLAY = 3
    MAP = 4  # a tensor map among the arguments of a kernel without PTX
    LAUNCH = 5


class Placing(IntEnum):
    """Where a graph's node stands in the life of memory that it uses."""

    WITHIN = 0
    FREED_BEFORE = 1  # before the graph's launch
    AFTER_FREE = 2  # after the graph's own free node
    BESIDE_FREE = 3  # not ordered with that
    BEFORE_ALLOCATION = 4  # not ordered after the allocation node


class Options(ctypes.Structure):
    _fields_ = (
        ("launch_skip", c_uint64),
        ("launch_count", c_uint64),
        ("filter_names", c_uint32),
        ("keep_leaks", c_uint32),
        ("suppresses", c_uint32),  # some rule covers device accesses
        ("suppresses_by_stack", c_uint32),  # and one of those looks at the launch's stack
        ("checks_all_machine_code", c_uint32),
    )


class Allocation(ctypes.Structure):
    """Its index is its index in every context's BST, and in the Bounds of arguments."""

    _fields_ = (
        ("base", c_uint64),
        ("size", c_uint64),
        ("extent", c_uint64),  # its size with the red zone
        ("born", c_uint64),
        ("freed", c_uint64),
        ("context", c_uint64),
        ("driver_pool", c_uint64),  # for stream-ordered memory
        ("usage", c_uint64),  # the shim's own: the work that may still be using it
        ("memory", c_uint32),
        ("marks", c_uint32),
        ("pool", c_uint32),
        ("pool_name", c_uint32),  # text
        ("allocated_at", c_uint32),  # text: a stack
        ("freed_at", c_uint32),
        ("parent", c_uint32),  # the allocation that a block was carved from
        ("references", c_uint32),
        ("next_unused", c_uint32),
        ("touch", c_uint32),  # the shim's own: its place among a launch's buffers
    )


class Kernel(ctypes.Structure):
    _fields_ = (
        ("name", c_uint32),  # text
        ("reason", c_uint32),  # text: why it has no twin, or a line for each gap in its checks
        ("failure", c_uint32),  # text: why a twin could not be made or loaded
        ("digest", c_uint64),  # its plan's
        ("launches", c_uint64 * len(Outcome)),
        ("unbounded_launches", c_uint64),  # of the checked ones: an argument had no bounds
        ("coarse_launches", c_uint64),  # likewise: one had bounds that may be too wide
        ("unclear_map_launches", c_uint64),  # without PTX: a tensor map could not be judged
    )


class Launch(ctypes.Structure):
    _fields_ = (
        ("stamp", c_uint64),
        ("stack", c_uint32),
        ("allocations", c_uint32 * LAUNCH_POINTERS),  # behind the kernel's first pointers
        ("pointers", c_uint64 * LAUNCH_POINTERS),  # their values
    )


class HostFrame(ctypes.Structure):
    """Lies in the text. A stack there is a 32-bit count, then that many frames' offsets."""

    _fields_ = (
        ("file", c_uint32),  # text: Python source, or an executable or library
        ("function", c_uint32),  # text; 0 for a native frame
        ("place", c_uint64),  # a line, or an address in the file
    )


class Log(ctypes.Structure):
    """A whole number of pages, as the device uses all that comes before `context` directly."""

    _fields_ = (
        ("records", abi.Record * LOG_RECORDS),
        ("reused", c_uint64 * abi.REUSE_SLOTS),
        ("trials", abi.Trial * abi.TRIAL_SLOTS),
        ("witnesses", c_uint32 * abi.WITNESS_SLOTS),
        ("context", abi.Context),  # this and the rest are a copy of the arena's start
        ("unused", c_uint8 * (abi.COUNTERS_OFFSET - ctypes.sizeof(abi.Context))),
        ("counters", abi.Counter * abi.COUNTERS),
        ("padding", c_uint8 * (-abi.QUARANTINE_OFFSET % (1 << 16))),
    )


class Journal(ctypes.Structure):
    _fields_ = (
        ("logs", Log * LOGS),
        ("logs_used", c_uint32),
        ("allocations_used", c_uint32),
        ("kernels_used", c_uint32),
        ("text_used", c_uint32),
        ("exited", c_uint32),  # it ran its exit handlers
        ("kernels", Kernel * KERNELS),
        ("launches", Launch * LAUNCHES),  # indexed by launch number
        ("graph_nodes", Launch * LAUNCHES),  # in order of creation: these run again and again
        ("allocations", Allocation * abi.MOST_ENTRIES),
        ("text", c_uint8 * TEXT_BYTES),
    )


class HostError(ctypes.Structure):
    _fields_ = (
        ("address", c_uint64),
        ("size", c_uint64),
        ("action", c_uint32),
        ("allocation", c_uint32),
        ("stack", c_uint32),
        ("kernel", c_uint32),  # for MAP and REPLAY; the rest are for REPLAY
        ("pointer", c_uint32),  # index into the kernel's pointers
        ("placing", c_uint32),  # for any node of a graph that is being launched
        ("freed_at", c_uint32),  # text: the stack of that graph's free node
        ("is_live", c_uint32),  # a graph's allocation, which will be by the time that this runs
        ("watched", c_uint64),  # a stamp: the error stands only if that launch turns out to run
    )


class StreamUse(ctypes.Structure):
    """What a launch, copy or fill does with one block."""

    _fields_ = (
        ("address", c_uint64),
        ("size", c_uint64),  # for READ and WRITE
        ("stream", c_uint64),  # its handle
        ("stack", c_uint32),
        ("action", c_uint32),
        ("kernel", c_uint32),  # for LAUNCH, as is the next
        ("pointer", c_uint32),
        ("in_graph", c_uint32),  # the stream and the stack are those of a graph's launch
    )


class Block(ctypes.Structure):
    """What a report needs of an `Allocation`, whose entry may be used again before then."""

    _fields_ = (
        ("base", c_uint64),
        ("size", c_uint64),
        ("memory", c_uint32),
        ("pool_name", c_uint32),
        ("allocated_at", c_uint32),
        ("freed_at", c_uint32),
    )


class EarlyReuse(ctypes.Structure):
    """A freed block's memory was put to new use while another stream's work still used it."""

    _fields_ = (
        ("old_use", StreamUse),
        ("old_block", Block),
        ("new_use", StreamUse),
        ("new_block", Block),
        ("is_captured", c_uint32),
    )


class HeapCensus(ctypes.Structure):
    """What in-kernel malloc holds in a context. It replaces the context's earlier one."""

    _fields_ = (("context", c_uint64), ("sites", abi.HeapSite * abi.HEAP_SITES))


class LaunchPlace(ctypes.Structure):
    _fields_ = (("kernel", c_uint32), ("stack", c_uint32))


class Suspect(ctypes.Structure):
    """A launch that was running when its device died."""

    _fields_ = (
        ("kernel", c_uint32),  # of a graph, its first
        ("stack", c_uint32),
        ("graph_kernels", c_uint32),  # 0 unless it is a graph's
    )


class SharedAllocation(ctypes.Structure):
    """Tells the process that opens an IPC handle where the red zone starts."""

    _fields_ = (("handle", c_uint8 * 64), ("size", c_uint64))


class WildRecord(ctypes.Structure):
    """An `Event.UNCHECKED` record whose address, once the device had faulted, proved invalid."""

    _fields_ = (("log", c_uint32), ("record", c_uint32), ("allocation", c_uint32))
