"""Softmax attention over each node's edges. The fused form never holds a vector per edge."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from gnnfair.models.ops import attention_kernels as kernels
from gnnfair.models.ops.dispatch import are_rows, arrays, is_fused, n_parts, pad_rows, trim_rows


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


def _fit_together(queries: Tensor, keys: Tensor, starts: Tensor, edges: Tensor, values: Tensor) -> bool:
    n_nodes, _, width = queries.shape
    return (
        values.ndim == 2
        and keys.shape == (len(values), width)
        and starts.shape == (n_nodes + 1,)
        and are_rows(starts, 1, len(edges) + 1)
        and are_rows(edges, 1, len(keys))
    )


def _shares(starts: Tensor) -> Tensor:
    """Return the bounds that give each thread a run of nodes with about the same work."""
    work, parts = starts.numpy() + 4 * np.arange(len(starts)), n_parts()
    return torch.from_numpy(np.append(work.searchsorted(work[-1] * np.arange(parts) // parts), len(work) - 1))


class _Attend(torch.autograd.Function):
    """The kernels take the heads of a node as consecutive rows."""

    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, keys: Tensor, starts: Tensor, edges: Tensor, values: Tensor | None
    ) -> Tensor:
        ctx.is_shared, ctx.shape = values is None, queries.shape
        queries, values = queries.flatten(0, 1), keys if values is None else values
        out, weights = keys.new_empty(len(queries), values.shape[1]), keys.new_empty(ctx.shape[1], len(edges))
        inputs = _shares(starts), starts, edges, queries, keys, values, weights
        kernels.attend(*arrays(*inputs, out))
        ctx.save_for_backward(*inputs)
        return out.view(*ctx.shape[:2], values.shape[1])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor, None, None, Tensor | None]:
        shares, starts, edges, queries, keys, values, weights = ctx.saved_tensors
        grad, grad_scores = grad.flatten(0, 1).contiguous(), torch.empty_like(weights)
        grad_queries = queries.new_empty(len(queries) * ctx.needs_input_grad[0], queries.shape[1])
        kernels.score_gradients(
            *arrays(shares, starts, edges, keys, values, weights, grad, grad_scores, grad_queries)
        )
        grad_keys = keys.new_zeros(keys.shape)
        grad_values = grad_keys if ctx.is_shared else values.new_zeros(values.shape)
        kernels.source_gradients(
            *arrays(starts, edges, grad_scores, queries, grad_keys, weights, grad, grad_values), n_parts()
        )
        return (
            grad_queries.view(ctx.shape) if ctx.needs_input_grad[0] else None,
            grad_keys,
            None,
            None,
            None if ctx.is_shared else grad_values,
        )
