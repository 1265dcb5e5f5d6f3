"""Each reason for leaving something unchecked comes with what to do about it."""

import ast
import json
import re
from collections import Counter
from pathlib import Path

import pytest

from cucatch import gaps
from cucatch.cli import run
from cucatch.cli.main import main
from cucatch.run.journal import Outcome
from cucatch.run.supervisor.config import Config
from cucatch.run.supervisor.findings import Findings
from cucatch.run.supervisor.output import Output
from cucatch.run.supervisor.reasons import COVERED, REASONS
from cucatch.run.supervisor.summary import Tally, summary_document, summary_lines

PACKAGE = Path(gaps.__file__).parent
SOURCES = {path: path.read_text() for path in PACKAGE.rglob("*.py")}
SHIM = "".join(path.read_text() for path in PACKAGE.rglob("*.c"))
# The calls that take a reason, with its position; and the functions that return one.
TAKERS = {"NoPtxError": 0, "failure": 1, "count_unchecked": 2, "_unchecked": 2}
GIVERS = {"why_unchecked", "explain_unchecked", "objection", "obstacle", "coarseness"}
GIVERS |= {"_how_far_it_got", "_why_not_preloaded"}
NO_ACCESS = {"a cache hint", "a fence"}  # these touch no byte, so they leave no gap


def reasons_in(node):
    if isinstance(node, ast.Call):
        yield from (k.value for k in node.keywords if k.arg in ("unchecked", "coarse"))
        name = getattr(node.func, "attr", None) or getattr(node.func, "id", None)
        if name in TAKERS:
            yield from node.args[TAKERS[name] :][:1]
    elif isinstance(node, ast.FunctionDef) and node.name in GIVERS:
        yield from (n.value for n in ast.walk(node) if isinstance(n, ast.Return) and n.value)


def reasons_worded_in(source):
    """Those that are spelled out, in place or in a constant, and not taken from `gaps`."""
    tree = ast.parse(source)
    constants = {ast.unparse(n.targets[0]): n.value for n in tree.body if isinstance(n, ast.Assign)}
    for reason in (reason for node in ast.walk(tree) for reason in reasons_in(node)):
        parts = (constants.get(getattr(n, "id", None), n) for n in ast.walk(reason))
        texts = (n.value for n in parts if isinstance(n, ast.Constant))
        yield from (text for text in texts if isinstance(text, str) and re.search(r"\w \w", text))


def test_no_reason_is_worded_outside_the_table():
    gives_reasons = re.compile("|".join(["unchecked=", "coarse=", *TAKERS, *GIVERS]))
    sources = filter(gives_reasons.search, SOURCES.values())
    assert {reason for source in sources for reason in reasons_worded_in(source)} <= NO_ACCESS


@pytest.mark.parametrize(
    "source",
    [
        "raise NoPtxError(f'new reason{x}')",
        "WHY = 'new reason'\nentry._replace(unchecked=old or WHY)",
        "def obstacle():\n    return 'new reason' if x else ''",
    ],
)
def test_a_reason_outside_the_table_is_noticed(source):
    assert list(reasons_worded_in(source)) == ["new reason"]


def test_each_reason_is_in_use_and_finds_its_own_advice():
    used = set(re.findall(r"\bgaps\.([A-Z_]+)", "".join(SOURCES.values())))
    named = {name: text for name, text in vars(gaps).items() if str(text) in gaps.ADVICE}
    assert len(named) == len(gaps.ADVICE)
    for name, reason in named.items():
        before, after = map(re.escape, reason.partition("{}")[::2])
        assert name in used or re.search(f'"{before}%[.0-9]*s{after}"', SHIM), name
        assert gaps.advice_for(reason.format("k(int*)\n{}", 7)) == gaps.ADVICE[reason] != "", name


def test_each_outcome_is_a_check_or_has_advice():
    assert {*COVERED, *REASONS} == set(Outcome) - {Outcome.MACHINE_CODE, Outcome.NOT_SAMPLED}
    assert all(map(gaps.advice_for, REASONS.values()))


def test_advice_names_only_flags_that_exist():
    others = {"--backend", "--fmad", "--use_fast_math", "--g-tensor-memory-access-check"}
    flags = re.compile(r"--[\w-]+")
    named = set(flags.findall(" ".join(gaps.ADVICE.values())))
    assert named - others <= set(flags.findall(run._parser().format_help()))


def test_a_known_cause_decides_and_a_plugins_reason_gets_no_guess():
    wrapped = gaps.NOT_INSTRUMENTED.format
    assert gaps.advice_for(wrapped(gaps.TEXTURE_REFERENCE)) == gaps.ADVICE[gaps.TEXTURE_REFERENCE]
    assert gaps.advice_for(wrapped("k.ptx:3: what?")) == gaps.ADVICE[gaps.NOT_INSTRUMENTED]
    assert gaps.advice_by_reason(["reads are trusted"]) == {}


def summary_of(tally):
    summary = summary_document(tally, Findings(Config(), Output(None)), [])
    return summary, list(summary_lines([], summary))


def test_a_summary_gives_each_piece_of_advice_once():
    first, second = (gaps.TWIN_NOT_MADE.format(gaps.CALLEE_WITHOUT_PTX.format(f)) for f in "fg")
    launches = {
        (Outcome.CHECKED, "a", ""): 9,
        (Outcome.TWIN_FAILED, "b", first): 5,
        (Outcome.DEVICE_BUSY, "c", ""): 4,
        (Outcome.DEVICE_BUSY, "d", ""): 3,
        (Outcome.TWIN_FAILED, "e", second): 2,
        (Outcome.NOT_SAMPLED, "f", ""): 1,
    }
    summary, lines = summary_of(Tally(1, Counter(launches), unchecked_sites=Counter(mine=1)))
    assert list(summary["advice"]) == [gaps.NOT_SAMPLED, first, gaps.DEVICE_BUSY, second]
    assert lines[2:] == [
        f"    advice: {gaps.ADVICE[gaps.NOT_SAMPLED]}",
        *(f"5 launches unchecked: {first}", "    b", f"2 launches unchecked: {second}", "    e"),
        f"    advice: {gaps.ADVICE[gaps.CALLEE_WITHOUT_PTX]}",
        *(f"7 launches unchecked: {gaps.DEVICE_BUSY}", "    c, d"),
        f"    advice: {gaps.ADVICE[gaps.DEVICE_BUSY]}",
        "1 launch checked only in part: mine",
    ]


def test_a_summary_without_gaps_has_no_advice():
    summary, lines = summary_of(Tally(1, Counter({(Outcome.CHECKED, "a", ""): 9})))
    assert (summary["advice"], len(lines)) == ({}, 2)


INDEX = "mad.wide.s32 %at, %i, 4, %at;"
KERNEL = """.version 8.0\n.target sm_75\n.address_size 64
.visible .entry k(.param .u64 out, PARAMETER, .param .u32 i) {
    .reg .b32 %i, %cell; .reg .b64 %out, %at;
    ld.param.u64 %out, [out]; ld.param.u32 %i, [i];
    BODY
    st.global.u32 [%out], %cell;
    ret;
}"""
BY_VALUE = KERNEL.replace("PARAMETER", ".param .align 4 .b8 row[16]").replace(
    "BODY", f"mov.b64 %at, row; {INDEX} ld.param.u32 %cell, [%at]; ld.param.u32 %cell, [%at+4];"
)
BY_POINTER = KERNEL.replace("PARAMETER", ".param .u64 row").replace(
    "BODY", f"ld.param.u64 %at, [row]; {INDEX} ld.global.u32 %cell, [%at];"
)
NO_ROOM = BY_POINTER.replace(".param .u32 i", ".param .u32 i, .param .b8 ballast[4076]")


@pytest.mark.parametrize(
    ("ptx", "arguments", "reason"),
    [
        (BY_VALUE, [f"hex={'00' * 16}", "0"], gaps.INDEXED_PARAMETER),
        (NO_ROOM, ["i32[4]", "0", f"hex={'00' * 4076}"], gaps.NO_ROOM),
        (BY_POINTER, ["i32[4]", "0"], None),  # it has taken the advice of both
    ],
    ids=["by value", "no room", "by pointer"],
)
def test_explain_and_launch_give_advice(capsys, tmp_path, ptx, arguments, reason):
    (path := tmp_path / "k.ptx").write_text(ptx)
    launch = ["launch", str(path), "k", "i32[1]", *arguments, "--backend=sim"]
    for command in (["instrument", str(path), "--explain"], launch):
        assert main(command) == 0
        given = re.findall(r"advice: (.*)", capsys.readouterr().out)
        assert given == ([gaps.ADVICE[reason]] if reason else [])
        assert main([*command, "--json"]) == 0
        document = json.loads(capsys.readouterr().out)
        assert document.get("summary", document)["advice"].get(reason) == gaps.ADVICE.get(reason)
