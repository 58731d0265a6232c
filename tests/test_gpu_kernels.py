"""The Triton forms against the plain ones: on a card if there is one, and else in Triton's interpreter."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy import sparse

from gnnfair.models import ops
from gnnfair.models.ops import dispatch, gpu
from tests import test_ops
from tests.test_rhgn import build, random_graph

pytest.importorskip("triton")
HAS_CARD = torch.cuda.is_available()
pytestmark = [pytest.mark.gpu] if HAS_CARD else []


@pytest.fixture(autouse=True)
def device(monkeypatch):
    if not HAS_CARD:
        monkeypatch.setattr(dispatch, "is_on_gpu", lambda _: True)
    torch.manual_seed(0)
    with torch.device("cuda" if HAS_CARD else "cpu") as device:
        yield device


def results(function, inputs, fused):
    inputs = [tensor.clone().requires_grad_() for tensor in inputs]
    with ops.use_kernels(fused) as fallbacks:
        torch.manual_seed(0)
        out = function(*inputs)
    assert not fallbacks
    weights = torch.arange(out.numel()).view(out.shape).sin()
    return [out, *torch.autograd.grad((out * weights).sum(), inputs)]


def assert_forms_agree(function, *inputs):
    fused, plain = results(function, inputs, True), results(function, [x.double() for x in inputs], False)
    assert fused[0].grad_fn._forward_cls.__module__.startswith(gpu.__name__)
    for ours, expected in zip(fused, plain, strict=True):
        torch.testing.assert_close(
            ours.double(), expected, atol=5e-5 * max(1.0, expected.abs().max().item()), rtol=0
        )
    if HAS_CARD:
        assert all(map(torch.equal, fused, results(function, inputs, True)))


def skewed(count, *shape):
    """Row 1 is in most places, so its sum has several pieces. Row 0 and the last are in none."""
    return torch.where(torch.rand(shape) < 0.8, 1, torch.randint(1, count - 1, shape)).int()


SIZES = pytest.mark.parametrize(
    ("width", "n_users", "n_fields"), [(1, 1, 1), (7, 67, 6), (64, 131, 3), (200, 5, 2)]
)


@SIZES
@pytest.mark.parametrize("rate", [0.0, 0.3])
def test_refine_fields(width, n_users, n_fields, rate, monkeypatch):
    fields, mask = skewed(9, n_users, n_fields), test_ops.field_masks(n_users, n_fields, width, rate)
    monkeypatch.setattr(F, "dropout", lambda x, _: x * mask)
    assert_forms_agree(lambda t: ops.refine_fields(t, fields, probe=2.5, dropout=rate), torch.randn(9, width))


def test_dropout_masks_are_independent_draws():
    dropped = (test_ops.field_masks(150, 4, 64, 0.3) == 0).transpose(0, 1).flatten(1).cpu().numpy()
    limit = 5 / dropped.shape[1] ** 0.5
    assert abs(dropped.mean() - 0.3) < limit / 4
    assert (
        abs(np.corrcoef([*dropped, np.roll(dropped[0], 1), np.roll(dropped[0], 64)]) - np.eye(6)).max()
        < limit
    )
    table, fields = torch.ones(1, 64), torch.zeros(9, 1, dtype=torch.int32)
    assert not torch.equal(*(ops.refine_fields(table, fields, probe=1, dropout=0.5) for _ in range(2)))


@SIZES
def test_bi_interaction(width, n_users, n_fields):
    fields = skewed(9, n_users, n_fields)
    assert_forms_agree(lambda table: ops.bi_interaction(table, fields), torch.randn(9, width))


@pytest.mark.parametrize(("heads", "width", "value_width"), [(1, 200, 40), (3, 7, None), (4, 64, None)])
@pytest.mark.parametrize("spare", [0, 300])
def test_attend(heads, width, value_width, spare):
    starts = torch.tensor([0, 0, 3, 904, 904, 905, 938, 938])
    edges, values = skewed(11, 938 + spare), [torch.randn(11, value_width)] if value_width else []
    inputs = torch.randn(heads, 7, width) / width**0.5, torch.randn(11, width), *values
    assert_forms_agree(lambda q, k, *v: ops.attend(q, k, starts, edges, *v), *inputs)


@pytest.mark.parametrize("counts", [(256, 256), (255, 1, 257), (0, 512, 0, 1), (1, 800)])
def test_sums_by_key_that_end_on_or_beside_a_cut(counts):
    fields = torch.repeat_interleave(torch.tensor(counts)).int()[:, None]
    fields = torch.cat([fields, torch.full_like(fields, len(counts))], dim=1)
    assert_forms_agree(
        lambda table: ops.bi_interaction(table, fields),
        torch.randn(len(counts) + 1, 33 if sum(counts) < 800 else 600),
    )


def test_attend_survives_huge_scores_and_lets_nan_through():
    starts, edges, sources = torch.tensor([0, 2, 2]), torch.tensor([0, 1]), torch.tensor([[1e3], [-1e3]])
    assert ops.attend(torch.tensor([[[1e3], [1.0]]]), sources, starts, edges).flatten().tolist() == [1e3, 0]
    assert ops.attend(torch.full((1, 2, 1), torch.nan), sources, starts, edges)[0, 0].isnan().all()
    assert ops.refine_fields(sources * torch.nan, edges[None], probe=1, dropout=0).isnan().all()


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("kind", [bool, np.int32])
def test_sum_rows(device, width, kind):
    rng = np.random.default_rng(width)
    dense = (rng.integers(1, 4, (70, 1500)) * (rng.random((70, 1500)) < 0.003)).astype(kind)
    dense[4], dense[33] = 0, 1
    matrix, x = ops.SparseRows(sparse.csr_array(dense)).to(device), torch.randn(1500, width)
    with ops.use_kernels(True) as fallbacks:
        for rows in (None, [69, 4, 33, 0, 0]):
            found = ops.sum_rows(matrix, x, rows and torch.tensor(rows)).cpu()
            np.testing.assert_allclose(found, (dense @ x.cpu().numpy())[rows or slice(None)], atol=1e-4)
    assert not fallbacks


@pytest.mark.parametrize(("n_layers", "fused"), [(1, False), (3, False), (2, True)])
def test_rhgn_on_lists_of_fixed_length_equals_the_cpus(device, n_layers, fused, monkeypatch):
    def logits_and_gradients(model, users):
        logits = model(torch.tensor(users))
        gradients = torch.autograd.grad(logits.sin().sum(), list(model.parameters()), materialize_grads=True)
        return [x.cpu() for x in (logits, *gradients)]

    batches = [49, 3, 17, 3], [8, 8, 8, 8]
    with torch.device("cpu"), monkeypatch.context() as patch:
        patch.setattr(dispatch, "is_on_gpu", lambda _: False)
        model = build(random_graph(2, 2), n_layers=n_layers, n_heads=1)
        expected = [logits_and_gradients(model, users) for users in batches[: 2 - fused]]
    with ops.use_kernels(fused):
        found = [logits_and_gradients(model.to(device), users) for users in batches[: 2 - fused]]
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
    assert len({tuple(map(len, model.sampler(torch.tensor(users), n_layers)[0])) for users in batches}) == 1


@pytest.mark.parametrize(
    ("form", "reason"),
    [(lambda table, fields: table[fields].sum(1), "AssertionError"), (None, "ModuleNotFoundError")],
)
def test_a_form_that_fails_its_check_is_not_used(form, reason, monkeypatch):
    if form:
        monkeypatch.setattr("gnnfair.models.ops.gpu.fields.bi_interaction", form)
    else:
        monkeypatch.setitem(sys.modules, "gnnfair.models.ops.gpu.fields", None)
    monkeypatch.setattr(gpu, "_forms", {})
    with ops.use_kernels(True) as fallbacks:
        assert ops.bi_interaction(torch.tensor([[2.0], [3.0]]), torch.tensor([[0, 1]])).item() == 6
    assert fallbacks["bi_interaction"].startswith(reason)


def test_every_kernel_compiles_for_ampere_and_hopper(tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    done = subprocess.run(
        [sys.executable, "-m", "tests.compile_for_gpus"],
        env=environment | {"TRITON_CACHE_DIR": str(tmp_path)},
        cwd=Path(__file__).parent.parent,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    kernels = "attend interact interact_backward join refine refine_backward refine_totals_backward "
    kernels += "score_gradients spread sum_rows"
    assert set(done.stdout.split()) == {f"_{name}:sm_{arch}" for name in kernels.split() for arch in (80, 90)}
