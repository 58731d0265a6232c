"""The audit of a run or of a table."""

import os
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gnnfair import fairness
from gnnfair.analysis import gate
from gnnfair.analysis.options import AuditOptions, with_keywords
from gnnfair.analysis.pages import page_place
from gnnfair.display import Reported
from gnnfair.errors import listing, require, warn
from gnnfair.extras import import_named
from gnnfair.fairness import Audit, ConditionalParity, Finding
from gnnfair.fairness.findings import by_harm
from gnnfair.fairness.metrics import CONDITIONAL
from gnnfair.fairness.own_metrics import named_metrics
from gnnfair.fairness.rates import Rate
from gnnfair.runs.columns import column_names
from gnnfair.runs.csv_files import write_table
from gnnfair.runs.opening import HeldOut, Reading, Source, as_run, open_held_out
from gnnfair.runs.predictions import Predictions
from gnnfair.runs.store import claim_file

if TYPE_CHECKING:
    from gnnfair.graph import Graph
    from gnnfair.report.page import Page
    from gnnfair.runs.graph_views import View


@dataclass(frozen=True, eq=False)
class Audits(Reported):
    """The audit of each sensitive attribute, all under one correction. `result[attribute]` is one of them."""

    title: str
    by_attribute: dict[str, Audit]
    conditional: dict[str, ConditionalParity]
    """By attribute, if any factor was given."""
    views: "list[View]" = field(default_factory=list)
    """With a graph, the audits by degree and by the neighbours' groups."""
    has_predictions: bool = True
    """Without them the gaps are those of the label itself."""
    failures: list[str] = field(default_factory=list)
    """Why the limits of `fail_above` and `fail_below` are not met."""

    def __getitem__(self, attribute: str) -> Audit:
        return self.by_attribute[attribute]

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def findings(self) -> list[tuple[str, Finding]]:
        """Every finding with its attribute, in order of harm."""
        found = [(name, one) for name, result in self.by_attribute.items() for one in result.findings]
        found += [(name, result.finding) for name, result in self.conditional.items() if result.finding]
        found += [
            (view.attribute, one) for view in self.views for b in view.bands for one in b.audit.findings
        ]
        return by_harm(found, lambda pair: pair[1])

    @property
    def impact(self) -> pd.DataFrame:
        """Each group's count, selection rate and impact ratio, as `csv` saves them."""
        tables = [result.impact_table(name) for name, result in self.by_attribute.items()]
        return pd.concat(tables, ignore_index=True)

    def to_dict(self) -> dict[str, Any]:
        """Return the `fairness` object of metrics.json: attribute, then metric, then gap and interval."""
        content = {name: result.to_dict() for name, result in self.by_attribute.items()}
        for view in self.views:
            for band in view.bands:
                for metric, gap in band.audit.to_dict().items():
                    content[view.attribute][metric].setdefault(f"by_{view.kind}", {})[band.name] = gap
        for name, result in self.conditional.items():
            content[name][CONDITIONAL] = result.to_dict() | {"collapsed": self.by_attribute[name].collapsed}
        return content

    def report(self) -> "Page":
        from gnnfair.report import audits, degrees  # they load rich

        page = audits.audit_page(
            self.title, self.by_attribute, self.conditional, has_predictions=self.has_predictions
        )
        page.sections += [section for section in degrees.sections(self.views) if section.blocks]
        return page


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
        `result[column]` is the `fairness.Audit` of a sensitive column. `findings` and `impact` cover them
        all. With a limit, `passed` says whether it is met, and each of the `failures` is also a warning.

    Examples
    --------
    >>> import pandas as pd, gnnfair
    >>> table = pd.DataFrame({"sex": ["f", "m"] * 100, "hired": [0, 1, 1, 1] * 50})
    >>> limit = {"statistical_parity": 0.6}
    >>> result = gnnfair.audit(table, prediction="hired", sens_attr="sex", fail_above=limit)
    >>> result["sex"]["statistical_parity"].gap, result.passed
    (0.5, True)
    """
    result = run_audit(source, options)
    for failure in result.failures:
        warn(f"The audit fails: {failure}")
    return result


def run_audit(source: Source, options: AuditOptions) -> Audits:
    metrics = _own_metrics(options.metrics)
    limits = gate.parse_limits(options.fail_above, options.fail_below, metrics)
    with (
        page_place(options.out) as save_page,
        nullcontext() if options.csv is None else claim_file(Path(options.csv)) as csv,
    ):
        held_out = _opened(source, options)
        table = held_out.table
        table = replace(
            table,
            min_group_size=options.min_group_size or table.min_group_size,
            weight=_weight(table, options),
        )
        if not (has_predictions := table.decisions is not None):
            warn("There is no --prediction or --score, so these are the gaps in the label itself.")
            table = replace(table, labels=None, decisions=table.labels)
        result = _audits(table, options, metrics)
        failures = gate.failures(
            limits, table, result.by_attribute, result.conditional, has_predictions=has_predictions
        )
        title = f"{held_out.title}. {table.description}".rstrip(". ")
        result = replace(result, title=title, has_predictions=has_predictions, failures=list(failures))
        save_page(result.report)
        if csv:
            csv.publish(lambda file: write_table(result.impact, file))
    return result


def _weight(table: Predictions, options: AuditOptions) -> str | None:
    """A repair is audited with the weights that it was fitted and judged with, unless told otherwise."""
    if options.weight is None:
        return table.weight
    return None if table.weight and options.weight == "none" else table.column_named(str(options.weight))


def _own_metrics(given: Any) -> dict[str, Any]:
    if isinstance(given, Mapping):
        return named_metrics(given)
    several = [given] if callable(given) or isinstance(given, str) else list(given or ())
    is_named = [isinstance(one, str) and ":" in one for one in several]
    return named_metrics(
        [import_named(one, "metric") if named else one for one, named in zip(several, is_named, strict=True)]
    )


def _opened(source: Source, options: AuditOptions) -> HeldOut:
    factors, run = column_names(options.given), as_run(source)
    require(
        factors or (options.bins is None and options.min_size == AuditOptions.min_size),
        "--bins and --min-size are for the factors of --given. To cut a sensitive column, give --bin.",
    )
    others = {"--given": factors, "--weight": column_names(options.weight), "--by": column_names(options.by)}
    graph = None if options.graph is None else _graph(options)
    reading = Reading.of(options, others=others, graph=graph)
    if run is None:
        require(reading.sens_attr, "Name the column of the groups with --sens-attr.")
        require(
            reading.label or reading.prediction or reading.score,
            "Name the model's output with --prediction or --score.",
        )
    return open_held_out(run or source, reading, options.split)


def _graph(options: AuditOptions) -> "Graph":
    from gnnfair.data_process import loading, objects, prepared  # they load SciPy and polars
    from gnnfair.data_process.options import Source as GraphSource
    from gnnfair.graph import Graph

    data = options.graph
    if isinstance(data, str | os.PathLike):
        source = GraphSource(data=os.fspath(data)).absolute()
        label = next(iter(column_names(options.label)), None)
        return loading.load_graph(source, label=label, expected=column_names(options.sens_attr))
    data = data.graph if isinstance(data, prepared.Prepared) else data
    return data if isinstance(data, Graph) else objects.from_object(data)


def _audits(table: Predictions, options: AuditOptions, metrics: dict[str, Any]) -> Audits:
    categorical, parts = column_names(options.categorical), table.columns(column_names(options.by))
    factors = table.columns(column_names(options.given), categorical)
    require_in_use(table.columns(categorical), [*factors, *table.sensitive, *parts])
    groupings = {name: table.attributes[[name]] for name in table.sensitive}
    references = _references(options.reference, len(groupings))
    if options.intersect:
        require(len(groupings) > 1, "--intersect needs two sensitive columns or more.")
        references.append(None if references[0] is None else " & ".join(map(str, references)))
        groupings[" & ".join(groupings)] = table.attributes[table.sensitive]

    is_named = table.weight is not None and options.weight is not None  # then a blank one is refused
    shared: dict[str, Any] = {
        "sample_weight": table.attributes[table.weight] if is_named else table.sample_weight,
        "weights_are_counts": options.weights_are_counts,
        "cluster": _clusters(table, options),
    }
    n_audits, views = len(groupings) * (1 if factors.empty else 2), []
    if options.graph is not None:
        from gnnfair.runs.graph_views import view_columns, views_of  # loads SciPy

        n_audits += len(view_columns(table))
        views = views_of(table, n_audits=n_audits, **shared)
    audits, conditional = {}, {}
    for (name, groups), base in zip(groupings.items(), references, strict=True):
        own: dict[str, Any] = (
            table.coding | shared | {"sensitive": groups, "reference": base, "n_audits": n_audits}
        )
        audits[name] = fairness.audit(
            table.y_true,
            table.y_pred,
            y_score=table.y_score,
            groups=list(table.absent_groups.get(name, ())),
            by=None if parts.empty else parts,
            metrics=metrics,
            seed=options.seed,
            **own,
        )
        if not factors.empty:
            if len(audits[name].groups) - len(audits[name].absent_groups) > 2:
                own["reference"] = None  # a conditional gap has a sign only for two groups
            conditional[name] = fairness.conditional_demographic_parity(
                table.y_pred,
                given=factors.assign(**parts),  # people are compared within their own part
                min_size=options.min_size,
                bins=options.bins,
                **own,
            )
    if auc := next(iter(audits.values())).rates.get("auc"):
        note_reversed_scores(auc)
    return Audits("", audits, conditional, views)


def _references(given: Any, n_attributes: int) -> list[Any]:
    references = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    require(
        len(references) in (0, n_attributes),
        f"Give one --reference for each sensitive column, in their order: {n_attributes}.",
    )
    return references or [None] * n_attributes


def _clusters(table: Predictions, options: AuditOptions) -> Any:
    people = table.clusters(options.cluster)
    if people is not None and options.cluster is None:
        warn(
            f"The {len(table):,} rows hold {people.max() + 1:,} people, by their {table.id_column}, and the "
            "intervals allow for that. --cluster names another unit, or none."
        )
    return people


def require_in_use(categorical: Iterable[str], in_use: Iterable[str]) -> None:
    unused = sorted(set(categorical) - set(in_use))
    require(not unused, f"--categorical names {listing(unused)}, which is not among the columns in use.")


def note_reversed_scores(auc: Rate) -> None:
    is_reversed = (auc.at(2).high < 0.5).any(axis=-1)
    if is_reversed.any():
        names = listing(auc.classes[row] for row in np.flatnonzero(is_reversed))
        warn(f"The scores for class {names} rank worse than chance. Are they another class's?")
