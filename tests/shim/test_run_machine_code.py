"""Kernels without PTX, against stand-ins for the driver and for NVIDIA's Sanitizer library."""

import sys

import pytest
from shim_harness import HERE, compile_c, run_tool

from cucatch.toolchain import patching as toolchain

BARE = """from cucatch.run import client
cu.module, stand_in = cu.without_ptx(), cu.stand_in
"""
# Each sample then seems to use up a minute's budget.
NO_SAMPLES = "stand_in.kernel_milliseconds = 1000\n"
POOL = """
import ctypes
pool, arena = client.register_pool("tensor"), cu.malloc(1 << 16)
ctypes.CDLL(None).cucatch_pool_segment(ctypes.c_uint64(arena), ctypes.c_uint64(1 << 16))
def block(offset, size):
    client.declare_allocation(arena + offset, size, -(-size // 512) * 512, pool)
    return arena + offset
def release(address):
    client.release_allocation(address, pool)
"""
FILL = 'cu.launch("fill", 4, cu.malloc(16), 4); cu.CtxSynchronize()\n'
ALL = ["--machine-code", "all"]


def counts(done):
    rows = ("checked_in_machine_code", "not_sampled", "unchecked", "checked")
    return tuple(done.summary[f"launches_{row}"] for row in rows)


def found(done):
    return [
        (str(v.kind), v.action, v.allocation and v.allocation.size, v.offset)
        for v in done.violations
    ]


def test_an_overrun_is_reported_and_goes_ahead(patching):
    code = f"""{BARE}out = cu.malloc(400)  # made
cu.launch("fill", 128, out, 100 + int(sys.argv[1]))  # launched
print(cu.read(out, 100)[-1], stand_in.device.read(out + 400, 1) == bytes([101]))
"""
    (script := patching.folder / "fill.py").write_text(
        f"import sys, driver_api; cu = driver_api.connect()\n{code}"
    )
    clean, bug = (patching.run(sys.executable, script, extra) for extra in "01")
    assert (clean.status, clean.stdout, counts(clean)) == (0, "100 False\n", (1, 0, 0, 0)), str(
        clean
    )
    assert "0 launches checked with PTX, 1 in machine code, 0 unchecked" in clean.stderr
    assert (bug.status, bug.stdout) == (1, "100 True\n"), str(bug)
    assert found(bug) == [("out-of-bounds", "write", 400, 400)]
    [violation] = bug.violations
    assert (violation.kernel, violation.thread, violation.size) == ("fill", (100, 0, 0), 4)
    assert "# launched" in violation.host_stack[0].source
    assert "# made" in violation.allocation.allocated_at[0].source
    assert f"offset {violation.code_offset:#x} of its machine code" in bug.stderr


# What to do, with `bug` 0 or 1, and the report that the bug gives.
POOLED = {
    "red zone": ('cu.launch("poke", 1, block(0, 400), 99 + bug)', ("out-of-bounds", 400, 400)),
    "spare": ('cu.launch("poke", 1, block(1024, 512), 127 + bug)', ("out-of-bounds", 512, 512)),
    "freed neighbour": (
        'release(block(2560, 512)); cu.launch("poke", 1, block(2048, 512), 127 + bug)',
        ("out-of-bounds", 512, 512),
    ),
    "before": (
        'block(4096, 100); cu.launch("poke", 1, block(4608, 200), -bug)',
        ("out-of-bounds", 200, -4),
    ),
    "freed": (
        'p = block(8192, 300); bug and release(p); cu.launch("poke", 1, p, 2)',
        ("use-after-free", 300, 8),
    ),
    "loaded": (
        'cu.launch("poke_through", 1, cu.table(block(12288, 40)), 9 + bug)',
        ("out-of-bounds", 40, 40),
    ),
    "loaded and freed": (
        'p = block(16384, 44); bug and release(p); cu.launch("poke_through", 1, cu.table(p), 0)',
        ("use-after-free", 44, 0),
    ),
    "far": ('cu.launch("poke", 1, block(20480, 48), 5000 * bug)', ("out-of-bounds", 48, 20000)),
    "reused while it waits": (
        'p = block(24576, 52); cu.launch("poke", 1, p, 12 + bug); release(p); '
        'cu.launch("fill", 1, block(24576, 512), 1)',
        ("out-of-bounds", 52, 52),
    ),
}


@pytest.mark.parametrize("bug", [0, 1])
def test_blocks_of_a_pool_are_judged_as_they_stood_at_the_launch(patching, bug):
    steps = "".join(f"{code}\ncu.CtxSynchronize()\n" for code, _ in POOLED.values())
    done = patching.python(f"{BARE}{POOL}bug = {bug}\n{steps}", flags=ALL)
    expected = [(kind, "write", size, offset) for _, (kind, size, offset) in POOLED.values()]
    assert sorted(found(done)) == sorted(expected * bug), str(done)
    assert not done.summary["unchecked_accesses"] and done.status == bug


def test_unknown_memory_is_counted_and_a_null_pointer_is_reported(patching):
    code = """other = cu.without_ptx()
cu.launch("poke", 1, cu.get("ModuleGetGlobal_v2", 0, other, b"variable"), 0)
cu.launch("poke", 1, 0, 1); cu.status("CtxSynchronize")"""
    done = patching.python(BARE + code)
    assert found(done) == [("wild-pointer", "write", None, None)], str(done)
    assert list(done.summary["unchecked_accesses"].values()) == [1]


def test_accesses_inside_the_variables_of_its_own_module_count_as_checked(patching):
    code = """variable = cu.get("ModuleGetGlobal_v2", 0, cu.module, b"variable")
cu.launch("fill", 8, variable, 8); print(*cu.read(variable, 8))
cu.launch("fill", 32, variable, 11); client.checkpoint()"""
    done = patching.python(BARE + code)
    assert (done.status, done.stdout) == (0, "1 2 3 4 5 6 7 8\n"), str(done)
    assert list(done.summary["unchecked_accesses"].values()) == [3]


def test_a_pool_inside_a_variable_keeps_its_bounds(patching):
    code = """variable = cu.get("ModuleGetGlobal_v2", 0, cu.module, b"variable")
client.declare_allocation(variable, 8, 32); table = cu.table(variable)
for index in (1, 2): cu.launch("poke_through", 1, table, index); cu.CtxSynchronize()"""
    done = patching.python(BARE + code, flags=ALL)
    assert found(done) == [("out-of-bounds", "write", 8, 8)], str(done)


@pytest.mark.parametrize(("kernel", "kinds"), [("serve", []), ("poke_through", ["use-after-free"])])
def test_only_a_kernel_that_polls_can_be_sent_newer_memory(patching, kernel, kinds):
    code = f"""release(block(0, 64)); mailbox = cu.table(arena)
cu.launch("{kernel}", 1, mailbox, 0); block(0, 64); cu.CtxSynchronize()"""
    done = patching.python(BARE + POOL + code)
    assert (done.kinds, bool(done.summary["unchecked_accesses"])) == (kinds, not kinds), str(done)


def test_each_kind_of_launch_is_checked_once_and_the_rest_run_unpatched(patching):
    code = """
def fill(out, threads=4):
    cu.launch("fill", threads, out, 4)
def checked(*arguments):
    before = stand_in.patched_launches
    fill(*arguments); cu.CtxSynchronize()
    return stand_in.patched_launches - before
small, alike, large, freed = map(cu.malloc, (16, 16, 32, 16))
def again(): return [checked(*a) for a in cases]
cases = [[small]] * 9
for step in range(5):
    print(*again())
    cases = [[alike], [large], [large], [small, 8], [small, 8]] if step < 3 else [[freed]]
    if step == 2: client.checkpoint()
    if step == 3: cu.MemFree_v2(freed)
"""
    done = patching.python(BARE + NO_SAMPLES + code)
    first, *rest = done.stdout.splitlines()
    assert first.startswith("1") and first.endswith("0 0 0 0 0 0 0"), str(done)
    assert rest == ["0 1 0 1 0", "0 0 0 0 0", "1 1 0 1 0", "1"]
    assert done.kinds == ["use-after-free"] and sum(counts(done)) == 25
    assert counts(done)[0] == done.stdout.count("1") and "not sampled" in done.stderr


def test_a_kernel_that_polls_is_not_excused_for_its_own_freed_argument(patching):
    code = """import struct
mailbox = block(0, 64); cu.MemcpyHtoD_v2(mailbox, struct.pack("Q", cu.malloc(4)), 8)
cu.CtxSynchronize(); release(mailbox)
cu.launch("serve", 1, mailbox, 0); block(0, 64); cu.CtxSynchronize()"""
    done = patching.python(BARE + POOL + code)
    assert done.kinds == ["use-after-free"], str(done)


@pytest.mark.parametrize("odd", ["variable", "freed"])
def test_one_odd_pointer_does_not_hide_an_arguments_later_sizes(patching, odd):
    code = f"""variable = cu.get("ModuleGetGlobal_v2", 0, cu.module, b"variable")
good, freed = cu.malloc(32), cu.malloc(32); cu.MemFree_v2(freed)
for out in [good] * 4 + [{odd}] + [good] * 3 + [cu.malloc(28)]:
    cu.launch("poke", 1, out, 7); cu.CtxSynchronize()"""
    done = patching.python(BARE + NO_SAMPLES + code)
    assert done.kinds == ["use-after-free"] * (odd == "freed") + ["out-of-bounds"], str(done)


def test_a_launch_that_the_driver_refuses_is_not_the_first(patching):
    code = """out, poke = cu.malloc(4), cu.kernel("poke")
for _ in range(4): cu.launch("fill", 1, out, 1); cu.CtxSynchronize()
for _ in range(2):
    try: cu.launch(poke, 1, out, 1, shared=60 << 10)
    except driver_api.CudaError: cu.FuncSetAttribute(poke, 8, 64 << 10)
cu.CtxSynchronize()"""
    assert patching.python(BARE + NO_SAMPLES + code).kinds == ["out-of-bounds"]


def test_a_launch_that_is_left_out_does_not_wait_for_the_patches_to_go(patching):
    code = """import time
out = cu.malloc(4); cu.launch("serve", 1, cu.table(out), 0)
stand_in.stalled, poke, start = True, cu.kernel("poke"), time.monotonic()
cu.launch(poke, 1, out, 0); print(time.monotonic() - start < 2.5)
stand_in.stalled = False"""
    assert patching.python(BARE + code, flags=["--kernel-name", "serve"]).stdout == "True\n"


def test_launches_that_are_left_out_run_unpatched(patching):
    done = patching.python(f"{BARE}{FILL * 4}print(stand_in.patched_launches)", flags=["-c", "1"])
    assert (done.stdout, counts(done)) == ("1\n", (1, 0, 3, 0)), str(done)


def test_a_suppressed_overrun_does_not_hide_a_use_after_free(patching, tmp_path):
    (rules := tmp_path / "rules").write_text("cucatch-suppressions 1\nout-of-bounds kernel=poke\n")
    code = """release(block(2560, 512)); release(freed := block(8192, 64))
for case in (block(2048, 512), 128), (freed, 0): cu.launch("poke", 1, *case); cu.CtxSynchronize()"""
    done = patching.python(BARE + POOL + code, flags=[*ALL, "--suppressions", rules])
    assert (done.kinds, [*done.summary["suppressed"].values()]) == (["use-after-free"], [1])


def test_stale_pointers_in_unused_fields_make_no_new_kinds(patching):
    code = """out, words = block(0, 16), ctypes.c_uint64 * 2
for size in range(1, 30):
    release(stale := block(1024, size))
    if size > 1: block(1024, size)
    operands = words(out, stale)
    arguments = words(ctypes.addressof(operands))
    cu.LaunchKernel(cu.kernel("poke_field"), 1, 1, 1, 1, 1, 1, 0, 0, arguments, None)
    release(stale)
"""
    done = patching.python(BARE + POOL + NO_SAMPLES + code)
    assert (done.kinds, sum(counts(done))) == ([], 29) and counts(done)[0] <= 2, str(done)


@pytest.mark.parametrize(("field", "kinds"), [(0, ["use-after-free"]), (1, [])])
def test_a_race_needs_a_field_that_the_kernel_is_seen_to_use(patching, field, kinds):
    code = f"""busy, idle, words = cu.stream(), cu.stream(), ctypes.c_uint64 * 2
operands = words(block(0, 16), block(1024, 16))
cu.LaunchKernel(
    cu.kernel("poke_field"), 1, 1, 1, 1, 1, 1, 0, busy, words(ctypes.addressof(operands)), None
)
release(operands[{field}])
cu.MemsetD32Async(block({field} * 1024, 16), 9, 4, idle)
cu.CtxSynchronize()
"""
    done = patching.python(BARE + POOL + NO_SAMPLES + code)
    assert done.kinds == kinds and all(v.reuse for v in done.violations), str(done)


def test_samples_find_a_bug_that_comes_later(patching):
    code = """import time
often, seldom, end = cu.malloc(16), cu.malloc(20), time.monotonic() + 60
for step in range(10 ** 6):
    for _ in range(3): cu.launch("poke", 1, often, 0)
    cu.launch("poke", 1, seldom, 4 + (step > 5)); cu.CtxSynchronize()
    assert time.monotonic() < end
"""
    done = patching.python(BARE + code, flags=["--halt-on-error"])
    assert found(done) == [("out-of-bounds", "write", 20, 20)], str(done)


@pytest.mark.parametrize(("mode", "expected"), [("all", (5, 0, 0, 0)), ("none", (0, 0, 5, 0))])
def test_modes(patching, mode, expected):
    code = 'out = cu.malloc(4)\nfor _ in range(5): cu.launch("poke", 1, out, 0)\n'
    code += "print(bool(stand_in.sanitizer.callback), stand_in.sanitizer.patchings)"
    done = patching.python(BARE + code, flags=["--machine-code", mode])
    assert (counts(done), done.summary["warnings"]) == (expected, []), str(done)
    assert (done.status, done.stdout) == ((0, "True 1\n") if mode == "all" else (2, "False 0\n"))


def test_filters_and_suppressions_apply(patching, tmp_path):
    (rules := tmp_path / "rules").write_text("cucatch-suppressions 1\nout-of-bounds kernel=poke\n")
    code = 'out = cu.malloc(4); cu.launch("poke", 1, out, 1); cu.launch("fill", 2, out, 2)'
    code += "; cu.CtxSynchronize()"
    flags = ["--suppressions", rules, "--kernel-name-exclude", "fill"]
    done = patching.python(BARE + code, flags=flags)
    assert (done.status, counts(done)) == (0, (1, 0, 1, 0)), str(done)
    assert list(done.summary["suppressed"].values()) == [1]


def test_a_busy_device_is_not_waited_for_without_end(patching):
    code = """bare, cu.module = cu.module, cu.get("ModuleLoadData", cu.ptx)
cu.launch("serve", 1, cu.table(cu.malloc(4)), 0)
stand_in.stalled, cu.module = True, bare
cu.launch("poke", 1, cu.malloc(4), 0)
stand_in.stalled = False
"""
    done = patching.python(BARE + code)
    assert (done.status, counts(done)) == (0, (0, 0, 1, 1)), str(done)
    assert "the device stayed busy" in done.stderr and "deadlock" not in done.stderr


def test_a_module_is_not_patched_while_a_graph_uses_it(patching):
    code = """out, stream = cu.malloc(16), cu.stream()
cu.launch("fill", 4, out, 4)
with cu.capture(stream) as graph:
    cu.launch("fill", 4, out, 4, stream=stream)
    cu.launch("poke", 1, out, 0)
made = cu.instantiate(graph.value)
cu.launch("poke", 1, out, 1)
cu.GraphLaunch(made, stream); print(cu.read(out, 4))
cu.GraphExecDestroy(made)
cu.launch("poke", 1, out, 4); cu.CtxSynchronize()
"""
    done = patching.python(BARE + code, flags=ALL)
    assert (done.stdout, done.kinds) == ("[1, 2, 3, 4]\n", ["out-of-bounds"]), str(done)
    assert counts(done) == (2, 0, 3, 0) and "that a graph uses" in done.stderr


@pytest.mark.parametrize(
    "trouble",
    [
        "stand_in.refuses_patched = True",
        'stand_in.failing["sanitizerPatchModule"] = 14',
        'stand_in.failing["sanitizerAddPatches"] = 14',
        "stand_in.sanitizer.enabled = type('Deaf', (set,), {'add': lambda *_: 0})()",
    ],
)
def test_what_cannot_be_patched_runs_as_built_and_is_counted(patching, trouble):
    code = 'out = cu.malloc(8)\nfor _ in "ab": cu.launch("fill", 2, out, 2)\nprint(cu.read(out, 2))'
    done = patching.python(f"{BARE}{trouble}\n{code}")
    assert (done.stdout, counts(done)) == ("[1, 2]\n", (0, 0, 2, 0)), str(done)


def test_a_refused_patch_fails_no_launch_of_any_thread(patching):
    code = """from concurrent.futures import ThreadPoolExecutor
stand_in.refuses_patched, out = True, cu.malloc(8)
def launch(_):
    cu.launch("poke", 1, out, 0)
    cu.launch("fill", 1, out, 1)
for _ in range(10):
    cu.module = cu.without_ptx()
    with ThreadPoolExecutor(4) as threads: list(threads.map(launch, range(4)))
cu.CtxSynchronize()"""
    done = patching.python(BARE + code, flags=["--allow-unchecked"])
    assert (done.status, counts(done)) == (0, (0, 0, 80, 0)), str(done)


def test_a_module_that_is_loaded_again_is_patched_again(patching):
    code = f"{FILL}cu.ModuleUnload(cu.module); cu.module = cu.without_ptx()\n{FILL}"
    done = patching.python(f"{BARE}{code}print(stand_in.patched_launches)")
    assert (done.stdout, counts(done)) == ("2\n", (2, 0, 0, 0)), str(done)


@pytest.fixture(scope="module")
def other_tools(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tools")
    (folder / "tool.c").write_text(
        '#include <dlfcn.h>\nint start(void) { return !dlsym(RTLD_DEFAULT, "cuGetExportTable"); }'
    )
    for name in ("libcupti.so.13", "libsanitizer-collection.so", "libcublas.so.13"):
        compile_c(folder / "tool.c", folder / name, "-shared", "-fPIC", "-ldl")
    return folder


@pytest.mark.parametrize(
    ("library", "first", "checked", "said"),
    [
        ("libcupti.so.13", True, 0, "a profiler has"),
        ("libcupti.so.13", False, 1, "a profiler has started"),
        ("libsanitizer-collection.so", True, 0, "under compute-sanitizer"),
        ("libcublas.so.13", False, 3, None),
    ],
)
def test_another_tool_gets_the_drivers_place(patching, other_tools, library, first, checked, said):
    tool = f"import ctypes; ctypes.CDLL({str(other_tools / library)!r}).start()\n"
    start = f"import driver_api; cu = driver_api.connect()\n{BARE}{FILL}"
    end = f"{FILL}{FILL}print(bool(stand_in.sanitizer.callback))"
    done = patching.run(sys.executable, "-c", (tool + start if first else start + tool) + end)
    assert (done.stdout, counts(done)) == (f"{not said}\n", (checked, 0, 3 - checked, 0)), str(done)
    assert [said in warning for warning in done.summary["warnings"]] == [True] * bool(said)


def test_a_profiler_that_cannot_be_let_in_is_told_at_once(patching, other_tools):
    code = f"""{FILL}stand_in.failing["SanitizerDetach"] = 1
import ctypes; ctypes.CDLL({str(other_tools / "libcupti.so.13")!r}).start()"""
    [warning] = patching.python(BARE + code).summary["warnings"]
    assert "--machine-code none" in warning


@pytest.mark.parametrize("needed", [False, True])
def test_a_library_that_does_not_work_is_mentioned_once_if_it_is_needed(patching, needed):
    done = patching.python(BARE * needed + FILL * 2, CUCATCH_SANITIZER_LIBRARY=__file__)
    assert counts(done) == ((0, 0, 2, 0) if needed else (0, 0, 0, 2)), str(done)
    assert done.stderr.count("kernels without PTX go unchecked") == needed


def test_the_library_is_found_in_a_wheel_or_a_toolkit(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    monkeypatch.setattr(toolchain, "tool_folders", lambda: [tmp_path / "cuda/bin"])
    (tmp_path / "cuda/bin").mkdir(parents=True)
    assert toolchain.find_library() is None
    for folder in ("cuda/compute-sanitizer", "nvidia/cu13/lib", "nvidia/cu13/compute-sanitizer"):
        (tmp_path / folder).mkdir(parents=True)
        (library := tmp_path / folder / "libsanitizer-public.so").touch()
        assert toolchain.find_library() == library


def test_a_missing_library_that_was_named_is_bad_input(patching):
    done = patching.run("true", CUCATCH_SANITIZER_LIBRARY="/no/such")
    assert done.status == 2 and "CUCATCH_SANITIZER_LIBRARY is /no/such" in done.stderr


MAP_USER = """.version 8.0
.target sm_90
.address_size 64
.visible .entry use(.param .align 64 .b8 map[128]) {{
.reg .b64 at; .shared .align 128 .b8 box[128];
mov.b64 at, map; cvta.param.u64 at, at;
{}
ret; }}
"""
TILE_COPY = "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [at, {0, 0}], [box];"
WITH_MAP = """import ctypes
stand_in.disguise = {ptx!r}
image = open({cubin!r}, "rb").read()
function = cu.get("ModuleGetFunction", cu.get("ModuleLoadData", image), b"use")
stand_in.objects[function].attributes |= {{5: 90, 6: 90}}
def launch(base, rows):
    wide, narrow, made = ctypes.c_uint64 * 2, ctypes.c_uint32 * 2, ctypes.create_string_buffer(128)
    cu.TensorMapEncodeTiled(made, 7, 2, base, wide(16, rows), wide(64), narrow(16, 2), narrow(1, 1))
    cu.LaunchKernel(function, 1, 1, 1, 1, 1, 1, 128, 0, wide(ctypes.addressof(made)), None)
data, freed = cu.malloc(512), cu.malloc(256)
cu.MemFree_v2(freed)
launch(data, 8); launch(data + 64, 7); launch(data, 1 << 30)
launch(data + 64, 8)
launch(freed, 4)
launch(0, 8)  # as if the map were in memory
"""


@pytest.mark.parametrize(
    ("copy", "flags", "expected", "unclear"),
    [
        (
            TILE_COPY,
            0,
            [("out-of-bounds", "access", 512, 64), ("use-after-free", "access", 256, 0)],
            [2],
        ),
        ("", 0, [], []),  # what looks like a map is left over from another call
        (TILE_COPY, 1, [], [6]),  # the driver has another layout
    ],
    ids=["copies", "does not copy", "other layout"],
)
def test_tensor_maps_among_the_arguments_must_fit(
    patching, tmp_path, copy, flags, expected, unclear
):
    (tmp_path / "use.ptx").write_text(MAP_USER.format(copy))
    run_tool(
        "ptxas", "-arch=sm_90", tmp_path / "use.ptx", "-o", cubin := str(tmp_path / "use.cubin")
    )
    code = WITH_MAP.format(ptx=MAP_USER.format(""), cubin=cubin)
    done = patching.python(f"{BARE}stand_in.map_flags = {flags}\n{code}")
    assert found(done) == expected and counts(done)[2] == 0, str(done)
    assert list(done.summary["unchecked_sites"].values()) == unclear


def test_a_twin_does_not_rely_on_a_layout_that_the_driver_does_not_have(stand_in):
    code = f"""import ctypes
cu.stand_in.map_flags = int(os.environ["FLAGS"])
cu.module = cu.get("ModuleLoadData", {MAP_USER.format(TILE_COPY).encode()!r})
function, data = cu.kernel("use"), cu.malloc(100)
made, wide, narrow = ctypes.create_string_buffer(128), ctypes.c_uint64 * 2, ctypes.c_uint32 * 2
cu.TensorMapEncodeTiled(made, 7, 2, data, wide(16, 2), wide(64), narrow(16, 2), narrow(1, 1))
made[8] = made[8][0] & ~1
cu.LaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, wide(ctypes.addressof(made)), None)
cu.CtxSynchronize()
"""
    known, other = (stand_in.python(code, FLAGS=flags) for flags in "01")
    assert (known.kinds, counts(known)) == (["out-of-bounds"], (0, 0, 0, 1)), str(known)
    assert (other.kinds, counts(other)) == ([], (0, 0, 1, 0)) and "unknown way" in other.stderr


def test_line_tables_give_the_report_a_line(patching, tmp_path):
    cubin = tmp_path / "lines.cubin"
    run_tool("nvcc", "-arch=sm_75", "-cubin", "-lineinfo", HERE / "kernels.cu", "-o", cubin)
    cubin.write_bytes(cubin.read_bytes().replace(b".nv_debug_ptx_txt", b".nv_debug_xxx_xxx"))
    code = f"""cu.module = cu.disguised(open({str(cubin)!r}, "rb").read())
cu.launch("poke", 1, cu.malloc(4), 1)"""
    done = patching.python(code + "; cu.CtxSynchronize()")
    assert ["void poke(" in violation.source for violation in done.violations] == [True], str(done)
