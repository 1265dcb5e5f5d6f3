"""The stand-in driver's stream captures. Events fork them into other streams, and join them."""

import ctypes
import threading
from ctypes import c_int, c_uint64
from dataclasses import dataclass, field

from stand_in_parts import (
    CAPTURE_IMPLICIT,
    CAPTURE_INVALIDATED,
    CAPTURE_ISOLATION,
    CAPTURE_MERGE,
    CAPTURE_UNJOINED,
    CAPTURE_UNMATCHED,
    CAPTURE_UNSUPPORTED,
    ILLEGAL_STATE,
    DriverError,
    low,
    put,
)
from stand_in_queue import unfinished

GLOBAL, THREAD_LOCAL, RELAXED = 0, 1, 2
UNSAFE_CALLS = (
    *("cuMemAlloc_v2", "cuMemFree_v2", "cuStreamSynchronize", "cuStreamQuery"),
    *("cuEventQuery", "cuEventSynchronize"),
)
FORBIDDEN_CALLS = ("cuCtxSynchronize", "cuCtxSetLimit", "cuCtxRecordEvent")


@dataclass(eq=False)
class Capture:
    graph: int
    mode: int
    streams: list  # the first is where it began
    thread: int = field(default_factory=threading.get_ident)
    spoiled: bool = False

    def refuse(self, error):
        self.spoiled = True
        raise DriverError(error)


class Captures:
    def __init__(self):
        super().__init__()
        self.captures = []
        self.captured_events = {}  # the capture of each, and the nodes that it stands for

    def spoil_captures(self):
        for capture in self.captures:
            capture.spoiled = True

    def require_allowed_in_captures(self, name):
        mode = getattr(self.modes, "mode", GLOBAL)
        objects = mode != RELAXED and any(
            capture.mode != RELAXED
            if capture.thread == threading.get_ident()
            else capture.mode == mode == GLOBAL
            for capture in self.captures
        )
        if name in FORBIDDEN_CALLS or (objects and name in UNSAFE_CALLS):
            self.spoil_captures()
            raise DriverError(CAPTURE_UNSUPPORTED)

    def require_uncaptured(self, stream):
        if stream.capture:
            stream.capture.refuse(CAPTURE_UNSUPPORTED)

    def blocking_captures(self, context):
        streams = (stream for capture in self.captures for stream in capture.streams)
        return [each.capture for each in streams if not each.flags and each.context == context]

    def require_no_blocking_capture(self, context):
        for capture in self.blocking_captures(context):
            capture.refuse(CAPTURE_IMPLICIT)

    def capture_node(self, operation, stream):
        if stream.capture.spoiled:
            raise DriverError(CAPTURE_INVALIDATED)
        stream.last_nodes = (self.add_node(0, stream.capture.graph, stream.last_nodes, operation),)

    def capture_wait(self, stream, event):
        if event not in self.captured_events:
            if unfinished(self.recorded(event)):
                stream.capture.refuse(CAPTURE_ISOLATION)
            return
        capture, nodes = self.captured_events[event]
        if self.is_legacy(stream):
            capture.refuse(CAPTURE_IMPLICIT)
        if not stream.capture:
            stream.capture, stream.last_nodes = capture, ()
            capture.streams.append(stream)
        if stream.capture is not capture:
            stream.capture.spoiled = True
            capture.refuse(CAPTURE_MERGE)
        stream.last_nodes = tuple(dict.fromkeys((*stream.last_nodes, *nodes)))

    def close_capture(self, capture):
        self.captures.remove(capture)
        for stream in capture.streams:
            stream.capture = None
        self.captured_events = {
            e: r for e, r in self.captured_events.items() if r[0] is not capture
        }

    def abandon_capture(self, stream):
        if stream.capture and stream.capture.streams[0] is stream:
            self.close_capture(stream.capture)

    def cuThreadExchangeStreamCaptureMode(self, mode):
        old, self.modes.mode = getattr(self.modes, "mode", GLOBAL), c_int.from_address(mode).value
        put(mode, old, c_int)

    def cuStreamBeginCapture_v2(self, stream, mode):
        stream = self.stream(stream)
        if stream.capture or self.is_legacy(stream):
            raise DriverError(ILLEGAL_STATE if stream.capture else CAPTURE_UNSUPPORTED)
        stream.capture, stream.last_nodes = Capture(self.new(0, []), low(mode), [stream]), ()
        self.captures.append(stream.capture)

    def cuStreamIsCapturing(self, stream, out):
        stream = self.stream(stream)
        if self.is_legacy(stream) and self.blocking_captures(stream.context):
            raise DriverError(CAPTURE_IMPLICIT)
        put(out, 1 + stream.capture.spoiled if stream.capture else 0, c_int)

    def cuStreamGetCaptureInfo_v2(self, stream, status, number, graph, nodes, count):
        self.cuStreamIsCapturing(stream, status)
        if (stream := self.stream(stream)).capture:
            stream.listed = (c_uint64 * len(stream.last_nodes))(*stream.last_nodes)
            put(number, stream.capture.graph)
            put(graph, stream.capture.graph)
            put(nodes, ctypes.addressof(stream.listed))
            put(count, len(stream.listed))

    def cuStreamGetCaptureInfo_v3(self, stream, status, number, graph, nodes, edges, count):
        self.cuStreamGetCaptureInfo_v2(stream, status, number, graph, nodes, count)
        put(edges, 0)

    def cuStreamEndCapture(self, stream, out):
        stream = self.stream(stream)
        if not (capture := stream.capture):
            raise DriverError(ILLEGAL_STATE)
        if capture.streams[0] is not stream:
            capture.refuse(CAPTURE_UNMATCHED)
        self.close_capture(capture)
        if capture.spoiled:
            raise DriverError(CAPTURE_INVALIDATED)
        joined = self.with_ancestors(stream.last_nodes)
        if not all(joined.issuperset(other.last_nodes) for other in capture.streams):
            raise DriverError(CAPTURE_UNJOINED)
        put(out, capture.graph)
