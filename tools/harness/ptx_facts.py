"""Facts about PTX that do not come from the compiler under test."""

import re

from cucatch.frontends.ptx.reader import read_module
from cucatch.frontends.ptx.syntax import Address, Function, Instruction
from cucatch.toolchain.assemblers import run_ptxas
from cucatch.toolchain.cubin import Cubin


def is_relocatable(ptx: str) -> bool:
    """Whether it uses another module's variables, as only code built with -rdc can."""
    return bool(re.search(r"(?m)^\s*\.extern\s+\.(global|const)\b", ptx))


def assembled_registers(ptx: str) -> dict[str, int]:
    """By kernel. Raises `CucatchError` if ptxas refuses the PTX."""
    target = re.findall(r"(?m)^\s*\.target\s+(\w+)", ptx)[0]
    options = [f"-arch={target}", *["-c"] * is_relocatable(ptx)]
    return Cubin(run_ptxas("ptxas", options, ptx)).registers()


def moves_a_parameter(opcode: str) -> bool:
    operation, *modifiers = opcode.split(".")
    return operation in ("ld", "st") and any(m.startswith("param") for m in modifiers)


def memory_instructions(ptx: str, name: str) -> dict[str, list[Instruction]]:
    """By function, those with an operand in brackets, `ld.param` and `st.param` apart."""
    return {
        item.name: [
            statement
            for statement in item.body
            if isinstance(statement, Instruction)
            and any(isinstance(operand, Address) for operand in statement.operands)
            and not moves_a_parameter(statement.opcode)
        ]
        for item in read_module(ptx, name).items
        if isinstance(item, Function) and item.body is not None
    }
