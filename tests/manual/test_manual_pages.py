"""The README and the manual point at things that exist, and show what really happens."""

import doctest
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import cucatch
import cucatch.compiler
from cucatch.cli import main

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
DOCS = sorted((ROOT / "docs").glob("*.md"))
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def first_block(page, language):
    return next(text for kind, text in FENCED.findall(page.read_text()) if kind == language)


@pytest.mark.parametrize("page", [README, *DOCS], ids=lambda page: page.name)
def test_links_and_paths_lead_somewhere(page):
    text = page.read_text()
    for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", FENCED.sub("", text)):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"
    for path in re.findall(r"(?<![\w/.])(?:cucatch|examples|tests|tools)/[a-z_][\w/.]*\w", text):
        assert (ROOT / path).exists(), path


def test_the_readme_lists_every_page():
    assert [page.name for page in DOCS if f"(docs/{page.name})" not in README.read_text()] == []


@pytest.mark.parametrize("module", [cucatch, cucatch.compiler], ids=lambda module: module.__name__)
def test_every_export_is_documented(module):
    manual = "".join(page.read_text() for page in DOCS)
    assert [name for name in module.__all__ if not re.search(rf"[`.]{name}\b", manual)] == []


def test_the_reports_shown_are_the_demos():
    command = [sys.executable, "examples/demo.py"]
    printed = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    for page in (README, ROOT / "docs" / "reports.md"):
        shown = "..." + re.sub(r"0x\w+", "0x...", first_block(page, "")) + "..."
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        assert doctest.OutputChecker().check_output(shown, printed, flags), printed


def test_the_first_examples_catch_the_bug(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    [launch] = re.findall(r"^cucatch (launch .*)", README.read_text(), re.MULTILINE)
    assert launch in (ROOT / "docs" / "commands.md").read_text()
    assert main.main(shlex.split(launch)) == 1
    exec(first_block(ROOT / "docs" / "python-api.md", "python"), {})
    assert capsys.readouterr().out.count("at         examples/blur.cu:8") == 2
