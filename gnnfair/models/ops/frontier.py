"""Numbering the nodes that a batch reaches."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gnnfair.models.ops.dispatch import are_rows, arrays, is_fused, serial


def extend(known: Tensor, reached: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return `known` followed by the new rows of `reached` in order, and the place of each in that.

    Rows are below `count`, and there is a place for every entry of `reached`.
    """
    if is_fused() and known.is_cpu and are_rows(known, 1, count) and are_rows(reached, 1, count):
        rows, places = map(torch.from_numpy, _extend(*arrays(known, reached), count))
        return rows, places
    is_new = known.new_zeros(count, dtype=torch.bool).index_fill_(0, reached.long(), True)
    rows = torch.cat([known, is_new.index_fill_(0, known, False).nonzero().squeeze(1)])
    places = known.new_empty(count, dtype=torch.int32)
    places.index_copy_(0, rows, torch.arange(len(rows), dtype=torch.int32, device=rows.device))
    return rows, places.index_select(0, reached)


def with_first_rows(x: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return x and x[:count]. The first must feed only operations that make a new tensor for its gradient.

    The gradient of the few rows is then added into that tensor, where torch would make another as large.
    """
    if count == len(x):
        return x, x
    return _WithFirstRows.apply(x, count) if is_fused(x) else (x, x[:count])


class _WithFirstRows(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, count: int) -> tuple[Tensor, Tensor]:
        return x, x[:count]

    @staticmethod
    def backward(ctx: Any, grad: Tensor, grad_first: Tensor) -> tuple[Tensor, None]:
        grad = grad.contiguous()
        grad[: len(grad_first)].add_(grad_first)
        return grad, None


@serial
def _extend(known: NDArray, reached: NDArray, count: int) -> tuple[NDArray, NDArray]:
    is_new = np.zeros(count, np.uint8)
    for row in reached:
        is_new[np.uint32(row)] = 1
    rows, n_rows = np.empty(len(known) + len(reached) + 1, np.int64), len(known)
    for i, row in enumerate(known):
        is_new[row], rows[i] = 0, row
    for row in range(count):
        rows[np.uint64(n_rows)] = row  # written over unless it is new, which spares a branch
        n_rows += is_new[row]
    place_of, places = np.empty(count, np.int32), np.empty(len(reached), np.int32)
    for i in range(n_rows):
        place_of[np.uint64(rows[i])] = i
    for i, row in enumerate(reached):
        places[i] = place_of[np.uint32(row)]
    return rows[:n_rows], places
