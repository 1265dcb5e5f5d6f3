"""Getting into a Python program without disturbing it."""

import os
import venv

import pytest
from hooked_programs import run_hooked

import cucatch
from cucatch.integrations.frameworks import environment
from cucatch.integrations.frameworks.assemblers import ptxas_options


def test_start_up_imports_nothing_of_cucatch_and_runs_the_users_sitecustomize(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("OWNER = 'user'")
    program = """
    import sys
    result = [sys.modules["sitecustomize"].OWNER, [m for m in sys.modules if "cucatch." in m]]
    """
    assert run_hooked(tmp_path, program) == (["user", []], "")


def test_moved_hook_warns_once_by_name_and_the_program_goes_on(tmp_path):
    (tmp_path / "triton.py").write_text("__version__ = '9.0'")
    program = """
    import importlib, triton
    importlib.reload(triton)
    result = type(triton.__loader__).__name__
    """
    loader, errors = run_hooked(tmp_path, program)
    [warning] = errors.splitlines()
    assert "cannot check Triton's kernels" in warning and "triton 9.0" in warning
    assert loader == "SourceFileLoader"


def test_a_python_too_old_for_the_hooks_warns_and_goes_on(tmp_path):
    (tmp_path / "triton.py").write_text("")
    program = """
    import sys
    sys.version_info = (3, 10, 12)
    import triton
    result = [name for name in sys.modules if name.startswith("cucatch.")]
    """
    loaded, errors = run_hooked(tmp_path, program)
    assert loaded == [] and "checking triton needs Python 3.11" in errors


def test_program_in_an_environment_without_cucatch_xdsl_or_numpy(tmp_path):
    venv.create(tmp_path / "other", symlinks=True)
    program = """
    import importlib.util
    from cucatch.integrations import client, prepare
    ptx = ".version 8.0 .target sm_80 .address_size 64\\n.visible .entry k() { ret; }"
    checked = prepare.prepare_ptx(ptx, "k", client.settings(), count_registers=None)
    result = [importlib.util.find_spec("xdsl"), "k__cucatch_plan" in checked]
    """
    python = tmp_path / "other/bin/python"
    assert run_hooked(tmp_path, program, python=python, PYTHONPATH="") == ([None, True], "")


def test_private_caches_persist_and_follow_the_settings(tmp_path):
    base = {"CUCATCH_CACHE_DIR": str(tmp_path), "CUPY_CACHE_DIR": "/own", "PYTHONPATH": "/mine"}
    first, again = environment(base), environment(base)
    other = environment({**base, "CUCATCH_OPTIMIZE": "0"})
    assert first == again and first["PYTHONPATH"].endswith(os.pathsep + "/mine")
    for name in ("CUPY", "NUMBA", "TRITON", "TORCHINDUCTOR"):
        variable = f"{name}_CACHE_DIR"
        assert first[variable].startswith(str(tmp_path)) and first[variable] != other[variable]
    assert os.access(first["PYTORCH_NVCC"], os.X_OK)


def test_sub_allocation_calls_check_their_arguments_outside_a_run():
    assert cucatch.declare_allocation(4096, 16) is None
    assert cucatch.release_allocation(4096) is None
    with pytest.raises(cucatch.CucatchError, match="size must be from 0"):
        cucatch.declare_allocation(4096, -1)
    with pytest.raises(cucatch.CucatchError, match="address must be an integer, not str"):
        cucatch.release_allocation("p")


def test_options_that_change_machine_code_reach_ptxas():
    given = ["-I/a b", "--fmad=false", "-Xptxas", "-O1,-dlcm=cg", "-rdc=false", "-arch=sm_90"]
    assert ptxas_options(given) == ["--fmad=false", "-O1", "-dlcm=cg", "-arch=sm_90"]
    assert ptxas_options(["-dc", "--maxrregcount 40"]) == ["-c", "--maxrregcount=40"]
