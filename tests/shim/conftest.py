import pytest
import shim_harness
from checked_programs import shared_cache


@pytest.fixture(scope="session")
def stand_in_library(tmp_path_factory):
    return shim_harness.build_stand_in(tmp_path_factory.mktemp("stand-in"))


@pytest.fixture(scope="session")
def native(tmp_path_factory, stand_in_library):
    source = shim_harness.HERE / "native.c"
    program = tmp_path_factory.mktemp("native") / "a program"
    return shim_harness.compile_c(source, program, "-g", stand_in_library, "-pthread", "-ldl")


@pytest.fixture(scope="session")
def shim_kernels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernels")
    shim_harness.build_kernels(folder)
    return folder


@pytest.fixture(scope="session")
def runner_for(tmp_path_factory, shim_kernels, stand_in_library):
    """Makes a runner for "sim", which is the stand-in driver, or for "gpu"."""

    def make(backend):
        return shim_harness.make_runner(
            tmp_path_factory.mktemp("run"),
            shared_cache(tmp_path_factory),
            shim_kernels,
            stand_in_library if backend == "sim" else None,
        )

    return make


@pytest.fixture
def stand_in(runner_for):
    return runner_for("sim")


@pytest.fixture(scope="session")
def sanitizer_library(tmp_path_factory, stand_in_library):
    folder = tmp_path_factory.mktemp("sanitizer")
    return shim_harness.build_stand_in_sanitizer(folder, stand_in_library)


@pytest.fixture
def patching(stand_in, sanitizer_library):
    """The stand-in driver, with the stand-in for NVIDIA's Sanitizer library."""
    stand_in.environment["CUCATCH_SANITIZER_LIBRARY"] = str(sanitizer_library)
    stand_in.allow_unchecked = False
    return stand_in


@pytest.fixture
def either_driver(runner_for, backend):
    return runner_for(backend)
