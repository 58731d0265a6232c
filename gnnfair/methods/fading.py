"""What the penalty and the adversary share: they fade out as the model nears guessing."""

import torch.nn.functional as F
from torch import Tensor

from gnnfair.methods.batch import Batch
from gnnfair.methods.method import Method

# Skill is balanced accuracy on a scale from 0 for guessing to 1.
_NO_SKILL, _FULL_SKILL = 0.05, 0.25
_WEAK_COST = 0.2  # of an epoch without skill, whose gaps are small for no good reason


class Fading(Method):
    """One answer for everyone has no gap, and is often the cheapest way to none.

    So the term fades out as the decisions near guessing, which also lets a new model learn something first.
    """

    @property
    def is_on(self) -> bool:
        raise NotImplementedError

    def term(self, batch: Batch) -> Tensor | float:
        """Return the penalty at full strength."""
        raise NotImplementedError

    def validation_term(self, batch: Batch) -> Tensor | float:
        raise NotImplementedError

    def penalty(self, batch: Batch) -> Tensor | float:
        return self.term(batch) * self._strength(batch) if self.is_on else 0.0

    def validation_penalty(self, batch: Batch) -> Tensor | float:
        if not self.is_on:
            return 0.0
        sharing = sum(isinstance(method, Fading) and method.is_on for method in self.data.methods)
        return self.validation_term(batch) + _WEAK_COST / sharing * (1 - self._strength(batch))

    def figures(self, batch: Batch) -> dict[str, Tensor]:
        return {"mitigation_strength": self._strength(batch)} if self.is_on else {}

    def _strength(self, batch: Batch) -> Tensor:
        if not self.settings.fade:
            return self.data.offset.new_ones(())
        members = F.one_hot(batch.labels, self.data.n_classes).float()
        is_right, sizes = (batch.decisions == batch.labels).float(), members.sum(0)
        recalls, n_seen = (is_right @ members / sizes.clamp(min=1)).sum(), (sizes > 0).sum()
        skill = (recalls - 1) / (n_seen - 1).clamp(min=1)
        return ((skill - _NO_SKILL) / (_FULL_SKILL - _NO_SKILL)).clamp(0, 1)
