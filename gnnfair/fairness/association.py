"""How strongly one column predicts another."""

import numpy as np

from gnnfair.fairness.columns import Column
from gnnfair.fairness.counts import tally


def cramers_v(first: Column, second: Column) -> float:
    """Return 0 for independent columns, and 1 where one fixes the other.

    Bergsma's correction takes out what a column with many values would reach by chance.
    """
    table = tally([first.codes, second.codes], (len(first.levels), len(second.levels)))
    table = table[table.any(axis=1)][:, table.any(axis=0)].astype(float)
    size, shape = table.sum(), np.array(table.shape)
    freedom = (shape - 1 - (shape - 1) ** 2 / max(size - 1, 1)).min()
    if freedom <= 0:
        return 0.0
    phi_squared = (table**2 / np.outer(table.sum(axis=1), table.sum(axis=0))).sum() - 1
    return float(np.sqrt(np.clip((phi_squared - (shape - 1).prod() / (size - 1)) / freedom, 0, 1)))
