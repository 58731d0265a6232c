"""The training loop: step, validate, save."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from gnnfair.errors import listing, require
from gnnfair.fairness.counts import Counts
from gnnfair.graph import Graph
from gnnfair.methods import saving
from gnnfair.methods.batch import Batch, TrainingData
from gnnfair.methods.method import Method
from gnnfair.models.epoch import Epoch
from gnnfair.models.ops import are_kernels_enabled
from gnnfair.models.protocol import Model
from gnnfair.models.regression import Regression
from gnnfair.training.hardware import reseed
from gnnfair.training.learner import DivergedError
from gnnfair.training.optimizer import Adam
from gnnfair.training.regression import choose_shares, fit_regression
from gnnfair.training.replay import Replay

# Far above the cross-entropy of any start, so a loss can be finite and still have diverged.
DIVERGED_LOSS = 1e6


class Trainer:
    """Trains on the training users and keeps the epoch that is best on the validation users."""

    def __init__(
        self, model: Model, data: TrainingData, val_labels: Tensor, groups: NDArray | None = None
    ) -> None:
        """`groups` is for the methods that edit each epoch's graph."""
        self.model, self.data, self.groups = model, data, groups
        self.settings, self.device = data.settings, data.labels.device
        self.methods: Sequence[Method] = data.methods
        self.stepper, self.judge, self.predictor, _ = (
            sole(self.methods, hook) for hook in ("step", "cost", "predict", "loss")
        )
        self.learnt = nn.ModuleDict({"model": model, "methods": nn.ModuleList(self.methods)}).to(self.device)
        self.optimizer = Adam(self._trained_parameters(), self.settings)
        self.train = self._weighed(data.train_users, data.labels[data.train_users])
        self.val = replace(
            self._weighed(data.val_users, val_labels), forward=self.predictor and self.predictor.predict
        )
        self.inverse_strength: float | None = None
        self.is_mixed = False
        if model.regression is not None:
            self._start_regression(model.regression)
        for method in self.methods:
            method.start(replace(self.train), replace(self.val))
        # What a step reads beside its users: the model on this epoch's graph, and a weight for each user.
        self.view, self.view_graph = model, data.graph
        self.weights = data.offset.new_zeros(len(data.labels)) if self._having("weigh", "sample") else None
        self.progress = (0, 1)
        """The number of this step, and of all steps."""
        self.history: list[Epoch] = []
        self.best: Epoch | None = None
        self.lowest: Epoch | None = None
        self.last_gain = 0
        self.best_weights = {name: tensor.clone() for name, tensor in self.learnt.state_dict().items()}
        is_replayed = (
            self.device.type == "cuda"
            and self._has_weights_to_train()
            and self.capturable
            and are_kernels_enabled()
        )
        self.replay_step = Replay(self.device) if is_replayed else None
        # A method promises nothing about its hooks for validation.
        self.replay_validation = Replay(self.device) if is_replayed and not self.methods else None

    @property
    def capturable(self) -> bool:
        """Whether `step` may replay its forward and backward pass as a CUDA graph."""
        parts: list[Any] = [self.model, *self.methods]
        # A subclass may add anything, so it must say so itself.
        return not self._having("step", "edit_epoch") and all(
            vars(type(part)).get("capturable") and part.capturable for part in parts
        )

    def epochs(self) -> Iterator[Epoch]:
        """Yield each remaining epoch, and then leave the best weights in the model."""
        while not self._is_done():
            started, number = time.perf_counter(), len(self.history) + 1
            train_loss = self.train_epoch(number)
            epoch = self.validate(number, train_loss, started)
            self._record(epoch)
            if self.best is epoch:
                for name, tensor in self.learnt.state_dict().items():
                    self.best_weights[name].copy_(tensor)
            yield epoch
        self.learnt.load_state_dict(self.best_weights)
        if self.model.regression is not None:
            self._finish_regression(self.model.regression)

    def step(self, users: Tensor) -> Tensor:
        """Take one whole step on these training users, and return its loss. No value reaches the host."""
        if self.stepper:
            return self.stepper.step(self._batch(users)).detach()
        if self.replay_step is None:
            return self.descend(self._batch(users).loss())
        loss, *gradients = self.replay_step(self._loss_and_gradients, users)
        for parameter, gradient in zip(self.optimizer.parameters.values(), gradients, strict=True):
            parameter.grad = gradient
        # The schedule's rate and momentum are numbers on the host, so the update stays out of the graph.
        self.optimizer.step(*self.progress)
        return loss

    def _batch(self, users: Tensor) -> Batch:
        weights = None if self.weights is None else self.weights.index_select(0, users)
        return Batch(
            self.data, self.view, users, self.data.labels.index_select(0, users), self.descend, weights
        )

    def _loss_and_gradients(self, users: Tensor) -> list[Any]:
        self.learnt.zero_grad()  # of a capture that failed
        loss = self._batch(users).loss()
        loss.backward()
        return [loss.detach(), *(parameter.grad for parameter in self.optimizer.parameters.values())]

    def descend(self, loss: Tensor) -> Tensor:
        if self.stepper:  # its own optimizers may have left gradients
            self.learnt.zero_grad()
        if loss.requires_grad:
            loss.backward()
            self.optimizer.step(*self.progress)
        return loss.detach()

    def train_epoch(self, number: int) -> Tensor:
        """Take one epoch's steps, and return their mean loss."""
        reseed(self.device, self.settings.seed, number)
        self.data.epoch = number
        self.learnt.train()
        self._edit_graph(number)
        batches = self.view.batches(self._sample())
        total = torch.zeros((), device=self.device)
        for step, users in enumerate(batches, (number - 1) * len(batches)):
            self.progress = (step, self.settings.epochs * len(batches))
            total += self.step(users) * len(users)
        return total.double() / sum(map(len, batches))

    @torch.no_grad()
    def validate(self, number: int, train_loss: Tensor, started: float) -> Epoch:
        """Measure the epoch on the validation users. This is its one read of the device."""
        self.learnt.eval()
        figures: dict[str, Tensor] = {}
        measure, replay = partial(self._measure, figures), self.replay_validation
        (measures,) = replay(measure, self.val.users) if replay else measure(self.val.users)
        n_classes, values = self.data.n_classes, torch.cat([measures, train_loss.reshape(1)]).cpu().numpy()
        confusion = values[: n_classes**2].reshape(1, n_classes, n_classes)
        validated, share_right, total_cost, *measured, trained = values[n_classes**2 :].tolist()
        if not (trained < DIVERGED_LOSS and validated < DIVERGED_LOSS):
            may_be_empty = np.isnan(trained) and self._having("penalty", "loss", "step")
            raise DivergedError(
                f"The loss diverged in epoch {number}: {trained:.3g} in training, {validated:.3g} in "
                f"validation. Lower --learning-rate from {self.settings.learning_rate:g}."
                + " Or a method may take the mean of a group that has no user in a step."
                * bool(may_be_empty)
            )
        require(
            not np.isnan(total_cost),
            f"A method's penalty or cost is NaN on the validation users in epoch {number}, so no epoch can "
            "be chosen. It may take the mean of a group that has no user there.",
        )
        return Epoch(
            number,
            time.perf_counter() - started,
            trained,
            validated,
            share_right,
            total_cost,
            Counts.of(confusion, list(range(n_classes))).is_collapsed(),
            dict(zip(figures, measured, strict=True)),
        )

    def _measure(self, figures: dict[str, Tensor], users: Tensor) -> list[Tensor]:
        """Return one tensor: the confusion counts, loss, accuracy and cost, and the methods' `figures`."""
        batch, n_classes = replace(self.val, users=users), self.data.n_classes
        # The last first, since the built-in penalty's forward pass then serves the rest.
        penalties = [] if self.judge else [m.validation_penalty(batch) for m in reversed(self.methods)]
        loss, cells = batch.cross_entropy().double(), batch.labels * n_classes + batch.decisions
        table = cells.new_zeros(n_classes**2).scatter_add_(0, cells, torch.ones_like(cells)).double()
        accuracy = table[:: n_classes + 1].sum() / len(cells)
        usual = loss if self.settings.select == "val_loss" else -accuracy
        cost = self.judge.cost(batch) if self.judge else sum(penalties, usual)
        figures |= {"val_gap": batch.gap()} if self.methods else {}
        for method in self.methods:
            figures |= method.figures(batch)
        scalars: list[Any] = [loss, accuracy, cost, *figures.values()]
        return [torch.cat([table, *(value.double().reshape(1) for value in scalars)])]

    def state(self) -> dict[str, Tensor]:
        """Return the tensors that, with the history, are all that resuming needs."""
        return self._live() | saving.joined_states(self.methods)

    def resume(self, state: dict[str, Tensor], history: list[Epoch]) -> None:
        live = self._live()
        require(
            {name: tensor.shape for name, tensor in live.items()}
            == {name: tensor.shape for name, tensor in state.items() if not name[0].isdigit()},
            "The model has changed since the interruption. Delete the run's .partial folder to start again.",
        )
        for name, tensor in live.items():
            tensor.copy_(state[name])
        for number, method in enumerate(self.methods):
            saving.restore(method, saving.part_of(state, number), self.device)
        for epoch in history:
            self._record(epoch)

    def _live(self) -> dict[str, Tensor]:
        parts = {"now": self.model.state_dict(), "best": self.best_weights, "adam": self.optimizer.state}
        return {
            f"{part}.{name}": tensor for part, tensors in parts.items() for name, tensor in tensors.items()
        }

    def _start_regression(self, regression: Regression) -> None:
        given = getattr(self.settings, "inverse_strength", None)
        self.inverse_strength, *weights = fit_regression(regression, self.train, self.val, given)
        regression.strength.fill_(1 / (self.inverse_strength * len(self.train.users)))
        # Such a method must shape the regression too, which then starts at zero and trains with the rest.
        if not self._having("edit_epoch", "sample", "step", "loss", "penalty", "predict", "cost", "rank"):
            regression.hold_at(*weights)

    def _finish_regression(self, regression: Regression) -> None:
        if regression.stands_aside and self._has_weights_to_train():
            self.learnt.eval()
            self.is_mixed = True
            regression.shares.copy_(torch.tensor(choose_shares(regression, replace(self.val)), device="cpu"))
        regression.stands_aside = False

    def regression_record(self) -> dict[str, float] | None:
        regression = self.model.regression
        if regression is None or self.inverse_strength is None:
            return None
        shares = dict(zip(("share", "network_share"), regression.shares.tolist(), strict=True))
        return {"inverse_strength": self.inverse_strength} | (shares if self.is_mixed else {})

    def choice(self) -> str | None:
        """Say how a regression was chosen, if it is the whole model and so no epoch was."""
        if self.inverse_strength is None or self._has_weights_to_train():
            return None
        is_given = getattr(self.settings, "inverse_strength", None) is not None
        origin = "as given" if is_given else "which was best on the validation users"
        return f"The regression's C is {self.inverse_strength:.3g}, {origin}."

    def _has_weights_to_train(self) -> bool:
        return any(parameter.requires_grad for parameter in self.learnt.parameters())

    def _having(self, *hooks: str) -> list[Method]:
        return [method for method in self.methods if method.has(*hooks)]

    def _trained_parameters(self) -> nn.Module:
        """Return the model's parameters, and those of the methods that have no optimizer of their own."""
        groups = [g for method in self.methods for own in saving.optimizers(method) for g in own.param_groups]
        taken = {p for group in groups for p in group["params"]} - set(self.model.parameters())
        return nn.ParameterList(p for p in self.learnt.parameters() if p not in taken)

    def _weighed(self, users: Tensor, labels: Tensor) -> Batch:
        batch = Batch(self.data, self.model, users, labels, self.descend)
        for method in self._having("weigh"):
            batch = replace(batch, user_weights=_checked_weights(method.weigh(batch), users, "weigh"))
        return batch

    def _edit_graph(self, number: int) -> None:
        graph: Graph = self.data.graph
        for place, method in enumerate(self._having("edit_epoch")):
            assert self.groups is not None
            rng = np.random.default_rng([self.settings.seed, number, place])
            graph = edited(method.edit_epoch(graph, self.groups, rng), graph, "edit_epoch")
        if graph is not self.view_graph:
            self.view, self.view_graph = self.model.view(graph), graph

    def _sample(self) -> Tensor:
        """Return the users to train on, and set their weights."""
        batch, samplers = replace(self.train, model=self.view), self._having("sample")
        for method in samplers:
            batch = replace(batch, user_weights=_checked_weights(method.sample(batch), batch.users, "sample"))
        if self.weights is not None:
            self.weights[batch.users] = batch.weights
        return batch.users[batch.weights > 0] if samplers else batch.users

    def _record(self, epoch: Epoch) -> None:
        self.history.append(epoch)
        lowest = self.lowest = min(self.lowest or epoch, epoch, key=lambda one: one.val_loss)
        rankers = self._having("rank")

        def rank(one: Epoch, rival: Epoch) -> tuple[Any, ...]:
            # On sparse data the loss can be lowest while every score is still on one side of the threshold.
            is_outdone = one.collapsed and not rival.collapsed and rival.val_accuracy > one.val_accuracy
            return [method.rank(one, lowest.val_loss) for method in rankers], is_outdone, one.cost

        best = self.best
        if best is None or rank(epoch, best) < rank(best, epoch) or self.settings.select == "last":
            self.best = epoch
        is_waiting = rankers or (best is not None and best.collapsed)
        if self.best is epoch or (is_waiting and lowest is epoch):
            self.last_gain = epoch.epoch

    def _is_done(self) -> bool:
        waited = len(self.history) - self.last_gain
        most = self.settings.epochs if self._has_weights_to_train() else 1
        return len(self.history) >= most or 0 < self.settings.patience <= waited


def sole(methods: Sequence[Method], hook: str) -> Method | None:
    """Return the method that writes a hook which only one can write."""
    found = [method for method in methods if method.has(hook)]
    names = listing(type(method).__name__ for method in found)
    require(len(found) < 2, f"These methods cannot be combined, since each has its own {hook}: {names}.")
    return found[0] if found else None


def edited(graph: Any, original: Graph, hook: str) -> Graph:
    require(
        isinstance(graph, Graph) and graph.users.index[: original.n_users].equals(original.users.index),
        f"{hook} must return a Graph that starts with the same users, in the same order.",
    )
    return graph


def _checked_weights(given: Any, users: Tensor, hook: str) -> Tensor:
    weights = torch.as_tensor(given, dtype=torch.float32, device=users.device).detach()
    require(
        weights.shape == users.shape and weights.isfinite().all() and weights.min() >= 0 and weights.any(),
        f"{hook} must return a weight of 0 or more for each of the {len(users):,} users, and not all 0.",
    )
    return weights
