"""What all tests share: the `gpu` marker, the `backend` fixture, a cache, nvcc and ptxas."""

import ctypes
import functools
import gc
import os
import shutil
import sysconfig
from pathlib import Path

import pytest
from checked_programs import shared_cache

WHEEL_TOOLKIT = Path(sysconfig.get_path("platlib"), "nvidia", "cu13")


@functools.cache
def why_no_gpu():
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return "no NVIDIA driver is installed"
    count = ctypes.c_int()
    if status := driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return f"the NVIDIA driver found no usable device (error {status})"
    return None if count.value else "the NVIDIA driver found no device"


def append_to_path(variable, folder):
    os.environ[variable] = os.pathsep.join(filter(None, [os.environ.get(variable), str(folder)]))


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail GPU tests without a GPU")


def pytest_configure():
    if not shutil.which("nvcc"):
        append_to_path("PATH", WHEEL_TOOLKIT / "bin")
    if shutil.which("nvcc") == str(WHEEL_TOOLKIT / "bin" / "nvcc"):
        append_to_path("LIBRARY_PATH", WHEEL_TOOLKIT / "lib")  # its own nvcc looks in lib64


def pytest_collection_finish():
    """Otherwise a tenth of the time goes to searching the tests and the IR for garbage."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (reason := why_no_gpu()):
        give_up = pytest.fail if item.config.getoption("--require-gpu") else pytest.skip
        give_up(f"needs a GPU: {reason}")


@pytest.fixture(scope="session", autouse=True)
def default_cache(tmp_path_factory):
    """So that the shim is built once, and not again in the user's own cache."""
    os.environ.setdefault("CUCATCH_CACHE_DIR", str(shared_cache(tmp_path_factory)))


@pytest.fixture(scope="session", params=["sim", pytest.param("gpu", marks=pytest.mark.gpu)])
def backend(request):
    """Runs a test once on the simulator and once on a GPU."""
    return request.param
