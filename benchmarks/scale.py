"""Run the whole job on a synthetic graph and on one ten times its size, and print docs/benchmarks.md's table.

    python -m benchmarks.scale [FOLDER]

Times are CPU seconds, summed over threads. It needs 8 GB of memory and about 2 minutes, and fails if a
step passes 8 GB or its time per click grows by more than half. FOLDER keeps the tables and the runs.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.speed import compile_kernels, epoch, job

SIZES = (1, 10)
EPOCHS = {"catgcn": 6, "rhgn": 2}
MOST_GB, MOST_GROWTH = 8, 1.5


def steps(folder, size):
    """Yield each step's name, CPU seconds and peak memory."""
    counts, graph = job("write_tables", size, folder), folder / "graph"
    print(f"{size}x: {counts['summary']}", file=sys.stderr)

    def command(name, *arguments):
        result = job("command", name, *arguments)
        return f"`{name}`", result["cpu_seconds"], result["peak_gb"]

    tables = [f"--{name}={folder / name}.csv" for name in ("users", "items", "clicks")]
    columns = ["--user-id=user", "--item-id=item", "--category=cid1", "--item-attr", "cid2", "cid3"]
    yield command("prepare", "tables", *tables, *columns, "--out", graph)
    for model, epochs in EPOCHS.items():
        result = job("cpu_epochs", graph, model, epochs, folder / model)
        yield f"`train --model {model} --epochs {epochs}`", result["cpu_seconds"], result["peak_gb"]
        yield "of which one epoch", epoch(result), None
    yield command("audit", folder / "catgcn")
    yield command("scan", folder / "catgcn")
    yield command("postprocess", folder / "catgcn", "--out", folder / "fair")


def cell(seconds, peak):
    return f"{seconds:.3g} s" + (f", {peak:.1f} GB" if peak else "")


def main(folder, sizes=SIZES):
    compile_kernels()
    print("| Step | Once | Ten times | Time per click |\n|---|---|---|---|")
    missed = []
    for (name, *small), (_, *large) in zip(
        *(steps(folder / f"{size}x", size) for size in sizes), strict=True
    ):
        growth = large[0] / small[0] * sizes[0] / sizes[1]
        print(f"| {name} | {cell(*small)} | {cell(*large)} | {growth:.2f}x |", flush=True)
        if growth > MOST_GROWTH or (large[1] or 0) > MOST_GB:
            missed.append(name)
    return f"Over the target: {', '.join(missed)}" if missed else 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(main(Path(sys.argv[1] if sys.argv[1:] else temporary).absolute()))
