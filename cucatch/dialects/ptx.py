"""The `ptx` dialect: PTX in SSA form.

Registers are values of type `i1` to `i128`, whatever they hold. An instruction is a template
(see `templates`) whose op class says what the passes may assume of it. Operands beyond those
that the template names are the results' earlier values, which a predicated or accumulating
instruction reads.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Self

from xdsl.dialects.builtin import IntAttr, IntegerType, StringAttr
from xdsl.ir import Attribute, Block, Data, Dialect, Operation, Region, SSAValue
from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
    var_successor_def,
)
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove, IsTerminator, Pure
from xdsl.utils.exceptions import VerifyException

from cucatch.dialects import assembly, semantics
from cucatch.dialects.internals import arguments_of, operand_at, operands_of, targets_of
from cucatch.dialects.nodes import Op
from cucatch.dialects.record_attrs import RecordAttr, parse_text, parse_value, print_value
from cucatch.dialects.templates import CACHED_TEMPLATES, Template
from cucatch.dialects.tensor_copies import with_base
from cucatch.dialects.traits import (
    Access,
    AccessesMemory,
    ComputesInteger,
    Effect,
    HasEffect,
    bits_of,
)
from cucatch.frontends.ptx.syntax import Position

INTEGERS = {bits: IntegerType(bits) for bits in (1, 8, 16, 32, 64, 128)}


class Declaration(NamedTuple):
    """A variable or parameter, declared by the text `prefix name suffix`."""

    name: str
    prefix: str
    suffix: str = ""
    space: str = "param"
    size: int | None = None
    align: int = 1
    refers: tuple[str, ...] = ()  # the names in its initialiser

    @property
    def text(self) -> str:
        return f"{self.prefix} {self.name}{self.suffix}"


class Signature(NamedTuple):
    name: str
    kernel: bool = False
    linkage: str = ""
    params: tuple[Declaration, ...] = ()
    results: tuple[Declaration, ...] = ()
    directives: tuple[str, ...] = ()
    variables: tuple[Declaration, ...] = ()  # those in local memory
    attributes: str = ""
    line: int = 0
    # From MLIR: the sizes that every launch must have, and the `gpu.module` that holds the kernel.
    grid: tuple[int, ...] = ()
    block: tuple[int, ...] = ()
    scope: str = ""

    @property
    def offsets(self) -> list[int]:
        """Where each parameter lies in a kernel's packed buffer, and then where the last ends."""
        offsets, end = [], 0
        for param in self.params:
            offsets.append(-(-end // param.align) * param.align)
            end = offsets[-1] + (param.size or 0)
        return [*offsets, end]


class Transfer(NamedTuple):
    """One `st.param` or `ld.param` of a call. An item is `%N`, `#N`, `_` or a literal."""

    opcode: str
    offset: int
    items: tuple[str, ...]


class Argument(NamedTuple):
    """A call's parameter variable with its transfers; without a prefix, one bare item."""

    transfers: tuple[Transfer, ...] = ()
    prefix: str = ""
    suffix: str = ""


class Call(NamedTuple):
    callee: str  # a name, or `%N` for an indirect call
    arguments: tuple[Argument, ...] = ()
    results: tuple[Argument, ...] = ()
    opcode: str = "call"
    prototype: str = ""


class Header(NamedTuple):
    version: str
    target: str
    source: str = ""  # the input's name, which is file 0 of every position
    files: tuple[str, ...] = ()  # file 1 and up
    digest: int = 0  # of the input's text
    format: int = 1  # of the textual IR


@irdl_attr_definition
class TemplateAttr(Data[Template]):
    """An instruction's text."""

    name = "ptx.template"

    def __post_init__(self) -> None:
        """There is nothing to verify."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TemplateAttr) and other.data.text == self.data.text

    def __hash__(self) -> int:
        return hash(self.data.text)

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Template:
        with parser.in_angle_brackets():
            return template_attr(parse_text(parser)).data

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            print_value(printer, self.data.text)


@lru_cache(CACHED_TEMPLATES)
def template_attr(text: str) -> TemplateAttr:
    return TemplateAttr(Template(text))


@irdl_attr_definition
class PositionAttr(RecordAttr[Position]):
    """A source position, and where it was inlined."""

    name = "ptx.position"
    record = Position


@irdl_attr_definition
class DeclarationAttr(RecordAttr[Declaration]):
    """A variable or parameter."""

    name = "ptx.declaration"
    record = Declaration


@irdl_attr_definition
class SignatureAttr(RecordAttr[Signature]):
    """A function's name, parameters, directives and local variables."""

    name = "ptx.signature"
    record = Signature


@irdl_attr_definition
class CallAttr(RecordAttr[Call]):
    """A call's target, and how its operands and results are laid out in parameters.

    The `callee` is a name, or `%N` if operand N points to it.
    """

    name = "ptx.call"
    record = Call


@irdl_attr_definition
class HeaderAttr(RecordAttr[Header]):
    """The module's `.version`, `.target` and source files. Its attribute is `ptx.header`."""

    name = "ptx.header"
    record = Header


class _Integer(ComputesInteger):
    arithmetic = staticmethod(semantics.arithmetic)


class _Memory(AccessesMemory):
    def accesses(self, op: Operation) -> Sequence[Access]:
        used = op.properties.get("used_bytes")
        return semantics.accesses(template_of(op), op, used.data if type(used) is IntAttr else 0)


class _TableEffect(HasEffect):
    def effect(self, op: Operation) -> Effect:
        text: Any = op.properties["text"]
        return semantics.effect(text.data)


def template_of(op: Operation) -> Template:
    text: TemplateAttr = op.properties["text"]  # type: ignore[assignment]
    return text.data


def position_of(op: Operation) -> Position | None:
    at: Any = op.properties.get("at")
    return None if at is None else at.data


class InstructionOp(Op):
    """What all instructions share."""

    inputs = var_operand_def()
    outputs = var_result_def(IntegerType)
    text = prop_def(TemplateAttr)
    at = opt_prop_def(PositionAttr)
    used_bytes = opt_prop_def(IntAttr)

    def verify_(self) -> None:
        text = template_of(self)
        operands, results = text.counts
        if len(self.results) != results:
            raise VerifyException(f"the text names {results} results, not {len(self.results)}")
        if len(self.operands) not in (operands, operands + results) and not with_base(text, self):
            raise VerifyException(f"the text names {operands} operands, not {len(self.operands)}")
        if text.guard is not None and bits_of(self.operands[text.guard]) != 1:
            raise VerifyException("a guard must have type i1")

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        print_value(printer, template_of(self).text)
        assembly.print_values(printer, self)
        if self.used_bytes is not None:
            printer.print_string(f" used_bytes {self.used_bytes.data}")
        assembly.print_position(printer, position_of(self))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties: dict[str, Attribute] = {"text": template_attr(parse_text(parser))}
        operands, types = assembly.parse_values(parser)
        if parser.parse_optional_keyword("used_bytes"):
            properties["used_bytes"] = IntAttr(parser.parse_integer())
        if position := assembly.parse_position(parser):
            properties["at"] = PositionAttr(position)
        return cls.create(operands=operands, result_types=types, properties=properties)


@irdl_op_definition
class ArithOp(InstructionOp):
    """Integer, predicate and address arithmetic, and reads of symbols and special registers."""

    name = "ptx.arith"
    traits = traits_def(_Integer(), Pure())


@irdl_op_definition
class SlotOp(InstructionOp):
    """The `add` to the frame's address that starts one stack object."""

    name = "ptx.slot"
    traits = traits_def(_Integer(), Pure())


@irdl_op_definition
class ParamOp(InstructionOp):
    """A load from one of the function's own parameters, by name."""

    name = "ptx.param"
    traits = traits_def(Pure())


@irdl_op_definition
class MemoryOp(InstructionOp):
    """An instruction with address operands: a load, store, atomic, copy or barrier object."""

    name = "ptx.memory"
    traits = traits_def(_Memory(), _TableEffect())


@irdl_op_definition
class InstOp(InstructionOp):
    """Any other instruction, carried through."""

    name = "ptx.inst"
    traits = traits_def(_TableEffect())


@irdl_op_definition
class UndefOp(Op):
    """A register that was never written."""

    name = "ptx.undef"
    result = result_def(IntegerType)
    traits = traits_def(Pure())
    assembly_format = "attr-dict `:` type($result)"


def is_undefined(value: SSAValue) -> bool:
    return type(getattr(value, "op", None)) is UndefOp


class _NoEffect(HasEffect):
    def effect(self, op: Operation) -> Effect:
        return Effect.NONE


@irdl_op_definition
class LabelOp(Op):
    """A label that debug information refers to. Nothing branches to it."""

    name = "ptx.label"
    label = prop_def(StringAttr)
    traits = traits_def(_NoEffect())
    assembly_format = "$label attr-dict"


@irdl_op_definition
class CallOp(Op):
    """A call, with the stores and loads of its parameters. Metadata operands come last."""

    name = "ptx.call"
    inputs = var_operand_def()
    outputs = var_result_def(IntegerType)
    call = prop_def(CallAttr)
    at = opt_prop_def(PositionAttr)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        print_value(printer, self.call.data)
        assembly.print_values(printer, self)
        assembly.print_position(printer, position_of(self))
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties: dict[str, Attribute] = {"call": CallAttr(parse_value(parser, Call))}
        operands, types = assembly.parse_values(parser)
        if position := assembly.parse_position(parser):
            properties["at"] = PositionAttr(position)
        extra = parser.parse_optional_attr_dict()
        return cls.create(
            operands=operands, result_types=types, properties=properties, attributes=extra
        )


@irdl_op_definition
class BranchOp(Op):
    """A jump. With several targets the first operand selects one.

    An `i1` takes the first target if true and else the second. An `i32` is an index, as in
    `brx.idx`. The other operands are the targets' block arguments, in order.
    """

    name = "ptx.br"
    inputs = var_operand_def()
    targets = var_successor_def()
    traits = traits_def(IsTerminator(), _NoEffect())

    @property
    def selector(self) -> SSAValue | None:
        return operand_at(self, 0) if len(targets_of(self)) > 1 else None

    def edges(self) -> list[tuple[Block, list[SSAValue]]]:
        """Each target, with the values passed to it."""
        operands, targets = list(operands_of(self)), targets_of(self)
        if len(targets) == 1:
            return [(targets[0], operands)]
        edges, start = [], 1
        for target in targets:
            end = start + len(arguments_of(target))
            edges.append((target, operands[start:end]))
            start = end
        return edges

    def verify_(self) -> None:
        count = len(self.successors)
        if not count:
            raise VerifyException("a branch needs a target")
        expected = [arg.type for target in self.successors for arg in target.args]
        if [value.type for value in self.operands[count > 1 :]] != expected:
            raise VerifyException("the operands do not match the targets' arguments")
        if count > 1 and (not self.operands or bits_of(self.operands[0]) not in (32, count == 2)):
            raise VerifyException("the selector must be an i32, or an i1 with two targets")

    def print(self, printer: Printer) -> None:
        assembly.print_branch(printer, self.selector, self.edges())
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands, targets = assembly.parse_branch(parser)
        extra = parser.parse_optional_attr_dict()
        return cls.create(operands=operands, successors=targets, attributes=extra)


@irdl_op_definition
class ReturnOp(Op):
    """`ret`. Results have been stored with `st.param` before it."""

    name = "ptx.ret"
    traits = traits_def(IsTerminator(), _NoEffect())
    assembly_format = "attr-dict"


@irdl_op_definition
class ExitOp(Op):
    """`exit`: ends the thread."""

    name = "ptx.exit"
    traits = traits_def(IsTerminator(), _NoEffect())
    assembly_format = "attr-dict"


@irdl_op_definition
class FuncOp(Op):
    """A kernel or device function. One without blocks is a declaration."""

    name = "ptx.func"
    signature = prop_def(SignatureAttr)
    body = region_def()
    traits = traits_def(IsolatedFromAbove())

    def verify_(self) -> None:
        entry = self.body.first_block
        if entry is not None and (entry.args or entry.first_use is not None):
            raise VerifyException("the entry block must have no arguments and no predecessors")
        for block in self.body.blocks:
            if not isinstance(block.last_op, BranchOp | ReturnOp | ExitOp):
                raise VerifyException("each block must end in ptx.br, ptx.ret or ptx.exit")

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        print_value(printer, self.signature.data)
        printer.print_op_attributes(self.attributes, print_keyword=True)
        if self.body.first_block is not None:
            printer.print_string(" ")
            printer.print_region(self.body)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        signature = SignatureAttr(parse_value(parser, Signature))
        extra = parser.parse_optional_attr_dict_with_keyword()
        return cls.create(
            properties={"signature": signature},
            attributes=dict(extra.data) if extra else {},
            regions=[parser.parse_optional_region() or Region()],
        )


@irdl_op_definition
class VariableOp(Op):
    """A variable in global, shared or constant memory."""

    name = "ptx.var"
    declaration = prop_def(DeclarationAttr)
    assembly_format = "$declaration attr-dict"


@irdl_op_definition
class DirectiveOp(Op):
    """Module-level text that is carried through, such as a debug section."""

    name = "ptx.directive"
    text = prop_def(StringAttr)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        print_value(printer, self.text.data)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.create(properties={"text": StringAttr(parse_text(parser))})


PTX = Dialect(
    "ptx",
    [
        *(FuncOp, VariableOp, DirectiveOp),
        *(ArithOp, SlotOp, ParamOp, MemoryOp, InstOp, UndefOp, LabelOp, CallOp),
        *(BranchOp, ReturnOp, ExitOp),
    ],
    [TemplateAttr, PositionAttr, DeclarationAttr, SignatureAttr, CallAttr, HeaderAttr],
)
