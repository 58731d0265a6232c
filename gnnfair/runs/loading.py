"""Opening a stored run, without torch or the data."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gnnfair.errors import InputError, require, warn
from gnnfair.names import SPLITS
from gnnfair.runs.csv_files import read_written
from gnnfair.runs.metadata import REPAIR, Metadata, read_metadata
from gnnfair.runs.predictions import (
    DEGREE,
    ID,
    NODE_DEGREE,
    ORIGINAL,
    Predictions,
    class_columns,
    codes_among,
)
from gnnfair.runs.run import HISTORY, METRICS, PREDICTIONS, Run
from gnnfair.runs.users import USERS, read_users

_WRITING_SECONDS, _FEWEST_TO_TELL = 10, 5


def load_run(directory: str | os.PathLike[str]) -> Run:
    """Open a run or a repair that was written earlier. It needs neither torch nor the data.

    Parameters
    ----------
    directory
        What `train` or `postprocess` wrote to `out`.

    Returns
    -------
    Run
        It goes wherever the one in memory does. A post-processed run is a `Repair`, with its `rule`.

    Examples
    --------
    >>> import tempfile, gnnfair
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     trained = gnnfair.train("synthetic", model="dt", out=f"{folder}/run")
    ...     run = gnnfair.load_run(f"{folder}/run")
    >>> run.metrics == trained.metrics, list(run.audits)
    (True, ['bin_age'])
    """
    folder = Path(directory).expanduser()
    config, metadata = read_metadata(folder)
    try:
        metrics = json.loads((folder / METRICS).read_bytes())
        table = read_predictions(folder, config, metadata, metrics)
        history = read_written(folder / HISTORY) if (folder / HISTORY).is_file() else None
        parts = {"config": config, "metadata": metadata, "metrics": metrics, "history": history}
        if metadata.repaired_from is not None:
            from gnnfair.runs.repairs import Repair  # post-processing takes long to import

            return Repair.read(folder, table, **parts)
        return Run(table=table, directory=folder.resolve(), **parts)
    except (json.JSONDecodeError, UnicodeError, KeyError, TypeError) as error:
        raise InputError(f"{METRICS} or {PREDICTIONS} in {folder} is damaged: {error!r}.") from error


def read_predictions(
    folder: Path,
    config: dict[str, Any],
    metadata: Metadata,
    metrics: dict[str, Any],
    *,
    with_users: bool = True,
) -> Predictions:
    classes, sensitive = metadata.classes, list(metrics["groups"])
    users = read_users(folder) if with_users else None
    has_ids = users is not None and metadata.format > 1
    has_numbers_as_ids = has_ids and users is not None and users[ID].dtype.kind in "iuf"
    # CSV has no types, so classes and groups take theirs from the run's JSON files.
    known = dict.fromkeys(("label", "prediction", ORIGINAL), classes) | {
        name: [row["group"] for row in (*rows, *metrics.get("absent_groups", {}).get(name, ()))]
        for name, rows in metrics["groups"].items()
    }
    rows = read_written(folder / PREDICTIONS, as_text=[*known, *[ID] * (not has_numbers_as_ids)])
    for name in known.keys() & set(rows):
        rows[name] = _typed(rows[name], known[name])
    splits = codes_among(rows["split"], list(SPLITS))
    require(
        np.count_nonzero(splits == SPLITS.index("test")) == metrics["test"]["size"]
        and all(len(one) == metadata.data.users for one in (rows, users) if one is not None),
        f"{PREDICTIONS} or {USERS} in {folder} has lost or gained rows since the run wrote it.",
    )
    ids, weight = rows.get(ID), config.get(REPAIR, {}).get("weight")
    if users is None:
        users = rows[rows.columns.intersection([weight]).difference(sensitive)]
    else:
        users = _joined(users, rows[ID], folder) if has_ids else _in_written_order(users, rows, folder)
    score_columns, chances = (class_columns(name, classes) for name in ("score", "probability"))
    is_repair = metadata.repaired_from is not None
    return Predictions(
        name=str(folder),
        classes=classes,
        positive=metadata.positive,
        positive_is=config.get("positive_is"),
        is_positive_named=config.get("positive_class") is not None,
        attributes=pd.concat([rows[sensitive], users], axis=1),
        sensitive=sensitive,
        ids=ids if ids is None or has_ids else _as_written(ids),
        splits=splits,
        folds=rows["fold"].fillna(0).to_numpy(int) if metadata.folds else None,
        labels=codes_among(rows["label"], classes),
        decisions=codes_among(rows["prediction"], classes),
        scores=rows[score_columns].to_numpy(),
        threshold=config.get("threshold") if len(classes) == 2 and not is_repair else None,
        missing_groups="drop" if config.get("missing_values") else config["missing_groups"],
        min_group_size=config.get("min_group_size") or 1,
        label=metrics["label"],
        score_columns=tuple(score_columns),
        id_column=None if ids is None else ID,
        weight=weight if weight in (*users, *sensitive) else None,
        degree=next(
            (one for one in users.columns[-1:] if config["model"] and one in (DEGREE, NODE_DEGREE)), None
        ),
        chances=rows[chances].to_numpy() if is_repair else None,
        original_decisions=codes_among(rows[ORIGINAL], classes) if is_repair else None,
    )


def _typed(cells: pd.Series, values: list[Any]) -> pd.Series:
    spelled = {str(float(value)): value for value in values if isinstance(value, int)}
    spelled |= {str(value): value for value in values}
    if values and not any(isinstance(value, str) for value in values):  # a group may be in no figure
        strays = pd.Series(cells.cat.categories.difference(list(spelled)))
        spelled |= pd.to_numeric(strays, errors="coerce").set_axis(strays).dropna().to_dict()
    return cells.map(lambda cell: spelled.get(cell, cell), na_action="ignore")


def _joined(users: pd.DataFrame, ids: pd.Series, folder: Path) -> pd.DataFrame:
    """Either file may have been sorted since it was written."""
    if not users[ID].equals(ids):
        places = pd.Index(users[ID]).get_indexer(ids) if users[ID].is_unique and ids.is_unique else [-1]
        require(min(places) >= 0, f"{PREDICTIONS} and {USERS} in {folder} no longer have the same ids.")
        users = users.iloc[places].reset_index(drop=True)
    return users.drop(columns=ID)


def _in_written_order(users: pd.DataFrame, rows: pd.DataFrame, folder: Path) -> pd.DataFrame:
    """Format 1 has no ids in users.csv, which is of no use once predictions.csv has been sorted."""
    scores = rows[next(name for name in rows if name.startswith("score"))]
    by_score = scores.nunique() > 2 and (scores.is_monotonic_increasing or scores.is_monotonic_decreasing)
    in_blocks = {name for name in rows if name != ID and _is_in_blocks(rows[name])}
    # The data itself may come in the order of its label or a group, so that counts only after an edit.
    is_edited = (folder / PREDICTIONS).stat().st_mtime > (folder / USERS).stat().st_mtime + _WRITING_SECONDS
    by_column = "split" in in_blocks or in_blocks == {"prediction"}
    if DEGREE in users and (by_score or by_column or (in_blocks and is_edited)):
        warn(f"{folder / PREDICTIONS} has been sorted, and this run's {USERS} has no ids, so it is not used.")
        return users.iloc[:, :0]
    return users


def _is_in_blocks(column: pd.Series) -> bool:
    """Whether equal values lie together, and are too many to do so by chance."""
    codes = pd.factorize(column, use_na_sentinel=False)[0]
    sizes = np.bincount(codes)
    is_repeated = 2 * len(sizes) <= len(codes) and len(codes) - sizes.max() >= _FEWEST_TO_TELL
    return bool(is_repeated and np.count_nonzero(np.diff(codes)) == len(sizes) - 1)


def _as_written(ids: pd.Series) -> pd.Series:
    """Ids are numbers only if they would be written the same way."""
    try:
        numbers = ids.astype(np.int64)
    except (ValueError, OverflowError, TypeError):
        return ids
    return numbers if list(map(str, numbers.tolist())) == ids.tolist() else ids
