"""A study's result."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from gnnfair.display import Reported
from gnnfair.studies.figures import NAMES, run_figures
from gnnfair.studies.record import FORMAT, PERFORMANCE, Record
from gnnfair.studies.statistics import compare, summarise


@dataclass(frozen=True, eq=False)
class Study(Reported):
    record: Record
    table: pd.DataFrame
    """A row for each variant and sensitive attribute: each metric's mean, with _low, _high, _sd and _n."""
    comparisons: pd.DataFrame
    runs: pd.DataFrame
    """A row for each run and sensitive attribute."""
    directory: Path | None

    @classmethod
    def of(cls, record: Record, folder: Path) -> "Study":
        runs = run_figures(record, folder)
        return cls(record, summarise(record, runs), compare(record, runs), runs, folder)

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
