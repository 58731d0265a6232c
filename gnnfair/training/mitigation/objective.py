"""The loss and the choice of epoch under the mitigations."""

from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from gnnfair.models.protocol import Model
from gnnfair.models.settings import Settings
from gnnfair.training.mitigation.adversary import revealed
from gnnfair.training.mitigation.gaps import Gaps
from gnnfair.training.mitigation.options import Mitigation
from gnnfair.training.objective import Objective, Verdict
from gnnfair.training.task import Task

# Probabilities can be equal on average where decisions are not, so the penalty sharpens them.
_TEMPERATURE = 0.25
_COLLAPSE_COST = 1e6
# Skill is balanced accuracy on a scale from 0 for guessing to 1.
_NO_SKILL, _FULL_SKILL = 0.05, 0.25
_WEAK_COST = 0.2  # of an epoch without skill, whose gaps are small for no good reason


class FairObjective(Objective):
    def __init__(
        self,
        model: Model,
        task: Task,
        settings: Settings,
        device: torch.device,
        *,
        options: Mitigation,
        groups: NDArray,
    ) -> None:
        super().__init__(model, task, settings, device)
        self.options, self.groups = options, torch.from_numpy(groups).to(device)
        self.gaps = Gaps(int(groups.max()) + 1, task.positive)
        if options.uses("reweight", "balanced-sampling"):
            weights = _cell_weights(
                task,
                groups,
                equal_classes=settings.weight_balanced,
                sampled=options.uses("balanced-sampling"),
            )
            self.weights = torch.from_numpy(weights).float().to(device)
        self.epoch_weights = self.weights
        self.penalty_weight = options.penalty_weight * options.uses("penalty", "fairgnn")
        self.adversary_weight = options.adversary_weight * options.uses("adversary", "fairgnn")
        self.has_terms = bool(self.penalty_weight or self.adversary_weight)
        self.adversary_losses: list[Tensor] = []
        """Of this epoch's steps."""

    def start_epoch(self) -> Tensor:
        """A user who is drawn twice is listed once and weighs double, so models never see a repeat."""
        self.adversary_losses.clear()
        if not self.options.uses("balanced-sampling"):
            return self.train_users
        assert self.weights is not None
        chances = self.weights[self.train_users].double().cumsum(0)
        draws = torch.rand(len(chances), dtype=torch.float64, device=chances.device) * chances[-1]
        users, counts = self.train_users[torch.searchsorted(chances, draws)].unique(return_counts=True)
        self.epoch_weights = torch.zeros_like(self.weights).index_put_((users,), counts.float())
        return users

    def loss(self, users: Tensor) -> Tensor:
        if self.adversary_weight:
            logits, state = self.model.represent(users)
            known = (self.labels[users], self.groups[users], (self.n_classes, self.gaps.n_groups))
            shares = [revealed(name, state, *known, self.gaps.positive) for name in self.options.metrics]
            extra = self.adversary_weight * torch.stack(shares).sum()
            self.adversary_losses.append(extra.detach())
        else:
            logits, extra = self.model(users), self.offset.new_zeros(())
        loss = self.cross_entropy(logits, users, self.epoch_weights)
        if not self.has_terms:
            return loss
        return loss + self._strength(logits, users) * (self._penalty(logits, users) + extra)

    @torch.no_grad()
    def validate(self) -> Verdict:
        """An epoch is judged by what it was trained for, or the best would be one before the gap closed."""
        is_selecting, n_val = self.options.uses("select"), len(self.val_users)
        # On a few validation users alone, the penalty would be mostly noise.
        is_pooled = self.penalty_weight and not is_selecting
        users = torch.cat([self.val_users, self.train_users]) if is_pooled else self.val_users
        logits = self.model(users)
        verdict = self.judge(logits[:n_val])
        decisions = F.one_hot((logits[:n_val] + self.offset).argmax(1), self.n_classes).float()
        gap, losses = self._gap(decisions, self.val_users).item(), self.adversary_losses
        strength = self._strength(logits[:n_val], self.val_users).item() if self.has_terms else None
        if is_selecting:
            cost = self.options.select_weight * gap - self._accuracy(decisions)
            cost += _COLLAPSE_COST * verdict.collapsed
        else:
            cost = verdict.cost + float(self._penalty(logits, users) + sum(losses) / max(len(losses), 1))
            cost += 0 if strength is None else _WEAK_COST * (1 - strength)
        return verdict._replace(cost=cost, gap=gap, strength=strength)

    def highest_loss(self, lowest: float) -> float | None:
        """An untrained model has small gaps too, so select asks for half of the gain over guessing."""
        return lowest + max(self._guessing_loss - lowest, 0) / 2 if self.options.uses("select") else None

    @cached_property
    def _guessing_loss(self) -> float:
        labels = self.labels[self.train_users]
        weights = (
            self.offset.new_ones(len(labels)) if self.class_weights is None else self.class_weights[labels]
        )
        weights = weights if self.weights is None else self.weights[self.train_users]
        shares = weights @ F.one_hot(labels, self.n_classes).float()
        return self.judge(shares.clamp(min=1e-6).log().expand(len(self.val_users), -1)).loss

    @torch.no_grad()
    def _strength(self, logits: Tensor, users: Tensor) -> Tensor:
        """Return the share of their weights that the penalty and the adversary get.

        One answer for everyone has no gap, and is often the cheapest way to none. So they fade out as the
        decisions near guessing, which also lets a new model learn something first.
        """
        if not self.options.fade:
            return logits.new_ones(())
        members = F.one_hot(self.labels[users], self.n_classes).float()
        is_right = ((logits + self.offset).argmax(1) == self.labels[users]).float()
        sizes = members.sum(0)
        recalls, n_seen = (is_right @ members / sizes.clamp(min=1)).sum(), (sizes > 0).sum()
        skill = (recalls - 1) / (n_seen - 1).clamp(min=1)
        return ((skill - _NO_SKILL) / (_FULL_SKILL - _NO_SKILL)).clamp(0, 1)

    def _penalty(self, logits: Tensor, users: Tensor) -> Tensor | float:
        if not self.penalty_weight:
            return 0.0
        return self.penalty_weight * self._gap(((logits + self.offset) / _TEMPERATURE).softmax(1), users)

    def _gap(self, decisions: Tensor, users: Tensor) -> Tensor:
        labels, groups = self.labels[users], self.groups[users]
        return torch.stack(
            [self.gaps(name, decisions, labels, groups) for name in self.options.metrics]
        ).sum()

    def _accuracy(self, decisions: Tensor) -> float:
        """With class weights, this is the balanced accuracy."""
        labels = self.labels[self.val_users]
        weights = decisions.new_ones(self.n_classes) if self.class_weights is None else self.class_weights
        return (
            (decisions.gather(1, labels[:, None])[:, 0] * weights[labels]).sum() / weights[labels].sum()
        ).item()


def _cell_weights(task: Task, groups: NDArray, *, equal_classes: bool, sampled: bool) -> NDArray:
    """Weigh each user so that label and group are independent in training (Kamiran and Calders, 2012).

    For sampling, every cell of label and group gets the same total. Users without a group weigh as their
    class does on average.
    """
    train = task.splits["train"]
    counts = np.zeros((len(task.classes), groups.max() + 2))  # the last column is for no group
    np.add.at(counts, (task.labels[train], groups[train]), 1)
    known = counts[:, :-1]
    group_shares = np.full(known.shape[1], 1 / known.shape[1]) if sampled else known.sum(axis=0) / known.sum()
    weights = np.ones_like(counts)
    np.divide(np.outer(known.sum(axis=1), group_shares), known, out=weights[:, :-1], where=known > 0)
    if sampled or equal_classes:
        weights *= task.class_weights()[:, None]
    by_user, rows = np.zeros(len(groups)), np.concatenate([train, task.splits["val"]])
    by_user[rows] = weights[task.labels[rows], groups[rows]]
    return by_user
