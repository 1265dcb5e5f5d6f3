"""Turns suppressions into the table by which a twin lets suppressed accesses go ahead."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache

from cucatch import abi
from cucatch.abi import Event
from cucatch.blame import blamed_frame
from cucatch.manifest import Manifest
from cucatch.run.supervisor.suppressions import Suppression
from cucatch.runtime.decode import blame_rank
from cucatch.runtime.details import Kind

_BITS = {
    Kind.OUT_OF_BOUNDS: Event.OUT_OF_BOUNDS,
    Kind.USE_AFTER_FREE: Event.DEAD,
    Kind.USE_AFTER_SCOPE: abi.WAIVED_SCOPE,
    Kind.MISALIGNED: Event.MISALIGNED,
    Kind.WILD_POINTER: Event.WILD,
}


def waived_kinds(rules: Iterable[Suppression]) -> int:
    return sum({1 << bit for rule in rules for kind, bit in _BITS.items() if rule.covers(kind)})


def waiver_table(rules: Sequence[Suppression], manifest: Manifest) -> bytes:
    """An `abi.Waivers`. `rules` are those that match the launch."""

    @cache
    def kinds_at(file: str | None, line: int | None) -> int:
        return waived_kinds([rule for rule in rules if rule.matches_place(file, line)])

    sites = bytearray()
    for site in manifest.sites:
        frame = blamed_frame(site.frames)
        kinds = kinds_at(frame.file, frame.line) if frame else kinds_at(None, None)
        sites.append(blame_rank(site) << abi.WAIVER_RANK_SHIFT | kinds)
    return bytes(abi.Waivers(len(sites))) + sites
