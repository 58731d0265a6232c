"""Time thirty seeds of CatGCN beside one seed of the edge-list baseline, for docs/benchmarks.md.

    python -m benchmarks.study [SEEDS]

On two cores it takes about 3 minutes.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from joblib import cpu_count

from benchmarks.jobs import CATGCN, CATGCN_SHARED
from benchmarks.speed import epoch, job, python

EPOCHS = 60


def study(seeds):
    """Return the whole process's seconds, and those that each worker spent in epochs."""
    options = {"data": "synthetic-alibaba", "epochs": EPOCHS, "patience": 0, "device": "cpu", "seeds": seeds}
    workers = min(cpu_count(), seeds)
    with tempfile.TemporaryDirectory() as folder:
        config, out = Path(folder) / "study.json", Path(folder) / "out"
        config.write_text(json.dumps(options | CATGCN["alibaba"] | CATGCN_SHARED))
        started = time.perf_counter()
        python("-m", "gnnfair", "experiment", config, "--out", out, "--jobs", workers)
        whole = time.perf_counter() - started
        in_epochs = sum(pd.read_csv(file).seconds.sum() for file in out.glob("runs/*/history.csv"))
    return whole, in_epochs / workers


if __name__ == "__main__":
    seeds = int(sys.argv[1]) if sys.argv[1:] else 30
    python("-c", "import gnnfair; gnnfair.train(epochs=1, device='cpu')")  # compiles the kernels
    whole, in_epochs = study(seeds)
    print(f"{seeds} seeds of {EPOCHS} epochs, whole process: {whole:.1f} s", flush=True)
    print(f"In epochs: {in_epochs:.1f} s a worker. All else adds {whole / in_epochs - 1:.1%}.", flush=True)
    baseline = EPOCHS * epoch(job("catgcn_baseline", "alibaba", "edge-list"))
    print(
        f"One seed of the baseline, its epochs alone: {baseline:.0f} s, or {baseline / whole:.1f} times ours"
    )
