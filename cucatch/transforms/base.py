"""What every pass over the `ptx` dialect does before and after its own work."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import ArgSpec

from cucatch.dialects import editing, state
from cucatch.errors import CucatchError
from cucatch.transforms import reopening, seals

LOWERED = "cucatch-lower-checks"


@dataclass(frozen=True)
class Pass(ModulePass):
    """A pass over the `ptx` dialect, which runs a missing prerequisite first.

    Subclasses define `run(module)`, which runs at each `apply`. Their options may be `int`,
    `float`, `bool`, `str` or tuples of those. On the command line `min_size` is written `min-size`,
    a tuple `1,2`, and a string that is not one word in double quotes.
    """

    prerequisite: ClassVar[type[CucatchPass] | None] = None

    def __init_subclass__(cls) -> None:
        """Any other prerequisite would run again each time that something needs it."""
        super().__init_subclass__()
        if cls.prerequisite is not None and not issubclass(cls.prerequisite, CucatchPass):
            raise TypeError(f"{cls.__name__}'s prerequisite must be from cucatch.transforms")

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        state.header_of(op)
        if self.prerequisite is not None:
            if self.prerequisite.name != LOWERED:
                self._require_checks_as_ops(op)
            self.prerequisite().apply(ctx, op)
        self.run(op)

    def _require_checks_as_ops(self, module: ModuleOp) -> None:
        if LOWERED in state.progress_of(module).passes:
            raise CucatchError(f"{self.name} cannot run after {LOWERED}")

    @abstractmethod
    def run(self, module: ModuleOp) -> None: ...


@dataclass(frozen=True)
class CucatchPass(Pass):
    """A stage of cucatch's own pipeline. It does nothing if it has already run.

    That is an error if it is given an option which it did not have then.
    """

    def __new__(cls, *values: Any, **options: Any) -> Self:
        """Notes which options were given, as a default that was spelt out counts too."""
        step = super().__new__(cls)
        vars(step)["given"] = (*(field.name for field in fields(cls)[: len(values)]), *options)
        return step

    @classmethod
    def from_spec(cls, spec: ArgSpec) -> Self:
        given = tuple(spec.normalize_parameter_names().parameters)
        step = super().from_spec(spec)  # which spells out every default
        vars(step)["given"] = given
        return step

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        state.header_of(op)
        if self.has_run(op):
            return
        self._require_checks_as_ops(op)
        if self.prerequisite is not None:
            self.prerequisite().apply(ctx, op)
        with editing.collector_paused():
            seal = seals.note_edits(op)
            state.record(op, seal)
            for function, _ in state.twins(op) if seal.edited else ():
                reopening.drop_leftovers(function)
            self.run_unsealed(op)
            # A subclass from elsewhere is an edit like any other.
            if self.name != LOWERED and type(self).__module__.startswith("cucatch."):
                seals.renew(op, seal)

    def has_run(self, module: ModuleOp) -> bool:
        """Raises a `CucatchError` if it has, but with other options than it is given now."""
        progress = state.progress_of(module)
        if self.name not in progress.passes:
            return False
        for name in vars(self)["given"]:
            wanted, used = getattr(self, name), getattr(progress, name, None)
            if wanted != used:
                raise CucatchError(
                    f"{self.name} has already run, with {name}={used}, so {name}={wanted} cannot "
                    "take effect; give it that option before any other cucatch pass runs"
                )
        return True

    def run_unsealed(self, module: ModuleOp) -> None:
        """For a caller that runs every pass itself, with nothing else between them."""
        self.run(module)
        self.note_run(module)

    def note_run(self, module: ModuleOp) -> None:
        progress = state.progress_of(module)
        state.record(module, progress._replace(passes=(*progress.passes, self.name)))
