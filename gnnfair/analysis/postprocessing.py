"""From a run or a table of scores to a rule, judged on rows that it was not fitted on."""

import os
from collections.abc import Hashable
from contextlib import nullcontext
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.analysis import cases as opening
from gnnfair.analysis.cases import TEST, TRAIN, VAL, Cases
from gnnfair.analysis.decisions import decide_rows, has_group, id_columns, require_free_names
from gnnfair.analysis.scored import (
    ORIGINAL,
    ColumnName,
    ColumnNames,
    TableSource,
    column_name,
    column_names,
    run_in,
)
from gnnfair.checked import flag
from gnnfair.errors import InputError, listing, require, warn
from gnnfair.fairness import Audit, RandomizedPostProcessor, audit
from gnnfair.fairness.columns import MISSING, Column, as_column
from gnnfair.fairness.estimates import Floats
from gnnfair.fairness.inputs import MissingGroups, as_weights, in_rows, require_whole, settle_missing
from gnnfair.fairness.performance import performance
from gnnfair.fairness.postprocessing.draws import MAX_SEED, by_class, checked_ids, people_of
from gnnfair.fairness.postprocessing.evaluation import evaluate
from gnnfair.fairness.postprocessing.goal import Settings
from gnnfair.fairness.postprocessing.rows import Labelled
from gnnfair.names import SPLITS
from gnnfair.runs.directory import claim, require_free
from gnnfair.runs.record import FORMAT, Run
from gnnfair.runs.repairs import REPAIR, Repair, evaluation_json, write_repair
from gnnfair.runs.results import json_rows


def postprocess(
    source: "Run | TableSource",
    *,
    out: str | os.PathLike[str] | None = None,
    sens_attr: ColumnNames = (),
    weight: ColumnName | None = None,
    missing_groups: MissingGroups | None = None,
    seed: int = 0,
    label: ColumnName | None = None,
    score: ColumnNames = (),
    prediction: ColumnName | None = None,
    threshold: float | None = None,
    positive_class: Hashable = None,
    unlabelled: str | None = None,
    id: ColumnName | None = None,
    test_share: float | None = None,
    **settings: Any,
) -> Repair:
    """Fit a rule on a run's validation users, or on part of a table, and judge it on the test rows.

    `source` is a `Run`, its directory, a file or a data frame. The options are the flags of `gnnfair
    postprocess`, and `settings` are those of `RandomizedPostProcessor`. Without `out` nothing is written.
    """
    processor = RandomizedPostProcessor().set_params(**settings)
    checked = Settings(**processor.get_params())
    require_whole("--seed", seed, 0, MAX_SEED)
    folder = None if out is None else Path(out).expanduser()
    if folder:
        require_free(folder)
    label, prediction, weight, id = map(column_name, (label, prediction, weight, id))
    columns: dict[str, Any] = {
        **{"label": label, "score": column_names(score), "prediction": prediction, "threshold": threshold},
        **{"positive_class": positive_class, "unlabelled": unlabelled, "id": id, "test_share": test_share},
    }
    if (place := run_in(source)) is not None:
        given = [flag(name) for name, value in columns.items() if value not in (None, [])]
        require(not given, f"A run has its own labels, scores and split, so leave out {listing(given)}.")
        cases = opening.of_run(place, column_names(sens_attr), weight)
    else:
        cases = opening.of_table(
            cast("TableSource", source), column_names(sens_attr), weight, seed=seed, **columns
        )
    if missing_groups:
        cases = replace(cases, config=cases.config | {"missing_groups": missing_groups})
    with claim(folder, numbered=False) if folder else nullcontext() as workspace:
        repair = _repair(cases, processor, checked, int(seed))
        if workspace:
            repair = replace(repair, directory=workspace.out)
            workspace.publish(lambda stage: _write(repair, stage))
    return repair


def _repair(cases: Cases, processor: RandomizedPostProcessor, settings: Settings, seed: int) -> Repair:
    sensitive, splits = cases.attributes[cases.sensitive], _splits_with_groups(cases)
    fitted_on = VAL if (cases.splits == VAL).any() else TRAIN
    if fitted_on == TRAIN:
        warn("With no labelled val rows the rule is fitted on the train rows, whose scores may flatter it.")
    is_offered, is_test = splits == fitted_on, splits == TEST
    weights = _weights(cases, is_offered | is_test)
    is_fitting = is_offered & (weights is None or weights > 0)
    require(
        is_fitting.any() and is_test.any() and (weights is None or weights[is_test].any()),
        f"A rule needs rows to be fitted on and rows to be judged on. There are {is_fitting.sum():,} "
        f"and {is_test.sum():,}.",
    )
    people = None if cases.ids is None else _test_people(cases.ids, is_fitting, is_test)
    fitting = Labelled.of(
        cases.scores[is_offered],
        pd.Categorical.from_codes(cases.labels[is_offered], cases.classes),
        sensitive[is_offered],
        None if weights is None else weights[is_offered],
        _positive_class(cases),
        cases.classes,
        "keep",
    )
    left_out = cases.splits[splits != cases.splits]
    fitting = replace(fitting, dropped=int((left_out == fitted_on).sum()))
    fitter = processor.fit_rows(settings, fitting, cases.sensitive)
    rule = processor.rule_ = replace(
        processor.rule,
        seed=seed,
        score_columns=cases.score_columns,
        id_column=cases.id_column,
        label_column=cases.label,
    )
    groups = rule.group_codes(sensitive, needed=is_test)
    if undecided := int((groups == MISSING).sum()):
        warn(f"Rows whose group is missing, or new to the rule, get no decision: {undecided:,}.")
    decisions, columns = decide_rows(rule, cases.scores, groups, cases.ids, seed)
    predictions = _predictions(cases, splits, columns)
    test = Labelled(
        cases.scores[is_test],
        cases.labels[is_test],
        cases.classes,
        Column(groups[is_test], rule.groups),
        None if weights is None else weights[is_test],
    )
    evaluation = evaluate(
        fitter,
        rule,
        test,
        before=cases.decisions[is_test],
        after=decisions[is_test],
        fitting_before=cases.decisions[is_fitting],
        people=people,
        positive_is_bad=cases.config.get("positive_is") == "bad",
    )

    before, after = (_audits(cases, one, is_test) for one in (cases.decisions, decisions))
    options = asdict(settings) | {"sens_attr": cases.sensitive, "weight": cases.weight, "seed": seed}
    metrics = _metrics(cases, splits, decisions, after, int((left_out == TEST).sum()))
    metrics[REPAIR] = {
        **options,
        "fitted_on": SPLITS[fitted_on],
        "fitting_rows": len(fitting.labels),
        "rows_left_out": len(left_out),
        "rows_without_split": cases.rows_without_split,
        "rows_without_weight": int((is_offered & ~is_fitting).sum()),
        "repeated_test_rows": 0 if people is None else len(people) - len(pd.unique(people)),
        "collapsed": rule.collapsed or metrics["test"]["collapsed"],
        "caution": " ".join(fitter.cautions) or None,
        **evaluation_json(evaluation),
        "fairness_before": {name: result.to_dict() for name, result in before.items()},
    }
    others = cases.attributes.drop(columns=cases.audited)
    return Repair(
        rule=processor,
        evaluation=evaluation,
        config=cases.config | {REPAIR: options},
        facts=_facts(cases),
        metrics=metrics,
        audits_before=before,
        audits=after,
        predictions=predictions,
        users=None if others.empty else others,
        history=cases.history,
    )


def _weights(cases: Cases, in_use: NDArray) -> Floats | None:
    """A row that neither fits nor judges the rule needs no weight."""
    if not cases.weight:
        return None
    values = cases.attributes[cases.weight]
    if (is_spared := values.isna().to_numpy() & ~in_use).any():
        values = (values if pd.api.types.is_numeric_dtype(values) else values.astype(object)).mask(
            is_spared, 0
        )
    return as_weights(values, are_counts=False)


def _test_people(ids: pd.Series, is_fitting: NDArray, is_test: NDArray) -> NDArray:
    """Number the test rows' ids, none of which may have helped to fit the rule."""
    people, is_fitted = people_of(checked_ids(ids)), np.zeros(len(ids), bool)
    is_fitted[people[is_fitting]] = True
    if (is_shared := is_test & is_fitted[people]).any():
        examples = listing(ids[is_shared].unique(), 3)
        raise InputError(
            f"A test row has the id of a fitting row ({examples}) {in_rows(is_shared)}, which would flatter "
            "the rule. Put all of a person's rows in one split, as --test-share does. If these are "
            "different people, give them different ids."
        )
    return people[is_test]


def _positive_class(cases: Cases) -> Hashable:
    return cases.classes[1] if len(cases.classes) == 2 else None


def _splits_with_groups(cases: Cases) -> NDArray:
    """Apply the policy on missing groups. A dropped row has no decision, so it can be in no split."""
    sensitive, policy = cases.attributes[cases.sensitive], cases.config["missing_groups"]
    columns = [(f"The sensitive attribute {name!r}", values) for name, values in sensitive.items()]
    in_use = cases.splits != MISSING
    settle_missing([(what, as_column(values, what).subset(in_use)) for what, values in columns], policy)
    return np.where(has_group(sensitive), cases.splits, MISSING) if policy == "drop" else cases.splits


def _predictions(cases: Cases, splits: NDArray, decided: dict[str, Any]) -> pd.DataFrame:
    columns = {
        "split": pd.Categorical.from_codes(splits, pd.Index(SPLITS)),
        "label": pd.Categorical.from_codes(cases.labels, cases.classes),
        **decided,
        ORIGINAL: pd.Categorical.from_codes(cases.decisions, cases.classes),
    }
    columns = id_columns(cases.ids, cases.id_column, columns) | columns
    require_free_names(cases.audited, columns)
    return pd.DataFrame(columns | dict(cases.attributes[cases.audited].items()), copy=False)


def _audits(cases: Cases, decisions: NDArray, rows: NDArray) -> dict[str, Audit]:
    """These are what `gnnfair audit` finds in the output."""
    labels, decided = (
        pd.Categorical.from_codes(codes[rows], cases.classes) for codes in (cases.labels, decisions)
    )
    return {
        name: audit(
            labels,
            decided,
            y_score=cases.scores[rows],
            sensitive=cases.attributes.loc[rows, [name]],
            positive_class=_positive_class(cases),
            positive_is=cases.config.get("positive_is"),
            classes=cases.classes,
            missing_groups=cases.config["missing_groups"],
        )
        for name in cases.audited
    }


def _metrics(
    cases: Cases, splits: NDArray, decisions: NDArray, audits: dict[str, Audit], dropped: int
) -> dict[str, Any]:
    """`dropped` counts the test rows without a group, which the audits never saw."""
    metrics: dict[str, Any] = {
        "format": FORMAT,
        "label": cases.label,
        "positive_class": _positive_class(cases),
    }
    for split in (TEST, VAL):
        if (rows := (splits == split) & (decisions != MISSING)).any():
            scores = by_class(cases.scores[rows, 0] if len(cases.classes) == 2 else cases.scores[rows])
            metrics[SPLITS[split]] = performance(cases.labels[rows], decisions[rows], scores)
    return metrics | {
        "fairness": {name: result.to_dict() for name, result in audits.items()},
        "groups": {name: json_rows(result.by_group) for name, result in audits.items()},
        "dropped_rows": {name: dropped + result.dropped_rows for name, result in audits.items()},
    }


def _facts(cases: Cases) -> dict[str, Any]:
    classes = sorted(cases.classes)
    return {
        "format": FORMAT,
        "classes": classes,
        "positive": classes.index(cases.classes[1]) if len(classes) == 2 else None,
        "data": cases.data,
        REPAIR: {"source": cases.title},
        "versions": {name: version(name) for name in ("gnnfair", "numpy", "scipy")},
    }


def _write(repair: Repair, folder: Path) -> None:
    from gnnfair.report.repairs import repair_html

    write_repair(repair, folder)
    (folder / "report.html").write_text(repair_html(repair), encoding="utf-8")
