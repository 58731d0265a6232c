"""gnnfair as a guest in someone else's process."""

import os
import random
import shutil
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import torch

import gnnfair
from gnnfair.errors import collecting_warnings, warn
from gnnfair.training.hardware import running_on
from gnnfair.training.options import Hardware


def python(code, *arguments, **options):
    done = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=300,
        **options,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def settings():
    numpy_state = np.random.get_state()[1].tolist()  # noqa: NPY002
    torch_settings = torch.get_num_threads(), torch.get_deterministic_debug_mode()
    return random.getstate(), numpy_state, torch.get_rng_state().tolist(), torch_settings, dict(os.environ)


@pytest.mark.parametrize("model", ["catgcn", "rhgn"])
def test_training_leaves_the_callers_random_state_and_settings(clicks, model):
    before, seen = settings(), []
    gnnfair.train(clicks, model=model, epochs=2, device="cpu", on_epoch=lambda _: seen.append(settings()))
    assert [*seen, settings()] == [before] * 3


@contextmanager
def doubles():
    torch.set_default_dtype(torch.float64)
    try:
        yield
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, doubles, lambda: torch.device("meta")])
def test_the_callers_modes_change_no_prediction(clicks, mode):
    usual = gnnfair.train(clicks, model="linkx", epochs=3)
    with mode():
        run = gnnfair.train(clicks, model="linkx", epochs=3)
        assert gnnfair.predict(run, clicks).equals(usual.predictions)
    assert run.predictions.equals(usual.predictions)


def test_the_backward_pass_stays_in_the_thread_that_chose_the_kernels():
    with running_on(Hardware(device="cpu", fused=False)):
        assert not torch.autograd.is_multithreading_enabled()
    assert torch.autograd.is_multithreading_enabled()


@pytest.mark.parametrize("in_step", [False, True])
def test_runs_in_two_threads_predict_as_they_do_alone(clicks, in_step):
    def scores(model, on_epoch=None):
        return gnnfair.train(clicks, model=model, epochs=6, patience=0, on_epoch=on_epoch).predictions.score

    def meet(_):
        barrier.wait(120)

    models, barrier = ["catgcn", "rhgn"], threading.Barrier(2)
    alone, before = list(map(scores, models)), settings()
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(scores, models, [meet if in_step else None] * 2))
    assert all(a.equals(b) for a, b in zip(alone, together, strict=True))
    assert settings() == before


def test_one_thread_does_not_collect_anothers_warnings():
    with warnings.catch_warnings(record=True, action="always") as shown, collecting_warnings() as held:
        ThreadPoolExecutor(1).submit(warn, "theirs").result()
        warn("ours")
    assert (held, [str(one.message) for one in shown]) == (["ours"], ["theirs"])


FORKING = """
import multiprocessing, sys
import gnnfair

def accuracy(job):
    try:
        return gnnfair.train(**job, model="catgcn", epochs=3, device="cpu").metrics["test"]["accuracy"]
    except gnnfair.InputError as error:
        return error

files, out = sys.argv[1:]
for parent, children in ({}, [{}, {"data": files}]), ({"data": files}, [{}, {"data": files}, {"out": out}]):
    accuracy(parent)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        print(*pool.map_async(accuracy, children).get(60), sep="\\n")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forking is the default only on Linux")
def test_a_forked_pool_trains_or_is_told_at_once_what_to_do(catgcn_files, tmp_path):
    several = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS"], "2")
    lines = python(FORKING, catgcn_files, tmp_path / "run", env=os.environ | several).splitlines()
    assert [0 < float(line) <= 1 for line in lines[:3]] == [True] * 3
    assert ['get_context("spawn")' in line for line in lines[3:]] == [True] * 2


def test_an_install_and_home_that_hold_no_cache(tmp_path):
    """A file where a folder should be refuses a write even to root."""
    package = shutil.copytree(
        Path(gnnfair.__file__).parent, tmp_path / "gnnfair", ignore=shutil.ignore_patterns("__pycache__")
    )
    for folder in {file.parent for file in package.rglob("*.py")}:
        (folder / "__pycache__").touch()
    (tmp_path / "home").touch()
    places = dict.fromkeys(
        ["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR", "GNNFAIR_CACHE"], str(tmp_path / "home")
    )
    code = (
        "import gnnfair, gnnfair.evolution, gnnfair.fairness.scan.kernel;"
        "from gnnfair.models.trees import FairDecisionTree, FairGeneticPruning;"
        "print(gnnfair.train(model='catgcn', epochs=1, out='run').metadata.fused, gnnfair.__file__)"
    )
    assert python(code, cwd=tmp_path, env=os.environ | places).split() == [
        "True",
        str(package / "__init__.py"),
    ]
