import re
from dataclasses import replace
from typing import get_args

import numpy as np
import pandas as pd
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import gnnfair
from benchmarks import gpu
from gnnfair import InputError
from gnnfair.methods.options import BUILT_IN as METHODS
from gnnfair.models.catgcn.settings import GraphLayer
from gnnfair.models.ops import keep_on_host, use_kernels
from gnnfair.models.registry import BUILT_IN, model_class, settings_class
from gnnfair.training.fitting import build_model
from gnnfair.training.hardware import pick_device, running_on
from gnnfair.training.loop import Trainer
from gnnfair.training.optimizer import Adam
from gnnfair.training.options import Hardware
from tests.helpers import run_cli, trainer_on

MODELS = [
    *((name, {}) for name in BUILT_IN),
    *(("catgcn", {"graph_layer": layer}) for layer in get_args(GraphLayer) if layer != "pna"),
    *(("catgcn", {"graph_refining": kind}) for kind in ("gat", "cosimi")),
    ("catgcn", {"clustering_method": "random", "cluster_number": 3}),
    ("rhgn", {"max_neighbours": 3, "n_layers": 3}),
]
# drop-edges changes the graph before any model sees it.
MITIGATIONS = [method for method in METHODS if method != "drop-edges"]
CASES = [*MODELS, *((name, {"mitigation": method}) for name in ("catgcn", "rhgn") for method in MITIGATIONS)]
SHORT = {"epochs": 1, "batch_size": 300}
every_case = pytest.mark.parametrize(("name", "options"), CASES, ids=str)


class OneDevice(TorchDispatchMode):
    """Stricter than a GPU, which takes an index from the host but waits to copy it."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor) and x.ndim]
        assert len({x.device for x in tensors}) < 2, f"{function} mixes devices"
        return function(*args, **kwargs or {})


@pytest.fixture(scope="module")
def graph(clicks):
    """With every kind of input: clicks, attributes and numbers."""
    numbers = pd.DataFrame({"x": np.random.default_rng(0).normal(size=600)}, index=clicks.users.index)
    return replace(clicks, features=numbers)


def to_meta(trainer):
    """Setting a trainer up reads values, so it is made on the CPU and then moved."""
    trainer.learnt.to("meta")
    trainer.optimizer = Adam(trainer.learnt, trainer.settings)
    for holder in (trainer, trainer.data):
        vars(holder).update({name: x.to("meta") for name, x in vars(holder).items() if torch.is_tensor(x)})


def build(graph, name, options, device):
    return build_model(
        model_class(name), graph, 2, settings_class(name)(**options), torch.device(device)
    ).eval()


def test_a_gpu_is_picked_when_there_is_one(monkeypatch):
    for name, value in (("is_available", True), ("device_count", 2), ("current_device", 0)):
        monkeypatch.setattr(torch.cuda, name, lambda value=value: value)
    assert [str(pick_device(name)) for name in ("auto", "cuda:1", "cpu")] == ["cuda:0", "cuda:1", "cpu"]
    with pytest.raises(InputError, match="no GPU 2"):
        pick_device("cuda:2")


def test_a_missing_gpu_is_named_and_the_run_goes_on(clicks, monkeypatch, notes):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert gnnfair.train(clicks, gpu=0, epochs=1).metadata.device == "cpu"
    assert "no GPU" in notes.text


@every_case
def test_a_step_stays_on_the_device_and_never_waits_for_it(graph, name, options):
    """A meta tensor has no values, so whatever would read one from a GPU raises."""
    trainer, users = trainer_on("cpu", graph, name, options | SHORT), torch.arange(40, device="meta")
    to_meta(trainer)
    keep_on_host([users], torch.arange(40))
    with OneDevice():
        assert trainer.step(users).is_meta


@every_case
def test_an_epoch_makes_no_tensor_on_the_default_device(graph, name, options):
    """This reaches the shuffling and the validation, which need values."""
    trainer = trainer_on("cpu", graph, name, options | SHORT)
    with use_kernels(False), torch.device("meta"), OneDevice():
        (epoch,) = trainer.epochs()
    assert np.isfinite(epoch.val_loss)


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    ],
)
def test_a_full_gpu_gives_advice(error, monkeypatch, tmp_path, capsys):
    def fail(*_):
        raise error

    monkeypatch.setattr(Trainer, "train_epoch", fail)
    assert run_cli("train", "--model", "mlp", "--out", tmp_path / "run") == 2
    assert re.search("GPU ran out of memory.*--batch-size.*--device cpu", capsys.readouterr().err)


def test_the_gpu_script_runs_on_the_cpu(tmp_path, monkeypatch):
    arguments = ["--device", "cpu", "--shape", "tiny", "--out", str(tmp_path / "gpu.md")]
    assert gpu.main(arguments) == 0
    assert len(re.findall(r"\| tiny \|", (tmp_path / "gpu.md").read_text())) == 5
    monkeypatch.setattr(gpu, "comparisons", lambda *_: [])
    monkeypatch.setattr(gpu, "TOLERANCE", 1e-12)
    assert "differs from the CPU" in gpu.main(arguments)


@pytest.mark.gpu
def test_a_real_gpu_that_is_full_gives_advice():
    with pytest.raises(InputError, match="GPU ran out"), running_on(Hardware(device="cuda")) as device:
        torch.empty(2**42, device=device)


@pytest.mark.gpu
@pytest.mark.parametrize(("name", "options"), MODELS, ids=str)
def test_the_gpu_agrees_with_the_cpu(clicks, name, options):
    results = []
    for device in ("cpu", "cuda:0"):
        torch.cuda.init()
        model = build(clicks, name, options, device)
        logits = model(torch.arange(100, device=device))
        logits.log_softmax(1)[:, 0].mean().backward()
        results.append([logits.cpu(), *(p.grad.cpu() for p in model.parameters() if p.grad is not None)])
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


@pytest.mark.gpu
@every_case
def test_a_gpu_run_repeats_and_reloads_on_the_cpu(clicks, name, options, tmp_path):
    first, again = (
        gnnfair.train(clicks, model=name, epochs=3, out=tmp_path / out, **options) for out in "ab"
    )
    assert first.metadata.device.startswith("cuda")
    assert first.predictions.equals(again.predictions)
    np.testing.assert_allclose(
        gnnfair.predict(tmp_path / "a", clicks, device="cpu").score, first.predictions.score, atol=1e-4
    )
