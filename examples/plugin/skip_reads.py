"""A plugin for hunting memory corruption: only a write can corrupt, so reads need not pay."""

from dataclasses import dataclass
from fnmatch import fnmatch

from xdsl.dialects.builtin import ModuleOp
from xdsl.universe import Universe

from cucatch.passes import Pass, Status, checks_of, discharge, source_of
from cucatch.transforms import EliminateChecks


@dataclass(frozen=True)
class SkipReads(Pass):
    """Leaves the reads in matching source files unchecked."""

    name = "skip-reads"
    prerequisite = EliminateChecks  # so that a read which is always safe is still called so

    file: str = "*"

    def run(self, module: ModuleOp) -> None:
        for check in checks_of(module):
            costs_time = check.op.info.data.status not in (Status.SAFE, Status.UNCHECKED)
            source = source_of(check.user)
            matches = fnmatch(source.file if source else "", self.file)
            if check.access.action == "read" and costs_time and matches:
                discharge(check, Status.UNCHECKED, "reads are skipped")


UNIVERSE = Universe(all_passes={SkipReads.name: lambda: SkipReads})
