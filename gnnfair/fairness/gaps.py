"""A metric's result in the data's own names, with the counts behind it."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from gnnfair.errors import require
from gnnfair.fairness.columns import name_of
from gnnfair.fairness.estimates import RISK, Estimate, Floats, critical_value
from gnnfair.fairness.inputs import require_choice
from gnnfair.fairness.metrics import Harm, Metric
from gnnfair.fairness.rates import Measure

PositiveIs = Literal["good", "bad"] | None
UNDEFINED = (math.nan, math.nan)


@dataclass(frozen=True)
class Direction:
    """Whether the positive class is taken as good or bad to get; None where no class is positive."""

    positive_is: PositiveIs = None
    is_assumed: bool = True

    def to_dict(self) -> dict[str, Any]:
        return {"positive_is": self.positive_is, "direction_assumed": self.is_assumed}


@dataclass(frozen=True)
class Contrast:
    """A group's value minus the reference group's or, for disparate impact, divided by it."""

    value: float
    interval: tuple[float, float]

    def to_dict(self) -> dict[str, Any]:
        if math.isnan(self.value):
            return {"value": None, "interval": None, "reason": "a rate is undefined, or the divisor is 0"}
        return {"value": self.value, "interval": list(self.interval)}


@dataclass(frozen=True)
class Gap:
    """A gap with its 95% interval, or NaN with the reason why there is none."""

    gap: float = math.nan
    """The largest group's value minus the smallest's; for disparate impact, the smallest over the largest."""
    interval: tuple[float, float] = UNDEFINED
    highest: Hashable = None
    """The group with the largest value."""
    lowest: Hashable = None
    worse_off: Hashable = None
    """One of those two; None at parity, and for selection rates where no class is the positive one."""
    of_class: Hashable = None
    """The class whose gap this is, if the metric has one for each."""
    measure: str | None = None
    """What the groups' values are, such as tpr."""
    is_ratio: bool = False
    counts: dict[Hashable, dict[str, list[float]]] = field(default_factory=dict)
    """For the highest and the lowest group, the numerator and denominator of each rate."""
    by_group: dict[Hashable, float] = field(default_factory=dict)
    by_class: dict[Hashable, float] = field(default_factory=dict)
    """The gap of each class, where several are compared."""
    reference: Hashable = None
    against_reference: dict[Hashable, Contrast] = field(default_factory=dict)
    direction: Direction = Direction()
    collapsed: bool = False
    dropped_rows: int = 0
    reason: str | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return strict JSON's types. What qualifies a number travels with it."""
        content: dict[str, Any] = {"gap": None, "interval": None, "reason": self.reason}
        if self.reason is None:
            content = {
                "gap": self.gap,
                "interval": list(self.interval),
                **{end: json_name(getattr(self, end)) for end in ("highest", "lowest", "worse_off")},
                "counts": {name_of(group): counts for group, counts in self.counts.items()},
            }
        content |= {"class": json_name(self.of_class), "measure": self.measure}
        content["by_group"] = json_values(self.by_group)
        if self.by_class:
            content["by_class"] = json_values(self.by_class)
        if self.reference is not None:
            content["reference"] = json_name(self.reference)
            content["against_reference"] = {
                name_of(group): contrast.to_dict() for group, contrast in self.against_reference.items()
            }
        content |= self.direction.to_dict()
        return content | {"collapsed": self.collapsed, "dropped_rows": self.dropped_rows}


@dataclass(frozen=True)
class Comparison:
    """Who is compared, and how to read the result."""

    groups: list[Hashable]
    positive_is: PositiveIs
    has_positive_class: bool = True
    reference: int | None = None

    def __post_init__(self) -> None:
        if self.positive_is is not None:
            require_choice("positive_is", self.positive_is, ("good", "bad"))
            require(self.has_positive_class, "Name the class that is good or bad with --positive-class.")

    @property
    def direction(self) -> Direction:
        return Direction(
            self.positive_is or ("good" if self.has_positive_class else None), not self.positive_is
        )

    def gap(self, metric: Metric) -> Gap:
        spreads = metric.spreads()
        by_class = metric.by_class(spreads.value)
        row = (np.argmin if metric.is_ratio else np.argmax)(by_class)  # an undefined class wins
        form = (np.argmin if metric.mildest_form else np.argmax)(spreads.value[row])
        measure, harm = metric.forms[form]
        values = measure.value[row]
        described = Gap(
            of_class=measure.classes[row],
            measure=measure.name,
            is_ratio=metric.is_ratio,
            by_group=dict(zip(self.groups, values.tolist(), strict=True)),
            by_class=dict(zip(measure.classes, by_class.tolist(), strict=True)) if len(by_class) > 1 else {},
            reference=None if self.reference is None else self.groups[self.reference],
            against_reference=self._against_reference(measure, int(row), metric.is_ratio),
            direction=self.direction,
        )
        if np.isnan(by_class[row]):
            who = "everybody" if self.positive_is == "bad" else "nobody"
            reason = measure.lack(self.groups) or f"{who} is predicted to be of class {measure.classes[row]}"
            return replace(described, reason=reason)
        worst, (highest, lowest) = metric.worst(spreads), extremes(values)
        return replace(
            described,
            gap=float(worst.value),
            interval=(float(worst.low), float(worst.high)),
            highest=self.groups[highest],
            lowest=self.groups[lowest],
            worse_off=self.worse_off(values, harm),
            counts={self.groups[end]: measure.counts(int(row), end) for end in (highest, lowest)},
        )

    def worse_off(self, values: Floats, harm: Harm) -> Hashable:
        end = harm.as_error or (harm.if_good if self.has_positive_class else None)
        if self.positive_is and harm.if_good:
            end = "low" if (harm.if_good == "low") == (self.positive_is == "good") else "high"
        if end is None or np.ptp(values) < 1e-12:
            return None
        highest, lowest = extremes(values)
        return self.groups[{"low": lowest, "high": highest}.get(end, int(np.abs(values).argmax()))]

    def _against_reference(self, measure: Measure, row: int, is_ratio: bool) -> dict[Hashable, Contrast]:
        """The intervals hold for all the groups at once."""
        if self.reference is None:
            return {}
        values = measure.at(critical_value(RISK / (2 * (len(self.groups) - 1) * len(measure.classes))))[row]
        contrasts = (Estimate.over if is_ratio else Estimate.minus)(values, values[self.reference])
        rows = zip(self.groups, *(part.tolist() for part in vars(contrasts).values()), strict=True)
        return {
            group: Contrast(value, UNDEFINED if math.isnan(value) else (low, high))
            for index, (group, value, low, high) in enumerate(rows)
            if index != self.reference
        }


def extremes(values: Floats) -> tuple[int, int]:
    """Return the highest and the lowest group, which differ even at parity."""
    return int(values.argmax()), len(values) - 1 - int(values[::-1].argmin())


def json_name(level: Any) -> Any:
    is_plain = (
        level is None or isinstance(level, int | str) or (type(level) is float and math.isfinite(level))
    )
    return level if is_plain else name_of(level)


def json_values(values: dict[Hashable, float]) -> dict[str, float | None]:
    return {name_of(key): value if math.isfinite(value) else None for key, value in values.items()}
