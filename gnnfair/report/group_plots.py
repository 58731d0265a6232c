"""An audit's figures: rates, gaps, ROC and calibration by group."""

import math
import re
from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gnnfair.fairness import Audit, Gap
from gnnfair.fairness.columns import name_of
from gnnfair.fairness.counts import EVERY_CELL
from gnnfair.fairness.estimates import RISK, Estimate, critical_value
from gnnfair.fairness.impact import FOUR_FIFTHS
from gnnfair.fairness.metrics import metric_names
from gnnfair.report import charts, style
from gnnfair.report.charts import Curve, Series
from gnnfair.report.names import METRIC_OF, RATES, RATES_IN_FULL, metric_title
from gnnfair.report.page import Plot
from gnnfair.report.tables import MAX_ROWS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Z = critical_value(RISK / 2)
RATIOS = ("disparate_impact", "treatment_equality", "treatment_equality_min")
"""These are on other scales than the differences of rates."""
_CODE = re.compile(r"-?[\d.]{1,6}|True|False")
_SIDE_BY_SIDE, _FEWEST_IN_BIN = 4, 10


def rates(attribute: str, result: Audit) -> Iterator[Plot]:
    known = [name for name in METRIC_OF if name in result.rates]
    if len(result.groups) <= _SIDE_BY_SIDE:
        caption = f"Rates by {attribute}, with 95% intervals.{_which_class(result)}"
        yield Plot(f"rates_{attribute}", partial(_side_by_side, attribute, result, known), caption)
    else:
        for rate in known:
            which = _of_class(result[METRIC_OF[rate]])
            caption = (
                f"The {RATES_IN_FULL[rate]} by {attribute}{which}, with 95% intervals.{_which_groups(result)}"
            )
            yield Plot(f"{rate}_{attribute}", partial(_one_rate, result, rate), caption)


def gaps(attribute: str, result: Audit) -> Iterator[Plot]:
    in_points = set(metric_names()) - set(RATIOS)
    shown = {name: gap for name, gap in result.gaps.items() if not gap.reason and name in in_points}
    if len(shown) > 1:
        caption = f"Gaps by {attribute}, with 95% intervals. Those on other scales are in the table."
        yield Plot(f"gaps_{attribute}", partial(_gaps, shown), caption)


def impact(attribute: str, result: Audit) -> Iterator[Plot]:
    if not result["disparate_impact"].reason:
        caption = f"Impact ratios by {attribute}, with 95% intervals. The line is at four fifths."
        yield Plot(f"impact_{attribute}", partial(_impact, result), caption + _which_groups(result))


def _impact(result: Audit) -> "Figure":
    groups = shown_groups(result, result["disparate_impact"], MAX_ROWS)
    shown = result.impact.iloc[list(map(result.groups.index, groups))]
    series = Series("", *shown[["impact_ratio", "low", "high"]].to_numpy().T)
    return charts.rows(list(map(name_of, groups)), [series], "impact ratio", line=FOUR_FIFTHS)


def scores(attribute: str, result: Audit) -> Iterator[Plot]:
    if "auc" not in result.rates:
        return
    ranking, calibration = result["auc_parity"], result["calibration_parity"]
    caption = (
        f"ROC curves by {attribute}{_of_class(ranking)}. Higher is better, and the large mark is where the "
        f"decisions are.{_which_groups(result)}"
    )
    yield Plot(f"roc_{attribute}", partial(_roc, attribute, result, ranking), caption)
    if not calibration.reason and len(_filled_bins(result, calibration)):
        some = f" with {_FEWEST_IN_BIN} rows or more" * (result.counts.squares is None)
        caption = (
            f"Calibration by {attribute}{_of_class(calibration)}, in tenths of the score{some}. "
            "Under the diagonal the scores are too high."
        )
        yield Plot(f"calibration_{attribute}", partial(_calibration, attribute, result, calibration), caption)


def legend_name(attribute: str, group: Hashable) -> str:
    """A code such as 1 says little without its column's name."""
    name = name_of(group)
    return f"{attribute} = {name}" if _CODE.fullmatch(name) and len(attribute) <= 16 else name


def shown_groups(result: Audit, gap: Gap, limit: int) -> list[Hashable]:
    """Return the gap's two ends and the largest groups, in the audit's order."""
    by_size = np.argsort(-result.counts.total(EVERY_CELL)[0], kind="stable").tolist()
    ends = [] if gap.reason else [result.groups.index(end) for end in (gap.highest, gap.lowest)]
    return [result.groups[position] for position in sorted(list(dict.fromkeys([*ends, *by_size]))[:limit])]


def _class_of(gap: Gap) -> Hashable:
    """Return the class with the widest gap. A metric without a gap names an undefined one."""
    defined = {name: value for name, value in gap.by_class.items() if not math.isnan(value)}
    return max(defined, key=defined.__getitem__, default=gap.of_class)


def _estimate(result: Audit, rate: str) -> Estimate:
    measure = result.rates[rate]
    return measure.at(Z)[measure.classes.index(_class_of(result[METRIC_OF[rate]]))]


def _rate_title(result: Audit, rate: str) -> str:
    gap = result[METRIC_OF[rate]]
    return RATES[rate] + (f", class {_class_of(gap)}" if gap.by_class else "")


def _side_by_side(attribute: str, result: Audit, rates: Sequence[str]) -> "Figure":
    parts = np.array([list(vars(_estimate(result, rate)).values()) for rate in rates])
    series = [Series(legend_name(attribute, one), *parts[..., at].T) for at, one in enumerate(result.groups)]
    return charts.rows([_rate_title(result, rate) for rate in rates], series, "rate")


def _one_rate(result: Audit, rate: str) -> "Figure":
    groups = shown_groups(result, result[METRIC_OF[rate]], MAX_ROWS)
    values = _estimate(result, rate)[list(map(result.groups.index, groups))]
    return charts.rows(
        list(map(name_of, groups)), [Series("", *vars(values).values())], _rate_title(result, rate)
    )


def _gaps(gaps: dict[str, Gap]) -> "Figure":
    kinds = {
        "has a finding": (True, {"color": style.INK, "marker": "o"}),
        "no finding": (False, {"color": "#7D8590", "marker": "o", "markerfacecolor": "white"}),
    }
    series = []
    for name, (wanted, look) in kinds.items():
        parts = [
            (one.gap, *one.interval) if bool(one.finding) == wanted else (np.nan,) * 3
            for one in gaps.values()
        ]
        values, low, high = np.transpose(parts)
        series.append(Series(name, values, low, high, look))
    return charts.rows(
        list(map(metric_title, gaps)), series, "highest minus lowest group", stacked=False, line=0
    )


def _named_first(result: Audit, gap: Gap) -> list[Hashable]:
    named = shown_groups(result, gap, charts.MAX_NAMED)
    return list(dict.fromkeys([*named, *shown_groups(result, gap, MAX_ROWS)]))


def _roc(attribute: str, result: Audit, gap: Gap) -> "Figure":
    row = result.counts.classes.index(_class_of(gap))
    decided = np.array([result.rates[name].value[row] for name in ("fpr", "tpr")])
    curves = []
    for group in _named_first(result, gap):
        fpr, tpr = result.roc(group, _class_of(gap))
        curves.append(Curve(legend_name(attribute, group), fpr, tpr, decided[:, result.groups.index(group)]))
    return charts.in_unit_square(curves, "false positive rate", "true positive rate")


def _filled_bins(result: Audit, gap: Gap) -> pd.DataFrame:
    bins = result.calibration
    assert bins is not None
    # Weights have no scale, so under them no bin is left out.
    least = _FEWEST_IN_BIN if result.counts.squares is None else 0
    return bins[(bins["class"] == _class_of(gap)) & (bins["size"] >= least)]


def _calibration(attribute: str, result: Audit, gap: Gap) -> "Figure":
    bins = _filled_bins(result, gap)
    names = np.array(list(map(name_of, bins["group"])), str)
    x, y = bins["mean_score"].to_numpy(), bins["base_rate"].to_numpy()
    curves = [
        Curve(legend_name(attribute, group), x[names == name_of(group)], y[names == name_of(group)])
        for group in _named_first(result, gap)
    ]
    return charts.in_unit_square(
        curves, "mean score", f"share that is of class {_class_of(gap)}", mark_all=True
    )


def _of_class(gap: Gap) -> str:
    return f", for class {_class_of(gap)}, which has the widest gap" if gap.by_class else ""


def _which_class(result: Audit) -> str:
    return " Each is of the class with the widest gap." * (result.positive_class is None)


def _which_groups(result: Audit) -> str:
    count = len(result.groups)
    return f" Of {count:,} groups, these are the two extremes and the largest." * (count > MAX_ROWS)
