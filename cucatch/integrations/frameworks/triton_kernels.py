"""Checks Triton's kernels, and so torch.compile's, by taking over the last compiler stage.

Only the cubin changes: `kernel.asm["ptx"]` is still what Triton made.
"""

from __future__ import annotations

import contextvars
import hashlib
import re
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from cucatch import signatures
from cucatch.integrations import client
from cucatch.integrations.frameworks.hooks import guarded, wrap
from cucatch.integrations.frameworks.variables import generation
from cucatch.integrations.prepare import assemble_checked, kernel_names
from cucatch.integrations.register_counts import registers_in_cubin
from cucatch.signatures import Declared

Stage = Callable[[Any, dict[str, Any]], Any]

_SIGNATURE = re.compile(r"^\s*tt\.func public @.*", re.MULTILINE)
_ARGUMENT = re.compile(r"%([\w.$-]+): (?:!tt\.ptr<(\w+)>)?")
_assembling_checked = contextvars.ContextVar("assembling_checked", default=False)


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
        with guarded("triton_kernels"):
            stages.update(_CheckedStages(stages["llir"], stages["cubin"]).by_name())

    if module := sys.modules.get(backend.__module__):
        vars(module)["print"] = _print_unless_checked


def _print_unless_checked(*args: Any, **kwargs: Any) -> None:
    """Triton prints all the PTX that fails to assemble. Ours is not the program's output."""
    if not _assembling_checked.get():
        print(*args, **kwargs)


def _declare(name: str, element: str) -> Declared:
    name = "" if re.fullmatch(r"arg\d+", name) else name
    if element != "i1" and element not in signatures.NUMBER_BYTES:
        return Declared(name)
    return Declared(name, signatures.pointer_to(signatures.number(element)))


class _CheckedStages:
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
        plain = self._assemble(ptx, metadata)
        token = _assembling_checked.set(True)
        checked = None
        try:
            with guarded("triton_kernels"):
                checked = self._check(ptx, plain, metadata)
        finally:
            _assembling_checked.reset(token)
        return checked or plain

    def _check(self, ptx: str, plain: bytes, metadata: dict[str, Any]) -> bytes | None:
        kernel = kernel_names(ptx)[0]
        # Triton adds parameters of its own at the end.
        count = signatures.parameter_counts(ptx).get(kernel, 0)
        added = [Declared()] * (count - len(self._declared))
        return assemble_checked(
            f"{ptx}\n{signatures.comment(kernel, [*self._declared, *added])}",
            kernel,
            client.settings(),
            lambda checked: self._assemble(checked, metadata),
            count_registers=lambda _: registers_in_cubin(plain),
            no_end_pointers=True,
        )
