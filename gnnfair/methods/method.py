"""The contract of a debiasing method."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from gnnfair.graph import Graph
from gnnfair.methods import settings as base
from gnnfair.methods.batch import Batch, TrainingData
from gnnfair.models.epoch import Epoch
from gnnfair.models.protocol import Model


class Method(nn.Module):
    """A way to train a fairer model. Subclass it, and write the hooks that you need.

    The hooks are listed in the order in which a run calls them. `edit_graph`, `edit_model` and `predict`
    are called again by `gnnfair.predict`. No hook can reach a test label.

    A method's parameters train with the model's, unless they belong to a torch optimizer among its
    attributes. Its parameters, buffers and optimizers, and the attributes that are tensors, arrays, numbers
    or text, are restored when a run resumes.

    Parameters
    ----------
    **settings
        The fields of the class's `Settings`, which are then in `self.settings`.

    Examples
    --------
    >>> import gnnfair
    >>> class Parity(gnnfair.Method):
    ...     def penalty(self, batch):
    ...         return batch.gap("statistical_parity", temperature=1.0)
    >>> gnnfair.train(model="mlp", mitigation=Parity(), epochs=2).history.columns[-1]
    'val_gap'
    """

    Settings: ClassVar[type[base.Settings]] = base.Settings
    capturable: ClassVar[bool] = False
    """Whether a step does the same work each time and reads no value on the host, as a CUDA graph needs."""

    data: TrainingData
    """Set before `fit`. It is absent in `gnnfair.predict`."""

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        method = super().__new__(cls)
        vars(method)["_arguments"] = arguments, keywords
        return method

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self.settings: Any = vars(self).get("settings") or self.Settings(**settings)

    @classmethod
    def _made_with(cls, settings: base.Settings, arguments: Any, keywords: Any) -> Self:
        """A subclass's `__init__` may read the settings, so the run's are in place before it is called."""
        method = cls.__new__(cls, *arguments, **keywords)
        vars(method)["settings"] = settings
        cls.__init__(method, *arguments, **keywords)
        return method

    def fit(self, graph: Graph) -> None:
        """Learn what `edit_graph` needs, and keep it in attributes. The run stores them."""

    def edit_graph(self, graph: Graph, groups: NDArray, seed: int) -> Graph:
        """Return the graph that the model reads, in training and afterwards.

        `groups` has a code for each user, or -1. A group keeps its code on other data.
        """
        return graph

    def edit_model(self, model: Model, graph: Graph) -> None:
        """Change the new model's layers, or make those that `predict` needs."""

    def setup(self, model: Model) -> None:
        """Make the layers and optimizers that only training needs."""

    def weigh(self, batch: Batch) -> Tensor:
        """Return a weight for each user: once for the training users, and once for the validation users."""
        return batch.weights

    def start(self, train: Batch, val: Batch) -> None:
        """Look at all the training and validation users, with their weights, before the first epoch."""

    def edit_epoch(self, graph: Graph, groups: NDArray, rng: np.random.Generator) -> Graph:
        """Return the graph for one epoch's steps. Validation reads the whole graph."""
        return graph

    def sample(self, batch: Batch) -> Tensor:
        """Return each training user's weight in one epoch. A user of weight 0 sits it out."""
        return batch.weights

    def step(self, batch: Batch) -> Tensor:
        """Update the weights, and return the loss to record."""
        return batch.descend(batch.loss())

    def loss(self, batch: Batch) -> Tensor:
        """Return what replaces the cross-entropy."""
        return batch.cross_entropy()

    def penalty(self, batch: Batch) -> Tensor | float:
        """Return what is added to the loss."""
        return 0.0

    def predict(self, model: Model, users: Tensor) -> Tensor:
        """Return the logits of these users, in validation and afterwards."""
        return model(users)

    def validation_penalty(self, batch: Batch) -> Tensor | float:
        """Return what is added to an epoch's cost.

        By default an epoch is judged by what it was trained for. Otherwise the best would be one before
        the gap closed.
        """
        return self.penalty(batch)

    def cost(self, batch: Batch) -> Tensor:
        """Return what replaces an epoch's cost on the validation users. The lowest is kept."""
        raise NotImplementedError

    def figures(self, batch: Batch) -> dict[str, Tensor]:
        """Return numbers about the validation users, as columns of the run's history."""
        return {}

    def rank(self, epoch: Epoch, lowest_loss: float) -> tuple[Any, ...]:
        """Return a key that orders epochs before their cost does. The lowest is kept."""
        return ()

    def has(self, *hooks: str) -> bool:
        """Whether the class writes any of these hooks."""
        return any(getattr(type(self), hook) is not getattr(Method, hook) for hook in hooks)
