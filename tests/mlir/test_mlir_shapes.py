"""Each index is held to its own dimension, and each view to its own extent and to its source's."""

import itertools
import random

import numpy as np
import pytest
from mlir_helpers import kernel, line_of

import cucatch
from cucatch.compiler import instrument_ir
from cucatch.frontends.mlir import parse_kernels
from cucatch.manifest import Status

SETTINGS = [{}, {"prove": False}, {"optimize": False}, {"metadata": "tagged"}]
TILE = "memref<2x2xi32, strided<[4, 1], offset: ?>>"
BYTES = "memref<?xi8, 3>"


def elements(violations):
    return [(v.element.name, v.element.indices, v.element.shape) for v in violations]


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_a_column_beyond_its_row_is_reported_and_dropped(backend, settings):
    text = kernel("%a: memref<4x4xi32>, %v: i32", "memref.store %v, %a[%c0, %i] : memref<4x4xi32>")
    a = np.zeros((4, 4), np.int32)
    with cucatch.Sanitizer(backend=backend, **settings) as sanitizer:
        store = sanitizer.load(code=text).get_function("k")
        store((1,), (4,), (a, np.int32(1)))
        assert (sanitizer.violations(), sanitizer.statistics.proved) == ([], not settings)
        store((1,), (5,), (a, np.int32(2)))
        [found] = sanitizer.violations()
    assert a.ravel().tolist() == [2] * 4 + [0] * 12
    assert elements([found]) == [("a", (0, 4), (4, 4))]
    assert (found.line, found.offset, found.size) == (line_of(text, "memref.store"), 16, 4)
    assert found.allocation.size == 64 and "a[0, 4] of 4 x 4" in str(found)


@pytest.mark.parametrize(
    ("corner", "at", "expected"),
    [
        (2, 1, []),
        (0, 2, [("tile", (0, 2), (2, 2))]),
        (1, -1, [("tile", (0, -1), (2, 2))]),
        (3, 0, []),  # a window may stick out where it is not used
        (3, 1, [("a", (1, 4), (4, 4))]),
        (3, 2, [("tile", (0, 2), (2, 2))]),
    ],
)
def test_a_subview_and_its_source(run, corner, at, expected):
    body = f"""
        %tile = memref.subview %a[1, %corner] [2, 2] [1, 1] : memref<4x4xi32> to {TILE}
        %v = memref.load %tile[%c0, %at] : {TILE}
    """
    text = kernel("%a: memref<4x4xi32>, %corner: index, %at: index", body)
    assert elements(run(text, (np.zeros(16, np.int32), corner, at))) == expected


@pytest.mark.parametrize(
    ("threads", "room", "expected"),
    [(4, 32, []), (5, 64, ["first", "second"]), (4, 30, ["bytes"])],
)
def test_views_that_are_carved_from_dynamic_shared_memory(run, threads, room, expected):
    body = f"""
        %v = arith.index_cast %i : index to i32
        %c16 = arith.constant 16 : index
        %bytes = gpu.dynamic_shared_memory : {BYTES}
        %first = memref.view %bytes[%c0][] : {BYTES} to memref<4xi32, 3>
        %second = memref.view %bytes[%c16][] : {BYTES} to memref<4xi32, 3>
        memref.store %v, %first[%i] : memref<4xi32, 3>
        memref.store %v, %second[%i] : memref<4xi32, 3>
    """
    found = run(kernel("", body), (), (threads,), shared_mem=room)
    assert [v.element.name for v in found] == expected


@pytest.mark.parametrize(("row", "expected"), [(2, []), (3, [("a", (4, 1), (4, 4))])])
def test_reshapes_of_a_subview_keep_to_its_source(run, row, expected):
    rows, flat = (
        "memref<2x4xi32, strided<[4, 1], offset: ?>>",
        "memref<8xi32, strided<[1], offset: ?>>",
    )
    pairs = "memref<4x2xi32, strided<[2, 1], offset: ?>>"
    body = f"""
        %rows = memref.subview %a[%row, 0] [2, 4] [1, 1] : memref<4x4xi32> to {rows}
        %flat = memref.collapse_shape %rows [[0, 1]] : {rows} into {flat}
        %pairs = memref.expand_shape %flat [[0, 1]] output_shape [4, 2] : {flat} into {pairs}
        %v = memref.load %pairs[%c2, %c1] : {pairs}
    """
    text = kernel("%a: memref<4x4xi32>, %row: index", body)
    assert elements(run(text, (np.zeros(32, np.int32), row))) == expected


@pytest.mark.parametrize(("start", "expected"), [(2, []), (3, [("a", (0, 6), (2, 6))])])
def test_a_vector_must_not_run_into_the_next_row(run, start, expected):
    body = "%v = vector.load %a[%c0, %start] : memref<2x?xf32>, vector<4xf32>"
    text = kernel("%a: memref<2x?xf32>, %start: index", body)
    assert elements(run(text, (np.zeros(12, np.float32), 6, start))) == expected


@pytest.mark.parametrize(
    ("basis", "start", "expected"),
    [("6", 4, []), ("6", 9, [("a", (2, 0), (2, 6))]), ("5", 4, [("a", (0, 6), (2, 6))])],
)
def test_a_vector_at_a_flat_index_may_span_rows(run, basis, start, expected):
    body = f"""
        %at:2 = affine.delinearize_index %start into ({basis}) : index, index
        %v = vector.load %a[%at#0, %at#1] : memref<2x6xf32>, vector<4xf32>
    """
    text = kernel("%a: memref<2x6xf32>, %start: index", body)
    assert elements(run(text, (np.zeros(24, np.float32), start))) == expected


@pytest.mark.parametrize(
    ("offset", "expected"),
    [(-4, []), (3, []), (4, [("a", (2, 0), (2, 4))]), (-5, [("a", (-1, 3), (2, 4))])],
)
def test_a_gather_may_reach_any_row_but_no_further(run, offset, expected):
    types = "memref<2x?xi32>, vector<1xindex>, vector<1xi1>, vector<1xi32> into vector<1xi32>"
    body = f"""
        %all = arith.constant dense<true> : vector<1xi1>
        %rest = arith.constant dense<0> : vector<1xi32>
        %v = vector.gather %a[%c1, %c0][%offset], %all, %rest : {types}
    """
    text = kernel("%a: memref<2x?xi32>, %offset: vector<1xindex>", body)
    assert elements(run(text, (np.zeros(16, np.int32), 4, offset))) == expected


@pytest.mark.parametrize(("corner", "expected"), [(2, []), (3, [("a", (1, 4), (4, 4))])])
def test_a_view_that_a_function_returns_keeps_to_its_source(run, corner, expected):
    helper = f"""func.func @cut(%a: memref<4x4xi32>, %corner: index) -> {TILE} {{
        %tile = memref.subview %a[1, %corner] [2, 2] [1, 1] : memref<4x4xi32> to {TILE}
        return %tile : {TILE}
    }}"""
    body = f"""
        %tile = func.call @cut(%whole, %corner) : (memref<4x4xi32>, index) -> {TILE}
        %v = memref.load %tile[%c0, %c1] : {TILE}
    """
    text = kernel("%whole: memref<4x4xi32>, %corner: index", body, helper)
    assert elements(run(text, (np.zeros(16, np.int32), corner))) == expected


@pytest.mark.parametrize(("start", "expected"), [(4, []), (5, [("first", (6,), (6,))])])
def test_a_carved_view_still_bounds_what_is_rebuilt_from_its_metadata(run, start, expected):
    carved, part = "memref<2x3xi32, 3>", "memref<2xi32, strided<[1], offset: ?>, 3>"
    body = f"""
        %bytes = gpu.dynamic_shared_memory : {BYTES}
        %c8 = arith.constant 8 : index
        %first = memref.view %bytes[%c8][] : {BYTES} to {carved}
        %m:6 = memref.extract_strided_metadata %first
            : {carved} -> memref<i32, 3>, index, index, index, index, index
        %part = memref.reinterpret_cast %m#0 to offset: [%start], sizes: [2], strides: [1]
            : memref<i32, 3> to {part}
        %v = memref.load %part[%c1] : {part}
    """
    assert elements(run(kernel("%start: index", body), (start,), shared_mem=64)) == expected


@pytest.mark.parametrize(("rows", "expected"), [(1, []), (0, [("part", (0, 1), (0, 4))])])
def test_an_empty_dimension_has_no_elements(run, rows, expected):
    part = f"memref<{rows}x4xi32, strided<[4, 1]>>"
    body = f"""
        %part = memref.subview %a[0, 0] [{rows}, 4] [1, 1] : memref<4x4xi32> to {part}
        %v = memref.load %part[%c0, %c1] : {part}
    """
    found = run(kernel("%a: memref<4x4xi32>", body), (np.zeros(16, np.int32),))
    assert elements(found) == expected


def test_a_loop_over_a_dynamic_shape_is_proved_or_guarded():
    body = """
        %n = memref.dim %a, %c1 : memref<?x?xindex>
        scf.for %j = %c0 to %limit step %c1 { memref.store %n, %a[%i, %j] : memref<?x?xindex> }
    """
    text = kernel("%a: memref<?x?xindex>, %limit: index", body)
    for proves, status in ((True, Status.LAUNCH), (False, Status.GUARDED)):
        settings = cucatch.settings.Settings(prove=proves)
        sites = instrument_ir(parse_kernels(text, "k.mlir"), settings).manifest.sites
        assert [site.status for site in sites] == [status]


@pytest.mark.parametrize("seed", range(12))
def test_guards_and_proofs_report_just_the_indices_that_are_outside(seed):
    """The buffer has room to spare, so only the shapes can tell."""
    choose = random.Random(seed).choice
    forms = ["d0 + d1", "d0 * 2 - d1 + 3", "d1 + s0", "d0 * s0", "(d1 + d0) floordiv 3", "d1 mod 3"]
    forms += ["d0 ceildiv 2 + s0", "4 - d1"]
    accesses = [(choose(forms), choose(forms)) for _ in range(choose([1, 2]))]
    view = "memref<?x?xindex, strided<[?, 1], offset: ?>>"
    body = f"%w = memref.subview %a[1, %s] [%n, %n] [1, 1] : memref<?x?xindex> to {view}\n"
    body += "scf.for %j = %c0 to %trips step %c1 {\n"
    for number, pair in enumerate(accesses):
        for axis, form in zip("rc", pair, strict=True):
            mapping = f"affine_map<(d0, d1)[s0] -> ({form})>"
            body += f"%{axis}{number}0 = affine.apply {mapping}(%i, %j)[%s]\n"
        body += f"memref.store %j, %w[%r{number}0, %c{number}0] : {view}\n"
    text = kernel("%a: memref<?x?xindex>, %n: index, %s: index, %trips: index", body + "}")

    def value(form, d0, d1, s0):
        form = form.replace("d0 ceildiv 2", "(d0 + 1) // 2").replace("floordiv", "//")
        return eval(form.replace("mod", "%"), {"d0": d0, "d1": d1, "s0": s0})

    launches = [
        [choose(c) for c in ((6, 8, 12), (5, 7, 11), (-1, 0, 1, 2), (0, 1, 3, 4), (1, 2, 3))]
        for _ in range(12)
    ]
    for settings in SETTINGS[:3]:
        with cucatch.Sanitizer(backend="sim", **settings) as sanitizer:
            function = sanitizer.load(code=text).get_function("k")
            for size, n, s, trips, threads in launches:
                sizes = map(np.int64, (size, size, n, s, trips))
                function((1,), (threads,), (np.zeros(400, np.int64), *sizes))
                outside = 0
                for pair, i, j in itertools.product(accesses, range(threads), range(trips)):
                    r, c = (value(form, i, j, s) for form in pair)
                    outside += not (
                        0 <= r < min(n, size - 1) and max(0, -s) <= c < min(n, size - s)
                    )
                assert sum(v.count for v in sanitizer.violations()) == outside


def test_a_launch_must_have_the_known_sizes(run):
    known = "known_block_size = array<i32: 4, 2, 1>, known_grid_size = array<i32: 3, 1, 1>"
    text = kernel("", "").replace(" kernel {", f" kernel attributes {{{known}}} {{")
    assert run(text, (), (4, 2), (3,)) == []
    with pytest.raises(cucatch.CucatchError, match=r"known_block_size \(4, 2, 1\).*\(8, 1, 1\)"):
        run(text, (), (8,), (3,))
    with pytest.raises(cucatch.CucatchError, match=r"known_grid_size \(3, 1, 1\).*\(4, 1, 1\)"):
        run(text, (), (4, 2), (4,))
