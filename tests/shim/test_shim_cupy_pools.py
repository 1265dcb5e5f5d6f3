"""CuPy's real pools under the shim: each bug is reported, and its clean version is quiet."""

import importlib.util
import json
import sys

import pytest
from shim_harness import HERE

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("cupy"), reason="needs CuPy")

OVERRUN, DEAD = ("out-of-bounds", "400-byte"), ("use-after-free", "400-byte CuPy array")
SCENARIOS = {
    **dict.fromkeys(["default_pool", "managed_pool", "async_pool", "single_device_pool"], OVERRUN),
    **dict.fromkeys(["pool_within_a_pool", "other_thread", "custom_allocator"], OVERRUN),
    **dict.fromkeys(["hook_that_fills_whole_blocks", "hook_that_takes_the_freed_block"], OVERRUN),
    **dict.fromkeys(["dead_array", "dead_async_block", "reused_block", "explicit_free"], DEAD),
    **dict.fromkeys(["lent_by_the_shim", "lent_on_another_stream"], OVERRUN),
    **dict.fromkeys(["dead_block_of_the_shims", "explicit_free_of_the_shims"], DEAD),
    "block_that_another_stream_uses": (*DEAD, "wait_event()"),
    "block_of_the_shims_that_another_stream_uses": (*DEAD, "wait_event()"),
    "allocation_beside_launches": OVERRUN,
    "free_under_a_hook": ("use-after-free", "512-byte CuPy array"),
    "into_a_neighbour": ("out-of-bounds", "512-byte CuPy array"),
    "pointer_just_past_a_full_block": ("out-of-bounds", "512-byte CuPy array"),
    **dict.fromkeys(["allocator_that_keeps_its_pointer", "pointer_with_a_finalizer"], OVERRUN),
    "arrays_that_share_a_kept_pointer": OVERRUN,
}


@pytest.fixture(scope="module")
def reports(runner_for, backend):
    run = runner_for(backend).run(sys.executable, HERE / "cupy_pool_scenarios.py", *SCENARIOS)
    assert run.summary["program_status"] == 0 and "Exception ignored" not in run.stderr, str(run)
    return json.loads(run.stdout)


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(reports, name):
    clean, with_bug = reports[name]
    assert clean == []
    [report] = with_bug
    for words in SCENARIOS[name]:
        assert words in report.replace(",", "")


def test_report_names_the_lines_that_made_and_dropped_the_array(reports):
    [report] = reports["dead_array"][1]
    assert 'array = cupy.empty(100, "i4")' in report and "del view" in report


def test_report_names_the_lines_of_a_block_that_the_shim_lent(reports):
    [report] = reports["dead_block_of_the_shims"][1]
    assert "block = pool.malloc(400)" in report and "del block" in report


def test_hooks_find_the_run_after_the_environment_is_cleared(stand_in):
    code = """
os.environ.clear()
import cupy
from cucatch.run import client
print(client.active())
"""
    done = stand_in.python(code)
    assert done.stdout == "True\n", str(done)
