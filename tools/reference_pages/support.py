"""The MLIR ops and PTX instructions that are supported"""

import itertools
from collections import defaultdict
from collections.abc import Iterator

from cucatch import simulator
from cucatch.frontends import mlir
from cucatch.frontends.mlir.kernels import KNOWN_OPS
from cucatch.simulator import instructions
from reference_pages.definitions import description
from reference_pages.markdown import code, table


def parts() -> Iterator[str]:
    names = sorted(name.split(".", 1) for name in KNOWN_OPS)
    groups = itertools.groupby(names, key=lambda name: name[0])
    rows = [(code(prefix), code(*(name for _, name in group))) for prefix, group in groups]
    yield from ("## MLIR", description(mlir), table(("Dialect", "Ops"), rows))

    by_module = defaultdict(list)
    for name, compiler in instructions.COMPILERS.items():
        by_module[compiler.__module__.rpartition(".")[2]].append(name.removesuffix(".float"))
    rows = [(area.capitalize(), code(*sorted(by_module[area]))) for area in sorted(by_module)]
    yield from ("## The simulator", description(simulator), table(("Area", "Instructions"), rows))
