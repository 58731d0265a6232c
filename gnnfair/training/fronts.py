"""A front's models, and their decisions on new rows."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from gnnfair.errors import require
from gnnfair.models import trees
from gnnfair.models.registry import TREES
from gnnfair.runs.fronts import MODELS, SETTINGS, StoredFront, write_files
from gnnfair.training.columns import every_column
from gnnfair.training.data import is_table, load
from gnnfair.training.encoding import Encoding
from gnnfair.training.reloading import predict_run, require_structure
from gnnfair.training.results import scored
from gnnfair.training.trees import read_trees, tree_scores

_ESTIMATORS = {
    "dt": "FairDecisionTree",
    "fdt": "FairDecisionTree",
    "fgp": "FairGeneticPruning",
    "flgbm": "FairLGBM",
}


def load_front(directory: str | os.PathLike[str]) -> "Front":
    """Open a front that `pareto` wrote.

    Parameters
    ----------
    directory
        The search's `out`.

    Returns
    -------
    Front
        Its `table` has a row for each model. `pick`, `predict` and `model` choose one and use it.

    Examples
    --------
    >>> import tempfile, gnnfair
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     found = gnnfair.pareto("synthetic", population=4, generations=1, out=f"{folder}/front")
    ...     front = gnnfair.load_front(f"{folder}/front")
    >>> front.objectives, len(front.table) == len(found.table)
    (['gmean_inv', 'fpr_diff'], True)
    """
    return Front.read(Path(directory).expanduser())


class Front(StoredFront):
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
        On the data of the search, so does each row's split.
        """
        from gnnfair.training.tables import features_digest, rows_to_predict  # imports polars

        facts = self.facts
        with self._folder(self.chosen(pick, max_gap)) as folder:
            is_tree = facts["model"] in TREES
            if not (is_tree or is_table(data)):
                return predict_run(folder, data, model=model, **options)
            require(data is not None, "Give the rows to predict, as --data.")
            encoding = Encoding.read(folder, needed=bool(facts["features"]))
            graph, ids = (
                rows_to_predict(data, facts, encoding)
                if is_table(data)
                else (load(data, label=facts["label"], **options), None)
            )
            require_structure(graph, facts["structure"])
            if is_tree:
                scores = tree_scores(read_trees(folder), encoding.apply(graph, as_given=True), 1)
                result = scored(graph.users.index, scores, facts["classes"], 1, 0.5)
            else:
                result = predict_run(folder, graph, model=model, **options).filter(
                    regex="^(id$|prediction$|score)"
                )
        if ids is not None:
            result["id"] = ids.array
        digest = features_digest(graph, facts["features"]) if is_table(data) else graph.digest()
        if digest == facts.get("own_rows"):
            result.insert(1, "split", self.split_of_rows(len(result)))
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
        settings["class_weight"] = dict(zip(profiler.classes, (1, settings["positive_weight"]), strict=True))
        settings["random_state"] = self.facts["seed"]
        return getattr(trees, _ESTIMATORS[name]).from_profiler(profiler, settings, self.facts["groups"])

    @contextmanager
    def _folder(self, number: int) -> Iterator[Path]:
        if self.directory:
            yield self.directory / MODELS / str(number)
            return
        with TemporaryDirectory() as scratch:
            write_files(self.files[number], Path(scratch) / "model")
            yield Path(scratch) / "model"
