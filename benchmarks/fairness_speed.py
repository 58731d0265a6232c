"""Time the audit and the scan beside their peers, and print the tables of docs/fairness-benchmarks.md.

    python -m benchmarks.fairness_speed [--peers PYTHON] [--adult FILE] [audit] [scan] [commands] [growth]

PYTHON has aequitas, AIF360 and fairlearn, and FILE is the UCI Adult training file with a header.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.fairness_jobs import predictions, scan_table

ROOT = Path(__file__).parent.parent
MILLION = 1_000_000


def process(*command):
    """Return the seconds from start to exit, and the output."""
    started = time.perf_counter()
    done = subprocess.run(list(map(str, command)), cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - started, done.stdout


def job(python, *arguments):
    return json.loads(process(python, "-m", "benchmarks.fairness_jobs", *arguments)[1].splitlines()[-1])


def header(*names):
    print(f"\n| {' | '.join(names)} |\n{'|---' * len(names)}|")


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def seconds(value):
    return f"{value * 1000:.3g} ms" if value < 1 else f"{value:.3g} s"


def beside(ours, theirs):
    return f"{seconds(theirs)} ({theirs / ours:,.{0 if theirs > 10 * ours else 1}f}x)"


def audit(options):
    header("Rows", "Groups", "gnnfair", "aequitas", "fairlearn")
    cases = [(MILLION, 2, "integers"), (MILLION, 2, "text"), (MILLION, 20, "text"), (MILLION, 1000, "text")]
    for case in [*cases, (MILLION, 2, "weights"), (MILLION, 2, "scores"), (1000, 2, "text")]:
        (rows, groups, kind), ours, peers = case, job(sys.executable, "audit", "gnnfair", *case), []
        for peer, lacks in (("aequitas", ("weights", "scores")), ("fairlearn", ("scores",))):
            theirs = None if kind in lacks else job(options.peers, "audit", peer, *case)
            assert theirs is None or math.isclose(ours["value"], theirs["value"], abs_tol=1e-9)
            peers.append(beside(ours["seconds"], theirs["seconds"]) if theirs else "")
        what = f"{groups:,}, " + (f"text, with {kind}" if kind in ("weights", "scores") else kind)
        row(f"{rows:,}", what, seconds(ours["seconds"]), *peers)


def scan(options):
    header("Data", "gnnfair", "AIF360", "Score", "AIF360's score", "With 999 redraws")
    cases = {
        f"Adult, {model} model": f"{model}:{options.adult}" for model in ("weak", "full") if options.adult
    }
    for shape in ((1000, 5, 3), (30_000, 4, 100), (30_000, 20, 4)):
        cases["{:,} rows, {} features of {} values".format(*shape)] = ",".join(map(str, shape))
    for name, source in cases.items():
        ours, tested = (job(sys.executable, "scan", "gnnfair", source, count) for count in (0, 999))
        theirs = job(options.peers, "scan", "aif360", source)
        times = seconds(ours["seconds"]), beside(ours["seconds"], theirs["seconds"])
        row(name, *times, f"{ours['value']:.4f}", f"{theirs['value']:.4f}", seconds(tested["seconds"]))


def commands(options):
    def compare(name, ours, peer, theirs):
        pairs = [(process(sys.executable, "-m", "gnnfair", *ours)[0], process(*theirs)[0]) for _ in range(5)]
        mine, other = map(median, zip(*pairs, strict=True))
        row(name, seconds(mine), peer, beside(mine, other))

    header("Whole process", "gnnfair", "Peer", "Its time")
    with tempfile.TemporaryDirectory() as folder:
        file, peer_job = Path(folder) / "table.csv", [options.peers, "-m", "benchmarks.fairness_jobs"]
        command = ["audit", file, "--label", "label", "--prediction", "prediction", "--sens-attr", "group"]
        predictions(1000, 2, "text").to_csv(file, index=False)
        importing = [sys.executable, "-c", "import fairlearn.metrics"]
        compare("`audit`, 1,000 rows", command, "importing `fairlearn.metrics`", importing)
        predictions(MILLION, 20, "text").to_csv(file, index=False)
        reading = [*peer_job, "audit_file", "aequitas", file]
        compare("`audit`, 1,000,000 rows", command, "pandas and aequitas", reading)
        if options.adult:
            features, labels, scores = scan_table(f"weak:{options.adult}")
            features.assign(label=labels, score=scores).to_csv(file, index=False)
            command = ["scan", file, "--label", "label", "--score", "score", "--features", *features]
            theirs = [*peer_job, "scan", "aif360", f"weak:{options.adult}"]
            compare("`scan` of Adult, with 999 redraws", command, "AIF360, no p-value", theirs)


def growth(_):
    header("Rows", "Audit, 20 integer groups", "Scan, 8 features of 4 values")
    for rows in (100_000, MILLION, 10 * MILLION, 100 * MILLION):
        audited = job(sys.executable, "audit", "gnnfair", rows, 20, "integers")["seconds"]
        scanned = rows <= 10 * MILLION and job(sys.executable, "scan", "gnnfair", f"{rows},8,4")["seconds"]
        row(f"{rows:,}", seconds(audited), seconds(scanned) if scanned else "")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (audit, scan, commands, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", default=sys.executable)
    parser.add_argument("--adult")
    parser.add_argument("parts", nargs="*")
    chosen = parser.parse_args()
    for name in chosen.parts or parts:
        parts[name](chosen)
