"""Assembles a twin as its original was assembled, with whichever of NVIDIA's tools is at hand."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from cucatch import gaps
from cucatch.errors import CucatchError
from cucatch.frontends.cuda_toolkit import tool_folders
from cucatch.listing import Listing
from cucatch.lowering.registers import limit_linked_registers
from cucatch.textio import describe_error, verbatim_bytes
from cucatch.toolchain import fatbin, nvjitlink
from cucatch.toolchain.code import Code

_INPUT = "module.ptx"
_RELEASE = re.compile(r"Cuda compilation tools, release (\d+\.\d+)")
_TOO_OLD = re.compile(r"Unsupported \.version|is not defined for option 'gpu-name'")
_DEVICE_RUNTIME = re.compile(r"_*cuda|cnp")
_UNRESOLVED = re.compile(r"Unresolved extern function '([^']*)'")
_KERNELS_SPILLS = re.compile(r"Compiling entry function.*?(\d+) bytes spill loads", re.DOTALL)


class Assembled(NamedTuple):
    cubin: bytes
    spilled_bytes: int = 0  # that its first kernel reloads, where ptxas alone made it


def assemble(listing: Listing, code: Code, target: str, driver_major: int) -> Assembled | None:
    """A cubin that a driver of this major version loads, or None if no tool here can make one."""
    options = [f"-arch={target}", *(option for option in code.options if option != "-lineinfo")]
    for ptxas in assemblers(code, driver_major):
        try:
            cubin, log = _run_tool(ptxas, ["-v", *options], {_INPUT: verbatim_bytes(listing.text)})
            spills = _KERNELS_SPILLS.search(log)
            return Assembled(cubin, int(spills[1]) if spills else 0)
        except CucatchError as error:
            if _is_for_device_runtime(error):
                if ptxas.with_name("nvlink").is_file():
                    return Assembled(_linked(ptxas, options, listing, code.libraries))
                break
            if not _TOO_OLD.search(str(error)):
                raise
    try:
        if nvjitlink.release()[0] > driver_major:
            return None
    except CucatchError:
        return None
    try:
        libraries = code.libraries if _calls_only_device_runtime(listing) else ()
        return Assembled(nvjitlink.link(*limit_linked_registers(listing, {}, options), libraries))
    except CucatchError as error:
        if _TOO_OLD.search(str(error)):
            return None
        raise


def run_ptxas(ptxas: str | Path, options: Sequence[str], ptx: str) -> bytes:
    """Assembles `ptx` to a cubin. `options` name the target, but no input or output."""
    return _run_tool(ptxas, options, {_INPUT: verbatim_bytes(ptx)})[0]


def _linked(ptxas: Path, options: list[str], listing: Listing, libraries: Sequence[bytes]) -> bytes:
    if not _calls_only_device_runtime(listing):
        raise CucatchError(gaps.SOME_CALLEE_WITHOUT_PTX)
    ptx, limited = limit_linked_registers(listing, {}, options)
    inputs = {"twin.cubin": run_ptxas(ptxas, ["-c", *limited], ptx)}
    for index, library in enumerate(libraries):
        inputs[f"{index}.fatbin" if library.startswith(fatbin.MAGIC) else f"{index}.a"] = library
    # The record of a link does not hold what nvlink found by `-l`.
    archive = None if libraries else next(ptxas.parent.parent.glob("lib*/libcudadevrt.a"), None)
    runtime = [f"-L{archive.parent}", "-lcudadevrt"] if archive else []
    return _run_tool(ptxas.with_name("nvlink"), [options[0], *runtime], inputs)[0]


def _is_for_device_runtime(error: CucatchError) -> bool:
    unresolved = _UNRESOLVED.search(str(error))
    if unresolved and not _DEVICE_RUNTIME.match(unresolved[1]):
        raise CucatchError(gaps.CALLEE_WITHOUT_PTX.format(unresolved[1]))
    return unresolved is not None


def _calls_only_device_runtime(listing: Listing) -> bool:
    """A second copy of any other library would have variables of its own."""
    called = {s.name for s in listing.statements if (s.linkage, s.kind) == ("extern", "func")}
    others = called - {"malloc", "free", "vprintf", "__assertfail"}
    return all(map(_DEVICE_RUNTIME.match, others))


@contextlib.contextmanager
def _folder_with(files: dict[str, bytes]) -> Iterator[str]:
    try:
        with tempfile.TemporaryDirectory(prefix="cucatch-") as folder:
            for name, data in files.items():
                Path(folder, name).write_bytes(data)
            yield folder
    except OSError as error:
        raise CucatchError(gaps.NO_TEMPORARY_FILE.format(describe_error(error))) from None


def _run_tool(
    tool: str | Path, options: Sequence[str], inputs: dict[str, bytes]
) -> tuple[bytes, str]:
    """Its output, and what it said."""
    with _folder_with(inputs) as folder:
        cubin = Path(folder, "output.cubin")
        command = [str(tool), *options, *(os.path.join(folder, name) for name in inputs)]
        try:
            done = subprocess.run(
                [*command, "-o", str(cubin)], capture_output=True, text=True, errors="replace"
            )
        except OSError as error:
            raise CucatchError(f"cannot run {tool}: {error.strerror}") from None
        if done.returncode != 0:
            lines = done.stderr.replace(folder + os.sep, "").strip().splitlines()
            lines = [line for line in lines if not line.startswith(("ptxas info", " "))]
            causes = [line for line in lines if "error" in line or "fatal" in line] or lines
            ending = f"{Path(tool).name} ended with {done.returncode}"
            raise CucatchError(causes[0] if causes else ending)
        return cubin.read_bytes(), done.stderr


def assemblers(code: Code, driver_major: int) -> Iterator[Path]:
    """The original's own, then those of its release, then any other that the driver can serve."""
    others = []
    for ptxas in _candidates(code):
        release = _release_of(ptxas)
        if not release or int(release.partition(".")[0]) > driver_major:
            continue
        if code.release in (release, "") or str(ptxas) == code.assembler:
            yield ptxas
        else:
            others.append(ptxas)
    yield from others


def _candidates(code: Code) -> Iterator[Path]:
    if code.assembler:
        yield Path(code.assembler)
    yield from dict.fromkeys((folder / "ptxas").resolve() for folder in tool_folders())


@functools.cache
def _release_of(ptxas: Path) -> str:
    with contextlib.suppress(OSError):
        done = subprocess.run([ptxas, "--version"], capture_output=True, text=True)
        return "".join(_RELEASE.findall(done.stdout)[:1])
    return ""
