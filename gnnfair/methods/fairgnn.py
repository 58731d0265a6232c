"""FairGNN (Dai and Wang, 2021)."""

import torch
from torch import Tensor

from gnnfair.errors import require, warn
from gnnfair.methods.adversary import Adversary
from gnnfair.methods.batch import Batch
from gnnfair.methods.penalty import Penalty
from gnnfair.methods.settings import FairGNNSettings
from gnnfair.models.protocol import Model


class FairGNN(Adversary, Penalty):
    """The adversary and the penalty together, after a second model has estimated any missing groups.

    Unlike the paper, it applies its terms to the training users only.
    """

    Settings = FairGNNSettings
    capturable = True

    @property
    def is_on(self) -> bool:
        return bool(self.settings.adversary_weight or self.settings.penalty_weight)

    def setup(self, model: Model) -> None:
        super().setup(model)
        data = self.data
        users = torch.cat([data.train_users, data.val_users])
        missing = users[data.groups[users] < 0]
        if len(missing):
            is_known = data.groups[data.val_users] >= 0
            require(is_known.any(), "fairgnn needs a validation user whose group is known.")
            data.groups[missing] = data.learn(data.groups)[missing].argmax(1)
            warn(f"The groups of {len(missing):,} training and validation users are estimated.")

    def term(self, batch: Batch) -> Tensor | float:
        revealed = Adversary.term(self, batch) if self.settings.adversary_weight else 0.0
        return revealed + Penalty.term(self, batch)

    def validation_term(self, batch: Batch) -> Tensor | float:
        return Penalty.term(self, batch.with_training_users()) + Adversary.validation_term(self, batch)
