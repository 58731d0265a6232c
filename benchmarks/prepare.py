"""Time `gnnfair prepare` beside the recipe in plain pandas, and print the table of docs/benchmarks.md.

    python -m benchmarks.prepare [FOLDER]

It writes synthetic raw files of the real sizes (5.6 GB) to FOLDER, unless they are there, or to a
temporary folder. pandas needs about 8 GB of memory. On two cores it takes about 3 minutes.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

ROOT = Path(__file__).parent.parent
CASES = {"alibaba": [], "jd": ["--preset", "study"]}


def process(*arguments):
    """Return the seconds and the peak memory in GB of a whole Python process."""
    started = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)], cwd=ROOT, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as child:
        errors = child.stderr.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(errors.decode())
    return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9


def typical(repeats, *arguments):
    seconds, peaks = zip(*(process(*arguments) for _ in range(repeats)), strict=True)
    return median(seconds), max(peaks)


def row(what, ours, baseline):
    print(
        f"| {what} | {ours[0]:.2f} s, {ours[1]:.2f} GB | {baseline[0]:.1f} s, {baseline[1]:.1f} GB "
        f"| {baseline[0] / ours[0]:.1f}x |",
        flush=True,
    )


def main(folder, scratch):
    print("| What | gnnfair | Baseline | Ratio |\n|---|---|---|---|")
    for layout, settings in CASES.items():
        for scale in (0.01, 1):
            raw, out = folder / f"{layout}-{scale}", scratch / layout
            if not raw.exists():
                process("-m", "gnnfair", "prepare", "synthetic-logs", layout, "--out", raw, "--scale", scale)
            command = ["-m", "gnnfair", "prepare", layout, raw, "--out", out, "--overwrite"]
            ours = typical(3, *command, *settings)
            baseline = process("-m", "benchmarks.baselines.recipe", layout, raw, scratch)
            row(f"{' '.join([layout, *settings])}, scale {scale}", ours, baseline)
    print("| jd without sampling | {:.2f} s, {:.2f} GB | | |".format(*process(*command)))
    opening = f"import gnnfair; gnnfair.load({str(scratch / 'alibaba')!r})"
    row(
        "Open the Alibaba graph, against `import torch`",
        typical(5, "-c", opening),
        typical(5, "-c", "import torch"),
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1] if sys.argv[1:] else temporary).absolute(), Path(temporary))
