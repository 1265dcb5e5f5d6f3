"""Turns what the user passes to a launch into bytes, or says what is wrong with it."""

from __future__ import annotations

import math
import operator
import struct
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from cucatch.device import MAX_BLOCK, MAX_BLOCK_THREADS, MAX_GRID, Dim3
from cucatch.errors import CucatchError
from cucatch.manifest import Kernel, Parameter
from cucatch.runtime import element_types
from cucatch.runtime.blocks import Block
from cucatch.runtime.declarations import declared_of
from cucatch.runtime.python_stack import RawStack
from cucatch.runtime.report_text import plural
from cucatch.runtime.session import Session
from cucatch.signatures import NUMBER_BYTES
from cucatch.toolchain.demangle import demangle

_FLOAT_FORMATS = {2: "<e", 4: "<f", 8: "<d"}
_INTEGER_TYPES = tuple(np.dtype(code).type for code in "bBhHiIlLqQ")
_FLOAT_TYPES = (np.float16, np.float32, np.float64)

Array = np.ndarray[Any, Any]


def launch_shape(grid: Any, block: Any, shared_bytes: Any) -> tuple[Dim3, Dim3, int]:
    grid, block = _dimensions("grid", grid, MAX_GRID), _dimensions("block", block, MAX_BLOCK)
    if block[0] * block[1] * block[2] > MAX_BLOCK_THREADS:
        raise CucatchError(f"a block has at most {MAX_BLOCK_THREADS} threads, and {block} has more")
    if not isinstance(shared_bytes, int | np.integer) or not 0 <= shared_bytes < 1 << 31:
        raise CucatchError(f"shared_mem must be a number of bytes, not {shared_bytes!r}")
    return grid, block, int(shared_bytes)


def _dimensions(what: str, value: Any, limits: Dim3) -> Dim3:
    try:
        sizes = [operator.index(n) for n in (value if np.iterable(value) else [value])]
    except TypeError:
        sizes = []
    if not 1 <= len(sizes) <= 3:
        raise CucatchError(f"{what} must be a tuple of one to three integers, not {value!r}")
    x, y, z = (*sizes, 1, 1)[:3]
    if not all(1 <= size <= limit for size, limit in zip((x, y, z), limits, strict=True)):
        raise CucatchError(f"{what} {(x, y, z)} must lie between (1, 1, 1) and {limits}")
    return x, y, z


class Arguments:
    """One launch's arguments."""

    __slots__ = ("blocks", "data", "host_arrays")

    def __init__(self) -> None:
        self.data: list[bytes] = []
        self.blocks: dict[int, Block | None] = {}  # by parameter, where an array said whose it is
        self.host_arrays: dict[int, Array] = {}  # by parameter; `HostCopies` fills in the rest


class Packer:
    """Packs the arguments of one kernel."""

    def __init__(self, session: Session, kernel: Kernel) -> None:
        self._session = session
        self._kernel = kernel
        self._cupy_arrays = session.backend.cupy_arrays
        self._cupy_array = sys.modules["cupy"].ndarray if self._cupy_arrays else None
        self._pointers = {p.parameter for p in kernel.pointers if p.certain}
        self._declared = declared_of(kernel)
        self._accepted: list[Any] = [None] * len(self._declared)  # each one's latest element type
        self._natural_types = [_natural_types(parameter) for parameter in kernel.parameters]

    def pack(self, values: Sequence[Any], check_types: bool = True) -> Arguments:
        if not isinstance(values, tuple | list):
            raise CucatchError(f"the arguments must be a tuple, not {type(values).__name__}")
        if len(values) != len(self._natural_types):
            raise self._wrong_count(len(values))
        arguments = Arguments()
        data = arguments.data
        for value, natural in zip(values, self._natural_types, strict=True):
            if type(value) in natural:
                data.append(value.data.tobytes())
            else:
                data.append(self._convert(len(data), value, arguments, check_types))
        return arguments

    def _convert(self, index: int, value: Any, arguments: Arguments, check_types: bool) -> bytes:
        parameter = self._kernel.parameters[index]
        if self._cupy_arrays is not None and type(value) is self._cupy_array:
            address = value.data.ptr
            block = self._cupy_arrays.block_of(value) or self._block_around(address)
        elif isinstance(value, np.generic | bytes):
            return self._by_value(index, value)
        elif isinstance(value, np.ndarray):
            if self._is_by_value(index, value):
                return self._by_value(index, value)
            if value.dtype.hasobject or not value.dtype.isnative:
                raise self._wrong(index, f"an array of {value.dtype}, which a GPU cannot read")
            arguments.host_arrays[index] = value
            address, block = 0, None
        elif value is None or isinstance(value, int | float):
            return self._from_python(index, value or 0)
        else:
            address, block = self._device_array(index, value)
        if parameter.size != 8:
            raise self._wrong(index, "an array, which is passed as an 8-byte pointer")
        if check_types:
            self._check_elements(index, value)
        arguments.blocks[index] = block
        return int(address).to_bytes(8, "little")

    def _check_elements(self, index: int, array: Any) -> None:
        dtype = getattr(array, "dtype", None)
        if dtype is None:
            dtype = np.dtype(array.__cuda_array_interface__.get("typestr", "V"))
        if dtype is self._accepted[index]:
            return
        name, declared, _ = self._declared[index]
        problem = element_types.mismatch(element_types.number_in(dtype), declared)
        if not problem:
            self._accepted[index] = dtype
        elif 0 not in getattr(array, "shape", ()):  # an empty array holds nothing to misread
            advice = (
                "pass a scalar, or a struct's bytes"
                if element_types.holds_no_address(declared)
                else "convert it, or launch with check_types=False if the kernel is meant to "
                "reinterpret its bytes"
            )
            argument = describe_argument(self._kernel, index, name)
            raise CucatchError(f"{argument} {problem}: {advice}")

    def _is_by_value(self, index: int, array: Array) -> bool:
        """As in CuPy, a one-element array can stand for a scalar or a struct."""
        parameter = self._kernel.parameters[index]
        if parameter.type == "b8":
            is_struct = parameter.size != 8 or array.dtype.names is not None
            return is_struct and array.nbytes == parameter.size
        return array.ndim == 0 and index not in self._pointers

    def _by_value(self, index: int, value: np.generic | Array | bytes) -> bytes:
        parameter = self._kernel.parameters[index]
        data = value.tobytes() if isinstance(value, np.generic | np.ndarray) else value
        given = "bytes" if isinstance(value, bytes) else str(value.dtype)
        if len(data) != parameter.size:
            raise self._wrong(index, f"{given} ({plural(len(data), 'byte')})")
        if isinstance(value, np.integer | np.floating) and parameter.type[0] in "usf":
            remark = f"{given}, whose bits are passed as they are"
            warnings.warn(f"cucatch: {self._wrong(index, remark)}", RuntimeWarning, stacklevel=5)
        return data

    def _from_python(self, index: int, value: int | float) -> bytes:
        """A Python number takes the parameter's type. In PTX a `b` type does not say its kind."""
        _, _, size, kind = self._kernel.parameters[index]
        declared = self._declared[index].type.number
        if kind[0] == "b" and NUMBER_BYTES.get(declared) == size:
            kind = declared
        data = number_bytes(value, kind, size)
        if data is None:
            raise self._wrong(index, f"the number {value}")
        return data

    def _device_array(self, index: int, value: Any) -> tuple[int, Block | None]:
        if self._cupy_arrays is not None and hasattr(value, "untyped_storage") and value.is_cuda:
            storage = value.untyped_storage()  # PyTorch's own record of the requested size
            whole = Block.exactly(storage.data_ptr(), storage.nbytes(), "PyTorch tensor")
            return value.data_ptr(), whole if whole.base else None
        interface = getattr(value, "__cuda_array_interface__", None)
        if interface is None:
            raise self._wrong(
                index, f"a {type(value).__name__}; pass a NumPy scalar, or an array", sized=False
            )
        address = interface["data"][0] or 0
        block = self._block_around(address)
        if block is None and address and self._cupy_arrays is None:
            raise self._wrong(index, "GPU memory, which the simulator cannot reach", sized=False)
        return address, block

    def _block_around(self, address: int) -> Block | None:
        allocator = self._session.allocator
        return (allocator.find(address) or allocator.ask_driver(address)) if address else None

    def _wrong_count(self, given: int) -> CucatchError:
        parameters = self._kernel.parameters
        declared = [f"{d.type.name} {d.name}".strip() for d in self._declared]
        known = all(d.type.name for d in self._declared)
        names = declared if known else list(map(_type_name, parameters))
        listed = f" ({', '.join(names)})" if names else ""
        return CucatchError(
            f"kernel {demangle(self._kernel.name)} takes {plural(len(parameters), 'argument')}"
            f"{listed}, but was given {given}"
        )

    def _wrong(self, index: int, given: str, *, sized: bool = True) -> CucatchError:
        parameter = self._kernel.parameters[index]
        takes = f" takes {plural(parameter.size, 'byte')} ({_type_name(parameter)}), but" * sized
        return CucatchError(f"{describe_argument(self._kernel, index)}{takes} was given {given}")


def describe_argument(kernel: Kernel, index: int, name: str = "") -> str:
    return f"argument {index}{f' ({name})' * bool(name)} of kernel {demangle(kernel.name)}"


def number_bytes(value: int | float, kind: str, size: int) -> bytes | None:
    """A number as a PTX type or one of `NUMBER_BYTES`, if it fits."""
    try:
        if kind == "bf16":
            bits = element_types.to_bfloat16(value)
            overflows = math.isfinite(value) and np.isinf(element_types.from_bfloat16(bits))
            return None if overflows else bits.tobytes()
        if kind[0] == "f" or (kind[0] == "b" and isinstance(value, float)):
            return struct.pack(_FLOAT_FORMATS[size], value)
        if isinstance(value, int) and size <= 8:
            return value.to_bytes(size, "little", signed=value < 0)
    except (KeyError, OverflowError):
        pass
    return None


def _natural_types(parameter: Parameter) -> frozenset[type]:
    kinds = {"f": _FLOAT_TYPES, "b": _INTEGER_TYPES + _FLOAT_TYPES}
    types = kinds.get(parameter.type[0], _INTEGER_TYPES)
    return frozenset(kind for kind in types if np.dtype(kind).itemsize == parameter.size)


def _type_name(parameter: Parameter) -> str:
    is_struct = parameter.type == "b8" and parameter.size > 1
    return f"{parameter.size}-byte struct" if is_struct else parameter.type


class HostCopies:
    """NumPy arrays on the device for one launch. Arrays that overlap on the host still do there."""

    def __init__(self, session: Session, stack: RawStack) -> None:
        self._session = session
        self._stack = stack
        self._blocks: list[Block] = []
        self._copies: list[tuple[Array, int]] = []

    def copy_in(self, arguments: Arguments) -> None:
        arrays = arguments.host_arrays
        for group in _overlapping(arrays):
            low = min(byte_bounds(arrays[index])[0] for index in group)
            offsets = {index: byte_bounds(arrays[index])[0] - low for index in group}
            size = max(offsets[index] + arrays[index].nbytes for index in group)
            block = self._session.allocator.allocate(size, self._stack, managed=False, tagged=False)
            block.description = "NumPy array"
            self._blocks.append(block)
            for index, offset in offsets.items():
                array, address = arrays[index], block.base + offset
                arguments.data[index] = address.to_bytes(8, "little")
                arguments.blocks[index] = block
                if array.nbytes:
                    self._session.device.write(address, array.tobytes(_order(array)))
                    self._copies.append((array, address))

    def copy_back(self) -> None:
        for array, address in self._copies:
            if array.flags.writeable:
                data = np.frombuffer(self._session.device.read(address, array.nbytes), array.dtype)
                array[...] = data.reshape(array.shape, order=_order(array))

    def free(self) -> None:
        for block in self._blocks:
            self._session.allocator.free(block, self._stack)


def _order(array: Array) -> Any:
    """An array with gaps is packed in C order."""
    return "F" if array.flags.f_contiguous else "C"


def _overlapping(arrays: dict[int, Array]) -> list[list[int]]:
    """Parameters, grouped by the host memory that they share."""
    dense = {i: byte_bounds(a) for i, a in arrays.items() if a.flags.forc and a.nbytes}
    groups: list[list[int]] = []
    end = 0
    for index in sorted(dense, key=dense.__getitem__):
        if dense[index][0] >= end:
            groups.append([])
        groups[-1].append(index)
        end = max(end, dense[index][1])
    packed: dict[int, list[int]] = {}
    for index in arrays.keys() - dense.keys():
        packed.setdefault(id(arrays[index]), []).append(index)
    return groups + list(packed.values())
