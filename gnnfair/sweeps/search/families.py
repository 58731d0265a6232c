"""A family is all the models that one search may choose from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from gnnfair.evolution import Variation
from gnnfair.sweeps.search.objectives import Verdict

Choices = Mapping[str, list[Any]]


@dataclass(frozen=True, eq=False)
class Fitted:
    verdicts: dict[str, Verdict]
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
                row[:] = fitted.verdicts["val"].values(objectives)
        return scores


def written(write: Callable[[Path], Any]) -> tuple[Any, dict[str, bytes]]:
    """Return what `write` does, and the files of the folder that it makes. A worker may share no disk."""
    with TemporaryDirectory() as scratch:
        folder = Path(scratch) / "model"
        return write(folder), {file.name: file.read_bytes() for file in folder.iterdir()}
