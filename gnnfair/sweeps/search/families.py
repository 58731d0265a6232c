"""A family is all the models that one search may choose from."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from gnnfair.evolution import Variation
from gnnfair.sweeps.search.objectives import ModelScores

Choices = Mapping[str, list[Any]]


@dataclass(frozen=True, eq=False)
class Fitted:
    scores: dict[str, ModelScores]
    """By split."""
    settings: dict[str, Any]
    """What sets this model apart from the rest of its family."""
    files: dict[str, bytes]


class Family:
    """It travels to each worker once. `fit` must depend on the genome alone."""

    variation: Variation
    has_workers: ClassVar[bool] = True
    """Whether a model costs enough to be worth other processes by default."""
    uses_gpus: ClassVar[bool] = False

    def fit(self, genome: NDArray, splits: tuple[str, ...], *, keep: bool = False) -> Fitted | None:
        """Return None if these settings give no model. With `keep`, return the model's files too."""
        raise NotImplementedError

    def scores(self, genomes: NDArray, objectives: tuple[str, ...]) -> NDArray:
        """Return [genome, objective] on the validation rows."""
        scores = np.full((len(genomes), len(objectives)), np.nan)
        for row, genome in zip(scores, genomes, strict=True):
            if fitted := self.fit(genome, ("val",)):
                row[:] = fitted.scores["val"].values(objectives)
        return scores
