"""Time each hand-written CPU kernel beside the libraries' forms of its operation, on the JD shape.

    python -m benchmarks.kernels

An operation with a gradient is timed forward and backward. A kernel that a library matches within 10%
should go.
"""

import os
import subprocess
import sys
from functools import partial
from statistics import median
from timeit import repeat

from benchmarks import processor


def milliseconds(work):
    return 1e3 * median(repeat(work, number=1, repeat=16)[1:])


def operations():
    """Yield a name, the operation, and any forms from other libraries than torch's plain one."""
    import numpy as np
    import torch

    from benchmarks import jobs
    from gnnfair.models import ops
    from gnnfair.models.rhgn.sampler import ITEM, USER, Sampler

    def floats(*shape):
        return torch.randn(shape, requires_grad=True)

    def both_ways(function, *inputs, weights=(), **keywords):
        grad = torch.randn_like(function(*inputs, **keywords))
        leaves = [*(x for x in inputs if getattr(x, "requires_grad", False)), *weights]
        return lambda: torch.autograd.grad(function(*inputs, **keywords), leaves, grad)

    graph = jobs.graph_of("jd")
    n_users, fields = graph.n_users, torch.tensor(jobs.user_fields(graph))
    table = floats(int(fields.max()) + 1, 64)
    yield "refine_fields", both_ways(ops.refine_fields, table, fields, probe=39, dropout=0.1)
    yield "bi_interaction", both_ways(ops.bi_interaction, table, fields)
    x, hidden, last = floats(n_users, 64), torch.nn.Linear(64, 64), torch.nn.Linear(64, 2)
    weights = [*last.parameters(), *hidden.parameters()]
    yield (
        "read_out, with a hidden layer",
        both_ways(ops.read_out, x, last, hidden=hidden, rate=0.1, weights=weights),
    )
    yield "read_out, without", both_ways(ops.read_out, x, last, weights=weights[:2])
    yield "dropout", both_ways(ops.dropout, x, 0.1, relu=True)
    pairs, logits = jobs.user_neighbours(graph).matrix(), torch.randn(n_users, 1)
    in_scipy = pairs.astype(np.float32)
    in_mkl = torch.sparse_csr_tensor(in_scipy.indptr, in_scipy.indices, in_scipy.data, pairs.shape)
    others = partial(in_scipy.dot, logits.numpy()), partial(in_mkl.mv, logits[:, 0])
    yield "sum_rows, of long rows", partial(ops.sum_rows, ops.SparseRows(pairs), logits), *others
    links = ops.SparseRows(pairs[:8000][:, :8000])
    inputs = floats(8000, 32), floats(8000), floats(8000)
    yield "attend_to_neighbours", both_ways(ops.attend_to_neighbours, links, *inputs)

    sampler, users = Sampler(graph), torch.randperm(n_users)[:512]
    nodes, (block, _), _ = sampler(users, 2)
    (edges,), n_items, draws = block[ITEM], len(nodes[ITEM]), torch.randn(n_users, 200)
    yield "extend", partial(ops.extend, users, sampler.relations[0].take(nodes[ITEM])[1], n_users)
    yield (
        "project_rows",
        both_ways(ops.project_rows, draws, nodes[USER], floats(64, 200), floats(64), gelu=True),
    )
    yield "gelu", both_ways(ops.gelu, floats(n_items, 64))
    sources = floats(len(nodes[USER]), 64)
    yield "attend", both_ways(ops.attend, floats(4, n_items, 64), sources, edges.starts, edges.sources)
    norm, states = torch.nn.LayerNorm(64), (floats(n_items, 64), floats(n_items, 64), floats(64))
    yield (
        "gated_norm",
        both_ways(
            ops.gated_norm, *states, gate=floats(), rate=0.2, norm=norm, weights=list(norm.parameters())
        ),
    )


def measure():
    from gnnfair.models.ops import use_kernels
    from gnnfair.training.hardware import running_on
    from gnnfair.training.options import Hardware

    with running_on(Hardware(device="cpu")):
        for name, work, *others in operations():
            ours = milliseconds(work)
            with use_kernels(False):
                theirs = min(map(milliseconds, (work, *others)))
            print(f"| {name} | {ours:.2f} ms | {theirs:.2f} ms | {theirs / ours:.1f}x |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:] == ["measure"]:
        measure()
    else:
        for name, environment in processor.instruction_sets():
            print(f"\n{processor.name()}, {name}\n")
            print("| Operation | Kernel | Best library | Ratio |\n|---|---|---|---|", flush=True)
            command = [sys.executable, "-W", "ignore", "-m", "benchmarks.kernels", "measure"]
            subprocess.run(command, env=os.environ | environment, check=True)
