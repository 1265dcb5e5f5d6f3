"""Tensors of `torch.compile(mode="reduce-overhead")` have exact bounds."""

import case_runner
import torch
import triton
import triton.language as tl

N = 100


@triton.jit
def fill_inside(x, n):
    tl.store(x + tl.arange(0, 128), 3.0, tl.arange(0, 128) < n)  # <- access fill_inside


@triton.jit
def fill_output(x, n):
    tl.store(x + tl.arange(0, 128), 3.0, tl.arange(0, 128) < n)  # <- access fill_output


# The runs that warm the function up are clean, so only the graph has the bug.
# expect: out-of-bounds kernel=fill_inside size=400
def in_a_custom_op(bug):
    @torch.library.custom_op("lifetimes::threes", mutates_args=())
    def threes(x: torch.Tensor) -> torch.Tensor:
        y = torch.empty_like(x)  # <- buffer
        fill_inside[(1,)](y, N + (bug and torch.cuda.is_current_stream_capturing()))  # <- use
        return y

    threes.register_fake(lambda x: torch.empty_like(x))
    function = torch.compile(lambda x: threes(x + 1) * x, mode="reduce-overhead")
    for turn in range(4):
        result = function(torch.full((N,), float(turn), device="cuda")).cpu()  # <- use
        assert (result == 3 * turn).all()


# The output of a replay is in a block that the allocator counts as free.
# expect: out-of-bounds kernel=fill_output size=400
def on_the_output_of_a_replay(bug):
    function = torch.compile(lambda x: (x + 1) * 2, mode="reduce-overhead")
    for turn in range(4):
        y = function(torch.full((N,), float(turn), device="cuda"))
        assert (y.cpu() == 2 * turn + 2).all()
        fill_output[(1,)](y, N + (bug and turn == 3))  # <- use
        assert (y.cpu() == 3).all()
        del y


if __name__ == "__main__":
    case_runner.run(globals(), torch.cuda.synchronize)
