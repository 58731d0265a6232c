"""A stored run, repair, study or front, with all that its report shows, and without torch or the data."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gnnfair import fairness
from gnnfair.analysis.scored import ORIGINAL
from gnnfair.analysis.studies import open_study
from gnnfair.display import Reported
from gnnfair.errors import InputError
from gnnfair.fairness import Audit
from gnnfair.fairness.columns import Column, name_of
from gnnfair.fairness.estimates import Floats
from gnnfair.fairness.postprocessing.draws import by_class
from gnnfair.fairness.postprocessing.evaluation import Evaluation, hulls_and_points
from gnnfair.fairness.postprocessing.roc import Roc
from gnnfair.fairness.postprocessing.rows import Labelled
from gnnfair.fairness.postprocessing.rule import Rule
from gnnfair.report.runs import Results
from gnnfair.runs.fronts import FRONT, StoredFront
from gnnfair.runs.record import read_run, read_written
from gnnfair.runs.repairs import REPAIR, RULE, Repair
from gnnfair.runs.stored import RunTables
from gnnfair.runs.studies import STUDY


def reopen(folder: Path) -> Results | Reported:
    if (folder / FRONT).is_file():
        return StoredFront.read(folder)
    if (folder / STUDY).is_file():
        return open_study(folder)
    run, facts, file = RunTables.of(folder), read_run(folder)[1], folder / "history.csv"
    metrics = json.loads((folder / "metrics.json").read_bytes())
    history = read_written(file) if file.is_file() else None
    try:
        results = Results(facts, metrics, _audits(run, run.predictions["prediction"]), run, history)
        return _repair(results, folder) if REPAIR in facts else results
    except (KeyError, TypeError) as error:
        raise InputError(f"The files in {folder} are damaged: {error!r}.") from error


def _audits(run: RunTables, decisions: pd.Series) -> dict[str, Audit]:
    test = run.split("test")
    return {
        name: fairness.audit(
            test["label"],
            decisions[test.index],
            y_score=run.scores("test"),
            sensitive=test[name],
            **run.audit_options(),
        )
        for name in run.sensitive
    }


def _repair(results: Results, folder: Path) -> Repair:
    run, stored = results.tables, results.metrics[REPAIR]
    processor = fairness.RandomizedPostProcessor.from_json((folder / RULE).read_bytes())
    groups = {name_of(group): group for group in processor.rule.groups}
    by_group = _numbers(stored["by_group"].values()).astype({"rows": int})
    hulls, points = _hulls(run, processor.rule, stored)
    evaluation = Evaluation(
        figures=_numbers(stored["figures"].values()).set_axis(list(stored["figures"])),
        by_group=by_group.set_axis(
            pd.Index([groups[name] for name in stored["by_group"]], tupleize_cols=False)
        ),
        absent_groups=[groups[name] for name in stored["absent_groups"]],
        accuracy_change=(stored["accuracy_change"]["expected"], *stored["accuracy_change"]["interval"]),
        curve=_numbers(stored["curve"]).set_index("tolerance"),
        **{name: stored[name] for name in ("by_chance", "between_draws", "changed", "draws")},
        hulls=hulls,
        points=points,
    )
    written = read_written(folder / "predictions.csv", [ORIGINAL], usecols=[ORIGINAL])[ORIGINAL]
    before = _audits(run, written.map({str(name): name for name in run.classes}))
    return Repair(
        processor,
        evaluation,
        run.config,
        results.facts,
        results.metrics,
        before,
        results.audits,
        run.predictions,
        run.users,
        results.history,
        folder,
    )


def _numbers(rows: Any) -> pd.DataFrame:
    return pd.DataFrame(list(rows)).drop(columns="reason", errors="ignore").astype(float)


def _hulls(run: RunTables, rule: Rule, stored: dict[str, Any]) -> tuple[dict[Any, Floats], ...]:
    if len(rule.classes) > 2:
        return {}, {}
    rows, weight = run.split(stored["fitted_on"]), stored["weight"]
    known = run.attributes().loc[rows.index]
    if weight:
        rows, known = rows[known[weight] > 0], known[known[weight] > 0]
    fitting = Labelled(
        rows[["score"]].to_numpy(float),
        (rows["label"] == rule.classes[1]).to_numpy(np.int8),
        rule.classes,
        Column(rule.group_codes(known[stored["sens_attr"]]), rule.groups),
        known[weight].to_numpy(float) if weight else None,
    )
    expected = fitting.expected(by_class(rows["probability"].to_numpy(float)))
    return hulls_and_points(rule.groups, Roc.by_group(fitting), expected)
