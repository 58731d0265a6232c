"""The learner of torch models. torch is imported on first use, so that bad input is refused without it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from gnnfair.errors import listing, warn, warning_once
from gnnfair.graph import Graph
from gnnfair.graph.edges import beyond_links
from gnnfair.methods.options import Mitigation
from gnnfair.models.registry import is_plain_module, model_class
from gnnfair.models.settings import Settings, geometric
from gnnfair.runs.metadata import Metadata
from gnnfair.training.encoding import Encoding
from gnnfair.training.groups import Names, coded_like, trained_groups
from gnnfair.training.learner import Checkpoint, Fit, Learner, OnEpoch, SearchSpace
from gnnfair.training.task import Task, sensitive_columns

if TYPE_CHECKING:
    from torch import Tensor

WEIGHTS, METHODS = "weights.safetensors", "methods.safetensors"


class NetworkLearner(Learner):
    """It keeps weights and no graph, so it builds the model again on each graph that it scores."""

    n_classes: int
    needed: list[str]
    """The methods that prediction needs."""
    group_names: Names
    weights: "dict[str, Tensor]"
    method_states: "dict[str, Tensor]"
    """Of those methods, by their number among them."""

    @property
    def settings(self) -> Settings:
        assert isinstance(self.config.settings, Settings)
        return self.config.settings

    def fit(
        self,
        graph: Graph,
        task: Task,
        *,
        checkpoint: Checkpoint | None = None,
        on_epoch: OnEpoch | None = None,
    ) -> Fit:
        config, train = self.config, task.splits["train"]
        self.n_classes, self.group_names = len(task.classes), []
        if config.methods:
            least = config.task.min_group_size
            self.group_names = trained_groups(task.sensitive, train, "--mitigation", least)
        self.encoding = Encoding.fit(graph, task.features, train, keeps_x=is_plain_module(config.model))
        encoded = self.encoding.apply(graph)

        from gnnfair.methods.saving import joined_states
        from gnnfair.training.checkpoint import checkpointed, unshared
        from gnnfair.training.fitting import AT_PREDICTION, make_methods, make_trainer, probabilities
        from gnnfair.training.hardware import running_on

        with running_on(config.hardware) as runtime:
            device = runtime.device
            # Each path draws its own dropout masks, so a run must end on the one that it began on.
            path = {"device": device.type, "fused": config.hardware.fused}
            methods = make_methods(config.methods, self.settings.seed, device)
            trainer = make_trainer(
                model_class(config.model),
                encoded,
                task,
                self.settings,
                device,
                methods,
                group_names=self.group_names,
                metrics=config.mitigation.metrics,
            )
            ignored = self._unread(graph, trainer.model.reads_of_edges())
            for epoch in checkpointed(trainer, checkpoint, path):
                if on_epoch:
                    with runtime.paused():
                        on_epoch(epoch)
            scores = probabilities(trainer.model, graph.n_users, device, methods)

        needed = {c.name: m for c, m in zip(config.methods, methods, strict=True) if m.has(*AT_PREDICTION)}
        self.model, self.needed = trainer.model.exposed, list(needed)
        self.weights, self.method_states = (
            self.model.state_dict(),
            unshared(joined_states(list(needed.values()))),
        )
        assert trainer.best is not None
        metadata = path | {
            "device": str(device),
            "fallbacks": runtime.fallbacks,
            "regression": trainer.regression_record(),
            "choice": trainer.choice(),
            "best_epoch": trainer.best.epoch,
            "mitigation_strength": trainer.best.figures.get("mitigation_strength"),
            "methods_at_prediction": self.needed,
            "ignored": ignored,
        }
        return Fit(scores, [epoch.row() for epoch in trainer.history], metadata)

    def score(self, graph: Graph) -> NDArray:
        from gnnfair.methods.saving import part_of, restore
        from gnnfair.training.checkpoint import load_weights
        from gnnfair.training.fitting import build_model, edit_graph, probabilities, without_columns
        from gnnfair.training.hardware import running_on

        config, settings = self.config, self.settings
        by_name = {choice.name: choice for choice in config.methods}
        methods, groups = [by_name[name].make() for name in self.needed], None
        if any(method.has("edit_graph") for method in methods):
            groups = coded_like(sensitive_columns(graph, config.task), self.group_names)
        edited = without_columns(self.encoding.apply(graph))
        with running_on(config.hardware) as runtime:
            device = runtime.device
            for number, method in enumerate(methods):
                restore(method.to(device), part_of(self.method_states, number), device)
                edited = edit_graph(method, edited, groups, settings.seed, device)
            model = build_model(model_class(config.model), edited, self.n_classes, settings, device)
            for number, method in enumerate(methods):
                method.edit_model(model, edited)
                restore(method.to(device), part_of(self.method_states, number), device)
            with warning_once():
                named_codes = bool(graph.items and graph.items.values)
                load_weights(model.exposed, self.weights, allow_new_codes=named_codes)
            return probabilities(model.to(device), graph.n_users, device, methods)

    def save(self, folder: Path) -> None:
        from gnnfair.training.checkpoint import write_tensors

        self.encoding.write(folder)
        write_tensors(folder / WEIGHTS, self.weights)
        if self.needed:
            write_tensors(folder / METHODS, self.method_states, groups=self.group_names)

    def load(self, folder: Path, metadata: Metadata) -> None:
        """The config must have only the methods that prediction needs."""
        from gnnfair.training.checkpoint import read_tensors

        self.encoding = Encoding.read(folder, needed=bool(metadata.data.features))
        self.n_classes, self.needed = len(metadata.classes), [choice.name for choice in self.config.methods]
        self.weights, self.method_states, self.group_names = read_tensors(folder / WEIGHTS)[0], {}, []
        if self.needed and metadata.format > 1:
            self.method_states, notes = read_tensors(folder / METHODS)
            self.group_names = notes.get("groups", [])

    def search_space(self, graph: Graph, task: Task) -> SearchSpace:
        usual = self.settings.choose(dict(self.config.given), len(task.splits["train"]))
        values: dict[str, list[Any]] = {}
        defaults = vars(usual) | vars(Mitigation())
        for choice in self.config.methods:
            values |= {name: list(choices) for name, choices in choice.settings.search_space.items()}
            defaults |= vars(choice.settings)
        unmitigated, rate = (
            vars(usual) | {name: found[0] for name, found in values.items()},
            usual.learning_rate,
        )
        values["learning_rate"] = sorted({rate, *geometric(rate / 10, rate * 3, 16)})
        return SearchSpace(values | {"weight_balanced": [False, True]}, [unmitigated, defaults])

    def _unread(self, graph: Graph, read: set[str]) -> list[str]:
        found = beyond_links(graph) if self.settings.reads_neighbours else []
        if ignored := [name for name in found if name not in read]:
            advice = (
                "A torch module gets the edges as they are, with the values that its forward takes by name."
            )
            warn(f"This model does not read {listing(ignored)}. {advice}")
        return ignored
