"""The metrics: what each compares, and its gap and interval over all groups and classes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Literal

import numpy as np

from gnnfair.errors import InputError, listing
from gnnfair.fairness.counts import Counts
from gnnfair.fairness.estimates import Estimate, critical_values
from gnnfair.fairness.rates import Comparable, Measure, Ratio, SumOverClasses, accuracy, is_whole, rate, share
from gnnfair.names import metric_key

RATIO = "disparate_impact"
"""The one metric for which 1 is parity, and smaller is worse."""
WITHOUT_LABELS = ("statistical_parity", RATIO)
FROM_SCORES = ("auc_parity", "calibration_parity")
CONDITIONAL = "conditional_demographic_parity"
RESTATEMENTS = ("fnr_parity", "equalized_odds", "treatment_equality_min", RATIO)
"""These differ between two groups just where another metric does, so they add no risk of a false finding."""

End = Literal["low", "high"]


@dataclass(frozen=True)
class Harm:
    """Which end of a measure a finding is about."""

    as_error: End | None
    """The end that the model gets wrong more often, if the measure is one of errors."""
    if_good: End | None
    """The end that gets the class less readily, if the measure tells."""
    blames: bool = True
    """Whether that end is worse off."""


FEWER_POSITIVES, MORE_NEGATIVES, LESS_ACCURATE = Harm(None, "low"), Harm(None, "high"), Harm("low", None)
NO_BLAME = Harm("low", None, blames=False)
_LOW_TPR, _HIGH_FPR, _HIGH_FNR = Harm("low", "low"), Harm("high", "low"), Harm("high", "high")
# A higher bar raises a group's precision, but so does a higher base rate.
_HIGHER_BAR = Harm("low", "high", blames=False)


@dataclass(frozen=True, eq=False)
class Metric:
    """The largest minus the smallest group's value, in the worst class."""

    forms: tuple[tuple[Measure, Harm], ...]
    mildest_form: bool = False
    """Of several forms take the smallest gap, not the largest."""
    is_ratio: bool = False
    """Take the smallest over the largest group's value."""
    skips_undefined: bool = False
    """Otherwise one undefined value leaves the gap undefined."""
    is_thin: bool = False
    """There are no two values of enough people to compare."""

    def comparable(self) -> "Metric":
        """Leave out the empty cells of one table, and those of too few people if two others remain."""
        if all(is_whole(measure) for measure, _ in self.forms):
            return self
        forms = tuple(
            (Comparable.of(one.of_shared_classes() if isinstance(one, SumOverClasses) else one), harm)
            for one, harm in self.forms
        )
        return replace(
            self,
            forms=forms,
            skips_undefined=all(measure.is_used.any() for measure, _ in forms),
            is_thin=any(measure.is_thin for measure, _ in forms),
        )

    @cached_property
    def _ends(self) -> tuple[Callable[..., np.ndarray], Callable[..., np.ndarray]]:
        least, most = (np.fmin, np.fmax) if self.skips_undefined else (np.minimum, np.maximum)
        return partial(least.reduce, axis=-1), partial(most.reduce, axis=-1)

    def value(self) -> np.ndarray:
        """Return the gap alone, which is far quicker than with its limits."""
        each = np.stack([self._range(measure.value) for measure, _ in self.forms], axis=-1)
        return self._ends[not self.is_ratio](self.by_class(each))

    def _range(self, values: np.ndarray) -> np.ndarray:
        smallest, largest = (end(values) for end in self._ends)
        return share(smallest, largest) if self.is_ratio else largest - smallest

    def spreads(self) -> Estimate:
        """Return [..., class, form]. The limits hold for the metric as a whole, not for each of these."""
        measures = [measure for measure, _ in self.forms]
        n_tables = len(measures[0].classes) * (1 if self.mildest_form else len(measures))
        n_groups = measures[0].value.shape[-1]
        if self.skips_undefined:
            n_groups = max(int((~np.isnan(measure.value)).sum(axis=-1).max()) for measure in measures)
        near, far = critical_values(n_groups, n_tables)
        each = [self._spread(measure, near, far) for measure in measures]
        return Estimate(*(np.stack(parts, axis=-1) for parts in zip(*each, strict=True)))

    def _spread(self, measure: Measure, near: float, far: float) -> tuple[np.ndarray, ...]:
        """The gap is that of the most extreme pair, so it lies between the most extreme of their limits."""
        value, (least, most) = self._range(measure.value), self._ends
        contrast = Estimate.over if self.is_ratio else Estimate.minus
        pairs = {z: contrast(*measure.at(z).pairs()) for z in {near, far}}  # of two groups they are one
        if self.is_ratio:
            low, high = least(pairs[far].low), np.minimum(least(pairs[near].high), 1)
        else:
            low, high = np.maximum(most(pairs[near].low), 0), most(pairs[far].high)
        return value, low + 0 * value, high + 0 * value  # an undefined gap has no limits

    def worst(self, spreads: Estimate) -> Estimate:
        """Reduce the spreads to one gap and interval."""
        of_classes = self._ends[not self.is_ratio]
        return Estimate(*(of_classes(self.by_class(part)) for part in vars(spreads).values()))

    def by_class(self, values: np.ndarray) -> np.ndarray:
        return values.min(axis=-1) if self.mildest_form else self._ends[1](values)


def metrics_of(
    every_class: Counts, compared: list[int], *, positive_is_bad: bool = False
) -> dict[str, Metric]:
    """Return the metrics that need predictions and no scores."""
    counts = every_class.only(compared)
    selected, tpr, fpr, fnr = (rate(name, counts) for name in ("selection_rate", "tpr", "fpr", "fnr"))
    fpr_over_fnr, fnr_over_fpr = Ratio.of_errors(fpr, fnr, is_clustered=counts.units is not None)
    units, by_unit = every_class.units, every_class.by_unit
    hits_by_unit = (units, by_unit.tp, by_unit.fn) if units and by_unit else None
    summed_tpr = SumOverClasses("summed tpr", rate("tpr", every_class), hits_by_unit)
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
        "predictive_parity": simple(rate("precision", counts), _HIGHER_BAR),
        "accuracy_parity": simple(accuracy(every_class), LESS_ACCURATE),
        RATIO: Metric((favoured,), is_ratio=True),
    }


def simple(measure: Measure, harm: Harm) -> Metric:
    return Metric(((measure, harm),))


@cache
def metric_names() -> tuple[str, ...]:
    return (*metrics_of(Counts.of(np.ones((2, 2, 2)), [0, 1]), [1]), *FROM_SCORES)


def parse_metric(text: str, also: Iterable[str] = ()) -> str:
    """Return the metric that a user means, whatever the letter case and the marks between its words.

    `also` has further names to accept.

    >>> parse_metric("Equalized-Odds")
    'equalized_odds'
    """
    names = {metric_key(name): name for name in (*metric_names(), *also)}
    found = names.get(metric_key(text))
    if found is None:
        raise InputError(f"There is no metric {text!r}. Choose from: {listing(names.values(), 40)}.")
    return found
