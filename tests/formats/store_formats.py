"""Writes a file of stored/ again. Do that only after raising its format's version."""

import contextlib
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

import cucatch
from cucatch.cli import opt
from cucatch.compiler import instrument
from cucatch.frontends.cuda import compile_source
from cucatch.integrations.plans import attach_plans
from cucatch.runtime import report_json

STORED = Path(__file__).resolve().with_name("stored")


def store_checked(path):
    source = Path("kernels.cu").read_text()
    checked = instrument(compile_source(source, "kernels.cu"), "kernels.ptx")
    names = {"fill": ["out", "n"]}
    path.write_text(attach_plans(checked, argument_names=names, sources={"kernels.cu": source}))


def store_ir(path):
    opt.main(["kernels.cu", "--prove-launches", "--hoist-checks", "-o", str(path)])


def store_report(path):
    with cucatch.Sanitizer(backend="sim") as sanitizer:
        out = sanitizer.malloc(400, name="out")
        sanitizer.load("kernels.cu").get_function("fill")((1,), (32,), (np.uint64(out), 101))
        [found] = sanitizer.violations()
    text = report_json.to_json([replace(found, host_stack=found.host_stack[:1])], {"checked": 1})
    path.write_text(text.replace(f"{STORED}/", "").replace(f"{STORED.parent}/", ""))


WRITERS = {"checked.ptx": store_checked, "hoisted.mlir": store_ir, "report.json": store_report}

if __name__ == "__main__":
    if not sys.argv[1:] or not set(sys.argv[1:]) <= set(WRITERS):
        sys.exit(f"name the files to write, among: {', '.join(WRITERS)}")
    with contextlib.chdir(STORED):
        for name in sys.argv[1:]:
            WRITERS[name](Path(name))
