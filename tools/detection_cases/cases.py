"""The cases: 56 in the cuCatch paper's taxonomy, then extras for what the paper leaves out.

Where it can, a clean version uses the last valid element, so that it is one step from its bug.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from harness.launches import Argument, Distance, table

from cucatch import Kind
from detection_cases.script import Case, Script

PAPER_CATEGORIES = {
    "global": 8,
    "local": 16,
    "shared": 12,
    "within an allocation": 8,
    "use after free": 4,
    "use after scope": 4,
    "invalid free": 2,
    "double free": 2,
}
MORE_THAN_THE_DIRECT_TAGS = 300
CASES: dict[str, Case] = {}


class Category:
    def __init__(self, name: str, file: str, kind: Kind = Kind.OUT_OF_BOUNDS, miss: bool = False):
        self.fields = (name, file, kind)
        self.miss = miss

    def add(self, name: str, write: Callable[[Script], None]) -> None:
        CASES[name] = Case(name, *self.fields, write, self.miss)

    def __call__(self, write: Callable[[Script], None]) -> None:
        self.add(write.__name__, write)

    def vary(
        self, name: str, clean: tuple[Argument, ...], bug: tuple[Argument, ...], **launch: Any
    ) -> None:
        """A case that is one launch, with one set of scalars or the other."""
        self.add(name, lambda s: s.launch(*(bug if s.bug else clean), **launch))


READ, WRITE = 0, 1

global_memory = Category("global", "global.cu")


@global_memory
def global_tail_write(s: Script) -> None:
    s.launch(s.malloc(400), 100 + s.bug, blocks=2, threads=64)


@global_memory
def global_underflow_read(s: Script) -> None:
    s.launch(s.malloc(400), 1 - s.bug, threads=32)


def _jump(s: Script, *, managed: bool, through_table: bool = False) -> None:
    """The offset leads from one allocation to the start of another, which is live."""
    mine, neighbour = s.malloc(512, managed=managed), s.malloc(512, managed=managed)
    offset = s.pick(clean=np.int64(508), bug=Distance(mine, neighbour))
    s.launch(s.table(mine, neighbour) if through_table else mine, offset)


global_memory.add("global_neighbour_read", lambda s: _jump(s, managed=False))
global_memory.add("global_neighbour_write", lambda s: _jump(s, managed=False))


@global_memory
def managed_one_byte_write(s: Script) -> None:
    s.launch(s.malloc(13, managed=True), 12 + s.bug)


@global_memory
def managed_loop_read(s: Script) -> None:
    s.launch(s.malloc(4000, managed=True), 999 + s.bug, threads=32)


global_memory.add("managed_neighbour_read", lambda s: _jump(s, managed=True, through_table=True))
global_memory.add("managed_neighbour_atomic", lambda s: _jump(s, managed=True))

local = Category("local", "local.cu")
local.vary("local_overflow_read", (15,), (16,))
local.vary("local_overflow_write", (16, 3), (17, 3))
local.vary("local_far_read", (1,), (4096,))
local.vary("local_underflow_write", (0,), (-20,))
local.vary("local_sibling_read", (15, 0), (16, 0))
local.vary("local_sibling_write", (0, 0), (-1, 0))
local.vary("local_sibling_far_read", (3,), (7,))
local.vary("local_sibling_far_write", (7,), (30,))
local.vary("local_callee_read", (READ, 7), (READ, 8), kernel="local_callee")
local.vary("local_callee_write", (WRITE, 7), (WRITE, 8), kernel="local_callee")
local.vary("local_callee_far_read", (READ, 0), (READ, 40), kernel="local_callee")
local.vary("local_callee_far_write", (WRITE, 0), (WRITE, 40), kernel="local_callee")
local.vary("local_passed_read", (READ, 11), (READ, 12), kernel="local_passed")
local.vary("local_passed_write", (WRITE, 11), (WRITE, 12), kernel="local_passed")
local.vary("local_passed_far_read", (READ, 0), (READ, -20), kernel="local_passed")
local.vary("local_passed_far_write", (WRITE, 0), (WRITE, 30), kernel="local_passed")

shared = Category("shared", "shared.cu")
shared.vary("shared_halo_read", (0,), (1,), threads=32)
shared.vary("shared_loop_write", (100,), (101,), threads=32)
shared.vary("shared_far_read", (31,), (4096,), threads=32)
shared.vary("shared_underflow_atomic", (0,), (-1,), threads=32)
shared.vary("shared_sibling_read", (0,), (-1,), threads=32)
shared.vary("shared_sibling_far_write", (3,), (8,), threads=32)
shared.vary("shared_passed_read", (31,), (40,), threads=32)
shared.vary("shared_swapped_write", (3, 0), (3, 1), threads=32)
shared.add("dynamic_wrong_type_write", lambda s: s.launch(threads=32, shared=128 if s.bug else 256))
shared.vary("dynamic_into_static_read", (0,), (-8,), threads=32, shared=128)

carved = Category("shared", "shared.cu", miss=True)
carved.vary("carved_read", (32, 31), (32, 32), threads=32, shared=256)
carved.vary("carved_write", (32, 31), (32, 50), threads=32, shared=256)

fields = Category("within an allocation", "fields.cu", miss=True)


def _field(action: int, bad_index: int) -> Callable[[Script], None]:
    return lambda s: s.launch(
        s.malloc(128), action, bad_index if s.bug else 7, kernel="field_global"
    )


fields.add("field_global_read", _field(READ, 8))
fields.add("field_global_write", _field(WRITE, 8))
fields.add("field_global_far_read", _field(READ, 20))
fields.add("field_global_far_write", _field(WRITE, 20))
fields.vary("field_local_read", (READ, 7), (READ, 8), kernel="field_local")
fields.vary("field_local_write", (WRITE, 7), (WRITE, 20), kernel="field_local")
fields.vary("field_shared_read", (READ, 7), (READ, 20), kernel="field_shared")
fields.vary("field_shared_write", (WRITE, 7), (WRITE, 8), kernel="field_shared")

freed = Category("use after free", "lifetime.cu", Kind.USE_AFTER_FREE)


def _use_freed(s: Script, kernel: str, *, managed: bool, later_allocations: int = 0) -> None:
    """The clean version frees just after the launch, without waiting for it."""
    data = s.malloc(128, managed=managed)
    argument = s.table(data) if kernel == "write_through_table" else data
    if s.bug:
        s.free(data)
    for _ in range(later_allocations):
        s.malloc(128, managed=managed, output=False)
    s.launch(argument, kernel=kernel, threads=32)
    if not s.bug:
        s.free(data)


@freed
def freed_read(s: Script) -> None:
    _use_freed(s, "read_buffer", managed=False)


@freed
def freed_managed_write(s: Script) -> None:
    _use_freed(s, "write_buffer", managed=True)


@freed
def freed_reused_write(s: Script) -> None:
    _use_freed(s, "write_through_table", managed=False, later_allocations=MORE_THAN_THE_DIRECT_TAGS)


@freed
def freed_managed_reused_read(s: Script) -> None:
    _use_freed(s, "read_buffer", managed=True, later_allocations=MORE_THAN_THE_DIRECT_TAGS)


scope = Category("use after scope", "lifetime.cu", Kind.USE_AFTER_SCOPE)
scope.vary("scope_read", (0, 3), (1, 3))
scope.vary("scope_write", (0, 3), (1, 3))
scope.vary("scope_reused_read", (0, READ, 3), (1, READ, 3), kernel="scope_reused")
scope.vary("scope_reused_write", (0, WRITE, 3), (1, WRITE, 3), kernel="scope_reused")

invalid_free = Category("invalid free", "lifetime.cu", Kind.INVALID_FREE)


@invalid_free
def free_interior(s: Script) -> None:
    data = s.malloc(256)
    s.launch(data, kernel="read_buffer", threads=32)
    s.free(data + 16 * s.bug)


@invalid_free
def free_host_memory(s: Script) -> None:
    data = s.malloc(256)
    s.launch(data, kernel="read_buffer", threads=32)
    s.free(s.pageable() if s.bug else data)


double_free = Category("double free", "lifetime.cu", Kind.DOUBLE_FREE)


@double_free
def free_twice(s: Script) -> None:
    data = s.malloc(256)
    s.launch(data, kernel="read_buffer", threads=32)
    for _ in range(1 + s.bug):
        s.free(data)


@double_free
def free_after_reuse(s: Script) -> None:
    first = s.malloc(256)
    s.free(first)
    second = s.malloc(256)
    s.launch(second, kernel="read_buffer", threads=32)
    s.free(first if s.bug else second)


variables = Category("variables", "variables.cu")
variables.vary("device_variable_write", (9,), (10,))
variables.vary("constant_variable_read", (5, 0), (6, 0))
variables.vary("managed_variable_write", (9,), (10,))

indirect = Category("indirect pointers", "variables.cu")


@indirect
def by_value_read(s: Script) -> None:
    s.launch(table(s.malloc(40), s.out, s.out, s.out, by_value=True), 9 + s.bug)


@indirect
def by_value_indexed_write(s: Script) -> None:
    rows = (s.malloc(400), s.malloc(40), s.malloc(400))
    s.launch(table(s.out, *rows, by_value=True), 1, 9 + s.bug)


@indirect
def indirect_call_read(s: Script) -> None:
    s.launch(s.malloc(64), 1, 15 + s.bug)


def _any_space(space: int) -> Callable[[Script], None]:
    return lambda s: s.launch(s.malloc(64), space, 15 + s.bug, kernel="any_space")


indirect.vary("virtual_call_write", (7,), (8,))
indirect.add("generic_global_write", _any_space(0))
indirect.add("generic_shared_write", _any_space(1))
indirect.add("generic_local_write", _any_space(2))

stack = Category("dynamic stack", "variables.cu")
stack.vary("recursion_read", (3, 3), (3, 4))
stack.vary("alloca_write", (12, 11), (12, 12))

vectors = Category("bad addresses", "variables.cu")
misaligned = Category("bad addresses", "variables.cu", Kind.MISALIGNED)
wild = Category("bad addresses", "variables.cu", Kind.WILD_POINTER)


@vectors
def vector_across_end_read(s: Script) -> None:
    s.launch(s.malloc(44 if s.bug else 48) + 32, kernel="vector_read")


@misaligned
def misaligned_read(s: Script) -> None:
    s.launch(s.malloc(64) + (2 if s.bug else 16), kernel="vector_read")


@wild
def null_read(s: Script) -> None:
    s.launch(s.pick(clean=s.malloc(16), bug=np.uint64(0)), kernel="vector_read")


@wild
def host_pointer_read(s: Script) -> None:
    s.launch(s.pick(clean=s.malloc(16), bug=s.pageable()), kernel="vector_read")


heap = Category("device heap", "heap.cu")
heap_freed = Category("device heap", "heap.cu", Kind.USE_AFTER_FREE)
heap.vary("heap_overflow_write", (5, 4), (5, 5))
heap_freed.vary("heap_freed_in_loop_read", (20, 19), (20, 10))
Category("device heap", "heap.cu", Kind.DOUBLE_FREE).vary("heap_double_free", (0,), (1,))
Category("device heap", "heap.cu", Kind.INVALID_FREE).vary("heap_interior_free", (0,), (4,))


@heap
def heap_later_kernel_read(s: Script) -> None:
    slot = s.malloc(8, output=False)
    s.launch(slot, kernel="heap_create")
    s.launch(slot, 7 + s.bug, kernel="heap_use")
    s.launch(slot, kernel="heap_destroy")


@heap_freed
def heap_freed_earlier_read(s: Script) -> None:
    slot = s.malloc(8, output=False)
    s.launch(slot, kernel="heap_create")
    if s.bug:
        s.launch(slot, kernel="heap_destroy")
    s.launch(slot, 3, kernel="heap_use")
    if not s.bug:
        s.launch(slot, kernel="heap_destroy")


copies = Category("copies and barriers", "copies.cu")
copies.add("copy_source_read", lambda s: s.launch(s.malloc(512), 0 + s.bug, threads=32))
copies.add("copy_destination_write", lambda s: s.launch(s.malloc(512), 1 + s.bug, threads=32))
copies.add("copy_size_mask_read", lambda s: s.launch(s.malloc(100), 100 + 4 * s.bug, threads=32))
copies.add("copy_predicate_mask_read", lambda s: s.launch(s.malloc(160), 10 + s.bug, threads=32))


@copies
def bulk_source_read(s: Script) -> None:
    s.launch(s.malloc(128), 128 + 16 * s.bug, kernel="bulk_load", threads=32)


@copies
def bulk_destination_write(s: Script) -> None:
    s.launch(s.malloc(512), 256 + 16 * s.bug, kernel="bulk_load", threads=32)


copies.add("bulk_store_write", lambda s: s.launch(s.malloc(128), 128 + 16 * s.bug, threads=32))
copies.vary("mbarrier_arrive", (1,), (2,), threads=32)
copies.vary("cluster_write", (0,), (1,), blocks=2, threads=32)

matrices = Category("matrix instructions", "matrices.cu")
matrices.vary("ldmatrix_read", (0,), (1,), threads=32)
matrices.vary("stmatrix_write", (0,), (1,), threads=32)


@matrices
def wmma_read(s: Script) -> None:
    s.launch(s.malloc(1024), 16 + 8 * s.bug, s.malloc(1024), 16, kernel="wmma_copy", threads=32)


@matrices
def wmma_write(s: Script) -> None:
    s.launch(s.malloc(1024), 16, s.malloc(1024), 16 + 8 * s.bug, kernel="wmma_copy", threads=32)
