"""Branches, calls and the stack."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np

from cucatch.frontends.ptx.reader_declarations import TYPE_BITS
from cucatch.frontends.ptx.syntax import (
    Address,
    Group,
    Immediate,
    Operand,
    Register,
    Symbol,
    Variable,
)
from cucatch.simulator.instructions.services import SERVICES
from cucatch.simulator.operands import Site, compiles, nothing
from cucatch.simulator.register_file import WORD, word_name
from cucatch.simulator.routine import Routine
from cucatch.simulator.stack import pop_frame, push, push_frame
from cucatch.simulator.threads import Frame, Reader, Step, Threads, Writer
from cucatch.simulator.values import (
    DTYPES,
    UNSIGNED,
    Array,
    FaultError,
    UnsupportedError,
    unsigned,
)

#: Calls that are nested more than {} deep overflow the stack.
MAX_CALL_DEPTH = 2000


@compiles("bra")
def _branch(site: Site) -> Step:
    target = site.block.targets[0].rank
    return lambda threads: threads.jump(target)


@compiles("brx")
def _indexed_branch(site: Site) -> Step:
    read = site.vector(site.operands[0], "u32")
    targets = [target.rank for target in site.block.targets]

    def run(threads: Threads) -> None:
        indices = read(threads)
        if indices.max() >= len(targets):
            raise FaultError("branch index out of range", int(indices.argmax()))
        for index in np.unique(indices):
            threads.subset(indices == index).jump(targets[index])

    return run


@compiles("exit")
def _exit(site: Site) -> Step:
    return Threads.exit


@compiles("ret")
def _return(site: Site) -> Step:
    return leave


def leave(threads: Threads) -> None:
    frame = threads.frame
    if frame.caller and frame.resume:
        pop_frame(threads)
        frame.resume(threads, threads.within(frame.caller))
    else:
        threads.exit()


@compiles("trap", "brkpt")
def _trap(site: Site) -> Step:
    def run(threads: Threads) -> None:
        raise FaultError("trap")

    return run


@compiles("nanosleep")
def _sleep(site: Site) -> Step:
    read = site.source(site.operands[0], "u32")

    def run(threads: Threads) -> None:
        threads.batch.polls += 1
        threads.batch.launch.clock += int(read(threads).max())

    return run


@compiles("fence", "membar", "prefetch", "prefetchu", "applypriority", "discard")
@compiles("pmevent", "setmaxnreg", "griddepcontrol")
def _no_effect(site: Site) -> Step:
    """Memory is sequentially consistent here, and there are no caches."""
    return nothing


@compiles("alloca")
def _alloca(site: Site) -> Step:
    write = site.target(site.operands[0], site.type)
    size = site.source(site.operands[1], "s64")
    stated = site.operands[2] if len(site.operands) > 2 else None
    alignment = max(stated.value or 0 if isinstance(stated, Immediate) else 0, 16)
    return lambda threads: write(threads, push(threads, size(threads), alignment))


@compiles("stacksave")
def _save_stack(site: Site) -> Step:
    write = site.target(site.operands[0], site.type)
    return lambda threads: write(threads, threads.batch.stack_pointers[threads.index])


@compiles("stackrestore")
def _restore_stack(site: Site) -> Step:
    read = site.source(site.operands[0], "u32")

    def run(threads: Threads) -> None:
        threads.batch.stack_pointers[threads.index] = read(threads)

    return run


@compiles("call")
def _call(site: Site) -> Step:
    operands = list(site.operands)
    results = _items(operands.pop(0)) if isinstance(operands[0], Group) else ()
    target = operands[0]
    arguments = _items(operands[1]) if len(operands) > 1 else ()
    program = site.program

    @cache
    def call_to(callee: Routine) -> Step:
        function = callee.function
        if len(arguments) != len(function.params) or len(results) > len(function.results):
            raise UnsupportedError(f"the call does not match the signature of {function.name}")
        link = _link_service if function.body is None else _link
        return link(site, callee, arguments, results)

    if isinstance(target, Symbol):
        return call_to(program.routines[target.name])
    read = site.vector(target, "u64")

    def run(threads: Threads) -> None:
        addresses = read(threads).copy()
        for address in np.unique(addresses).tolist():
            chosen = addresses == address
            callee = program.routines_by_address.get(address)
            if callee is None or callee.function.is_kernel:
                raise FaultError(
                    f"call to {address:#x}, which is no function", int(chosen.argmax())
                )
            call_to(callee)(threads.subset(chosen))

    return run


def _items(operand: Operand) -> tuple[Operand, ...]:
    return operand.items if isinstance(operand, Group) else ()


def _link(
    site: Site, callee: Routine, arguments: tuple[Operand, ...], results: tuple[Operand, ...]
) -> Step:
    inside = site.moved_to(callee)
    passed = [
        pair
        for actual, formal in zip(arguments, callee.function.params, strict=True)
        for pair in _copies(site, actual, inside, _operand_of(formal), formal)
    ]
    returned = [
        pair
        for actual, formal in zip(results, callee.function.results, strict=False)
        for pair in _copies(inside, _operand_of(formal), site, actual, formal)
    ]
    step_in = (site.block.rank, callee.number)
    following = site.following

    def resume(finished: Threads, threads: Threads) -> None:
        for read, write in returned:
            write(threads, read(finished))
        threads.jump(following)

    def run(threads: Threads) -> None:
        path = threads.frame.path + step_in
        depth = len(path) // len(step_in)
        if depth > MAX_CALL_DEPTH:
            raise FaultError("stack overflow")
        registers = threads.batch.registers(callee, depth)
        called = threads.within(Frame(callee, registers, path, threads.frame, resume))
        push_frame(called)
        for read, write in passed:
            write(called, read(threads))
        called.jump(0)

    return run


def _link_service(
    site: Site, callee: Routine, arguments: tuple[Operand, ...], results: tuple[Operand, ...]
) -> Step:
    function = callee.function
    if function.name not in SERVICES:
        raise UnsupportedError(f"{function.name} is not defined in this module")
    service: Callable[..., int] = SERVICES[function.name]
    readers = [
        (_word_reader(site, actual, 0, formal), (1 << 8 * (formal.size or 0)) - 1)
        for actual, formal in zip(arguments, function.params, strict=True)
    ]
    writers = [_word_writer(site, result, 0) for result in results]
    following = site.following

    def run(threads: Threads) -> None:
        answers = []
        for index, (lane, *words) in enumerate(threads.one_by_one(read for read, _ in readers)):
            values = (word & mask for word, (_, mask) in zip(words, readers, strict=True))
            try:
                answers.append(service(threads.batch, lane, *values))
            except FaultError as fault:
                fault.index = index
                raise
        threads.batch.memory.changes += 1
        for write in writers:
            write(threads, np.array(answers, np.int64).view(np.uint64))
        threads.jump(following)

    return run


def _operand_of(formal: Variable) -> Operand:
    if formal.space == "reg":
        return Register(formal.name, TYPE_BITS[formal.type])
    return Symbol(formal.name)


def _copies(
    source_site: Site, source: Operand, target_site: Site, target: Operand, formal: Variable
) -> list[tuple[Reader, Writer]]:
    """Pass an argument or a result, a word at a time."""
    size = formal.size
    if size is None and isinstance(source, Symbol):
        size = source_site.routine.variables[source.name].size
    return [
        (
            _word_reader(source_site, source, offset, formal),
            _word_writer(target_site, target, offset),
        )
        for offset in range(0, size or 0, WORD)
    ]


def _is_parameter(site: Site, operand: Operand) -> bool:
    variable = site.routine.variables.get(operand.name) if isinstance(operand, Symbol) else None
    return variable is not None and variable.space == "param"


def _word_reader(site: Site, operand: Operand, offset: int, formal: Variable) -> Reader:
    if isinstance(operand, Symbol) and site.routine.is_in_registers(operand):
        return site.reader(word_name(operand.name, offset), WORD, UNSIGNED[WORD])
    if isinstance(operand, Symbol) and _is_parameter(site, operand):
        offsets = site.locator(Address(operand, offset), "param", 1)
        return lambda threads: _unaligned_words(threads, offsets(threads))
    if isinstance(operand, Register) and operand.bits == 128:
        return site.source(site.elements(operand, "b128")[0][offset // WORD], "b64")
    is_literal = isinstance(operand, Immediate) and formal.size == DTYPES[formal.type].itemsize
    read = site.source(operand, formal.type if is_literal else "b64")
    return lambda threads: unsigned(read(threads))


def _unaligned_words(threads: Threads, offsets: Array) -> Array:
    return threads.batch.memory.bytes[offsets[:, None] + np.arange(WORD)].view(np.uint64).ravel()


def _word_writer(site: Site, operand: Operand, offset: int) -> Writer:
    if isinstance(operand, Symbol) and site.routine.is_in_registers(operand):
        return site.writer(word_name(operand.name, offset), WORD, UNSIGNED[WORD])
    if isinstance(operand, Symbol):
        offsets = site.locator(Address(operand, offset), "param", WORD)
        return lambda threads, values: threads.batch.memory.store(
            offsets(threads), values.astype(np.uint64)
        )
    if isinstance(operand, Register) and operand.bits == 128:
        operand = site.elements(operand, "b128")[0][offset // WORD]
    return site.target(operand, "b64")
