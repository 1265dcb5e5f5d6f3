"""Graph nodes that drop their fixed checks, and those that must not."""

import ctypes
import struct
from ctypes import byref, c_uint64

from driver_api import KernelNode, parameter_list, shape
from remembering_scenarios import (
    CHECKED,
    PARTLY,
    REMEMBERED,
    THREADS,
    new_buffer,
    outcomes,
    repeat_until,
    scatter,
    spread,
    warmed_up,
)
from scenario_parts import scenario
from steering_scenarios import DEVICE_LAUNCH, branch, make_updatable

from cucatch.run import client


def captured(cu, out, count, rate=7):
    stream = cu.stream()
    with cu.capture(stream) as graph:
        spread(cu, out, count, rate, stream)()
    return graph.value


def described(cu, out, count, rate=7, threads=THREADS):
    parameters = parameter_list(out, count - 1, rate)
    node = KernelNode(cu.kernel("spread"), shape(threads), ctypes.addressof(parameters))
    node.keeps = parameters
    return byref(node)


def add(cu, graph, *launch, **options):
    return cu.get("GraphAddKernelNode_v2", graph, None, 0, described(cu, *launch, **options))


def one_node(cu, *launch):
    graph = cu.get("GraphCreate", 0)
    return graph, add(cu, graph, *launch)


def replays(cu, instance, count):
    found = outcomes(cu, *[lambda: cu.GraphLaunch(instance, 0)] * count)
    assert cu.is_real or not cu.stand_in.misused
    return found


def exists(cu, graph):
    return not cu.is_real and graph in cu.stand_in.objects


def update(cu, instance, graph):
    cu.GraphExecUpdate_v2(instance, graph, ctypes.create_string_buffer(64))


def is_still_checked(cu, out, count):
    return outcomes(cu, spread(cu, out, count)) == [CHECKED]


@scenario("settling")
def captured_after_a_warm_up(cu, bug):
    """use-after-free|by kernel spread|a graph was launched"""
    out, count = warmed_up(cu)
    instance = cu.instantiate(captured(cu, out, count, 9))
    assert replays(cu, instance, 1) == [REMEMBERED] and cu.read(out, count)[-1] == 9
    if bug:
        cu.MemFree_v2(out)
    replays(cu, instance, 1)


@scenario("settling")
def same_arguments_in_a_new_shape(cu, bug):
    """out-of-bounds"""
    out, count = warmed_up(cu)
    graph, _ = one_node(cu, out, count)
    add(cu, graph, out, count, threads=count + bug)
    assert replays(cu, cu.instantiate(graph), 1) == [CHECKED, REMEMBERED]


@scenario("settling")
def captured_cold_and_destroyed_at_once(cu, bug):
    """use-after-free|by kernel spread|a graph was launched"""
    out, count = new_buffer(cu)
    graph = captured(cu, out, count, 9)
    instance = cu.instantiate(graph)
    cu.GraphDestroy(graph)
    assert replays(cu, instance, 2) == [CHECKED, REMEMBERED] and not exists(cu, graph)
    cu.MemsetD32_v2(out, 0, count)
    assert replays(cu, instance, 1) == [REMEMBERED] and cu.read(out, count)[-1] == 9
    if bug:
        cu.MemFree_v2(out)
    replays(cu, instance, 1)


@scenario("settling")
def node_with_a_bug_never_settles(cu, bug):
    """out-of-bounds"""
    graph = captured(cu, *new_buffer(cu, short_by=bug))
    instance = cu.instantiate(graph)
    cu.GraphDestroy(graph)
    for _ in range(6):
        assert CHECKED in replays(cu, instance, 1) or not bug
        assert len(client.checkpoint()) == bug
    assert not exists(cu, graph)
    assert replays(cu, instance, 1) == [CHECKED if bug else REMEMBERED]


@scenario("settling")
def settled_node_checks_its_data(cu, bug):
    """out-of-bounds|40-byte|kernel scatter"""
    stream = cu.stream()
    launch, aimed = scatter(cu, stream)
    with cu.capture(stream) as graph:
        launch()
    instance = cu.instantiate(graph)
    cu.GraphDestroy(graph)
    assert replays(cu, instance, 1) == [CHECKED]
    repeat_until(cu, PARTLY, lambda: cu.GraphLaunch(instance, 0))
    assert aimed(9 + bug, lambda: cu.GraphLaunch(instance, 0)) == ([PARTLY], 0 if bug else 7)


@scenario("settling")
def disabled_node_shows_nothing(cu, bug):
    """out-of-bounds"""
    graph, node = one_node(cu, *new_buffer(cu, short_by=bug))
    instance = cu.instantiate(graph)
    cu.GraphNodeSetEnabled(instance, node, 0)
    assert replays(cu, instance, 3) == []
    cu.GraphNodeSetEnabled(instance, node, 1)
    assert replays(cu, instance, 2) == [CHECKED, CHECKED if bug else REMEMBERED]


@scenario("settling")
def node_of_a_child_keeps_its_checks_but_vouches(cu, bug):
    """out-of-bounds"""
    (out, count), parent = new_buffer(cu, short_by=bug), cu.get("GraphCreate", 0)
    cu.get("GraphAddChildGraphNode", parent, None, 0, captured(cu, out, count))
    assert replays(cu, cu.instantiate(parent), 3) == [CHECKED] * 3
    assert len(client.checkpoint()) == bug and is_still_checked(cu, out, count) == bug


@scenario("settling", "stand-in")
def node_of_a_child_changed_by_its_own_handle(cu, bug):
    """out-of-bounds"""
    (out, count), parent = new_buffer(cu, short_by=bug), cu.get("GraphCreate", 0)
    owner = cu.get("GraphAddChildGraphNode", parent, None, 0, captured(cu, out, count))
    instance, child, node = cu.instantiate(parent), c_uint64(), c_uint64()
    cu.GraphChildGraphNodeGetGraph(owner, byref(child))
    cu.GraphGetNodes(child, byref(node), byref(c_uint64(1)))
    cu.GraphExecKernelNodeSetParams_v2(instance, node, described(cu, *new_buffer(cu)))
    replays(cu, instance, 2)
    assert is_still_checked(cu, out, count)


@scenario("settling")
def body_that_is_skipped_shows_nothing(cu, bug):
    """out-of-bounds"""
    (out, count), graph = new_buffer(cu, short_by=bug), cu.get("GraphCreate", 0)
    add(cu, branch(cu, graph, False), out, count)
    assert replays(cu, cu.instantiate(graph), 3) == [CHECKED] * 3
    assert is_still_checked(cu, out, count)


@scenario("settling")
def remembered_launch_in_a_body_is_watched(cu, bug):
    """use-after-free"""
    (out, count), graph = warmed_up(cu), cu.get("GraphCreate", 0)
    add(cu, branch(cu, graph, bug), out, count)
    instance = cu.instantiate(graph)
    cu.MemFree_v2(out)
    assert replays(cu, instance, 1) == [CHECKED]


@scenario("settling", "stand-in")
def remembered_launch_that_the_device_changes(cu, bug):
    """out-of-bounds"""
    out, count = warmed_up(cu)
    graph, node = one_node(cu, out, count)
    make_updatable(cu, node)
    instance = cu.instantiate(graph)
    assert replays(cu, instance, 3) == [CHECKED] * 3
    cu.stand_in.objects[instance][node].arguments[1] = struct.pack("q", count - 1 + bug)
    replays(cu, instance, 1)


@scenario("settling", "stand-in")
def graph_for_the_device_to_launch_keeps_its_checks(cu, bug):
    """use-after-free"""
    out, count = warmed_up(cu)
    instance = cu.instantiate(captured(cu, out, count), DEVICE_LAUNCH)
    assert set(replays(cu, instance, 3)) == {CHECKED}
    if bug:
        cu.MemFree_v2(out)
    replays(cu, instance, 1)
    cu.GraphExecDestroy(instance)


@scenario("settling")
def settled_node_is_changed(cu, bug):
    """out-of-bounds"""
    out, count = new_buffer(cu)
    graph, node = one_node(cu, out, count)
    instance = cu.instantiate(graph)
    assert replays(cu, instance, 2) == [CHECKED, REMEMBERED]
    cu.GraphExecKernelNodeSetParams_v2(instance, node, described(cu, out, count + bug, 9))
    assert replays(cu, instance, 2) == [CHECKED if bug else REMEMBERED] * 2
    assert cu.read(out, count)[-1] == 9


@scenario("settling")
def settled_graph_is_updated(cu, bug):
    """out-of-bounds"""
    instance = cu.instantiate(captured(cu, *new_buffer(cu)))
    assert replays(cu, instance, 2) == [CHECKED, REMEMBERED]
    out, count = new_buffer(cu, short_by=bug)
    for rate, outcome in ((8, CHECKED), (9, CHECKED if bug else REMEMBERED)):
        client.checkpoint()
        update(cu, instance, captured(cu, out, count, rate))
        assert replays(cu, instance, 1) == [outcome] and cu.read(out, count - 1)[-1] == rate


def chain(cu, first, second, *, backwards):
    """The driver pairs nodes by their edges, whichever was made first."""
    graph, step = cu.get("GraphCreate", 0), -1 if backwards else 1
    nodes = [c_uint64(add(cu, graph, *launch)) for launch in (first, second)[::step]][::step]
    cu.GraphAddDependencies(graph, *map(byref, nodes), 1)
    return graph, nodes


@scenario("settling")
def update_whose_nodes_were_made_in_another_order(cu, bug):
    """use-after-free"""
    out, count = new_buffer(cu)
    graph, _ = chain(cu, (out, count, 1), (out, count, 2), backwards=False)
    instance = cu.instantiate(graph)
    cu.GraphDestroy(graph)
    update(cu, instance, chain(cu, (out, count, 3), (out, count, 4), backwards=True)[0])
    for _ in range(3):
        replays(cu, instance, 1)
        assert cu.read(out, count)[-1] == 4
    assert not exists(cu, graph)
    if bug:
        cu.MemFree_v2(out)
        replays(cu, instance, 1)


@scenario("settling")
def node_that_stays_disabled_through_an_update(cu, bug):
    """out-of-bounds"""
    first, second = new_buffer(cu, short_by=bug), new_buffer(cu)
    graph, nodes = chain(cu, second, second, backwards=False)
    instance = cu.instantiate(graph)
    cu.GraphNodeSetEnabled(instance, nodes[0], 0)
    update(cu, instance, chain(cu, first, second, backwards=True)[0])
    replays(cu, instance, 2)
    assert is_still_checked(cu, *first)


@scenario("settling")
def clone_and_its_original_both_settle(cu, bug):
    """use-after-free"""
    out, count = new_buffer(cu)
    graph = captured(cu, out, count)
    clone = cu.get("GraphClone", graph)
    *others, last = map(cu.instantiate, (clone, graph, graph))
    cu.GraphDestroy(graph)
    cu.GraphDestroy(clone)
    assert replays(cu, others[0], 2) + replays(cu, others[1], 1) == [CHECKED, *[REMEMBERED] * 2]
    assert cu.is_real or (exists(cu, graph) and not exists(cu, clone))
    if bug:
        cu.MemFree_v2(out)
    replays(cu, last, 1)
    assert bug or not exists(cu, graph)


@scenario("settling")
def node_destroyed_after_instantiation(cu, bug):
    """out-of-bounds"""
    out, count = new_buffer(cu, short_by=bug)
    graph, node = one_node(cu, out, count, 9)
    instance = cu.instantiate(graph)
    cu.GraphDestroyNode(node)
    assert replays(cu, instance, 3) == [CHECKED] * 3 and cu.read(out, count - 1)[-1] == 9
    cu.GraphDestroy(graph)
    assert not exists(cu, graph)


@scenario("settling", "stand-in")
def held_graph_goes_with_an_instance_that_never_ran(cu, bug):
    """out-of-bounds"""
    out, count = new_buffer(cu, short_by=bug)
    graph = captured(cu, out, count)
    instance = cu.instantiate(graph)
    cu.GraphDestroy(graph)
    assert exists(cu, graph)
    cu.GraphExecDestroy(instance)
    assert not exists(cu, graph) and is_still_checked(cu, out, count)


@scenario("reset")
def device_reset_with_a_held_graph(cu, bug):
    """out-of-bounds"""
    _, count = warmed_up(cu)
    graph = captured(cu, *new_buffer(cu))
    replays(cu, cu.instantiate(graph), 1)
    cu.GraphDestroy(graph)
    cu.DevicePrimaryCtxReset_v2(0)
    cu.open_context()
    instance = cu.instantiate(captured(cu, cu.malloc(4 * (count - bug)), count))
    assert replays(cu, instance, 2) == [CHECKED, CHECKED if bug else REMEMBERED]
