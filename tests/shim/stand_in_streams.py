"""The stand-in driver's streams and events, and the order that they put work in."""

import ctypes
import os
import platform
import struct
from ctypes import c_int
from dataclasses import dataclass

from driver_api import LEGACY, NON_BLOCKING, PER_THREAD
from stand_in_operations import EventRecord, EventWait, Hold, HostCall, ValueWait, ValueWrite
from stand_in_parts import CAPTURED_EVENT, INVALID_HANDLE, DriverError, low, put, words
from stand_in_queue import unfinished

EXTERNAL = 1  # a captured record or wait becomes a node


@dataclass(eq=False)
class Stream:
    context: int
    number: int
    flags: int = 0
    urgent: bool = False  # its work runs at once if it can, as the shim's own does
    last: tuple = ()  # the work that its next must follow
    capture: object = None
    last_nodes: tuple = ()  # likewise, in a capture


class Streams:
    def __init__(self):
        super().__init__()
        self.streams, self.legacy_streams = {}, {}  # by handle, and by context
        self.blocking_streams = set()  # those with work that their legacy stream has not met
        self.spare_handles = []  # a new stream takes that of a destroyed one
        self.events = {}  # the work that each has captured, until that is seen to have finished
        self.opened_events = {}

    def new_stream(self, flags=0, urgent=False):
        return Stream(self.contexts[-1], next(self.numbers), flags, urgent)

    def stream(self, handle):
        handle = handle or (PER_THREAD if getattr(self.modes, "per_thread", False) else LEGACY)
        if handle in (LEGACY, PER_THREAD):
            own = vars(self.modes).setdefault("streams", {})
            by_context = self.legacy_streams if handle == LEGACY else own
            if self.contexts[-1] not in by_context:
                by_context[self.contexts[-1]] = self.new_stream()
            return by_context[self.contexts[-1]]
        if handle not in self.streams:
            raise DriverError(INVALID_HANDLE)
        return self.streams[handle]

    def is_legacy(self, stream):
        return self.legacy_streams.get(stream.context) is stream

    def past(self, stream):
        """What the stream's next work must follow."""
        if stream.flags & NON_BLOCKING:
            others = []
        elif self.is_legacy(stream):
            self.require_no_blocking_capture(stream.context)
            others = [other for other in self.blocking_streams if other.context == stream.context]
        else:
            others = [self.legacy_streams.get(stream.context, stream)]
        return unfinished(work for each in (stream, *others) for work in each.last)

    def move_on(self, stream, *works):
        """`works` must include, or follow, the stream's past."""
        stream.last = works
        if self.is_legacy(stream):
            self.blocking_streams = {
                s for s in self.blocking_streams if s.context != stream.context
            }
        elif not stream.flags & NON_BLOCKING:
            self.blocking_streams.add(stream)

    def submit(self, operation, stream, *, at_once=False):
        if stream.capture:
            return self.capture_node(operation, stream)
        work = self.enqueue(operation, self.past(stream), at_once=at_once or stream.urgent)
        self.move_on(stream, work)
        return work

    def hold(self, handle):
        """For tests: keeps the stream's later work back. Returns the function that lets it go."""
        with self.lock:
            self.modes.per_thread = False
            return self.submit(Hold(), self.stream(handle)).operation.release

    def cuStreamCreate(self, out, flags):
        self.cuStreamCreateWithPriority(out, flags, 0)

    def cuStreamCreateWithPriority(self, out, flags, priority):
        handle = self.spare_handles.pop() if self.spare_handles else next(self.handles)
        self.streams[handle] = self.new_stream(low(flags), c_int(priority).value < 0)
        put(out, handle)

    def cuStreamDestroy_v2(self, handle):
        """Its work goes on."""
        if handle not in self.streams:
            raise DriverError(INVALID_HANDLE)
        self.abandon_capture(self.streams.pop(handle))
        self.spare_handles.append(handle)

    def cuStreamGetFlags(self, stream, out):
        put(out, self.stream(stream).flags, c_int)

    def cuStreamGetCtx(self, stream, out):
        put(out, self.stream(stream).context)

    def cuStreamGetId(self, stream, out):
        put(out, self.stream(stream).number)

    def submitted_to(self, stream):
        self.require_uncaptured(stream)
        return self.past(stream) if self.is_legacy(stream) else stream.last

    def cuStreamQuery(self, stream):
        self.ask_about(self.submitted_to(self.stream(stream)))

    def cuStreamSynchronize(self, stream):
        self.wait_for(self.submitted_to(self.stream(stream)))

    def cuCtxSynchronize(self):
        self.wait_for(self.queue)

    def cuLaunchHostFunc(self, stream, function, data):
        self.submit(HostCall(function, data), self.stream(stream))

    def cuStreamWriteValue32_v2(self, stream, address, value):
        self.submit(ValueWrite(address, struct.pack("I", low(value))), self.stream(stream))

    def cuStreamWriteValue64_v2(self, stream, address, value):
        self.submit(ValueWrite(address, struct.pack("Q", value)), self.stream(stream))

    def cuStreamWaitValue32_v2(self, stream, address, value, flags):
        self.submit(ValueWait(address, low(value), flags & 3), self.stream(stream))

    # Events.

    def cuEventCreate(self, out):
        self.new(out, "event")

    def cuEventDestroy_v2(self, event):
        self.objects.pop(event, None)
        self.captured_events.pop(event, None)
        if event not in self.opened_events.values():
            self.events.pop(event, None)

    def record(self, event, works):
        self.captured_events.pop(event, None)
        self.events[self.opened_events.get(event, event)] = unfinished(works)

    def recorded(self, event):
        if event in self.captured_events:
            self.captured_events[event][0].spoiled = True
            raise DriverError(CAPTURED_EVENT)
        return self.events.get(self.opened_events.get(event, event), ())

    def cuEventRecord(self, event, stream):
        self.cuEventRecordWithFlags(event, stream, 0)

    def cuEventRecordWithFlags(self, event, stream, flags):
        stream = self.stream(stream)
        if not stream.capture:
            self.move_on(stream, *self.past(stream))
            self.record(event, stream.last)
        elif flags & EXTERNAL:
            self.capture_node(EventRecord(event), stream)
        else:
            self.captured_events[event] = stream.capture, stream.last_nodes

    def cuCtxRecordEvent(self, context, event):
        self.record(event, self.queue)

    def cuStreamWaitEvent(self, stream, event, flags):
        stream = self.stream(stream)
        if stream.capture and flags & EXTERNAL:
            self.capture_node(EventWait(event), stream)
        elif stream.capture or event in self.captured_events:
            self.capture_wait(stream, event)
        else:
            self.move_on(stream, *self.past(stream), *self.recorded(event))

    def cuEventQuery(self, event):
        self.ask_about(self.recorded(event))
        self.events.pop(event, None)

    def cuEventSynchronize(self, event):
        self.wait_for(self.recorded(event))

    def cuEventElapsedTime(self, out):
        put(out, self.kernel_milliseconds, ctypes.c_float)

    def cuIpcGetEventHandle(self, out, event):
        ctypes.memmove(out, struct.pack("2Q48x", os.getpid(), event), 64)

    def cuIpcOpenEventHandle(self, out, handle, _c, _d, _e, _f, process, event):
        """Another process's work is never seen unfinished, so a test may open its own event.

        The handle is passed by value: on the stack, or on Arm through a pointer.
        """
        if platform.machine() != "x86_64":
            process, event = words(handle, 2)
        opened = self.new(out, "event")
        if process == os.getpid():
            self.opened_events[opened] = event
