"""The gaps among users with about as many links."""

from dataclasses import dataclass

import numpy as np

from gnnfair import fairness
from gnnfair.fairness import ConditionalParity, Gap
from gnnfair.fairness.columns import name_of
from gnnfair.fairness.factors import as_factor
from gnnfair.runs.predictions import DEGREE, Predictions

BINS = 5
METRICS = ("statistical_parity", "equal_opportunity")


@dataclass(frozen=True, eq=False)
class Band:
    """The users in one range of degrees."""

    name: str
    users: int
    accuracy: float
    gaps: dict[str, Gap]


@dataclass(frozen=True, eq=False)
class ByDegree:
    bands: dict[str, list[Band]]
    """By attribute."""
    conditional: dict[str, ConditionalParity]
    """Only where a class is positive."""


def by_degree(test: Predictions) -> ByDegree | None:
    """Return None if the degrees are not known."""
    if test.degree is None:
        return None
    degrees = test.attributes[[test.degree]]
    bins, found = as_factor(degrees.iloc[:, 0], DEGREE, BINS), ByDegree({}, {})
    for attribute in test.sensitive:
        found.bands[attribute] = [
            _band(name_of(name), test.take(bins.codes == code), attribute)
            for code, name in enumerate(bins.levels)
        ]
        if test.positive is not None and len(bins.levels) > 1:
            found.conditional[attribute] = fairness.conditional_demographic_parity(
                test.y_pred, sensitive=test.attributes[attribute], given=degrees, bins=BINS, **test.coding
            )
    return found


def _band(name: str, rows: Predictions, attribute: str) -> Band:
    gaps, groups = (
        dict.fromkeys(METRICS, Gap(reason="there is nothing to compare")),
        rows.attributes[attribute],
    )
    if (groups.value_counts() >= rows.min_group_size).sum() > 1:
        gaps = fairness.audit(rows.y_true, rows.y_pred, sensitive=groups, **rows.coding).gaps
    return Band(name, len(rows), float(np.mean(rows.labels == rows.decisions)), gaps)
