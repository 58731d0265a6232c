"""Train graph neural networks for user profiling, and measure how fairly they treat groups."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gnnfair.display import Reported
from gnnfair.errors import InputError

if TYPE_CHECKING:
    from gnnfair.api.applying import apply
    from gnnfair.api.auditing import audit
    from gnnfair.api.data import load
    from gnnfair.api.description import describe
    from gnnfair.api.experiments import experiment
    from gnnfair.api.pareto import pareto
    from gnnfair.api.pareto_fronts import load_front
    from gnnfair.api.pareto_study import pareto_study
    from gnnfair.api.postprocessing import postprocess
    from gnnfair.api.prediction import predict
    from gnnfair.api.preparation import prepare
    from gnnfair.api.reporting import make_report
    from gnnfair.api.scanning import scan
    from gnnfair.api.syncing import sync
    from gnnfair.api.training import train

__all__ = [
    "InputError",
    "apply",
    "audit",
    "describe",
    "experiment",
    "load",
    "load_front",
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
    "apply": "applying",
    "audit": "auditing",
    "describe": "description",
    "experiment": "experiments",
    "load": "data",
    "load_front": "pareto_fronts",
    "make_report": "reporting",
    "pareto": "pareto",
    "pareto_study": "pareto_study",
    "postprocess": "postprocessing",
    "predict": "prediction",
    "prepare": "preparation",
    "scan": "scanning",
    "sync": "syncing",
    "train": "training",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gnnfair' has no attribute {name!r}")
    return getattr(import_module(f"gnnfair.api.{_HOMES[name]}"), name)


Reported.make_page = lambda result: import_module("gnnfair.api.reporting").page_of(result)
