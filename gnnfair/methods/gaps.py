"""The gaps between groups' rates, in torch, so that they have a gradient."""

import torch
import torch.nn.functional as F
from torch import Tensor

from gnnfair.errors import listing, require


def gap(
    metric: str, decisions: Tensor, labels: Tensor, groups: Tensor, n_groups: int, positive: int | None
) -> Tensor:
    """Return the largest minus the smallest group's rate, in the worst class, as the audit has it.

    `decisions` is [users, classes]: one-hot, or probabilities. A group without the users that a rate
    needs is left out of it.
    """
    if positive is not None:
        decisions, is_class = decisions[:, positive, None], (labels == positive)[:, None]
    else:
        is_class = F.one_hot(labels, decisions.shape[1]).bool()
    among = {
        "statistical_parity": [torch.ones_like(is_class)],
        "equal_opportunity": [is_class],
        "equalized_odds": [is_class, ~is_class],
    }
    require(metric in among, f"A batch has no gap {metric!r}. Choose from: {listing(among)}.")
    members = F.one_hot(groups + 1, n_groups + 1)[:, 1:].T.to(decisions.dtype)
    spreads = [_spread(decisions, members, mask.to(decisions.dtype)) for mask in among[metric]]
    return torch.stack(spreads).max()


def _spread(decisions: Tensor, members: Tensor, among: Tensor) -> Tensor:
    sizes = members @ among
    rates = members @ (decisions * among) / sizes.clamp(min=1)
    highest, lowest = rates.masked_fill(sizes == 0, 0).amax(0), rates.masked_fill(sizes == 0, 1).amin(0)
    return (highest - lowest).clamp(min=0)
