"""Scheduling, faults and memory, tested with hand-written PTX."""

import numpy as np
import pytest
from sim_harness import HEADER, launch, run_ptx

from cucatch.device import DeviceError, DeviceFault
from cucatch.simulator import SimDevice

LANES = np.arange(32)
SHARED = ".shared .align 16 .b8 tile[1024];"


@pytest.fixture(scope="module")
def device():
    return SimDevice()


def test_cold_block_at_the_end_rejoins(device):
    body = """setp.lt.u32 %p0, %t, 5; @%p0 bra cold;
        back: activemask.b32 %r0; st.u32 [%out], %r0; ret;
        cold: add.u32 %r1, %t, 1; bra back;"""
    assert (run_ptx(device, body) == -1).all()


def test_irreducible_loop_and_indexed_branch(device):
    body = """and.b32 %r1, %t, 1; mov.u32 %r0, 0;
        list: .branchtargets a, b; brx.idx %r1, list;
        a: add.u32 %r0, %r0, 1;
        b: add.u32 %r0, %r0, 10; setp.lt.u32 %p0, %r0, %t; @%p0 bra a;
        st.u32 [%out], %r0;"""
    expected = [next(n for n in range(11 - t % 2, 99, 11) if n >= t) for t in range(32)]
    assert run_ptx(device, body).tolist() == expected


def test_threads_meet_at_different_barrier_instructions(device):
    body = """mov.u32 %r0, tile; mad.lo.u32 %r1, %t, 4, %r0; xor.b32 %r2, %r1, 132;
        and.b32 %r3, %t, 1; setp.eq.u32 %p0, %r3, 0; @%p0 bra even;
        st.shared.u32 [%r1], %t; barrier.sync 0; ld.shared.u32 %r4, [%r2]; st.u32 [%out], %r4; ret;
        even: st.shared.u32 [%r1], %t; barrier.sync 0; ld.shared.u32 %r4, [%r2];
        st.u32 [%out], %r4;"""
    out = run_ptx(device, body, before=SHARED, block=64, words=64)
    assert np.array_equal(out, np.arange(64) ^ 33)


def test_named_barrier_between_producer_and_consumer(device):
    body = """shr.u32 %r0, %t, 5; setp.eq.u32 %p0, %r0, 1; @%p0 bra produce;
        setp.eq.u32 %p0, %r0, 2; @%p0 bra join;
        bar.sync 3, 64; ld.shared.u32 %r1, [tile]; st.u32 [%out], %r1; bra join;
        produce: st.shared.u32 [tile], 42; bar.arrive 3, 64;
        join: bar.sync 0;"""
    assert (run_ptx(device, body, before=SHARED, block=96) == 42).all()


def test_registers_and_literals_as_arguments_and_alloca(device):
    before = """.func (.param .b32 r) f(.param .b32 a, .reg .b32 b) {
        .reg .b32 x; .reg .b64 p, s;
        stacksave.u64 s; alloca.u64 p, 8; st.local.u32 [p+4], b; ld.param.u32 x, [a];
        ld.local.u32 b, [p+4]; sub.u32 x, x, b; stackrestore.u64 s; st.param.b32 [r], x; ret; }"""
    out = run_ptx(device, "call (%r0), f, (100, %t); st.u32 [%out], %r0;", before=before)
    assert np.array_equal(out, 100 - LANES)


@pytest.mark.parametrize(
    ("mask", "kept"),
    [("", [8] * 4), (", %r2", [0, 2, 4, 6]), (", %p0", [0, 8, 8, 8])],
)
def test_cp_async_zero_fills_what_it_does_not_read(device, mask, kept):
    body = f"""mov.u32 %r0, tile; mad.lo.u32 %r1, %t, 8, %r0; mad.wide.u32 %d0, %t, 8, %base;
        st.u64 [%d0], -1; st.shared.u64 [%r1], 5; shl.b32 %r2, %t, 1; setp.eq.u32 %p0, %t, 0;
        selp.b64 %d1, {"0" if mask else "%d0"}, %d0, %p0;
        cp.async.ca.shared.global [%r1], [%d1], 8{mask}; cp.async.wait_all;
        ld.shared.u64 %d2, [%r1]; st.u64 [%d0], %d2;"""
    out = run_ptx(device, body, before=SHARED, block=4, words=8)
    assert out.view(np.uint64).tolist() == [(1 << 8 * count) - 1 for count in kept]


def test_bulk_copy_completes_an_mbarrier(device):
    body = """st.u32 [%out], %t; setp.eq.u32 %p0, %t, 31;
        @%p0 mbarrier.init.shared.b64 [tile+512], 1; bar.sync 0; @%p0 bra copy;
        wait: mbarrier.try_wait.parity.shared.b64 %p1, [tile+512], 0; @!%p1 bra wait;
        ld.shared.u32 %r0, [tile+28]; st.u32 [%out], %r0; ret;
        copy: mbarrier.arrive.expect_tx.shared.b64 _, [tile+512], 32;
        cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes
            [tile], [%base], 32, [tile+512];"""
    assert run_ptx(device, body, before=SHARED).tolist() == [7] * 31 + [31]


def test_blocks_of_a_cluster_read_each_others_shared_memory(device):
    text = f"""{HEADER}{SHARED}
    .entry k(.param .u64 out) .reqnctapercluster 2, 1, 1 {{
        .reg .b32 r<4>; .reg .b64 d;
        mov.u32 r0, %ctaid.x; st.shared.u32 [tile], r0;
        barrier.cluster.arrive; barrier.cluster.wait;
        mov.u32 r1, %cluster_ctarank; xor.b32 r1, r1, 1; mov.u32 r2, tile;
        mapa.shared::cluster.u32 r2, r2, r1; ld.shared::cluster.u32 r3, [r2];
        ld.param.u64 d, [out]; mad.wide.u32 d, r0, 4, d; st.u32 [d], r3; }}"""
    out = np.zeros(4, np.int32)
    launch(device, device.load(text, "cluster.ptx"), "k", out, grid=4)
    assert out.tolist() == [1, 0, 3, 2]


def test_shared_layout_and_low_address_bits(device):
    before = ".shared .b8 a[20]; .shared .b8 unused[64]; .extern .shared .align 16 .b8 rest[];"
    body = """mov.u32 %r0, a; mov.u32 %r1, rest; mov.u32 %r2, %dynamic_smem_size;
        mov.b64 %d0, {%r1, -1}; st.shared.u32 [%d0], 9; ld.shared.u32 %r3, [rest];
        st.v4.u32 [%base], {%r0, %r1, %r2, %r3};"""
    assert run_ptx(device, body, before=before, words=4, shared=12).tolist() == [1024, 1056, 12, 9]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("setp.eq.u32 %p0, %t, 7; @%p0 trap;", r"trap.*thread \(7, 0, 0\).*line \d+ .*ptx"),
        ("ld.u32 %r0, [0];", "illegal access to global memory at 0x0"),
        ("st.global.u32 [%out+0x100000000], 1;", "illegal access to global"),
        ("or.b64 %d0, %out, 1 << 60; ld.u32 %r0, [%d0];", "illegal access to global"),
        ("ld.global.u32 %r0, [%out+2];", "misaligned 4-byte"),
        ("ld.global.v2.u32 {%r0, %r1}, [%out];", r"misaligned 8-byte.*thread \(1, 0, 0\)"),
        ("st.shared.u32 [0x100000], 1;", "illegal access to shared"),
        ("st.local.u32 [16], 1;", "illegal access to local"),
        ("alloca.u64 %d0, 1 << 20;", "stack overflow"),
        ("bar.sync 1, 32; setp.lt.u32 %p0, %t, 9; @%p0 bar.warp.sync -1; bar.sync 0;", "deadlock"),
        ("shr.u32 %r0, %t, 4; @%p0 ret; and.b32 %r0, %r0, 1; bra s; s: bra s;", "deadlock"),
        ("s: ld.volatile.u32 %r0, [%out]; setp.eq.u32 %p0, %r0, 0; @%p0 bra s;", "deadlock"),
        ("s: atom.exch.b32 %r0, [%base], 1; st.u32 [%base+4], 1; bra s;", "deadlock"),
    ],
)
def test_faults_leave_the_device_usable(device, body, message):
    with pytest.raises(DeviceFault, match=message):
        run_ptx(device, body)
    assert np.array_equal(run_ptx(device, "st.u32 [%out], %t;"), LANES)


def test_a_long_polling_loop_is_no_deadlock(device):
    body = """s: ld.volatile.u32 %r0, [%out]; add.u32 %r1, %r1, 1;
        setp.lt.u32 %p0, %r1, 3000; @%p0 bra s; st.u32 [%out], %r1;"""
    assert (run_ptx(device, "mov.u32 %r1, 0;" + body) == 3000).all()


def test_small_overruns_do_not_fault(device):
    body = """.local .align 4 .b8 frame[8];
        st.u32 [%out+4096], 1; st.u32 [%out+-4096], 1; st.shared.u32 [tile+1100], 1;
        st.local.u32 [frame+64], 1; st.local.u32 [frame+-64], 1; st.u32 [%out], 5;"""
    assert (run_ptx(device, body, before=SHARED) == 5).all()


def test_an_unknown_instruction_is_named_only_when_reached(device):
    body = "setp.eq.u32 %p0, %t, 40; @%p0 frobnicate.b32 %r0, %t; st.u32 [%out], 1;"
    assert run_ptx(device, body).all()
    with pytest.raises(DeviceError, match=r"cannot run frobnicate\.b32.*line \d+ .*test\.ptx"):
        run_ptx(device, body, block=64, words=64)


@pytest.mark.parametrize(
    ("directive", "arguments", "shape", "message"),
    [
        ("", [1], {"block": 1025}, "block"),
        ("", [1], {"block": (64, 32)}, "2048 threads"),
        ("", [1], {"grid": 0}, "grid"),
        ("", [1], {"shared": 1 << 20}, "shared memory"),
        (".maxntid 16, 1, 1", [1], {}, "exceeds its 16"),
        (".reqntid 64", [1], {}, "requires blocks"),
        ("", [], {}, "takes 1 arguments"),
        ("", [np.int64(1)], {}, "8 bytes, not 4"),
    ],
)
def test_bad_launches_are_refused(device, directive, arguments, shape, message):
    module = device.load(f"{HEADER}.entry k(.param .u32 n) {directive} {{ ret; }}", "k.ptx")
    with pytest.raises(DeviceError, match=message):
        launch(device, module, "k", *arguments, **shape)


def test_allocations_are_adjacent_and_reused():
    device = SimDevice()
    first, second, third = (device.allocate(size) for size in (1, 513, 8))
    assert (first % 512, second - first, third - second) == (0, 512, 1024)
    assert device.address_range(second + 512) == (second, 513)
    device.release(second)
    assert device.address_range(second) is None
    device.release(first)
    assert device.allocate(1500) == first
    with pytest.raises(DeviceError, match="out of device memory"):
        device.allocate(1 << 40)
    with pytest.raises(DeviceError, match="not device memory"):
        device.read(64, 4)


def test_huge_buffers_and_mapped_memory():
    device = SimDevice()
    size = 5 << 30
    start = device.allocate(size)
    device.fill(start + size - 8, 0x01020304, 2)
    device.fill(start, 0, size // 4 - 1)
    assert device.read(start + size - 8, 8) == bytes([0, 0, 0, 0, 4, 3, 2, 1])
    address, view = device.allocate_mapped(4)
    device.write(address, b"seen")
    assert bytes(view) == b"seen"
