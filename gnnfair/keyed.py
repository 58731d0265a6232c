"""Random numbers that belong to an id.

They are the same in any row order and under any version of NumPy or torch, so a stored run needs
only its seed to get them back. Changing anything here changes the run format.
"""

import hashlib
from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_BLOCK = 1 << 15  # values mixed at a time, which stay in cache


def mix(state: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Apply SplitMix64's finaliser in place."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state ^= state >> np.uint64(shift)
        state *= np.uint64(factor)
    state ^= state >> np.uint64(31)
    return state


def _text_keys(values: Iterable[object]) -> NDArray[np.uint64]:
    # Copying a hash takes half the time of setting one up.
    fresh, digests = hashlib.blake2b(digest_size=8).copy, bytearray()
    for value in values:
        state = fresh()
        state.update(str(value).encode())
        digests += state.digest()
    return np.frombuffer(digests, "<u8")


def keys(ids: pd.Index | NDArray, *, seed: int, purpose: str) -> NDArray[np.uint64]:
    """Return a random 64-bit number for each id."""
    values = np.asarray(ids)
    if values.dtype.kind not in "iu":
        values = _text_keys(values)
    return mix(values.astype(np.uint64) * _GOLDEN_RATIO + _text_keys([f"{purpose} {seed}"]))


def uniform(ids: pd.Index | NDArray, width: int, *, seed: int, purpose: str) -> NDArray[np.float32]:
    """Return [ids, width] draws from [0, 1)."""
    starts = keys(ids, seed=seed, purpose=purpose)
    steps = np.arange(1, (width + 1) // 2 + 1, dtype=np.uint64) * _GOLDEN_RATIO
    draws = np.empty((len(starts), width), np.float32)
    rows = max(1, _BLOCK // len(steps))
    for first in range(0, len(starts), rows):
        halves = mix(starts[first : first + rows, None] + steps).view(np.int32)[:, :width]
        draws[first : first + rows] = halves & 0xFFFFFF
    draws *= 2.0**-24
    return draws
