"""The bias scan of a run or of a table."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair import fairness
from gnnfair.analysis.auditing import note_reversed_scores, require_in_use
from gnnfair.analysis.options import ScanOptions, with_keywords
from gnnfair.analysis.pages import page_place
from gnnfair.bins import binned
from gnnfair.errors import listing, require, warn
from gnnfair.fairness import Scan
from gnnfair.fairness.association import cramers_v
from gnnfair.fairness.columns import MISSING, Column
from gnnfair.fairness.factors import as_factor, fine_bins
from gnnfair.fairness.inputs import EVERY_ROW, Rows, cuts_by_column, policy_for, settle_missing
from gnnfair.fairness.scores import Scored
from gnnfair.names import folded
from gnnfair.runs.columns import column_names, without_marks
from gnnfair.runs.opening import Reading, Source, as_run, open_held_out
from gnnfair.runs.predictions import Predictions
from gnnfair.runs.run import Run

_DETERMINES = 0.95  # Cramér's V from which a column is the label in another form
_MAX_BINS = 200
_ROWS_RANKED = 100_000
_PASSED_ON = ("direction", "penalty", "restarts", "replicates", "seed", "top", "scoring", "alpha", "bins")


@with_keywords(ScanOptions)
def scan(source: Source, options: ScanOptions) -> Scan:
    """Find the subgroup that a model over- or under-predicts most.

    Parameters
    ----------
    source
        A run, a repair or the directory of either, whose test users are scanned; or a file or data frame.

    Returns
    -------
    fairness.Scan
        The `subgroup`, its `score` and `p_value`, and its `members` among a table's
        rows or a run's test users.

    Examples
    --------
    >>> import pandas as pd, gnnfair
    >>> table = pd.DataFrame({"city": ["a", "b"] * 50, "y": [0, 0, 0, 1] * 25, "p": 0.5})
    >>> found = gnnfair.scan(table, label="y", score="p", features="city")
    >>> found.subgroup, found.p_value
    ({'city': ['a']}, 0.001)
    """
    with page_place(options.out) as save:
        found = _scan(source, options)
        save(found.report)
    return found


def _scan(source: Source, options: ScanOptions) -> Scan:
    subgroup, categorical = _values_by_column(options.subgroup), column_names(options.categorical)
    names, run = column_names([*column_names(options.features), *subgroup]), as_run(source)
    has_classes = options.scoring == "bernoulli"
    reading = Reading.of(
        options,
        others={"--features": names},
        has_classes=has_classes,
        decides=False,
        bin=(),
        missing_values=(),
    )
    if run is None:
        require(
            reading.label and reading.score and names,
            "A scan of a file needs --label, --score and --features.",
        )
        require(not options.recalibrate, "--recalibrate needs a run, which has validation users.")
        require(
            folded(reading.label) not in map(folded, names),
            f"The label {reading.label} cannot be a feature too.",
        )
    else:
        require(has_classes, "A run's scores take the Bernoulli score.")
        names = names or _default_features(run)
    held_out = open_held_out(run or source, reading, options.split)
    if held_out.table.weight:
        warn(f"A scan takes no weights, so {held_out.table.weight} is not used.")
    is_scanned = _one_row_each(held_out.table, options)
    table, rows, missing_groups = held_out.table.take(is_scanned), EVERY_ROW, options.missing_groups
    features = table.columns(names, categorical)
    require_in_use(table.columns(categorical), features)
    features = _recoded(features, options)
    if np.size(np.array(options.missing_values, object)):
        missing_groups = policy_for(missing_groups or "error", options.missing_values)
    elif run is not None and missing_groups is None:
        # The run's policy is for its sensitive columns. It took users with blanks in the others.
        missing_groups = "keep"
        rows = Rows.of(
            features[features.columns.intersection(table.sensitive)].notna().all(axis=1).to_numpy()
        )
    found = fairness.bias_scan(
        rows(features),
        rows(table.y_true),
        rows(table.y_score),
        subgroup=subgroup or None,
        positive_class=table.positive_class if has_classes else options.positive_class,
        classes=table.classes,
        calibration=_calibration(run, table, options.recalibrate) if run else None,
        missing_groups=missing_groups or "error",
        **{name: getattr(options, name) for name in _PASSED_ON},
    )
    if has_classes:
        _check_ranking(table)

    def in_source(members: NDArray) -> NDArray:
        own = Rows.of(is_scanned).restored(rows.restored(members, False), False)
        return own if run else held_out.rows.restored(own, False)

    return replace(
        found,
        members=in_source(found.members),
        further=tuple(replace(one, members=in_source(one.members)) for one in found.further),
        dropped_rows=found.dropped_rows + rows.dropped,
        source=f"{held_out.title}. {replace(table, weight=None).description}",
    )


def _one_row_each(table: Predictions, options: ScanOptions) -> NDArray:
    """The p-value takes rows to be independent, so of a unit's rows only one, at random, is scanned."""
    units = table.clusters(options.cluster)
    if units is None:
        return np.ones(len(table), bool)
    order, is_taken = np.random.default_rng(options.seed).permutation(len(units)), np.zeros(len(units), bool)
    is_taken[order[np.unique(units[order], return_index=True)[1]]] = True
    unit = options.cluster or table.id_column
    warn(f"Rows repeat their {unit}, so one row of each is scanned. --cluster none scans them all.")
    return is_taken


def _recoded(features: pd.DataFrame, options: ScanOptions) -> pd.DataFrame:
    """Blank out the values that mean missing, and cut the columns that have bins of the user's."""
    features = without_marks(features, options.missing_values)
    for name, cuts in cuts_by_column(options.bin, list(features)).items():
        features[name] = binned(features[name], cuts)
    return features


def _values_by_column(subgroup: Any) -> dict[Any, Any]:
    if isinstance(subgroup, Mapping):
        return dict(subgroup)
    values: dict[str, list[str]] = {}
    for term in column_names(subgroup):
        name, equals, value = term.partition("=")
        require(equals, f"--subgroup takes COLUMN=VALUE, not {term!r}.")
        values.setdefault(name, []).append(value)
    return values


def _calibration(run: Run, test: Predictions, is_wanted: bool | None) -> tuple[Any, Any] | None:
    """Return the rows to recalibrate on: the validation users or, in a run over folds, everyone."""
    if is_wanted is False:
        return None
    if not run.table.in_split("val").any():
        return test.y_true, test.y_score
    rows = run.table.split("val")
    rows = rows if test.positive is None else rows.with_positive(test.positive_class)
    return rows.y_true, rows.y_score


def _check_ranking(table: Predictions) -> None:
    assert table.labels is not None
    assert table.scores is not None
    some = slice(None, None, 1 + len(table) // _ROWS_RANKED)
    compared = list(range(len(table.classes))) if table.positive is None else [table.positive]
    scores = table.scores[some] if table.scores.shape[1] == len(compared) else table.scores[some][:, compared]
    everyone = Column(np.zeros(len(scores), np.int8), [None])
    names = [table.classes[code] for code in compared]
    note_reversed_scores(Scored(table.labels[some, None] == compared, scores, names, everyone).auc())


def _default_features(run: Run) -> list[str]:
    """Return the attributes and the degree, less what no model could be blamed for missing.

    A column that the label was made from splits the users by their label, which any imperfect model then
    over- and under-predicts. One that the model reads is always kept, however well it predicts.
    """
    whole = run.table
    assert whole.labels is not None
    rows = whole.take(whole.in_split("train") if whole.in_split("train").any() else whole.labels != MISSING)
    labels, bins = Column(np.asarray(rows.labels), rows.classes), fine_bins(len(rows), _MAX_BINS)
    leaks, ids = [], []
    for name in rows.attributes.columns.difference([*rows.sensitive, rows.degree], sort=False):
        (column,), _ = settle_missing([(name, as_factor(rows.attributes[name], name, bins))], "keep")
        if len(column.levels) > max(len(rows) / 2, bins + 1):
            ids.append(name)
        elif name not in run.metadata.data.features and (
            name in run.metadata.leaks_dropped or cramers_v(column, labels) >= _DETERMINES
        ):
            leaks.append(name)
    if leaks:
        warn(f"Left out, for giving {rows.label} away: {listing(leaks)}.")
    if ids:
        warn(f"Left out, for having a value for nearly every user: {listing(ids)}.")
    if run.users is None:
        warn("This run stored no other columns, so only its sensitive ones are scanned.")
    return [name for name in rows.attributes if name not in (*leaks, *ids, rows.weight)]
