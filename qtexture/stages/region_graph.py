"""A weighted graph for greedy merging: find the cheapest edge, contract it, update the costs."""

from typing import NamedTuple

import numpy as np

from .._core.arrays import Array
from .._core.jit import inner, serial


class RegionGraph(NamedTuple):
    """An undirected graph with a priority queue of its edges.

    Endpoint `2 * edge + side` is `edges[edge, side]`. A removed edge has the endpoints -1.
    """

    edges: Array  # (E, 2) node indices
    costs: Array  # (E,) infinite for a removed edge
    tie_keys: Array  # (E,) of equal costs, the lowest key is first
    tree: Array  # (2E,) a tournament tree of edge indices: entry 1 is the cheapest edge
    first_endpoints: Array  # (nodes,) the head of each node's linked list of endpoints, or -1
    next_endpoints: Array  # (2E,) the links of those lists
    visit_marks: Array  # (nodes,) the absorbed node of the last contraction that reached each
    stale_edges: Array  # (E,) starts with the edges whose cost is out of date: initially all


@serial
def _link_endpoints(nodes: Array, first_endpoints: Array, next_endpoints: Array) -> None:
    for endpoint in range(len(nodes)):
        next_endpoints[endpoint] = first_endpoints[nodes[endpoint]]
        first_endpoints[nodes[endpoint]] = endpoint


def create_graph(edges: Array, node_count: int) -> RegionGraph:
    """Return the graph with the distinct (E, 2) `edges`, E > 0. Its costs are not yet set."""
    edges, indices = np.array(edges, np.int64, order="C"), np.arange(len(edges))
    first_endpoints, next_endpoints = np.full(node_count, -1), np.empty(edges.size, np.int64)
    _link_endpoints(edges.reshape(-1), first_endpoints, next_endpoints)
    return RegionGraph(
        edges=edges,
        costs=np.zeros(len(edges)),
        tie_keys=indices.copy(),
        tree=np.concatenate([indices, indices]),
        first_endpoints=first_endpoints,
        next_endpoints=next_endpoints,
        visit_marks=np.full(node_count, -1),
        stale_edges=indices,
    )


@inner
def update_queue(graph: RegionGraph, edge: int) -> None:
    """Restore the order of the queue after a change to the cost or tie key of `edge`."""
    costs, tie_keys, tree = graph.costs, graph.tie_keys, graph.tree
    index = (len(costs) + edge) // 2
    while index:
        a, b = tree[2 * index], tree[2 * index + 1]
        is_first = tie_keys[a] < tie_keys[b] if costs[a] == costs[b] else costs[a] < costs[b]
        tree[index] = a if is_first else b
        index //= 2


@inner
def contract_nodes(graph: RegionGraph, kept: int, absorbed: int) -> int:
    """Move the edges of `absorbed` to `kept`, and remove loops and parallel edges.

    Return the degree of `kept`. Its edges are the first entries of `graph.stale_edges`.
    """
    edges, next_endpoints = graph.edges, graph.next_endpoints
    degree, head = 0, -1
    for node in (kept, absorbed):
        endpoint = graph.first_endpoints[node]
        while endpoint >= 0:
            edge, side, following = endpoint // 2, endpoint % 2, next_endpoints[endpoint]
            neighbour = edges[edge, 1 - side]
            if neighbour >= 0:
                is_loop = (neighbour == kept) | (neighbour == absorbed)
                if is_loop or graph.visit_marks[neighbour] == absorbed:
                    edges[edge, 0] = edges[edge, 1] = -1
                    graph.costs[edge] = np.inf
                    update_queue(graph, edge)
                else:
                    edges[edge, side], graph.visit_marks[neighbour] = kept, absorbed
                    next_endpoints[endpoint], head = head, endpoint
                    graph.stale_edges[degree] = edge
                    degree += 1
            endpoint = following
    graph.first_endpoints[kept] = head
    return degree


def find_adjacent_pairs(labels: Array) -> Array:
    """Return the distinct pairs of labels, (E, 2) and sorted, that meet along a pixel edge."""
    label_count, keys = int(labels.max()) + 1, []
    for first, second in (labels[1:], labels[:-1]), (labels[:, 1:], labels[:, :-1]):
        is_boundary = first != second
        a, b = first[is_boundary].astype(np.int64), second[is_boundary]
        keys.append(np.minimum(a, b) * label_count + np.maximum(a, b))
    return np.column_stack(np.divmod(np.unique(np.concatenate(keys)), label_count))
