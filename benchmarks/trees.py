"""Compare the fair trees with scikit-learn and LightGBM, and print the tables of docs/trees.md.

    python -m benchmarks.trees FOLDER [tree] [boosting] [tree_gaps] [boosting_gaps]

FOLDER holds the thesis's ten processed tables, such as adult.csv.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits, make_classification
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier

from benchmarks.fairness_speed import beside, header, row, seconds
from gnnfair.models.trees import FairDecisionTree, FairLGBM

SENSITIVE = {
    "adult": "Race",
    "compas": "race",
    "diabetes": "Sex",
    "dutch": "Sex",
    "german": "Sex",
    "insurance": "sex",
    "obesity": "Gender",
    "parkinson": "sex",
    "ricci": "Race",
    "student": "sex",
}
SEEDS = range(100, 110)
FAIR_PARAMS = (0, 0.1, 0.3, 0.6, 1)


def real(folder, name):
    """The last column is the label, and the one before it gives the label away."""
    table = pd.read_csv(folder / f"{name}.csv")
    return table.iloc[:, :-2].to_numpy(float), table.iloc[:, -1].to_numpy(), table[SENSITIVE[name]].to_numpy()


def continuous(rows, width, n_groups=2):
    X, y = make_classification(rows, width, n_informative=width // 2, flip_y=0.1, random_state=0)
    return X, y, pd.qcut(X[:, 0] + y, n_groups, labels=False)


def pixels():
    X, digit = load_digits(return_X_y=True)
    return X, digit > 4, digit % 2


def inputs(folder):
    for name in ("adult", "dutch", "diabetes", "parkinson", "german"):
        yield name, real(folder, name)
    yield "digits", pixels()
    yield "continuous", continuous(20_000, 20)
    yield "continuous, 8 groups", continuous(5000, 50, 8)


def least_seconds(*jobs, budget=4):
    """Take turns, after one that loads the kernels, and return each job's least CPU time."""
    times, started = [], time.perf_counter()
    while len(times) < 4 or time.perf_counter() - started < budget:
        times.append([])
        for job in jobs:
            before = time.process_time()
            job()
            times[-1].append(time.process_time() - before)
    return np.min(times[1:], axis=0)


def fit_times(fair, plain, X, y, groups):
    return least_seconds(lambda: fair.fit(X, y, sensitive=groups), lambda: plain.fit(X, y))


def tree(folder):
    header("Data", "Rows × features", "Fair tree", "scikit-learn")
    for name, data in inputs(folder):
        ours, theirs = fit_times(FairDecisionTree(fair_param=0.3), DecisionTreeClassifier(), *data)
        row(name, "{:,} × {}".format(*data[0].shape), seconds(ours), beside(ours, theirs))


def boosting(folder):
    from lightgbm import LGBMClassifier

    header("Data", "Fair LightGBM", "LightGBM", "Ratio")
    for name, data in inputs(folder):
        ours, theirs = fit_times(
            FairLGBM(fair_param=0.3, n_jobs=1), LGBMClassifier(verbosity=-1, n_jobs=1), *data
        )
        row(name, seconds(ours), seconds(theirs), f"{ours / theirs:.2f}")


def outcome(model, X, y, groups):
    """Return 1 − G-mean, and the second group's false positive rate less the first's."""
    called = model.predict(X)
    first, second = (called[(y == 0) & (groups == group)].mean() for group in (0, 1))
    return 1 - np.sqrt(called[y == 1].mean() * (1 - called[y == 0].mean())), second - first


def gaps(folder, fit, names=SENSITIVE):
    header("Data", *map(str, FAIR_PARAMS), "Training gap, 0 → 1", "1 − G-mean, 0 → 1")
    for name in names:
        data, found = real(folder, name), []
        for seed in SEEDS:
            rest, test = train_test_split(np.arange(len(data[1])), test_size=0.25, random_state=seed)
            rows = [*train_test_split(rest, test_size=0.25, random_state=seed), test]
            train, val, test = ([column[some] for column in data] for some in rows)
            models = (fit(fair_param, train, val) for fair_param in FAIR_PARAMS)
            found.append([(*outcome(model, *test), outcome(model, *train)[1]) for model in models])
        errors, tested, trained = np.mean(found, axis=0).T
        # Signed so that the test gap starts positive: an overshoot then shows as a negative one.
        tested, trained = (gap * np.sign(tested[0]) for gap in (tested, trained))
        ends = (f"{values[0]:.3f} → {values[-1]:.3f}" for values in (trained, errors))
        row(name, *(f"{gap:.3f}" for gap in tested), *ends)


def tree_gaps(folder):
    def fit(fair_param, train, _, **options):
        model = FairDecisionTree(fair_param=fair_param, max_depth=8, class_weight="balanced", **options)
        return model.fit(*train[:2], sensitive=train[2])

    gaps(folder, fit)
    for options in ({"fair_leaves": False}, {"fair_sign": "minus"}):
        print(f"\n{options}")
        gaps(folder, lambda *given, options=options: fit(*given, **options), ["adult", "compas"])


def boosting_gaps(folder):
    def fit(fair_param, train, val):
        model = FairLGBM(fair_param=fair_param, class_weight="balanced", n_jobs=1)
        return model.fit(*train[:2], sensitive=train[2], X_val=val[0], y_val=val[1], sensitive_val=val[2])

    gaps(folder, fit)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (tree, boosting, tree_gaps, boosting_gaps)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*")
    chosen = parser.parse_args()
    for name in chosen.parts or parts:
        parts[name](chosen.folder)
