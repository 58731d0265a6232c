"""The bias scan of a run or of a file."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gnnfair import fairness
from gnnfair.analysis.pages import Out, page_file, save_page
from gnnfair.analysis.samples import Names, Sample, Source, note_reversed_scores, open_sample
from gnnfair.analysis.scored import column_names
from gnnfair.errors import listing, require, warn
from gnnfair.fairness import Scan
from gnnfair.fairness.association import cramers_v
from gnnfair.fairness.classes import Classes
from gnnfair.fairness.columns import Column, as_column
from gnnfair.fairness.factors import as_factor, fine_bins
from gnnfair.fairness.inputs import EVERY_ROW, MissingGroups, Rows, settle_missing
from gnnfair.fairness.scores import Scored
from gnnfair.names import folded
from gnnfair.runs.record import DEGREE, NODE_DEGREE
from gnnfair.runs.stored import RunTables

_GIVEAWAY = 0.7  # Cramér's V at which a column accounts for half of a label's variance
_MAX_BINS = 200
_ROWS_RANKED = 100_000


def scan(
    source: Source,
    *,
    label: str | None = None,
    score: Names = (),
    features: Names = (),
    categorical: Names = (),
    subgroup: Mapping[Any, Any] | None = None,
    recalibrate: bool | None = None,
    positive_class: Hashable = None,
    missing_groups: MissingGroups | None = None,
    unlabelled: str | None = None,
    split: str | None = None,
    out: Out = None,
    **options: Any,
) -> Scan:
    """Scan a run's test users, or the rows of a file. The options are the flags of `gnnfair scan`."""
    names, file = column_names([*column_names(features), *(subgroup or ())]), page_file(out)
    others = {"--features": names, "--categorical": column_names(categorical)}
    sample = open_sample(source, others, label=label, score=score, unlabelled=unlabelled, split=split)
    run, rows = sample.run, EVERY_ROW
    if run is None:
        require(label and score and names, "A scan of a file needs --label, --score and --features.")
        require(not recalibrate, "--recalibrate needs a run, which has validation users.")
        require(folded(label) not in map(folded, names), f"The label {label} cannot be a feature too.")
    else:
        require(
            options.get("scoring", "bernoulli") == "bernoulli", "A run's scores take the Bernoulli score."
        )
        names = names or _default_features(run)
        if recalibrate is not False:
            options["calibration"] = (run.split("val")["label"], run.scores("val"))
    table = sample.columns(names, categorical)
    if run is not None and missing_groups is None:
        # The run's policy is for its sensitive columns. It took users with blanks in the others.
        missing_groups = "keep"
        rows = Rows.of(table[table.columns.intersection(run.sensitive)].notna().all(axis=1).to_numpy())
    positive_class = sample.positive_class if positive_class is None else positive_class
    has_classes = options.get("scoring", "bernoulli") == "bernoulli"
    if has_classes:
        sample = replace(sample, scores=sample.paired_scores(positive_class))
    found = fairness.bias_scan(
        rows(table),
        rows(sample.labels),
        {name: rows(column) for name, column in sample.scores.items()} if run else sample.scores,
        subgroup=subgroup,
        positive_class=positive_class,
        classes=sample.classes,
        missing_groups=missing_groups or "error",
        **options,
    )
    if has_classes:
        _check_ranking(sample, positive_class)

    def in_source(members: NDArray) -> NDArray:
        return sample.rows.restored(rows.restored(members, False), False)

    further = tuple(replace(one, members=in_source(one.members)) for one in found.further)
    members, dropped = in_source(found.members), found.dropped_rows + rows.dropped
    found = replace(found, members=members, further=further, dropped_rows=dropped)
    if file:
        from gnnfair.report.scans import scan_page

        save_page(scan_page(found, f"{sample.title}."), file)
    return found


def _check_ranking(sample: Sample, positive_class: Hashable) -> None:
    coded = Classes.of(sample.labels, None, positive_class, sample.classes)
    scores = coded.compared_scores(coded.scores(sample.scores))
    some = slice(None, None, 1 + len(scores) // _ROWS_RANKED)
    is_positive = np.asarray(coded.labels)[some, None] == coded.compared
    everyone = Column(np.zeros(len(is_positive), np.int8), [None])
    names = [coded.names[code] for code in coded.compared]
    note_reversed_scores(Scored(is_positive, scores[some], names, everyone).auc())


def _default_features(run: RunTables) -> list[str]:
    """Return the attributes and the degree, less what no model could be blamed for missing.

    A column that the label was made from splits the users by their label, which any imperfect model
    then over- and under-predicts. The training users alone decide which columns those are.
    """
    train = run.split("train")
    table, labels = run.attributes().loc[train.index], as_column(train["label"], "The label")
    bins = fine_bins(len(train), _MAX_BINS)
    giveaways, ids = [], []
    for name in table.columns.difference([*run.sensitive, DEGREE, NODE_DEGREE], sort=False):
        (column,), _ = settle_missing([(name, as_factor(table[name], name, bins))], "keep")
        if len(column.levels) > max(len(train) / 2, bins + 1):
            ids.append(name)
        elif cramers_v(column, labels) >= _GIVEAWAY:
            giveaways.append(name)
    if giveaways:
        warn(f"Left out, for giving {run.label} away: {listing(giveaways)}.")
    if ids:
        warn(f"Left out, for having a value for nearly every user: {listing(ids)}.")
    if run.users is None:
        warn("This run did not store its users' degrees, so only its sensitive columns are scanned.")
    return [name for name in table if name not in (*giveaways, *ids)]
