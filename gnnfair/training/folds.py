"""Cross-fitting: a model for each fold, so that every labelled user is a test user once."""

import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gnnfair.config import Config
from gnnfair.errors import warning_once
from gnnfair.graph import Graph
from gnnfair.runs.metadata import Metadata
from gnnfair.training.encoding import Encoding
from gnnfair.training.learner import Checkpoint, Fit, Learner, OnEpoch, learner_for
from gnnfair.training.task import Task


class FoldLearner(Learner):
    """A labelled user gets the score of the model that never saw their label. Others get the mean of all."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.learners = [learner_for(config) for _ in range(config.task.folds or 0)]

    @property
    def encoding(self) -> Encoding:  # type: ignore[override]
        """Every column that some fold reads."""
        return Encoding({name: rule for one in self.learners for name, rule in one.encoding.features.items()})

    def fit(
        self,
        graph: Graph,
        task: Task,
        *,
        checkpoint: Checkpoint | None = None,
        on_epoch: OnEpoch | None = None,
    ) -> Fit:
        with warning_once():
            fits = [
                learner.fit(graph, fold, checkpoint=_of_fold(checkpoint, number), on_epoch=on_epoch)
                for number, (learner, fold) in enumerate(zip(self.learners, task.folds, strict=True), 1)
            ]
        self.model = [learner.model for learner in self.learners]
        history = [{"fold": number} | row for number, fit in enumerate(fits, 1) for row in fit.history]
        strengths = [found for fit in fits if (found := fit.metadata.get("mitigation_strength")) is not None]
        metadata = fits[0].metadata | {
            "best_epoch": None,
            "choice": None,
            "regression": None,
            "best_epochs": [fit.metadata["best_epoch"] for fit in fits],
            "mitigation_strength": float(np.mean(strengths)) if strengths else None,
        }
        return Fit(_combined([fit.scores for fit in fits], task.fold_of()), history, metadata)

    def score(self, graph: Graph) -> NDArray:
        return self.score_out_of_fold(graph, np.zeros(graph.n_users, int))

    def score_out_of_fold(self, graph: Graph, folds: NDArray) -> NDArray:
        learners = [copy.copy(learner) for learner in self.learners]
        for learner in learners:
            learner.config = self.config  # for its hardware
        with warning_once():
            return _combined([learner.score(graph) for learner in learners], folds)

    def save(self, folder: Path) -> None:
        for number, learner in enumerate(self.learners, 1):
            (folder / f"fold-{number}").mkdir()
            learner.save(folder / f"fold-{number}")

    def load(self, folder: Path, metadata: Metadata) -> None:
        for number, learner in enumerate(self.learners, 1):
            learner.load(folder / f"fold-{number}", metadata)


def run_learner(config: Config) -> Learner:
    return FoldLearner(config) if config.task.folds else learner_for(config)


def _of_fold(checkpoint: Checkpoint | None, number: int) -> Checkpoint | None:
    """The first fold's has the name by which an interrupted run is known."""
    if checkpoint is None or number == 1:
        return checkpoint
    return replace(checkpoint, path=checkpoint.path.with_name(f"{number}.{checkpoint.path.name}"))


def _combined(scores: list[NDArray], folds: NDArray) -> NDArray:
    """`folds` has each user's fold from 1, or 0."""
    combined = np.mean(scores, axis=0)
    for number, own in enumerate(scores, 1):
        combined[folds == number] = own[folds == number]
    return combined
