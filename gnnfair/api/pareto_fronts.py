"""A front's models, and their decisions on new rows."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from gnnfair.api.data import load
from gnnfair.api.pareto_data import is_table
from gnnfair.api.prediction import predict, require_structure
from gnnfair.api.scored import ID, open_scored, read_scored
from gnnfair.errors import listing, require
from gnnfair.graph import Graph
from gnnfair.models import trees
from gnnfair.models.registry import TREES
from gnnfair.report.fronts import front_page
from gnnfair.report.page import Page
from gnnfair.runs.encoding import read_encoding
from gnnfair.runs.results import scored
from gnnfair.runs.trees import read_trees
from gnnfair.search.fronts import MODELS, Record
from gnnfair.search.tree_families import SETTINGS
from gnnfair.training.columns import every_column
from gnnfair.training.trees import tree_scores

_ESTIMATORS = {
    "dt": "FairDecisionTree",
    "fdt": "FairDecisionTree",
    "fgp": "FairGeneticPruning",
    "flgbm": "FairLGBM",
}


def load_front(directory: str | os.PathLike[str]) -> "Front":
    """Open what `gnnfair pareto` wrote."""
    return Front.read(Path(directory).expanduser())


class Front(Record):
    """The models that no other beat in every objective, on the validation rows."""

    def predict(
        self,
        data: Any = None,
        *,
        pick: int | None = None,
        max_gap: float | None = None,
        model: Any = None,
        **options: Any,
    ) -> pd.DataFrame:
        """Return one model's prediction and score for each row of a table, or each user of a graph.

        The model is the one numbered `pick`, the one that `max_gap` picks, or the one that the search picked.
        The label and the groups come along if the data has them, so the result can be audited.
        """
        facts = self.facts
        with self._folder(self.chosen(pick, max_gap)) as folder:
            is_tree = facts["model"] in TREES
            if not (is_tree or is_table(data)):
                return predict(folder, data, model=model, **options)
            require(data is not None, "Give the rows to predict, as --data.")
            graph, ids = (
                self._read_rows(data)
                if is_table(data)
                else (load(data, label=facts["label"], **options), None)
            )
            require_structure(graph, facts["structure"])
            if is_tree:
                encoded = read_encoding(folder, needed=bool(facts["features"])).apply(graph, as_given=True)
                scores = tree_scores(read_trees(folder), encoded, 1)
                result = scored(graph.users.index, scores, facts["classes"], 1, 0.5)
            else:
                result = predict(folder, graph, model=model, **options).filter(
                    regex="^(id$|prediction$|score)"
                )
        if ids is not None:
            result["id"] = ids.array
        present = every_column(graph)
        extra = {"label": facts["label"]} | {name: name for name in facts["sens_attr"]}
        result = result.assign(
            **{shown: present[name].array for shown, name in extra.items() if name in present}
        )
        return result.set_axis(data.index) if isinstance(data, pd.DataFrame) else result

    def model(self, pick: int | None = None, *, max_gap: float | None = None) -> Any:
        """Return a tree or an ensemble of the front as a fitted scikit-learn estimator."""
        number, name = self.chosen(pick, max_gap), self.facts["model"]
        require(name in TREES, f"A network is stored as the run {MODELS}/{number}. Use `predict`.")
        with self._folder(number) as folder:
            profiler, settings = read_trees(folder), json.loads((folder / SETTINGS).read_bytes())
        estimator = getattr(trees, _ESTIMATORS[name])()
        settings["class_weight"] = dict(zip(profiler.classes, (1, settings["positive_weight"]), strict=True))
        settings["random_state"] = self.facts["seed"]
        estimator.set_params(**{key: settings[key] for key in estimator.get_params().keys() & settings})
        estimator.classes_, estimator.groups_ = np.array(profiler.classes), self.facts["groups"]
        estimator.columns_, estimator.n_features_in_ = profiler.columns, len(profiler.columns.names)
        estimator.feature_names_in_ = np.array(profiler.columns.names, object)
        setattr(estimator, "ensemble_" if name == "flgbm" else "tree_", profiler.model)
        return estimator

    def report(self) -> Page:
        return front_page(self, {})

    @contextmanager
    def _folder(self, number: int) -> Iterator[Path]:
        if self.directory:
            yield self.directory / MODELS / str(number)
            return
        with TemporaryDirectory() as scratch:
            self.write_model(number, Path(scratch) / "model")
            yield Path(scratch) / "model"

    def _read_rows(self, data: Any) -> tuple[Graph, pd.Series | None]:
        facts = self.facts
        table = open_scored(data, facts["features"])
        missing = [name for name in facts["features"] if not table.find(name)]
        require(not missing, f"The model reads {listing(missing)}, which {table} lacks.")
        groups = [name for name in facts["sens_attr"] if table.find(name) and name not in facts["features"]]
        wanted = {"--data": facts["features"], "--categorical": facts["categories"], "--sens-attr": groups}
        rows, ids = read_scored(table, wanted, optional=[facts["label"]], id_column=facts["id"] or ID)
        return Graph(users=rows, name=str(table)), ids
