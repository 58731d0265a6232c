"""Time every command and public function beside its peer and a floor, for docs/timings.md.

    python -m benchmarks.everything [--sizes small large dense] [--only WORD...] [--peers PYTHON]

`--peers` names the Python of an environment with the extra `peers`, for AIF360.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import chdir
from functools import cache
from pathlib import Path

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

import gnnfair
from benchmarks.everything import cases, inputs
from benchmarks.everything.peers import in_memory
from benchmarks.fairness_speed import header, row, seconds
from benchmarks.speed import ROOT

# An installed package has its bytecode.
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT.absolute()), "PYTHONDONTWRITEBYTECODE": ""}


def best(work, before=lambda: None, budget=1.5):
    """Return the shortest of a few calls. One of over 5 seconds is not repeated."""
    times = []
    while not times or (len(times) < 2 and times[0] < 5) or (sum(times) < budget and len(times) < 10):
        before()
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


@cache
def rates():
    """Return the bytes that this machine copies in a second, and the operations of a matrix product."""
    source, matrix = torch.ones(1 << 26), torch.ones(2048, 2048)
    target = source.clone()
    return source.nbytes / best(lambda: target.copy_(source)), 2 * 2048**3 / best(lambda: matrix @ matrix)


def process(*words):
    done = subprocess.run(words, env=ENVIRONMENT, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(words)}\n{done.stderr}")
    return done.stdout


def written():
    return list(Path().glob(f"{cases.OUT}*"))


def clear():
    for path in written():
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def size_of(paths):
    return sum(file.stat().st_size for path in map(Path, paths) for file in [path, *path.rglob("*")])


class Products(TorchDispatchMode):
    """Counts as torch's FlopCounterMode does, which fails on a slice of a weight under `no_grad`."""

    operations = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if formula := flop_registry.get(function.overloadpacket):
            self.operations += formula(*args, **(kwargs or {}), out_val=result)
        return result


def arithmetic(**options):
    """Return the seconds that the matrix products of an epoch need, counted in its plain form."""
    with Products() as counter:
        counts = []
        train(epochs=2, fused=False, on_epoch=lambda _: counts.append(counter.operations), **options)
    return (counts[1] - counts[0]) / rates()[1]


def train(**options):
    return gnnfair.train("graph", device="cpu", **({} if "model" in options else cases.CATGCN) | options)


def peer_times(case, peers_python):
    """Return the peer's whole process and its warm call."""
    python = peers_python if case.peer_name == "AIF360" else sys.executable
    if not (case.peer and python):
        return None, None
    started = time.time()
    found = json.loads(process(python, "-m", "benchmarks.everything.peers", case.peer).splitlines()[-1])
    return found["ended"] - started, found["seconds"]


def pair(ours, theirs):
    return "" if not ours else seconds(ours) + (f" ({theirs / ours:.1f}x)" if theirs else "")


def time_case(case, size, peers_python):
    call = best(case.call, clear)
    command = case.command and best(lambda: process(sys.executable, "-m", "gnnfair", *case.command), clear, 0)
    floor = size_of([*case.reads, *written()]) / rates()[0] + (case.trains and case.trains * arithmetic())
    whole, warm = peer_times(case, peers_python)
    row(case.name, size, pair(command, whole), pair(call, warm), case.peer_name, seconds(floor))
    clear()


def time_epoch(name, options, size):
    try:
        ours, plain = (train(epochs=n, fused=n > 2, **options).history.seconds.min() for n in (4, 2))
    except gnnfair.InputError as refusal:
        return row(name, size, "", f"refused: {refusal}", "", "")
    floor = max(arithmetic(**options), size_of(["graph"]) / rates()[0])
    row(name, size, "", pair(ours, plain), "its plain torch form", seconds(floor))


def set_up(size):
    inputs.write(size, Path())
    in_memory.cache_clear()
    gnnfair.prepare("tables", out="graph", **cases.LOG)
    train(epochs=10, out="run")
    Path("study.json").write_text(json.dumps(cases.STUDY))
    if inputs.SIZES[size].rows:
        gnnfair.postprocess(cases.TABLE, sens_attr="group", out="rule", **cases.SCORED)


def main(sizes, only, peers_python):
    def is_wanted(name):
        return not only or any(word in name for word in only)

    print(f"In a second: {rates()[0] / 1e9:.1f} GB copied, or {rates()[1] / 1e9:.0f} GFLOP multiplied.")
    header("What", "Input", "Whole command", "In Python", "Against", "Floor")
    for words in filter(is_wanted, ["--help", "train --help", "audit --help"]):
        taken = best(lambda words=words: process(sys.executable, "-m", "gnnfair", *words.split()))
        floor = best(lambda: process(sys.executable, "-c", "pass"))
        row(f"`{words}`", "", pair(taken, None), "", "", seconds(floor))
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            set_up(size)
            for case in [*cases.of_a_graph(), *(cases.of_a_table() if inputs.SIZES[size].rows else [])]:
                if is_wanted(case.name):
                    time_case(case, size, peers_python)
            for options in cases.epochs():
                flags = " ".join(f"`--{name.replace('_', '-')} {value}`" for name, value in options.items())
                if is_wanted(name := f"An epoch {flags}".strip()):
                    time_epoch(name, options, size)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="*", default=list(inputs.SIZES), choices=list(inputs.SIZES))
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--peers")
    chosen = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    main(chosen.sizes, chosen.only, chosen.peers and os.path.abspath(chosen.peers))  # noqa: PTH100
