"""The contract between a search and the models that it chooses from."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from gnnfair.evolution import Variation
from gnnfair.sweeps.search.objectives import ModelScores
from gnnfair.sweeps.search.problem import Problem

Choices = Mapping[str, list[Any]]


@dataclass(frozen=True, eq=False)
class FamilyOptions:
    model: Any
    fixed: dict[str, Any]
    """The options of `train` that all members share."""
    space: Choices
    """The values that the user gave to try."""
    objectives: tuple[str, ...]
    seed: int
    threads: int
    in_memory: bool


@dataclass(frozen=True, eq=False)
class Fitted:
    scores: dict[str, ModelScores]
    """By split."""
    settings: dict[str, Any]
    """What sets this model apart from the rest of its family."""
    files: dict[str, bytes]


class Family:
    """All the models that one search may choose from. `fit` must depend on the genome alone."""

    variation: Variation
    budget: ClassVar[tuple[int, int]]
    """The default population and generations, by what one model costs."""
    has_workers: ClassVar[bool] = True
    """Whether a model costs enough to be worth other processes by default."""
    uses_gpus: ClassVar[bool] = False
    splits_in_quarters: ClassVar[bool] = False
    """Whether a table's default split is that of `problem.quarters`, and not that of a run."""

    def __init__(self, problem: Problem, options: FamilyOptions) -> None:
        self.evaluation_sets = problem.evaluation_sets

    @classmethod
    def setting_types(cls, model: Any, mitigations: list[Any]) -> dict[str, Any]:
        """Return the type of each setting that a search may vary, with any of these mitigations."""
        raise NotImplementedError

    @classmethod
    def fixed_genes(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        """Return those of the options that join the space, as settings with only the values given."""
        return {}

    @classmethod
    def mitigations(cls, options: Mapping[str, Any], space: Choices) -> list[Any]:
        """Return each choice of methods that a member may have."""
        return []

    @classmethod
    def stored_options(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        """Return what a model's scores depend on beside its genes, as JSON can hold it."""
        raise NotImplementedError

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
