"""The timed jobs. Each runs in a process of its own: `python -m benchmarks.jobs NAME ARGUMENTS...`."""

import json
import resource
import sys
import time
from dataclasses import replace
from importlib import import_module
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

import gnnfair
from gnnfair.cli import main
from gnnfair.data_process.synthetic import SHAPES, Shape, click_graph
from gnnfair.graph.fields import user_fields
from gnnfair.graph.neighbours import user_neighbours
from gnnfair.training.options import TaskOptions
from gnnfair.training.task import define_task

SEED = 7
CATGCN = {"alibaba": {"learning_rate": 0.1, "diag_probe": 1}, "jd": {"learning_rate": 0.01, "diag_probe": 39}}
CATGCN_SHARED = {"dropout": 0.1, "nfm_units": "none", "balance_ratio": 0.7}
RHGN_WIDTH = {"alibaba": 32, "jd": 64, "tiny": 32}
# For trying a script out.
TINY = Shape(users=700, items=200, clicks=2400, categories=20, pairs=40_000)
CATGCN["tiny"] = CATGCN["jd"]


def graph_of(shape):
    return click_graph(TINY if shape == "tiny" else SHAPES[f"synthetic-{shape}"])


def tensors_of(graph, device):
    """Return the labels, and the training and validation users of gnnfair's own split."""
    import torch

    torch.manual_seed(SEED)
    task = define_task(graph, TaskOptions(), SEED)
    return (
        torch.from_numpy(rows).to(device) for rows in (task.labels, task.splits["train"], task.splits["val"])
    )


def timed(epochs):
    seconds, started = [], time.perf_counter()
    for _ in epochs:
        seconds.append(time.perf_counter() - started)
        started = time.perf_counter()
    return {"seconds": seconds}


def history_of(data, device="cpu", **options):
    ends, started = [], time.perf_counter()
    run = gnnfair.train(
        data, seed=SEED, device=device, on_epoch=lambda _: ends.append(time.perf_counter()), **options
    )
    return {
        "seconds": run.history.seconds.tolist(),
        "fallbacks": run.metadata.fallbacks,
        "accuracy": run.history.val_accuracy.tolist(),
        "elapsed": [end - started for end in ends],
    }


def write_files(shape, folder):
    """Write the original CatGCN's prepared files, with the edges in no order."""
    graph, folder = graph_of(shape), Path(folder)
    sources, targets = user_neighbours(graph).matrix().nonzero()
    order = np.random.default_rng(0).permutation(len(sources))
    pd.DataFrame({"uid1": sources[order], "uid2": targets[order]}).to_csv(
        folder / "user_edge.csv", index=False
    )
    np.save(folder / "user_field.npy", user_fields(graph).astype(np.int64))
    graph.users.to_csv(folder / "user_labels.csv", index_label="uid")
    graph.users[["gender"]].to_csv(folder / "user_gender.csv", index_label="uid")
    return {"rows": len(sources)}


def write_tables(size, folder):
    """Write users, items and clicks of about `size` times the Alibaba shape, the clicks in no order."""
    counts = {"users": 170_000, "items": 65_000, "clicks": 430_000, "pairs": 30_000_000}
    shape = replace(
        SHAPES["synthetic-alibaba"], **{name: round(float(size) * n) for name, n in counts.items()}
    )
    graph, folder, rng = click_graph(shape), Path(folder), np.random.default_rng(0)
    folder.mkdir(parents=True)
    # More columns for the scan to search.
    others = {name: rng.integers(n, size=graph.n_users) for name, n in (("city", 4), ("buys", 3), ("age", 7))}
    graph.users.assign(**others).to_csv(folder / "users.csv", index_label="user")
    pd.DataFrame(graph.items.attributes).to_csv(folder / "items.csv", index_label="item")
    clicks = rng.permutation(graph.items.relations["click"])
    pd.DataFrame(clicks, columns=["user", "item"]).to_csv(folder / "clicks.csv", index=False)
    pairs = user_neighbours(graph).degrees().sum() - graph.n_users
    return {"summary": f"{graph.counts()}, {pairs:,} ordered pairs"}


def command(*arguments):
    main(list(arguments))
    return {}


def cpu_epochs(data, model, n_epochs, out):
    ends = [0]
    options = {"model": model, "epochs": int(n_epochs), "seed": SEED, "device": "cpu"}
    gnnfair.train(data, out=out, on_epoch=lambda _: ends.append(time.process_time()), **options)
    return {"seconds": np.diff(ends).tolist()}


def catgcn(shape, data, device="cpu"):
    return history_of(data, device, epochs=30, patience=0, **CATGCN[shape], **CATGCN_SHARED)


def catgcn_baseline(shape, form, device="cpu"):
    import torch

    from benchmarks.baselines import catgcn as plain

    graph = graph_of(shape)
    labels, train, val = tensors_of(graph, device)
    edges = torch.from_numpy(np.array(user_neighbours(graph).matrix().nonzero(), np.int64)).to(device)
    propagation = (
        plain.CSRPropagation(edges, graph.n_users) if form == "csr" else plain.EdgeListPropagation(edges)
    )
    model = plain.CatGCN(
        torch.from_numpy(user_fields(graph)).long().to(device), propagation, probe=CATGCN[shape]["diag_probe"]
    ).to(device)
    return timed(
        islice(plain.epochs(model, labels, train, val, learning_rate=CATGCN[shape]["learning_rate"]), 6)
    )


def rhgn(shape):
    import torch  # noqa: F401 (imports are outside the baseline's time too)

    return history_of(graph_of(shape), model="rhgn", n_hid=RHGN_WIDTH[shape])


def rhgn_epochs(shape, n_epochs, device="cpu"):
    """The original's schedule, with validation."""
    options = {"n_hid": RHGN_WIDTH[shape], "batch_size": 512, "epochs": int(n_epochs)}
    return history_of(graph_of(shape), device, model="rhgn", **options)


def rhgn_baseline(shape, n_epochs, library="dgl", device="cpu"):
    """Run the first `n_epochs` of the original's 50. `seconds` is without validation."""
    import torch

    from benchmarks.baselines import rhgn_model as plain

    sampling = import_module(f"benchmarks.baselines.{'rhgn' if library == 'dgl' else 'rhgn_pyg'}")
    graph = graph_of(shape)
    labels, train, val = tensors_of(graph, device)
    counts = {"user": graph.n_users, "item": graph.items.count}
    attributes = torch.from_numpy(np.column_stack(list(graph.items.attributes.values()))).to(device)
    model = plain.RHGN(
        sampling.Neighbourhoods(graph.items.relations, *counts.values(), device),
        {
            kind: torch.nn.init.xavier_uniform_(torch.empty(count, 200)).to(device)
            for kind, count in counts.items()
        },
        attributes,
        [torch.randn(int(codes.max()) + 1, 200).to(device) / 200**0.5 for codes in attributes.T],
        width=RHGN_WIDTH[shape],
    ).to(device)
    result, started = {"seconds": [], "whole": [], "accuracy": []}, time.perf_counter()
    for _ in islice(plain.epochs(model, labels, train), int(n_epochs)):
        model.head.bias.sum().item()  # waits for a GPU to finish
        result["seconds"].append(time.perf_counter() - started)
        result["accuracy"].append(plain.accuracy(model, labels, val))
        result["whole"].append(time.perf_counter() - started)
        started = time.perf_counter()
    return result


if __name__ == "__main__":
    measured = globals()[sys.argv[1]](*sys.argv[2:])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(json.dumps(measured | {"peak_gb": peak, "cpu_seconds": time.process_time()}))
