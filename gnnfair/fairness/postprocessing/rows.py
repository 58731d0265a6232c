"""Labelled rows with scores and groups, checked and coded."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gnnfair.errors import listing, require
from gnnfair.fairness.classes import Classes
from gnnfair.fairness.columns import Column, name_of
from gnnfair.fairness.counts import tally
from gnnfair.fairness.estimates import Floats
from gnnfair.fairness.inputs import (
    EVERY_ROW,
    MAX_LEVELS,
    MissingGroups,
    Rows,
    as_weights,
    require_aligned,
    require_few,
    settle_groups,
)

MAX_CLASSES = 20
_FEW_ROWS = 30


@dataclass(frozen=True, eq=False)
class Labelled:
    scores: Floats
    """[row, class], or of two classes [row, 1] for the positive one."""
    labels: NDArray
    classes: list[Any]
    """Of two, the negative comes first."""
    groups: Column
    weights: Floats | None
    dropped: int = 0

    @classmethod
    def of(
        cls,
        y_score: Any,
        y_true: Any,
        sensitive: Any,
        sample_weight: Any,
        positive_class: Hashable,
        classes: Sequence[Hashable],
        missing_groups: MissingGroups,
    ) -> "Labelled":
        require(
            all(part is not None for part in (y_score, y_true, sensitive)),
            "A rule is fitted on scores (y_score), labels (y_true) and groups (sensitive).",
        )
        require_aligned(y_score=y_score, y_true=y_true, sensitive=sensitive, sample_weight=sample_weight)
        weights = as_weights(sample_weight, are_counts=False)
        groups, _, rows = settle_groups(sensitive, [], missing_groups, 1, None)
        require_few(groups, "The sensitive attribute", MAX_LEVELS)
        coded = Classes.of(y_true, None, positive_class, classes)
        names, labels = coded.names, rows(coded.labels)
        require(
            len(names) <= MAX_CLASSES, f"There are {len(names):,} classes, over the limit of {MAX_CLASSES}."
        )
        if len(names) == 2 and coded.positive == 0:
            names, labels = names[::-1], 1 - labels
        scores = rows(class_scores(y_score, names))
        require(
            len(names) == 2 or positive_class is None,
            f"There are {len(names)} classes, and a rule treats each alike. Leave out --positive-class.",
        )
        counted = EVERY_ROW if weights is None else Rows.of(rows(weights) > 0)
        groups = Column(counted(groups.codes), groups.levels)
        made = cls(counted(scores), counted(labels), names, groups, counted(rows(weights)), rows.dropped)
        weightless = [name_of(groups.levels[code]) for code in np.flatnonzero(~made.sizes.any(axis=1))]
        require(
            not weightless,
            f"Every fitting row of group {listing(weightless, 5)} has a weight of 0, so no rule can be "
            "fitted for it. Give it weight, or leave its rows out.",
        )
        return made

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.groups.levels), len(self.classes)

    @cached_property
    def sizes(self) -> NDArray:
        """The number of rows, by [group, label]."""
        return tally([self.groups.codes, self.labels], self.shape)

    @cached_property
    def totals(self) -> NDArray:
        """Their weight."""
        if self.weights is None:
            return self.sizes
        return tally([self.groups.codes, self.labels], self.shape, self.weights)

    @cached_property
    def has_weight(self) -> NDArray:
        """By group. Test rows may lack some of a rule's groups."""
        return self.totals.sum(axis=1) > 0

    def caution(self) -> str | None:
        """Name the rarest class of any group, if it is too rare to fit a rule on well."""
        group, label = np.unravel_index(np.where(self.sizes, self.sizes, np.inf).argmin(), self.shape)
        if self.sizes[group, label] >= _FEW_ROWS:
            return None
        return (
            f"Group {name_of(self.groups.levels[group])} has few fitting rows of class {self.classes[label]} "
            f"({self.sizes[group, label]}), so expect the rule to slip on new rows."
        )

    def cells(self) -> Iterator[list[NDArray]]:
        """Yield each group's row numbers, by label."""
        n_groups, n_classes = self.shape
        codes = np.multiply(self.groups.codes, n_classes, dtype=np.int16) + self.labels
        order = np.argsort(codes.astype(np.min_scalar_type(n_groups * n_classes)), kind="stable")
        cells = np.split(order, self.sizes.cumsum()[:-1])
        return (cells[first : first + n_classes] for first in range(0, len(cells), n_classes))

    def expected(self, chances: Floats) -> Floats:
        """Return the mean [group, label, decision] table over all draws."""
        weighted = chances.T if self.weights is None else chances.T * self.weights
        return np.stack([tally([self.groups.codes, self.labels], self.shape, one) for one in weighted], -1)


def class_scores(y_score: Any, classes: list[Any], *, subtracts: bool | None = None) -> Floats:
    """Return the scores as `Labelled` holds them. Unnamed columns are in the classes' sorted order.

    Two columns count by their difference if `subtracts` says so, and by default if they are no probabilities.
    """
    names = sorted(classes)
    coded = Classes(names, names.index(classes[1]), None, None)
    scores = coded.scores(y_score)
    require(
        len(names) == 2 or scores.shape[1] > 1,
        f"There are {len(names)} classes and one score. Give a score for each of {listing(names)}. "
        "If one of these marks rows without a label, leave those out (--unlabelled).",
    )
    if subtracts is None or scores.shape[1] != 2:
        return coded.compared_scores(scores) if len(names) == 2 else scores
    own, other = scores[:, coded.compared], scores[:, [1 - coded.compared[0]]]
    return own - other if subtracts else own
