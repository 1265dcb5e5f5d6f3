"""Reads the cases of this folder's programs, and holds reports against what they expect.

A case is a function under a comment `expect: KIND KEY=VALUE...`. KIND is what its bug gives, or
`quiet` if it has no bug. Each report of the case must agree with each key:

    kernel=NAME         part of the kernel's name; `none` for a copy or a fill
    streams=OLD,NEW     it is a race between these, by the names that the program prints
    reuser=NAME         as `kernel`, for the new use
    size=N              the allocation's bytes
    actions=A+B         of all its reports together
    count=N             likewise

The comments `<- use`, `<- buffer`, `<- freed` and `<- reuse` mark lines that the report's stacks
pass through. A case that lacks one takes those outside all cases. `<- access KERNEL` marks the line
of device code.
"""

import re
from dataclasses import dataclass
from pathlib import Path

DEFAULT_STREAMS = {"default": "the default stream", "per-thread": "a per-thread default stream"}
# The comment, the function's head, and its indented body.
CASE = re.compile(r"^(?://|#) expect: (.*)\n(?:CASE\(|def )(\w+).*\n(?:(?: .*)?\n)*", re.MULTILINE)


@dataclass(frozen=True)
class Case:
    name: str
    kind: str
    keys: dict
    lines: range


class Source:
    def __init__(self, path):
        self.path, self.text = path, path.read_text()
        self.cases = {}
        for match in CASE.finditer(self.text):
            kind, *pairs = match[1].split()
            lines = range(*(self.text.count("\n", 0, at) + 1 for at in match.span()))
            keys = dict(pair.split("=") for pair in pairs)
            self.cases[match[2]] = Case(match[2], kind, keys, lines)
        assert len(self.cases) == len(re.findall(r"^(//|#) expect:", self.text, re.MULTILINE))
        # C++ programs share a header, and with it their kernels.
        headers = re.findall(r'^#include "(.*)"', self.text, re.MULTILINE)
        self._marks = [
            (mark, (file.name, number))
            for file in (path, *(path.with_name(header) for header in headers))
            for number, line in enumerate(file.read_text().splitlines(), 1)
            for mark in line.partition(" <- ")[2].split(", ")
        ]

    def owner(self, violation):
        """The case that a report is about. A deep stack may end before it gets there."""
        cases = self.cases.values()
        passed = [case for at in places(violation.host_stack) if (case := self._case_at(at))]
        named = [case for case in cases if case.keys.get("kernel") == violation.kernel]
        return passed[0] if passed else named[0] if violation.kernel and len(named) == 1 else None

    def problems(self, case, violations, log):
        if not violations:
            yield f"expected {case.kind}, and found nothing"
            return
        totals = {
            "actions": "+".join(sorted({violation.action for violation in violations})),
            "count": str(sum(violation.count for violation in violations)),
        }
        for key, found in totals.items():
            if case.keys.get(key, found) != found:
                yield f"expected {key}={case.keys[key]}, and found {found}"
        for violation in violations:
            if problems := "; ".join(self._problems_of(case, violation, log)):
                yield f"{problems}:\n{violation}"

    def _problems_of(self, case, violation, log):
        keys, allocation = case.keys, violation.allocation
        if violation.kind != case.kind or not allocation:
            yield f"expected {case.kind} of a known allocation"
            return
        if "size" in keys and allocation.size != int(keys["size"]):
            yield f"expected an allocation of {keys['size']} bytes"
        if "kernel" in keys and not is_named(violation.kernel, keys["kernel"]):
            yield f"expected the kernel {keys['kernel']}"
        accesses = self._marked(f"access {keys.get('kernel')}", case)
        if accesses and (Path(violation.file or "").name, violation.line) not in accesses:
            yield f"the access is at none of {accesses}"
        stacks = {"use": violation.host_stack, "buffer": allocation.allocated_at}
        if case.kind == "use-after-free":
            stacks["freed"] = allocation.freed_at
        if "streams" in keys:
            yield from race_problems(keys, violation, log)
            stacks["reuse"] = violation.reuse.host_stack if violation.reuse else ()
        for mark, stack in stacks.items():
            if (wanted := self._marked(mark, case)) and not set(wanted) & set(places(stack)):
                yield f"`{mark}` is at {wanted}, but the stack is {places(stack)}"

    def _case_at(self, place):
        file, line = place
        cases = self.cases.values() if file == self.path.name else ()
        return next((case for case in cases if line in case.lines), None)

    def _marked(self, mark, case):
        found = [place for name, place in self._marks if name == mark]
        own = [place for place in found if self._case_at(place) is case]
        return own or [place for place in found if not self._case_at(place)]


def places(stack):
    return [(Path(frame.file).name, frame.line) for frame in stack]


def is_named(kernel, name):
    return kernel is None if name == "none" else name in (kernel or "")


def race_problems(keys, violation, log):
    if not (reuse := violation.reuse):
        yield "it names no reuse"
        return
    for name, text in zip(
        keys["streams"].split(","), (violation.stream, reuse.stream), strict=True
    ):
        texts = re.findall(rf"^{name} is (stream 0x\w+)", log, re.MULTILINE)
        if text not in (texts or [DEFAULT_STREAMS[name]]):
            yield f"expected the stream {name} {texts}, and found {text!r}"
    if "reuser" in keys and not is_named(reuse.kernel, keys["reuser"]):
        yield f"expected a reuse by {keys['reuser']}"
    old, new = violation.allocation, reuse.allocation
    if not (old.base < new.base + new.size and new.base < old.base + old.size):
        yield "the old block and the new one do not overlap"
    if not violation.note:
        yield "it does not say what would order them"
