"""When the device dies, the report names the launch that did it, though the host has moved on."""

import pytest
from library_runs import PROGRAMS, guilty_launch, mode, needs, passes

pytestmark = pytest.mark.gpu

FAULTS = PROGRAMS / "faults.cu"
ERRORS = {"assert": "ASSERT", "address": "ILLEGAL_ADDRESS"}  # a trap's depends on the GPU


@needs("torch")
@pytest.mark.parametrize("machine_code", ["default", "none"])
def test_illegal_address_in_a_reduction(runs, machine_code):
    source = PROGRAMS / "illegal_address.py"
    [bug] = runs.finish(runs.start(source, "bug", flags=mode(machine_code)))
    launch = guilty_launch(bug, source)
    assert "reduce_kernel" in launch["kernel"] and not launch["in_graph"]
    assert ERRORS["address"] in launch["error"]
    # The device may die before a check has written its report.
    for violation in bug.violations:
        assert machine_code != "none" and violation.action == "read"
        assert passes(violation.host_stack, source, "culprit")


@needs("torch")
def test_reduction_of_the_right_length_is_quiet(runs):
    [clean] = runs.finish(runs.start(PROGRAMS / "illegal_address.py", "clean"))
    clean.assert_clean_in_machine_code()
    assert clean.summary["fault_launches"] == []


@needs("torch")
def test_assertion_in_an_embedding(runs):
    source = PROGRAMS / "bad_embedding.py"
    [bug] = runs.finish(runs.start(source))
    assert "all are queued" in bug.log
    assert ERRORS["assert"] in guilty_launch(bug, source)["error"]


BUILDS = {
    "twins": (["-lineinfo"], "default"),
    "without-ptx": ([], "default"),
    "without-checks": ([], "none"),
}
LAYOUTS = {
    "alone": ["assert", "trap", "address"],
    "streams": ["assert", "trap", "address"],
    "graph": ["assert"],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("build", BUILDS)
def test_fault_among_good_launches(runs, build, layout):
    nvcc_flags, machine_code = BUILDS[build]
    program = runs.build(FAULTS, *nvcc_flags)

    def start(fault):
        flags = [*mode(machine_code), "--allow-unchecked"]
        if (build, fault) == ("twins", "address"):  # a twin would not make the access
            flags += ["--kernel-name-exclude", "kns=risky"]
        return runs.start(layout, fault, program=program, flags=flags)

    faults = LAYOUTS[layout]
    clean, *bugs = runs.finish(*map(start, ["nothing", *faults]))
    assert (clean.status, clean.violations, clean.summary["fault_launches"]) == (0, [], [])
    assert (clean.summary["launches_checked"] > 0) == (build == "twins")
    for fault, bug in zip(faults, bugs, strict=True):
        print("judging", fault)
        launch = guilty_launch(bug, FAULTS, f"culprit {layout}")
        assert ERRORS.get(fault, "") in launch["error"]
        assert launch["in_graph"] == (layout == "graph")
        if layout != "graph":
            assert launch["kernel"].startswith("risky")
            assert launch["mangled_kernel"].startswith("_Z5risky")
        if (build, fault) != ("without-ptx", "address"):
            assert bug.violations == []
