"""Names the arguments of Triton's kernels, and so of torch.compile's. The shim records ptxas."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable
from types import ModuleType
from typing import Any

from cucatch import signatures
from cucatch.integrations import labels
from cucatch.integrations.hooks import guarded, wrap
from cucatch.integrations.variables import generation
from cucatch.ptx_heads import parameter_counts
from cucatch.signatures import Declared

Stage = Callable[[Any, dict[str, Any]], Any]

_SIGNATURE = re.compile(r"^\s*tt\.func public @.*", re.MULTILINE)
_ARGUMENT = re.compile(r"%([\w.$-]+): (?:!tt\.ptr<(\w+)>)?")


def install(triton: ModuleType) -> None:
    registered = triton.backends.backends.get("nvidia")
    if registered is None:
        return
    backend, source = registered.compiler, triton.compiler.ASTSource

    @wrap(backend, "hash")
    def backend_hash(original: Any, self: Any) -> str:
        return f"{original(self)}-{generation()}"

    @wrap(source, "hash")
    def source_hash(original: Any, self: Any) -> str:
        # Triton shares a cubin between equal kernels in two files, but reports name the file.
        code = getattr(getattr(self.fn, "fn", None), "__code__", None)
        place = (original(self), code and code.co_filename)
        return hashlib.sha256(repr(place).encode()).hexdigest()

    @wrap(backend, "add_stages")
    def add_stages(original: Any, self: Any, stages: Any, *args: Any, **kwargs: Any) -> None:
        original(self, stages, *args, **kwargs)
        with guarded("triton"):
            stages.update(_LabellingStages(stages["llir"], stages["cubin"]).by_name())


def _declare(name: str, element: str) -> Declared:
    name = "" if re.fullmatch(r"arg\d+", name) else name
    if element != "i1" and element not in signatures.NUMBER_BYTES:
        return Declared(name)
    return Declared(name, signatures.pointer_to(signatures.number(element)))


class _LabellingStages:
    """Two stages of one compilation."""

    def __init__(self, lower: Stage, assemble: Stage) -> None:
        self._lower = lower
        self._assemble = assemble
        self._declared: list[Declared] = []

    def by_name(self) -> dict[str, Stage]:
        return {"llir": self.lower, "cubin": self.assemble}

    def lower(self, module: Any, metadata: dict[str, Any]) -> Any:
        # By now constants are gone and tuples are flat, so these match the PTX parameters.
        if signature := _SIGNATURE.search(str(module)):
            self._declared = [_declare(*found) for found in _ARGUMENT.findall(signature[0])]
        return self._lower(module, metadata)

    def assemble(self, ptx: str, metadata: dict[str, Any]) -> Any:
        cubin = self._assemble(ptx, metadata)
        with guarded("triton"):
            [(kernel, count)] = parameter_counts(ptx).items()
            added = [Declared()] * (count - len(self._declared))  # Triton's own, at the end
            notes = signatures.comment(kernel, [*self._declared, *added])
            labels.label(cubin, kernel, notes, no_end_pointers=True)
        return cubin
