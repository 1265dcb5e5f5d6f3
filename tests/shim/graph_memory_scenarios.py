"""Graphs' allocation, free, copy and fill nodes, and the pointers that queued kernels load."""

from ctypes import byref

from driver_api import FillNode, allocation_node, copy_node, handle_list
from graph_scenarios import captured_fill, fill_node
from scenario_parts import FILLED, scenario


def add_allocation(cu, graph, size, *after):
    described = allocation_node(size)
    node = cu.get("GraphAddMemAllocNode", graph, *handle_list(*after), byref(described))
    return node, described.address


def add_free(cu, graph, address, *after):
    return cu.get("GraphAddMemFreeNode", graph, *handle_list(*after), address)


def add_fill(cu, graph, address, count, *after):
    described = fill_node(cu, address, count)
    return cu.get("GraphAddKernelNode_v2", graph, *handle_list(*after), described)


def add_edge(cu, graph, first, second):
    cu.GraphAddDependencies(graph, handle_list(first)[0], *handle_list(second))


@scenario("graph memory")
def node_beside_the_free_node(cu, bug):
    """use-after-free|freed 400-byte graph allocation|in add_free|no edge of the graph"""
    graph = cu.get("GraphCreate", 0)
    made, address = add_allocation(cu, graph, 400)
    freed = add_free(cu, graph, address, made)
    first = add_fill(cu, graph, address, 100, made)
    second = add_fill(cu, graph, address, 100, first)  # its arguments are the first one's
    add_edge(cu, graph, first if bug else second, freed)
    cu.GraphLaunch(cu.instantiate(graph), 0)


@scenario("graph memory")
def allocations_that_share_an_address(cu, bug):
    """out-of-bounds|200-byte graph allocation"""
    graph, last, lives = cu.get("GraphCreate", 0), (), []
    for size in (400, 200):
        made, address = add_allocation(cu, graph, size, *last)
        last = [add_free(cu, graph, address, made)]
        lives.append((made, address, size // 4 + (bug and size == 200), *last))
    assert lives[0][1] == lives[1][1]
    for made, address, count, freed in lives:
        add_edge(cu, graph, add_fill(cu, graph, address, count, made), freed)
    cu.GraphLaunch(cu.instantiate(graph), 0)


@scenario("graph memory")
def use_after_the_replay_that_freed(cu, bug):
    """use-after-free|freed 400-byte graph allocation|in add_free"""
    graph = cu.get("GraphCreate", 0)
    made, address = add_allocation(cu, graph, 400)
    if bug:
        add_free(cu, graph, address, made)
    cu.GraphLaunch(cu.instantiate(graph), 0)
    cu.launch("fill", 128, address, 100)
    assert bug or cu.read(address, 100) == FILLED


@scenario("graph memory")
def allocation_that_outlives_each_replay(cu, bug):
    """use-after-free|cu.MemFreeAsync(address, stream)|a graph was launched"""
    stream = cu.stream()
    with cu.capture(stream) as graph:
        address = cu.get("MemAllocAsync", 400, stream)
    making, filling = cu.instantiate(graph), cu.instantiate(captured_fill(cu, address))
    for _ in range(2):
        cu.GraphLaunch(making, stream)
        cu.GraphLaunch(filling, stream)
        assert cu.read(address, 100) == FILLED
        cu.MemFreeAsync(address, stream)
    if not bug:
        cu.GraphLaunch(making, stream)
    cu.GraphLaunch(filling, stream)


@scenario("graph memory")
def captured_copy_of_freed_memory(cu, bug):
    """use-after-free|read of 400 bytes|its copy or fill was given"""
    source, target, stream = cu.malloc(400), cu.malloc(400), cu.stream()
    with cu.capture(stream) as graph:
        cu.MemcpyDtoDAsync_v2(target, source, 400, stream)
    graph = cu.instantiate(graph)
    cu.GraphLaunch(graph, stream)
    if bug:
        cu.MemFree_v2(source)
    cu.GraphLaunch(graph, stream)


@scenario("graph memory")
def fill_node_that_is_given_other_memory(cu, bug):
    """use-after-free|write of 400 bytes"""
    old, new, graph = cu.malloc(400), cu.malloc(400), cu.get("GraphCreate", 0)
    before, after = (byref(FillNode(address, 0, 5, 4, 100, 1)) for address in (old, new))
    node = cu.get("GraphAddMemsetNode", graph, None, 0, before, cu.context)
    replayed = cu.instantiate(graph)
    cu.GraphExecMemsetNodeSetParams(replayed, node, after, cu.context)
    cu.MemFree_v2(new if bug else old)
    cu.GraphLaunch(replayed, 0)
    assert bug or cu.read(new, 100) == [5] * 100


@scenario("graph memory", "stand-in")
def copy_node_past_a_graph_allocation(cu, bug):
    """out-of-bounds|write of 404 bytes|the 400-byte graph allocation"""
    graph = cu.get("GraphCreate", 0)
    made, address = add_allocation(cu, graph, 400)
    copy = byref(copy_node(address, cu.malloc(512), 400 + 4 * bug))
    cu.get("GraphAddMemcpyNode", graph, *handle_list(made), copy, cu.context)
    cu.instantiate(graph)


def point(cu, table, address, stream):
    for half in (0, 1):
        cu.MemsetD32Async(table + 4 * half, address >> 32 * half & 0xFFFFFFFF, 1, stream)


@scenario("graph memory")
def loaded_pointer_freed_since_the_capture(cu, bug):
    """use-after-free|by kernel fill_through|freed 400-byte allocation|cu.MemFree_v2(address)"""
    address = cu.malloc(400)
    graph = cu.instantiate(captured_fill(cu, cu.table(address), kernel="fill_through"))
    cu.GraphLaunch(graph, 0)
    if bug:
        cu.MemFree_v2(address)
    cu.GraphLaunch(graph, 0)
    assert bug or cu.read(address, 100) == FILLED


def queue_rounds(cu, table, stream, sizes, submit):
    """Each round has a block of its own at one address, and none runs before all are queued."""
    with cu.held(stream):
        for size in sizes:
            address = cu.get("MemAllocAsync", size, stream)
            point(cu, table, address, stream)
            submit()
            cu.MemFreeAsync(address, stream)


@scenario("graph memory")
def loaded_pointer_whose_block_is_reused(cu, bug):
    """out-of-bounds|396-byte stream-ordered allocation|3 times"""
    stream, table = cu.stream(), cu.table(cu.malloc(400))

    def submit():
        cu.launch("fill_through", 128, table, 100, stream=stream)

    cu.MemFreeAsync(cu.get("MemAllocAsync", 512, stream), stream)
    submit()
    queue_rounds(cu, table, stream, [400, 400 - 4 * bug, 512] * 3 + [404], submit)


@scenario("graph memory")
def loaded_pointer_of_queued_replays(cu, bug):
    """out-of-bounds|396-byte stream-ordered allocation|3 times"""
    stream, table = cu.stream(), cu.table(cu.malloc(400))
    graph = cu.instantiate(captured_fill(cu, table, kernel="fill_through"))
    cu.MemFreeAsync(cu.get("MemAllocAsync", 512, stream), stream)
    cu.GraphLaunch(graph, stream)
    sizes = [400, 400 - 4 * bug, 512] * 3 + [404]
    queue_rounds(cu, table, stream, sizes, lambda: cu.GraphLaunch(graph, stream))


@scenario("graph memory")
def loaded_pointer_to_a_temporary_of_the_graph(cu, bug):
    """out-of-bounds|396-byte graph allocation"""
    stream, table = cu.stream(), cu.table(0)
    with cu.capture(stream) as graph:
        for size in (400 - 4 * bug, 512, 400):
            address = cu.get("MemAllocAsync", size, stream)
            point(cu, table, address, stream)
            cu.launch("fill_through", 128, table, 128 if size == 512 else 100, stream=stream)
            cu.MemFreeAsync(address, stream)
    graph = cu.instantiate(graph)
    for _ in range(2):
        cu.GraphLaunch(graph, stream)


@scenario("graph memory", "stand-in")
def changed_node_that_loads_a_temporary(cu, bug):
    """out-of-bounds|400-byte allocation"""
    stream, table = cu.stream(), cu.table(0)
    with cu.capture(stream) as graph:
        address = cu.get("MemAllocAsync", 400, stream)
        point(cu, table, address, stream)
        cu.launch("fill_through", 128, table, 50, stream=stream)
        cu.MemFreeAsync(address, stream)
    node, graph = cu.stand_in.objects[graph.value][3], cu.instantiate(graph)
    for given, count in ((table, 100), (cu.table(cu.malloc(400)), 100 + bug)):
        cu.GraphExecKernelNodeSetParams_v2(graph, node, fill_node(cu, given, count, "fill_through"))
        cu.GraphLaunch(graph, stream)


@scenario("graph memory", "stand-in")
def child_captured_after_its_parent(cu, bug):
    """use-after-free|no edge of the graph"""
    stream = cu.stream()
    with cu.capture(stream) as graph:
        address = cu.get("MemAllocAsync", 400, stream)
        cu.MemFreeAsync(address, stream)
    made, freed = cu.stand_in.objects[graph.value]
    child = cu.get("GraphAddChildGraphNode", graph, *handle_list(made), captured_fill(cu, address))
    if not bug:
        add_edge(cu, graph, child, freed)
    cu.GraphLaunch(cu.instantiate(graph), 0)


@scenario("graph memory", "stand-in")
def child_that_is_replaced(cu, bug):
    """out-of-bounds|400-byte graph allocation"""
    graph, children = cu.get("GraphCreate", 0), [cu.get("GraphCreate", 0) for _ in range(2)]
    made, address = add_allocation(cu, graph, 400)
    add_fill(cu, children[0], address, 50)
    add_fill(cu, children[1], address, 100 + bug)
    node = cu.get("GraphAddChildGraphNode", graph, *handle_list(made), children[0])
    add_free(cu, graph, address, node)
    graph = cu.instantiate(graph)
    cu.GraphLaunch(graph, 0)
    cu.GraphExecChildGraphNodeSetParams(graph, node, children[1])
    cu.GraphLaunch(graph, 0)


@scenario("graph memory")
def fill_between_equal_temporaries(cu, bug):
    """use-after-free|first = cu.get("MemAllocAsync"|cu.MemFreeAsync(first, stream)"""
    stream = cu.stream()
    with cu.capture(stream) as graph:
        first = cu.get("MemAllocAsync", 400, stream)
        cu.MemsetD32Async(first, 0, 100, stream)
        cu.MemFreeAsync(first, stream)
        if bug:
            cu.MemsetD32Async(first, 0, 100, stream)
        cu.MemFreeAsync(cu.get("MemAllocAsync", 400, stream), stream)
    cu.GraphLaunch(cu.instantiate(graph), 0)
