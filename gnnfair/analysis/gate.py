"""Limits on an audit's gaps, for use in CI."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gnnfair.errors import InputError, require
from gnnfair.fairness import Audit, ConditionalParity
from gnnfair.fairness.inputs import require_choice
from gnnfair.fairness.metrics import RATIO, WITHOUT_LABELS, metric_names
from gnnfair.fairness.spellings import evident_positive
from gnnfair.runs.columns import column_names

CONDITIONAL = "conditional_demographic_parity"
_ROUNDING = 1e-12  # 0.8 − 0.7 is not above 0.1


@dataclass(frozen=True)
class Limit:
    metric: str
    bound: float

    @classmethod
    def parse(cls, text: str, side: str) -> "Limit":
        name, _, number = text.partition("=")
        metric = name.strip().lower().replace("-", "_")
        try:
            bound = float(number)
        except ValueError as error:
            raise InputError(f"--fail-{side} takes METRIC=NUMBER, not {text!r}.") from error
        require_choice(f"The metric of --fail-{side}", metric, [*metric_names(), CONDITIONAL])
        require(
            (metric == RATIO) == (side == "below"),
            f"{RATIO} is fair at 1, and takes --fail-below. Every other metric takes --fail-above.",
        )
        largest = math.inf if metric.startswith(("treatment", "overall", "calibration", "conditional")) else 1
        require(
            0 <= bound <= largest and math.isfinite(bound),
            f"{metric} cannot be {number}. Give the limit as a share, such as 0.1, and not in percent.",
        )
        return cls(metric, bound)

    def failures(
        self,
        audits: Mapping[str, Audit],
        conditional: Mapping[str, ConditionalParity],
        has_predictions: bool,
        is_positive_named: bool,
    ) -> list[str]:
        """An undefined gap fails, and so does a collapsed model: neither shows that it is fair."""
        require(
            has_predictions or self.metric in (*WITHOUT_LABELS, CONDITIONAL),
            f"A limit on {self.metric} needs the model's output: --prediction or --score.",
        )
        if self.metric == RATIO and not is_positive_named:
            _require_direction(audits)
        found = []
        for attribute, result in audits.items():
            gap = conditional.get(attribute) if self.metric == CONDITIONAL else result.gaps.get(self.metric)
            if gap is None:
                needs = "--given" if self.metric == CONDITIONAL else "--label and --score"
                raise InputError(f"A limit on {self.metric} needs {needs}.")
            side, excess = ("below", -1) if self.metric == RATIO else ("above", 1)
            if math.isnan(gap.gap) or (isinstance(gap, ConditionalParity) and not gap.is_representative):
                found.append(f"{self.metric} of {attribute} is undefined: {gap.reason}")
            elif excess * (abs(gap.gap) - self.bound) > _ROUNDING:
                found.append(f"{self.metric} of {attribute} is {abs(gap.gap):.4g}, {side} {self.bound:g}")
            elif has_predictions and result.collapsed:
                found.append(
                    f"{self.metric} of {attribute} says nothing, since nearly everyone gets one answer. "
                    "A model passes that way only if the labels (--label) are about as one-sided."
                )
        return found


def _require_direction(audits: Mapping[str, Audit]) -> None:
    """The ratio of the unfavourable outcome can pass where that of the favourable one fails."""
    result = next(iter(audits.values()))
    if len(result.classes) > 2 or not result.direction.is_assumed:
        return
    require(
        evident_positive(result.classes) == result.classes.index(result.positive_class),
        f"A limit on {RATIO} needs to know which of {' and '.join(map(str, result.classes))} is favourable. "
        f"Name it with --positive-class, or say with --positive-is whether {result.positive_class} "
        "is good or bad to get.",
    )


def limits(above: Any, below: Any) -> list[Limit]:
    """Each side is METRIC=X, several of those, or a dict."""
    found = []
    for side, given in (("above", above), ("below", below)):
        if isinstance(given, Mapping):
            given = [f"{metric}={bound}" for metric, bound in given.items()]
        found += [Limit.parse(str(text), side) for text in column_names(given)]
    return found
