"""Makes a twin in a module of its own use the variables and function addresses of its original.

They differ from run to run, so the twin loads each from a table that the host fills in.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence, Set
from functools import partial
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.irdl import irdl_attr_definition

from cucatch import gaps
from cucatch.analysis.calls import ops_in
from cucatch.dialects import editing, ptx, state
from cucatch.dialects.record_attrs import RecordAttr
from cucatch.dialects.templates import operand_index
from cucatch.errors import CucatchError
from cucatch.links import ADDRESSES, LISTED_VARIABLES, Links
from cucatch.lowering.snippet import Snippet

TARGETS = "__cucatch_targets"  # the twin module's own addresses of `Slice.targets`

_OWN_TARGET = "__cucatch_own_target"
_ADDRESS_OF = re.compile(r"\b(?:mov\.[bus]64|cvta\.(?:global|const)\.u64) ([%#]\w+), ([\w$]+)")
_CONSTANT_LOAD = re.compile(r"\bld(?:\.weak)?\.const\b")
_CONSTANT_SPACE = re.compile(r"\b(cvta(?:\.to)?)\.const\b")
_ROW = re.compile(r"generic\(([\w$]+)\)")
_NOWHERE = "0x7FFFFFFF00000000"  # until the host finds a listed variable


class _Address(NamedTuple):
    name: str
    readers: tuple[str, ...]  # the functions that load it


class _Shared(NamedTuple):
    addresses: tuple[_Address, ...]
    variables: tuple[ptx.Declaration, ...]
    listed: tuple[str, ...]
    calls_through_pointers: bool


@irdl_attr_definition
class _SharedAttr(RecordAttr[_Shared]):
    """What a module takes from its original's. Such a module is never stored as text."""

    name = "cucatch.shared"
    record = _Shared


def share(module: ModuleOp, own: Collection[str], targets: Sequence[str]) -> None:
    """`module` has been lowered. It keeps its `own` global variables."""
    variables = state.variables(module)
    kept = {*own, TARGETS}
    shared = {
        name
        for name, variable in variables.items()
        if variable.space == "const" or (variable.space == "global" and name not in kept)
    }
    signatures = {
        function.signature.data.name: function.signature.data
        for function in state.functions(module)
    }
    functions = {name for name, signature in signatures.items() if not signature.kernel}
    functions.update(targets)
    slots = {name: index for index, name in enumerate(targets)}
    readers: defaultdict[str, set[str]] = defaultdict(set)

    def loaded(reader: str, match: re.Match[str]) -> str:
        result, name = match.groups()
        if name not in shared and name not in functions:
            return match[0]
        if name in shared and "ref" in variables[name].prefix:
            raise CucatchError(gaps.TEXTURE_REFERENCE)
        readers[name].add(reader)
        return f"ld.const.u64 {result}, [{ADDRESSES}+{8 * slots.setdefault(name, len(slots))}]"

    has_constants = any(variables[name].space == "const" for name in shared)
    for function in state.functions(module):
        load = partial(loaded, function.signature.data.name)
        for op in ops_in(function) if shared or functions else ():
            if isinstance(op, ptx.CallOp):
                _call_own_copy(op, targets)
            elif isinstance(op, ptx.InstructionOp):
                text = before = ptx.template_of(op).text
                if has_constants and ".const" in text:
                    text = _in_global_memory(text)
                if not editing.operands_of(op) or "\n" in text:
                    text = _ADDRESS_OF.sub(load, text)
                if text != before:
                    op.properties["text"] = ptx.template_attr(text)
    listed = tuple(_unlist(module, shared))
    for op in list(module.ops):
        # Any use that is left makes the assembler refuse the twin.
        if isinstance(op, ptx.VariableOp) and op.declaration.data.name in shared:
            editing.erase(op)
    tables = f".const .align 8 .u64 {ADDRESSES}[{max(len(slots), 1)}];"
    if targets:
        tables += f"\n.func (.param .b64 own) {_OWN_TARGET}(.param .b64 original);"
        module.body.block.add_op(editing.directive(_own_target(len(targets))))
    editing.insert_before(next(iter(module.ops)), editing.directive(tables))
    addresses = tuple(_Address(name, tuple(sorted(readers[name]))) for name in slots)
    found = _Shared(addresses, tuple(variables[n] for n in sorted(shared)), listed, bool(targets))
    module.attributes[_SharedAttr.name] = _SharedAttr(found)


def links_of(module: ModuleOp, defined: Set[str]) -> Links:
    """After `share`, for the functions and tables that are still `defined`."""
    attribute = module.attributes[_SharedAttr.name]
    assert isinstance(attribute, _SharedAttr)
    addresses, variables, listed, calls_through_pointers = attribute.data
    sizes = {variable.name: variable.size for variable in variables}
    translates = _OWN_TARGET in defined
    read = [
        name * (not defined.isdisjoint(readers) or (translates and name not in sizes))
        for name, readers in addresses
    ]
    return Links(read, sizes, list(listed) * (LISTED_VARIABLES in defined), calls_through_pointers)


def _in_global_memory(text: str) -> str:
    """Another module's constant bank can only be read at its global address."""
    text = _CONSTANT_SPACE.sub(r"\1.global", _CONSTANT_LOAD.sub("ld.global.nc", text))
    if ".const" in text:
        raise CucatchError(gaps.ODD_CONSTANTS)
    return text


def _call_own_copy(call: ptx.CallOp, targets: Sequence[str]) -> None:
    """A pointer of the original module's means nothing here, so it is exchanged for ours."""
    index = operand_index(call.call.data.callee)
    if index is not None and targets:
        snippet = Snippet()
        snippet.call(_OWN_TARGET, call.operands[index], result=snippet.result(64))
        editing.set_operand(call, index, *snippet.insert_before(call))


def _own_target(count: int) -> str:
    return f""".func (.param .b64 own) {_OWN_TARGET}(.param .b64 original)
{{
	.reg .b64 %pointer, %at, %theirs, %ours;
	.reg .pred %test;
	ld.param.b64 %pointer, [original];
	mov.b64 %at, 0;
$next:
	.pragma "nounroll";
	mov.u64 %theirs, {ADDRESSES};
	add.u64 %theirs, %theirs, %at;
	ld.const.u64 %theirs, [%theirs];
	mov.u64 %ours, {TARGETS};
	add.u64 %ours, %ours, %at;
	setp.eq.u64 %test, %theirs, %pointer;
	@%test ld.global.u64 %pointer, [%ours];
	add.u64 %at, %at, 8;
	setp.lt.and.u64 %test, %at, {8 * count}, !%test;
	@%test bra $next;
	st.param.b64 [own], %pointer;
	ret;
}}"""


def _unlist(module: ModuleOp, shared: Collection[str]) -> Iterator[str]:
    for op in module.ops:
        if isinstance(op, ptx.DirectiveOp) and f"{LISTED_VARIABLES}[" in op.text.data:
            yield from (name * (name in shared) for name in _ROW.findall(op.text.data))
            text = _ROW.sub(lambda row: _NOWHERE if row[1] in shared else row[0], op.text.data)
            op.properties["text"] = StringAttr(text)
