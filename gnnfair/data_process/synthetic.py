"""Seeded synthetic click graphs with a planted bias. No real person is in them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.errors import require
from gnnfair.graph import Graph, Items, UsualTask

LABEL = "gender"
SENSITIVE = "bin_age"


@dataclass(frozen=True, kw_only=True)
class Shape:
    users: int
    items: int
    clicks: int
    categories: int
    pairs: int
    """Ordered pairs of users who clicked one item."""
    positive_share: float = 0.35
    group_share: float = 0.45
    skew: float = 0.9
    """The exponent of the items' popularity by rank."""


SHAPES = {
    "synthetic": Shape(users=12_000, items=3_000, clicks=60_000, categories=150, pairs=2_500_000),
    "synthetic-alibaba": Shape(
        users=166_958,
        items=64_553,
        clicks=427_464,
        categories=2_820,
        pairs=29_061_406,
        positive_share=42_192 / 166_958,
        group_share=71_583 / 166_958,
    ),
    "synthetic-jd": Shape(
        users=38_322,
        items=49_634,
        clicks=315_970,
        categories=2_056,
        pairs=14_559_244,
        positive_share=13_735 / 38_322,
        group_share=25_717 / 38_322,
    ),
}


def click_graph(shape: Shape = SHAPES["synthetic"], *, seed: int = 0, bias: float = 0.5) -> Graph:
    """Return users with `gender` and `bin_age` who click items in three levels of category.

    Categories lean towards one gender, and users click near their taste. The planted bias: in
    `bin_age` 1, the taste of gender 1 lies `bias` of the way to that of gender 0, so a model misses
    them more often. At 0 the clicks say nothing of age.
    """
    require(
        shape.clicks >= max(shape.users, 2 * shape.items) and shape.items >= shape.categories,
        "A shape needs a click for each user, two for each item, and an item for each category.",
    )
    rng = np.random.default_rng(seed)
    gender = (rng.random(shape.users) < shape.positive_share).astype(np.int64)
    bin_age = (rng.random(shape.users) < shape.group_share).astype(np.int64)
    taste = gender * (1 - bias * bin_age) + rng.normal(0, 0.35, shape.users)
    activity = rng.lognormal(0, 0.9, shape.users)
    user_clicks = 1 + rng.multinomial(shape.clicks - shape.users, activity / activity.sum())

    sizes = 1 / np.arange(10, shape.categories + 10)
    extra_items = rng.multinomial(shape.items - shape.categories, sizes / sizes.sum())
    category = rng.permutation(np.repeat(np.arange(shape.categories), 1 + extra_items))
    lean = rng.normal(0, 1, shape.categories)[category] + rng.normal(0, 0.3, shape.items)

    # Sorting both ends of every click and joining them keeps each side's degrees.
    users = _click_ends(user_clicks, taste / taste.std(), rng)
    items = _click_ends(rng.permutation(_item_clicks(shape)), lean, rng)
    clicks = np.column_stack(np.divmod(np.unique(users * shape.items + items), shape.items))
    return Graph(
        users=pd.DataFrame({LABEL: gender, SENSITIVE: bin_age}),
        items=Items(
            count=shape.items,
            relations={"click": clicks},
            attributes={"cid1": category, "cid2": category // 8, "cid3": category // 64},
        ),
        name="a synthetic click graph",
        usual=UsualTask(is_of_study=True),
    )


def _click_ends(counts: NDArray, position: NDArray, rng: np.random.Generator) -> NDArray:
    ends = np.repeat(np.arange(len(counts)), counts)
    return ends[np.argsort(position[ends] + rng.normal(0, 0.55, len(ends)))]


def _item_clicks(shape: Shape) -> NDArray:
    """Return Zipf-Mandelbrot click counts of 2 or more, with the head flattened to give `shape.pairs`."""
    low, high = 1e-3, float(shape.items)
    for _ in range(30):
        offset = (low * high) ** 0.5
        total = np.cumsum((np.arange(shape.items) + offset) ** -shape.skew)
        counts = 2 + np.diff(np.round(total / total[-1] * (shape.clicks - 2 * shape.items)), prepend=0)
        low, high = (offset, high) if counts @ (counts - 1) > shape.pairs else (low, offset)
    return counts.astype(np.int64)
