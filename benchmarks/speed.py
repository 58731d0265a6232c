"""Time gnnfair beside the baselines, and print the table of docs/benchmarks.md.

    python -m benchmarks.speed [catgcn] [rhgn-epoch] [rhgn-accuracy]

Run it on a quiet Linux machine. On two cores the parts take about 4, 4 and 30 minutes.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

ROOT = Path(__file__).parent.parent
SHAPES = {"alibaba": "Alibaba", "jd": "JD"}


def python(*arguments):
    done = subprocess.run([sys.executable, *map(str, arguments)], cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def job(*arguments):
    return json.loads(python("-m", "benchmarks.jobs", *arguments).splitlines()[-1])


def compile_kernels():
    for model in ("catgcn", "rhgn"):
        python("-c", f"import gnnfair; gnnfair.train(model='{model}', epochs=1, device='cpu')")


def epoch(result, skipped=1):
    """The first epoch warms caches up, on both sides."""
    return median(result.get("whole", result["seconds"])[skipped:])


def row(what, shape, ours, baseline, target):
    taken, ratio = (f"{ours:.3g} s", f"{baseline / ours:.1f}x") if ours else ("not reached", "")
    print(
        f"| {what} | {SHAPES[shape]} | {taken} | {baseline:.3g} s | {ratio} | {target}x |",
        flush=True,
    )


def catgcn(shape):
    with tempfile.TemporaryDirectory() as folder:
        rows = job("write_files", shape, folder)["rows"]
        edge_list, csr = (job("catgcn_baseline", shape, form) for form in ("edge-list", "csr"))
        for form, data in (("clicks", f"synthetic-{shape}"), ("edge CSV", folder)):
            ours = job("catgcn", shape, data)
            row(f"CatGCN epoch from {form}, against the edge list", shape, epoch(ours), epoch(edge_list), 60)
            row(f"CatGCN epoch from {form}, against CSR", shape, epoch(ours), epoch(csr), 15)
            peaks = f"{ours['peak_gb']:.2f} GB | {edge_list['peak_gb']:.2f} GB"
            print(f"| CatGCN peak memory from {form} | {SHAPES[shape]} | {peaks} | | 1.2 GB |", flush=True)
        if shape == "jd":
            seconds = median(published_command(folder, Path(folder) / f"run{i}") for i in range(3))
            what = f"CatGCN's published command, 60 epochs from {rows / 1e6:.1f}M rows, whole process"
            row(what, shape, seconds, 60 * epoch(edge_list), 15)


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
    baseline = job("rhgn_baseline", shape, 6)
    row("RHGN epoch at 512 users a batch", shape, epoch(job("rhgn_epochs", shape, 6)), epoch(baseline), 6)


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
    row(what, shape, next(iter(reached), None), sum(baseline["seconds"][:best_epoch]), 20)


if __name__ == "__main__":
    parts = {"catgcn": catgcn, "rhgn-epoch": rhgn_epoch, "rhgn-accuracy": rhgn_accuracy}
    compile_kernels()
    print("| What | Shape | gnnfair | Baseline | Ratio | Target |\n|---|---|---|---|---|---|")
    for name in sys.argv[1:] or parts:
        for shape in SHAPES:
            parts[name](shape)
