"""Choosing the epoch by its gap."""

from typing import Any

import torch.nn.functional as F
from torch import Tensor

from gnnfair.methods.batch import Batch
from gnnfair.methods.method import Method
from gnnfair.methods.settings import SelectSettings
from gnnfair.models.epoch import Epoch


class Select(Method):
    """Keeps the epoch with the best validation accuracy minus gap, and a collapsed one only if all are."""

    Settings = SelectSettings
    capturable = True

    def start(self, train: Batch, val: Batch) -> None:
        shares = train.weights @ F.one_hot(train.labels, self.data.n_classes).float()
        guesses = shares.clamp(min=1e-6).log().expand(len(val.users), -1)
        self.guessing_loss = val.cross_entropy(guesses).item()

    def cost(self, batch: Batch) -> Tensor:
        by_class, is_right = self.data.class_weights, (batch.decisions == batch.labels).float()
        # With class weights, this is the balanced accuracy.
        weights = is_right.new_ones(len(is_right)) if by_class is None else by_class[batch.labels]
        accuracy = (is_right * weights).sum() / weights.sum()
        gap = batch.gap(*self.settings.mitigation_metric)
        return self.settings.select_weight * gap.double() - accuracy.double()

    def rank(self, epoch: Epoch, lowest_loss: float) -> tuple[Any, ...]:
        """An untrained model has small gaps too, so ask for half of the gain over guessing."""
        return epoch.val_loss > lowest_loss + max(self.guessing_loss - lowest_loss, 0) / 2, epoch.collapsed
