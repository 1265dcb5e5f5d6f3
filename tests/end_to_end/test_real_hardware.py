"""Library kernels, hardware features and kernels at the limit run checked as they do plain."""

import functools
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from benchmarks.preparing import compile_kernel
from benchmarks.workloads import WORKLOADS, Inputs
from detection_cases.cases import CASES
from detection_cases.in_process import NEEDS_HOPPER, run_cases
from harness.launches import Buffer, zeros
from harness.memory import SETTINGS, run_once
from harness.processes import Failure, isolated
from idiom_launches import chars, ints, launch, warp

from cucatch import Kind, Sanitizer
from cucatch.frontends.cuda import compile_source
from cucatch.runtime.gpu import GpuDevice

pytestmark = pytest.mark.gpu
IDIOMS = Path(__file__).parent / "idioms"
BOTH_WAYS = ("default", "unoptimised")


@functools.cache
def architecture():
    return GpuDevice().architecture


@functools.cache
def compiled(file):
    return compile_source((IDIOMS / file).read_text(), file, architecture=architecture())


def run(ptx, kernel, one, settings, **how):
    checked = settings != "plain"
    with Sanitizer("gpu", **SETTINGS.get(settings, {})) as s:
        function = s.load(code=ptx, checked=checked).get_function(kernel)
        outcome = run_once(s, functools.partial(function, **how), one, tagged=checked)
        assert s.statistics.unchecked == (not checked)
    return outcome


def assert_quiet_and_exact(ptx, kernel, one, all_settings=BOTH_WAYS, **how):
    expected = run(ptx, kernel, one, "plain", **how).outputs
    assert expected != [buffer.data.tobytes() for buffer in one.buffers() if buffer.output]
    for settings in all_settings:
        outcome = run(ptx, kernel, one, settings, **how)
        assert not outcome.violations, f"{kernel}, {settings}: {outcome.violations[0]}"
        assert outcome.outputs == expected, f"{kernel}, {settings}"


@pytest.mark.parametrize("name", ["triton_matmul", "triton_attention", "cub_sort"])
def test_library_kernels_are_quiet_and_a_short_input_is_caught(name):
    ptx, shared = compile_kernel(name, architecture())
    one = replace(WORKLOADS[name](Inputs(small=True)), shared=shared)
    assert_quiet_and_exact(ptx, name, one)
    first = one.arguments[0]
    first.data = first.data[:-8]
    for settings in BOTH_WAYS:
        found = run(ptx, name, one, settings).violations
        assert {(v.kind, v.action) for v in found} == {(Kind.OUT_OF_BOUNDS, "read")}, settings


def test_cub_block_algorithms():
    one = launch(ints(512), ints(769), threads=128)
    assert_quiet_and_exact(compiled("cub_block.cu"), "block_algorithms", one)


def crowded(threads, blocks=1, outputs=1):
    values = Buffer(np.linspace(0, 1, threads + 39, dtype=np.float32))
    out = zeros(outputs * blocks * threads, np.float32)
    return launch(values, ints(40), out, 5, threads=threads, blocks=blocks)


def test_hardware_features():
    # In one test, as the module takes far longer to build than these take to run.
    import cupy

    ptx = compiled("hardware.cu")
    plain = cupy.cuda.Module()
    plain.load(ptx.encode() + b"\0")
    occupancy = cupy.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor
    attributes = cupy.cuda.Device().attributes
    resident = occupancy(plain.get_function("whole_grid").ptr, 256, 0)
    most_shared = attributes["MaxSharedMemoryPerBlockOptin"]
    launches = {
        "many_registers": crowded(1024),
        "launch_bounds": crowded(1024),
        "whole_grid": crowded(256, resident * attributes["MultiProcessorCount"], outputs=2),
        "all_shared_memory": warp(ints(32), most_shared // 4, shared=most_shared),
        "wide_tile": launch(ints(128), threads=128),
        "two_stage": warp(ints(96), ints(96), 3, shared=256),
        "with_barrier": launch(ints(512), ints(512), 2048, threads=128),
        "library_byte_atomic": launch(chars(6), threads=6),
    }
    pinned = cupy.cuda.alloc_pinned_memory(128)
    np.frombuffer(pinned, np.int32, 32)[:] = np.arange(32)
    address = Buffer(np.array([pinned.ptr], np.uint64))
    launches["mapped_host_memory"] = warp(np.uint64(pinned.ptr), address, ints(32))
    texture = linear_texture(cupy.asarray(np.arange(1, 33, dtype=np.float32)))
    launches["sample"] = warp(np.uint64(texture.ptr), ints(32))
    problems = []
    for kernel, one in launches.items():
        try:
            assert_quiet_and_exact(ptx, kernel, one, cooperative=kernel == "whole_grid")
        except Exception as error:
            problems.append(f"{kernel}: {error}")
    assert not problems, "\n".join(problems)


def linear_texture(values):
    from cupy.cuda import runtime, texture

    channel = texture.ChannelFormatDescriptor(32, 0, 0, 0, runtime.cudaChannelFormatKindFloat)
    resource = texture.ResourceDescriptor(
        runtime.cudaResourceTypeLinear, arr=values, chDesc=channel, sizeInBytes=values.nbytes
    )
    reading = texture.TextureDescriptor(readMode=runtime.cudaReadModeElementType)
    return texture.TextureObject(resource, reading)


@pytest.mark.parametrize("file", NEEDS_HOPPER)
def test_a_failed_copy_or_warp_wide_access_leaves_nobody_waiting(file):
    if architecture() < 90:
        pytest.skip("needs sm_90")
    names = [name for name, case in CASES.items() if case.file == file]
    verdicts = isolated(run_cases, names, "O3", "gpu", "unoptimised", timeout=60)
    assert not isinstance(verdicts, Failure), verdicts
    assert {name: v.problem(CASES[name]) for name, v in verdicts.items()} == dict.fromkeys(
        names, ""
    )
