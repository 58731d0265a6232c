"""The entry point: labels, predictions and groups to gaps and findings."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.display import Reported
from gnnfair.errors import InputError, listing, require
from gnnfair.fairness.classes import Classes
from gnnfair.fairness.clusters import Units, as_clusters
from gnnfair.fairness.columns import MISSING, Column, columns_of, intersection, name_of, position_of
from gnnfair.fairness.counts import EVERY_CELL, Counts, tally
from gnnfair.fairness.estimates import RISK, Floats
from gnnfair.fairness.findings import Finding, by_harm, joint_critical_value
from gnnfair.fairness.gaps import Comparison, Direction, Gap, PositiveIs
from gnnfair.fairness.impact import impact_columns
from gnnfair.fairness.inputs import (
    MAX_LEVELS,
    MISSING_LEVEL,
    BinOption,
    MissingGroups,
    as_weights,
    attribute_name,
    code_attributes,
    policy_for,
    require_aligned,
    require_few,
    require_whole,
    settle_groups,
)
from gnnfair.fairness.metrics import (
    FEWER_POSITIVES,
    LESS_ACCURATE,
    NO_BLAME,
    WITHOUT_LABELS,
    Metric,
    metric_names,
    metrics_of,
    simple,
)
from gnnfair.fairness.own_metrics import OwnMetric, OwnMetrics, Resampled, named_metrics, takes_scores
from gnnfair.fairness.rates import Rate, accuracy, rate
from gnnfair.fairness.scores import Calibration, Scored
from gnnfair.fairness.spellings import evident_positive

NEEDS_LABELS = "it needs the true labels"
UNKNOWN = "(unknown)"


@dataclass(frozen=True, eq=False)
class Audit(Reported):
    """How predictions treat the groups of one attribute. `result[metric]` is that metric's `Gap`."""

    gaps: dict[str, Gap]
    positive_class: Hashable
    """None where every class is set against the rest."""
    direction: Direction
    classes: list[Hashable]
    dropped_rows: int
    """Those without a group, and those of groups under `min_group_size`."""
    unknown_rows: int
    """Those without a group, whether they were dropped or kept."""
    collapsed: bool
    """Nearly everyone gets one answer, so small gaps do not make the model fair."""
    groups: list[Hashable]
    counts: Counts = field(repr=False)
    """Of the classes that are compared."""
    rates: dict[str, Rate] = field(repr=False)
    _calibration: Calibration | None = field(repr=False)
    _scored: Scored | None = field(repr=False)
    by: "dict[Hashable, Audit]" = field(default_factory=dict, repr=False)
    """The audit of each part of the rows, if `by` was given."""
    by_name: str | None = None
    attribute: str = "group"
    """The name of the sensitive column, or those of several."""

    def __getitem__(self, metric: str) -> Gap:
        if metric not in self.gaps:
            raise KeyError(f"This audit has no {metric!r}. It has: {listing(self.gaps)}.")
        return self.gaps[metric]

    @property
    def findings(self) -> list[Finding]:
        """Every finding, those within the parts included, in order of harm."""
        gaps = (gap for result in (self, *self.by.values()) for gap in result.gaps.values())
        return by_harm(gap.finding for gap in gaps if gap.finding)

    @property
    def small_groups(self) -> list[Hashable]:
        """The groups of under ten people. They are shown, and decide no finding."""
        return list(dict.fromkeys(group for group, _ in self["statistical_parity"].small))

    @property
    def absent_groups(self) -> list[Hashable]:
        """The groups that have no row here."""
        return list(dict.fromkeys(group for group, _ in self["statistical_parity"].empty))

    @cached_property
    def by_group(self) -> pd.DataFrame:
        """Sizes, rates and counts: a row a group, or a row a group and class where several are compared."""
        counts, own = self.counts, set(self.gaps) - set(metric_names())
        columns = {"size": counts.total(EVERY_CELL)} | {name: r.value for name, r in self.rates.items()}
        if self._calibration:
            columns[self._calibration.name] = self._calibration.value
            columns["calibration_error"] = self._calibration.expected_error
        if "tpr" in self.rates:
            columns |= {cell: counts.total(cell) for cell in EVERY_CELL.split()}
        else:
            columns["selected"] = counts.total("tp fp")
        values = {name: list(gap.by_group.values()) for name, gap in self.gaps.items() if name in own}
        return self._by_group_and_class(
            columns | {name: x for name, x in values.items() if name not in columns}
        )

    @cached_property
    def impact(self) -> pd.DataFrame:
        """Each group's count, selection rate, and impact ratio against the most selected group.

        `low` and `high` are the ratio's 95% interval. Where the positive class is bad to get, the selected
        are those who do not get it.
        """
        favoured = "non_selection_rate" if self.direction.positive_is == "bad" else "selection_rate"
        columns = impact_columns(rate(favoured, self.counts))
        return self._by_group_and_class(columns)

    @property
    def favourable_outcome(self) -> str:
        """What the selected of `impact` get."""
        if self.direction.positive_is != "bad":
            return str(self.positive_class)
        others = [name for name in self.classes if name != self.positive_class]
        return str(others[0]) if len(others) == 1 else f"any class but {self.positive_class}"

    def for_each_outcome(self) -> "list[Audit]":
        """Return the audit once for each outcome that may be the favourable one.

        Of approved and denied, the second is positive only since it sorts last. Its ratio can pass where that
        of approvals fails, so both are given.
        """
        is_by_order = self.classes[1:] == [self.positive_class] and evident_positive(self.classes) is None
        if self.direction.positive_is or not is_by_order:
            return [self]
        turned = {part: replace(one, direction=Direction("bad")) for part, one in self.by.items()}
        return [self, replace(self, direction=Direction("bad"), by=turned)]

    def impact_table(self, attribute: str | None = None) -> pd.DataFrame:
        """Return `impact` as one flat table, for each outcome and part, with the people of no group."""
        return pd.concat([one._impact_rows(attribute) for one in self.for_each_outcome()], ignore_index=True)

    def _impact_rows(self, attribute: str | None) -> pd.DataFrame:
        tables = []
        for part, result in [("", self), *self.by.items()]:
            table = result.impact.reset_index().assign(group=lambda rows: rows["group"].map(name_of))
            if not any(MISSING_LEVEL in name for name in table["group"]):
                unknown = pd.DataFrame({"group": [UNKNOWN], "count": result.unknown_rows})
                table = pd.concat([table.astype({"selected": object}), unknown])  # counts stay whole
            if self.by:
                table.insert(0, "by", name_of(part))
            tables.append(table)
        whole = pd.concat(tables, ignore_index=True)
        whole.insert(0, "attribute", attribute or self.attribute)
        if self.positive_class is not None:
            whole["outcome"] = self.favourable_outcome
        return whole

    def _by_group_and_class(self, columns: dict[str, Any]) -> pd.DataFrame:
        index = pd.Index(self.groups, name="group", tupleize_cols=False)
        if len(self.counts.classes) > 1:
            index = pd.MultiIndex.from_product([index, self.counts.classes], names=["group", "class"])
        shape = self.counts.tp.shape
        return pd.DataFrame({name: np.broadcast_to(x, shape).T.ravel() for name, x in columns.items()}, index)

    @property
    def calibration(self) -> pd.DataFrame | None:
        """The mean score and the base rate in each group and tenth of the scale; None without scores."""
        return None if self._calibration is None else self._calibration.curve(self.groups)

    def roc(self, group: Hashable, of_class: Hashable = None) -> Floats:
        """Return [FPR or TPR, point] along a group's ROC curve, thinned to about 200 points."""
        if self._scored is None:
            raise InputError("An ROC curve needs labels and scores.")
        wanted = self.positive_class if of_class is None else of_class
        row = position_of(wanted, self.counts.classes, "class")
        return self._scored.roc(row, position_of(group, self.groups, "group"))

    def to_dict(self) -> dict[str, Any]:
        content = {metric: gap.to_dict() for metric, gap in self.gaps.items()}
        for metric, fields in content.items() if self.by else ():
            fields["by"] = {name_of(part): result[metric].to_dict() for part, result in self.by.items()}
        return content


def audit(
    y_true: Any = None,
    y_pred: Any = None,
    *,
    sensitive: Any,
    y_score: Any = None,
    threshold: float | None = None,
    metrics: OwnMetrics | None = None,
    by: Any = None,
    cluster: Any = None,
    bins: BinOption = None,
    sample_weight: Any = None,
    weights_are_counts: bool = False,
    positive_class: Hashable = None,
    positive_is: PositiveIs = None,
    classes: Sequence[Hashable] = (),
    groups: Sequence[Hashable] = (),
    reference: Hashable = None,
    missing_groups: MissingGroups = "error",
    missing_values: Iterable[Hashable] = (),
    min_group_size: int = 1,
    n_audits: int = 1,
    seed: int = 0,
) -> Audit:
    """Compare how predictions treat groups, and find the gaps that chance does not explain.

    Parameters
    ----------
    y_true : array-like, optional
        The labels. Without them only statistical parity and disparate impact are defined.
    y_pred : array-like, optional
        The predicted classes, coded as the labels are.
    sensitive : array-like or data frame
        Each row's group. The groups of several columns are their intersections.
    y_score : array-like, optional
        The score of the positive class, or a column for each class. Two logits count by their difference.
    threshold : float, optional
        Without `y_pred`, a score of this or more is positive. It is 0.5 for probabilities.
    metrics : dict or list of functions, optional
        Metrics of your own. Each is called on a group's labels and predictions, or on its labels and scores
        if its second parameter has a name like `y_score`. Their intervals come from a bootstrap.
    by : array-like, optional
        A column such as the job or the year. The audit is repeated for each value, under one correction.
    cluster : array-like, optional
        The unit that repeats, such as the person's id. Rows of one unit are not taken as independent.
    bins : dict or list of str, optional
        Where to cut a quantity in `sensitive` or `by`: {"age": [30, 50]}, or {"age": "q4"} for quartiles.
    sample_weight : array-like, optional
        Sampling weights. Their scale has no effect.
    weights_are_counts : bool, default False
        Each weight is instead the number of people that its row stands for.
    positive_class : optional
        By default 1, yes or True, or else the later of two classes. Of more, each is set against the rest.
    positive_is : {"good", "bad"}, optional
        Whether the positive class is good or bad to get. Without it, no group is called worse off.
    classes, groups : sequence, optional
        Any classes and groups that these rows lack.
    reference : optional
        A group that every other is set against as well.
    missing_groups : {"error", "drop", "keep"}, default "error"
        What to do with rows that have no group.
    missing_values : sequence, optional
        Groups that mean missing, such as "Unknown". Their rows are dropped, unless missing ones are kept.
    min_group_size : int, default 1
        Drop the groups of fewer rows. Those under ten people decide nothing in any case.
    n_audits : int, default 1
        How many audits are read together, such as one for each attribute. They share the 5% risk of a
        false finding.
    seed : int, default 0
        The seed of the bootstrap for your own metrics. Nothing else is random.

    Returns
    -------
    Audit
        `result[metric]` is a `Gap`. `findings`, `by_group` and `impact` hold the rest.

    Examples
    --------
    >>> hired, sex = [1] * 60 + [0] * 40 + [1] * 30 + [0] * 70, ["m"] * 100 + ["f"] * 100
    >>> result = audit(y_pred=hired, sensitive=sex)
    >>> finding = result["statistical_parity"].finding
    >>> finding.group, finding.against, round(finding.gap, 2)
    ('f', 'm', 0.3)
    >>> result.impact["impact_ratio"].to_dict()
    {'f': 0.5, 'm': 1.0}

    >>> def missed(y_true, y_pred):
    ...     return (y_true > y_pred).mean()
    >>> audit([1] * 200, hired, sensitive=sex, metrics=[missed])["missed"].by_group
    {'f': 0.7, 'm': 0.4}
    """
    require(y_pred is not None or y_score is not None, "Give the predictions (y_pred) or scores (y_score).")
    require(y_pred is None or threshold is None, "A threshold has no use beside the predictions.")
    require(sensitive is not None, "Give the groups (sensitive).")
    require_whole("n_audits", n_audits, 1)
    require_aligned(
        y_true=y_true,
        y_pred=y_pred,
        y_score=y_score,
        sensitive=sensitive,
        sample_weight=sample_weight,
        by=by,
        cluster=cluster,
    )
    weights = as_weights(sample_weight, are_counts=weights_are_counts)
    repeats = weights if weights_are_counts else None
    attributes, parts_of = _columns(sensitive, by, bins, missing_values)
    described = [(f"The column {name!r}", column) for name, column in parts_of.items()]
    policy = policy_for(missing_groups, missing_values)
    grouping, part_columns, rows = settle_groups(
        attributes, described, policy, min_group_size, repeats, groups
    )
    coded = Classes.of(y_true, y_pred, positive_class, classes)
    scores = None if y_score is None else coded.scores(y_score)
    predictions = (
        coded.decide(scores, threshold) if scores is not None and y_pred is None else coded.predictions
    )
    clusters = as_clusters(cluster)
    sample = _Sample(
        grouping,
        rows(coded.labels),
        rows(predictions),
        None if scores is None else rows(coded.compared_scores(scores)),
        rows(weights),
        clusters and clusters.subset(rows.kept),
    )
    comparison = Comparison(
        grouping.levels,
        positive_is,
        has_positive_class=coded.positive is not None,
        reference=None if reference is None else position_of(reference, grouping.levels, "reference group"),
    )
    auditor = _Auditor(coded, comparison, named_metrics(metrics), weights_are_counts, seed)
    risk = RISK / n_audits / (2 if parts_of else 1)  # the whole gets half, and its parts share the rest
    result = auditor.audit(sample, risk, {}, rows.dropped)
    result = replace(result, attribute=attribute_name(attributes))
    is_unknown = None
    if policy != "error":
        is_unknown = np.logical_or.reduce([column.codes == MISSING for column in attributes.values()])
        result = replace(result, unknown_rows=_people(is_unknown, repeats))
    if not parts_of:
        return result

    parts, audits = intersection(part_columns), {}
    require_few(parts, "The column of --by (by)", MAX_LEVELS)
    for part, members in zip(parts.levels, parts.rows_by_level(), strict=True):
        within = dict(zip(parts_of, part if len(parts_of) > 1 else [part], strict=True))
        audits[part] = auditor.audit(
            sample.take(members), risk / len(parts.levels), within, 0, result.collapsed
        )
        if is_unknown is not None and result.unknown_rows:
            unknown = _people(is_unknown & _rows_within(parts_of, within), repeats)
            audits[part] = replace(audits[part], unknown_rows=unknown)
    return replace(result, by=audits, by_name=" & ".join(map(str, parts_of)))


def _columns(
    sensitive: Any, by: Any, bins: BinOption, missing_values: Iterable[Hashable]
) -> tuple[dict[Hashable, Column], dict[Hashable, Column]]:
    """Code the attributes and the columns of `by`, since `bins` may name either."""
    attributes, parts = columns_of(sensitive, "sensitive"), {} if by is None else columns_of(by, "by")
    require(attributes.keys().isdisjoint(parts), "The column of --by (by) cannot be a sensitive one too.")
    coded = code_attributes(attributes | parts, bins, missing_values, as_they_are=parts)
    return {name: coded[name] for name in attributes}, {name: coded[name] for name in parts}


def _rows_within(columns: dict[Hashable, Column], values: dict[Hashable, Hashable]) -> NDArray:
    codes = (
        columns[name].codes == (MISSING if value == MISSING_LEVEL else columns[name].levels.index(value))
        for name, value in values.items()
    )
    return np.logical_and.reduce(list(codes))


def _people(mask: NDArray, repeats: Floats | None) -> int:
    return int(mask.sum() if repeats is None else repeats[mask].sum())


@dataclass(frozen=True, eq=False)
class _Sample:
    """The rows that count, coded."""

    groups: Column
    labels: NDArray | None
    predictions: NDArray
    scores: NDArray | None
    """[row, compared class]"""
    weights: Floats | None
    clusters: Column | None

    def take(self, rows: NDArray) -> "_Sample":
        """Every group stays listed, so that one without rows is seen to be absent."""
        labels, scores, weights = (
            None if part is None else part[rows] for part in (self.labels, self.scores, self.weights)
        )
        groups, clusters = Column(self.groups.codes[rows], self.groups.levels), self.clusters
        return _Sample(
            groups, labels, self.predictions[rows], scores, weights, clusters and clusters.subset(rows)
        )


@dataclass(frozen=True, eq=False)
class _Auditor:
    coded: Classes
    comparison: Comparison
    own_metrics: dict[str, OwnMetric]
    weights_are_counts: bool
    seed: int

    def audit(
        self,
        sample: _Sample,
        risk: float,
        within: dict[Hashable, Hashable],
        dropped_rows: int,
        collapsed: bool | None = None,
    ) -> Audit:
        coded, comparison, is_labelled = self.coded, self.comparison, sample.labels is not None
        every_class = self._counts(sample)
        counts = every_class.only(coded.compared)
        metrics = metrics_of(every_class, coded.compared, positive_is_bad=comparison.positive_is == "bad")
        rates, scored = _rates(every_class, counts, is_labelled), self._scored(sample, counts)
        calibration = scored.calibration() if scored else None
        if scored and calibration:
            rates["auc"] = scored.auc()
            metrics["auc_parity"] = simple(rates["auc"], LESS_ACCURATE)
            metrics["calibration_parity"] = simple(calibration, FEWER_POSITIVES)
        metrics |= self._own(sample, rates["selection_rate"].size.min(axis=0, keepdims=True))
        compared = {
            name: metric.comparable()
            for name, metric in metrics.items()
            if is_labelled or name in (*WITHOUT_LABELS, *self.own_metrics)
        }
        joint_z = cache(lambda: joint_critical_value(compared, counts, len(coded.names), risk))
        if collapsed is None:
            collapsed = every_class.is_collapsed(labelled=is_labelled)
        gaps, lacking = {}, Gap(reason=NEEDS_LABELS, direction=comparison.direction)
        for name, metric in metrics.items():
            gap = comparison.gap(metric, compared[name]) if name in compared else lacking
            if gap.could_be_a_finding:
                gap = gap.with_finding(comparison.finding(name, compared[name], joint_z(), within))
            gaps[name] = replace(gap, collapsed=collapsed, dropped_rows=dropped_rows)
        return Audit(
            gaps=gaps,
            positive_class=coded.positive_class,
            direction=comparison.direction,
            classes=coded.names,
            dropped_rows=dropped_rows,
            unknown_rows=0,
            collapsed=collapsed,
            groups=sample.groups.levels,
            counts=counts,
            rates=rates,
            _calibration=calibration,
            _scored=scored,
        )

    def _counts(self, sample: _Sample) -> Counts:
        labels = sample.predictions if sample.labels is None else sample.labels
        codes, names, weights = (
            [sample.groups.codes, labels, sample.predictions],
            self.coded.names,
            sample.weights,
        )
        shape = (len(sample.groups.levels), len(names), len(names))
        is_sampled = weights is not None and not self.weights_are_counts
        squares = tally(codes, shape, weights, squared=True) if is_sampled else None
        counts = Counts.of(tally(codes, shape, weights), names, squares)
        if sample.clusters is None:
            return counts
        return counts.clustered(Units.of(sample.clusters, sample.groups), labels, sample.predictions, weights)

    def _scored(self, sample: _Sample, counts: Counts) -> Scored | None:
        if sample.scores is None or sample.labels is None:
            return None
        weights = sample.weights
        squares = weights if self.weights_are_counts else None
        if counts.units:  # the rows of a cluster are taken to agree wholly, which is the worst case
            weights = np.ones(len(sample.labels)) if weights is None else weights
            squares = weights * counts.units.sums(weights)[counts.units.codes]
        is_positive = sample.labels[:, None] == self.coded.compared
        return Scored(is_positive, sample.scores, counts.classes, sample.groups, weights, squares)

    def _own(self, sample: _Sample, size: Floats) -> dict[str, Metric]:
        names, metrics = np.array(self.coded.names), {}
        for name, function in self.own_metrics.items():
            outputs = names[sample.predictions]
            if takes_scores(function):
                if sample.scores is None:
                    raise InputError(f"The metric {name} needs scores (y_score).")
                outputs = sample.scores[:, 0] if sample.scores.shape[1] == 1 else sample.scores
            measure = Resampled.of(
                name,
                function,
                None if sample.labels is None else names[sample.labels],
                outputs,
                groups=sample.groups,
                size=size,
                weights=sample.weights,
                weights_are_counts=self.weights_are_counts,
                clusters=sample.clusters,
                seed=self.seed,
            )
            metrics[name] = simple(measure, NO_BLAME)
        return metrics


def _rates(every_class: Counts, counts: Counts, is_labelled: bool) -> dict[str, Rate]:
    if not is_labelled:
        return {"selection_rate": rate("selection_rate", counts)}
    names = ("base_rate", "selection_rate", "tpr", "fpr", "fnr", "precision")
    return {name: rate(name, counts) for name in names} | {"accuracy": accuracy(every_class)}
