"""Does all of the benchmark's compiling ahead of the timed run, and leaves it in a folder."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.memory import SETTINGS
from harness.processes import describe
from harness.ptx_facts import assembled_registers

from cucatch.frontends.cuda import compile_source
from cucatch.frontends.ptx.outline import Outline, read_listing
from cucatch.lowering.registers import limit_registers
from cucatch.manifest import Manifest
from cucatch.runtime.gpu import GpuDevice
from cucatch.settings import Settings

HERE = Path(__file__).resolve().parent
PLAIN = "plain"
HARNESS = "harness"


@dataclass(frozen=True)
class Folder:
    """Where the phases, and the processes within them, leave things for each other."""

    path: Path

    def ptx(self, name: str, configuration: str = PLAIN) -> Path:
        return self.path / f"{name}.{configuration}.ptx"

    def save(self, name: str, topic: str, facts: dict[str, Any]) -> None:
        draft = self.path / f"{name}.{topic}.tmp"
        draft.write_text(json.dumps(facts), "utf-8")
        draft.replace(draft.with_suffix(".json"))

    def load(self, name: str, topic: str) -> dict[str, Any]:
        path = self.path / f"{name}.{topic}.json"
        return dict(json.loads(path.read_text("utf-8"))) if path.exists() else {}

    def forget(self, topic: str) -> None:
        for path in self.path.glob(f"*.{topic}.json"):
            path.unlink()


def compile_kernel(name: str, capability: int) -> tuple[str, int]:
    """Its PTX, and the dynamic shared bytes that its compiler asks for."""
    if name.startswith("triton_"):
        from benchmarks import triton_kernels

        return triton_kernels.compile_kernel(name, capability)
    path = HERE / "harness.cu" if name == HARNESS else HERE / "kernels" / f"{name}.cu"
    return compile_source(path.read_text("utf-8"), str(path), architecture=capability), 0


def prepare(
    folder: Folder, name: str, configurations: Sequence[str], backend: str, capability: int
) -> None:
    """Compiles, instruments and assembles one kernel."""
    from cucatch.compiler import instrument

    ptx, shared = compile_kernel(name, capability)
    folder.ptx(name).write_text(ptx, "utf-8")
    assembler = _Driver() if backend == "gpu" else _Ptxas(ptx)
    registers = {PLAIN: assembler.registers(ptx, None)}
    errors = {}
    for configuration in configurations:
        try:
            checked = instrument(ptx, f"{name}.ptx", Settings(**SETTINGS[configuration]))
            folder.ptx(name, configuration).write_text(checked.ptx, "utf-8")
            registers[configuration] = assembler.registers(checked.ptx, checked.manifest)
        except Exception as error:
            errors[configuration] = describe(error)
    folder.save(name, "prepared", {"shared": shared, "registers": registers, "errors": errors})


class _Driver:
    """Loading leaves the machine code in the driver's cache, where the timed run finds it."""

    def __init__(self) -> None:
        self.device = GpuDevice()

    def registers(self, ptx: str, manifest: Manifest | None) -> dict[str, int]:
        module = self.device.load(ptx, "benchmark.ptx")
        kernels = (item.names[0] for item in Outline(ptx, "").items if item.kind == "entry")
        return {kernel: module.registers(kernel) for kernel in kernels}


class _Ptxas:
    def __init__(self, original: str) -> None:
        self.used = assembled_registers(original)

    def registers(self, ptx: str, manifest: Manifest | None) -> dict[str, int]:
        if manifest is None:
            return self.used
        capped = limit_registers(read_listing(ptx, "checked.ptx"), manifest, self.used)
        return assembled_registers(capped.text)
