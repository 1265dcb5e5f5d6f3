"""Special registers."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from cucatch.device import Dim3
from cucatch.simulator.batch import Batch
from cucatch.simulator.launch import MULTIPROCESSORS
from cucatch.simulator.memory import SHARED_START
from cucatch.simulator.threads import Reader, Threads
from cucatch.simulator.values import LOW_WORD, WARP, Array, UnsupportedError

_TICKS_PER_READING = 1000  # so that a loop that waits for the clock ends soon
_CLOCK_SHIFTS = {
    **dict.fromkeys(("%clock", "%clock64", "%globaltimer", "%globaltimer_lo"), 0),
    **dict.fromkeys(("%clock_hi", "%globaltimer_hi"), 32),
}
_WORKSPACE_SHIFTS = {"%envreg1": 32, "%envreg2": 0}


def special_register(name: str) -> Reader:
    if name in _CLOCK_SHIFTS:
        return lambda threads: np.array([_read_clock(threads.batch) >> _CLOCK_SHIFTS[name]])
    if name in _WORKSPACE_SHIFTS:
        shift = _WORKSPACE_SHIFTS[name]
        return lambda threads: np.array([threads.batch.launch.workspace >> shift & LOW_WORD])
    stem, _, axis = name.partition(".")
    if name.startswith(("%envreg", "%pm", "%current_graph_exec")) or axis == "w":
        return lambda threads: np.zeros(1, np.uint32)
    if stem not in (_VECTORS if axis else _SCALARS):
        raise UnsupportedError(f"it does not know {name}")

    def read(threads: Threads) -> Array:
        batch = threads.batch
        if name not in batch.specials:
            value = _VECTORS[stem](batch, "xyz".index(axis)) if axis else _SCALARS[stem](batch)
            batch.specials[name] = np.atleast_1d(value).astype(np.uint32)
        values = batch.specials[name]
        return values if len(values) == 1 else values[threads.index]

    return read


def _read_clock(batch: Batch) -> int:
    batch.memory.changes += 1
    batch.polls += 1
    batch.launch.clock += _TICKS_PER_READING
    return batch.launch.clock


def _coordinate(index: Array, shape: Dim3, axis: int) -> Array:
    coordinate: Array = index // math.prod(shape[:axis]) % shape[axis]
    return coordinate


def _threads(batch: Batch) -> Array:
    return np.tile(np.arange(batch.launch.block_lanes), batch.blocks)


def _lanes(batch: Batch) -> Array:
    return np.arange(batch.width) % WARP


def _blocks(batch: Batch) -> Array:
    """Blocks are numbered cluster by cluster."""
    return batch.first_block + np.arange(batch.blocks)


def _per_lane(batch: Batch, per_block: Array) -> Array:
    return per_block.repeat(batch.launch.block_lanes)


def _cluster_id(batch: Batch, axis: int) -> Array:
    clusters = _blocks(batch) // batch.launch.cluster_blocks
    return _per_lane(batch, _coordinate(clusters, batch.launch.clusters, axis))


def _id_in_cluster(batch: Batch, axis: int) -> Array:
    return _per_lane(batch, _coordinate(_blocks(batch), batch.launch.cluster, axis))


def _shared_size(batch: Batch) -> int:
    return batch.launch.shared_end - SHARED_START


_VECTORS: dict[str, Callable[[Batch, int], Array | int]] = {
    "%tid": lambda b, axis: np.tile(
        _coordinate(np.arange(b.launch.block_lanes), b.launch.block, axis), b.blocks
    ),
    "%ntid": lambda b, axis: b.launch.block[axis],
    "%ctaid": lambda b, axis: (
        _cluster_id(b, axis) * b.launch.cluster[axis] + _id_in_cluster(b, axis)
    ),
    "%nctaid": lambda b, axis: b.launch.grid[axis],
    "%clusterid": _cluster_id,
    "%nclusterid": lambda b, axis: b.launch.clusters[axis],
    "%cluster_ctaid": _id_in_cluster,
    "%cluster_nctaid": lambda b, axis: b.launch.cluster[axis],
}
_SCALARS: dict[str, Callable[[Batch], Array | int]] = {
    "%laneid": _lanes,
    "%warpid": lambda b: _threads(b) // WARP,
    "%nwarpid": lambda b: 64,
    "%smid": lambda b: _per_lane(b, _blocks(b) % MULTIPROCESSORS),
    "%nsmid": lambda b: MULTIPROCESSORS,
    "%gridid": lambda b: b.launch.number,
    "%lanemask_eq": lambda b: 1 << _lanes(b),
    "%lanemask_lt": lambda b: (1 << _lanes(b)) - 1,
    "%lanemask_le": lambda b: (2 << _lanes(b)) - 1,
    "%lanemask_ge": lambda b: -(1 << _lanes(b)) & LOW_WORD,
    "%lanemask_gt": lambda b: -(2 << _lanes(b)) & LOW_WORD,
    "%is_explicit_cluster": lambda b: b.launch.cluster_blocks > 1,
    "%cluster_ctarank": lambda b: _per_lane(b, _blocks(b) % b.launch.cluster_blocks),
    "%cluster_nctarank": lambda b: b.launch.cluster_blocks,
    "%dynamic_smem_size": lambda b: b.launch.dynamic_shared_bytes,
    "%total_smem_size": _shared_size,
    "%aggr_smem_size": lambda b: b.launch.shared_end,
    "%reserved_smem_offset_begin": lambda b: 0,
    "%reserved_smem_offset_0": lambda b: 0,
    "%reserved_smem_offset_1": lambda b: 0x40,
    "%reserved_smem_offset_end": lambda b: SHARED_START,
    "%reserved_smem_offset_cap": lambda b: SHARED_START,
}
