"""`gnnfair scan`."""

from pathlib import Path
from typing import Literal

from gnnfair.cli.flags import Switch
from gnnfair.errors import require


def scan(
    source: Path,
    /,
    *,
    label: str | None = None,
    score: tuple[str, ...] = (),
    features: tuple[str, ...] = (),
    direction: Literal["over", "under", "both"] = "over",
    penalty: float | None = None,
    restarts: int = 10,
    replicates: int = 999,
    seed: int = 0,
    top: int = 1,
    subgroup: tuple[str, ...] = (),
    scoring: Literal["bernoulli", "poisson", "gaussian", "berk-jones"] = "bernoulli",
    alpha: float | None = None,
    categorical: tuple[str, ...] = (),
    bins: int | None = None,
    recalibrate: bool | None = None,
    positive_class: str | None = None,
    missing_groups: Literal["error", "drop", "keep"] | None = None,
    unlabelled: str | None = None,
    split: str | None = None,
    out: Path | None = None,
    json: Switch = False,
) -> None:
    """Find the subgroup that a model over- or under-predicts most.

    Parameters
    ----------
    source
        A run's directory, whose test users are scanned, or a file.
    label
        The file's column of outcomes.
    score
        The file's column of probabilities for the positive class, or a column for each class.
    features
        The columns that describe subgroups. By default a run's attributes and degree.
    direction
        over finds scores above the outcomes, and under scores below them.
    penalty
        Taken off the score for each value listed; by default 0.5, and 0 with --subgroup.
    restarts
        More of them search more widely.
    replicates
        The redraws behind the p-value; 0 skips it.
    seed
        Of the restarts and redraws.
    top
        Report up to this many subgroups, each among the rows that the earlier ones leave.
    subgroup
        COLUMN=VALUE, once for each value. Score this subgroup, and do not search.
    scoring
        bernoulli for classes, poisson for counts, gaussian for amounts, or berk-jones.
    alpha
        For berk-jones, the share of hits that is expected.
    categorical
        Features whose numbers are codes, and so are not put in bins.
    bins
        The bins of a numeric feature; 0 for none. By default 10, if it has over 20 values.
    recalibrate
        Recalibrate a run's scores on its validation users first, as is the default.
    positive_class
        By default the later of two classes in sorted order, or a run's own.
    missing_groups
        Refuse rows with a blank feature (the default for a file), drop them, or keep the blank as a value.
    split
        Which rows of a file with a split column to take, or all; by default the last of train, val and test.
    unlabelled
        Leave out the rows with this label or a blank one. Give blank for only those.
    out
        Also write a report: this .html file, or report.html in this folder.
    json
        Print the result as JSON.
    """
    options = dict(locals())
    from gnnfair.analysis import scanning
    from gnnfair.cli.results import show, waiting

    del options["json"]
    options["subgroup"] = _values_by_column(subgroup) or None
    with waiting("scanning (the first scan also compiles its kernel)"):
        found = scanning.scan(**options)
    show(found, as_json=json, out=out)


def _values_by_column(terms: tuple[str, ...]) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for term in terms:
        name, equals, value = term.partition("=")
        require(equals, f"--subgroup takes COLUMN=VALUE, not {term!r}.")
        values.setdefault(name, []).append(value)
    return values
