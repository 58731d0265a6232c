"""The families of trees: grown, boosted and pruned."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, ClassVar, get_type_hints

import numpy as np
from numpy.typing import NDArray

from gnnfair.checked import flag
from gnnfair.config import names_of, take
from gnnfair.data_process.options import Source
from gnnfair.errors import listing, require
from gnnfair.extras import require_extra
from gnnfair.models import trees
from gnnfair.models.trees.options import TreeOptions
from gnnfair.models.trees.profiler import Profiler
from gnnfair.models.trees.prunings import WEIGHTS, Prunings
from gnnfair.runs.fronts import ERRORS, SETTINGS
from gnnfair.runs.store import to_json
from gnnfair.sweeps.runner import written
from gnnfair.sweeps.search.family import Choices, Family, FamilyOptions, Fitted
from gnnfair.sweeps.search.objectives import EvaluationSet, ModelScores, needs_rows
from gnnfair.sweeps.search.problem import Problem
from gnnfair.sweeps.search.space import Space, ladder, steps
from gnnfair.training.encoding import Encoding
from gnnfair.training.groups import UNKNOWN
from gnnfair.training.options import Hardware, TaskOptions
from gnnfair.training.trees import grouped_splits, tree_table, write_trees

# By objective, what the fair tree should narrow in place of its usual gap in false positive rates.
_CRITERIA = {
    "equalized_odds": ("fpr_diff", "tpr_diff"),
    **dict.fromkeys(("equal_opportunity", "fnr_parity", "tpr_diff"), ("tpr_diff",)),
    **dict.fromkeys(("predictive_parity", "ppv_diff"), ("ppv_diff",)),
    **dict.fromkeys(("statistical_parity", "disparate_impact_inv"), ("pnr_diff",)),
}


class TreeFamily(Family):
    splits_in_quarters = True
    is_fair: ClassVar[bool] = False
    """Whether its models are fitted with the groups."""

    def __init__(self, problem: Problem, options: FamilyOptions) -> None:
        super().__init__(problem, options)
        task, max_codes = problem.task, self.stored_options(options.fixed)["max_codes"]
        self.encoding = Encoding.fit(problem.graph, task.features, task.splits["train"])
        table, self.codes = tree_table(self.encoding.apply(problem.graph, as_given=True), task, max_codes)
        self.columns = trees.Columns.of(table.iloc[task.splits["train"]])
        self.matrices = {
            split: np.ascontiguousarray(self.columns.encode(table.iloc[rows]))
            for split, rows in task.splits.items()
        }
        # By split, the rows that a fair_param above 0 is fitted on, if those are not all.
        self.grouped: dict[str, NDArray] = {}
        groups = np.full(len(task.labels), UNKNOWN)
        for split, evaluated in self.evaluation_sets.items():
            is_known = evaluated.groups < len(evaluated.group_names)
            groups[task.splits[split][is_known]] = evaluated.groups[is_known]
        if self.is_fair and any((groups[task.splits[split]] == UNKNOWN).any() for split in ("train", "val")):
            known = grouped_splits(task, groups)
            self.grouped = {
                split: np.isin(task.splits[split], rows)
                for split, rows in zip(("train", "val"), known, strict=True)
            }
        self._bins: dict[bool, Any] = {}

    @classmethod
    def setting_types(cls, model: Any, mitigations: list[Any]) -> dict[str, Any]:
        return get_type_hints(trees.TreeSettings) | get_type_hints(trees.BoostingSettings)

    @classmethod
    def fixed_genes(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        require("threshold" not in options, "Trees decide at 0.5. --positive-weight moves their decisions.")
        general = [*names_of(TaskOptions), *names_of(Source), *names_of(Hardware), "max_codes"]
        return {name: value for name, value in options.items() if name not in general}

    @classmethod
    def stored_options(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        return {"max_codes": TreeOptions(**take(TreeOptions, options)).max_codes}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_bins": {}}

    def rows(self, split: str, only_grouped: bool = False) -> tuple[NDArray, NDArray, NDArray]:
        evaluated, kept = self.evaluation_sets[split], self.grouped[split] if only_grouped else slice(None)
        return self.matrices[split][kept], evaluated.labels[kept], evaluated.groups[kept]

    def bins(self, fair_param: float = 0.0) -> Any:
        """Return the rows to fit on, binned once in each process."""
        only_grouped = bool(fair_param and self.grouped)
        if only_grouped not in self._bins:
            self._bins[only_grouped] = self._binned(only_grouped)
        return self._bins[only_grouped]

    def _binned(self, only_grouped: bool) -> Any:
        return trees.BinnedRows.of(*self.rows("train", only_grouped), is_category=self.columns.is_category)

    def scores(self, genomes: NDArray, objectives: tuple[str, ...]) -> NDArray:
        if needs_rows(objectives):
            return super().scores(genomes, objectives)
        return ModelScores(self.evaluation_sets["val"], self.confusion(genomes)).values(objectives)

    def confusion(self, genomes: NDArray) -> NDArray:
        fits = filter(None, (self.fit(genome, ("val",)) for genome in genomes))
        return np.array([fitted.scores["val"].confusion for fitted in fits])

    def weights(self) -> tuple[list[float], float]:
        """Return what a positive row may weigh, and the weight among those that balances the classes."""
        negatives, positives = np.bincount(self.evaluation_sets["train"].labels).tolist()
        even = float(f"{negatives / positives:.3g}")
        return sorted({1.0, even, *ladder(min(0.1, even / 3), max(10.0, even * 3), 40)}), even

    def fitted(
        self, model: Any, settings: dict[str, Any], splits: tuple[str, ...], keep: bool, **scoring: Any
    ) -> Fitted:
        scores = {
            split: _scored(self.evaluation_sets[split], model.score(self.matrices[split], **scoring))
            for split in splits
        }

        def write(folder: Path) -> None:
            folder.mkdir()
            write_trees(
                Profiler(model, self.columns, self.codes, tuple(self.evaluation_sets["val"].classes)), folder
            )
            self.encoding.write(folder)
            (folder / SETTINGS).write_text(to_json(settings), encoding="utf-8")

        return Fitted(scores, settings, written(write)[1] if keep else {})


class Grown(TreeFamily):
    variation: Space
    budget, has_workers = (150, 50), False

    def __init__(self, problem: Problem, options: FamilyOptions) -> None:
        super().__init__(problem, options)
        objectives, is_fair = options.objectives, self.is_fair
        whole, (weights, even) = trees.grow(self.bins(), trees.TreeSettings()), self.weights()
        values: dict[str, list[Any]] = {
            "criterion": ["gini", "entropy"],
            "max_depth": [*range(min(3, whole.depth + 1), whole.depth), None],
            "min_samples_split": list(range(2, 41)),
            "max_leaf_nodes": [*ladder(2, max(whole.n_leaves, 2)), None],
            "positive_weight": weights,
        }
        if is_fair:
            values["fair_param"] = steps(0.0, 1.0, 0.01)
            if _CRITERIA.keys() & objectives:
                gaps = [name for name in objectives if name not in ERRORS]
                criteria = sorted({one for name in gaps for one in _CRITERIA.get(name, ["fpr_diff"])})
                values["fair_criterion"] = criteria
        known = [field.name for field in fields(trees.TreeSettings) if is_fair or "fair" not in field.name]
        usual = vars(trees.TreeSettings())
        starts = [usual, usual | {"criterion": "entropy"}, {"positive_weight": even}]
        self.variation = _space(trees.TreeSettings, known, values, options.space, starts)

    def fit(self, genome: NDArray, splits: tuple[str, ...], *, keep: bool = False) -> Fitted:
        settings = self.variation.settings(genome)
        tree = trees.grow(self.bins(settings.get("fair_param", 0)), trees.TreeSettings(**settings))
        return self.fitted(tree, settings | (_size(tree) if "test" in splits else {}), splits, keep)


class FairGrown(Grown):
    is_fair = True


class Boosted(TreeFamily):
    variation: Space
    budget, is_fair = (40, 10), True

    def __init__(self, problem: Problem, options: FamilyOptions) -> None:
        require_extra("lightgbm", extra="lightgbm", needed_by="--model flgbm")
        super().__init__(problem, options)
        (weights, even), width = self.weights(), len(self.columns.names)
        self.seed, self.threads = options.seed, options.threads
        values: dict[str, list[Any]] = {
            "num_leaves": list(range(2, 63)),
            "min_child_samples": list(range(1, 21)),
            "max_depth": [*range(2, 16), None],
            "learning_rate": steps(0.01, 0.2, 0.01),
            "n_estimators": list(range(50, 201)),
            "colsample_bytree": [count / width for count in range(1, width + 1)],
            "positive_weight": weights,
            "fair_param": steps(0.0, 1.0, 0.01),
        }
        known = [field.name for field in fields(trees.BoostingSettings) if field.name != "seed"]
        usual = vars(trees.BoostingSettings())
        balanced = [usual | {"positive_weight": even, "fair_param": fair} for fair in (0.0, 0.3, 0.6, 0.9)]
        self.variation = _space(trees.BoostingSettings, known, values, options.space, [usual, *balanced])

    def _binned(self, only_grouped: bool) -> tuple["trees.BoostingRows", "trees.BoostingRows"]:
        training = trees.BoostingRows.of(
            *self.rows("train", only_grouped), is_category=self.columns.is_category
        )
        return training, training.validation(*self.rows("val", only_grouped))

    def fit(self, genome: NDArray, splits: tuple[str, ...], *, keep: bool = False) -> Fitted:
        settings = self.variation.settings(genome)
        training, validation = self.bins(settings["fair_param"])
        ensemble = trees.boost(
            training, trees.BoostingSettings(seed=self.seed, **settings), validation, threads=self.threads
        )
        return self.fitted(
            ensemble, settings | {"rounds": ensemble.n_rounds}, splits, keep, threads=self.threads
        )


class Pruned(TreeFamily):
    variation: Prunings
    budget, has_workers = (150, 300), False

    def __init__(self, problem: Problem, options: FamilyOptions) -> None:
        super().__init__(problem, options)
        _require_known(options.space, ["positive_weight"])
        evaluated = self.evaluation_sets["val"]
        self.variation = Prunings.of(
            self.bins(),
            self.rows("val"),
            evaluated.shape[0],
            lambda scores: float(_scored(evaluated, scores).values(options.objectives[:1])[0]),
            tuple(options.space.get("positive_weight", WEIGHTS)),
        )

    def fit(self, genome: NDArray, splits: tuple[str, ...], *, keep: bool = False) -> Fitted:
        tree = self.variation.tree(genome)
        return self.fitted(tree, {"positive_weight": tree.positive_weight} | _size(tree), splits, keep)

    def confusion(self, genomes: NDArray) -> NDArray:
        return self.variation.confusion(genomes)


FAMILIES: dict[str, type[Family]] = {"dt": Grown, "fdt": FairGrown, "flgbm": Boosted, "fgp": Pruned}


def _scored(evaluated: EvaluationSet, scores: NDArray) -> ModelScores:
    return evaluated.scored(scores >= 0.5, scores)


def _size(tree: "trees.Tree") -> dict[str, int]:
    return {"leaves": tree.n_leaves, "depth": tree.depth}


def _space(
    kind: type, known: list[str], usual: Choices, given: Choices, starts: list[dict[str, Any]]
) -> Space:
    _require_known(given, known)
    checked = {name: [getattr(kind(**{name: value}), name) for value in given[name]] for name in given}
    return Space({**usual, **checked}, starts)


def _require_known(given: Choices, known: list[str]) -> None:
    unknown = [flag(name) for name in given if name not in known]
    require(not unknown, f"This model has no setting {listing(unknown)}. Choose from: {listing(known)}.")
