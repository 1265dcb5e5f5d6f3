"""When the device dies, the report names the launch that did it."""

import pytest

from cucatch.frontends.ptx.slicing import Program
from cucatch.run.compiling.single_kernel import SingleKernel
from cucatch.settings import Settings

START = """from cucatch.run import client
cu.module, good, streams = cu.without_ptx(), cu.malloc(4), [cu.stream(), cu.stream()]
bad = 0x123456789000 if os.environ["BUG"] else good
def innocent(stream=0):
    for _ in range(5): cu.launch("fill", 1, good, 1, stream=stream)
"""
WAIT = 'cu.status("CtxSynchronize")\n'
PROGRAMS = {
    "one stream": f'innocent()\ncu.launch("poke", 1, bad, 0)  # culprit\ninnocent()\n{WAIT}',
    "first": f'cu.launch("poke", 1, bad, 0)  # culprit\ninnocent()\n{WAIT}',
    "streams": f"""innocent(streams[0]); innocent(streams[1])
cu.launch("poke", 1, bad, 0, stream=streams[0])  # culprit
innocent(streams[1]); innocent()
{WAIT}""",
    "after a refused launch": f"""innocent()
assert cu.status("LaunchKernel", cu.kernel("fill"), 1, 1, 1, 1, 1, 1, 1 << 20, 0, None, None)
cu.launch("poke", 1, bad, 0)  # culprit
{WAIT}""",
    "graph": f"""with cu.capture(streams[0]) as graph:
    cu.launch("poke", 1, bad, 0, stream=streams[0])
innocent(); made = cu.instantiate(graph.value)
cu.GraphLaunch(made, 0)  # culprit
innocent()
{WAIT}""",
    "learnt from another call": """cu.launch("poke", 1, bad, 0)  # culprit
if cu.status("ModuleLoadData", (driver_api.c_uint64 * 1)(), cu.ptx): os._exit(1)""",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_launch_is_named(stand_in, name):
    done = stand_in.python(START + PROGRAMS[name], BUG="1", flags=["--machine-code", "none"])
    [launch] = done.summary["fault_launches"]
    assert (launch["kernel"], launch["in_graph"]) == ("poke", name == "graph"), str(done)
    assert "# culprit" in launch["host_stack"][0]["source"]
    assert "device-fault: CUDA_ERROR_ILLEGAL_ADDRESS, in kernel poke" in done.stderr
    assert (done.status, done.violations, done.summary["warnings"]) == (1, [], [])


def test_a_device_that_lives_gets_no_report(stand_in):
    done = stand_in.python(START + "\n".join(PROGRAMS.values()), BUG="")
    assert (done.status, done.summary["fault_launches"]) == (0, []), str(done)
    assert "device-fault" not in done.stderr


def test_a_checkpoint_returns_it(stand_in):
    code = PROGRAMS["first"] + "print(*client.checkpoint()); print(client.checkpoint())"
    lines = stand_in.python(START + code, BUG="1").stdout.splitlines()
    assert lines[0].startswith("device-fault:") and lines[-1] == "[]"


def test_no_launch_is_blamed_where_some_cannot_be_followed(stand_in):
    code = f'cu.stand_in.failing["cuStreamWriteValue32_v2"] = 801\n{PROGRAMS["one stream"]}'
    done = stand_in.python(START + code, BUG="1")
    assert (done.status, done.summary["fault_launches"]) == (1, []), str(done)
    assert "could not follow" in done.stderr


def test_an_error_from_another_device_blames_no_launch_on_this_one(stand_in):
    code = 'innocent(); cu.stand_in.failing["cuEventQuery"] = 700; cu.status("EventQuery", 5)'
    done = stand_in.python(START + code, BUG="", flags=["--machine-code", "none"])
    assert (done.status, done.summary["fault_launches"]) == (1, []), str(done)


def test_a_launch_on_memory_that_may_be_barred_is_followed(stand_in):
    code = """import ctypes
host = ctypes.create_string_buffer(64)
cu.MemHostRegister_v2(host, 64, 2)
cu.launch("poke", 1, ctypes.addressof(host), 0); print(len(cu.stand_in.queue) > 1)
cu.stand_in.queue.clear()"""
    done = stand_in.python(code)
    assert done.stdout == "True\n", str(done)


def test_a_checked_kernel_that_traps_is_named_and_others_leave_no_crumb(stand_in):
    code = """out = cu.malloc(4)
cu.launch("poke", 1, out, 0); print(len(cu.stand_in.queue))
cu.module = cu.get("ModuleLoadData", cu.ptx.replace(b"ret;", b"trap; ret;"))
cu.launch("fill", 1, out, 1)  # culprit
"""
    done = stand_in.python(code + WAIT)
    [launch] = done.summary["fault_launches"]
    assert "# culprit" in launch["host_stack"][0]["source"] and done.stdout == "1\n", str(done)


@pytest.mark.parametrize(
    ("instruction", "may_fault"),
    [
        ("bar.sync 0;", False),
        ("trap;", True),
        ("call f, ();", True),
        ("barrier.cluster.arrive;", True),
        ("mbarrier.inval.shared.b64 [s];", True),
        ("unheard.of;", True),
    ],
)
def test_which_kernels_may_fault(instruction, may_fault):
    text = f""".version 8.0\n.target sm_90\n.address_size 64\n.func f() {{ ret; }}
.visible .entry k() {{ .shared .align 8 .b64 s; {instruction} ret; }}"""
    assert SingleKernel(Program([text], "k.ptx"), "k", Settings()).may_fault == may_fault
