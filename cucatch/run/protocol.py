"""How a checked process talks to `cucatch run`, over Unix sockets in the run's directory.

Every message is a `MessageHeader` and a payload, and gets one of the same form in answer.
"""

import ctypes
import socket
from ctypes import c_uint32
from enum import IntEnum
from pathlib import Path

SOCKET_NAME = "socket"
COMPILER_SOCKET_NAME = "compiler"  # for the last four messages, whose answers may take long
# In a checked program: NVIDIA's library, or nothing if there is none. Unset if it is not wanted.
PATCHER_VARIABLE = "CUCATCH_PATCHER"


class Message(IntEnum):
    ANSWER = 0
    HELLO = 1  # carries the journal's file descriptor; answered with `journal.Options`
    MAP_USE = 2  # a kernel's id; answered with one byte, a `journal.MapUse`
    SELECT = 3  # a kernel's name; answered with one byte, which says whether to check it
    DRAIN = 4  # a log has new records
    RETIRE = 5  # a log's index: read it for the last time, and clear it
    HOST_ERROR = 6  # a `journal.HostError`; answered with one byte: whether it is suppressed
    WARNING = 7
    PROGRESS = 8
    SUSPECTS = 9  # some `journal.Suspect`s, before a FAULT
    CHECKPOINT = 10  # answered with the new reports, each followed by NUL
    WILD = 11  # a `journal.WildRecord`
    FAULT = 12  # the name of the error with which a context died
    WAIVERS = 13  # a `journal.LaunchPlace`; answered with `abi.Waivers`, or with nothing
    HEAP_CENSUS = 14  # a `journal.HeapCensus`
    EXPORTED = 15  # a `journal.SharedAllocation`
    IMPORTED = 16  # an IPC handle; answered with the size that was exported with it, if any
    EARLY_REUSE = 17  # a `journal.EarlyReuse`
    IMAGE = 18  # a module's image and its objects, each after its 64-bit size; answered with an id
    PLAN = 19  # a `plan_format.CompileRequest`, as are the rest. No answer means to ask again
    TWIN = 20
    CALLBACKS = 21  # answered with the cubin that patched machine code calls, if it can be made


class MessageHeader(ctypes.Structure):
    _fields_ = (("kind", c_uint32), ("size", c_uint32))


HEADER_BYTES = ctypes.sizeof(MessageHeader)


def encode(kind: Message, payload: bytes) -> bytes:
    return bytes(MessageHeader(kind, len(payload))) + payload


def ask(directory: Path, kind: Message, payload: bytes) -> bytes:
    """Send one message on a connection of its own, and return the answer."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(None)  # whatever default the program has set
        connection.connect(str(directory / SOCKET_NAME))
        connection.sendall(encode(kind, payload), socket.MSG_NOSIGNAL)
        return receive(connection)[1]


def receive(connection: socket.socket) -> tuple[Message, bytes]:
    with connection.makefile("rb") as stream:
        start = stream.read(HEADER_BYTES)
        if len(start) < HEADER_BYTES:
            raise ConnectionResetError
        header = MessageHeader.from_buffer_copy(start)
        payload = stream.read(header.size)
    if len(payload) < header.size:
        raise ConnectionResetError
    return Message(header.kind), payload
