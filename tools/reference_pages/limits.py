"""Environment variables and size limits"""

import importlib
import re
from collections.abc import Iterator
from pathlib import Path

import cucatch
from reference_pages.markdown import code, sentence, table

_PACKAGE = Path(cucatch.__file__).parent
# A comment that starts with `#:`, or `///` in C, and the line that it describes.
_MARKED = re.compile(r"((?:^ *(?:#:|///) .*\n)+)(.*)", re.MULTILINE)
_VARIABLE = re.compile(r'"([A-Z][A-Z_]+)"')
_C_CONSTANT = re.compile(r"\b([A-Z_]+)\]? = (\d+)(?: << (\d+))?")
_COMPILER = "The compiler"
_SECTIONS = {  # by the first part of a file's path
    "run": "`cucatch run`",
    "integrations": "Frameworks",
    "abi.py": "Tables on the device",
    "runtime": "`Sanitizer`",
    "simulator": "The simulator",
}


def parts() -> Iterator[str]:
    variables, limits = [], {title: [] for title in (*_SECTIONS.values(), _COMPILER)}
    for path, meaning, line in _marked_lines():
        if variable := _VARIABLE.search(line):
            variables.append((code(variable[1]), meaning))
        else:
            limits[_SECTIONS.get(path.parts[0], _COMPILER)].append((meaning, _values(path, line)))
    yield from ("## Environment variables", table(("Variable", "Meaning"), sorted(variables)))
    yield "## Size limits"
    for title, rows in limits.items():
        yield from (f"### {title}", table(("Limit", "Value"), sorted(rows)))


def _marked_lines() -> Iterator[tuple[Path, str, str]]:
    for path in _PACKAGE.rglob("*"):
        if path.suffix in (".py", ".c", ".h"):
            for comment, line in _MARKED.findall(path.read_text()):
                meaning = re.sub(r"^ *\S+", "", comment, flags=re.MULTILINE)
                yield path.relative_to(_PACKAGE), sentence(meaning), line


def _values(path: Path, line: str) -> str:
    if path.suffix == ".py":
        module = importlib.import_module(".".join(["cucatch", *path.with_suffix("").parts]))
        values = {name: getattr(module, name) for name in line.partition(" = ")[0].split(", ")}
    else:
        values = {name: int(n) << int(shift or 0) for name, n, shift in _C_CONSTANT.findall(line)}
    return ", ".join(f"{code(name.lstrip('_'))} = {_number(n, name)}" for name, n in values.items())


def _number(value: int, name: str) -> str:
    if re.search("_BYTES|BUDGET|EXTRA_HEAP|LARGEST", name):
        for shift, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
            if value % (1 << shift) == 0:
                return f"{value >> shift:,} {unit}"
    return f"{value:,}"
