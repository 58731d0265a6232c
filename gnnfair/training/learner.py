"""The contract between a run and whatever it fits: a torch model or a tree."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from numpy.typing import NDArray

from gnnfair.config import Config
from gnnfair.errors import InputError
from gnnfair.graph import Graph
from gnnfair.models.epoch import Epoch
from gnnfair.models.settings import Settings
from gnnfair.models.trees.options import TreeOptions
from gnnfair.runs.metadata import Metadata
from gnnfair.training.encoding import Encoding
from gnnfair.training.task import Task

OnEpoch = Callable[[Epoch], object]
# By name, since a tree needs no torch and a network no trees.
_LEARNERS = {
    Settings: "gnnfair.training.networks:NetworkLearner",
    TreeOptions: "gnnfair.training.trees:TreeLearner",
}


class DivergedError(InputError):
    """The loss is no longer a sane number."""


class Fit(NamedTuple):
    scores: NDArray
    """[user, class]"""
    history: list[dict[str, float]]
    """The rows of history.csv."""
    metadata: dict[str, Any]
    """For run.json, such as the best epoch and the device."""


class SearchSpace(NamedTuple):
    values: dict[str, list[Any]]
    """By option of `train`, the values to try."""
    starts: list[dict[str, Any]]
    """Settings that the first generation should hold."""


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    identity: dict[str, Any]
    """Everything that must be the same for a run to go on from here."""


class Learner(ABC):
    """Takes graphs as they were loaded, and keeps how their values become its model's numbers."""

    model: Any
    encoding: Encoding

    def __init__(self, config: Config) -> None:
        self.config = config

    @abstractmethod
    def fit(
        self,
        graph: Graph,
        task: Task,
        *,
        checkpoint: Checkpoint | None = None,
        on_epoch: OnEpoch | None = None,
    ) -> Fit:
        """Learn from the training users, and choose by the validation users."""

    @abstractmethod
    def score(self, graph: Graph) -> NDArray:
        """Return [user, class] probabilities."""

    def score_out_of_fold(self, graph: Graph, folds: NDArray) -> NDArray:
        """Score the run's own users, given the fold that tests each."""
        return self.score(graph)

    @abstractmethod
    def save(self, folder: Path) -> None: ...

    @abstractmethod
    def load(self, folder: Path, metadata: Metadata) -> None: ...

    def search_space(self, graph: Graph, task: Task) -> SearchSpace:
        """Return what `pareto` varies, in a learner whose members it trains as runs."""
        raise NotImplementedError


def learner_for(config: Config) -> Learner:
    target = next(name for kind, name in _LEARNERS.items() if isinstance(config.settings, kind))
    return resolve_name(target)(config)
