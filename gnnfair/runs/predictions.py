"""A model's predictions with what is known of each row: the one table that every analysis takes."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair import fairness
from gnnfair.errors import InputError, listing, require
from gnnfair.fairness import Audit
from gnnfair.fairness.columns import MISSING, as_column, position_of
from gnnfair.fairness.gaps import PositiveIs
from gnnfair.fairness.inputs import MissingGroups
from gnnfair.fairness.performance import performance
from gnnfair.names import SPLITS, find_name, folded

ID, ORIGINAL = "id", "original_prediction"
DEGREE, NODE_DEGREE = "degree", "node_degree"  # the second where the users have a column of the first name
_BY_ROW = (
    "ids",
    "splits",
    "folds",
    "labels",
    "decisions",
    "scores",
    "attributes",
    "chances",
    "original_decisions",
)


@dataclass(frozen=True, kw_only=True, eq=False)
class Predictions:
    """Labels, decisions and splits are codes into `classes` and `SPLITS`, and -1 where a row has none."""

    name: str = "the run"
    classes: list[Any]
    """Sorted. Empty where the labels are amounts, which only a scan takes."""
    positive: int | None
    """The positive class's code; None where each of several is set against the rest."""
    positive_is: PositiveIs = None
    attributes: pd.DataFrame
    """What else is known of each row, the sensitive columns included."""
    sensitive: list[str]
    ids: pd.Series | None = None
    splits: NDArray | None = None
    folds: NDArray | None = None
    """In a run with folds, the one that tests each row, from 1, or 0."""
    labels: NDArray | None = None
    decisions: NDArray | None = None
    scores: NDArray | None = None
    """[row, class] or, as always for two classes, [row, 1] for the positive one."""
    threshold: float | None = None
    """The score from which a decision is positive, if the decisions were made that way."""
    missing_groups: MissingGroups = "error"
    min_group_size: int = 1
    absent_groups: dict[str, dict[Hashable, int]] = field(default_factory=dict)
    """By attribute, the groups that only the source's other rows have, each with its number of rows."""

    label: str | None = None
    """This and the next three name the source's columns."""
    prediction_column: str | None = None
    score_columns: tuple[str, ...] = ()
    id_column: str | None = None
    degree: str | None = None
    """The attribute that holds the graph's degrees."""
    weight: str | None = None
    """The attribute that holds sampling weights."""
    is_positive_named: bool = False
    """Whether the user chose the positive class."""

    chances: NDArray | None = None
    """Of a post-processed table: the rule's probabilities, shaped as the scores are."""
    original_decisions: NDArray | None = None

    def __post_init__(self) -> None:
        if len(self.classes) == 2 and self.scores is not None and self.scores.shape[1] == 2:
            object.__setattr__(self, "scores", self.scores[:, [self.positive or 0]])
        if self.ids is not None:
            object.__setattr__(self, "ids", pd.Series(self.ids.array, copy=False))
        if not self.attributes.index.equals(pd.RangeIndex(len(self.attributes))):
            object.__setattr__(self, "attributes", self.attributes.reset_index(drop=True))

    def __len__(self) -> int:
        return len(self.attributes)

    @property
    def positive_class(self) -> Hashable:
        return None if self.positive is None else self.classes[self.positive]

    @property
    def y_true(self) -> Any:
        """This and the next two are as `gnnfair.fairness` takes them."""
        return self.named(self.labels) if self.classes else self.labels

    @property
    def y_pred(self) -> Any:
        return self.named(self.decisions)

    @property
    def y_score(self) -> NDArray | None:
        return self.scores[:, 0] if self.scores is not None and self.scores.shape[1] == 1 else self.scores

    @property
    def sample_weight(self) -> NDArray | None:
        """A row that a repair neither fitted nor judged may have no weight."""
        return None if self.weight is None else self.attributes[self.weight].to_numpy(float, na_value=0)

    @property
    def coding(self) -> dict[str, Any]:
        """The classes and the policy on groups, as the keywords of `fairness.audit`."""
        return {
            "classes": self.classes,
            "positive_class": self.positive_class,
            "positive_is": self.positive_is,
            "missing_groups": self.missing_groups,
            "min_group_size": self.min_group_size,
        }

    @property
    def description(self) -> str:
        """Say what was taken as the label, the score and the decision."""
        scores = "the scores are" if len(self.score_columns) > 1 else "the score is"
        parts = [
            f"the label is {self.label}" * bool(self.label),
            f"the prediction is {self.prediction_column}" * bool(self.prediction_column),
            f"{scores} {listing(self.score_columns, 4)}" * bool(self.score_columns),
            "" if self.threshold is None else f"the threshold is {self.threshold:g}",
            f"the weight is {self.weight}" * bool(self.weight),
        ]
        *first, last = list(filter(None, parts)) or [""]
        words = f"{', '.join(first)}{',' * (len(first) > 1)} and {last}" if first else last
        return f"{words[:1].upper()}{words[1:]}." * bool(words)

    def named(self, codes: NDArray | None) -> Any:
        """Return the classes that these codes stand for, as a categorical."""
        return None if codes is None else _categorical(codes, self.classes)

    def take(self, rows: NDArray) -> Self:
        """Return the rows that this mask picks."""
        if rows.all():
            return self
        places = np.flatnonzero(rows)  # several times quicker than a mask on each column
        parts = {name: part for name in _BY_ROW if (part := getattr(self, name)) is not None}
        return replace(self, **{name: part.take(places, axis=0) for name, part in parts.items()})

    def in_split(self, name: str) -> NDArray[np.bool_]:
        return np.zeros(len(self), bool) if self.splits is None else self.splits == SPLITS.index(name)

    def split(self, name: str) -> Self:
        return self.take(self.in_split(name))

    def with_positive(self, positive_class: Hashable) -> Self:
        """Make another class the positive one. Of two, the scores and the direction turn round."""
        positive = position_of(positive_class, self.classes, "class")
        changed = replace(self, positive=positive, is_positive_named=True)
        if positive == self.positive or len(self.classes) > 2:
            return changed
        return replace(
            changed,
            scores=None if self.scores is None else 1 - self.scores,
            positive_is=self.positive_is and ("bad" if self.positive_is == "good" else "good"),
            threshold=None,
        )

    def column_named(self, wanted: str) -> str:
        """Find an attribute by its name in any letter case."""
        if (found := find_name(wanted, list(self.attributes))) is not None:
            return found
        lacks_degree = folded(wanted) == DEGREE and self.degree is None
        raise InputError(
            f"There is no column {wanted!r} in {self.name}. Choose from: {listing(self.attributes, 40)}."
            + " Give the graph with --graph to use the degree." * lacks_degree
        )

    def columns(self, names: Collection[str], categorical: Collection[str] = ()) -> pd.DataFrame:
        """Return these attributes. Numbers in the `categorical` ones are codes, and never put in bins."""
        wanted, coded = (list(dict.fromkeys(map(self.column_named, part))) for part in (names, categorical))
        return self.attributes[wanted].astype({name: "category" for name in coded if name in wanted})

    @cached_property
    def people(self) -> NDArray | None:
        """Each row's person if any id repeats, and else None. A row without an id is a person of its own."""
        return None if self.ids is None else _repeated(self.ids)

    def clusters(self, column: str | int | None) -> NDArray | None:
        """Number each row's unit in this column, as `people` does for the ids. With "none" there are none."""
        if column is None:
            return self.people
        return None if column == "none" else _repeated(self.attributes[self.column_named(str(column))])

    def audits(self, n_audits: int | None = None) -> dict[str, Audit]:
        """Audit these rows by each sensitive attribute. Those audits, or `n_audits`, share one correction."""
        return {
            name: fairness.audit(
                self.y_true,
                self.y_pred,
                y_score=self.y_score,
                sensitive=self.attributes[name].astype("category"),
                groups=list(self.absent_groups.get(name, ())),
                cluster=self.people,
                sample_weight=self.sample_weight,
                n_audits=n_audits or len(self.sensitive),
                **self.coding,
            )
            for name in self.sensitive
        }

    def performance(self) -> dict[str, Any]:
        """Return the accuracy, AUC and so on of the rows that have a decision."""
        rows = self.take(np.asarray(self.decisions) != MISSING)
        assert rows.labels is not None and rows.decisions is not None and rows.scores is not None  # noqa: PT018
        scores = rows.scores
        if len(self.classes) == 2:
            scores = np.hstack([1 - scores, scores][:: 1 if self.positive else -1])
        return performance(rows.labels, rows.decisions, scores, rows.sample_weight)

    def judged_on(self, rows: NDArray) -> Self:
        """Return the rows that this mask picks, with a note of the groups that only the others have."""
        absent = {name: self._absent(name, rows) for name in self.sensitive}
        return replace(self.take(rows), absent_groups=absent)

    def _absent(self, attribute: str, rows: NDArray) -> dict[Hashable, int]:
        column = as_column(self.attributes[attribute], attribute)
        is_known = (column.codes != MISSING) & (self.labels is None or self.labels != MISSING)
        everyone, present = (
            np.bincount(column.codes[some], minlength=len(column.levels))
            for some in (is_known, is_known & rows)
        )
        return {
            column.levels[code]: int(everyone[code]) for code in np.flatnonzero((present == 0) * everyone)
        }

    def to_frame(self) -> pd.DataFrame:
        """Return the table as predictions.csv has it."""
        columns: dict[str, Any] = {}
        # A rule's decisions are categorical, here as in what `apply` returns.
        values = decoded if self.chances is None else _categorical
        if self.splits is not None:
            columns["split"] = values(self.splits, list(SPLITS))
        if self.folds is not None:
            columns["fold"] = decoded(self.folds - 1, list(range(1, self.folds.max() + 1)))
        for name, codes in (("label", self.labels), ("prediction", self.decisions)):
            if codes is not None:
                columns[name] = values(codes, self.classes)
        for name, numbers in (("probability", self.chances), ("score", self.scores)):
            if numbers is not None:
                columns |= dict(zip(class_columns(name, self.classes), numbers.T, strict=True))
        if self.original_decisions is not None:
            columns[ORIGINAL] = values(self.original_decisions, self.classes)
        columns = leading_ids(self.ids, self.id_column, columns)
        require_free_names(self.sensitive, columns)
        for name in self.sensitive:
            groups = as_column(self.attributes[name], name)
            columns[name] = values(groups.codes, groups.levels)
        return pd.DataFrame(columns, copy=False)


def class_columns(name: str, classes: list[Any]) -> list[str]:
    """Name the columns of scores or probabilities: one for two classes, and else one for each."""
    return [name] if len(classes) == 2 else [f"{name}_{one}" for one in classes]


def leading_ids(ids: pd.Series | None, name: str | None, columns: dict[str, Any]) -> dict[str, Any]:
    """Put the ids before the columns: as `id`, and under their own name, which a rule looks for."""
    own = ID if name is None or folded(name) == ID else name
    require(
        ids is None or own not in columns,
        f"Rename the id column {own}: the output uses that name for another.",
    )
    return columns if ids is None else {ID: ids, own: ids} | columns


def require_free_names(sensitive: Collection[str], ours: Collection[str]) -> None:
    clashes = [name for name in sensitive if name in ours]
    require(not clashes, f"Rename the sensitive column {listing(clashes)}: the output uses that name itself.")


def codes_among(values: Any, names: list[Any]) -> NDArray:
    """Return each value's place among the names, or -1."""
    column = as_column(values, "The class")
    places = [names.index(one) if one in names else MISSING for one in column.levels]
    return column.renumbered(places, names).codes


def _repeated(units: pd.Series) -> NDArray | None:
    if units.is_unique:
        return None
    codes, distinct = pd.factorize(units)
    is_blank = codes == MISSING
    codes[is_blank] = len(distinct) + np.arange(is_blank.sum())
    return None if codes.max() + 1 == len(codes) else codes


def decoded(codes: NDArray, names: list[Any]) -> Any:
    """Return the values that the codes stand for, missing where a code is -1."""
    if (codes < 0).any():
        return pd.array(names).take(codes, allow_fill=True)
    return pd.Index(names).take(codes).array


def _categorical(codes: NDArray, names: list[Any]) -> Any:
    return pd.Categorical.from_codes(codes, pd.Index(names), validate=False)
