"""What is read from machine code, and the callbacks that are patched into it, for each target."""

from ctypes import c_uint64

import pytest

from cucatch import abi
from cucatch.simulator import SimDevice
from cucatch.toolchain import patching
from cucatch.toolchain.assemblers import run_ptxas
from cucatch.toolchain.cubin import Cubin
from cucatch.toolchain.machine_code import read_machine_code

TARGETS = pytest.mark.parametrize("target", [75, 80, 89, 90, 100, 120])
KERNEL = """.visible .entry {name}(.param .u64 given) {{
.reg .b64 p; .reg .b32 x; .shared .align 128 .b8 box[128];
ld.param.u64 p, [given]; mov.b32 x, %tid.x; mad.wide.u32 p, x, 4, p;
{body}
st.global.u32 [p+4], x; ret; }}
"""
LISTENS = {
    "ld.global.u32 x, [p];": False,
    "ld.global.nc.u32 x, [p];": False,
    "ld.relaxed.gpu.global.u32 x, [p];": False,
    "atom.global.add.u32 x, [p], x;": False,
    "ld.volatile.global.u32 x, [p];": True,
    "ld.acquire.sys.u32 x, [p];": True,
    "atom.sys.global.add.u32 x, [p], x;": True,
    "atom.sys.global.cas.b32 x, [p], x, 1;": True,
    "atom.sys.cas.b32 x, [p], x, 1;": True,
    "atom.sys.add.u32 x, [p], x;": True,
}
USES_MAPS = {
    "cp.async.bulk.global.shared::cta.bulk_group [p], [box], 16;": False,
    "cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [p, {x}], [box];": True,
    "cp.reduce.async.bulk.tensor.1d.global.shared::cta.add.bulk_group [p, {x}], [box];": True,
    "cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes"
    " [box], [p, {x}], [box];": True,
}


def read_each(bodies, target):
    kernels = (KERNEL.format(name=f"k{n}", body=body) for n, body in enumerate(bodies))
    text = f".version 8.7\n.target sm_{target}\n.address_size 64\n{''.join(kernels)}"
    cubin = run_ptxas("ptxas", [f"-arch=sm_{target}"], text)
    return {body: read_machine_code(cubin, f"k{n}", target) for n, body in enumerate(bodies)}


@TARGETS
def test_reads_that_see_the_host_are_recognised(target):
    assert {body: code.listens for body, code in read_each(LISTENS, target).items()} == LISTENS


@pytest.mark.parametrize("target", [90, 100, 120])
def test_copies_through_tensor_maps_are_recognised(target):
    found = read_each(USES_MAPS, target)
    assert {body: code.uses_tensor_maps for body, code in found.items()} == USES_MAPS


def test_an_image_without_the_kernel_says_nothing():
    cubin = patching.assemble_callbacks(90, 13)
    assert [read_machine_code(image, "k", 90) for image in (cubin, cubin[:99], b"")] == [None] * 3


@TARGETS
def test_ptxas_assembles_the_callbacks_within_the_librarys_registers(target):
    registers = Cubin(patching.assemble_callbacks(target, 13)).registers(functions_too=True)
    assert sum("_on_" in name for name in registers) == 5 and max(registers.values()) <= 24


# A callback, its arguments after the address, and the last offset that is quiet in 66 bytes.
CALLBACKS = [
    ("access", "2, 1, 0", 64),
    ("access", "16, 1, 0", 50),
    ("access", "4, 2, 0", 62),
    ("access", "4, 1, 0", 65),  # the word around a byte or a half
    ("access", "4, 7, 0", 65),
    ("copy", "0, 16", 65),  # the rest may be filled with zeros
    ("bulk_read", "0, 0, 0x30002, 1", 49),
    ("bulk_write", "0, 2", 34),
    ("bulk_write", "0, 0x10002", 49),
    ("bulk_reduction", "0, 3", 18),
]
CALLER = """.visible .entry k(.param .u64 given, .param .u64 address) {{
.reg .b64 g, a; .reg .b32 result; ld.param.u64 g, [given]; ld.param.u64 a, [address];
call (result), __cucatch_on_{}, (g, 0, a, {}); ret; }}
"""


@pytest.mark.parametrize(("callback", "arguments", "last"), CALLBACKS)
def test_how_much_of_each_access_must_be_in_bounds(callback, arguments, last):
    device, base = SimDevice(), 1 << 40
    arena, given = device.allocate(abi.QUARANTINE_OFFSET), device.allocate(4096)
    device.write(arena, bytes(abi.QUARANTINE_OFFSET))
    spans = [abi.PatchSpan(base + 512 * n, base + 512 * (n + 1)) for n in range(-3, 3)]
    spans[3].bounds = abi.Bounds(base, 66)
    launch = abi.PatchLaunch(arena, spans=len(spans))
    device.write(given, b"".join(map(bytes, [launch, *spans, abi.PatchSpan(abi.NEVER, abi.NEVER)])))
    module = device.load(patching.callbacks_ptx() + CALLER.format(callback, arguments), "k.ptx")

    def events_after(offset):
        module.launch(
            "k", (1, 1, 1), (1, 1, 1), 0, [bytes(c_uint64(n)) for n in (given, base + offset)]
        )
        return abi.Context.from_buffer_copy(device.read(arena, abi.COUNTERS_OFFSET)).logged

    assert [events_after(0), events_after(last), events_after(last + 1)] == [0, 0, 1]
