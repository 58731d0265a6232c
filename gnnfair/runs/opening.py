"""Predictions from a run, a repair, a directory, a file or a data frame."""

import os
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.checked import flag
from gnnfair.errors import listing, require, warn
from gnnfair.fairness.classes import THRESHOLD, Classes, are_probabilities, labelled_rows
from gnnfair.fairness.columns import MISSING, as_column
from gnnfair.fairness.factors import MAX_UNBINNED
from gnnfair.fairness.gaps import PositiveIs
from gnnfair.fairness.inputs import (
    BinOption,
    MissingGroups,
    Rows,
    code_attributes,
    cuts_by_column,
    policy_for,
    require_choice,
    require_one_spelling,
)
from gnnfair.names import FEWEST_IDS, PERSON_IDS, SPLITS, find_name, folded, split_name
from gnnfair.runs.columns import TableSource, column_name, column_names, open_scored, read_scored
from gnnfair.runs.loading import load_run
from gnnfair.runs.predictions import DEGREE, ID, NODE_DEGREE, Predictions, codes_among
from gnnfair.runs.run import Run

if TYPE_CHECKING:
    from gnnfair.data_process.tables.table import Table
    from gnnfair.graph import Graph

_PLACE = " place in the graph"  # no column's name starts with a space
Source: TypeAlias = "Run | TableSource"


@dataclass(frozen=True, kw_only=True)
class Reading:
    """Which columns to read, and how. What is None is a run's own, or else the usual."""

    label: str | None = None
    prediction: str | None = None
    score: Sequence[str] = ()
    sens_attr: Sequence[str] = ()
    others: Mapping[str, list[str]] = field(default_factory=dict)
    """By flag, the further columns."""
    id: str | None = None
    ids_for_clusters: bool = False
    """Then ids matter only if they repeat, and go by any usual name."""
    graph: "Graph | None" = None
    """It supplies the degree, the neighbours' groups, and any column that the source lacks."""
    bin: BinOption = ()
    missing_values: Any = ()
    categorical: Sequence[str] = ()
    threshold: float | None = None
    positive_class: Hashable = None
    positive_is: PositiveIs = None
    unlabelled: Hashable = None
    missing_groups: MissingGroups | None = None
    has_classes: bool = True
    """False where the labels are left as they are, since they may be amounts."""
    decides: bool = True
    """Whether scores are turned into decisions."""

    @classmethod
    def of(cls, options: object, **more: Any) -> "Reading":
        """Take those of a command's options that say how to read."""
        given = {name: value for name, value in vars(options).items() if name in cls.__annotations__}
        given |= {name: column_name(given[name]) for name in ("label", "prediction", "id") if name in given}
        given |= {
            name: column_names(given[name]) for name in ("score", "sens_attr", "categorical") if name in given
        }
        if hasattr(options, "cluster"):
            unit = column_names(None if options.cluster == "none" else options.cluster)
            more |= {"ids_for_clusters": True, "others": more["others"] | {"--cluster": unit}}
        return cls(**given | more)

    def __post_init__(self) -> None:
        if self.positive_is is not None:
            require_choice("--positive-is", self.positive_is, ("good", "bad"))


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The rows that a model is judged on."""

    table: Predictions
    title: str
    rows: Rows
    """Where they are in the source."""


def as_run(source: Source) -> Run | None:
    """Return the run that `source` is or names, and None for a table."""
    if not isinstance(source, str | os.PathLike):
        return source if isinstance(source, Run) else None
    path = Path(source).expanduser()
    require(path.exists() or "#" in path.name, f"There is no run or file {path}.")
    return load_run(path) if path.is_dir() else None


def open_predictions(source: Source, reading: Reading) -> tuple[Predictions, pd.Series | None]:
    """Return every row, and a table's split column as it is. A row without a label gets the code -1."""
    if (run := as_run(source)) is not None:
        return _of_run(run, reading), None
    whole, frame = _read(cast("TableSource", source), reading)
    return _coded(whole, frame, reading, _is_labelled(frame, reading)), frame.get("split")


def open_held_out(source: Source, reading: Reading, split: str | None) -> HeldOut:
    """Return a run's test users, or a table's labelled rows in `split`."""
    if (run := as_run(source)) is not None:
        require(split is None, "--split is for a file. Of a run, the test users are taken.")
        whole = _of_run(run, reading)
        is_taken = whole.in_split("test")
        title = f"The {is_taken.sum():,} test users of {whole.name}"
        if leaks := run.metadata.leaks_kept:
            title += f". The model reads {listing(leaks)}, which gives the label away"
        return HeldOut(whole.judged_on(is_taken), title, Rows.of(is_taken))
    whole, frame = _read(cast("TableSource", source), reading)
    judges_a_model = bool(reading.prediction or reading.score)
    is_taken, kind = _in_split(frame, split, whole.name, judges_a_model=judges_a_model)
    if (is_labelled := _is_labelled(Rows.of(is_taken)(frame), reading)) is not None:
        warn(f"Rows without a label are left out: {(~is_labelled).sum():,}.")
        is_taken = Rows.of(is_taken).restored(is_labelled, False)
    rows = Rows.of(is_taken)
    table = _coded(
        whole.take(is_taken) if kind == "rows" else whole.judged_on(is_taken), rows(frame), reading, None
    )
    return HeldOut(table, f"The {len(table):,} {kind} of {whole.name}", rows)


def _of_run(run: Run, reading: Reading) -> Predictions:
    own = ("label", "prediction", "score", "unlabelled", "id")
    given = [flag(name) for name in own if getattr(reading, name) not in (None, [], ())]
    require(not given, f"A run has its own labels and predictions, so leave out {listing(given)}.")
    table = run.table
    if reading.positive_class is not None:
        table = table.with_positive(reading.positive_class)
    if reading.threshold is not None:
        assert table.scores is not None
        decisions = Classes(table.classes, table.positive, None, None).decide(table.scores, reading.threshold)
        table = replace(table, decisions=decisions, threshold=reading.threshold)
    table = replace(
        table,
        positive_is=reading.positive_is or table.positive_is,
        missing_groups=reading.missing_groups or table.missing_groups,
    )
    if reading.graph is not None:
        table = _joined(table, reading.graph, chain(reading.sens_attr, *reading.others.values()))
    sensitive = list(dict.fromkeys(map(table.column_named, reading.sens_attr))) or table.sensitive
    return _grouped(replace(table, sensitive=sensitive), reading, codes=run.table.sensitive)


def _read(source: TableSource, reading: Reading) -> tuple[Predictions, pd.DataFrame]:
    """Return all that is known of the rows but their classes and scores, and the columns as they are."""
    require(reading.label or reading.unlabelled is None, "--unlabelled needs a --label.")
    require(
        not reading.prediction or reading.threshold is None, "--threshold has no use beside --prediction."
    )
    require(reading.score or reading.threshold is None, "--threshold needs a --score.")
    known = {
        "--sens-attr": list(reading.sens_attr),
        **reading.others,
        "--categorical": list(reading.categorical),
    }
    wanted = known | {"--score": list(reading.score)}
    wanted |= {flag(name): column_names(getattr(reading, name)) for name in ("label", "prediction", "id")}
    if isinstance(source, pd.DataFrame) and _repeats_people(source):
        source = source.reset_index()
    opened, lacking = open_scored(source, [*chain(*wanted.values()), "split", ID]), []
    if reading.graph is not None:
        lacking = [name for name in chain(*known.values(), wanted["--label"]) if not opened.find(name)]
        wanted = {option: [name for name in names if name not in lacking] for option, names in wanted.items()}
    id_column = reading.id or _id_column(opened, reading)
    frame, ids = read_scored(
        opened,
        wanted,
        optional=["split"],
        id_column=id_column,
        only_repeated_ids=reading.ids_for_clusters and reading.graph is None,
    )
    table = Predictions(
        name=str(source if isinstance(source, str | os.PathLike) else opened),
        classes=[],
        positive=None,
        positive_is=reading.positive_is,
        is_positive_named=reading.positive_class is not None,
        attributes=frame[[name for name in dict.fromkeys(chain(*known.values())) if name not in lacking]],
        sensitive=list(reading.sens_attr),
        ids=ids,
        missing_groups=reading.missing_groups or "error",
        label=reading.label,
        prediction_column=reading.prediction,
        score_columns=tuple(reading.score),
        id_column=None if ids is None else id_column,
    )
    if reading.graph is not None:
        table = _joined(table, reading.graph, lacking)
        frame = frame.assign(**{name: table.attributes[name] for name in lacking if name in table.attributes})
        for name in (*reading.sens_attr, *column_names(reading.label)):
            require(name in frame, f"Neither {table.name} nor {reading.graph.name} has a column {name!r}.")
    types = dict(source.dtypes) if isinstance(source, pd.DataFrame) else {}
    return _grouped(table, reading, codes=[str(name) for name in types if types[name] == "category"]), frame


def _repeats_people(frame: pd.DataFrame) -> bool:
    """Whether the index holds ids that repeat."""
    name = frame.index.name
    return folded(name) in PERSON_IDS and name not in frame and not frame.index.is_unique


def _id_column(opened: "Table", reading: Reading) -> str | None:
    """Prefer a column in which people repeat, since `id` may only number the rows."""
    usual = opened.find(*PERSON_IDS) if reading.ids_for_clusters else ID
    names = list(dict.fromkeys(filter(None, map(opened.find, PERSON_IDS))))
    if reading.graph is not None or all(folded(name) == folded(usual) for name in names):
        return usual
    for cells in opened.read({name: name for name in names}):
        known = cells.drop_nulls()
        is_usable = reading.ids_for_clusters or len(known) == len(cells)  # a draw needs every row's id
        if is_usable and FEWEST_IDS <= known.n_unique() < len(known):
            if not reading.ids_for_clusters and folded(cells.name) != ID:
                warn(f"Rows repeat their {cells.name}, so it is taken as the id. --id names another column.")
            return cells.name
    return usual


def _joined(table: Predictions, graph: "Graph", names: Iterable[str]) -> Predictions:
    """Add the graph's degrees, and those of the named columns that it has and the table lacks."""
    from gnnfair.graph.neighbours import user_degrees  # both load SciPy
    from gnnfair.runs.graph_views import graph_column, places_in

    places = places_in(graph, table.ids, len(table), table.name)
    lacking = [name for name in names if find_name(name, list(table.attributes)) is None]
    columns = {
        name: one.array.take(places) for name in lacking if (one := graph_column(graph, name)) is not None
    }
    is_taken = DEGREE in map(folded, [*table.attributes, *columns])
    degree = table.degree or (NODE_DEGREE if is_taken else DEGREE)
    columns |= {degree: user_degrees(graph)[places], _PLACE: places}
    return replace(table, attributes=table.attributes.assign(**columns), degree=degree)


def _grouped(table: Predictions, reading: Reading, codes: Collection[str]) -> Predictions:
    """Make the sensitive columns categorical, with any bins and missing values. `codes` hold no quantity."""
    parts = table.columns(reading.others.get("--by", ()))
    columns = {**table.columns(table.sensitive), **parts}
    factors = table.columns(reading.others.get("--given", ()))
    cuts = cuts_by_column(reading.bin, list({**columns, **factors}))
    columns |= {name: factors[name] for name in cuts if name in factors}
    spared = {*codes, *table.columns(reading.categorical), *parts}
    columns = {name: _as_numbers(one) if name not in spared else one for name, one in columns.items()}
    coded = code_attributes(columns, reading.bin, reading.missing_values, spared) if columns else {}
    for name in (name for name in table.sensitive if name not in spared):
        require_one_spelling(coded[name], name)
    attributes = table.attributes.assign(
        **{
            str(name): pd.Categorical.from_codes(one.codes, pd.Index(one.levels), ordered=name in cuts)
            for name, one in coded.items()
        }
    )
    if reading.graph is not None:
        from gnnfair.runs.graph_views import own_group_shares, share_column  # loads SciPy

        places = attributes.pop(_PLACE).to_numpy()
        for name in table.sensitive:
            attributes[share_column(name)] = own_group_shares(reading.graph, places, attributes[name])
    policy = policy_for(table.missing_groups, reading.missing_values)
    return replace(table, attributes=attributes, missing_groups=policy)


def _as_numbers(column: pd.Series) -> pd.Series:
    """Groups are read as names, which would let a column of amounts such as 1.75 pass for many groups."""
    if (
        not isinstance(column.dtype, pd.CategoricalDtype)
        or len(names := column.cat.categories) <= MAX_UNBINNED
    ):
        return column
    numbers = pd.to_numeric(pd.Series(names, dtype=object), errors="coerce")
    if numbers.isna().any() or ((numbers % 1 == 0).all() and names.inferred_type == "string"):
        return column
    return pd.Series(np.append(numbers, np.nan)[column.cat.codes], name=column.name)


def _is_labelled(frame: pd.DataFrame, reading: Reading) -> NDArray | None:
    if reading.unlabelled is None or reading.unlabelled == "none":
        return None
    is_labelled = labelled_rows(frame[reading.label], reading.unlabelled)
    require(is_labelled.any(), "No row has a label.")
    return None if is_labelled.all() else is_labelled


def _coded(
    table: Predictions, frame: pd.DataFrame, reading: Reading, is_labelled: NDArray | None
) -> Predictions:
    """Add the classes, labels, scores and decisions that the frame's columns hold."""
    score = list(reading.score)
    if not reading.has_classes:
        return replace(table, labels=frame[reading.label].to_numpy(), scores=frame[score].to_numpy())
    known = frame if is_labelled is None else frame[is_labelled]
    y_true, y_pred = (known[one] if one else None for one in (reading.label, reading.prediction))
    named = as_column(y_true, "The label").levels if reading.unlabelled == "none" else ()
    coded = Classes.of(y_true, y_pred, reading.positive_class, named)
    labels, decisions, scores, threshold = coded.labels, coded.predictions, None, None
    if is_labelled is not None:
        assert labels is not None
        labels = Rows.of(is_labelled).restored(labels, MISSING)
        decisions = codes_among(frame[reading.prediction], coded.names) if reading.prediction else None
    if score:
        scores = coded.scores(frame[score[0]] if len(score) == 1 else frame[score])
        if decisions is None and reading.decides:
            decisions = coded.decide(scores, reading.threshold)
            if len(coded.names) == 2:
                usual = THRESHOLD if are_probabilities(scores) else 0.0  # for the difference of two logits
                threshold = usual if reading.threshold is None else reading.threshold
        scores = coded.compared_scores(scores) if len(coded.names) == 2 else scores
    return replace(
        table,
        classes=coded.names,
        positive=coded.positive,
        labels=labels,
        decisions=decisions,
        scores=scores,
        threshold=threshold,
    )


def _in_split(
    frame: pd.DataFrame, split: str | None, path: str, *, judges_a_model: bool
) -> tuple[NDArray[np.bool_], str]:
    """Return the rows and what to call them. The rows that a model was fitted on would flatter it."""
    names = {name: split_name(name) for name in frame["split"].dropna().unique()} if "split" in frame else {}
    known = sorted(set(names.values()))
    if split is None and judges_a_model and len(stages := [name for name in SPLITS if name in known]) > 1:
        split = stages[-1]
        warn(f"{path} has a split column, so its {split} rows are taken. --split all takes every row.")
    if split is None or (wanted := split_name(split)) == "all":
        return np.ones(len(frame), bool), "rows"
    require(known, f"--split: {path} has no split column.")
    require(
        wanted in known, f"--split: {path} has no split {split!r}. Choose from: {listing([*known, 'all'])}."
    )
    spellings = [name for name, plain in names.items() if plain == wanted]
    return frame["split"].isin(spellings).to_numpy(), f"{wanted} rows"
