"""Environment variables and size limits"""

import importlib
import re
import string
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cucatch
from reference_pages.markdown import bullets, code, sentence, table

_PACKAGE = Path(cucatch.__file__).parent
# A comment that starts with `#:`, or `///` in C, and the line that it describes. In the comment,
# each `{}` is the next constant of that line, and `{NAME}` is another of its file. Either may have
# a unit, as in `{:bytes}`.
_MARKED = re.compile(r"((?:^ *(?:#:|///) .*\n)+)(.*)", re.MULTILINE)
_VARIABLE = re.compile(r'"([A-Z][A-Z_]+)"')
_C_CONSTANT = re.compile(r"\b([A-Z_]+)\]? = (\d+)(?: << (\d+))?")
_UNITS = {  # the largest first
    "bytes": {"GiB": 1 << 30, "MiB": 1 << 20, "KiB": 1 << 10, "bytes": 1},
    "seconds": {"days": 24 * 3600, "s": 1},
    "microseconds": {"s": 10**6, "ms": 1000, "µs": 1},
}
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
    for path, comment, line in _marked_lines():
        constants = _constants(path)
        if variable := _VARIABLE.search(line):
            variables.append((code(variable[1]), _WithUnits().vformat(comment, (), constants)))
            continue
        if not re.search(r"\{(:\w+)?\}", comment):
            raise ValueError(f"{path}: the comment on `{line.strip()}` needs a {{}} for its value")
        own = [constants[name] for name in _names(path, line)]
        section = _SECTIONS.get(path.parts[0], _COMPILER)
        limits[section].append(_WithUnits().vformat(comment, own, constants))
    yield from ("## Environment variables", table(("Variable", "Meaning"), sorted(variables)))
    yield "## Size limits"
    for title, items in limits.items():
        yield from (f"### {title}", bullets(items))


def _marked_lines() -> Iterator[tuple[Path, str, str]]:
    for path in sorted(_PACKAGE.rglob("*")):
        if path.suffix in (".py", ".c", ".h"):
            for comment, line in _MARKED.findall(path.read_text()):
                meaning = re.sub(r"^ *\S+", "", comment, flags=re.MULTILINE)
                yield path.relative_to(_PACKAGE), sentence(meaning), line


def _constants(path: Path) -> dict[str, Any]:
    if path.suffix == ".py":
        return vars(importlib.import_module(".".join(["cucatch", *path.with_suffix("").parts])))
    found = _C_CONSTANT.findall((_PACKAGE / path).read_text())
    return {name: int(number) << int(shift or 0) for name, number, shift in found}


def _names(path: Path, line: str) -> list[str]:
    if path.suffix == ".py":
        return line.partition(" = ")[0].split(", ")
    return [name for name, _, _ in _C_CONSTANT.findall(line)]


class _WithUnits(string.Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        if format_spec not in _UNITS:
            return format(value, format_spec or ",")
        *larger, least = _UNITS[format_spec].items()
        unit, size = next((pair for pair in larger if value % pair[1] == 0), least)
        return f"{value / size:,.10g} {unit}"
