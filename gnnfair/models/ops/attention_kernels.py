"""The CPU's loops behind `attention.attend`.

Weights and scores are [heads, edges], and a node's vector for a head is row head · nodes + node. Heads go
four at a time, to share each load of a source, and any that remain go singly.
"""

from typing import Any

import numpy as np

from gnnfair.models.ops.launch import Floats, Indices, inlined, kernel, width_of
from gnnfair.models.ops.simd import (
    LANES,
    add_to,
    exp,
    lane_sum,
    lane_sums,
    larger,
    load,
    prefetch,
    splat,
    store,
)

AHEAD = 16  # edges between fetching a source and using it


@kernel
def attend(
    part: int,
    parts: int,
    shares: Indices,
    starts: Indices,
    edges: Indices,
    queries: Floats,
    keys: Floats,
    values: Floats,
    weights: Floats,
    out: Floats,
) -> None:
    for node in range(shares[part], shares[part + 1]):
        first, last = starts[node], starts[node + 1]
        _dot_edges(queries, node, starts, edges, keys, weights)
        for head in range(len(weights)):
            highest, total = np.float32(-3e38), np.float32(0)
            for edge in range(first, last):
                highest = larger(highest, weights[head, edge])
            for edge in range(first, last):
                weights[head, edge] = exp(weights[head, edge] - highest)
                total += weights[head, edge]
            scale = np.float32(1) / total
            for edge in range(first, last):
                weights[head, edge] *= scale
        _sum_edges(out, node, starts, edges, values, weights)


@kernel
def score_gradients(
    part: int,
    parts: int,
    shares: Indices,
    starts: Indices,
    edges: Indices,
    keys: Floats,
    values: Floats,
    weights: Floats,
    grad: Floats,
    grad_scores: Floats,
    grad_queries: Floats,
) -> None:
    """Also fill `grad_queries`, unless it is empty."""
    for node in range(shares[part], shares[part + 1]):
        first, last = starts[node], starts[node + 1]
        _dot_edges(grad, node, starts, edges, values, grad_scores)
        for head in range(len(weights)):
            expected = np.float32(0)
            for edge in range(first, last):
                expected += weights[head, edge] * grad_scores[head, edge]
            for edge in range(first, last):
                grad_scores[head, edge] = weights[head, edge] * (grad_scores[head, edge] - expected)
        if len(grad_queries):
            _sum_edges(grad_queries, node, starts, edges, keys, grad_scores)


@kernel
def spread(
    part: int,
    parts: int,
    starts: Indices,
    edges: Indices,
    own: Indices,
    queries: Floats,
    grad_scores: Floats,
    grad_keys: Floats,
    grad: Floats,
    weights: Floats,
    grad_values: Floats,
    is_shared: bool,
) -> None:
    """Sum each edge's gradients into its source's key and value, which may be one.

    Each part owns a range of sources and lists their edges, with their nodes, so that no two write one row.
    """
    heads, n_nodes = len(weights), len(starts) - 1
    low, high, count = len(grad_keys) * part // parts, len(grad_keys) * (part + 1) // parts, 0
    for node in range(n_nodes):
        for edge in range(starts[node], starts[node + 1]):
            own[part, 2 * count], own[part, 2 * count + 1] = edge, node
            count += (low <= edges[edge]) & (edges[edge] < high)
    for k in range(low * width_of(grad_keys), high * width_of(grad_keys), LANES):
        store(grad_keys, 0, k, splat(0))
    for k in range(low * width_of(grad_values), 0 if is_shared else high * width_of(grad_values), LANES):
        store(grad_values, 0, k, splat(0))
    in_fours = heads - heads % 4 if is_shared else 0
    for i in range(count):
        edge, node = own[part, 2 * i], own[part, 2 * i + 1]
        source, ahead = edges[edge], edges[own[part, 2 * min(i + AHEAD, count - 1)]]
        for h in range(0, in_fours, 4):
            row, a, b = h * n_nodes + node, _four_heads(grad_scores, h, edge), _four_heads(weights, h, edge)
            for k in range(0, width_of(grad_keys), LANES):
                prefetch(grad_keys, ahead, k)
                add_to(
                    grad_keys,
                    source,
                    k,
                    _weighted(a, queries, row, n_nodes, k) + _weighted(b, grad, row, n_nodes, k),
                )
        for h in range(in_fours, heads):
            for k in range(0, width_of(grad_keys), LANES):
                add_to(
                    grad_keys, source, k, splat(grad_scores[h, edge]) * load(queries, h * n_nodes + node, k)
                )
            for k in range(0, width_of(grad_values), LANES):
                add_to(grad_values, source, k, splat(weights[h, edge]) * load(grad, h * n_nodes + node, k))


@inlined
def _four_heads(weights: Floats, h: int, edge: int) -> tuple:
    return weights[h, edge], weights[h + 1, edge], weights[h + 2, edge], weights[h + 3, edge]


@inlined
def _weighted(weights: tuple, vectors: Floats, row: int, step: int, k: int) -> Any:
    total = splat(weights[0]) * load(vectors, row, k) + splat(weights[1]) * load(vectors, row + step, k)
    total += splat(weights[2]) * load(vectors, row + 2 * step, k)
    return total + splat(weights[3]) * load(vectors, row + 3 * step, k)


@inlined
def _dot_edges(
    vectors: Floats, node: int, starts: Indices, edges: Indices, sources: Floats, dots: Floats
) -> None:
    """Set dots[head, e] to the node's vector for that head · sources[e]."""
    heads, n_nodes, width = len(dots), len(starts) - 1, width_of(sources)
    for h in range(0, heads - 3, 4):
        row = h * n_nodes + node
        for edge in range(starts[node], starts[node + 1]):
            ahead = edges[min(edge + AHEAD, len(edges) - 1)]
            a = b = c = d = splat(0)
            for k in range(0, width, LANES):
                prefetch(sources, ahead, k)
                source = load(sources, edges[edge], k)
                a += load(vectors, row, k) * source
                b += load(vectors, row + n_nodes, k) * source
                c += load(vectors, row + 2 * n_nodes, k) * source
                d += load(vectors, row + 3 * n_nodes, k) * source
            dots[h, edge], dots[h + 1, edge], dots[h + 2, edge], dots[h + 3, edge] = lane_sums(a, b, c, d)
    for h in range(heads - heads % 4, heads):
        for edge in range(starts[node], starts[node + 1]):
            a = splat(0)
            for k in range(0, width, LANES):
                a += load(vectors, h * n_nodes + node, k) * load(sources, edges[edge], k)
            dots[h, edge] = lane_sum(a)


@inlined
def _sum_edges(
    sums: Floats, node: int, starts: Indices, edges: Indices, sources: Floats, weights: Floats
) -> None:
    """Set the node's sum for each head to Σ_e weights[head, e] sources[e]."""
    heads, n_nodes, first, last = len(weights), len(starts) - 1, starts[node], starts[node + 1]
    for k in range(0, width_of(sources), LANES):
        for h in range(0, heads - 3, 4):
            a = b = c = d = splat(0)
            for edge in range(first, last):
                source = load(sources, edges[edge], k)
                a += splat(weights[h, edge]) * source
                b += splat(weights[h + 1, edge]) * source
                c += splat(weights[h + 2, edge]) * source
                d += splat(weights[h + 3, edge]) * source
            store(sums, h * n_nodes + node, k, a)
            store(sums, (h + 1) * n_nodes + node, k, b)
            store(sums, (h + 2) * n_nodes + node, k, c)
            store(sums, (h + 3) * n_nodes + node, k, d)
        for h in range(heads - heads % 4, heads):
            a = splat(0)
            for edge in range(first, last):
                a += splat(weights[h, edge]) * load(sources, edges[edge], k)
            store(sums, h * n_nodes + node, k, a)
