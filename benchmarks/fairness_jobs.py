"""One side of one comparison in benchmarks.fairness_speed, which prints its time as JSON.

It imports only what its job needs, so that it also runs in the peers' own environment.
"""

import json
import sys
import time
import warnings
from statistics import median

import numpy as np
import pandas as pd

ADULT_FEATURES = [
    *("workclass", "education", "marital.status", "occupation"),
    *("relationship", "race", "sex", "native.country"),
]


def timed(work, seconds=3.0):
    """Return the median time of the calls after the first, and the last result. A slow call runs once."""
    times = []
    while not times or (sum(times) < seconds and len(times) < 30) or (len(times) < 4 and min(times) < 1):
        started = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - started)
    return median(times[1:] or times), result


def predictions(rows, groups, kind):
    """Return a synthetic table. Text groups are Python strings, as pandas reads them without pyarrow."""
    rng = np.random.default_rng(0)
    group, label = rng.integers(groups, size=rows, dtype=np.int16), rng.random(rows, np.float32) < 0.4
    prediction = label ^ (rng.random(rows, np.float32) < 0.2)
    table = pd.DataFrame({"label": label.astype(np.int64), "prediction": prediction.astype(np.int64)})
    table["group"] = np.array([f"group {n}" for n in range(groups)], object)[group]
    if kind == "integers":
        table["group"] = group.astype(np.int64)
    elif kind == "weights":
        table["weight"] = rng.lognormal(size=rows)
    elif kind == "scores":
        table["score"] = (prediction + rng.random(rows)) / 2
    return table


def audit_gnnfair(table):
    from gnnfair import fairness

    options = {"sample_weight": table.get("weight"), "y_score": table.get("score")}
    result = fairness.audit(table["label"], table["prediction"], sensitive=table["group"], **options)
    return float(np.ptp(result.by_group["selection_rate"]))


def audit_aequitas(table):
    from aequitas.group import Group

    counts, _ = Group().get_crosstabs(table, attr_cols=["group"], score_col="prediction", label_col="label")
    return float(np.ptp(counts["pprev"]))


def audit_fairlearn(table):
    from fairlearn import metrics

    names = ("selection_rate", "true_positive_rate", "false_positive_rate")
    weights = {name: {"sample_weight": table["weight"]} for name in names} if "weight" in table else None
    frame = metrics.MetricFrame(
        metrics={name: getattr(metrics, name) for name in names},
        y_true=table["label"],
        y_pred=table["prediction"],
        sensitive_features=table["group"],
        sample_params=weights,
    )
    return float(frame.difference()["selection_rate"])


def audit(library, rows, groups, kind):
    table = predictions(int(rows), int(groups), kind)
    if library == "aequitas":  # it takes groups only as text
        table["group"] = table["group"].astype(str).astype(object)
    return timed(lambda: globals()[f"audit_{library}"](table))


def audit_file(library, path):
    """What a peer's user runs in place of `gnnfair audit FILE`."""
    return 0, globals()[f"audit_{library}"](pd.read_csv(path))


def scan_table(source):
    """Return features, labels and scores: Adult under a weak or a full model, or `rows,features,values`."""
    model, _, path = source.partition(":")
    if not path:
        rows, n_features, n_values = map(int, source.split(","))
        rng = np.random.default_rng(0)
        features = pd.DataFrame(rng.integers(n_values, size=(rows, n_features), dtype=np.int16)).add_prefix(
            "f"
        )
        scores = rng.uniform(0.1, 0.9, rows)
        is_biased = (features["f0"] < n_values / 3) & (features["f1"] < n_values / 2)
        return (
            features,
            pd.Series(rng.random(rows) < scores * np.where(is_biased, 0.8, 1)) * 1,
            pd.Series(scores),
        )
    from sklearn.linear_model import LogisticRegression

    adult = pd.read_csv(path)
    inputs, labels = adult[["age", "education.num", "hours.per.week"]], (adult["income"] == ">50K") * 1
    inputs = (inputs - inputs.mean()) / inputs.std()
    if model == "full":
        inputs = inputs.join(pd.get_dummies(adult[ADULT_FEATURES]))
    fitted = LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(inputs, labels)
    return adult[ADULT_FEATURES], labels, pd.Series(fitted.predict_proba(inputs)[:, 1])


def scan(library, source, replicates=0):
    features, labels, scores = scan_table(source)
    if library == "aif360":
        from aif360.detectors import bias_scan

        options = {"favorable_value": 1, "overpredicted": True, "penalty": 0.5, "num_iters": 10}
        return timed(lambda: bias_scan(features, labels, scores, **options)[1])
    from gnnfair import fairness

    fairness.bias_scan(features[:100], labels[:100], scores[:100], replicates=0)  # loads the kernel
    return timed(
        lambda: fairness.bias_scan(features, labels, scores, bins=0, replicates=int(replicates)).score
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    seconds, value = {"audit": audit, "audit_file": audit_file, "scan": scan}[sys.argv[1]](*sys.argv[2:])
    print(json.dumps({"seconds": seconds, "value": value}))
