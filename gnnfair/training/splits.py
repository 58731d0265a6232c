"""Who trains, who validates and who is tested."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair import keyed
from gnnfair.errors import listing, require, warn
from gnnfair.graph import Graph
from gnnfair.names import SPLITS, find_name, split_name
from gnnfair.training.columns import every_column, named_column

Splits = dict[str, NDArray]
"""The sorted rows of each part."""
RANDOM = "random"
_MASKS = {"train": ("train_mask",), "val": ("val_mask", "valid_mask"), "test": ("test_mask",)}
_NO_PART = ("", "none", "unused", "nan", "-1")


def shuffled(ids: pd.Index, rows: NDArray, seed: int, strata: list[NDArray]) -> NDArray:
    """Order the rows by id and seed alone, with each stratum together, and each later one within it."""
    order = rows[np.argsort(keyed.keys(ids[rows], seed=seed, purpose="split"), kind="stable")]
    # Numbered by first appearance, the strata keep their order however they are named.
    codes = [pd.factorize(stratum[order])[0] for stratum in strata]
    return order[np.lexsort(codes[::-1])] if codes else order


def random_split(order: NDArray, train_ratio: float) -> Splits:
    n_train, n_val, _ = _sizes(len(order), train_ratio)
    return _named(np.split(order, [n_train, n_train + n_val]))


def stratified_split(order: NDArray, labels: NDArray, train_ratio: float, seed: int) -> Splits:
    """Take evenly spaced rows of the order, so that each part has its share of every stratum."""
    _, n_val, n_test = _sizes(len(order), train_ratio)
    test, rest = _spaced(order, labels, n_test, seed, spare=2)
    val, train = _spaced(rest, labels, n_val, seed, spare=1)
    return _named([train, val, test])


def fold_splits(order: NDArray, labels: NDArray, folds: int, train_ratio: float, seed: int) -> list[Splits]:
    """Each row is tested in one fold. The others train and validate in their usual proportion."""
    require(len(order) >= max(folds, 6), f"{len(order)} labelled users are too few for --folds {folds}.")
    fold_of, found = np.arange(len(order)) % folds, []
    for fold in range(folds):
        rest = order[fold_of != fold]
        n_val = max(round(len(rest) * (1 - train_ratio) / (1 + train_ratio)), 1)
        val, train = _spaced(rest, labels, n_val, seed + fold, spare=1)
        found.append(_named([train, val, order[fold_of == fold]]))
    return found


def mask_columns(graph: Graph) -> dict[str, str]:
    """Return, by part, the column that is its mask as PyG and DGL name them."""
    return {part: name for part, names in _MASKS.items() for name in names if name in graph.users}


def split_columns(graph: Graph, split: str | None) -> list[str]:
    """Return the columns that give the split: the one that `split` names, or the masks, or none."""
    if split is None:
        unfit = [name for names in _MASKS.values() for name in names if name in graph.unread]
        require(
            not unfit,
            f"{listing(unfit)} must have one true or false for each user. Of several splits keep one, as in "
            f"train_mask[:, 0]. To ignore the masks, give --split {RANDOM}.",
        )
        return list(mask_columns(graph).values())
    if split == RANDOM and find_name(split, every_column(graph)) is None:
        return []
    return [named_column(graph, split, "--split").name]


def given_split(graph: Graph, split: str | None, labels: NDArray, train_ratio: float, seed: int) -> Splits:
    """Read the user's own split. Users in no part, and those without a label, are left out."""
    members = _of_masks(graph) if split is None else _of_column(named_column(graph, split, "--split"))
    is_labelled = labels >= 0
    if unlabelled := sum(np.count_nonzero(mask & ~is_labelled) for mask in members.values()):
        warn(f"{unlabelled:,} users of the split have no label, so they are in no part.")
    rows = {name: np.flatnonzero(members.get(name, False) & is_labelled) for name in SPLITS}
    for name in ("train", "test"):
        require(
            len(rows[name]), f"The split has no labelled {name} user. For a new one, give --split {RANDOM}."
        )
    if not len(rows["val"]):
        # Choosing the epoch on the test users would flatter every figure.
        order = shuffled(graph.users.index, rows["train"], seed, [labels])
        require(len(order) > 2, "The split has no validation user, and too few training users to spare one.")
        n_val = max(round(len(order) * (1 - train_ratio) / (1 + train_ratio)), 1)
        rows["val"], rows["train"] = map(np.sort, _spaced(order, labels, n_val, seed, spare=1))
        warn(f"The split has no validation user, so {len(rows['val']):,} training users choose the epoch.")
    return rows


def _of_masks(graph: Graph) -> dict[str, NDArray]:
    members = {}
    for part, name in mask_columns(graph).items():
        require(graph.users[name].isin([0, 1]).all(), f"{name} must be true or false for each user.")
        members[part] = graph.users[name].to_numpy(bool)
    shared = np.sum(list(members.values()), axis=0) > 1
    names = [name for part, name in mask_columns(graph).items() if (members[part] & shared).any()]
    require(
        not shared.any(),
        f"{' and '.join(names)} overlap in {shared.sum():,} users, such as "
        f"{listing(graph.users.index[shared], 3)}. "
        "A user can be in only one part.",
    )
    return members


def _of_column(column: pd.Series) -> dict[str, NDArray]:
    codes, values = pd.factorize(column)
    parts = np.array([*map(split_name, values), ""])
    strays = [value for value, part in zip(values, parts, strict=False) if part not in (*SPLITS, *_NO_PART)]
    require(
        not strays,
        f"--split: {column.name!r} holds {listing(strays, 5)}. It must say train, val or test, or be empty "
        "for a user in no part.",
    )
    return {name: (parts == name)[codes] for name in SPLITS}


def _sizes(count: int, train_ratio: float) -> tuple[int, int, int]:
    n_train = round(train_ratio * count)
    n_val = (count - n_train) // 2
    require(
        n_train and n_val,
        f"{count} labelled users at --train-ratio {train_ratio} leave a split without anyone.",
    )
    return n_train, n_val, count - n_train - n_val


def _spaced(order: NDArray, labels: NDArray, count: int, seed: int, *, spare: int) -> tuple[NDArray, NDArray]:
    """Return `count` evenly spaced rows from a random start, and the rest in their order.

    A class that this misses gets one more row, if it has `spare` others for the remaining parts.
    """
    start = int(keyed.keys(np.array([spare]), seed=seed, purpose="start of split")[0]) % len(order)
    is_taken, classes = (np.arange(len(order)) * count + start) % len(order) < count, labels[order]
    sizes = np.bincount(classes)
    for missed in np.flatnonzero((np.bincount(classes, is_taken) == 0) & (sizes > spare)):
        is_taken[np.argmax(classes == missed)] = True
    return order[is_taken], order[~is_taken]


def _named(parts: list[NDArray]) -> Splits:
    return {name: np.sort(part) for name, part in zip(SPLITS, parts, strict=True)}
