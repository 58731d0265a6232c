"""The gaps between groups' rates, in torch, so that they have a gradient."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor


@dataclass(frozen=True)
class Gaps:
    n_groups: int
    positive: int | None

    def __call__(self, metric: str, decisions: Tensor, labels: Tensor, groups: Tensor) -> Tensor:
        """Return the largest minus the smallest group's rate, in the worst class, as the audit has it.

        `decisions` is [users, classes]: one-hot, or probabilities. A group without the users that a rate
        needs is left out of it.
        """
        if self.positive is not None:
            decisions, is_class = decisions[:, self.positive, None], (labels == self.positive)[:, None]
        else:
            is_class = F.one_hot(labels, decisions.shape[1]).bool()
        among = {
            "statistical_parity": [torch.ones_like(is_class)],
            "equal_opportunity": [is_class],
            "equalized_odds": [is_class, ~is_class],
        }[metric]
        members = F.one_hot(groups + 1, self.n_groups + 1)[:, 1:].T.to(decisions.dtype)
        return torch.stack([_spread(decisions, members, mask.to(decisions.dtype)) for mask in among]).max()


def _spread(decisions: Tensor, members: Tensor, among: Tensor) -> Tensor:
    sizes = members @ among
    rates = members @ (decisions * among) / sizes.clamp(min=1)
    highest, lowest = rates.masked_fill(sizes == 0, 0).amax(0), rates.masked_fill(sizes == 0, 1).amin(0)
    return (highest - lowest).clamp(min=0)
