"""From chances to decisions: the one place where chance enters."""

import hashlib
import re
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.errors import InputError
from gnnfair.fairness.columns import as_series, plain
from gnnfair.fairness.estimates import Floats
from gnnfair.fairness.inputs import in_rows, require_whole
from gnnfair.keyed import keys
from gnnfair.names import FLOAT_ENDING

MAX_SEED = 2**63 - 1
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,19}")
_FLOAT_ENDING = re.compile(FLOAT_ENDING)  # as in files: 1.000 may be a thousand


def by_class(chances: Floats) -> Floats:
    """Return [row, class], also for the [row] that two classes have."""
    return np.stack([1 - chances, chances]).T if chances.ndim == 1 else chances


def is_by_chance(chances: Floats) -> NDArray:
    return (chances > 0) & (chances < 1) if chances.ndim == 1 else chances.max(axis=1) < 1


def decide(chances: Floats, numbers: Floats) -> NDArray:
    """Return the class codes that these numbers from [0, 1) pick."""
    if chances.ndim == 1:
        return (numbers < chances).view(np.int8)
    return (numbers[:, None] >= chances.cumsum(axis=1)[:, :-1]).sum(axis=1, dtype=np.int8)


def key_of(scores: Floats, sizes: NDArray) -> int:
    """Return a seed that the same fitting rows give again in any order, and that nobody without them can."""
    with np.errstate(over="ignore"):
        bits = np.ascontiguousarray(scores, np.float32).view(np.uint32).ravel().astype(np.uint64)
    sums = [int(bits.sum()), int(bits @ bits), *sizes.ravel().tolist()]
    return int.from_bytes(hashlib.sha256(str(sums).encode()).digest()[:8]) & MAX_SEED


def draw(chances: Floats, scores: Floats, *, seed: int, ids: Any = None) -> NDArray:
    require_whole("seed", seed, 0, MAX_SEED)
    rows, numbers = np.flatnonzero(is_by_chance(chances)), np.zeros(len(chances))
    if ids is None:
        from xxhash import xxh3_64_intdigest

        # With the seed alone, the first row of every batch would get the same number.
        # In single precision, scores are the same whether they were saved as float32 or as its text.
        with np.errstate(over="ignore"):
            batch = xxh3_64_intdigest(np.ascontiguousarray(scores, np.float32).data)
        numbers[rows] = np.random.default_rng([seed, batch]).random(len(rows))
    else:
        numbers[rows] = numbers_of(checked_ids(ids).iloc[rows], seed=seed, purpose="decision")
    return decide(chances, numbers)


def checked_ids(ids: Any) -> pd.Series:
    series = as_series(ids, "The id")
    lacks = series.isna().to_numpy()
    if series.dtype.kind == "O":
        lacks = lacks | series.isin([""]).to_numpy()
    if lacks.any():
        raise InputError(f"The id is missing {in_rows(lacks)}.")
    if series.dtype.kind == "f":
        values = series.to_numpy()
        if (is_rounded := np.abs(values) >= 2.0 ** (np.finfo(values.dtype).nmant + 1)).any():
            raise InputError(f"The id is a rounded number {in_rows(is_rounded)}. Give ids as text.")
    return series


def numbers_of(ids: pd.Series, *, seed: int, purpose: str) -> Floats:
    """Return each id's own number from [0, 1). 7, 7.0 and "7" are one id, and "007" is another."""
    if ids.dtype.kind in "iu":
        found = keys(ids.to_numpy(), seed=seed, purpose=purpose)
    else:
        texts = spelled_ids(ids)
        matches = list(map(_WHOLE_NUMBER.fullmatch, texts))
        wholes = np.array([int(match[0]) % 2**64 for match in matches if match], np.uint64)
        is_whole, found = np.array(list(map(bool, matches)), bool), np.empty(len(ids), np.uint64)
        found[is_whole] = keys(wholes, seed=seed, purpose=purpose)
        found[~is_whole] = keys(np.array(texts, object)[~is_whole], seed=seed, purpose=purpose)
    return (found >> np.uint64(11)) * 2.0**-53


def people_of(ids: pd.Series) -> NDArray:
    """Number the different ids. The rows of one share a draw."""
    return pd.factorize(ids if ids.dtype.kind in "iuf" else np.array(spelled_ids(ids), object))[0]


def spelled_ids(ids: pd.Series) -> list[str]:
    texts = (one.strip() if type(one) is str else _as_text(one) for one in ids.tolist())
    return [_FLOAT_ENDING.sub(r"\1", text) if "." in text or "," in text else text for text in texts]


def _as_text(value: object) -> str:
    if not isinstance(value, Decimal):
        return str(plain(value)).strip()
    text = f"{value:f}"
    return text.rstrip("0").rstrip(".") if "." in text else text
