"""How often a study reports a difference or a finding, where there is none and where there is one.

    python -m benchmarks.study_errors [DATA_SETS]

Each data set is synthetic, and two learners are really fitted on it, each on features of its own. If the
features are equally telling, the two are equally good. One kind of learner is stable (least squares on a
reweighted sample), and one memorises (a noisy vote in each of 64 cells). The default takes about 8 minutes.
"""

import sys
from itertools import product

import numpy as np
import pandas as pd
from scipy import stats

from gnnfair.analysis.studies import pooled_audits
from gnnfair.analysis.study_statistics import BLOCKS, Figure, mean_of
from gnnfair.runs.predictions import Predictions

USERS, FOLDS, SEEDS = 600, 5, (10, 30, 100)
DESIGNS = {"resplit": (0.8, 0.1), "fixed": (0.5, 0.25), "folds": (0.8, 1.0)}  # the training and test shares
USUAL, BETTER = (0.4, 0.3), (0.6, 0.0)  # how far the label and the group each move a model's features


def stable(features, labels, weights, rng):
    """Return [seed, user] decisions. `weights` is [seed, user], and 0 outside the training users."""
    features, weights = np.c_[features, np.ones(len(features))], weights * rng.poisson(3, weights.shape)
    products = (features[:, :, None] * features[:, None]).reshape(len(features), -1)
    left, right = (weights @ products).reshape(-1, 5, 5), weights @ (features * (2 * labels - 1)[:, None])
    return np.linalg.solve(left, right[..., None])[..., 0] @ features.T > 0


def memorising(features, labels, weights, rng):
    cells = np.digitize(features[:, :3], [-0.7, 0, 0.7]) @ [1, 4, 16]
    votes = (weights * (2 * labels - 1)) @ np.eye(64)[cells] + rng.normal(0, 0.7, (len(weights), 64))
    return votes[:, cells] > 0


def study(rng, learner, design, seeds, are_equal):
    """Return the labels, the groups, [seed, user] for who is tested, and each model's decisions."""
    labels, groups = (rng.random((2, USERS)) < [[0.35], [0.4]]).astype(int)
    places = np.empty((1 if design == "fixed" else seeds, USERS))
    for stratum in range(4):
        is_member = 2 * labels + groups == stratum
        ranks = rng.permuted(np.tile(np.arange(is_member.sum()), (len(places), 1)), axis=1)
        places[:, is_member] = (ranks + rng.random((len(places), 1))) / is_member.sum()
    places, decisions = np.broadcast_to(places, (seeds, USERS)), []
    for signal, shift in (USUAL, USUAL if are_equal else BETTER):
        features = rng.normal(size=(USERS, 4)) + (signal * (2 * labels - 1) + shift * groups)[:, None]
        if design == "folds":
            folds = [(places * FOLDS).astype(int) == fold for fold in range(FOLDS)]
            decisions.append(sum(learner(features, labels, ~fold, rng) & fold for fold in folds) > 0)
        else:
            decisions.append(learner(features, labels, places < DESIGNS[design][0], rng))
    return labels, groups, places >= 1 - DESIGNS[design][1], decisions


def differences(labels, groups, is_tested, decisions, design):
    """Return the second model's accuracy and parity gap minus the first's, as a `Figure` for each seed."""
    blocks = (is_tested[0].cumsum() - 1) % BLOCKS
    kept = np.ones((USERS, 1)) if design == "resplit" else np.c_[np.ones(USERS), 1 - np.eye(BLOCKS)[blocks]]

    def rate(hits, among=True):
        return (hits & is_tested & among) @ kept / ((is_tested & among) @ kept)

    accuracies = [rate(one == labels) for one in decisions]
    gaps = [abs(rate(one, groups == 1) - rate(one, groups == 0)) for one in decisions]
    folds = FOLDS if design == "folds" else 1
    return [
        [Figure(row[0], 1 / 8, row[1:] if len(row) > 1 else None, folds) for row in second - first]
        for first, second in (accuracies, gaps)
    ]


def has_finding(labels, groups, is_tested, decisions):
    users = np.nonzero(is_tested)[1]
    table = Predictions(
        classes=[0, 1],
        positive=1,
        attributes=pd.DataFrame({"group": groups[users]}),
        sensitive=["group"],
        ids=pd.Series(users),
        labels=labels[users],
        decisions=decisions[is_tested].astype(int),
        scores=0.25 + 0.5 * decisions[is_tested][:, None],
    )
    return bool(next(pooled_audits(0, [table], {}, n_variants=1)).findings)


def rates(learner, design, data_sets, *, are_equal, seeds=SEEDS):
    """Return each share of data sets by the number of seeds. Each test is alone, without Holm's help."""
    rng, rows = np.random.default_rng(0), []
    for _ in range(data_sets):
        labels, groups, is_tested, decisions = study(rng, learner, design, max(seeds), are_equal)
        accuracy, gap = differences(labels, groups, is_tested, decisions, design)
        audited = rng.integers(2, size=USERS) if are_equal else groups
        for count in seeds:
            mean = mean_of(accuracy[:count])
            rows.append(
                {
                    "seeds": count,
                    "plain t test": abs(mean.value) * count**0.5 > stats.t.ppf(0.975, count - 1) * mean.sd,
                    "accuracy": mean.p <= 0.05,
                    "parity gap": mean_of(gap[:count]).p <= 0.05,
                    "finding": has_finding(labels, audited, is_tested[:count], decisions[0][:count]),
                    "accuracy difference": mean.value,
                    "first model's gap": np.ptp([decisions[0][:, groups == one].mean() for one in (0, 1)]),
                }
            )
    return pd.DataFrame(rows).groupby("seeds").mean()


if __name__ == "__main__":
    data_sets = int(sys.argv[1]) if sys.argv[1:] else 1000
    for title, count, are_equal in (
        ("Equal models, and groups drawn by a coin", data_sets, True),
        ("A better and fairer second model, and groups that are treated differently", data_sets // 5, False),
    ):
        found = {
            (design, learner.__name__): rates(learner, design, count, are_equal=are_equal)
            for design, learner in product(DESIGNS, (stable, memorising))
        }
        print(f"{title}: {count:,} data sets of {USERS} users, in %")
        print((100 * pd.concat(found)).round(1).to_string(), flush=True)
