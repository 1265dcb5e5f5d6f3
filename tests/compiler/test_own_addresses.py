"""A kernel gets no twin where that would show the address of its own kernel or string literal."""

import re
import subprocess
from pathlib import Path

import pytest

from cucatch.errors import CucatchError
from cucatch.frontends.ptx.slicing import Program
from cucatch.run.compiling.single_kernel import SingleKernel
from cucatch.settings import Settings

SOURCE = Path(__file__).with_name("own_addresses.cu")
KERNELS = re.findall(r"KERNEL ((?:shows|hides)_\w+)", SOURCE.read_text())
MODULE = """.version 8.0
.target sm_75
.address_size 64
.visible .entry child() {{ ret; }}
.func (.reg .b64 same) identity(.reg .b64 given) {{ mov.b64 same, given; ret; }}
.func (.param .b64 value) get() {{ .reg .b64 k; mov.u64 k, child; st.param.b64 [value], k; ret; }}
.func (.param .b64 value) fetch();
.alias fetch, get;
.global .align 8 .u64 __const_$_all[1] = {{child}};
.global .align 8 .u64 __const_$_getters[1] = {{get}};
.global .align 1 .b8 $str[2] = {{120}};
.visible .entry k(.param .u64 out) {{
    .reg .b64 to, at, found; .reg .pred never; .local .align 8 .u64 frame[2];
    ld.param.u64 to, [out]; setp.eq.u64 never, to, 0;
    {}
    st.global.u64 [to], found; ret;
}}
"""


def is_refused(program, kernel):
    try:
        SingleKernel(program, kernel, Settings(), has_libraries=True)
    except CucatchError as error:
        assert "compute with the address of" in str(error)
        return True
    return False


@pytest.mark.parametrize("level", ["-O3", "-G"])
def test_own_addresses_may_only_be_launched_or_read_through(level, tmp_path):
    ptx = tmp_path / "k.ptx"
    command = ["nvcc", level, "-rdc=true", "-arch=sm_90", "-ptx", SOURCE, "-o", ptx]
    subprocess.run(command, check=True)
    program = Program([ptx.read_text()], "k.ptx")
    refused = [kernel for kernel in KERNELS if is_refused(program, kernel)]
    assert refused == [kernel for kernel in KERNELS if kernel.startswith("shows")]
    assert 0 < len(refused) < len(KERNELS)


@pytest.mark.parametrize(
    ("code", "refused"),
    [
        ("ld.global.u64 found, [__const_$_all];", True),
        ("ld.global.u64 found, [__const_$_getters];", True),
        ("mov.u64 at, child; call (found), identity, (at);", True),
        ("{ .param .b64 r; call (r), fetch, (); ld.param.b64 found, [r]; }", True),
        ("mov.u64 found, child; @never ld.global.u64 found, [to];", True),
        (
            "mov.u64 at, child; st.local.v2.u64 [frame], {to, at}; ld.local.u64 found, [frame+8];",
            True,
        ),
        (
            "mov.u64 at, child; st.local.v2.u64 [frame], {to, at}; ld.local.u64 found, [frame];",
            False,
        ),
    ],
)
def test_forms_that_nvcc_does_not_write(code, refused):
    assert is_refused(Program([MODULE.format(code)], "k.ptx"), "k") == refused


@pytest.mark.parametrize(("other", "is_shared"), [("$str", False), ("$str$1", True)])
def test_a_links_literals_are_the_originals_unless_their_names_repeat(other, is_shared):
    second = f".version 8.0\n.target sm_75\n.address_size 64\n.global .b8 {other}[3] = {{121}};\n"
    program = Program([MODULE.format("mov.u64 found, $str;"), second], "k.ptx")
    if is_shared:
        assert "$str" in SingleKernel(program, "k", Settings()).twin(partial=False).links.addresses
    else:
        with pytest.raises(CucatchError, match="address of a string literal"):
            SingleKernel(program, "k", Settings())
