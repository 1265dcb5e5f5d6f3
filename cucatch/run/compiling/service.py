"""Answers the shim's requests to the compiler. Those who need the same thing share one job."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import hashlib
import os
import pickle
import socket
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from pathlib import Path

from cucatch import gaps
from cucatch.errors import CucatchError, InputError
from cucatch.run import protocol
from cucatch.run.compiling import jobs
from cucatch.run.compiling.ahead import Lookahead
from cucatch.run.compiling.jobs import Job, Result, Step
from cucatch.run.compiling.plans import Description
from cucatch.run.compiling.workers import Workers
from cucatch.run.plan_format import CompileRequest, PlanHeader, VariantFlag
from cucatch.run.protocol import Message
from cucatch.settings import Settings
from cucatch.textio import write_atomically
from cucatch.toolchain import cache
from cucatch.toolchain.demangle import lasting_name
from cucatch.toolchain.machine_code import MachineCode
from cucatch.toolchain.records import builds_folder

#: A message appears when a launch has waited {:seconds} for the compiler.
_PATIENCE_SECONDS = 3.0
_POLL_SECONDS = 0.1
_NAME_COLUMNS = 100
_STEPS = {Message.PLAN: Step.PLAN, Message.TWIN: Step.TWIN, Message.CALLBACKS: Step.CALLBACKS}


class Compiler:
    def __init__(
        self,
        directory: Path,
        settings: Settings,
        environ: Mapping[str, str],
        *,
        say: Callable[[str], None],
        warn: Callable[[str], None],
        interruptions: Callable[[], int],
    ) -> None:
        """`interruptions` counts the signals that ask the program to end."""
        self._directory, self._settings = directory, settings
        self._builds = builds_folder(environ)
        self._say, self._warn, self._interruptions = say, warn, interruptions
        self._workers = Workers(environ, directory)
        self._ahead = Lookahead(self._workers)
        self._lock = threading.Lock()
        self._results: dict[Job, Future[Result]] = {}
        self._planned: dict[int, tuple[Job, bytes]] = {}  # by `PlanHeader.digest`
        self._digests: dict[int, int] = {}  # by `Manifest.module`
        self._unsaved: dict[Path, str] = {}  # why an image could not be written
        self._modules: dict[int, jobs.Module] = {}  # by their digests
        self.machine_code = functools.cache(self._machine_code)
        self.describe = functools.cache(self._describe)
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind(str(directory / protocol.COMPILER_SOCKET_NAME))
        self.listener.listen(socket.SOMAXCONN)

    def warm_up(self) -> None:
        self._workers.warm_up()
        threading.Thread(target=cache.code_digest, daemon=True).start()  # for the first plan

    def accept(self) -> None:
        connection, _ = self.listener.accept()
        threading.Thread(target=self._serve, args=(connection,), daemon=True).start()

    def close(self) -> None:
        self._say = self._warn = lambda _: None
        self.listener.close()
        self._ahead.close()
        self._workers.close()

    def digest_of(self, module: int) -> int:
        """Of a `Manifest.module`, or 0."""
        return self._digests.get(module, 0)

    def _describe(self, digest: int) -> Description:
        if digest not in self._planned:
            return Description()
        job, stored = self._planned[digest]
        description = Description.from_bytes(stored)
        again = self._workers.run(job._replace(step=Step.LINES)).description
        return description.with_lines_of(Description.from_bytes(again)) if again else description

    def _machine_code(self, digest: int, kernel: str) -> MachineCode | None:
        if digest not in self._modules:
            return None
        job = Job(Step.MACHINE_CODE, self._modules[digest], kernel, b"", self._settings)
        answer = self._workers.run(job).answer
        return pickle.loads(answer) if answer else None

    def _serve(self, connection: socket.socket) -> None:
        with connection, contextlib.suppress(OSError, ValueError, KeyError, CucatchError):
            kind, payload = protocol.receive(connection)
            if kind is Message.IMAGE:
                answer = self._keep_image(payload)
            else:
                job = self._job(_STEPS[kind], payload)
                stored = jobs.stored_plan_without_ptx(job.module) if kind is Message.PLAN else None
                answer = stored or self._await(job)
            connection.sendall(protocol.encode(Message.ANSWER, answer), socket.MSG_NOSIGNAL)

    def _keep_image(self, payload: bytes) -> bytes:
        identity = hashlib.sha256(payload).digest()[:8]
        path = self._image_path(int.from_bytes(identity, "little"))
        try:
            if not path.exists():
                write_atomically(path, payload)
            self._unsaved.pop(path, None)
        except InputError as error:
            self._unsaved[path] = gaps.NOT_SAVED.format(error)
        return identity

    def _image_path(self, identity: int) -> Path:
        return self._directory / f"{identity:016x}.image"

    def _job(self, step: Step, payload: bytes) -> Job:
        request, size = CompileRequest.from_buffer_copy(payload), ctypes.sizeof(CompileRequest)
        versions = (request.ptx_version, request.binary_version, request.device_version)
        path = self._image_path(request.image)
        module = jobs.Module(path, *versions, jobs.jit_options(request), self._builds)
        self._modules[module.digest] = module
        return Job(step, module, os.fsdecode(payload[size:]), payload[:size], self._settings)

    def _await(self, job: Job) -> bytes:
        """Nothing if the program is asked to end meanwhile, which it could not while it waits."""
        with self._lock:
            is_new = job not in self._results
            future = self._results.setdefault(job, Future())
        if is_new:
            threading.Thread(target=self._compile, args=(job, future), daemon=True).start()
        interruptions, late = self._interruptions(), time.monotonic() + _PATIENCE_SECONDS
        while not wait([future], _POLL_SECONDS).done:
            if self._interruptions() != interruptions:
                return b""
            if is_new and time.monotonic() > late:
                is_new = False
                self._say(f"instrumenting {_short(job.kernel)}; later runs reuse it")
        return future.result().answer

    def _compile(self, job: Job, future: Future[Result]) -> None:
        unsaved = self._unsaved.get(job.module.path)
        try:
            self._ahead.make_way(job)
            result = jobs.failure(job, unsaved) if unsaved else self._workers.run(job)
            if result.is_new and job.step is Step.TWIN:
                self._ahead.note_compiled(job)
        except Exception as error:  # or the program would wait for ever
            result = jobs.failure(job, jobs.internal_error(error))
        if result.description:
            digest = PlanHeader.from_buffer_copy(result.answer).digest
            self._planned[digest] = job, result.description
            self._digests[Description.module_of(result.description)] = digest
        try:
            if result.problem and job.step is Step.CALLBACKS:
                self._warn(f"kernels without PTX go unchecked, as {result.problem}")
            elif result.problem and not _is_spare(job):
                self._warn(f"{_short(job.kernel)} runs unchecked: {result.problem}")
        finally:
            future.set_result(result)
        if job.step is Step.TWIN and not result.problem:
            del self._results[job]  # it is large, and on disk


def _is_spare(job: Job) -> bool:
    """Without a twin for remembered launches, they only run more checks."""
    return bool(CompileRequest.from_buffer_copy(job.request).variant & VariantFlag.REMEMBERED)


def _short(kernel: str) -> str:
    name = lasting_name(kernel)
    return name[:_NAME_COLUMNS] + "..." * (len(name) > _NAME_COLUMNS)
