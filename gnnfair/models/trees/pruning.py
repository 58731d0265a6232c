"""Fair genetic pruning as a scikit-learn estimator."""

from collections import deque
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gnnfair.checked import Checked
from gnnfair.errors import require
from gnnfair.evolution import evolve
from gnnfair.models.trees.binning import BinnedRows
from gnnfair.models.trees.decision_tree import TreeClassifier
from gnnfair.models.trees.estimator import Training, require_groups, seed_of
from gnnfair.models.trees.prunings import Prunings
from gnnfair.models.trees.rates import gmean, rate_gap
from gnnfair.models.trees.tree import Tree


class Pruned(NamedTuple):
    """A tree of the front, with its values on the validation rows."""

    tree: Tree
    gmean_inv: float
    fpr_diff: float


@dataclass(frozen=True, kw_only=True)
class _Settings(Checked):
    fair_param: float
    population: int
    generations: int
    validation_fraction: float
    random_state: int | None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_range("fair_param", 0, 1)
        self.require_range("population", 2, 10_000)
        self.require_range("generations", 1)
        self.require_range("validation_fraction", 0, 1, open_low=True, open_high=True)
        self.require_range("random_state", 0)


class FairGeneticPruning(TreeClassifier):
    """Grow a whole tree, and search its prunings for low 1 − G-mean and a low gap in false positive rates.

    `front_` holds the prunings that no other beats in both, on validation rows. The one that predicts has
    the least (1 − λ)·(1 − G-mean) + λ·gap, where λ is `fair_param`.
    """

    def __init__(
        self,
        *,
        fair_param: float = 0.0,
        population: int = 150,
        generations: int = 300,
        validation_fraction: float = 0.25,
        pos_label: Any = None,
        random_state: int | None = 0,
    ) -> None:
        self.fair_param = fair_param
        self.population = population
        self.generations = generations
        self.validation_fraction = validation_fraction
        self.pos_label = pos_label
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        sensitive: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sensitive_val: Any = None,
    ) -> Self:
        """Without validation rows, `validation_fraction` of each group's each class is set aside."""
        require((X_val is None) == (y_val is None), "Give both X_val and y_val, or neither.")
        settings = _Settings(**self._settings())
        training, seed = self._read_training(X, y, sensitive), seed_of(settings.random_state)
        require_groups(settings.fair_param, sensitive)
        if X_val is None:
            training, held_out = _set_aside(training, settings.validation_fraction, seed)
        else:
            require_groups(settings.fair_param, sensitive_val, "sensitive_val")
            held_out = self._read_validation(X_val, y_val, sensitive_val)
        matrix, labels, groups = held_out.matrix, held_out.labels, _groups(held_out)
        require(0 < labels.sum() < len(labels), "The validation rows lack a class. Give more rows.")
        n_groups = max(len(self.groups_), int(groups.max()) + 1)
        has_gap = n_groups > 1 and np.bincount(groups[~labels], minlength=n_groups).all()
        require(
            has_gap or not settings.fair_param,
            "A fair_param above 0 needs two groups or more, each with a negative validation row.",
        )

        def error(scores: NDArray) -> float:
            return float(1 - gmean(np.bincount(2 * labels + (scores >= 0.5), minlength=4).reshape(2, 2)))

        def score(genomes: NDArray) -> NDArray:
            confusion = prunings.confusion(genomes)
            gaps = rate_gap(confusion, 0) if has_gap else 0
            return np.column_stack(np.broadcast_arrays(1 - gmean(confusion.sum(axis=1)), gaps))

        rows = BinnedRows.of(*training, is_category=self.columns_.is_category)
        prunings = Prunings.of(rows, (matrix, labels, groups), n_groups, error)
        search = evolve(
            prunings, score, size=settings.population, generations=settings.generations, seed=seed
        )
        genomes, scores = deque(search, maxlen=1)[0].front()
        self.front_ = [
            Pruned(prunings.tree(genome), wrong, gap if has_gap else np.nan)
            for genome, (wrong, gap) in zip(genomes, scores.tolist(), strict=True)
        ]
        # A tree that gives everyone one answer has no gap, and is of no use.
        costs = scores @ [1 - settings.fair_param, settings.fair_param] + (scores[:, 0] == 1)
        self.tree_ = self.front_[costs.argmin()].tree
        return self


def _groups(rows: Training) -> NDArray:
    return np.zeros(len(rows.labels), np.intp) if rows.groups is None else rows.groups


def _set_aside(rows: Training, fraction: float, seed: int) -> tuple[Training, Training]:
    cells, rng = 2 * _groups(rows) + rows.labels, np.random.default_rng(seed)
    is_held = np.zeros(len(cells), bool)
    for cell in np.unique(cells):
        members = rng.permutation(np.flatnonzero(cells == cell))
        is_held[members[: min(max(round(fraction * len(members)), 1), len(members) - 1)]] = True
    kept, held = (
        Training(rows.matrix[some], rows.labels[some], _groups(rows)[some]) for some in (~is_held, is_held)
    )
    return kept, held
