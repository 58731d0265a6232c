"""One side of one comparison in benchmarks.postprocessing, which prints its result as JSON.

It imports only what its job needs, so that it also runs in the peers' own environment.
"""

import json
import sys
import warnings

import numpy as np
import pandas as pd

from benchmarks.fairness_jobs import timed

DRAWS = 50


def scored(rows, groups, kind="integers"):
    """Return a synthetic table, in which the groups differ in base rate and in how well the score ranks."""
    rng = np.random.default_rng(0)
    group = rng.integers(groups, size=rows)
    label = (rng.random(rows) < 0.3 + 0.2 * group / groups).astype(np.int64)
    score = 1 / (1 + np.exp(-(rng.normal(size=rows) + (label - 0.5) * (1 + group / groups))))
    if kind == "text":
        group = np.array([f"group {n}" for n in range(groups)], object)[group]
    return pd.DataFrame(
        {"label": label, "score": score.round(2) if kind == "ties" else score, "group": group}
    )


def gnnfair(table):
    from gnnfair.fairness import RandomizedPostProcessor

    rule = RandomizedPostProcessor().fit(table["score"], table["label"], sensitive=table["group"])
    return lambda rows, seed: rule.predict(rows["score"], sensitive=rows["group"], seed=seed)


def error_parity(table):
    from error_parity import RelaxedThresholdOptimizer

    # It takes only groups numbered from 0, and draws from a generator of its own.
    names = None if table["group"].dtype.kind == "i" else pd.Index(table["group"].unique())

    def codes(rows):
        return rows["group"].to_numpy() if names is None else names.get_indexer(rows["group"])

    rule = RelaxedThresholdOptimizer(predictor=lambda scores: scores, tolerance=0.0)
    rule.fit(table["score"].to_numpy(), table["label"].to_numpy(), group=codes(table))
    return lambda rows, seed: rule(rows["score"].to_numpy(), group=codes(rows))


def fairlearn(table):
    from fairlearn.postprocessing import ThresholdOptimizer
    from sklearn.base import BaseEstimator

    class Scores(BaseEstimator):
        def fit(self, rows, labels):
            self.fitted_ = True
            return self

        def predict(self, rows):
            return np.asarray(rows)[:, 0]

    rule = ThresholdOptimizer(estimator=Scores(), constraints="equalized_odds", predict_method="predict")
    rule.fit(table[["score"]], table["label"], sensitive_features=table["group"])
    return lambda rows, seed: rule.predict(
        rows[["score"]], sensitive_features=rows["group"], random_state=seed
    )


TOOLS = {"gnnfair": gnnfair, "error-parity": error_parity, "fairlearn": fairlearn}


def speed(tool, rows, groups, kind):
    table = scored(int(rows), int(groups), kind)
    TOOLS[tool](scored(1000, 2))  # imports
    seconds, decisions = timed(lambda: TOOLS[tool](table)(table, 0))
    return {"seconds": seconds, "accuracy": float(np.mean(decisions == table["label"]))}


def file(tool, source, out):
    """What a user's script would do in place of `gnnfair postprocess`, less the audit and the report."""
    table = pd.read_csv(source)
    decide = TOOLS[tool](table[np.random.default_rng(0).random(len(table)) >= 0.3])
    table.assign(prediction=decide(table, 0)).to_csv(out, index=False)
    return {}


def quality(tool, run, attribute):
    """Fit on a run's validation users. Return the accuracy and the gap, each the mean over many draws."""
    table = pd.read_csv(f"{run}/predictions.csv").rename(columns={attribute: "group"})
    splits, found = {name: table[table["split"] == name] for name in ("val", "test")}, {}
    decide = TOOLS[tool](splits["val"]) if tool in TOOLS else lambda rows, seed: rows["prediction"]
    for name, rows in splits.items():
        draws = [rows.assign(decision=decide(rows, seed)) for seed in range(DRAWS)]
        rates = [one.groupby(["label", "group"])["decision"].mean().unstack().to_numpy() for one in draws]
        found[f"{name} accuracy"] = np.mean([one["decision"] == one["label"] for one in draws])
        found[f"{name} gap"] = np.ptp(rates, axis=2).max(axis=1).mean()
    return found


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps({"speed": speed, "file": file, "quality": quality}[sys.argv[1]](*sys.argv[2:])))
