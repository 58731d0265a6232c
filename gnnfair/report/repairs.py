"""What post-processing did, in sentences, tables and figures."""

import math
from collections.abc import Iterator

from rich.console import Group

from gnnfair.errors import listing
from gnnfair.fairness.columns import name_of
from gnnfair.fairness.postprocessing.processor import COLLAPSED
from gnnfair.fairness.postprocessing.rule import Steps
from gnnfair.report import audits, findings, repair_plots
from gnnfair.report.names import metric_title
from gnnfair.report.page import Page, Section
from gnnfair.report.tables import (
    MAX_ROWS,
    Printed,
    Sentence,
    cell,
    finding,
    interval,
    largest_rows,
    legend,
    rest,
    table,
    text,
)
from gnnfair.runs.metadata import REPAIR
from gnnfair.runs.repairs import Repair

_GROUP_RATES = {"selection_rate": "selected", "tpr": "TPR", "fpr": "FPR", "accuracy": "accuracy"}
_MAX_STEPS_SHOWN = 4
_COUNTED_ROWS = {
    "rows_left_out": "Rows left out for having no group",
    "rows_without_split": "Rows left out for having no split",
    "rows_without_weight": "Rows left out of the fit for having a weight of 0",
    "repeated_test_rows": "Test rows that repeat an id, and make the intervals too narrow",
}


def repair_summary(repair: Repair) -> Group:
    parts = [
        *_findings(repair),
        text(""),
        *_before_and_after(repair),
        *_kinds_of_rule(repair),
        *_steps(repair),
    ]
    return Group(text(_heading(repair), "bold"), text(_setting(repair)), *parts)


def repair_page(repair: Repair) -> Page:
    after = "After the repair" + ", and without the weights" * bool(repair.metrics[REPAIR]["weight"])
    found = [
        *_findings(repair),
        text(f"{after}:", "bold"),
        *findings.of_audits(repair.audits),
        *findings.how_to_read(repair.audits),
    ]
    sections = [
        Section("Before and after", [*repair_plots.before_and_after(repair), *_before_and_after(repair)]),
        Section("Accuracy against gap", [*repair_plots.choices(repair), *_kinds_of_rule(repair)]),
        Section("The rule", _steps(repair)),
        *audits.group_sections(repair.audits, f"{after}: rates and gaps", draw_gaps=False),
    ]
    return Page(_heading(repair), found, sections, subtitle=_setting(repair))


def _heading(repair: Repair) -> str:
    rule = repair.rule.rule
    source = repair.metadata.repaired_from
    constraint = metric_title(rule.settings.constraint)
    return f"Post-processing {source} for {constraint} by {' & '.join(rule.attributes)}"


def _setting(repair: Repair) -> str:
    facts, metrics = repair.metrics[REPAIR], repair.metrics
    return (
        f"The rule is fitted on {facts['fitting_rows']:,} {facts['fitted_on']} rows with a tolerance of "
        f"{facts['tolerance']:g}, and judged on {metrics['test']['size']:,} test rows."
        + audits.positive_class(metrics["positive_class"])
    )


def _findings(repair: Repair) -> Iterator[Sentence]:
    facts, found = repair.metrics[REPAIR], repair.evaluation
    gap, (change, low, high) = found.figures.loc[facts["constraint"]], found.accuracy_change
    if facts["collapsed"]:
        yield text(COLLAPSED, "bold red")
    if facts["caution"]:
        yield text(facts["caution"], "yellow")
    if absent := facts["absent_groups"]:
        yield text(f"Groups without test rows, which are in no test figure: {listing(absent)}.")
    if math.isnan(gap["after"]):
        yield finding("The gap is undefined on the test rows, where a group has no row of some class.")
    else:
        yield finding(
            f"The test gap goes from {gap['before']:.3f} to {gap['after']:.3f}",
            f"(95% interval {interval((gap['after_low'], gap['after_high']))}). Without the luck of a draw, "
            f"it slips from {gap['fitting']:.3f} on the fitting rows to {gap['expected']:.3f} on the test "
            "rows.",
        )
    accuracy, balanced = (found.figures.loc[name] for name in ("accuracy", "balanced_accuracy"))
    yield finding(
        f"Accuracy goes from {accuracy['before']:.3f} to {accuracy['after']:.3f},",
        f"an expected change of {change:+.3f} ({low:+.3f} to {high:+.3f}), and balanced accuracy from "
        f"{balanced['before']:.3f} to {balanced['after']:.3f}.",
    )
    aim = found.figures.loc[facts["objective"]]
    yield text(
        f"The rule aims at {metric_title(facts['objective'])} and expects {aim['expected']:.3f}, "
        f"where the best rule without the constraint has {aim['unconstrained']:.3f}."
    )
    yield text(
        f"{found.changed:.1%} of people get another decision than before. {found.by_chance:.1%} are decided "
        f"by chance, and {found.between_draws:.1%} would get different decisions in two draws."
    )
    yield text(f"Worse than before: {listing(map(metric_title, found.worse)) or 'no metric'}.")
    for field, words in _COUNTED_ROWS.items():
        if facts[field]:
            yield text(f"{words}: {facts[field]:,}.")
    if facts["weight"]:
        yield text(f"The figures are weighted by {facts['weight']}. Give `gnnfair audit` that --weight too.")


def _before_and_after(repair: Repair) -> Iterator[Printed]:
    found, settings = repair.evaluation, repair.rule.rule.settings
    yield from legend(repair.metadata.data.legend)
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
    yield text("Test rows by group, before -> after", "bold")
    yield table(
        ["", "rows", *rates.values()],
        (
            [
                name_of(group),
                row["rows"],
                *(f"{cell(row[f'{n}_before'])} -> {cell(row[f'{n}_after'])}" for n in rates),
            ]
            for group, row in zip(groups.index, groups.to_dict("records"), strict=True)
        ),
    )
    yield from rest(len(found.by_group), "groups")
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


def _kinds_of_rule(repair: Repair) -> Iterator[Printed]:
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


def _steps(repair: Repair) -> Iterator[Printed]:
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
