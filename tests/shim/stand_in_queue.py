"""The stand-in device's unfinished work. None of it runs until somebody needs it to have."""

import ctypes
import threading
import time

from stand_in_operations import Copy, Fill, Hold, HostCall, Kernel, ValueWait, ValueWrite
from stand_in_parts import ILLEGAL_ADDRESS, NOT_READY, DriverError

PATIENCE = 10  # seconds, for another thread to let held work go


class Work:
    def __init__(self, operation, after):
        self.operation, self.after, self.done = operation, after, False


class Crumb(Work):
    """The write of a value."""


def unfinished(works):
    return tuple(dict.fromkeys(work for work in works if not work.done))


def with_its_past(works):
    """Those that are unfinished, and all the unfinished work that is ordered before them."""
    found, left = set(), list(works)
    while left:
        if not (work := left.pop()).done and work not in found:
            found.add(work)
            left += work.after
    return found


class Queue:
    def __init__(self):
        super().__init__()
        self.queue = []  # as it was submitted, so each comes after what it must follow
        self.error = 0
        self.stalled = False  # all that is queued is waiting for something

    def enqueue(self, operation, after, *, at_once=False):
        work = (Crumb if isinstance(operation, ValueWrite) else Work)(operation, unfinished(after))
        if at_once and not work.after and not self.error and self.can_start(operation):
            self.perform(work)
        else:
            self.queue.append(work)
        return work

    def can_start(self, operation):
        if isinstance(operation, ValueWait):
            return operation.is_met_by(int.from_bytes(self.read(operation.address, 4), "little"))
        return not isinstance(operation, Hold) or operation.released

    def perform(self, work):
        from cucatch.device import DeviceFault

        work.done, work.after = True, ()
        try:
            match work.operation:
                case Kernel():
                    self.run(work.operation)
                case Copy():
                    self.copy(work.operation)
                case Fill():
                    self.fill(work.operation.described)
                case ValueWrite(address, value):
                    self.write(address, value)
                case HostCall(function, data):
                    ctypes.CFUNCTYPE(None, ctypes.c_void_p)(function)(data)
        except DeviceFault:
            self.error = ILLEGAL_ADDRESS

    def run_queued(self, wanted):
        """Runs all of `wanted` that can run, and returns the rest."""
        blocked = set()
        for work in [work for work in self.queue if work in wanted]:
            if self.error:
                break
            if self.stalled or not (
                blocked.isdisjoint(work.after) and self.can_start(work.operation)
            ):
                blocked.add(work)
            else:
                self.perform(work)
        self.queue = [work for work in self.queue if not work.done]
        if self.error:
            raise DriverError(self.error)
        return blocked

    def possible_writers(self, blocked):
        """The work that may store a value which is being waited for."""
        awaited = {w.operation.address for w in blocked if isinstance(w.operation, ValueWait)}
        if not all(map(self.is_pinned, awaited)):
            return self.queue
        return [w for w in self.queue if isinstance(w, Crumb) and w.operation.address in awaited]

    def advance(self, works):
        """Runs what it takes to finish `works`. Returns whether they have finished."""
        while blocked := self.run_queued(with_its_past(works)):
            length = len(self.queue)
            self.run_queued(with_its_past(self.possible_writers(blocked)))
            if len(self.queue) == length:
                return False
        return True

    def ask_about(self, works):
        """The device goes on by itself, so only held work is ever found unfinished."""
        if not self.advance(works):
            raise DriverError(NOT_READY)

    def wait_for(self, works):
        deadline = time.monotonic() + PATIENCE
        while not self.advance(works):
            length = len(self.queue)
            self.advance(self.queue)
            if len(self.queue) == length:
                may_end = threading.active_count() > 1 and time.monotonic() < deadline
                assert may_end and not self.stalled, "deadlock"
                self.lock.wait(0.001)
