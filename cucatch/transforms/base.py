"""What every pass over the `ptx` dialect does before and after its own work."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from itertools import groupby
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

    def prerequisites(self) -> list[CucatchPass]:
        return [] if self.prerequisite is None else [self.prerequisite()]

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if self.prerequisite is not None and self.prerequisite.precedes_lowering:
            _require_checks_as_ops(self, op)
        run_passes(op, self.prerequisites())
        self.run(op)

    @abstractmethod
    def run(self, module: ModuleOp) -> None: ...


@dataclass(frozen=True)
class CucatchPass(Pass):
    """A stage of cucatch's own pipeline. It does nothing if it has already run.

    That is an error if it is given an option which it did not have then.
    """

    precedes_lowering: ClassVar[bool] = True
    implied_by: ClassVar[str] = ""  # stored IR may name that later pass, and not this one

    def __new__(cls, *values: Any, **options: Any) -> Self:
        """Notes which options were given, as a default that was spelt out counts too."""
        step = super().__new__(cls)
        in_order = [field.name for field in fields(cls)[: len(values)]] if values else ()
        vars(step)["_given"] = (*in_order, *options)
        return step

    @classmethod
    def from_spec(cls, spec: ArgSpec) -> Self:
        given = tuple(spec.normalize_parameter_names().parameters)
        step = super().from_spec(spec)  # which spells out every default
        vars(step)["_given"] = given
        return step

    def given_options(self) -> tuple[str, ...]:
        given: tuple[str, ...] = vars(self)["_given"]
        return given

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        run_passes(op, [self])

    def has_run(self, module: ModuleOp) -> bool:
        """Raises a `CucatchError` if it has, but with other options than it is given now."""
        progress = state.progress_of(module)
        if self.name not in progress.passes and self.implied_by not in progress.passes:
            return False
        for name in self.given_options():
            wanted, used = getattr(self, name), getattr(progress, name, None)
            if wanted != used:
                raise CucatchError(
                    f"{self.name} has already run, with {name}={used}, so {name}={wanted} cannot "
                    "take effect; give it that option before any other cucatch pass runs"
                )
        return True


def run_passes(module: ModuleOp, steps: Iterable[CucatchPass], *, sealed: bool = True) -> None:
    """Run those that have not run, each after its prerequisites.

    Seals are slow, and needless for a caller that lets nothing else touch the module.
    """
    state.header_of(module)
    missing = still_to_run(module, steps)
    # A subclass from elsewhere is an edit like any other, so it gets a turn of its own.
    turns = groupby(missing, lambda step: _is_ours(step) or step.name)
    with editing.collector_paused():
        for turn in (list(group) for _, group in turns):
            if sealed and not is_lowered(module):
                _run_sealed(module, turn)
            else:
                _run(module, turn)


def still_to_run(
    module: ModuleOp, steps: Iterable[CucatchPass], preferred: Sequence[ModulePass] = ()
) -> list[CucatchPass]:
    """A prerequisite without options of its own takes those that it has among the `preferred`."""
    found: dict[str, CucatchPass] = {}

    def add(step: CucatchPass) -> None:
        if step.name in found or step.has_run(module):
            return
        if step.precedes_lowering:
            _require_checks_as_ops(step, module)
        for needed in step.prerequisites():
            add(as_preferred(needed, preferred))
        found[step.name] = step

    for step in steps:
        add(step)
    return list(found.values())


def as_preferred(step: CucatchPass, preferred: Sequence[ModulePass]) -> CucatchPass:
    same = (p for p in preferred if isinstance(p, CucatchPass) and type(p) is type(step))
    return step if step.given_options() or not preferred else next(same, step)


def is_lowered(module: ModuleOp) -> bool:
    return LOWERED in state.progress_of(module).passes


def _is_ours(step: CucatchPass) -> bool:
    return type(step).__module__.startswith("cucatch.")


def _require_checks_as_ops(step: Pass, module: ModuleOp) -> None:
    if is_lowered(module):
        raise CucatchError(f"{step.name} cannot run after {LOWERED}")


def _run_sealed(module: ModuleOp, steps: Sequence[CucatchPass]) -> None:
    seal = seals.note_edits(module)
    state.record(module, seal)
    for function, _ in state.twins(module) if seal.edited else ():
        reopening.drop_leftovers(function)
    _run(module, steps)
    if _is_ours(steps[0]) and not is_lowered(module):
        seals.renew(module, seal)


def _run(module: ModuleOp, steps: Iterable[CucatchPass]) -> None:
    for step in steps:
        step.run(module)
        progress = state.progress_of(module)
        state.record(module, progress._replace(passes=(*progress.passes, step.name)))
