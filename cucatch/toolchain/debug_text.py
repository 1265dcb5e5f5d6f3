"""The copy of its PTX that a cubin holds when it was built with `-lineinfo` or `-G`.

ptxas keeps each line in its place, but empties those that hold a comment, `.loc`, `.file` or debug
data. One line table maps machine code to these lines, and another to the source. Together they
give back each `.loc`, without its column.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping

from cucatch import gaps
from cucatch.free_sums import without_fusing
from cucatch.textio import verbatim
from cucatch.toolchain.code import NoPtxError
from cucatch.toolchain.cubin import Cubin
from cucatch.toolchain.elf import DamagedError
from cucatch.toolchain.fused_sums import fused_modules
from cucatch.toolchain.line_tables import Place, Rows, read_table

Votes = Mapping[int, Counter[Place]]  # by line of PTX: the source of its machine instructions

_TEXT = ".nv_debug_ptx_txt"  # relocatable code adds a dot and a number
_MOST_LINES = 1 << 22
_MOST_BYTES = 1 << 28
_TARGET = re.compile(rb"\0\.target\s[^\0]{0,80}?\bsm_([0-9]{2,3}[af]?)\b")
_NOT_CODE = re.compile(r'//.*|"[^"]*"')
_ACCESS = re.compile(r"^(?!\.|.*\.param).*\[")
UNKNOWN_FILE = "module.ptx"
_ASSEMBLERS_OWN = ".text.__cuda_"  # such as long division
_NO_NAME = "$L__cucatch_inlined"


def is_in(cubin: Cubin) -> bool:
    return any(cubin.elf.sections(_TEXT))


def is_relocatable(cubin: Cubin) -> bool:
    return any(cubin.elf.sections(f"{_TEXT}."))


def virtual_target(cubin: Cubin) -> str:
    """Such as "90a"; "" if there is no text."""
    found = _TARGET.search(cubin.elf.content(next(cubin.elf.sections(_TEXT), None)))
    return found[1].decode() if found else ""


def modules_in(cubin: Cubin, *, options_are_known: bool) -> tuple[str, ...]:
    """Raises `NoPtxError` unless they are all that the machine code was made from.

    Where the options of ptxas are not known, the text is made to say if nothing may be fused.
    """
    texts = _texts(cubin)
    in_ptx = read_table(cubin, ".nv_debug_line_sass")
    in_source = read_table(cubin, ".debug_line")
    for section in cubin.elf.sections(".text."):
        if section.name not in in_ptx and not section.name.startswith(_ASSEMBLERS_OWN):
            raise NoPtxError(gaps.PARTLY_PTX)
    votes: dict[str, dict[int, Counter[Place]]] = {name: {} for name in texts}
    for section_name, rows in in_ptx.items():
        source = in_source.get(section_name, Rows([], []))
        for address, row in zip(*rows, strict=True):
            name = row.file or _TEXT
            if name not in texts or not 0 <= row.line <= len(texts[name]):
                raise DamagedError
            if row.line and not texts[name][row.line - 1]:
                raise NoPtxError(gaps.INCOMPLETE_PTX)
            if place := source.at(address):
                votes[name].setdefault(row.line, Counter())[place] += 1
    if not options_are_known:
        for name in texts.keys() - fused_modules(cubin, in_ptx, texts, _TEXT):
            texts[name] = list(map(without_fusing, texts[name]))
    return tuple(_with_line_info(lines, votes[name]) for name, lines in texts.items())


def _texts(cubin: Cubin) -> dict[str, list[str]]:
    texts, lines, size = {}, 0, 0
    for section in cubin.elf.sections(_TEXT):
        data = cubin.elf.content(section)
        lines, size = lines + data.count(0), size + len(data)
        if lines > _MOST_LINES or size > _MOST_BYTES:
            raise NoPtxError(gaps.TOO_MANY_LINES.format(f"{_MOST_LINES:,}"))
        if not _TARGET.search(data):
            raise DamagedError
        texts[section.name] = _without_sections(verbatim(data).split("\0"))
    return texts


def _without_sections(lines: list[str]) -> list[str]:
    """Only their labels are left."""
    inside = False
    for index, line in enumerate(lines):
        if inside or line.startswith(".section"):
            lines[index], inside = "", "}" not in line
    return lines


def _with_line_info(lines: list[str], votes: Votes) -> str:
    """Every line keeps its number."""
    files: dict[str, int] = {}

    def spelled(place: Place) -> str:
        return f"{files.setdefault(place.file, len(files) + 1)} {place.line} 0"

    def directives(place: Place) -> str:
        if place.caller is None:
            return f".loc {spelled(place)}"
        call = f"function_name {_NO_NAME}, inlined_at {spelled(place.caller)}"
        return f"{directives(place.caller)} .loc {spelled(place)}, {call}"

    for function in list(_runs_by_function(lines)):
        # One without any is the compiler's own helper, for which its caller is blamed.
        has_lines = any(index + 1 in votes for run in function for index in run)
        for run in function if has_lines else ():
            count: Counter[Place] = Counter()
            for index in run:
                count.update(votes.get(index + 1, ()))
            if count:
                lines[run.start - 1] = directives(count.most_common(1)[0][0])
            elif access := _first_access(lines, run):
                # ptxas merged it with another access. The line before would be a guess.
                lines[run.start - 1] = directives(Place(UNKNOWN_FILE, access + 1))
    lines += [f'.file {number} "{escaped(file)}"' for file, number in files.items()]
    lines += [".section .debug_str", "{", f"{_NO_NAME}:", ".b8 0", "}", ""]
    return "\n".join(lines)


def _runs_by_function(lines: list[str]) -> Iterator[list[range]]:
    """The stretches of a function's lines that no `.loc` can have interrupted."""
    depth, between_statements, start, runs = 0, True, 0, []
    for index, line in enumerate(lines):
        if not (code := _NOT_CODE.sub("", line).strip()):
            continue
        if depth > 0 and between_statements and not lines[index - 1]:
            if start:
                runs.append(range(start, index))
            start = index
        depth += code.count("{") - code.count("}")
        between_statements = code[-1] in ";:{}"
        if start and depth <= 0:
            yield [*runs, range(start, index + 1)]
            start, runs = 0, []


def _first_access(lines: list[str], run: range) -> int | None:
    return next((index for index in run if _ACCESS.search(lines[index])), None)


def escaped(file: str) -> str:
    return re.sub(r'["\\\x00-\x1f]', lambda found: f"\\{ord(found[0]):03o}", file)
