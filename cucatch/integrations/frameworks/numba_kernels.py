"""Checks Numba's kernels, by linking each a second time from checked PTX."""

from __future__ import annotations

import copy
import dataclasses
import inspect
import re
import sys
from types import ModuleType
from typing import Any

from cucatch import signatures
from cucatch.integrations import client
from cucatch.integrations.frameworks.hooks import guarded, wrap
from cucatch.integrations.frameworks.variables import generation
from cucatch.integrations.prepare import (
    assemble_checked,
    first_line,
    kernel_names,
    prepare_ptx,
    warn_once,
)
from cucatch.integrations.register_counts import registers_in_cubin
from cucatch.lowering.registers import limit_linked_registers
from cucatch.signatures import Declared, Type
from cucatch.textio import verbatim, verbatim_bytes

_DEBUG_FLAG = "Debug Info Version"
_LABEL = "_cucatch_label"  # attributes that we add to a code library and to its linker


@dataclasses.dataclass(frozen=True)
class _Label:
    name: str = "a Numba kernel"
    arguments: tuple[Declared, ...] = ()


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

    @wrap(sys.modules["numba.cuda.cudadrv.driver"]._Linker, "complete")
    def complete(original: Any, linker: Any) -> Any:
        plain = original(linker)
        with guarded("numba_kernels"):
            return _link_checked(linker, plain, original) or plain
        return plain

    @wrap(codegen.CUDACodeLibrary, "get_cubin")
    def get_cubin(original: Any, library: Any, *args: Any, **options: Any) -> Any:
        try:
            return original(library, *args, **options)
        except Exception as error:
            if _DEBUG_FLAG not in str(error):
                raise
        _match_code_without_lines(library)
        return original(library, *args, **options)

    @wrap(dispatcher, "compile_cuda")
    def compile_cuda(
        original: Any, function: Any, result: Any, types: Any, *args: Any, **options: Any
    ) -> Any:
        if not options.get("debug"):
            options["lineinfo"] = True
        compiled = original(function, result, types, *args, **options)
        with guarded("numba_kernels"):
            setattr(compiled.library, _LABEL, _label(function, types))
        return compiled

    @wrap(codegen.CUDACodeLibrary, "_link_all")
    def link_all(original: Any, library: Any, linker: Any, *args: Any, **options: Any) -> Any:
        setattr(linker, _LABEL, getattr(library, _LABEL, _Label()))
        return original(library, linker, *args, **options)


def _match_code_without_lines(library: Any) -> None:
    """Our line information sets a module flag in a way that LTO-IR without any refuses to meet."""
    flag = re.compile(rf'i32 2(?=, !"{_DEBUG_FLAG}")')
    library._llvm_strs = [flag.sub("i32 1", module) for module in library.llvm_strs]
    library._ltoir_cache.clear()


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


def _link_checked(linker: Any, plain: Any, complete: Any) -> Any:
    label = getattr(linker, _LABEL, _Label())
    try:
        modules, others = _as_ptx(linker)
    except Exception as error:
        warn_once(f"{label.name} runs unchecked: it has no PTX ({first_line(error)})")
        return None
    modules.sort(key=lambda ptx: not kernel_names(ptx))
    if not modules or not kernel_names(modules[0]):
        return None
    main, *helpers = modules
    settings = dataclasses.replace(client.settings(), relocatable=bool(helpers or others))
    linked = []

    def link(checked: str) -> bytes:
        second = _linker_with(linker, others)
        used = registers_in_cubin(bytes(plain.code), functions_too=True)
        limit = [f"--maxrregcount={linker.max_registers or 0}"]
        rest = (prepare_ptx(ptx, label.name, settings, count_registers=None) for ptx in helpers)
        for ptx in (checked, *rest):
            second.add_ptx(verbatim_bytes(limit_linked_registers(ptx, used, limit)[0]))
        linked.append(complete(second))
        return bytes(linked[-1].code)

    cubin = assemble_checked(
        f"{main}\n{signatures.comment(kernel_names(main)[0], label.arguments)}",
        label.name,
        settings,
        link,
        # A link fails if a kernel's cap is below what a function of another module uses.
        count_registers=None if helpers else lambda _: registers_in_cubin(bytes(plain.code)),
        no_end_pointers=True,
    )
    return linked[-1] if cubin else None


def _as_ptx(linker: Any) -> tuple[list[str], list[Any]]:
    """The PTX of a link's inputs, with its LTO-IR as one module, and the inputs that have none."""
    inputs = linker._object_codes
    modules = [item.code for item in inputs if item.code_type == "ptx"]
    if optimised := [item for item in inputs if item.code_type == "ltoir"]:
        second = _linker_with(linker, optimised)
        second._has_ltoir = second.lineinfo = True
        modules.append(second.get_linked_ptx())
    others = [item for item in inputs if item.code_type not in ("ptx", "ltoir")]
    return [verbatim(bytes(code).rstrip(b"\0")) for code in modules], others


def _linker_with(linker: Any, inputs: list[Any]) -> Any:
    second = copy.copy(linker)
    second._object_codes = list(inputs)
    second._has_ltoir = False
    return second
