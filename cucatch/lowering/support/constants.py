"""The numbers that the templates name: those of `abi`, and a few that only device code needs."""

import ctypes
from ctypes import c_int32, c_uint16, c_uint32, c_uint64

from cucatch import abi

NO_TABLE = 0xFFFFFFFF  # in place of the .local address of a thread's table


class Trailer(ctypes.Structure):
    """Ends a tracked block of the device heap, after its bytes and a red zone of one granule."""

    _fields_ = (
        ("check", c_uint64),  # the block's address ^ TRAILER_CHECK
        ("size", c_uint64),
        ("allocated_at", c_uint64),
        ("freed_at", c_uint64),  # abi.NEVER while live, so one atomic both frees and says where
    )


class NoteRow(ctypes.Structure):
    """What is constant about one final check."""

    _fields_ = (
        ("site", c_uint32),  # with its SITE_* flags
        ("start", c_int32),  # what to add to the noted value
        ("width", c_uint32),  # 0 if it is noted too, in the next slot
        ("root", c_uint16),  # where its Bounds lie in the twin's last parameter; 0 if noted
        ("skipped", c_uint16),  # leading bytes that it does not touch
    )


NOTE_BYTES = 8
NOTED_ROOT = NOTE_BYTES + 4  # from a note's start: beside the width
ROW_HAS_OFFSET = 1 << 31  # in `site`: 32 bits are noted, which count from the base of its Bounds
ROOT_IN_FRAME = 1 << 15  # in `root`: they lie among the notes instead


def _log2(power: int) -> int:
    return power.bit_length() - 1


def _letters(letters: str) -> int:
    """A set of ASCII letters, as a mask to be shifted by `code - 64`."""
    return sum(1 << (ord(letter) - 64) for letter in letters)


def _layouts() -> dict[str, int]:
    values = {}
    for structure in (
        abi.Bounds,
        abi.Context,
        abi.Counter,
        abi.Entry,
        abi.HeapSite,
        abi.Indexed,
        abi.Indices,
        abi.Overwritten,
        abi.PatchLaunch,
        abi.PatchSpan,
        abi.Record,
        abi.ReplaySlot,
        abi.ThreadEntry,
        abi.ThreadHeader,
        abi.Trial,
        abi.TwinHeader,
        abi.Waivers,
        abi.Watch,
        NoteRow,
        Trailer,
    ):
        values[f"sizeof.{structure.__name__}"] = ctypes.sizeof(structure)
        for name, *_ in structure._fields_:
            values[f"{structure.__name__}.{name}"] = getattr(structure, name).offset
    for axis, letter in enumerate("xyz"):
        for field in ("Record.thread", "Record.block"):
            values[f"{field}.{letter}"] = values[field] + axis * ctypes.sizeof(ctypes.c_uint32)
    return values


CONSTANTS: dict[str, int] = {
    **{name: value for name, value in vars(abi).items() if name.isupper()},
    **{f"Event.{event.name}": event.value for event in abi.Event},
    **{f"PatchAction.{action.name}": action.value for action in abi.PatchAction},
    # An origin's bare name is its place in `Bounds.info`.
    **{origin.name: origin << abi.ORIGIN_SHIFT for origin in abi.Origin},
    **_layouts(),
    "NO_TABLE": NO_TABLE,
    "NOTE_BYTES": NOTE_BYTES,
    "NOTED_ROOT": NOTED_ROOT,
    "ROW_HAS_OFFSET": ROW_HAS_OFFSET,
    "ROW_SKIPPED_SHIFT": 8 * (NoteRow.skipped.offset - NoteRow.root.offset),
    "ROOT_IN_FRAME": ROOT_IN_FRAME,
    "ROOT_PLACE_MASK": ROOT_IN_FRAME - 1,
    "ORIGIN_MASK": 0xFFFFFFFF >> abi.ORIGIN_SHIFT << abi.ORIGIN_SHIFT,
    "INFO_TAG_MASK": 0xFF << abi.INFO_TAG_SHIFT,
    "LOCAL_TAG_MASK": (1 << abi.LOCAL_TAG_BITS) - 1,
    "SITE_MASK": (1 << abi.SITE_BITS) - 1,
    "SITE_ALIGN_BITS": _log2(abi.SITE_WHOLE_WORD) - abi.SITE_ALIGN_SHIFT,
    "REGION_MASK": abi.REGIONS - 1,
    "GRANULE_BITS": abi.REGION_SHIFT - abi.GRANULE_SHIFT,
    "SHADOW_PAGE_UNIT": 1 << abi.SHADOW_PAGE_SHIFT,
    "COUNTER_MASK": abi.COUNTERS - 1,
    "COUNTER_PROBES": 32,
    "HEAP_SITE_MASK": abi.HEAP_SITES - 1,
    "REUSE_MASK": abi.REUSE_SLOTS - 1,
    "TRIAL_MASK": abi.TRIAL_SLOTS - 1,
    "TRIALS_AFTER_RECORDS": 8 * abi.REUSE_SLOTS,
    "WITNESS_MASK": abi.WITNESS_SLOTS - 1,
    "WITNESSES_AFTER_RECORDS": 8 * abi.REUSE_SLOTS + abi.TRIAL_SLOTS * ctypes.sizeof(abi.Trial),
    "BST_MASK": abi.BST_ENTRIES - 1,
    "BELOW_LAUNCH_NUMBER": (1 << abi.KERNEL_ID_BITS) - 1,
    "STAMP_MASK": abi.BORN_BEFORE_NODES - 1,
    "REPLAY_MASK": abi.REPLAY_SLOTS - 1,
    "HISTORY_MASK": abi.HISTORY_SLOTS - 1,
    "HISTORY_HALF": abi.HISTORY_SLOTS // 2,
    "HINT_MASK": abi.HISTORY_HINTS - 1,
    "HINT_PAGE_SHIFT": 16,
    "WAIVER_MASK": abi.WAIVER_SLOTS - 1,
    "WATCH_MASK": abi.WATCH_SLOTS - 1,
    "STRIKE_MASK": abi.STRIKE_SLOTS - 1,
    "QUARANTINE_BITS": _log2(abi.QUARANTINE_SLOTS),
    # Odd multipliers that spread a key's bits upwards.
    "MIX_A": 0x9E3779B97F4A7C15,
    "MIX_B": 0xD6E8FEB86659FD93,
    # Two kinds of miss, which `__cucatch_find` tells only the other routines.
    "MISSING_OPEN": abi.Origin.MISSING << abi.ORIGIN_SHIFT | 1,
    "MISSING_STALE": abi.Origin.MISSING << abi.ORIGIN_SHIFT | abi.INFO_DEAD,
    "HEAP_SHIFT": _log2(abi.HEAP_GRANULE),
    "HEAP_ROUND_UP": 2 * abi.HEAP_GRANULE - 1,  # to a granule, and one more for the red zone
    "HEAP_LARGEST": 1 << 34,
    "HEAP_ANCHOR_GAP": 1 << 32,
    "TRAILER_CHECK": 0x6375636174636821,
    "PRINTF_PERCENT": ord("%"),
    "PRINTF_STAR": ord("*"),
    "PRINTF_STRING": ord("s"),
    "PRINTF_POINTER": ord("p"),
    "PRINTF_FIRST_LETTER": 64,
    "PRINTF_LENGTHS": _letters("hlLjzt"),
    "PRINTF_EIGHT_BYTES": _letters("lLjzt" + "aAeEfFgG" + "psn"),
}
