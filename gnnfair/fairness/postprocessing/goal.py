"""What a rule must keep equal, and what it makes the most of. Both are linear in a group's table."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from gnnfair.checked import Checked
from gnnfair.errors import InputError, require
from gnnfair.fairness.classes import THRESHOLD, Classes, are_probabilities
from gnnfair.fairness.columns import name_of
from gnnfair.fairness.estimates import Floats
from gnnfair.fairness.postprocessing.rows import Labelled
from gnnfair.names import metric_key

Constraint = Literal[
    "equalized_odds", "equal_opportunity", "statistical_parity", "fpr_parity", "overall_accuracy_equality"
]
Objective = Literal["accuracy", "balanced_accuracy"]
MAX_BINS, MAX_TOLERANCE = 1000, 1
_MAX_COST_RATIO = 1e6
_STANDARD_ERRORS, _OVER_PREDICTED = 3, 1.5


@dataclass(frozen=True, kw_only=True)
class Settings(Checked):
    constraint: Constraint
    tolerance: float
    bins: int | None
    deterministic: bool
    objective: Objective
    false_positive_cost: float
    false_negative_cost: float

    def __post_init__(self) -> None:
        for name in ("constraint", "objective"):
            object.__setattr__(self, name, metric_key(getattr(self, name)))
        super().__post_init__()
        self.require_range("tolerance", 0, MAX_TOLERANCE)
        self.require_range("bins", 2, MAX_BINS)
        self.require_range("false_positive_cost false_negative_cost", 0, open_low=True)
        require(
            1 / _MAX_COST_RATIO <= self.false_positive_cost / self.false_negative_cost <= _MAX_COST_RATIO,
            f"One error may cost at most {_MAX_COST_RATIO:,.0f} times as much as the other.",
        )
        require(not (self.bins and self.deterministic), "--deterministic takes thresholds, and so no --bins.")


@dataclass(frozen=True, eq=False)
class Goal:
    costs: Floats
    """[label, decision]. Getting everyone wrong costs 1."""
    rates: Floats
    """[group, rate, label, decision]: what a unit of weight in that cell adds to that rate."""

    @classmethod
    def of(cls, settings: Settings, rows: Labelled) -> "Goal":
        _require_classes(settings, rows)
        totals, n_classes = rows.totals.astype(float), len(rows.classes)
        of_label = np.ones(n_classes)
        if n_classes == 2:
            of_label = np.array([settings.false_positive_cost, settings.false_negative_cost])
        if settings.objective == "balanced_accuracy":
            of_label = of_label / np.where(totals.any(axis=0), totals.sum(axis=0), np.inf)
        costs = (1 - np.eye(n_classes)) * (of_label / (of_label @ totals.sum(axis=0)))[:, None]
        return cls(costs, _rates(settings.constraint, totals))

    def cost(self, tables: Floats) -> Floats:
        return np.einsum("nld,ld->n", tables, self.costs)

    def rates_of(self, tables: Floats, group: int) -> Floats:
        """Return [table, rate] for some of one group's [table, label, decision]."""
        return tables.reshape(len(tables), -1) @ self.rates[group].reshape(self.rates.shape[1], -1).T

    def by_group(self, tables: Floats) -> Floats:
        """Return [group, rate] for one table of each group."""
        return np.einsum("gld,grld->gr", tables, self.rates)

    def gap(self, tables: Floats) -> float:
        return float(np.ptp(self.by_group(tables), axis=0).max())


def implied_objective(
    rows: Labelled, decisions: NDArray, threshold: float | None, *, is_balanced: bool
) -> dict[str, Any]:
    """Return the objective and costs under which the model's own `decisions` are the best ones.

    A threshold t on probabilities is best if a false negative costs (1 − t) / t false positives, and
    training with balanced classes adds their weights. Where the rows beside the threshold contradict that,
    the scores are no such probabilities, and the share of positives among those rows takes the place of t.
    """
    shares = rows.totals.sum(axis=0) / rows.totals.sum()
    if len(rows.classes) > 2:
        predicted = np.bincount(decisions.clip(0), rows.weights, len(shares)) / rows.totals.sum()
        favours_rare = predicted[shares.argmin()] > _OVER_PREDICTED * shares.min() > 0
        return {"objective": "balanced_accuracy" if is_balanced or favours_rare else "accuracy"}
    is_a_chance = threshold is not None and 0 < threshold < 1 and are_probabilities(rows.scores)
    stated = threshold if threshold is not None and is_a_chance else THRESHOLD
    odds = stated / (1 - stated) * (shares[1] / shares[0] if is_balanced and shares.all() else 1)
    found = _share_at_the_cut(rows, int(np.count_nonzero(decisions == 1)), odds / (1 + odds))
    share = stated if found is None else found
    return {
        "objective": "balanced_accuracy" if is_balanced and found is None else "accuracy",
        "false_negative_cost": float(np.clip((1 - share) / share, 1 / _MAX_COST_RATIO, _MAX_COST_RATIO)),
    }


def at_threshold(settings: Settings, rows: Labelled, threshold: float) -> Settings:
    """Return the settings with the costs of a model that decides at this threshold."""
    require(
        settings.objective == "accuracy"
        and settings.false_positive_cost == settings.false_negative_cost == 1,
        "A threshold sets the objective and the costs, so give either it or them.",
    )
    decisions = Classes(rows.classes, len(rows.classes) - 1, None, None).decide(rows.scores, threshold)
    return replace(settings, **implied_objective(rows, decisions, threshold, is_balanced=False))


def _share_at_the_cut(rows: Labelled, n_selected: int, expected: float) -> float | None:
    """Return the share of positives among the rows beside the cut, or None if `expected` could be that."""
    n_rows = len(rows.labels)
    cut, width = n_rows - n_selected, min(n_selected, n_rows - n_selected, round(n_rows**0.8 / 4))
    if width == 0:
        return None
    scores = rows.scores[:, 0]
    low, below, above, high = np.partition(scores, ends := [cut - width, cut - 1, cut, cut + width - 1])[ends]
    weights = np.ones(n_rows) if rows.weights is None else rows.weights
    means, sizes = [], []
    for side in ((scores >= low) & (scores <= below), (scores >= above) & (scores <= high)):  # ties count too
        means.append(np.average(rows.labels[side], weights=weights[side]))
        sizes.append(weights[side].sum() ** 2 / np.square(weights[side]).sum())
    margins = _STANDARD_ERRORS * np.sqrt(expected * (1 - expected) / np.array(sizes))
    if means[0] - margins[0] <= expected <= means[1] + margins[1]:
        return None
    return float(np.clip(np.mean(means), 1 / (2 + sum(sizes)), 1 - 1 / (2 + sum(sizes))))


def operating_score(rows: Labelled, decisions: NDArray) -> float:
    """Return the threshold that selects as many of these rows as the `decisions` do."""
    scores = np.sort(rows.scores[:, 0])
    cut = len(scores) - np.count_nonzero(decisions == 1)
    return float(scores[cut] if cut < len(scores) else np.nextafter(scores[-1], np.inf))


def _rates(constraint: Constraint, totals: Floats) -> Floats:
    each = np.eye(totals.shape[1])
    compared = each[1:] if len(each) == 2 else each

    def decided(among: Floats, classes: Floats) -> Floats:
        """Each rate is the share of the labels `among` that is given one of the `classes`."""
        return np.einsum("rl,rd,gr->grld", among, classes, 1 / (totals @ among.T))

    if constraint == "overall_accuracy_equality":
        return decided(each, each).sum(axis=1, keepdims=True)
    labels = {
        "statistical_parity": [np.ones_like(compared)],
        "equal_opportunity": [compared],
        "fpr_parity": [1 - compared],
        "equalized_odds": [compared, 1 - compared],
    }
    return np.concatenate([decided(among, compared) for among in labels[constraint]], axis=1)


def _require_classes(settings: Settings, rows: Labelled) -> None:
    is_binary, lacks = len(rows.classes) == 2, rows.sizes == 0
    has_costs = settings.false_positive_cost != settings.false_negative_cost
    require(
        is_binary or not (settings.bins or settings.deterministic or has_costs),
        f"--bins, --deterministic and the costs are for two classes, and there are {len(rows.classes)}.",
    )
    if settings.constraint in ("statistical_parity", "fpr_parity"):
        lacks &= (~lacks).sum(axis=1, keepdims=True) < 2
    for group, label in np.argwhere(lacks)[:1]:
        rows_of_class = f"rows of class {rows.classes[label]}"
        what = f"{('negatives', 'positives')[label]} ({rows_of_class})" if is_binary else rows_of_class
        raise InputError(
            f"Group {name_of(rows.groups.levels[group])} has no {what} to fit a rule on. "
            "Get more of its rows, merge it with another group, or leave it out with "
            f"--min-group-size {rows.sizes[group].sum() + 1}."
        )
