"""What a scan found, in the data's own words."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gnnfair.display import Reported
from gnnfair.fairness.columns import name_of
from gnnfair.fairness.factors import merged_bins
from gnnfair.fairness.gaps import json_name, json_values


@dataclass(frozen=True, eq=False)
class Subgroup:
    subgroup: dict[Hashable, list[Any]]
    """The values kept of each restricted feature. Empty for everyone."""
    score: float
    """The log-likelihood ratio, less the penalty for each value listed."""
    p_value: float
    """NaN without redraws."""
    direction: str
    of_class: Hashable
    rows: int
    observed: float
    expected: float
    odds_factor: float
    """The observed odds over the model's; 1 if they err the other way, and NaN where there are no odds."""
    members: NDArray[np.bool_] = field(repr=False)
    """Whether each row of the input is counted in this finding."""
    bins: dict[Hashable, list[str]] = field(repr=False)
    """All the bins of each feature that was cut into some."""
    overlap: int
    """The rows that have these values too, and are not counted here since an earlier finding holds them."""

    @property
    def description(self) -> str:
        parts = []
        for name, values in self.subgroup.items():
            names = merged_bins(values, self.bins[name]) if name in self.bins else map(name_of, values)
            parts.append(f"{name} is {' or '.join(names)}")
        words = ", and ".join(parts) or "everyone"
        return f"{words}, outside the earlier subgroups" if self.overlap else words

    def to_dict(self) -> dict[str, Any]:
        numbers = ("score", "p_value", "rows", "observed", "expected", "odds_factor")
        reasons = {
            "no outcomes were redrawn, so there is no p-value": math.isnan(self.p_value),
            "only yes-or-no outcomes have odds": math.isnan(self.odds_factor),
            "every outcome is positive, so the odds factor is infinite": math.isinf(self.odds_factor),
        }
        reason = "; ".join(text for text, applies in reasons.items() if applies)
        return {
            "subgroup": {str(name): list(map(json_name, values)) for name, values in self.subgroup.items()},
            **json_values({name: getattr(self, name) for name in numbers}),
            "overlap": self.overlap,
            "direction": self.direction,
            "class": json_name(self.of_class),
            **({"reason": reason} if reason else {}),
        }

    def __str__(self) -> str:
        odds = "" if math.isnan(self.odds_factor) else f", odds factor {self.odds_factor:.3g}"
        chance = "no p-value" if math.isnan(self.p_value) else f"p = {self.p_value:.3g}"
        return (
            f"{self.description}: {self.rows:,} rows, {self.observed:,.6g} observed, "
            f"{self.expected:,.1f} expected{odds}, score {self.score:.2f}, {chance}"
        )


@dataclass(frozen=True, eq=False)
class Scan(Subgroup, Reported):
    """The best finding, with the next ones and what was searched."""

    further: tuple[Subgroup, ...]
    """Each is the best among the rows that no earlier finding holds."""
    features: list[Hashable]
    settings: dict[str, Any]
    scanned_rows: int
    dropped_rows: int
    source: str = ""
    """What was scanned, in words."""

    @property
    def findings(self) -> tuple[Subgroup, ...]:
        return (self, *self.further)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {
            "further": [finding.to_dict() for finding in self.further],
            "features": list(map(str, self.features)),
            "settings": self.settings,
            "scanned_rows": self.scanned_rows,
            "dropped_rows": self.dropped_rows,
        }
