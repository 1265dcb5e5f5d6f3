"""The `cucatch` dialect: metadata, and the checks that use it.

A check takes an address and gives the `!cucatch.ptr` through which the access is made, so it
stays tied to its access however the code is copied. It is one op until lowering.
"""

from __future__ import annotations

from typing import NamedTuple

from xdsl.dialects.builtin import IntegerType, i1, i32, i64
from xdsl.ir import Data, Operation, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import (
    AnyOf,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from cucatch.dialects.internals import DefinitionT, operand_at, with_quick_operands
from cucatch.dialects.nodes import Op
from cucatch.dialects.record_attrs import RecordAttr
from cucatch.dialects.traits import Arithmetic, ComputesInteger, Effect, HasEffect
from cucatch.manifest import Array, Status

SPACES = ("global", "shared", "cluster", "local", "const", "generic")

_WORD = AnyOf.get(i32, i64)
# Every op is written `op <fields> (%operands : types) -> types`, less what it does not have.
_RESULTS = "`->` type(results) attr-dict"
_VALUES = f"` ` `(` operands `:` type(operands) `)` {_RESULTS}"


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
        return Arithmetic("copy", (operand_at(op, 0),))


def _definition(kind: type[DefinitionT]) -> type[DefinitionT]:
    return with_quick_operands(irdl_op_definition(kind))


class CucatchOp(Op):
    """Any op of this dialect."""


class MetadataOp(CucatchOp):
    """Produces metadata."""

    result = result_def(MetadataType)


@_definition
class ReadMetadataOp(MetadataOp):
    """READMETADATA: looks a root pointer in `space` up in the tables. It never reports."""

    name = "cucatch.read_metadata"
    pointer = operand_def(_WORD)
    info = prop_def(SourceAttr)
    traits = traits_def(_Effect())
    assembly_format = f"$info {_VALUES}"


@_definition
class ParamMetadataOp(MetadataOp):
    """The bounds that the launcher or the caller passed for the function's pointer `index`."""

    name = "cucatch.param_metadata"
    info = prop_def(SourceAttr)
    traits = traits_def(Pure())
    assembly_format = f"$info {_RESULTS}"


@_definition
class ObjectMetadataOp(MetadataOp):
    """The bounds of object `index`: an address in `space`, and `size` or a second operand.

    A stack object that `escapes` is entered in the thread's table until its function returns.
    """

    name = "cucatch.object_metadata"
    address = operand_def(_WORD)
    size = opt_operand_def(_WORD)
    info = prop_def(SourceAttr)
    traits = traits_def(_Effect())
    assembly_format = f"$info {_VALUES}"

    def verify_(self) -> None:
        if (self.info.data.size is None) == (self.size is None):
            raise VerifyException("the size must be given once, as a field or as an operand")


@_definition
class NoMetadataOp(MetadataOp):
    """Stands for a pointer without a root, such as null. Accesses are judged by their address."""

    name = "cucatch.no_metadata"
    traits = traits_def(Pure())
    assembly_format = _RESULTS


@_definition
class SelectMetadataOp(MetadataOp):
    """The first or second metadata, following a select of pointers on the same `i1`."""

    name = "cucatch.select_metadata"
    if_true = operand_def(MetadataType)
    if_false = operand_def(MetadataType)
    condition = operand_def(i1)
    traits = traits_def(Pure())
    assembly_format = _VALUES


@_definition
class ChooseMetadataOp(MetadataOp):
    """Picks the root of an address `a + b - c...` at run time.

    The root is `a`, or else `b` if `a` is no pointer or one of the `c` cancels it.
    """

    name = "cucatch.choose_metadata"
    first = operand_def(MetadataType)
    second = operand_def(MetadataType)
    subtracted = var_operand_def(MetadataType)
    traits = traits_def(Pure())
    assembly_format = _VALUES


@_definition
class MapMetadataOp(MetadataOp):
    """The same shared object in the block of the cluster that has a given rank."""

    name = "cucatch.map_metadata"
    metadata = operand_def(MetadataType)
    rank = operand_def(_WORD)
    traits = traits_def(Pure())
    assembly_format = _VALUES


@_definition
class AimMetadataOp(MetadataOp):
    """The same metadata, marked if the byte at `unrounded` is outside the object.

    It is passed to a callee that changes that byte through the word of `size` bytes at `address`.
    """

    name = "cucatch.aim_metadata"
    address = operand_def(_WORD)
    metadata = operand_def(MetadataType)
    unrounded = operand_def(_WORD)
    info = prop_def(SourceAttr)
    traits = traits_def(Pure())
    assembly_format = f"$info {_VALUES}"


class IndexedOp(CucatchOp):
    """Its own operand is followed by an index and an extent for each dimension of an array."""

    indices_and_extents = var_operand_def(i64)
    info = prop_def(ArrayAttr)
    assembly_format = f"$info {_VALUES}"

    @property
    def dimensions(self) -> list[tuple[SSAValue, SSAValue]]:
        values = self.indices_and_extents
        return list(zip(values[::2], values[1::2], strict=True))

    def verify_(self) -> None:
        if len(self.indices_and_extents) % 2:
            raise VerifyException("each dimension needs an index and an extent, both i64")


@_definition
class NarrowMetadataOp(IndexedOp, MetadataOp):
    """The same metadata while `0 <= index < extent` in each dimension; else no access fits it.

    The operands are the metadata, then each dimension's index and extent.
    """

    name = "cucatch.narrow_metadata"
    metadata = operand_def(MetadataType)
    traits = traits_def(Pure())


@_definition
class ElementOp(IndexedOp):
    """The same address, which a front end says is that of an array's element.

    The operands are the address, then each dimension's index and extent. For an access that uses
    the result, base analysis makes a `cucatch.narrow_metadata` of it.
    """

    name = "cucatch.element"
    address = operand_def(_WORD)
    result = result_def(IntegerType)
    traits = traits_def(_SameAddress(), Pure())


@_definition
class TagOp(CucatchOp):
    """A generic pointer to a stack object, with the object's tag in its top byte."""

    name = "cucatch.tag"
    address = operand_def(_WORD)
    metadata = operand_def(MetadataType)
    result = result_def(IntegerType)
    traits = traits_def(_SameAddress(), Pure())
    assembly_format = _VALUES


@_definition
class StripOp(CucatchOp):
    """A pointer without its tag."""

    name = "cucatch.strip"
    address = operand_def(_WORD)
    result = result_def(IntegerType)
    traits = traits_def(_SameAddress(), Pure())
    assembly_format = _VALUES


@_definition
class StackSpentOp(CucatchOp):
    """Whether this thread's checked frames have used up the stack that was added for them."""

    name = "cucatch.stack_spent"
    result = result_def(i1)
    traits = traits_def(Pure())
    assembly_format = _RESULTS


class AccessOp(CucatchOp):
    """Gives the pointer for one access."""

    address = operand_def(_WORD)
    metadata = operand_def(MetadataType)
    unrounded = opt_operand_def(_WORD)  # a sub-word atomic's address before that was rounded
    result = result_def(PointerType)
    info = prop_def(CheckAttr)
    assembly_format = f"$info {_VALUES}"

    def verify_(self) -> None:
        if not self.result.has_one_use():
            raise VerifyException("the pointer must be used by exactly one access")


@_definition
class PointerOp(AccessOp):
    """No check: none has been inserted yet, or `status` says why none is needed."""

    name = "cucatch.pointer"
    traits = traits_def(_Effect())


@_definition
class OobCheckOp(AccessOp):
    """OOBCHECK: the access must be aligned and inside the object, or is reported and skipped."""

    name = "cucatch.oob_check"
    traits = traits_def(_Effect())


@_definition
class TagCheckOp(AccessOp):
    """TAGCHECK: the object must still be live, or the access is reported and skipped."""

    name = "cucatch.tag_check"
    traits = traits_def(_Effect())


@_definition
class SafetyCheckOp(AccessOp):
    """SAFETYCHECK: OOBCHECK and TAGCHECK in one."""

    name = "cucatch.safety_check"
    traits = traits_def(_Effect())


ACCESS_OPS = frozenset((PointerOp, OobCheckOp, TagCheckOp, SafetyCheckOp))


class SpanOp(CucatchOp):
    """Part of a guard."""

    address = operand_def(_WORD)
    metadata = operand_def(MetadataType)
    info = prop_def(SpanAttr)
    assembly_format = f"$info {_VALUES}"


@_definition
class InBoundsOp(SpanOp):
    """A guard for merged checks: whether the whole span is aligned, inside and live."""

    name = "cucatch.in_bounds"
    result = result_def(i1)
    traits = traits_def(Pure())


@_definition
class ExtentOp(SpanOp):
    """For hoisted guards: an address's offset in its object, and the size (0 if dead)."""

    name = "cucatch.extent"
    offset = result_def(i64)
    size = result_def(i64)
    traits = traits_def(Pure())


CUCATCH_OPS: list[type[Operation]] = [
    *(ReadMetadataOp, ParamMetadataOp, ObjectMetadataOp, NoMetadataOp),
    *(SelectMetadataOp, ChooseMetadataOp, MapMetadataOp, AimMetadataOp, NarrowMetadataOp),
    *(ElementOp, TagOp, StripOp, StackSpentOp),
    *(PointerOp, OobCheckOp, TagCheckOp, SafetyCheckOp, InBoundsOp, ExtentOp),
]
