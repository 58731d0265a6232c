"""A fitted rule, which is plain data: from a group and a score to the chance of each decision."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.bins import in_named_bins
from gnnfair.errors import InputError, listing, require, warn
from gnnfair.fairness.classes import are_probabilities
from gnnfair.fairness.columns import MISSING, Column, as_column, columns_of, intersection, name_of
from gnnfair.fairness.estimates import Floats
from gnnfair.fairness.inputs import MISSING_LEVEL, in_rows, settle_missing
from gnnfair.fairness.postprocessing.draws import draw
from gnnfair.fairness.postprocessing.goal import Settings
from gnnfair.fairness.postprocessing.rows import class_scores
from gnnfair.fairness.postprocessing.scale import Scale
from gnnfair.names import find_name, folded

_ROWS_AT_A_TIME = 1 << 15  # which stay in the cache
_LEAST_PROBABILITY, _SAME_CHANCE = 1e-30, 1e-12
UNNAMED = "sensitive"
FORMAT = 2
"""Of two columns of logits, a rule of format 1 reads the positive class's alone."""


@dataclass(frozen=True, eq=False)
class Steps:
    """For two classes, each group's rising cuts and its chance of a positive before and after each."""

    by_group: list[tuple[Floats, Floats]]

    @classmethod
    def of(cls, steps: list[tuple[Floats, Floats]]) -> "Steps":
        """Leave out the cuts that change nothing."""
        kept = []
        for cuts, chances in steps:
            is_step = np.abs(np.diff(chances)) > _SAME_CHANCE
            kept.append((cuts[is_step], chances[np.append(True, is_step)]))
        return cls(kept)

    @cached_property
    def _padded(self) -> Floats:
        width = 1 << max(len(cuts) for cuts, _ in self.by_group).bit_length()
        table = np.full((2, len(self.by_group), width), np.inf)
        for group, (cuts, chances) in enumerate(self.by_group):
            table[0, group, : len(cuts)], table[1, group, : len(chances)] = cuts, chances
        return table

    def chances(self, scores: Floats, groups: NDArray) -> Floats:
        """Return [row]. All the rows bisect their own group's cuts at once."""
        (cuts, chances), found = self._padded, np.empty(len(groups))
        for start in range(0, len(groups), _ROWS_AT_A_TIME):
            rows, stride = slice(start, start + _ROWS_AT_A_TIME), cuts.shape[1]
            places = np.multiply(groups[rows], stride, dtype=np.intp)
            while stride := stride // 2:
                places += stride * (scores[rows, 0] >= cuts.ravel()[stride - 1 :].take(places))
            found[rows] = chances.take(places)
        return found


@dataclass(frozen=True, eq=False)
class Offsets:
    """For more classes, each group's [option, class] offsets and the share of each option."""

    by_group: list[tuple[Floats, Floats]]
    on_logs: bool

    def chances(self, scores: Floats, groups: NDArray) -> Floats:
        """Return [row, class]."""
        found = np.zeros(scores.shape)
        for group, (options, shares) in enumerate(self.by_group):
            rows = np.flatnonzero(groups == group)
            own = on_scale(scores[rows], self.on_logs)
            for offsets, share in zip(options, shares, strict=True):
                found[rows, winners(own, offsets)] += share
        return found / found.sum(axis=1, keepdims=True)


def on_scale(scores: Floats, on_logs: bool) -> Floats:
    """Turn [row, class] into the [class, row] that offsets are added to."""
    return np.ascontiguousarray((np.log(scores.clip(_LEAST_PROBABILITY)) if on_logs else scores).T)


def winners(scores: Floats, offsets: Floats) -> NDArray:
    """Return the class of the highest sum, the first on a tie. `argmax` is slow across so few classes."""
    highest, found = scores[0] + offsets[0], np.zeros(scores.shape[1], np.int8)
    for code in range(1, len(offsets)):
        own = scores[code] + offsets[code]
        np.maximum(found, (own > highest) * np.int8(code), out=found)
        np.maximum(highest, own, out=highest)
    return found


@dataclass(frozen=True)
class Fit:
    """What a rule is expected to reach on the fitting rows, and how many rows had no group."""

    accuracy: float
    gap: float
    dropped_rows: int


@dataclass(frozen=True, eq=False)
class Rule:
    settings: Settings
    classes: list[Any]
    """Of two, the negative comes first."""
    attributes: list[str]
    groups: list[Any]
    """With several attributes, tuples."""
    decider: Steps | Offsets
    takes_probabilities: bool
    collapsed: bool
    """Nearly everyone among the rows that it was fitted on gets one answer."""
    seed: int = 0
    """The key of the draws. Whoever knows it can work out each id's number."""
    score_columns: tuple[str, ...] = ()
    id_column: str | None = None
    label_column: str | None = None
    scale: Scale | None = None
    fit: Fit | None = None
    """A stored rule may lack these two."""
    format: int = FORMAT

    def scores(self, y_score: Any) -> Floats:
        scores = class_scores(
            y_score, self.classes, subtracts=self.format > 1 and not self.takes_probabilities
        )
        if self.takes_probabilities and not are_probabilities(scores):
            is_outside = (scores.min(axis=1) < 0) | (scores.max(axis=1) > 1)
            raise InputError(
                "The rule was fitted on scores from 0 to 1, and the score is outside that range "
                f"{in_rows(is_outside)}. If it is the same model's, clip it."
            )
        if self.scale and not self.takes_probabilities:
            self.scale.check(scores)
        return scores

    def decide(
        self, scores: Floats, groups: NDArray, *, ids: Any = None, seed: int | None = None
    ) -> tuple[NDArray, Floats]:
        """Return the decisions' codes, and their chances shaped as the scores. Group -1 gets neither."""
        chances = self.decider.chances(scores, groups.clip(0))
        codes = draw(chances, scores, seed=self.seed if seed is None else seed, ids=ids)
        codes[groups == MISSING], chances[groups == MISSING] = MISSING, np.nan
        return codes, chances.reshape(len(codes), -1)

    def with_unchanged(self, groups: list[Any], threshold: float) -> "Rule":
        """Add groups that are decided as the model does: by its threshold, or by the highest score."""
        if isinstance(self.decider, Steps):
            own = np.array([threshold], float), np.array([0.0, 1.0])
        else:
            own = np.zeros((1, len(self.classes))), np.ones(1)
        decider = replace(self.decider, by_group=[*self.decider.by_group, *[own] * len(groups)])
        return replace(self, groups=[*self.groups, *groups], decider=decider)

    def group_codes(self, sensitive: Any, needed: NDArray | bool = True) -> NDArray:
        """Return each row's group. One that the rule lacks is an error, or -1 in rows that are not `needed`.

        Values are matched by how they read, so that 1 and "1" are one group. A number goes to its bin, if
        the rule was fitted on bins.
        """
        known_values = zip(*self.groups, strict=True) if len(self.attributes) > 1 else [self.groups]
        columns = [
            ("", _in_bins(as_column(values, "The sensitive attribute"), set(own)))
            for values, own in zip(self._ordered(sensitive), known_values, strict=True)
        ]
        found = intersection(settle_missing(columns, "keep")[0])
        known, names = [name_of(group) for group in self.groups], [name_of(level) for level in found.levels]
        spellings = Counter(map(folded, known))
        lookup = {folded(name): code for code, name in enumerate(known) if spellings[folded(name)] == 1}
        lookup |= {name: code for code, name in enumerate(known)}
        matches = [lookup.get(name, lookup.get(folded(name), MISSING)) for name in names]
        codes = found.renumbered(matches, self.groups).codes
        if MISSING in matches and (lacks := (codes == MISSING) & needed).any():
            strangers = [names[code] for code in np.unique(found.codes[lacks])]
            if all(MISSING_LEVEL in name for name in strangers):
                raise InputError(f"The sensitive attribute is missing {in_rows(lacks)}.")
            raise InputError(
                f"The rule never saw the group {listing(strangers, 5)}, which is {in_rows(lacks)}. "
                f"It was fitted on: {listing(known)}."
            )
        return codes

    def paired(self, names: list[str]) -> list[str]:
        """Return the name for each attribute: its own in any spelling, or else the next that is left."""
        matched = self._matched(names)
        left = (name for name in names if name not in matched.values())
        guessed = {own: next(left) for own in self.attributes if own not in matched}
        if guessed and _are_names(names) and _are_names(self.attributes):
            pairs = listing(f"{name} is taken for {own}" for own, name in guessed.items())
            warn(f"Sensitive columns with other names than the rule's are paired by position: {pairs}.")
        return [(matched | guessed)[own] for own in self.attributes]

    def _matched(self, names: list[str]) -> dict[str, str]:
        matched = {own: own for own in self.attributes if own in names}
        for own in self.attributes:
            left = [name for name in names if name not in matched.values()]
            if own not in matched and (found := find_name(own, left)):
                matched[own] = found
        return matched

    def _ordered(self, sensitive: Any) -> list[Any]:
        """A table's names must be the rule's, if both have any. A series' name is often an accident."""
        given = {str(name): values for name, values in columns_of(sensitive, UNNAMED).items()}
        names, is_table = list(given), hasattr(sensitive, "columns") or isinstance(sensitive, Mapping)
        must_match = is_table and _are_names(names) and _are_names(self.attributes)
        require(
            len(names) == len(self.attributes)
            and (not must_match or len(self._matched(names)) == len(names)),
            f"The rule's groups come from {listing(self.attributes)}, not from {listing(names)}.",
        )
        return [given[name] for name in self.paired(names)]


def _in_bins(column: Column, known: set[Any]) -> Column:
    named = in_named_bins(pd.Series(column.levels, dtype=object), list(known)).tolist()
    levels = list(dict.fromkeys(named))
    return column if named == column.levels else column.renumbered(list(map(levels.index, named)), levels)


def _are_names(names: list[str]) -> bool:
    return names not in ([UNNAMED], list(map(str, range(len(names)))))
