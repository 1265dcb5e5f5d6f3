"""The Python API"""

import inspect
from collections.abc import Iterator

import cucatch
from cucatch import compiler, manifest, passes
from cucatch.analysis import verifier
from cucatch.frontends import cuda, mlir
from cucatch.frontends.ptx import builder
from cucatch.runtime import element_types
from cucatch.runtime.launching import Function
from cucatch.runtime.module import Module
from cucatch.settings import Settings
from reference_pages.definitions import description, function, members, record

_FROM_ELSEWHERE = {
    cuda: (cuda.compile_source,),
    builder: (builder.parse_ptx,),
    mlir: (mlir.parse_kernels, mlir.parse_module, mlir.standard_context),
    verifier: (verifier.verify,),
}
_RECORDS = (compiler.CheckedModule, Settings, manifest.Manifest, manifest.Kernel, manifest.Pointer)


def parts() -> Iterator[str]:
    yield "Names that neither this page nor the manual shows are internal."
    yield "## Checking kernels"
    yield from function(cucatch.Sanitizer, "cucatch.Sanitizer")
    yield from members(cucatch.Sanitizer, "sanitizer")
    yield from members(Module, "module")
    yield from function(Function.__call__, "kernel")
    yield from ("#### Element types", description(element_types))
    yield "## The rest of `cucatch`"
    yield "It also exports `__version__`, and [`Violation` and `Kind`](reports.md)."
    yield from function(cucatch.Violation.render, "violation.render")
    for error in (cucatch.CucatchError, cucatch.MemorySafetyError):
        yield from (f"#### `cucatch.{error.__name__}`", description(error))
    for item in (cucatch.declare_allocation, cucatch.release_allocation):
        yield from function(item, f"cucatch.{item.__name__}")
    yield "## Compiling"
    exported = [getattr(compiler, name) for name in compiler.__all__]
    for home, items in {compiler: filter(inspect.isfunction, exported), **_FROM_ELSEWHERE}.items():
        for item in items:
            yield from function(item, f"{home.__name__}.{item.__name__}")
    for item in _RECORDS:
        yield from (f"#### `{item.__module__}.{item.__name__}`", description(item), record(item))
    yield "## Writing passes"
    yield "These are in `cucatch.passes`, as is [`Status`](compiler.md#status)."
    for name in passes.__all__:
        item = getattr(passes, name)
        if inspect.isfunction(item):
            yield from function(item)
        elif item is passes.Pass:
            yield from (f"#### `{name}`", description(item))
        elif item is not passes.Status:
            yield from (f"#### `{name}`", description(item), record(item))
