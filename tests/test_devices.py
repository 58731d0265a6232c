import numpy as np
import pytest
import torch

import gnnfair
from gnnfair import InputError
from gnnfair.models.registry import model_class, settings_class
from gnnfair.training.hardware import pick_device
from gnnfair.training.loop import build_model

CASES = [
    ("catgcn", {}),
    ("catgcn", {"graph_layer": "gcn"}),
    ("catgcn", {"graph_refining": "gat"}),
    ("catgcn", {"clustering_method": "random", "cluster_number": 3}),
    ("rhgn", {}),
]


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


def test_a_missing_gpu_is_named_and_the_run_goes_on(clicks, monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert gnnfair.train(clicks, gpu=0, epochs=1).facts["device"] == "cpu"
    assert "no GPU" in caplog.text


@pytest.mark.parametrize(("name", "options"), CASES)
def test_every_tensor_moves_with_the_model(clicks, name, options):
    model = build(clicks, name, options, "meta")
    held = [value for module in model.modules() for value in (*vars(module).values(), *module.buffers())]
    assert {value.device.type for value in held if isinstance(value, torch.Tensor)} == {"meta"}
    if name == "catgcn":  # RHGN's shapes depend on values, which meta tensors lack
        model(torch.arange(5, device="meta")).sum().backward()
        assert model.embedding.weight.grad.is_meta


def test_rhgn_makes_no_tensor_on_the_default_device(clicks):
    model, users = build(clicks, "rhgn", {}, "cpu").train(), torch.arange(5)
    with gnnfair.models.ops.use_kernels(False), torch.device("meta"):
        assert model(users).isfinite().all()


@pytest.mark.gpu
@pytest.mark.parametrize(("name", "options"), CASES)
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
@pytest.mark.parametrize(("name", "options"), CASES)
def test_a_gpu_run_repeats_and_reloads_on_the_cpu(clicks, name, options, tmp_path):
    first, again = (
        gnnfair.train(clicks, model=name, epochs=3, out=tmp_path / out, **options) for out in "ab"
    )
    assert first.facts["device"].startswith("cuda")
    assert first.predictions.equals(again.predictions)
    np.testing.assert_allclose(
        gnnfair.predict(tmp_path / "a", clicks, device="cpu").score, first.predictions.score, atol=1e-4
    )
