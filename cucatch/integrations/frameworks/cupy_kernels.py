"""Checks CuPy's kernels. All but those from nvcc and from PTX files come through NVRTC."""

from __future__ import annotations

import dataclasses
import json
import os
import re
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from cucatch.integrations import cache, client
from cucatch.integrations.frameworks import assemblers
from cucatch.integrations.frameworks.hooks import guarded, wrap
from cucatch.integrations.frameworks.variables import (
    NVCC_WRAPPER_VARIABLE,
    generation,
    generation_folder,
    nvcc_in,
)
from cucatch.integrations.prepare import assemble_checked, kernel_names
from cucatch.integrations.register_counts import registers_in_cubin
from cucatch.lowering.registers import limit_linked_registers
from cucatch.runtime.declarations import comments_from_source
from cucatch.textio import read_bytes, verbatim, verbatim_bytes, write_atomically

_HAVE_LINES = {"-G", "--device-debug", "-lineinfo", "--generate-line-info"}
_MANGLED_NAME = re.compile(r"_Z\D{0,2}(\d+)")


def install(cupy: ModuleType) -> None:
    if cupy.cuda.runtime.is_hip:
        return
    compiler = cupy.cuda.compiler

    @wrap(compiler._NVRTCProgram, "compile")
    def compile_program(
        original: Any, program: Any, options: Sequence[str] = (), *args: Any, **kwargs: Any
    ) -> Any:
        if getattr(program, "method", None) == "lto":  # a device function for a library
            return original(program, options, *args, **kwargs)
        if _HAVE_LINES.isdisjoint(options):
            options = (*options, "-lineinfo")
        result = original(program, options, *args, **kwargs)
        with guarded("cupy_kernels"):
            plain, mapping = result
            return _check_program(cupy, program, options, plain) or plain, mapping
        return result

    @wrap(compiler, "_get_cupy_cache_key")
    def cache_key(original: Any) -> str:
        return f"{original()}-{generation()}"

    @wrap(cupy.cuda, "get_nvcc_path")
    def get_nvcc_path(original: Any) -> Any:
        return _nvcc_wrapper(original())

    @wrap(compiler, "compile_using_nvcc")
    def compile_using_nvcc(original: Any, source: str, *args: Any, **kwargs: Any) -> Any:
        with guarded("cupy_kernels"):
            source = source and _with_lasting_name(source)
        return original(source, *args, **kwargs)

    load_ptx_file = cupy.memoize(for_each_device=True)(_load_ptx_file)

    @wrap(cupy._core.raw, "_get_raw_module")
    def get_raw_module(original: Any, code: Any, path: Any, *args: Any, **kwargs: Any) -> Any:
        plain = original(code, path, *args, **kwargs)
        with guarded("cupy_kernels"):
            return plain if path is None else load_ptx_file(cupy, path) or plain
        return plain


def _nvcc_wrapper(command: str | None) -> str | None:
    from cucatch.frontends.cuda_toolkit import CHOICE_VARIABLE

    wrapper = os.environ.get(NVCC_WRAPPER_VARIABLE, "")
    nvcc = nvcc_in(command or "")
    if nvcc is None or len(wrapper.split()) != 1:  # CuPy splits the command at spaces
        return command
    return f"env {CHOICE_VARIABLE}={os.environ.get(CHOICE_VARIABLE) or nvcc} {wrapper}"


def _with_lasting_name(source: str) -> str:
    """CuPy deletes the file that it gives nvcc, but reports want to quote it."""
    path = generation_folder() / "sources" / f"{cache.make_key(source)[:16]}.cu"
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, source)
    return f"#line 1 {json.dumps(str(path), ensure_ascii=False)}\n{source}"


def _check_program(
    cupy: ModuleType, program: Any, options: Sequence[str], plain: bytes
) -> bytes | None:
    nvrtc = cupy.cuda.compiler.nvrtc
    ptx = verbatim(nvrtc.getPTX(program.ptr).rstrip(b"\0"))
    if not kernel_names(ptx):
        return None
    name = _short_name(kernel_names(ptx)[0])
    file = f"<{name}>.cu"
    ptx = _rename_source(ptx, program.name, file)
    flags = assemblers.ptxas_options(options)
    relocatable = "-c" in flags

    def assemble(text: str) -> bytes:
        if program.method == "cubin":
            used = registers_in_cubin(plain, functions_too=True)
            return assemblers.assemble(text, flags, "{}.{}".format(*nvrtc.getVersion()), used)
        if relocatable:
            return verbatim_bytes(limit_linked_registers(text, {}, flags)[0])
        _load(cupy, text)  # so that a refusal comes now
        return verbatim_bytes(text)

    def count_registers(text: str) -> dict[str, int]:
        if program.method == "cubin":
            return registers_in_cubin(plain)
        return _registers_from_driver(cupy, text)

    return assemble_checked(
        f"{ptx}\n{comments_from_source(program.src, ptx)}",
        name,
        dataclasses.replace(client.settings(), relocatable=relocatable),
        assemble,
        count_registers=None if relocatable else count_registers,  # it would leave out callees
        sources={file: program.src},
    )


def _short_name(kernel: str) -> str:
    match = _MANGLED_NAME.match(kernel)
    return kernel[match.end() :][: int(match[1])] if match else kernel


def _rename_source(ptx: str, temporary: str, name: str) -> str:
    """CuPy's name for the source is random, and of a file that is already gone."""
    base = re.escape(os.path.basename(temporary) or "default_program")
    return re.sub(rf'(\.file\s+\d+\s+")(?:[^"\n]*/)?{base}"', lambda m: f'{m[1]}{name}"', ptx)


def _load_ptx_file(cupy: ModuleType, path: str) -> Any:
    ptx = verbatim(read_bytes(path).partition(b"\0")[0])  # a cubin or a fatbin ends at once
    if not kernel_names(ptx):
        return None
    modules = []

    def load(text: str) -> bytes:
        modules.append(_load(cupy, text))
        return verbatim_bytes(text)

    loaded = assemble_checked(
        ptx,
        os.path.abspath(path),
        client.settings(),
        load,
        count_registers=lambda text: _registers_from_driver(cupy, text),
    )
    return modules[-1] if loaded else None


def _load(cupy: ModuleType, ptx: str) -> Any:
    module = cupy.cuda.function.Module()
    module.load(verbatim_bytes(ptx))
    return module


def _registers_from_driver(cupy: ModuleType, ptx: str) -> dict[str, int]:
    driver, module = cupy.cuda.driver, _load(cupy, ptx)
    return {
        name: driver.funcGetAttribute(
            driver.CU_FUNC_ATTRIBUTE_NUM_REGS, module.get_function(name).ptr
        )
        for name in kernel_names(ptx)
    }
