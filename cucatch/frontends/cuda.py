"""CUDA C++ to PTX through NVRTC, which needs neither a GPU nor a system toolkit.

Source that NVRTC refuses for its host code goes to nvcc.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from cucatch import textio
from cucatch.errors import CucatchError, InputError
from cucatch.frontends import cuda_files
from cucatch.frontends.cuda_headers import PRELUDE, standard_headers
from cucatch.frontends.cuda_nvcc import Rejected, compile_program, with_steady_names
from cucatch.frontends.cuda_toolkit import find_toolkit
from cucatch.frontends.cuda_types import signature_comments

# PTX for the first runs on every supported GPU. Source that needs more gets the second.
DEFAULT_ARCHITECTURES = (75, 90)

_SHOWN_ERRORS = 5
_INSTALL = 'run `pip install ".[cu13]"` (or [cu12]) in a clone of cucatch, or give cucatch PTX'
_TAKES_A_VALUE = {
    "-I": "-I",
    "-D": "-D",
    "-U": "-U",
    "-isystem": "-I",
    "-include": "--pre-include=",
    "-arch": "-arch=",
    "--gpu-architecture": "-arch=",
    "-std": "-std=",
    "--std": "-std=",
}
_ARCHITECTURE = re.compile(r"(?:-arch|--gpu-architecture)=(?:sm_|compute_)?(.*)", re.S)
_ERROR = re.compile(r"^(.*)\((\d+)\): (?:catastrophic |internal )?error(?: #[\w-]+)?: (.*)", re.M)
_PREPROCESSOR_ERROR = re.compile(r"^(.*?):(\d+):(?:\d+:)? (?:fatal )?error: (.*)", re.M)
_FILE = re.compile(r'^(\s*\.file\s+\d+\s+)"((?:[^"\\\n]|\\.)*)"', re.M)
_HOST_CODE = re.compile(rb"<<<|\bmain\s*\(")
_MISSING_HEADER = re.compile(r"(?:cannot|could not) open source file")
_DEBUG = {"-G", "--device-debug"}
_LINE_INFO = {"-lineinfo", "--generate-line-info"}
_NVRTC_DEFAULTS = (
    ("-default-device", "--device-as-default-execution-space"),
    ("-device-int128", "--device-int128"),
)


def compile_source(
    code: str | bytes,
    name: str,
    options: Sequence[str] = (),
    *,
    architecture: int | None = None,
    with_signatures: bool = False,
) -> str:
    """PTX with line info. `architecture` (90 for sm_90) applies unless `options` name one.

    `with_signatures` adds each kernel's `signatures.comment`, which takes a second build with -G.
    """
    source = cuda_files.for_nvrtc(textio.as_bytes(code, name), name)
    nvrtc = _load_nvrtc(name)
    flags = _translate(options)
    if any(flag.startswith("-arch=") for flag in flags):
        attempts = [flags]
    else:
        supported = nvrtc.nvrtcGetSupportedArchs()[1]
        wanted = DEFAULT_ARCHITECTURES if architecture is None else (architecture,)
        nearest = (max((a for a in supported if a <= want), default=want) for want in wanted)
        attempts = [[*flags, f"-arch=compute_{number}"] for number in nearest]
    headers = {os.fsencode(key): text.encode() for key, text in standard_headers().items()}
    headers |= cuda_files.headers_for_nvrtc(source, name, flags)
    try:
        compiler = functools.partial(_compile, nvrtc, source, name, headers)
        ptx = _first_to_compile(compiler, attempts, with_signatures)
    except Rejected as rejection:
        ptx = _with_nvcc(source, name, attempts, with_signatures, str(rejection))
    return _restore_name(ptx, name)


def _with_nvcc(
    source: bytes, name: str, attempts: list[list[str]], with_signatures: bool, nvrtc_log: str
) -> str:
    """Host code draws errors of every kind from NVRTC, so only nvcc can tell it from a mistake."""
    first = _ERROR.search(nvrtc_log)
    if first is None:  # the options are at fault
        raise _explain(nvrtc_log, name) from None
    if first[1] != name and (fault := cuda_files.fault_of_header(first[1], first[3])):
        raise fault from None
    has_host_code = _HOST_CODE.search(source) or _MISSING_HEADER.search(nvrtc_log)
    try:
        compiler = functools.partial(compile_program, find_toolkit(), source, name)
        return with_steady_names(_first_to_compile(compiler, attempts, with_signatures))
    except CucatchError as missing:
        advice = f"Host code and its headers need nvcc, but {missing}." if has_host_code else ""
        raise _explain(nvrtc_log, name, advice) from None
    except Rejected as rejection:
        # An error that nvcc does not share is about host code too, such as a call of cudaFree.
        messages = [error[3] for error in _ERROR.finditer(str(rejection))]
        knows_better = has_host_code or (messages and first[3] not in messages)
        raise _explain(str(rejection) if knows_better else nvrtc_log, name) from None


def _first_to_compile(
    compiler: Callable[[list[str]], str], attempts: list[list[str]], with_signatures: bool
) -> str:
    flags, *others = attempts
    try:
        ptx = compiler(flags)
    except Rejected:
        if not others:
            raise
        return _first_to_compile(compiler, others, with_signatures)
    if with_signatures and ".entry" in ptx:
        # Some source compiles only when it is optimised. Its mangled names still give types.
        with contextlib.suppress(Rejected):
            debug = [*(flag for flag in flags if flag not in _LINE_INFO), "-G"]
            ptx += "\n" + signature_comments(ptx if _DEBUG.intersection(flags) else compiler(debug))
    return ptx


def _load_nvrtc(name: str) -> Any:
    try:
        nvrtc = importlib.import_module("cuda.bindings.nvrtc")
        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError, OSError):
        raise InputError(f"CUDA C++ needs NVRTC, which was not found: {_INSTALL}", name) from None
    return nvrtc


def _translate(options: Sequence[str]) -> list[str]:
    """Options as people give them to nvcc, in a form that NVRTC takes too."""
    if isinstance(options, str) or not all(isinstance(option, str) for option in options):
        raise CucatchError(f"options must be a sequence of strings, such as ('-G',): {options!r}")
    flags = []
    remaining = iter(options)
    for option in remaining:
        if option in _TAKES_A_VALUE:
            option = _TAKES_A_VALUE[option] + next(remaining, "")
        if match := _ARCHITECTURE.fullmatch(option):
            if match[1] != "native":
                flags.append(f"-arch=compute_{match[1]}")
        elif not re.fullmatch(r"-O[0-3]|-g|--expt-relaxed-constexpr", option):  # host-side flags
            flags.append(option)
    if (_DEBUG | _LINE_INFO).isdisjoint(flags):
        flags.append("-lineinfo")
    return flags


@functools.cache
def _include_folders() -> tuple[Path, ...]:
    """The first CUDA headers and the first CCCL found. The wheels' match the wheel's NVRTC."""
    candidates = list(_candidate_folders())
    found = (
        next((folder for folder in candidates if (folder / header).is_file()), None)
        for header in ("cuda/std/cstdint", "cuda_fp16.h", "crt/host_defines.h")
    )
    return tuple(dict.fromkeys(folder for folder in found if folder is not None))


def _candidate_folders() -> Iterator[Path]:
    major = _load_nvrtc("").nvrtcVersion()[1]
    wheels = (f"cu{major}", "cuda_cccl", "cuda_runtime", "cuda_nvcc")
    roots = [Path(entry, "nvidia", wheel).absolute() for entry in sys.path for wheel in wheels]
    roots += [Path(os.environ[name]) for name in ("CUDA_HOME", "CUDA_PATH") if os.environ.get(name)]
    if nvcc := shutil.which("nvcc"):
        roots.append(Path(nvcc).resolve().parent.parent)
    roots += [*Path(sys.prefix).glob("targets/*"), Path("/usr/local/cuda")]
    for root in roots:
        yield root / "include" / "cccl"
        yield root / "include"


def _compile(
    nvrtc: Any, source: bytes, name: str, headers: dict[bytes, bytes], flags: list[str]
) -> str:
    flags = [
        f"--pre-include={PRELUDE}",
        *flags,
        *(names[0] for names in _NVRTC_DEFAULTS if set(names).isdisjoint(flags)),
        *(f"-I{path}" for path in _include_folders()),
    ]
    status, program = nvrtc.nvrtcCreateProgram(
        source, os.fsencode(name), len(headers), list(headers.values()), list(headers)
    )
    if status:
        raise Rejected(status.name)
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), [os.fsencode(f) for f in flags])
        if status:
            log = _fetch(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
            raise Rejected(log or status.name)
        ptx = _fetch(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
    if not ptx:
        raise Rejected("these options make NVRTC emit no PTX")
    return ptx


def _fetch(program: Any, get_size: Any, get_text: Any) -> str:
    buffer = bytes(max(get_size(program)[1], 2))  # filled in place, so never a shared short one
    get_text(program, buffer)
    return textio.verbatim(buffer.rstrip(b"\0"))


def _restore_name(ptx: str, name: str) -> str:
    """NVRTC makes the source's name absolute, even where it is no path."""
    absolute = os.fsencode(os.path.abspath(name))
    quoted = "".join(
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03o}"
        for byte in os.fsencode(name)
    )

    def rename(match: re.Match[str]) -> str:
        path = textio.verbatim_bytes(match[2]).decode("unicode_escape").encode("latin-1")
        return f'{match[1]}"{quoted}"' if os.path.abspath(path) == absolute else match[0]

    return _FILE.sub(rename, ptx)


def _explain(log: str, name: str, advice: str = "") -> InputError:
    """One message: the first error's place and source line, then the next few errors."""
    errors = list(_ERROR.finditer(log)) or list(_PREPROCESSOR_ERROR.finditer(log))
    if not errors:
        lines = [line for line in log.splitlines() if "error" in line] or log.splitlines()
        return InputError("cannot compile: " + lines[0].removeprefix("nvrtc: error: "), name)
    first = errors[0]
    excerpt = log[first.end() :].split("\n\n")[0].splitlines()[1:7]
    lines = [f"compile error: {first[3]}", *(line[:200] for line in excerpt)]
    lines += [f"  also {e[1]}:{e[2]}: {e[3]}" for e in errors[1:_SHOWN_ERRORS]]
    if len(errors) > _SHOWN_ERRORS:
        lines.append(f"  and {len(errors) - _SHOWN_ERRORS} more")
    if advice:
        lines.append(f"  {advice}")
    if _MISSING_HEADER.search(first[3]) and not _include_folders():
        lines.append(f"  No CUDA header package was found: {_INSTALL}.")
    return InputError("\n".join(lines), first[1], int(first[2]))
