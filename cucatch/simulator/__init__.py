"""A CPU simulator that runs PTX with lanes as NumPy vectors, within the limits of an H100.

It has no checks of its own, and faults only where hardware would: at a trap or a failed `assert`,
an address that is misaligned, tagged or outside all memory, a misplaced tile, a stack overflow, a
bad `free` or a deadlock. The device stays usable afterwards. As on hardware, allocations are
adjacent and reused at once, and shared and local memory are not cleared between launches.

It has clusters, cooperative launches, `printf`, `assert`, an 8 MiB heap, floats from e4m3 to f64 in
every rounding mode, asynchronous, bulk and tiled copies and reductions, and dense matrix
instructions on elements of 8 bits or more. It has no video instructions, and multicasts only tiles.
Time goes by instructions issued: many short threads are fast, and one in a long loop is slow.

Results can differ from a GPU's in these ways:

- It never fuses a `mul` and an `add`. Compile with `--fmad=false` to compare.
- `.approx` instructions, `div.full` and matrix products are rounded from doubles.
- `wmma` fragments have another layout, and a NaN may keep another payload.
- Colliding atomics take effect in thread order.
- Bytes that `.ignore_oob` leaves out are zero, and `tf32` or flushed tiles move plain `f32`.
"""

# Its layers, from the top. Each imports only those below it.
#
#     device                      `SimDevice`, which is all that others use
#     grid, scheduler             run a launch's batches, and one batch's threads
#     instructions, operands      compile instructions to steps
#     special, stack              special registers and frames, as steps see them
#     threads, addressing         groups of lanes and their queues; addresses to offsets
#     batch, waiting              the state of the blocks that run side by side
#     launch                      a launch's shape and arguments
#     program, routine, flow      a loaded module, its functions and their blocks
#     memory, register_file       storage, with `best_fit` to allocate it
#     values, ieee                types, errors and floating-point formats

from cucatch.simulator.device import SimDevice

__all__ = ["SimDevice"]
