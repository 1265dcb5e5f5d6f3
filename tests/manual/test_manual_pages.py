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
CHANGELOG = ROOT / "CHANGELOG.md"
DOCS = sorted((ROOT / "docs").glob("*.md"))
REFERENCE = sorted((ROOT / "docs" / "reference").glob("*.md"))
MOST_WORDS = 12_000
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def first_block(page, language):
    return next(text for kind, text in FENCED.findall(page.read_text()) if kind == language)


def shows(block, printed):
    expected = "..." + re.sub(r"0x\w+", "0x...", block.strip()) + "..."
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    return doctest.OutputChecker().check_output(expected, printed, flags)


@pytest.mark.parametrize("page", [README, CHANGELOG, *DOCS, *REFERENCE], ids=lambda page: page.name)
def test_links_and_paths_lead_somewhere(page):
    text = page.read_text()
    for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", FENCED.sub("", text)):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"
    for path in re.findall(r"(?<![\w/.])(?:cucatch|examples|tests|tools)/[a-z_][\w/.]*\w", text):
        assert (ROOT / path).exists(), path


def test_the_manual_is_short():
    """As `wc -w` counts, without the generated reference."""
    pages = [page for page in (README, *DOCS) if page.name != "reference.md"]
    assert sum(len(page.read_text().split()) for page in pages) < MOST_WORDS


def test_the_pages_that_code_names_exist():
    sources = (p for p in (ROOT / "cucatch").rglob("*") if p.suffix in (".py", ".c", ".h"))
    named = {page for path in sources for page in re.findall(r"docs/\S+?\.md", path.read_text())}
    assert named
    assert [page for page in named if not (ROOT / page).exists()] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in DOCS if f"(docs/{page.name})" not in README.read_text()] == []


@pytest.mark.parametrize("module", [cucatch, cucatch.compiler], ids=lambda module: module.__name__)
def test_every_export_is_documented(module):
    manual = "".join(page.read_text() for page in (*DOCS, *REFERENCE))
    assert [name for name in module.__all__ if not re.search(rf"[`.]{name}\b", manual)] == []


def test_the_report_shown_is_the_demos():
    command = [sys.executable, "examples/demo.py"]
    printed = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert shows(first_block(ROOT / "docs" / "reports.md", ""), printed), printed


@pytest.mark.gpu
def test_the_readme_opens_with_a_real_run():
    line, _, shown = first_block(README, "console").partition("\n")
    words = [sys.executable if word == "python" else word for word in shlex.split(line)[1:]]
    command = [sys.executable, "-m", *words]
    ran = subprocess.run(
        command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    assert ran.returncode == 1
    assert shows(shown, ran.stdout), ran.stdout


def test_the_first_examples_catch_the_bug(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    page = ROOT / "docs" / "kernels.md"
    [launch] = re.findall(r"^cucatch (launch .*)", page.read_text(), re.MULTILINE)
    assert main.main(shlex.split(launch)) == 1
    exec(first_block(page, "python"), {})
    assert capsys.readouterr().out.count("at         examples/blur.cu:8") == 2
