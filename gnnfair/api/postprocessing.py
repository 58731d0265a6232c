"""From a run or a table of scores to a rule, judged on rows that it was not fitted on."""

import logging
import os
from collections.abc import Hashable
from contextlib import nullcontext
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.api import cases as opening
from gnnfair.api.cases import SPLITS, TEST, TRAIN, VAL, Cases
from gnnfair.api.samples import Names, as_names
from gnnfair.api.scored import ID, TableSource, decide_rows, has_group, require_free_names
from gnnfair.checked import flag
from gnnfair.errors import listing, require
from gnnfair.fairness import Audit, RandomizedPostProcessor, audit
from gnnfair.fairness.columns import MISSING, Column, as_column
from gnnfair.fairness.inputs import MissingGroups, as_weights, require_whole, settle_missing
from gnnfair.fairness.performance import performance
from gnnfair.fairness.postprocessing.draws import MAX_SEED, by_class
from gnnfair.fairness.postprocessing.evaluation import evaluate
from gnnfair.fairness.postprocessing.goal import Settings
from gnnfair.fairness.postprocessing.rows import Labelled
from gnnfair.runs.directory import claim, require_free
from gnnfair.runs.record import FORMAT, Run
from gnnfair.runs.repairs import REPAIR, Repair, evaluation_json, write_repair
from gnnfair.runs.results import json_rows

log = logging.getLogger(__name__)


def postprocess(
    source: Run | TableSource,
    *,
    out: str | os.PathLike[str] | None = None,
    sens_attr: Names = (),
    weight: str | None = None,
    missing_groups: MissingGroups | None = None,
    seed: int = 0,
    label: str | None = None,
    score: Names = (),
    prediction: str | None = None,
    threshold: float | None = None,
    positive_class: Hashable = None,
    unlabelled: str | None = None,
    id: str | None = None,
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
    columns: dict[str, Any] = {
        **{"label": label, "score": as_names(score), "prediction": prediction, "threshold": threshold},
        **{"positive_class": positive_class, "unlabelled": unlabelled, "id": id, "test_share": test_share},
    }
    place = source if isinstance(source, Run | pd.DataFrame) else Path(source).expanduser()
    require(not isinstance(place, Path) or place.exists(), f"There is no run or file {place}.")
    if isinstance(place, Run) or (isinstance(place, Path) and place.is_dir()):
        given = [flag(name) for name, value in columns.items() if value not in (None, [])]
        require(not given, f"A run has its own labels, scores and split, so leave out {listing(given)}.")
        cases = opening.of_run(place, as_names(sens_attr), weight)
    else:
        cases = opening.of_table(place, as_names(sens_attr), weight, seed=seed, **columns)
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
    weights = as_weights(cases.attributes[cases.weight] if cases.weight else None, are_counts=False)
    fitted_on = VAL if (cases.splits == VAL).any() else TRAIN
    is_fitting, is_test = (splits == fitted_on) & (weights is None or weights > 0), splits == TEST
    require(
        is_fitting.any() and is_test.any() and (weights is None or weights[is_test].any()),
        f"A rule needs rows to be fitted on and rows to be judged on. There are {is_fitting.sum():,} "
        f"and {is_test.sum():,}.",
    )
    fitting = Labelled.of(
        cases.scores[is_fitting],
        pd.Categorical.from_codes(cases.labels[is_fitting], cases.classes),
        sensitive[is_fitting],
        None if weights is None else weights[is_fitting],
        _positive_class(cases),
        cases.classes,
        "keep",
    )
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
        log.warning("Rows whose group is missing, or new to the rule, get no decision: %s.", f"{undecided:,}")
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
    )

    before, after = (_audits(cases, one, is_test) for one in (cases.decisions, decisions))
    options = asdict(settings) | {"sens_attr": cases.sensitive, "weight": cases.weight, "seed": seed}
    metrics = _metrics(cases, splits, decisions, after)
    metrics[REPAIR] = {
        **options,
        "fitted_on": SPLITS[fitted_on],
        "fitting_rows": len(fitting.labels),
        "rows_left_out": int((splits != cases.splits).sum()),
        "collapsed": rule.collapsed or metrics["test"]["collapsed"],
        "caution": fitting.caution(),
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
        ID: np.arange(1, len(splits) + 1) if cases.ids is None else cases.ids,
        "split": pd.Categorical.from_codes(splits, SPLITS),
        "label": pd.Categorical.from_codes(cases.labels, cases.classes),
        **decided,
        "original_prediction": pd.Categorical.from_codes(cases.decisions, cases.classes),
    }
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


def _metrics(cases: Cases, splits: NDArray, decisions: NDArray, audits: dict[str, Audit]) -> dict[str, Any]:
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
        "dropped_rows": {name: result.dropped_rows for name, result in audits.items()},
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
