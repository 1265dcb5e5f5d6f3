"""The manifest says which kernels need the context's stack limit raised."""

import pytest

from cucatch.compiler import instrument
from cucatch.frontends.ptx.slicing import Program
from cucatch.run.compiling.single_kernel import SingleKernel
from cucatch.settings import Settings

MODULE = """.version 8.0
.target sm_80
.address_size 64
.func leaf() {{ ret; }}
.func inner() {{ .reg .b64 %a; {} ret; }}
.entry deep() {{ call inner, (); ret; }}
.entry flat() {{ call leaf, (); ret; }}
"""


@pytest.mark.parametrize(
    ("body", "is_unbounded"),
    [
        ("call leaf, ();", False),
        ("call inner, ();", True),
        ("alloca.u64 %a, 64;", True),
        ("mov.u64 %a, leaf; shape: .callprototype _ (); call %a, (), shape;", True),
    ],
)
def test_only_a_kernel_that_reaches_an_unknown_depth_is_unbounded(body, is_unbounded):
    ptx, expected = MODULE.format(body), {"deep": is_unbounded, "flat": False}
    kernels = instrument(ptx, "k.ptx").manifest.kernels
    assert {kernel.name: kernel.unbounded_stack for kernel in kernels} == expected
    for name in expected:
        twin = SingleKernel(Program([ptx], "k.ptx"), name, Settings()).twin(partial=False)
        assert twin.unbounded_stack == expected[name]
