"""What a user would write without gnnfair: `python -m benchmarks.everything.peers NAME`, beside the inputs.

Each imports only what it needs. It prints when its first call ended, and how long a warm call takes.
"""

import json
import sys
import time
import warnings
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import fairness_jobs, postprocessing_jobs
from benchmarks.baselines import recipe
from benchmarks.everything.inputs import CLASSES, FEATURES

EPOCHS, POPULATION, GENERATIONS = 10, 30, 2
in_memory = cache(pd.read_csv)


def load():
    names = {"user": "uid", "item": "pid", "genre": "category"}
    users, items, clicks = (
        pd.read_csv(f"{name}.csv").rename(columns=names) for name in recipe.Tables._fields
    )
    return recipe.Tables(users, items, clicks)


def numbered():
    users, items, clicks = load()
    rows = {
        "uid": pd.Index(users.uid).get_indexer(clicks.uid),
        "pid": pd.Index(items.pid).get_indexer(clicks.pid),
    }
    clicks = pd.DataFrame(rows).drop_duplicates()
    return recipe.Tables(users, items, clicks.assign(category=items.category.to_numpy()[clicks.pid]))


def linked(tables):
    from scipy import sparse

    shape = len(tables.users), len(tables.items)
    clicks = sparse.csr_array(
        (np.ones(len(tables.clicks), bool), (tables.clicks.uid, tables.clicks.pid)), shape
    )
    return np.array((clicks @ clicks.T).nonzero(), np.int64)


def prepare():
    tables = numbered()
    Path("peer").mkdir(exist_ok=True)
    recipe.save(tables, recipe.pairs(tables.clicks), recipe.fields(tables.clicks), Path("peer"))


def describe():
    tables = numbered()
    first, second = linked(tables)
    codes = [pd.factorize(tables.users[name])[0] for name in ("kind", "group")]
    return pd.crosstab(tables.users.group, tables.users.kind), [
        (one[first] == one[second]).mean() for one in codes
    ]


def train():
    import torch

    from benchmarks.baselines import catgcn

    tables = numbered()
    fields = np.zeros((len(tables.users), 10), np.int64)
    fields[np.unique(tables.clicks.uid)] = recipe.fields(tables.clicks)
    propagation = catgcn.CSRPropagation(torch.from_numpy(linked(tables)), len(fields))
    model = catgcn.CatGCN(torch.from_numpy(fields), propagation, probe=1, classes=CLASSES)
    labels, order = torch.from_numpy(pd.factorize(tables.users.kind)[0]), torch.randperm(len(fields))
    parts = order.split(len(order) * 4 // 5)
    return list(islice(catgcn.epochs(model, labels, *parts, learning_rate=0.01), EPOCHS))


def audit(read=in_memory):
    return fairness_jobs.audit_fairlearn(read("predictions.csv"))


def audit_classes():
    from fairlearn.metrics import MetricFrame
    from sklearn.metrics import accuracy_score

    table = pd.read_csv("predictions.csv")
    return MetricFrame(
        metrics=accuracy_score, y_true=table.kind, y_pred=table.guess, sensitive_features=table.group
    )


def conditional():
    table = in_memory("predictions.csv")
    rates = table.groupby(["plan", "group"]).prediction.mean().unstack()
    return np.average(rates.max(axis=1) - rates.min(axis=1), weights=table.groupby("plan").size())


def scan(read=in_memory):
    from aif360.detectors import bias_scan

    table = read("predictions.csv")
    return bias_scan(table[FEATURES], table.label, table.score, favorable_value=1, penalty=0.5, num_iters=10)


def rule(read=in_memory):
    table = read("predictions.csv")
    return table.assign(decision=postprocessing_jobs.fairlearn(table)(table, 0))


def apply():
    table = pd.read_csv("predictions.csv")
    thresholds = table.group.map(dict.fromkeys(table.group.unique(), 0.5))
    table[["id", "group", "score"]].assign(decision=(table.score >= thresholds) * 1).to_csv("peer.csv")


def tree(**settings):
    from sklearn.tree import DecisionTreeClassifier

    table = in_memory("people.csv")
    return DecisionTreeClassifier(**settings).fit(table.drop(columns="label"), table.label)


def ensemble():
    from lightgbm import LGBMClassifier

    table = in_memory("people.csv")
    return LGBMClassifier(verbose=-1).fit(table.drop(columns="label"), table.label)


def pareto():
    from sklearn.tree import DecisionTreeClassifier

    table, rng = pd.read_csv("people.csv"), np.random.default_rng(0)
    inputs, cut = table.drop(columns="label").to_numpy(), len(table) * 9 // 16
    for _ in range(POPULATION * GENERATIONS):
        model = DecisionTreeClassifier(
            max_depth=int(rng.integers(3, 30)), min_samples_split=int(rng.integers(2, 40))
        )
        model.fit(inputs[:cut], table.label[:cut]).predict(inputs[cut : len(table) * 3 // 4])


FROM_FILES = {
    "audit_file": lambda: audit(pd.read_csv),
    "scan_file": lambda: scan(pd.read_csv),
    "postprocess": lambda: rule(pd.read_csv).to_csv("peer.csv"),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    work, started = (globals() | FROM_FILES)[sys.argv[1]], time.time()
    work()
    ended = time.time()
    warm = ended - started if ended - started > 10 else fairness_jobs.timed(work, 0.5)[0]
    print(json.dumps({"ended": ended, "seconds": warm}))
