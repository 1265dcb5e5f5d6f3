"""The device-side routines, called directly, against tables that the test fills by hand."""

import ctypes
import random
import shutil
import struct
import subprocess

import pytest
from support_kernels import MODULE, RESULTS, ROUTINES, fail, lookup, module_text, push

from cucatch import abi
from cucatch.abi import Event, Origin
from cucatch.device import DeviceFault
from cucatch.lowering.support import support_text
from cucatch.lowering.support.constants import NO_TABLE
from cucatch.simulator import SimDevice

LAUNCH = 10 << abi.KERNEL_ID_BITS | 3
LOG_CAPACITY = 64
FAKE = 0x1230_0000_0000  # tables describe memory here; nothing touches it
OPEN = 0x1300_0000_0000
DEAD = abi.INFO_DEAD
MISSING = (0, 0, 0)


def info(origin, rest=0):
    return origin << abi.ORIGIN_SHIFT | rest


UNKNOWN = (0, abi.UNBOUNDED, info(Origin.UNKNOWN))


def tagged(address, tag):
    return tag << abi.TAG_SHIFT | address


class Rig:
    def __init__(self, device):
        self.device = device
        self.modules = {}
        self.owned = []
        self.arena = self.zeroed(abi.ARENA_BYTES)
        self.results = self.zeroed(8 * RESULTS)
        self.page = -self.zeroed(2 * abi.SHADOW_PAGE_BYTES) // abi.SHADOW_PAGE_BYTES
        self.page *= -abi.SHADOW_PAGE_BYTES
        granules = 1 << (device.heap_size() // abi.HEAP_GRANULE - 1).bit_length()
        log, self.log = device.allocate_mapped(LOG_CAPACITY * ctypes.sizeof(abi.Record))
        context = abi.Context(log, LOG_CAPACITY, OPEN, OPEN + 4096, 1 << 20)
        context.heap_shadow, context.heap_granules = self.zeroed(4 * granules), granules
        device.write(self.arena, bytes(context))
        page_word = abi.SHADOW_PAGE_BIT | self.page >> abi.SHADOW_PAGE_SHIFT
        self.set_region(FAKE, page_word)

    def zeroed(self, size):
        self.owned.append(self.device.allocate(size))
        self.device.fill(self.owned[-1], 0, size // 4)
        return self.owned[-1]

    def set_region(self, address, word):
        self.device.fill(
            self.arena + abi.SHADOW_OFFSET + 4 * (address >> abi.REGION_SHIFT), word, 1
        )

    def set(self, field, value):
        self.device.write(self.arena + getattr(abi.Context, field).offset, struct.pack("Q", value))

    def context(self):
        return abi.Context.from_buffer_copy(
            self.device.read(self.arena, ctypes.sizeof(abi.Context))
        )

    def paint(self, offset, size, index):
        self.device.fill(self.page + 4 * (offset >> abi.GRANULE_SHIFT), index, -(-size // 32))

    def add(self, index, offset, size, tag=0, born=0, freed=abi.NEVER):
        entry = abi.Entry(tagged(FAKE + offset, tag), size, born, freed)
        self.device.write(self.arena + abi.BST_OFFSET + index * ctypes.sizeof(entry), bytes(entry))
        self.paint(offset, size, index)

    def run(self, body, *inputs, launch=LAUNCH, grid=(1, 1, 1), block=(1, 1, 1)):
        if body not in self.modules:
            self.modules[body] = self.device.load(module_text(body), "probe.ptx")
        values = (self.arena, launch, self.results, *inputs, *[0] * (8 - len(inputs)))
        self.modules[body].launch("probe", grid, block, 0, [struct.pack("Q", v) for v in values])
        self.device.synchronize()
        return struct.unpack(f"{RESULTS}Q", self.device.read(self.results, 8 * RESULTS))

    def lookup(self, root):
        return self.run(lookup("%a0"), root)[:3]

    def judge(self, address, width, bounds, flags=0, **launch):
        """Whether the access is allowed, and the events that it records."""
        body = fail("%w0", "%a1", "%w2", "%a3", "%a4", "%w5")
        allowed = self.run(body, 6 | flags, address, width, *bounds, **launch)[0]
        return allowed, self.events()

    def malloc(self, size):
        return self.run("call (%o0), __cucatch_malloc, (%context, 11, %a0);", size)[0]

    def free(self, pointer):
        self.run("call __cucatch_free, (%context, %launch, 12, 0, %a0);", pointer)
        return self.events()

    def recheck(self, base, given):
        body = "call (%w7), __cucatch_recheck, (%context, %a0, %w1); cvt.u64.u32 %o0, %w7;"
        return self.run(body, base, given)[0]

    def events(self):
        """Collects `records` and their `counts`, and clears them on the device."""
        logged = min(self.context().logged, LOG_CAPACITY)
        self.records = list((abi.Record * logged).from_buffer_copy(self.log))
        counters = self.arena + abi.COUNTERS_OFFSET
        self.counts = [
            abi.Counter.from_buffer_copy(self.device.read(counters + 16 * r.counter, 16)).count
            for r in self.records
        ]
        assert all(record.ready for record in self.records)
        self.set("logged", 0)
        self.device.fill(counters, 0, abi.COUNTERS * 4)
        return [Event(record.event) for record in self.records]


@pytest.fixture(scope="module")
def shared_rig(backend):
    if backend == "sim":
        rig = Rig(SimDevice())
    else:
        from cucatch.runtime.gpu import GpuDevice

        rig = Rig(GpuDevice())
    rig.add(20, 0, 100, tag=20)
    rig.add(300, 512, 64, tag=5)
    rig.add(301, 1024, 512)
    rig.add(302, 1536, 40)
    rig.add(303, 2048, 64, freed=LAUNCH)
    rig.add(304, 2560, 64, freed=LAUNCH + 1)
    rig.add(305, 3072, 64, born=LAUNCH + 1)
    rig.paint(3584, 64, abi.UNCHECKED_ENTRY)
    rig.add(306, 4096, 64)
    rig.add(307, 4160, 64, freed=LAUNCH)
    rig.set_region(FAKE + (1 << abi.REGION_SHIFT), 301)
    yield rig
    for address in rig.owned:
        rig.device.release(address)


@pytest.fixture
def rig(shared_rig):
    shared_rig.events()
    return shared_rig


def table(index, offset, size, flags=0):
    return FAKE + offset, size, info(Origin.TABLE, index | flags)


@pytest.mark.parametrize(
    ("root", "bounds"),
    [
        (tagged(FAKE + 9000, 20), table(20, 0, 100)),
        (tagged(FAKE, 21), MISSING),
        (tagged(FAKE + 520, 5), table(300, 512, 64)),
        (tagged(FAKE + 520, 6), MISSING),
        (FAKE + 520, table(300, 512, 64)),
        (FAKE + 1536, table(302, 1536, 40, abi.INFO_LOOSE)),
        (FAKE + 2052, table(303, 2048, 0, DEAD)),
        (FAKE + 2564, table(304, 2560, 64)),
        (FAKE + 3076, UNKNOWN),
        (FAKE + 3588, UNKNOWN),
        (FAKE + (1 << abi.REGION_SHIFT) + 77, table(301, 1024, 512, abi.INFO_OR_ABOVE)),
        (OPEN + 8, UNKNOWN),
        (tagged(OPEN + 8, 3), MISSING),
        (OPEN + 4096, MISSING),
        (0, MISSING),
        (abi.NEVER, MISSING),
    ],
)
def test_global_lookup(rig, root, bounds):
    assert rig.lookup(root) == bounds
    assert rig.events() == ([Event.UNCHECKED] if bounds == UNKNOWN else [])


def test_lookup_survives_any_value_even_where_the_heap_shadow_aliases(rig):
    block = rig.malloc(64)
    generator = random.Random(1)
    span = rig.context().heap_granules * abi.HEAP_GRANULE
    roots = [generator.getrandbits(bits) for bits in (8, 40, 47, 56, 64) for _ in range(4)]
    for root in [*roots, block % span, block + (span << 12)]:
        assert rig.lookup(root)[2] >> abi.ORIGIN_SHIFT != Origin.HEAP
    assert set(rig.events()) <= {Event.UNCHECKED}


def test_variables_are_found_by_address(rig):
    body = f"""cvta.global.u64 %o6, counts; add.u64 %x, %o6, 39; {lookup("%x")}
        cvta.const.u64 %o7, weights; {lookup("%o7", 3)}"""
    out = rig.run(body)
    assert out[:3] == (out[6], 40, info(Origin.OBJECT, 7))
    assert out[3:6] == (out[7], 24, info(Origin.BOUNDARY, 8))


SHARED = """
    mov.b64 %o6, %tiles;
    call __cucatch_declare, (%table, %tiles, 32, 1);
    add.u64 %x, %tiles, 32;
    call __cucatch_declare, (%table, %x, 16, 2);
"""


@pytest.mark.parametrize(
    ("offset", "start", "size", "expected"),
    [
        (4, 0, 32, info(Origin.OBJECT, 1)),
        (32, 32, 16, info(Origin.BOUNDARY, 2)),
        (48, 32, 16, info(Origin.OBJECT, 2)),
    ],
)
def test_shared_lookup(rig, offset, start, size, expected):
    out = rig.run(SHARED + "add.u64 %x, %tiles, %a0;" + lookup("%x"), offset)
    assert out[:3] == (out[6] + start, size, expected)


def test_undeclared_shared_and_local_memory_is_unknown(rig):
    out = rig.run(
        SHARED
        + "add.u64 %x, %tiles, 64;"
        + lookup("%x")
        + lookup("%frame", 3)
        + lookup("%tiles", 6, NO_TABLE)
    )
    assert out[:9] == UNKNOWN * 3


def test_an_end_pointer_may_reach_back_into_its_shared_array(rig):
    body = SHARED + "add.u64 %x, %tiles, 32;" + lookup("%x", 1) + "cvt.u32.u64 %w6, %o3;"
    body += "add.u64 %x, %tiles, %a0;" + fail(1, "%x", 4, "%o1", "%o2", "%w6")
    assert (rig.run(body, 28)[0], rig.events()) == (1, [])
    assert (rig.run(body, 48)[0], rig.events()) == (0, [Event.OUT_OF_BOUNDS])


TAG_FROM_INFO = f"""
    shr.u64 %y, %o15, {abi.INFO_TAG_SHIFT}; shl.b64 %y, %y, {abi.TAG_SHIFT};
    add.u64 %y, %y, %frame; mov.b64 %o14, %frame;
"""


def test_a_stack_object_is_live_then_popped_then_replaced(rig):
    out = rig.run(
        push(0, 20, 3, 15)
        + TAG_FROM_INFO
        + lookup("%y")
        + "st.local.u32 [table], 0;"
        + lookup("%y", 3)
        + push(0, 20, 4, 13)
        + lookup("%y", 6)
        + lookup("%y", 9, NO_TABLE)
    )
    frame, live = out[14], out[15]
    assert live >> abi.INFO_TAG_SHIFT + abi.LOCAL_TAG_BITS & abi.LOCAL_ENTRIES == 1
    assert out[:3] == (frame, 20, live)
    assert out[3:6] == (frame, 0, live | DEAD)
    assert out[6:9] == (0, 0, live & ~abi.INFO_OBJECT_MASK | info(Origin.BOUNDARY) | DEAD)
    assert out[9:12] == (frame, 0, info(Origin.MISSING))  # no table, so no tag of ours


def test_without_tags_stack_objects_are_found_by_address(rig):
    body = "st.local.u32 [table+8], 0;" + push(0, 16, 3, 15) + push(16, 8, 4, 14)
    out = rig.run(body + "add.u64 %y, %frame, 20; mov.b64 %o13, %frame;" + lookup("%y"))
    assert out[:3] == (out[13] + 16, 8, info(Origin.OBJECT, 4))
    assert out[15] == info(Origin.OBJECT, 3)


def test_an_object_that_overflows_the_table_is_not_taken_for_its_neighbour(rig):
    body = "".join(push(4 * i, 4, i, 15) for i in range(abi.LOCAL_ENTRIES + 1))
    out = rig.run(body + lookup("%x"))
    assert out[15] == info(Origin.OBJECT, abi.LOCAL_ENTRIES)
    assert out[:3] == UNKNOWN


WORD = 2 << abi.SITE_ALIGN_SHIFT
FOREIGN = (0, 0, info(Origin.FOREIGN))
ODD = table(20, 0, 10)
MISAIMED = (*ODD[:2], ODD[2] | abi.INFO_MISAIMED)


@pytest.mark.parametrize(
    ("address", "width", "bounds", "flags", "allowed", "event"),
    [
        (FAKE + 500, 0, ODD, 0, 1, None),
        (tagged(FAKE + 9, 20), 1, ODD, 0, 1, None),
        (FAKE + 10, 1, ODD, 0, 0, Event.OUT_OF_BOUNDS),
        (FAKE - 1, 2, ODD, 0, 0, Event.OUT_OF_BOUNDS),
        (FAKE + 8, 4, ODD, WORD, 0, Event.OUT_OF_BOUNDS),
        (FAKE + 8, 4, ODD, WORD | abi.SITE_WHOLE_WORD, 1, None),
        (FAKE - 4, 4, (FAKE - 1, 1, ODD[2]), WORD | abi.SITE_WHOLE_WORD, 1, None),
        (FAKE + 8, 4, MISAIMED, WORD | abi.SITE_WHOLE_WORD, 0, Event.OUT_OF_BOUNDS),
        (FAKE + 12, 4, ODD, WORD | abi.SITE_WHOLE_WORD, 0, Event.OUT_OF_BOUNDS),
        (FAKE - 4, 4, ODD, WORD | abi.SITE_WHOLE_WORD, 0, Event.OUT_OF_BOUNDS),
        (FAKE + 2, 4, ODD, WORD, 0, Event.MISALIGNED),
        (FAKE + 9, 4, ODD, WORD, 0, Event.OUT_OF_BOUNDS),
        (FAKE, 4, UNKNOWN, WORD, 1, None),
        (FAKE + 1, 4, UNKNOWN, WORD, 0, Event.MISALIGNED),
        (FAKE + 2048, 4, table(303, 2048, 0, DEAD), WORD, 0, Event.DEAD),
        # No root: the address is judged by itself.
        (FAKE + 1536, 4, MISSING, WORD, 1, Event.UNCHECKED),
        (FAKE + 1536, 4, FOREIGN, WORD, 1, None),
        (FAKE + 1576, 4, MISSING, WORD, 0, Event.OUT_OF_BOUNDS),
        (FAKE + 1537, 4, MISSING, WORD, 0, Event.MISALIGNED),
        (FAKE + 2048, 4, MISSING, WORD, 0, Event.DEAD),
        (tagged(FAKE + 512, 6), 4, MISSING, WORD, 0, Event.DEAD),
        (FAKE + 3584, 4, FOREIGN, WORD, 1, Event.UNCHECKED),
        (0, 4, MISSING, WORD, 0, Event.WILD),
        (OPEN, 4, MISSING, WORD, 1, Event.UNCHECKED),
        (OPEN, 4, FOREIGN, WORD, 0, Event.WILD),
        # The root may be the end of the allocation below.
        (FAKE + 1024, 4, table(302, 1536, 40, abi.INFO_LOOSE), WORD, 1, None),
        (FAKE + 1532, 4, table(302, 1536, 40), WORD, 0, Event.OUT_OF_BOUNDS),
        (FAKE + 512, 4, table(302, 1536, 40, abi.INFO_LOOSE), WORD, 0, Event.OUT_OF_BOUNDS),
        (FAKE + 1534, 4, table(302, 1536, 40, abi.INFO_LOOSE), 0, 0, Event.OUT_OF_BOUNDS),
        (FAKE + 4156, 4, table(307, 4160, 0, abi.INFO_LOOSE | DEAD), WORD, 1, None),
    ],
)
def test_verdicts(rig, address, width, bounds, flags, allowed, event):
    assert rig.judge(address, width, bounds, flags) == (allowed, [event] if event else [])


def test_repeats_fold_into_one_complete_record(rig):
    address = tagged(FAKE + 12, 20)
    rig.judge(address, 4, ODD, WORD | abi.SITE_BARRIER, grid=(3, 1, 2), block=(8, 5, 1))
    [record] = rig.records
    assert rig.counts == [240]
    assert (record.launch, record.module, record.site, record.caller) == (LAUNCH, MODULE, 6, 9)
    assert (record.address, record.width) == (address, 4)
    assert (record.base, record.size, record.info) == ODD
    assert rig.context().broken_launch == LAUNCH


def test_launches_fold_but_kernels_and_sites_do_not(rig):
    body = fail("%w0", FAKE + 12, 4, *ODD)
    for site, launch in [(1, LAUNCH), (1, LAUNCH + (1 << 20)), (1, LAUNCH + 1), (2, LAUNCH)]:
        rig.run(body, site, launch=launch)
    rig.events()
    assert rig.counts == [2, 1, 1]


def test_events_beyond_the_log_and_the_counters_are_still_counted(rig):
    body = "mov.u32 %w0, %tid.x;" + fail("%w0", FAKE + 12, 4, *ODD)
    rig.run(body, block=(100, 1, 1))
    assert rig.context().logged == 100
    assert len(rig.events()) == LOG_CAPACITY
    rig.device.fill(rig.arena + abi.COUNTERS_OFFSET, 1, abi.COUNTERS * 4)
    rig.run(body, block=(3, 1, 1))
    assert (rig.context().logged, rig.context().uncounted) == (0, 3)


def test_only_a_thread_that_keeps_failing_traps():
    rig = Rig(SimDevice())
    rig.set("failure_limit", 5)
    body = "$again:" + fail(1, FAKE + 12, 4, *ODD)
    body += "sub.u32 %w0, %w0, 1; setp.ne.u32 %p, %w0, 0; @%p bra $again;"
    for launch in (LAUNCH, LAUNCH + (1 << 20)):
        rig.run(body, 5, launch=launch, grid=(2, 2, 1), block=(4, 3, 2))
    with pytest.raises(DeviceFault):
        rig.run(body, 6, launch=LAUNCH + (2 << 20))
    records = (abi.Record * 2).from_buffer_copy(rig.log)
    assert [(r.event, r.ready) for r in records] == [(Event.OUT_OF_BOUNDS, 1), (Event.RUNAWAY, 1)]


def test_a_heap_block_from_malloc_to_double_free(rig):
    block, live = rig.malloc(20), info(Origin.HEAP)
    assert rig.lookup(block) == rig.lookup(block + 20) == (block, 20, live)
    assert rig.judge(block + 16, 4, MISSING) == (1, [])
    assert rig.judge(block + 20, 4, MISSING) == (0, [Event.OUT_OF_BOUNDS])
    assert (rig.records[0].allocated_at, rig.records[0].freed_at) == (MODULE << 32 | 11, 0)
    assert rig.free(block + 4) == [Event.INVALID_FREE]
    assert rig.recheck(block, live) == live
    assert rig.free(block) == []
    assert rig.malloc(20) != block
    assert rig.recheck(block, live) == live | DEAD
    assert rig.recheck(block, ODD[2]) == ODD[2]
    assert rig.lookup(block) == (block, 0, live | DEAD)
    assert rig.free(block) == [Event.DOUBLE_FREE]
    assert (rig.records[0].size, rig.records[0].freed_at) == (20, MODULE << 32 | 12)


def test_freeing_what_is_not_heap(rig):
    assert rig.free(0) == []
    for pointer in (FAKE + 1024, tagged(FAKE, 20), tagged(FAKE + 3584, 2), 64):
        assert rig.free(pointer) == [Event.INVALID_FREE]
    body = "cvta.global.u64 %x, counts;"
    for site, pointer in enumerate(("%frame", "%tiles", "%x")):
        body += f"call __cucatch_free, (%context, %launch, {site}, 0, {pointer});"
    rig.run(body)
    assert rig.events() == [Event.INVALID_FREE] * 3


def test_many_threads_use_the_heap_at_once(rig):
    body = f"""
        mov.u32 %w0, %tid.x; mad.wide.u32 %o5, %w0, 3, 1;
        call (%o4), __cucatch_malloc, (%context, 1, %o5);
        {lookup("%o4")}
        setp.ne.u64 %p, %o0, %o4; setp.ne.or.u64 %p, %o1, %o5, %p;
        @!%p bra $right; {fail(2, 0, 4, 0, 0, 0)}
        $right: call __cucatch_free, (%context, %launch, 3, 0, %o4);
    """
    before = rig.context().heap_frees
    rig.run(body, grid=(4, 1, 1), block=(64, 1, 1))
    assert (rig.events(), rig.context().heap_frees - before) == ([], 256)


@pytest.mark.parametrize("size", [0, 1 << 33, abi.NEVER - 40])
def test_odd_sizes_fare_as_with_plain_malloc(rig, size):
    assert bool(rig.malloc(size)) == bool(rig.run("call (%o0), malloc, (%a0);", size)[0])


def test_the_quarantine_gives_way_to_malloc():
    rig = Rig(SimDevice())
    plain = "call (%o0), malloc, (%a0);"
    assert rig.run(plain, rig.device.heap_size() - 8192)[0]
    first = rig.malloc(6000)
    assert rig.free(first) == []
    assert rig.run(plain, 6000)[0] == 0
    second = rig.malloc(5000)
    assert rig.lookup(second + 4999)[:2] == (second, 5000)
    assert rig.lookup(first + 5900) == MISSING


def test_without_a_heap_shadow_malloc_and_free_are_plain():
    rig = Rig(SimDevice())
    rig.set("heap_shadow", 0)
    block = rig.malloc(rig.device.heap_size() * 3 // 4)
    rig.set("open_start", block)
    rig.set("open_end", block + 1)
    assert rig.free(block) == []
    assert rig.malloc(rig.device.heap_size() * 3 // 4) == block


def test_printf_strips_strings_and_nothing_else(capfd):
    rig = Rig(SimDevice())
    text, buffer = rig.zeroed(128), rig.zeroed(128)
    rig.device.write(text, b"%d%% %*d %lld %c %s %.1f %hd %-4s|\n\0".ljust(64) + b"hi\0")
    word = tagged(text + 64, 40)
    rig.device.write(buffer, struct.pack("iiiqiQdiQ", 1, 3, 2, -1, 65, word, -2.5, 7, word))
    rig.run("call (%w7), __cucatch_vprintf, (%a0, %a1);", tagged(text, 3), tagged(buffer, 77))
    assert capfd.readouterr().out == "1%   2 -1 A hi -2.5 7 hi  |\n"


def test_only_what_is_needed_is_emitted():
    assert support_text([], MODULE, []) == ""
    text = support_text(["__cucatch_fail", "__cucatch_lookup"], MODULE, [])
    assert text.count("__cucatch_record(") == 1
    assert not any(word in text for word in ("malloc", "vprintf", ".visible", "${"))


@pytest.mark.skipif(not shutil.which("ptxas"), reason="needs ptxas")
def test_ptxas_accepts_them_without_a_stack_frame(tmp_path):
    body = lookup("%a0") + fail(1, "%a1", 4, 0, 0, 0) + push(0, 4, 1, 3) + SHARED
    body += """
        call (%o4), __cucatch_malloc, (%context, 1, %a2);
        call __cucatch_free, (%context, %launch, 2, 0, %a3);
        call (%w6), __cucatch_recheck, (%context, %a4, %w5);
        call (%w7), __cucatch_vprintf, (%a6, %a7);
    """
    (tmp_path / "probe.ptx").write_text(module_text(body))
    command = ["ptxas", "-v", "-arch", "sm_75", "probe.ptx"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    for routine in ROUTINES:
        assert f"for __cucatch_{routine}\n    0 bytes stack frame, 0 bytes spill" in log
