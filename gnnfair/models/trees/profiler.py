"""A tree model of a graph's users. It reads what the MLP does: a user's own features and fields."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.errors import InputError, require
from gnnfair.graph import Graph
from gnnfair.graph.fields import has_fields, user_fields
from gnnfair.models.trees.boosting import Ensemble
from gnnfair.models.trees.columns import Columns
from gnnfair.models.trees.rules import rules
from gnnfair.models.trees.tree import Tree

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT = 1
MAX_CELLS = 10**9
_BLOCK_CELLS = 20_000_000


@dataclass(frozen=True, eq=False)
class Profiler:
    model: Tree | Ensemble
    columns: Columns
    codes: tuple[int, ...]
    """The codes of users' fields that its last columns stand for."""
    classes: tuple[Any, Any]
    """The negative and the positive one."""

    def score(self, table: pd.DataFrame) -> NDArray[np.float64]:
        """Return the positive class's score for each row of a `user_table`."""
        step = max(_BLOCK_CELLS // table.shape[1], 1)
        blocks = (table.iloc[start : start + step] for start in range(0, len(table), step))
        return np.concatenate([self.model.score(self.columns.encode(block)) for block in blocks])

    def rules(self) -> str:
        return rules(self._tree(), self.columns, self.classes)

    def draw(self, max_depth: int = 4) -> "Figure":
        from gnnfair.models.trees.drawing import draw

        return draw(self._tree(), self.columns, self.classes, max_depth)

    def _tree(self) -> Tree:
        if not isinstance(self.model, Tree):
            raise InputError("Only a single tree has rules and a drawing, and this model is an ensemble.")
        return self.model

    def to_data(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "classes": list(self.classes),
            "columns": self.columns.to_data(),
            "codes": list(self.codes),
            "tree" if isinstance(self.model, Tree) else "ensemble": self.model.to_data(),
        }

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> "Profiler":
        require(data["format"] == FORMAT, f"The model has format {data['format']}, not {FORMAT}.")
        model = Tree.from_data(data["tree"]) if "tree" in data else Ensemble.from_data(data["ensemble"])
        negative, positive = data["classes"]
        return cls(
            model, Columns.from_data(data["columns"]), tuple(map(int, data["codes"])), (negative, positive)
        )


def fields_read(graph: Graph) -> NDArray | None:
    return user_fields(graph) if graph.features is None or has_fields(graph) else None


def common_codes(fields: NDArray | None, rows: NDArray, most: int) -> tuple[int, ...]:
    """Return the codes that the most of these users have."""
    if fields is None:
        return ()
    ordered = np.sort(fields[rows], axis=1)
    holders = np.bincount(ordered[np.diff(ordered, axis=1, prepend=-1) != 0])
    return tuple(np.argsort(-holders, kind="stable")[: min(most, np.count_nonzero(holders))].tolist())


def user_table(graph: Graph, fields: NDArray | None, codes: Sequence[int]) -> pd.DataFrame:
    """Return the users' features, and for each code whether it is among their fields."""
    parts = [] if graph.features is None else [graph.features]
    width = len(codes) + sum(part.shape[1] for part in parts)
    require(width, f"With --max-codes 0, {graph.name} has no feature to learn from.")
    require(
        width * graph.n_users <= MAX_CELLS,
        f"{width:,} features for each of {graph.n_users:,} users: a tree model's limit is {MAX_CELLS:,}. "
        "Lower --max-codes.",
    )
    if fields is not None and codes:
        places = pd.Index(codes).get_indexer(fields.ravel()).reshape(fields.shape)
        users, slots = np.nonzero(places >= 0)
        has_code = np.zeros((len(codes), graph.n_users), bool)
        has_code[places[users, slots], users] = True
        names = [_code_name(graph, code) for code in codes]
        parts.append(pd.DataFrame(has_code.T, graph.users.index, names, copy=False))
    return pd.concat(parts, axis=1)


def _code_name(graph: Graph, code: int) -> str:
    """Undo `user_fields`' numbering."""
    items = graph.items
    if graph.fields is not None or items is None:
        return f"has field {code}"
    if items.are_users:
        place, column = divmod(code, len(items.attributes))
        attribute = list(items.attributes)[column]
    elif code:
        place, attribute = code - 1, str(items.category)
    else:
        return "has no click"
    value = items.values[attribute][place] if attribute in items.values else place
    return f"has {attribute} {graph.legend.get(attribute, {}).get(str(value), value)}"
