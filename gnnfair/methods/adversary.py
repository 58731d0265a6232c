"""An adversary that guesses the group from the model's representation.

It is linear, as in FairGNN. Trained by gradient steps it lags behind, and the model then only moves the
group to where it is not looking. So it is refitted exactly, by ridge regression, in every step.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from gnnfair.methods.batch import Batch
from gnnfair.methods.fading import Fading
from gnnfair.methods.settings import AdversarySettings
from gnnfair.models.protocol import Model

_RIDGE = 0.01  # of the mean variance, so that a model cannot hide by shrinking


class Adversary(Fading):
    """Adds to the loss the share of the group's variance that the adversary explains."""

    Settings = AdversarySettings
    capturable = True
    totals: Tensor
    """The sum of the term over this epoch's steps, and their number."""

    @property
    def is_on(self) -> bool:
        return bool(self.settings.adversary_weight)

    def setup(self, model: Model) -> None:
        self.register_buffer("totals", self.data.offset.new_zeros(2), persistent=False)

    def term(self, batch: Batch) -> Tensor | float:
        data = self.data
        known = (batch.state, batch.labels, batch.groups, (data.n_classes, data.n_groups), data.positive)
        shares = [revealed(name, *known) for name in self.settings.mitigation_metric or data.metrics]
        term = self.settings.adversary_weight * torch.stack(shares).sum()
        self.totals += torch.stack([term.detach(), torch.ones_like(term)])
        return term

    def validation_term(self, batch: Batch) -> Tensor | float:
        mean = self.totals[0] / self.totals[1].clamp(min=1)
        self.totals.zero_()
        return mean


def revealed(
    metric: str, state: Tensor, labels: Tensor, groups: Tensor, shape: tuple[int, int], positive: int | None
) -> Tensor:
    """Return the share of the group's variance that the adversary explains. `shape` is (classes, groups).

    For equal opportunity and equalized odds it guesses within each true class, so that the model may keep
    what the label itself says of the group (Zhang, Lemoine and Mitchell, 2018).
    """
    is_known = groups >= 0
    if metric == "statistical_parity":
        strata = [is_known]
    else:
        is_one = metric == "equal_opportunity" and positive is not None
        strata = [is_known & (labels == code) for code in range(shape[0]) if not is_one or code == positive]
    return torch.stack([_explained(state, groups, rows, shape[1]) for rows in strata]).mean()


def _explained(x: Tensor, groups: Tensor, rows: Tensor, n_groups: int) -> Tensor:
    """Return Σ_g p_g m_gᵀ Σ⁻¹ m_g over the groups' centred means, which for two groups is R².

    Users outside the mask `rows` are zeroed, since picking the others out would wait for a GPU.
    """
    counted, n = rows.to(x.dtype)[:, None], rows.sum().clamp(min=1)
    x, members = (x - counted.T @ x / n) * counted, F.one_hot(groups.clamp(min=0), n_groups) * counted
    covariance, sizes = x.T @ x / n, members.sum(0)
    ridge = _RIDGE * covariance.diagonal().mean() + 1e-8
    means = x.T @ members / sizes.clamp(min=1)
    weights, _ = torch.linalg.solve_ex(covariance + ridge * torch.eye(x.shape[1], device=x.device), means)
    return (weights * means).sum(0) @ sizes / n
