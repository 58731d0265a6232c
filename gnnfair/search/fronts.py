"""A finished front, its files, and picking a model from it."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self

import pandas as pd
from numpy.typing import NDArray

from gnnfair.display import Reported
from gnnfair.errors import InputError, require
from gnnfair.models.registry import TREES
from gnnfair.runs.record import read_written, to_json
from gnnfair.runs.table_files import write_table
from gnnfair.search import indicators
from gnnfair.search.objectives import ERRORS, bounded
from gnnfair.search.options import FRONT
from gnnfair.search.searching import NUMBER, VAL

FORMAT = 1
TABLE, HISTORY, SPLIT, MODELS = "front.csv", "history.csv", "split.csv", "models"


@dataclass(frozen=True, eq=False, repr=False)
class Record(Reported):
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

    def points(self, split: str = "test") -> NDArray:
        names = [VAL + name if split == "val" else name for name in self.objectives]
        return indicators.as_points(bounded(self.table[names].to_numpy(float), self.objectives))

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

    def compare(self, others: "Mapping[str, Record] | None" = None) -> dict[str, dict[str, float]]:
        """Return the indicators on the test rows, against the non-dominated points of all these fronts."""
        for name, other in (others or {}).items():
            require_comparable(self.facts, other.facts, name)
        fronts = {"this": self.points()} | {name: other.points() for name, other in (others or {}).items()}
        found = indicators.compare(fronts)
        for name, points in fronts.items():
            found[name]["covered_by_this"] = indicators.coverage(fronts["this"], points)
            found[name]["covers_this"] = indicators.coverage(points, fronts["this"])
        return found

    def to_dict(self) -> dict[str, Any]:
        return self.facts | {"front": strict(self.table.to_dict("records"))}

    def write(self, folder: Path) -> None:
        (folder / FRONT).write_text(to_json(self.facts), encoding="utf-8")
        write_table(self.table, folder / TABLE)
        write_table(self.history, folder / HISTORY)
        write_table(self._split_table(), folder / SPLIT)
        for number in range(len(self.files)):
            self.write_model(number, folder / MODELS / str(number))

    def write_model(self, number: int, folder: Path) -> None:
        folder.mkdir(parents=True)
        for name, content in self.files[number].items():
            (folder / Path(name).name).write_bytes(content)

    @classmethod
    def read(cls, folder: Path) -> Self:
        require(
            (folder / FRONT).is_file(),
            f"{folder} is no front: it has no {FRONT}. `gnnfair pareto` writes one.",
        )
        try:
            facts = json.loads((folder / FRONT).read_bytes())
            require(
                facts["format"] == FORMAT,
                f"{folder} has format {facts['format']}, and this gnnfair reads {FORMAT}. Upgrade gnnfair.",
            )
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


def require_comparable(ours: Mapping[str, Any], theirs: Mapping[str, Any], name: str) -> None:
    for key in ("objectives", "label", "positive_class", "sens_attr"):
        require(ours[key] == theirs[key], f"--against: {name} differs from this search in its {key}.")
    if ours["test_rows"] == theirs["test_rows"]:
        return
    ratio = train_ratio(theirs)
    if ours["seed"] != theirs["seed"]:
        advice = f"Give its --seed {theirs['seed']}."
    elif ratio == train_ratio(ours):
        advice = "Its data or its labelled rows differ."
    elif ratio is None and ours["model"] not in TREES:
        advice = (
            "A network cannot take the split that trees take by default. Run this search alone, then the "
            f"trees' with --against it, or repeat the trees' with --train-ratio {train_ratio(ours)}."
        )
    else:
        advice = "Leave --train-ratio out." if ratio is None else f"Give its --train-ratio {ratio}."
    raise InputError(f"--against: {name} has other test rows than this search. {advice}")


def train_ratio(facts: Mapping[str, Any]) -> float | None:
    """Return None for a table that was split in quarters."""
    return None if facts.get("in_quarters", facts["model"] in TREES) else facts["options"]["train_ratio"]


def strict(content: Any) -> Any:
    """Turn undefined numbers into None, which strict JSON can hold."""
    if isinstance(content, dict):
        return {key: strict(value) for key, value in content.items()}
    if isinstance(content, list):
        return list(map(strict, content))
    return (
        None if content is pd.NA or (isinstance(content, float) and not math.isfinite(content)) else content
    )
