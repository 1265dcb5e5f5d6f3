"""`cucatch run` itself: flags, exit statuses, signals, children, crashes and the summary."""

import json
import os
import signal
import subprocess
import sys

import pytest
from shim_harness import SECONDS

from cucatch.cli.main import main
from cucatch.run.supervisor.config import Config, KernelFilter

OVERFLOW = 'cu.launch("fill", 128, cu.malloc(400), 103)\n'


def test_input_output_and_status_are_the_programs(stand_in):
    done = stand_in.run("sh", "-c", "cat; exit 5", stdin="text")
    assert (done.status, done.stdout) == (5, "text")
    assert "NO KERNEL WAS CHECKED" in done.stderr


def test_clean_native_program(stand_in, native):
    done = stand_in.run(native, "symbols", "threads", "fork", "say", flags=["--leak-check"])
    assert (done.status, done.stdout, done.violations) == (0, "said\n", []), str(done)
    assert (done.summary["processes"], done.summary["leaks"]) == (1, [])


def test_native_stacks_have_files_and_lines(either_driver, native):
    done = either_driver.run(native, "free-twice", "free-twice")
    assert (done.status, done.kinds) == (1, ["double-free"]), str(done)
    (violation,) = done.violations
    assert violation.count == 2
    assert [frame.function for frame in violation.host_stack] == ["free_twice", "main"]
    assert violation.host_stack[0].line == violation.allocation.freed_at[0].line + 1
    assert "cuMemAlloc_v2(&address, size)" in violation.allocation.allocated_at[0].source


def test_children_end_in_one_summary(stand_in, native):
    script = '"$0" free-twice & "$0" free-twice fill; wait; exit 0'
    done = stand_in.run("sh", "-c", script, native, flags=["--error-exitcode", "9"])
    assert (done.status, sorted(done.kinds)) == (9, ["double-free", "out-of-bounds"]), str(done)
    assert done.summary["processes"] == 2 and done.stderr.count("double-free:") == 1


def test_more_processes_than_the_limit_on_open_files(stand_in, native):
    script = 'ulimit -Sn; for i in $(seq 24); do "$0" free-twice linger & done; wait'
    command = stand_in.command("--", "sh", "-c", script, native)
    done = subprocess.run(
        ["sh", "-c", 'ulimit -Sn 32; exec "$@"', "sh", *command],
        env=stand_in.environment,
        capture_output=True,
        text=True,
        timeout=SECONDS,
    )
    assert (done.returncode, done.stdout) == (1, "32\n"), done.stderr
    assert "24 processes" in done.stderr and "could not be read" not in done.stderr


def test_programs_own_failure_wins_and_print_limit(stand_in, native, tmp_path):
    flags = ["--print-limit", "1", "--log-file", tmp_path / "%q{RANK}%q{NO_SUCH_VARIABLE}-%p.log"]
    done = stand_in.run(native, "free-twice", "fill", "fail", flags=flags, RANK="3")
    (log,) = tmp_path.glob("3-[0-9]*.log")
    assert (done.status, done.stderr, len(done.violations)) == (7, "", 2)
    text = log.read_text()
    assert "double-free:" in text and "out-of-bounds:" not in text and "2 violations" in text


def test_reports_go_to_standard_error_when_the_log_cannot_take_them(stand_in, native):
    done = stand_in.run(native, "fill", flags=["--log-file", "/dev/full"])
    assert (done.status, done.kinds) == (1, ["out-of-bounds"]), str(done)
    assert "cannot write /dev/full" in done.stderr and "out-of-bounds: write" in done.stderr


def test_standard_error_may_be_closed(stand_in, native):
    command = ["sh", "-c", '"$@" 2>&-', "sh", *stand_in.command(native, "clean")]
    assert subprocess.run(command, env=stand_in.environment, timeout=SECONDS).returncode == 0


@pytest.mark.parametrize("ending", ["clean", "reset"])
def test_leaks(stand_in, native, ending):
    done = stand_in.run(native, "clean", "leak", "leak", ending, flags=["--leak-check", "full"])
    (leak,) = done.summary["leaks"]
    assert (done.status, leak["bytes"], leak["allocations"]) == (1, 600, 2), str(done)
    assert "leak: 600 bytes in 2 allocations" in done.stderr and "native.c" in done.stderr


def test_nothing_is_written_to_a_descriptor_that_the_program_took(stand_in, native):
    done = stand_in.run(native, "clean", "descriptors", "free-twice", "say")
    assert done.stdout == "said\n" and done.summary["program_status"] == 0, str(done)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signals_reach_the_program_and_the_summary_follows(stand_in, native, number):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        stand_in.command(native, "fill", "say", "wait"),
        env=stand_in.environment,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
        **pipes,
    ) as process:
        assert process.stdout.readline() == "said\n"
        process.send_signal(number)
        _, errors = process.communicate(timeout=SECONDS)
    assert process.returncode == 128 + number
    assert "1 violation" in errors and "Traceback" not in errors


def test_report_comes_by_the_next_synchronisation(either_driver):
    done = either_driver.python(OVERFLOW + 'cu.CtxSynchronize(); os.write(2, b"AFTER"); os.abort()')
    assert (done.status, done.kinds) == (128 + signal.SIGABRT, ["out-of-bounds"]), str(done)
    assert done.stderr.index("out-of-bounds:") < done.stderr.index("AFTER")
    assert (done.violations[0].count, done.summary["launches_checked"]) == (3, 1)


@pytest.mark.parametrize("refuses", ["", "1"])
def test_report_survives_a_kill_without_synchronising(either_driver, backend, refuses):
    if refuses and backend == "gpu":
        pytest.skip("only the stand-in can be told to refuse")
    finish = "cu.is_real or cu.stand_in.cuCtxSynchronize()\nimport time; time.sleep(0.3)\n"
    code = OVERFLOW + finish + "os.kill(os.getpid(), 9)"
    done = either_driver.python(code, STAND_IN_REFUSES_FILES=refuses, CUCATCH_TRACE="1")
    assert (done.status, done.kinds) == (137, ["out-of-bounds"]), str(done)
    assert done.violations[0].host_stack[0].source == OVERFLOW.strip()
    assert backend == "gpu" or ("a thread copies the log" in done.stderr) == bool(refuses)


@pytest.mark.gpu
def test_kernel_still_queued_at_exit(runner_for):
    done = runner_for("gpu").python(OVERFLOW, CUCATCH_TRACE="1")
    assert (done.status, [v.count for v in done.violations]) == (1, [3]), str(done)


def test_fault_through_a_loaded_pointer_is_explained(either_driver):
    code = 'cu.launch("fill_through", 1, cu.table(0x123456789000), 1); cu.status("CtxSynchronize")'
    done = either_driver.python(code, CUCATCH_TRACE="1")
    assert done.kinds == ["wild-pointer"] and "faulted" in done.violations[0].note, str(done)


@pytest.mark.parametrize(
    ("text", "picked"),
    [
        ("kns=fir,kns=sec", ["first", "second"]),
        ("first,second", ["first", "second"]),
        ("kernel_name=_Z5firstPi,kernel_substring=pair", ["first", "pair"]),
        ("kne=first,regex=^s.{1,5}$", ["first", "second"]),
        ("regex=^.{4,5}$", ["first"]),
        ("pair<int, 2>,first", ["first", "pair"]),
        ("void pair<int, 2>(int*, int)", ["pair"]),
        ("kns=int, 2>", ["pair"]),
        ("kns=third,kne=firs", []),
    ],
)
def test_commas_in_a_filter_mean_any(text, picked):
    kernels = {"first": "_Z5firstPi", "second": "_Z6secondPi", "pair": "_Z4pairIiLi2EEvPT_i"}
    filters = [KernelFilter.parse(text)]
    assert [k for k, name in kernels.items() if Config(included=filters).selects(name)] == picked
    assert [k for k, n in kernels.items() if not Config(excluded=filters).selects(n)] == picked


@pytest.mark.parametrize("shown", ["work::main::axpy", "work::main::axpy(int)"])
def test_a_filter_takes_a_numba_kernels_name_as_reports_show_it(shown):
    mangled = "_ZN4work4main12_3clocals_3e4axpyB2v1B4cw51Ei"
    names = KernelFilter.parse(shown)
    assert names.matches(mangled) and not names.matches(mangled.replace("axpy", "scal"))


def test_filters_and_reasons_for_unchecked_launches(stand_in):
    code = """
address = cu.malloc(4)
cu.launch("poke", 1, address, 1)
for count in (2, 3, 1):
    cu.launch("fill", 32, address, count)
cu.stand_in.refused_suffix = b"__cucatch"
cu.launch("fill_through", 1, cu.table(address), 1)
for cu.module in (cu.without_ptx(), cu.disguised(cu.ptx.replace(b"ret;", b"bra \\x1b[2J;"))):
    cu.launch("fill", 1, address, 1)
cu.launch("fill", 1, address, 1)
cu.CtxSynchronize()
"""
    flags = ["--kernel-name=kns=fil", "--kernel-name=poke", "--kernel-name-exclude=regex=^p"]
    flags += ["--launch-skip", "1", "--launch-count", "5", "--machine-code", "none"]
    done = stand_in.python(code, flags=flags)
    assert [violation.count for violation in done.violations] == [2], str(done)
    groups = {g["reason"].split(" ")[1]: g["kernels"] for g in done.summary["unchecked_launches"]}
    assert groups == {
        "out": {"fill": 2, "poke": 1},
        "driver": {"fill_through": 1},
        "module": {"fill": 1},
        "cannot": {"fill": 1},
    }
    assert done.summary["launches_checked"] == 2 and "\x1b" not in done.stderr
    assert "\\x1b" in done.stderr


@pytest.mark.parametrize(("flags", "proved"), [([], 2), (["--no-prove"], 0)])
def test_summary_counts_proved_launches(either_driver, flags, proved):
    code = 'p = cu.malloc(400)\nfor i in (0, 99, 100): cu.launch("poke", 1, p, i)\ncu.read(p, 1)'
    done = either_driver.python(code, flags=flags)
    assert (done.kinds, done.summary["launches_checked"]) == (["out-of-bounds"], 3), str(done)
    assert done.summary["launches_proved"] == proved


def test_python_stack_is_read_while_another_thread_holds_the_gil(stand_in, tmp_path):
    script = tmp_path / "prögram 程序.py"
    script.write_text(
        "import ctypes, threading\n"
        'cuda, address = ctypes.CDLL("libcuda.so.1"), ctypes.c_uint64()\n'
        "def spin():\n"
        "    while True: pass\n"
        "def función():\n"
        "    cuda.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(8))\n"
        "    yield sorted([1, 2], key=lambda _: cuda.cuMemFree_v2(address))\n"
        "threading.Thread(target=spin, daemon=True).start()\n"
        "list(función())\n",
        encoding="utf-8",
    )
    done = stand_in.run(os.environ.get("CUCATCH_TEST_PYTHON", sys.executable), script)
    assert done.kinds == ["double-free"], str(done)
    stack = [(frame.file, frame.line, frame.function) for frame in done.violations[0].host_stack]
    places = [(7, "función.<locals>.<lambda>"), (7, "función"), (9, "")]
    assert stack == [(str(script), *place) for place in places]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give a program to run"),
        (["--launch-skip", "-1", "true"], "not a whole number"),
        (["--error-exitcode", "256", "true"], "between 0 and 255"),
        (["--kernel-name", "regex=(", "true"], "not a regular expression"),
        (["--kernel-name", "regex=a{99999999999}", "true"], "not a regular expression"),
        (["--kernel-name", "name=k", "true"], "is not kne=NAME"),
        (["--kernel-name", "kns=a,name=k", "true"], "'name=k' is not kne=NAME"),
        (["--kernel-name", "a,,b", "true"], "is not kne=NAME"),
        (["--json", "%q{NO_SUCH_VARIABLE}", "true"], "stands for an empty name"),
        (["--json", "/no/such/folder/a.json", "true"], "cannot write it"),
        (["--log-file", "/no/such/folder/a.log", "true"], "cannot write it"),
        (["--suppressions", "/no/such/file", "true"], "cannot read it"),
    ],
)
def test_bad_use(capsys, arguments, message):
    assert main(["run", *arguments]) == 2
    assert message in capsys.readouterr().err


def test_missing_program(stand_in, tmp_path):
    (log := tmp_path / "old.log").write_text("old")
    done = stand_in.run("no-such-program", flags=["--log-file", log])
    assert done.status == 2 and "cannot run no-such-program" in done.stderr
    assert log.read_text() == "old"


@pytest.mark.parametrize("flag", ["--suppressions", "--json"])
def test_the_log_does_not_overwrite_another_flags_file(capsys, tmp_path, flag):
    (path := tmp_path / "file").write_text("cucatch-suppressions 1\n")
    assert main(["run", flag, str(path), "--log-file", str(path), "true"]) == 2
    assert "another flag names the same file" in capsys.readouterr().err
    assert path.read_text() == "cucatch-suppressions 1\n"


def test_a_report_follows_the_output_in_a_file_that_they_share(stand_in, tmp_path):
    command = stand_in.command("--json", "/dev/stdout", "--", "echo", "mine")
    with open(tmp_path / "both", "w") as both:
        subprocess.run(command, env=stand_in.environment, stdout=both, check=True)
    output, report = (tmp_path / "both").read_text().split("\n", 1)
    assert output == "mine" and json.loads(report)["summary"]["program_status"] == 0
