"""What post-processing did, in sentences, tables and figures."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import pandas as pd
from rich.console import Group

from gnnfair.errors import listing
from gnnfair.fairness.columns import name_of
from gnnfair.fairness.inputs import FEWEST_PEOPLE
from gnnfair.fairness.postprocessing.processor import COLLAPSED
from gnnfair.fairness.postprocessing.rule import Steps
from gnnfair.report import audits, findings, repair_plots
from gnnfair.report.names import measure_title, metric_title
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
_MAX_STEPS_SHOWN, _GROUPS_NAMED = 5, 2
_NO_CHANGE, _LARGE_CHANGE = 0.0005, 0.1
_COUNTED_ROWS = {
    "rows_left_out": "Rows left out for having no group",
    "rows_without_split": "Rows left out for having no split",
    "rows_without_weight": "Rows left out of the fit for having a weight of 0",
    "repeated_test_rows": "Test rows that repeat an id, which the intervals allow for",
}


def repair_summary(repair: Repair) -> Group:
    tables = [*_before_and_after(repair), *_kinds_of_rule(repair), *_steps(repair)]
    return Group(text(_heading(repair), "bold"), *_findings(repair), text(f"{_setting(repair)}\n"), *tables)


def repair_page(repair: Repair) -> Page:
    found = [
        *_findings(repair),
        text("After the repair:", "bold"),
        *findings.of_audits(repair.audits),
        *findings.how_to_read(repair.audits),
    ]
    sections = [
        Section("Before and after", [*repair_plots.before_and_after(repair), *_before_and_after(repair)]),
        Section("Accuracy against gap", [*repair_plots.choices(repair), *_kinds_of_rule(repair)]),
        Section("The rule", list(_steps(repair))[1:]),
        *audits.group_sections(repair.audits, "After the repair: rates and gaps", draw_gaps=False),
    ]
    return Page(_heading(repair), found, sections, subtitle=_setting(repair))


def _heading(repair: Repair) -> str:
    rule = repair.rule.rule
    source = repair.metadata.repaired_from
    constraint = metric_title(rule.settings.constraint)
    return f"Post-processing {source} for {constraint} by {' & '.join(rule.attributes)}"


def _setting(repair: Repair) -> str:
    record, metrics = repair.metrics[REPAIR], repair.metrics
    return (
        f"The rule is fitted on {record['fitting_rows']:,} {record['fitted_on']} rows with a tolerance of "
        f"{record['tolerance']:g}, and judged on {metrics['test']['size']:,} test rows."
        + audits.positive_class(metrics["positive_class"])
    )


def _findings(repair: Repair) -> Iterator[Sentence]:
    """Start with what happened on the test rows, and with the bad news if there is any."""
    record, found = repair.metrics[REPAIR], repair.evaluation
    gap = found.figures.loc[record["constraint"]]
    changes = _changes(repair)
    if record["collapsed"]:
        yield text(COLLAPSED, "bold red")
    outcome = [_gap(gap, record["constraint"]), _cost(repair)]
    is_upheaval = not gap["after"] > gap["before"] and changes and abs(changes[0][0]) >= _LARGE_CHANGE
    groups = [sentence for _, sentence in changes]
    yield from [*groups, *outcome] if is_upheaval else [*outcome, *groups]
    yield text(
        f"{found.changed:.1%} of people get another decision than before. {found.by_chance:.1%} are decided "
        f"by chance, and {found.between_draws:.1%} would get different decisions in two draws."
    )
    yield text(f"Worse than before: {listing(map(metric_title, found.worse)) or 'no metric'}.")
    yield _aim(repair)
    if record["caution"]:
        yield text(record["caution"], "yellow")
    if small := record.get("small_groups"):
        words = "These groups have too few fitting rows. They keep the model's decisions, and are in no gap"
        yield text(f"{words}: {listing(small)}.", "yellow")
    if absent := record["absent_groups"]:
        yield text(f"Groups without test rows, which are in no test figure: {listing(absent)}.")
    if leaks := repair.metadata.leaks_kept:
        yield text(f"The model reads {listing(leaks)}, which gives the label away.", "yellow")
    for field, words in _COUNTED_ROWS.items():
        if record[field]:
            yield text(f"{words}: {record[field]:,}.")
    if record["weight"]:
        yield text(f"The figures are weighted by {record['weight']}.")


def _gap(gap: Any, constraint: str) -> Sentence:
    if math.isnan(gap["after"]):
        return finding("The gap is undefined on the test rows, where a group has no row of some class.")
    before, after = f"{gap['before']:.3f}", f"{gap['after']:.3f}"
    what = f"the {metric_title(constraint)} gap on the test rows"
    verb = "widens" if gap["after"] > gap["before"] else "narrows"
    lead = f"The repair {verb} {what} from {before} to {after}"
    return finding(
        f"The repair leaves {what} at {after}" if before == after else lead,
        f"(95% interval {interval((gap['after_low'], gap['after_high']))}). Averaged over draws, the gap is "
        f"{gap['expected']:.3f} there and {gap['fitting']:.3f} on the fitting rows.",
    )


def _cost(repair: Repair) -> Sentence:
    accuracy, balanced = (repair.figures.loc[name] for name in ("accuracy", "balanced_accuracy"))
    change, low, high = repair.evaluation.accuracy_change
    return finding(
        f"Balanced accuracy goes from {balanced['before']:.3f} to {balanced['after']:.3f}, and accuracy from "
        f"{accuracy['before']:.3f} to {accuracy['after']:.3f}.",
        f"Averaged over draws, accuracy changes by {change:+.3f} (95% interval {low:+.3f} to {high:+.3f}).",
    )


def _changes(repair: Repair) -> list[tuple[float, Sentence]]:
    """Return a sentence on each of the groups whose lot changes most, the worst first."""
    table, groups = repair.table, repair.evaluation.by_group
    if (groups["rows"] >= FEWEST_PEOPLE).any():
        groups = groups[groups["rows"] >= FEWEST_PEOPLE]
    rate = "selection_rate" if "selection_rate_after" in groups else "accuracy"
    sign = 1 if rate == "accuracy" else {"good": 1, "bad": -1, None: 0}[table.positive_is]
    change = groups[f"{rate}_after"] - groups[f"{rate}_before"]
    gains = (change * (sign or 1))[change.abs() >= _NO_CHANGE].sort_values(kind="stable")
    shown = pd.concat([gains[gains < 0].head(_GROUPS_NAMED), gains[gains > 0].tail(_GROUPS_NAMED)[::-1]])
    attribute, told = " & ".join(repair.rule.rule.attributes), []
    for group, gain in shown.items():
        row, people = (
            groups.iloc[groups.index.get_loc(group)],
            f"People with {findings.who(attribute, group)}",
        )
        lead = f"{people} {'gain' if gain > 0 else 'lose'}."
        if not sign:
            lead = f"{people} get {table.positive_class} {'more' if gain > 0 else 'less'} often."
        details = f"Their {measure_title(rate)} goes {_moved(row, rate)}"
        if not math.isnan(row.get("tpr_after", math.nan)):
            details += f", and their true positive rate {_moved(row, 'tpr')}"
        told.append((min(gain, 0) if sign else gain, finding(lead, f"{details}.")))
    return told if sign else sorted(told, key=lambda pair: -abs(pair[0]))


def _moved(row: Any, rate: str) -> str:
    return f"from {row[f'{rate}_before']:.1%} to {row[f'{rate}_after']:.1%}"


def _aim(repair: Repair) -> Sentence:
    record = repair.metrics[REPAIR]
    objective, ratio = record["objective"], record["false_negative_cost"] / record["false_positive_cost"]
    words = f"The rule aims at {metric_title(objective)}"
    words += f", with a false negative costing {ratio:.3g} times a false positive" * (ratio != 1)
    words += ", as the model's own decisions do." if record.get("keeps_operating_point") else "."
    if ratio == 1:
        aim = repair.figures.loc[objective]
        words += f" It reaches {aim['expected']:.3f}, and {aim['unconstrained']:.3f} without the constraint."
    return text(words)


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
        yield text(f"The {metric_title(settings.constraint)} gap of each attribute alone", "bold")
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
    rows = []
    for group, (cuts, chances) in zip(rule.groups, rule.decider.by_group, strict=True):
        ends = [f"{cut:.4g}" for cut in cuts]
        ranges = (
            [f"under {ends[0]}", *map(" to ".join, pairwise(ends)), f"{ends[-1]} or more"]
            if ends
            else ["any"]
        )
        steps = [[scores, f"{chance:.1%}"] for scores, chance in zip(ranges, chances, strict=True)]
        if len(steps) > _MAX_STEPS_SHOWN + 1:
            steps[_MAX_STEPS_SHOWN:] = [[f"{len(steps) - _MAX_STEPS_SHOWN} more steps in rule.json", ""]]
        rows += [["" if place else name_of(group), *step] for place, step in enumerate(steps)]
    yield text("The rule", "bold")
    yield table([" & ".join(rule.attributes), "score", f"chance of {rule.classes[1]}"], rows, words=(0, 1))
