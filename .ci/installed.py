"""The main job, done by an installed cucatch that has no extras. Its argument is the checkout."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

import cucatch

KERNEL = """
.version 8.0
.target sm_75
.address_size 64
.visible .entry fill(.param .u64 values) {
    .reg .b32 %r<2>;
    .reg .b64 %rd<5>;
    ld.param.u64 %rd1, [values];
    cvta.to.global.u64 %rd2, %rd1;
    mov.u32 %r1, %tid.x;
    mul.wide.u32 %rd3, %r1, 4;
    add.s64 %rd4, %rd2, %rd3;
    st.global.u32 [%rd4], %r1;
    ret;
}
"""


def output_of(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def files_in(package):
    files = (path for path in package.rglob("[!.]*") if path.is_file())
    return {path.relative_to(package) for path in files if "__pycache__" not in path.parts}


checkout, installed = Path(sys.argv[1], "cucatch"), Path(cucatch.__file__).parent
assert installed != checkout
missing = files_in(checkout) - files_in(installed)
assert not missing, f"not installed: {sorted(map(str, missing))}"
assert (installed / "py.typed").is_file()

Path("fill.ptx").write_text(KERNEL)
with cucatch.Sanitizer(backend="sim") as sanitizer:
    fill = sanitizer.load("fill.ptx").get_function("fill")
    values = sanitizer.malloc(32 * 4)
    fill((1,), (32,), (np.uint64(values),))
    assert sanitizer.violations() == []
    assert sanitizer.read(values, np.int32, 32).tolist() == list(range(32))
    fill((1,), (33,), (np.uint64(values),))
    assert [violation.kind for violation in sanitizer.violations()] == ["out-of-bounds"]

counts = json.loads(output_of("cucatch", "instrument", "fill.ptx", "-o", "checked.ptx", "--json"))
assert (counts["checked"] + counts["proved"], counts["unchecked"]) == (1, 0), counts
assert "fill__cucatch" in Path("checked.ptx").read_text()
assert "cucatch." in output_of("cucatch-opt", "--base-analysis", "--insert-checks", "fill.ptx")
assert Path(output_of("cucatch-nvcc", "--cucatch-include-dir").strip(), "cucatch.h").is_file()
print(f"the installed cucatch works on Python {sys.version.split()[0]}")
