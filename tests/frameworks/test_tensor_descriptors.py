"""Triton's tensor descriptors: a bug is reported at its line, and its clean version is quiet."""

import importlib.util
import re
from pathlib import Path

import pytest
from checked_programs import Program, shared_cache, this_gpu

PROGRAM = Path(__file__).parent / "programs" / "descriptor_bugs.py"
OUT_OF_BOUNDS = "out-of-bounds"
CASES = {
    "host_descriptor": (OUT_OF_BOUNDS, "read"),
    "freed_tensor": ("use-after-free", "read"),
    "rounds_up_row": (OUT_OF_BOUNDS, "write"),
    "reduction": (OUT_OF_BOUNDS, "atomic"),
    "device_descriptor": (OUT_OF_BOUNDS, "write"),
    "ragged": (OUT_OF_BOUNDS, "read"),
    "matmul": (OUT_OF_BOUNDS, "read"),
}


@pytest.mark.gpu
def test_bugs_are_reported_at_their_lines(tmp_path, tmp_path_factory):
    if importlib.util.find_spec("torch") is None or int(this_gpu()) < 90:
        pytest.skip("needs PyTorch, and sm_90 or later")
    cache = shared_cache(tmp_path_factory)
    running = [Program([PROGRAM, v, *CASES], tmp_path / v, cache) for v in ("bug", "clean")]
    bug, clean = (program.finish() for program in running)
    print(bug)
    clean.assert_clean()
    assert not clean.summary["unchecked_accesses"] and "tensor map" not in clean.log, str(clean)
    assert "finished matmul" in bug.log
    found = set()
    for violation in bug.violations:
        what = (violation.kind.value, violation.action)
        # Triton's line info names its own `load_ragged`, and not the line that calls it.
        is_ragged = violation.kernel == "copy_batch" and violation.file.endswith("ragged_tma.py")
        marked = ["ragged"] if is_ragged else re.findall(r"BUG (\w+)", violation.source)
        named = {case for case in marked if CASES[case] == what}
        assert named, f"a report at an innocent line:\n{violation}"
        found |= named
    assert found == set(CASES)
