"""A user's own metric: its value in each group, with limits from a bootstrap."""

import inspect
import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gnnfair.errors import InputError, require
from gnnfair.fairness.columns import Column, name_of
from gnnfair.fairness.estimates import Estimate, Floats, Limits, proportion
from gnnfair.fairness.metrics import CONDITIONAL, metric_names

OwnMetric: TypeAlias = Callable[..., float]
OwnMetrics: TypeAlias = Mapping[str, OwnMetric] | Sequence[OwnMetric] | OwnMetric
DRAWS = 200
_MOST_DRAWN = 20_000  # a draw from more takes this many, and its spread is scaled down
_SCORE_NAMES = ("score", "prob", "logit", "decision_value", "pred_decision")


def named_metrics(metrics: OwnMetrics | None) -> dict[str, OwnMetric]:
    """Return the functions by name. One without a given name goes by its own."""
    if not isinstance(metrics, Mapping):
        functions = [metrics] if callable(metrics) or isinstance(metrics, str) else list(metrics or ())
        metrics = {getattr(getattr(one, "func", one), "__name__", ""): one for one in functions}
        require(all(map(callable, functions)), "metrics takes functions. The built-in ones are always there.")
        require(
            len(metrics) == len(functions) and all(map(str.isidentifier, metrics)),
            'Give each metric a name of its own, as in metrics={"f1": f1_score}.',
        )
    for name, function in metrics.items():
        require(callable(function), f"The metric {name} must be a function, not {function!r}.")
        require(name not in (*metric_names(), CONDITIONAL), f"{name} is a built-in metric. Rename yours.")
    return {str(name): function for name, function in metrics.items()}


def takes_scores(function: OwnMetric) -> bool:
    """Tell by the second parameter's name, such as y_score or y_proba in scikit-learn."""
    return any(word in name for name in _parameters(function)[1:2] for word in _SCORE_NAMES)


def values_by_group(
    function: OwnMetric, labels: NDArray, outputs: NDArray, groups: NDArray, n_groups: int
) -> Floats:
    """Return the metric's value for each code in `groups`, without limits; NaN where it has none."""
    sample, members = _Sample(function, labels, outputs, None, False, None), np.arange(len(groups))
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        each = (members[groups == group] for group in range(n_groups))
        return np.array([sample.value(rows) if len(rows) else np.nan for rows in each])


def _parameters(function: OwnMetric) -> list[str]:
    return list(inspect.signature(function).parameters)


@dataclass(frozen=True, eq=False)
class Resampled:
    """Every array is [1, group]."""

    name: str
    value: Floats
    error: Floats
    size: Floats
    complaint: str

    @classmethod
    def of(
        cls,
        name: str,
        function: OwnMetric,
        labels: NDArray | None,
        outputs: NDArray,
        *,
        groups: Column,
        size: Floats,
        weights: Floats | None,
        weights_are_counts: bool,
        clusters: Column | None,
        seed: int,
    ) -> "Resampled":
        """`size` is the number of independent rows that each group is worth."""
        require(
            weights is None or {"sample_weight", "kwargs"} & set(_parameters(function)),
            f"The rows have weights, so the metric {name} must take sample_weight.",
        )
        sample = _Sample(function, labels, outputs, weights, weights_are_counts, clusters)
        everyone, rng = np.arange(len(outputs)), np.random.default_rng(seed)
        value, error = np.full((2, *size.shape), np.nan)
        try:
            is_number = np.ndim(sample.call(everyone, weights)) == 0
        except (ValueError, TypeError) as failure:
            raise InputError(f"The metric {name} failed: {failure}") from failure
        if not is_number:
            return cls(name, value, error, size, f"gets no single number from {name}")
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            # A group whose rows all agree seems certain, so none is taken to vary less than all rows do.
            least = sample.standard_error(everyone, rng) * np.sqrt(size.sum() / size[0])
            for group, rows in enumerate(groups.rows_by_level()):
                value[0, group] = sample.value(rows) if len(rows) else np.nan
                if not np.isnan(value[0, group]):
                    error[0, group] = np.fmax(sample.standard_error(rows, rng), least[group])
        return cls(name, np.where(np.isnan(error), np.nan, value), error, size, f"has no value of {name}")

    @property
    def classes(self) -> list[Hashable]:
        return [None]

    def at(self, z: float, limits: Limits = proportion) -> Estimate:
        freedom = np.clip(self.size - 1, 1, DRAWS - 1)
        student = np.sqrt(freedom * np.expm1(z * z / (freedom - 0.5)))  # close to Student's t at z's risk
        return Estimate(self.value, self.value - student * self.error, self.value + student * self.error)

    def counts(self, row: int, group: int) -> dict[str, list[float]]:
        return {}

    def lack(self, groups: list[Hashable]) -> str | None:
        lacking = np.flatnonzero(np.isnan(self.value[0]))
        return f"group {name_of(groups[lacking[0]])} {self.complaint}" if len(lacking) else None


@dataclass(frozen=True, eq=False)
class _Sample:
    function: OwnMetric
    labels: NDArray | None
    outputs: NDArray
    weights: Floats | None
    weights_are_counts: bool
    clusters: Column | None

    def call(self, rows: NDArray, weights: Floats | None) -> Any:
        options = {} if weights is None else {"sample_weight": weights}
        return self.function(
            None if self.labels is None else self.labels[rows], self.outputs[rows], **options
        )

    def value(self, rows: NDArray, weights: Floats | None = None) -> float:
        """Return NaN where these rows have no value, as those of one class have no AUC."""
        try:
            value = float(self.call(rows, self._weights(rows) if weights is None else weights))
        except (ValueError, ZeroDivisionError):
            return np.nan
        return value if np.isfinite(value) else np.nan

    def _weights(self, rows: NDArray) -> Floats | None:
        return None if self.weights is None else self.weights[rows]

    def standard_error(self, rows: NDArray, rng: np.random.Generator) -> float:
        """Redraw whole clusters if there are any, and else people."""
        if self.clusters is not None:
            codes = self.clusters.subset(rows).codes
            rows, lengths = rows[np.argsort(codes, kind="stable")], np.bincount(codes)
            starts, n_units = lengths.cumsum() - lengths, len(lengths)
        elif self.weights is not None and self.weights_are_counts:
            n_units = int(self.weights[rows].sum())
            chances = self.weights[rows] / n_units
            return _spread(
                [self.value(rows, rng.multinomial(n_units, chances).astype(float)) for _ in range(DRAWS)]
            )
        else:
            n_units = len(rows)
        n_drawn, values = min(n_units, _MOST_DRAWN), []
        for _ in range(DRAWS):
            drawn = rng.integers(n_units, size=n_drawn)
            if self.clusters is not None:
                taken = lengths[drawn]
                drawn = np.repeat(starts[drawn] - (taken.cumsum() - taken), taken) + np.arange(taken.sum())
            values.append(self.value(rows[drawn]))
        return _spread(values) * np.sqrt(n_drawn / n_units)


def _spread(values: list[float]) -> float:
    return float(np.nanstd(values, ddof=1))
