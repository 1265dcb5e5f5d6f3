"""The tables that checked code shares with the host, defined once.

The lowering, the runtime and the C shim (through a generated header) all take their offsets
from here. Changing anything means raising `manifest.FORMAT_VERSION`.
"""

import ctypes
from ctypes import c_int64, c_uint32, c_uint64
from enum import IntEnum

# A pointer's top byte. In global memory: 0 is untagged, 1..15 is a random tag whose entry is
# found through the shadow map, and 16..255 indexes the BST. In local memory it is
# `index << LOCAL_TAG_BITS | tag`, where the index (1..31) is into the thread's table.
TAG_SHIFT = 56
ADDRESS_MASK = (1 << TAG_SHIFT) - 1
FIRST_DIRECT_TAG = 16
LOCAL_TAG_BITS = 3
#: With more than {} live local arrays in a thread, its whole stack is the bound.
LOCAL_ENTRIES = 31

# A launch stamp is `launch number << KERNEL_ID_BITS | kernel id`. The host picks both: numbers
# rise with each launch, and the id keeps different kernels' reports from folding together.
KERNEL_ID_BITS = 21
LAUNCH_WATCHED = 1 << (KERNEL_ID_BITS - 1)  # beside the id: the twin looks at its watch slot
LAUNCH_LISTENS = 1 << (KERNEL_ID_BITS - 2)  # likewise: the host may send it pointers as it runs
LAUNCH_ON_TRIAL = 1 << (KERNEL_ID_BITS - 3)  # likewise: the host wants to know if it is clean
LAUNCH_REPLAYED = 1 << (KERNEL_ID_BITS - 4)  # likewise: a graph's node, with a `ReplaySlot`
LAUNCH_BY_HAND = 1 << (KERNEL_ID_BITS - 5)  # likewise: its stamp is not its place in its graph
KERNEL_ID_MASK = LAUNCH_BY_HAND - 1
NEVER = (1 << 64) - 1


class Origin(IntEnum):
    """Where bounds came from: the top three bits of `Bounds.info`."""

    MISSING = 0  # no table knows the root; size 0, so each access is judged by its own address
    UNKNOWN = 1  # perhaps valid memory that nobody declared: base 0, UNBOUNDED, and counted
    ARGUMENT = 2  # passed by the launcher; the index is the launcher's own
    TABLE = 3  # the index is into the BST
    OBJECT = 4  # a variable or stack object; the index is into `Manifest.objects`
    HEAP = 5  # a block from in-kernel malloc
    FOREIGN = 6  # as MISSING, and the driver does not know the root either: a miss is wild
    BOUNDARY = 7  # as OBJECT, found by an address that may also be another object's end


ORIGIN_SHIFT = 29
INFO_DEAD = 1 << 28  # freed or out of scope; the size is then 0
INFO_MISAIMED = 1 << 27  # passed with a word whose byte in use is outside: no SITE_WHOLE_WORD
INFO_INDEX_MASK = (1 << 23) - 1  # ARGUMENT and TABLE
INFO_OBJECT_MASK = (1 << 19) - 1  # OBJECT and BOUNDARY
INFO_TAG_SHIFT = 19  # likewise: the top byte of generic pointers to the object
INFO_LOOSE = 1 << 23  # TABLE: the root was untagged and equal to the base, so may be an end
# These three are for ARGUMENT and TABLE. With the first two, the root lay between two allocations,
# as a one-based pointer does, and may be meant for the other one, which is within NEIGHBOUR_GAP.
INFO_OR_BELOW = 1 << 24
INFO_OR_ABOVE = 1 << 25
INFO_OUTDATED = 1 << 26  # its mapping may have grown or been replaced since the host saw it
INFO_DOUBTS = INFO_LOOSE | INFO_OR_BELOW | INFO_OR_ABOVE | INFO_OUTDATED
#: A pointer up to {:bytes} before an allocation may be used on it, or on another that ends within
#: that distance of the pointer.
NEIGHBOUR_GAP = 1024
UNBOUNDED = (1 << 63) - 1
# The size of metadata that an index has left. No access fits, whether all of it is read as signed,
# or only its low 32 or 56 bits.
OUTSIDE_SHAPE = 0xC0 << 56


class Bounds(ctypes.Structure):
    """The metadata of one root pointer. `base` is a generic address without a tag."""

    _fields_ = (("base", c_uint64), ("size", c_uint64), ("info", c_uint32), ("unused", c_uint32))


# A twin's passed pointers are folded by `digest = (digest + pointer) * DIGEST_FACTOR`. With
# LAUNCH_WATCHED, the high half of what the host saw is in `unused` of the first Bounds.
DIGEST_FACTOR = 0x9E3779B97F4A7C15


class TwinHeader(ctypes.Structure):
    """Starts a twin's one extra, last parameter (8-byte aligned).

    One `Bounds` follows for each of the kernel's `pointers` that has `passed` set, in order.
    """

    _fields_ = (("context", c_uint64), ("launch", c_uint64))


TWIN_HEADER_BYTES = ctypes.sizeof(TwinHeader)
BOUNDS_BYTES = ctypes.sizeof(Bounds)


class Entry(ctypes.Structure):
    """One allocation in the base and size table (BST). An unused entry is all zeros.

    A launch with stamp s sees it live if `born <= s < freed` and dead if `freed <= s`. If
    `s < born`, the entry is newer than the launch, and the `Overwritten` ring says what was there.
    """

    _fields_ = (
        ("tagged_base", c_uint64),
        ("size", c_uint64),
        ("born", c_uint64),
        ("freed", c_uint64),  # NEVER while live
    )


# Two marks in `Entry.born`, for launches with LAUNCH_REPLAYED.
BORN_BEFORE_NODES = 1 << 63  # freed since some node was made, so the inline test must not pass it
BORN_OF_GRAPH = 1  # taken off: each replay makes it anew, so a node judges it by its own stamp

# The table grows by parts of BST_ENTRIES. The inline test reads only the first, in the arena.
BST_SHIFT = 19
#: The tables hold about {} allocations, and `cucatch run` adds 16 MiB for each further such number.
#: A `Sanitizer` warns instead, and loaded pointers to further allocations are unchecked.
BST_ENTRIES = 1 << BST_SHIFT
#: Under `cucatch run`, live allocations beyond {} in one process go unchecked, with a warning.
MOST_ENTRIES = INFO_INDEX_MASK + 1
NO_ENTRY = 0
UNCHECKED_ENTRY = 1  # in the shadow map: valid memory without usable bounds. Its entry stays zero.
OWN_ENTRY = 2  # likewise: cucatch's own memory, to which no pointer of the program's is valid
FIRST_ENTRY = 3


class Overwritten(ctypes.Structure):
    """Addresses that led to an entry until a stamp. A ring of these is in order of `until`.

    In place of a kernel's id, that counts the ring's laps, so that its two ends are never equal.
    """

    _fields_ = (("start", c_uint64), ("end", c_uint64), ("until", c_uint64), ("entry", c_uint64))


#: A kernel's loaded pointers are unchecked if {} blocks are replaced before it runs.
HISTORY_SLOTS = 1 << 16
HISTORY_HINTS = 1 << 14  # 8 bytes each: the device's own notes of what its searches found


class ReplaySlot(ctypes.Structure):
    """A slot by a node's launch number. All the nodes of an instantiated graph have one leader."""

    _fields_ = (
        ("number", c_uint32),  # its low 32 bits
        ("leader", c_uint32),  # the slot whose `stamp` counts
        ("stamp", c_uint64),  # of the replay, written by its stream; 0 if it is not known
    )


REPLAY_SLOTS = 1 << 16

# The shadow map. A first-level word covers a region: it is a BST index that stands for the whole
# region, or `SHADOW_PAGE_BIT | page address >> SHADOW_PAGE_SHIFT`. A page holds one BST index
# for each granule. Red zones map to their allocation.
REGION_SHIFT = 24
REGIONS = 1 << 23
GRANULE_SHIFT = 5
SHADOW_PAGE_BIT = 1 << 31
SHADOW_PAGE_SHIFT = 17
SHADOW_PAGE_BYTES = 4 << (REGION_SHIFT - GRANULE_SHIFT)


class Event(IntEnum):
    """What a `Record` says. The host refines it from what it knows of past allocations."""

    OUT_OF_BOUNDS = 1
    DEAD = 2  # use after free, or after scope if the origin is OBJECT
    MISALIGNED = 3
    WILD = 4
    INVALID_FREE = 5
    DOUBLE_FREE = 6
    UNCHECKED = 7  # no error: a pointer or access was let through without its own bounds
    RUNAWAY = 8  # one thread reached `Context.failure_limit`, and the kernel traps
    WATCHED = 9  # a kernel started while its watch slot was set; only `launch` says anything
    CHANGED = 10  # likewise: device code gave this graph node other pointers, so it runs unchecked


#: A report gives an element's indices for arrays of up to {} dimensions.
MOST_INDICES = 8


class Indices(ctypes.Structure):
    """The element that an access was for."""

    _fields_ = (
        ("array", c_uint32),  # 1 + an index into `Manifest.arrays`, or 0 if the rest is not set
        ("rank", c_uint32),
        ("index", c_int64 * MOST_INDICES),
        ("extent", c_int64 * MOST_INDICES),
    )


class Indexed(ctypes.Structure):
    """With SITE_INDEXED, a failed check passes the local address of this in place of its width."""

    _fields_ = (("width", c_uint32), ("size", c_uint64), ("indices", Indices))  # the object's size


class Record(ctypes.Structure):
    """The first event of its kind at a site in a kernel, written to mapped host memory."""

    _fields_ = (
        ("launch", c_uint64),
        ("address", c_uint64),  # generic, with the tag that it had
        ("base", c_uint64),
        ("size", c_uint64),  # 0 when dead, except for HEAP, where it is the block's size
        ("allocated_at", c_uint64),  # HEAP only: `module << 32 | site`, or 0
        ("freed_at", c_uint64),
        ("indices", Indices),
        ("module", c_uint32),  # `Manifest.module`
        ("site", c_uint32),  # index into `Manifest.sites`
        ("caller", c_uint32),  # 1 + the site of the last call made from the user's code, or 0
        ("event", c_uint32),
        ("info", c_uint32),
        ("width", c_uint32),  # bytes accessed
        ("thread", c_uint32 * 3),
        ("block", c_uint32 * 3),
        ("counter", c_uint32),  # which `Counter` counts its repeats
        ("ready", c_uint32),  # written last, after a system-wide fence
    )


# For LAUNCH_LISTENS, a table follows the log's Records. By page number, modulo its length, it has
# when the host last put memory there to new use, which the device's own tables may not show yet.
REUSE_PAGE_SHIFT = 21
REUSE_SLOTS = 1 << 13


class Trial(ctypes.Structure):
    """For LAUNCH_ON_TRIAL, a table of these follows that one. It is indexed by launch number."""

    _fields_ = (
        ("spoiled", c_uint32),  # by the twin: some inline test failed
        ("ended", c_uint32),  # by the launch's stream: the number's low 32 bits
    )


TRIAL_SLOTS = 1 << 13
# After those come 32-bit words, in which machine code leaves each `PatchSpan.witness` that it
# touches, at that number modulo their count.
WITNESS_SLOTS = 1 << 18


class Counter(ctypes.Structure):
    """An open-addressed slot. The host may zero all of them while no kernel runs."""

    _fields_ = (("key", c_uint64), ("count", c_uint64))


class Context(ctypes.Structure):
    """Starts the arena, one zeroed device allocation. The host sets the fields up to `logged`."""

    _fields_ = (
        ("log", c_uint64),  # device address of `log_capacity` Records
        ("log_capacity", c_uint64),
        # Memory that no table knows is let through inside [open_start, open_end), else is wild.
        ("open_start", c_uint64),
        ("open_end", c_uint64),
        ("failure_limit", c_uint64),
        ("stack_budget", c_uint64),  # bytes of stack after which recursion goes unchecked; or 0
        # One zeroed 32-bit word for each HEAP_GRANULE bytes of the device heap, indexed modulo
        # `heap_granules` (a power of two). While it is null, malloc and free go untracked.
        ("heap_shadow", c_uint64),
        ("heap_granules", c_uint64),
        ("heap_limit", c_uint64),  # the program's own, where the heap has been enlarged; else 0
        ("logged", c_uint64),  # Records begun; those beyond the capacity are lost
        ("uncounted", c_uint64),  # events that found no free Counter
        ("broken_launch", c_uint64),  # a launch that skipped a barrier operation: waits give up
        ("spoiled_launch", c_uint64),  # the last to spoil its Trial, which need not do so again
        ("heap_frees", c_uint64),
        ("heap_anchor", c_uint64),  # heap-shadow words count from here; it lasts as long as they do
    )


class HeapSite(ctypes.Structure):
    """An open-addressed slot: what one call of in-kernel malloc has allocated and not yet freed."""

    _fields_ = (("key", c_uint64), ("blocks", c_uint64), ("size", c_uint64))  # module << 32 | site


class Watch(ctypes.Structure):
    """A slot by launch number. Each field is set while it holds that number's low 32 bits."""

    _fields_ = (
        ("freed", c_uint32),  # by the host: one of the node's arguments has been freed
        ("changed", c_uint32),  # by the twin: its pointers are not those that it has bounds for
    )


class Waivers(ctypes.Structure):
    """The failed accesses of one kernel that go ahead all the same, as they are suppressed.

    A byte follows for each of the module's sites. Its low bits are the `1 << Event` that are waived
    if a report blames that site. Above them is its `decode.blame_rank`.
    """

    _fields_ = (("sites", c_uint32),)


WAIVED_SCOPE = 0  # in place of Event.DEAD, for an object that is out of scope
WAIVER_RANK_SHIFT = 5

HEAP_GRANULE = 16
#: The log holds {} different events. Further ones are counted as lost reports.
COUNTERS = 1 << 13
#: The quarantine of the device heap holds at most {} blocks. A failing `malloc` empties it.
QUARANTINE_SLOTS = 1 << 12  # freed device-heap blocks, 8 bytes each
STRIKE_SLOTS = 1 << 18  # failures so far, by thread, 8 bytes each
HEAP_SITES = 1 << 12
WAIVER_SLOTS = 1 << 16  # by kernel id: the address of its Waivers, or 0
WATCH_SLOTS = 1 << 14

COUNTERS_OFFSET = 4096
QUARANTINE_OFFSET = COUNTERS_OFFSET + COUNTERS * ctypes.sizeof(Counter)
STRIKES_OFFSET = QUARANTINE_OFFSET + QUARANTINE_SLOTS * 8
HEAP_SITES_OFFSET = STRIKES_OFFSET + STRIKE_SLOTS * 8
WAIVERS_OFFSET = HEAP_SITES_OFFSET + HEAP_SITES * ctypes.sizeof(HeapSite)
WATCHES_OFFSET = WAIVERS_OFFSET + WAIVER_SLOTS * 8
REPLAYS_OFFSET = WATCHES_OFFSET + WATCH_SLOTS * ctypes.sizeof(Watch)
HISTORY_OFFSET = REPLAYS_OFFSET + REPLAY_SLOTS * ctypes.sizeof(ReplaySlot)
HINTS_OFFSET = HISTORY_OFFSET + HISTORY_SLOTS * ctypes.sizeof(Overwritten)
BST_PARTS_OFFSET = HINTS_OFFSET + HISTORY_HINTS * 8  # the address of each part but the first
BST_OFFSET = BST_PARTS_OFFSET + 4096
SHADOW_OFFSET = BST_OFFSET + BST_ENTRIES * ctypes.sizeof(Entry) + 4096  # an unused entry follows
ARENA_BYTES = SHADOW_OFFSET + REGIONS * 4


class ThreadHeader(ctypes.Structure):
    """Starts a thread's table, in its kernel's frame, in the place of `ThreadEntry` 0.

    Entries 1..LOCAL_ENTRIES are stack objects. `statics` more follow, for shared and managed
    variables, whose addresses only a running kernel knows.
    """

    _fields_ = (
        ("top", c_uint32),  # the last live stack entry; a function restores it on return
        ("statics", c_uint32),
        ("make_tags", c_uint32),  # 0 if no pointer to a stack object gets a tag
        ("popped", c_uint32),  # the entries above `top`, up to this one, lie in no live frame
    )


class ThreadEntry(ctypes.Structure):
    _fields_ = (("base", c_uint64), ("size", c_uint32), ("info", c_uint32))


class PatchLaunch(ctypes.Structure):
    """What patched machine code is given. Its `PatchSpan`s follow, in order of address.

    Its Records have module `PATCH_MODULE`, and as their base the instruction's offset in the
    kernel, or NEVER in a function that has code of its own. Their site is a `PatchAction`, with
    higher bits that only keep different bugs apart.
    """

    _fields_ = (
        ("context", c_uint64),
        ("launch", c_uint64),
        ("code", c_uint64),  # where the kernel starts
        ("code_bytes", c_uint64),
        ("stack", c_uint32),  # any number that keeps launches from different places apart
        ("spans", c_uint32),  # without the last, which starts at NEVER
        ("first_failed", c_uint64 * 8),  # by Event: the device's time, or 0
    )


class PatchSpan(ctypes.Structure):
    """Memory at or beside an argument, as it stood at the launch. The tables may have moved on.

    Its `Bounds.unused` is `PATCH_SITE_OWN` if an argument points into it. A variable of the
    kernel's module is one too, of unknown origin: it can clear an access, but not blame one.
    """

    _fields_ = (
        ("start", c_uint64),
        ("end", c_uint64),
        ("bounds", Bounds),
        ("reach", c_uint64),  # the size in those, or 0 until the witness has been given
        ("witness", c_uint32),  # if the host wants to know whether it is touched
    )


class PatchAction(IntEnum):
    """As the Sanitizer API's flags have them."""

    READ = 1
    WRITE = 2
    ATOMIC = 3


PATCH_MODULE = 0
PATCH_ACTION_MASK = 3
PATCH_SITE_OWN = 4
PATCH_GRACE_NANOSECONDS = 100_000  # for a Record to get out before a bad access kills the device

# The flags that a failed check passes on, above its site index.
SITE_BITS = 24
SITE_ALIGN_SHIFT = 24  # three bits: log2 of the alignment that the address needs
SITE_WHOLE_WORD = 1 << 27  # the address was rounded down: it is enough that one byte is in bounds
SITE_UNTAGGED = 1 << 29  # the address has no tag, so its top byte counts
SITE_INDEXED = 1 << 30  # see Indexed
SITE_BARRIER = 1 << 28  # skipping it may strand waiting threads
