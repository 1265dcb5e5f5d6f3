"""Names Numba's kernels and their arguments, and records what NVVM would need to give them lines.

The shim records the link that makes each cubin.
"""

from __future__ import annotations

import inspect
import sys
from types import ModuleType
from typing import Any, NamedTuple

from cucatch import signatures
from cucatch.integrations import labels
from cucatch.integrations.hooks import guarded, wrap
from cucatch.integrations.numba import lines
from cucatch.integrations.variables import generation
from cucatch.signatures import Declared, Type
from cucatch.toolchain import records

_LABEL, _OUTPUTS = "_cucatch_label", "_cucatch_outputs"  # attributes that we add to a code library
_FAST_MATH = {"ftz": True, "fma": True, "prec_div": False, "prec_sqrt": False}


class _Label(NamedTuple):
    name: str
    arguments: tuple[Declared, ...]


def simulated(cuda: ModuleType) -> bool:
    return bool(getattr(cuda.config, "ENABLE_CUDASIM", False))


def install(cuda: ModuleType) -> None:
    if simulated(cuda):
        return
    dispatcher = sys.modules["numba.cuda.dispatcher"]
    codegen = sys.modules["numba.cuda.codegen"]

    @wrap(codegen.JITCUDACodegen, "magic_tuple")
    def cache_key(original: Any, self: Any) -> tuple[object, ...]:
        return (*original(self), generation())

    @wrap(dispatcher, "compile_cuda")
    def compile_cuda(
        original: Any, function: Any, result: Any, types: Any, *args: Any, **options: Any
    ) -> Any:
        compiled = original(function, result, types, *args, **options)
        with guarded("numba.kernels"):
            setattr(compiled.library, _LABEL, _label(function, types))
        return compiled

    @wrap(codegen.CUDACodeLibrary, "get_cubin")
    def get_cubin(original: Any, library: Any, cc: Any = None) -> Any:
        cubin = original(library, cc)
        if hasattr(library, _LABEL) and not hasattr(library, _OUTPUTS):
            with guarded("numba.kernels"):
                _record(library, library._ensure_cc(cc), bytes(cubin.code))
        return cubin

    @wrap(dispatcher.CUDACache, "save_overload")
    def save_overload(original: Any, cache: Any, signature: Any, kernel: Any) -> Any:
        with guarded("numba.kernels"):
            outputs = getattr(kernel.library, _OUTPUTS, ())
            records.remember(labels.folder(), _name_in_cache(cache, kernel), outputs)
        return original(cache, signature, kernel)

    @wrap(dispatcher.CUDACache, "load_overload")
    def load_overload(original: Any, cache: Any, *args: Any, **kwargs: Any) -> Any:
        if (kernel := original(cache, *args, **kwargs)) is not None:
            with guarded("numba.kernels"):
                records.recall(labels.folder(), _name_in_cache(cache, kernel))
        return kernel

    lines.note_lines(sys.modules["numba.cuda.debuginfo"])


def _name_in_cache(cache: Any, kernel: Any) -> str:
    return f"{cache.cache_path} {cache._impl.filename_base} {kernel.entry_name}"


def _record(library: Any, cc: Any, cubin: bytes) -> None:
    setattr(library, _OUTPUTS, [cubin])
    label = getattr(library, _LABEL)
    notes = signatures.comment(library._entry_name or "", label.arguments)
    labels.label(cubin, label.name, notes, no_end_pointers=True)
    if "g" not in library._nvvm_options:  # that has all its lines
        getattr(library, _OUTPUTS).append(_record_nvvm(library, cc))


def _record_nvvm(library: Any, cc: Any) -> bytes:
    """Returns what NVVM gave for the link."""
    from cuda.pathfinder import load_nvidia_dynamic_lib
    from numba.cuda.cudadrv import libs, nvrtc, nvvm

    options = {**library._nvvm_options, "arch": nvrtc.get_arch_option(*cc)}
    if options.pop("fastmath", False):
        options |= _FAST_MATH
    if library._lto:
        options["gen-lto"] = None
    output: bytes = library.get_ltoir(cc) if library._lto else library.get_asm_str(cc).encode()
    modules = map(lines.with_lines, library.modules, library.llvm_strs)
    fields = [
        ("tool", records.NVVM),
        ("path", load_nvidia_dynamic_lib("nvvm").abs_path),
        ("libdevice", libs.get_libdevice()),
        *(("option", option) for option in nvvm.CompilationUnit(options).options),
        *(("module", nvvm.llvm_replace(module)) for module in modules),
    ]
    records.write(labels.folder(), records.BUILD_RECORD, output, fields)
    return output


def _label(function: Any, types: Any) -> _Label:
    from numba.cuda.descriptor import cuda_target

    context = cuda_target.target_context
    declared: list[Declared] = []
    for name, kind in zip(inspect.signature(function).parameters, types, strict=False):
        model = context.data_model_manager.lookup(kind)
        leaves = [Declared(name)] * _count_leaves(model.get_argument_type())
        # In any other array an offset does not tell the indices.
        if getattr(kind, "is_contig", False) and kind.ndim == 1:
            size = context.get_abi_sizeof(context.get_data_type(kind.dtype))
            data = signatures.pointer_to(Type(str(kind.dtype), size), str(kind))
            leaves[model.get_field_position("data")] = Declared(name, data)
        declared += leaves
    return _Label(function.__qualname__, tuple(declared))


def _count_leaves(argument: Any) -> int:
    """Numba passes an array, say, as its fields: one PTX parameter each."""
    return sum(map(_count_leaves, argument)) if isinstance(argument, tuple | list) else 1
