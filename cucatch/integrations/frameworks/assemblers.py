"""Assembles PTX as NVRTC would have, for a framework that gets its cubins from NVRTC."""

from __future__ import annotations

import ctypes
import functools
import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence

from cucatch.errors import CucatchError
from cucatch.integrations.register_counts import run_ptxas
from cucatch.lowering.registers import limit_linked_registers

_RELEASE = re.compile(r"Cuda compilation tools, release (\d+\.\d+)")
_PTX_INPUT = 2  # NVJITLINK_INPUT_PTX
_WITH_SEPARATE_VALUE = ("-Xptxas", "--ptxas-options", "-maxrregcount", "--maxrregcount")


def ptxas_options(nvrtc_options: Sequence[str]) -> list[str]:
    """What NVRTC passes on to its own assembler."""
    options = []
    words = iter(nvrtc_options)
    for word in words:
        flag, value = [*re.split(r"\s*=\s*|\s+", word.strip(), maxsplit=1), ""][:2]
        if flag in _WITH_SEPARATE_VALUE and not value:
            value = next(words, "")
        match flag.lstrip("-"):
            case "arch" | "gpu-architecture":
                options.append(f"-arch={value}")
            case "maxrregcount" | "fmad" as name:
                options.append(f"--{name}={value}")
            case "Xptxas" | "ptxas-options":
                options += value.replace(",", " ").split()
            case "G" | "device-debug":
                options.append("-g")
            case "lineinfo" | "generate-line-info":
                options.append("-lineinfo")
            case "dc" | "device-c":
                options.append("-c")
            case "rdc" | "relocatable-device-code" if value == "true":
                options.append("-c")
    return options


def assemble(ptx: str, options: Sequence[str], release: str, used: Mapping[str, int]) -> bytes:
    """A cubin, from the ptxas of NVRTC's own release if there is one, and else from nvJitLink."""
    ptxas = _find_ptxas(release)
    if "-c" in options or not ptxas:
        ptx, options = limit_linked_registers(ptx, used, options)
    if ptxas:
        return run_ptxas(ptxas, options, ptx)
    if "-c" in options:
        return ptx.encode()  # the link that follows takes PTX as well
    return link_with_nvjitlink(ptx, options)


@functools.cache
def _find_ptxas(release: str) -> str | None:
    from cuda.pathfinder import find_nvidia_binary_utility

    for path in filter(None, (find_nvidia_binary_utility("ptxas"), shutil.which("ptxas"))):
        if os.access(path, os.X_OK):
            version = subprocess.run([path, "--version"], capture_output=True, text=True).stdout
            if release in _RELEASE.findall(version):
                return str(path)
    return None


def link_with_nvjitlink(ptx: str, options: Sequence[str]) -> bytes:
    from cuda.pathfinder import load_nvidia_dynamic_lib

    library = ctypes.CDLL(load_nvidia_dynamic_lib("nvJitLink").abs_path)
    flags = [(o if o.startswith("-arch=") else f"-Xptxas={o}").encode() for o in options]
    data = ptx.encode() + b"\0"
    link = ctypes.c_void_p()

    def fetch(what: str) -> bytes:
        size = ctypes.c_size_t()
        library[f"nvJitLinkGet{what}Size"](link, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        library[f"nvJitLinkGet{what}"](link, buffer)
        return buffer.raw

    array = (ctypes.c_char_p * len(flags))(*flags)
    if status := library.nvJitLinkCreate(ctypes.byref(link), len(flags), array):
        raise CucatchError(f"nvJitLink refuses its options (error {status})")
    try:
        size = ctypes.c_size_t(len(data))
        failed = library.nvJitLinkAddData(link, _PTX_INPUT, data, size, b"checked.ptx")
        if failed or library.nvJitLinkComplete(link):
            raise CucatchError(fetch("ErrorLog").rstrip(b"\0").decode(errors="replace"))
        return fetch("LinkedCubin")
    finally:
        library.nvJitLinkDestroy(ctypes.byref(link))
