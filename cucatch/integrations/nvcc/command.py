"""The `cucatch-nvcc` command. It becomes nvcc, so status, signals and output are nvcc's own."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from cucatch.errors import CucatchError
from cucatch.frontends.cuda_toolkit import PROBE_VARIABLE, find_toolkit
from cucatch.integrations.nvcc import INCLUDE_FOLDER
from cucatch.integrations.nvcc.arguments import CommandLine, read_command_line
from cucatch.integrations.nvcc.toolkit import overlay
from cucatch.textio import describe_error, printable

PRINT_INCLUDE_FOLDER = "--cucatch-include-dir"


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    if PROBE_VARIABLE in os.environ:
        return 2
    if PRINT_INCLUDE_FOLDER in arguments:
        print(INCLUDE_FOLDER)
        return 0
    try:
        _become_nvcc(arguments)
    except CucatchError as error:
        return complain(error)


def complain(error: CucatchError) -> int:
    print(f"cucatch: error: {printable(str(error))}", file=sys.stderr)
    return 2


def become(command: Sequence[str], environment: dict[str, str]) -> NoReturn:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execve(command[0], list(command), environment)
    except OSError as error:
        raise CucatchError(f"cannot run {command[0]}: {describe_error(error)}") from None


def _become_nvcc(arguments: list[str]) -> NoReturn:
    asked = read_command_line(arguments, os.environ)
    _refuse_what_has_no_ptx(asked)
    # PyTorch would have run the nvcc in CUDA_HOME, and passes that toolkit's headers.
    toolkit = find_toolkit(prefer_cuda_home=asked.has("-DTORCH_EXTENSION_NAME"))
    stages = ["cicc"] if asked.has("-ptx", "--ptx") else ["ptxas", "fatbinary", "nvlink"]
    nvcc = overlay(toolkit, stages)
    headers = os.pathsep.join(filter(None, [os.environ.get("CPATH"), str(INCLUDE_FOLDER)]))
    environment = {**os.environ, **nvcc.environment, "CPATH": headers}
    become([str(nvcc.nvcc), *_added_options(asked), *arguments], environment)


def _refuse_what_has_no_ptx(asked: CommandLine) -> None:
    if option := asked.link_time_option():
        raise CucatchError(
            f"{option} cannot be checked: link-time optimisation makes machine code straight from "
            "LTO-IR, and cucatch adds its checks to PTX. Build without it (in CMake, turn "
            "INTERPROCEDURAL_OPTIMIZATION off)"
        )
    if asked.has("-optix-ir", "--optix-ir"):
        print("cucatch: warning: OptiX IR is not PTX, so it stays unchecked", file=sys.stderr)


def _added_options(asked: CommandLine) -> list[str]:
    added = []
    if not asked.has("-G", "--device-debug", "-lineinfo", "--generate-line-info"):
        added.append("-lineinfo")
    if asked.wants_host_line_info():
        added.append("-Xcompiler=-g1")
    return added
