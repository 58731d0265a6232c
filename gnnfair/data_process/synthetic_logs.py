"""Synthetic raw files in the publishers' layouts, with their quirks. No real person is in them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gnnfair.errors import require

_ROWS_AT_A_TIME = 2_000_000
_JD_AGES = ["11~15", *(f"{start}~{start + 4}" for start in range(16, 70, 5)), "71~"]
_JD_AGE_SHARES = np.array([2, 56, 179, 263, 180, 144, 76, 46, 27, 10, 9, 5, 3]) / 1000
_WORDS = ["服饰", "厨具", "家电", "母婴", "图书", "美妆", "运动", "汽车", "食品", "数码", "家具", "宠物"]


@dataclass(frozen=True)
class _Crowd:
    """Who clicks what. Items are numbered by popularity, and the odd ones appeal to gender 1."""

    is_one: NDArray
    is_missed: NDArray
    """The planted bias: of gender 1, these users click more like gender 0."""
    n_items: int
    spread: float
    """The standard deviation of the logarithm of a user's activity."""
    head: float
    """The share of items over which popularity is about level."""

    def clicks(self, n_rows: int, rng: np.random.Generator) -> Iterator[tuple[NDArray, NDArray]]:
        activity = rng.lognormal(0, self.spread, len(self.is_one))
        users = np.repeat(np.arange(len(activity)), rng.multinomial(n_rows, activity / activity.sum()))
        odds = np.where(self.is_one, np.where(self.is_missed, 0.6, 0.85), 0.15)
        offset = max(self.head * self.n_items, 1)
        for start in range(0, n_rows, _ROWS_AT_A_TIME):
            block = users[start : start + _ROWS_AT_A_TIME]
            # Zipf-Mandelbrot, by its inverse distribution function.
            ranks = offset * ((1 + (self.n_items - 1) / offset) ** rng.random(len(block)) - 1)
            yield block, ranks.astype(np.int64) // 2 * 2 + (rng.random(len(block)) < odds[block])


def write_alibaba(folder: Path, *, scale: float = 0.01, seed: int = 0) -> None:
    """At a `scale` of 1 the files have the published numbers of rows."""
    rng = np.random.default_rng(seed)
    n_profiles, n_users, n_ads, n_rows = _sizes(scale, 1_061_768, 1_141_729, 846_811, 26_557_961)
    is_male, age = (
        rng.random(n_users) < 0.25,
        rng.choice(7, n_users, p=[0.01, 0.06, 0.2, 0.3, 0.23, 0.18, 0.02]),
    )
    user_ids, ad_ids = 1 + rng.permutation(n_users), 1 + rng.permutation(n_ads)
    is_sparse = rng.random(n_users) < 0.25
    profiles = {
        "userid": user_ids,
        "cms_segid": rng.integers(97, size=n_users),
        "cms_group_id": rng.integers(13, size=n_users),
        "final_gender_code": 2 - is_male,
        "age_level": age,
        "pvalue_level": _with_gaps(rng.integers(1, 4, n_users), is_sparse | (rng.random(n_users) < 0.42)),
        "shopping_level": rng.integers(1, 4, n_users),
        "occupation": rng.binomial(1, 0.05, n_users),
        "new_user_class_level ": _with_gaps(
            rng.integers(1, 5, n_users), is_sparse | (rng.random(n_users) < 0.13)
        ),
    }
    _write(folder / "user_profile.csv", [pl.DataFrame(profiles).head(n_profiles)])
    ads = {
        "adgroup_id": ad_ids,
        "cate_id": _categories(n_ads, round(3000 * scale**0.5), rng),
        "campaign_id": rng.integers(1, n_ads // 2, n_ads),
        "customer": rng.integers(1, n_ads // 3, n_ads),
        "brand": _with_gaps(rng.integers(1, n_ads // 8, n_ads), rng.random(n_ads) < 0.29),
        "price": rng.lognormal(5, 1, n_ads).round(1),
    }
    _write(folder / "ad_feature.csv", [pl.DataFrame(ads)], missing="NULL")

    def impressions(users: NDArray, shown: NDArray) -> pl.DataFrame:
        clicked = rng.binomial(1, 0.0514, len(users))
        return pl.DataFrame(
            {
                "user": user_ids[users],
                "time_stamp": rng.integers(1_494_000_000, 1_494_691_200, len(users)),
                "adgroup_id": ad_ids[shown],
                "pid": pl.Series(["430548_1007", "430539_1007"]).gather(rng.integers(2, size=len(users))),
                "nonclk": 1 - clicked,
                "clk": clicked,
            }
        ).sort("adgroup_id", maintain_order=True)

    crowd = _Crowd(is_male, age >= 4, n_ads, spread=1.1, head=1.3e-4)
    _write(folder / "raw_sample.csv", (impressions(*block) for block in crowd.clicks(n_rows, rng)))


def write_jd(folder: Path, *, scale: float = 0.01, seed: int = 0) -> None:
    """At a `scale` of 1 the files have the published numbers of rows."""
    rng = np.random.default_rng(seed)
    n_users, n_items, n_clicks, n_orders = _sizes(scale, 100_000, 6_882_867, 52_983_324, 1_458_499)
    gender, age = rng.binomial(1, 0.36, n_users), rng.choice(len(_JD_AGES), n_users, p=_JD_AGE_SHARES)
    users = {"user_id": np.arange(n_users), "gender": gender, "age_range": pl.Series(_JD_AGES).gather(age)}
    _write(folder / "user", [pl.DataFrame(users)])
    item_ids = rng.permutation(np.cumsum(rng.integers(1, 2 * 10**11 // n_items, n_items)))
    cid3 = _categories(n_items, round(2500 * scale**0.5), rng)
    _write(
        folder / "item_info",
        (_jd_items(item_ids[rows], cid3[rows], rng) for rows in np.array_split(np.argsort(item_ids), 16)),
    )

    def events(users: NDArray, items: NDArray, **columns: NDArray) -> pl.DataFrame:
        is_again = (rng.random(len(users)) < 0.43) & (np.diff(users, prepend=-1) == 0)
        items = items[np.maximum.accumulate(np.where(is_again, 0, np.arange(len(users))))]
        # The real column has mixed types.
        ids = (
            pl.Series(item_ids[items])
            .cast(pl.String)
            .scatter(np.flatnonzero(rng.random(len(users)) < 1e-7), "x")
        )
        seconds = pl.Series(rng.integers(1_514_764_800, 1_546_300_800, len(users)))
        time = pl.from_epoch(seconds).dt.to_string("%F %T")
        return pl.DataFrame(
            {"user_id": users, "item_id": ids, **columns, "datetime": time, "dt": time.str.head(10)}
        )

    crowd = _Crowd(gender == 1, age <= 4, n_items, spread=2.5, head=4.5e-4)
    _write(folder / "user_click", (events(*block) for block in crowd.clicks(n_clicks, rng)))
    _write(
        folder / "user_order",
        (events(*block, count=rng.integers(1, 4, len(block[0]))) for block in crowd.clicks(n_orders, rng)),
    )


def _jd_items(ids: NDArray, cid3: NDArray, rng: np.random.Generator) -> pl.DataFrame:
    def words(*codes: NDArray) -> pl.Series:
        return pl.select(
            pl.concat_str(pl.Series(_WORDS).gather(code % len(_WORDS)) for code in codes)
        ).to_series()

    cid1, cid2, n = cid3 // 144, cid3 // 12, len(ids)
    title = words(*rng.integers(len(_WORDS), size=(4, n))) + " "
    return pl.DataFrame(
        {
            "item_id": ids,
            "cid1": cid1,
            "cid2": cid2,
            "cid3": cid3,
            "cid1_name": words(cid1),
            "cid2_name": words(cid1, cid2),
            "cid3_name": words(cid2, cid3),
            "brand_code": _with_gaps(rng.integers(1, 300_000, n).astype(float), rng.random(n) < 0.08),
            "price": _with_gaps(rng.lognormal(4.5, 1, n).round(1), rng.random(n) < 0.24),
            "item_name": title + title + title + title,
            "seg_name": _with_gaps(title + title + title + title, rng.random(n) < 0.022),
        }
    )


def _sizes(scale: float, *published: int) -> list[int]:
    require(0.001 <= scale <= 10, f"--scale must be from 0.001 to 10, not {scale}.")
    return [round(scale * size) for size in published]


def _categories(n_items: int, n_categories: int, rng: np.random.Generator) -> NDArray:
    """An item's category is odd if its number is, and so carries its appeal."""
    return (rng.random(n_items) ** 2 * n_categories).astype(np.int64) // 2 * 2 + np.arange(n_items) % 2


def _with_gaps(values: NDArray | pl.Series, is_missing: NDArray) -> pl.Series:
    return pl.Series(values).scatter(np.flatnonzero(is_missing), None)


def _write(path: Path, blocks: Iterable[pl.DataFrame], missing: str = "") -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        for number, block in enumerate(blocks):
            block.write_csv(file, include_header=number == 0, null_value=missing)
