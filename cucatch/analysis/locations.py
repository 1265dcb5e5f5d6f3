"""Where an op came from, according to its MLIR location."""

from __future__ import annotations

from xdsl.dialects.builtin import ArrayAttr, CallSiteLoc, FileLineColLoc, FusedLoc, NameLoc
from xdsl.ir import Attribute, Operation

from cucatch.errors import CucatchError, InputError
from cucatch.manifest import Frame


def file_location(op: Operation) -> Frame | None:
    """The op's place in a file, or else that of the nearest op around it that has one."""
    current: Operation | None = op
    while current is not None:
        if (frame := _frame(current.location)) is not None:
            return frame
        current = current.parent_op()
    return None


def error_at(op: Operation, message: str) -> CucatchError:
    frame = file_location(op)
    return CucatchError(message) if frame is None else InputError(message, frame.file, frame.line)


def _frame(location: Attribute) -> Frame | None:
    if isinstance(location, FileLineColLoc):
        return Frame(location.filename.data, location.line.data, location.column.data)
    if isinstance(location, NameLoc):
        return _frame(location.location)
    if isinstance(location, CallSiteLoc):
        return _frame(location.callee) or _frame(location.caller)
    if isinstance(location, FusedLoc) and isinstance(location.locations, ArrayAttr):
        return next(filter(None, map(_frame, location.locations)), None)
    return None
