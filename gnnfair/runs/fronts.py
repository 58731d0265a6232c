"""A finished Pareto front with its files, and a study of many fronts."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self

import pandas as pd
from numpy.typing import NDArray

from gnnfair.display import Reported
from gnnfair.errors import InputError, require
from gnnfair.fairness.columns import strict
from gnnfair.runs.csv_files import read_written, write_table
from gnnfair.runs.store import to_json

FORMAT = 2
FRONT = "front.json"
SETTINGS = "settings.json"
NUMBER, VAL = "model", "val_"
USUAL = ("gmean_inv", "fpr_diff")
ERRORS = ("gmean_inv", "accuracy_inv", "balanced_accuracy_inv", "macro_f1_inv", "auc_inv")
"""The objectives that are no gap."""
UNBOUNDED = ("treatment_equality", "treatment_equality_min", "overall_accuracy_equality")
"""The objectives that may exceed 1."""
TABLE, HISTORY, SPLIT, MODELS = "front.csv", "history.csv", "split.csv", "models"


@dataclass(frozen=True, eq=False, repr=False)
class StoredFront(Reported):
    table: pd.DataFrame
    """A row a model: its values on the test rows, those on the validation rows (val_), and its settings."""
    history: pd.DataFrame
    facts: dict[str, Any]
    directory: Path | None = None
    files: list[dict[str, bytes]] = field(default_factory=list)
    """Of each model, unless they are in the directory."""
    splits: Mapping[str, NDArray] = field(default_factory=dict)
    """The rows of each, unless they are in the directory."""

    def __repr__(self) -> str:
        return repr(self.table)

    @property
    def objectives(self) -> list[str]:
        return self.facts["objectives"]

    @property
    def gaps(self) -> list[str]:
        return [name for name in self.objectives if name not in ERRORS]

    def split_of_rows(self, n_rows: int) -> NDArray:
        """Return the split of each row of the search's data, or None for a row without a label."""
        table = read_written(self.directory / SPLIT) if self.directory else self._split_table()
        require(
            list(table) == ["row", "split"] and table["row"].isin(range(n_rows)).all(),
            f"{SPLIT} in {self.directory} is damaged.",
        )
        return table.set_index("row")["split"].reindex(range(n_rows)).to_numpy(object, na_value=None)

    def _split_table(self) -> pd.DataFrame:
        parts = [pd.DataFrame({"row": rows, "split": name}) for name, rows in self.splits.items()]
        return pd.concat(parts).sort_values("row")

    def pick(self, max_gap: float) -> int:
        """Return the number of the least wrong model whose gaps on the validation rows are at most this.

        A model that gives nearly everyone one answer is never picked.
        """
        require_bound(max_gap, self.objectives)
        useful = self.table[~self.table["collapsed"]]
        require(len(useful), "Every model of the front gives nearly everyone one answer.")
        widest = useful[[VAL + name for name in self.gaps]].max(axis=1, skipna=False)
        within = useful[widest <= max_gap + 1e-12]
        require(
            len(within),
            f"No model of the front keeps its gap within {max_gap:g} on the validation rows without giving "
            f"nearly everyone one answer. The least is {widest.min():.4g}.",
        )
        order = sorted(self.objectives, key=lambda name: name not in ERRORS)
        return int(within.sort_values([VAL + name for name in order])[NUMBER].iloc[0])

    def chosen(self, pick: int | None, max_gap: float | None) -> int:
        require(pick is None or max_gap is None, "Give --pick or --max-gap, not both.")
        number = self.pick(max_gap) if max_gap is not None else self.facts["pick"] if pick is None else pick
        last = len(self.table) - 1
        require(
            isinstance(number, Integral) and 0 <= int(number) <= last,
            f"Choose a model of the front: by its number, --pick 0 to {last}, or with --max-gap.",
        )
        return int(number)

    def to_dict(self) -> dict[str, Any]:
        return self.facts | {"front": strict(self.table.to_dict("records"))}

    def write(self, folder: Path) -> None:
        (folder / FRONT).write_text(to_json(self.facts), encoding="utf-8")
        write_table(self.table, folder / TABLE)
        write_table(self.history, folder / HISTORY)
        write_table(self._split_table(), folder / SPLIT)
        for number, files in enumerate(self.files):
            write_files(files, folder / MODELS / str(number))

    @classmethod
    def read(cls, folder: Path) -> Self:
        require(
            (folder / FRONT).is_file(),
            f"{folder} is no front: it has no {FRONT}. `gnnfair pareto` writes one.",
        )
        try:
            facts = json.loads((folder / FRONT).read_bytes())
            require(
                facts["format"] in (1, FORMAT),
                f"{folder} has format {facts['format']}, and this gnnfair reads {FORMAT}. Upgrade gnnfair.",
            )
            if facts["format"] == 1:
                facts |= {"leaks_dropped": facts.pop("giveaways"), "leaks_kept": [], "small_groups": []}
                facts["options"] |= {"stratify": False, "split": "random"}
            table = read_written(folder / TABLE)
            table[[NUMBER, "collapsed", *(VAL + name for name in facts["objectives"])]]
        except (json.JSONDecodeError, KeyError, TypeError) as error:
            raise InputError(f"The front in {folder} is damaged: {error}.") from error
        return cls(table, read_written(folder / HISTORY), facts, folder)


def require_bound(max_gap: object, objectives: "list[str] | tuple[str, ...]") -> None:
    require(
        isinstance(max_gap, Real) and float(max_gap) >= 0, f"--max-gap must be 0 or more, not {max_gap!r}."
    )
    require(set(objectives) - set(ERRORS), "--max-gap needs a gap among the objectives.")


def write_files(files: Mapping[str, bytes], folder: Path) -> None:
    for name, content in files.items():
        file = folder / name
        require(file.resolve().is_relative_to(folder.resolve()), f"{name} lies outside its result's folder.")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)


@dataclass(frozen=True, eq=False)
class FrontStudy:
    """Methods side by side: their fronts on the test rows, over data sets and seeds."""

    objectives: list[str]
    results: pd.DataFrame
    """A row a data set and method: the seeds' mean hypervolume, and the average front's indicators."""
    points: pd.DataFrame
    """Every model of every front."""
    coverage: pd.DataFrame
    """The share of another method's average front that a method's equals or dominates."""
    average_fronts: dict[str, dict[str, NDArray]]
    """By data set and method."""
    leaks_dropped: list[str]
    leaks_kept: list[str]

    def to_dict(self) -> dict[str, Any]:
        return strict({name: getattr(self, name).to_dict("records") for name in ("results", "coverage")})
