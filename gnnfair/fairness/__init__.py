"""Group fairness of any predictions: arrays in, results out, and no torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gnnfair.fairness.auditing import Audit, audit
from gnnfair.fairness.conditional import ConditionalParity, conditional_demographic_parity
from gnnfair.fairness.findings import Finding
from gnnfair.fairness.gaps import Gap
from gnnfair.fairness.scorers import scorer

if TYPE_CHECKING:
    from gnnfair.fairness.postprocessing.processor import RandomizedPostProcessor
    from gnnfair.fairness.scan.findings import Scan, Subgroup
    from gnnfair.fairness.scan.scanning import bias_scan

__all__ = [
    "Audit",
    "ConditionalParity",
    "Finding",
    "Gap",
    "RandomizedPostProcessor",
    "Scan",
    "Subgroup",
    "audit",
    "bias_scan",
    "conditional_demographic_parity",
    "scorer",
]

# Loaded on first use, so that an audit does not wait for them.
_HOMES = {
    "RandomizedPostProcessor": "postprocessing.processor",
    "Scan": "scan.findings",
    "Subgroup": "scan.findings",
    "bias_scan": "scan.scanning",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gnnfair.fairness' has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
