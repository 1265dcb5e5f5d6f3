"""Runs programs one after another, under `cucatch run`.

python -m generators.streams.player RESULTS PROGRAM...
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import pickle
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from driver_api import PER_THREAD, connect

from cucatch.run import client
from generators.streams.steps import ARENA_BYTES, LARGEST, SLOTS

_NOT_READY = 600
_INTERNAL_DEPENDENCIES, _RELEASE_THRESHOLD = 3, 4  # attributes of a pool
_GPU_PATIENCE, _STAND_IN_PATIENCE = 0.5, 8  # seconds for one program


class PerThreadEntries:
    """Stands for the library, in a program that was compiled for per-thread default streams."""

    def __init__(self, cu: Any) -> None:
        self.find = functools.cache(lambda name: cu.entry(name.removesuffix("_v2"), PER_THREAD))

    def __getattr__(self, name: str) -> Any:
        return self.find(name)


def until(query: Callable[[], int]) -> None:
    while status := query():
        assert status == _NOT_READY, f"a query gave error {status}"


class Player:
    def __init__(self) -> None:
        self.cu = cu = connect()
        ptsz = object.__new__(type(cu))
        vars(ptsz).update(vars(cu), library=PerThreadEntries(cu))
        worker = ThreadPoolExecutor(1, initializer=cu.CtxSetCurrent, initargs=(cu.context,))
        self.slots, counting = cu.pinned(SLOTS * LARGEST // 4)[0], cu.pinned(LARGEST // 4)[0]
        counting[:] = range(len(counting))
        self.holds: list[contextlib.ExitStack] = []
        self.stalled_at = 0
        self.names = {
            "cu": cu,
            "ptsz": ptsz,
            "client": client,
            "byref": ctypes.byref,
            "until": until,
            "hold": self.hold,
            "elsewhere": lambda call: worker.submit(call).result(),
            "slot": lambda number: ctypes.addressof(self.slots) + number * LARGEST,
            "counting": ctypes.addressof(counting),
            "arena": cu.malloc(ARENA_BYTES),
            "graph": ctypes.c_uint64(),
            "scratch": cu.event(),
            "stamp": cu.kernel("stamp"),
            "mix": cu.kernel("mix"),
        }
        self.warm_up()

    def warm_up(self) -> None:
        """Does all that may wait for the device the first time, while nothing is held."""
        cu, names = self.cu, self.names
        pool = cu.get("DeviceGetDefaultMemPool", 0)
        cu.MemPoolSetAttribute(pool, _INTERNAL_DEPENDENCIES, ctypes.byref(ctypes.c_int(0)))
        cu.MemPoolSetAttribute(pool, _RELEASE_THRESHOLD, ctypes.byref(ctypes.c_uint64(1 << 30)))
        block, streams = cu.get("MemAllocAsync", 1 << 20, 0), [cu.stream() for _ in range(8)]
        cu.CtxSynchronize()

        def work(stream: int) -> None:
            cu.launch(names["stamp"], 1, block, 1, 0, stream=stream)
            cu.launch(names["mix"], 1, block, block, 1, stream=stream)
            cu.MemsetD32Async(block, 0, LARGEST // 4, stream)
            cu.MemcpyDtoDAsync_v2(block + LARGEST, block, LARGEST, stream)
            cu.MemcpyHtoDAsync_v2(block, names["counting"], LARGEST, stream)
            cu.MemcpyDtoHAsync_v2(names["slot"](0), block, LARGEST, stream)

        for stream in (0, PER_THREAD, *streams):
            with cu.held(stream):
                pass
            work(stream)
            cu.CtxSynchronize()
        names["elsewhere"](lambda: (work(PER_THREAD), cu.CtxSynchronize()))
        with cu.capture(streams[0]) as graph:
            work(streams[0])
        cu.GraphLaunch(cu.instantiate(graph), 0)
        cu.MemFreeAsync(block, 0)
        cu.CtxSynchronize()
        for stream in streams:
            cu.StreamDestroy_v2(stream)

    def hold(self, stream: int) -> contextlib.ExitStack:
        self.holds.append(held := contextlib.ExitStack())
        held.enter_context(self.cu.held(stream))
        if self.stalled_at:
            held.close()
        return held

    def let_go(self) -> None:
        for held in self.holds:
            held.close()

    def rescue(self, path: Path) -> None:
        """Some call is waiting for held work, as one may where streams share a GPU's queue."""
        frames = traceback.extract_stack(sys._current_frames()[threading.main_thread().ident or 0])
        self.stalled_at = next((f.lineno or 1 for f in frames if f.filename == str(path)), 1)
        self.let_go()

    def play(self, path: Path) -> dict[str, Any]:
        names, self.holds, self.stalled_at = {**self.names, "polls": {}}, [], 0
        ctypes.memset(self.slots, 0xFF, ctypes.sizeof(self.slots))
        patience = _GPU_PATIENCE if self.cu.is_real else _STAND_IN_PATIENCE
        (watch := threading.Timer(patience, self.rescue, [path])).start()
        try:
            exec(compile(path.read_text(), path, "exec"), names)
        finally:
            watch.cancel()
            watch.join()
            self.let_go()
        client.checkpoint()
        return {
            "addresses": {name: value for name, value in names.items() if type(value) is int},
            "polls": names["polls"],
            "slots": bytes(self.slots).rstrip(b"\xff"),
            "stalled_at": self.stalled_at,
        }


if __name__ == "__main__":
    player = Player()
    results = [player.play(Path(path)) for path in sys.argv[2:]]
    Path(sys.argv[1]).write_bytes(pickle.dumps(results))
