"""The prepared format: graph.json says what the graph is, and arrays.npz holds it. Neither is a pickle."""

import json
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from gnnfair.data_process.files import Folder
from gnnfair.errors import InputError, listing, require
from gnnfair.graph import Graph, Items, UsualTask

FORMAT = 1
MANIFEST, ARRAYS = "graph.json", "arrays.npz"


@dataclass(frozen=True)
class Step:
    table: str
    reason: str
    dropped: int
    left: int


@dataclass
class Attrition:
    """How many rows each step of a recipe drops, and why."""

    steps: list[Step] = field(default_factory=list)

    def read(self, table: str, rows: int) -> None:
        self.steps.append(Step(table, "read", 0, int(rows)))

    def drop(self, table: str, reason: str, rows: int) -> None:
        self.keep(table, reason, self.left(table) - rows)

    def keep(self, table: str, reason: str, rows: int) -> None:
        """Record that a step leaves `rows`, having dropped the others for `reason`."""
        self.steps.append(Step(table, reason, self.left(table) - int(rows), int(rows)))

    def left(self, table: str) -> int:
        return next(step.left for step in reversed(self.steps) if step.table == table)

    def rows_read(self, table: str) -> int:
        return next(step.left for step in self.steps if step.table == table)


@dataclass(frozen=True, eq=False)
class Prepared:
    graph: Graph
    steps: Sequence[Step] = ()
    published: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """By name, this graph's count and the study's, if the input had the published size."""
    origin: Mapping[str, Any] = field(default_factory=dict)
    """The recipe, its settings, and the `key` of those and of the input's content."""

    def summary(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "counts": self.graph.counts(),
            "steps": [asdict(step) for step in self.steps],
            "published": {name: list(counts) for name, counts in self.published.items()},
            "origin": dict(self.origin),
        }


def save(prepared: Prepared, folder: Path) -> None:
    arrays = _Arrays({})
    manifest = prepared.summary() | {"graph": _describe(prepared.graph, arrays)}
    np.savez(folder / ARRAYS, **arrays.stored)
    (folder / MANIFEST).write_text(
        json.dumps(manifest, indent=1, ensure_ascii=False, allow_nan=False), "utf-8"
    )


def require_replaceable(out: Path) -> None:
    if not out.exists():
        return
    names = {entry.name for entry in out.iterdir()} - {".DS_Store"} if out.is_dir() else {out.name}
    require(
        names in (set(), {MANIFEST, ARRAYS}),
        f"{out} already exists, and holds other things than a prepared graph: {listing(sorted(names), 5)}. "
        "Choose another --out.",
    )
    require(out.resolve() != Path.cwd(), "--out cannot be the current folder. Name a new one.")


def is_prepared(folder: Folder) -> bool:
    return bool(folder.matching(MANIFEST))


def load(folder: Folder, name: str) -> Prepared:
    content = folder.get(MANIFEST).read_bytes()
    with folder.get(ARRAYS).open() as stream:
        try:
            manifest = json.loads(content)
            require(
                manifest["format"] == FORMAT,
                f"{folder} has format {manifest['format']}; this gnnfair reads {FORMAT}. Upgrade gnnfair.",
            )
            with np.lib.npyio.NpzFile(stream, allow_pickle=False) as stored:
                graph = _restore(manifest["graph"], _Arrays(stored), name)
            if manifest["origin"].get("recipe") in ("alibaba", "jd"):
                graph = replace(graph, usual=replace(graph.usual, is_of_study=True))
            steps = [Step(**step) for step in manifest["steps"]]
            return Prepared(graph, steps, manifest["published"], manifest["origin"])
        except InputError:
            raise
        except (
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
            MemoryError,
            RuntimeError,
            zipfile.BadZipFile,
        ) as error:
            raise InputError(
                f"The prepared graph in {folder} is damaged: {error}. Prepare it again."
            ) from error


@dataclass(frozen=True)
class _Arrays:
    """Stores a value under a key of ours, so that no name of the user's becomes a file's name."""

    stored: Any

    def put(self, array: NDArray) -> str:
        key = str(len(self.stored))
        self.stored[key] = array
        return key

    def put_list(self, values: Sequence[Any]) -> str:
        return self.put(np.frombuffer(json.dumps(list(values), ensure_ascii=False).encode(), np.uint8))

    def get_list(self, key: str) -> list[Any]:
        return json.loads(self.stored[key].tobytes())

    def put_column(self, column: pd.Series | pd.Index) -> dict[str, str]:
        if isinstance(column.dtype, pd.CategoricalDtype):
            return {
                "codes": self.put(column.array.codes),
                "names": self.put_list(column.dtype.categories.tolist()),
            }
        if isinstance(column.dtype, pd.Int64Dtype):
            return {
                "whole": self.put(column.to_numpy(np.int64, na_value=0)),
                "missing": self.put(np.asarray(column.isna())),
            }
        if column.dtype.kind in "biuf":
            return {"numbers": self.put(column.to_numpy())}
        return {"text": self.put_list(column.tolist())}

    def get_column(self, keys: Mapping[str, str]) -> Any:
        if "codes" in keys:
            return pd.Categorical.from_codes(self.stored[keys["codes"]], self.get_list(keys["names"]))
        if "whole" in keys:
            return pd.arrays.IntegerArray(self.stored[keys["whole"]], self.stored[keys["missing"]])
        return (
            self.stored[keys["numbers"]]
            if "numbers" in keys
            else pd.Index(self.get_list(keys["text"]), object)
        )


_USUAL = ("label", "sens_attr", "positive_class", "positive_is")
_ITEM_ARRAYS = ("relations", "attributes", "tables")


def _describe(graph: Graph, arrays: _Arrays) -> dict[str, Any]:
    def columns(frame: pd.DataFrame) -> dict[str, Any]:
        return {name: arrays.put_column(column) for name, column in frame.items()}

    parts = {
        "usual": {name: getattr(graph.usual, name) for name in _USUAL},
        "ids": arrays.put_column(graph.users.index),
        "users": columns(graph.users),
    }
    if graph.features is not None:
        parts["features"] = columns(graph.features)
    if graph.links is not None:
        parts["links"] = {"starts": arrays.put(graph.links.indptr), "ends": arrays.put(graph.links.indices)}
    if (items := graph.items) is not None:
        parts["items"] = {
            "ids": arrays.put_column(items.ids),
            "category": items.category,
            "n_fields": items.n_fields,
            "values": {name: arrays.put_list(values) for name, values in items.values.items()},
        } | {kind: {name: arrays.put(a) for name, a in getattr(items, kind).items()} for kind in _ITEM_ARRAYS}
    return parts | {"legend": graph.legend}


def _restore(parts: Mapping[str, Any], arrays: _Arrays, name: str) -> Graph:
    ids = pd.Index(arrays.get_column(parts["ids"]))

    def frame(columns: Mapping[str, Any]) -> pd.DataFrame:
        return pd.DataFrame({name: arrays.get_column(keys) for name, keys in columns.items()}, index=ids)

    links = items = None
    if "links" in parts:
        starts, ends = (arrays.stored[parts["links"][key]] for key in ("starts", "ends"))
        links = sparse.csr_array((np.ones(len(ends), bool), ends, starts), shape=(len(ids), len(ids)))
        links.check_format()
    if stored := parts.get("items"):
        item_ids = pd.Index(arrays.get_column(stored["ids"]))
        loaded: dict[str, Any] = {
            kind: {name: arrays.stored[key] for name, key in stored[kind].items()} for kind in _ITEM_ARRAYS
        }
        items = Items(
            count=len(item_ids),
            ids=item_ids,
            category=stored["category"],
            n_fields=stored["n_fields"],
            values={name: arrays.get_list(key) for name, key in stored["values"].items()},
            **loaded,
        )
    return Graph(
        users=frame(parts["users"]),
        features=frame(parts["features"]) if "features" in parts else None,
        links=links,
        items=items,
        name=name,
        usual=UsualTask(**parts["usual"] | {"sens_attr": tuple(parts["usual"]["sens_attr"])}),
        legend=parts["legend"],
    )
