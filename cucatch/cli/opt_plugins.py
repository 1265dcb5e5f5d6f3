"""The passes and dialects that `cucatch-opt` finds through the `xdsl.universe` entry point.

xDSL's own search gives up on every plugin if one is broken, or if two share a name.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.metadata import entry_points
from traceback import print_exception

from xdsl.context import Context
from xdsl.ir import Dialect
from xdsl.passes import ModulePass
from xdsl.universe import XDSL_UNIVERSE, Universe

from cucatch.errors import CucatchError
from cucatch.plugin import UNIVERSE

_BUILT_IN = {"xdsl": XDSL_UNIVERSE, "cucatch": UNIVERSE}
_PASS_NAME = re.compile(r"[0-9]*[A-Za-z_][\w-]*(?<!-)", re.ASCII)


def cause_of(error: BaseException) -> str:
    """Ends a message about an exception that is not the user's doing."""
    cause = f"{type(error).__name__}: {error}".partition("\n")[0]
    return f"({cause}); --traceback says where"


class Plugins:
    """A name that cucatch or xDSL has stays theirs. One that two plugins share is refused."""

    def __init__(self, warn: Callable[[str], None], *, traceback: bool) -> None:
        self.warn = warn
        self._traceback = traceback
        self._universes = dict(_BUILT_IN)
        for entry in sorted(entry_points(group="xdsl.universe"), key=lambda entry: entry.name):
            if entry.dist is not None and entry.dist.name in _BUILT_IN:
                continue
            name = entry.name
            if name in self._universes:
                name += f" ({entry.value})"
            try:
                with self._loading(f"the plugin {name}"):
                    self._universes[name] = _checked(entry.load())
            except CucatchError as error:
                warn(str(error))
        self._passes = self._index("pass", lambda universe: list(universe.all_passes))
        self._dialects = self._index("dialect", lambda universe: list(universe.all_dialects))
        # The plugin of each pass that is not built in.
        self.owners = {
            n: found[0] for n, found in self._passes.items() if found[0] not in _BUILT_IN
        }

    def load_pass(self, name: str) -> type[ModulePass]:
        if name not in self._passes:
            raise CucatchError(f"there is no pass named {name!r}")
        owner = _only_owner("pass", name, self._passes[name])
        with self._loading(f"the pass {name} of the plugin {owner}"):
            item: object = self._universes[owner].all_passes[name]()
            if not (isinstance(item, type) and issubclass(item, ModulePass)):
                raise TypeError("all_passes must hold a function that returns the pass's class")
            if item.name != name:
                raise ValueError(f"its class has the name {item.name!r}")
        return item

    def register_dialects(self, context: Context) -> None:
        for name in self._dialects.keys() - set(context.registered_dialect_names):
            context.register_dialect(name, partial(self._load_dialect, name))

    def _load_dialect(self, name: str) -> Dialect:
        owner = _only_owner("dialect", name, self._dialects[name])
        with self._loading(f"the dialect {name} of the plugin {owner}"):
            return self._universes[owner].all_dialects[name]()

    def _index(self, kind: str, names_in: Callable[[Universe], list[str]]) -> dict[str, list[str]]:
        """The plugins that have each name."""
        index: dict[str, list[str]] = {}
        for plugin, universe in self._universes.items():
            for name in names_in(universe):
                found = index.setdefault(name, [])
                if found and found[0] in _BUILT_IN:
                    self.warn(f"{plugin}'s {kind} {name} is ignored: {found[0]} has that name")
                else:
                    found.append(plugin)
        return index

    @contextmanager
    def _loading(self, what: str) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            if self._traceback:
                print_exception(error)
            raise CucatchError(f"cannot load {what} {cause_of(error)}") from None


def _checked(universe: object) -> Universe:
    if not isinstance(universe, Universe):
        raise TypeError("its entry point must name an xdsl.universe.Universe")
    if not isinstance(universe.all_passes, dict) or not isinstance(universe.all_dialects, dict):
        raise TypeError("all_passes and all_dialects must be dictionaries")
    for name in universe.all_passes:
        if not _PASS_NAME.fullmatch(name):
            raise ValueError(f"{name!r} is no name for a pass: use letters, digits, - and _")
    return universe


def _only_owner(kind: str, name: str, plugins: list[str]) -> str:
    if len(plugins) > 1:
        owners = " and ".join(plugins)
        raise CucatchError(f"the plugins {owners} each have a {kind} {name}; uninstall one")
    return plugins[0]
