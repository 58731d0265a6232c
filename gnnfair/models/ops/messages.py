"""One relation's messages, from the nodes' states to the output map.

A batch has far more sources than targets, so the maps before the softmax are multiplied into one on the
targets' side, and so are those after it. The fused form does that without torch, whose dozens of small
operations would take longer than the arithmetic.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gnnfair.models.ops.attention import Attention, are_edges, attend
from gnnfair.models.ops.dense import linear, product, product_gradients
from gnnfair.models.ops.dispatch import arrays, is_fused
from gnnfair.models.ops.simd import LANES

# Above this, NumPy's BLAS would start threads of its own to multiply the maps.
_WIDEST = 96


class Maps(NamedTuple):
    """Weights are [width, width], as in `nn.Linear`. `scoring` and `passing` are [heads, d, d]."""

    query: Tensor
    query_bias: Tensor
    key: Tensor
    scoring: Tensor
    value: Tensor
    value_bias: Tensor
    passing: Tensor
    output: Tensor


def receive(own: Tensor, sources: Tensor, starts: Tensor, edges: Tensor, maps: Maps) -> Tensor:
    """Return output(Σ_e softmax_e(q · k_e) v_e) for each node, with the edges as `attend` takes them.

    Per head, q = query(own), k = key(source) scoring and v = value(source) passing.
    """
    (heads, d, _), width = maps.scoring.shape, own.shape[1]
    if is_fused(own, sources, *maps) and _can_fuse(own, sources, starts, edges, maps):
        return _Receive.apply(own, sources, starts, edges, *maps)
    to_keys = maps.key.view(heads, d, width).mT.bmm(maps.scoring)
    weight, bias = (to_keys.bmm(part.view(heads, d, -1)) for part in (maps.query, maps.query_bias))
    queries = linear(own, weight.view(-1, width), bias.view(-1)).unflatten(1, (heads, width))
    attended = attend(queries, sources, starts, edges).flatten(1)

    to_output = maps.passing.bmm(maps.output.T.unflatten(0, (heads, d)))
    weight = maps.value.view(heads, d, width).mT.bmm(to_output)
    received = linear(attended, weight.view(-1, width).T, maps.value_bias @ to_output.view(-1, width))
    return received * (starts.diff() > 0)[:, None]  # without an edge, not even the value's bias arrives


def _can_fuse(own: Tensor, sources: Tensor, starts: Tensor, edges: Tensor, maps: Maps) -> bool:
    width = len(maps.output)
    return (
        width % LANES == 0
        and width <= _WIDEST
        and own.shape[1:] == sources.shape[1:] == (width,)
        and maps.query.shape == maps.key.shape == maps.value.shape == maps.output.shape == (width, width)
        and are_edges(starts, edges, len(own), len(sources))
    )


class _Folded:
    """Per head, leftᵀ middle right."""

    def __init__(self, left: NDArray, middle: NDArray, right: NDArray) -> None:
        self.left, self.right = (side.reshape(*middle.shape[:2], -1) for side in (left, right))
        self.middle, self.tail = middle, middle @ self.right
        self.product = self.left.mT @ self.tail

    def gradients(self, grad: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        grad_tail = self.left @ grad
        left, right = self.tail @ grad.mT, self.middle.mT @ grad_tail
        return left.reshape(-1, left.shape[2]), grad_tail @ self.right.mT, right.reshape(-1, right.shape[2])


class _Receive(torch.autograd.Function):
    """A bias is one more column of its weight."""

    @staticmethod
    @np.errstate(all="ignore")  # the training loop reports divergence
    def forward(ctx: Any, *tensors: Tensor) -> Tensor:
        own, sources, starts, edges, *maps = arrays(*tensors)
        query, query_bias, key, scoring, value, value_bias, passing, output = maps
        heads, (n_nodes, width) = len(scoring), own.shape
        ctx.before = _Folded(key, scoring, np.column_stack([query, query_bias]))
        ctx.after = _Folded(np.column_stack([value, value_bias]), passing, output.T)
        before, after = ctx.before.product.reshape(-1, width + 1), ctx.after.product
        ctx.weights = before[:, :-1], after[:, :-1].reshape(-1, width)

        queries = product(own, ctx.weights[0].T, before[:, -1]).reshape(n_nodes, heads, width)
        ctx.attention = Attention(queries, sources, starts, edges, sources)
        ctx.own, ctx.attended = own, ctx.attention.output().reshape(n_nodes, heads * width)
        received = product(ctx.attended, ctx.weights[1], after[:, -1].sum(0))
        ctx.lonely = np.flatnonzero(starts[1:] == starts[:-1])
        received[ctx.lonely] = 0
        return torch.from_numpy(received)

    @staticmethod
    @np.errstate(all="ignore")
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (grad_received,), (heads, _, width) = arrays(grad), ctx.after.product.shape
        sums, after = product_gradients(ctx.attended, grad_received), np.empty_like(ctx.after.product)
        after[:, :-1] = sums[:-1].reshape(heads, width, width)
        after[:, -1] = sums[-1] - grad_received[ctx.lonely].sum(0)
        value, passing, output = ctx.after.gradients(after)

        queries, sources, _ = ctx.attention.gradients(product(grad_received, ctx.weights[1].T))
        queries = queries.reshape(ctx.attended.shape)
        before = product_gradients(ctx.own, queries).T.reshape(heads, width, width + 1)
        key, scoring, query = ctx.before.gradients(before)
        maps = query[:, :-1], query[:, -1], key, scoring, value[:, :-1], value[:, -1], passing, output.T
        states = product(queries, ctx.weights[0]), sources
        return *map(torch.from_numpy, states), None, None, *map(torch.from_numpy, maps)
