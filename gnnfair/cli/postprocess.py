"""`gnnfair postprocess`."""

import sys
from pathlib import Path
from typing import Literal

from gnnfair.cli.flags import Switch
from gnnfair.cli.output import complain


def postprocess(
    source: Path,
    /,
    *,
    out: Path,
    constraint: str = "equalized-odds",
    tolerance: float = 0.0,
    bins: int | None = None,
    deterministic: Switch = False,
    objective: str = "accuracy",
    false_positive_cost: float = 1.0,
    false_negative_cost: float = 1.0,
    sens_attr: tuple[str, ...] = (),
    weight: str | None = None,
    missing_groups: Literal["error", "drop", "keep"] | None = None,
    seed: int = 0,
    label: str | None = None,
    score: tuple[str, ...] = (),
    prediction: str | None = None,
    threshold: float | None = None,
    positive_class: str | None = None,
    unlabelled: str | None = None,
    id: str | None = None,
    test_share: float | None = None,
    json: Switch = False,
) -> None:
    """Close a gap by fitting a decision rule to a run's scores, or to any table of them.

    Parameters
    ----------
    source
        A run's directory, or a file. The rule is fitted on its validation rows and judged on its test rows.
    out
        The run directory to write, with rule.json and report.html. It must not exist.
    constraint
        equalized-odds, equal-opportunity, statistical-parity, fpr-parity or overall-accuracy-equality.
    tolerance
        The gap that may remain on the fitting rows, from 0 to 1.
    bins
        Choose a probability for each quantile bin of the score, in place of mixing thresholds.
    deterministic
        One threshold a group, and no chance. If none that are useful meet the tolerance, it is exceeded.
    objective
        accuracy or balanced-accuracy.
    false_positive_cost
        What a false positive costs.
    false_negative_cost
        What a false negative costs.
    sens_attr
        The columns whose intersections are the groups. By default a run's own.
    weight
        A column of sampling weights.
    missing_groups
        Refuse rows without a group (the default, or a run's own), drop them, or keep them as one.
    seed
        Of the draws, and of a file's random split.
    label
        The file's column of true classes.
    score
        The file's column of scores for the positive class, or a column for each class.
    prediction
        The file's column of the model's own decisions, which are "before". By default from --threshold.
    threshold
        Before the repair, a score of this or more is positive; by default 0.5.
    positive_class
        By default the later of two classes in sorted order.
    unlabelled
        Only decide the rows with this label or a blank one. Give blank for only those.
    id
        The file's column that each person's draw is tied to; by default id, if there is one.
    test_share
        The share of a file's rows to hold out at random. By default its split column decides, or else 0.3.
    json
        Print metrics.json in place of the tables.
    """
    options = dict(locals())
    from gnnfair.analysis import postprocessing
    from gnnfair.cli.results import waiting
    from gnnfair.runs.record import to_json

    del options["json"]
    with waiting("fitting"):
        repair = postprocessing.postprocess(**options)
    if json:
        sys.stdout.write(to_json(repair.metrics))
    else:
        from rich.console import Console

        from gnnfair.report.repairs import repair_summary

        Console().print(repair_summary(repair))
    complain(f"Saved the rule, the decisions and the report in {out}")
