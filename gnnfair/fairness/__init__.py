"""Group fairness of any predictions: arrays in, results out, and no torch."""

from typing import TYPE_CHECKING, Any

from gnnfair.fairness.auditing import Audit, audit
from gnnfair.fairness.conditional import ConditionalParity, conditional_demographic_parity
from gnnfair.fairness.findings import Finding
from gnnfair.fairness.gaps import Gap
from gnnfair.fairness.scan.findings import Scan, Subgroup
from gnnfair.fairness.scan.scanning import bias_scan
from gnnfair.fairness.scorers import scorer

if TYPE_CHECKING:
    from gnnfair.fairness.postprocessing.processor import RandomizedPostProcessor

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


def __getattr__(name: str) -> Any:
    """Load the post-processor on first use, so that an audit does not wait for it."""
    if name != "RandomizedPostProcessor":
        raise AttributeError(f"module 'gnnfair.fairness' has no attribute {name!r}")
    from gnnfair.fairness.postprocessing.processor import RandomizedPostProcessor

    return RandomizedPostProcessor
