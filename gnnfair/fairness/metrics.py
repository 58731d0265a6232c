"""The metrics: what each compares, and its gap and interval over all groups and classes."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gnnfair.errors import InputError, listing
from gnnfair.fairness.counts import Counts
from gnnfair.fairness.estimates import Estimate, critical_values
from gnnfair.fairness.rates import Measure, Ratio, SumOverClasses, accuracy, rate, share
from gnnfair.names import folded

RATIO = "disparate_impact"
"""The one metric for which 1 is parity, and smaller is worse."""
WITHOUT_LABELS = ("statistical_parity", RATIO)
FROM_SCORES = ("auc_parity", "calibration_parity")

End = Literal["low", "high", "far_from_zero"]


@dataclass(frozen=True)
class Harm:
    """Which end of a measure marks the group that is worse off."""

    as_error: End | None
    """The end with more errors, if the measure is one of errors."""
    if_good: End | None
    """The end with fewer positives, if the measure depends on how many a group gets."""


FEWER_POSITIVES, MORE_NEGATIVES = Harm(None, "low"), Harm(None, "high")
LESS_ACCURATE, MISCALIBRATED = Harm("low", None), Harm("far_from_zero", "low")
_LOW_TPR, _HIGH_FPR, _HIGH_FNR = Harm("low", "low"), Harm("high", "low"), Harm("high", "high")


@dataclass(frozen=True, eq=False)
class Metric:
    """The largest minus the smallest group's value, in the worst class."""

    forms: tuple[tuple[Measure, Harm], ...]
    mildest_form: bool = False
    """Of several forms take the smallest gap, not the largest."""
    is_ratio: bool = False
    """Take the smallest over the largest group's value."""

    def value(self) -> np.ndarray:
        """Return the gap alone, which is far quicker than with its limits."""
        ends = ((measure.value.min(axis=-1), measure.value.max(axis=-1)) for measure, _ in self.forms)
        each = np.stack([share(low, high) if self.is_ratio else high - low for low, high in ends], axis=-1)
        return (np.min if self.is_ratio else np.max)(self.by_class(each), axis=-1)

    def spreads(self) -> Estimate:
        """Return [..., class, form]. The limits hold for the metric as a whole, not for each of these."""
        measures = [measure for measure, _ in self.forms]
        n_tables = len(measures[0].classes) * (1 if self.mildest_form else len(measures))
        n_groups = measures[0].value.shape[-1]
        near, far = critical_values(n_groups, n_tables)
        each = [self._spread(measure.at(near), measure.at(far)) for measure in measures]
        return Estimate(*(np.stack(parts, axis=-1) for parts in zip(*each, strict=True)))

    def _spread(self, near: Estimate, far: Estimate) -> tuple[np.ndarray, ...]:
        """The gap is that of the most extreme pair, so it lies between the most extreme of their limits."""
        smallest, largest = near.value.min(axis=-1), near.value.max(axis=-1)
        if self.is_ratio:
            low, high = Estimate.over(*far.pairs()).low, Estimate.over(*near.pairs()).high
            return share(smallest, largest), low.min(axis=-1), high.min(axis=-1).clip(max=1)
        low, high = Estimate.minus(*near.pairs()).low, Estimate.minus(*far.pairs()).high
        return largest - smallest, low.max(axis=-1).clip(min=0), high.max(axis=-1)

    def worst(self, spreads: Estimate) -> Estimate:
        """Reduce the spreads to one gap and interval; NaN if any is undefined."""
        of_classes = np.min if self.is_ratio else np.max
        return Estimate(*(of_classes(self.by_class(part), axis=-1) for part in vars(spreads).values()))

    def by_class(self, values: np.ndarray) -> np.ndarray:
        return values.min(axis=-1) if self.mildest_form else values.max(axis=-1)


def metrics_of(
    every_class: Counts, compared: list[int], *, positive_is_bad: bool = False
) -> dict[str, Metric]:
    """Return the metrics that need predictions and no scores."""
    counts = every_class.only(compared)
    selected, tpr, fpr, fnr = (rate(name, counts) for name in ("selection_rate", "tpr", "fpr", "fnr"))
    fpr_over_fnr = Ratio(fpr, fnr, "has no false negative for class {}")
    fnr_over_fpr = Ratio(fnr, fpr, "has no false positive for class {}")
    summed_tpr = SumOverClasses("summed tpr", rate("tpr", every_class))
    favoured = (
        (rate("non_selection_rate", counts), MORE_NEGATIVES)
        if positive_is_bad
        else (selected, FEWER_POSITIVES)
    )
    return {
        "statistical_parity": simple(selected, FEWER_POSITIVES),
        "equal_opportunity": simple(tpr, _LOW_TPR),
        "overall_accuracy_equality": simple(summed_tpr, LESS_ACCURATE),
        "treatment_equality": simple(fpr_over_fnr, FEWER_POSITIVES),
        "treatment_equality_min": Metric(
            ((fpr_over_fnr, FEWER_POSITIVES), (fnr_over_fpr, MORE_NEGATIVES)), mildest_form=True
        ),
        "equalized_odds": Metric(((tpr, _LOW_TPR), (fpr, _HIGH_FPR))),
        "fpr_parity": simple(fpr, _HIGH_FPR),
        "fnr_parity": simple(fnr, _HIGH_FNR),
        "predictive_parity": simple(rate("precision", counts), LESS_ACCURATE),
        "accuracy_parity": simple(accuracy(every_class), LESS_ACCURATE),
        RATIO: Metric((favoured,), is_ratio=True),
    }


def simple(measure: Measure, harm: Harm) -> Metric:
    return Metric(((measure, harm),))


def metric_names() -> list[str]:
    return [*metrics_of(Counts.of(np.ones((2, 2, 2)), [0, 1]), [1]), *FROM_SCORES]


def parse_metric(text: str, also: Iterable[str] = ()) -> str:
    """Return the metric that a user means, whatever the letter case and the marks between its words.

    `also` has further names to accept.

    >>> parse_metric("Equalized-Odds")
    'equalized_odds'
    """
    names = {folded(name).replace("-", "_"): name for name in (*metric_names(), *also)}
    found = names.get(folded(text).replace("-", "_"))
    if found is None:
        raise InputError(f"There is no metric {text!r}. Choose from: {listing(names.values(), 40)}.")
    return found
