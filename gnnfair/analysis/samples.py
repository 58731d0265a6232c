"""The rows to audit or scan: a run's test users, or a table of predictions."""

import os
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, TypeAlias, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.analysis.scored import TableSource, column_names, open_scored, read_scored, run_in
from gnnfair.checked import flag
from gnnfair.errors import listing, require, warn
from gnnfair.fairness.classes import Classes
from gnnfair.fairness.columns import as_column, position_of
from gnnfair.fairness.inputs import EVERY_ROW, MissingGroups, Rows
from gnnfair.fairness.rates import Rate
from gnnfair.names import SPLITS, split_name
from gnnfair.runs.record import Run
from gnnfair.runs.repairs import REPAIR
from gnnfair.runs.stored import RunTables

Source: TypeAlias = "TableSource | Run"
Names = str | Sequence[str]


@dataclass(frozen=True, eq=False)
class Sample:
    title: str
    labels: pd.Series | None
    predictions: pd.Series | None
    scores: Any
    table: pd.DataFrame
    """The other columns that were asked for."""
    run: RunTables | None = None
    classes: Sequence[Hashable] = ()
    positive_class: Hashable = None
    missing_groups: MissingGroups = "error"
    rows: Rows = EVERY_ROW
    """Those of a file that are here."""

    def columns(self, names: Names, categorical: Names = ()) -> pd.DataFrame:
        """Return these columns. Numbers in the `categorical` ones are codes, and never put in bins."""
        wanted, coded = ([self._named(name) for name in column_names(part)] for part in (names, categorical))
        unused = [name for name in coded if name not in wanted]
        require(not unused, f"--categorical names {listing(unused)}, which is not among the columns in use.")
        return self.table[list(dict.fromkeys(wanted))].astype(dict.fromkeys(coded, "category"))

    def paired_scores(self, positive_class: Hashable) -> Any:
        """Put a file's columns of scores in the classes' order, so that a note on that is given once."""
        if not isinstance(self.scores, pd.DataFrame):
            return self.scores
        return Classes.of(self.labels, self.predictions, positive_class, self.classes).scores(self.scores)

    def _named(self, name: str) -> str:
        return self.run.column_named(name) if self.run else name


def note_reversed_scores(auc: Rate) -> None:
    is_reversed = (auc.at(2).high < 0.5).any(axis=-1)
    if is_reversed.any():
        names = listing(auc.classes[row] for row in np.flatnonzero(is_reversed))
        warn(f"The scores for class {names} rank worse than chance. Are they another class's?")


def open_sample(
    source: Source,
    others: dict[str, list[str]],
    *,
    label: str | None,
    score: Names,
    prediction: str | None = None,
    unlabelled: str | None = None,
    split: str | None = None,
) -> Sample:
    """`others` has, by flag, the further columns to read."""
    place = run_in(source)
    if place is None:
        return _of_table(
            cast("TableSource", source), others, label, prediction, column_names(score), unlabelled, split
        )
    require(split is None, "--split is for a file. Of a run, the test users are taken.")
    run = RunTables.of(place)
    options = {"label": label, "prediction": prediction, "score": score, "unlabelled": unlabelled}
    given = [flag(name) for name, value in options.items() if value]
    require(not given, f"A run has its own labels and predictions, so leave out {listing(given)}.")
    if (weight := run.config.get(REPAIR, {}).get("weight")) and weight not in others.get("--weight", ()):
        warn(f"This run was post-processed with --weight {weight}, and these figures are unweighted.")
    test = run.split("test")
    return Sample(
        title=f"The {len(test):,} test users of {'the run' if isinstance(place, Run) else place}",
        labels=test["label"],
        predictions=test["prediction"],
        scores=run.scores("test"),
        table=run.attributes().loc[test.index],
        run=run,
        classes=run.classes,
        positive_class=None if run.positive is None else run.classes[run.positive],
        missing_groups=run.config["missing_groups"],
    )


def _of_table(
    source: TableSource,
    others: dict[str, list[str]],
    label: str | None,
    prediction: str | None,
    score: list[str],
    unlabelled: str | None,
    split: str | None,
) -> Sample:
    require(label or not unlabelled, "--unlabelled needs a --label.")
    wanted = others | {
        "--label": column_names(label),
        "--prediction": column_names(prediction),
        "--score": score,
    }
    opened = open_scored(source, [*chain(*wanted.values()), "split"])
    (table, _), classes = read_scored(opened, wanted, optional=["split"]), []
    path = source if isinstance(source, str | os.PathLike) else opened
    is_taken, kind = _in_split(table, split, path, judges_a_model=bool(prediction or score))
    if unlabelled:
        column = as_column(table[label][is_taken], "The label")
        if unlabelled == "none":
            classes = column.levels
        else:
            marks = [-1] if unlabelled == "blank" else [-1, position_of(unlabelled, column.levels, "label")]
            is_unlabelled = np.isin(column.codes, marks)
            warn(f"Rows without a label are left out: {is_unlabelled.sum():,}.")
            is_taken = Rows.of(is_taken).restored(~is_unlabelled, False)
    rows = Rows.of(is_taken)
    table = rows(table)
    return Sample(
        title=f"The {len(table):,} {kind} of {path}",
        labels=table[label] if label else None,
        predictions=table[prediction] if prediction else None,
        scores=table[score[0]] if len(score) == 1 else table[score] if score else None,
        table=table,
        classes=classes,
        rows=rows,
    )


def _in_split(
    table: pd.DataFrame, split: str | None, path: object, *, judges_a_model: bool
) -> tuple[NDArray[np.bool_], str]:
    """Return the rows and what to call them. The rows that a model was fitted on would flatter it."""
    names = {name: split_name(name) for name in table["split"].dropna().unique()} if "split" in table else {}
    known = sorted(set(names.values()))
    if split is None and judges_a_model and len(stages := [name for name in SPLITS if name in known]) > 1:
        split = stages[-1]
        warn(f"{path} has a split column, so its {split} rows are taken. --split all takes every row.")
    if split is None or (wanted := split_name(split)) == "all":
        return np.ones(len(table), bool), "rows"
    require(known, f"--split: {path} has no split column.")
    require(
        wanted in known, f"--split: {path} has no split {split!r}. Choose from: {listing([*known, 'all'])}."
    )
    spellings = [name for name, plain in names.items() if plain == wanted]
    return table["split"].isin(spellings).to_numpy(), f"{wanted} rows"
