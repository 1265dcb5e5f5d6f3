"""Decoding records, and reports as text and JSON."""

import io
import json

import pytest

from cucatch import CucatchError, Kind, abi
from cucatch.abi import Event, Origin
from cucatch.manifest import Frame, Manifest, MemoryObject, Site, Status
from cucatch.runtime import report_json, report_text
from cucatch.runtime.decode import decode_record
from cucatch.runtime.details import Allocation, Location
from cucatch.runtime.sources import Sources
from cucatch.runtime.violation import fold
from cucatch.toolchain.demangle import plain_name

OWN, OWN_HEADER = Frame("k.cu", 2, 5), Frame("util.cuh", 1, 1)
LIBRARY = Frame("/usr/local/cuda/include/cub/block/block_load.cuh", 90, 1)
NUMBA_OWN = Frame("/env/site-packages/numba/cuda/arrayobj.py", 3, 1)
NUMBA_TEST = Frame("/env/site-packages/numba/cuda/tests/cudapy/test_array.py", 4, 1)
BUFFER = Allocation(0x10000, 400, allocated_at=(Location("app.py", 7, 0, "main", "p = alloc()"),))


def decoded(
    *stacks, event=Event.OUT_OF_BOUNDS, origin=Origin.ARGUMENT, allocation=BUFFER, **fields
):
    sites = tuple(
        Site(f"f{index}", "write", "global", "st", frames, Status.CHECKED, "", argument=1)
        for index, frames in enumerate(stacks or [(OWN,)])
    )
    objects = (MemoryObject("", "", None), MemoryObject("_ZZ1kPiE4tile", "shared", 64))
    fields = {"address": 0x2A << 56 | 0x10194, "base": 0x10000, "size": 400, "width": 4} | fields
    record = abi.Record(event=event, info=origin << abi.ORIGIN_SHIFT | 1, **fields)
    sources = Sources({"k.cu": "\n    out[i] = 1;\n"})
    manifest = Manifest(5, "parameters", (), sites, objects)
    return decode_record(record, manifest, "_Z1kPi", allocation, count=1200, sources=sources)


def test_a_whole_report():
    assert str(decoded((OWN_HEADER, OWN))) == (
        "out-of-bounds: write of 4 bytes in global memory, by kernel k(int*)\n"
        "  at         k.cu:2\n"
        "             | out[i] = 1;\n"
        "  inside     util.cuh:1\n"
        "  thread     (0, 0, 0) of block (0, 0, 0)\n"
        "  address    0x10194 is 4 bytes past the end of the 400-byte allocation (offset +404)\n"
        "  pointer    argument 1 (the kernel's 2nd)\n"
        "  allocated  app.py:7 in main\n"
        "             | p = alloc()\n"
        "  count      1,200 times; the first is shown"
    )


@pytest.mark.parametrize(
    ("stacks", "blamed"),
    [
        ([(LIBRARY, OWN_HEADER, OWN)], OWN),
        ([(LIBRARY, OWN_HEADER)], OWN_HEADER),
        ([(LIBRARY,), (OWN,)], OWN),
        ([(OWN_HEADER,), (OWN,)], OWN_HEADER),
        ([(LIBRARY,)], LIBRARY),
        ([(NUMBA_OWN, NUMBA_TEST)], NUMBA_TEST),
    ],
)
def test_the_users_line(stacks, blamed):
    violation = decoded(*stacks, caller=2 if len(stacks) == 2 else 0)
    assert (violation.file, violation.line) == blamed[:2]


def test_kinds_and_objects():
    assert decoded(allocation=Allocation(0x10000, 400, freed=True)).kind == "use-after-free"
    assert decoded(event=Event.DEAD, origin=Origin.OBJECT).kind == "use-after-scope"
    assert "64-byte shared variable 'tile'" in str(decoded(origin=Origin.OBJECT, size=64))
    heap = decoded(event=Event.DOUBLE_FREE, origin=Origin.HEAP, freed_at=5 << 32)
    assert (heap.kind, heap.allocation.freed_at[0].line) == (Kind.DOUBLE_FREE, 2)
    assert "1 byte before" in str(decoded(address=0xFFFF))
    assert "runs 2 bytes past the end" in str(decoded(address=0x10000 + 398))


def test_repeats_fold():
    folded = fold([decoded(), decoded(address=0x20000), decoded((OWN_HEADER,))])
    assert [violation.count for violation in folded] == [2400, 1200]


def test_users_text_cannot_drive_the_terminal():
    text = str(decoded((Frame("\x1b[2J核\n\u202e.cu", 1, 1),)))
    assert "\\x1b[2J核\\n\\u202e.cu:1" in text


def test_colour_only_on_a_terminal(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    for name in ("NO_COLOR", "FORCE_COLOR", "TERM"):
        monkeypatch.delenv(name, raising=False)
    assert "\x1b[" in decoded().render(terminal)
    assert not report_text.use_colour(io.StringIO())
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b[" not in decoded().render(terminal)


def test_json_round_trips_and_carries_a_version():
    violations = [decoded((LIBRARY, OWN)), decoded(event=Event.WILD, origin=0, allocation=None)]
    text = report_json.to_json(violations, {"proved": 3})
    assert report_json.from_json(text) == (violations, {"proved": 3})
    assert json.loads(text)["violations"][0]["offset"] == 404
    with pytest.raises(CucatchError, match="newer"):
        report_json.from_json(text.replace('"version": 1', '"version": 2'))
    with pytest.raises(CucatchError, match="damaged"):
        report_json.from_json(text[:-9])


def test_plain_names():
    names = ["_ZN5image5scaleIsEEvPT_", "_ZN12_GLOBAL__N_11kEPi", "plain", "_Zbroken"]
    assert list(map(plain_name, names)) == ["image::scale<short>", "k", "plain", "_Zbroken"]
