"""`cucatch launch`, `cucatch instrument` and the demo."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from cucatch.cli.main import main
from cucatch.frontends.cuda import compile_source

EXAMPLES = Path(__file__).parents[2] / "examples"
BLUR = EXAMPLES / "blur.cu"
SHAPE = ("--grid", "2", "--block", "8")
HEADER = ".version 8.0\n.target sm_75\n.address_size 64\n"
VARIANTS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "nul": lambda text: text.encode() + b"\0",
    "latin-1": lambda text: text.replace("//", "// café", 1).encode("latin-1"),
}
PTX_VARIANTS = VARIANTS | {"utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16")}


@pytest.fixture
def cucatch(capsys):
    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


@pytest.fixture(scope="module")
def ptx():
    return compile_source(BLUR.read_text(), str(BLUR))


def test_launch_reports_a_bug_and_passes_its_fix(cucatch, backend, tmp_path):
    common = ("f32[10]", "f32[10]=3", "--backend", backend, "i32=10", *SHAPE)
    status, out, _ = cucatch("launch", BLUR, "blur", *common)
    assert status == 1
    assert "out-of-bounds: read of 4 bytes" in out and "blur.cu:8" in out
    assert "40-byte buffer 'f32[10]'" in out and "launched" not in out
    saved = tmp_path / "out.npy"
    status, out, _ = cucatch(
        "launch", BLUR, "blur_fixed", *common, "--print", 0, "--save", f"0={saved}"
    )
    assert status == 0 and "no violations" in out and "argument 0: [2. 3." in out
    assert np.load(saved).tolist() == [2, *[3] * 8, 2]
    status, out, _ = cucatch("launch", BLUR, "blur", "null", saved, 9, *SHAPE, "--json")
    assert (status, [v["kind"] for v in json.loads(out)["violations"]]) == (1, ["wild-pointer"])


def test_ptx_that_lost_its_file_names_is_reported_at_its_own_line(cucatch, ptx, tmp_path):
    lines = [line for line in ptx.splitlines() if not line.lstrip().startswith(".file")]
    path = tmp_path / "blur.ptx"
    path.write_text("\n".join(lines))
    arguments = ("f32[10]", "f32[10]", "10", "--backend=sim", "--json", *SHAPE)
    (violation,) = json.loads(cucatch("launch", path, "blur", *arguments)[1])["violations"]
    assert violation["file"] == str(path) and "ld.global" in lines[violation["line"] - 1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["lunch"], "did you mean 'launch'"),
        (["launch", BLUR], "required"),
        (["launch", BLUR, "blurr", "--backend=sim"], "did you mean 'blur'"),
        (["launch", BLUR, "blur", "f32[4]", "--backend=sim"], "takes 3 arguments (float* out, "),
        (["launch", BLUR, "blur", "null", "null", "i64=1", "--backend=sim"], "takes 4 bytes"),
        (["launch", BLUR, "blur", "null", "null", "i32[1]", "--backend=sim"], "buffer i32[1]"),
        (["launch", BLUR, "blur", "null", "null", "1e99", "--backend=sim"], "the number 1e+99"),
        (["launch", BLUR, "blur", "f33[4]"], "bad kernel argument 'f33[4]'"),
        (["launch", BLUR, "blur", "u8=300"], "bad kernel argument"),
        (["launch", BLUR, "blur", "f16=1e9"], "out of bounds for float16"),
        (["launch", BLUR, "blur", "i32[3]=1,2"], "2 values for 3 elements"),
        (["launch", BLUR, "blur", "missing.npy"], "missing.npy: cannot read"),
        (["launch", BLUR, "blur", "--grid", "a"], "--grid"),
        (["launch", BLUR, "blur", "1", "--print", "0"], "not a buffer"),
        (["instrument", EXAMPLES], "is a directory"),
        (["instrument", BLUR, "-o", EXAMPLES / "missing" / "out.ptx"], "cannot write it"),
    ],
)
def test_bad_use_is_one_line(cucatch, arguments, message):
    status, out, err = cucatch(*arguments)
    assert (status, out, err.count("\n")) == (2, "", 1) and message in err


def test_instrument_counts_explains_and_does_not_check_twice(cucatch, tmp_path):
    once, twice = tmp_path / "once.ptx", tmp_path / "twice.ptx"
    status, out, _ = cucatch("instrument", BLUR, "-o", once, "--json", "--no-optimize")
    counts = json.loads(out)
    assert (status, counts["checked"], counts["proved"], counts["unchecked"]) == (0, 8, 0, 0)
    status, out, _ = cucatch("instrument", once, "-o", twice)
    assert status == 0 and "already checked" in out and once.read_text() == twice.read_text()
    launch = ("blur", "f32[10]", "f32[10]", 10, *SHAPE, "--backend=sim")
    assert cucatch("launch", twice, *launch)[0] == 1
    status, out, _ = cucatch("instrument", BLUR, "--explain")
    assert "blur.cu:9: out[i] = (left + in[i] + right) / 3;\n    provable at launch" in out


def test_explain_says_which_accesses_are_remembered(cucatch, tmp_path):
    source = tmp_path / "k.cu"
    source.write_text("""__global__ void k(int *out, int *places, float scale) {
        int place = places[(int)(scale * threadIdx.x)];
        out[place] = 1;
    }""")
    _, out, _ = cucatch("instrument", source, "--explain")
    load, store = out.split("out[place] = 1;")
    assert "; once for each launch shape under cucatch run" in load and "launch shape" not in store
    for flags, remembered in (([], [True, False]), (["--no-prove"], [False, False])):
        lines = json.loads(cucatch("instrument", source, "--explain", "--json", *flags)[1])["lines"]
        assert [each["remembered"] for line in lines for each in line["accesses"]] == remembered


def test_instrument_will_not_overwrite_the_source(cucatch, tmp_path):
    source = tmp_path / "k.cu"
    source.write_text(BLUR.read_text())
    assert cucatch("instrument", source, "-o", source)[0] == 2
    assert source.read_text() == BLUR.read_text()


@pytest.mark.parametrize(
    ("extension", "variant"), [("CU", v) for v in VARIANTS] + [("Ptx", v) for v in PTX_VARIANTS]
)
def test_input_as_people_save_it(cucatch, ptx, tmp_path, variant, extension):
    path = tmp_path / f"my ядро 核.{extension}"
    path.write_bytes(PTX_VARIANTS[variant](BLUR.read_text() if extension == "CU" else ptx))
    status, out, _ = cucatch(
        "launch", path, "blur", "f32[10]", "f32[10]", 10, *SHAPE, "--backend=sim", "--json"
    )
    (found,) = json.loads(out)["violations"]
    assert (status, found["line"], found["offset"]) == (1, 8, 40)
    assert found["file"] == str(path if extension == "CU" else BLUR)
    assert found["source"].startswith("float right")


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_header_as_people_save_it(cucatch, tmp_path, variant):
    folder = tmp_path / "my ядро"
    folder.mkdir()
    (header := folder / "blur.cuh").write_bytes(VARIANTS[variant](BLUR.read_text()))
    (source := folder / "main.cu").write_text('#include "blur.cuh"\n')
    status, out, _ = cucatch(
        "launch", source, "blur", "f32[10]", "f32[10]", 10, *SHAPE, "--backend=sim", "--json"
    )
    (found,) = json.loads(out)["violations"]
    assert (status, found["file"], found["line"]) == (1, str(header), 8)
    assert found["source"].startswith("float right")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"\x7fELF\x02\x01\x01\x41", "cubin"),
        (HEADER.encode() + b".entry k() {\n ret;", ":"),
        (HEADER.encode() + b".entry k() { bra nowhere; }", "nowhere"),
        (HEADER.encode() + b".entry k() { mov.u32 %r1, 0; }", "%r1"),
        (HEADER.replace("64", "32").encode() + b".entry k() { ret; }", "address_size 64"),
    ],
)
def test_bad_input_leaves_the_output_alone(cucatch, tmp_path, content, cause):
    bad, output = tmp_path / "bad.ptx", tmp_path / "out.ptx"
    bad.write_bytes(content)
    output.write_text("precious")
    status, _, err = cucatch("instrument", bad, "-o", output)
    assert (status, err.count("\n"), output.read_text()) == (2, 1, "precious")
    assert cause in err.partition("bad.ptx")[2]


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "cucatch", "--help"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, timeout=60)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.parametrize(
    ("command", "status", "said"),
    [
        ("cucatch.cli.opt <&-", 2, "cucatch-opt: error: <stdin>: cannot read it: it is closed\n"),
        ("cucatch --version >&-", 0, ""),
    ],
)
def test_a_closed_stream_gives_no_traceback(command, status, said):
    shell = ["sh", "-c", f'"$0" -m {command}', sys.executable]
    done = subprocess.run(shell, stderr=subprocess.PIPE, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (status, said)


def test_the_demo(backend):
    environment = os.environ | ({"CUDA_VISIBLE_DEVICES": ""} if backend == "sim" else {})
    command = [sys.executable, EXAMPLES / "demo.py"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=90, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "in[i + 1]" in done.stdout and f"backend '{backend}'" in done.stderr


def test_bare_scalars_in_any_notation(cucatch, tmp_path):
    source = tmp_path / "k.cu"
    source.write_text(
        "__global__ void k(double* out, double a, float b, int c, bool d) {"
        "out[0] = a; out[1] = b; out[2] = c; out[3] = d; }"
    )
    scalars, saved = ("-1e-3", "-inf", "-0x10", "true"), tmp_path / "out.npy"
    flags = ("--backend=sim", "--save", f"0={saved}")
    assert cucatch("launch", source, "k", "f64[4]", *scalars, *flags)[0] == 0
    assert np.load(saved).tolist() == [-1e-3, -np.inf, -16, 1]
