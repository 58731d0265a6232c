"""Group fairness of any predictions: arrays in, results out, and no torch."""

from gnnfair.fairness.auditing import Audit, audit
from gnnfair.fairness.conditional import ConditionalParity, conditional_demographic_parity
from gnnfair.fairness.gaps import Gap
from gnnfair.fairness.postprocessing.processor import RandomizedPostProcessor
from gnnfair.fairness.scan.findings import Finding, Scan
from gnnfair.fairness.scan.scanning import bias_scan
from gnnfair.fairness.scorers import scorer

__all__ = [
    "Audit",
    "ConditionalParity",
    "Finding",
    "Gap",
    "RandomizedPostProcessor",
    "Scan",
    "audit",
    "bias_scan",
    "conditional_demographic_parity",
    "scorer",
]
