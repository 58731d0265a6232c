"""A run's users and predictions, from memory or from its directory, without torch or the data."""

import json
from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from gnnfair.errors import InputError, listing, require
from gnnfair.fairness.columns import position_of
from gnnfair.fairness.gaps import PositiveIs
from gnnfair.names import find_name, folded
from gnnfair.runs.record import DEGREE, USERS, Run, read_run, read_written
from gnnfair.runs.repairs import Repair
from gnnfair.runs.users import read_users


@dataclass(frozen=True, eq=False)
class RunTables:
    config: dict[str, Any]
    classes: list[Any]
    positive: int | None
    label: str
    sensitive: list[str]
    predictions: pd.DataFrame
    users: pd.DataFrame | None
    """None for a run from before users.csv was written."""

    @classmethod
    def of(cls, run: Run | Repair | Path) -> "RunTables":
        if not isinstance(run, Path):
            return cls._made(run.config, run.facts, run.metrics, run.predictions, run.users)
        config, facts = read_run(run)
        try:
            metrics = json.loads((run / "metrics.json").read_bytes())
            predictions = _read_predictions(run / "predictions.csv", facts["classes"], metrics["groups"])
            users = read_users(run)
            tables = cls._made(config, facts, metrics, predictions, users)
            is_whole = len(tables.split("test")) == metrics["test"]["size"] and tables.scores("test")
        except (json.JSONDecodeError, UnicodeError, KeyError, TypeError) as error:
            raise InputError(f"metrics.json or predictions.csv in {run} is damaged: {error!r}.") from error
        require(
            is_whole and all(len(t) == facts["data"]["users"] for t in (predictions, users) if t is not None),
            f"predictions.csv or {USERS} in {run} has lost or gained rows since the run wrote it.",
        )
        return tables

    @classmethod
    def _made(cls, config: Any, facts: Any, metrics: Any, *tables: Any) -> "RunTables":
        return cls(
            config, facts["classes"], facts["positive"], metrics["label"], list(metrics["groups"]), *tables
        )

    def positive_is(self, positive_class: Hashable) -> PositiveIs:
        """Return the run's direction, which turns round if the other class is made the positive one."""
        stored = self.config.get("positive_is")
        if not stored or positive_class is None:
            return stored
        is_own = position_of(positive_class, self.classes, "class") == self.positive
        return "good" if (stored == "good") == is_own else "bad"

    def audit_options(self) -> dict[str, Any]:
        """Return the run's own choices, as `fairness.audit` takes them."""
        return {
            "positive_class": None if self.positive is None else self.classes[self.positive],
            "positive_is": self.config.get("positive_is"),
            "classes": self.classes,
            "missing_groups": self.config["missing_groups"],
        }

    def split(self, name: str) -> pd.DataFrame:
        return self.predictions[self.predictions["split"].isin([name])]

    def scores(self, split: str) -> dict[str, pd.Series]:
        """Return a column for each class, also where the file holds only the positive one."""
        table = self.split(split)
        if self.positive is None:
            return {f"score_{name}": table[f"score_{name}"] for name in self.classes}
        positive, other = self.classes[self.positive], self.classes[1 - self.positive]
        return {f"score_{positive}": table["score"], f"score_{other}": 1 - table["score"]}

    def attributes(self) -> pd.DataFrame:
        """Return what is known of every user: the sensitive columns, the others, and the degree."""
        sensitive = self.predictions[self.sensitive]
        return (
            sensitive
            if self.users is None
            else pd.concat([sensitive, self.users.set_axis(sensitive.index)], axis=1)
        )

    def column_named(self, wanted: str) -> str:
        names = list(self.attributes())
        found = find_name(wanted, names)
        if found is None:
            what = "the degree" if folded(wanted) == DEGREE else "other columns"
            lack = f" It is from before runs had {USERS}: train it again to use {what}."
            raise InputError(
                f"This run has no column {wanted!r}. Choose from: {listing(names, 40)}."
                + (lack if self.users is None and self.config["model"] else "")
            )
        return found


def _read_predictions(
    path: Path, classes: list[Any], groups: dict[str, list[dict[str, Any]]]
) -> pd.DataFrame:
    """CSV has no types, so classes and groups take theirs from the run's JSON files."""
    known = {"label": classes, "prediction": classes}
    known |= {name: [row["group"] for row in rows] for name, rows in groups.items()}
    table = read_written(path, as_text=list(known), usecols=lambda name: name != "id")
    for name, values in known.items():
        spelled = {str(float(value)): value for value in values if isinstance(value, int)}
        spelled |= {str(value): value for value in values}
        table[name] = table[name].map(
            lambda cell, spelled=spelled: spelled.get(cell, cell), na_action="ignore"
        )
    return table
