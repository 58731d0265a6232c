"""How a graph's values become a model's numbers. Fitted on the training users; stored with the run."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.errors import InputError, listing, require, warn
from gnnfair.graph import Graph, Items
from gnnfair.names import find_name, places_among
from gnnfair.training.columns import every_column

FILE = "encoding.json"
_FEW_ROWS = 20
_OUTLIER_DISTANCE = 30  # from the median, in units of the distance within which nine tenths of the values lie

MAX_CATEGORIES = 1000
MAX_FEATURE_CELLS = 2 * 10**9


@dataclass(frozen=True)
class Encoding:
    features: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """By column, its `categories`, or its `mean` and `scale`. A number outside the `fences` is an outlier."""
    attributes: Mapping[str, list[Any]] = field(default_factory=dict)
    """By item attribute, the value of each code."""
    vectors: Mapping[str, list[list[float]]] = field(default_factory=dict)
    """By item attribute that has a table, a mark of each code's vector, by which others are told from it."""

    @classmethod
    def fit(
        cls, graph: Graph, features: Mapping[str, pd.Series], rows: NDArray, *, keeps_x: bool = False
    ) -> "Encoding":
        """With `keeps_x`, a PyG graph's x keeps its numbers and its width: a column left out is zeros."""
        names = [] if graph.features is None else list(graph.features)
        rules: dict[str, Any] = {}
        if keeps_x and names == [f"x{place}" for place in range(len(names))]:
            rules = {name: {"mean": 0.0, "scale": float(name in features)} for name in names}
        rules |= {name: _fit_column(c.iloc[rows]) for name, c in features.items() if name not in rules}
        values, tables = (graph.items.values, graph.items.tables) if graph.items else ({}, {})
        return cls(
            rules,
            {name: list(known) for name, known in values.items()},
            {name: _marks(table).round(5).tolist() for name, table in tables.items() if name in values},
        )

    @classmethod
    def read(cls, folder: Path, *, needed: bool) -> "Encoding":
        if not (needed or (folder / FILE).exists()):
            return cls()
        try:
            return cls(**json.loads((folder / FILE).read_bytes()))
        except (ValueError, TypeError) as error:
            raise InputError(f"{folder / FILE} is damaged: {error}.") from error

    def write(self, folder: Path) -> None:
        """A run has the file if its graph has features or named categories."""
        if self != Encoding():
            (folder / FILE).write_text(json.dumps(vars(self), default=str), encoding="utf-8")

    def apply(self, graph: Graph, *, as_given: bool = False) -> Graph:
        """Return the graph as a model sees it: float32 features, and the codes that it was trained on.

        `as_given` keeps units, categories and empty cells, which a tree takes and its rules show.
        """
        width = sum(1 if as_given else len(rule.get("categories", [0])) for rule in self.features.values())
        require(
            width * graph.n_users <= MAX_FEATURE_CELLS,
            f"{width:,} numbers for each of {graph.n_users:,} users: the limit is {MAX_FEATURE_CELLS:,}.",
        )
        columns = every_column(graph)
        numbers: dict[str, Any] = {}
        outliers = []
        found = {name: name if name in columns else find_name(name, columns) for name in self.features}
        for name, rule in self.features.items():
            require(found[name], f"{graph.name} has no column {name!r}, which the run reads.")
            values = _read(columns[str(found[name])].rename(name), rule)
            if not as_given and "fences" in rule:
                is_outlier = (values < rule["fences"][0]) | (values > rule["fences"][1])
                if is_outlier.any():
                    outliers.append(f"{name} ({is_outlier.sum():,})")
                    values = np.where(is_outlier, np.clip(values, *rule["range"]), values)
            numbers |= {name: values} if as_given else _encoded(name, values, rule)
        if not as_given and (gaps := [name for name in found.values() if columns[str(name)].hasnans]):
            warn(f"An empty cell counts as the training users' mean, or as no category, in: {listing(gaps)}.")
        if outliers:
            warn(
                "Cells far beyond the rest count as the nearest ordinary value of the training users, in: "
                f"{listing(outliers)}. If they mean missing, leave them empty."
            )
        kind = None if as_given else np.float32
        return replace(
            graph,
            features=pd.DataFrame(numbers, index=graph.users.index, dtype=kind) if numbers else None,
            items=graph.items and self._recoded(graph.items),
        )

    def _recoded(self, items: Items) -> Items:
        """Two graphs number their values apart. A value that the run never saw gets a code after its own."""
        require(
            items.values.keys() == self.attributes.keys(),
            "Only one of the run and this data names its categories, so their codes cannot be matched.",
        )
        attributes, tables, values = dict(items.attributes), dict(items.tables), dict(items.values)
        for name, known in self.attributes.items():
            is_same = list(values[name]) == known
            codes = np.arange(len(known)) if is_same else _places(values[name], known, name)
            if name in self.vectors and name in tables:
                _require_same_vectors(tables[name], codes, np.array(self.vectors[name]), name)
            if is_same:
                continue
            new = [value for value, code in zip(values[name], codes, strict=True) if code < 0]
            codes[codes < 0] = len(known) + np.arange(len(new))
            attributes[name], values[name] = codes[attributes[name]], [*known, *new]
            if name in tables:
                tables[name] = np.zeros((len(values[name]), tables[name].shape[1]), np.float32)
                tables[name][codes] = items.tables[name]
        return replace(items, attributes=attributes, tables=tables, values=values)


def _marks(table: NDArray) -> NDArray:
    """Return each vector's length, and its length along one fixed direction."""
    direction = np.cos(np.arange(table.shape[1]) ** 2)
    return np.column_stack([np.linalg.norm(table, axis=1), table @ direction / np.linalg.norm(direction)])


def _require_same_vectors(table: NDArray, codes: NDArray, marks: NDArray, attribute: str) -> None:
    """Another machine's sentence model rounds a little differently, which must pass."""
    found, expected = _marks(table[codes >= 0]), marks[codes[codes >= 0]]
    differing = (np.abs(found - expected) > 1e-3 * expected[:, :1] + 1e-5).any(axis=1)
    require(
        not differing.any(),
        f"This data has other vectors than the run for {differing.sum():,} values of {attribute}. "
        "Prepare it with the same --vectors or --sentence-model.",
    )


def _places(values: Sequence[Any], known: Sequence[Any], column: str) -> NDArray:
    """Return each value's place among the known ones, however it is spelled, or -1."""
    places = np.array(places_among(values, known), np.int64)
    if new := [value for value, place in zip(values, places, strict=True) if place < 0]:
        # One new value is a new user's. Nothing but new ones is another coding.
        require(
            not (known and len(new) == len(values) > 1),
            f"The run never saw any of these values of {column}: {listing(new, 3)}.",
        )
        warn(f"Training never saw {len(new)} of the {len(values)} values of {column}: {listing(new, 3)}.")
    return places


def _fit_column(column: pd.Series) -> dict[str, Any]:
    if not pd.api.types.is_numeric_dtype(column):
        categories = sorted(pd.Series(column.dropna().unique()).tolist(), key=str)
        require(
            len(categories) <= MAX_CATEGORIES,
            f"The feature {column.name!r} has {len(categories):,} different names, over the limit of "
            f"{MAX_CATEGORIES:,}. Leave it out with --without-feature.",
        )
        return {"categories": categories}
    numbers = _numbers(column)
    known = np.sort(numbers[~np.isnan(numbers)])  # sorted, so that the sums are the same in any row order
    if not len(known) or known[0] == known[-1]:
        return {"mean": 0.0, "scale": 0.0}
    # Scaling a rare flag to unit variance would make it dwarf the rest.
    if np.isin(known, (0, 1)).all():
        return {"mean": float(known.mean()), "scale": 1.0}
    # One cell of 999999999 would otherwise squeeze every other value of its column to the same number.
    median = known[len(known) // 2]
    reach = _OUTLIER_DISTANCE * np.quantile(np.abs(known[known != median] - median), 0.9, method="lower")
    ordinary = known[np.abs(known - median) <= reach]
    known = known.clip(ordinary[0], ordinary[-1])
    return {
        "mean": float(known.mean()),
        "scale": float(1 / known.std()),
        "fences": [float(median - reach), float(median + reach)],
        "range": [float(ordinary[0]), float(ordinary[-1])],
    }


def _read(column: pd.Series, rule: Mapping[str, Any]) -> NDArray | pd.Categorical:
    """An unseen name is not a missing one: it gets a code after those of training."""
    if "categories" in rule:
        known, (codes, names) = rule["categories"], pd.factorize(column)
        places = _places(names.tolist(), known, column.name)
        new = names[places < 0].tolist()
        places[places < 0] = len(known) + np.arange(len(new))
        return pd.Categorical.from_codes(np.append(places, -1)[codes], pd.Index([*known, *new], object))
    if column.isna().all():
        require(
            len(column) <= _FEW_ROWS or not rule["scale"],
            f"The feature {column.name!r} is empty in all {len(column):,} rows, and was not in training.",
        )
        return np.full(len(column), np.nan)
    require(
        pd.api.types.is_numeric_dtype(column), f"The feature {column.name!r} must be numbers, as in the run."
    )
    return _numbers(column)


def _encoded(column: str, values: Any, rule: Mapping[str, Any]) -> dict[str, NDArray]:
    """A missing number is the mean. A missing or unseen name is none of the categories."""
    if "categories" in rule:
        return {f"{column}={name}": values.codes == place for place, name in enumerate(rule["categories"])}
    return {column: np.nan_to_num((values - rule["mean"]) * rule["scale"]).astype(np.float32)}


def _numbers(column: pd.Series) -> NDArray:
    numbers = column.to_numpy(np.float64, na_value=np.nan)
    require(not np.isinf(numbers).any(), f"The feature {column.name!r} holds an infinite value.")
    return numbers
