"""Puts spare cores to work on a small module that a program is going through kernel by kernel.

Its first launches would otherwise wait for one twin after another. What is made here only goes
into the disk cache, so a wrong guess costs time on an idle core and nothing else.
"""

from __future__ import annotations

import marshal
import threading
from collections import defaultdict
from concurrent.futures import Future, ThreadPoolExecutor

from cucatch.run.compiling.jobs import Job, Module, Result, Step
from cucatch.run.compiling.workers import Workers
from cucatch.run.plan_format import CompileRequest

#: Once {} kernels of a cubin have needed new twins, spare cores compile twins for its others.
KERNELS_THAT_SHOW_IT = 4
#: Spare cores compile ahead only for a cubin of at most {} kernels.
_MOST_KERNELS = 64
_CORES_LEFT = 4  # for the program, and for what it does need
_MOST_AT_ONCE = 5


class Lookahead:
    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        spare = min(workers.cores - _CORES_LEFT, _MOST_AT_ONCE)
        self._pool = ThreadPoolExecutor(spare) if spare > 0 else None
        self._lock = threading.Lock()
        self._asked: defaultdict[Module, set[str]] = defaultdict(set)
        self._compiled: defaultdict[Module, set[str]] = defaultdict(set)
        self._jobs: dict[tuple[Module, str], Future[Result]] = {}

    def make_way(self, job: Job) -> None:
        """Waits for this kernel's job if that has started, and else calls it off."""
        with self._lock:
            self._asked[job.module].add(job.kernel)
            early = self._jobs.pop((job.module, job.kernel), None)
        if early and not early.cancel():
            early.result()

    def note_compiled(self, job: Job) -> None:
        """Its twin was not in the cache."""
        with self._lock:
            compiled = self._compiled[job.module]
            is_new = job.kernel not in compiled
            compiled.add(job.kernel)
            if self._pool and is_new and len(compiled) == KERNELS_THAT_SHOW_IT:
                self._pool.submit(self._queue_others, job)

    def close(self) -> None:
        with self._lock:
            if self._pool:
                self._pool.shutdown(wait=False, cancel_futures=True)
            self._pool = None

    def _queue_others(self, model: Job) -> None:
        listed = self._workers.run(model._replace(step=Step.KERNELS))
        kernels: dict[str, int] = {} if listed.problem else marshal.loads(listed.answer)
        if len(kernels) > _MOST_KERNELS:
            return
        request = CompileRequest.from_buffer_copy(model.request)
        with self._lock:
            for kernel, request.registers in kernels.items():
                if self._pool and kernel not in self._asked[model.module]:
                    job = model._replace(step=Step.AHEAD, kernel=kernel, request=bytes(request))
                    self._jobs[job.module, kernel] = self._pool.submit(self._workers.run, job)
