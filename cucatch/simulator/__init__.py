"""A CPU simulator that runs PTX with lanes as NumPy vectors. See docs/simulator.md.

Its layers, from the top. Each imports only those below it.

    device                      `SimDevice`, which is all that others use
    grid, scheduler             run a launch's batches, and one batch's threads
    instructions, operands      compile instructions to steps
    special, stack              special registers and frames, as steps see them
    threads, addressing         groups of lanes and their queues; addresses to offsets
    batch, waiting              the state of the blocks that run side by side
    launch                      a launch's shape and arguments
    program, routine, flow      a loaded module, its functions and their blocks
    memory, register_file       storage, with `best_fit` to allocate it
    values, ieee                types, errors and floating-point formats
"""

from cucatch.simulator.device import SimDevice

__all__ = ["SimDevice"]
