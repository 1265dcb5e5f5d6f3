"""A loaded module: where its variables and functions are, and what each kernel needs."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cucatch.device import DeviceError
from cucatch.frontends.ptx.syntax import AddressOf, Function, Immediate, Module, Variable
from cucatch.simulator.memory import CONSTANTS, OPEN, SHARED_START, VARIABLES, WINDOWS, Memory
from cucatch.simulator.routine import Routine, lay_out
from cucatch.simulator.values import DTYPES, UNSIGNED, UnsupportedError, literal_bits, round_up

_CODE_ALIGNMENT = 16
_STATIC_ALIGNMENT = 8

# A variable's function (empty at module level) and name.
VariableKey = tuple[str, str]


class Footprint(NamedTuple):
    """What a kernel needs, together with everything that it can call."""

    shared_addresses: dict[VariableKey, int]
    dynamic_shared_start: int
    frame_bytes: int
    instructions: int


class Program:
    def __init__(self, module: Module, memory: Memory) -> None:
        self.module = module
        self.memory = memory
        self.routines: dict[str, Routine] = {}
        self.variables: dict[VariableKey, Variable] = {}
        self._addresses: dict[VariableKey, int] = {}  # each in its variable's own space
        self._footprints: dict[str, Footprint] = {}
        aliases = []
        for number, item in enumerate(module.items, 1):
            if isinstance(item, Variable):
                if item.linkage != "extern" or ("", item.name) not in self.variables:
                    self.variables["", item.name] = item
            elif isinstance(item, Function):
                if item.body is not None or item.name not in self.routines:
                    self.routines[item.name] = Routine(item, number)
                self.variables.update({(item.name, v.name): v for v in item.variables})
            elif item.text.startswith(".alias"):
                aliases.append(item.text.removeprefix(".alias").rstrip(";").split(","))
        for alias, original in aliases:
            if original.strip() in self.routines:
                self.routines[alias.strip()] = self.routines[original.strip()]
        self.routines_by_address = {code_address(r): r for r in self.routines.values()}
        self._place_variables()

    def key(self, function: str, name: str) -> VariableKey:
        return (function, name) if (function, name) in self.variables else ("", name)

    def address(self, key: VariableKey) -> int:
        """Of a function, or of a global or constant variable."""
        if key in self._addresses:
            return self._addresses[key]
        if key[1] in self.routines:
            return code_address(self.routines[key[1]])
        raise UnsupportedError(f"{key[1]} has no address in this module")

    def footprint(self, kernel: Routine) -> Footprint:
        name = kernel.function.name
        if name not in self._footprints:
            self._footprints[name] = self._measure(self._reachable(kernel))
        return self._footprints[name]

    def _reachable(self, kernel: Routine) -> list[Routine]:
        reached = {kernel}
        pending = [kernel]
        while pending:
            routine = pending.pop()
            for name in self.routines if routine.calls_indirectly else routine.symbols:
                callee = self.routines.get(name)
                if callee and callee not in reached and not callee.function.is_kernel:
                    reached.add(callee)
                    pending.append(callee)
        return list(reached)

    def _measure(self, routines: list[Routine]) -> Footprint:
        used = {self.key(r.function.name, name) for r in routines for name in r.symbols}
        shared = {k: v for k, v in self.variables.items() if v.space == "shared" and k in used}
        dynamic = {k: v for k, v in shared.items() if v.linkage == "extern" and not v.size}
        addresses = {}
        end = SHARED_START
        for key, variable in shared.items():
            if key not in dynamic:
                offsets, end = lay_out([variable], end)
                addresses[key] = offsets[variable.name]
        end = round_up(end, max([16, *(variable.align for variable in dynamic.values())]))
        return Footprint(
            shared_addresses=addresses | dict.fromkeys(dynamic, end),
            dynamic_shared_start=end,
            frame_bytes=sum(routine.frame_layout[1] for routine in routines),
            instructions=sum(len(routine.instructions) for routine in routines),
        )

    def _place_variables(self) -> None:
        for key, variable in self.variables.items():
            if variable.space in ("global", "const") and variable.linkage != "extern":
                is_global = variable.space == "global"
                offset = self.memory.place_static(
                    VARIABLES if is_global else CONSTANTS,
                    variable.size or 0,
                    max(variable.align, _STATIC_ALIGNMENT),
                )
                self._addresses[key] = OPEN + offset if is_global else offset
        for key, address in self._addresses.items():
            variable = self.variables[key]
            try:
                self._initialise(key[0], variable, address + WINDOWS[variable.space])
            except UnsupportedError as error:
                place = f"{self.module.name}:{variable.line}"
                raise DeviceError(f"{place}: cannot initialise {variable.name}: {error}") from None

    def _initialise(self, function: str, variable: Variable, address: int) -> None:
        if not variable.initial:
            return
        if variable.type not in DTYPES:
            raise UnsupportedError(f"its type is .{variable.type}")
        bits = {v: self._initial_bits(function, v, variable.type) for v in set(variable.initial)}
        words = np.array([bits[value] for value in variable.initial], np.uint64)
        data = words.astype(UNSIGNED[DTYPES[variable.type].itemsize]).view(np.uint8)
        self.memory.span(address, len(data))[:] = data

    def _initial_bits(self, function: str, value: Immediate | AddressOf, type_name: str) -> int:
        if isinstance(value, Immediate):
            return literal_bits(value, type_name)
        key = self.key(function, value.name)
        address = self.address(key) + value.offset
        if value.generic and key in self.variables:
            address += WINDOWS[self.variables[key].space]
        return address % (1 << 64) if value.byte is None else address >> 8 * value.byte & 0xFF


def code_address(routine: Routine) -> int:
    return routine.number * _CODE_ALIGNMENT
