"""From a file or a string to PTX, through whichever front end reads it."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from cucatch import manifest_io, signatures, textio
from cucatch.blame import GENERATED_PTX
from cucatch.errors import CucatchError, InputError
from cucatch.frontends.ptx import dumps
from cucatch.manifest import Kernel, Manifest, Parameter
from cucatch.settings import Settings

_CODE = "<code>"
_LANGUAGES = {".cu": "cu", ".cuh": "cu", ".ptx": "ptx", ".mlir": "mlir"}
_COMMENT = re.compile(r"//[^\n]*|/\*.*?(?:\*/|\Z)", re.S)
_PTX = re.compile(r"\s*\.(version|target|address_size|visible|entry|func|extern|global)\b")
_MLIR = re.compile(r"^\s*\"?(gpu\.(module|func)|builtin\.module|func\.func)\b|\bmemref<", re.M)
_CUDA = re.compile(r"__global__|__device__|^\s*#\s*include\b", re.M)
_RELOCATABLE = {"-rdc=true", "--relocatable-device-code=true", "-dc", "--device-c"}
_ARCHITECTURE = re.compile(r"(?:-arch|--gpu-architecture)[= ](?:sm_|compute_)?(\d{2,4})")
_CACHED_MODULES = 64


class Source(NamedTuple):
    text: str  # of CUDA C++, only for reports to quote
    name: str
    language: str  # "cu", "ptx" or "mlir"
    data: bytes = b""  # as it was saved, which is how CUDA C++ goes to the compiler


class Built(NamedTuple):
    ptx: str
    manifest: Manifest
    original: str | None  # the PTX that it was made from, if there was any


def read_source(path: str | os.PathLike[str] | None, code: str | bytes | None = None) -> Source:
    if (path is None) == (code is None):
        raise CucatchError("give either a path or code=, and not both")
    if isinstance(code, str | bytes):
        data = textio.as_bytes(code, _CODE)
        text = textio.input_text(data, _CODE)
        guess = _guess_language(text) or "cu"
        return Source(text, f"{_CODE}.{guess}", guess, data)
    if not isinstance(path, str | os.PathLike):
        raise CucatchError(f"cannot load a {type(code if path is None else path).__name__}")
    name = os.fspath(path)
    if "\n" in name and not os.path.exists(name):
        raise CucatchError("the first argument is a path; pass source text as code=...")
    data = textio.read_bytes(name)
    text = textio.input_text(data, name)
    language = _LANGUAGES.get(os.path.splitext(name)[1].lower()) or _guess_language(text)
    if language is None:
        raise InputError("this is not CUDA C++ (.cu), PTX (.ptx) or MLIR (.mlir)", name)
    return Source(text, name, language, data)


def _guess_language(text: str) -> str | None:
    if dumps.is_dump(text):
        return "ptx"
    text = _COMMENT.sub("", text)
    if _PTX.match(text):
        return "ptx"
    if _CUDA.search(text):
        return "cu"
    return "mlir" if _MLIR.search(text) else None


def build(
    source: Source,
    settings: Settings,
    options: Sequence[str] = (),
    architecture: int | None = None,
    *,
    checked: bool = True,
) -> Built:
    """Results are kept for the life of the process."""
    if isinstance(options, str):
        raise CucatchError(f"options must be a sequence of strings, such as ({options!r},)")
    if not isinstance(options, Sequence) or not all(isinstance(o, str) for o in options):
        raise CucatchError(f"options must be a sequence of strings, such as ('-G',): {options!r}")
    if source.language == "mlir":
        return _instrument_mlir(source.text, source.name, settings)
    if source.language == "ptx":
        ptx = source.text
        if dumps.is_dump(ptx):
            ptx = dumps.for_architecture(ptx, source.name, _asked_for(options) or architecture)
        return _from_ptx(_with_signatures(ptx), source.name, settings if checked else None)
    # Headers may have changed since last time, and only the compiler knows which they are.
    has_own_headers = re.search(r'#\s*include\s*"', source.text) or any(map(_adds_headers, options))
    compile_cuda = _compile.__wrapped__ if has_own_headers else _compile
    ptx = compile_cuda(source.data, source.name, tuple(options), architecture)
    if _RELOCATABLE.intersection(options):
        settings = replace(settings, relocatable=True)
    try:
        return _from_ptx(ptx, GENERATED_PTX, settings if checked else None)
    except InputError as error:
        raise InputError(str(error), source.name) from None


@functools.lru_cache(_CACHED_MODULES)
def _with_signatures(ptx: str) -> str:
    """PTX from a -G build describes its kernels' parameters."""
    if ".debug_info" not in ptx or manifest_io.MARKER in ptx or dumps.is_dump(ptx):
        return ptx
    from cucatch.frontends.cuda_types import signature_comments

    return f"{ptx}\n{signature_comments(ptx)}"


def _asked_for(options: Sequence[str]) -> int | None:
    found = _ARCHITECTURE.findall(" ".join(options))
    return int(found[-1]) if found else None


def _adds_headers(option: object) -> bool:
    return str(option).startswith(("-I", "-i", "--include", "--pre-include"))


@functools.lru_cache(_CACHED_MODULES)
def _compile(data: bytes, name: str, options: tuple[str, ...], architecture: int | None) -> str:
    from cucatch.frontends.cuda import compile_source

    return compile_source(data, name, options, architecture=architecture, with_signatures=True)


@functools.lru_cache(_CACHED_MODULES)
def _from_ptx(ptx: str, name: str, settings: Settings | None) -> Built:
    """Without settings, no checks are added."""
    if manifest := manifest_io.extract(ptx, name):
        return Built(ptx, manifest, None)
    plain = ptx
    if dumps.is_dump(ptx):  # no assembler reads that
        from cucatch.compiler import to_ptx
        from cucatch.frontends.ptx.builder import parse_ptx

        plain = to_ptx(parse_ptx(ptx, name))
    if settings is None:
        return _describe(plain, name)
    from cucatch.compiler import instrument

    module = instrument(ptx, name, settings)
    return Built(module.ptx, module.manifest, plain)


@functools.lru_cache(_CACHED_MODULES)
def _instrument_mlir(text: str, name: str, settings: Settings) -> Built:
    from cucatch.compiler import finish, instrument_ir
    from cucatch.frontends.mlir import parse_kernels
    from cucatch.transforms.base import is_lowered

    parsed = parse_kernels(text, name)
    module = finish(parsed) if is_lowered(parsed) else instrument_ir(parsed, settings)
    return Built(module.ptx, module.manifest, None)


def _describe(ptx: str, name: str) -> Built:
    """PTX as it is, with a manifest that only lists its kernels' parameters."""
    from cucatch.frontends.ptx import reader, syntax

    kernels, stated = [], signatures.comments_in(ptx, name)
    for item in reader.read_module(ptx, name).items:
        if isinstance(item, syntax.Function) and item.is_kernel and item.body is not None:
            parameters, end = [], 0
            for variable in item.params:
                offset = end + -end % variable.align
                end = offset + (variable.size or 0)
                parameters.append(Parameter(variable.name, offset, end - offset, variable.type))
            kernel = Kernel(item.name, None, None, tuple(parameters), (), None, False, False)
            declared = signatures.fitting(stated, item.name, [p.size for p in parameters])
            kernels.append(replace(kernel, declared=declared))
    return Built(ptx, Manifest(0, "", tuple(kernels), (), ()), None)
