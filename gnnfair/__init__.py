"""Train graph neural networks for user profiling, and measure how fairly they treat groups."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gnnfair.errors import GnnfairWarning, InputError

if TYPE_CHECKING:
    from gnnfair import fairness
    from gnnfair.analysis.applying import apply
    from gnnfair.analysis.auditing import audit
    from gnnfair.analysis.postprocessing import postprocess
    from gnnfair.analysis.reporting import make_report
    from gnnfair.analysis.scanning import scan
    from gnnfair.graph import Graph
    from gnnfair.methods.method import Method
    from gnnfair.models.protocol import Model
    from gnnfair.preparation import prepare
    from gnnfair.runs.loading import load_run
    from gnnfair.runs.repairs import Repair
    from gnnfair.runs.run import Run
    from gnnfair.sweeps.experiment import experiment
    from gnnfair.sweeps.pareto import pareto
    from gnnfair.sweeps.pareto_study import pareto_study
    from gnnfair.sweeps.syncing import sync
    from gnnfair.training.data import load
    from gnnfair.training.description import describe
    from gnnfair.training.fronts import load_front
    from gnnfair.training.prediction import predict
    from gnnfair.training.training import train

    __version__: str

__all__ = [
    "GnnfairWarning",
    "Graph",
    "InputError",
    "Method",
    "Model",
    "Repair",
    "Run",
    "apply",
    "audit",
    "describe",
    "experiment",
    "fairness",
    "load",
    "load_front",
    "load_run",
    "make_report",
    "pareto",
    "pareto_study",
    "postprocess",
    "predict",
    "prepare",
    "scan",
    "sync",
    "train",
]

# Loaded on first use, so that `gnnfair.fairness` and `--help` import nothing that they do not need.
_HOMES = {
    "Graph": "graph",
    "Method": "methods.method",
    "Model": "models.protocol",
    "Repair": "runs.repairs",
    "Run": "runs.run",
    "apply": "analysis.applying",
    "audit": "analysis.auditing",
    "describe": "training.description",
    "experiment": "sweeps.experiment",
    "load": "training.data",
    "load_front": "training.fronts",
    "load_run": "runs.loading",
    "make_report": "analysis.reporting",
    "pareto": "sweeps.pareto",
    "pareto_study": "sweeps.pareto_study",
    "postprocess": "analysis.postprocessing",
    "predict": "training.prediction",
    "prepare": "preparation",
    "scan": "analysis.scanning",
    "sync": "sweeps.syncing",
    "train": "training.training",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("gnnfair")
    if name == "fairness":
        return import_module("gnnfair.fairness")
    if name not in _HOMES:
        raise AttributeError(f"module 'gnnfair' has no attribute {name!r}")
    return getattr(import_module(f"gnnfair.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
