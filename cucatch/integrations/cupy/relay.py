"""Edits what the program's CuPy `MemoryHook`s hear, for the length of one call to a pool."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from cupy.cuda import memory_hook

# Gives the facts that a hook is to hear of an event, or None if it is to hear nothing.
Edit = Callable[[dict[str, int]], dict[str, int] | None]

_NOTHING_TO_EDIT = contextlib.nullcontext()


class _Relay:
    def __init__(self, hook: Any, edits: Mapping[str, Edit]) -> None:
        self.hook, self._edits = hook, edits

    def __getattr__(self, event: str) -> Any:
        heard = getattr(self.hook, event)
        if event not in self._edits:
            return heard

        def relay(**facts: int) -> None:
            if edited := self._edits[event](facts):
                heard(**edited)

        return relay


def active_hooks() -> list[Any]:
    """This thread's."""
    if not memory_hook._has_memory_hooks():
        return []
    return [_bare(hook) for hook in memory_hook.get_memory_hooks().values()]


def edited(edits: Mapping[str, Edit]) -> contextlib.AbstractContextManager[None]:
    return _relayed(edits) if active_hooks() else _NOTHING_TO_EDIT


@contextlib.contextmanager
def _relayed(edits: Mapping[str, Edit]) -> Iterator[None]:
    # Only the values change: if a hook has called the pool, CuPy is iterating over this.
    registered = memory_hook.get_memory_hooks()
    before = dict(registered)
    registered.update({name: _Relay(_bare(hook), edits) for name, hook in before.items()})
    try:
        yield
    finally:
        registered.update({name: hook for name, hook in before.items() if name in registered})


def _bare(hook: Any) -> Any:
    return hook.hook if isinstance(hook, _Relay) else hook
