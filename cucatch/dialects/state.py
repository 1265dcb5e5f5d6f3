"""What the passes record on the module and its functions, so that printed IR can be resumed."""

from __future__ import annotations

from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Dialect, Operation
from xdsl.irdl import irdl_attr_definition

from cucatch.dialects import cucatch, editing, ptx
from cucatch.dialects.record_attrs import RecordAttr
from cucatch.errors import CucatchError
from cucatch.frontends.ptx.syntax import Position
from cucatch.manifest import Fixed, Pointer


class Progress(NamedTuple):
    passes: tuple[str, ...] = ()
    metadata: str = "parameters"
    relocatable: bool = False
    make_tags: bool = False


class SiteEntry(NamedTuple):
    function: str
    action: str
    space: str = ""
    opcode: str = ""
    at: Position | None = None
    instruction: int = 0
    argument: int | None = None
    coarse: str = ""
    unchecked: str = ""


class ObjectEntry(NamedTuple):
    name: str
    space: str
    size: int | None = None
    function: str = ""
    at: Position | None = None


class Catalog(NamedTuple):
    sites: tuple[SiteEntry, ...] = ()
    objects: tuple[ObjectEntry, ...] = ()


class Static(NamedTuple):
    """A shared or managed variable that a kernel enters in its threads' tables."""

    name: str
    object: int


class LaunchProof(NamedTuple):
    """A `manifest.Proof`. Each of `by_site` is a site followed by its conditions."""

    steps: tuple[tuple[int, ...], ...] = ()
    conditions: tuple[int, ...] = ()
    by_site: tuple[tuple[int, ...], ...] = ()
    complete: bool = False


class Twin(NamedTuple):
    """Marks a function as the checked copy of `original`."""

    original: str
    partial: bool = False
    pointers: tuple[Pointer, ...] = ()
    thread_table: bool = False
    statics: tuple[Static, ...] = ()
    needs_shadow: bool = False
    uses_heap: bool = False
    proof: LaunchProof | None = None
    fixed: Fixed | None = None


class Digest(NamedTuple):
    name: str
    value: int


class Seal(NamedTuple):
    digests: tuple[Digest, ...] = ()  # of each function, as the last pass left it
    edited: bool = False  # something else has changed the module between two passes
    diverged: tuple[str, ...] = ()  # the kernels that it changed without their twins, or vice versa


@irdl_attr_definition
class ProgressAttr(RecordAttr[Progress]):
    """The passes that have run on a module, and their settings."""

    name = "cucatch.progress"
    record = Progress


@irdl_attr_definition
class CatalogAttr(RecordAttr[Catalog]):
    """A module's sites and objects, which ops refer to by index."""

    name = "cucatch.catalog"
    record = Catalog


@irdl_attr_definition
class TwinAttr(RecordAttr[Twin]):
    """On a checked copy of a function: its pointers, needs, launch proof and fixed accesses."""

    name = "cucatch.twin"
    record = Twin


@irdl_attr_definition
class SealAttr(RecordAttr[Seal]):
    """Lets the passes notice changes that they did not make."""

    name = "cucatch.seal"
    record = Seal


CUCATCH = Dialect(
    "cucatch",
    cucatch.CUCATCH_OPS,
    [
        *(cucatch.PointerType, cucatch.MetadataType),
        *(cucatch.CheckAttr, cucatch.SourceAttr, cucatch.SpanAttr, cucatch.ArrayAttr),
        *(ProgressAttr, CatalogAttr, TwinAttr, SealAttr),
    ],
)

# The attribute of a `ptx.call` in checked code that holds its site's index.
CALL_SITE = "cucatch.site"
# The attribute of a `ptx.br` that picks between two versions of the same code.
GUARD = "cucatch.guard"
# The attribute of an original that will be thrown away, so that its twin may take its body.
UNWANTED = "cucatch.unwanted"
# The attribute of a twin that is made only once a launch's proof has failed, while that waits.
AFTER_A_PROOF = "cucatch.after_a_proof"
# In `Progress.passes` once every address in a twin has its metadata.
ANALYSED = "cucatch-base-analysis"
# In `Progress.passes` once every access that can have a check has one.
INSERTED = "cucatch-insert-checks"


def header_of(module: ModuleOp) -> ptx.Header:
    found = module.attributes.get(ptx.HeaderAttr.name)
    if not isinstance(found, ptx.HeaderAttr):
        raise CucatchError(
            "the module has no ptx.header attribute, so it is not in the ptx dialect"
        )
    return found.data


def progress_of(module: ModuleOp) -> Progress:
    found = module.attributes.get(ProgressAttr.name)
    return found.data if isinstance(found, ProgressAttr) else Progress()


def catalog_of(module: ModuleOp) -> Catalog:
    found = module.attributes.get(CatalogAttr.name)
    return found.data if isinstance(found, CatalogAttr) else Catalog()


def twin_of(function: Operation) -> Twin | None:
    """For a twin, a record with its `original`'s name and whether it is `partial`."""
    found = function.attributes.get(TwinAttr.name)
    return found.data if isinstance(found, TwinAttr) else None


def seal_of(module: ModuleOp) -> Seal | None:
    found = module.attributes.get(SealAttr.name)
    return found.data if isinstance(found, SealAttr) else None


def record(op: Operation, value: Progress | Catalog | Twin | Seal) -> None:
    if isinstance(value, Progress):
        op.attributes[ProgressAttr.name] = ProgressAttr(value)
    elif isinstance(value, Catalog):
        op.attributes[CatalogAttr.name] = CatalogAttr(value)
    elif isinstance(value, Seal):
        op.attributes[SealAttr.name] = SealAttr(value)
    else:
        op.attributes[TwinAttr.name] = TwinAttr(value)


def functions(module: ModuleOp) -> list[ptx.FuncOp]:
    """Each `FuncOp`, twins and declarations included."""
    return [op for op in editing.ops_of(module.body.block) if isinstance(op, ptx.FuncOp)]


def twins(module: ModuleOp) -> list[tuple[ptx.FuncOp, Twin]]:
    """The checked functions that have a body."""
    found = [(op, twin_of(op)) for op in functions(module) if op.body.first_block is not None]
    return [(op, twin) for op, twin in found if twin is not None]


def variables(module: ModuleOp) -> dict[str, ptx.Declaration]:
    ops = editing.ops_of(module.body.block)
    found = (op.declaration.data for op in ops if isinstance(op, ptx.VariableOp))
    return {declaration.name: declaration for declaration in found}
