"""Dominators, joins and natural loops, against networkx on seeded random graphs."""

import random

import networkx as nx
import pytest
from xdsl.ir import Block

from cucatch.analysis.cfg import Graph


def random_graphs(seed):
    """Irreducible ones, self-loops, repeated edges and unreachable blocks are all common."""
    rng = random.Random(seed)
    for _ in range(25):
        blocks = [Block() for _ in range(rng.randint(2, 24))]
        successors = {b: rng.choices(blocks[1:], k=rng.choice([1, 2, 2, 3])) for b in blocks}
        whole = nx.DiGraph(successors)
        reachable = nx.descendants(whole, blocks[0]) | {blocks[0]}
        yield Graph(blocks[0], successors), whole.subgraph(reachable).copy()


def dominators(oracle, entry):
    idom = nx.immediate_dominators(oracle, entry)
    tree = nx.DiGraph((above, block) for block, above in idom.items() if block is not entry)
    return {block: nx.ancestors(tree, block) | {block} for block in oracle}


@pytest.mark.parametrize("seed", range(4))
def test_dominance_and_joins(seed):
    for graph, oracle in random_graphs(seed):
        assert set(graph.order) == set(oracle)
        for block, above in dominators(oracle, graph.entry).items():
            assert {other for other in oracle if graph.dominates(other, block)} == above
        frontiers = nx.DiGraph(nx.dominance_frontiers(oracle, graph.entry))
        for block in oracle:
            first = set(frontiers[block])
            assert graph.joins([block]) == first.union(
                *(nx.descendants(frontiers, b) for b in first)
            )


@pytest.mark.parametrize("seed", range(4))
def test_natural_loops(seed):
    for graph, oracle in random_graphs(seed):
        above, expected = dominators(oracle, graph.entry), {}
        for latch, header in oracle.edges:
            if header in above[latch]:
                body = expected.setdefault(header, {header})
                if latch is not header:
                    body |= {latch} | nx.ancestors(nx.restricted_view(oracle, [header], []), latch)
        assert {loop.header: set(loop.blocks) for loop in graph.loops} == expected
        for loop in graph.loops:
            assert loop.depth == sum(loop.header in body for body in expected.values())
