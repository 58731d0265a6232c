"""GAT's attention over linked users. No form holds a vector for each pair, which can be tens of GB."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from gnnfair.models.ops.dispatch import blank, is_fused, pad_rows, trim_rows
from gnnfair.models.ops.launch import Floats, Indices, kernel, share, width_of
from gnnfair.models.ops.simd import LANES, exp, larger, load, splat, store
from gnnfair.models.ops.sparse import SparseRows

_EDGES_AT_A_TIME = 1 << 21
_NEGATIVE_SLOPE = 0.2


def attend_to_neighbours(links: SparseRows, x: Tensor, source: Tensor, target: Tensor) -> Tensor:
    """Return Σ_j softmax_j(leaky_relu(source_j + target_i)) x_j, over the columns j of each row i.

    `links` is symmetric, with a self-loop for each user.
    """
    if (
        is_fused(x, source, target)
        and links.shape == (len(x),) * 2
        and source.shape == target.shape == x.shape[:1]
    ):
        return trim_rows(_Attend.apply(links, pad_rows(x), source, target), x.shape[1])
    starts = links.on_host.indptr
    firsts = np.flatnonzero(np.diff(starts[:-1] // _EDGES_AT_A_TIME, prepend=-1)).tolist()
    blocks = [slice(*ends) for ends in pairwise([*firsts, len(starts) - 1])]
    # Nothing is drawn, and a generator's state cannot be read while a CUDA graph is captured.
    recomputed = partial(checkpoint, _of_rows, use_reentrant=False, preserve_rng_state=False)
    of_rows: Any = recomputed if len(blocks) > 1 and torch.is_grad_enabled() else _of_rows
    return torch.cat([of_rows(links, rows, x, source, target) for rows in blocks])


def _of_rows(links: SparseRows, rows: slice, x: Tensor, source: Tensor, target: Tensor) -> Tensor:
    first, last = links.on_host.indptr[[rows.start, rows.stop]].tolist()
    starts, columns = (
        links.starts[rows.start : rows.stop + 1].long() - first,
        links.columns[first:last].long(),
    )
    owners, target = torch.repeat_interleave(starts.diff(), output_size=len(columns)), target[rows]
    scores = F.leaky_relu(source.index_select(0, columns) + target.index_select(0, owners), _NEGATIVE_SLOPE)
    highest = target.detach().scatter_reduce(0, owners, scores.detach(), "amax", include_self=False)
    weights = (scores - highest.index_select(0, owners)).exp()
    totals = torch.zeros_like(highest).index_add(0, owners, weights)
    return F.embedding_bag(columns, x, starts[:-1], mode="sum", per_sample_weights=weights) / totals[:, None]


class _Attend(torch.autograd.Function):
    """The links are symmetric, so the backward pass is the same sum with source and target swapped."""

    @staticmethod
    def forward(ctx: Any, links: SparseRows, x: Tensor, source: Tensor, target: Tensor) -> Tensor:
        peaks, none = blank(len(x)), x[:0]
        sums = _sums(links, x, target, source, peaks, none, none, with_slopes=any(ctx.needs_input_grad))
        out, sloped, (totals, slopes) = sums
        ctx.links = links
        ctx.save_for_backward(x, source, target, peaks, totals, slopes, sloped, out)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, Tensor, Tensor]:
        x, source, target, peaks, totals, slopes, sloped, out = ctx.saved_tensors
        grad = grad / totals[:, None]
        expected = torch.linalg.vecdot(grad, out)
        grad_x, grad_sloped, (_, taken) = _sums(ctx.links, grad, source, target, x[:0], peaks, expected)
        grad_target = torch.linalg.vecdot(grad, sloped) - expected * slopes
        return None, grad_x, torch.linalg.vecdot(x, grad_sloped) - taken, grad_target


def _sums(
    links: SparseRows, y: Tensor, *by_user: Tensor, with_slopes: bool = True
) -> tuple[Tensor, Tensor, Tensor]:
    results = blank(*y.shape), blank(len(y) * with_slopes, y.shape[1]), blank(2, len(y))
    scratch = blank(parts := torch.get_num_threads(), 2 * len(y))
    _weigh_and_sum(links.starts, links.columns, y, *by_user, scratch, *results, parts=parts)
    return results


# Sums that keep their order, or LLVM would vectorise them with slow gathers.
@partial(kernel, fastmath={"contract"})
def _weigh_and_sum(
    part: int,
    parts: int,
    starts: Indices,
    columns: Indices,
    y: Floats,
    own: Floats,
    other: Floats,
    own_peaks: Floats,
    other_peaks: Floats,
    factors: Floats,
    scratch: Floats,
    summed: Floats,
    sloped: Floats,
    totals: Floats,
) -> None:
    """With w = exp(leaky_relu(own_i + other_j) − peak) and that function's slope s, sum w y_j and w s y_j.

    `totals` gets the sums of w and of w s, the latter times any `factors`. The peak is other_peaks[j] or,
    without those, the row's highest score, which goes into `own_peaks`; the first sum is then
    divided by that of w.
    """
    low = np.float32(_NEGATIVE_SLOPE)
    for row in share(len(y), part, parts):
        first, count = starts[row], starts[row + 1] - starts[row]
        peak = total = sloped_total = np.float32(0)
        if len(own_peaks):
            peak = np.float32(-3e38)
            for i in range(count):
                peak = larger(peak, own[row] + other[columns[first + i]])
            own_peaks[row] = peak = larger(peak, low * peak)
        for i in range(count):
            column = columns[first + i]
            score = own[row] + other[column]
            slope = np.float32(1) if score > 0 else low
            weight = exp(slope * score - (other_peaks[column] if len(other_peaks) else peak))
            scratch[part, 2 * i], scratch[part, 2 * i + 1] = weight, weight * slope
            total += weight
            sloped_total += weight * slope * (factors[column] if len(factors) else np.float32(1))
        scale = splat(np.float32(1) / total if len(own_peaks) else np.float32(1))
        for k in range(0, width_of(y), LANES):
            plain = with_slope = splat(0)
            for i in range(count):
                vector = load(y, columns[first + i], k)
                plain += splat(scratch[part, 2 * i]) * vector
                with_slope += splat(scratch[part, 2 * i + 1]) * vector
            store(summed, row, k, plain * scale)
            if len(sloped):
                store(sloped, row, k, with_slope)
        totals[0, row], totals[1, row] = total, sloped_total
