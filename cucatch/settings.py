"""The choices that change what the compiler emits."""

from dataclasses import dataclass

from cucatch.errors import CucatchError

METADATA_MODES = ("parameters", "tagged", "shadow")


@dataclass(frozen=True)
class Settings:
    """How checks are added. `optimize`, `prove` and `metadata` are as for `Sanitizer`."""

    optimize: bool = True
    prove: bool = True
    metadata: str = "parameters"
    relocatable: bool = False  # the module will be linked with others (-rdc)

    def __post_init__(self) -> None:
        if self.metadata not in METADATA_MODES:
            choices = ", ".join(METADATA_MODES)
            raise CucatchError(f"metadata must be one of {choices}, not {self.metadata!r}")

    @property
    def proves(self) -> bool:
        return self.optimize and self.prove and self.metadata == "parameters"
