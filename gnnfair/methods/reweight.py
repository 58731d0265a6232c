"""Reweighing (Kamiran and Calders, 2012)."""

import torch
from torch import Tensor

from gnnfair.methods.batch import Batch, TrainingData
from gnnfair.methods.method import Method


class Reweight(Method):
    """Weighs each user by P(label) P(group) / P(label, group), so that the two are independent."""

    capturable = True

    def weigh(self, batch: Batch) -> Tensor:
        counts = cell_counts(self.data)
        known = counts[:, :-1]
        return batch.weights * cell_weights(counts, known.sum(0) / known.sum())[batch.labels, batch.groups]


def cell_counts(data: TrainingData) -> Tensor:
    """Return the training users by [class, group]. The last column is for no group."""
    counts, users = data.offset.new_zeros(data.n_classes, data.n_groups + 1).double(), data.train_users
    return counts.index_put_((data.labels[users], data.groups[users]), counts.new_ones(()), accumulate=True)


def cell_weights(counts: Tensor, shares: Tensor) -> Tensor:
    """Return the weights that give the groups these shares of every class. A user without one weighs 1."""
    known, weights = counts[:, :-1], torch.ones_like(counts)
    weights[:, :-1] = torch.where(known > 0, known.sum(1).outer(shares) / known, 1)
    return weights.float()
