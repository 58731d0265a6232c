"""Post-processing's figures."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from gnnfair.fairness.postprocessing.evaluation import ACCURACIES
from gnnfair.report import charts, style
from gnnfair.report.charts import Curve, Series
from gnnfair.report.group_plots import RATIOS, legend_name
from gnnfair.report.names import metric_title
from gnnfair.report.page import Plot
from gnnfair.report.tables import MAX_ROWS
from gnnfair.report.tradeoffs import Point, accuracy_against_gap
from gnnfair.runs.repairs import Repair

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LOOKS = {"before": {"color": "#7D8590", "markerfacecolor": "white"}, "after": {"color": style.COLOURS[0]}}


def before_and_after(repair: Repair) -> Iterator[Plot]:
    gaps, accuracies = repair.figures.drop([*ACCURACIES, *RATIOS]), repair.figures.loc[list(ACCURACIES)]
    caption = "on the test rows, with 95% intervals."
    yield Plot("before_after", partial(_paired, gaps, "highest minus lowest group", 0), f"Gaps {caption}")
    yield Plot("price", partial(_paired, accuracies, "share of right answers", None), f"Accuracy {caption}")


def choices(repair: Repair) -> Iterator[Plot]:
    caption = "What each tolerance gives, without the luck of a draw. Up and to the left is better."
    yield Plot("tradeoff", partial(_tradeoff, repair), caption)
    if hulls := repair.evaluation.hulls:
        some = f" These are the {MAX_ROWS} largest of {len(hulls):,} groups." * (len(hulls) > MAX_ROWS)
        caption = f"Each group's ROC hull and the rule's point, on the fitting rows.{some}"
        yield Plot("roc", partial(_hulls, repair), caption)


def _paired(figures: pd.DataFrame, x: str, line: float | None) -> "Figure":
    series = [
        Series(when, figures[when], figures[f"{when}_low"], figures[f"{when}_high"], look)
        for when, look in _LOOKS.items()
    ]
    return charts.rows(list(map(metric_title, figures.index)), series, x, line=line)


def _tradeoff(repair: Repair) -> "Figure":
    settings, found = repair.rule.rule.settings, repair.evaluation
    lines = {"test rows": "", "fitting rows": "fitting_"}
    points = [
        Point(name=name, gap=row[f"{prefix}gap"], accuracy=row[prefix + settings.objective])
        for name, prefix in lines.items()
        for row in found.curve.to_dict("records")
    ]
    marks = {"before": "before", "expected": "this rule"}
    if "thresholds" in found.figures and not settings.deterministic:
        marks["thresholds"] = "deterministic"
    for column, name in marks.items():
        gap, accuracy = found.figures.loc[[settings.constraint, settings.objective], column]
        points.append(Point(name=f"{name} (test)", gap=gap, accuracy=accuracy))
    gap, accuracy = f"{metric_title(settings.constraint)} gap", metric_title(settings.objective)
    return accuracy_against_gap(points, gap=gap, accuracy=accuracy, joined=lines)


def _hulls(repair: Repair) -> "Figure":
    found, attribute = repair.evaluation, " & ".join(repair.rule.rule.attributes)
    groups = list(found.hulls)
    if len(groups) > charts.MAX_NAMED:
        groups = [
            *found.by_group["rows"].sort_values(ascending=False, kind="stable").index,
            *found.absent_groups,
        ]
    curves = [
        Curve(
            legend_name(attribute, group), found.hulls[group][0], found.hulls[group][1], found.points[group]
        )
        for group in groups[:MAX_ROWS]
    ]
    return charts.in_unit_square(curves, "false positive rate", "true positive rate")
