"""Kernels that move one tile through a tensor map, and the maps to give them."""

import math
from dataclasses import dataclass

import numpy as np

from cucatch import tensor_maps as layout

TYPE_CODES = {"u1": 0, "u2": 1, "u4": 2, "u8": 4, "f2": 6, "f4": 7}
SHARED_BYTES = 4096


@dataclass(frozen=True)
class Tensor:
    """The innermost dimension comes first. It has no stride."""

    dims: tuple
    strides: tuple
    box: tuple
    dtype: str = "u4"
    steps: tuple = (1, 1, 1, 1, 1)
    flags: int = 0

    @property
    def box_bytes(self):
        counts = (-(-n // step) for n, step in zip(self.box[1:], self.steps[1:], strict=False))
        return np.dtype(self.dtype).itemsize * self.box[0] * math.prod(counts)

    def encode(self, base):
        flags = self.flags | len(self.dims) - 1 << layout.MAP_RANK_SHIFT
        tensor = layout.TensorMap(base, flags | TYPE_CODES[self.dtype] << layout.MAP_TYPE_SHIFT)
        for axis, (extent, box) in enumerate(zip(self.dims, self.box, strict=True)):
            tensor.last_index[axis], tensor.box_last[axis] = extent - 1, box - 1
        for axis, stride in enumerate(self.strides):
            top, tensor.strides[axis] = divmod(stride >> layout.MAP_STRIDE_SHIFT, 1 << 32)
            tensor.stride_tops |= top << axis * layout.MAP_STRIDE_TOP_BITS
        steps = sum(step - 1 << axis * layout.MAP_STEP_BITS for axis, step in enumerate(self.steps))
        tensor.steps[:] = steps.to_bytes(3, "little")
        return bytes(tensor)


HEADER = """.version 8.7
.target sm_90a
.address_size 64
.extern .shared .align 128 .b8 box[];
.shared .align 8 .b64 signal;
"""
# It fills the box with nines, makes the copy so many `times`, and puts the box in `result`.
ENTRY = """.visible .entry NAME(.param .align 64 .b8 maps[256], .param .u64 in_memory,
    .param .align 4 .b8 corner[20], .param .u32 bytes, .param .u32 times, .param .u64 result) {
.reg .b64 map, out, at, x; .reg .b32 c<5>, n, i, s, end, phase; .reg .pred p;
ld.param.u32 c0, [corner]; ld.param.u32 c1, [corner+4]; ld.param.u32 c2, [corner+8];
ld.param.u32 c3, [corner+12]; ld.param.u32 c4, [corner+16];
ld.param.u32 n, [bytes]; ld.param.u32 end, [times]; ld.param.u64 out, [result];
FIND
mov.u32 i, %tid.x; shl.b32 i, i, 3; mov.u32 s, box; add.u32 s, s, i;
cvt.u64.u32 at, i; add.u64 out, out, at;
mov.b64 x, 0x0909090909090909; st.shared.b64 [s], x;
mbarrier.init.shared.b64 [signal], 1;
fence.proxy.async; bar.sync 0;
setp.ne.u32 p, i, 0; @p bra MOVED;
mov.u32 i, 0;
AGAIN:
COPY
add.u32 i, i, 1; setp.lt.u32 p, i, end; @p bra AGAIN;
cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;
MOVED: bar.sync 0;
ld.shared.b64 x, [s]; st.global.b64 [out], x;
ret;
}
"""
FIND = {
    "parameter": "mov.b64 map, maps; add.s64 map, map, 128; cvta.param.u64 map, map;",
    "memory": "ld.param.u64 map, [in_memory];",
}
LOAD = "cp.async.bulk.tensor.RANKd.shared::cluster.global.mbarrier::complete_tx::bytes"
# It traps, rather than hang a GPU, if the bytes never come.
WAIT = """{ .reg .b32 tries; .reg .pred late; mov.u32 tries, 0;
WAIT: add.u32 tries, tries, 1; setp.gt.u32 late, tries, 4000000; @late trap;
mbarrier.test_wait.parity.shared.b64 p, [signal], phase; @!p bra WAIT; }"""
COPIES = {
    "read": f"""mbarrier.arrive.expect_tx.shared.b64 _, [signal], n;
{LOAD} [box], [map, {{CORNER}}], [signal];
and.b32 phase, i, 1;
{WAIT}""",
    "write": "cp.async.bulk.tensor.RANKd.global.shared::cta.bulk_group [map, {CORNER}], [box];",
    "atomic": "cp.reduce.async.bulk.tensor.RANKd.global.shared::cta.add.tile.bulk_group"
    " [map, {CORNER}], [box];",
}


def kernel_text(where, action, rank, before="", after=""):
    """`before` and `after` stand round the copy, in its loop."""
    corner = ", ".join(f"c{axis}" for axis in range(rank))
    copy = COPIES[action].replace("RANK", str(rank)).replace("CORNER", corner)
    entry = ENTRY.replace("FIND", FIND[where]).replace("COPY", f"{before}\n{copy}\n{after}")
    return HEADER + entry.replace("NAME", "move")


def move(s, text, encoded, corner, box_bytes, *, times=1, shared=SHARED_BYTES, checked=True):
    """Runs the kernel, with the map or maps in both places. Returns the box."""
    in_memory, result = s.malloc(len(encoded)), np.zeros(shared, np.uint8)
    s.write(in_memory, encoded)
    coordinates = np.array([*corner, 0, 0, 0, 0][:5], np.int32).tobytes()
    arguments = (bytes(128) + encoded[:128], in_memory, coordinates, box_bytes, times, result)
    kernel = s.load(code=text, checked=checked).get_function("move")
    kernel((1,), (shared // 8,), arguments, shared_mem=shared)
    return result
