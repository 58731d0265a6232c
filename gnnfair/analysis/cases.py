"""The people to post-process, from a run or a table, and which of them fit the rule and which judge it."""

import os
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.analysis.scored import ID, TableSource, open_scored, read_scored
from gnnfair.errors import listing, require, warn
from gnnfair.fairness.classes import Classes
from gnnfair.fairness.columns import MISSING, as_column, position_of
from gnnfair.fairness.estimates import Floats
from gnnfair.fairness.postprocessing.draws import checked_ids, numbers_of
from gnnfair.fairness.postprocessing.rows import class_scores
from gnnfair.names import SPLITS, places_among, split_name
from gnnfair.runs.record import Run, read_run, read_written
from gnnfair.runs.repairs import REPAIR
from gnnfair.runs.stored import RunTables
from gnnfair.runs.table_files import read_written_ids

TRAIN, VAL, TEST = range(3)
TEST_SHARE = 0.3


@dataclass(frozen=True, eq=False)
class Cases:
    title: str
    classes: list[Any]
    """Of two, the negative comes first."""
    labels: NDArray
    """Codes, -1 for none, as `splits` are."""
    splits: NDArray
    decisions: NDArray
    """The model's own."""
    scores: Floats
    ids: pd.Series | None
    attributes: pd.DataFrame
    """What is known of each person, the sensitive columns included."""
    sensitive: list[str]
    """The columns whose intersections are the rule's groups."""
    audited: list[str]
    weight: str | None
    label: str
    score_columns: tuple[str, ...]
    id_column: str | None
    config: dict[str, Any]
    data: dict[str, Any]
    history: pd.DataFrame | None = None
    rows_without_split: int = 0
    """Of those with a label."""


def of_run(source: Run | Path, sensitive: list[str], weight: str | None) -> Cases:
    if isinstance(source, Run):
        title, facts, ids, history = "the run", source.facts, source.predictions[ID], source.history
    else:
        title, facts = str(source), read_run(source)[1]
        require(
            REPAIR not in facts,
            f"{source} is post-processed already. Give the run or file that it came from.",
        )
        ids = read_written_ids(source / "predictions.csv")
        history = read_written(source / "history.csv")
    run = RunTables.of(source)
    table, classes = run.predictions, run.classes[:: -1 if run.positive == 0 else 1]
    score_columns = ("score",) if len(classes) == 2 else tuple(f"score_{name}" for name in classes)
    sensitive = list(dict.fromkeys(map(run.column_named, sensitive or run.sensitive)))
    require(sensitive, "This run has no sensitive column. Name one with --sens-attr.")
    return Cases(
        title=title,
        classes=classes,
        labels=_codes(table["label"], classes),
        splits=_codes(table["split"], list(SPLITS)),
        decisions=_codes(table["prediction"], classes),
        scores=class_scores(table[list(score_columns)], classes),
        ids=ids,
        attributes=run.attributes(),
        sensitive=sensitive,
        audited=list(dict.fromkeys([*sensitive, *run.sensitive])),
        weight=weight and run.column_named(weight),
        label=run.label,
        score_columns=score_columns,
        id_column=ID,
        config=run.config,
        data=facts["data"],
        history=history,
    )


def of_table(
    source: TableSource,
    sensitive: list[str],
    weight: str | None,
    *,
    label: str | None,
    score: list[str],
    prediction: str | None,
    threshold: float | None,
    positive_class: Hashable,
    unlabelled: str | None,
    id: str | None,
    test_share: float | None,
    seed: int,
) -> Cases:
    require(label and score and sensitive, "Post-processing a table needs --label, --score and --sens-attr.")
    require(prediction is None or threshold is None, "--threshold has no use beside --prediction.")
    require(label not in (*score, *sensitive), f"The label {label} cannot also be the score or a group.")
    assert label is not None
    single = {"--label": label, "--prediction": prediction, "--weight": weight, "--id": id}
    wanted = {flag: [name] for flag, name in single.items() if name} | {
        "--score": score,
        "--sens-attr": sensitive,
    }
    opened = open_scored(source, [*chain(*wanted.values()), "split", ID])
    table, ids = read_scored(opened, wanted, optional=["split"], id_column=id or ID)
    title = str(source) if isinstance(source, str | os.PathLike) else str(opened)

    is_labelled = _is_labelled(table[label], unlabelled)
    known = table if is_labelled.all() else table[is_labelled]
    named = as_column(known[label], "The label").levels if unlabelled == "none" else ()
    coded = Classes.of(known[label], known[prediction] if prediction else None, positive_class, named)
    is_binary = len(coded.names) == 2
    require(
        is_binary or positive_class is None, f"--positive-class is for two classes, not {len(coded.names)}."
    )
    classes = coded.names[:: -1 if coded.positive == 0 else 1]
    scores = class_scores(table[score], classes)
    decided = (
        table[prediction]
        if prediction
        else pd.Categorical.from_codes(coded.decide(scores, threshold), coded.names)
    )
    decisions = _codes(decided, classes)
    splits = _given_splits(table["split"], title) if "split" in table and test_share is None else None
    if splits is None:
        splits = _drawn_splits(ids, len(table), TEST_SHARE if test_share is None else test_share, seed)
        if "split" in table:
            warn("With --test-share the split column is ignored, and every row is used.")
    if unsplit := int((is_labelled & (splits == MISSING)).sum()):
        warn(f"Rows with a blank split get a decision, and count in no figure: {unsplit:,}.")
    options = {"label": label, "score": score, "prediction": prediction, "threshold": threshold}
    return Cases(
        title=title,
        classes=classes,
        labels=np.where(is_labelled, _codes(table[label], classes), MISSING),
        splits=np.where(is_labelled, splits, MISSING),
        decisions=decisions,
        scores=scores,
        ids=ids,
        attributes=table[list(dict.fromkeys([*sensitive, *([weight] if weight else [])]))],
        sensitive=sensitive,
        audited=sensitive,
        weight=weight,
        label=label,
        score_columns=tuple(score),
        id_column=None if ids is None else id or ID,
        config={"model": None, "missing_groups": "error", "unlabelled": unlabelled, "test_share": test_share}
        | options,
        data={"name": title, "users": len(table)},
        rows_without_split=unsplit,
    )


def _codes(values: Any, names: list[Any]) -> NDArray:
    column = as_column(values, "The class")
    return column.renumbered(
        [names.index(one) if one in names else MISSING for one in column.levels], names
    ).codes


def _is_labelled(labels: pd.Series, unlabelled: str | None) -> NDArray:
    if unlabelled in (None, "none"):
        return np.ones(len(labels), bool)
    column = as_column(labels, "The label")
    mark = MISSING if unlabelled == "blank" else position_of(unlabelled, column.levels, "label")
    is_labelled = (column.codes != MISSING) & (column.codes != mark)
    require(is_labelled.any(), "No row has a label.")
    warn(f"Rows without a label get a decision, and count in no figure: {(~is_labelled).sum():,}.")
    return is_labelled


def _given_splits(values: pd.Series, title: str) -> NDArray:
    column = as_column(values, "The split")
    codes = places_among(map(split_name, column.levels), SPLITS)
    require(
        MISSING not in codes and TEST in codes and {TRAIN, VAL} & set(codes),
        f"The split column of {title} holds {listing(column.levels, 5) or 'nothing'}. It needs test, and "
        "val or train, and nothing else. To ignore it and split at random, give --test-share.",
    )
    return column.renumbered(codes, list(SPLITS)).codes


def _drawn_splits(ids: pd.Series | None, n_rows: int, share: float, seed: int) -> NDArray:
    """All the rows of one id fall on one side."""
    require(
        isinstance(share, float | int) and 0 < share < 1,
        f"--test-share must be above 0 and below 1, not {share}.",
    )
    if ids is None:
        numbers = np.random.default_rng(seed).random(n_rows)
    else:
        numbers = numbers_of(checked_ids(ids), seed=seed, purpose="held out")
    return np.where(numbers < share, np.int8(TEST), np.int8(VAL))
