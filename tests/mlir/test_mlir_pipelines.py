"""Kernels just as mlir-opt prints them, in both forms, from the programs in programs/.

`python tools/print_mlir.py` prints them again. Each is launched as its host code launches it.
"""

import math
import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from mlir_helpers import bf16, from_bf16

import cucatch
from cucatch.compiler import instrument_ir
from cucatch.frontends.mlir import parse_kernels

PROGRAMS = Path(__file__).with_name("programs")
FORMS = ("usual", "generic")
SCALARS = {"index": np.int64, "i32": np.int32, "f32": np.float32, "f64": np.float64}
LAUNCH = re.compile(
    r"gpu.launch_func +(\S+) blocks in \((.*?)\) threads in \((.*?)\) +"
    r"(?:dynamic_shared_memory_size (\S+) )?args\((.*)\)"
)


class Case(NamedTuple):
    arguments: list  # of the host function
    expected: dict  # by argument
    cut: int  # the argument that is one element short, to plant an overrun
    culprit: str  # the op that then overruns it
    computed: dict = {}  # noqa: RUF012  # the host's values that are no constants


def numbers(*shape, dtype=np.float32):
    size = math.prod(shape)
    return (np.random.default_rng(size).permutation(size) - size // 3).reshape(shape).astype(dtype)


def zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


def linalg_add():
    a, b = numbers(3, 5), numbers(3, 5)[::-1].copy()
    return Case([a, b, zeros(3, 5)], {2: a + b}, 2, "memref.store", {"%0": 3, "%1": 5})


def linalg_matmul():
    a, b = numbers(5, 7), numbers(7, 6)
    return Case([a, b, numbers(5, 6)], {2: a @ b}, 1, "memref.load")


def linalg_convolution():
    image, window = numbers(9, 11), numbers(3, 3)
    views = np.lib.stride_tricks.sliding_window_view(image, (3, 3))
    return Case([image, window, zeros(7, 9)], {2: (views * window).sum((2, 3))}, 0, "memref.load")


def linalg_gelu():
    x, bias = numbers(3, 5, dtype=float) / 7, numbers(5, dtype=float) / 3
    y = (x + bias) * (np.vectorize(math.erf)((x + bias) / math.sqrt(2)) + 1) / 2
    return Case([x, bias, zeros(3, 5, dtype=float)], {2: y}, 1, "memref.load")


def linalg_tensors():
    a = bf16(numbers(4, 6) / 7)
    return Case([a, zeros(6, 4, dtype=np.uint16)], {1: bf16(from_bf16(a).T ** 2)}, 0, "memref.load")


def linalg_tiles():
    a, b = numbers(10, 6), numbers(6, 12)
    return Case([a, b, zeros(10, 12)], {2: a @ b}, 0, "memref.load")


def linalg_contraction():
    a, b = numbers(5, 2), numbers(2, 3)
    return Case([a, b, zeros(5, 3)], {2: a @ b}, 0, "vector.transfer_read")


def linalg_vectorised():
    a, b = numbers(21), numbers(21)[::-1].copy()
    return Case([a, b, zeros(21)], {2: a * b}, 2, "vector.transfer_write")


def linalg_row_sums():
    a, sums = numbers(3, 8, dtype=np.int32), numbers(3, dtype=np.int32)
    return Case([a, sums], {1: sums + a.sum(1)}, 0, "vector.transfer_read")


def affine_stencil():
    a, b = numbers(6, 7), zeros(6, 7)
    b[1:5, 1:6] = a[:4, 1:6] + a[2:, 2:]
    return Case([a, zeros(6, 7)], {1: b}, 0, "memref.load")


def affine_matvec():
    a, x = numbers(5, 4), numbers(4)
    return Case([a, x, zeros(5), 4], {2: a @ x[::-1]}, 1, "affine.load", {"%0": 5})


def affine_tiles():
    a = numbers(3, 4, dtype=np.int32)
    b = [a[i // 4, (i - 7) % 4] if i % 2 == 0 else max(-(-i // 3), 2) for i in range(1, 11)]
    return Case([a, zeros(11, dtype=np.int32)], {1: [0, *b]}, 1, "affine.store")


def affine_vectorised():
    a, computed = numbers(3, 10), {"%0": [np.float32(3)] * 4, "%1": 3, "%3": 3}
    return Case([a, zeros(3, 10)], {1: 3 * a}, 1, "vector.transfer_write", computed)


def scf_histogram():
    bins, values = np.arange(20, dtype=np.int32) * 7 % 4, numbers(20) - 20
    peaks = [values[bins == bin].max() for bin in range(4)]
    return Case([bins, values, zeros(4) - 99], {2: peaks}, 2, "memref.atomic_rmw")


def scf_warp_sums():
    a, outputs = numbers(64, dtype=np.int32), [zeros(n, dtype=np.int32) for n in (2, 64)]
    return Case([a, *outputs], {1: a.reshape(2, 32).sum(1), 2: [a.max()] * 64}, 1, "memref.store")


def scf_dynamic_shared():
    a = numbers(8)
    return Case([a, zeros(8)], {1: a[::-1] + a * a}, 1, "memref.store")


def scf_strided_metadata():
    a = numbers(4, 6, dtype=np.float16)
    return Case([a, zeros(4, 3, dtype=np.float16)], {1: a[:, 1::2]}, 0, "memref.load")


def vector_axpy():
    x, y = numbers(16), numbers(16)[::-1].copy()
    return Case([3.0, x, y], {2: 3 * x + y}, 1, "vector.load")


def vector_masked():
    table, at = numbers(6), np.arange(10, dtype=np.int32) * 5 % 6
    return Case([table, at, zeros(10)], {2: np.arctan(table[at])}, 0, "vector.gather")


def vector_flattened():
    a = numbers(4, 3)
    return Case([a, zeros(12)], {1: a.ravel()}, 0, "vector.load")


def vector_columns():
    a = numbers(10, 3)
    return Case([a, zeros(3)], {1: np.linalg.norm(a, axis=0)}, 0, "vector.transfer_read")


NAMES = sorted(path.stem for path in PROGRAMS.glob("*_*.mlir"))


def passed(value, type_, is_cut):
    """The kernel's arguments for one of the host's values."""
    if not type_.startswith("memref"):
        return value if type_.startswith("vector") else [SCALARS[type_](value)]
    shape = re.match(r"memref<((?:[\d?]+x)*)", type_)[1].split("x")
    sizes = [size for size, spelled in zip(value.shape, shape, strict=False) if spelled == "?"]
    if "strided" in type_:
        sizes += [0, *(stride // value.itemsize for stride in value.strides)]
    return [value.ravel()[:-1] if is_cut else value, *map(np.int64, sizes)]


def run_host(backend, name, form, case, cut=None):
    """The last kernel's violations, and those of the ones before it."""
    host = (PROGRAMS / "usual" / f"{name}.mlir").read_text().partition("gpu.module")[0]
    values = {key: float(text) for key, text in re.findall(r"(%\S+) = arith.constant (\S+)", host)}
    values |= {f"%arg{n}": value for n, value in enumerate(case.arguments)} | case.computed
    with cucatch.Sanitizer(backend=backend) as sanitizer:
        module = sanitizer.load(PROGRAMS / form / f"{name}.mlir")
        for kernel, grid, block, shared, listed in LAUNCH.findall(host):
            arguments = [
                item
                for key, type_ in re.findall(r"(%\S+) : (.*?)(?=, %|$)", listed)
                for item in passed(values[key], type_, key == f"%arg{cut}")
            ]
            sizes = [tuple(int(values[key]) for key in keys.split(", ")) for keys in (grid, block)]
            module.get_function(kernel)(*sizes, arguments, int(values.get(shared, 0)))
        return sanitizer.violations()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", NAMES)
def test_it_gives_numpys_result(backend, name, form):
    case = globals()[name]()
    assert run_host(backend, name, form, case) == []
    for index, expected in case.expected.items():
        found = case.arguments[index]
        np.testing.assert_allclose(found, expected, rtol=1e-6 if found.itemsize < 8 else 1e-12)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", NAMES)
def test_an_overrun_is_reported_at_its_line(backend, name, form):
    case = globals()[name]()
    [violation] = run_host(backend, name, form, case, case.cut)
    path, array = PROGRAMS / form / f"{name}.mlir", case.arguments[case.cut]
    assert (violation.kind, Path(violation.file)) == ("out-of-bounds", path)
    assert case.culprit in path.read_text().splitlines()[violation.line - 1]
    assert violation.offset == violation.allocation.size == array.nbytes - array.itemsize


@pytest.mark.skipif(not shutil.which("ptxas"), reason="needs ptxas")
@pytest.mark.parametrize("name", [*(f"usual/{name}" for name in NAMES), "leftovers", "vocabulary"])
def test_ptxas_takes_the_checked_code(name, tmp_path):
    text = (PROGRAMS / f"{name}.mlir").read_text()
    (tmp_path / "k.ptx").write_text(instrument_ir(parse_kernels(text, "k.mlir")).ptx)
    subprocess.run(["ptxas", "-O0", "k.ptx"], cwd=tmp_path, check=True)
