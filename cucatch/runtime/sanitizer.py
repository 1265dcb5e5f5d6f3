"""The Python API."""

from __future__ import annotations

import contextlib
import math
import operator
import os
from collections.abc import Iterator, Sequence
from types import TracebackType
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from cucatch import abi
from cucatch.device import DeviceFault
from cucatch.errors import CucatchError, InputError
from cucatch.runtime import loading, python_stack
from cucatch.runtime.backends import open_backend
from cucatch.runtime.blocks import Block
from cucatch.runtime.details import Kind
from cucatch.runtime.log import Statistics
from cucatch.runtime.module import Module
from cucatch.runtime.session import Session
from cucatch.runtime.sources import Sources
from cucatch.runtime.violation import MemorySafetyError, Violation
from cucatch.settings import Settings

DEFAULT_QUARANTINE = 256 << 20


class Sanitizer:
    """Loads kernels with checks, allocates their memory, and collects what they do wrong.

    - `backend` is "gpu" (CuPy's current device), "sim" (the CPU), or "auto", which says on standard
      error which it took.
    - `optimize=False` leaves every check where it was inserted, and proves nothing.
    - `prove=False` runs the twin even where a launch could be proved safe.
    - `metadata` says where kernels get bounds. With "parameters" the launch passes them. "tagged"
      looks them up and turns `tags` on, and "shadow" looks them up without tags. Those two are the
      cuCatch paper's Shadow TBB and Shadow BB.
    - `quarantine` is how many bytes of freed memory are held back from reuse. CuPy's arrays get as
      much again.
    - With `tags`, `malloc` puts a tag in its pointers' top byte, unless the memory is managed. Up
      to 240 live allocations have one of their own. Further ones get one of 15 random tags, which
      `seed` fixes.

    Any thread may call any method.
    """

    def __init__(
        self,
        backend: str = "auto",
        *,
        optimize: bool = True,
        prove: bool = True,
        metadata: str = "parameters",
        quarantine: int = DEFAULT_QUARANTINE,
        tags: bool = False,
        seed: int | None = None,
    ) -> None:
        settings = Settings(optimize=optimize, prove=prove, metadata=metadata)
        quarantine = _unsigned("quarantine", quarantine)
        if tags and metadata == "shadow":
            raise CucatchError("metadata 'shadow' means no tags, so it cannot go with tags=True")
        tags = tags or metadata == "tagged"
        self._session = Session(open_backend(backend), settings, quarantine, seed, tags=tags)
        self._modules: dict[tuple[str, str, bool], Module] = {}

    @property
    def backend(self) -> str:
        """Which back end is in use: "gpu" or "sim"."""
        return self._session.backend.name

    @property
    def statistics(self) -> Statistics:
        """Launch counts are current; events are counted up to the last `violations()`."""
        return self._session.statistics

    def load(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        code: str | bytes | None = None,
        options: Sequence[str] = (),
        checked: bool = True,
    ) -> Module:
        """Load CUDA C++, PTX or MLIR, told apart by extension or content. Results are cached.

        `options` go to the compiler, as in `("-G", "-DN=4")`. `checked=False` adds no checks. NVRTC
        compiles device code with the common C and C++ headers, libcu++ and CUB's block and warp
        headers. Source that it refuses goes to nvcc, if that is installed.
        """
        session = self._session
        source = loading.read_source(path, code)
        architecture = session.backend.architecture
        built = loading.build(source, session.settings, options, architecture, checked=checked)
        if checked and built.manifest.metadata == "shadow" != session.settings.metadata:
            raise InputError(
                "it was instrumented for metadata 'shadow', and needs that", source.name
            )
        key = (built.ptx, source.name, checked)
        with self._using_device():
            if key not in self._modules:
                loaded = session.backend.load(built.ptx, source.name, built.original)
                session.update_stack_budget()
                sources = Sources({source.name: source.text})
                self._modules[key] = Module(
                    session, source.name, loaded, built.manifest, sources, checked=checked
                )
            return self._modules[key]

    def malloc(self, size: SupportsIndex, managed: bool = False, *, name: str = "") -> int:
        """A device pointer, with red zones. Reports call the allocation by `name`, if given."""
        size = _unsigned("a size", size)
        with self._using_device():
            block = self._session.allocator.allocate(size, python_stack.capture(), managed=managed)
            block.name = name
            return block.pointer

    def free(self, pointer: SupportsIndex) -> None:
        """A bad free is recorded, not raised. Freeing null does nothing.

        Kernels that were launched earlier do not see the free, on any stream.
        """
        pointer = _pointer(pointer)
        session = self._session
        with session.lock:
            session.begin(needs_device=False)
            if pointer == 0:
                return
            block = session.allocator.find(pointer)
            if block is None and pointer <= abi.ADDRESS_MASK:
                block = session.allocator.find_freed(pointer)
            if block is None or not block.owned or block.base != pointer & abi.ADDRESS_MASK:
                self._record(Kind.INVALID_FREE, "free", pointer, 0, block)
            elif not block.live:
                self._record(Kind.DOUBLE_FREE, "free", pointer, 0, block)
            else:
                try:
                    session.allocator.free(block, python_stack.capture())
                except DeviceFault as fault:
                    session.absorb(fault)

    def write(self, pointer: SupportsIndex, data: ArrayLike | bytes) -> None:
        """Copy to the device. A write that does not fit is recorded, and none of it is done."""
        with _refusing("cannot write this"):
            array = np.frombuffer(data, np.uint8) if isinstance(data, bytes) else np.asarray(data)
        if array.dtype.hasobject:
            raise CucatchError(f"cannot write a {type(data).__name__} of Python objects")
        pointer = _pointer(pointer)
        with self._using_device():
            if self._may_access("write", pointer, array.nbytes):
                self._session.device.write(pointer & abi.ADDRESS_MASK, array.tobytes())

    def read(
        self, pointer: SupportsIndex, dtype: DTypeLike, count: SupportsIndex | tuple[int, ...]
    ) -> NDArray[Any]:
        """Copy from the device. A read that does not fit is recorded, and gives zeros."""
        shape = [_unsigned("a count", n) for n in (count if isinstance(count, tuple) else [count])]
        with _refusing("cannot read that type"):
            element = np.dtype(dtype)
        if element.hasobject:
            raise CucatchError("cannot read Python objects from the device")
        pointer, size = _pointer(pointer), math.prod(shape) * element.itemsize
        with self._using_device():
            if not self._may_access("read", pointer, size):
                with _refusing(f"cannot read {size:,} bytes"):
                    return np.zeros(shape, element)
            data = self._session.device.read(pointer & abi.ADDRESS_MASK, size)
        return np.frombuffer(bytearray(data), element).reshape(*shape, *element.shape)

    def violations(self) -> list[Violation]:
        """Wait for the device, and return what has been found since the last call.

        After a device fault it warns and returns what was logged, or raises if nothing was. On a
        GPU the context is then lost.
        """
        with self._session.lock:
            return self._session.collect()

    def close(self) -> None:
        """Free all device memory, without looking for violations."""
        with self._session.lock:
            self._session.close()
            self._modules.clear()

    def __enter__(self) -> Sanitizer:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        try:
            if isinstance(error, KeyboardInterrupt):
                raise error
            found = self.violations()
        except KeyboardInterrupt:
            self._session.close(wait=False)  # the kernel may never end
            raise
        except CucatchError as failure:
            if error is None:
                raise
            error.add_note(f"cucatch: {failure}")
            return
        finally:
            self.close()
        if found and error is None:
            raise MemorySafetyError(found)
        if found and error is not None:
            error.add_note(f"cucatch also found {MemorySafetyError(found)}")

    @contextlib.contextmanager
    def _using_device(self) -> Iterator[None]:
        with self._session.lock:
            self._session.begin()
            try:
                yield
            except DeviceFault as fault:
                self._session.absorb(fault)
                raise self._session.pending_fault() from None

    def _may_access(self, action: str, pointer: int, size: int) -> bool:
        if size == 0:
            return False
        allocator = self._session.allocator
        block = allocator.find(pointer)
        if block is None and pointer <= abi.ADDRESS_MASK:
            block = allocator.ask_driver(pointer) or allocator.find_freed(pointer)
        if block is None:
            kind = Kind.WILD_POINTER
        elif not block.live:
            kind = Kind.USE_AFTER_FREE
        elif not 0 <= (pointer & abi.ADDRESS_MASK) - block.base <= block.size - size:
            kind = Kind.OUT_OF_BOUNDS
        else:
            return True
        self._record(kind, action, pointer, size, block)
        return False

    def _record(
        self, kind: Kind, action: str, pointer: int, size: int, block: Block | None
    ) -> None:
        violation = Violation(
            kind,
            action,
            pointer & abi.ADDRESS_MASK if block else pointer,
            size,
            allocation=block.describe() if block else None,
            host_stack=python_stack.resolve(python_stack.capture()),
        )
        self._session.record(violation)


@contextlib.contextmanager
def _refusing(what: str) -> Iterator[None]:
    """What NumPy refuses is bad use."""
    try:
        yield
    except (TypeError, ValueError, MemoryError) as error:
        raise CucatchError(f"{what}: {error}") from None


def _unsigned(what: str, value: SupportsIndex) -> int:
    with contextlib.suppress(TypeError):
        if (number := operator.index(value)) >= 0:
            return number
    raise CucatchError(f"{what} must be a whole number, and not negative: {value!r}")


def _pointer(value: SupportsIndex) -> int:
    try:
        return operator.index(value) & abi.NEVER
    except TypeError:
        raise CucatchError(f"a pointer must be an integer, not {type(value).__name__}") from None
