"""Sampling equally from every pair of label and group."""

import torch
from torch import Tensor

from gnnfair.methods.batch import Batch
from gnnfair.methods.method import Method
from gnnfair.methods.reweight import cell_counts, cell_weights


class BalancedSampling(Method):
    """Draws each epoch's users with replacement.

    A user who is drawn twice is listed once and weighs double, so models never see a repeat.
    """

    def weigh(self, batch: Batch) -> Tensor:
        counts, n_groups = cell_counts(self.data), self.data.n_groups
        by_cell = cell_weights(counts, counts.new_full((n_groups,), 1 / n_groups))
        by_class = counts.sum() / (len(counts) * counts.sum(1).clamp(min=1))
        if self.data.class_weights is not None:  # they are in the batch's weights already
            by_class = torch.ones_like(by_class)
        return batch.weights * (by_cell * by_class[:, None].float())[batch.labels, batch.groups]

    def sample(self, batch: Batch) -> Tensor:
        chances = batch.weights.double().cumsum(0)
        draws = torch.rand(len(chances), dtype=torch.float64, device=chances.device) * chances[-1]
        return torch.searchsorted(chances, draws).bincount(minlength=len(chances)).float()
