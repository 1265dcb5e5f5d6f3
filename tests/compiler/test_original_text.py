"""Originals are copied from the input, so ptxas makes the same of them, unless a pass edits one."""

import io
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile
from xdsl.context import Context

import cucatch
from cucatch.cli import opt
from cucatch.cli.main import main
from cucatch.compiler import instrument, instrument_ir, reprint, to_ptx
from cucatch.dialects import ptx, state
from cucatch.frontends.cuda import compile_source
from cucatch.frontends.ptx.builder import parse_ptx
from cucatch.transforms import InsertChecks

PASSES = [
    *("--eliminate-checks", "--prove-launches", "--find-fixed-accesses", "--hoist-checks"),
    *("--remove-dominated-checks", "--merge-checks"),
]
SWAPS = """
extern "C" __global__ void swaps(int* a, int* b, int n) {
#pragma unroll 1
    while (n--) { b[threadIdx.x] = a[threadIdx.x] * 3; int* was = a; a = b; b = was; }
}
"""
SHARED = """
__shared__ char common[3];
__device__ __noinline__ int mix(int t) {
    __shared__ short own[5];
    own[t] = t; __syncthreads();
    return own[t + 1] + common[t];
}
extern "C" __global__ void __launch_bounds__(256, 4) stage(int* p) {
    __shared__ char bytes[7];
    __shared__ double reals[9];
    int t = threadIdx.x;
    bytes[t] = p[0]; reals[t] = p[1]; common[t] = p[2]; __syncthreads();
    p[t] = bytes[t + 1] + reals[t + 1] + mix(t);
}
"""
POINTERS = """
__device__ __noinline__ int twice(int x) { return 2 * x; }
extern "C" __global__ void point(int (**f)(int)) { *f = twice; }
extern "C" __global__ void follow(int (**f)(int), int** p) { **p = (*f)(**p); }
"""
BENCHMARKS = Path(__file__).parents[2] / "tools/benchmarks"
CUB_SORT = (BENCHMARKS / "kernels/cub_sort.cu").read_text()


def machine_code(text, folder, *flags):
    (folder / "k.ptx").write_text(text)
    flags += ("-g",) * (", debug" in text)
    subprocess.run(["ptxas", "-arch=sm_90", *flags, "k.ptx", "-o", "k.o"], cwd=folder, check=True)
    sections = ELFFile(io.BytesIO((folder / "k.o").read_bytes())).iter_sections()
    return {s.name: s.data() for s in sections if s.name.startswith(".text.")}


def assert_same_originals(plain, checked, folder, *flags):
    before, after = (machine_code(text, folder, *flags) for text in (plain, checked))
    assert before and [name for name in before if before[name] != after[name]] == []


@pytest.mark.parametrize(
    ("source", "options"),
    [(SWAPS, []), (SWAPS, ["-G"]), (SHARED, [])],
    ids=["swaps", "debug", "shared"],
)
def test_ptxas_makes_the_same_code_of_the_originals(source, options, tmp_path):
    plain = compile_source(source, "k.cu", options)
    assert_same_originals(plain, instrument(plain, "k.ptx").ptx, tmp_path)


def test_ptxas_makes_the_same_code_of_cubs_radix_sort(tmp_path):
    plain = compile_source(CUB_SORT, "k.cu")
    assert_same_originals(plain, instrument(plain, "k.ptx").ptx, tmp_path, "-e", "cub_sort")


def test_all_passes_leave_every_kernel_of_cubs_device_sort_as_it_was(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = BENCHMARKS / "compiled/cub_radix_sort.cu"
    subprocess.run(["nvcc", "-ptx", "-arch=sm_90", source, "-o", "plain.ptx"], check=True)
    assert opt.main(["plain.ptx", *PASSES, "-t", "ptx", "-o", "checked.ptx"]) == 0
    plain, checked = Path("plain.ptx").read_text(), Path("checked.ptx").read_text()
    assert checked.count(".entry") > 2 * plain.count(".entry") >= 10
    assert_same_originals(plain, checked, tmp_path)


def test_no_routine_is_linked_into_an_original_with_function_pointers(tmp_path):
    plain = compile_source(POINTERS, "k.cu")
    before, after = (machine_code(t, tmp_path) for t in (plain, instrument(plain, "k.ptx").ptx))
    assert {name: len(after[name]) for name in before} == {n: len(c) for n, c in before.items()}


def test_every_way_to_ptx_gives_the_same_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plain = compile_source(SWAPS + SHARED, "k.cu")
    Path("k.ptx").write_text(plain)
    assert main(["instrument", "k.ptx", "-o", "command.ptx"]) == 0
    assert opt.main(["k.ptx", *PASSES, "-t", "ptx", "-o", "opt.ptx"]) == 0
    assert opt.main(["k.ptx", *PASSES[:2], "-o", "half.mlir"]) == 0
    assert opt.main(["half.mlir", *PASSES[2:], "-t", "ptx", "-o", "resumed.ptx"]) == 0
    texts = {Path(f"{name}.ptx").read_text() for name in ("command", "opt", "resumed")}
    assert texts == {instrument(plain, "k.ptx").ptx}


def kernel(name, place="", declared=".shared .align 4 .b8 tile[8];"):
    """Only a copy has the register %mine."""
    return f""".visible .entry {name}(.param .u64 out) {{
    .reg .b64 %out;
    .reg .b32 %mine;
    {declared}
    {place}
    ld.param.u64 %out, [out];
    atom.add.u32 %mine, [tile], 5;
    st.u32 [%out], %mine;
    ret;
}}
"""


HEAD = ".version 7.8\n.target sm_75\n.address_size 64\n"
TWO = HEAD + kernel("first") + kernel("second")


def copied(text):
    return re.findall(r"(\w+)\([^)]*\) \{\s+\.reg \.b64 %out;", text)


def test_only_reprint_prints_everything():
    assert copied(to_ptx(parse_ptx(TWO, "k.ptx"))) == ["first", "second"]
    assert copied(reprint(TWO, "k.ptx")) == []


@pytest.mark.parametrize("checked_first", [False, True])
def test_an_original_that_a_pass_edits_is_printed(checked_first):
    module = parse_ptx(TWO, "k.ptx")
    if checked_first:
        InsertChecks().apply(Context(), module)
    for op in state.functions(module)[0].walk():
        if isinstance(op, ptx.MemoryOp):
            op.text = ptx.template_attr(op.text.data.text.replace(", 5", ", 77"))
    text = instrument_ir(module).ptx
    assert copied(text) == ["second"] and ", 77;" in text.partition(".entry second")[0]


@pytest.mark.parametrize(
    ("old", "new", "left"),
    [
        ('suffix = "[8]"', 'suffix = "[16]"', ["second"]),
        ('name = "first"', 'name = "renamed"', ["second"]),
        ("#0, tile$3", "#0, tile", []),  # the second kernel now uses the first one's variable
    ],
)
def test_an_edit_of_textual_ir_is_never_lost(old, new, left, tmp_path, capsys):
    (tmp_path / "k.ptx").write_text(TWO)
    assert opt.main([str(tmp_path / "k.ptx")]) == 0
    printed = capsys.readouterr().out
    assert old in printed
    (tmp_path / "k.mlir").write_text(printed.replace(old, new, 1))
    assert opt.main([str(tmp_path / "k.mlir"), "-t", "ptx"]) == 0
    assert copied(capsys.readouterr().out) == left


def test_damaged_texts_are_refused(tmp_path, capsys):
    (tmp_path / "k.mlir").write_text(
        str(parse_ptx(TWO, "k.ptx")).replace('originals = "', 'originals = "00')
    )
    assert opt.main([str(tmp_path / "k.mlir"), "-t", "ptx"]) == 2
    assert "ptx.originals is damaged" in capsys.readouterr().err


def lines_of(text):
    files = dict(re.findall(r'\.file (\d+) "(.*)"', text))
    return [(files[file], int(line)) for file, line in re.findall(r"\.loc (\d+) (\d+)", text)]


def test_copies_keep_their_files(tmp_path):
    plain = HEAD + kernel("first", ".loc 7 70 1") + kernel("second", '.file 3 "b.cu"\n.loc 3 30 1')
    text = to_ptx(parse_ptx(plain + '.file 7 "a.cu"\n', "k.ptx"))
    assert copied(text) == ["first", "second"] and lines_of(text) == [("a.cu", 70), ("b.cu", 30)]
    machine_code(text, tmp_path)


def test_the_modules_of_a_dump_are_copied(tmp_path):
    inlined = '__device__ int half(int x) { return x / 2; }\nextern "C" __global__ void '
    plains = [
        compile_source(inlined + "halve(int* p) { *p = half(*p); }", "a.cu"),
        compile_source(SWAPS, "b.cu"),
    ]
    dump = "".join(f"Fatbin ptx code:\n====\narch = sm_75\n\n{plain}\n" for plain in plains)
    assert "function_name" in dump
    checked = instrument(dump, "dump.txt").ptx
    assert {file for file, _ in lines_of(checked.replace("\t", " "))} == {"a.cu", "b.cu"}
    for plain in plains:
        assert_same_originals(plain, checked, tmp_path)


def test_a_kernels_own_global_is_shared_with_its_twin(backend):
    plain = HEAD + kernel("count", declared=".global .align 4 .u32 tile;")
    checked = instrument(plain, "k.ptx").ptx
    assert len(re.findall(r"\.global [^;]* tile;", checked)) == 1
    with cucatch.Sanitizer(backend) as s:
        count, out = s.load(code=checked).get_function("count"), np.zeros(1, np.int32)
        count((1,), (1,), (out,))
        count((1,), (1,), (np.zeros(3, np.uint8),))  # too short for a proof, so the twin runs
        count((1,), (1,), (out,))
        assert (len(s.violations()), s.statistics.proved, out[0]) == (1, 2, 10)


@pytest.mark.parametrize(
    "use",
    ["*p = n ? tally(p, n - 1) * tally(p, n / 2) : 0;", "*(void**)p = (void*)tally;"],
    ids=["recursive", "address taken"],
)
def test_an_original_that_checked_code_may_call_has_its_twins_shared_memory(use):
    source = f"""
    __device__ __noinline__ int tally(int* p, int n) {{
        __shared__ int seen[4]; seen[n] += 1; {use} return seen[*p];
    }}
    extern "C" __global__ void k(int* p, int n) {{ *p = tally(p, n); }}"""
    checked = instrument(compile_source(source, "k.cu"), "k.ptx").ptx
    assert len(re.findall(r"\.shared \.align[^;]*seen", checked)) == 1
