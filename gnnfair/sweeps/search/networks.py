"""The family of a network's settings and mitigations. Each member is a run of `gnnfair train`."""

from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Any, ClassVar, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

from gnnfair.checked import flag
from gnnfair.config import Config, names_of
from gnnfair.data_process.options import Source
from gnnfair.errors import listing, require
from gnnfair.methods.options import READERS, Mitigation, listed, method_name, setting_names
from gnnfair.methods.options import settings_class as method_settings
from gnnfair.methods.settings import METRICS
from gnnfair.models.registry import settings_class
from gnnfair.runs.run import Run
from gnnfair.sweeps.runner import written
from gnnfair.sweeps.search.family import Choices, Family, FamilyOptions, Fitted
from gnnfair.sweeps.search.objectives import ModelScores
from gnnfair.sweeps.search.problem import Problem
from gnnfair.sweeps.search.space import Space
from gnnfair.training.learner import DivergedError, learner_for
from gnnfair.training.training import train_on

USUAL_MITIGATION = "penalty"


def typed(hint: Any, value: Any) -> Any:
    """Read as text, none is None. For a setting that cannot be None, it is the choice of that name."""
    return "none" if value is None and type(None) not in get_args(hint) else value


def named(option: str, value: Any) -> Any:
    """Return an option's value as JSON can hold it."""
    return list(map(method_name, listed(value))) if option == "mitigation" else value


class Networks(Family):
    variation: Space
    uses_gpus = True
    budget = (12, 5)

    def __init__(self, problem: Problem, options: FamilyOptions) -> None:
        super().__init__(problem, options)
        self.model, self.graph, self.in_memory = options.model, problem.graph, options.in_memory
        self.splits, fixed, given = problem.task.splits, options.fixed, options.space
        self.options: dict[str, Any] = {"mitigation": USUAL_MITIGATION} | fixed | {"seed": options.seed}
        mitigations = self.mitigations(fixed, given)
        hints = self.setting_types(self.model, mitigations)
        unknown = [flag(name) for name in given if name not in hints]
        require(not unknown, f"--space: this model has no setting {listing(unknown)} to vary.")
        given = {name: [typed(hints[name], value) for value in values] for name, values in given.items()}
        self.of_methods = set[str]().union(*(setting_names(listed(choice)) for choice in mitigations))
        for name in READERS.keys() & {*fixed, *given}:
            require(
                name in self.of_methods,
                f"{flag(name)} has no effect without --mitigation {' or '.join(READERS[name])}.",
            )
        aimed = [name for name in options.objectives if name in METRICS]
        if aimed and "mitigation_metric" in self.of_methods:
            self.options.setdefault("mitigation_metric", aimed)

        values, starts = dict[str, list[Any]](), [dict[str, Any](), dict[str, Any]()]
        for choice in mitigations:
            space = learner_for(self._config({"mitigation": choice})).search_space(self.graph, problem.task)
            values |= space.values
            starts = [ours | theirs for ours, theirs in zip(starts, space.starts, strict=True)]
        values = {name: choices for name, choices in values.items() if name not in fixed} | given
        require(values, "Every setting that would vary is fixed. Name some to vary with --space.")
        for name, choices in given.items():
            for mitigation, choice in product(mitigations, choices):
                self._config({"mitigation": mitigation, name: choice})
        self.variation = Space(values, starts)

    @classmethod
    def setting_types(cls, model: Any, mitigations: list[Any]) -> dict[str, Any]:
        own = (method_settings(one) for choice in mitigations for one in listed(choice))
        hints = {
            name: hint
            for kind in (Mitigation, *own, settings_class(model))
            for name, hint in get_type_hints(kind).items()
        }
        return {
            name: hint
            for name, hint in hints.items()
            if get_origin(hint) is not ClassVar and hint is not ClassVar and name != "seed"
        } | {"threshold": float}

    @classmethod
    def mitigations(cls, options: Mapping[str, Any], space: Choices) -> list[Any]:
        return space.get("mitigation", [options.get("mitigation", USUAL_MITIGATION)])

    @classmethod
    def stored_options(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        elsewhere = {*names_of(Source), "device", "gpu"}
        return {name: named(name, one) for name, one in sorted(options.items()) if name not in elsewhere}

    def fit(self, genome: NDArray, splits: tuple[str, ...], *, keep: bool = False) -> Fitted | None:
        settings = self.variation.settings(genome)

        def train(out: Path | None) -> Run:
            return train_on(self.graph, self._config(settings), in_memory=self.in_memory, out=out)

        try:
            run, files = written(train) if keep else (train(None), {})
        except DivergedError:
            return None
        shown = {name: named(name, value) for name, value in settings.items()}
        shown |= {
            name: "+".join(map(str, one)) or "none"
            for name, one in shown.items()
            if isinstance(one, list | tuple)
        }
        return Fitted({split: self._scored(run, split) for split in splits}, shown, files)

    def _scored(self, run: Run, split: str) -> ModelScores:
        evaluated, rows, table = self.evaluation_sets[split], self.splits[split], run.table
        assert table.decisions is not None and table.scores is not None  # noqa: PT018
        decisions = table.decisions[rows].astype(np.intp)
        return evaluated.scored(
            1 - decisions if table.positive == 0 else decisions, table.scores[rows].astype(float)
        )

    def _config(self, settings: Mapping[str, Any]) -> Config:
        """A method's settings are left out of the members that lack that method."""
        options = self.options | dict(settings)
        unread = self.of_methods - setting_names(listed(options["mitigation"]))
        return Config.of(self.model, {name: value for name, value in options.items() if name not in unread})
