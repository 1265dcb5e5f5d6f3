"""Holds the shim to the same answers as the Python that does the same job, and as cuda.h."""

import ctypes
import json
import random
import re
import struct
from collections import Counter
from ctypes import byref, c_uint32, c_uint64, c_void_p
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from shim_harness import HERE, compile_c, run_tool

import cucatch
from cucatch import abi
from cucatch.manifest import Kernel, Manifest, Parameter, Pointer, Proof, Step
from cucatch.run.compiling.plans import encode_plan
from cucatch.run.shim.build import SOURCES
from cucatch.run.shim.header import layout_header
from cucatch.runtime import launching, proofs

EDGES = [0, 1, -1, 2, 7, 255, 2**31 - 1, -(2**31), 2**32, 2**63 - 1, -(2**63)]
LIVE = abi.Origin.ARGUMENT << abi.ORIGIN_SHIFT
PARAMETERS = tuple(Parameter(f"p{i}", 8 * i, 8, "u64") for i in range(3))
POINTERS = tuple(Pointer(i, 8 * i, True, True, True) for i in range(2))


@pytest.fixture(scope="module")
def include_flags(tmp_path_factory):
    folder = tmp_path_factory.mktemp("layout")
    (folder / "layout.h").write_text(layout_header())
    return [f"-I{folder}", f"-I{SOURCES}"]


@pytest.fixture(scope="module")
def probe(tmp_path_factory, include_flags):
    flags = ["-shared", "-fPIC", "-fvisibility=hidden", "-ffunction-sections", "-Wl,--gc-sections"]
    output = tmp_path_factory.mktemp("probe") / "probe.so"
    library = ctypes.CDLL(compile_c(HERE / "probe.c", output, *flags, *include_flags))
    library.probe_plan.restype = c_void_p
    library.probe_proof.restype = ctypes.c_bool
    library.probe_start.restype = library.probe_launch.restype = c_uint64
    library.cucatch_pool_declare.argtypes = (c_uint32, c_uint64, c_uint64, c_uint64)
    library.cucatch_pool_release.argtypes = (c_uint32, c_uint64)
    library.arena = library.probe_start()
    return library


def random_step(rng, index):
    step = Step(rng.randrange(len(Step) if index else Step.ADD))
    if step is Step.CONSTANT:
        return step, rng.choice(EDGES), 0
    if step in (Step.SIGNED, Step.UNSIGNED):
        return step, rng.randrange(17), rng.choice((1, 2, 4, 8))
    if step < Step.ADD:
        return step, rng.randrange(7 if step is Step.LAUNCH else len(POINTERS)), 0
    if step >= Step.WRAP_SIGNED:
        return step, rng.randrange(index), rng.choice((1, 8, 32, 64, 127, 128))
    return step, rng.randrange(max(index - 3, 0), index), rng.randrange(index)


def random_proof(rng):
    steps = [random_step(rng, index) for index in range(rng.randrange(1, 16))]
    last = len(steps) - 1
    for _ in range(rng.choice((0, 0, 1, 2))):  # towards the edge of 128 bits
        steps.append((Step.MULTIPLY, len(steps) - 1, last))
    if rng.random() < 0.5:  # so that a value which is off by one shows
        steps.append((Step.WRAP_SIGNED, len(steps) - 1, rng.randrange(1, 4)))
    return Proof(tuple(steps), (len(steps) - 1,), (), True)


def random_launch(rng):
    values = [rng.choice(EDGES) + rng.randrange(-2, 3) & abi.NEVER for _ in PARAMETERS]
    bounds, extents = (abi.Bounds * len(POINTERS))(), []
    for value, own in zip(values, bounds, strict=False):
        own.base, own.size = rng.choice((0, 512, 2**40)), rng.choice((0, 400, 2**40))
        own.info = rng.choice([LIVE] * 20 + [LIVE | abi.INFO_DEAD, 0, 1 << abi.ORIGIN_SHIFT])
        block = SimpleNamespace(base=own.base, size=own.size, freed=abi.NEVER)
        extents.append(launching._extent(value, block if own.info == LIVE else None))
    shape = [rng.choice((1, 32, 2**32 - 1)) for _ in range(7)]
    return struct.pack("3Q", *values), shape, bounds, extents


def plan_of(proof):
    kernel = Kernel("k", "twin", None, PARAMETERS, POINTERS, proof, False, False)
    return encode_plan(kernel, Manifest(0, "parameters", (kernel,), (), ()), 1, False)


def test_proofs_get_the_same_verdicts(probe):
    rng, verdicts = random.Random(1), Counter()
    for _ in range(1200):
        proof = random_proof(rng)
        data = plan_of(proof)
        plan = c_void_p(probe.probe_plan(data, c_uint64(len(data))))
        # Some come again while they are remembered, and some after.
        for packed, shape, bounds, extents in rng.choices(
            [random_launch(rng) for _ in range(10)], k=16
        ):
            expected = proofs.holds(proof, packed, shape, extents)
            found = probe.probe_proof(plan, packed, (c_uint32 * 7)(*shape), bounds)
            assert found == expected, (proof, packed, shape, extents)
            verdicts[expected] += 1
    assert min(verdicts[True], verdicts[False]) > 4000


@pytest.mark.parametrize(
    "step", [(Step.ADD, 0, 0), (Step.SIGNED, 20, 8), (Step.SIZE, 2, 0), (Step.LAUNCH, -1, 0)]
)
def test_plan_that_reads_out_of_range_is_refused(probe, step):
    bad, good = (plan_of(Proof((s,), (0,), (), True)) for s in (step, (Step.CONSTANT, 0, 0)))
    assert not probe.probe_plan(bad, c_uint64(len(bad)))
    assert probe.probe_plan(good, c_uint64(len(good)))
    assert not any(probe.probe_plan(good, c_uint64(size)) for size in range(len(good)))


def shadow_entry(arena, address):
    """What checked code finds."""
    word = c_uint32.from_address(
        arena + abi.SHADOW_OFFSET + 4 * (address >> abi.REGION_SHIFT)
    ).value
    if word & abi.SHADOW_PAGE_BIT:
        page = (word ^ abi.SHADOW_PAGE_BIT) << abi.SHADOW_PAGE_SHIFT
        granule = address % (1 << abi.REGION_SHIFT) >> abi.GRANULE_SHIFT
        word = c_uint32.from_address(page + 4 * granule).value
    return word, abi.Entry.from_address(arena + abi.BST_OFFSET + word * ctypes.sizeof(abi.Entry))


def overlaps_granule(base, size, address):
    return base // 32 <= address // 32 <= (base + size - 1) // 32


def test_shadow_map_and_argument_bounds_follow_a_pool(probe):
    rng, live, seen, earlier = random.Random(2), {}, Counter(), []
    for round_number in range(60):
        for _ in range(10):
            start = (1 << 40) + rng.randrange(4) * 2**23 + rng.randrange(-64, 64) * 16
            size = rng.choice((8, 16, 40, 512, 100_000, 2**25 + 48))
            for base in [b for b in live if b < start + size and start < b + live[b]]:
                probe.cucatch_pool_release(1, base)
                del live[base]
            probe.cucatch_pool_declare(1, start, size, 0)
            live[start] = size
        for _ in range(100_000 if round_number == 30 else 0):  # more than the list of changes holds
            probe.cucatch_pool_declare(1, 1 << 41, 64, 0)
            probe.cucatch_pool_release(1, 1 << 41)
        stamp = probe.probe_launch()
        # A kernel that is still queued finds what it would have found, or learns nothing.
        for old_stamp, address, bounds in earlier:
            index, entry = shadow_entry(probe.arena, address)
            if index != abi.UNCHECKED_ENTRY and entry.born <= old_stamp:
                assert (entry.tagged_base, entry.size) == bounds and old_stamp < entry.freed
        earlier = []
        for base, size in live.items():
            for address in (base, base + size // 2, base + size - 1):
                bounds = abi.Bounds()
                probe.probe_bounds(c_uint64(address), byref(bounds))
                assert (bounds.base, bounds.size) == (base, size)
                index, entry = shadow_entry(probe.arena, address)
                earlier.append((stamp, address, (base, size)))
                if sum(overlaps_granule(*block, address) for block in live.items()) > 1:
                    assert index == abi.UNCHECKED_ENTRY
                    seen["shared"] += 1
                elif index != abi.UNCHECKED_ENTRY:
                    assert (entry.tagged_base, entry.size) == (base, size)
                    assert entry.born <= stamp < entry.freed
                    seen["exact"] += 1
                else:  # it was shared with a block that has been freed, or another ends there
                    assert not base < address - address % 32 < base + size - 32
                    seen["once shared"] += 1
    assert seen["shared"] and seen["exact"] > 10 * seen["once shared"], seen
    assert probe.probe_entries_used() < 70_000  # entries are used again


# The pointer's offset into 400 bytes, the index, and whether the memory has been freed.
ACCESSES = [
    (offset, index, freed)
    for offset, index in [(0, 0), (0, 99), (0, 100), (0, -1), (396, 0), (400, -1), (400, 0), (2, 0)]
    for freed in (False, True)
]


def test_arguments_get_the_same_verdicts_as_under_sanitizer(stand_in, shim_kernels):
    done = stand_in.python(f"""
import json
from cucatch.run import client
found = []
for offset, index, freed in {ACCESSES}:
    address = cu.malloc(400)
    if freed:
        cu.MemFree_v2(address)
    cu.launch("poke", 1, address + offset, index)
    found.append([report.split(":")[0] for report in client.checkpoint()])
print(json.dumps(found))
""")
    expected = []
    with cucatch.Sanitizer(backend="sim") as sanitizer:
        poke = sanitizer.load(shim_kernels / "kernels.ptx").get_function("poke")
        for offset, index, freed in ACCESSES:
            address = sanitizer.malloc(400)
            if freed:
                sanitizer.free(address)
            poke((1,), (1,), (np.uint64(address + offset), np.int64(index)))
            expected.append([violation.kind for violation in sanitizer.violations()])
    assert json.loads(done.stdout) == expected, str(done)
    assert {kind for kinds in expected for kind in kinds} == {
        "out-of-bounds",
        "use-after-free",
        "misaligned",
    }


@pytest.fixture(scope="module")
def cuda_headers(tmp_path_factory):
    source = tmp_path_factory.mktemp("headers") / "where.c"
    source.write_text("#include <cuda.h>\n")
    return Path(re.search(r"\S+/cuda\.h", run_tool("nvcc", "-M", source))[0]).parent


# Ours, and the same field in cuda.h.
FIELDS = {
    "CUlaunchAttribute": {"value": "value"},
    "CUlaunchConfig": {"stream": "hStream", "attributes": "attrs", "attribute_count": "numAttrs"},
    "CUDA_KERNEL_NODE_PARAMS": {"shape.shared_bytes": "sharedMemBytes", "kernel": "kern"},
    "CUDA_MEM_ALLOC_NODE_PARAMS": {"size": "bytesize", "address": "dptr"},
    "CUgraphNodeParams": {
        "kernel.context": "kernel.ctx",
        "allocation.address": "alloc.dptr",
        "fill.height": "memset.height",
        "copy.description": "memcpy.copyParams",
        "conditional.bodies": "conditional.phGraph_out",
    },
    "CUDA_MEMSET_NODE_PARAMS": {"element_size": "elementSize"},
    "CUDA_MEMCPY3D_BATCH_OP": {
        "target.layer_height": "dst.op.ptr.layerHeight",
        "depth": "extent.depth",
    },
    "CUDA_LAUNCH_PARAMS": {"stream": "hStream"},
    "CUstreamBatchMemOpParams": {"address": "writeValue.address"},
    "CUDA_MEMCPY2D": {"target.memory.device": "dstDevice", "height": "Height"},
    "CUDA_MEMCPY3D": {"source.height": "srcHeight", "target.memory.host": "dstHost"},
}


def test_declarations_match_cuda_h(tmp_path, include_flags, cuda_headers):
    ours = "base/driver_api.h"
    constants = re.findall(r"^    (CU\w+) = ", (SOURCES / ours).read_text(), re.MULTILINE)
    outputs = []
    for side, header in enumerate((ours, "cuda.h")):
        values = [*constants, "CU_STREAM_PER_THREAD", *(f"sizeof({name})" for name in FIELDS)]
        values += [f"offsetof({n}, {pair[side]})" for n in FIELDS for pair in FIELDS[n].items()]
        body = "".join(f'printf("%ld\\n", (long){value});\n' for value in values)
        includes = "".join(f"#include <{name}>\n" for name in ("stddef.h", "stdio.h", header))
        (tmp_path / "values.c").write_text(f"{includes}int main(void) {{\n{body}}}\n")
        compile_c(tmp_path / "values.c", tmp_path / "values", *include_flags, f"-I{cuda_headers}")
        outputs.append(run_tool(tmp_path / "values").split())
    assert len(constants) > 20 and outputs[0] == outputs[1]


def test_each_version_of_a_hooked_name_has_one_hook(tmp_path, include_flags, cuda_headers):
    text = run_tool("cc", "-E", "-D_GNU_SOURCE", *include_flags, *SOURCES.glob("*/*.c"))
    hooks = re.findall(r'_hook = \{"(\w+)", "(\w+)", (\d+), (\d+), (\w+),', text)
    typedefs = (cuda_headers / "cudaTypedefs.h").read_text()
    declared = (cuda_headers / "cuda.h").read_text()
    latest = max(int(hook[3]) for hook in hooks)
    assert len(hooks) > 100
    for symbol, name, first, last, streams in hooks:
        assert re.search(rf"\b{re.sub('_pt(sz|ds)$', '', symbol)}\b", declared), symbol
        found = re.findall(rf"PFN_{name}_v(\d+)(_pt..)?\)", typedefs)
        versions = {
            int(version) for version, suffix in found if not suffix and int(version) <= latest
        }
        assert [v for v in versions if int(first) <= v <= int(last)] == [int(first)], symbol
        suffixes = {suffix for _, suffix in found if suffix}
        assert bool(suffixes) == (streams != "ANY_STREAMS"), symbol
        assert (streams == "PER_THREAD_STREAMS") == (symbol[-5:] in suffixes), symbol
        if max(versions) > int(last):
            assert any(h[1] == name and int(h[2]) == max(versions) for h in hooks), symbol


def test_each_file_compiles_alone_without_warnings(include_flags):
    flags = ("-std=gnu11", "-D_GNU_SOURCE", "-fsyntax-only", "-Wall", "-Wextra", "-Werror")
    assert run_tool("cc", *flags, *include_flags, *SOURCES.glob("*/*.c")) == ""
