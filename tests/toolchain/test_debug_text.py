"""The PTX inside a cubin is the same program as the real PTX, with the same source lines."""

from pathlib import Path

import detection_cases
import pytest
from harness.ptx_facts import memory_instructions
from image_samples import behind, cubin, made_by, needs_toolkit, ptx
from recorded_builds import machine_code

from cucatch.frontends.ptx.reader import read_module
from cucatch.toolchain.code import NoPtxError

pytestmark = needs_toolkit

KERNELS = Path(detection_cases.__file__).with_name("kernels")


def places(text):
    """By line of PTX, the chain of source lines of each memory instruction."""
    files = read_module(text, "").files

    def chain(position):
        return (
            [(files[position.file], position.line), *chain(position.inlined_at)] if position else []
        )

    bodies = memory_instructions(text, "").values()
    return {access.line: chain(access.position) for body in bodies for access in body}


@pytest.mark.parametrize(
    ("source", "flag", "options"),
    [("shared.cu", "-lineinfo", ["-lineinfo"]), ("local.cu", "-G", ["-g"])],
)
def test_source_lines_and_machine_code_come_back(source, flag, options):
    real = made_by("nvcc", "-ptx", "-arch=sm_90", flag, KERNELS / source, "-o", "out").decode()
    image = cubin(real, "90", *options)
    code = behind(image)
    expected = places(real)
    assert places(code.modules[0]) == expected and len(expected) > 40
    again = cubin(code.modules[0], "90", *code.options)
    if flag == "-lineinfo":  # under -G, the lost DWARF kept some variables alive
        assert max(map(len, expected.values())) > 1
        assert machine_code(again) == machine_code(image)


def test_an_access_without_machine_code_gets_no_neighbours_line():
    loads = "ld.global.f32 %f1, [%rd1];\n.loc 1 8 3\nld.global.f32 %f0, [%rd1];\n.loc 1 9 3\n"
    text = ptx("90", lines=True).replace("ld.global.f32 %f1, [%rd1];\n", loads)
    found = places(behind(cubin(text, "90")).modules[0])
    assert found == {12: [("/src/my.cu", 7)], 14: [("module.ptx", 14)], 17: [("/src/my.cu", 9)]}


def test_a_file_name_stays_text():
    image = cubin(ptx("90", lines=True), "90").replace(b"my.cu", 'ö"\n;'.encode())
    assert read_module(behind(image).modules[0], "").files == {1: '/src/ö"\n;'}


def test_text_that_lost_an_instruction_is_refused():
    text = ptx("90", lines=True).replace("\nst.global", "\n.loc 1 8 3 st.global")
    with pytest.raises(NoPtxError, match="lacks some instructions"):
        behind(cubin(text, "90"))


def test_the_compilers_own_helper_gets_no_line():
    source = (
        "__device__ int other(int *p) { return *p; }\n"
        "__global__ void swap(int *p) { atomicCAS(p, other(p), 1); }"
    )
    real = made_by("nvcc", "-ptx", "-arch=sm_90", "-G", "in.cu", "-o", "out", in_cu=source).decode()
    found = places(behind(cubin(real, "90", "-g")).modules[0])
    assert found == places(real) and [] in found.values()
