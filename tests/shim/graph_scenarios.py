"""Graphs: captured, built, changed and replayed."""

import ctypes
from ctypes import byref

from driver_api import KernelNode, parameter_list, shape
from scenario_parts import FILLED, blocks, scenario

from cucatch.run import client


def captured_fill(cu, address, count=100, kernel="fill"):
    stream = cu.stream()
    with cu.capture(stream) as graph:
        cu.launch(kernel, 128, address, count, stream=stream)
    return graph


@scenario("graphs")
def first_launch_is_captured(cu, bug):
    """out-of-bounds|in captured_fill"""
    address = cu.malloc(400)
    graph = captured_fill(cu, cu.table(address), 100 + bug, "fill_through")
    cu.GraphLaunch(cu.instantiate(graph), cu.stream())
    assert cu.read(address, 100) == FILLED


@scenario("graphs")
def replay_after_free(cu, bug):
    """use-after-free|by kernel fill|kernels.cu:5|a graph was launched|cu.MemFree_v2(address)"""
    address = cu.malloc(400)
    graph = cu.instantiate(cu.get("GraphClone", captured_fill(cu, address)))
    cu.GraphLaunch(graph, 0)
    if bug:
        cu.MemFree_v2(address)
    cu.GraphLaunch(graph, 0)
    cu.CtxSynchronize()
    cu.GraphExecDestroy(graph)


@scenario("graphs")
def child_graph(cu, bug):
    """use-after-free"""
    (address,), parent = blocks(cu, 400), cu.get("GraphCreate", 0)
    cu.get("GraphAddChildGraphNode", parent, None, 0, captured_fill(cu, address))
    graph = cu.instantiate(parent)
    if bug:
        client.release_allocation(address)
    cu.GraphLaunch(graph, 0)


@scenario("graphs")
def temporary_of_a_capture(cu, bug):
    """use-after-free"""
    arena, stream, pool = cu.malloc(4096), cu.stream(), client.register_pool("test tensor")
    with cu.capture(stream) as graph:
        for size in (400, 200):
            client.declare_allocation(arena, size, 512, pool)
            cu.launch("fill", 128, arena, size // 4, stream=stream)
            client.release_allocation(arena, pool)
    graph = cu.instantiate(graph)
    cu.GraphLaunch(graph, stream)
    client.declare_allocation(arena if bug else arena + 512, 400, 512, pool)
    cu.GraphLaunch(graph, stream)


@scenario("graphs", "gpu")
def allocation_inside_a_graph(cu, bug):
    """out-of-bounds|400-byte graph allocation"""
    stream = cu.stream()
    with cu.capture(stream) as graph:
        address = cu.get("MemAllocAsync", 400, stream)
        cu.launch("fill", 128, address, 100 + bug, stream=stream)
        cu.MemFreeAsync(address, stream)
    graph = cu.instantiate(graph)
    for _ in range(2):
        cu.GraphLaunch(graph, stream)


def fill_node(cu, address, count, kernel="fill"):
    parameters = parameter_list(address, count)
    node = KernelNode(cu.kernel(kernel), shape(128), ctypes.addressof(parameters))
    node.keeps = parameters
    return byref(node)


def one_node_graph(cu, address, count=100, kernel="fill", graph=None):
    graph, node = graph or cu.get("GraphCreate", 0), fill_node(cu, address, count, kernel)
    return graph, cu.get("GraphAddKernelNode_v2", graph, None, 0, node)


@scenario("graphs")
def node_read_and_set_again(cu, bug):
    """out-of-bounds"""
    address, described = cu.malloc(400), KernelNode()
    graph, node = one_node_graph(cu, cu.malloc(4))
    cu.GraphKernelNodeGetParams_v2(node, byref(described))
    assert described.function == cu.kernel("fill")
    parameters = parameter_list(address, 100 + bug)
    described.parameters = ctypes.addressof(parameters)
    cu.GraphKernelNodeSetParams_v2(node, byref(described))
    cu.GraphLaunch(cu.instantiate(graph), 0)
    assert cu.read(address, 100) == FILLED


@scenario("graphs", "stand-in")
def node_given_both_handles_as_the_runtime_does(cu, bug):
    """out-of-bounds"""
    given, read, graph = (
        fill_node(cu, cu.malloc(400), 100 + bug),
        KernelNode(),
        cu.get("GraphCreate", 0),
    )
    given._obj.kernel = 0x1234
    node = cu.get("GraphAddKernelNode_v2", graph, None, 0, given)
    cu.GraphKernelNodeGetParams_v2(node, byref(read))
    cu.GraphLaunch(cu.instantiate(graph), 0)
    assert read.function == given._obj.function and (read.kernel or not bug)


@scenario("graphs")
def instantiated_node_moved(cu, bug):
    """use-after-free"""
    old, new = cu.malloc(400), cu.malloc(400)
    graph, node = one_node_graph(cu, old)
    graph = cu.instantiate(graph)
    cu.GraphExecKernelNodeSetParams_v2(graph, node, fill_node(cu, new, 100))
    cu.MemFree_v2(new if bug else old)
    cu.GraphLaunch(graph, 0)
    assert bug or cu.read(new, 100) == FILLED


@scenario("graphs")
def graph_updated(cu, bug):
    """out-of-bounds"""
    old, new = cu.malloc(400), cu.malloc(400)
    graph = cu.instantiate(captured_fill(cu, old))
    cu.GraphExecUpdate_v2(graph, captured_fill(cu, new, 100 + bug), ctypes.create_string_buffer(64))
    cu.MemFree_v2(old)
    cu.GraphLaunch(graph, 0)
    assert cu.read(new, 100) == FILLED


@scenario("graphs")
def disabled_node(cu, bug):
    """use-after-free"""
    address = cu.malloc(400)
    graph, node = one_node_graph(cu, address)
    graph = cu.instantiate(graph)
    cu.GraphNodeSetEnabled(graph, node, int(bug))
    cu.MemFree_v2(address)
    cu.GraphLaunch(graph, 0)
