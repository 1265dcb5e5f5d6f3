"""Suppression files: what they match, and what is refused."""

import pytest

from cucatch import Kind, Violation
from cucatch.cli.main import main
from cucatch.run.supervisor.suppressions import read_suppressions, suppression_for
from cucatch.runtime.report_text import kernel_title
from cucatch.toolchain.demangle import demangle, plain_name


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


def run_with_rules(runner, rules, code):
    path = runner.folder / "rules"
    path.write_text("\n".join(["cucatch-suppressions 1", *rules]))
    return runner.python(code, flags=["--suppressions", path])


REACH = """
first, second = cu.malloc(400), cu.malloc(400)
def reach(kernel, pointer, at):
    cu.MemsetD32_v2(second, 0, 100)
    cu.launch(kernel, 1, pointer, (second - first) // 4 + at)
    return cu.read(second, 100)[at]
def known(): return reach("poke", first, 1)
def unknown(): return reach("poke", first, 2)
print(known(), unknown(), reach("poke_through", cu.table(first), 3))
"""


@pytest.mark.parametrize(
    ("rule", "written", "reported"),
    [
        ("out-of-bounds kernel=poke", "7 7 0", ["poke_through"]),
        ("* file=kernels.cu line=8", "7 7 0", ["poke_through"]),
        ("* host=known", "7 0 0", ["poke", "poke_through"]),
        ("out-of-bounds file=*.cu", "7 7 7", []),
        ("use-after-free kernel=poke*", "0 0 0", ["poke", "poke_through"]),
        ("* kernel=poke line=9", "0 0 0", ["poke", "poke_through"]),
    ],
)
def test_only_a_suppressed_access_goes_ahead(either_driver, rule, written, reported):
    done = run_with_rules(either_driver, [rule], REACH)
    assert done.stdout.strip() == written, str(done)
    assert [violation.kernel for violation in done.violations] == reported, str(done)


def test_the_offered_lines_let_the_program_run_as_it_would(either_driver):
    reports = either_driver.python(REACH).violations
    assert [(v.reached.size, v.address - v.reached.base) for v in reports] == [(400, 4), (400, 12)]
    done = run_with_rules(either_driver, [violation.suppression for violation in reports], REACH)
    assert (done.status, done.stdout.strip()) == (0, "7 7 7"), str(done)


def test_a_numba_kernel_is_named_without_the_tags_that_change_between_runs(tmp_path):
    def violation(version, name="axpy"):
        mangled = f"_ZN4work4main12_3clocals_3e4{name}B2v{version}B4cw51Ei"
        return Violation(
            Kind.OUT_OF_BOUNDS, "read", 0, kernel=demangle(mangled), mangled_kernel=mangled
        )

    assert kernel_title(violation(1).kernel) == "work::main::axpy(int)"
    whole_name = f"* kernel='{plain_name(violation(1).mangled_kernel)}'"
    lines = ["cucatch-suppressions 1", suppression_for(violation(1)), whole_name]
    (tmp_path / "rules").write_text("\n".join(lines))
    offered, as_before = read_suppressions(str(tmp_path / "rules"))
    assert offered.matches(violation(2)) and not offered.matches(violation(1, "scal"))
    assert as_before.matches(violation(1))
