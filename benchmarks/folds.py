"""How much narrower folds make a run's intervals, and whether they still cover.

Each trial draws a small synthetic data set from a known population. The true gap of a run is that of its
model on 20,000 new users or, with folds, of its models together.

    python -m benchmarks.folds --model dt --trials 200
"""

import argparse
import warnings

import numpy as np
import pandas as pd

import gnnfair

METRICS = ("statistical_parity", "equal_opportunity")
SIZES = {"German": 1000, "NBA": 313}  # labelled users
FOLDS = 5


def population(n, rng, bias):
    """`bias` shifts one group's first feature, so a model selects that group more often."""
    group = (rng.random(n) < 0.3).astype(int)
    merit = rng.normal(size=(n, 4))
    label = (merit[:, :2].sum(axis=1) + rng.normal(size=n) > 0).astype(int)
    merit[:, 0] += bias * group
    return gnnfair.Graph(
        users=pd.DataFrame({"y": label, "g": group}), features=pd.DataFrame(merit).add_prefix("x")
    )


def true_gaps(run, others):
    learners = getattr(run.learner, "learners", [run.learner])
    selected = np.mean([learner.score(others)[:, 1] >= 0.5 for learner in learners], axis=0)
    rows = others.users.assign(selected=selected)
    return [np.ptp(some.groupby("g").selected.mean()) for some in (rows, rows[rows.y == 1])]


def simulate(n, folds, trials, *, bias, model="dt"):
    """Return the intervals' mean width and coverage, and the share of audits with any finding."""
    rng = np.random.default_rng(n)
    others, rows = population(20_000, rng, bias), []
    for seed in range(trials):
        with warnings.catch_warnings(action="ignore", category=gnnfair.GnnfairWarning):
            graph = population(n, rng, bias)
            run = gnnfair.train(graph, model=model, label="y", sens_attr="g", folds=folds, seed=seed)
            truths = true_gaps(run, others) if bias else [0, 0]
        audit = run.audits["g"]
        for metric, truth in zip(METRICS, truths, strict=True):
            low, high = audit[metric].interval
            rows.append({"width": high - low, "covers": low <= truth <= high, "finds": bool(audit.findings)})
    return pd.DataFrame(rows).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="dt")
    parser.add_argument("--trials", type=int, default=200)
    options = parser.parse_args()
    print("| Size | Folds | Width | Coverage | Finds the gap | Findings without a gap |\n" + "|---" * 6 + "|")
    for name, n in SIZES.items():
        for folds in (None, FOLDS):
            biased, fair = (simulate(n, folds, options.trials, bias=b, model=options.model) for b in (1, 0))
            cells = f"{biased.width:.3f} | {biased.covers:.1%} | {biased.finds:.1%} | {fair.finds:.1%}"
            print(f"| {name}'s, {n:,} | {folds or 'none'} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
