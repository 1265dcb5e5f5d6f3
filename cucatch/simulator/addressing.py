"""From threads' addresses to offsets in `Memory`, faulting where hardware would."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from cucatch.simulator.batch import STACK_GRANULE, Batch
from cucatch.simulator.memory import (
    ALLOCATION_BYTES,
    ALLOCATIONS,
    CONSTANTS,
    LOCAL_END,
    LOCAL_WINDOW,
    OPEN,
    OPEN_BYTES,
    PARAMETERS,
    SHARED_WINDOW,
    SPACE_BITS,
    WINDOW_SHIFT,
)
from cucatch.simulator.values import LOW_WORD, Array, FaultError, spread

_highest = np.maximum.reduce
_any_bits = np.bitwise_or.reduce


def locate(batch: Batch, lanes: Array, space: str, addresses: Array, alignment: int) -> Array:
    """Offsets for int64 addresses. `space` is empty for generic ones."""
    if alignment > 1 and int(_any_bits(addresses)) & alignment - 1:
        raise _fault(f"misaligned {alignment}-byte access", addresses, addresses & alignment - 1)
    if space in _NARROW_SPACES:
        return _NARROW_SPACES[space](batch, lanes, addresses & LOW_WORD)
    offsets = addresses - ALLOCATIONS
    if _highest(offsets.view(np.uint64)) < batch.memory.mapped_bytes:
        return offsets
    windows = addresses >> WINDOW_SHIFT
    if not np.count_nonzero(windows != windows[0]):
        return _in_window(batch, lanes, space, addresses)
    for window in np.unique(windows):
        chosen = np.flatnonzero(windows == window)
        try:
            offsets[chosen] = _in_window(batch, lanes[chosen], space, addresses[chosen])
        except FaultError as fault:
            fault.index = int(chosen[fault.index])
            raise
    return offsets


def locate_bytes(batch: Batch, lane: int, space: str, address: int, size: int) -> Array:
    """The offset of each byte in one thread's range of addresses."""
    addresses = np.arange(size) + np.array(address % (1 << 64), np.uint64).view(np.int64)
    if not size:
        return addresses
    try:
        return locate(batch, np.full(size, lane), space, addresses, 1)
    except FaultError as fault:
        fault.index = 0
        raise


def _fault(problem: str, addresses: Array, bad: Array) -> FaultError:
    index = int(np.flatnonzero(bad)[0])
    return FaultError(f"{problem} at {int(addresses[index]) % (1 << 64):#x}", index)


def _require_below(offsets: Array, limit: int, addresses: Array, space: str) -> None:
    offsets = offsets.view(np.uint64)
    if _highest(offsets) >= limit:
        raise _fault(f"illegal access to {space} memory", addresses, offsets >= limit)


def _in_window(batch: Batch, lanes: Array, space: str, addresses: Array) -> Array:
    window = int(addresses[0]) >> WINDOW_SHIFT << WINDOW_SHIFT
    if window == OPEN:
        _require_below(addresses - OPEN, OPEN_BYTES, addresses, "global")
        return addresses + (ALLOCATION_BYTES - OPEN)
    if window == SHARED_WINDOW and not space:
        return _shared(batch, lanes, addresses - window)
    if window == LOCAL_WINDOW and not space:
        return _local(batch, lanes, addresses - window)
    offsets = addresses - ALLOCATIONS
    _require_below(offsets, batch.memory.mapped_bytes, addresses, "global")
    return offsets


def _shared(batch: Batch, lanes: Array, addresses: Array) -> Array:
    stride = batch.launch.shared_stride
    starts: Array = batch.shared_starts.take(lanes)
    if _highest(addresses) < stride:
        return starts + addresses
    # `mapa` puts 1 + the rank of another block of the cluster above the offset.
    cluster = batch.launch.cluster_blocks
    ranks, offsets = addresses >> SPACE_BITS, addresses & (1 << SPACE_BITS) - 1
    _require_below(offsets, stride, addresses, "shared")
    _require_below(ranks, cluster + 1 if cluster > 1 else 1, addresses, "shared")
    own = lanes // batch.launch.block_lanes % cluster
    located: Array = starts + np.where(ranks, ranks - 1 - own, 0) * stride + offsets
    return located


def _local(batch: Batch, lanes: Array, addresses: Array) -> Array:
    depths = (LOCAL_END - 1) - addresses
    deepest = int(_highest(depths.view(np.uint64)))
    if deepest >= batch.stack_depth:
        _require_below(depths, batch.launch.stack_bytes, addresses, "local")
        batch.stack_depth = deepest + 1
    rows = (depths & -STACK_GRANULE) * batch.width + (addresses & STACK_GRANULE - 1)
    offsets: Array = batch.stack_starts.take(lanes) + rows
    return offsets


def _const(batch: Batch, lanes: Array, addresses: Array) -> Array:
    _require_below(addresses, CONSTANTS.stop, addresses, "constant")
    return addresses + ALLOCATION_BYTES


def _param(batch: Batch, lanes: Array, addresses: Array) -> Array:
    """A kernel's parameters are constants; a function's, once addressed, lie in its frame."""
    if addresses[0] < PARAMETERS.stop:
        return _const(batch, lanes, addresses)
    return _local(batch, lanes, spread(addresses, len(lanes)))


_NARROW_SPACES: dict[str, Callable[[Batch, Array, Array], Array]] = {
    "shared": _shared,
    "local": _local,
    "const": _const,
    "param": _param,
}
