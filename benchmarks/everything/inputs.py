"""Synthetic inputs unlike the shapes that the code was tuned on: text ids, 7 classes and 20 groups."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

CLASSES, GROUPS, FEATURES = 7, 20, ["region", "device", "plan", "tenure"]


@dataclass(frozen=True)
class Size:
    users: int
    items: int
    clicks: int
    skew: float
    """The exponent of the items' popularity by rank."""
    rows: int
    """Of the table of predictions."""


SIZES = {
    "small": Size(users=3_000, items=900, clicks=12_000, skew=1.3, rows=4_000),
    "large": Size(users=100_000, items=40_000, clicks=450_000, skew=0.4, rows=1_000_000),
    "dense": Size(users=1_500, items=1_200, clicks=160_000, skew=0.7, rows=0),
}


def named(prefix, codes):
    return np.char.add(prefix, codes.astype(str))


def write_log(size, folder, rng):
    kind, group = rng.integers(CLASSES, size=size.users), rng.integers(GROUPS, size=size.users)
    users = {"user": named("u-", np.arange(size.users)), "kind": named("kind ", kind), "sex": group % 2}
    pd.DataFrame(users | {"group": named("g", group)}).to_csv(folder / "users.csv", index=False)
    items = np.arange(size.items)
    pd.DataFrame({"item": named("i-", items), "genre": items % (30 * CLASSES)}).to_csv(
        folder / "items.csv", index=False
    )
    popularity, activity = (items + 8.0) ** -size.skew, rng.pareto(2.5, size.users) + 1
    user = rng.choice(size.users, size.clicks, p=activity / activity.sum())
    item = rng.choice(size.items, size.clicks, p=popularity / popularity.sum())
    liked = np.minimum(item - item % CLASSES + kind[user], size.items - 1)
    item = np.where(rng.random(size.clicks) < 0.5, liked, item)
    pd.DataFrame({"user": named("u-", user), "item": named("i-", item)}).to_csv(
        folder / "clicks.csv", index=False
    )


def write_predictions(rows, folder, rng):
    group, kind = rng.integers(GROUPS, size=rows), rng.integers(CLASSES, size=rows)
    table = pd.DataFrame({name: rng.integers(3 + 3 * n, size=rows) for n, name in enumerate(FEATURES)})
    risk = rng.normal(size=rows) + group / GROUPS - 0.1 * table["plan"]
    score = (1 / (1 + np.exp(-risk))).round(6)
    table.assign(
        id=named("p-", np.arange(rows)),
        group=named("g", group),
        label=(rng.random(rows) < score) * 1,
        score=score,
        prediction=(score >= 0.5) * 1,
        kind=named("kind ", kind),
        guess=named("kind ", np.where(rng.random(rows) < 0.7, kind, rng.integers(CLASSES, size=rows))),
    ).to_csv(folder / "predictions.csv", index=False)
    # A search fits hundreds of models, so it gets a table of the size that people search on.
    table.assign(score=score, group=group % 2, label=(rng.random(rows) < score) * 1)[:30_000].to_csv(
        folder / "people.csv", index=False
    )


def write(name, folder):
    size, rng = SIZES[name], np.random.default_rng(2027)
    write_log(size, folder, rng)
    if size.rows:
        write_predictions(size.rows, folder, rng)
