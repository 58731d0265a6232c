"""The entry point: fit a rule to scores, and decide with it."""

from collections.abc import Hashable, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from gnnfair.errors import InputError, listing, require, warn
from gnnfair.fairness.columns import columns_of
from gnnfair.fairness.estimates import Floats
from gnnfair.fairness.inputs import MissingGroups, require_aligned
from gnnfair.fairness.postprocessing import storage
from gnnfair.fairness.postprocessing.draws import draw
from gnnfair.fairness.postprocessing.goal import Settings, at_threshold
from gnnfair.fairness.postprocessing.rows import Labelled
from gnnfair.fairness.postprocessing.rule import UNNAMED, Fit, Rule

if TYPE_CHECKING:
    from gnnfair.fairness.postprocessing.fitting import Fitter

COLLAPSED = (
    "The rule gives nearly everyone one answer, so its small gaps do not make it fair. "
    "Try --objective balanced-accuracy, or a larger --tolerance."
)


class _NotStoredError(InputError, AttributeError):
    """Also an AttributeError, so that `hasattr` and notebooks can look at any rule."""


@dataclass(eq=False)
class RandomizedPostProcessor:
    """Turn scores into the most accurate decisions whose rates agree across groups (Hardt et al., 2016).

    Parameters
    ----------
    constraint
        The audit's metric to close: equalized_odds, equal_opportunity, statistical_parity, fpr_parity
        or overall_accuracy_equality.
    tolerance
        The gap that may remain on the fitting rows, on average over draws.
    bins
        Choose a probability for each group and quantile bin of the score. Without it each group mixes
        thresholds, so that a higher score is never treated worse.
    deterministic
        Give each group one threshold. Nothing is left to chance, and the gap exceeds the tolerance if
        no useful thresholds are found within it.
    objective, false_positive_cost, false_negative_cost
        Maximise accuracy or balanced_accuracy, with each kind of error weighted by its cost.

    Attributes
    ----------
    classes_, groups_
        In the order of the rule. Of two classes the second is the positive one.
    accuracy_, gap_, dropped_rows_
        What the rule is expected to reach on the fitting rows, and how many of them had no group.
    collapsed_
        Whether it gives nearly all of them one answer.

    >>> scores, labels, groups = [0.9, 0.1, 0.5, 0.5], [1, 0, 1, 0], list("aabb")
    >>> rule = RandomizedPostProcessor(tolerance=1).fit(scores, labels, sensitive=groups)
    >>> rule.accuracy_, rule.predict([0.8, 0.2], sensitive=["a", "a"]).tolist()
    (0.75, [1, 0])
    """

    constraint: str = "equalized_odds"
    tolerance: float = field(default=0.0, kw_only=True)
    bins: int | None = field(default=None, kw_only=True)
    deterministic: bool = field(default=False, kw_only=True)
    objective: str = field(default="accuracy", kw_only=True)
    false_positive_cost: float = field(default=1.0, kw_only=True)
    false_negative_cost: float = field(default=1.0, kw_only=True)

    def fit(
        self,
        y_score: Any,
        y_true: Any,
        *,
        sensitive: Any,
        threshold: float | None = None,
        sample_weight: Any = None,
        positive_class: Hashable = None,
        classes: Sequence[Hashable] = (),
        missing_groups: MissingGroups = "error",
    ) -> Self:
        """Fit on rows that the model was not trained on. The arguments are those of `audit`.

        With the `threshold` at which the model decides, errors weigh as that implies, as in `postprocess`.
        """
        settings = Settings(**self.get_params())
        rows = Labelled.of(y_score, y_true, sensitive, sample_weight, positive_class, classes, missing_groups)
        if threshold is not None:
            settings = at_threshold(settings, rows, threshold)
        self.fit_rows(settings, rows, [str(name) for name in columns_of(sensitive, UNNAMED)])
        return self

    def fit_rows(self, settings: Settings, rows: Labelled, attributes: list[str]) -> "Fitter":
        """Fit on checked rows, and return what can fit them again at other tolerances."""
        from gnnfair.fairness.postprocessing.fitting import (
            SOLVER_SLACK,
            Fitter,
        )  # SciPy's solver is slow to import

        fitter = Fitter(settings, rows, attributes)
        self.rule_ = fitter.fit(settings.tolerance, deterministic=settings.deterministic)[0]
        if self.collapsed_:
            warn(COLLAPSED)
        if self.gap_ > settings.tolerance + SOLVER_SLACK:
            warn(f"These thresholds leave a gap of {self.gap_:.2g} on the fitting rows, over the tolerance.")
        for caution in fitter.cautions:
            warn(caution)
        return fitter

    def probability(self, y_score: Any, *, sensitive: Any) -> Floats:
        """Return each row's chance of a positive decision or, with more classes, [row, class]."""
        return self._chances(y_score, sensitive, None)[0]

    def predict(self, y_score: Any, *, sensitive: Any, seed: int | None = None, ids: Any = None) -> NDArray:
        """Draw the decisions. The same input and seed give the same ones.

        The default seed is a key made from the fitting rows, which is stored with the rule. With `ids`,
        a person's draw depends on that id and the seed alone, in any order or batch.
        """
        chances, scores = self._chances(y_score, sensitive, ids)
        return self.classes_.take(
            draw(chances, scores, seed=self.rule.seed if seed is None else seed, ids=ids)
        )

    def _chances(self, y_score: Any, sensitive: Any, ids: Any) -> tuple[Floats, Floats]:
        require(y_score is not None and sensitive is not None, "A rule needs the scores and the groups.")
        require_aligned(y_score=y_score, sensitive=sensitive, ids=ids)
        scores = self.rule.scores(y_score)
        return self.rule.decider.chances(scores, self.rule.group_codes(sensitive)), scores

    def to_json(self) -> str:
        """Return the content of rule.json."""
        return storage.to_json(self.rule)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        return cls.of(storage.from_json(text))

    @classmethod
    def of(cls, rule: Rule) -> Self:
        made = cls(**asdict(rule.settings))
        made.rule_ = rule
        return made

    @property
    def rule(self) -> Rule:
        if not hasattr(self, "rule_"):
            raise InputError("This post-processor has no rule yet. Call fit first.")
        return self.rule_

    @property
    def classes_(self) -> NDArray:
        return np.array(self.rule_.classes)

    @property
    def groups_(self) -> list[Hashable]:
        return self.rule_.groups

    @property
    def collapsed_(self) -> bool:
        return self.rule_.collapsed

    @property
    def accuracy_(self) -> float:
        return self._fit.accuracy

    @property
    def gap_(self) -> float:
        return self._fit.gap

    @property
    def dropped_rows_(self) -> int:
        return self._fit.dropped_rows

    @property
    def _fit(self) -> Fit:
        if self.rule_.fit is None:
            raise _NotStoredError(
                "This stored rule holds no figures of its fitting rows. Fit it again for them."
            )
        return self.rule_.fit

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {one.name: getattr(self, one.name) for one in fields(self)}

    def set_params(self, **params: Any) -> Self:
        unknown = params.keys() - self.get_params()
        require(
            not unknown, f"There is no setting {listing(unknown)}. Choose from: {listing(self.get_params())}."
        )
        vars(self).update(params)
        return self
