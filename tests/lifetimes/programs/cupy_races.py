"""A CuPy array is dropped, and its block reused, while another stream has yet to read it."""

import case_runner
import cupy as cp
import numpy as np

N = 250
SOURCE = """
extern "C" __global__ void dawdle() {
    for (long long start = clock64(); clock64() - start < 200000000;) {}
}
extern "C" __global__ void fill(int* data, int value) { data[threadIdx.x] = value; }
extern "C" __global__ void copy_out(const int* data, int* out) {
    out[threadIdx.x] = data[threadIdx.x];
}"""
dawdle, fill, copy_out = map(cp.RawModule(code=SOURCE).get_function, ["dawdle", "fill", "copy_out"])
busy, side = cp.cuda.Stream(non_blocking=True), cp.cuda.Stream(non_blocking=True)
async_pool = cp.cuda.MemoryAsyncPool()


def race(bug, use, size=N):
    """The block is of the current stream's."""
    own = cp.cuda.get_current_stream()
    out = cp.empty(N, cp.int32)
    handed = cp.empty(size, cp.int32)  # <- buffer
    address = handed.data.ptr
    fill((1,), (N,), (handed, np.int32(7)))
    own.synchronize()
    with busy:
        dawdle((1,), (1,), ())
        use(handed, out)
    del handed  # <- freed
    other = cp.empty(size, cp.int32)
    if not bug:
        own.wait_event(busy.record())
    fill((1,), (N,), (other, np.int32(9)))  # <- reuse
    cp.cuda.Device().synchronize()
    assert other.data.ptr == address
    assert bug or (out.get() == 7).all()


# A block of this size is not put in quarantine.
# expect: use-after-free kernel=copy_out streams=busy,default reuser=fill
def large_block_of_the_default_stream(bug):
    race(bug, lambda x, out: copy_out((1,), (N,), (x, out)), size=5_000_000)  # <- use


# This one would be, were it not still in use.
# expect: use-after-free kernel=copy_out streams=busy,default reuser=fill size=1000
def small_block_of_the_default_stream(bug):
    race(bug, lambda x, out: copy_out((1,), (N,), (x, out)))  # <- use


# expect: use-after-free kernel=copy_out streams=busy,side reuser=fill size=1000
def block_of_a_side_stream(bug):
    with side:
        race(bug, lambda x, out: copy_out((1,), (N,), (x, out)))  # <- use


# expect: use-after-free kernel=cupy_add streams=busy,side reuser=fill size=1000
def elementwise(bug):
    with side:
        race(bug, lambda x, out: cp.add(x, 0, out=out))  # <- use


# expect: use-after-free kernel=copy_out streams=busy,side reuser=fill
def block_of_the_async_pool(bug):
    with side, cp.cuda.using_allocator(async_pool.malloc):
        race(bug, lambda x, out: copy_out((1,), (N,), (x, out)))  # <- use


if __name__ == "__main__":
    case_runner.name_stream("busy", busy.ptr)
    case_runner.name_stream("side", side.ptr)
    case_runner.run(globals(), cp.cuda.Device().synchronize, races=True)
