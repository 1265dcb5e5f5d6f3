"""Launches a kernel: chooses the original or a twin, and passes bounds."""

from __future__ import annotations

import struct
import warnings
from collections.abc import Sequence
from typing import Any

from cucatch import abi
from cucatch.abi import Origin
from cucatch.device import DeviceFault, DeviceModule, Dim3
from cucatch.errors import CucatchError
from cucatch.manifest import Kernel, Pointer
from cucatch.runtime import python_stack
from cucatch.runtime.allocator import LOWEST_ADDRESS
from cucatch.runtime.arguments import Arguments, HostCopies, Packer, launch_shape
from cucatch.runtime.blocks import Block
from cucatch.runtime.log import LoadedKernel
from cucatch.runtime.proofs import Extent, Prover
from cucatch.runtime.session import Session
from cucatch.toolchain.demangle import demangle

_WORD = struct.Struct("<Q")
_HEADER = struct.Struct("<QQ")  # abi.TwinHeader
_BOUNDS = struct.Struct("<QQI4x")  # abi.Bounds
_ARGUMENT = Origin.ARGUMENT << abi.ORIGIN_SHIFT
_FOREIGN = _BOUNDS.pack(0, 0, Origin.FOREIGN << abi.ORIGIN_SHIFT)
_MISSING = _BOUNDS.pack(0, 0, Origin.MISSING << abi.ORIGIN_SHIFT)
_HEAP = Block.exactly(0, 0, "device heap")  # stands for a pointer that may lead into it

_Shape = tuple[Dim3, Dim3, int]


class Function:
    """A kernel. Call it as a CuPy `RawKernel`."""

    def __init__(
        self, session: Session, code: DeviceModule, loaded: LoadedKernel, checked: bool
    ) -> None:
        kernel = self.kernel = loaded.kernel
        self._session = session
        self._launchers = [session.backend.launcher(code, flag) for flag in (False, True)]
        self._packer = Packer(session, kernel)
        self._id = session.log.register(loaded)
        self._twin = kernel.twin if checked else None
        proof = kernel.proof if checked and session.settings.proves else None
        self._prover = Prover(kernel, proof) if proof else None
        self._gaps = kernel.unchecked if self._twin else ()
        self._complete = proof is not None and proof.complete
        self._pointers = kernel.pointers if self._twin else _every_word(kernel)
        self._places = [
            (p.parameter, p.offset - kernel.parameters[p.parameter].offset) for p in self._pointers
        ]
        self._last_shape: tuple[object, _Shape] | None = None
        if checked and kernel.twin is None:
            message = f"cucatch: kernel {demangle(kernel.name)} will run unchecked: {kernel.reason}"
            warnings.warn(message, RuntimeWarning, stacklevel=3)

    def __call__(
        self,
        grid: Sequence[int],
        block: Sequence[int],
        args: Sequence[Any] = (),
        shared_mem: int = 0,
        *,
        cooperative: bool = False,
        check_types: bool = True,
    ) -> None:
        """Launch asynchronously, on CuPy's current stream.

        - A pointer from `malloc`, as `np.uint64` or inside a struct, has its allocation's bounds.
          So has a CuPy array, even a view. A PyTorch tensor has its storage's.
        - Anything else with `__cuda_array_interface__`, or a bare address, has the bounds that
          cucatch or the driver knows there. If there are none, its use is a `wild-pointer`. An
          address that ends one object and starts the next may use both.
        - A NumPy array is copied in and back, so the launch waits. One with gaps is packed in
          C order.
        - A NumPy scalar, structured scalar or `bytes` is passed by value, and its size must match.
        - An `int`, a `float` or `None` is converted to the parameter's type.
        """
        session = self._session
        shape = self._shape(grid, block, shared_mem)
        with session.lock:
            session.begin()
            try:
                arguments = self._packer.pack(args, check_types)
                if arguments.host_arrays:
                    self._launch_with_copies(shape, arguments, cooperative)
                else:
                    self._launch(shape, arguments, cooperative)
            except DeviceFault as fault:
                # Launches are asynchronous, so what a kernel did wrong is for `violations` to say.
                if not session.absorb(fault):
                    raise session.pending_fault() from None

    def _shape(self, grid: Any, block: Any, shared_mem: Any) -> _Shape:
        if type(grid) is not tuple or type(block) is not tuple:
            return self._as_declared(launch_shape(grid, block, shared_mem))
        last, given = self._last_shape, (grid, block, shared_mem)
        if last is None or last[0] != given:
            last = self._last_shape = (given, self._as_declared(launch_shape(*given)))
        return last[1]

    def _as_declared(self, shape: _Shape) -> _Shape:
        kernel = self.kernel
        for what, known, given in (
            ("grid", kernel.grid, shape[0]),
            ("block", kernel.block, shape[1]),
        ):
            if known and known != tuple(given):
                raise CucatchError(
                    f"kernel {demangle(kernel.name)} has the known_{what}_size {known}, "
                    f"and cannot be launched with a {what} of {tuple(given)}"
                )
        return shape

    def _launch_with_copies(self, shape: _Shape, arguments: Arguments, cooperative: bool) -> None:
        copies = HostCopies(self._session, python_stack.capture())
        try:
            copies.copy_in(arguments)
            self._launch(shape, arguments, cooperative)
            copies.copy_back()
        except CucatchError:
            copies.free()
            raise
        copies.free()  # not after Ctrl-C, as freeing may wait for the kernel

    def _launch(self, shape: _Shape, arguments: Arguments, cooperative: bool) -> None:
        data, statistics = arguments.data, self._session.statistics
        values = [_WORD.unpack_from(data[index], offset)[0] for index, offset in self._places]
        blocks = [
            arguments.blocks[index] if index in arguments.blocks else self._find(value)
            for (index, _), value in zip(self._places, values, strict=True)
        ]
        proved = self._prover is not None and self._prover.holds(
            data, (*shape[0], *shape[1], shape[2]), list(map(_extent, values, blocks))
        )
        launch = self._launchers[bool(cooperative)]
        self._session.clock.launched += 1
        if (self._twin is None or (proved and self._complete)) and self._strip(
            data, values, blocks
        ):
            launch(self.kernel.name, *shape, data)
            statistics.proved += proved and not self._gaps
            statistics.partial += proved and bool(self._gaps)
            statistics.unchecked += not proved
        else:
            partial = self.kernel.partial if proved else None
            twin = partial or self._twin
            if self.kernel.careful and any(map(_is_in_doubt, self._pointers, values, blocks)):
                partial, twin = None, self.kernel.careful
            launch(twin, *shape, [*data, self._twin_parameter(values, blocks)])
            statistics.partial += partial is not None
            statistics.checked += partial is None
        for reason in self._gaps:
            statistics.unchecked_sites[reason] += 1

    def _find(self, value: int) -> Block | None:
        session = self._session
        if value < LOWEST_ADDRESS:
            return None
        if value > abi.ADDRESS_MASK:
            return session.allocator.find(value)
        if self._twin is None:
            return None
        if session.backend.cupy_arrays is not None:
            session.backend.cupy_arrays.adopt_older_arrays()
        block = session.allocator.bounds_of(value)
        # The driver sees the device heap as one allocation. The kernel can find the real block.
        if block and 0 < session.heap_bytes <= block.size and session.allocator.at(value) is None:
            return _HEAP
        return block

    def _strip(self, data: list[bytes], values: list[int], blocks: list[Block | None]) -> bool:
        """Remove the tags for the original kernel, unless it could tell the difference."""
        tagged = [i for i, value in enumerate(values) if value > abi.ADDRESS_MASK and blocks[i]]
        if not all(self._pointers[position].address_only for position in tagged):
            return False
        for position in tagged:
            index, offset = self._places[position]
            data[index] = data[index][: offset + 7] + b"\0" + data[index][offset + 8 :]
        return True

    def _twin_parameter(self, values: list[int], blocks: list[Block | None]) -> bytes:
        session = self._session
        stamp = session.clock.launched << abi.KERNEL_ID_BITS | self._id
        parts = [_HEADER.pack(session.arena, stamp)]
        looks_up = self.kernel.needs_shadow
        for position, (pointer, block) in enumerate(zip(self._pointers, blocks, strict=True)):
            if not pointer.passed:
                continue
            if block is None or block is _HEAP:
                parts.append(_FOREIGN if block is None else _MISSING)
                looks_up = looks_up or _may_be_an_address(values[position], pointer)
            elif block.freed == abi.NEVER:
                parts.append(_BOUNDS.pack(block.base, block.size, _ARGUMENT | position))
            else:
                parts.append(_BOUNDS.pack(block.base, 0, _ARGUMENT | abi.INFO_DEAD | position))
        if looks_up:
            session.update_tables()
        if self.kernel.uses_heap and not session.heap_bytes:
            session.track_heap()
        session.log.note_launch(stamp, python_stack.capture(), blocks, values)
        return b"".join(parts)


def _extent(value: int, block: Block | None) -> Extent:
    if not value:
        return 0, 0  # an optional buffer that is left out
    if block is None or block is _HEAP or block.freed != abi.NEVER:
        return None
    return (value & abi.ADDRESS_MASK) - block.base, block.size


def _is_in_doubt(pointer: Pointer, value: int, block: Block | None) -> bool:
    is_rootless = block is None or block is _HEAP
    return pointer.exact and is_rootless and not (pointer.nullable and value == 0)


def _may_be_an_address(value: int, pointer: Pointer) -> bool:
    """A small integer, of either sign, is no reason to fill the tables.

    Unless it alone explains an access: it may then be added to a pointer whose origin is hidden.
    """
    return pointer.certain or 1 << 32 <= value < (1 << 64) - (1 << 32)


def _every_word(kernel: Kernel) -> tuple[Pointer, ...]:
    """Unchecked code can use no tag, so any eight bytes that hold one of ours are stripped."""
    return tuple(
        Pointer(index, parameter.offset + offset, passed=False, address_only=True, certain=False)
        for index, parameter in enumerate(kernel.parameters)
        if not parameter.type.startswith("f")
        for offset in range(0, parameter.size - 7, 8)
    )
