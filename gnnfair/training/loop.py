"""The training loop."""

import time
from collections.abc import Iterator
from dataclasses import replace

import torch
from numpy.typing import NDArray
from torch import Tensor

from gnnfair.errors import InputError, require
from gnnfair.graph import Graph
from gnnfair.models.ops import keep_on_host
from gnnfair.models.protocol import Model
from gnnfair.models.settings import Settings
from gnnfair.training.epoch import Epoch
from gnnfair.training.hardware import reseed
from gnnfair.training.objective import Objective
from gnnfair.training.optimizer import Adam
from gnnfair.training.task import Task

# Far above the cross-entropy of any start, so a loss can be finite and still have diverged.
DIVERGED_LOSS = 1e6


class DivergedError(InputError):
    """The loss is no longer a sane number."""


def build_model(
    kind: type[Model], graph: Graph, n_classes: int, settings: Settings, device: torch.device
) -> Model:
    reseed(device, settings.seed, 0)
    return kind(replace(graph, users=graph.users[[]]), n_classes, settings).to(device)


@torch.no_grad()
def probabilities(model: Model, n_users: int, device: torch.device) -> NDArray:
    logits = model.eval()(torch.arange(n_users, device=device))
    require(logits.isfinite().all(), "The model's outputs are not all finite.")
    return logits.cpu().double().softmax(1).numpy()


class Trainer:
    """Trains on the training users and keeps the epoch that is best on the validation users."""

    def __init__(
        self,
        model: Model,
        task: Task,
        settings: Settings,
        device: torch.device,
        objective: Objective | None = None,
    ) -> None:
        self.model, self.settings, self.device = model, settings, device
        self.objective = objective or Objective(model, task, settings, device)
        self.optimizer = Adam(model, settings)
        self.history: list[Epoch] = []
        self.best: Epoch | None = None
        self.lowest: Epoch | None = None
        self.last_gain = 0
        self.best_weights = {name: tensor.clone() for name, tensor in model.state_dict().items()}

    def epochs(self) -> Iterator[Epoch]:
        """Yield each remaining epoch, and then leave the best weights in the model."""
        while not self._is_done():
            started, number = time.perf_counter(), len(self.history) + 1
            reseed(self.device, self.settings.seed, number)
            train_loss = self.train_epoch(number)
            self.model.eval()
            verdict = self.objective.validate()
            val_loss = verdict.loss
            if not (train_loss < DIVERGED_LOSS and val_loss < DIVERGED_LOSS):
                raise DivergedError(
                    f"The loss diverged in epoch {number}: {train_loss:.3g} in training, {val_loss:.3g} in "
                    f"validation. Lower --learning-rate from {self.settings.learning_rate:g}."
                )
            seconds = time.perf_counter() - started
            epoch = Epoch(number, seconds, train_loss, *verdict)
            self._record(epoch)
            if self.best is epoch:
                for name, tensor in self.model.state_dict().items():
                    self.best_weights[name].copy_(tensor)
            yield epoch
        self.model.load_state_dict(self.best_weights)

    def state(self) -> dict[str, Tensor]:
        """Return the live tensors that, with the history, are all that resuming needs."""
        parts = {"now": self.model.state_dict(), "best": self.best_weights, "adam": self.optimizer.state}
        return {
            f"{part}.{name}": tensor for part, tensors in parts.items() for name, tensor in tensors.items()
        }

    def resume(self, state: dict[str, Tensor], history: list[Epoch]) -> None:
        live = self.state()
        require(
            {name: tensor.shape for name, tensor in live.items()}
            == {name: t.shape for name, t in state.items()},
            "The model has changed since the interruption. Delete the run's .partial folder to start again.",
        )
        for name, tensor in live.items():
            tensor.copy_(state[name])
        for epoch in history:
            self._record(epoch)

    def _record(self, epoch: Epoch) -> None:
        self.history.append(epoch)
        lowest = self.lowest = min(self.lowest or epoch, epoch, key=lambda one: one.val_loss)
        limit = self.objective.highest_loss(lowest.val_loss)

        def rank(one: Epoch, rival: Epoch) -> tuple[bool, bool, float]:
            # On sparse data the loss can be lowest while every score is still on one side of the threshold.
            is_outdone = one.collapsed and not rival.collapsed and rival.val_accuracy > one.val_accuracy
            return limit is not None and one.val_loss > limit, is_outdone, one.cost

        best = self.best
        if best is None or rank(epoch, best) < rank(best, epoch) or self.settings.select == "last":
            self.best = epoch
        is_waiting = limit is not None or (best is not None and best.collapsed)
        if self.best is epoch or (is_waiting and lowest is epoch):
            self.last_gain = epoch.epoch

    def _is_done(self) -> bool:
        waited = len(self.history) - self.last_gain
        return len(self.history) >= self.settings.epochs or 0 < self.settings.patience <= waited

    def train_epoch(self, epoch: int) -> float:
        """Take one epoch's steps, and return their mean loss."""
        self.model.train()
        batches = self.model.batches(self.objective.start_epoch())
        if self.device.type != "cpu":
            keep_on_host(batches, torch.cat(batches).cpu())
        total = torch.zeros((), device=self.device)
        for step, users in enumerate(batches, (epoch - 1) * len(batches)):
            loss = self.objective.loss(users)
            loss.backward()
            self.optimizer.step(step, self.settings.epochs * len(batches))
            total += loss.detach() * len(users)
            del loss  # with what the kernels kept for its gradient
        return total.item() / sum(map(len, batches))
