"""The reference is current, the manual's examples run, and filecheck leaves nothing out."""

import ast
import doctest
import importlib.metadata
import re
import shlex
import sys
from pathlib import Path

import pytest
import reference
from plugin_helpers import install_example
from xdsl.xdsl_opt_main import xDSLOptMain

from cucatch import passes
from cucatch.cli import main, opt
from cucatch.cli.opt_arguments import ALL_PASSES, flag_of
from cucatch.dialects.ptx import PTX
from cucatch.dialects.state import CUCATCH

ROOT = Path(__file__).parents[2]
PAGES = ("design.md", "embedding.md", "mlir.md", "passes.md")
QUOTED = {"cuda": ".cu", "py": ".py", "toml": ".toml"}
FILECHECK = "\n".join(
    path.read_text()
    for path in sorted((ROOT / "tests" / "filecheck").glob("*/*"))
    if path.is_file()
)


def xdsl_opt(arguments):
    if not importlib.metadata.entry_points(group="xdsl.universe", name="cucatch"):
        pytest.skip("xdsl-opt finds cucatch only once it is installed")
    xDSLOptMain(args=arguments).run()


COMMANDS = {"cucatch": main.main, "cucatch-opt": opt.main, "xdsl-opt": xdsl_opt}


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.M | re.S
    )


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run_and_print_what_is_shown(page, tmp_path, monkeypatch, capsys):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    if page == "passes.md":
        install_example(tmp_path, monkeypatch)
    commands = [
        c for block in blocks(page, "console") for c in re.split(r"^\$ ", block, flags=re.M)[1:]
    ]
    programs = blocks(page, "python")
    assert commands or programs
    for command in commands:
        line, _, shown = command.replace("\\\n", "").partition("\n")
        program, *arguments = shlex.split(line)
        try:
            status = COMMANDS[program](arguments)
        except SystemExit as stop:  # as after --help
            status = stop.code
        out, err = capsys.readouterr()
        assert status != main.BAD_USE, err
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        assert doctest.OutputChecker().check_output(shown, err + out, flags), f"{line}\n{err}{out}"
    namespace = {"__name__": "__main__"}
    for program in programs:
        exec(compile(program, page, "exec", dont_inherit=True), namespace)
    if page == "passes.md":
        assert capsys.readouterr().err == "".join(blocks(page, "text"))
    examples = [path for path in (ROOT / "examples").rglob("*") if path.suffix in QUOTED.values()]
    for quoted in (block for language in QUOTED for block in blocks(page, language)):
        assert any(quoted in path.read_text() for path in examples)


def test_the_reference_is_current_and_complete():
    pages = reference.pages()
    stored = [reference.DOCS / "reference.md", *(reference.DOCS / "reference").iterdir()]
    advice = f"run {sys.executable} tools/reference.py"
    assert {path: path.read_text() for path in stored} == pages, advice

    named = set(re.findall(r"\w+", "".join(pages.values())))
    classes = [item.__name__ for item in (*PTX.operations, *CUCATCH.operations, *ALL_PASSES)]
    assert {*classes, *passes.Status.__members__, *passes.__all__} - named == set()
    for name in ("commands.md", "limits.md"):
        assert "|  |" not in pages[reference.DOCS / "reference" / name], "a row has no meaning"


def test_every_op_and_pass_has_a_filecheck_test():
    checked = set(re.findall(r"[\w.]+", "\n".join(re.findall(r"// CHECK.*", FILECHECK))))
    assert {op.name for op in (*PTX.operations, *CUCATCH.operations)} <= checked
    run = set(re.findall(r"--[\w-]+", "\n".join(re.findall(r"// RUN:.*", FILECHECK))))
    assert {flag_of(item) for item in ALL_PASSES} <= run


def test_every_verifier_error_has_a_filecheck_test():
    expected = re.findall(r"expected-error.*?\{\{(.*)\}\}", FILECHECK)
    patterns = []
    for path in (ROOT / "cucatch" / "dialects").glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "VerifyException":
                parts = getattr(node.args[0], "values", node.args)
                fixed = (re.escape(p.value) for p in parts if isinstance(p, ast.Constant))
                patterns.append(".*".join(fixed))
    assert patterns
    assert [p for p in patterns if not any(re.search(p, text) for text in expected)] == []
