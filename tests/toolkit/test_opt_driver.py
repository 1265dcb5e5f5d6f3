"""`cucatch-opt` as a command, and the verifier's speed."""

import io
import itertools
import sys
import time
from pathlib import Path

import pytest
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Region

from cucatch.analysis.verifier import verify
from cucatch.cli.opt import main
from cucatch.cli.opt_arguments import flag_of
from cucatch.compiler import PASSES, instrument
from cucatch.dialects import editing, ptx
from cucatch.frontends.cuda import compile_source

MATMUL = Path(__file__).parents[2] / "examples" / "matmul.mlir"
STORE = """.version 7.0
.target sm_75
.address_size 64
.entry k(.param .u64 p) { .reg .b64 %p; ld.param.u64 %p, [p]; st.global.u32 [%p], 1; ret; }
"""
VARIED = r"""
__device__ int table[8] = {1, 2, 3};
__device__ __noinline__ int pick(const int *p, int i) { return p[i] + p[i + 1]; }
extern "C" __global__ void k(int **rows, int *a, int *b, int n) {
    __shared__ int tile[64];
    int own[5] = {1, 2, 3, 4, n};
    int *block = (int *)malloc(16), *either = n & 1 ? a : b;
    for (int i = threadIdx.x; i < n; i += blockDim.x) tile[i] = either[i] + rows[n][i];
    __syncthreads();
    block[n] = pick(own, n) + pick(tile, n) + table[n];
    a[threadIdx.x] = b[0] + b[1] + block[0];
    free(block);
    printf("größe %d\n", n);
}
"""


@pytest.fixture
def opt(capsys, monkeypatch):
    def run(*arguments, stdin=""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        status = main([str(argument) for argument in arguments])
        return (status, *capsys.readouterr())

    return run


@pytest.fixture(scope="module", params=["optimised", "debug", "mlir"])
def source(request, tmp_path_factory):
    if request.param == "mlir":
        return MATMUL
    path = tmp_path_factory.mktemp("source") / "varied.ptx"
    options = ["-G"] if request.param == "debug" else []
    path.write_text(compile_source(VARIED, 'größe "1".cu', options))
    return path


def test_continuing_from_ir_printed_after_any_pass_gives_the_same_ptx(opt, source):
    flags = [flag_of(item) for item in PASSES]
    status, expected, dumps = opt(source, *flags, "-t", "ptx", "--print-ir-after-all")
    assert status == 0, dumps
    printed = dumps.split("// -----")[-len(flags) :]
    stages = [opt(source, "--convert-gpu")[1], *(text.partition("\n")[2] for text in printed)]
    stride = 1 if source == MATMUL else 3  # which keeps the larger inputs quick
    for done, ir in list(enumerate(stages))[::stride]:
        continued = opt(*flags[done:], "-t", "ptx", "--disable-verify", stdin=ir)
        assert continued == (0, expected, ""), flags[:done]


def test_all_the_flags_in_order_are_the_default_pipeline(opt):
    flags = [flag_of(item) for item in PASSES]
    assert opt(*flags, "-t", "ptx", stdin=STORE)[1] == instrument(STORE, "<stdin>").ptx


def test_reports_go_to_standard_error_and_name_the_prerequisites(opt):
    plain = opt("--insert-checks", stdin=STORE)
    status, out, err = opt("--insert-checks", "--timing", "--statistics", stdin=STORE)
    assert plain == (status, out, "")
    assert "Statistics after cucatch-base-analysis" in err
    assert " 1  cucatch.safety_check" in err
    assert all(f"%  {step}\n" in err for step in ("parse", "cucatch-insert-checks", "total"))


def test_pass_options_and_repeated_lists(opt):
    by_flag = opt("--base-analysis=metadata=tagged", "--insert-checks", stdin=STORE)
    lists = ["-p", "cucatch-base-analysis{metadata=tagged}", "-p", "cucatch-insert-checks"]
    assert by_flag == opt(*lists, stdin=STORE)
    assert "cucatch.read_metadata" in by_flag[1]


@pytest.mark.parametrize(
    ("arguments", "text", "message"),
    [
        (["missing.ptx"], "", "missing.ptx: cannot read it"),
        ([], "", "<stdin>: the file is empty"),
        ([], STORE.replace("[%p]", "[%p"), "<stdin>:4: "),
        ([], "\n\n@\x1b[2J", "<stdin>:3: "),
        ([], "builtin.module {" * 3000, "nested too deeply"),
        (["-f", "cu"], "__global__ void k() { oops; }", "oops"),
        (["-p", "nothing"], STORE, "nothing"),
        (["-p", "a{"], STORE, "bad list of passes"),
        (["--base-analysis=speed=3"], STORE, "speed"),
        (["--base-analysis=metadata=guess"], STORE, "metadata must be one of"),
        (["-t", "ptx"], '"test.op"() : () -> ()', "found no kernel"),
    ],
)
def test_a_failure_is_one_message_and_keeps_the_output(opt, tmp_path, arguments, text, message):
    output = tmp_path / "out"
    output.write_text("precious")
    status, out, err = opt(*arguments, "-o", output, stdin=text)
    assert (status, out, output.read_text()) == (2, "", "precious")
    assert err.count("cucatch-opt: error: ") == 1
    assert message in err
    assert "\x1b" not in err


def test_ir_that_verifies_but_makes_no_sense_gives_no_traceback(opt):
    ir = opt("--insert-checks", stdin=STORE)[1].replace("[%0], 1", "%0, 1")
    status, _, err = opt("-t", "ptx", stdin=ir)
    assert (status, err.count("\n")) == (2, 1)
    assert "cucatch-lower-checks failed" in err


def test_the_source_is_not_replaced_by_ir(opt, tmp_path):
    path = tmp_path / "k.ptx"
    path.write_text(STORE)
    assert opt(path, "-o", path)[0] == 2
    assert path.read_text() == STORE


def test_later_pieces_are_processed_after_one_fails(opt):
    text = "bad.op\n// -----\n%x = ptx.undef : i8\n// -----\nworse.op\n"
    status, out, err = opt("--split-input-file", stdin=text)
    assert (status, "ptx.undef" in out) == (2, True)
    assert [line.split(": ")[2] for line in err.splitlines()] == ["<stdin>:1", "<stdin>:5"]


@pytest.mark.parametrize(
    ("text", "complaints"),
    [
        ("bad.op // expected-error {{not registered}}", []),
        ("// expected-error @+2 {{bad.op}}\n\nbad.op", []),
        ("bad.op\n// expected-error@above {{bad.op}}", []),
        ("bad.op // expected-error-re {{Operation {{b.d}}.op}}", []),
        ("bad.op", ["1: unexpected error"]),
        ("bad.op // expected-error {{other}}", ["1: unexpected error", "was not produced"]),
        ("bad.op\n// expected-error {{bad.op}}", ["1: unexpected error", "2: expected error"]),
        ("%x = ptx.undef : i8 // expected-error {{any}}", ["was not produced"]),
    ],
)
def test_verify_diagnostics(opt, text, complaints):
    status, _, err = opt("--verify-diagnostics", stdin=text)
    assert status == bool(complaints)
    assert all(part in line for part, line in zip(complaints, err.splitlines(), strict=True))


def test_the_verifier_takes_linear_time():
    def seconds(count):
        blocks = [Block() for _ in range(count)]
        flag = editing.append(blocks[0], ptx.UndefOp.create(result_types=[ptx.INTEGERS[1]])).result
        for block, following in itertools.pairwise(blocks):
            editing.append(block, editing.branch([(following, []), (blocks[-1], [])], flag))
        editing.append(blocks[-1], ptx.ReturnOp.create())
        properties = {"signature": ptx.SignatureAttr(ptx.Signature("f"))}
        module = ModuleOp([ptx.FuncOp.create(properties=properties, regions=[Region(blocks)])])
        start = time.process_time()
        verify(module)
        return time.process_time() - start

    with editing.collector_paused():
        assert seconds(8000) < 24 * seconds(1000)  # quadratic would be 64
