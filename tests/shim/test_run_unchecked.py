"""A run that could not have found a bug says why, and does not pass."""

import ctypes.util
import os
import shutil
import subprocess
import sys

import pytest
from shim_harness import SECONDS, compile_c

from cucatch.run.supervisor.sightings import why_no_launch

LAUNCH = 'cu.launch("fill", 1, cu.malloc(4), 1); cu.CtxSynchronize()\n'
FAILING_DRIVER = """
int cuInit(unsigned flags) { return 100; }
int cuDriverGetVersion(int *version) { return *version = 11080, 0; }
int cuGetErrorName(int error, const char **name) { return *name = "CUDA_ERROR_NO_DEVICE", 0; }
"""


@pytest.fixture
def strict(stand_in):
    stand_in.allow_unchecked = False
    return stand_in


def reason(done):
    assert done.status == 2 and "no violations" not in done.stderr, str(done)
    assert f"NO KERNEL WAS CHECKED: {done.summary['nothing_checked']}\n" in done.stderr
    assert done.summary["advice"] and "\ncucatch:     advice: " in done.stderr
    return done.summary["nothing_checked"]


def test_one_checked_launch_is_enough(strict):
    done = strict.python(LAUNCH * 2, flags=["--launch-skip", "1"])
    assert (done.status, done.summary["nothing_checked"]) == (0, None), str(done)
    assert "cucatch: no violations\n" in done.stderr


@pytest.mark.parametrize(
    ("flags", "steps", "status"),
    [
        ([], ["clean"], 2),
        (["--error-exitcode", "0"], ["fill"], 2),
        (["--error-exitcode", "9"], ["fill"], 9),
        ([], ["fail"], 7),
        (["--allow-unchecked"], ["clean"], 0),
    ],
)
def test_exit_status(strict, native, flags, steps, status):
    done = strict.run(native, "clean", *steps, flags=flags)
    assert done.status == status and "no violations" not in done.stderr, str(done)
    assert done.summary["nothing_checked"] == "the program used CUDA, but launched no kernel"


def test_the_flags_that_left_every_launch_out_are_named(strict):
    flags = ["--kernel-name=fill,poke", "--kernel-name-exclude=poke", "--launch-skip=5"]
    assert reason(strict.python(LAUNCH, flags=flags)) == "--launch-skip 5 left out 1 launch"
    flags = ["--kernel-name=fil", "--launch-skip=5"]
    assert reason(strict.python(LAUNCH, flags=flags)) == "--kernel-name left out 1 launch"


def test_machine_code_without_ptx(strict):
    done = strict.python("cu.module = cu.without_ptx()\n" + LAUNCH, flags=["--machine-code=none"])
    assert "has no PTX" in reason(done) and "-lineinfo" in done.summary["advice"][reason(done)]
    assert done.stderr.count("    advice: if the code is yours, build it with -lineinfo") == 1


def test_program_that_does_not_use_cuda(strict):
    assert reason(strict.run("sh", "-c", "env true")) == "the program did not use CUDA"


@pytest.mark.skipif(bool(ctypes.util.find_library("cuda")), reason="a driver is installed")
def test_no_driver(strict):
    assert reason(strict.run("true", LD_LIBRARY_PATH="")) == "no NVIDIA driver is installed"


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("cuInit(0)", "found no usable GPU (CUDA_ERROR_NO_DEVICE)"),
        ("cuDriverGetVersion(byref(c_int()))", "driver for CUDA 11.8 and did not start it"),
    ],
)
def test_driver_that_cannot_be_used(strict, tmp_path, call, expected):
    (tmp_path / "driver.c").write_text(FAILING_DRIVER)
    compile_c(tmp_path / "driver.c", tmp_path / "libcuda.so.1", "-shared", "-fPIC")
    code = f"from ctypes import *; CDLL('libcuda.so.1').{call}"
    assert expected in reason(strict.run(sys.executable, "-c", code, LD_LIBRARY_PATH=str(tmp_path)))


@pytest.mark.parametrize("variable", ["LD_PRELOAD", "CUCATCH_RUN_DIR"])
def test_dropped_variable(strict, native, variable):
    done = strict.run("env", "-u", variable, native, "fill")
    assert reason(done) == f"cucatch cannot see into {native}, which lost this run's {variable}"


def test_static_program(strict, tmp_path):
    (tmp_path / "app.c").write_text("int main(void) { return 0; }")
    app = compile_c(tmp_path / "app.c", tmp_path / "app", "-static")
    spawn = f"import os; os.chdir({str(tmp_path)!r}); os.posix_spawn('./app', ['app'], os.environ)"
    for command in ([app], [sys.executable, "-c", spawn]):
        assert f"{app}, which is statically linked" in reason(strict.run(*command))


def test_setuid_program(tmp_path, monkeypatch):
    app = shutil.copy(shutil.which("true"), tmp_path)
    os.chmod(app, 0o4700)
    assert "setuid" not in why_no_launch(tmp_path, app, joined=True)[-1]  # its owner is exempt
    monkeypatch.setattr(os, "getuid", lambda: os.stat(app).st_uid + 1)
    assert "which is setuid" in why_no_launch(tmp_path, app, joined=True)[-1]


@pytest.mark.parametrize(("flags", "status"), [([], 1), (["--error-exitcode", "0"], 2)])
def test_a_fault_that_the_program_ignores(stand_in, flags, status):
    plain = "cu.module = cu.without_ptx()\n"
    fault = 'cu.launch("fill", 1, 0x123456789000, 1); cu.status("CtxSynchronize")'
    done = stand_in.python(LAUNCH + plain + fault, flags=flags)
    assert (done.status, done.violations) == (status, []), str(done)
    assert done.summary["faults"] == ["CUDA_ERROR_ILLEGAL_ADDRESS"]
    assert "no violations" not in done.stderr


def test_a_lost_report(stand_in):
    damaged = "from cucatch.run import client; client._ask('HELLO', '')"  # has no journal
    done = stand_in.python(LAUNCH + damaged)
    assert (done.status, done.summary["lost_reports"]) == (2, 1), str(done)
    assert "no violations" not in done.stderr and "reports were lost" in done.stderr


def test_no_earlier_report_is_left_behind(stand_in, tmp_path):
    report, unfit = tmp_path / "report.json", tmp_path / "unfit"
    unfit.touch(0o700)

    def run(*arguments):
        report.write_text("earlier")
        report.chmod(0o600)
        command = stand_in.command("--json", report, *arguments)
        return subprocess.run(command, env=stand_in.environment, timeout=SECONDS).returncode

    assert run("sh", "-c", "kill -KILL $PPID") == -9 and not report.exists()
    assert run(unfit) == 2 and not report.exists()
    assert run("--log-file", tmp_path, "true") == 2 and report.read_text() == "earlier"
    assert run("--json", unfit, unfit) == 2 and unfit.exists()
    assert run("true") == 0 and report.stat().st_mode & 0o777 == 0o600


def in_noexec_folder(runner, folder, script):
    mount = 'mount -t tmpfs -o noexec tmpfs "$PWD" && cd "$PWD" || exit 77\n'
    if subprocess.run(["unshare", "-rm", "sh", "-c", mount], cwd=folder).returncode:
        pytest.skip("needs a mount namespace")
    return subprocess.run(
        ["unshare", "-rm", "sh", "-c", mount + script, sys.executable],
        cwd=folder,
        env=runner.environment,
        capture_output=True,
        text=True,
        timeout=SECONDS,
    )


def test_noexec_cache_and_temporary_folder(stand_in, tmp_path):
    script = """
        export CUCATCH_CACHE_DIR=$PWD/cache TMPDIR=$PWD
        "$0" -m cucatch run --allow-unchecked -- cat /proc/self/maps
    """
    done = in_noexec_folder(stand_in, tmp_path, script)
    assert "libcucatch-shim" in done.stdout, done.stderr


def test_noexec_where_no_other_folder_is_tried(stand_in, tmp_path):
    script = """
        cp -r "$CUCATCH_CACHE_DIR"/shim/* .  # saves building it
        mkdir ../cache; export CUCATCH_CACHE_DIR=$PWD/../cache
        ln -s "$PWD" ../cache/shim
        "$0" -m cucatch run --allow-unchecked -- echo ran; echo $?
    """
    (tmp_path / "mount").mkdir()
    done = in_noexec_folder(stand_in, tmp_path / "mount", script)
    assert (done.stdout, done.stderr.count("not mounted noexec")) == ("2\n", 1), done.stderr
