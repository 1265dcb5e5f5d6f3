"""Suppression files: what they match, and what is refused."""

import pytest

from cucatch.cli.main import main
from cucatch.integrations.run.suppressions import read_suppressions


def test_suppressions(stand_in, native, tmp_path):
    rules = tmp_path / "rules"
    lines = ["cucatch-suppressions 1", "double-free host=free_*", "leak file=native.c", "* line=1"]
    rules.write_bytes("\r\n".join(lines).encode("utf-16"))
    flags = ["--suppressions", rules, "--leak-check"]
    done = stand_in.run(native, "free-twice", "leak", flags=flags)
    assert (done.status, done.violations) == (0, []), str(done)
    assert list(done.summary["suppressed"].values()) == [1, 1, 0]


@pytest.mark.parametrize(
    ("line", "conditions"),
    [
        ("* file=*#2/k.cu", {"file": "*#2/k.cu"}),
        ("* host={lambda()#1}\t# it's known", {"host": "{lambda()#1}"}),
        ("* file='a #b.cu' #line=3", {"file": "a #b.cu"}),
        ("* file=./k.cu line=007", {"file": "k.cu", "line": "7"}),
    ],
)
def test_conditions_mean_what_they_would_in_a_shell(tmp_path, line, conditions):
    (tmp_path / "rules").write_text(f"cucatch-suppressions 1\n  # a comment\n{line}")
    (rule,) = read_suppressions(str(tmp_path / "rules"))
    assert dict(rule.conditions) == conditions


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("leak\n", ":1: the first line must be"),
        ("# mine\ncucatch-suppressions 2\n", ":2: this cucatch reads version 1"),
        ("cucatch-suppressions 1\n\noverflow\n", ":3: unknown kind 'overflow'"),
        ("cucatch-suppressions 1\n* name=k\n", ":2: 'name=k' is not KEY=PATTERN"),
        ("cucatch-suppressions 1\n* file='a\n", ":2: no closing quotation"),
    ],
)
def test_bad_suppressions(capsys, tmp_path, text, message):
    (tmp_path / "rules").write_text(text)
    assert main(["run", "--suppressions", str(tmp_path / "rules"), "true"]) == 2
    assert f"rules{message}" in capsys.readouterr().err
