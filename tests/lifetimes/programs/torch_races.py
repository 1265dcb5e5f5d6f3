"""A tensor is dropped, and its block reused, while another stream has yet to use it."""

import case_runner
import torch
import triton
import triton.language as tl

SHAPE = (64, 64)
main, side, capturing = torch.cuda.current_stream(), torch.cuda.Stream(), torch.cuda.Stream()
out, ones = torch.zeros(SHAPE, device="cuda"), torch.ones(SHAPE, device="cuda")
pinned = torch.zeros(SHAPE, pin_memory=True)
batches = [torch.full(SHAPE, value, pin_memory=True) for value in (1.0, 2.0, 4.0)]


@triton.jit
def copy_out(source, target):
    i = tl.program_id(0) * 64 + tl.arange(0, 64)
    tl.store(target + i, tl.load(source + i))  # <- access copy_out


def dawdle():
    torch.cuda._sleep(100_000_000)


def expect(bug, result, value):
    torch.cuda.synchronize()
    assert bug or (result.cpu() == value).all(), result
    result.zero_()


def race(bug, use, records=True):
    """Without `bug`, the tensor's stream is recorded, or else waited for after the free."""
    handed = torch.full(SHAPE, 7.0, device="cuda")  # <- buffer
    address = handed.data_ptr()
    side.wait_stream(main)
    with torch.cuda.stream(side):
        dawdle()
        use(handed)
    if records and not bug:
        handed.record_stream(side)
    del handed  # <- freed
    if not records and not bug:
        main.wait_stream(side)
    other = torch.full(SHAPE, 9.0, device="cuda")  # <- reuse
    assert other.data_ptr() == address or (records and not bug)


# expect: use-after-free kernel=copy_out streams=side,default size=16384
def triton_kernel(bug):
    race(bug, lambda x: copy_out[(64,)](x, out))  # <- use
    expect(bug, out, 7)


# expect: use-after-free kernel=elementwise streams=side,default size=16384
def elementwise(bug):
    race(bug, lambda x: torch.add(x, ones, out=out))  # <- use
    expect(bug, out, 8)


# expect: use-after-free kernel=elementwise streams=side,default size=16384
def broadcast(bug):
    race(bug, lambda x: torch.add(ones, x[:, 5:6], out=out))  # <- use
    expect(bug, out, 8)


# expect: use-after-free kernel=reduce streams=side,default size=16384
def reduction(bug):
    race(bug, lambda x: torch.sum(x, 0, out=out[0]))  # <- use
    expect(bug, out[0], 7 * 64)


# expect: use-after-free streams=side,default size=16384
def matmul(bug):
    race(bug, lambda x: torch.mm(x, ones, out=out))  # <- use
    expect(bug, out, 7 * 64)


# expect: use-after-free kernel=none streams=side,default size=16384
def copy_to_pinned(bug):
    race(bug, lambda x: pinned.copy_(x, non_blocking=True))  # <- use
    expect(bug, pinned, 7)


# expect: quiet
def wait_after_the_free(bug):
    race(bug, lambda x: torch.add(x, ones, out=out), records=False)
    expect(bug, out, 8)


# The new tensor's block is the default stream's, whose earlier work may still be using it.
# expect: use-after-free kernel=elementwise streams=default,side size=16384
def empty_on_side_stream(bug):
    temporary = torch.full(SHAPE, 7.0, device="cuda")  # <- buffer
    address = temporary.data_ptr()
    dawdle()
    torch.add(temporary, ones, out=out)  # <- use
    del temporary  # <- freed
    fresh = torch.empty(SHAPE, device="cuda")
    if not bug:
        side.wait_stream(main)
    with torch.cuda.stream(side):
        fresh.fill_(9)  # <- reuse
    main.wait_stream(side)
    assert fresh.data_ptr() == address
    expect(bug, out, 8)


# expect: use-after-free kernel=elementwise streams=default,side reuser=none size=16384
def prefetcher(bug):
    out.zero_()
    dawdle()
    for batch in batches:
        with torch.cuda.stream(side):
            x = batch.to("cuda", non_blocking=True)  # <- buffer, reuse
        main.wait_stream(side)
        if not bug:
            x.record_stream(main)
        out.add_(x)  # <- use
        del x  # <- freed
    expect(bug, out, 7)


# expect: use-after-free kernel=copy_out streams=side,capturing size=16384
def fork_in_a_capture(bug):
    copy_out[(64,)](ones, out)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=capturing):
        handed = torch.full(SHAPE, 7.0, device="cuda")  # <- buffer
        address = handed.data_ptr()
        side.wait_stream(capturing)
        with torch.cuda.stream(side):
            copy_out[(64,)](handed, out)  # <- use
        del handed  # <- freed
        if not bug:
            capturing.wait_stream(side)
        other = torch.full(SHAPE, 9.0, device="cuda")  # <- reuse
        capturing.wait_stream(side)
    assert other.data_ptr() == address
    graph.replay()
    expect(bug, out, 7)


if __name__ == "__main__":
    case_runner.name_stream("side", side.cuda_stream)
    case_runner.name_stream("capturing", capturing.cuda_stream)
    case_runner.run(globals(), torch.cuda.synchronize, races=True)
