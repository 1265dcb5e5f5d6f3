"""The `cucatch` command, but a kernel whose name ends in a wrong rule's is compiled by it."""

import contextlib
import sys
from unittest import mock

from cucatch.run.compiling import jobs, workers

RULES = ("loads_are_fixed", "branches_decide_nothing", "no_sizes", "no_low_bytes", "no_scalars")


def patch_for(rule):
    from cucatch.analysis import fixed_accesses
    from cucatch.dialects import ptx
    from cucatch.transforms import find_fixed_accesses

    inputs_of, branches_of = fixed_accesses._Inputs._find, fixed_accesses.deciding_branches
    key_of = find_fixed_accesses.launch_key

    def inputs(self, node):
        return [] if isinstance(getattr(node, "op", None), ptx.MemoryOp) else inputs_of(self, node)

    def key(*arguments):
        whole, size = key_of(*arguments), 1 if rule == "no_low_bytes" else 4
        if rule == "no_sizes":
            return whole._replace(buffers=())
        return whole._replace(sums=tuple(terms for terms in whole.sums if terms[0].size != size))

    if rule == "loads_are_fixed":
        return mock.patch.object(fixed_accesses._Inputs, "_find", inputs)
    if rule == "branches_decide_nothing":
        return mock.patch.object(
            fixed_accesses, "deciding_branches", lambda cfg: dict.fromkeys(branches_of(cfg), ())
        )
    return mock.patch.object(find_fixed_accesses, "launch_key", key)


def plant():
    """In a worker of the compiler."""
    run = jobs.run

    def run_by_its_rule(job):
        rule = job.kernel.rpartition("__")[2]
        with patch_for(rule) if rule in RULES else contextlib.nullcontext():
            return run(job)

    jobs.run = run_by_its_rule


if __name__ == "__main__":
    from cucatch.cli.main import main

    workers._START = workers._START.replace(
        "\nserve(", "\nimport unsound_rules; unsound_rules.plant()\nserve("
    )
    sys.exit(main(sys.argv[1:]))
