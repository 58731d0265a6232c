"""The rows of a search: who trains, who validates, and who is kept for the report."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from gnnfair.errors import require
from gnnfair.fairness.inputs import encode_groups
from gnnfair.fairness.own_metrics import OwnMetric
from gnnfair.graph import Graph
from gnnfair.names import SPLITS
from gnnfair.sweeps.search.objectives import EvaluationSet, ModelScores
from gnnfair.training.options import TaskOptions
from gnnfair.training.task import Task, define_task


@dataclass(frozen=True, eq=False)
class Problem:
    graph: Graph
    task: Task
    evaluation_sets: dict[str, EvaluationSet]
    """By split. Of two classes the positive one is the second here, whatever its name."""

    @classmethod
    def of(
        cls,
        graph: Graph,
        options: TaskOptions,
        seed: int,
        own_metrics: dict[str, OwnMetric],
        *,
        in_quarters: bool,
    ) -> "Problem":
        """Unless it is `in_quarters`, the split is that of a run with this seed."""
        task = define_task(graph, options, seed, split=partial(quarters, seed=seed) if in_quarters else None)
        return cls(graph, task, _evaluation_sets(task, options, own_metrics))

    def require_defined(self, objectives: tuple[str, ...]) -> None:
        """Refuse an objective that no model could have a value for."""
        evaluated = self.evaluation_sets["val"]
        has_rows = evaluated.confusion(evaluated.labels).any(axis=-1, keepdims=True)
        n_classes = len(evaluated.classes)
        scores = np.full((len(evaluated.labels), len(evaluated.compared)), 1 / n_classes)
        scored = ModelScores(evaluated, has_rows * np.ones(n_classes, int), scores)
        for name in (name for name in objectives if name not in evaluated.own_metrics):
            require(
                not np.isnan(scored.values([name])[0]),
                f"{name} is undefined on the {len(evaluated.labels):,} validation rows: {scored.lack(name)}. "
                "Merge small groups, or choose other --objectives.",
            )


def quarters(rows: NDArray, *, seed: int) -> dict[str, NDArray]:
    """Keep a quarter for the test, and a quarter of the rest for validation, as the thesis does.

    These are the rows of two calls of scikit-learn's `train_test_split`, without the wait to import it.
    """
    require(len(rows) >= len(SPLITS), f"{len(rows)} labelled rows are too few to split.")
    held = []
    for _ in range(2):
        shuffled = rows[np.random.RandomState(seed).permutation(len(rows))]
        part, rows = np.split(shuffled, [math.ceil(len(rows) / 4)])
        held.append(part)
    return dict(zip(SPLITS, map(np.sort, (rows, *held[::-1])), strict=True))


def _evaluation_sets(
    task: Task, options: TaskOptions, own_metrics: dict[str, OwnMetric]
) -> dict[str, EvaluationSet]:
    used = np.concatenate(list(task.splits.values()))
    codes, names = encode_groups(task.sensitive.iloc[used], task.missing_groups, "--sens-attr")
    trained = codes[: len(task.splits["train"])]
    is_kept = np.bincount(trained[trained >= 0], minlength=len(names)) >= options.min_group_size
    is_kept |= options.min_group_size == 1
    require(is_kept.sum() > 1, f"Fewer than two groups have {options.min_group_size:,} training rows.")
    names = [name for name, kept in zip(names, is_kept, strict=True) if kept]
    groups = np.zeros(len(task.labels), np.intp)
    groups[used] = np.where((codes >= 0) & is_kept[codes], is_kept.cumsum()[codes] - 1, len(names))
    labels, classes = (
        (1 - task.labels, task.classes[::-1]) if task.positive == 0 else (task.labels, task.classes)
    )
    return {
        split: EvaluationSet(
            labels[rows], groups[rows], classes, names, options.positive_is == "bad", own_metrics
        )
        for split, rows in task.splits.items()
    }
