"""What a user asks of a search, checked, and its data."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from typing import Any

from gnnfair.checked import Checked, flag, option_name
from gnnfair.config import Config, names_of, take
from gnnfair.data_process.options import Source
from gnnfair.errors import listing, require
from gnnfair.fairness.own_metrics import OwnMetric
from gnnfair.graph import Graph
from gnnfair.models.registry import canonical_name, settings_class
from gnnfair.runs.fronts import USUAL, StoredFront
from gnnfair.sweeps.search.family import Family
from gnnfair.sweeps.search.networks import Networks, named
from gnnfair.sweeps.search.objectives import read_objectives
from gnnfair.sweeps.search.space import read_space
from gnnfair.sweeps.search.tree_families import FAMILIES
from gnnfair.sweeps.workers.pool import Resources
from gnnfair.training.data import graph_for, is_table, split_data
from gnnfair.training.options import Hardware, TaskOptions
from gnnfair.training.splits import split_columns
from gnnfair.training.tables import table_graph


def family_of(model: Any) -> type[Family]:
    return FAMILIES.get(canonical_name(model), Networks)


@dataclass(frozen=True, kw_only=True)
class SearchOptions(Checked):
    objectives: tuple[str, ...] = USUAL
    """What to minimise: gmean_inv, accuracy_inv, balanced_accuracy_inv, macro_f1_inv, auc_inv, fpr_diff,
    or any metric of an audit."""
    population: int | None = None
    """Models in a generation: by default 150 trees, 40 ensembles or 12 networks."""
    generations: int | None = None
    """By default 50 of trees, 300 of prunings, 10 of ensembles or 5 of networks."""
    seed: int = 42
    """Sets the split and the search, whatever the number of workers."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_range("population", 2, 10_000)
        self.require_range("generations", 1, 1_000_000)
        self.require_range("seed", 0, 2**32 - 1)


@dataclass(frozen=True, eq=False)
class Request:
    """A search's options, checked as far as they can be without the data."""

    data: Any
    model: Any
    task: TaskOptions
    search: SearchOptions
    resources: Resources
    space: dict[str, list[Any]]
    options: dict[str, Any]
    """As they were given, less those of the search and the workers."""
    id: str | None
    own_metrics: dict[str, OwnMetric]

    @classmethod
    def of(cls, data: Any, model: Any, given: Mapping[str, Any]) -> "Request":
        options = {option_name(name): value for name, value in given.items()}
        data = options.pop("data", None) if data is None else data
        given_space, id_column = options.pop("space", None) or {}, options.pop("id", None)
        if isinstance(given_space, Mapping):  # it is read twice, so it must hold no iterator
            given_space = {
                name: list(one) if isinstance(one, Iterator) else one for name, one in given_space.items()
            }
        family = family_of(model)
        hints = family.setting_types(model, family.mitigations(options, read_space(given_space)))
        fractional = {name for name, hint in hints.items() if hint in (float, float | None)}
        space = read_space(given_space, fractional)
        options["objectives"], own_metrics = read_objectives(options.get("objectives", USUAL))
        searching, resources = (
            SearchOptions(**take(SearchOptions, options)),
            Resources(**take(Resources, options)),
        )
        options = {
            name: v
            for name, v in options.items()
            if name not in names_of(SearchOptions) + names_of(Resources)
        }
        both = [flag(name) for name in space if name in options]
        require(not both, f"{listing(both)} is both fixed and in --space.")
        task = TaskOptions(**take(TaskOptions, options))
        require(not task.folds, "A search keeps one set of test rows, so it takes no --folds.")
        space |= read_space(family.fixed_genes(options), fractional)
        misplaced = (
            [flag(name) for name in take(Source, options)] if is_table(data) else ["--id"] * bool(id_column)
        )
        require(
            not misplaced, f"{listing(misplaced)} is not for {'a table' if is_table(data) else 'a graph'}."
        )
        # Genes are positional, so the order in which settings are named must not matter.
        space = dict(sorted(space.items()))
        return cls(data, model, task, searching, resources, space, options, id_column, own_metrics)

    @property
    def name(self) -> str:
        return canonical_name(self.model)

    @property
    def family(self) -> type[Family]:
        return family_of(self.model)

    @property
    def device(self) -> str:
        return Hardware(**take(Hardware, self.options)).requested if self.family.uses_gpus else "cpu"

    def identity(self) -> dict[str, Any]:
        """Return all that decides the search's result, but for the data and the threads."""
        options = Networks.stored_options(self.options)  # all of them, since no task has resolved any yet
        searched = {"model": self.name, "options": options, "space": stored_space(self.space)}
        return (
            searched
            | asdict(self.search)
            | {"id": self.id, "code": self.code(), "version": version("gnnfair")}
        )

    def code(self) -> list[str]:
        """Return the digests of the user's own model, methods and metrics."""
        mitigations = self.family.mitigations(self.options, self.space)
        digests = [
            one
            for choice in mitigations
            for one in Config.of(self.model, {"mitigation": choice}).code_digests()
        ]
        if self.own_metrics:
            from gnnfair.models.code_digest import code_digest  # imports torch

            digests += map(code_digest, self.own_metrics.values())
        return digests

    def with_split_of(self, other: StoredFront) -> "Request":
        """Take what the options leave open of the other front's split."""
        stored = other.facts["options"]
        taken = {
            name: stored[name] for name in ("train_ratio", "stratify", "split") if name not in self.options
        }
        return replace(self, task=replace(self.task, **taken), options=self.options | taken)

    def load(self) -> "Loaded":
        if is_table(self.data):
            graph, id_column = table_graph(self.data, self.task, self.id)
            if id_column and not split_columns(graph, self.task.split):
                ids = graph.users[id_column].dropna()
                require(
                    ids.is_unique,
                    f"The ids in {id_column!r} repeat, such as {listing(ids[ids.duplicated()].unique(), 3)}. "
                    "One person's rows could then be in training and in test, so give a --split column.",
                )
        else:
            options, in_memory = split_data(self.data, self.options)
            prefers_items = settings_class(self.model).prefers_items
            source = Source(**take(Source, options)).absolute()
            graph, id_column = graph_for(source, self.task, in_memory, prefers_items=prefers_items), None
        return Loaded(graph, graph.digest(), id_column, is_table(self.data))


def stored_space(space: Mapping[str, Sequence[Any]]) -> dict[str, list[Any]]:
    return {name: [named(name, value) for value in values] for name, values in space.items()}


@dataclass(frozen=True, eq=False)
class Loaded:
    graph: Graph
    digest: str
    id: str | None
    is_table: bool
