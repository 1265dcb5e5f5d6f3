"""Getting into a Python program without disturbing it."""

import os
import shutil
import venv

import pytest
from hooked_programs import run_hooked

import cucatch
from cucatch.integrations.variables import environment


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


def test_child_that_is_given_only_the_path_gets_no_hooks(tmp_path):
    (tmp_path / "triton.py").write_text("")
    program = """
    import os, subprocess, sys
    command = [sys.executable, "-c", "import triton"]
    result = subprocess.run(command, env={"PYTHONPATH": os.environ["PYTHONPATH"]}).returncode
    """
    assert run_hooked(tmp_path, program) == (0, "")


def test_program_in_an_environment_without_cucatch_xdsl_or_numpy(tmp_path):
    venv.create(tmp_path / "other", symlinks=True)
    program = """
    import importlib.util
    from cucatch.integrations.cupy import kernels as cupy_kernels
    from cucatch.integrations.numba import kernels as numba_kernels
    from cucatch.integrations import triton as triton_kernels
    result = importlib.util.find_spec("xdsl")
    """
    python = tmp_path / "other/bin/python"
    assert run_hooked(tmp_path, program, python=python, PYTHONPATH="") == (None, "")


def test_private_caches_persist_whatever_the_settings(tmp_path):
    base = {"CUCATCH_CACHE_DIR": str(tmp_path), "CUPY_CACHE_DIR": "/own", "PYTHONPATH": "/mine"}
    first, again = environment(base), environment({**base, "CUCATCH_OPTIMIZE": "0"})
    assert first.items() <= again.items() and first["PYTHONPATH"].endswith(os.pathsep + "/mine")
    assert "NUMBA_CACHE_DIR" not in first  # programs look for that cache beside their source
    for name in ("CUPY", "TRITON", "TORCHINDUCTOR"):
        assert first[f"{name}_CACHE_DIR"].startswith(str(tmp_path))
    assert os.path.isdir(first["PYTORCH_KERNEL_CACHE_PATH"])  # PyTorch does not make it
    assert os.access(first["PYTORCH_NVCC"], os.X_OK)


def test_cache_keys_change_when_the_records_are_gone(tmp_path):
    base = {"CUCATCH_CACHE_DIR": str(tmp_path)}
    first = environment(base)
    shutil.rmtree(first["CUCATCH_BUILDS_DIR"])
    assert environment(base)["CUCATCH_GENERATION"] != first["CUCATCH_GENERATION"]


def test_jax_gets_an_allocator_unless_the_user_chose_one(tmp_path):
    def chosen(**variables):
        given = environment({"CUCATCH_CACHE_DIR": str(tmp_path), **variables})
        return [given.get(f"XLA_PYTHON_CLIENT_{name}") for name in ("ALLOCATOR", "PREALLOCATE")]

    assert chosen() == ["cuda_async", "false"]
    assert chosen(XLA_PYTHON_CLIENT_PREALLOCATE="true") == ["cuda_async", "true"]
    assert chosen(XLA_PYTHON_CLIENT_ALLOCATOR="bfc") == ["bfc", None]


def test_sub_allocation_calls_check_their_arguments_outside_a_run():
    assert cucatch.declare_allocation(4096, 16) is None
    assert cucatch.release_allocation(4096) is None
    with pytest.raises(cucatch.CucatchError, match="size must be from 0"):
        cucatch.declare_allocation(4096, -1)
    with pytest.raises(cucatch.CucatchError, match="address must be an integer, not str"):
        cucatch.release_allocation("p")
