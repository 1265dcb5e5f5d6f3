"""Says what share of the memory instructions in a folder of PTX cucatch checks, and why not more.

    python tools/access_coverage.py DIR

It also has ptxas assemble each checked file, and each file parsed and printed with no passes, whose
register count must stay near the original's. It needs no GPU.
"""

from __future__ import annotations

import argparse
import sys
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from harness.processes import CORES, Failure, each_isolated
from harness.ptx_facts import (
    assembled_registers,
    is_relocatable,
    memory_instructions,
    moves_a_parameter,
)

from cucatch.cli.main import guarded
from cucatch.frontends.ptx.outline import read_listing
from cucatch.lowering.registers import limit_registers
from cucatch.manifest import Manifest, Status
from cucatch.settings import Settings
from cucatch.textio import printable

LEAST_COVERED = 0.97
MOST_REGISTER_DRIFT = 0.05
COVERED = ""


@dataclass
class Measurement:
    reasons: Counter[str] = field(default_factory=Counter)  # instructions, by why not covered
    registers: int = 0
    reprinted_registers: int = 0


def count_instructions(manifest: Manifest) -> Counter[str]:
    """An instruction is covered only if each of its operands has its own object's bounds."""
    reasons: dict[tuple[str, int], str] = {}
    for site in manifest.sites:
        if not site.is_access or moves_a_parameter(site.opcode):
            continue
        reason = f"coarser bounds: {site.coarse}" if site.coarse else COVERED
        reason = f"unchecked: {site.reason}" if site.status == Status.UNCHECKED else reason
        key = (site.function, site.instruction)
        reasons[key] = reasons.get(key) or reason
    return Counter(reasons.values())


def measure(path: Path, assemble: bool) -> Measurement:
    from cucatch.compiler import instrument, reprint

    text = path.read_text("utf-8")
    checked = instrument(text, str(path), Settings(relocatable=is_relocatable(text)))
    result = Measurement(count_instructions(checked.manifest))
    # Counted apart from the compiler, so that an instruction that it overlooks still shows.
    in_text = Counter(
        i.opcode for each in memory_instructions(text, str(path)).values() for i in each
    )
    sites = checked.manifest.sites
    known = {(s.function, s.instruction): s.opcode for s in sites if s.is_access}
    for opcode, count in (in_text - Counter(known.values())).items():
        result.reasons[f"not treated as an access: {opcode.partition('.')[0]}"] += count
    if assemble:
        used = assembled_registers(text)
        # Relocatable code is capped as a whole, by `cucatch nvcc`, and not twin by twin.
        caps = {} if is_relocatable(text) else used
        listing = read_listing(checked.ptx, str(path))
        assembled_registers(limit_registers(listing, checked.manifest, caps).text)
        reprinted = assembled_registers(reprint(text, str(path)))
        result.registers, result.reprinted_registers = sum(used.values()), sum(reprinted.values())
    return result


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--no-ptxas", action="store_true", help="only count")
    parser.add_argument("--jobs", type=int, default=CORES)
    options = parser.parse_args()
    paths = sorted(options.folder.glob("*.ptx"))
    if not paths:
        parser.error(f"{options.folder} holds no .ptx file")
    jobs = [(path, not options.no_ptxas) for path in paths]
    total, failed = Measurement(), 0
    results = each_isolated(measure, jobs, workers=options.jobs, timeout=900)
    for path, result in zip(paths, results, strict=True):
        if isinstance(result, Failure):
            print(printable(f"FAILED {path.name}: {result.reason}"), flush=True)
            failed += 1
            continue
        covered = f"{result.reasons[COVERED]:5} of {result.reasons.total():5} covered"
        registers = f", {result.registers} registers, {result.reprinted_registers} reprinted"
        print(printable(f"{path.name:36}{covered}{registers * bool(result.registers)}"), flush=True)
        total.reasons += result.reasons
        total.registers += result.registers
        total.reprinted_registers += result.reprinted_registers
    print(f"\n{len(paths) - failed} of {len(paths)} files went through.")
    return int(not summarise(total) or bool(failed))


def summarise(total: Measurement) -> bool:
    """Whether the targets hold."""
    count = total.reasons.total()
    share = total.reasons[COVERED] / count if count else 1
    print(f"{share:.1%} of {count} memory instructions are checked or proved by their own object.")
    for reason, instructions in total.reasons.most_common():
        if reason != COVERED:
            print(f"{instructions:7}  {reason}")
    drift = total.reprinted_registers / total.registers - 1 if total.registers else 0
    if total.registers:
        print(f"Parsing and printing changes the {total.registers} registers by {drift:+.1%}.")
    return share >= LEAST_COVERED and abs(drift) <= MOST_REGISTER_DRIFT


if __name__ == "__main__":
    sys.exit(guarded(main, "access_coverage"))
