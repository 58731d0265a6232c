"""Train every baseline and mitigation over ten seeds, and print the table of docs/repair-results.md.

    python -m benchmarks.repair_study FOLDER RESULTS.jsonl [DATA...]

FOLDER holds nba, german, bail, credit and pokec_catgcn. Each run's figures are added to RESULTS.jsonl, and
no run that is there is repeated. All of it takes over an hour on one core.
"""

import json
import sys
import tomllib
import warnings
from pathlib import Path

import pandas as pd
from scipy import stats

import gnnfair
from gnnfair import fairness

CONFIGS = Path(__file__).parent.parent / "configs/repair"
SEEDS = range(10)
GAPS = ["statistical_parity", "equal_opportunity"]
SCORES = ["accuracy", "balanced_accuracy", "auc"]
# By data: the model that is mitigated, and the options of every run.
DATA = {
    "nba": ("graphsage", {}),
    "german": ("graphsage", {}),
    "bail": ("graphsage", {"with_feature": "TIME"}),
    "credit": ("graphsage", {}),
    "pokec_catgcn": ("catgcn", {"label": "bin_work_field"}),
    "synthetic-alibaba": ("rgcn", {"epochs": 50, "learning_rate": 0.03}),
}
REPAIR = {"objective": "accuracy", "min_group_size": 1}
MITIGATIONS = ["reweight", "balanced-sampling", "drop-edges", "select", "penalty", "adversary", "fairgnn"]
# More candidates for the row that is chosen on validation users. They get no row of their own.
EXTRA_WEIGHTS = [0.1, 0.3, 1.0, 3.0]
# The parity and opportunity gaps of the best published rows, which that choice aims to stay under.
AIMS = {"nba": (0.028, 0.030), "german": (0.017, 0.009), "bail": (0.073, 0.046), "credit": (0.022, 0.020)}
OTHER_AIM = (0.05, 0.05)


def config(name):
    return tomllib.loads((CONFIGS / f"{name}.toml").read_text())


def methods(data):
    model, _ = DATA[data]
    has_clicks = data.startswith("synthetic")  # without them RGCN is GraphSAGE
    found = {
        name: {"model": name} for name in ("constant", "mlp", "graphsage", *["rgcn"] * has_clicks, model)
    }
    found |= {f"{model} + {name}": config(name) | {"model": model} for name in MITIGATIONS}
    found[f"{model} + post-processing"] = {"model": model}
    for weight in EXTRA_WEIGHTS[: 1 if has_clicks else None]:
        found[f"mlp + penalty {weight}"] = config("penalty") | {"model": "mlp", "penalty_weight": weight}
    return found


def figures(run, *, repaired):
    found, outcome = {}, gnnfair.postprocess(run, seed=run.config["seed"], **REPAIR) if repaired else run
    for split in ("val", "test"):
        rows = outcome.predictions[outcome.predictions.split == split]
        groups = rows[run.config["sens_attr"][0]]
        audit = fairness.audit(rows.label, rows.prediction, sensitive=groups, classes=run.metadata.classes)
        found |= {f"{split}_{name}": outcome.metrics[split][name] for name in (*SCORES, "collapsed")}
        found |= {f"{split}_{name}": audit[name].gap for name in GAPS}
    return found


def train_all(folder, results, data):
    lines = map(json.loads, results.read_text().splitlines()) if results.exists() else []
    done = {(line["method"], line["seed"]) for line in lines if line["data"] == data}
    _, shared = DATA[data]
    task = {name: value for name, value in shared.items() if name == "label"}
    graph = gnnfair.load(data if data.startswith("synthetic") else folder / data, **task)
    for seed in SEEDS:
        for method, options in methods(data).items():
            if (method, seed) not in done:
                own = options | (shared if method != "constant" else task)
                run = gnnfair.train(graph, seed=seed, stratify=False, **own)
                found = figures(run, repaired=method.endswith("post-processing"))
                with results.open("a") as file:
                    print(json.dumps({"data": data, "method": method, "seed": seed} | found), file=file)


def chosen(runs, aim):
    """Return the most accurate run within the aim on the validation users, or else the nearest to it.

    Each seed chooses by itself, since its validation users are among another's test users. A
    post-processing rule is fitted on them, so they cannot judge it too. A seed that lacks some of the
    candidates chooses nothing.
    """
    candidates = runs.groupby("seed").method.transform("size")
    runs = runs[candidates == runs.method.nunique()]
    runs = runs[~runs.val_collapsed & ~runs.method.str.endswith("post-processing")]
    excess = (runs[[f"val_{name}" for name in GAPS]] - aim).clip(lower=0).sum(axis=1, skipna=False)
    ranked = runs.assign(excess=excess).sort_values(["excess", "val_accuracy"], ascending=[True, False])
    return ranked.groupby("seed").head(1)


def cell(values):
    """The mean in percent, with the half-width of its 95% t interval over the seeds."""
    values = 100 * values.dropna()
    return f"{values.mean():.1f} ± {stats.t.ppf(0.975, len(values) - 1) * values.sem():.1f}"


def print_table(results):
    table = pd.read_json(results, lines=True)
    print("| Data | Method | Seeds | Accuracy | Balanced | AUC | Parity gap | Opportunity gap | Collapsed |")
    print("|---" * 9 + "|")
    for data in DATA:
        runs = table[table.data == data]
        rows = {name: runs[runs.method == name] for name in methods(data) if not name[-1].isdigit()}
        for name, some in (
            rows | {"**chosen on validation**": chosen(runs, AIMS.get(data, OTHER_AIM))}
        ).items():
            if len(some):
                cells = [cell(some[f"test_{column}"]) for column in (*SCORES, *GAPS)]
                row = [data, name, len(some), *cells, some.test_collapsed.sum() or ""]
                print(f"| {' | '.join(map(str, row))} |")


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    for name in sys.argv[3:] or DATA:
        train_all(Path(sys.argv[1]), Path(sys.argv[2]), name)
    print_table(Path(sys.argv[2]))
