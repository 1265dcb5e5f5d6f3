"""The ptxas options that shaped some machine code, from a record of its command line."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from cucatch import gaps
from cucatch.toolchain.code import NoPtxError

DEBUG = ("-g", "--dont-merge-basicblocks", "--return-at-end")  # what nvcc's -G passes

_SPELLINGS = {
    "-fmad": "--fmad",
    "-maxrregcount": "--maxrregcount",
    "--opt-level": "-O",
    "--device-debug": "-g",
    "--generate-line-info": "-lineinfo",
    "-no-bb-merge": "--dont-merge-basicblocks",
    "-ret-end": "--return-at-end",
    "-dlcm": "--def-load-cache",
    "-dscm": "--def-store-cache",
    "-flcm": "--force-load-cache",
    "-fscm": "--force-store-cache",
    "-Ofc": "--Ofast-compile",
    "-optf": "--options-file",
}
_FLAGS = frozenset((*DEBUG, "-lineinfo"))
# These say what to read and write, what to print, or how many threads to use.
_DROPPED = frozenset(
    (
        *("-o", "--output-file", "-arch", "--gpu-name", "-m", "-m64", "--machine"),
        *("-c", "--compile-only", "-e", "--entry", "-ias", "--input-as-string"),
        *("-v", "--verbose", "-w", "--disable-warnings", "-Werror", "--warning-as-error"),
        *("-split-compile", "--split-compile"),
    )
)


def read_options(command: str) -> tuple[str, ...]:
    """One word for each option, in one spelling, such as `--fmad=false`, `-O1` and `-g`.

    An option that is not known here is kept, since it may change results.
    """
    options = {}
    for name, value in _pairs(command.split()):
        if name == "--options-file":
            raise NoPtxError(gaps.OPTIONS_FILE)
        if name not in _DROPPED and not name.lstrip("-").startswith("warn-"):
            options[name] = name + value if name == "-O" or not value else f"{name}={value}"
    return tuple(options.values())


def fuses_multiplies(options: Sequence[str]) -> bool:
    """Whether ptxas may turn a `mul` and an `add` into one `fma`, which rounds otherwise."""
    return not {"--fmad=false", "-g", "-O0"}.intersection(options)


def _pairs(words: list[str]) -> Iterator[tuple[str, str]]:
    for word, following in zip(words, [*words[1:], "-"], strict=False):
        if not word.startswith("-"):
            continue  # a value, or the input
        name, equals, value = word.partition("=")
        name = _SPELLINGS.get(name, name)
        if name.startswith("-O") and name[2:].isdigit():
            name, value = "-O", name[2:]
        elif not (equals or name in _FLAGS or following.startswith("-")):
            value = following
        yield name, value
