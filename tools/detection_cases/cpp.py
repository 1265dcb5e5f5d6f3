"""Writes cases as one CUDA C++ program; kernels/host.h says how to run it."""

from __future__ import annotations

from collections.abc import Sequence

from harness.launches import Argument, Buffer, Distance, Pointer, pointer_to

from detection_cases.script import Allocate, Case, Free, Run, Script


def script_name(case: Case, bug: bool) -> str:
    return f"{case.name}:{'bug' if bug else 'clean'}"


def write_program(cases: Sequence[Case]) -> str:
    files = [*dict.fromkeys(case.file for case in cases), "host.h"]
    lines = [f'#include "{file}"' for file in files]
    entries: list[str] = []
    for case in cases:
        for bug in (False, True):
            function = f"script_{len(entries)}"
            body = _Writer().write(case.script(bug))
            lines += [f"static void {function}() {{", *(f"  {line}" for line in body), "}"]
            entries.append(f'    {{"{script_name(case, bug)}", {function}}},')
    lines += ["int main(int argc, char** argv) {", "  return run_scripts({", *entries]
    return "\n".join([*lines, "  }, argc, argv);", "}", ""])


class _Writer:
    def __init__(self) -> None:
        self.names: dict[Buffer, str] = {}
        self.live: list[Buffer] = []
        self.lines: list[str] = []

    def write(self, script: Script) -> list[str]:
        for step in script.steps:
            if isinstance(step, Allocate):
                self._allocate(step.buffer)
            elif isinstance(step, Free):
                self._free(step.pointer)
            else:
                self._launch(step)
        outputs = (buffer for buffer in self.live if buffer.output)
        self.lines += [f"add_to_checksum({self.names[b]}, {b.data.nbytes});" for b in outputs]
        for buffer in list(self.live):
            self._free(buffer + 0)
        return self.lines

    def _allocate(self, buffer: Buffer) -> None:
        name = self.names[buffer] = f"buffer_{len(self.names)}"
        size, managed = buffer.data.nbytes, str(buffer.home == "managed").lower()
        self.live.append(buffer)
        self.lines.append(f"uint64_t {name} = allocate({size}, {managed});")
        if buffer.links:
            words = f"std::vector<uint64_t>{{{self._pointers(buffer)}}}"
            self.lines.append(f"upload({name}, {words}.data(), {size});")

    def _free(self, pointer: Pointer) -> None:
        self.lines.append(f"check(cudaFree((void*)({self._words(pointer)})));")
        if pointer.offset == 0 and pointer.buffer in self.live:
            self.live.remove(pointer.buffer)

    def _launch(self, run: Run) -> None:
        launch = run.launch
        arguments = ", ".join(f"{{{self._words(argument)}}}" for argument in launch.arguments)
        shape = f"{launch.grid[0]}, {launch.block[0]}, {launch.shared}"
        vectors = f"std::vector<std::vector<uint64_t>>{{{arguments}}}"
        self.lines.append(f"launch((const void*){run.kernel}, {shape}, {vectors});")

    def _pointers(self, table: Buffer) -> str:
        return ", ".join(self._words(link.target + int(link.offsets)) for link in table.links)

    def _words(self, argument: Argument) -> str:
        if isinstance(argument, Buffer) and argument.home == "value":
            return self._pointers(argument)
        if isinstance(argument, Buffer | Pointer):
            buffer, offset = pointer_to(argument)
            base = "(uint64_t)pageable" if buffer.home == "host" else self.names[buffer]
            return f"{base} + {offset}"
        if isinstance(argument, Distance):
            return f"{self.names[argument.end]} - {self.names[argument.start]}"
        return f"(uint64_t){argument}"
