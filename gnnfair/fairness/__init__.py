"""Group fairness of any predictions: arrays in, results out, and no torch."""

from gnnfair.fairness.auditing import Audit, audit
from gnnfair.fairness.gaps import Gap

__all__ = ["Audit", "Gap", "audit"]
