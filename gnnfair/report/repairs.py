"""What post-processing did, in sentences, tables and figures."""

import io
import math
from collections.abc import Iterator
from html import escape
from typing import Any

from rich.console import Console, Group, RenderableType

from gnnfair.errors import listing
from gnnfair.fairness.columns import name_of
from gnnfair.fairness.postprocessing.processor import COLLAPSED
from gnnfair.fairness.postprocessing.rule import Steps
from gnnfair.report.audits import largest_rows, metric_title
from gnnfair.report.tables import MAX_ROWS, cell, interval, legend, rest, table, text
from gnnfair.runs.repairs import REPAIR, Repair

_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
body {{ font-family: sans-serif; max-width: 64rem; margin: 2rem auto; padding: 0 1rem; line-height: 1.4; }}
h1 {{ font-size: 1.3rem; overflow-wrap: anywhere; }}
svg {{ max-width: 100%; height: auto; }}
pre {{ overflow-x: auto; }}
</style>
</head>
<body>
<h1>{title}</h1>
{findings}
{figures}
<pre>{tables}</pre>
</body>
</html>
"""
_GROUP_RATES = {"selection_rate": "selected", "tpr": "TPR", "fpr": "FPR", "accuracy": "accuracy"}
_MAX_STEPS_SHOWN = 4
_COUNTED_ROWS = {
    "rows_left_out": "Rows left out for having no group",
    "rows_without_split": "Rows left out for having no split",
    "rows_without_weight": "Rows left out of the fit for having a weight of 0",
    "repeated_test_rows": "Test rows that repeat an id, and make the intervals too narrow",
}


def repair_summary(repair: Repair) -> Group:
    findings = (text(words, "bold red" if words == COLLAPSED else "") for words in _findings(repair))
    return Group(text(_heading(repair), "bold"), *findings, text(""), *_tables(repair))


def repair_html(repair: Repair) -> str:
    from gnnfair.report.figures import svg

    console = Console(file=io.StringIO(), record=True, width=100)
    console.print(Group(*_tables(repair)))
    return _PAGE.format(
        title=escape(text(_heading(repair)).plain),
        findings="\n".join(f"<p>{escape(text(words).plain)}</p>" for words in _findings(repair)),
        figures="\n".join(map(svg, repair_figures(repair).values())),
        tables=console.export_html(code_format="{code}", inline_styles=True),
    )


def repair_figures(repair: Repair) -> dict[str, Any]:
    """Return matplotlib figures: `tradeoff` and, for two classes, `roc`."""
    from gnnfair.report import figures

    settings, found = repair.rule.rule.settings, repair.evaluation
    shown = {"before": "before", "expected": "this rule"}
    if "thresholds" in found.figures and not settings.deterministic:
        shown["thresholds"] = "deterministic"
    marks = {
        f"{name} (test)": tuple(found.figures.loc[[settings.constraint, settings.objective], column])
        for column, name in shown.items()
    }
    largest = [
        *found.by_group["rows"].sort_values(ascending=False, kind="stable").index,
        *found.absent_groups,
    ]
    made = (
        {"roc": figures.roc_hulls({one: found.hulls[one] for one in largest}, found.points)}
        if found.hulls
        else {}
    )
    gap = metric_title(settings.constraint)
    return made | {
        "tradeoff": figures.accuracy_against_gap(found.curve, marks, measure=settings.objective, gap=gap)
    }


def _heading(repair: Repair) -> str:
    rule = repair.rule.rule
    source = repair.facts[REPAIR]["source"]
    constraint = metric_title(rule.settings.constraint)
    return f"Post-processing {source} for {constraint} by {' & '.join(rule.attributes)}"


def _findings(repair: Repair) -> Iterator[str]:
    facts, found, metrics = repair.metrics[REPAIR], repair.evaluation, repair.metrics
    gap, (change, low, high) = found.figures.loc[facts["constraint"]], found.accuracy_change
    positive = (
        "" if metrics["positive_class"] is None else f" The positive class is {metrics['positive_class']}."
    )
    yield (
        f"The rule is fitted on {facts['fitting_rows']:,} {facts['fitted_on']} rows with a tolerance of "
        f"{facts['tolerance']:g}, and judged on {metrics['test']['size']:,} test rows.{positive}"
    )
    if facts["collapsed"]:
        yield COLLAPSED
    if facts["caution"]:
        yield facts["caution"]
    if facts["absent_groups"]:
        yield f"Groups without test rows, which are in no test figure: {listing(facts['absent_groups'])}."
    if math.isnan(gap["after"]):
        yield "The gap is undefined on the test rows, where a group has no row of some class."
    else:
        yield (
            f"The test gap goes from {gap['before']:.3f} to {gap['after']:.3f} (95% interval "
            f"{interval((gap['after_low'], gap['after_high']))}). Without the luck of a draw, it slips from "
            f"{gap['fitting']:.3f} on the fitting rows to {gap['expected']:.3f} on the test rows."
        )
    accuracy, balanced = (found.figures.loc[name] for name in ("accuracy", "balanced_accuracy"))
    yield (
        f"Accuracy goes from {accuracy['before']:.3f} to {accuracy['after']:.3f}, an expected change of "
        f"{change:+.3f} ({low:+.3f} to {high:+.3f}), and balanced accuracy from {balanced['before']:.3f} "
        f"to {balanced['after']:.3f}."
    )
    aim = found.figures.loc[facts["objective"]]
    yield (
        f"The rule aims at {metric_title(facts['objective'])} and expects {aim['expected']:.3f}, "
        "where the best "
        f"rule without the constraint has {aim['unconstrained']:.3f}."
    )
    yield (
        f"{found.changed:.1%} of people get another decision than before. {found.by_chance:.1%} are decided "
        f"by chance, and {found.between_draws:.1%} would get different decisions in two draws."
    )
    yield f"Worse than before: {listing(map(metric_title, found.worse)) or 'no metric'}."
    for field, words in _COUNTED_ROWS.items():
        if facts[field]:
            yield f"{words}: {facts[field]:,}."
    if facts["weight"]:
        yield f"The figures are weighted by {facts['weight']}. Give `gnnfair audit` that --weight too."


def _tables(repair: Repair) -> Iterator[RenderableType]:
    found, settings = repair.evaluation, repair.rule.rule.settings
    yield from legend(repair.facts["data"].get("legend", {}))
    yield text("Test rows", "bold")
    worse = found.worse
    yield table(
        ["", "before", "95% interval", "after", "95% interval", "± draws", ""],
        (
            [
                metric_title(name),
                *(
                    one
                    for when in ("before", "after")
                    for one in (row[when], interval((row[f"{when}_low"], row[f"{when}_high"])))
                ),
                "" if math.isnan(row["spread"]) else row["spread"],
                "worse" if name in worse else "",
            ]
            for name, row in found.figures.iterrows()
        ),
    )
    yield text(
        f"± is the standard deviation over {found.draws} draws. Disparate impact is fair at 1.\n", "dim"
    )

    groups = largest_rows(found.by_group, "rows")
    rates = {name: header for name, header in _GROUP_RATES.items() if f"{name}_after" in groups}
    yield text("Test rows by group, before > after", "bold")
    yield table(
        ["", "rows", *rates.values()],
        (
            [
                name_of(group),
                row["rows"],
                *(f"{cell(row[f'{n}_before'])} > {cell(row[f'{n}_after'])}" for n in rates),
            ]
            for group, row in zip(groups.index, groups.to_dict("records"), strict=True)
        ),
    )
    yield from rest(len(found.by_group), "groups")
    yield from _kinds_of_rule(repair)
    if len(repair.audits) > 1:
        yield text(f"The {metric_title(settings.constraint)} gap of each attribute alone, unweighted", "bold")
        gaps = {
            name: (repair.audits_before[name][settings.constraint], one[settings.constraint])
            for name, one in repair.audits.items()
        }
        yield table(
            ["", "before", "95% interval", "after", "95% interval"],
            (
                [name, *(one for gap in pair for one in (gap.gap, interval(gap.interval)))]
                for name, pair in gaps.items()
            ),
        )
    yield from _steps(repair)


def _kinds_of_rule(repair: Repair) -> Iterator[RenderableType]:
    figures, settings = repair.figures, repair.rule.rule.settings
    kinds = {"the model's own": ("fitting_before", "before")}
    kinds["no constraint"] = ("fitting_unconstrained", "unconstrained")
    if "thresholds" in figures:
        kinds[f"{settings.bins} bins" if settings.bins else "mixed thresholds"] = ("fitting_mixed", "mixed")
        kinds["one threshold a group"] = ("fitting_thresholds", "thresholds")
    else:
        kinds["mixed offsets"] = ("fitting", "expected")
    yield text("Ways to decide, without the luck of a draw", "bold")
    yield table(
        ["", "fitting gap", "accuracy", "test gap", "accuracy", "balanced"],
        (
            [
                kind,
                *figures.loc[[settings.constraint, "accuracy"], fitting],
                *figures.loc[[settings.constraint, "accuracy", "balanced_accuracy"], test],
            ]
            for kind, (fitting, test) in kinds.items()
        ),
    )


def _steps(repair: Repair) -> Iterator[RenderableType]:
    rule = repair.rule.rule
    if not isinstance(rule.decider, Steps) or len(rule.groups) > MAX_ROWS:
        return
    yield text(f"The chance of the decision {rule.classes[1]}, as the score rises", "bold")
    for group, (cuts, chances) in zip(rule.groups, rule.decider.by_group, strict=True):
        steps = [f"from {cut:.4g}, {chance:.1%}" for cut, chance in zip(cuts, chances[1:], strict=True)]
        more = [f"{len(steps) - _MAX_STEPS_SHOWN} more steps"] if len(steps) > _MAX_STEPS_SHOWN else []
        yield text(
            f"Group {name_of(group)}: " + "; ".join([f"{chances[0]:.1%}", *steps[:_MAX_STEPS_SHOWN], *more])
        )
