"""The ops of MLIR 21 that xDSL lacks, defined just well enough to be read and verified.

Those without a format here have theirs in `custom_syntax`.
"""

from __future__ import annotations

from typing import Any

from xdsl.dialects import arith, vector
from xdsl.dialects.builtin import (
    AffineMapAttr,
    ArrayAttr,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    StringAttr,
    UnitAttr,
    VectorType,
    i1,
    i32,
    i64,
)
from xdsl.ir import Operation
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    ParsePropInAttrDict,
    VarConstraint,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import IsTerminator, NoTerminator

OPS: dict[str, type[Operation]] = {}
ON_VECTORS: dict[str, type[Operation]] = {}  # xDSL has these, but only for scalars

CASTS = tuple(
    f"arith.{name}"
    for name in ("extsi", "extui", "trunci", "index_cast", "sitofp", "uitofp", "fptosi", "fptoui")
)
INDEX_ARITHMETIC = {
    **{f"index.{name}": f"arith.{name}i" for name in ("add", "sub", "mul", "and", "or", "xor")},
    **{
        f"index.{name}{sign}": f"arith.{name}{sign}i"
        for name in ("div", "ceildiv", "rem", "max", "min", "shr")
        for sign in "su"
    },
    "index.floordivs": "arith.floordivsi",
    "index.shl": "arith.shli",
}

_SAME = VarConstraint("T", AnyAttr())
_FAST = "(`fastmath` `` $fastmath^)? attr-dict"
_FROM_TO = "$source attr-dict `:` type($source) `to` type($result)"
_YIELDED = "attr-dict ($values^ `:` type($values))?"


def _define(
    name: str, syntax: str = "", into: dict[str, type[Operation]] = OPS, **fields: Any
) -> None:
    fields.update(name=name, **{"assembly_format": syntax} if syntax else {})
    into[name] = irdl_op_definition(type(name.title().replace(".", ""), (IRDLOperation,), fields))


def _fastmath() -> Any:
    return opt_prop_def(arith.FastMathFlagsAttr)


def _integer_lists(*names: str) -> dict[str, Any]:
    return {name: prop_def(ArrayAttr[IntegerAttr]) for name in names}


def _index() -> Any:
    return operand_def(IndexType)


def _buffer() -> dict[str, Any]:
    return {"base": operand_def(MemRefType), "indices": var_operand_def(IndexType)}


def _hints() -> dict[str, Any]:
    return {"nontemporal": opt_prop_def(), "alignment": opt_prop_def()}


def _vectors(*names: str) -> dict[str, Any]:
    return {name: operand_def(VectorType) for name in names}


for _name in INDEX_ARITHMETIC:
    _define(_name, "$a `,` $b attr-dict", a=_index(), b=_index(), result=result_def(IndexType))
for _name in ("index.casts", "index.castu", "arith.index_castui"):
    _define(_name, _FROM_TO, source=operand_def(), result=result_def())
_define("index.cmp", a=_index(), b=_index(), pred=prop_def(StringAttr), result=result_def(i1))
_define("index.constant", value=prop_def(IntegerAttr), result=result_def(IndexType))
_define("index.bool.constant", value=prop_def(IntegerAttr), result=result_def(i1))
_define("index.sizeof", "attr-dict", result=result_def(IndexType))

for _name in CASTS:
    _define(_name, "", ON_VECTORS, **_vectors("source"), result=result_def(VectorType))
for _name in ("arith.cmpi", "arith.cmpf"):
    _define(
        _name,
        into=ON_VECTORS,
        lhs=operand_def(_SAME),
        rhs=operand_def(_SAME),
        predicate=prop_def(IntegerAttr),
        fastmath=_fastmath(),
        result=result_def(VectorType.constr(i1)),
    )
_define(
    "arith.select",
    into=ON_VECTORS,
    cond=operand_def(VectorType.constr(i1)),
    lhs=operand_def(_SAME),
    rhs=operand_def(_SAME),
    result=result_def(_SAME),
)

_define(
    "arith.remf",
    f"$a `,` $b {_FAST} `:` type($result)",
    a=operand_def(_SAME),
    b=operand_def(_SAME),
    fastmath=_fastmath(),
    result=result_def(_SAME),
)
_define(
    "math.erfc",
    f"$a {_FAST} `:` type($result)",
    a=operand_def(_SAME),
    fastmath=_fastmath(),
    result=result_def(_SAME),
)
for _name in ("isnan", "isinf", "isfinite", "isnormal"):
    _define(f"math.{_name}", a=operand_def(), fastmath=_fastmath(), result=result_def())

_define(
    "affine.max",
    values=var_operand_def(IndexType),
    map=prop_def(AffineMapAttr),
    result=result_def(IndexType),
)
for _name in ("affine.linearize_index", "affine.delinearize_index"):
    _define(
        _name,
        values=var_operand_def(IndexType),
        static_basis=prop_def(DenseArrayBase.constr(i64)),
        disjoint=opt_prop_def(UnitAttr),
        operandSegmentSizes=opt_prop_def(),
        outputs=var_result_def(IndexType),
    )
# xDSL has this one, but counts its operands otherwise.
_define(
    "affine.parallel",
    values=var_operand_def(IndexType),
    lowerBoundsMap=prop_def(AffineMapAttr),
    upperBoundsMap=prop_def(AffineMapAttr),
    lowerBoundsGroups=prop_def(DenseIntOrFPElementsAttr),
    upperBoundsGroups=prop_def(DenseIntOrFPElementsAttr),
    **_integer_lists("steps"),
    reductions=prop_def(ArrayAttr),
    body=region_def("single_block"),
    outputs=var_result_def(),
)

_define(
    "scf.forall",
    values=var_operand_def(IndexType),
    staticLowerBound=prop_def(DenseArrayBase.constr(i64)),
    staticUpperBound=prop_def(DenseArrayBase.constr(i64)),
    staticStep=prop_def(DenseArrayBase.constr(i64)),
    mapping=opt_prop_def(),
    operandSegmentSizes=opt_prop_def(),
    body=region_def("single_block"),
)
_define(
    "scf.forall.in_parallel",
    "$body attr-dict",
    body=region_def(),
    traits=traits_def(IsTerminator(), NoTerminator()),
)

_define(
    "memref.transpose",
    source=operand_def(MemRefType),
    permutation=prop_def(AffineMapAttr),
    result=result_def(MemRefType),
)
_define(
    "memref.generic_atomic_rmw", **_buffer(), body=region_def("single_block"), result=result_def()
)
for _name in ("memref.atomic_yield", "vector.yield"):
    _define(_name, _YIELDED, values=var_operand_def(), traits=traits_def(IsTerminator()))

_define("gpu.dynamic_shared_memory", "attr-dict `:` type($result)", result=result_def(MemRefType))
_define("gpu.printf", values=var_operand_def(), format=prop_def())
_define(
    "gpu.shuffle",
    value=operand_def(_SAME),
    offset=operand_def(i32),
    width=operand_def(i32),
    mode=prop_def(StringAttr),
    result=result_def(_SAME),
    valid=result_def(i1),
)
# xDSL has this one, but with the kinds of reduction of an older MLIR.
_define(
    "gpu.all_reduce",
    value=operand_def(_SAME),
    op=opt_prop_def(StringAttr),
    uniform=opt_prop_def(UnitAttr),
    body=region_def(),
    result=result_def(_SAME),
)
_define(
    "gpu.subgroup_reduce",
    value=operand_def(_SAME),
    op=prop_def(StringAttr),
    uniform=opt_prop_def(UnitAttr),
    cluster_size=opt_prop_def(IntegerAttr),
    cluster_stride=opt_prop_def(IntegerAttr),
    result=result_def(_SAME),
)

_define("vector.load", "", ON_VECTORS, **_buffer(), **_hints(), result=result_def(VectorType))
_define("vector.store", "", ON_VECTORS, **_vectors("vector"), **_buffer(), **_hints())
_define("vector.type_cast", _FROM_TO, source=operand_def(MemRefType), result=result_def(MemRefType))
_define(
    "vector.contract",
    **_vectors("lhs", "rhs"),
    acc=operand_def(_SAME),
    indexing_maps=prop_def(ArrayAttr[AffineMapAttr]),
    iterator_types=prop_def(ArrayAttr),
    kind=opt_prop_def(vector.CombiningKindAttr),
    result=result_def(_SAME),
)
_define(
    "vector.outerproduct",
    **_vectors("lhs"),
    rhs=operand_def(),
    acc=opt_operand_def(VectorType),
    kind=opt_prop_def(vector.CombiningKindAttr),
    result=result_def(VectorType),
)
_define(
    "vector.interleave",
    "$lhs `,` $rhs attr-dict `:` type($lhs) `->` type($result)",
    lhs=operand_def(_SAME),
    rhs=operand_def(_SAME),
    result=result_def(VectorType),
)
_define(
    "vector.deinterleave",
    "$source attr-dict `:` type($source) `->` type($even)",
    **_vectors("source"),
    even=result_def(_SAME),
    odd=result_def(_SAME),
)
_define("vector.step", "attr-dict `:` type($result)", result=result_def(VectorType))
_define("vector.splat", values=var_operand_def(), result=result_def(VectorType))
_define("vector.from_elements", values=var_operand_def(), result=result_def(VectorType))
_define("vector.to_elements", **_vectors("source"), elements=var_result_def())
_define("vector.shape_cast", _FROM_TO, **_vectors("source"), result=result_def(VectorType))
_define(
    "vector.constant_mask",
    "$mask_dim_sizes attr-dict `:` type($result)",
    mask_dim_sizes=prop_def(DenseArrayBase.constr(i64)),
    result=result_def(VectorType),
)
_define(
    "vector.transpose",
    "$source `,` $permutation attr-dict `:` type($source) `to` type($result)",
    **_vectors("source"),
    permutation=prop_def(DenseArrayBase.constr(i64)),
    result=result_def(VectorType),
)
_define("vector.extractelement", **_vectors("source"), at=opt_operand_def(), result=result_def())
_define(
    "vector.insertelement",
    value=operand_def(),
    dest=operand_def(_SAME),
    at=opt_operand_def(),
    result=result_def(_SAME),
)
_define(
    "vector.extract_strided_slice",
    _FROM_TO,
    **_vectors("source"),
    **_integer_lists("offsets", "sizes", "strides"),
    result=result_def(VectorType),
    irdl_options=(ParsePropInAttrDict(),),
)
_define(
    "vector.insert_strided_slice",
    "$source `,` $dest attr-dict `:` type($source) `into` type($dest)",
    **_vectors("source"),
    dest=operand_def(_SAME),
    **_integer_lists("offsets", "strides"),
    result=result_def(_SAME),
    irdl_options=(ParsePropInAttrDict(),),
)
_define(
    "vector.multi_reduction",
    "$kind `,` $source `,` $acc attr-dict $reduction_dims `:` type($source) `to` type($result)",
    **_vectors("source"),
    acc=operand_def(_SAME),
    kind=prop_def(vector.CombiningKindAttr),
    reduction_dims=prop_def(DenseArrayBase.constr(i64)),
    result=result_def(_SAME),
)
_define(
    "vector.mask",
    **_vectors("mask"),
    passthru=opt_operand_def(VectorType),
    body=region_def("single_block"),
    outputs=var_result_def(),
)
_define(
    "vector.gather",
    "$base `[` $indices `]` `[` $offsets `]` `,` $mask `,` $rest attr-dict `:` type($base) `,` "
    "type($offsets) `,` type($mask) `,` type($rest) `into` type($result)",
    **_buffer(),
    **_vectors("offsets", "mask", "rest"),
    result=result_def(VectorType),
)
_define(
    "vector.scatter",
    "$base `[` $indices `]` `[` $offsets `]` `,` $mask `,` $value attr-dict `:` type($base) `,` "
    "type($offsets) `,` type($mask) `,` type($value)",
    **_buffer(),
    **_vectors("offsets", "mask", "value"),
)
_define(
    "vector.expandload",
    "$base `[` $indices `]` `,` $mask `,` $rest attr-dict `:` type($base) `,` type($mask) `,` "
    "type($rest) `into` type($result)",
    **_buffer(),
    **_vectors("mask", "rest"),
    result=result_def(VectorType),
)
_define(
    "vector.compressstore",
    "$base `[` $indices `]` `,` $mask `,` $value attr-dict `:` type($base) `,` type($mask) `,` "
    "type($value)",
    **_buffer(),
    **_vectors("mask", "value"),
)
