"""From a graph and its options to a trainer, with whatever the mitigations need first."""

from collections import deque
from dataclasses import replace

import torch
from numpy.typing import NDArray

from gnnfair.graph import Graph
from gnnfair.models.protocol import Model
from gnnfair.models.settings import Settings
from gnnfair.training.loop import Trainer, build_model, probabilities
from gnnfair.training.mitigation.groups import training_groups, with_estimates
from gnnfair.training.mitigation.objective import FairObjective
from gnnfair.training.mitigation.options import Mitigation
from gnnfair.training.task import Task


def make_trainer(
    kind: type[Model],
    graph: Graph,
    task: Task,
    settings: Settings,
    device: torch.device,
    mitigation: Mitigation,
) -> Trainer:
    def estimate(of_groups: Task) -> NDArray:
        balanced = replace(settings, weight_balanced=True)
        estimator = make_trainer(kind, graph, of_groups, balanced, device, Mitigation())
        deque(estimator.epochs(), maxlen=0)
        return probabilities(estimator.model, graph.n_users, device)

    groups = training_groups(task) if mitigation.mitigation else None
    if groups is not None and mitigation.uses("fairgnn"):
        groups = with_estimates(groups, task, estimate)
    model = build_model(kind, graph, len(task.classes), settings, device)
    if groups is None:
        return Trainer(model, task, settings, device)
    objective = FairObjective(model, task, settings, device, options=mitigation, groups=groups)
    return Trainer(model, task, settings, device, objective)
