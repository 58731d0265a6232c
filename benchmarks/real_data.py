"""Train both models through train.py on the real files, and print the table of docs/results.md.

    python -m benchmarks.real_data FOLDER

FOLDER holds pokec_catgcn, pokec_rhgn, nba_catgcn and nba_rhgn, each with the study's zip or its files.
"""

import json
import sys
import tempfile
from pathlib import Path
from statistics import mean, stdev

from benchmarks.speed import python

SEEDS = range(5)
# NBA's salary 0 is the 90 players without a label, whom bin_salary would count as a class.
LABELS = {"pokec": "--label=bin_work_field", "nba": "--label=salary --unlabelled=0"}
METRICS = ("statistical_parity", "equal_opportunity", "overall_accuracy_equality", "treatment_equality")
RUNS = [
    ("pokec_catgcn", "catgcn", ""),
    ("pokec_catgcn", "catgcn", "--learning-rate 0.01 --dropout 0.1 --balance-ratio 0.7"),
    ("pokec_catgcn", "rhgn", ""),
    ("pokec_rhgn", "rhgn", ""),
    ("pokec_rhgn", "rhgn", "--n-hid 64 --max-lr 1e-3 --n-epoch 40"),
    ("pokec_rhgn", "catgcn", ""),
    ("nba_catgcn", "catgcn", ""),
    ("nba_catgcn", "rhgn", ""),
    ("nba_rhgn", "rhgn", ""),
    ("nba_rhgn", "catgcn", ""),
]


def figures(data, model, flags, seed):
    task = [*LABELS[data.name.partition("_")[0]].split(), "--sens-attr", "bin_age"]
    with tempfile.TemporaryDirectory() as out:
        printed = python(
            "train.py",
            "--model",
            model,
            "--data",
            data,
            *task,
            *flags.split(),
            "--seed",
            seed,
            "--out",
            out,
            "--json",
        )
    metrics = json.loads(printed)
    gaps = [metrics["fairness"]["bin_age"][name]["gap"] for name in METRICS]
    return [*(metrics["test"][name] for name in ("accuracy", "macro_f1", "auc")), *gaps]


def summary(values):
    if None in values:
        return f"undefined in {values.count(None)}"
    return f"{mean(values):.3f} ± {stdev(values):.3f}"


if __name__ == "__main__":
    print("| Files | Model | Accuracy | Macro F1 | AUC | SP | EO | OAE | TE |\n" + "|---" * 9 + "|")
    for files, model, flags in RUNS:
        by_seed = [figures(Path(sys.argv[1]).resolve() / files, model, flags, seed) for seed in SEEDS]
        cells = [files, f"{model} `{flags}`" if flags else model, *map(summary, zip(*by_seed, strict=True))]
        print(f"| {' | '.join(cells)} |", flush=True)
