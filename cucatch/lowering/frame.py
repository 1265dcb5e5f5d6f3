"""A twin's hidden parameters, its thread table, and the calls that pass them on."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from cucatch import abi
from cucatch.dialects import editing, ptx, state
from cucatch.dialects.traits import bits_of
from cucatch.lowering.snippet import Item, Snippet, emit_before
from cucatch.lowering.support.constants import NO_TABLE, NoteRow
from cucatch.manifest import Array

EXTRA = "__cucatch_extra"
NOTED = "__cucatch_noted"
_TABLE = "__cucatch_table"
_HERE = ptx.Declaration("__cucatch_here", ".local .align 4 .b8", "[4]", "local", 4, 4)
_INDEXED_BYTES = ctypes.sizeof(abi.Indexed)
_INDEXED = ptx.Declaration(
    "__cucatch_indexed", ".local .align 8 .b8", f"[{_INDEXED_BYTES}]", "local", _INDEXED_BYTES, 8
)
_HIDDEN = (("context", 64), ("launch", 64), ("table", 32), ("caller", 32))
_BOUNDS = (("base", 64), ("size", 64), ("info", 32))


class Narrowing(NamedTuple):
    """One `cucatch.narrow_metadata`, for the report of an access that fails."""

    array: int  # in the manifest
    dimensions: Sequence[tuple[SSAValue, SSAValue]]  # each index and extent
    is_inside: SSAValue
    wider_size: Item


class Metadata(NamedTuple):
    """`abi.Bounds` in registers. For a known object, `window` is its address in `space`."""

    base: Item
    size: Item
    info: Item
    space: str = ""
    window: SSAValue | None = None
    # A root and a site. `info` is then unknown, and a failed check looks them up properly.
    deferred: tuple[SSAValue, int] | None = None
    narrowings: tuple[Narrowing, ...] = ()  # the last one first

    def base_in(self, snippet: Snippet, space: str) -> Item:
        """The base as instructions of a space see it: 32 bits unless global or generic."""
        if space in ("global", "generic"):
            if self.window is None or self.space == "global":
                return self.base
            # Made again here, so that cold code keeps no register alive for it.
            return snippet.compute(64, f"cvta.{self.space}.u64", self.window)
        wide: Item | None = self.window if self.space == space.removesuffix("::cluster") else None
        if wide is None:
            base = (
                self.base
                if isinstance(self.base, SSAValue)
                else snippet.compute(64, "mov.u64", self.base)
            )
            wide = snippet.compute(64, f"cvta.to.{space}.u64", base)
        return snippet.compute(32, "cvt.u32.u64", wide)


def checked_signature(signature: ptx.Signature, twin: state.Twin) -> ptx.Signature:
    count = sum(pointer.passed for pointer in twin.pointers)
    if not signature.kernel:
        fields = [*_HIDDEN, *((f"{n}{i}", bits) for i in range(count) for n, bits in _BOUNDS)]
        hidden = [ptx.Declaration(f"__cucatch_{name}", f".param .b{bits}") for name, bits in fields]
        return signature._replace(params=(*signature.params, *hidden))
    size = abi.TWIN_HEADER_BYTES + count * abi.BOUNDS_BYTES
    extra = ptx.Declaration(EXTRA, ".param .align 8 .b8", f"[{size}]", size=size, align=8)
    signature = signature._replace(params=(*signature.params, extra))
    if not twin.thread_table:
        return signature
    size = (1 + abi.LOCAL_ENTRIES + len(twin.statics)) * ctypes.sizeof(abi.ThreadEntry)
    table = ptx.Declaration(_TABLE, ".local .align 16 .b8", f"[{size}]", "local", size, 16)
    return signature._replace(variables=(*signature.variables, table))


class Surroundings(NamedTuple):
    """What lowering one twin needs of its module."""

    variables: dict[str, ptx.Declaration]
    make_tags: bool
    global_tags: bool  # global pointers may come with tags
    has_redux: bool  # the target has that instruction
    maps_shared: bool  # it makes pointers to other blocks' shared memory
    user_sites: frozenset[int]  # the calls that stand in the user's own code
    unchecked_calls: frozenset[int]  # the sites of those that reach code without checks
    arrays: Mapping[Array, int]  # their places in the manifest
    routines: set[str]  # the support routines that are called, so far
    rows: list[NoteRow]  # of its final checks, so far
    cold_matrix_loads: list[Operation]  # so far


class TwinFrame:
    """Loads the hidden parameters at a twin's entry."""

    def __init__(self, function: ptx.FuncOp, twin: state.Twin, module: Surroundings) -> None:
        entry = function.body.first_block
        assert entry is not None and entry.first_op is not None
        self._function, self.twin, self.module = function, twin, module
        self.is_kernel = function.signature.data.kernel
        self._start = entry.first_op
        self.table: Item = NO_TABLE
        self.caller: Item = 0
        self._noted_bytes = 0
        if self.is_kernel:
            self.context = self._load(64, f"{EXTRA}+{abi.TwinHeader.context.offset}")
            self.launch = self._load(64, f"{EXTRA}+{abi.TwinHeader.launch.offset}")
        else:
            loaded = [self._load(bits, f"__cucatch_{name}") for name, bits in _HIDDEN]
            self.context, self.launch, self.table, self.caller = loaded

    @property
    def may_have_table(self) -> bool:
        return isinstance(self.table, SSAValue)

    def routine(self, name: str) -> str:
        self.module.routines.add(f"__cucatch_{name}")
        return f"__cucatch_{name}"

    def indexed_area(self) -> str:
        """The name of an `abi.Indexed` in the function's frame."""
        return self._local(_INDEXED)

    def reserve_notes(self, size: int) -> None:
        """Make `NOTED`, in the function's frame, at least so large."""
        if size > self._noted_bytes:
            self._noted_bytes = size
            self._local(
                ptx.Declaration(NOTED, ".local .align 8 .b8", f"[{size}]", "local", size, 8)
            )

    def _local(self, variable: ptx.Declaration) -> str:
        signature = self._function.signature.data
        if variable not in signature.variables:
            others = (other for other in signature.variables if other.name != variable.name)
            signature = signature._replace(variables=(*others, variable))
            self._function.properties["signature"] = ptx.SignatureAttr(signature)
        return variable.name

    def _load(self, bits: int, place: str, anchor: Operation | None = None) -> SSAValue:
        return emit_before(anchor or self._start, bits, f"ld.param.b{bits}", f"[{place}]")

    def passed_bounds(self, index: int, anchor: Operation) -> Metadata:
        start = abi.TWIN_HEADER_BYTES + index * abi.BOUNDS_BYTES
        places = [
            (bits, f"{EXTRA}+{start + getattr(abi.Bounds, name).offset}")
            if self.is_kernel
            else (bits, f"__cucatch_{name}{index}")
            for name, bits in _BOUNDS
        ]
        base, size, info = (self._load(bits, place, anchor) for bits, place in places)
        return Metadata(base, size, info)

    def open_table(self) -> None:
        if not self.twin.thread_table:
            return
        self.table = emit_before(self._start, 32, "mov.u32", _TABLE)
        snippet = Snippet()
        header = {"top": 0, "popped": 0, "statics": 0, "make_tags": int(self.module.make_tags)}
        for field, value in header.items():
            place = snippet.at(self.table, getattr(abi.ThreadHeader, field).offset)
            snippet.emit("st.local.u32", place, value)
        for name, index in self.twin.statics:
            variable = self.module.variables[name]
            base = snippet.compute(64, f"cvta.{variable.space}.u64", name)
            size = "%dynamic_smem_size" if variable.size is None else variable.size
            snippet.call(
                self.routine("declare"),
                self.table,
                base,
                snippet.compute(32, "mov.u32", size),
                index,
            )
        snippet.insert_before(self._start)

    def forget_popped(self, anchor: Operation | None = None) -> None:
        """New stack memory may lie where popped objects did, so their addresses prove nothing."""
        if not self.may_have_table:
            return
        snippet = Snippet()
        present, top = (
            snippet.compute(1, "setp.ne.u32", self.table, NO_TABLE),
            snippet.temporary(32),
        )
        snippet.emit(
            "ld.local.u32", top, snippet.at(self.table, abi.ThreadHeader.top.offset), when=present
        )
        place = snippet.at(self.table, abi.ThreadHeader.popped.offset)
        snippet.emit("st.local.u32", place, top, when=present)
        snippet.insert_before(anchor or self._start)

    def stack_spent(self, anchor: Operation) -> SSAValue:
        """The thread's table is in the kernel's frame, and the stack grows down from there."""
        snippet = Snippet()
        place = snippet.at(self.context, abi.Context.stack_budget.offset)
        budget = snippet.compute(32, "ld.global.u32", place)
        here = snippet.compute(32, "mov.u32", self._local(_HERE))
        used = snippet.compute(32, "sub.s32", self.table, here)
        is_limited = snippet.compute(1, "setp.ne.u32", budget, 0)
        snippet.emit("setp.ge.and.s32", snippet.result(1), used, budget, is_limited)
        return snippet.insert_before(anchor)[0]

    def pop_on_return(self, returns: Sequence[Operation]) -> None:
        """Ends the scope of the stack objects that this call of the function entered."""
        if self.is_kernel:
            return
        offset = abi.ThreadHeader.top.offset
        snippet = Snippet()
        present, top = snippet.result(1), snippet.result(32)
        snippet.emit("setp.ne.u32", present, self.table, NO_TABLE)
        snippet.emit("mov.u32", top, 0)
        snippet.emit("ld.local.u32", top, snippet.at(self.table, offset), when=present)
        saved = snippet.insert_before(editing.after(self.caller))  # type: ignore[arg-type]
        for op in returns:
            snippet = Snippet()
            snippet.emit(
                "st.local.u32",
                snippet.at(self.table, offset),
                saved[1],
                when=snippet.text(saved[0]),
            )
            snippet.insert_before(op)

    def redirect(self, call: ptx.CallOp, site: int, bounds: Sequence[Metadata]) -> None:
        """Give a call to a twin its hidden arguments, or send a system call to our wrapper."""
        layout = call.call.data
        caller = site + 1 if site in self.module.user_sites else self.caller
        before: list[Item] = []
        after: list[Item] = []
        if layout.callee.endswith("__cucatch"):
            after = [self.context, self.launch, self.table, caller]
            after += [item for m in bounds for item in (m.base, m.size, m.info)]
        elif layout.callee == "malloc":
            before = [self.context, site]
        elif layout.callee == "free":
            before = [self.context, self.launch, site, self.caller]
        elif layout.callee != "vprintf":
            return
        operands = [value for value in call.operands if bits_of(value)]

        def bare(item: Item) -> ptx.Argument:
            if isinstance(item, SSAValue):
                operands.append(item)
                item = f"%{len(operands) - 1}"
            return ptx.Argument((ptx.Transfer("", 0, (str(item),)),))

        arguments = (*map(bare, before), *layout.arguments, *map(bare, after))
        callee = layout.callee if after else self.routine(layout.callee)
        call.properties["call"] = ptx.CallAttr(layout._replace(callee=callee, arguments=arguments))
        editing.set_operands(call, operands)
