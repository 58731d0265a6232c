"""A metric's result in the data's own names, with the counts behind it."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from gnnfair.errors import require
from gnnfair.fairness.columns import json_name, name_of
from gnnfair.fairness.estimates import RISK, Estimate, Floats, critical_value, strict_proportion
from gnnfair.fairness.findings import Finding
from gnnfair.fairness.inputs import require_choice
from gnnfair.fairness.metrics import End, Harm, Metric
from gnnfair.fairness.rates import Cell, Comparable, Measure, weak_cells

PositiveIs = Literal["good", "bad"] | None
UNDEFINED = (math.nan, math.nan)


@dataclass(frozen=True)
class Direction:
    """Whether the positive class is good or bad to get; None where that was not said."""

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
    """The finding's group or else one of those two, where the direction of harm is known."""
    finding: Finding | None = None
    """What holds after correcting for the whole audit. The interval above is of this metric alone."""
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
    empty: list[Cell] = field(default_factory=list)
    """Each group and class that has no value."""
    small: list[Cell] = field(default_factory=list)
    """Each group and class whose value rests on too few people. The gap leaves it out, unless `is_thin`."""
    is_thin: bool = False
    """No two values rest on enough people, so the gap is that of small groups, and gives no finding."""
    reference: Hashable = None
    against_reference: dict[Hashable, Contrast] = field(default_factory=dict)
    direction: Direction = Direction()
    collapsed: bool = False
    dropped_rows: int = 0
    reason: str | None = None

    @property
    def could_be_a_finding(self) -> bool:
        """A correction only widens an interval, so one that holds parity already needs no closer look."""
        return not self.is_thin and (self.interval[1] < 1 if self.is_ratio else self.interval[0] > 0)

    def with_finding(self, finding: Finding | None) -> "Gap":
        if finding is None:
            return self
        return replace(self, finding=finding, worse_off=finding.group if finding.is_harm else None)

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
        content["finding"] = self.finding and self.finding.to_dict()
        content |= {"class": json_name(self.of_class), "measure": self.measure}
        if self.empty or self.small:
            content |= {
                name: [{"group": json_name(group), "class": json_name(of_class)} for group, of_class in cells]
                for name, cells in (("empty", self.empty), ("small", self.small))
            }
            content["is_thin"] = self.is_thin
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
        return Direction(self.positive_is, not self.positive_is)

    def gap(self, whole: Metric, metric: Metric | None = None) -> Gap:
        """Return the gap without its finding. `metric` is `whole.comparable()`, if that is at hand."""
        metric = metric or whole.comparable()
        spreads = metric.spreads()
        by_class, worst = metric.by_class(spreads.value), metric.worst(spreads)
        row = _place_of(worst.value, by_class)
        measure, harm = metric.forms[_place_of(by_class[row], spreads.value[row])]
        shown = measure.whole if isinstance(measure, Comparable) else measure
        weak = [] if metric is whole else [weak_cells(one, self.groups) for one, _ in whole.forms]
        described = partial(
            Gap,
            of_class=measure.classes[row],
            measure=measure.name,
            is_ratio=metric.is_ratio,
            by_group=dict(zip(self.groups, shown.value[row].tolist(), strict=True)),
            by_class=dict(zip(measure.classes, by_class.tolist(), strict=True)) if len(by_class) > 1 else {},
            empty=list(dict.fromkeys(cell for empty, _ in weak for cell in empty)),
            small=list(dict.fromkeys(cell for _, small in weak for cell in small)),
            is_thin=metric.is_thin,
            reference=None if self.reference is None else self.groups[self.reference],
            against_reference=self._against_reference(shown, row, metric.is_ratio),
            direction=self.direction,
        )
        if np.isnan(worst.value):
            who = "everybody" if self.positive_is == "bad" else "nobody"
            reasons = (one.lack(self.groups) for one in (measure, *(one for one, _ in metric.forms)))
            unpredicted = f"{who} is predicted to be of class {measure.classes[row]}"
            return described(reason=next(filter(None, reasons), unpredicted))
        values = measure.value[row]
        highest, lowest = extremes(values)
        end, is_harm = self._end(harm)
        is_apart = values[highest] - values[lowest] > 1e-12
        return described(
            gap=float(worst.value),
            interval=(float(worst.low), float(worst.high)),
            highest=self.groups[highest],
            lowest=self.groups[lowest],
            worse_off=self.groups[lowest if end == "low" else highest] if is_harm and is_apart else None,
            counts={self.groups[one]: measure.counts(row, one) for one in (highest, lowest)},
        )

    def finding(
        self, name: str, metric: Metric, z: float, within: Mapping[Hashable, Hashable]
    ) -> Finding | None:
        """Return the pair whose gap is surest to be wide, if its limits at `z` leave out parity."""
        each = [self._finding(name, *form, z, metric.is_ratio) for form in metric.forms]
        found = [one for one in each if one]
        if not found or (metric.mildest_form and len(found) < len(each)):
            return None
        surest = (min if metric.mildest_form else max)(found, key=lambda one: one.interval[0])
        return replace(surest, within=within) if within else surest

    def _finding(self, name: str, measure: Measure, harm: Harm, z: float, is_ratio: bool) -> Finding | None:
        values = measure.at(z, strict_proportion)
        row, higher, lower = values.surest_gap()
        apart = values[row, higher].minus(values[row, lower])
        if not apart.low > 0:
            return None
        end, is_harm = self._end(harm)
        group, against = (lower, higher) if end == "low" or is_ratio else (higher, lower)
        gap, low, high = map(
            float, vars(values[row, lower].over(values[row, higher]) if is_ratio else apart).values()
        )
        return Finding(
            metric=name,
            measure=measure.name,
            of_class=measure.classes[row],
            group=self.groups[group],
            against=self.groups[against],
            gap=gap,
            interval=(low, high),
            value=float(values.value[row, group]),
            against_value=float(values.value[row, against]),
            is_harm=is_harm,
        )

    def _end(self, harm: Harm) -> tuple[End | None, bool]:
        """Return the end that a finding is about, and whether it is known to be worse off."""
        if not self.has_positive_class:  # no class is the one to get, and the harm is to be misclassified
            return harm.as_error or harm.if_good, harm.blames and harm.as_error is not None
        if harm.if_good is None:
            return harm.as_error, False
        is_low = (harm.if_good == "low") != (self.positive_is == "bad")
        return "low" if is_low else "high", harm.blames and self.positive_is is not None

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


def _place_of(value: Floats, values: Floats) -> int:
    return int((np.isnan(values) if np.isnan(value) else values == value).argmax())


def extremes(values: Floats) -> tuple[int, int]:
    """Return the highest and the lowest group that have a value, which differ even at parity."""
    highest = _place_of(np.fmax.reduce(values), values)
    return highest, len(values) - 1 - _place_of(np.fmin.reduce(values), values[::-1])


def json_values(values: dict[Hashable, float]) -> dict[str, float | None]:
    return {name_of(key): value if math.isfinite(value) else None for key, value in values.items()}
