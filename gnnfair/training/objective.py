"""What training minimises, and what makes an epoch the best."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from gnnfair.errors import require
from gnnfair.fairness.counts import Counts, tally
from gnnfair.models.protocol import Model
from gnnfair.models.settings import Settings
from gnnfair.training.task import Task


class Verdict(NamedTuple):
    """An epoch on the validation users."""

    loss: float
    accuracy: float
    cost: float
    """The epoch with the lowest is kept."""
    gap: float | None = None
    collapsed: bool = False
    strength: float | None = None


class Objective:
    """The cross-entropy. It never holds a test label."""

    def __init__(self, model: Model, task: Task, settings: Settings, device: torch.device) -> None:
        self.model, self.settings, self.n_classes = model, settings, len(task.classes)
        self.train_users, self.val_users = (
            torch.from_numpy(task.splits[name]).to(device) for name in ("train", "val")
        )
        labels = task.labels.copy()
        labels[task.splits["test"]] = -1
        self.labels = torch.from_numpy(labels).long().to(device)
        self.class_weights = None
        if settings.weight_balanced:
            self.class_weights = torch.from_numpy(task.class_weights()).float().to(device)
        # Added to the logits, this makes the largest one the decision at the run's threshold.
        self.offset = torch.zeros(self.n_classes, device=device)
        if task.positive is not None:
            self.offset[task.positive] = -torch.tensor(task.threshold).logit(1e-6)
        self.weights: Tensor | None = None
        """By user, in place of the class weights."""

    def start_epoch(self) -> Tensor:
        """Return the users to train on."""
        return self.train_users

    def loss(self, users: Tensor) -> Tensor:
        return self.cross_entropy(self.model(users), users, self.weights)

    @torch.no_grad()
    def validate(self) -> Verdict:
        return self.judge(self.model(self.val_users))

    def highest_loss(self, lowest: float) -> float | None:
        """Return the validation loss above which an epoch is no candidate, given the lowest so far."""
        return None

    def judge(self, logits: Tensor) -> Verdict:
        loss = self.cross_entropy(logits, self.val_users, self.weights).item()
        codes = torch.stack([self.labels[self.val_users], (logits + self.offset).argmax(1)]).cpu().numpy()
        table = tally(list(codes), (self.n_classes, self.n_classes))
        accuracy = int(table.trace()) / len(logits)
        cost = loss if self.settings.select == "val_loss" else -accuracy
        is_collapsed = Counts.of(table[None], list(range(self.n_classes))).is_collapsed()
        return Verdict(loss, accuracy, cost, collapsed=is_collapsed)

    def cross_entropy(self, logits: Tensor, users: Tensor, weights: Tensor | None) -> Tensor:
        require(
            logits.shape == (len(users), self.n_classes),
            f"forward(users) must return shape {[len(users), self.n_classes]}, not {list(logits.shape)}.",
        )
        labels = self.labels.index_select(0, users)
        if weights is None:
            return F.cross_entropy(logits, labels, self.class_weights)
        weights = weights.index_select(0, users)
        return F.cross_entropy(logits, labels, reduction="none") @ weights / weights.sum()
