"""A post-processed run. Its files are those of a run, with a rule in place of the weights."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from gnnfair.errors import InputError
from gnnfair.fairness import Audit, RandomizedPostProcessor
from gnnfair.fairness.columns import MISSING, Column, name_of
from gnnfair.fairness.postprocessing.draws import by_class
from gnnfair.fairness.postprocessing.evaluation import Evaluation, hulls_and_points
from gnnfair.fairness.postprocessing.roc import Roc
from gnnfair.fairness.postprocessing.rows import Labelled
from gnnfair.fairness.postprocessing.rule import Rule
from gnnfair.runs.metadata import REPAIR
from gnnfair.runs.predictions import Predictions
from gnnfair.runs.run import Run

RULE = "rule.json"
_PLAIN_FIELDS = ("by_chance", "between_draws", "changed", "draws")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Repair(Run):
    """A run whose decisions are those of a fitted rule. `postprocess` makes one.

    Attributes
    ----------
    rule
        The fitted `RandomizedPostProcessor`.
    figures, evaluation
        The accuracies and gaps before and after, and all else that was measured on the test rows.
    audits_before
        As `audits`, of the model's own decisions.
    """

    rule: RandomizedPostProcessor

    @cached_property
    def evaluation(self) -> Evaluation:
        try:
            return _read_evaluation(self.metrics[REPAIR], self.rule.rule, self.table)
        except (KeyError, TypeError) as error:
            raise InputError(f"The files in {self.directory} are damaged: {error!r}.") from error

    @property
    def figures(self) -> pd.DataFrame:
        return self.evaluation.figures

    @cached_property
    def audits_before(self) -> dict[str, Audit]:
        return replace(self.test, decisions=self.test.original_decisions).audits()

    def write(self, folder: Path) -> None:
        super().write(folder)
        (folder / RULE).write_text(self.rule.to_json(), encoding="utf-8")

    @classmethod
    def read(cls, folder: Path, table: Predictions, **parts: Any) -> Self:
        rule = RandomizedPostProcessor.from_json((folder / RULE).read_bytes())
        table = replace(table, id_column=rule.rule.id_column)
        return cls(table=table, rule=rule, directory=folder.resolve(), **parts)


def evaluation_json(evaluation: Evaluation) -> dict[str, Any]:
    change, *limits = evaluation.accuracy_change
    groups = evaluation.by_group.rename(index=name_of)
    return {
        "figures": {name: _strict(row) for name, row in evaluation.figures.to_dict("index").items()},
        "accuracy_change": {"expected": change, "interval": limits},
        "worse": evaluation.worse,
        **{name: getattr(evaluation, name) for name in _PLAIN_FIELDS},
        "by_group": {name: _strict(row) for name, row in groups.to_dict("index").items()},
        "absent_groups": list(map(name_of, evaluation.absent_groups)),
        "curve": [_strict(row) for row in evaluation.curve.reset_index().to_dict("records")],
    }


def rule_rows(table: Predictions, groups: Column, weights: Any) -> Labelled:
    """Return the rows as a rule takes them, which is with the negative of two classes first."""
    assert table.scores is not None
    classes = table.classes[:: -1 if table.positive == 0 else 1]
    return Labelled(
        np.asarray(table.scores, float), rule_codes(table, table.labels), classes, groups, weights
    )


def rule_codes(table: Predictions, codes: Any) -> Any:
    """Turn the table's class codes into the rule's, or back."""
    return np.where(codes == MISSING, codes, 1 - codes) if table.positive == 0 else codes


def _strict(row: dict[str, float]) -> dict[str, Any]:
    undefined = [name for name, value in row.items() if not math.isfinite(value)]
    reason = {"reason": "a rate has no row to be estimated from, or a ratio divides by 0"}
    return row | dict.fromkeys(undefined) | (reason if undefined else {})


def _read_evaluation(stored: dict[str, Any], rule: Rule, table: Predictions) -> Evaluation:
    groups = {name_of(group): group for group in rule.groups}
    present = pd.Index([groups[name] for name in stored["by_group"]], tupleize_cols=False, name="group")
    hulls, points = _hulls(table.split(stored["fitted_on"]), rule, stored)
    return Evaluation(
        figures=_numbers(stored["figures"].values()).set_axis(list(stored["figures"])),
        by_group=_numbers(stored["by_group"].values()).astype({"rows": int}).set_axis(present),
        absent_groups=[groups[name] for name in stored["absent_groups"]],
        accuracy_change=(stored["accuracy_change"]["expected"], *stored["accuracy_change"]["interval"]),
        curve=_numbers(stored["curve"]).set_index("tolerance"),
        **{name: stored[name] for name in _PLAIN_FIELDS},
        hulls=hulls,
        points=points,
    )


def _numbers(rows: Any) -> pd.DataFrame:
    return pd.DataFrame(list(rows)).drop(columns="reason", errors="ignore").astype(float)


def _hulls(table: Predictions, rule: Rule, stored: dict[str, Any]) -> tuple[dict[Any, Any], ...]:
    """The files do not hold the ROC hulls, which the fitting rows give again."""
    weight, fitted = stored["weight"], rule.groups[: len(rule.groups) - len(stored.get("small_groups", ()))]
    if len(rule.classes) > 2 or not {*rule.attributes, *filter(None, [weight])} <= set(table.attributes):
        return {}, {}
    codes = rule.group_codes(table.attributes[rule.attributes])
    is_fitting = (codes < len(fitted)) & (not weight or table.attributes[weight].to_numpy(float) > 0)
    table, groups = table.take(is_fitting), Column(codes[is_fitting], fitted)
    fitting = rule_rows(table, groups, table.attributes[weight].to_numpy(float) if weight else None)
    expected = fitting.expected(by_class(np.asarray(table.chances, float)[:, 0]))
    return hulls_and_points(fitted, Roc.by_group(fitting), expected)
