"""The rules that one set of rows allows, at any tolerance."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gnnfair.errors import listing, require
from gnnfair.fairness.columns import name_of
from gnnfair.fairness.counts import Counts
from gnnfair.fairness.estimates import Floats
from gnnfair.fairness.postprocessing.bins import BinSearch
from gnnfair.fairness.postprocessing.draws import key_of
from gnnfair.fairness.postprocessing.goal import Goal, Settings
from gnnfair.fairness.postprocessing.offsets import OffsetSearch
from gnnfair.fairness.postprocessing.roc import Roc
from gnnfair.fairness.postprocessing.rows import Labelled
from gnnfair.fairness.postprocessing.rule import Fit, Rule
from gnnfair.fairness.postprocessing.scale import Scale
from gnnfair.fairness.postprocessing.thresholds import ThresholdSearch

SOLVER_SLACK = 1e-6


@dataclass(frozen=True, eq=False)
class Fitter:
    """Sorts and counts the rows once, however many rules are asked of it."""

    settings: Settings
    rows: Labelled
    attributes: list[str]

    @cached_property
    def goal(self) -> Goal:
        return Goal.of(self.settings, self.rows)

    @cached_property
    def thresholds(self) -> ThresholdSearch:
        return ThresholdSearch(self.goal, Roc.by_group(self.rows))

    @cached_property
    def _search(self) -> ThresholdSearch | BinSearch | OffsetSearch:
        if len(self.rows.classes) > 2:
            return OffsetSearch.of(self.goal, self.rows)
        return (
            BinSearch.of(self.goal, self.rows, self.settings.bins) if self.settings.bins else self.thresholds
        )

    @cached_property
    def _scale(self) -> Scale:
        return Scale.of(self.rows.scores)

    @cached_property
    def _key(self) -> int:
        return key_of(self.rows.scores, self.rows.sizes)

    @cached_property
    def cautions(self) -> list[str]:
        """What makes any rule on these rows doubtful."""
        return [words for words in (self._wrong_way(), self.rows.caution()) if words]

    def _wrong_way(self) -> str | None:
        if isinstance(self._search, OffsetSearch):
            return None
        aucs = zip(self.rows.groups.levels, self._search.aucs(), strict=True)
        wrong = [name_of(group) for group, auc in aucs if auc < 0.5 - SOLVER_SLACK]
        if not wrong:
            return None
        where = "every group" if len(wrong) == self.rows.shape[0] else f"group {listing(wrong, 5)}"
        return (
            f"The score runs the wrong way in {where}: its AUC on the fitting rows is under 0.5. A higher "
            f"score should mean class {self.rows.classes[1]}, so check --score and --positive-class."
        )

    def fit(self, tolerance: float, *, deterministic: bool) -> tuple[Rule, Floats]:
        """Return the rule, and its expected [group, label, decision] table on these rows."""
        decider, tables = (self.thresholds.single if deterministic else self._search.mixed)(tolerance)
        require(
            deterministic or self.goal.gap(tables) <= tolerance + SOLVER_SLACK,
            f"The solver's rule has a gap of {self.goal.gap(tables):g}, over the tolerance of {tolerance:g}.",
        )
        bins, rows = None if deterministic else self.settings.bins, self.rows
        settings = replace(self.settings, tolerance=tolerance, deterministic=deterministic, bins=bins)
        rule = Rule(
            settings,
            rows.classes,
            self.attributes,
            rows.groups.levels,
            decider,
            takes_probabilities=self._scale.share_from_0_to_1 == 1,
            collapsed=Counts.of(tables, rows.classes).is_collapsed(),
            seed=self._key,
            scale=self._scale,
            fit=Fit(float(np.einsum("gll->", tables) / tables.sum()), self.goal.gap(tables), rows.dropped),
        )
        return rule, tables
