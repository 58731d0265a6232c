"""Softmax attention over each node's edges. The fused form never holds a vector per edge."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from gnnfair.models.ops import attention_kernels as kernels
from gnnfair.models.ops.dispatch import are_rows, blank, is_fused, n_parts, pad_rows, trim_rows
from gnnfair.models.ops.gpu import WIDEST, with_gpu_form


def _example(rng: np.random.Generator) -> dict[str, Any]:
    edges = {"starts": np.array([0, 3, 3, 700, 705]), "edges": rng.integers(3, size=711) * 2}
    return {"queries": rng.normal(0, 0.2, (4, 4, 32)), "keys": rng.normal(size=(6, 32))} | edges


def _fit_together(
    queries: Tensor, keys: Tensor, starts: Tensor, edges: Tensor, values: Tensor | None = None
) -> bool:
    (_, n_nodes, width), values = queries.shape, keys if values is None else values
    return values.ndim == 2 and keys.shape == (len(values), width) and starts.shape == (n_nodes + 1,)


def _suits_a_gpu(
    queries: Tensor, keys: Tensor, starts: Tensor, edges: Tensor, values: Tensor | None = None
) -> bool:
    widest = max(queries.shape[2], 0 if values is None else values.shape[1])
    return (
        _fit_together(queries, keys, starts, edges, values)
        and widest <= WIDEST
        and len(keys) * len(edges) > 0
    )


@with_gpu_form("attention", _example, _suits_a_gpu)
def attend(
    queries: Tensor, keys: Tensor, starts: Tensor, edges: Tensor, values: Tensor | None = None
) -> Tensor:
    """Return Σ_e softmax_e(query · keys[e]) values[e] for each node and head, or zero without an edge.

    `queries` is [heads, nodes, width], and the e of node i are edges[starts[i]:starts[i + 1]]. Without
    `values`, the keys serve as both.
    """
    summed = keys if values is None else values
    fits = is_fused(queries, keys, summed) and _fit_together(queries, keys, starts, edges, summed)
    if fits and are_rows(starts, 1, len(edges) + 1) and are_rows(edges, 1, len(keys)):
        padded = None if values is None else pad_rows(values)
        return trim_rows(
            _Attend.apply(pad_rows(queries), pad_rows(keys), starts, edges, padded), summed.shape[1]
        )
    # One more node takes the edges past the last start.
    queries, places = F.pad(queries, (0, 0, 0, 1)), torch.arange(len(edges), device=edges.device)
    nodes, (heads, n_nodes, _) = torch.searchsorted(starts[1:].long(), places, right=True), queries.shape
    scores = (queries.index_select(1, nodes) * keys.index_select(0, edges)).sum(2)
    highest = scores.new_zeros(heads, n_nodes).scatter_reduce(
        1, nodes.expand_as(scores), scores.detach(), "amax", include_self=False
    )
    weights = (scores - highest.index_select(1, nodes)).exp()
    weights = weights / torch.zeros_like(highest).index_add(1, nodes, weights).index_select(1, nodes)
    messages = weights[:, :, None] * summed.index_select(0, edges)
    return messages.new_zeros(heads, n_nodes, summed.shape[1]).index_add(1, nodes, messages)[:, :-1]


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, keys: Tensor, starts: Tensor, edges: Tensor, values: Tensor | None
    ) -> Tensor:
        ctx.is_shared, (heads, n_nodes, _) = values is None, queries.shape
        values = keys if values is None else values
        # Each thread gets a run of nodes with about the same work.
        work, ctx.parts = starts.numpy() + 4 * np.arange(len(starts)), n_parts()
        shares = torch.from_numpy(work.searchsorted(work[-1] * np.arange(ctx.parts + 1) // ctx.parts))
        weights, out = blank(heads, len(edges)), blank(heads, n_nodes, values.shape[1])
        kernels.attend(shares, starts, edges, queries, keys, values, weights, out, parts=ctx.parts)
        ctx.save_for_backward(shares, starts, edges, queries, keys, values, weights)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor, None, None, Tensor | None]:
        shares, starts, edges, queries, keys, values, weights = ctx.saved_tensors
        of_queries, parts, grad = ctx.needs_input_grad[0], ctx.parts, grad.contiguous()
        grad_scores, grad_queries = (
            blank(*weights.shape),
            blank(len(queries) * of_queries, *queries.shape[1:]),
        )
        kernels.score_gradients(
            shares, starts, edges, keys, values, weights, grad, grad_scores, grad_queries, parts=parts
        )
        grad_keys, own = blank(*keys.shape), torch.empty(parts, 2 * len(edges) + 2, dtype=torch.int32)
        grad_values = grad_keys if ctx.is_shared else blank(*values.shape)
        sides = queries, grad_scores, grad_keys, grad, weights, grad_values
        kernels.spread(starts, edges, own, *sides, ctx.is_shared, parts=parts)
        return (
            grad_queries if of_queries else None,
            grad_keys,
            None,
            None,
            None if ctx.is_shared else grad_values,
        )
