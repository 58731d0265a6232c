"""The audit of a run or of a file."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from gnnfair import fairness
from gnnfair.analysis.pages import Out, page_file, save_page
from gnnfair.analysis.samples import Names, Sample, Source, note_reversed_scores, open_sample
from gnnfair.analysis.scored import column_names
from gnnfair.display import Reported
from gnnfair.errors import require, warn
from gnnfair.fairness import Audit, ConditionalParity
from gnnfair.fairness.classes import Classes
from gnnfair.fairness.conditional import MIN_SIZE
from gnnfair.fairness.gaps import PositiveIs
from gnnfair.fairness.inputs import MissingGroups

if TYPE_CHECKING:
    from gnnfair.report.page import Page

CONDITIONAL = "conditional_demographic_parity"


@dataclass(frozen=True, eq=False)
class Audits(Reported):
    title: str
    by_attribute: dict[str, Audit]
    conditional: dict[str, ConditionalParity]
    """By attribute, if any factor was given."""
    has_predictions: bool = True
    """Without them the gaps are those of the label itself."""
    is_positive_named: bool = False

    def to_dict(self) -> dict[str, Any]:
        """Return the `fairness` object of metrics.json: attribute, then metric, then gap and interval."""
        content = {name: result.to_dict() for name, result in self.by_attribute.items()}
        for name, result in self.conditional.items():
            content[name][CONDITIONAL] = result.to_dict() | {"collapsed": self.by_attribute[name].collapsed}
        return content

    def report(self) -> "Page":
        from gnnfair.report.audits import audit_page

        predicts = self.has_predictions
        return audit_page(self.title, self.by_attribute, self.conditional, has_predictions=predicts)


def audit(
    source: Source,
    *,
    label: str | None = None,
    prediction: str | None = None,
    score: Names = (),
    sens_attr: Names = (),
    intersect: bool = False,
    reference: Names = (),
    given: Names = (),
    categorical: Names = (),
    bins: int | None = None,
    min_size: int = MIN_SIZE,
    min_group_size: int = 1,
    threshold: float | None = None,
    positive_class: Hashable = None,
    positive_is: PositiveIs = None,
    weight: str | None = None,
    weights_are_counts: bool = False,
    missing_groups: MissingGroups | None = None,
    unlabelled: str | None = None,
    split: str | None = None,
    out: Out = None,
) -> Audits:
    """Audit a run's test users, or the rows of a file. The options are the flags of `gnnfair audit`."""
    attributes, factors, file = column_names(sens_attr), column_names(given), page_file(out)
    require(
        factors or not (categorical or bins is not None or min_size != MIN_SIZE),
        "--bins, --categorical and --min-size are for the factors of --given. Give one.",
    )
    others = {"--sens-attr": attributes, "--given": factors, "--weight": column_names(weight)}
    others["--categorical"] = column_names(categorical)
    sample = open_sample(
        source, others, label=label, score=score, prediction=prediction, unlabelled=unlabelled, split=split
    )
    require(attributes or sample.run, "Name the column of the groups with --sens-attr.")
    sensitive = sample.columns(attributes or (sample.run.sensitive if sample.run else []))
    groupings = {str(name): sensitive[[name]] for name in sensitive}
    references: list[Any] = [reference] if isinstance(reference, str) else list(reference)
    require(
        len(references) in (0, len(groupings)),
        f"Give one --reference for each sensitive column, in their order: {len(groupings)}.",
    )
    references = references or [None] * len(groupings)
    if intersect:
        require(len(groupings) > 1, "--intersect needs two sensitive columns or more.")
        references.append(None if references[0] is None else " & ".join(map(str, references)))
        groupings[" & ".join(groupings)] = sensitive

    shared: dict[str, Any] = {
        "sample_weight": sample.columns(weight).iloc[:, 0] if weight else None,
        "weights_are_counts": weights_are_counts,
        "positive_class": sample.positive_class if positive_class is None else positive_class,
        "positive_is": positive_is or (sample.run.positive_is(positive_class) if sample.run else None),
        "missing_groups": missing_groups or sample.missing_groups,
    }
    sample = replace(sample, scores=sample.paired_scores(shared["positive_class"]))
    labels, predictions, classes = _outcomes(sample, threshold, shared["positive_class"])
    shared["classes"], audits, conditional = classes, {}, {}
    for (name, groups), base in zip(groupings.items(), references, strict=True):
        options = shared | {"sensitive": groups, "reference": base}
        audits[name] = fairness.audit(
            labels, predictions, y_score=sample.scores, min_group_size=min_group_size, **options
        )
        if factors:
            options |= {"reference": base if len(audits[name].groups) == 2 else None}
            conditional[name] = fairness.conditional_demographic_parity(
                predictions,
                given=sample.columns(factors, categorical),
                min_size=min_size,
                min_group_size=min_group_size,
                bins=bins,
                **options,
            )
    if auc := next(iter(audits.values())).rates.get("auc"):
        note_reversed_scores(auc)
    run_names_it = sample.run is not None and sample.run.config.get("positive_class") is not None
    result = Audits(
        sample.title,
        audits,
        conditional,
        has_predictions=sample.predictions is not None or sample.scores is not None,
        is_positive_named=positive_class is not None or run_names_it,
    )
    if file:
        save_page(result.report(), file)
    return result


def _outcomes(sample: Sample, threshold: float | None, positive_class: Hashable) -> tuple[Any, Any, Any]:
    """Return the labels, the predictions and their classes."""
    if sample.predictions is not None and (threshold is None or not sample.run):
        require(threshold is None, "--threshold has no use beside --prediction.")
        return sample.labels, sample.predictions, sample.classes
    if sample.scores is None:
        require(sample.labels is not None, "Name the model's output with --prediction or --score.")
        require(threshold is None, "--threshold needs a --score.")
        warn("There is no --prediction or --score, so these are the gaps in the label itself.")
        return None, sample.labels, sample.classes
    coded = Classes.of(sample.labels, None, positive_class, sample.classes)
    codes = coded.decide(coded.scores(sample.scores), threshold)
    return sample.labels, pd.Categorical.from_codes(codes, coded.names), coded.names
