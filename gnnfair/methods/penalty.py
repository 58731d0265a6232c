"""A penalty on the gap."""

from torch import Tensor

from gnnfair.methods.batch import Batch
from gnnfair.methods.fading import Fading
from gnnfair.methods.settings import PenaltySettings

# Probabilities can be equal on average where decisions are not, so the penalty sharpens them.
_TEMPERATURE = 0.25


class Penalty(Fading):
    """Adds the gap between groups to the loss, with each decision softened."""

    Settings = PenaltySettings
    capturable = True

    @property
    def is_on(self) -> bool:
        return bool(self.settings.penalty_weight)

    def term(self, batch: Batch) -> Tensor | float:
        settings = self.settings
        return settings.penalty_weight * batch.gap(*settings.mitigation_metric, temperature=_TEMPERATURE)

    def validation_term(self, batch: Batch) -> Tensor | float:
        # On a few validation users alone, the gap would be mostly noise.
        return self.term(batch.with_training_users())
