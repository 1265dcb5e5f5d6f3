"""cucatch inside other people's xDSL pipelines."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from cucatch.cli.opt_arguments import ALL_PASSES
from cucatch.compiler import to_ptx
from cucatch.dialects import cucatch
from cucatch.manifest import Status
from cucatch.plugin import UNIVERSE

ROOT = Path(__file__).parents[2]


def test_every_pass_is_registered_under_its_own_name():
    registered = {name: load() for name, load in UNIVERSE.all_passes.items()}
    assert registered == {item.name: item for item in ALL_PASSES}
    assert all(name.startswith("cucatch-") for name in registered)


def modules_after(code):
    command = [sys.executable, "-c", f"import sys; {code}; print(*sys.modules)"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()


def test_the_passes_load_without_cupy_or_the_runtime():
    loaded = modules_after(
        "from cucatch.plugin import UNIVERSE; early = 'cucatch.dialects.ptx' in sys.modules;"
        "[load() for load in UNIVERSE.all_passes.values()]; import cucatch.compiler;"
        "assert not early"
    )
    assert "cucatch.transforms.base_analysis" in loaded
    assert not [name for name in loaded if name.startswith(("cupy", "cucatch.runtime", "cuda"))]


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(str(ROOT / "examples" / "own_dialect.py"))


def test_another_dialect_gets_merged_and_hoisted_checks(example):
    module = example["add_checks"]()
    twin = module.body.block.last_op
    checks = [op for op in twin.walk() if isinstance(op, cucatch.AccessOp)]
    hot = [op for op in checks if not op.info.data.cold]
    users = [op.result.first_use.operation.name for op in hot]
    assert sorted(users) == ["array.load", "array.load", "array.store"]
    assert {op.info.data.status for op in hot} == {Status.GUARDED}
    names = [op.name for op in twin.walk()]
    assert names.count("cucatch.in_bounds") == names.count("cucatch.extent") == 1


def test_another_dialects_overflow_is_reported_at_its_line(example):
    module = example["add_checks"]()
    example["lower_arrays"](module)
    checked = to_ptx(module)
    out, violations = example["fill"](checked, 8)
    assert (out.tolist(), violations) == ([7] * 8, [])
    [violation] = example["fill"](checked, 9)[1]
    assert (violation.kind, violation.file) == ("out-of-bounds", "fill.mlir")
    assert "array.store" in example["KERNEL"].split("\n")[violation.line - 1]
