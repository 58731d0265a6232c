"""A front's models, and their decisions on new rows."""

import json
import logging
import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from gnnfair.api.data import load
from gnnfair.api.pareto_data import is_table
from gnnfair.api.prediction import predict
from gnnfair.api.scored import open_scored, read_scored
from gnnfair.data_process.tables.values import require_numbers
from gnnfair.display import Reported
from gnnfair.errors import InputError, listing, require
from gnnfair.graph import Graph
from gnnfair.models import trees
from gnnfair.report.fronts import front_page
from gnnfair.report.page import Page
from gnnfair.runs.results import scored
from gnnfair.search.families import MODEL_FILE
from gnnfair.search.fronts import MODELS, Record
from gnnfair.search.options import TREE_MODELS
from gnnfair.training.columns import every_column, named_column
from gnnfair.training.encoding import places_among

log = logging.getLogger(__name__)


def load_front(directory: str | os.PathLike[str]) -> "Front":
    """Open what `gnnfair pareto` wrote."""
    return Front.read(Path(directory).expanduser())


class Front(Record, Reported):
    """The models that no other beat in every objective, on the validation rows."""

    def predict(
        self,
        data: Any,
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
        number, facts = self.chosen(pick, max_gap), self.facts
        if facts["model"] not in TREE_MODELS and not is_table(data):
            return self._network_predictions(number, data, options | {"model": model})
        require(data is not None, "Give the rows to predict, as --data.")
        graph, ids = (
            self._read_rows(data) if is_table(data) else (load(data, label=facts["label"], **options), None)
        )
        if facts["model"] in TREE_MODELS:
            _, columns, fitted = self._stored_tree(number)
            score = fitted.score(columns.encode(_features(graph, columns)))
            result = scored(graph.users.index, np.column_stack([1 - score, score]), facts["classes"], 1, 0.5)
        else:
            result = self._network_predictions(number, graph, options | {"model": model})[
                ["id", "prediction", *self._score_names]
            ]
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
        require(name in TREE_MODELS, f"A network is stored as the run {MODELS}/{number}. Use `predict`.")
        settings, columns, model = self._stored_tree(number)
        kind = {"flgbm": "FairLGBM", "fgp": "FairGeneticPruning"}.get(name, "FairDecisionTree")
        estimator = getattr(trees, kind)()
        negative, positive = self.facts["classes"]
        settings["class_weight"] = {negative: 1, positive: settings["positive_weight"]}
        settings["random_state"] = self.facts["seed"]
        estimator.set_params(**{key: settings[key] for key in estimator.get_params().keys() & settings})
        estimator.classes_, estimator.groups_ = np.array(self.facts["classes"]), self.facts["groups"]
        estimator.columns_, estimator.n_features_in_ = columns, len(columns.names)
        estimator.feature_names_in_ = np.array(columns.names, object)
        setattr(estimator, "ensemble_" if name == "flgbm" else "tree_", model)
        return estimator

    def report(self) -> Page:
        return front_page(self, {})

    @property
    def _score_names(self) -> list[str]:
        classes = self.facts["classes"]
        return ["score"] if len(classes) == 2 else [f"score_{name}" for name in classes]

    def _stored_tree(self, number: int) -> tuple[dict[str, Any], "trees.Columns", Any]:
        path = self.directory and self.directory / MODELS / str(number) / MODEL_FILE
        kind = trees.Ensemble if self.facts["model"] == "flgbm" else trees.Tree
        try:
            content = json.loads(path.read_bytes() if path else self.files[number][MODEL_FILE])
            return (
                content["settings"],
                trees.Columns.from_data(content["columns"]),
                kind.from_data(content["model"]),
            )
        except (json.JSONDecodeError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged: {error}.") from error

    def _network_predictions(self, number: int, data: Any, options: dict[str, Any]) -> pd.DataFrame:
        if self.directory:
            return predict(self.directory / MODELS / str(number), data, **options)
        with TemporaryDirectory() as scratch:
            self.write_model(number, Path(scratch) / "run")
            return predict(Path(scratch) / "run", data, **options)

    def _read_rows(self, data: Any) -> tuple[Graph, pd.Series | None]:
        facts = self.facts
        table = open_scored(data, facts["features"])
        missing = [name for name in facts["features"] if not table.find(name)]
        require(not missing, f"The model reads {listing(missing)}, which {table} lacks.")
        groups = [name for name in facts["sens_attr"] if table.find(name) and name not in facts["features"]]
        # Columns that held names are read as groups are, in which 007 is not 7.
        wanted = {"": facts["features"], "--sens-attr": [*facts["categories"], *groups]}
        rows, ids = read_scored(table, wanted, optional=[facts["label"]], id_column=facts["id"] or "id")
        return Graph(users=rows, name=str(table)), ids


def _features(graph: Graph, columns: "trees.Columns") -> pd.DataFrame:
    """Return the model's columns, with each category spelled as in training."""
    found = {}
    for name, levels in zip(columns.names, columns.levels, strict=True):
        column = named_column(graph, name, "A feature")
        if column.isna().all():
            column = pd.Series(np.nan, column.index)
        elif levels is None:
            require_numbers(column, "As in training")
        else:
            codes, values = pd.factorize(column)
            places = places_among(values.tolist(), levels, name, may_all_be_new=True)
            unseen = "\0" if any(isinstance(level, str) for level in levels) else np.inf
            spelled = np.array([*np.array([*levels, unseen], object)[places], None], object)
            column = pd.Series(spelled[codes], column.index)
        found[name] = column
    return pd.DataFrame(found, copy=False)
