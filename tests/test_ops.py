"""Each fused operation against its plain form, on seeded random shapes."""

from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy import sparse

from gnnfair.models import ops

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


@pytest.mark.parametrize("rate", [0.0, 0.3])
def test_refine_fields(case, rate, monkeypatch):
    width, n_users, n_fields = case
    table, fields = torch.randn(9, width), torch.randint(9, (n_users, n_fields), dtype=torch.int32)
    use_fused_mask(monkeypatch, n_users * n_fields, width, rate)
    assert_paths_agree(lambda t: ops.refine_fields(t, fields, probe=2.5, dropout=rate), table)


def test_bi_interaction(case):
    width, n_users, n_fields = case
    fields = torch.randint(9, (n_users, n_fields), dtype=torch.int32)
    assert_paths_agree(lambda t: ops.bi_interaction(t, fields), torch.randn(9, width))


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
def test_linear(case, n_rows, gelu):
    width, n_inputs, _ = case
    table, rows = torch.randn(40, n_inputs), torch.randint(40, (n_rows,))
    assert_paths_agree(
        lambda w, b: ops.linear(table, w, b, rows, gelu=gelu),
        torch.randn(width, n_inputs),
        torch.randn(width),
    )


@pytest.mark.parametrize("gelu", [False, True])
def test_linear_passes_a_gradient_to_its_input(case, gelu):
    width, rows, n_inputs = case
    assert_paths_agree(
        partial(ops.linear, gelu=gelu),
        torch.randn(rows, 7 * n_inputs),
        torch.randn(width, 7 * n_inputs),
        torch.randn(width),
    )


@pytest.mark.parametrize(("relu", "rate"), [(True, 0.3), (True, 0.0), (False, 0.0)])
def test_read_out(case, relu, rate, monkeypatch):
    width, rows, n_classes = case
    inputs = torch.randn(rows, width), torch.randn(n_classes, width), torch.randn(n_classes)
    use_fused_mask(monkeypatch, rows, width, rate)
    assert_paths_agree(lambda *tensors: ops.read_out(*tensors, relu=relu, rate=rate), *inputs)


@pytest.mark.parametrize("heads", [1, 4, 9])
def test_attend(case, heads):
    width, n_nodes, _ = case
    degrees = torch.randint(4, (n_nodes,))
    degrees[0] = 300
    starts = F.pad(degrees.cumsum(0), (1, 0))
    edges = torch.randint(50, (int(starts[-1]),), dtype=torch.int32)
    queries = torch.randn(n_nodes, heads, width) / width**0.5
    assert_paths_agree(lambda q, s: ops.attend(q, s, starts, edges), queries, torch.randn(50, width))
    keys, values = torch.randn(50, width), torch.randn(50, 40)
    assert_paths_agree(lambda k, v: ops.attend(queries, k, starts, edges, v), keys, values)


@pytest.mark.parametrize(("width", "heads"), [(32, 4), (64, 8), (96, 3), (32, 1)])
@pytest.mark.parametrize("n_nodes", [0, 1, 77])
def test_receive(width, heads, n_nodes):
    torch.manual_seed(n_nodes)
    starts, d = F.pad(torch.randint(5, (n_nodes,)).cumsum(0), (1, 0)), width // heads
    edges = torch.randint(50, (int(starts[-1]),), dtype=torch.int32)
    square, by_head = (width, width), (heads, d, d)
    shapes = square, (width,), square, by_head, square, (width,), by_head, square
    inputs = torch.randn(n_nodes, width), torch.randn(50, width), *(torch.randn(s) / 6 for s in shapes)

    def receive(own, sources, *maps):
        return ops.receive(own, sources, starts, edges, ops.Maps(*maps))

    assert "Receive" in outputs_and_gradients(receive, inputs, True)[0].grad_fn.name()
    assert_paths_agree(receive, *inputs)


@pytest.mark.parametrize("rate", [0.0, 0.3])
@pytest.mark.parametrize(("rows", "width"), [(1, 32), (45, 96), (0, 32)])
def test_gated_norm(rows, width, rate, monkeypatch):
    def gated_norm(own, update, bias, share, gain, shift):
        norm = torch.nn.LayerNorm(width, elementwise_affine=False)
        norm._parameters.update(weight=gain, bias=shift)
        return ops.gated_norm(own, update, bias, share=share, rate=rate, norm=norm)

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
    out = ops.attend(torch.tensor([[[1e3]], [[1.0]]]), sources, torch.tensor([0, 2, 2]), edges)
    assert out.flatten().tolist() == pytest.approx([1e3, 0])
    assert not ops.attend(torch.ones(3, 2, 4), torch.ones(0, 4), torch.zeros(4).long(), edges[:0]).any()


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


def test_kernels_let_nan_through():
    table, fields = torch.full((2, 32), torch.nan), torch.zeros(3, 2, dtype=torch.int32)
    assert ops.refine_fields(table, fields, probe=1, dropout=0).isnan().all()
    assert ops.gelu(table).isnan().all()
    assert ops.attend(table[:, None], torch.ones(1, 32), torch.arange(3), fields[0]).isnan().all()


@pytest.mark.parametrize(
    "call",
    [
        lambda x, stray: ops.bi_interaction(x, stray[None]),
        lambda x, stray: ops.refine_fields(x, stray[None], probe=1, dropout=0),
        lambda x, stray: ops.linear(x, x, x[:, 0], stray),
        lambda x, stray: ops.linear(x, x[:, :2], x[:, 0]),
        lambda x, stray: ops.linear(x, x.double(), x[:, 0]),
        lambda x, stray: ops.read_out(x, x[:, :2], x[:, 0]),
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
