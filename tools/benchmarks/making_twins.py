"""The process that benchmark_compile.py measures. It starts as `cucatch run`'s compiler does.

Its argument is a JSON file of PTX modules, and it prints its times as JSON.
"""

import importlib
import json
import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cucatch.run.compiling.workers import collect_seldom
from cucatch.settings import Settings

_KERNEL = re.compile(r"\.entry ([\w$]+)")
_INSTRUCTION = re.compile(r"^[ \t]*[@a-z][^;\n]*;", re.MULTILINE)


def twins_of(text: str) -> Iterator[dict[str, Any]]:
    """The first twin pays for reading the module, and for the plans of kernels that have none."""
    from cucatch.frontends.ptx.slicing import Program
    from cucatch.run.compiling.single_kernel import SingleKernel

    start = time.process_time()
    program = Program([text], "module.ptx")
    for name in dict.fromkeys(_KERNEL.findall(text)):
        for partial in (False, True):
            single = SingleKernel(program, name, Settings())
            if not (kernel := single.kernel).twin:
                break
            single.twin(partial=partial)
            seconds = time.process_time() - start
            count = len(_INSTRUCTION.findall(program.slice(name).modules[0]))
            yield {"kernel": name, "partial": partial, "instructions": count, "seconds": seconds}
            start = time.process_time()
            if not kernel.partial:
                break


def main() -> None:
    collect_seldom()
    importlib.import_module("cucatch.run.compiling.single_kernel")
    start_seconds = time.process_time()
    modules = json.loads(Path(sys.argv[1]).read_text("utf-8"))
    twins = [twin for text in modules for twin in twins_of(text)]
    # The peak that `getrusage` gives may be the parent's.
    status = Path("/proc/self/status").read_text("utf-8")
    megabytes = int(status.partition("VmHWM:")[2].split()[0]) / 1000
    json.dump({"start_seconds": start_seconds, "twins": twins, "megabytes": megabytes}, sys.stdout)


if __name__ == "__main__":
    main()
