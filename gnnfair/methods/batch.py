"""What a method's hooks are given. None of it holds a test label."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from gnnfair.errors import require
from gnnfair.graph import Graph
from gnnfair.methods.gaps import gap
from gnnfair.models.protocol import Model
from gnnfair.models.settings import Settings


@dataclass(eq=False, kw_only=True)
class TrainingData:
    """One run's users, on its device."""

    graph: Graph
    """What the model reads. Its `users` has ids and no column."""
    train_users: Tensor
    val_users: Tensor
    labels: Tensor
    """A class code for each training user, and -1 for every other."""
    groups: Tensor
    """A code for each user, or -1 where the group is unknown or no training user is in it."""
    n_classes: int
    n_groups: int
    positive: int | None
    """The code of the positive class, if there are two."""
    class_weights: Tensor | None
    offset: Tensor
    """Added to the logits, this makes the largest one the decision at the run's threshold."""
    settings: Settings
    """The model's, with the seed."""
    metrics: tuple[str, ...] = ()
    """The gaps that the run is to close."""
    sensitive_features: tuple[str, ...] = ()
    """The columns of `graph.features` that are a sensitive attribute."""
    methods: Sequence[Any] = ()
    epoch: int = 0
    """From 1."""
    learn: Callable[[Tensor], Tensor] = field(init=False)
    """Train another model of the run's kind on a code for each user, or -1. Return its probabilities."""


@dataclass(eq=False)
class Batch:
    """Some users and the model. The model is called when its output is first needed, and only once."""

    data: TrainingData
    model: Model
    users: Tensor
    """Rows of the graph."""
    labels: Tensor
    descend: Callable[[Tensor], Tensor]
    """Take one step of the run's optimizer down a loss, and return that loss."""
    user_weights: Tensor | None = None
    forward: Callable[[Model, Tensor], Tensor] | None = None

    @cached_property
    def groups(self) -> Tensor:
        return self.data.groups.index_select(0, self.users)

    @property
    def weights(self) -> Tensor:
        """Each user's weight in the cross-entropy."""
        if self.user_weights is not None:
            return self.user_weights
        by_class = self.data.class_weights
        return self.data.offset.new_ones(len(self.users)) if by_class is None else by_class[self.labels]

    @cached_property
    def logits(self) -> Tensor:
        """[users, classes]"""
        logits = self.model(self.users) if self.forward is None else self.forward(self.model, self.users)
        shape = [len(self.users), self.data.n_classes]
        require(
            list(logits.shape) == shape, f"The model must return shape {shape}, not {list(logits.shape)}."
        )
        return logits

    @cached_property
    def state(self) -> Tensor:
        """[users, width]: the model's representation. Read before `logits`, it saves a forward pass."""
        logits, state = self.model.represent(self.users)
        if self.forward is None:
            vars(self).setdefault("logits", logits)
        return state

    @property
    def scores(self) -> Tensor:
        """Each user's probability of the positive class or, with more than two, of every class."""
        scores = self.logits.softmax(1)
        return scores if self.data.positive is None else scores[:, self.data.positive]

    @cached_property
    def decisions(self) -> Tensor:
        """Each user's predicted class, at the run's threshold."""
        return (self.logits.detach() + self.data.offset).argmax(1)

    def cross_entropy(self, logits: Tensor | None = None) -> Tensor:
        """Return the weighted mean, of the batch's own logits or of these."""
        logits = self.logits if logits is None else logits
        if self.user_weights is None:
            return F.cross_entropy(logits, self.labels, self.data.class_weights)
        losses = F.cross_entropy(logits, self.labels, reduction="none")
        return losses @ self.user_weights / self.user_weights.sum()

    def loss(self) -> Tensor:
        """Return the run's loss, with every method's penalty."""
        methods = self.data.methods
        penalties = [method.penalty(self) for method in methods if method.has("penalty")]
        if torch.is_grad_enabled():
            require(
                all(getattr(one, "requires_grad", False) or one == 0 for one in penalties),
                "A method's penalty has no gradient, so it would change nothing. Make it from the batch's "
                "logits or scores, or give its gap a temperature.",
            )
        penalties += [self.model.penalty()] if self.model.training else []
        own = next((method for method in methods if method.has("loss")), None)
        return sum(penalties, self.cross_entropy() if own is None else own.loss(self))

    def gap(self, *metrics: str, temperature: float | None = None) -> Tensor:
        """Return the sum of these gaps between groups, as the audit has them; by default the run's.

        With a `temperature`, each decision is softened to a softmax, so that the gap has a gradient.
        """
        data = self.data
        if temperature is None:
            decisions = F.one_hot(self.decisions, data.n_classes).float()
        else:
            decisions = ((self.logits + data.offset) / temperature).softmax(1)
        known = (decisions, self.labels, self.groups, data.n_groups, data.positive)
        return torch.stack([gap(name, *known) for name in metrics or data.metrics]).sum()

    def on(self, graph: Graph | None = None, *, features: Tensor | None = None) -> "Batch":
        """Return these users on another view of the graph or, given nothing, for a new forward pass."""
        return replace(self, model=self.model.view(graph, features=features))

    def with_training_users(self) -> "Batch":
        """Return these users and then the training users. One forward pass serves both batches."""
        data = self.data
        users, labels = data.train_users, data.labels[data.train_users]
        both = replace(
            self,
            users=torch.cat([self.users, users]),
            labels=torch.cat([self.labels, labels]),
            user_weights=None,
        )
        vars(self).setdefault("logits", both.logits[: len(self.users)])
        return both
