"""Answers the processes of a run. Each waits for its answer, so reports precede what follows."""

from __future__ import annotations

import contextlib
import os
import selectors
import socket
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from cucatch import abi
from cucatch.errors import CucatchError
from cucatch.run import journal, protocol
from cucatch.run.compiling.service import Compiler
from cucatch.run.protocol import Message
from cucatch.run.supervisor.config import Config
from cucatch.run.supervisor.findings import Findings
from cucatch.run.supervisor.journal_view import JournalView
from cucatch.run.supervisor.process import CheckedProcess, process_status
from cucatch.run.supervisor.summary import Tally
from cucatch.run.supervisor.user_frames import HostStacks
from cucatch.run.supervisor.waivers import waived_kinds

_CREDENTIALS = struct.Struct("3i")
_CHUNK_BYTES = 1 << 18


@dataclass(eq=False)
class _Client:
    connection: socket.socket
    pid: int
    received: bytearray = field(default_factory=bytearray)
    descriptors: list[int] = field(default_factory=list)
    process: CheckedProcess | None = None


class Server:
    def __init__(
        self, directory: Path, config: Config, findings: Findings, compiler: Compiler
    ) -> None:
        self._compiler = compiler
        self.tally = Tally()
        self.processes: list[CheckedProcess] = []
        self._config = config
        self._findings = findings
        self._stacks = HostStacks()
        self._disconnected: list[CheckedProcess] = []
        self._exported: dict[bytes, int] = {}  # each IPC handle's size without its red zone
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(directory / protocol.SOCKET_NAME))
        self._listener.listen(socket.SOMAXCONN)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)
        self._selector.register(compiler.listener, selectors.EVENT_READ, compiler)

    @property
    def must_halt(self) -> bool:
        return self._config.halt_on_error and self._findings.found_violation

    def wake_on(self, connection: socket.socket) -> None:
        self._selector.register(connection, selectors.EVENT_READ, connection)

    def serve(self, timeout: float) -> None:
        for key, _ in self._selector.select(timeout):
            if key.data is None:
                self._accept()
            elif key.data is self._compiler:
                self._compiler.accept()
            elif isinstance(key.data, _Client):
                self._receive(key.data)
            else:
                key.data.recv(_CHUNK_BYTES)
        for process in self.processes:
            with self._staying_up():
                process.poll()
        # One that only closed its descriptors, or is still on its way out, keeps its journal.
        for process in [p for p in self._disconnected if process_status(p.pid)[0] in "XZ"]:
            self._disconnected.remove(process)
            self._finish(process)

    def close(self) -> None:
        for process in list(self.processes):
            self._finish(process)
        for key in self._selector.get_map().values():
            if isinstance(key.data, _Client):
                key.data.connection.close()
        self._listener.close()
        self._selector.close()

    def _finish(self, process: CheckedProcess) -> None:
        self.processes.remove(process)
        with self._staying_up():
            process.finish(leak_check=self._config.leak_check)

    @contextlib.contextmanager
    def _staying_up(self) -> Iterator[None]:
        """A stray write may have damaged a journal, and that must not end the run."""
        try:
            yield
        except (CucatchError, ValueError, LookupError, OSError, struct.error) as error:
            self.tally.lost_reports += 1
            self._findings.output.warn(f"a report could not be read: {error!r}")

    def _accept(self) -> None:
        connection, _ = self._listener.accept()
        peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        client = _Client(connection, _CREDENTIALS.unpack(peer)[0])
        self._selector.register(connection, selectors.EVENT_READ, client)

    def _receive(self, client: _Client) -> None:
        try:
            data, descriptors, _, _ = socket.recv_fds(client.connection, _CHUNK_BYTES, 1)
        except OSError:
            data, descriptors = b"", []
        if not data:
            self._selector.unregister(client.connection)
            client.connection.close()
            self._disconnected += filter(None, [client.process])
            return
        client.received += data
        client.descriptors += descriptors
        if len(client.received) >= protocol.HEADER_BYTES:
            header = protocol.MessageHeader.from_buffer_copy(client.received)
            if len(client.received) >= protocol.HEADER_BYTES + header.size:
                payload = bytes(client.received[protocol.HEADER_BYTES :])
                client.received.clear()
                self._reply(client, header.kind, payload)

    def _reply(self, client: _Client, kind: int, payload: bytes) -> None:
        answer = b""
        with self._staying_up():
            answer = self._answer(client, Message(kind), payload)
        if not self.must_halt:  # the process then waits where it is until it is ended
            with contextlib.suppress(OSError):
                client.connection.sendall(protocol.encode(Message.ANSWER, answer))

    def _answer(self, client: _Client, kind: Message, payload: bytes) -> bytes:
        match kind:
            case Message.HELLO:
                return self._greet(client)
            case Message.SELECT:
                return bytes([self._config.selects(os.fsdecode(payload))])
            case Message.CHECKPOINT:
                for process in self.processes:  # children that have crashed, say
                    process.drain()
                reports = self._findings.checkpoint(client.pid)
                return "".join(f"{report}\0" for report in reports).encode(errors="replace")
            case Message.WARNING:
                self._findings.output.warn(os.fsdecode(payload))
            case Message.PROGRESS:
                self._findings.output.say(os.fsdecode(payload))
            case Message.EXPORTED:
                shared = journal.SharedAllocation.from_buffer_copy(payload)
                self._exported[bytes(shared.handle)] = shared.size
            case Message.IMPORTED:
                return self._exported.get(payload, 0).to_bytes(8, "little")
            case Message.WAIVERS if client.process is not None:
                place = journal.LaunchPlace.from_buffer_copy(payload)
                return client.process.reader.waivers(place, self._config.suppressions)
            case Message.MAP_USE if client.process is not None:
                return bytes([client.process.reader.map_use(int.from_bytes(payload, "little"))])
            case Message.HOST_ERROR if client.process is not None:
                error = journal.HostError.from_buffer_copy(payload)
                return bytes([client.process.report_host_error(error)])
            case _ if client.process is not None:
                _tell(client.process, kind, payload)
        return b""

    def _greet(self, client: _Client) -> bytes:
        descriptor = client.descriptors.pop()
        try:
            view = JournalView(descriptor, self._stacks)
        finally:
            os.close(descriptor)
        client.process = CheckedProcess(
            client.pid, view, self._findings, self.tally, self._compiler
        )
        self._compiler.warm_up()
        self.processes.append(client.process)
        config = self._config
        waiving = [rule for rule in config.suppressions if waived_kinds([rule])]
        options = journal.Options(
            launch_skip=config.launch_skip,
            launch_count=config.launch_count or abi.NEVER,
            filter_names=bool(config.included or config.excluded),
            keep_leaks=config.leak_check,
            suppresses=bool(waiving),
            suppresses_by_stack=any(rule.has_any("host") for rule in waiving),
            checks_all_machine_code=config.machine_code == "all",
        )
        return bytes(options)


def _tell(process: CheckedProcess, kind: Message, payload: bytes) -> None:
    match kind:
        case Message.DRAIN:
            process.drain()
        case Message.RETIRE:
            process.retire(int.from_bytes(payload, "little"))
        case Message.EARLY_REUSE:
            process.report_early_reuse(journal.EarlyReuse.from_buffer_copy(payload))
        case Message.HEAP_CENSUS:
            process.note_heap(journal.HeapCensus.from_buffer_copy(payload))
        case Message.WILD:
            process.report_wild(journal.WildRecord.from_buffer_copy(payload))
        case Message.SUSPECTS:
            process.note_suspects(payload)
        case Message.FAULT:
            process.report_fault(os.fsdecode(payload))
