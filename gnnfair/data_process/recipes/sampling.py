"""The rows that pandas samples, which the study's JD graph depends on."""

import numpy as np
from numpy.typing import NDArray

_DRAWS_AT_A_TIME = 1 << 18


def sample_like_pandas(rows: int, *, share: float, seed: int) -> NDArray[np.bool_]:
    """Return which rows `DataFrame.sample(frac=share, random_state=seed)` picks.

    pandas shuffles all the rows and takes the first ones: from the last place i down, it swaps i with a
    drawn place j ≤ i. Undone, those swaps move each picked place j to the lowest i that drew it, and on
    from there. Following that takes half the time of the shuffle.
    """
    size, generator = round(share * rows), np.random.RandomState(seed)
    drawn_by = np.zeros(rows, np.int32)
    for top in range(rows, size, -_DRAWS_AT_A_TIME):
        places = np.arange(top - 1, max(size, top - _DRAWS_AT_A_TIME) - 1, -1, dtype=np.int32)
        drawn_by[generator.randint(0, places + 1, dtype=np.int32)] = places
    is_picked, moving = np.zeros(rows, bool), np.arange(size, dtype=np.int32)
    while len(moving):
        onward = drawn_by.take(moving)
        is_picked[moving.compress(onward == 0)] = True
        moving = onward.compress(onward > 0)
    return is_picked
