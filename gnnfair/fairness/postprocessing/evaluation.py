"""What a rule does to rows that it was not fitted on, and what it costs."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.errors import listing, require
from gnnfair.fairness.clusters import Units
from gnnfair.fairness.columns import Column, as_column, name_of
from gnnfair.fairness.counts import Counts, tally
from gnnfair.fairness.estimates import RISK, Estimate, Floats, critical_value
from gnnfair.fairness.inputs import FEWEST_PEOPLE
from gnnfair.fairness.metrics import RATIO, Metric, metrics_of
from gnnfair.fairness.postprocessing.draws import by_class, decide, is_by_chance
from gnnfair.fairness.postprocessing.goal import MAX_TOLERANCE
from gnnfair.fairness.postprocessing.roc import Roc
from gnnfair.fairness.postprocessing.rows import Labelled
from gnnfair.fairness.postprocessing.rule import Rule
from gnnfair.fairness.rates import accuracy, mixture, rate

if TYPE_CHECKING:
    from gnnfair.fairness.postprocessing.fitting import Fitter  # loads SciPy's solver

ACCURACIES = ("accuracy", "balanced_accuracy")
_Z = critical_value(RISK / 2)
_CURVE_POINTS = 9
_DRAWS, _FEWEST_DRAWS, _NUMBERS_TO_DRAW = 200, 20, 5_000_000
_UNCHANGED = 1e-9


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Everything is measured on the test rows, unless its name says `fitting`."""

    figures: pd.DataFrame
    """A row for accuracy, balanced accuracy and each of the audit's gaps. The columns:

    before, after: the model's own decisions and the rule's drawn ones, each with _low and _high for 95%
    expected: from the rule's probabilities, and so without the luck of one draw
    spread: the standard deviation from draw to draw
    unconstrained, fitting_unconstrained: what the best rule at any gap expects
    fitting_before, fitting: the model's own decisions and the expected ones on the fitting rows
    mixed, thresholds, each also with fitting_: what the two kinds of rule expect, for two classes
    """
    by_group: pd.DataFrame
    """Each group's accuracy and, for two classes, its other rates, before and after."""
    absent_groups: list[Any]
    """The rule's groups without a test row of any weight, which are in no test figure."""
    accuracy_change: tuple[float, float, float]
    """The expected change, and its 95% limits from comparing each row with itself."""
    by_chance: float
    """The share of people whose decision is not certain."""
    between_draws: float
    """The share whose decision differs between two draws, on average."""
    changed: float
    """The share whose drawn decision is not the model's own."""
    draws: int
    curve: pd.DataFrame
    """By tolerance, the expected gap and objective on the fitting rows and on the test rows."""
    hulls: dict[Any, Floats]
    """For two classes, each group's [FPR or TPR, corner] on the fitting rows."""
    points: dict[Any, Floats]
    """The FPR and TPR that the rule has there."""

    @property
    def worse(self) -> list[str]:
        change = self.figures["after"] - self.figures["before"]
        sign = np.where(change.index.isin([*ACCURACIES, RATIO]), -1, 1)
        return list(change.index[sign * change > _UNCHANGED])


def evaluate(
    fitter: "Fitter",
    rule: Rule,
    test: Labelled,
    *,
    before: NDArray,
    after: NDArray,
    fitting_before: NDArray,
    people: NDArray | None,
    positive_is_bad: bool = False,
) -> Evaluation:
    """The first three arrays are decisions, coded as the labels are. `people` numbers the test rows' ids."""
    present = list(compress(rule.groups, test.has_weight))
    require(
        len(present) > 1,
        f"The test rows have only the group {listing(map(name_of, present))}: there is nothing to compare.",
    )
    values = partial(_values, positive_is_bad=positive_is_bad)
    measure = partial(_measured, positive_is_bad=positive_is_bad)
    settings, fitting = rule.settings, fitter.rows
    chances = rule.decider.chances(test.scores, test.groups.codes)
    shares, fitted = by_class(chances), _expected(rule, fitting)
    repeated = None if people is None else as_column(people, "The id")
    if repeated is not None and len(repeated.levels) == len(repeated.codes):
        repeated = None
    counts = {"before": _counted(test, before, repeated), "after": _counted(test, after, repeated)}
    columns: dict[str, dict[str, Any]] = {}
    for name, table in counts.items():
        measured = measure(table)
        for end, suffix in (("value", ""), ("low", "_low"), ("high", "_high")):
            columns[name + suffix] = {metric: getattr(one, end) for metric, one in measured.items()}
    drawn = _redrawn(test, chances, people)
    columns["expected"] = values(test.expected(shares), test)
    columns["spread"] = {name: one.std(ddof=1) for name, one in values(drawn, test).items()}
    columns["fitting_before"] = {
        name: one.value for name, one in measure(_counted(fitting, fitting_before)).items()
    }
    columns["fitting"] = values(fitted, fitting)
    free = fitter.fit(MAX_TOLERANCE, deterministic=settings.deterministic)
    columns["unconstrained"] = values(_expected(free[0], test), test)
    columns["fitting_unconstrained"] = values(free[1], fitting)
    hulls: dict[Any, Floats] = {}
    points: dict[Any, Floats] = {}
    if len(rule.classes) == 2:
        own, other = ("thresholds", "mixed") if settings.deterministic else ("mixed", "thresholds")
        rival, tables = fitter.fit(settings.tolerance, deterministic=not settings.deterministic)
        columns |= {own: columns["expected"], f"fitting_{own}": columns["fitting"]}
        columns |= {
            other: values(_expected(rival, test), test),
            f"fitting_{other}": values(tables, fitting),
        }
        hulls, points = hulls_and_points(rule.groups, fitter.thresholds.curves, fitted)

    def mean(by_row: NDArray) -> float:
        return float(np.average(by_row, weights=test.weights))

    gains = np.take_along_axis(shares, test.labels[:, None], 1)[:, 0] - (before == test.labels)
    weights = np.ones(len(gains)) if test.weights is None else test.weights
    errors = weights / weights.sum() * (gains - mean(gains))
    margin = _Z * float(np.linalg.norm(errors if repeated is None else np.bincount(repeated.codes, errors)))
    return Evaluation(
        figures=pd.DataFrame(columns).astype(float),
        by_group=pd.DataFrame(
            {f"{what}_{when}": one for when in counts for what, one in _group_rates(counts[when]).items()},
            pd.Index(present, name="group", tupleize_cols=False),
        ).assign(rows=test.sizes.sum(axis=1)[test.has_weight]),
        absent_groups=list(compress(rule.groups, ~test.has_weight)),
        accuracy_change=(mean(gains), mean(gains) - margin, mean(gains) + margin),
        by_chance=mean(is_by_chance(chances)),
        between_draws=mean(1 - (shares**2).sum(axis=1)),
        changed=mean(before != after),
        draws=len(drawn),
        curve=_curve(fitter, (rule, fitted), free, test),
        hulls=hulls,
        points=points,
    )


def hulls_and_points(groups: list[Any], curves: list[Roc], tables: Floats) -> tuple[dict[Any, Floats], ...]:
    """`tables` is the rule's expected [group, label, decision] on the rows of the `curves`."""
    hulls, points = {}, {}
    for group, curve, table in zip(groups, curves, tables, strict=True):
        hulls[group] = curve.points(curve.hull) / table.sum(axis=1, keepdims=True)
        points[group] = table[:, 1] / table.sum(axis=1)
    return hulls, points


def _expected(rule: Rule, rows: Labelled) -> Floats:
    return rows.expected(by_class(rule.decider.chances(rows.scores, rows.groups.codes)))


def _counted(rows: Labelled, decisions: NDArray, people: Column | None = None) -> Counts:
    codes, shape = [rows.groups.codes, rows.labels, decisions], (*rows.shape, len(rows.classes))
    squares = (
        None if rows.weights is None else tally(codes, shape, rows.weights, squared=True)[rows.has_weight]
    )
    counts = Counts.of(tally(codes, shape, rows.weights)[rows.has_weight], rows.classes, squares)
    if people is None:
        return counts
    kept = rows.has_weight[rows.groups.codes]
    units = Units.of(people.subset(kept), rows.groups.subset(kept))
    weights = None if rows.weights is None else rows.weights[kept]
    return counts.clustered(units, rows.labels[kept], decisions[kept], weights)


def _pooled(counts: Counts) -> Counts:
    tp, fp, fn, tn = (
        cell.sum(axis=-1, keepdims=True) for cell in (counts.tp, counts.fp, counts.fn, counts.tn)
    )
    squares = counts.squares and _pooled(counts.squares)
    units = counts.units and replace(counts.units, group=np.zeros_like(counts.units.group), n_groups=1)
    return replace(counts, tp=tp, fp=fp, fn=fn, tn=tn, squares=squares, units=units)


def _metrics(counts: Counts, positive_is_bad: bool) -> tuple[dict[str, Any], dict[str, Metric]]:
    """Return the accuracies and the audit's metrics. As in an audit, a rate of few people is in no gap."""
    everyone, n_classes = _pooled(counts), len(counts.classes)
    overall = (accuracy(everyone), mixture(rate("tpr", everyone), 1 / n_classes))
    compared = [1] if n_classes == 2 else list(range(n_classes))
    metrics = metrics_of(counts, compared, positive_is_bad=positive_is_bad)
    if counts.tp.ndim == 2:
        metrics = {name: metric.comparable() for name, metric in metrics.items()}
    return dict(zip(ACCURACIES, overall, strict=True)), metrics


def _measured(counts: Counts, positive_is_bad: bool) -> dict[str, Estimate]:
    accuracies, metrics = _metrics(counts, positive_is_bad)
    return {name: one.at(_Z)[..., 0, 0] for name, one in accuracies.items()} | {
        name: metric.worst(metric.spreads()) for name, metric in metrics.items()
    }


def _values(tables: Floats, rows: Labelled, positive_is_bad: bool = False) -> dict[str, Floats]:
    """Return the figures without their limits, for one table or for each of a stack."""
    if tables.ndim > 3 and _has_small_cells(rows):  # which only one table at a time can leave out
        each = [_values(table, rows, positive_is_bad) for table in tables]
        return {name: np.array([one[name] for one in each]) for name in each[0]}
    tables, squares = tables[..., rows.has_weight, :, :], None
    if rows.weights is not None:
        sums = tally([rows.groups.codes, rows.labels], rows.shape, rows.weights, squared=True)
        squares = tables * (sums / np.where(rows.totals > 0, rows.totals, 1))[rows.has_weight, :, None]
    accuracies, metrics = _metrics(Counts.of(tables, rows.classes, squares), positive_is_bad)
    return {name: one.value[..., 0, 0] for name, one in accuracies.items()} | {
        name: metric.value() for name, metric in metrics.items()
    }


def _has_small_cells(rows: Labelled) -> bool:
    return bool(rows.sizes[rows.has_weight].min() < FEWEST_PEOPLE)


def _group_rates(counts: Counts) -> dict[str, Floats]:
    names = ("selection_rate", "tpr", "fpr") if len(counts.classes) == 2 else ()
    return {name: rate(name, counts).value[1] for name in names} | {"accuracy": accuracy(counts).value[0]}


def _redrawn(rows: Labelled, chances: Floats, people: NDArray | None) -> Floats:
    """Return [draw, group, label, decision]. Where many rows are left to chance, there are fewer draws."""
    is_open, shape = is_by_chance(chances), (*rows.shape, len(rows.classes))
    certain = rows.expected(by_class(chances) * ~is_open[:, None])
    cells, chances = [rows.groups.codes[is_open], rows.labels[is_open]], chances[is_open]
    weights, rng = None if rows.weights is None else rows.weights[is_open], np.random.default_rng(0)
    n_draws = np.clip(_NUMBERS_TO_DRAW // max(len(chances), 1), _FEWEST_DRAWS, _DRAWS)
    n_draws = _FEWEST_DRAWS if _has_small_cells(rows) else n_draws
    owners = slice(None) if people is None else pd.factorize(people[is_open])[0]
    draws = (decide(chances, rng.random(len(chances))[owners]) for _ in range(n_draws))
    return certain + np.array([tally([*cells, decisions], shape, weights) for decisions in draws])


def _curve(
    fitter: "Fitter", chosen: tuple[Rule, Floats], free: tuple[Rule, Floats], test: Labelled
) -> pd.DataFrame:
    """Run from no tolerance to the gap of the best rule without a constraint."""
    settings = fitter.settings
    widest = min(fitter.goal.gap(free[1]), MAX_TOLERANCE)
    tolerances = np.linspace(0, widest, _CURVE_POINTS - 1, endpoint=False).round(4)
    rules = {
        tolerance: fitter.fit(tolerance, deterministic=settings.deterministic)
        for tolerance in {*tolerances.tolist()} - {settings.tolerance}
    }
    rules |= {widest: free, settings.tolerance: chosen}
    rules, columns = dict(sorted(rules.items())), {}
    for prefix, rows, tables in (
        ("fitting_", fitter.rows, [tables for _, tables in rules.values()]),
        ("", test, [_expected(one, test) for one, _ in rules.values()]),
    ):
        values = _values(np.stack(tables), rows)
        columns[f"{prefix}gap"] = values[settings.constraint]
        columns |= {prefix + name: values[name] for name in ACCURACIES}
    return pd.DataFrame(columns, pd.Index(list(rules), name="tolerance"))
