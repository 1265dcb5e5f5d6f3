"""What the tools ask of `Sanitizer`, done through the driver by a program under `cucatch run`."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from driver_api import Cuda, CudaError
from numpy.typing import NDArray

from cucatch import CucatchError, Kind, Violation
from cucatch.run import client
from harness.under_run import LEFT_OUT

_INVALID_VALUE, _ATTACH_GLOBAL = 1, 1
_TITLE = re.compile(r"(?P<kind>[\w-]+): (second )?(?P<action>\w+) .*?(?P<host>by the host)?$", re.M)
_PLACE = re.compile(r"^  at +(?P<file>.+?)(:(?P<line>\d+))?(:\d+)?$", re.M)

heard: list[Violation] = []  # by all of this process's checkers


class _Driver(Cuda):  # type: ignore[misc]
    def open_context(self) -> None:
        self.CtxSetCurrent(self.get("DevicePrimaryCtxRetain", 0))


@functools.cache
def _driver() -> _Driver:
    if not client.active():
        raise CucatchError("this process is not under `cucatch run`")
    return _Driver(ptx=None)


@contextlib.contextmanager
def _calling() -> Iterator[_Driver]:
    try:
        yield _driver()
    except CudaError as error:
        raise CucatchError(str(error)) from error


class ShimChecker(contextlib.AbstractContextManager["ShimChecker"]):
    def __exit__(self, *_: object) -> None:
        """The driver's context serves the whole process."""

    def load(self, *, code: str, checked: bool = True) -> _Module:
        suffix = "" if checked else LEFT_OUT
        kernels = "|".join(map(re.escape, re.findall(r"\.entry\s+([\w$]+)", code)))
        code = re.sub(rf"(?<![\w$])({kernels})(?![\w$])", rf"\1{suffix}", code)
        with _calling() as cu:
            return _Module(cu.get("ModuleLoadData", code.encode()), suffix)

    def malloc(self, size: int, managed: bool = False) -> int:
        """Like `cudaMalloc`, it gives null for no bytes."""
        with _calling() as cu:
            if managed and size:
                return int(cu.get("MemAllocManaged", size, _ATTACH_GLOBAL))
            return size and int(cu.malloc(size))

    def free(self, pointer: int) -> None:
        status = pointer and _driver().status("MemFree_v2", pointer)
        if status not in (0, _INVALID_VALUE):  # the second comes with a report
            raise CucatchError(f"cuMemFree gave error {status}")

    def write(self, pointer: int, data: NDArray[Any]) -> None:
        with _calling() as cu:
            cu.MemcpyHtoD_v2(pointer, data.tobytes(), data.nbytes)

    def read(self, pointer: int, dtype: Any, count: int) -> NDArray[Any]:
        data = np.empty(count, dtype)
        with _calling() as cu:
            cu.MemcpyDtoH_v2(data.ctypes.data, pointer, data.nbytes)
        return data

    def violations(self) -> list[Violation]:
        """Those since the last call, each once. The run's JSON would fold them across launches."""
        found = list(dict.fromkeys(map(_read_report, client.checkpoint())))
        heard.extend(found)
        with _calling() as cu:
            cu.CtxSynchronize()  # raises after a fault
        return found


class _Module:
    def __init__(self, handle: int, suffix: str) -> None:
        self._handle, self._suffix = handle, suffix

    def get_function(self, name: str) -> Any:
        with _calling() as cu:
            function = cu.get("ModuleGetFunction", self._handle, (name + self._suffix).encode())
        return functools.partial(_launch, function)


def _launch(
    function: int,
    grid: Sequence[int],
    block: Sequence[int],
    arguments: Sequence[np.generic],
    shared_mem: int,
    replays: int = 0,
) -> None:
    """With `replays`, it is captured in a graph, which is launched and waited for so often."""
    sizes = (*(*grid, 1, 1)[:3], *(*block, 1, 1)[:3], shared_mem)
    values = (ctypes.c_char_p * len(arguments))(*(value.tobytes() for value in arguments))
    with _calling() as cu:
        if not replays:
            cu.LaunchKernel(function, *sizes, 0, values, None)
            return
        stream = cu.stream()
        with cu.capture(stream) as graph:
            cu.LaunchKernel(function, *sizes, stream, values, None)
        instance = cu.instantiate(graph)
        cu.GraphDestroy(graph)
        for _ in range(replays):
            cu.GraphLaunch(instance, 0)
            cu.CtxSynchronize()
        cu.GraphExecDestroy(instance)
        cu.StreamDestroy_v2(stream)


def _read_report(text: str) -> Violation:
    """What verdicts rest on: the kind, the action and the line."""
    if not (title := _TITLE.match(text)):
        raise CucatchError(f"cannot read this report: {text}")
    place = None if title["host"] else _PLACE.search(text)
    file, line = (place["file"], int(place["line"] or 0)) if place else (None, None)
    return Violation(Kind(title["kind"]), title["action"], 0, file=file, line=line)
