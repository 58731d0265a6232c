"""Each fused operation against its plain form, on seeded random shapes."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy import sparse, stats

from gnnfair.models import ops
from gnnfair.models.ops.simd import LANES

SEEDS = range(6)
WIDTHS = [1, 7, 32, 33, 64, 200]


@pytest.fixture(autouse=True, scope="module")
def several_threads():
    """`make test` gives each process one, and the kernels split their work by their number."""
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(threads)


def outputs_and_gradients(function, inputs, fused):
    inputs = [tensor.clone().requires_grad_() for tensor in inputs]
    with ops.use_kernels(fused):
        torch.manual_seed(0)
        out = function(*inputs)
    weights = torch.randn(out.shape, generator=torch.Generator().manual_seed(1))
    return [out, *torch.autograd.grad((out * weights).sum(), inputs)]


def assert_paths_agree(function, *inputs):
    fused, plain = (outputs_and_gradients(function, inputs, fused) for fused in (True, False))
    for ours, expected in zip(fused, plain, strict=True):
        scale = max(1.0, expected.abs().max().item()) if expected.numel() else 1.0
        torch.testing.assert_close(ours, expected, atol=1e-5 * scale, rtol=0)


@pytest.fixture(params=SEEDS)
def case(request):
    torch.manual_seed(request.param)
    return WIDTHS[request.param], int(torch.randint(1, 150, ())), int(torch.randint(1, 12, ()))


def use_fused_mask(monkeypatch, rows, width, rate):
    """Make the plain path drop what the fused one does: all kernels number their draws alike."""
    torch.manual_seed(0)
    mask = ops.dropout(torch.ones(rows, width), rate)
    monkeypatch.setattr(F, "dropout", lambda x, _: x * mask.reshape(x.shape))


def field_masks(n_users, n_fields, width, rate):
    """Read `refine_fields`' mask off its output: with a huge probe, only one field at a time counts."""
    masks = []
    for fields in torch.eye(n_fields, dtype=torch.int32):
        torch.manual_seed(0)
        table = torch.tensor([[-1.0], [1.0]]).repeat(1, width)
        masks.append(ops.refine_fields(table, fields.repeat(n_users, 1), probe=1e9, dropout=rate) * n_fields)
    return torch.stack(masks, dim=1)


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_the_masks_of_a_users_fields_are_independent_draws(rate):
    dropped = (field_masks(4000, 10, 64, rate) == 0).transpose(0, 1).flatten(1).numpy()
    assert abs(np.corrcoef(dropped) - np.eye(10)).max() < 5 / dropped.shape[1] ** 0.5
    shares = np.bincount(dropped.sum(0), minlength=11) / dropped.shape[1]
    np.testing.assert_allclose(shares, stats.binom.pmf(range(11), 10, rate), atol=0.004)


@pytest.mark.parametrize("rate", [0.0, 0.3])
def test_refine_fields(case, rate, monkeypatch):
    width, n_users, n_fields = case
    table, fields = torch.randn(9, width), torch.randint(9, (n_users, n_fields), dtype=torch.int32)
    mask = field_masks(n_users, n_fields, width, rate)
    monkeypatch.setattr(F, "dropout", lambda x, _: x * mask)
    assert_paths_agree(lambda t: ops.refine_fields(t, fields, probe=2.5, dropout=rate), table)


def test_bi_interaction(case):
    width, n_users, n_fields = case
    fields = torch.randint(9, (n_users, n_fields), dtype=torch.int32)
    assert_paths_agree(lambda t: ops.bi_interaction(t, fields), torch.randn(9, width))
    for n_classes in (2, 3, 9):
        inputs = torch.randn(9, width), torch.randn(n_classes, width)
        assert_paths_agree(lambda t, w: ops.bi_interaction(t, fields, weight=w), *inputs)


@pytest.mark.parametrize("relu", [True, False])
def test_dropout(case, relu, monkeypatch):
    width, rows, _ = case
    x = torch.randn(rows, width)
    use_fused_mask(monkeypatch, rows, width, 0.4)
    assert_paths_agree(lambda x: ops.dropout(x, 0.4, relu=relu), x)


@pytest.mark.parametrize("rate", [0.01, 0.1, 0.5, 0.9])
def test_dropout_masks_are_independent_draws(rate):
    torch.manual_seed(0)
    first, second = (ops.dropout(torch.ones(20_000, 64), rate) for _ in range(2))
    assert first.max().item() == pytest.approx(1 / (1 - rate))
    mask, limit = (first == 0).double(), 5 / first.numel() ** 0.5
    assert abs(mask.mean() - rate) < limit / 2
    for other in (
        (second == 0).double(),
        mask.roll(1, 0),
        mask.roll(1, 1),
        mask.roll(32, 1),
        mask.roll(10, 0),
    ):
        assert abs(np.corrcoef(mask.flatten(), other.flatten())[0, 1]) < 1.5 * limit


def test_gelu():
    x = torch.cat([torch.linspace(-12, 12, 4000), torch.tensor([0.0, -1e4, 1e-20, 30.0])]).view(-1, 4)
    for ours, expected in zip(
        outputs_and_gradients(ops.gelu, [x], True), outputs_and_gradients(F.gelu, [x], False), strict=True
    ):
        torch.testing.assert_close(ours, expected, atol=2e-6, rtol=1e-6)


@pytest.mark.parametrize("n_rows", [0, 1, 5, 131])
@pytest.mark.parametrize("gelu", [False, True])
def test_project_rows(case, n_rows, gelu):
    width, n_inputs, _ = case
    table, rows = torch.randn(40, n_inputs), torch.randint(40, (n_rows,))
    assert_paths_agree(
        lambda w, b: ops.project_rows(table, rows, w, b, gelu=gelu),
        torch.randn(width, n_inputs),
        torch.randn(width),
    )


def layer_of(weight, bias):
    layer = torch.nn.Linear(*weight.shape[::-1], device="meta")
    layer._parameters.update(weight=weight, bias=bias)
    return layer


@pytest.mark.parametrize("rate", [0.0, 0.3])
def test_read_out(case, rate, monkeypatch):
    width, rows, n_classes = case
    x, last = torch.randn(rows, width), (torch.randn(n_classes, width), torch.randn(n_classes))
    assert_paths_agree(lambda x, *last: ops.read_out(x, layer_of(*last), rate=rate), x, *last)

    def both(x, *weights):
        return ops.read_out(x, layer_of(*weights[2:]), hidden=layer_of(*weights[:2]), rate=rate)

    inputs = torch.randn(rows, 21), torch.randn(width, 21), torch.randn(width), *last
    use_fused_mask(monkeypatch, rows, width, rate)
    assert_paths_agree(both, *inputs)
    in_training = outputs_and_gradients(both, inputs, True)[0]
    torch.manual_seed(0)
    torch.testing.assert_close(both(*inputs), in_training)


@pytest.mark.parametrize("heads", [1, 4, 9])
def test_attend(case, heads):
    width, n_nodes, _ = case
    degrees = torch.randint(4, (n_nodes,))
    degrees[0] = 300
    starts = F.pad(degrees.cumsum(0), (1, 0))
    edges = torch.randint(50, (int(starts[-1]),), dtype=torch.int32)
    queries = torch.randn(heads, n_nodes, width) / width**0.5
    assert_paths_agree(lambda q, s: ops.attend(q, s, starts, edges), queries, torch.randn(50, width))
    keys, values = torch.randn(50, width), torch.randn(50, 40)
    assert_paths_agree(lambda k, v: ops.attend(queries, k, starts, edges, v), keys, values)


@pytest.mark.parametrize("rate", [0.0, 0.3])
@pytest.mark.parametrize(("rows", "width"), [(1, 32), (45, 96), (0, 32)])
def test_gated_norm(rows, width, rate, monkeypatch):
    def gated_norm(own, update, bias, share, gain, shift):
        norm = torch.nn.LayerNorm(width, elementwise_affine=False)
        norm._parameters.update(weight=gain, bias=shift)
        return ops.gated_norm(own, update, bias, gate=share, rate=rate, norm=norm)

    use_fused_mask(monkeypatch, rows, width, rate)
    (own, update), (bias, gain, shift) = torch.randn(2, rows, width) + 3, torch.randn(3, width)
    assert_paths_agree(gated_norm, own, update, bias, torch.tensor(0.7), gain, shift)


@pytest.mark.parametrize("count", [0, 3, 9])
def test_with_first_rows(count):
    def both(x):
        whole, first = ops.with_first_rows(x, count)
        return torch.cat([whole.sin(), first])

    assert_paths_agree(both, torch.randn(9, 4))


@pytest.mark.parametrize("seed", SEEDS)
def test_taking_rows_and_numbering_what_they_reach(either_path, seed):
    rng = np.random.default_rng(seed)
    dense, known = rng.random((40, 40)) < 0.1, rng.permutation(40)[: 3 * seed]
    starts, reached = ops.SparseRows(sparse.csr_array(dense)).take(torch.from_numpy(known))
    assert starts.diff().tolist() == dense[known].sum(1).tolist()
    assert reached.tolist() == dense[known].nonzero()[1].tolist()
    rows, places = ops.extend(torch.from_numpy(known), reached, 40)
    assert rows.tolist() == [*known, *np.setdiff1d(reached, known)]
    assert rows[places].tolist() == reached.tolist()


def test_attend_survives_huge_scores_and_no_edges(either_path):
    sources, edges = torch.tensor([[1e3], [-1e3]]), torch.tensor([0, 1], dtype=torch.int32)
    out = ops.attend(torch.tensor([[[1e3], [1.0]]]), sources, torch.tensor([0, 2, 2]), edges)
    assert out.flatten().tolist() == pytest.approx([1e3, 0])
    assert not ops.attend(torch.ones(2, 3, 4), torch.ones(0, 4), torch.zeros(4).long(), edges[:0]).any()


@pytest.mark.parametrize("width", [1, 3, 16])
@pytest.mark.parametrize("kind", [bool, np.int32])
def test_sum_rows(either_path, width, kind):
    rng = np.random.default_rng(width)
    dense = (rng.integers(-3, 4, (30, 70)) * (rng.random((30, 70)) < 0.4)).astype(kind)
    dense[4] = 0
    matrix, x = ops.SparseRows(sparse.csr_array(dense)), rng.normal(size=(70, width)).astype(np.float32)
    np.testing.assert_allclose(ops.sum_rows(matrix, torch.from_numpy(x)), dense @ x, atol=1e-5)
    rows = torch.tensor([29, 4, 0, 0])
    np.testing.assert_allclose(ops.sum_rows(matrix, torch.from_numpy(x), rows), (dense @ x)[rows], atol=1e-5)


@pytest.mark.parametrize(("n_columns", "density"), [(300, 0.5), (30_000, 0.02), (140_000, 0.004)])
def test_sum_rows_cuts_long_rows_into_panels(n_columns, density):
    rng = np.random.default_rng(0)
    dense, x = rng.random((23, n_columns)) < density, rng.normal(size=(n_columns, 1)).astype(np.float32)
    dense[4], dense[5, -1] = False, True
    unsorted = sparse.csr_array(dense)
    rng.shuffle(unsorted.indices[: unsorted.indptr[1]])
    matrix, rows = ops.SparseRows(unsorted), torch.tensor([22, 4, 0, 0])
    np.testing.assert_allclose(ops.sum_rows(matrix, torch.from_numpy(x)), dense @ x, atol=1e-4)
    np.testing.assert_allclose(ops.sum_rows(matrix, torch.from_numpy(x), rows), (dense @ x)[rows], atol=1e-4)
    assert "panels" in vars(matrix)


def test_kernels_let_nan_through():
    table, fields = torch.full((2, 32), torch.nan), torch.zeros(3, 2, dtype=torch.int32)
    assert ops.refine_fields(table, fields, probe=1, dropout=0).isnan().all()
    assert ops.gelu(table).isnan().all()
    assert ops.attend(table[None], torch.ones(1, 32), torch.arange(3), fields[0]).isnan().all()


@pytest.mark.parametrize(
    "call",
    [
        lambda x, stray: ops.bi_interaction(x, stray[None]),
        lambda x, stray: ops.refine_fields(x, stray[None], probe=1, dropout=0),
        lambda x, stray: ops.project_rows(x.repeat(1, 4), stray, x.repeat(1, 4), x[:, 0]),
        lambda x, stray: ops.project_rows(x, stray * 0, x[:, :2], x[:, 0]),
        lambda x, stray: ops.project_rows(x, stray * 0, x.double(), x[:, 0]),
        lambda x, stray: ops.read_out(x, torch.nn.Linear(2, 4)),
        lambda x, stray: ops.attend(x[None, :1], x, torch.tensor([0, 1]), stray),
        lambda x, stray: ops.extend(stray[:0], stray, 4),
        lambda x, stray: ops.SparseRows(sparse.eye_array(4, format="csr")).take(stray),
        lambda x, stray: ops.sum_rows(ops.SparseRows(sparse.eye_array(4, format="csr")), x, stray),
        lambda x, stray: ops.sum_rows(ops.SparseRows(sparse.eye_array(9, format="csr")), x),
    ],
)
def test_wrong_shapes_and_indices_raise_and_never_reach_a_kernel(call):
    with pytest.raises((IndexError, RuntimeError, ValueError)):
        call(torch.ones(4, 3), torch.tensor([10**8]))


def test_the_kernels_agree_at_the_other_vector_width(tmp_path):
    """LLVM splits or joins vectors to suit this processor, so it can run the other's blocking."""
    features = "" if LANES == 32 else "+avx512f"
    code = (
        "import sys, pytest; from unittest import mock\n"
        "from numba.core.registry import cpu_target; cpu_target.target_context  # for the real processor\n"
        f"with mock.patch('numba.core.codegen.get_host_cpu_features', lambda: {features!r}):\n"
        "    from gnnfair.models.ops.simd import LANES\n"
        f"assert LANES != {LANES}\n"
        f"sys.exit(pytest.main(['-q', '-k', 'not (other_vector_width or masks or sum_rows)', {__file__!r}]))"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
