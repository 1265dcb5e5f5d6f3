"""Names CuPy's kernels and their arguments. The shim records how NVRTC compiles them."""

from __future__ import annotations

import json
import os
import re
from types import ModuleType
from typing import Any

from cucatch.integrations import labels
from cucatch.integrations.hooks import guarded, wrap
from cucatch.integrations.variables import (
    NVCC_WRAPPER_VARIABLE,
    generation,
    nvcc_in,
)
from cucatch.run.client import at_start
from cucatch.runtime.declarations import comments_from_source
from cucatch.textio import verbatim, write_atomically
from cucatch.toolchain import cache, records

_MANGLED_NAME = re.compile(r"_Z\D{0,2}(\d+)")


def install(cupy: ModuleType) -> None:
    if cupy.cuda.runtime.is_hip:
        return
    compiler = cupy.cuda.compiler

    @wrap(compiler._NVRTCProgram, "compile")
    def compile_program(original: Any, program: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(program, *args, **kwargs)
        with guarded("cupy.kernels"):
            _label(program, compiler.nvrtc, result[0])
        return result

    _keep_cache_apart(compiler)

    @wrap(cupy.cuda, "get_nvcc_path")
    def get_nvcc_path(original: Any) -> Any:
        return _nvcc_wrapper(original())

    @wrap(compiler, "compile_using_nvcc")
    def compile_using_nvcc(original: Any, source: str, *args: Any, **kwargs: Any) -> Any:
        with guarded("cupy.kernels"):
            source = source and _with_lasting_name(source)
        return original(source, *args, **kwargs)


def _keep_cache_apart(compiler: Any) -> None:
    if hasattr(compiler, "_set_kernel_cache_backend"):
        compiler._kernel_cache_backend = _CacheApart(compiler._kernel_cache_backend)

        @wrap(compiler, "_set_kernel_cache_backend")
        def set_backend(original: Any, backend: Any) -> Any:
            return original(backend if isinstance(backend, _CacheApart) else _CacheApart(backend))
    else:

        @wrap(compiler, "_get_cupy_cache_key")
        def cache_key(original: Any) -> str:
            return f"{original()}-{generation()}"


class _CacheApart:
    """Renames entries. Another key would change cubins, as it gets into their private symbols."""

    def __init__(self, backend: Any) -> None:
        self._backend = backend

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend, name)

    def load(self, name: str) -> Any:
        records.recall(labels.folder(), name)
        return self._backend.load(f"{generation()}-{name}")

    def save(self, name: str, *args: Any, **kwargs: Any) -> Any:
        return self._backend.save(f"{generation()}-{name}", *args, **kwargs)


def _nvcc_wrapper(command: str | None) -> str | None:
    from cucatch.frontends.cuda_toolkit import CHOICE_VARIABLE

    wrapper = at_start.get(NVCC_WRAPPER_VARIABLE, "")
    nvcc = nvcc_in(command or "")
    if nvcc is None or len(wrapper.split()) != 1:  # CuPy splits the command at spaces
        return command
    return f"env {CHOICE_VARIABLE}={os.environ.get(CHOICE_VARIABLE) or nvcc} {wrapper}"


def _with_lasting_name(source: str) -> str:
    """CuPy deletes the file that it gives nvcc, but reports want to quote it."""
    path = labels.folder() / f"{cache.make_key(source)[:16]}.cu"
    write_atomically(path, source)
    return f"#line 1 {json.dumps(str(path), ensure_ascii=False)}\n{source}"


def _label(program: Any, nvrtc: Any, output: bytes) -> None:
    """CuPy's own name for the source is a hash, in a folder that is already gone."""
    ptx = "" if program.method == "lto" else verbatim(nvrtc.getPTX(program.ptr))
    if kernels := labels.kernel_names(ptx):
        name = _short_name(kernels[0])
        labels.label(output, name, comments_from_source(program.src, ptx), file=f"<{name}>.cu")
        name_in_cache = os.path.basename(program.name).removesuffix(".cu")
        records.remember(labels.folder(), name_in_cache, [output])


def _short_name(kernel: str) -> str:
    match = _MANGLED_NAME.match(kernel)
    return kernel[match.end() :][: int(match[1])] if match else kernel
