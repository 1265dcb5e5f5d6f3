"""Copies every kernel and device function, so that checks go into the copy.

The originals stay as they are: they keep their signatures for vtables and linking, and a
launch that is proved safe runs them at full speed. Checked code calls only checked copies.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue

from cucatch import abi
from cucatch.analysis.calls import calls_in
from cucatch.analysis.cfg import graph_of
from cucatch.dialects import editing, ptx, state
from cucatch.dialects.templates import operand_index
from cucatch.dialects.traits import arithmetic_of, bits_of
from cucatch.errors import InputError
from cucatch.transforms.fusion import fix_fusion
from cucatch.transforms.inlining import inline_small_functions

SUFFIX = "__cucatch"
# The driver provides these, so there is no checked copy to link with.
SYSTEM_CALLS = ("malloc", "free", "vprintf", "__assertfail")
_DRIVER_PREFIXES = ("cuda", "__cuda", "cnp", "__nv", "__ray")
_MOST_TARGETS = 256
_WIDEST_TRANSFER = 8
_ALIAS = re.compile(r"\.alias\s+(\S+?)\s*,\s*(\S+?)\s*;")
_ALIGN = re.compile(r"\.align\s+(\w+)")


def spare_parameter_bytes(signature: ptx.Signature, header: ptx.Header) -> int:
    """The room for bounds that a twin has, after its own header. Negative if there is none."""
    limit = 32764 if tuple(map(int, header.version.split("."))) >= (8, 1) else 4096
    return limit - -(-signature.offsets[-1] // 8) * 8 - abi.TWIN_HEADER_BYTES


def is_exported(signature: ptx.Signature) -> bool:
    return signature.linkage in ("visible", "weak")


def copy_function(function: ptx.FuncOp, signature: ptx.Signature, twin: state.Twin) -> ptx.FuncOp:
    copies = editing.copy_blocks(graph_of(function.body).order, {})
    body = Region([copies[block] for block in function.body.blocks if block in copies])
    copy = ptx.FuncOp.create(properties={"signature": ptx.SignatureAttr(signature)}, regions=[body])
    state.record(copy, twin)
    return copy


def add_twins(module: ModuleOp, *, relocatable: bool) -> bool:
    """False if checked code may call one of the module's original functions through a pointer."""
    header, functions = state.header_of(module), state.functions(module)
    defined = {f.signature.data.name: f for f in functions if f.body.first_block is not None}
    _refuse_unsuitable(module)
    aliases = _aliases(module)
    targets = _possible_targets(module, defined, aliases)
    twins, contained = [], True
    for name, function in defined.items():
        signature = function.signature.data
        if signature.kernel and spare_parameter_bytes(signature, header) < 0:
            continue
        shared = signature.kernel or (relocatable and is_exported(signature))
        renamed = signature._replace(name=name + SUFFIX, linkage=signature.linkage * shared)
        twins.append(copy_function(function, renamed, state.Twin(name)))
    external = {
        signature.name: signature
        for signature in (function.signature.data for function in functions)
        if relocatable and signature.name not in defined and _can_forward(signature)
    }
    called: dict[str, None] = {}
    is_optimised = "debug" not in header.target  # otherwise ptxas neither inlines nor fuses
    for twin in twins:
        if is_optimised:
            fix_fusion(twin)
        for call in reversed(calls_in(twin)):
            contained &= _dispatch(call, targets)
        for call in calls_in(twin):
            callee = aliases.get(call.call.data.callee, call.call.data.callee)
            if callee in defined or callee in external:
                called[callee] = None
                _retarget(call, callee + SUFFIX)
    twins += [_forwarder(external[name]) for name in called if name in external]
    module.body.block.add_ops(inline_small_functions(twins) if is_optimised else twins)
    return contained


def _refuse_unsuitable(module: ModuleOp) -> None:
    functions = state.functions(module)
    names = {*state.variables(module), *(f.signature.data.name for f in functions)}
    for signature in (f.signature.data for f in functions if f.body.first_block is not None):
        if signature.name + SUFFIX in names:
            reason = f"{signature.name}{SUFFIX} exists, so this PTX has been checked already"
        elif any(param.size is None for param in signature.params):
            reason = "it has a parameter without a size"
        else:
            continue
        source = state.header_of(module).source
        raise InputError(f"cannot check {signature.name}: {reason}", source, signature.line)


def _aliases(module: ModuleOp) -> dict[str, str]:
    texts = (op.text.data for op in module.ops if isinstance(op, ptx.DirectiveOp))
    return {found[1]: found[2] for found in map(_ALIAS.match, texts) if found}


def _possible_targets(
    module: ModuleOp, defined: dict[str, ptx.FuncOp], aliases: dict[str, str]
) -> list[ptx.Signature]:
    """The device functions whose address is taken."""
    taken = {name for variable in state.variables(module).values() for name in variable.refers}
    for function in defined.values():
        for op in editing.ops_among(editing.blocks_of(function.body), {ptx.ArithOp}):
            if not op._operands:
                found = arithmetic_of(op.results[0])
                taken.add(found.detail if found else "")
    taken |= {function for alias, function in aliases.items() if alias in taken}
    signatures = (function.signature.data for name, function in defined.items() if name in taken)
    return [signature for signature in signatures if not signature.kernel]


def _retarget(call: Operation, callee: str) -> None:
    assert isinstance(call, ptx.CallOp)
    call.properties["call"] = ptx.CallAttr(call.call.data._replace(callee=callee, prototype=""))


def _shape(prefix: str, suffix: str) -> tuple[str, str, str]:
    """What ptxas compares in a direct call: the width, and an array's length and alignment."""
    align = _ALIGN.search(prefix) if suffix else None
    return prefix.rpartition(".")[2].lstrip("usbf"), suffix, align[1] if align else ""


def _fits(
    arguments: Sequence[ptx.Argument], values: Sequence[SSAValue], params: Sequence[ptx.Declaration]
) -> bool:
    def fits(argument: ptx.Argument, param: ptx.Declaration) -> bool:
        if argument.prefix:
            return _shape(argument.prefix, argument.suffix) == _shape(param.prefix, param.suffix)
        item = argument.transfers[0].items[0]
        is_register = item[0] in "%#" and item[1:].isdigit()
        bits = bits_of(values[int(item[1:])]) if is_register else None
        return not param.suffix and bits in (None, 8 * (param.size or 0))

    return len(arguments) == len(params) and all(map(fits, arguments, params))


def _dispatch(call: ptx.CallOp, targets: list[ptx.Signature]) -> bool:
    """Turn an indirect call into direct ones, each behind a comparison with its address.

    False if it has too many possible targets for that.
    """
    layout = call.call.data
    index = operand_index(layout.callee)
    if index is None:
        return True
    fitting = [
        target
        for target in targets
        if _fits(layout.arguments, call.operands, target.params)
        and _fits(layout.results, call.results, target.results)
    ]
    if not fitting or len(fitting) > _MOST_TARGETS:
        return not fitting
    assert call.next_op is not None
    block, pointer = editing.block_of(call), call.operands[index]
    rest = editing.split_before(call.next_op)
    for result in call.results:
        editing.replace_uses(result, editing.add_argument(rest, result.type))
    editing.erase(editing.terminator(block))
    editing.detach(call)
    for target in fitting:
        direct = editing.new_block_after(block)
        otherwise = editing.new_block_after(direct)
        address = editing.instruction(ptx.ArithOp, f"mov.u64 #0, {target.name}", (), [64])
        operands = [pointer, editing.append(block, address).results[0]]
        test = editing.instruction(ptx.ArithOp, "setp.eq.u64 #0, %0, %1", operands, [1])
        editing.append(block, test)
        editing.append(block, editing.branch([(direct, []), (otherwise, [])], test.results[0]))
        copy = editing.append(direct, editing.copy_op(call, {}))
        _retarget(copy, target.name)
        editing.append(direct, editing.branch([(rest, list(copy.results))]))
        block = otherwise
    editing.append(block, call)
    editing.append(block, editing.branch([(rest, list(call.results))]))
    return True


def _can_forward(signature: ptx.Signature) -> bool:
    if signature.kernel or signature.name in SYSTEM_CALLS:
        return False
    plain = all(p.space == "param" and p.size for p in (*signature.params, *signature.results))
    return plain and not signature.name.startswith(_DRIVER_PREFIXES)


def _pieces(param: ptx.Declaration) -> list[tuple[int, int]]:
    """The offset and bits of each transfer that copies a parameter."""
    step = min(param.align, _WIDEST_TRANSFER)
    return [(offset, 8 * step) for offset in range(0, param.size or 0, step)]


def _forwarder(signature: ptx.Signature) -> ptx.FuncOp:
    """A weak stand-in for another object's checked function, in case that object has none."""
    block, values, widths = Block(), list[SSAValue](), list[int]()
    arguments, results = [], []
    for param in signature.params:
        transfers = []
        for offset, bits in _pieces(param):
            text = f"ld.param.b{bits} #0, [{param.name}+{offset}]"
            load = editing.append(
                block, editing.instruction(ptx.ParamOp, text, (), [max(bits, 16)])
            )
            transfers.append(ptx.Transfer(f"st.param.b{bits}", offset, (f"%{len(values)}",)))
            values.append(load.results[0])
        arguments.append(ptx.Argument(tuple(transfers), param.prefix, param.suffix))
    stores = []
    for result in signature.results:
        transfers = []
        for offset, bits in _pieces(result):
            transfers.append(ptx.Transfer(f"ld.param.b{bits}", offset, (f"#{len(widths)}",)))
            widths.append(max(bits, 16))
            stores.append(f"st.param.b{bits} [{result.name}+{offset}], %0")
        results.append(ptx.Argument(tuple(transfers), result.prefix, result.suffix))
    layout = ptx.CallAttr(ptx.Call(signature.name, tuple(arguments), tuple(results)))
    types = [ptx.INTEGERS[bits] for bits in widths]
    call = editing.append(block, editing.make(ptx.CallOp, values, types, {"call": layout}))
    for text, value in zip(stores, call.results, strict=True):
        editing.append(block, editing.instruction(ptx.InstOp, text, [value]))
    editing.append(block, editing.make(ptx.ReturnOp, (), (), {}))
    renamed = ptx.SignatureAttr(signature._replace(name=signature.name + SUFFIX, linkage="weak"))
    function = ptx.FuncOp.create(properties={"signature": renamed}, regions=[Region(block)])
    state.record(function, state.Twin(signature.name))
    return function
