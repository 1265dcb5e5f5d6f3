"""The stand-in driver's graphs as they are built. A graph is a list of its nodes' handles."""

import ctypes
from ctypes import c_int, c_uint64
from dataclasses import replace

from driver_api import (
    UPDATABLE,
    AllocationNode,
    ConditionalNode,
    CopyNode,
    FillNode,
    KernelNode,
)
from stand_in_operations import (
    Allocation,
    Branch,
    Child,
    Copy,
    EventRecord,
    EventWait,
    Fill,
    Free,
    Kernel,
    Operation,
)
from stand_in_parts import INVALID_VALUE, DriverError, low, put, put_list, word, words


def copied(kind, address):
    return kind.from_buffer_copy(kind.from_address(address))


def put_structure(out, structure):
    ctypes.memmove(out, ctypes.byref(structure), ctypes.sizeof(structure))


class Graphs:
    def __init__(self):
        super().__init__()
        self.edges = {}  # the nodes that each must follow
        self.graph_memory = set()  # the addresses of allocation nodes, which are kept for good

    def add_node(self, out, graph, after, operation):
        handle = self.new(out, operation)
        self.objects[graph].append(handle)
        self.edges[handle] = list(after)
        return handle

    def with_ancestors(self, nodes):
        found, left = set(), list(nodes)
        while left:
            if (node := left.pop()) not in found:
                found.add(node)
                left += self.edges[node]
        return found

    def node_of(self, kind, handle):
        if not isinstance(self.objects[handle], kind):
            raise DriverError(INVALID_VALUE)
        return self.objects[handle]

    def cuGraphCreate(self, out):
        self.new(out, [])

    def cuGraphDestroy(self, graph):
        for node in self.objects.pop(graph):
            del self.objects[node], self.edges[node]

    def cuGraphDestroyNode(self, node):
        del self.objects[node], self.edges[node]
        for nodes in (*self.objects.values(), *self.edges.values()):
            if isinstance(nodes, list) and node in nodes:
                nodes.remove(node)

    def cuGraphClone(self, out, graph):
        clones = {node: self.new(0, replace(self.objects[node])) for node in self.objects[graph]}
        self.edges |= {new: [clones[n] for n in self.edges[old]] for old, new in clones.items()}
        self.new(out, list(clones.values()))

    def cuGraphGetNodes(self, graph, nodes, count):
        put_list(nodes, count, self.objects[graph])

    def cuGraphNodeGetType(self, node, out):
        put(out, self.objects[node].TYPE, c_int)

    def cuGraphAddDependencies(self, graph, sources, targets, count):
        for source, target in zip(words(sources, count), words(targets, count), strict=True):
            self.edges[target].append(source)

    def cuGraphGetEdges_v2(self, graph, sources, targets, data, count):
        edges = [(source, node) for node in self.objects[graph] for source in self.edges[node]]
        put_list(sources, count, [source for source, _ in edges])
        put_list(targets, count, [target for _, target in edges])
        if data:
            ctypes.memset(data, 0, 8 * word(count))

    def cuGraphAddEmptyNode(self, out, graph, after, count):
        self.add_node(out, graph, words(after, count), Operation())

    def cuGraphAddNode_v2(self, out, graph, after, edges, count, description):
        where, given = (out, graph, after, count), description + ConditionalNode.handle.offset
        {
            Kernel.TYPE: lambda: self.cuGraphAddKernelNode_v2(*where, given),
            Copy.TYPE: lambda: self.cuGraphAddMemcpyNode(*where, given + 16),
            Fill.TYPE: lambda: self.cuGraphAddMemsetNode(*where, given),
            Child.TYPE: lambda: self.cuGraphAddChildGraphNode(*where, word(given)),
            Operation.TYPE: lambda: self.cuGraphAddEmptyNode(*where),
            EventWait.TYPE: lambda: self.cuGraphAddEventWaitNode(*where, word(given)),
            EventRecord.TYPE: lambda: self.cuGraphAddEventRecordNode(*where, word(given)),
            Allocation.TYPE: lambda: self.cuGraphAddMemAllocNode(*where, given),
            Free.TYPE: lambda: self.cuGraphAddMemFreeNode(*where, word(given)),
            Branch.TYPE: lambda: self.add_branch(*where, ConditionalNode.from_address(description)),
        }[low(word(description))]()

    # Kernels.

    def described(self, description):
        given = KernelNode.from_address(description)
        return self.node(given.function or given.kernel, given.shape, given.parameters, given.extra)

    def cuGraphAddKernelNode_v2(self, out, graph, after, count, description):
        self.add_node(out, graph, words(after, count), self.described(description))

    def cuGraphKernelNodeSetAttribute(self, node, attribute, value):
        assert low(attribute) == UPDATABLE
        self.objects[node].updatable = c_int.from_address(value).value

    def cuGraphKernelNodeGetAttribute(self, node, attribute, value):
        put(value, low(attribute) == UPDATABLE and self.objects[node].updatable, c_int)

    def cuGraphKernelNodeGetParams_v2(self, handle, out):
        node = self.objects[handle]
        node.places = (ctypes.c_char_p * len(node.arguments))(*node.arguments)
        put_structure(out, KernelNode(node.function, node.shape, ctypes.addressof(node.places)))

    def cuGraphKernelNodeSetParams_v2(self, node, description):
        updatable = self.objects[node].updatable
        self.objects[node] = replace(self.described(description), updatable=updatable)

    # Graphs within graphs.

    def cuGraphAddChildGraphNode(self, out, graph, after, count, child):
        after = words(after, count)
        self.cuGraphClone(out, child)
        self.add_node(out, graph, after, Child(word(out)))

    def cuGraphChildGraphNodeGetGraph(self, node, out):
        put(out, self.objects[node].body)

    def cuGraphConditionalHandleCreate(self, out, graph, context, value):
        self.new(out, bool(low(value)))

    def add_branch(self, out, graph, after, count, given):
        given.bodies = (c_uint64 * 1)(self.new(0, []))
        self.objects[self.new(0, None)] = given._objects  # the driver owns the list of bodies
        branch = Branch(given.bodies[0], self.objects[given.handle])
        self.add_node(out, graph, words(after, count), branch)

    # Copies and fills.

    def cuGraphAddMemcpyNode(self, out, graph, after, count, description):
        self.add_node(out, graph, words(after, count), Copy(copied(CopyNode, description)))

    def cuGraphMemcpyNodeGetParams(self, node, out):
        put_structure(out, self.node_of(Copy, node).described)

    def cuGraphMemcpyNodeSetParams(self, node, description):
        self.node_of(Copy, node).described = copied(CopyNode, description)

    def cuGraphAddMemsetNode(self, out, graph, after, count, description):
        self.add_node(out, graph, words(after, count), Fill(copied(FillNode, description)))

    def cuGraphMemsetNodeGetParams(self, node, out):
        put_structure(out, self.node_of(Fill, node).described)

    def cuGraphMemsetNodeSetParams(self, node, description):
        self.node_of(Fill, node).described = copied(FillNode, description)

    # Events.

    def cuGraphAddEventRecordNode(self, out, graph, after, count, event):
        self.add_node(out, graph, words(after, count), EventRecord(event))

    def cuGraphEventRecordNodeGetEvent(self, node, out):
        put(out, self.node_of(EventRecord, node).event)

    def cuGraphAddEventWaitNode(self, out, graph, after, count, event):
        self.add_node(out, graph, words(after, count), EventWait(event))

    def cuGraphEventWaitNodeGetEvent(self, node, out):
        put(out, self.node_of(EventWait, node).event)

    # Memory.

    def allocation_node(self, graph, after, described):
        """It takes an address of its graph's whose last free it follows, if that has the room."""
        past, last_nodes = self.with_ancestors(after), {}
        for handle in self.objects[graph]:
            match self.objects[handle]:
                case Allocation(other):
                    last_nodes[other.address] = None
                case Free(address) if address in last_nodes:
                    last_nodes[address] = handle
        free = (address for address, last in last_nodes.items() if last in past)
        fitting = (address for address in free if self.sizes[address] >= described.size)
        described.address = next(fitting, 0) or self.allocate(described.size)
        self.graph_memory.add(described.address)
        return Allocation(AllocationNode.from_buffer_copy(described))

    def free_node(self, address):
        if address not in self.graph_memory:
            raise DriverError(INVALID_VALUE)
        return Free(address)

    def cuGraphAddMemAllocNode(self, out, graph, after, count, description):
        after, described = words(after, count), AllocationNode.from_address(description)
        self.add_node(out, graph, after, self.allocation_node(graph, after, described))

    def cuGraphMemAllocNodeGetParams(self, node, out):
        put_structure(out, self.node_of(Allocation, node).described)

    def cuGraphAddMemFreeNode(self, out, graph, after, count, address):
        self.add_node(out, graph, words(after, count), self.free_node(address))

    def cuGraphMemFreeNodeGetParams(self, node, out):
        put(out, self.node_of(Free, node).address)
