"""The stand-in driver's instantiated graphs, and their launches."""

import graphlib
from dataclasses import replace

from driver_api import CopyNode, FillNode
from stand_in_graphs import copied
from stand_in_operations import (
    Allocation,
    Child,
    Copy,
    EventRecord,
    EventWait,
    Fill,
    Free,
    Kernel,
    Operation,
)
from stand_in_parts import INVALID_VALUE, DriverError, low

AUTO_FREE = 1


class Instance(dict):
    """Operations by their nodes' handles, each after those that it must follow."""

    def __init__(self, flags=0):
        self.flags, self.edges, self.last_launch = flags, {}, ()


class Replays:
    def __init__(self):
        super().__init__()
        self.live_graph_memory = set()  # as of the last launch, whether or not that has run

    def flatten(self, graph, instance, before=()):
        edges = {handle: self.edges[handle] for handle in self.objects[graph]}
        for handle in graphlib.TopologicalSorter(edges).static_order():
            node, after = self.objects[handle], [*before, *edges[handle]]
            if isinstance(node, Child) and node.taken:
                self.flatten(node.body, instance, after)
                after = after + self.objects[node.body]
            instance[handle], instance.edges[handle] = replace(node), after
        return instance

    def cuGraphInstantiateWithFlags(self, out, graph, flags):
        instance = self.flatten(graph, Instance(flags))
        for node in instance.values():
            if isinstance(node, Kernel):
                node.allows_patches = self.objects[node.function].module in self.sanitizer.patched
        self.new(out, instance)

    def change_node(self, graph_exec, handle, operation):
        """Launches that are queued keep the old one."""
        operation.enabled = self.objects[graph_exec][handle].enabled
        self.objects[graph_exec][handle] = operation

    def cuGraphExecUpdate_v2(self, graph_exec, graph):
        nodes = self.flatten(graph, Instance()).values()
        for handle, node in zip(self.objects[graph_exec], nodes, strict=True):
            self.change_node(graph_exec, handle, node)

    def cuGraphExecKernelNodeSetParams_v2(self, graph_exec, node, description):
        assert node in self.objects, "a node that has been destroyed"
        self.change_node(graph_exec, node, self.described(description))

    def cuGraphExecMemcpyNodeSetParams(self, graph_exec, node, description):
        self.node_of(Copy, node)
        self.change_node(graph_exec, node, Copy(copied(CopyNode, description)))

    def cuGraphExecMemsetNodeSetParams(self, graph_exec, node, description):
        self.node_of(Fill, node)
        self.change_node(graph_exec, node, Fill(copied(FillNode, description)))

    def cuGraphExecChildGraphNodeSetParams(self, graph_exec, node, child):
        old = self.objects[self.node_of(Child, node).body]
        for handle, new in zip(old, self.objects[child], strict=True):
            self.change_node(graph_exec, handle, replace(self.objects[new]))

    def cuGraphNodeSetEnabled(self, graph_exec, node, enabled):
        self.objects[graph_exec][node].enabled = low(enabled)

    def free_graph_memory(self, address):
        if address not in self.live_graph_memory:
            raise DriverError(INVALID_VALUE)
        self.live_graph_memory.remove(address)

    def account_for_memory(self, instance):
        """A launch may not allocate what is live, nor free what is not."""
        live = set(self.live_graph_memory)
        for node in instance.values():
            if isinstance(node, Allocation):
                if node.described.address in live and not instance.flags & AUTO_FREE:
                    raise DriverError(INVALID_VALUE)
                live.add(node.described.address)
            elif isinstance(node, Free):
                if node.address not in live:
                    raise DriverError(INVALID_VALUE)
                live.remove(node.address)
        self.live_graph_memory = live

    def cuGraphLaunch(self, graph_exec, stream=0):
        """It also follows the last launch of the same instance, on whatever stream."""
        instance, stream, works = self.objects[graph_exec], self.stream(stream), {}
        self.require_uncaptured(stream)
        before = (*self.past(stream), *instance.last_launch)
        self.account_for_memory(instance)
        for handle, node in instance.items():
            after = [works[other] for other in instance.edges[handle]] or before
            if isinstance(node, EventWait):
                after = (*after, *self.recorded(node.event))
            works[handle] = self.enqueue(node if node.enabled else Operation(), after)
            if isinstance(node, EventRecord):
                self.record(node.event, [works[handle]])
        instance.last_launch = tuple(works.values()) or before
        self.move_on(stream, *instance.last_launch)
