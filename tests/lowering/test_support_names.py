"""The routines that checked code calls keep out of the way of a module's own variables."""

import re
from importlib.resources import files

import numpy as np

import cucatch
from cucatch.compiler import instrument
from cucatch.frontends.cuda import compile_source
from cucatch.lowering import support

NAMES = ("table", "context", "launch", "site", "root", "size", "base", "address", "out", "found")
SOURCE = "".join(f"__device__ long long {name}[2] = {{4, 4}};\n" for name in NAMES)
SOURCE += f"""extern "C" __global__ void k(long long** slot, int i, long long* sum) {{
  if (!*slot) *slot = table;
  *sum = (*(long long* volatile*)slot)[i] + {" + ".join(f"{name}[1]++" for name in NAMES[1:])};
}}
"""


def test_every_name_in_a_routine_is_reserved():
    routines = [path.name[:-4] for path in files(support).iterdir() if path.name.endswith(".ptx")]
    text = support.support_text(routines, 1, [])
    declared = re.findall(r"\B\.(?:param|local|global) [^;,)=]*?(\w+)(?:\[\d+\])?\s*[;,)=]", text)
    assert len(declared) > 50
    assert [name for name in declared if not name.startswith("__cucatch_")] == []


def test_variables_may_be_named_like_a_routines_parameters(backend):
    with cucatch.Sanitizer(backend=backend) as s:
        kernel, total = s.load(code=SOURCE).get_function("k"), np.zeros(1, np.int64)
        kernel((1,), (1,), (np.zeros(1, np.uint64), np.int32(1), total))
        assert (s.violations(), total[0]) == ([], 4 * len(NAMES))
        kernel((1,), (1,), (np.zeros(1, np.uint64), np.int32(2), total))
        assert [(v.kind, v.offset) for v in s.violations()] == [("out-of-bounds", 16)]


def test_unused_class_constants_are_not_searched():
    source = """#include <cooperative_groups.h>
    namespace own { __device__ int used; }
    __global__ void k(int** p) { *p[0] = 1; p[1] = &own::used; }
    """
    checked = instrument(compile_source(source, "k.cu"), "k.ptx").ptx
    assert re.findall(r"generic\((_ZN\w+)\), 0x", checked) == ["_ZN3own4usedE"]
