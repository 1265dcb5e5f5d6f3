"""`cucatch run`, installed, on the stand-in driver. It follows installed.py, in the same folder."""

import os
import sys
from pathlib import Path

tests, here = Path(sys.argv[1], "tests", "shim"), Path.cwd()
sys.path.append(str(tests))
import shim_harness  # noqa: E402

PROGRAM = """values = cu.malloc(32 * 4)
cu.launch("fill", int(os.environ["THREADS"]), values)
print(sum(cu.read(values, 32)))"""

shim_harness.build_stand_in(here)
environment = {
    **os.environ,
    "PYTHONPATH": str(tests),  # and not the checkout's cucatch
    "LD_LIBRARY_PATH": str(here),
    "CUCATCH_CACHE_DIR": str(here / "cache"),
    "SHIM_TEST_PTX": str(here / "fill.ptx"),
}
runner = shim_harness.Runner(here, environment, allow_unchecked=False)
for threads, status, kinds in (("32", 0, []), ("33", 1, ["out-of-bounds"])):
    done = runner.python(PROGRAM, THREADS=threads)
    assert (done.status, done.kinds, done.stdout) == (status, kinds, "496\n"), str(done)
print("the installed `cucatch run` works")
