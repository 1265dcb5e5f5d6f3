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

from cucatch.listing import Listing, Statement, joined
from cucatch.manifest import Manifest

T = TypeVar("T")

_REGISTERS_PER_SM = 65536
_MOST = 255
# Below this, no architecture fits more threads.
_FREE = 32
ROOMY = 64  # the most with which a block of any size fits
_SPILLED_BYTES_AN_INSTRUCTION, _FEW_SPILLED_BYTES = 0.4, 48  # where the benchmark's calls part
ROUTINE_ADDRESSES = "__cucatch_routines"
FIRST_WITH_LOCAL_LIMITS = (8, 8)
_OURS = "__cucatch"  # in the name of each twin and routine
_LIMIT = re.compile(r"(?:\.maxnreg\s+|-maxrregcount[= ])([1-9]\d*)")  # a directive or an option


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


def limit_registers(listing: Listing, manifest: Manifest, used: Mapping[str, int]) -> Listing:
    """Cap each twin, given the registers that each original kernel uses."""
    budgets = {
        twin: register_budget(used[kernel.name])
        for kernel in manifest.kernels
        for twin in (kernel.twin, kernel.partial, kernel.careful)
        if twin is not None and kernel.name in used
    }
    return _limit_entries(listing, budgets)


def limit_twin(listing: Listing, twin: str, used: int) -> Listing:
    """Cap one twin, given the registers that its original uses."""
    return _limit_entries(listing, {twin: register_budget(used)})


def _limit_entries(listing: Listing, budgets: Mapping[str, int]) -> Listing:
    def capped(entry: Statement) -> Statement:
        has_own = any(directive.startswith(".maxnreg") for directive in entry.directives)
        if entry.name not in budgets or not entry.body or has_own:
            return entry
        return entry._replace(limit=f".maxnreg {budgets[entry.name]} // cucatch's cap")

    return listing._replace(statements=tuple(map(capped, listing.statements)))


def limit_linked_registers(
    listing: Listing, used: Mapping[str, int], options: Sequence[str] = ()
) -> tuple[str, list[str]]:
    """Relocatable PTX and its ptxas options, under which checks need no more than the originals.

    `used` has the original count of each kernel and function, where it is known. Twins that may
    call into another object must not have a `.maxnreg`: the callee may need more.
    """
    statements = listing.statements
    least = least_limit([*(d for s in statements for d in (*s.directives, s.limit)), *options])
    if listing.version < FIRST_WITH_LOCAL_LIMITS:
        needed = any(statement.body and _OURS in statement.name for statement in statements)
        limit = [f"--device-function-maxrregcount={least}"] * needed
        return joined(with_bound_routines(statements)), [*options, *limit]
    return joined(with_local_limits(statements, least, used)), list(options)


def least_limit(directives_and_options: Iterable[str]) -> int:
    return min([_FREE, *map(int, _LIMIT.findall(" ".join(directives_and_options)))])


def local_limit(name: str, directives: Iterable[str], least: int, used: Mapping[str, int]) -> str:
    """The directive that a function needs in relocatable code, if any."""
    original, is_ours, _ = name.rpartition(_OURS)
    if not is_ours or any("maxnreg" in directive for directive in directives):
        return ""
    return f".local_maxnreg {max(least, used.get(original, 0))}"


def with_local_limits(
    statements: Iterable[Statement], least: int, used: Mapping[str, int]
) -> tuple[Statement, ...]:
    return tuple(
        s._replace(limit=s.limit or local_limit(s.name, s.directives, least, used)) if s.body else s
        for s in statements
    )


def routine_addresses(routines: Iterable[str]) -> str:
    """Taking a routine's address makes ptxas call it by the standard convention.

    It is then assembled once and not for each kernel, and it saves its own registers, which keeps
    spills out of the callers. But ptxas serialises wgmma in a kernel that makes such calls,
    and ignores setmaxnreg in the whole module, original kernels included. It also links every such
    routine into an original that uses a function pointer.
    """
    return f".global .align 8 .u64 {ROUTINE_ADDRESSES}[] = {{{', '.join(sorted(routines))}}};\n"


def with_bound_routines(statements: Iterable[Statement]) -> tuple[Statement, ...]:
    """Once nothing takes the routines' addresses, ptxas holds them to their callers' limits."""
    return tuple(statement for statement in statements if statement.name != ROUTINE_ADDRESSES)


def assemble_or_relax(listing: Listing, assemble: Callable[[Listing], T]) -> T:
    """If it is refused, try the same checks in a slower form, and then without our caps."""
    try:
        return assemble(listing)
    except Exception:
        for relaxed in _relaxed(listing):
            with contextlib.suppress(Exception):
                return assemble(relaxed)
        raise


def _relaxed(listing: Listing) -> Iterator[Listing]:
    bound = with_bound_routines(listing.statements)
    if bound != listing.statements:
        yield listing._replace(statements=bound)
    if any(statement.limit for statement in bound):
        yield listing._replace(statements=tuple(s._replace(limit="") for s in bound))
