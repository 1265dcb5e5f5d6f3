"""The benchmark's harness and the coverage count, on the simulator."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from access_coverage import COVERED, count_instructions
from benchmark_compile import INSTRUCTION, many_functions, one_function, repeat, sample_kernels
from benchmarks import tables
from benchmarks.preparing import HARNESS, HERE, Folder, prepare
from benchmarks.timing import Plan, time_kernels
from benchmarks.workloads import WORKLOADS
from harness.ptx_facts import assembled_registers

from cucatch.manifest import Manifest, Site, Status

BENCHMARK = Path(__file__).parents[2] / "tools" / "benchmark.py"


def test_every_benchmark_kernel_has_a_workload():
    files = {path.stem for path in (HERE / "kernels").glob("*.cu")}
    assert files == {name for name in WORKLOADS if not name.startswith("triton_")}
    assert len(WORKLOADS) >= 24


def test_the_benchmark_runs_and_writes_its_table(tmp_path):
    results = tmp_path / "results.json"
    options = "--backend sim --small --rounds 1 --only axpy,linked_list"
    options += " --configs optimised,default,tagged"
    command = [sys.executable, BENCHMARK, *options.split(), "--json", results]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    found = json.loads(results.read_text())
    assert tables.slowdowns(found, "tagged").keys() == {"axpy", "linked_list"}
    assert [kernel["proved"] for kernel in found["kernels"].values()] == [True, False]
    assert found["host_microseconds"]["axpy"]["new shape"] > 0
    assert "**geomean**" in tables.markdown(found)


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [("fma.rn.f32", "fma.rz.f32", "output differs"), ("setp.ge.s32", "setp.gt.s32", "false alarm")],
)
def test_the_benchmark_notices_a_checked_kernel_that_misbehaves(tmp_path, old, new, error):
    folder = Folder(tmp_path)
    for name in ("axpy", HARNESS):
        prepare(folder, name, (), "sim", 80)
    # Loading instruments this altered kernel, which then stands for a wrongly checked one.
    folder.ptx("axpy", "unoptimised").write_text(folder.ptx("axpy").read_text().replace(old, new))
    time_kernels(Plan(folder, "sim", ["unoptimised"], small=True, rounds=1), ["axpy"])
    result = folder.load("axpy", "timed")
    assert error in result["errors"]["unoptimised"]
    assert result["microseconds"].keys() == {"plain"}


def test_coverage_counts_an_instruction_by_its_worst_operand():
    def site(instruction, opcode, status=Status.CHECKED, action="read", **more):
        return Site("f", action, "", opcode, (), status, "why", instruction=instruction, **more)

    sites = (
        site(1, "ld.global.f32", Status.SAFE),
        site(2, "cp.async.bulk", Status.UNCHECKED),
        site(2, "cp.async.bulk"),
        site(3, "ld.local.u8", coarse="frame"),
        site(4, "ld.param.u8", Status.UNCHECKED),
        site(5, "call", Status.UNCHECKED, action="call"),
    )
    counts = count_instructions(Manifest(0, "", (), sites, ()))
    assert counts == {COVERED: 1, "unchecked: why": 1, "coarser bounds: frame": 1}


def test_the_compile_benchmarks_input_is_valid_ptx():
    header, samples = sample_kernels()
    kernels = repeat(samples[:4], 600)
    assert len(kernels) > 4
    assert len(assembled_registers(header + many_functions(kernels))) == len(kernels)
    assert len(assembled_registers(header + one_function(kernels))) == 1
    assert len(INSTRUCTION.findall(one_function(kernels))) >= 600
