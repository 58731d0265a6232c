"""study.json: which run stands for which row and seed. The figures stay in the runs."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from gnnfair.display import Reported
from gnnfair.errors import InputError, listing, require
from gnnfair.fairness.metrics import metric_names
from gnnfair.names import folded
from gnnfair.runs.store import to_json

FORMAT = 1
STUDY, RUNS = "study.json", "runs"
PERFORMANCE = ("accuracy", "balanced_accuracy", "macro_f1", "auc", "val_accuracy")
METRICS = (*PERFORMANCE, *metric_names())
NAMES = ["data", "model", "mitigation", "settings"]
PENDING = "It has not run yet."
USUAL_METRICS = ("accuracy", "macro_f1", "auc", "statistical_parity", "equal_opportunity")


def metric_named(name: object) -> str:
    metric = folded(name).replace("-", "_")
    require(metric in METRICS, f"There is no metric {name!r}. Choose from: {listing(METRICS)}.")
    return metric


@dataclass(frozen=True, eq=False)
class Variant:
    """A row of the table."""

    data: str
    model: str
    mitigation: str
    settings: dict[str, str]
    """The value of each option that is swept."""
    published: dict[str, float]

    @property
    def settings_text(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.settings.items())

    @property
    def names(self) -> dict[str, str]:
        return dict(zip(NAMES, (self.data, self.model, self.mitigation, self.settings_text), strict=True))

    @property
    def name(self) -> str:
        mitigation = "" if self.mitigation == "none" else f" + {self.mitigation}"
        return self.model + mitigation + (f" ({self.settings_text})" if self.settings else "")


@dataclass(frozen=True)
class Entry:
    variant: int
    seed: int
    run: str | None
    """Its folder under runs/. None if the data could not be read."""
    error: str | None = None


@dataclass(frozen=True, eq=False)
class Record:
    title: str
    metrics: list[str]
    variants: list[Variant]
    entries: list[Entry]

    def tags(self) -> dict[str, list[str]]:
        """By run, what a tracker is told of its place in the study."""
        placed = ((entry.run, self.variants[entry.variant]) for entry in self.entries)
        return {run: [self.title, variant.data, variant.name] for run, variant in placed if run}

    def to_json(self) -> str:
        return to_json({"format": FORMAT} | asdict(self))


def read_record(folder: Path) -> Record:
    require((folder / STUDY).is_file(), f"{folder} is no study: it has no {STUDY}.")
    try:
        stored = json.loads((folder / STUDY).read_bytes())
        if (version := stored["format"]) == FORMAT:
            variants = [Variant(**variant) for variant in stored["variants"]]
            entries = [Entry(**entry) for entry in stored["entries"]]
            return Record(stored["title"], stored["metrics"], variants, entries)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder / STUDY} is damaged: {error!r}.") from error
    raise InputError(f"{folder} has format {version}, and this gnnfair reads {FORMAT}. Upgrade gnnfair.")


@dataclass(frozen=True, eq=False)
class Study(Reported):
    record: Record
    table: pd.DataFrame
    """A row for each variant and sensitive attribute: each metric's mean, with _low, _high, _sd and _n."""
    comparisons: pd.DataFrame
    runs: pd.DataFrame
    """A row for each run and sensitive attribute."""
    directory: Path | None

    @property
    def failures(self) -> pd.DataFrame:
        return self.runs.loc[self.runs["error"].notna(), ["variant", *NAMES, "seed", "error"]]

    @property
    def gaps(self) -> list[str]:
        return [metric for metric in self.record.metrics if metric not in PERFORMANCE]

    def to_dict(self) -> dict[str, Any]:
        tables = {"table": self.table, "comparisons": self.comparisons, "failures": self.failures}
        return {"format": FORMAT, "title": self.record.title} | {
            name: table.astype(object).where(table.notna(), None).to_dict("records")
            for name, table in tables.items()
        }
