"""Which PTX stands behind an image, and how it was assembled."""

import re
import subprocess
import sys

import pytest
from image_samples import (
    behind,
    cubin,
    fatbin,
    linked,
    made_by,
    needs_toolkit,
    ptx,
    ptxas_of_cuda_12,
)

from cucatch.toolchain.code import Code, NoPtxError
from cucatch.toolchain.cubin import Cubin, Symbol
from cucatch.toolchain.ptxas_options import read_options

pytestmark = needs_toolkit


def targets_of(code):
    return [re.search(r"\.target sm_(\w+)", text)[1] for text in code.modules]


def kernels_of(code):
    return re.findall(r"\.entry (\w+)", "".join(code.modules))


def entries(words):
    """`80` is PTX, and `80>90` is a cubin for sm_90 from the PTX of compute_80."""
    for word in words.split():
        virtual, _, real = word.partition(">")
        yield (real, cubin(ptx(virtual), real)) if real else (virtual, ptx(virtual))


@pytest.mark.parametrize(
    ("held", "running", "virtual", "target"),
    [
        ("75>75 75", (75, 90), "75", ""),
        ("75 80 90>90 90", (90, 90), "90", "sm_90"),
        ("75 80 80>90 90", (90, 90), "90", ""),  # under CUDA_FORCE_PTX_JIT
        ("80>80 80>86 80 86", (80, 86), "80", "sm_86"),
        ("80>80 80>86 80", (80, 80), "80", "sm_80"),
        ("80>90 80 90", (80, 90), "80", "sm_90"),
        ("90 90a>90a 90a", (90, 90), "90a", "sm_90a"),
        ("90>90 90a>90a 90 90a", (90, 90), "90a", "sm_90a"),
        ("90 90a>90a 90a", (90, 100), "90", ""),
        ("80>90a 80", (80, 90), "80", "sm_90a"),
        ("100 100f>100f 100f", (100, 100), "100f", "sm_100f"),
        ("100 100f", (100, 120), "100", ""),
        ("90>90 80", (90, 90), None, None),
        ("90a>90a 90", (90, 90), None, None),
        ("80>90 90", (80, 90), None, None),
    ],
)
def test_only_the_ptx_of_the_running_code_is_taken(held, running, virtual, target):
    image = fatbin(*entries(held))
    if virtual is None:
        with pytest.raises(NoPtxError, match="no PTX for the code that runs"):
            behind(image, *running)
    else:
        code = behind(image, *running)
        assert (targets_of(code), code.target, bool(code.cubin)) == (
            [virtual],
            target,
            bool(target),
        )


def test_code_for_one_gpu_does_not_run_on_its_relative():
    image = fatbin(*entries("100a>100a 100f>100f 100a 100f"))
    assert targets_of(behind(image, 100, 100, device_version=100)) == ["100a"]
    assert targets_of(behind(image, 100, 100, device_version=103)) == ["100f"]


def test_line_info_settles_which_ptx_a_cubin_came_from():
    portable = ptx("90", lines=True)
    image = fatbin(("90a", cubin(portable, "90a")), ("90a", ptx("90a")), ("90", portable))
    assert targets_of(behind(image)) == ["90"]


@pytest.mark.parametrize("packing", ["--compress=false", "--compress-mode=speed", "--compress-all"])
def test_options_name_and_release(packing):
    machine_code = cubin(ptx("80"), "80", "--fmad=false", "-O1", "--maxrregcount=40", "-v")
    recorded = (
        "--ident=/src/my file.cu",
        "--cmdline=-O1 --fmad false -maxrregcount=40 -v",
        packing,
    )
    image = fatbin(("80", machine_code), ("80", ptx("80")), options=recorded)
    assembled, compiled_at_load = behind(image, 80, 80), behind(image, 80, 90)
    for code in (assembled, compiled_at_load):
        assert sorted(code.options) == ["--fmad=false", "--maxrregcount=40", "-O1"]
        assert (code.name, code.linked) == ("my file.ptx", False)
    assert assembled.cubin == machine_code and compiled_at_load.release == ""
    assert f"release {assembled.release}," in subprocess.getoutput("ptxas --version")


def test_what_cuda_12_writes():
    text = ptx("80", lines=True).replace("8.8", "8.0")
    machine_code = cubin(text, "90a", "--fmad=false", ptxas=ptxas_of_cuda_12())
    image = fatbin(("90a", machine_code), ("80", text), options=["--cmdline=--fmad false"])
    code = behind(image, 80, 90)
    assert (code.target, code.options, code.release[:3]) == ("sm_90a", ("--fmad=false",), "12.")
    image = fatbin(("90a", machine_code), ("90", ptx("90")), options=["--cmdline=--fmad false"])
    code = behind(image, 80, 90)
    assert ".loc 1 7 0" in code.modules[0] and code.options == ("--fmad=false",)
    assert list(Cubin(machine_code).registers()) == ["double"]


@pytest.mark.parametrize(
    ("command", "options"),
    [
        ("in.ptx -no-bb-merge  -g  -o x -arch sm_90 -m 64 -c ", "--dont-merge-basicblocks -g"),
        ("-e k -warn-spills  -O 3 --opt-level=0 -dlcm cg -Werror ", "-O0 --def-load-cache=cg"),
        ("--output-file=/tmp/x --novel 3 -other -lineinfo in.ptx", "--novel=3 -other -lineinfo"),
    ],
)
def test_options_have_one_spelling_and_name_no_file(command, options):
    assert read_options(command) == tuple(options.split())


def test_options_that_were_in_a_file_are_not_guessed():
    with pytest.raises(NoPtxError, match="from a file"):
        read_options("-optf flags.txt")


def test_ptx_text_and_what_a_compiler_was_seen_to_make():
    assert behind(ptx("80").encode() + b"\0junk") == Code((ptx("80"),))
    machine_code, known = cubin(ptx("90"), "90"), Code(("seen",), name="seen.ptx")
    for image in (machine_code, fatbin(("90", machine_code), ("90", ptx("90")))):
        assert behind(image, recorded={machine_code: known}.get) is known
    with pytest.raises(NoPtxError, match="has no PTX"):
        behind(machine_code)


def test_a_recorded_reason_yields_only_to_ptx():
    def recorded(_):
        raise NoPtxError("as recorded")

    assert behind(cubin(ptx("90", lines=True), "90"), recorded=recorded).modules
    with pytest.raises(NoPtxError, match="as recorded"):
        behind(cubin(ptx("90"), "90"), recorded=recorded)


def test_host_object():
    source = '.section .nv_fatbin, "a"\n.incbin "in.fatbin"\n'
    assemble = ("cc", "-c", "in.s", "-o", "out")
    image = fatbin(*entries("80"))
    assert targets_of(behind(made_by(*assemble, in_s=source, in_fatbin=image), 80)) == ["80"]
    with pytest.raises(NoPtxError, match="exactly one"):
        behind(made_by(*assemble, in_s=source * 2, in_fatbin=image), 80)


def relocatable(name, virtual="90", *options, keeps_ptx=True, lines=False):
    text = ptx(virtual, name, lines=lines)
    machine_code = cubin(text, "90", "-c", *options)
    return machine_code, fatbin(("90", machine_code), *[(virtual, text)] * keeps_ptx)


def behind_link(*parts):
    cubins, objects = zip(*parts, strict=True)
    return behind(fatbin(("90", linked(*cubins))), objects=objects)


def test_a_linked_image_has_the_ptx_of_those_objects_that_have_any():
    code = behind_link(
        relocatable("beside"),
        relocatable("older", "80"),
        relocatable("inside", keeps_ptx=False, lines=True),
        relocatable("without", keeps_ptx=False),
    )
    assert (kernels_of(code), code.linked) == (["beside", "older", "inside"], True)
    assert (code.target, code.options) == ("sm_90", ())
    assert "without" in Cubin(code.cubin).registers()
    with pytest.raises(NoPtxError, match="has no PTX"):
        behind_link(relocatable("without", keeps_ptx=False))


def test_objects_that_the_driver_links():
    objects = [fatbin(("75", ptx("75")), ("80", ptx("80")), ("100", ptx("100")))]
    code = behind(fatbin(*entries("75>75")), 80, objects=objects)
    assert (targets_of(code), code.linked, code.target) == (["80"], True, "")


def test_an_object_is_never_given_the_rounding_of_another():
    code = behind_link(relocatable("longest_one", "90", "--fmad=false"), relocatable("fused"))
    assert (kernels_of(code), code.options) == (["longest_one", "fused"], ())
    assert ["add.rn.f32" in text for text in code.modules] == [True, False]


def test_a_linked_cubin_alone_needs_line_info_in_every_part():
    one, two = (relocatable(name, lines=True)[0] for name in ("one", "two"))
    code = behind(linked(one, two))
    assert (kernels_of(code), code.linked) == (["one", "two"], True)
    with pytest.raises(NoPtxError, match="only part"):
        behind(linked(one, relocatable("bare")[0]))


def test_link_time_optimisation_does_not_run_the_ptx_of_its_objects():
    source = 'extern "C" __global__ void before(int *p) { *p = 1; }'
    build = ("nvcc", "-fatbin", "-rdc=true", "-dlto", "-arch=sm_90", "in.cu", "-o", "out")
    objects = [made_by(*build, in_cu=source)]
    # nvlink gives what ptxas made of the optimised program.
    with pytest.raises(NoPtxError, match="link-time optimisation"):
        behind(fatbin(*entries("90>90")), objects=objects)
    optimised = fatbin(("90", cubin(ptx("90", "after", lines=True), "90")))
    assert kernels_of(behind(optimised, objects=objects)) == ["after"]


@pytest.mark.parametrize("options", [(), ("-c",)])
def test_symbols(options):
    symbols = {symbol.name: symbol for symbol in Cubin(cubin(ptx("90"), "90", *options)).symbols}
    assert symbols["counter"] == Symbol("counter", "variable", "local", ".nv.global.init", 0, 4)
    assert symbols["table"] == Symbol("table", "variable", "local", ".nv.constant3", 0, 16)
    kernel = symbols["double"]
    assert (kernel.kind, kernel.binding, kernel.section) == ("kernel", "global", ".text.double")


def test_the_libraries_are_imported_at_first_need():
    code = "import sys, cucatch.toolchain.images; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"elftools", "zstandard", "lz4", "xdsl", "numpy"}.intersection(loaded)
