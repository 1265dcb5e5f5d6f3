"""Measures twins against their originals: machine instructions, spills and ptxas's CPU time.

    python tools/benchmark_twins.py [--only 'register_tile*'] [--careful]

It needs nvcc, ptxas and nvdisasm, but no GPU. Each kernel is assembled alone, for sm_90. A twin is
the one that `cucatch run` would make if the kernel's proof held, or else its full twin.
"""

from __future__ import annotations

import argparse
import sys

from benchmarks.twin_sizes import Cost, pairs, ptx_of, total
from harness.options import choices

from cucatch.cli.main import guarded

MOST_INSTRUCTIONS, MOST_TIME = 3, 6
MODULES: dict[str, tuple[str, ...]] = {
    "device_sort": ("compiled/cub_radix_sort.cu",),
    "cub_sort": ("kernels/cub_sort.cu",),
    "convolve_2d": ("kernels/convolve_2d.cu",),
    **{f"register_tile {n}": ("twins/register_tile.cu", f"-DTILE={n}") for n in (16, 64, 256, 512)},
    **{
        f"unrolled_wmma {n}": ("twins/unrolled_wmma.cu", f"-DSTEPS={n}")
        for n in (16, 64, 128, 256, 512, 1024, 2048, 4096)
    },
}


def row(name: str, original: Cost, twin: Cost) -> str:
    cells = (
        f"{original.instructions:,}",
        f"{twin.instructions:,} ({twin.instructions / original.instructions:.1f}x)",
        f"{original.seconds:.2f}",
        f"{twin.seconds:.2f} ({twin.seconds / original.seconds:.1f}x)",
        f"{original.spilled:,}",
        f"{twin.spilled:,}",
    )
    return f"| `{name}` | {' | '.join(cells)} |"


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("--only", type=choices(MODULES), default=[*MODULES], help="names or patterns")
    add("--full", action="store_true", help="the twins for launches whose proof fails")
    add("--careful", action="store_true", help="the careful twins")
    add("--repeats", type=int, default=3, help="the least of so many times is taken")
    options = parser.parse_args()
    if options.repeats < 1:
        parser.error("--repeats must be positive")
    print("| Module | Instructions | Twin's | ptxas, s | Twin's | Spilled bytes | Twin's |")
    print("|---|---:|---:|---:|---:|---:|---:|")
    how = {"proofs": not options.full, "careful": options.careful, "repeats": options.repeats}
    for name in options.only:
        originals, twins = zip(*pairs(ptx_of(*MODULES[name]), **how), strict=True)
        print(row(name, total(originals), total(twins)), flush=True)
    print(f"\nTargets: {MOST_INSTRUCTIONS}x the instructions for sorts, and {MOST_TIME}x the time.")
    return 0


if __name__ == "__main__":
    sys.exit(guarded(main, "benchmark_twins"))
