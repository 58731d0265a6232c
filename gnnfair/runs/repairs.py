"""What post-processing gives, and its files, which are those of a run with a rule in place of weights."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from gnnfair.display import Reported
from gnnfair.fairness import Audit
from gnnfair.fairness.columns import name_of
from gnnfair.runs.record import to_json
from gnnfair.runs.users import write_users

if TYPE_CHECKING:
    from gnnfair.fairness import RandomizedPostProcessor
    from gnnfair.fairness.postprocessing.evaluation import Evaluation

RULE = "rule.json"
REPAIR = "repair"
"""The key that config.json, run.json and metrics.json have if the run is post-processed."""


@dataclass(frozen=True, eq=False)
class Repair(Reported):
    rule: "RandomizedPostProcessor"
    evaluation: "Evaluation"
    config: dict[str, Any]
    facts: dict[str, Any]
    metrics: dict[str, Any]
    audits_before: dict[str, Audit]
    audits: dict[str, Audit]
    """By sensitive attribute, on the test rows."""
    predictions: pd.DataFrame
    users: pd.DataFrame | None
    history: pd.DataFrame | None
    directory: Path | None = None

    @property
    def figures(self) -> pd.DataFrame:
        """The accuracies and gaps, before and after. `Evaluation.figures` lists the columns."""
        return self.evaluation.figures


def is_collapsed(metrics: dict[str, Any]) -> bool:
    """Of a run's metrics, post-processed or not."""
    return metrics.get(REPAIR, metrics["test"])["collapsed"]


def write_repair(repair: Repair, folder: Path) -> None:
    from gnnfair.runs.table_files import write_table

    for name, content in (("config", repair.config), ("run", repair.facts), ("metrics", repair.metrics)):
        (folder / f"{name}.json").write_text(to_json(content), encoding="utf-8")
    (folder / RULE).write_text(repair.rule.to_json(), encoding="utf-8")
    write_table(repair.predictions, folder / "predictions.csv")
    if repair.users is not None:
        write_users(repair.users, folder)
    if repair.history is not None:
        write_table(repair.history, folder / "history.csv")


def evaluation_json(evaluation: "Evaluation") -> dict[str, Any]:
    change, *limits = evaluation.accuracy_change
    groups = evaluation.by_group.rename(index=name_of)
    return {
        "figures": {name: _strict(row) for name, row in evaluation.figures.to_dict("index").items()},
        "accuracy_change": {"expected": change, "interval": limits},
        "worse": evaluation.worse,
        **{name: getattr(evaluation, name) for name in ("by_chance", "between_draws", "changed", "draws")},
        "by_group": {name: _strict(row) for name, row in groups.to_dict("index").items()},
        "absent_groups": list(map(name_of, evaluation.absent_groups)),
        "curve": [_strict(row) for row in evaluation.curve.reset_index().to_dict("records")],
    }


def _strict(row: dict[str, float]) -> dict[str, Any]:
    undefined = [name for name, value in row.items() if not math.isfinite(value)]
    reason = {"reason": "a rate has no row to be estimated from, or a ratio divides by 0"}
    return row | dict.fromkeys(undefined) | (reason if undefined else {})
