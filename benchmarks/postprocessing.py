"""Compare post-processing with its peers, and print the tables of docs/postprocessing.md.

    python -m benchmarks.postprocessing [--peers PYTHON] [--runs DIR] [speed] [commands] [quality] [price]

PYTHON has error-parity and fairlearn. Ten runs on the synthetic Alibaba shape are trained into DIR, unless
they are there.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from statistics import mean, median, stdev

from benchmarks.fairness_speed import MILLION, beside, header, process, row, seconds
from benchmarks.postprocessing_jobs import scored

PEERS = ("error-parity", "fairlearn")
JOBS = ("-m", "benchmarks.postprocessing_jobs")
T_OF_TEN = 2.262  # Student's t at 95%, for ten seeds


def job(python, *arguments):
    return json.loads(process(python, *JOBS, *arguments)[1].splitlines()[-1])


def speed(options):
    header("Rows", "Groups", "gnnfair", *PEERS)
    cases = [(MILLION, 2, "integers"), (MILLION, 20, "integers"), (MILLION, 5, "text"), (MILLION, 2, "ties")]
    for case in [*cases, (30_000, 6, "integers"), (1000, 2, "integers")]:
        (rows, groups, kind), ours = case, job(sys.executable, "speed", "gnnfair", *case)
        peers = [job(options.peers, "speed", peer, *case) for peer in PEERS]
        assert all(ours["accuracy"] > peer["accuracy"] - 2 / rows**0.5 for peer in peers)
        what = f"{groups}" + {"integers": "", "text": ", as text", "ties": ", scores of two decimals"}[kind]
        times = (beside(ours["seconds"], peer["seconds"]) for peer in peers)
        row(f"{rows:,}", what, seconds(ours["seconds"]), *times)


def commands(options):
    header("Rows", "`gnnfair postprocess`", "`gnnfair apply`", "pandas and error-parity")
    for rows in (2000, MILLION):
        with tempfile.TemporaryDirectory() as name:
            folder, ours = Path(name), [sys.executable, "-m", "gnnfair"]
            file, columns = (
                folder / "scores.csv",
                ["--label", "label", "--score", "score", "--sens-attr", "group"],
            )
            scored(rows, 5, "text").rename_axis("id").to_csv(file)
            times = [
                (
                    process(*ours, "postprocess", file, *columns, "--out", folder / f"{turn}")[0],
                    process(*ours, "apply", folder / f"{turn}", file, "--out", folder / f"{turn}.csv")[0],
                    process(options.peers, *JOBS, "file", "error-parity", file, folder / "peer.csv")[0],
                )
                for turn in range(3)
            ]
        fitting, applying, theirs = map(median, zip(*times, strict=True))
        row(f"{rows:,}", seconds(fitting), seconds(applying), beside(fitting, theirs))


def alibaba_runs(options):
    runs = [Path(options.runs).resolve() / str(seed) for seed in range(10)]
    for run in runs:
        if not run.exists():
            train = ["train", "--data", "synthetic-alibaba", "--seed", run.name, "--out", run]
            process(sys.executable, "-m", "gnnfair", *train)
    return runs


def quality(options):
    runs = alibaba_runs(options)
    pythons = {"before": sys.executable, "gnnfair": sys.executable} | dict.fromkeys(PEERS, options.peers)
    found = {
        tool: [job(python, "quality", tool, run, "bin_age") for run in runs]
        for tool, python in pythons.items()
    }

    def summary(values, form):
        return f"{mean(values):{form}} ± {T_OF_TEN * stdev(values) / len(values) ** 0.5:.4f}"

    header(
        "",
        "Test gap",
        "Removed",
        "In the worst seed",
        "Test accuracy",
        "Minus gnnfair's",
        "Validation accuracy",
    )
    for tool, results in found.items():
        gaps, before = ([one["test gap"] for one in found[name]] for name in (tool, "before"))
        accuracies, ours = ([one["test accuracy"] for one in found[name]] for name in (tool, "gnnfair"))
        row(
            tool,
            summary(gaps, ".4f"),
            f"{1 - mean(gaps) / mean(before):.1%}",
            f"{min(1 - gap / old for gap, old in zip(gaps, before, strict=True)):.1%}",
            f"{mean(accuracies):.4f}",
            summary([theirs - mine for theirs, mine in zip(accuracies, ours, strict=True)], "+.4f"),
            f"{mean(one['val accuracy'] for one in results):.4f}",
        )


def price(options):
    import gnnfair

    header("Test users, mean of ten seeds", "Equalized-odds gap", "Accuracy", "Balanced accuracy")
    usual, balanced = (
        sum(gnnfair.postprocess(run, objective=objective).figures for run in alibaba_runs(options)) / 10
        for objective in ("accuracy", "balanced_accuracy")
    )
    for name, figures in {
        "The model's own decisions": usual["before"],
        "The most accurate rule, at any gap": usual["unconstrained"],
        "`--objective accuracy`": usual["after"],
        "The same, with `--deterministic`": usual["thresholds"],
        "`--objective balanced-accuracy`": balanced["after"],
    }.items():
        row(name, *(f"{value:.3f}" for value in figures[["equalized_odds", "accuracy", "balanced_accuracy"]]))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, commands, quality, price)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", default=sys.executable)
    parser.add_argument("--runs", default="runs/synthetic-alibaba")
    parser.add_argument("parts", nargs="*")
    chosen = parser.parse_args()
    for name in chosen.parts or parts:
        parts[name](chosen)
