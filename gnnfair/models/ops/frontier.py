"""Numbering the nodes that a batch reaches.

A GPU would have to be waited for to learn how many they are. So there a list of rows has the greatest
length that it could need, and its spare places hold the number of rows, which stands for no row.
"""

from typing import Any

import torch
from torch import Tensor

from gnnfair.models.ops.dispatch import are_rows, is_fused, length_for
from gnnfair.models.ops.launch import Indices, kernel


def extend(known: Tensor, reached: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return `known` followed by the new rows of `reached` in order, and the place of each in that.

    Rows are below `count`, and there is a place for every entry of `reached`.
    """
    most = min(count, len(reached))
    if is_fused(rows=reached) and are_rows(known, 1, count) and are_rows(reached, 1, count):
        rows, places, marks = (
            torch.empty(n, dtype=torch.int32) for n in (len(known) + most + 1, len(reached), count + 1)
        )
        _extend(known, reached, rows, places, marks.zero_(), parts=1)
        return rows[: int(marks[count])], places
    known, reached, order = (
        known.long(),
        reached.long(),
        torch.arange(len(known) + most + 1, device=known.device),
    )
    is_new = known.new_zeros(count + 1, dtype=torch.int32).index_fill_(0, reached, 1).index_fill_(0, known, 0)
    is_new[count:].zero_()
    ranks = is_new.cumsum(0)
    new = torch.searchsorted(ranks[:count], order[1 : length_for(ranks[count], most) + 1])
    places = ((ranks + (len(known) - 1)) * is_new).scatter_reduce_(0, known, order[: len(known)], "amax")
    return torch.cat([known, new]).int(), places.index_select(0, reached).int()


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


@kernel
def _extend(
    part: int, parts: int, known: Indices, reached: Indices, rows: Indices, places: Indices, marks: Indices
) -> None:
    """`marks` first says which rows are new and then where each is. Its last entry gets their number."""
    for i in range(len(reached)):
        marks[reached[i]] = 1
    for i in range(len(known)):
        marks[known[i]], rows[i] = 0, known[i]
    n_rows = len(known)
    for row in range(len(marks) - 1):
        rows[n_rows] = row  # written over unless it is new, which spares a branch
        n_rows += marks[row]
    for i in range(n_rows):
        marks[rows[i]] = i
    for i in range(len(reached)):
        places[i] = marks[reached[i]]
    marks[len(marks) - 1] = n_rows
