"""Measures what the checks cost, kernel by kernel, beside compute-sanitizer.

    python tools/benchmark.py --json results.json
    python tools/benchmark.py --dir DIR --prepare     # all the compiling, which can share a machine
    python tools/benchmark.py --dir DIR --timed       # then the timing, which should not
    python tools/benchmark.py --report results.json --markdown table.md --plot plot.svg
    python tools/benchmark.py --dump-ptx DIR          # the kernels' plain PTX
    python tools/benchmark.py --backend sim --small   # checks the harness; times mean nothing

It fails if a checked kernel is reported, or if its output differs from the plain kernel's.
"""

from __future__ import annotations

import argparse
import json
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks import tables
from benchmarks.preparing import HARNESS, PLAIN, Folder, compile_kernel, prepare
from benchmarks.tables import PEER
from benchmarks.timing import Plan, time_kernels
from benchmarks.workloads import GROUPS, WORKLOADS
from harness.memory import SETTINGS
from harness.options import choices
from harness.processes import CORES, Failure, each_isolated, execute, isolated

from cucatch import CucatchError
from cucatch.cli.main import guarded
from cucatch.runtime.gpu import GpuDevice

CONFIGURATIONS = [PLAIN, *SETTINGS, PEER]
PREPARE_SECONDS = 600


def describe_device(options: argparse.Namespace) -> tuple[str, int]:
    """Its name, and the compute capability to compile for."""
    if options.backend == "sim":
        return "the simulator", options.capability or 80  # it does not run Hopper's wgmma
    device = GpuDevice()
    name = device.cupy.cuda.runtime.getDeviceProperties(device.ordinal)["name"].decode()
    return name, options.capability or device.architecture


def prepare_all(plan: Plan, options: argparse.Namespace) -> None:
    device, capability = describe_device(options)
    plan.folder.forget("prepared")
    plan.folder.save("device", "facts", {"name": device})
    # The library kernels are last in the list, and take longest.
    jobs = [(name, plan.configurations) for name in reversed(options.only)] + [(HARNESS, ())]
    arguments = [(plan.folder, *job, plan.backend, capability) for job in jobs]
    results = each_isolated(prepare, arguments, workers=options.jobs, timeout=PREPARE_SECONDS)
    for (name, _), result in zip(jobs, results, strict=True):
        if isinstance(result, Failure):
            plan.folder.save(name, "prepared", {"registers": {}, "errors": {PLAIN: result.reason}})


def runnable(plan: Plan, names: list[str]) -> list[str]:
    return [name for name in names if plan.folder.load(name, "prepared").get("registers")]


def time_all(plan: Plan, names: list[str], seconds: float) -> list[str]:
    """Starts again after a kernel that ends the process. Returns notes on what went wrong."""
    notes = []
    for topic in (plan.topic, "host"):
        plan.folder.forget(topic)
    while names:
        result = isolated(time_kernels, plan, names, timeout=seconds)
        if not isinstance(result, Failure):
            break
        begun = [name for name in names if plan.folder.load(name, plan.topic)]
        notes.append(f"The run stopped at {(begun or names)[-1 if begun else 0]}: {result.reason}")
        names = names[len(begun) :] if begun else []
    return notes


def time_peer(plan: Plan, names: list[str], seconds: float) -> list[str]:
    plan.folder.forget(PEER)
    options = ["--under-peer", "--dir", str(plan.folder.path), "--only", ",".join(names)]
    finished = execute([PEER, sys.executable, __file__, *options], seconds)
    if finished.status == 0 and "ERROR SUMMARY: 0 errors" in finished.log:
        return []
    said = [line.strip("= ") for line in finished.log.splitlines() if line.startswith("=====")]
    return [f"{PEER} did not finish cleanly; {finished.trouble()}. It began: {said[1:3]}"]


def gather(plan: Plan, options: argparse.Namespace, notes: list[str]) -> tables.Results:
    folder, kernels = plan.folder, {}
    for name in options.only:
        prepared, timed = folder.load(name, "prepared"), folder.load(name, plan.topic)
        times, launched = timed.get("microseconds", {}), timed.get("launched", {})
        errors = prepared.get("errors", {PLAIN: "it was not prepared"}) | timed.get("errors", {})
        if PEER in options.configs and (peer := folder.load(name, PEER).get("microseconds")):
            times[PEER] = peer[PLAIN]
        if not (errors or times or options.prepare):
            errors = {PLAIN: "it was not timed"}
        counts = prepared.get("registers", {})
        kernels[name] = {
            "group": GROUPS[name],
            "microseconds": times,
            "launched": launched,
            "proved": launched.get("default") == name,
            # Before any launch has chosen among them, the last twin stands for all.
            "registers": {c: n.get(launched.get(c)) or n[max(n)] for c, n in counts.items()},
            "all_registers": counts,
            "errors": errors,
        }
    host: dict[str, Any] = {name: folder.load(name, "host") for name in options.only}
    return {
        "version": tables.RESULTS_VERSION,
        "device": folder.load("device", "facts").get("name"),
        "configurations": options.configs,
        "kernels": kernels,
        "host_microseconds": {name: costs for name, costs in host.items() if costs},
        "notes": notes,
    }


def measure(options: argparse.Namespace, folder: Folder) -> tables.Results:
    folder.path.mkdir(parents=True, exist_ok=True)
    os.environ["CUDA_CACHE_PATH"] = str(folder.path / "driver-cache")
    os.environ["TRITON_CACHE_DIR"] = str(folder.path / "triton-cache")
    checked = [name for name in options.configs if name in SETTINGS]
    plan = Plan(folder, options.backend, checked, options.small, options.rounds)
    notes, start = [], time.monotonic()
    if not options.timed:
        prepare_all(plan, options)
        print(f"Prepared in {time.monotonic() - start:.0f} s.", flush=True)
    if not options.prepare:
        names, start = runnable(plan, options.only), time.monotonic()
        notes += time_all(plan, names, options.timeout)
        print(f"Timed in {time.monotonic() - start:.0f} s.", flush=True)
        if PEER in options.configs and names:
            save(gather(plan, options, notes), options.json)  # in case this run is cut short
            notes += time_peer(plan, names, options.peer_timeout)
    return gather(plan, options, notes)


def save(results: tables.Results, path: Path | None) -> None:
    if path is not None:
        path.write_text(json.dumps(results, indent=1) + "\n", "utf-8")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("--backend", choices=("gpu", "sim"), default="gpu")
    add("--small", action="store_true", help="tiny inputs")
    add("--only", type=choices(WORKLOADS), default=[*WORKLOADS], metavar="KERNEL,...")
    add("--configs", type=choices(CONFIGURATIONS), help=",".join(CONFIGURATIONS))
    add("--rounds", type=int, default=7, help="samples of each kernel in each configuration")
    add("--jobs", type=int, default=CORES, help="processes that compile")
    add("--capability", type=int, help="compile for this one (90 for sm_90), not the device's")
    add("--timeout", type=float, default=300, metavar="SECONDS", help="for the timed phase")
    add("--peer-timeout", type=float, default=60, metavar="SECONDS", help=f"for {PEER}")
    add("--dir", type=Path, help="keeps what is prepared")
    add("--json", type=Path, help="write the results here")
    add("--markdown", type=Path, help="write the table here")
    add("--plot", type=Path, help="write a plot here (.svg or .png)")
    phase = parser.add_mutually_exclusive_group().add_argument
    phase("--prepare", action="store_true", help="only compile, and print register counts")
    phase("--timed", action="store_true", help="only time what --prepare left in --dir")
    phase("--report", type=Path, metavar="JSON", help="run nothing, and use these results")
    phase("--dump-ptx", type=Path, metavar="DIR", help="write the plain PTX, and stop")
    phase("--under-peer", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.timed and not options.dir:
        parser.error("--timed needs --dir")
    has_peer = options.backend == "gpu" and not options.small
    options.configs = [c for c in options.configs or CONFIGURATIONS if has_peer or c != PEER]
    return options


def run(options: argparse.Namespace) -> int:
    if options.dump_ptx:
        options.dump_ptx.mkdir(parents=True, exist_ok=True)
        for name in options.only:
            ptx = compile_kernel(name, options.capability or 90)[0]
            (options.dump_ptx / f"{name}.ptx").write_text(ptx, "utf-8")
        return 0
    if options.under_peer:  # whose launches may wait, so none are queued ahead
        plan = Plan(Folder(options.dir), "gpu", (), False, 1, topic=PEER, queue_ahead=False)
        time_kernels(plan, options.only)
        return 0
    if options.report:
        results = json.loads(options.report.read_text("utf-8"))
        if results.get("version") != tables.RESULTS_VERSION:
            raise CucatchError(f"{options.report} is not from this version of the benchmark")
    else:
        with tempfile.TemporaryDirectory(prefix="cucatch-benchmark-") as scratch:
            results = measure(options, Folder((options.dir or Path(scratch)).resolve()))
        save(results, options.json)
    print(f"Time over the plain kernel's, on {results['device']}; registers in brackets.")
    print(tables.markdown(results, registers=True))
    print(*tables.notes(results), *tables.failures(results), sep="\n")
    if options.markdown:
        options.markdown.write_text(tables.markdown(results) + "\n", "utf-8")
    if options.plot:
        tables.plot(results, options.plot)
    return int(bool(tables.failures(results)))


if __name__ == "__main__":
    sys.exit(guarded(lambda: run(parse_options()), "benchmark"))
