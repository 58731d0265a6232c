"""A finished run, and its files."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from gnnfair.display import Reported
from gnnfair.errors import listing
from gnnfair.fairness import Audit
from gnnfair.fairness.estimates import RISK, critical_value, proportion
from gnnfair.runs.csv_files import write_table
from gnnfair.runs.metadata import FORMAT, REPAIR, Metadata
from gnnfair.runs.predictions import Predictions
from gnnfair.runs.store import to_json
from gnnfair.runs.users import write_users

PREDICTIONS, HISTORY, METRICS = "predictions.csv", "history.csv", "metrics.json"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Run(Reported):
    """A trained model's predictions, figures and record. `train` makes one, and `load_run` opens one.

    Attributes
    ----------
    predictions, users, history
        The data frames of predictions.csv, users.csv and history.csv.
    metrics
        The content of metrics.json.
    audits
        By sensitive attribute, the `fairness.Audit` of the test users.
    config, metadata
        Every option, resolved; and the classes, the data's hash, the best epoch and the versions.
    table
        The predictions with all that is known of each user, as the analyses take them.
    model
        The trained model, or a list with each fold's. It is None in a run that was loaded, which
        `predict` takes all the same.
    directory
        Where the run was written, if it was.
    """

    config: dict[str, Any]
    metadata: Metadata
    metrics: dict[str, Any] = field(default_factory=dict)
    table: Predictions
    history: pd.DataFrame | None = None
    model: Any = None
    learner: Any = None
    """What `predict` scores other data with, in a run that was not loaded."""
    directory: Path | None = None

    @classmethod
    def of(cls, table: Predictions, **parts: Any) -> Self:
        """Make a run from its predictions, and measure them. `parts` are the other fields."""
        run = cls(table=table, **parts)
        run.metrics.update(_metrics(run))
        return run

    @cached_property
    def test(self) -> Predictions:
        return self.table.judged_on(self.table.in_split("test"))

    @cached_property
    def audits(self) -> dict[str, Audit]:
        return self.test.audits()

    @cached_property
    def predictions(self) -> pd.DataFrame:
        return self.table.to_frame()

    @property
    def users(self) -> pd.DataFrame | None:
        others = self.table.attributes.drop(columns=self.table.sensitive)
        return None if others.empty else others

    @property
    def collapsed(self) -> bool:
        """Whether nearly every test user gets one answer."""
        return is_collapsed(self.metrics)

    @property
    def accuracy_interval(self) -> tuple[float, float]:
        """The 95% limits of the test accuracy."""
        test = self.metrics["test"]
        found = proportion(np.array(test["accuracy"]), np.array(test["size"]), critical_value(RISK / 2))
        return float(found.low), float(found.high)

    def write(self, folder: Path) -> None:
        """Write all but the model's own files and the report."""
        contents = {"config.json": self.config, "run.json": self.metadata.to_dict(), METRICS: self.metrics}
        for name, content in contents.items():
            (folder / name).write_text(to_json(content), encoding="utf-8")
        predictions, users, ids = self.predictions, self.users, self.table.ids
        if users is not None and ids is not None and ids.is_unique:
            write_users(ids, users, folder)
        elif users is not None:  # nothing else would tie them to their rows
            predictions = predictions.join(users.drop(columns=predictions.columns, errors="ignore"))
        write_table(predictions, folder / PREDICTIONS)
        if self.history is not None:
            self.history.to_csv(folder / HISTORY, index=False)

    def __repr__(self) -> str:
        test, place = self.metrics["test"], f" in {self.directory}" if self.directory else ""
        what = f"{self.table.label} on {self.metadata.data.name}"
        return f"<{type(self).__name__}{place}: {what}, test accuracy {test['accuracy']:.3f}>"


def is_collapsed(metrics: dict[str, Any]) -> bool:
    """Of a run's metrics, post-processed or not."""
    return metrics.get(REPAIR, metrics["test"])["collapsed"]


def _metrics(run: Run) -> dict[str, Any]:
    table, audits = run.table, run.audits
    metrics: dict[str, Any] = {"format": FORMAT, "label": table.label, "positive_class": table.positive_class}
    metrics |= {
        name: table.split(name).performance() for name in ("test", "val") if table.in_split(name).any()
    }
    return metrics | {
        "fairness": {name: result.to_dict() for name, result in audits.items()},
        "groups": {name: _json_rows(result.by_group) for name, result in audits.items()},
        "absent_groups": {
            name: [{"group": group, "labelled_users": size} for group, size in sizes.items()]
            for name, sizes in run.test.absent_groups.items()
        },
        "dropped_rows": {name: result.dropped_rows for name, result in audits.items()},
    }


def _json_rows(by_group: pd.DataFrame) -> list[dict[str, Any]]:
    rows = by_group.reset_index().to_dict("records")
    for row in rows:
        if undefined := [name for name, value in row.items() if pd.isna(value)]:
            row |= dict.fromkeys(undefined) | {"reason": f"no row to estimate {listing(undefined)} from"}
    return rows
