"""MLIR kernels, run checked and compared with NumPy."""

from pathlib import Path

import numpy as np
import pytest
from mlir_helpers import kernel, line_of

import cucatch
from cucatch.frontends.mlir import parse_kernels

MATMUL = Path(__file__).parents[2] / "examples" / "matmul.mlir"


def multiply(run, text, m=20, k=35, n=18):
    generator = np.random.default_rng(0)
    a, b = (generator.standard_normal(shape, np.float32) for shape in ((m, k), (k, n)))
    c = np.zeros((m, n), np.float32)
    found = run(text, (a, m, k, b, k, n, c, m, n), (16, 16), (2, 2), "matmul")
    return found, c, a @ b


def test_tiled_matmul_gives_numpys_result(run):
    found, result, expected = multiply(run, MATMUL.read_text())
    assert found == []
    np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("right", "wrong", "culprits"),
    [
        ("slt, %kb, %K", "sle, %kb, %K", ["load %B["]),
        ("slt, %row, %M", "sle, %row, %M", ["load %A[", "store %total"]),
        ("%k = %c0 to %c16", "%k = %c0 to %c17", ["load %tileA[", "load %tileB["]),
    ],
)
def test_an_off_by_one_in_matmul_is_reported_at_its_line(run, right, wrong, culprits):
    text = MATMUL.read_text().replace(right, wrong)
    text = text.replace("%c1 = ", "%c17 = arith.constant 17 : index %c1 = ")
    found, _, _ = multiply(run, text)
    assert {(v.kind, Path(v.file).name, v.line) for v in found} == {
        ("out-of-bounds", "kernel.mlir", line_of(text, culprit)) for culprit in culprits
    }


CONTROL = """
    %fib:2 = scf.for %n = %c0 to %i step %c1 iter_args(%x = %c0, %y = %c1) -> (index, index) {
      %z = arith.addi %x, %y : index
      scf.yield %y, %z : index, index
    }
    %swap:2 = scf.for %n = %c0 to %i step %c1 iter_args(%x = %c2, %y = %c3) -> (index, index) {
      scf.yield %y, %x : index, index
    }
    %log:2 = scf.while (%x = %i, %n = %c0) : (index, index) -> (index, index) {
      %more = arith.cmpi sgt, %x, %c0 : index
      scf.condition(%more) %n, %x : index, index
    } do {
    ^body(%count: index, %rest: index):
      %half = arith.divui %rest, %c2 : index
      %next = arith.addi %count, %c1 : index
      scf.yield %half, %next : index, index
    }
    %case = scf.index_switch %i -> index
    case 2 { scf.yield %c4 : index }
    case 5 { scf.yield %c3 : index }
    default { scf.yield %c0 : index }
    %sum = func.call @triangle(%i) : (index) -> index
    %again = func.call @triangle(%sum) : (index) -> index
    memref.store %fib#0, %out[%c0, %i] : memref<6x8xindex>
    memref.store %swap#0, %out[%c1, %i] : memref<6x8xindex>
    memref.store %log#0, %out[%c2, %i] : memref<6x8xindex>
    memref.store %case, %out[%c3, %i] : memref<6x8xindex>
    memref.store %again, %out[%c4, %i] : memref<6x8xindex>
    %c5 = arith.constant 5 : index
    %narrow = arith.index_cast %i : index to i32
    cf.switch %narrow : i32, [ default: ^last(%c1 : index), 3: ^last(%c2 : index), 4: ^middle ]
  ^middle:
    cf.br ^last(%c3 : index)
  ^last(%picked: index):
    memref.store %picked, %out[%c5, %i] : memref<6x8xindex>
"""
TRIANGLE = """
  func.func @triangle(%n: index) -> index {
    %zero = arith.constant 0 : index
    %one = arith.constant 1 : index
    cf.br ^head(%n, %zero : index, index)
  ^head(%left: index, %sum: index):
    %done = arith.cmpi eq, %left, %zero : index
    cf.cond_br %done, ^exit(%sum : index), ^step
  ^step:
    %less = arith.subi %left, %one : index
    %more = arith.addi %sum, %left : index
    cf.br ^head(%less, %more : index, index)
  ^exit(%result: index):
    func.return %result : index
  }
"""


def test_control_flow_and_calls(run):
    out = np.zeros((6, 8), np.int64)
    assert run(kernel("%out: memref<6x8xindex>", CONTROL, TRIANGLE), (out,), (8,)) == []
    assert out.tolist() == [
        [0, 1, 1, 2, 3, 5, 8, 13],
        [2, 3] * 4,
        [n.bit_length() for n in range(8)],
        [0, 0, 4, 0, 0, 3, 0, 0],
        [sum(range(sum(range(n + 1)) + 1)) for n in range(8)],
        [1, 1, 1, 2, 3, 1, 1, 1],
    ]


ROWS = "memref<?x4xi32, strided<[?, 2], offset: ?>>"
COLUMN = "memref<?xi32, strided<[?], offset: ?>>"
VIEWS = f"""
    %window = memref.subview %a[%first, 1] [%c3, 4] [1, 2] : memref<?x?xi32> to {ROWS}
    %column = memref.subview %window[0, %i] [%c3, 1] [1, 1] : {ROWS} to {COLUMN}
    %length = memref.dim %column, %c0 : {COLUMN}
    %flat = memref.collapse_shape %out [[0, 1]] : memref<4x3xi32> into memref<12xi32>
    %grid = memref.expand_shape %flat [[0, 1]] output_shape [3, 4]
        : memref<12xi32> into memref<3x4xi32>
    scf.for %n = %c0 to %length step %c1 {{
      %value = memref.load %column[%n] : {COLUMN}
      memref.store %value, %grid[%n, %i] : memref<3x4xi32>
    }}
"""


@pytest.mark.parametrize("first", [2, 3])
def test_subviews_of_dynamic_shapes(run, first):
    a, out = np.arange(45, dtype=np.int32).reshape(5, 9), np.zeros((3, 4), np.int32)
    text = kernel("%a: memref<?x?xi32>, %out: memref<4x3xi32>, %first: index", VIEWS)
    found = run(text, (a, 5, 9, out, first), (4,))
    assert [v.line for v in found] == [line_of(text, "memref.load")] * (first == 3)
    assert out[:2].tolist() == a[first : first + 2, 1::2].tolist()


def test_copies_casts_and_strided_arguments(run):
    transposed = "memref<3x2xf32, strided<[1, 3]>>"
    strided = "memref<?x?xf32, strided<[?, ?], offset: ?>>"
    body = f"""
        %t = memref.reinterpret_cast %a to offset: [0], sizes: [3, 2], strides: [1, 3]
            : memref<6xf32> to {transposed}
        %any = memref.cast %t : {transposed} to {strided}
        memref.copy %any, %out : {strided} to {strided}
    """
    a, out = np.arange(6, dtype=np.float32), np.zeros((3, 3), np.float32)
    text = kernel(f"%a: memref<6xf32>, %out: {strided}", body)
    assert run(text, (a, out, 3, 2, 1, 3, 1)) == []
    assert out[:, 1:].tolist() == a.reshape(2, 3).T.tolist()


BUFFERS = {
    "private attribution": ("5", "", "", "private(%b: memref<4xi32, 5>)"),
    "workgroup attribution": (
        "#gpu.address_space<workgroup>",
        "",
        "",
        "workgroup(%b: memref<4xi32, #gpu.address_space<workgroup>>)",
    ),
    "alloca": ("", "%b = memref.alloca() : memref<4xi32>", "", ""),
    "shared alloca": ("3", "%b = memref.alloca() : memref<4xi32, 3>", "", ""),
    "heap": ("", "%b = memref.alloc() : memref<4xi32>", "", ""),
    "global": (
        "",
        "%b = memref.get_global @g : memref<4xi32>",
        'memref.global "private" @g : memref<4xi32> = dense<7>',
        "",
    ),
    "dynamic shared": (
        "3",
        """%bytes = memref.get_global @g : memref<0xi8, 3>
        %b = memref.view %bytes[%c0][] : memref<0xi8, 3> to memref<4xi32, 3>""",
        'memref.global "private" @g : memref<0xi8, 3> {alignment = 16 : i64}',
        "",
    ),
}


@pytest.mark.parametrize("index", [3, 4])
@pytest.mark.parametrize("name", BUFFERS)
def test_each_kind_of_buffer_has_its_own_bounds(run, name, index):
    space, definition, outside, attribution = BUFFERS[name]
    type_ = f"memref<4xi32{', ' * bool(space)}{space}>"
    body = f"""{definition}
        %v = arith.constant 42 : i32
        memref.store %v, %b[%at] : {type_}
        %w = memref.load %b[%c3] : {type_}
        memref.store %w, %out[] : memref<i32>
    """
    text, out = (
        kernel("%out: memref<i32>, %at: index", body, outside, attribution),
        np.zeros(1, "i4"),
    )
    found = run(text, (out, index), shared_mem=16)
    if index == 3:
        assert (found, out[0]) == ([], 42)
    else:
        assert [(v.kind, v.line) for v in found] == [("out-of-bounds", line_of(text, "store %v"))]


@pytest.mark.parametrize("index", [1, 2])
def test_bounds_follow_a_memref_through_a_select(run, index):
    body = """
        %own = memref.alloca(%c2) : memref<?xi32>
        %first = arith.cmpi eq, %i, %c0 : index
        %b = arith.select %first, %a, %own : memref<?xi32>
        %v = arith.constant 9 : i32
        memref.store %v, %b[%at] : memref<?xi32>
    """
    a = np.zeros(3, np.int32)
    found = run(kernel("%a: memref<?xi32>, %at: index", body), (a, 3, index), (2,))
    assert a[index] == 9
    assert [v.thread for v in found] == [(1, 0, 0)] * (index == 2)


def test_use_after_dealloc(run):
    body = """
        %b = memref.alloc(%c4) : memref<?xindex>
        memref.dealloc %b : memref<?xindex>
        memref.store %i, %b[%i] : memref<?xindex>
    """
    assert [v.kind for v in run(kernel("", body), ())] == ["use-after-free"]


def test_atomics_constants_and_warp_numbers(run):
    table = "memref<2xi64, 4>"
    body = f"""
        %weights = memref.get_global @weights : {table}
        %warp = gpu.subgroup_id : index
        %lane = gpu.lane_id
        %warps = gpu.num_subgroups : index
        %weight = memref.load %weights[%warp] : {table}
        %lane64 = arith.index_cast %lane : index to i64
        %warps64 = arith.index_cast %warps : index to i64
        %0 = memref.atomic_rmw addi %weight, %out[%c0] : (i64, memref<3xi64>) -> i64
        %1 = memref.atomic_rmw maxs %lane64, %out[%c1] : (i64, memref<3xi64>) -> i64
        memref.store %warps64, %out[%c2] : memref<3xi64>
    """
    outside = f"memref.global constant @weights : {table} = dense<[1, 100]>"
    out = np.zeros(3, np.int64)
    assert run(kernel("%out: memref<3xi64>", body, outside), (out,), (8, 5)) == []
    assert out.tolist() == [32 + 800, 31, 2]


GENERIC = """
"gpu.module"() <{sym_name = "m"}> ({
  "gpu.func"() <{function_type = (memref<4xindex>) -> (), kernel}> ({
  ^entry(%out: memref<4xindex>, %tile: memref<8xindex, 3>):
    %i = "gpu.thread_id"() <{dimension = #gpu<dim x>}> : () -> index
    memref.store %i, %tile[%i] : memref<8xindex, 3>
    "gpu.barrier"() : () -> ()
    %v = memref.load %tile[%i] : memref<8xindex, 3>
    memref.store %v, %out[%i] : memref<4xindex> loc("model.py":31:4)
    "gpu.return"() : () -> ()
  }) {sym_name = "k", workgroup_attributions = 1 : i64} : () -> ()
}) : () -> ()
"""


def test_generic_syntax_and_explicit_locations(run):
    out = np.zeros(4, np.int64)
    assert [(v.file, v.line) for v in run(GENERIC, (out,), (5,))] == [("model.py", 31)]
    assert out.tolist() == [0, 1, 2, 3]


PEEK = "%v = memref.load %b[%c4] : memref<4xf32> "


@pytest.mark.parametrize(
    ("location", "expected"),
    [
        ("loc(#named)", ("model.py", 7)),
        ("loc(callsite(#place at #other))", ("model.py", 7)),
        ('loc("model.py":8:3 to :9)', ("model.py", 8)),
        ('loc("model.py":8:3 to 9:1)', ("model.py", 8)),
        ('loc("only a name")', None),
        ("loc(fused[unknown])", None),
    ],
)
def test_locations_as_mlir_prints_them(run, location, expected):
    text = kernel("%b: memref<4xf32> loc(#other)", PEEK + location)
    text += """
#place = loc("model.py":7:3)
#other = loc("model.py":1:1)
#named = loc("peek"(#place))
"""
    [found] = run(text, (np.zeros(4, np.float32),))
    assert (Path(found.file).name, found.line) == (expected or ("kernel.mlir", line_of(text, PEEK)))
    assert run(text.replace("memref<4x", "memref<5x"), (np.zeros(5, np.float32),)) == []


def test_a_location_that_names_itself_is_refused():
    with pytest.raises(cucatch.CucatchError, match="undefined symbol alias '#a'"):
        parse_kernels(kernel("%b: memref<4xf32>", PEEK + "loc(#a)") + "\n#a = loc(#a)", "k.mlir")


def test_an_outlined_program_with_its_host_code(run):
    body = """
        %rank = memref.rank %b : memref<1xindex>
        memref.store %rank, %b[%i] : memref<1xindex>
    """
    device = kernel("%b: memref<1xindex>", body).replace("@m", '@m [#nvvm.target<chip = "sm_80">]')
    text = f"""module attributes {{gpu.container_module}} {{
        func.func @main(%n: index) {{
            %b = gpu.alloc () : memref<1xindex>
            gpu.launch_func @m::@k blocks in (%n, %n, %n) threads in (%n, %n, %n)
                args(%b : memref<1xindex>)
            return
        }}
        {device}
    }}"""
    out = np.zeros(1, np.int64)
    assert run(text, (out,)) == [] and out[0] == 1
    assert [v.line for v in run(text, (out,), (2,))] == [line_of(text, "memref.store")]


SCRATCH = """
    %z = memref.alloca(%n) : memref<?xindex>
    memref.store %n, %z[%at] : memref<?xindex>
"""


@pytest.mark.parametrize(
    "turn",
    [
        SCRATCH,
        f"memref.alloca_scope {{ {SCRATCH} }}",
        "func.call @f(%n, %at) : (index, index) -> ()",
    ],
)
def test_a_scope_gives_its_allocas_back(run, turn):
    function = f"func.func @f(%n: index, %at: index) {{ {SCRATCH} return }}" * ("@f" in turn)
    text = kernel(
        "%n: index, %at: index", f"scf.for %j = %c0 to %n step %c1 {{ {turn} }}", function
    )
    assert run(text, (100, 99)) == []
    assert [(v.kind, v.count) for v in run(text, (100, 100))] == [("out-of-bounds", 100)]


@pytest.mark.parametrize(("threads", "kinds"), [(4, []), (5, ["out-of-bounds"])])
def test_a_buffer_of_bytes_is_aligned_for_its_views(run, threads, kinds):
    body = """
        %flag = arith.constant 1 : i8
        memref.store %flag, %odd[%c0] : memref<3xi8, 3>
        %v = memref.view %bytes[%c0][] : memref<32xi8, 3> to memref<4xindex, 3>
        memref.store %i, %v[%i] : memref<4xindex, 3>
    """
    buffers = "workgroup(%odd: memref<3xi8, 3>, %bytes: memref<32xi8, 3>)"
    assert [v.kind for v in run(kernel("", body, "", buffers), (), (threads,))] == kinds
