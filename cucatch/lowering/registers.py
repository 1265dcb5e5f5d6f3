"""Keeps a twin's cold code from costing it occupancy, or the ability to launch.

Assembled as a whole program, a twin's `.maxnreg` binds all that it calls. In relocatable code
(`ptxas -c`, and all that nvJitLink assembles) a function that is visible, or whose address is
taken, is assembled alone, and a kernel may not call one that needs more than its own limit.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from cucatch.manifest import Manifest

T = TypeVar("T")

_REGISTERS_PER_SM = 65536
_MOST = 255
# Below this, no architecture fits more threads.
_FREE = 32
ROOMY = 64  # the most with which a block of any size fits
_SPILLED_BYTES_AN_INSTRUCTION, _FEW_SPILLED_BYTES = 0.4, 48  # where the benchmark's calls part
_ENTRY = re.compile(r"\.entry (\S+?)\([^)]*\)([^{]*)\{")
_MAXNREG = re.compile(r"\n\.maxnreg\s+\d+")
_OURS = " // cucatch's cap"
_OUR_CAP = re.compile(rf"\.maxnreg \d+{_OURS}\n")
_ANY_LIMIT = re.compile(r"(?:\.maxnreg\s+|-maxrregcount[= ])([1-9]\d*)")
_LAUNCH_BOUND = re.compile(r"\.(?:maxnreg|minnctapersm)\b")
_ROUTINE_ADDRESSES = re.compile(r"^\.global .*\b__cucatch_routines\[.*\n", re.MULTILINE)
_CHECKED_DEFINITION = re.compile(
    r"^(?:\.\w+ )*\.(?:func|entry) (?:\([^)]*\) )?([\w$]*)__cucatch\w*\([^)]*\)([^{;]*)\{",
    re.MULTILINE,
)
_VERSION = re.compile(r"^\s*\.version\s+(\d+)\.(\d+)", re.MULTILINE)
_FIRST_WITH_LOCAL_LIMITS = (8, 8)


def register_budget(used: int) -> int:
    """The most registers with which as many warps fit on a multiprocessor as with `used`."""

    def warps(registers: int) -> int:
        # Registers are given out in eights, from four quarters of the file.
        return _REGISTERS_PER_SM // 4 // (32 * -(-registers // 8) * 8)

    budget = max(used, _FREE)
    while budget < _MOST and warps(budget + 1) == warps(budget):
        budget += 1
    return budget


def needs_room(used: int, spilled_bytes: int, instructions: int) -> bool:
    """Whether a twin that spills so much under its cap is better off with `ROOMY` registers.

    Losing occupancy costs more than a few spills do. `used` and `instructions` are the original's.
    """
    most_spilled = max(instructions * _SPILLED_BYTES_AN_INSTRUCTION, _FEW_SPILLED_BYTES)
    return register_budget(used) < ROOMY and spilled_bytes > most_spilled


def limit_registers(ptx: str, manifest: Manifest, used: Mapping[str, int]) -> str:
    """Cap each twin, given the registers that each original kernel uses."""
    budgets = {
        twin: register_budget(used[kernel.name])
        for kernel in manifest.kernels
        for twin in (kernel.twin, kernel.partial, kernel.careful)
        if twin is not None and kernel.name in used
    }
    return _limit_entries(ptx, budgets)


def limit_twin(ptx: str, twin: str, used: int) -> str:
    """Cap one twin, given the registers that its original uses."""
    return _limit_entries(ptx, {twin: register_budget(used)})


def _limit_entries(ptx: str, budgets: Mapping[str, int]) -> str:
    def capped(entry: re.Match[str]) -> str:
        if entry[1] not in budgets or _MAXNREG.search(entry[2]):
            return entry[0]
        return f"{entry[0][:-1]}.maxnreg {budgets[entry[1]]}{_OURS}\n{{"

    return _ENTRY.sub(capped, ptx)


def limit_linked_registers(
    ptx: str, used: Mapping[str, int], options: Sequence[str] = ()
) -> tuple[str, list[str]]:
    """Relocatable PTX and its ptxas options, under which checks need no more than the originals.

    `used` has the original count of each kernel and function, where it is known. Twins that may
    call into another object must not have a `.maxnreg`: the callee may need more.
    """
    limits = _ANY_LIMIT.findall(ptx) + _ANY_LIMIT.findall(" ".join(options))
    least = min([_FREE, *map(int, limits)])
    if isa_version(ptx) < _FIRST_WITH_LOCAL_LIMITS:
        needed = _CHECKED_DEFINITION.search(ptx) is not None
        limit = [f"--device-function-maxrregcount={least}"] * needed
        return _with_bound_routines(ptx), [*options, *limit]

    def limited(definition: re.Match[str]) -> str:
        original, directives = definition.groups()
        if "maxnreg" in directives:
            return definition[0]
        return f"{definition[0][:-1]}.local_maxnreg {max(least, used.get(original, 0))}\n{{"

    return _CHECKED_DEFINITION.sub(limited, ptx), list(options)


def routine_addresses(routines: Iterable[str]) -> str:
    """Taking a routine's address makes ptxas call it by the standard convention.

    It is then assembled once and not for each kernel, and it saves its own registers, which keeps
    spills out of the callers. But ptxas serialises wgmma in a kernel that makes such calls,
    and ignores setmaxnreg in the whole module, original kernels included. It also links every such
    routine into an original that uses a function pointer.
    """
    return f".global .align 8 .u64 __cucatch_routines[] = {{{', '.join(sorted(routines))}}};\n"


def with_routine_addresses(cut: str, whole: str) -> str:
    """Nothing names the `routine_addresses` of `whole`, so a cut of it must get them back."""
    line = whole.rfind("\n", 0, max(whole.find("__cucatch_routines["), 0)) + 1
    table = _ROUTINE_ADDRESSES.match(whole, line)
    names = re.findall(r"\w+(?=[,}])", table[0]) if table else []
    kept = [name for name in names if f" {name}(" in cut]
    return cut + routine_addresses(kept) if kept else cut


def for_any_assembler(ptx: str, *, relocatable: bool) -> str:
    """Checked PTX whose kernels' own limits hold whether or not it is assembled relocatably."""
    if not _LAUNCH_BOUND.search(ptx):
        return ptx
    return limit_linked_registers(ptx, {})[0] if relocatable else _with_bound_routines(ptx)


def assemble_or_relax(ptx: str, assemble: Callable[[str], T]) -> T:
    """If `ptx` is refused, try the same checks in a slower form, and then without our caps."""
    try:
        return assemble(ptx)
    except Exception:
        for relaxed in _relaxed(ptx):
            with contextlib.suppress(Exception):
                return assemble(relaxed)
        raise


def _relaxed(ptx: str) -> Iterator[str]:
    bound = _with_bound_routines(ptx)
    if bound != ptx:
        yield bound
    if _OUR_CAP.search(bound):
        yield _OUR_CAP.sub("", bound)


def isa_version(ptx: str) -> tuple[int, int]:
    found = _VERSION.search(ptx)
    return (int(found[1]), int(found[2])) if found else (0, 0)


def _with_bound_routines(ptx: str) -> str:
    """Once nothing takes the routines' addresses, ptxas holds them to their callers' limits."""
    return _ROUTINE_ADDRESSES.sub("", ptx)
