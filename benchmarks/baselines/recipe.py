"""The study's recipe in plain pandas: the baseline of `gnnfair prepare`, and the reference of its tests."""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd


class Tables(NamedTuple):
    users: pd.DataFrame
    items: pd.DataFrame
    clicks: pd.DataFrame


def alibaba(folder):
    names = {
        "userid": "uid",
        "final_gender_code": "gender",
        "age_level": "age",
        "pvalue_level": "buy",
        "occupation": "student",
        "new_user_class_level ": "city",
    }
    users = pd.read_csv(folder / "user_profile.csv", usecols=list(names)).rename(columns=names).dropna()
    users = users.assign(bin_age=(users.age >= 4).astype(int), bin_buy=(users.buy >= 2).astype(int))
    names = {"adgroup_id": "pid", "cate_id": "category", "campaign_id": "campaign", "brand": "brand"}
    items = pd.read_csv(folder / "ad_feature.csv", usecols=list(names)).rename(columns=names)
    log = pd.read_csv(folder / "raw_sample.csv", usecols=["user", "adgroup_id", "clk"])
    clicks = log[log.clk == 1].rename(columns={"user": "uid", "adgroup_id": "pid"})
    return Tables(users, items, clicks[["uid", "pid"]])


def jd(folder, share=1.0):
    users = pd.read_csv(folder / "user").rename(columns={"user_id": "uid"}).dropna()
    start = users.pop("age_range").str.split("~").str[0].astype(int)
    users = users.assign(age=np.digitize(start, [26, 36, 46, 56]), bin_age=(start <= 35).astype(int))
    items = pd.read_csv(folder / "item_info").dropna().rename(columns={"item_id": "pid"})
    clicks = pd.read_csv(folder / "user_click", usecols=["user_id", "item_id"]).dropna()
    clicks.columns = ["uid", "pid"]
    if share < 1:
        items, clicks = (table.sample(frac=share, random_state=11) for table in (items, clicks))
    clicks["pid"] = pd.to_numeric(clicks.pid, errors="coerce")
    return Tables(users, items.assign(category=items.cid3), clicks.dropna().astype("int64"))


def filtered(tables, min_item_users=2, min_category_users=2):
    users, items, clicks = tables
    clicks = clicks[clicks.uid.isin(users.uid)].drop_duplicates()
    clicks = clicks.merge(items[["pid", "category"]], on="pid")
    clicks = clicks[clicks.groupby("pid").uid.transform("nunique") >= min_item_users]
    clicks = clicks[clicks.groupby("category").uid.transform("nunique") >= min_category_users]
    return Tables(users[users.uid.isin(clicks.uid)], items[items.pid.isin(clicks.pid)], clicks)


def pairs(clicks):
    clicks = clicks[["uid", "pid"]]
    return clicks.merge(clicks, on="pid", suffixes=("1", "2"))[["uid1", "uid2"]].drop_duplicates()


def fields(clicks, n_fields=10):
    rng = np.random.default_rng(0)
    owned = clicks.groupby("uid").category.unique()
    return np.array([rng.choice(some, n_fields, replace=len(some) < n_fields) for some in owned])


def save(tables, linked, drawn, folder):
    """Write what the original's models read."""
    for name, table in (*tables._asdict().items(), ("user_edge", linked)):
        table.to_csv(folder / f"{name}.csv", index=False)
    np.save(folder / "user_field.npy", drawn)


if __name__ == "__main__":
    layout, raw, out = sys.argv[1:]
    kept = filtered(alibaba(Path(raw)) if layout == "alibaba" else jd(Path(raw), share=0.15))
    save(kept, pairs(kept.clicks), fields(kept.clicks), Path(out))
