"""A kernel's plan and twins are made when it first needs them, from the program's own image."""

import contextlib
import os
import random

import pytest
from shim_harness import ROOT, run_tool

from cucatch.run.compiling.jobs import Job, Module, Step
from cucatch.run.compiling.workers import Workers
from cucatch.settings import Settings

# No proof covers a loaded pointer, so this always needs a twin.
THROUGH = 'cu.launch("poke_through", 1, table, {})\n'
TABLE = "block = cu.malloc(16); table = cu.table(block)\n"
LOADED = """
def loaded(): return [cu.stand_in.objects[m][0] for m in sorted(cu.stand_in.modules)]
"""


@pytest.fixture
def cold(stand_in, tmp_path):
    """Its cache is empty, but for the shim."""
    shared = stand_in.environment["CUCATCH_CACHE_DIR"]
    stand_in.run("true")
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / "shim").symlink_to(f"{shared}/shim")
    stand_in.environment["CUCATCH_CACHE_DIR"] = str(tmp_path / "cache")
    stand_in.cached = lambda: list(tmp_path.glob("cache/ptx/*/*"))
    return stand_in


def unchecked(done):
    return {group["reason"]: group["launches"] for group in done.summary["unchecked_launches"]}


def test_only_the_twin_that_runs_is_made_and_the_original_is_untouched(cold):
    code = f"""{LOADED}{TABLE}
import re
cu.launch("poke", 1, block, 3)
assert loaded() == [cu.ptx.decode()]
for _ in range(2): {THROUGH.format(3)}
original, twin = loaded()
assert original == cu.ptx.decode()
print(*re.findall(r"\\.entry (\\w+)", twin), cu.read(block, 4)[3])
"""
    done = cold.python(code)
    assert (done.status, done.stdout) == (0, "poke_through__cucatch_partial 7\n"), str(done)
    assert len(cold.cached()) == 3  # two plans and a twin
    made = {path: path.stat().st_ino for path in cold.cached()}
    assert cold.python(code).stdout == done.stdout
    assert {path: path.stat().st_ino for path in cold.cached()} == made


def test_a_damaged_cache_is_made_again(cold):
    code = TABLE + THROUGH.format(4) + "cu.CtxSynchronize()"
    assert cold.python(code).kinds == ["out-of-bounds"]
    for path in cold.cached():
        path.write_bytes(path.read_bytes()[:-9])
    done = cold.python(code)
    assert (done.kinds, unchecked(done)) == (["out-of-bounds"], {}), str(done)


def test_threads_that_need_one_twin_share_it(stand_in):
    code = f"""{LOADED}{TABLE}
from concurrent.futures import ThreadPoolExecutor
kernel = cu.kernel("poke_through")
with ThreadPoolExecutor(6) as pool:
    list(pool.map(lambda at: cu.launch(kernel, 1, table, at), range(6)))
print(len(loaded()), *cu.read(block, 4))
"""
    done = stand_in.python(code)
    assert (done.stdout, done.summary["launches_checked"]) == ("2 7 7 7 7\n", 6), str(done)
    assert [violation.count for violation in done.violations] == [2]


STATE = """
__device__ int total, slots[4];
__constant__ int weights[4] = {1, 2, 3, 4};
extern "C" __global__ void add(long long *at) { slots[*at] = total += weights[*at & 3]; }
"""


@pytest.mark.parametrize("bug", [False, True])
def test_a_twin_shares_the_variables_of_its_module(either_driver, tmp_path, bug):
    (tmp_path / "state.cu").write_text(STATE)
    run_tool("nvcc", "-arch=sm_75", "-fatbin", tmp_path / "state.cu", "-o", tmp_path / "state")
    code = f"""
from ctypes import byref, c_uint64
def variable(name):
    found = c_uint64()
    cu.ModuleGetGlobal_v2(byref(found), None, cu.module, name)
    return found.value
for start in (100, 200):  # two loads of one image have variables of their own
    cu.module = cu.get("ModuleLoad", {bytes(tmp_path / "state")!r})
    cu.MemsetD32_v2(variable(b"total"), start, 1)
    cu.launch("add", 1, cu.table(1))
    cu.MemsetD32_v2(variable(b"weights"), 10, 4)
    cu.launch("add", 1, cu.table({3 + bug}))
    print(*cu.read(variable(b"total"), 1), *cu.read(variable(b"slots"), 4))
"""
    done = either_driver.python(code)
    last = (112, 212) if not bug else (0, 0)
    assert done.stdout == f"112 0 102 0 {last[0]}\n212 0 202 0 {last[1]}\n", str(done)
    assert (done.kinds, done.summary["launches_checked"]) == (["out-of-bounds"] * bug, 4)
    assert ("-lineinfo gives source lines" in done.stderr) == bug


IN_A_NAMESPACE = """
namespace own { __device__ int pair[2]; }
__device__ int *where[] = {own::pair};
extern "C" __global__ void put(long long which, long long at) { where[which][at] = 1; }
"""


@pytest.mark.parametrize("at", [1, 2])
def test_a_small_variable_in_a_namespace_has_bounds(stand_in, tmp_path, at):
    (tmp_path / "put.cu").write_text(IN_A_NAMESPACE)
    run_tool("nvcc", "-arch=sm_75", "-ptx", tmp_path / "put.cu", "-o", tmp_path / "put.ptx")
    load = f'cu.module = cu.get("ModuleLoad", {bytes(tmp_path / "put.ptx")!r})\n'
    done = stand_in.python(load + f'cu.launch("put", 1, 0, {at}); cu.CtxSynchronize()')
    assert done.kinds == ["out-of-bounds"] * (at == 2), str(done)
    assert not done.summary["unchecked_accesses"]


def test_no_twin_is_loaded_while_the_device_waits(stand_in):
    code = f"""{TABLE}
cu.launch("serve", 1, table, 0)
cu.stand_in.stalled = True
for _ in range(3): {THROUGH.format(1)}
cu.stand_in.stalled = False
{THROUGH.format(4)}
print(*cu.read(block, 2))
"""
    done = stand_in.python(code)
    assert (done.stdout, done.kinds) == ("7 7\n", ["out-of-bounds"]), str(done)
    assert [(text[:22], n) for text, n in unchecked(done).items()] == [
        ("the device stayed busy", 3)
    ]


@pytest.mark.parametrize(
    ("queued", "waits"),
    [("pass", True), ("cu.LaunchHostFunc(0, driver_api.ctypes.CDLL(None).getpid, 0)", False)],
)
def test_work_that_must_end_is_waited_for_longer(stand_in, queued, waits):
    code = f"""{TABLE}
import threading
cu.launch("fill", 1, block, 1); {queued}
cu.stand_in.stalled = True
asked = threading.Event()
def finish():
    while not any(cu.stand_in.events.values()): asked.wait(0.01)
    asked.wait(4)
    cu.stand_in.stalled = False
threading.Thread(target=finish).start()
{THROUGH.format(3)}
asked.set(); cu.stand_in.stalled = False
"""
    done = stand_in.python(code)
    assert (done.status, len(unchecked(done))) == (0, not waits), str(done)


@pytest.mark.parametrize("at", [3, 4])
def test_a_first_launch_in_a_capture(either_driver, at):
    code = f"""{TABLE}
stream = cu.stream()
cu.launch("fill", 1, block, 1, stream=stream)
with cu.capture(stream) as graph:
    cu.launch("poke_through", 1, table, {at}, stream=stream)
cu.GraphLaunch(cu.instantiate(graph), stream)
print(cu.read(block, 4)[3] == 7)
"""
    done = either_driver.python(code)
    assert (done.kinds, unchecked(done)) == (["out-of-bounds"] * (at == 4), {}), str(done)
    assert at == 4 or done.stdout == "True\n"


def test_twins_go_with_their_module(stand_in):
    code = f"""{LOADED}{TABLE}
for _ in range(3):
    {THROUGH.format(3)}
    cu.ModuleUnload(cu.module)
    cu.module = cu.get("ModuleLoadData", cu.ptx)
print(len(loaded()))
"""
    done = stand_in.python(code)
    assert (done.stdout, done.summary["launches_checked"]) == ("1\n", 3), str(done)


def test_a_twin_that_the_driver_will_not_load(stand_in):
    refuse = 'cu.stand_in.failing["cuModuleLoadDataEx"] = 218\n'
    done = stand_in.python(TABLE + refuse + THROUGH.format(3) * 2 + "print(cu.read(block, 4)[3])")
    assert (done.stdout, list(unchecked(done).values())) == ("7\n", [2]), str(done)
    assert done.stderr.count("runs unchecked: the driver would not load its twin") == 1


@pytest.mark.parametrize(
    ("variable", "limit", "said"),
    [
        ("CUCATCH_COMPILE_SECONDS", "1", "took over 1 s"),
        ("CUCATCH_COMPILE_MEGABYTES", "20", "took over 20 MB"),
    ],
)
def test_a_kernel_that_costs_too_much_runs_as_it_would(cold, variable, limit, said):
    code = f"""{TABLE}
more = b"ld.global.u64 %rd1, [%rd1]; " * 100_000
cu.module = cu.disguised(cu.ptx.replace(b"ret;", more + b"ret;"))
for _ in range(2): {THROUGH.format(3)}
print(cu.read(block, 4)[3])
"""
    done = cold.python(code, **{variable: limit})
    assert (done.status, done.stdout, list(unchecked(done).values())) == (0, "7\n", [2]), str(done)
    assert done.stderr.count(f"poke_through runs unchecked: compiling it {said}") == 1, str(done)
    assert not cold.cached()


def test_a_full_temporary_folder_is_told_of_once(stand_in):
    code = f"""{TABLE}
import resource
resource.prlimit(os.getppid(), resource.RLIMIT_FSIZE, (1 << 16, resource.RLIM_INFINITY))
cu.module = cu.get("ModuleLoadData", cu.ptx + b" " * (1 << 16))
for _ in range(2): {THROUGH.format(3)}
print(cu.read(block, 4)[3])
"""
    done = stand_in.python(code)
    assert (done.status, done.stdout, list(unchecked(done).values())) == (0, "7\n", [2]), str(done)
    assert done.stderr.count("runs unchecked: its module could not be saved") == 1, str(done)


def test_workers_outlast_their_working_directory_and_each_other(tmp_path, monkeypatch):
    (tmp_path / "gone").mkdir()
    monkeypatch.chdir(tmp_path / "gone")
    (tmp_path / "gone").rmdir()
    (tmp_path / "image").write_bytes(b"")
    module = Module(tmp_path / "image", 75, 75, 75, (), tmp_path)
    with contextlib.closing(Workers(os.environ, tmp_path)) as workers:
        for _ in range(2):
            result = workers.run(Job(Step.PLAN, module, "k", b"", Settings()))
            assert b"damaged" in result.answer and not result.problem
            (worker,) = workers._all
            worker.process.kill()
            worker.process.wait()


def test_a_handle_that_is_used_again_during_an_unload(stand_in):
    code = f"""{TABLE}
{THROUGH.format(0)}
unload, module = cu.stand_in.cuModuleUnload, cu.module
def as_another_thread_would(handle):
    cu.stand_in.cuModuleUnload = unload
    unload(handle)
    handles, cu.stand_in.handles = cu.stand_in.handles, iter([module])
    cu.module = cu.get("ModuleLoadData", cu.ptx.replace(b", 7;", b", 8;"))
    cu.stand_in.handles = handles
    {THROUGH.format(1)}
cu.stand_in.cuModuleUnload = (lambda _, handle: as_another_thread_would(handle)).__get__(cu)
cu.ModuleUnload(module)
{THROUGH.format(2)}
print(*cu.read(block, 3))
"""
    done = stand_in.python(code)
    assert (done.stdout, done.summary["launches_checked"]) == ("7 8 8\n", 3), str(done)


def test_a_bad_limit_is_refused(stand_in):
    done = stand_in.run("echo", "ran", CUCATCH_COMPILE_SECONDS="soon")
    assert (done.status, done.stdout) == (2, "") and "must be a whole number" in done.stderr


def test_damaged_images_harm_nobody(stand_in, shim_kernels, tmp_path):
    whole = tmp_path / "whole"
    run_tool("nvcc", "-arch=sm_75", "-fatbin", shim_kernels / "kernels.ptx", "-o", whole)
    rounds, chance = 24, random.Random(13)
    for index in range(rounds):
        data = bytearray(whole.read_bytes())
        for _ in range(3):
            data[chance.randrange(4, 120 if index % 2 else len(data))] = chance.randrange(256)
        (tmp_path / str(index)).write_bytes(data)
    code = f"""{TABLE}
for index in range({rounds}):
    cu.module = cu.disguised(open(f"{tmp_path}/{{index}}", "rb").read())
    cu.launch("fill", 4, block, 4)
    assert cu.read(block, 4) == [1, 2, 3, 4]
"""
    done = stand_in.python(code)
    assert done.status == 0 and "internal error" not in done.stderr, str(done)
    assert done.summary["launches_checked"] + done.summary["launches_unchecked"] == rounds
    assert any("damaged" in reason for reason in unchecked(done)), str(done)


@pytest.mark.parametrize("at", [3, 4])
def test_released_checked_ptx_is_checked_from_its_originals(stand_in, at):
    path = bytes(ROOT / "tests/formats/stored/checked.ptx")
    code = f"""{TABLE}
cu.module = cu.get("ModuleLoad", {path!r})
cu.launch("follow", 1, table, {at})
print(cu.read(block, 4)[3])
"""
    done = stand_in.python(code)
    assert (done.stdout == "7\n", done.kinds) == (at == 3, ["out-of-bounds"] * (at - 3)), str(done)
