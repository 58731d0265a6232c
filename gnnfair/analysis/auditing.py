"""The audit of a run or of a table."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gnnfair import fairness
from gnnfair.analysis.gate import CONDITIONAL, limits
from gnnfair.analysis.options import AuditOptions, with_keywords
from gnnfair.analysis.pages import page_place
from gnnfair.display import Reported
from gnnfair.errors import listing, require, warn
from gnnfair.fairness import Audit, ConditionalParity
from gnnfair.fairness.rates import Rate
from gnnfair.runs.columns import column_names
from gnnfair.runs.opening import Reading, Source, as_run, open_held_out

if TYPE_CHECKING:
    from gnnfair.report.page import Page


@dataclass(frozen=True, eq=False)
class Audits(Reported):
    title: str
    by_attribute: dict[str, Audit]
    conditional: dict[str, ConditionalParity]
    """By attribute, if any factor was given."""
    has_predictions: bool = True
    """Without them the gaps are those of the label itself."""
    failures: list[str] = field(default_factory=list)
    """Why the limits of `fail_above` and `fail_below` are not met."""

    @property
    def passed(self) -> bool:
        return not self.failures

    def to_dict(self) -> dict[str, Any]:
        """Return the `fairness` object of metrics.json: attribute, then metric, then gap and interval."""
        content = {name: result.to_dict() for name, result in self.by_attribute.items()}
        for name, result in self.conditional.items():
            content[name][CONDITIONAL] = result.to_dict() | {"collapsed": self.by_attribute[name].collapsed}
        return content

    def report(self) -> "Page":
        from gnnfair.report.audits import audit_page  # loads rich

        predicts = self.has_predictions
        return audit_page(self.title, self.by_attribute, self.conditional, has_predictions=predicts)


@with_keywords(AuditOptions)
def audit(source: Source, options: AuditOptions) -> Audits:
    """Measure the gaps between groups, on a run or on any table of predictions.

    Parameters
    ----------
    source
        A run, a repair or the directory of either, whose test users are audited; or a file or data frame.

    Returns
    -------
    Audits
        `by_attribute` has a `fairness.Audit` for each sensitive column. With a limit, `passed` says whether
        it is met, and each of the `failures` is also a warning.

    Examples
    --------
    >>> import pandas as pd, gnnfair
    >>> table = pd.DataFrame({"sex": ["f", "m"] * 100, "hired": [0, 1, 1, 1] * 50})
    >>> limit = {"statistical_parity": 0.6}
    >>> result = gnnfair.audit(table, prediction="hired", sens_attr="sex", fail_above=limit)
    >>> result.by_attribute["sex"]["statistical_parity"].gap, result.passed
    (0.5, True)
    """
    result = run_audit(source, options)
    for failure in result.failures:
        warn(f"The audit fails: {failure}")
    return result


def run_audit(source: Source, options: AuditOptions) -> Audits:
    gate = limits(options.fail_above, options.fail_below)
    with page_place(options.out) as save:
        result, is_positive_named = _audits(source, options)
        failures = [
            failure
            for limit in gate
            for failure in limit.failures(
                result.by_attribute, result.conditional, result.has_predictions, is_positive_named
            )
        ]
        result = replace(result, failures=failures)
        save(result.report)
    return result


def _audits(source: Source, options: AuditOptions) -> tuple[Audits, bool]:
    factors, categorical, weight = map(column_names, (options.given, options.categorical, options.weight))
    require(
        factors or (options.bins is None and options.min_size == AuditOptions.min_size and not categorical),
        "--bins, --categorical and --min-size are for the factors of --given. Give one.",
    )
    others = {"--given": factors, "--weight": weight, "--categorical": categorical}
    reading, run = Reading.of(options, others=others, reads_ids=False), as_run(source)
    if run is None:
        require(reading.sens_attr, "Name the column of the groups with --sens-attr.")
        require(
            reading.label or reading.prediction or reading.score,
            "Name the model's output with --prediction or --score.",
        )
    held_out = open_held_out(run or source, reading, options.split)
    table = held_out.table
    table = replace(table, min_group_size=options.min_group_size or table.min_group_size)
    if not (has_predictions := table.decisions is not None):
        warn("There is no --prediction or --score, so these are the gaps in the label itself.")
        table = replace(table, labels=None, decisions=table.labels)
    require_in_use(table.columns(categorical), table.columns(factors))

    groupings = {name: table.attributes[[name]] for name in table.sensitive}
    is_several = isinstance(options.reference, Iterable) and not isinstance(options.reference, str)
    references: list[Any] = list(options.reference) if is_several else [options.reference]  # type: ignore[arg-type]
    require(
        len(references) in (0, len(groupings)),
        f"Give one --reference for each sensitive column, in their order: {len(groupings)}.",
    )
    references = references or [None] * len(groupings)
    if options.intersect:
        require(len(groupings) > 1, "--intersect needs two sensitive columns or more.")
        references.append(None if references[0] is None else " & ".join(map(str, references)))
        groupings[" & ".join(groupings)] = table.attributes[table.sensitive]

    shared = table.coding | {
        "sample_weight": table.columns(weight).iloc[:, 0] if weight else None,
        "weights_are_counts": options.weights_are_counts,
    }
    audits, conditional = {}, {}
    for (name, groups), base in zip(groupings.items(), references, strict=True):
        own = shared | {"sensitive": groups, "reference": base}
        audits[name] = fairness.audit(table.y_true, table.y_pred, y_score=table.y_score, **own)
        if factors:
            conditional[name] = fairness.conditional_demographic_parity(
                table.y_pred,
                given=table.columns(factors, categorical),
                min_size=options.min_size,
                bins=options.bins,
                **own | {"reference": base if len(audits[name].groups) == 2 else None},
            )
    if auc := next(iter(audits.values())).rates.get("auc"):
        note_reversed_scores(auc)
    title = f"{held_out.title}. {table.description}".rstrip(". ")
    return Audits(title, audits, conditional, has_predictions), table.is_positive_named


def require_in_use(categorical: Iterable[str], in_use: Iterable[str]) -> None:
    unused = sorted(set(categorical) - set(in_use))
    require(not unused, f"--categorical names {listing(unused)}, which is not among the columns in use.")


def note_reversed_scores(auc: Rate) -> None:
    is_reversed = (auc.at(2).high < 0.5).any(axis=-1)
    if is_reversed.any():
        names = listing(auc.classes[row] for row in np.flatnonzero(is_reversed))
        warn(f"The scores for class {names} rank worse than chance. Are they another class's?")
