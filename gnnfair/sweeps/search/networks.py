"""The family of a network's settings and mitigations. Each member is a run of `gnnfair train`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args, get_type_hints

import numpy as np
from numpy.typing import NDArray

from gnnfair.analysis.objectives import ModelScores
from gnnfair.checked import flag
from gnnfair.config import Config, names_of
from gnnfair.errors import listing, require
from gnnfair.methods.options import METRICS, READERS, Mitigation
from gnnfair.models.registry import settings_class
from gnnfair.models.settings import Settings
from gnnfair.runs.run import Run
from gnnfair.sweeps.runner import written
from gnnfair.sweeps.search.families import Choices, Family, Fitted
from gnnfair.sweeps.search.problem import Problem
from gnnfair.sweeps.search.space import Space, ladder, steps
from gnnfair.training.learner import DivergedError
from gnnfair.training.training import train_on

_STRENGTHS = {
    "penalty_weight": [0.0, *ladder(0.05, 5.0, 21)],
    "adversary_weight": [0.0, *ladder(0.3, 30.0, 21)],
    "drop_share": steps(0.0, 1.0, 0.05),
    "select_weight": [0.0, *ladder(0.1, 10.0, 21)],
}


def typed(model: Any, name: str, value: Any) -> Any:
    """Read as text, none is None. For a setting that cannot be None, it is the choice of that name."""
    hint = (get_type_hints(Mitigation) | get_type_hints(settings_class(model))).get(name, Any | None)
    return "none" if value is None and type(None) not in get_args(hint) else value


class Networks(Family):
    variation: Space
    uses_gpus = True

    def __init__(
        self,
        model: Any,
        options: Mapping[str, Any],
        given: Choices,
        problem: Problem,
        *,
        objectives: tuple[str, ...],
        in_memory: bool,
    ) -> None:
        self.model, self.graph, self.in_memory = model, problem.graph, in_memory
        self.splits, self.evaluation_sets = problem.task.splits, problem.evaluation_sets
        known = [*names_of(settings_class(model)), *names_of(Mitigation), "threshold"]
        unknown = [flag(name) for name in given if name not in known or name == "seed"]
        require(not unknown, f"--space: this model has no setting {listing(unknown)} to vary.")
        given = {name: [typed(model, name, value) for value in values] for name, values in given.items()}

        self.options: dict[str, Any] = {"mitigation": ["penalty"]} | dict(options)
        if aimed := [name for name in objectives if name in METRICS]:
            self.options.setdefault("mitigation_metric", aimed)
        methods = {
            method
            for choice in given.get("mitigation", [self.options["mitigation"]])
            for method in Mitigation(mitigation=choice).mitigation
        }
        for name in READERS.keys() & {*options, *given}:
            require(
                methods.intersection(READERS[name]),
                f"{flag(name)} has no effect without --mitigation {' or '.join(READERS[name])}.",
            )
        config = self._config({})
        usual = config.settings.choose(dict(config.given), len(self.splits["train"]))
        assert isinstance(usual, Settings)  # the trees have searches of their own
        rate = usual.learning_rate
        values = {
            name: strengths for name, strengths in _STRENGTHS.items() if methods.intersection(READERS[name])
        }
        values |= {
            "learning_rate": sorted({rate, *ladder(rate / 10, rate * 3, 16)}),
            "weight_balanced": [False, True],
        }
        values = {name: choices for name, choices in values.items() if name not in options} | given
        require(values, "Every setting that would vary is fixed. Name some to vary with --space.")
        for name, choices in given.items():
            for choice in choices:
                self._config({name: choice})
        unmitigated = vars(usual) | dict.fromkeys(_STRENGTHS, 0.0)
        self.variation = Space(values, [unmitigated, vars(usual) | vars(Mitigation())])

    def fit(self, genome: NDArray, splits: tuple[str, ...], *, keep: bool = False) -> Fitted | None:
        settings = self.variation.settings(genome)

        def train(out: Path | None) -> Run:
            return train_on(self.graph, self._config(settings), in_memory=self.in_memory, out=out)

        try:
            run, files = written(train) if keep else (train(None), {})
        except DivergedError:
            return None
        shown = {
            name: "+".join(map(str, v)) if isinstance(v, list | tuple) else v for name, v in settings.items()
        }
        return Fitted({split: self._scored(run, split) for split in splits}, shown, files)

    def _scored(self, run: Run, split: str) -> ModelScores:
        evaluated, rows = self.evaluation_sets[split], run.predictions.iloc[self.splits[split]]
        columns = (
            ["score"] if len(evaluated.classes) == 2 else [f"score_{name}" for name in evaluated.classes]
        )
        predictions = rows["prediction"].map({name: code for code, name in enumerate(evaluated.classes)})
        return ModelScores(
            evaluated, evaluated.confusion(predictions.to_numpy(np.intp)), rows[columns].to_numpy(float)
        )

    def _config(self, settings: Mapping[str, Any]) -> Config:
        """A mitigation's strength is left out of the members that lack that mitigation."""
        options = self.options | dict(settings)
        chosen = Mitigation(mitigation=options["mitigation"])
        return Config.of(
            self.model,
            {name: v for name, v in options.items() if name not in READERS or chosen.uses(*READERS[name])},
        )
