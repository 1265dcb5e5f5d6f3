"""In `bug`, cuSOLVER gets a workspace for a smaller problem, and writes on into the next array."""

import sys

import cupy
from cupy_backends.cuda.libs import cusolver

N, LEFT, TRANSPOSED = 256, 0, 1
handle = cupy.cuda.device.get_cusolver_handle()
a, c = cupy.eye(N) + 1, cupy.ones((N, N))
tau, info = cupy.full(N, 0.001), cupy.zeros(1, cupy.int32)
problem = (handle, LEFT, TRANSPOSED, N, N, N, a.data.ptr, N, tau.data.ptr, c.data.ptr, N)
needed = cusolver.dormqr_bufferSize(*problem)
cupy.empty(4 * needed + 4096)  # one chunk for the pool to split
work = cupy.empty(N * 4 if sys.argv[1] == "bug" else needed)  # <- buffer
neighbour = cupy.full(2 * needed, 7.0)
cusolver.dormqr(*problem, work.data.ptr, needed, info.data.ptr)  # <- culprit
assert (neighbour.get() == 7).all() and info.get()[0] == 0
