"""Tensors in PyTorch's private pools have exact bounds.

Reports at one line of one kernel fold into one, so each bug has a kernel of its own.
"""

import copy

import case_runner
import torch
import triton
import triton.language as tl

N = 100


@triton.jit
def copy_rows(out, source, width):
    at = tl.program_id(0) * width + tl.arange(0, 128)
    mask = tl.arange(0, 128) < width
    row = tl.load(source + at, mask)  # <- access copy_rows
    tl.store(out + at, row, mask)


@triton.jit
def fill_output(x, n):
    tl.store(x + tl.arange(0, 128), 3.0, tl.arange(0, 128) < n)  # <- access fill_output


@triton.jit
def fill_shared(x, n):
    tl.store(x + tl.arange(0, 128), 3.0, tl.arange(0, 128) < n)  # <- access fill_shared


@triton.jit
def fill_pooled(x, n):
    tl.store(x + tl.arange(0, 128), 3.0, tl.arange(0, 128) < n)  # <- access fill_pooled


@triton.jit
def fill_freed(x, n):
    tl.store(x + tl.arange(0, 128), 3.0, tl.arange(0, 128) < n)  # <- access fill_freed


def holds(tensor, value):
    return bool((tensor.cpu() == value).all())


def unowned(tensor):
    """The same memory, without keeping it allocated."""
    address, device = tensor.data_ptr(), tensor.device
    storage = torch._C._construct_storage_from_data_pointer(address, device, tensor.nbytes)
    return tensor.new_empty(0).set_(storage, 0, tensor.shape, tensor.stride())


# expect: out-of-bounds kernel=copy_rows size=400
def temporary_of_a_capture(bug):
    out = torch.zeros(8, N, device="cuda")
    copy_rows[(8,)](out, out.clone(), N)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        source = torch.ones(1 if bug else 8, N, device="cuda")  # <- buffer
        copy_rows[(8,)](out, source, N)  # <- use
        del source
    graph.replay()  # <- use
    assert bug or holds(out, 1)


# expect: out-of-bounds kernel=fill_output size=400
def output_after_a_replay(bug):
    x = torch.ones(N, device="cuda")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = x * 2  # <- buffer
    graph.replay()
    assert holds(y, 2)
    fill_output[(1,)](y, N + bug)  # <- use
    assert holds(y, 3)


# The second graph's tensor lies where the first one's larger temporary does.
# expect: out-of-bounds kernel=fill_shared size=400
def graphs_that_share_a_pool(bug):
    total = torch.zeros(N, device="cuda")
    fill_shared[(1,)](total, N)
    with torch.cuda.graph(first := torch.cuda.CUDAGraph()):
        large = torch.empty(120, device="cuda")
        fill_shared[(1,)](large, 120)
        total += large[-N:]
        address = large.data_ptr()
        del large
    with torch.cuda.graph(second := torch.cuda.CUDAGraph(), pool=first.pool()):
        small = torch.empty(N, device="cuda")  # <- buffer
        fill_shared[(1,)](small, N + bug)  # <- use
        total += small
    assert small.data_ptr() == address
    for graph in (first, second, first, second):
        graph.replay()  # <- use
    assert holds(total, 15)


# expect: out-of-bounds kernel=fill_pooled size=400
def overflow_in_a_mem_pool(bug):
    with torch.cuda.use_mem_pool(pool := torch.cuda.MemPool()):
        x = torch.empty(N, device="cuda")  # <- buffer
    fill_pooled[(1,)](x, N + bug)  # <- use
    assert holds(x, 3)
    del x, pool


# expect: use-after-free kernel=fill_freed size=400
def freed_in_a_mem_pool(bug):
    with torch.cuda.use_mem_pool(pool := torch.cuda.MemPool()):
        x = torch.empty(N, device="cuda")  # <- buffer
    stale = unowned(x)
    if bug:
        x = None  # <- freed
    fill_freed[(1,)](stale, N)  # <- use
    torch.cuda.synchronize()
    assert bug or holds(x, 3)
    del x, pool


# As in servers that capture a graph for each batch size, and let all their outputs overlap.
# expect: quiet
def outputs_kept_as_raw_pointers(_):
    x, out = torch.zeros(40, N, device="cuda"), torch.zeros(40, N, device="cuda")
    copy_rows[(1,)](out, x, N)
    for sizes in ([40, 9, 3, 1], [1, 3, 9, 40]):
        pool, graphs = torch.cuda.graph_pool_handle(), {}
        for rows in sizes:
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), pool=pool):
                y = torch.empty(rows, N, device="cuda")
                copy_rows[(rows,)](y, (x[:rows] + 1) * 2, N)
            graphs[rows] = graph, unowned(y)
            del y
        for turn, rows in enumerate([3, 40, 1, 1, 9, 40, 3, 9, 1, 40]):
            graph, y = graphs[rows]
            x.fill_(turn)
            graph.replay()
            copy_rows[(rows,)](out, y, N)
            assert all(holds(result, 2 * turn + 2) for result in (out[:rows], y + 0, y))


# expect: quiet
def graphed_callables(_):
    torch.manual_seed(0)
    layers = [torch.nn.Sequential(torch.nn.Linear(N, N), torch.nn.Tanh()).cuda() for _ in range(2)]
    eager = torch.nn.Sequential(*copy.deepcopy(layers))
    samples = tuple((torch.randn(8, N, device="cuda", requires_grad=on),) for on in (False, True))
    graphed = torch.nn.Sequential(*torch.cuda.make_graphed_callables(tuple(layers), samples))
    batches = torch.randn(4, 8, N, device="cuda")
    for model in (eager, graphed):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for batch in batches:
            optimizer.zero_grad()
            model(batch).square().mean().backward()
            optimizer.step()
    torch.testing.assert_close(list(graphed.parameters()), list(eager.parameters()))


if __name__ == "__main__":
    case_runner.run(globals(), torch.cuda.synchronize)
