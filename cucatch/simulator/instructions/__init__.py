"""Compile a block's instructions to steps: closures that run them for a group of threads.

To add an instruction, write a function that takes a `Site` and returns a step, and register it with
`@compiles`. `pytest -m gpu tests/simulator` compares arithmetic with a GPU's, bit for bit.
"""

from __future__ import annotations

import numpy as np

from cucatch.dialects.memory_forms import objection
from cucatch.frontends.ptx.syntax import Address, Instruction
from cucatch.simulator.flow import TRANSFERS, Block, mnemonic
from cucatch.simulator.instructions import (  # noqa: F401 (each registers its compilers)
    access,
    asynchronous,
    atomics,
    bits,
    collectives,
    control,
    conversion,
    floating,
    integer,
    matrix,
    tensors,
)
from cucatch.simulator.operands import COMPILERS, Site
from cucatch.simulator.program import Program
from cucatch.simulator.routine import Routine
from cucatch.simulator.threads import Reader, Step, Threads
from cucatch.simulator.values import FaultError, UnsupportedError, is_float

Steps = list[tuple[Step, Instruction | None]]


def compile_block(program: Program, routine: Routine, block: Block) -> Steps:
    """The last step sends the threads on."""
    steps: Steps = []
    onward = _fall_through(block)
    for instruction in block.instructions:
        site = Site(program, routine, block, instruction)
        step = _compile(site)
        if instruction.guard:
            otherwise = onward if site.name in TRANSFERS else None
            step = _guarded(site.source(instruction.guard, "pred"), step, otherwise)
        steps.append((step, instruction))
    if not block.instructions or mnemonic(block.instructions[-1]) not in TRANSFERS:
        steps.append((onward, None))
    return steps


def _fall_through(block: Block) -> Step:
    if block.following is None:
        return control.leave
    following = block.following.rank
    if block.is_latch:
        return lambda threads: threads.repeat(following)
    return lambda threads: threads.jump(following)


def _compile(site: Site) -> Step:
    """An instruction that cannot be compiled is refused only when a thread reaches it."""
    compiler = COMPILERS.get(site.name)
    if site.types and is_float(site.type):
        compiler = COMPILERS.get(f"{site.name}.float", compiler)
    is_access = Address in map(type, site.operands) and not site.has("prefetch")
    if is_access and site.has("tensor"):
        compiler = COMPILERS.get(f"{site.name}.tensor")
    unknown = is_access and objection(".".join([site.name, *site.modifiers]), len(site.operands))
    failure: Exception = UnsupportedError(unknown) if unknown else UnsupportedError()
    try:
        if compiler and not unknown:
            return compiler(site)
    except Exception as error:
        failure = error

    def refuse(threads: Threads) -> None:
        raise failure

    return refuse


def _guarded(guard: Reader, step: Step, otherwise: Step | None) -> Step:
    def run(threads: Threads) -> None:
        chosen = guard(threads)
        count = np.count_nonzero(chosen)
        if count == threads.count:
            step(threads)
            return
        if otherwise:
            otherwise(threads.subset(~chosen) if count else threads)
        if count:
            active = threads.subset(chosen)
            try:
                step(active)
            except FaultError as fault:
                fault.index = int(np.searchsorted(threads.lanes, active.lanes[fault.index]))
                raise

    return run
