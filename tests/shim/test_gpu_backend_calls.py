"""`Sanitizer`'s GPU back end reaches a driver through cuda-bindings."""

import os
import subprocess
import sys

import gpu_backend_program
import pytest
import shim_harness
import stand_in_driver

from cucatch import CucatchError, Sanitizer
from cucatch.runtime import driver
from cucatch.toolchain import nvjitlink


def test_every_call_arrives_as_it_was_meant(tmp_path, monkeypatch, shim_kernels):
    monkeypatch.setattr(stand_in_driver, "Driver", gpu_backend_program.Driver)
    library = shim_harness.build_stand_in(tmp_path)
    runner = shim_harness.make_runner(tmp_path, tmp_path, shim_kernels, library)
    command = [sys.executable, gpu_backend_program.__file__, shim_kernels / "kernels.ptx"]
    done = subprocess.run(command, env=runner.environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_without_cuda_bindings_the_message_names_the_extra(monkeypatch):
    for module in ("driver", "nvjitlink"):
        monkeypatch.setitem(sys.modules, f"cuda.bindings.{module}", None)
    monkeypatch.setattr(driver.ctypes, "CDLL", lambda name: None)  # as if there were a driver
    monkeypatch.setattr(driver, "load_driver", driver.load_driver.__wrapped__)
    monkeypatch.setattr(nvjitlink, "_api", nvjitlink._api.__wrapped__)
    with pytest.raises(CucatchError, match=r"but cuda-bindings is not installed .*\[cu13\]"):
        Sanitizer("gpu")
    with pytest.raises(CucatchError, match=r"needs cuda-bindings, of the cu13"):
        nvjitlink.release()


def test_a_toolkits_stub_of_the_driver_leads_to_the_simulator(tmp_path):
    """Containers that build CUDA code without a GPU often have one on the library path."""
    functions = ("cuInit", "cuGetProcAddress_v2")
    (tmp_path / "stub.c").write_text("".join(f"int {f}() {{ return 34; }}" for f in functions))
    flags = ("-shared", "-fPIC", "-Wl,-soname,libcuda.so.1")
    shim_harness.compile_c(tmp_path / "stub.c", tmp_path / "libcuda.so.1", *flags)
    command = [sys.executable, "-c", "import cucatch; cucatch.Sanitizer().close()"]
    environment = {**os.environ, "LD_LIBRARY_PATH": str(tmp_path)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "using the CPU simulator" in done.stderr and "stub" in done.stderr
