"""Time gnnfair beside the baselines, and print the table of docs/benchmarks.md.

    python -m benchmarks.speed [catgcn] [rhgn-epoch] [first-run] [rhgn-accuracy]

Run it on a quiet Linux machine. On two cores the parts take about 5, 6, 1 and 40 minutes. A processor
with AVX-512 is measured again with AVX2 alone.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks import processor

ROOT = Path(__file__).parent.parent
SHAPES = {"alibaba": "Alibaba", "jd": "JD"}
ONE_EPOCH = "import gnnfair; gnnfair.train(model='{}', epochs=1, device='cpu')"


def python(*arguments, **environment):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=ROOT,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def job(*arguments):
    return json.loads(python("-m", "benchmarks.jobs", *arguments).splitlines()[-1])


def compile_kernels():
    for model in ("catgcn", "rhgn"):
        python("-c", ONE_EPOCH.format(model))


def epoch(result, skipped=1):
    """The first epoch warms caches up, on both sides."""
    return median(result.get("whole", result["seconds"])[skipped:])


def row(what, shape, ours, baseline):
    taken, ratio = (f"{ours:.3g} s", f"{baseline / ours:.1f}x") if ours else ("not reached", "")
    print(
        f"| {what} | {SHAPES[shape]} | {taken} | {baseline:.3g} s | {ratio} |",
        flush=True,
    )


def catgcn(shape):
    with tempfile.TemporaryDirectory() as folder:
        rows = job("write_files", shape, folder)["rows"]
        edge_list, csr = (job("catgcn_baseline", shape, form) for form in ("edge-list", "csr"))
        for form, data in (("clicks", f"synthetic-{shape}"), ("edge CSV", folder)):
            ours = job("catgcn", shape, data)
            row(f"CatGCN epoch from {form}, against the edge list", shape, epoch(ours), epoch(edge_list))
            row(f"CatGCN epoch from {form}, against CSR", shape, epoch(ours), epoch(csr))
            peaks = f"{ours['peak_gb']:.2f} GB | {edge_list['peak_gb']:.2f} GB"
            print(f"| CatGCN peak memory from {form} | {SHAPES[shape]} | {peaks} | |", flush=True)
        if shape == "jd":
            seconds = median(published_command(folder, Path(folder) / f"run{i}") for i in range(3))
            what = f"CatGCN's published command, 60 epochs from {rows / 1e6:.1f}M rows, whole process"
            row(what, shape, seconds, 60 * epoch(edge_list))


def published_command(folder, out):
    started = time.perf_counter()
    python(
        "train.py",
        "--config=configs/catgcn_jd.toml",
        "--data",
        folder,
        "--epochs=60",
        "--patience=0",
        "--gpu=-1",
        "--out",
        out,
    )
    return time.perf_counter() - started


def rhgn_epoch(shape):
    baseline, ours = job("rhgn_baseline", shape, 5), job("rhgn_epochs", shape, 5)
    row("RHGN epoch at 512 users a batch", shape, epoch(ours), epoch(baseline))
    print(
        f"| RHGN peak memory | {SHAPES[shape]} | {ours['peak_gb']:.2f} GB | {baseline['peak_gb']:.2f} GB | |"
    )


def first_run():
    for model in ("catgcn", "rhgn"):
        with tempfile.TemporaryDirectory() as cache:
            ends = [time.perf_counter()]
            for _ in range(2):
                python("-c", ONE_EPOCH.format(model), NUMBA_CACHE_DIR=cache)
                ends.append(time.perf_counter())
        extra = (ends[1] - ends[0]) - (ends[2] - ends[1])
        print(f"| What compiling adds to the first run of {model} | | {extra:.1f} s | | |", flush=True)


def rhgn_accuracy(shape):
    baseline, ours = job("rhgn_baseline", shape, 50), job("rhgn", shape)
    best = max(baseline["accuracy"])
    best_epoch = baseline["accuracy"].index(best) + 1
    reached = [
        elapsed
        for elapsed, accuracy in zip(ours["elapsed"], ours["accuracy"], strict=True)
        if accuracy >= best - 1e-6
    ]
    what = f"RHGN to the baseline's best validation accuracy ({best:.4f} in its epoch {best_epoch}; "
    what += f"our best is {max(ours['accuracy']):.4f})"
    row(what, shape, next(iter(reached), None), sum(baseline["seconds"][:best_epoch]))


if __name__ == "__main__":
    parts = {"catgcn": catgcn, "rhgn-epoch": rhgn_epoch, "first-run": None, "rhgn-accuracy": rhgn_accuracy}
    for instructions, environment in processor.instruction_sets():
        os.environ.update(environment)
        compile_kernels()
        print(f"\n{processor.name()}, {instructions}\n")
        print("| What | Shape | gnnfair | Baseline | Ratio |\n|---|---|---|---|---|")
        for name in sys.argv[1:] or parts:
            if name == "first-run":
                first_run()
                continue
            for shape in SHAPES:
                parts[name](shape)
