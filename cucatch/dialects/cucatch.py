"""The `cucatch` dialect: metadata, and the checks that use it.

A check takes an address and gives the `!cucatch.ptr` through which the access is made, so it
stays tied to its access however the code is copied. It is one op until lowering.
"""

from __future__ import annotations

from typing import Any, ClassVar, NamedTuple, Self

from xdsl.dialects.builtin import IntegerType
from xdsl.ir import Attribute, Data, Operation, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from cucatch.dialects import assembly
from cucatch.dialects.nodes import Op
from cucatch.dialects.records import RecordAttr, parse_value, print_value
from cucatch.dialects.traits import Arithmetic, ComputesInteger, Effect, HasEffect, bits_of
from cucatch.manifest import Array, Status

SPACES = ("global", "shared", "cluster", "local", "const", "generic")


@irdl_attr_definition
class PointerType(Data[str], TypeAttribute):
    """An address that may be accessed, in a memory space."""

    name = "cucatch.ptr"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        with parser.in_angle_brackets():
            return parser.parse_identifier()

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")

    def verify(self) -> None:
        if self.data not in SPACES:
            raise VerifyException(f"the memory space must be one of: {', '.join(SPACES)}")


@irdl_attr_definition
class MetadataType(ParametrizedAttribute, TypeAttribute):
    """The base, size and state of the object that a pointer belongs to."""

    name = "cucatch.metadata"


METADATA = MetadataType()
POINTERS = {space: PointerType(space) for space in SPACES if space != "cluster"}
POINTERS["shared::cluster"] = PointerType("cluster")


class Check(NamedTuple):
    """The state of one access. Its size and mask are read from the access itself."""

    site: int
    status: Status = Status.CHECKED
    reason: str = ""
    tagged: bool = False  # the address may carry a tag
    freeable: bool = False  # the object may have been freed since its metadata was read
    whole_word: bool = False  # it is made for a part of its bytes, so the rest may stick out
    cold: bool = False  # in the copy that runs when a guard fails
    block: int = 0  # with `whole_word`: the bytes that the address was rounded to, if not its own


class Source(NamedTuple):
    """Where metadata comes from. Each op reads the fields that its description names."""

    space: str = "generic"
    index: int = 0  # type: ignore[assignment]  # hides tuple.index
    size: int | None = None
    site: int = 0
    escapes: bool = False


class Span(NamedTuple):
    """Bytes `start` up to `end` from an address. Byte `aligned` is at a multiple of `align`."""

    space: str
    start: int = 0
    end: int = 0
    align: int = 1
    aligned: int = 0
    tagged: bool = False


@irdl_attr_definition
class CheckAttr(RecordAttr[Check]):
    """An access's site, and what is known of it."""

    name = "cucatch.check"
    record = Check


@irdl_attr_definition
class SourceAttr(RecordAttr[Source]):
    """Where metadata comes from."""

    name = "cucatch.source"
    record = Source


@irdl_attr_definition
class SpanAttr(RecordAttr[Span]):
    """A range of bytes around an address."""

    name = "cucatch.span"
    record = Span


@irdl_attr_definition
class ArrayAttr(RecordAttr[Array]):
    """The names that a report gives an array and its element type."""

    name = "cucatch.array"
    record = Array


class _Effect(HasEffect):
    def effect(self, op: Operation) -> Effect:
        # Lookups read tables that only malloc and free change, and those are calls.
        return Effect.READS if isinstance(op, ReadMetadataOp) else Effect.NONE


class _SameAddress(ComputesInteger):
    def arithmetic(self, op: Operation) -> Arithmetic:
        return Arithmetic("copy", (op.operands[0],))


class CucatchOp(Op):
    """Written `op <fields> (%operands : types) -> types`."""

    inputs = var_operand_def()

    INFO: ClassVar[Any] = None
    # One letter an operand: an address, metadata, an integer. Lower case is optional.
    SHAPE: ClassVar[str] = ""

    def verify_(self) -> None:
        shape = self.SHAPE.rstrip("*")
        if self.SHAPE.endswith("*"):
            shape += shape[-1] * (len(self.operands) - len(shape))
        if not sum(map(str.isupper, shape)) <= len(self.operands) <= len(shape):
            raise VerifyException(f"wrong number of operands: {len(self.operands)}")
        for index, (value, letter) in enumerate(zip(self.operands, shape.upper(), strict=False)):
            if letter == "M" and value.type != METADATA:
                raise VerifyException(f"operand {index} must be !cucatch.metadata")
            if letter != "M" and bits_of(value) not in (32, 64):
                raise VerifyException(f"operand {index} must be an i32 or i64")

    def print(self, printer: Printer) -> None:
        if self.INFO is not None:
            printer.print_string(" ")
            info: Any = self.properties["info"]
            print_value(printer, info.data)
        assembly.print_values(printer, self)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties: dict[str, Attribute] = {}
        if cls.INFO is not None:
            properties["info"] = cls.INFO(parse_value(parser, cls.INFO.record))
        operands, types = assembly.parse_values(parser)
        return cls.create(operands=operands, result_types=types, properties=properties)


class MetadataOp(CucatchOp):
    """Produces metadata."""

    result = result_def(MetadataType)


class SourcedOp(MetadataOp):
    info = prop_def(SourceAttr)
    INFO: ClassVar[Any] = SourceAttr


@irdl_op_definition
class ReadMetadataOp(SourcedOp):
    """READMETADATA: looks a root pointer in `space` up in the tables. It never reports."""

    name = "cucatch.read_metadata"
    SHAPE: ClassVar[str] = "A"
    traits = traits_def(_Effect())


@irdl_op_definition
class ParamMetadataOp(SourcedOp):
    """The bounds that the launcher or the caller passed for the function's pointer `index`."""

    name = "cucatch.param_metadata"
    traits = traits_def(Pure())


@irdl_op_definition
class ObjectMetadataOp(SourcedOp):
    """The bounds of object `index`: an address in `space`, and `size` or a second operand.

    A stack object that `escapes` is entered in the thread's table until its function returns.
    """

    name = "cucatch.object_metadata"
    SHAPE: ClassVar[str] = "Ai"
    traits = traits_def(_Effect())

    def verify_(self) -> None:
        super().verify_()
        if (self.info.data.size is None) != (len(self.operands) == 2):
            raise VerifyException("the size must be given once, as a field or as an operand")


@irdl_op_definition
class NoMetadataOp(MetadataOp):
    """Stands for a pointer without a root, such as null. Accesses are judged by their address."""

    name = "cucatch.no_metadata"
    traits = traits_def(Pure())


@irdl_op_definition
class SelectMetadataOp(MetadataOp):
    """The first or second metadata, following a select of pointers on the same `i1`."""

    name = "cucatch.select_metadata"
    traits = traits_def(Pure())

    def verify_(self) -> None:
        if [value.type for value in self.operands] != [METADATA, METADATA, IntegerType(1)]:
            raise VerifyException("the operands must be two of !cucatch.metadata and an i1")


@irdl_op_definition
class ChooseMetadataOp(MetadataOp):
    """Settles `a + b - c...` at run time: a, unless it is no pointer or a `c` cancels it."""

    name = "cucatch.choose_metadata"
    SHAPE: ClassVar[str] = "MMm*"
    traits = traits_def(Pure())


@irdl_op_definition
class MapMetadataOp(MetadataOp):
    """The same shared object in the block of the cluster that has a given rank."""

    name = "cucatch.map_metadata"
    SHAPE: ClassVar[str] = "MI"
    traits = traits_def(Pure())


@irdl_op_definition
class AimMetadataOp(SourcedOp):
    """For a word of `size` bytes that a callee updates: notes if the byte meant is outside.

    The operands are the word's address, its metadata, and the address before it was rounded.
    """

    name = "cucatch.aim_metadata"
    SHAPE: ClassVar[str] = "AMA"
    traits = traits_def(Pure())


class IndexedOp(CucatchOp):
    """Its first operand is followed by an index and an extent for each dimension of an array."""

    info = prop_def(ArrayAttr)
    INFO: ClassVar[Any] = ArrayAttr

    @property
    def dimensions(self) -> list[tuple[SSAValue, SSAValue]]:
        return list(zip(self.operands[1::2], self.operands[2::2], strict=True))

    def verify_(self) -> None:
        super().verify_()
        if len(self.operands) % 2 == 0 or any(bits_of(v) != 64 for v in self.operands[1:]):
            raise VerifyException("each dimension needs an index and an extent, both i64")


@irdl_op_definition
class NarrowMetadataOp(IndexedOp, MetadataOp):
    """The same metadata while `0 <= index < extent` in each dimension; else no access fits it.

    The operands are the metadata, then each dimension's index and extent.
    """

    name = "cucatch.narrow_metadata"
    SHAPE: ClassVar[str] = "Mi*"
    traits = traits_def(Pure())


@irdl_op_definition
class ElementOp(IndexedOp):
    """The same address, which a front end says is that of an array's element.

    The operands are the address, then each dimension's index and extent. For an access that uses
    the result, base analysis makes a `cucatch.narrow_metadata` of it.
    """

    name = "cucatch.element"
    result = result_def(IntegerType)
    SHAPE: ClassVar[str] = "Ai*"
    traits = traits_def(_SameAddress(), Pure())


@irdl_op_definition
class TagOp(CucatchOp):
    """A generic pointer to a stack object, with the object's tag in its top byte."""

    name = "cucatch.tag"
    result = result_def(IntegerType)
    SHAPE: ClassVar[str] = "AM"
    traits = traits_def(_SameAddress(), Pure())


@irdl_op_definition
class StripOp(CucatchOp):
    """A pointer without its tag."""

    name = "cucatch.strip"
    result = result_def(IntegerType)
    SHAPE: ClassVar[str] = "A"
    traits = traits_def(_SameAddress(), Pure())


@irdl_op_definition
class StackSpentOp(CucatchOp):
    """Whether this thread's checked frames have used up the stack that was added for them."""

    name = "cucatch.stack_spent"
    result = result_def(IntegerType(1))
    traits = traits_def(Pure())


class AccessOp(CucatchOp):
    """Gives the pointer for one access, from its address and its metadata.

    A sub-word atomic has a third operand: its address before that was rounded.
    """

    result = result_def(PointerType)
    info = prop_def(CheckAttr)
    INFO: ClassVar[Any] = CheckAttr
    SHAPE: ClassVar[str] = "AMa"

    def verify_(self) -> None:
        super().verify_()
        if not self.result.has_one_use():
            raise VerifyException("the pointer must be used by exactly one access")


@irdl_op_definition
class PointerOp(AccessOp):
    """No check: none has been inserted yet, or `status` says why none is needed."""

    name = "cucatch.pointer"
    traits = traits_def(_Effect())


@irdl_op_definition
class OobCheckOp(AccessOp):
    """OOBCHECK: the access must be aligned and inside the object, or is reported and skipped."""

    name = "cucatch.oob_check"
    traits = traits_def(_Effect())


@irdl_op_definition
class TagCheckOp(AccessOp):
    """TAGCHECK: the object must still be live, or the access is reported and skipped."""

    name = "cucatch.tag_check"
    traits = traits_def(_Effect())


@irdl_op_definition
class SafetyCheckOp(AccessOp):
    """SAFETYCHECK: OOBCHECK and TAGCHECK in one."""

    name = "cucatch.safety_check"
    traits = traits_def(_Effect())


ACCESS_OPS = frozenset((PointerOp, OobCheckOp, TagCheckOp, SafetyCheckOp))


class SpanOp(CucatchOp):
    info = prop_def(SpanAttr)
    INFO: ClassVar[Any] = SpanAttr
    SHAPE: ClassVar[str] = "AM"


@irdl_op_definition
class InBoundsOp(SpanOp):
    """A guard for merged checks: whether the whole span is aligned, inside and live."""

    name = "cucatch.in_bounds"
    result = result_def(IntegerType(1))
    traits = traits_def(Pure())


@irdl_op_definition
class ExtentOp(SpanOp):
    """For hoisted guards: an address's offset in its object, and the size (0 if dead)."""

    name = "cucatch.extent"
    outputs = var_result_def(IntegerType(64))
    traits = traits_def(Pure())

    def verify_(self) -> None:
        super().verify_()
        if len(self.results) != 2:
            raise VerifyException("there must be two results: the offset and the size")


CUCATCH_OPS: list[type[Operation]] = [
    *(ReadMetadataOp, ParamMetadataOp, ObjectMetadataOp, NoMetadataOp),
    *(SelectMetadataOp, ChooseMetadataOp, MapMetadataOp, AimMetadataOp, NarrowMetadataOp),
    *(ElementOp, TagOp, StripOp, StackSpentOp),
    *(PointerOp, OobCheckOp, TagCheckOp, SafetyCheckOp, InBoundsOp, ExtentOp),
]
