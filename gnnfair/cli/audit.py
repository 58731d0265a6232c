"""`gnnfair audit`."""

import sys
from pathlib import Path
from typing import Literal

from gnnfair.cli.flags import Switch
from gnnfair.cli.output import complain

GATE_FAILED = 1


def audit(
    source: Path,
    /,
    *,
    label: str | None = None,
    prediction: str | None = None,
    score: tuple[str, ...] = (),
    sens_attr: tuple[str, ...] = (),
    intersect: Switch = False,
    reference: tuple[str, ...] = (),
    given: tuple[str, ...] = (),
    categorical: tuple[str, ...] = (),
    bins: int | None = None,
    min_size: int = 30,
    min_group_size: int = 1,
    threshold: float | None = None,
    positive_class: str | None = None,
    positive_is: Literal["good", "bad"] | None = None,
    weight: str | None = None,
    weights_are_counts: Switch = False,
    missing_groups: Literal["error", "drop", "keep"] | None = None,
    unlabelled: str | None = None,
    split: str | None = None,
    fail_above: tuple[str, ...] = (),
    fail_below: tuple[str, ...] = (),
    out: Path | None = None,
    json: Switch = False,
) -> None:
    """Measure the gaps between groups, on a run or on any table of predictions.

    Parameters
    ----------
    source
        A run's directory, whose test users are audited, or a file.
    label
        The file's column of true classes. Parity needs none.
    prediction
        The file's column of predicted classes.
    score
        The file's column of scores for the positive class, or a column for each class.
    sens_attr
        The columns whose groups are compared, each on its own. By default a run's own.
    intersect
        Also compare the intersections of those columns.
    reference
        For each of those columns, a group to set every other against.
    given
        Factors for conditional demographic parity. On a run, degree is one.
    categorical
        Factors whose numbers are codes, and so are not put in bins.
    bins
        The bins of a numeric factor; 0 for none. By default 10, if it has over 20 values.
    min_size
        Skip a stratum with fewer rows of any group.
    min_group_size
        Leave out a group with fewer rows.
    threshold
        A score of this or more is a positive prediction; by default 0.5, or a run's own.
    positive_class
        By default the later of two classes in sorted order, or a run's own.
    positive_is
        Whether the positive class is good or bad to get. It decides who is called worse off, and whose
        share disparate impact compares. By default a run's own, or else good is assumed.
    weight
        A column of sampling weights.
    weights_are_counts
        Each weight is the number of people that its row stands for.
    missing_groups
        Refuse rows without a group or factor (the default, or a run's own), drop them, or keep them as one.
    split
        Which rows of a file with a split column to take, or all; by default the last of train, val and test.
    unlabelled
        Leave out rows with this label or a blank one. Give blank for only those, or none if -1 is a class.
    fail_above
        METRIC=X. Exit with 1 if that gap is above X or undefined, or if the model is collapsed.
    fail_below
        disparate_impact=X. Exit with 1 if that ratio is below X or undefined, or the model is collapsed.
    out
        Also write a report: this .html file, or report.html in this folder.
    json
        Print attribute, metric, gap and interval as JSON, in place of the tables.
    """
    options = dict(locals())
    from gnnfair.analysis import auditing
    from gnnfair.analysis import gate
    from gnnfair.cli.results import show

    limits = gate.limits(options.pop("fail_above"), options.pop("fail_below"))
    del options["json"]
    result = auditing.audit(**options)
    failures = [failure for limit in limits for failure in limit.failures(result)]
    show(result, as_json=json, out=out)
    for failure in failures:
        complain(f"failed: {failure}")
    if failures:
        sys.exit(GATE_FAILED)
