"""The table that hiring and lending audits ask for: each group's selection rate against the highest."""

import numpy as np
from numpy.typing import NDArray

from gnnfair.fairness.estimates import critical_values
from gnnfair.fairness.rates import Comparable, Rate

FOUR_FIFTHS = 0.8
_ROUNDING = 1e-12


def impact_columns(favoured: Rate) -> dict[str, NDArray]:
    """Return the columns by [class, group]. A small group is shown, and no other is set against it."""
    compared, n_groups = Comparable.of(favoured), favoured.value.shape[-1]
    rates = np.where(np.isnan(compared.value).all(axis=-1, keepdims=True), favoured.value, compared.value)
    best = np.arange(len(rates))[:, None], np.nan_to_num(rates, nan=-1).argmax(axis=-1)[:, None]
    # Chance can make any group the most selected, so the upper limits allow for every pair.
    n_compared = max(int(compared.is_used.sum(axis=-1).max()), 2)
    near, far = (favoured.at(z) for z in critical_values(n_compared, len(rates)))
    upper, ratio = near.over(near[best]).high, far.over(far[best])
    has_limits = ~np.isnan(ratio.value) & (np.arange(n_groups) != best[1])
    return {
        "count": favoured.total,
        "selected": favoured.hits,
        "selection_rate": favoured.value,
        "impact_ratio": ratio.value,
        "low": np.where(has_limits, ratio.low, np.nan),
        "high": np.where(has_limits, upper, np.nan),
        "below_four_fifths": ratio.value < FOUR_FIFTHS - _ROUNDING,
        "small": ~compared.is_large,
    }
