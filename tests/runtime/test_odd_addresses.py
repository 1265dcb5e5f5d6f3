"""Addresses that `Sanitizer.malloc` did not hand out, and what a fault says."""

import numpy as np
import pytest

from cucatch import CucatchError

SOURCE = """#include <cassert>
#include <cooperative_groups.h>
__device__ int table[4] = {1, 2, 3, 4};
__global__ void locate(int** out) { *out = table; }
__global__ void set(int* p, int i) { p[i] = 9; }
__global__ void insist(int i) { assert(i < 3); }
__global__ void rotate(int* p, int* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    p[i] = i;
    cooperative_groups::this_grid().sync();
    out[i] = p[(i + 100) % n];
}
"""
RELEASE = """
__global__ void release(void* argument, int which) {
    int stack[4];
    __shared__ int shared[4];
    if (which == 0) free(malloc(8));
    if (which == 1) free(stack);
    if (which == 2) free(shared);
    if (which == 3) free(argument);
}
"""


@pytest.mark.parametrize("managed", [False, True])
def test_a_kernels_invalid_free_says_whose_memory_it_is(bench, managed):
    release = bench.load(code=RELEASE).get_function("release")
    p = bench.malloc(16, managed)
    release((1,), (1,), (p, 0))
    bench.quiet()
    for which in (1, 2):
        release((1,), (1,), (p, which))
        found = bench.only("invalid-free")
        assert found.offset is None and "stack or its block's shared memory" in str(found)
    release((1,), (1,), (p + 4, 3))
    found = bench.only("invalid-free")
    assert (found.allocation.size, found.offset) == (16, 4)


def test_the_simulator_knows_a_variable_by_its_address(open_bench):
    bench = open_bench("sim")
    module, address = bench.load(code=SOURCE), np.zeros(1, np.uint64)
    module.get_function("locate")((1,), (1,), (address,))
    module.get_function("set")((1,), (1,), (address[0], 3))
    assert bench.read(address[0], np.int32, 4).tolist() == [1, 2, 3, 9]
    bench.quiet()
    module.get_function("set")((1,), (1,), (address[0], 4))
    assert bench.only("out-of-bounds").offset == 16


def test_a_fault_names_the_users_kernel_and_line(open_bench):
    bench = open_bench("sim", prove=False)
    insist = bench.load(code=SOURCE).get_function("insist")
    insist((1,), (1,), (2,))
    with pytest.raises(CucatchError, match=r"in kernel insist, thread .*, at <code>\.cu:6$"):
        insist((1,), (1,), (3,))


def test_a_grid_can_synchronise(bench):
    rotate = bench.load(code=SOURCE).get_function("rotate")
    out = np.zeros(256, np.int32)
    rotate((4,), (64,), (out.copy(), out, 256), cooperative=True)
    bench.quiet()
    assert (out == np.roll(np.arange(256), -100)).all()
    rotate((4,), (64,), (out.copy(), out, 257), cooperative=True)
    assert bench.only("out-of-bounds").line == 11


def test_bad_use_raises_cucatchs_own_error(bench):
    p = bench.malloc(8)
    for call in (
        lambda: bench.read(p, "nonsense", 1),
        lambda: bench.read(p, np.int32, 1 << 70),
        lambda: bench.write(p, [[1], [1, 2]]),
        lambda: bench.load(code=RELEASE, options=None),
        lambda: bench.load(code=RELEASE, options=[["-G"]]),
        lambda: bench.load(code=RELEASE).get_function(["release"]),
    ):
        with pytest.raises(CucatchError):
            call()
