"""Labels, predictions and scores on one list of classes."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.errors import InputError, listing, require, warn
from gnnfair.fairness.columns import MISSING, Column, as_column, as_series, columns_of, plain, position_of
from gnnfair.fairness.inputs import MAX_LEVELS, as_numbers, in_rows, require_few
from gnnfair.fairness.spellings import Spellings, evident_positive, score_order, spelled_alike

THRESHOLD = 0.5
_SAMPLE = 5 * MAX_LEVELS
_MAX_EVIDENT_CLASSES = 20
"""Numbers with more values than this may be amounts."""
_DECILES = 10
_NO_LABEL = ("na", "n/a", "#n/a", "nan", "null", "?", "-", "unknown")


@dataclass(frozen=True, eq=False)
class Classes:
    names: list[Any]
    positive: int | None
    """None where there are more than two and none is named."""
    labels: NDArray | None
    predictions: NDArray | None

    @classmethod
    def of(
        cls, y_true: Any, y_pred: Any, positive_class: Hashable = None, extra: Sequence[Hashable] = ()
    ) -> "Classes":
        """Of two classes the later is positive, unless another is named."""
        extra = [plain(name) for name in extra]
        labels = None if y_true is None else _class_column(y_true, "The label")
        known = [*extra, *(labels.levels if labels else ())]
        predictions = None if y_pred is None else _class_column(y_pred, "The prediction", known)
        found = dict.fromkeys([*known, *(predictions.levels if predictions else ())])
        ranking = _ranking(y_true) or _ranking(y_pred)
        if len(found) < 2 and len(ranking) == 2:
            found |= dict.fromkeys(ranking)
        if len(found) < 2:
            found |= dict.fromkeys(_other_class(list(found), positive_class))
        require(
            len({isinstance(name, str) for name in found}) == 1,
            f"The classes mix text and numbers: {listing(sorted(map(repr, found)))}.",
        )
        _require_one_spelling(list(found), extra)
        if predictions:
            _refuse_amounts(predictions, "The prediction", known, are_listed=bool(extra))
        elif labels and not extra and _are_totals(labels):
            _refuse_amounts(labels, "The label", [], are_listed=False)
        if labels and not extra:
            _require_one_coding(labels.levels, predictions.levels if predictions else [])
        if labels and predictions:
            _require_no_offset(sorted(set(known)), predictions.levels)
        names = sorted(found)
        if positive_class is None:
            positive = _later(names, ranking) if len(names) == 2 else None
        else:
            positive = position_of(positive_class, names, "class")
        code = {name: index for index, name in enumerate(names)}
        true, predicted = (
            column and column.renumbered([code[name] for name in column.levels], names).codes
            for column in (labels, predictions)
        )
        return cls(names, positive, true, predicted)  # type: ignore[arg-type]

    @property
    def positive_class(self) -> Hashable:
        return None if self.positive is None else self.names[self.positive]

    @property
    def compared(self) -> list[int]:
        """The classes that are set against the rest."""
        return list(range(len(self.names))) if self.positive is None else [self.positive]

    def scores(self, y_score: Any) -> NDArray:
        """Return [row, class] for every class, or [row, 1] if only the positive class has a score."""
        columns = columns_of(y_score, "y_score")
        values, headers = list(columns.values()), [str(name) for name in columns]
        # pandas numbers the columns of a frame that was made without names.
        is_named = isinstance(y_score, Mapping) or (
            (hasattr(y_score, "columns") or hasattr(y_score, "name"))
            and list(columns) != [*range(len(values))]
        )
        if len(columns) == 1:
            require(
                self.positive is not None,
                f"There are {len(self.names)} classes and one score. Give a score for each class, "
                "or name the class that it belongs to with --positive-class (positive_class).",
            )
            owner = Spellings(self.names).ending(headers[0]) if is_named else None
            if owner is not None and owner != self.positive:
                raise InputError(
                    f"By its name, {headers[0]} is the score of class {self.names[owner]}, and the positive "
                    f"class is {self.positive_class}. Give that class's score, or --positive-class "
                    f"{self.names[owner]} (positive_class). If the name misleads, rename the column."
                )
            return as_numbers(values[0], "The score")[:, None]
        require(
            len(columns) == len(self.names),
            f"There are {len(columns)} columns of scores for the classes {listing(self.names)}.",
        )
        order = score_order(headers, self.names) if is_named else range(len(values))
        return np.column_stack([as_numbers(values[place], "The score") for place in order])

    def compared_scores(self, scores: NDArray) -> NDArray:
        if self._are_logits(scores):
            return scores[:, self.compared] - scores[:, [1 - self.compared[0]]]
        return scores if scores.shape[1] == len(self.compared) else scores[:, self.compared]

    def _are_logits(self, scores: NDArray) -> bool:
        """Of two logits only the difference has a meaning."""
        return scores.shape[1] == len(self.names) == 2 and not are_probabilities(scores)

    def decide(self, scores: NDArray, threshold: float | None) -> NDArray:
        """Of two classes, a score at the threshold or above is positive. Of more, the highest wins."""
        if len(self.names) > 2:
            require(
                threshold is None and scores.shape[1] > 1,
                f"A threshold needs two classes, and there are {len(self.names)}: {listing(self.names)}. "
                "Give the predictions, or a score for each class.",
            )
            return scores.argmax(axis=1)
        score = self.compared_scores(scores)[:, 0]
        if threshold is None and self._are_logits(scores):
            threshold = 0.0
        elif threshold is None:
            require(
                are_probabilities(score),
                f"The scores run from {score.min():g} to {score.max():g}, so they are no probabilities. "
                "Give a --threshold (threshold).",
            )
            threshold = THRESHOLD
        require(
            isinstance(threshold, Real) and np.isfinite(threshold),
            f"The threshold must be a finite number, not {threshold!r}.",
        )
        require(
            0 <= threshold <= 1 or not are_probabilities(score),
            f"The scores all lie from 0 to 1, so a threshold of {threshold} gives everyone one answer. "
            "Give it as a share, such as 0.5, and not in percent.",
        )
        return ((score >= threshold) == self.positive).view(np.int8)


def code_labels(
    values: Any, *, unlabelled: Hashable = None, positive_class: Hashable = None, what: str = "The label"
) -> Classes:
    """Code a column of labels in which some rows may have none. Those get the code -1.

    `unlabelled` is as in `labelled_rows`.

    >>> coded = code_labels(["no", "Yes", None, "?"], unlabelled="?")
    >>> coded.names, coded.positive_class, coded.labels.tolist()
    (['Yes', 'no'], 'Yes', [1, 0, -1, -1])
    """
    series = as_series(values, what)
    is_labelled = labelled_rows(series, unlabelled, what=what)
    known = series if is_labelled.all() else series[is_labelled]
    levels = _class_column(known, what).levels
    require(len(levels) > 1, f"{what} needs two classes or more, and has {len(levels)}.")
    require(len({isinstance(name, str) for name in levels}) == 1, f"{what} mixes text and numbers.")
    if unlabelled is None and -1 in levels and len(levels) > 2:
        warn(f"{what} has the value -1, which counts as a class. If it marks no label, give --unlabelled=-1.")
    coded = Classes.of(known, None, positive_class, levels if unlabelled == "none" else ())
    labels = np.full(len(series), MISSING, np.intp)
    labels[is_labelled] = np.asarray(coded.labels)
    return replace(coded, labels=labels)


def labelled_rows(values: Any, unlabelled: Hashable, *, what: str = "The label") -> NDArray[np.bool_]:
    """Return which rows have a label. A blank is none, and nor is the value `unlabelled`, as text or number.

    By default that value is -1, if 0 and 1 are labels too. With "blank" or "none" there is no such value.
    """
    column = as_column(values, what)
    mark = unlabelled_mark(column.levels) if unlabelled is None else unlabelled
    is_labelled = column.codes != MISSING
    if mark not in (None, "blank", "none"):
        code = position_of(plain(mark), column.levels, "label")
        is_marked = column.codes == code
        is_labelled &= ~is_marked
        warn(f"{what} is {column.levels[code]} in {is_marked.sum():,} rows, which count as unlabelled.")
    require(is_labelled.any(), f"{what} is missing in every row.")
    return is_labelled


def unlabelled_mark(classes: list[Any]) -> int | None:
    """-1 beside 0, 1, ... is the field's mark for no label. Beside 1 alone it is a class."""
    return -1 if classes[:3] == [-1, 0, 1] else None


def are_probabilities(scores: NDArray) -> bool:
    return bool(scores.min() >= 0 and scores.max() <= 1)


def _ranking(values: Any) -> list[Any]:
    """Return the levels of an ordered categorical, and none of anything else."""
    kind = values.dtypes.iloc[0] if isinstance(values, pd.DataFrame) else getattr(values, "dtype", None)
    if kind is None or not isinstance(kind, pd.CategoricalDtype) or not kind.ordered:
        return []
    return list(map(plain, kind.categories))


def _later(names: list[Any], ranking: list[Any]) -> int:
    if set(names) <= set(ranking):
        return names.index(max(names, key=ranking.index))
    evident = evident_positive(names)  # Yes sorts before no
    return 1 if evident is None else evident


def _class_column(values: Any, what: str, known: list[Any] | None = None) -> Column:
    series = as_series(values, what)
    if len(series) > _SAMPLE:  # a sample first, so that a million scores are refused without encoding them
        _refuse_scores(as_column(series.iloc[:_SAMPLE], what).levels, what, known)
    column = as_column(series, what)
    _refuse_scores(column.levels, what, known)
    require_few(column, what, MAX_LEVELS)
    if column.codes.min() == MISSING:
        raise InputError(f"{what} is missing {in_rows(column.codes == MISSING)}.")
    return column


def _refuse_scores(levels: list[Any], what: str, known: list[Any] | None) -> None:
    """A few labels such as 1.5 stars are classes. A prediction like that is one only if it is `known`."""
    fractions = [level for level in levels if isinstance(level, float) and level not in (known or ())]
    require(
        not fractions or (known is None and len(levels) <= _MAX_EVIDENT_CLASSES),
        f"{what} holds scores such as {listing(fractions, 2)}, not classes. Apply a threshold first"
        + ("." if known is None else ", or give them as --score (y_score)."),
    )


def _are_totals(column: Column) -> bool:
    """Whether most rows have a number of their own, and some count more people than there are rows."""
    levels, n_rows = column.levels, len(column.codes)
    return len(levels) > n_rows / 2 and isinstance(levels[-1], int) and levels[-1] > n_rows


def _refuse_amounts(column: Column, what: str, known: list[Any], *, are_listed: bool) -> None:
    """As classes, ranks and counts have next to no gap: each value is rare in every group."""
    levels, n_rows = column.levels, len(column.codes)
    if not all(isinstance(name, Real) for name in levels):
        return
    are_totals = not known and _are_totals(column)
    are_all_rare = not are_listed and len(levels) > max(_MAX_EVIDENT_CLASSES, n_rows / 5)
    # Codes of classes start at 0, and ranks and deciles at 1.
    are_ranks = not known and len(levels) >= _DECILES and levels[0] == 1
    most_unknown = max(len(set(known)), 2) if known else _MAX_EVIDENT_CLASSES
    require(
        not (are_totals or are_all_rare or are_ranks) and len(set(levels) - set(known)) <= most_unknown,
        f"{what} runs from {levels[0]} to {levels[-1]}, so it holds amounts, "
        "not classes. Give ranks or scores as --score with a --threshold (y_score, threshold). If they are "
        "numbers of people, give a row for each group and outcome, such as 'f,1,30' and 'f,0,70' under "
        "'sex,selected,people', with --weight people --weights-are-counts. If they are classes, give the "
        "labels too, with --unlabelled none, or list them in `classes`.",
    )


def _require_one_spelling(found: list[Any], listed: list[Any]) -> None:
    for first, name in spelled_alike(found):
        require(
            {first, name} <= set(listed),
            f"The classes {first!r} and {name!r} look like two spellings of one class. Spell them alike or, "
            "if they differ, say so with --unlabelled none (classes).",
        )


def _other_class(found: list[Any], positive_class: Hashable) -> list[Any]:
    if all(name in (0, 1) for name in found):
        return [False, True] if found and isinstance(found[0], bool) else [0, 1]
    require(
        positive_class is not None and str(positive_class).casefold() != str(found[0]).casefold(),
        f"Every label and prediction is {found[0]}. Name the other class in `classes`.",
    )
    return [positive_class]


def _require_no_offset(labels: list[Any], predictions: list[Any]) -> None:
    """Codes from 0 beside codes from 1 stick out by one at one end, and fall short at the other."""
    if len(labels) < 2 or not all(isinstance(name, int) for name in (*labels, *predictions)):
        return
    below, above = labels[0] - predictions[0], predictions[-1] - labels[-1]
    require(
        max(below, above) != 1 or min(below, above) >= 0,
        f"The labels are {listing(labels)} and the predictions {listing(predictions)}, which looks like one "
        "coding shifted by 1. Code them alike or, if these are all classes, list them in `classes`.",
    )


def _require_one_coding(labels: list[Any], predictions: list[Any]) -> None:
    """Two codings of the same classes would otherwise pass for more classes."""
    shared = set(labels) & set(predictions)
    require(
        min(len(labels), len(predictions)) < 2
        or (shared and (len(labels), len(predictions), len(shared)) != (2, 2, 1)),
        f"The labels are {listing(labels)} and the predictions {listing(predictions)}. "
        "Code them alike or, if these are all classes, list them in `classes`.",
    )
    marks = [name for name in labels if str(name).casefold() in _NO_LABEL or name == unlabelled_mark(labels)]
    for mark in marks if predictions and len(labels) > 2 else ():
        require(
            mark in predictions,
            f"The label is {mark} in some rows, which no prediction is. If it marks no label, leave those "
            f"rows out (--unlabelled={mark}). If it is a class, say so with --unlabelled none (classes).",
        )
