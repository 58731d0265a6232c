"""How often neighbours are alike."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gnnfair.graph.neighbours import Neighbours


@dataclass(frozen=True)
class Homophily:
    """Over the links between two different users whose values are known. NaN where there is none."""

    observed: float
    """The share of links whose ends have the same value."""
    by_chance: float
    """That share if the links were rewired at random, each user keeping their degree."""
    adjusted: float
    """(observed − by chance) / (1 − by chance), which is Newman's assortativity."""


def homophily(neighbours: Neighbours, codes: NDArray) -> Homophily:
    """A code of -1 is an unknown value."""
    known = np.flatnonzero(codes >= 0)
    members = sparse.csr_array(
        (np.ones(len(known)), (known, codes[known])), shape=(len(codes), codes.max() + 1)
    )
    links = (members.T @ neighbours.times(members)).toarray() - np.diag(np.bincount(codes[known]))
    if not links.any():
        return Homophily(math.nan, math.nan, math.nan)
    shares = links / links.sum()
    observed, by_chance = float(shares.trace()), float(np.square(shares.sum(axis=0)).sum())
    return Homophily(
        observed, by_chance, (observed - by_chance) / (1 - by_chance) if by_chance < 1 else math.nan
    )
