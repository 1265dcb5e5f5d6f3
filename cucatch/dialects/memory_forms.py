"""The modifiers and operands that each memory instruction is known to take, up to PTX ISA 9.5.

Any other may narrow, widen or move the access, so it is neither checked nor simulated.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from cucatch import gaps

_SHARED = "shared shared::cta shared::cluster"
_SCOPES = "cta cluster gpu sys"
_TYPES = "b8 b16 b32 b64 b128 u8 u16 u32 u64 s8 s16 s32 s64 f32 f64"
_DATA = f"global {_SHARED} v2 v4 v8 {_TYPES}"
_PLAIN = f"""{_DATA} local param param::func weak volatile relaxed mmio {_SCOPES} cg cs
    L1::evict_normal L1::evict_unchanged L1::evict_first L1::evict_last L1::no_allocate
    L2::evict_normal L2::evict_unchanged L2::evict_first L2::evict_last L2::cache_hint"""
_PREFETCH = "L2::64B L2::128B L2::256B"
_REDUCTIONS = "and or xor add inc dec min max noftz f16 bf16 f16x2 bf16x2"
_ATOMIC = f"{_DATA} {_REDUCTIONS} relaxed release {_SCOPES} L2::cache_hint"
_SIGNAL = "mbarrier::complete_tx::bytes"
_MULTICASTS = "multicast::cluster multicast::cluster::16b multicast::cluster::32b"
_BULK = f"global {_SHARED} weak relaxed {_SCOPES} bulk_group {_SIGNAL} L2::cache_hint"
_REPORTS = """mbarrier::report::disabled mbarrier::report::validity::per_element::ff
    mbarrier::report::validity::per_16bytes::8 mbarrier::report::validity::per_16bytes::80
    mbarrier::report::validity::per_16bytes::8000
    mbarrier::report::validity::per_16bytes::80000000"""
_BARRIER = f"{_SHARED} b64 relaxed cta cluster"
_ARRIVAL = f"{_BARRIER} release expect_tx noComplete {_MULTICASTS}"
_WAIT = f"{_BARRIER} acquire parity phase_type::primary phase_type::conditional"
_TILED = f"global {_SHARED} tile 1d 2d 3d 4d 5d bulk_group L2::cache_hint"
_LAYOUTS = "layout::v0 layout::v1"
_MAP_FIELDS = """global_address rank box_dim global_dim global_stride element_stride elemtype
    interleave_layout swizzle_mode swizzle_atomicity fill_mode"""
_ROWS = "sync aligned m8n8 x1 x2 x4 trans shared shared::cta b16"
_FRAGMENT = """a b c d sync aligned row col global shared shared::cta
    m16n16k16 m8n32k16 m32n8k16 m16n16k8 m8n8k4 m8n8k32 m8n8k128
    f16 bf16 tf32 f32 f64 s32 s8 u8 s4 u4 b1"""

# The operands that a modifier brings with it.
_BROUGHT = {
    **dict.fromkeys(("L2::cache_hint", "cp_mask", "cas", _SIGNAL, *_MULTICASTS.split()), 1),
    "ignore_oob": 2,
}


class _Form(NamedTuple):
    modifiers: str
    operands: int
    optional: int = 0


# An instruction has the first form whose words it has all of.
_FORMS = {
    "ld": _Form(f"{_PLAIN} {_PREFETCH} const param::entry acquire ca lu cv nc proxy::readonly", 2),
    "ldu": _Form(f"global v2 v4 {_TYPES}", 2),
    "st.bulk": _Form("weak shared shared::cta", 3),
    "st.async": _Form(f"{_DATA} weak release mmio {_SCOPES} {_SIGNAL}", 2),
    "st": _Form(f"{_PLAIN} release wb wt", 2),
    "atom": _Form(f"{_ATOMIC} acquire acq_rel exch cas", 3),
    "red.async": _Form(f"{_ATOMIC} mmio {_SIGNAL}", 2),
    "red": _Form(_ATOMIC, 2),
    "discard": _Form("global L2", 2),
    "cp.async.mbarrier.arrive": _Form("noinc shared shared::cta b64", 1),
    "cp.reduce.async.bulk.tensor": _Form(f"{_TILED} add min max inc dec and or xor", 2),
    "cp.async.bulk.tensor": _Form(f"{_TILED} {_SIGNAL} {_MULTICASTS} cta_group::1 cta_group::2", 2),
    "cp.reduce.async.bulk": _Form(f"{_BULK} {_REDUCTIONS} {_TYPES}", 3),
    "cp.async.bulk": _Form(f"{_BULK} b128 cp_mask ignore_oob {_MULTICASTS} {_REPORTS}", 3),
    "cp": _Form(f"async ca cg shared shared::cta global L2::cache_hint {_PREFETCH}", 3, 1),
    "mbarrier.init": _Form(f"{_BARRIER} {_LAYOUTS}", 2),
    "mbarrier.check_layout": _Form(f"{_BARRIER} {_LAYOUTS}", 2),
    "mbarrier.inval": _Form(_BARRIER, 1),
    "mbarrier.arrive": _Form(_ARRIVAL, 2, 1),
    "mbarrier.arrive_drop": _Form(_ARRIVAL, 2, 1),
    "mbarrier.test_wait": _Form(_WAIT, 3, 1),
    "mbarrier.try_wait": _Form(_WAIT, 3, 2),
    "mbarrier": _Form(f"expect_tx complete_tx {_BARRIER} {_MULTICASTS}", 2),
    "tensormap.replace": _Form(f"tile global shared::cta b1024 b32 b64 {_MAP_FIELDS}", 2, 1),
    "tensormap.cp_fenceproxy": _Form(
        f"global shared::cta tensormap::generic release {_SCOPES} sync aligned", 3
    ),
    "ldmatrix": _Form(_ROWS, 2),
    "stmatrix": _Form(_ROWS, 2),
    "wmma": _Form(f"load store {_FRAGMENT}", 2, 1),
}


@lru_cache(maxsize=4096)
def objection(opcode: str, operands: int) -> str:
    """What is unknown about the form of an instruction that is in the table, if anything."""
    name, *modifiers = words = opcode.split(".")
    for family, form in _FORMS.items():
        marks = family.split(".")
        if marks[0] == name and all(mark in words for mark in marks):
            known = {*marks, *form.modifiers.split()}
            if unknown := [modifier for modifier in modifiers if modifier not in known]:
                return gaps.UNKNOWN_MODIFIER.format(unknown[0], family)
            least = form.operands + sum(_BROUGHT.get(modifier, 0) for modifier in modifiers)
            if not least <= operands <= least + form.optional:
                return gaps.UNKNOWN_FORM.format(family, operands)
            break
    return ""
