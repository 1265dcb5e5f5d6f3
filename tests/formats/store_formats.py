"""Adds a file to stored/, for a format that has changed. Its suffix says which."""

import contextlib
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

import cucatch
from cucatch.cli import opt
from cucatch.runtime import report_json
from cucatch.runtime.details import Kind, Reuse

STORED = Path(__file__).resolve().with_name("stored")


def store_ir(path):
    opt.main(["kernels.cu", "--prove-launches", "--hoist-checks", "-o", str(path)])


def store_report(path):
    with cucatch.Sanitizer(backend="sim") as sanitizer:
        out = sanitizer.malloc(400, name="out")
        sanitizer.load("kernels.cu").get_function("fill")((1,), (32,), (np.uint64(out), 101))
        [found] = sanitizer.violations()
    found = replace(found, host_stack=found.host_stack[:1])
    if "reuse" in path.name:  # only `cucatch run` finds races
        reuse = Reuse("the default stream", "fill", found.host_stack, found.allocation)
        found = replace(found, kind=Kind.USE_AFTER_FREE, stream="stream 0x10", reuse=reuse)
    text = report_json.to_json([found], {"checked": 1})
    path.write_text(text.replace(f"{STORED}/", "").replace(f"{STORED.parent}/", ""))


WRITERS = {".mlir": store_ir, ".json": store_report}

if __name__ == "__main__":
    with contextlib.chdir(STORED):
        paths = list(map(Path, sys.argv[1:]))
        if not paths or any(path.exists() or path.suffix not in WRITERS for path in paths):
            sys.exit(f"name new files that end in {' or '.join(WRITERS)}")
        for path in paths:
            WRITERS[path.suffix](path)
