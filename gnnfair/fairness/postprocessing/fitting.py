"""The rules that one set of rows allows, at any tolerance."""

from dataclasses import dataclass, replace
from functools import cached_property

from gnnfair.errors import require
from gnnfair.fairness.classes import are_probabilities
from gnnfair.fairness.counts import Counts
from gnnfair.fairness.estimates import Floats
from gnnfair.fairness.postprocessing.bins import BinSearch
from gnnfair.fairness.postprocessing.goal import Goal, Settings
from gnnfair.fairness.postprocessing.offsets import OffsetSearch
from gnnfair.fairness.postprocessing.roc import Roc
from gnnfair.fairness.postprocessing.rows import Labelled
from gnnfair.fairness.postprocessing.rule import Rule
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

    def fit(self, tolerance: float, *, deterministic: bool) -> tuple[Rule, Floats]:
        """Return the rule, and its expected [group, label, decision] table on these rows."""
        decider, tables = (self.thresholds.single if deterministic else self._search.mixed)(tolerance)
        require(
            deterministic or self.goal.gap(tables) <= tolerance + SOLVER_SLACK,
            f"The solver's rule has a gap of {self.goal.gap(tables):g}, over the tolerance of {tolerance:g}.",
        )
        bins, rows = None if deterministic else self.settings.bins, self.rows
        settings = replace(self.settings, tolerance=tolerance, deterministic=deterministic, bins=bins)
        is_bounded, is_collapsed = (
            are_probabilities(rows.scores),
            Counts.of(tables, rows.classes).is_collapsed(),
        )
        rule = Rule(
            settings, rows.classes, self.attributes, rows.groups.levels, decider, is_bounded, is_collapsed
        )
        return rule, tables
