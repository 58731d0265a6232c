"""A study: which run stands for which row and seed (study.json), and its results (results.json)."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from gnnfair.display import Reported
from gnnfair.errors import InputError, require
from gnnfair.fairness.columns import strict
from gnnfair.fairness.findings import Finding, by_harm
from gnnfair.fairness.metrics import metric_names
from gnnfair.runs.store import to_json

FORMAT = 2
ALPHA = 0.05
"""The chance of any false difference in a study."""
STUDY, RESULTS, RUNS = "study.json", "results.json", "runs"
PERFORMANCE = ("accuracy", "balanced_accuracy", "macro_f1", "auc", "val_accuracy")
METRICS = (*PERFORMANCE, *metric_names())
NAMES = ["data", "model", "mitigation", "settings"]
PENDING = "It has not run yet."
USUAL_METRICS = ("accuracy", "macro_f1", "auc", "statistical_parity", "equal_opportunity")
DETAILS = [
    *("collapsed", "postprocessed", "caution", "notes", "leaks", "class_weights", "label", "positive_class"),
    *("positive_is", "test_users", "test_size", "graph", "device", "gnnfair", "format", "versions"),
]
"""What runs.csv says of each run, beside its figures."""
RESERVED = {*PERFORMANCE, *NAMES, *DETAILS, "variant", "seed", "seeds", "attribute", "failed", "run", "error"}
"""The columns that a user's metric cannot be named after."""
_TABLES = ("table", "comparisons", "runs", "by_group")
_FINDING = ("metric", "measure", "of_class", "group", "against", "is_harm", "value", "against_value", "gap")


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
        return variant_name(self.model, self.mitigation, self.settings_text)


def variant_name(model: str, mitigation: str, settings: str) -> str:
    return model + f" + {mitigation}" * (mitigation != "none") + f" ({settings})" * bool(settings)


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
    stratified: bool = True
    """False in a study that was begun in format 1, whose later runs must have the splits of its first."""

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
        if (version := stored["format"]) in (1, FORMAT):
            variants = [Variant(**variant) for variant in stored["variants"]]
            entries = [Entry(**entry) for entry in stored["entries"]]
            return Record(
                stored["title"], stored["metrics"], variants, entries, stored.get("stratified", False)
            )
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder / STUDY} is damaged: {error!r}.") from error
    raise InputError(f"{folder} has format {version}, and this gnnfair reads {FORMAT}. Upgrade gnnfair.")


@dataclass(frozen=True)
class PooledAudit:
    """The audit of one variant's test rows over all seeds, corrected for the whole study."""

    variant: int
    attribute: str
    findings: list[Finding]
    limits: dict[str, float]
    """By rate, the upper limit of its gap."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Study(Reported):
    """The results of `experiment`. A variant is a model on a data set, with a mitigation and settings.

    Attributes
    ----------
    table
        A row for each variant and sensitive attribute: each metric's mean, with _low, _high, _sd and _n.
    comparisons
        The paired differences between variants, with their intervals and p-values.
    findings
        The gaps between two groups that hold after correcting for the whole study, in order of harm.
    by_group
        The mean of each of your own metrics in each group.
    runs, failures
        A row for each run and sensitive attribute, and the runs that failed.
    """

    record: Record
    table: pd.DataFrame
    comparisons: pd.DataFrame
    runs: pd.DataFrame
    by_group: pd.DataFrame
    audits: list[PooledAudit]
    unpaired: list[tuple[int, int]]
    """The variants that would be compared, had they been tested on the same users."""
    directory: Path | None

    def __repr__(self) -> str:
        return repr(self.table[[*NAMES, "attribute", "seeds", *self.record.metrics]])

    @property
    def findings(self) -> pd.DataFrame:
        pairs = ((audit, found) for audit in self.audits for found in audit.findings)
        rows = (
            self.record.variants[audit.variant].names
            | vars(audit)
            | vars(found)
            | dict(zip(("low", "high"), found.interval, strict=True))
            for audit, found in by_harm(pairs, key=lambda pair: pair[1])
        )
        table = pd.DataFrame(rows, columns=[*NAMES, "attribute", *_FINDING, "low", "high"], dtype=object)
        return table.astype(dict.fromkeys(("value", "against_value", "gap", "low", "high"), float))

    @property
    def failures(self) -> pd.DataFrame:
        return self.runs.loc[self.runs["error"].notna(), ["variant", *NAMES, "seed", "error"]]

    @property
    def gaps(self) -> list[str]:
        return [metric for metric in self.record.metrics if metric not in PERFORMANCE]

    def to_dict(self) -> dict[str, Any]:
        names = ("table", "comparisons", "findings", "by_group", "failures")
        tables = {name: strict(getattr(self, name).to_dict("records")) for name in names}
        return {"format": FORMAT, "title": self.record.title} | tables

    def to_json(self) -> str:
        """Return results.json. With it a report needs neither the runs nor the code of a user's metric."""
        tables = {name: getattr(self, name) for name in _TABLES}
        content: dict[str, Any] = {
            name: {"columns": strict(one.to_dict("list")), "floats": list(one.select_dtypes(float))}
            for name, one in tables.items()
        }
        audits = [vars(one) | {"findings": list(map(Finding.to_dict, one.findings))} for one in self.audits]
        return to_json(content | {"audits": audits, "unpaired": self.unpaired})

    @classmethod
    def read(cls, record: Record, folder: Path) -> "Study":
        try:
            stored = json.loads((folder / RESULTS).read_bytes())
            tables = {
                name: pd.DataFrame(stored[name]["columns"], dtype=object).astype(
                    dict.fromkeys(stored[name]["floats"], float)
                )
                for name in _TABLES
            }
            audits = [
                PooledAudit(**one | {"findings": list(map(Finding.from_dict, one["findings"]))})
                for one in stored["audits"]
            ]
            unpaired = [(first, second) for first, second in stored["unpaired"]]
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{folder / RESULTS} is damaged. Give the study's command again.") from error
        return cls(record=record, audits=audits, unpaired=unpaired, directory=folder, **tables)
