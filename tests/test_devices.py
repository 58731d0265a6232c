import re
import sys
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from types import SimpleNamespace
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
from gnnfair.models.catgcn import model as catgcn
from gnnfair.models.catgcn.settings import GraphLayer
from gnnfair.models.ops import dispatch, use_kernels
from gnnfair.models.registry import BUILT_IN, model_class, settings_class
from gnnfair.training.fitting import build_model
from gnnfair.training.hardware import pick_device, running_on
from gnnfair.training.loop import Trainer
from gnnfair.training.optimizer import Adam
from gnnfair.training.options import Hardware
from gnnfair.training.replay import Replay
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
    catgcn._cluster_of_batch[users] = 0
    with use_kernels(False), OneDevice():
        assert trainer.step(users).is_meta
        assert trainer.model.eval()(users).is_meta


@pytest.mark.parametrize("name", ["catgcn", "rhgn"])
def test_nor_does_a_step_with_the_triton_forms(graph, name, monkeypatch):
    pytest.importorskip("triton")
    launched, trainer = set(), trainer_on("cpu", graph, name, SHORT)
    for module in ("grid", "attention", "fields", "sparse"):
        monkeypatch.setattr(
            f"gnnfair.models.ops.gpu.{module}.launch", lambda kernel, *_, **__: launched.add(kernel)
        )
    monkeypatch.setattr("gnnfair.models.ops.gpu._output_and_gradients", lambda *_: [])
    monkeypatch.setattr("gnnfair.models.ops.gpu._forms", {})
    to_meta(trainer)
    with use_kernels(True) as fallbacks, OneDevice():
        assert trainer.step(torch.arange(40, device="meta")).is_meta
    assert not fallbacks
    assert len(launched) == {"catgcn": 7, "rhgn": 4}[name]


class RecordedGraph(TorchDispatchMode):
    """Stands in for a CUDA graph: it repeats torch's operations on the same tensors, and runs no Python."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function is torch.ops.aten._local_scalar_dense.default:
            raise RuntimeError("called a synchronizing CUDA operation")
        result = function(*args, **kwargs or {})
        if not function.is_view and torch.Tag.inplace_view not in function.tags:
            self.calls.append((function, args, kwargs or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        for function, args, kwargs, result in self.calls:
            for old, new in zip(tree_leaves(result), tree_leaves(function(*args, **kwargs)), strict=True):
                if old is not new and torch.is_tensor(old):
                    old.copy_(new)


@pytest.fixture
def stand_in_for_cuda(monkeypatch):
    @contextmanager
    def capturing(graph, **_):
        with torch.random.fork_rng([]), graph:
            yield

    stream = SimpleNamespace(device=None, wait_stream=lambda _: None)
    parts = {"CUDAGraph": RecordedGraph, "graph": capturing, "stream": nullcontext}
    parts |= dict.fromkeys(
        ["Stream", "current_stream", "get_sync_debug_mode", "set_sync_debug_mode"], lambda *_: stream
    )
    for name, part in parts.items():
        monkeypatch.setattr(torch.cuda, name, part)
    monkeypatch.setattr(dispatch, "is_on_gpu", lambda _: True)


def losses_of(trainer, *, replayed):
    if replayed:
        trainer.replay_step, trainer.replay_validation = Replay(None), Replay(None)
    with use_kernels(False):
        return [(epoch.train_loss, epoch.val_loss, epoch.val_accuracy) for epoch in trainer.epochs()]


@pytest.mark.usefixtures("stand_in_for_cuda")
@pytest.mark.parametrize(
    ("name", "options"), [("catgcn", {}), ("rhgn", {"n_inp": 8}), ("catgcn", {"mitigation": "reweight"})]
)
def test_replayed_steps_train_as_plain_ones_do(graph, name, options):
    options = options | {"epochs": 5, "batch_size": 200}
    plain, replayed = (trainer_on("cpu", graph, name, options) for _ in range(2))
    assert replayed.capturable
    expected = losses_of(plain, replayed=False)
    if options.get("mitigation"):  # its validation is not replayed
        replayed.replay_step = Replay(None)
    np.testing.assert_allclose(losses_of(replayed, replayed=not replayed.methods), expected, rtol=1e-5)
    assert len(replayed.replay_step._graphs) == 2


@pytest.mark.usefixtures("stand_in_for_cuda")
def test_work_that_cannot_be_captured_goes_on_and_is_recorded():
    replay = Replay(None)
    with use_kernels(True) as fallbacks:
        sums = [
            replay(lambda users: [torch.tensor(users.sum().item())], torch.arange(3) * i) for i in range(5)
        ]
    assert [int(total) for (total,) in sums] == [0, 3, 6, 9, 12]
    assert "synchronizing" in fallbacks["the step as a whole"]


def test_without_triton_a_run_takes_the_plain_forms_and_says_so(clicks, monkeypatch, notes):
    monkeypatch.setattr(dispatch, "is_on_gpu", lambda _: True)
    monkeypatch.setattr("gnnfair.models.ops.gpu._forms", {})
    monkeypatch.setitem(sys.modules, "gnnfair.models.ops.gpu.attention", None)
    run = gnnfair.train(clicks, model="rhgn", epochs=1, device="cpu")
    assert run.metadata.fallbacks["attend"].startswith("ModuleNotFoundError")
    assert "plain, slower form: attend" in notes.text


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
    with pytest.raises(InputError, match="GPU ran out"), running_on(Hardware(device="cuda")) as runtime:
        torch.empty(2**42, device=runtime.device)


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
        gnnfair.train(clicks, model=name, epochs=5, out=tmp_path / out, **options) for out in "ab"
    )
    assert first.metadata.device.startswith("cuda")
    assert not first.metadata.fallbacks
    assert first.predictions.equals(again.predictions)
    np.testing.assert_allclose(
        gnnfair.predict(tmp_path / "a", clicks, device="cpu").score, first.predictions.score, atol=1e-4
    )


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["catgcn", "rhgn"])
def test_a_run_from_the_cpu_predicts_on_a_gpu(clicks, name, tmp_path):
    run = gnnfair.train(clicks, model=name, epochs=3, device="cpu", out=tmp_path / "run")
    np.testing.assert_allclose(
        gnnfair.predict(tmp_path / "run", clicks, device="cuda").score, run.predictions.score, atol=1e-4
    )


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["catgcn", "rhgn"])
def test_cuda_graphs_change_no_result(clicks, name, monkeypatch):
    """A resumed run takes plain steps where an unbroken one replays them."""
    replayed = gnnfair.train(clicks, model=name, epochs=6, batch_size=200)
    monkeypatch.setattr(Trainer, "capturable", False)
    assert replayed.predictions.equals(
        gnnfair.train(clicks, model=name, epochs=6, batch_size=200).predictions
    )
