"""Softmax attention over each node's edges. The fused form never holds a vector per edge."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gnnfair.models.ops import attention_kernels as kernels
from gnnfair.models.ops.dispatch import are_rows, arrays, blank, is_fused, n_parts, pad_rows, trim_rows


def attend(
    queries: Tensor, keys: Tensor, starts: Tensor, edges: Tensor, values: Tensor | None = None
) -> Tensor:
    """Return Σ_e softmax_e(query · keys[e]) values[e] for each node and head, or zero without an edge.

    `queries` is [nodes, heads, width], and the e of node i are edges[starts[i]:starts[i + 1]]. Without
    `values`, the keys serve as both.
    """
    summed = keys if values is None else values
    if is_fused(queries, keys, summed) and _fit_together(queries, keys, starts, edges, summed):
        padded = None if values is None else pad_rows(values)
        return trim_rows(
            _Attend.apply(pad_rows(queries), pad_rows(keys), starts, edges, padded), summed.shape[1]
        )
    n_nodes, heads, _ = queries.shape
    nodes = torch.repeat_interleave(starts.diff(), output_size=len(edges))
    scores = (queries.index_select(0, nodes) * keys.index_select(0, edges)[:, None]).sum(2)
    highest = scores.new_zeros(n_nodes, heads).scatter_reduce(
        0, nodes[:, None].expand_as(scores), scores.detach(), "amax", include_self=False
    )
    weights = (scores - highest.index_select(0, nodes)).exp()
    weights = weights / torch.zeros_like(highest).index_add(0, nodes, weights).index_select(0, nodes)
    messages = weights[:, :, None] * summed.index_select(0, edges)[:, None]
    return messages.new_zeros(n_nodes, heads, summed.shape[1]).index_add(0, nodes, messages)


def are_edges(starts: Tensor, edges: Tensor, n_nodes: int, n_sources: int) -> bool:
    return (
        starts.shape == (n_nodes + 1,)
        and are_rows(starts, 1, len(edges) + 1)
        and are_rows(edges, 1, n_sources)
    )


def _fit_together(queries: Tensor, keys: Tensor, starts: Tensor, edges: Tensor, values: Tensor) -> bool:
    n_nodes, _, width = queries.shape
    return (
        values.ndim == 2
        and keys.shape == (len(values), width)
        and are_edges(starts, edges, n_nodes, len(keys))
    )


class Attention:
    """`attend` on arrays of whole vectors. The kernels take the heads of a node as consecutive rows."""

    def __init__(
        self, queries: NDArray, keys: NDArray, starts: NDArray, edges: NDArray, values: NDArray
    ) -> None:
        self.keys, self.values = keys, values
        self.n_nodes, self.heads, width = queries.shape
        self.queries, self.weights = queries.reshape(-1, width), blank(self.heads, len(edges))
        self.edges = starts, edges
        # Each thread gets a run of nodes with about the same work.
        work, parts = starts + 4 * np.arange(len(starts)), n_parts()
        self.shares = work.searchsorted([*(work[-1] * part // parts for part in range(parts)), work[-1]])

    def output(self) -> NDArray:
        out = blank(len(self.queries), self.values.shape[1])
        kernels.attend(self.shares, *self.edges, self.queries, self.keys, self.values, self.weights, out)
        return out.reshape(self.n_nodes, self.heads, out.shape[1])

    def gradients(self, grad: NDArray, *, of_queries: bool = True) -> tuple[NDArray, NDArray, NDArray]:
        """Return those of the queries, keys and values. Keys that are the values share theirs."""
        keys, values, weights = self.keys, self.values, self.weights
        grad, grad_scores = grad.reshape(-1, values.shape[1]), blank(*weights.shape)
        grad_queries = blank(len(self.queries) * of_queries, keys.shape[1])
        kernels.score_gradients(
            self.shares, *self.edges, keys, values, weights, grad, grad_scores, grad_queries
        )
        grad_keys = blank(*keys.shape)
        grad_values = grad_keys if values is keys else blank(*values.shape)
        kernels.source_gradients(
            *self.edges,
            grad_scores,
            self.queries,
            grad_keys,
            weights,
            grad,
            grad_values,
            n_parts(),
            values is keys,
        )
        return grad_queries.reshape(-1, self.heads, keys.shape[1]), grad_keys, grad_values


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, keys: Tensor, starts: Tensor, edges: Tensor, values: Tensor | None
    ) -> Tensor:
        ctx.is_shared, inputs = values is None, arrays(queries, keys, starts, edges)
        ctx.attention = Attention(*inputs, inputs[1] if values is None else arrays(values)[0])  # type: ignore[call-arg]
        return torch.from_numpy(ctx.attention.output())

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor, None, None, Tensor | None]:
        of_queries = ctx.needs_input_grad[0]
        queries, keys, values = map(
            torch.from_numpy, ctx.attention.gradients(*arrays(grad), of_queries=of_queries)
        )
        return queries if of_queries else None, keys, None, None, None if ctx.is_shared else values
