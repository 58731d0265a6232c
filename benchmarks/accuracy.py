"""Measure the models on real graphs, and print the tables of docs/results.md.

    python -m benchmarks.accuracy FOLDER [--movielens FOLDER] [--parts models ablations speed]

FOLDER holds the graphs under the names in GRAPHS. Those that it lacks are left out.
"""

import argparse
import time
import warnings
from dataclasses import replace
from itertools import islice
from pathlib import Path
from statistics import mean, median

import torch
from joblib import Parallel, delayed
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

import gnnfair
from benchmarks import jobs, processor
from benchmarks.baselines import backbones, catgcn, regression
from gnnfair.config import Config
from gnnfair.training.encoding import Encoding
from gnnfair.training.task import define_task

SEEDS = range(5)
POKEC = {"label": "bin_work_field", "sens_attr": "bin_age"}
# Salary 0 is the 90 players without a label.
NBA = {"label": "salary", "unlabelled": 0, "sens_attr": "bin_age"}
GRAPHS = {
    "Cornell5": ("facebook100/Cornell5.mat", {}),
    "Amherst41": ("facebook100/Amherst41.mat", {}),
    "Johns Hopkins55": ("facebook100/Johns_Hopkins55.mat", {}),
    "German": ("german", {}),
    "Bail": ("bail", {}),
    "Credit": ("credit", {}),
    "Income": ("income", {}),
    "NBA": ("nba", {}),
    "Pokec, CatGCN's files": ("pokec_catgcn", POKEC),
    "Pokec, RHGN's files": ("pokec_rhgn", POKEC),
    "NBA, CatGCN's files": ("nba_catgcn", NBA),
    "NBA, RHGN's files": ("nba_rhgn", NBA),
}
MODELS = ["linkx", "linear", "catgcn", "rhgn", "gcn", "gin", "gat"]
PUBLISHED = {"own_row": False}
ABLATIONS = {
    "CatGCN as published": ("catgcn", PUBLISHED, {}),
    "without propagation": ("catgcn", {"graph_layer": "none"}, {}),
    "without propagation, 100 fields": ("catgcn", {"graph_layer": "none"}, {"n_fields": 100}),
    "without propagation, items for categories": ("catgcn", {"graph_layer": "none"}, {"category": "item"}),
    "without propagation, 100 items": (
        "catgcn",
        {"graph_layer": "none"},
        {"category": "item", "n_fields": 100},
    ),
    "two hops": ("catgcn", PUBLISHED | {"gnn_hops": 2}, {}),
    "patience 100": ("catgcn", PUBLISHED | {"patience": 100}, {}),
    "CatGCN with the own row": ("catgcn", {}, {}),
    "RHGN as published": ("rhgn", PUBLISHED, {}),
    "the epoch of lowest loss": ("rhgn", PUBLISHED | {"select": "val_loss"}, {}),
    "20 neighbours": ("rhgn", PUBLISHED | {"max_neighbours": 20}, {}),
    "one layer": ("rhgn", PUBLISHED | {"n_layers": 1}, {}),
    "RHGN with the own row": ("rhgn", {}, {}),
}


def encoded(graph, options, seed):
    task = define_task(graph, Config.of("linear", options).task, seed)
    return Encoding.fit(graph, task.features, task.splits["train"]).apply(graph), task


def auc(graph, options, model, seed, split="test"):
    warnings.simplefilter("ignore")
    if model != "scikit-learn":
        return gnnfair.train(graph, model=model, seed=seed, device="cpu", **options).metrics[split]["auc"]
    graph, task = encoded(graph, options, seed)
    x, rows = regression.design(graph), task.splits[split]
    return roc_auc_score(
        task.labels[rows], regression.search(x, task.labels, task.splits).decision_function(x[rows])
    )


def mean_auc(parallel, *job, **keywords):
    return f"{mean(parallel(delayed(auc)(*job, seed, **keywords) for seed in SEEDS)):.3f}"


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def models(graphs, parallel):
    header("Test AUC", "scikit-learn", *(f"`{name}`" for name in MODELS))
    for name, (graph, options) in graphs.items():
        row(name, *(mean_auc(parallel, graph, options, model) for model in ["scikit-learn", *MODELS]))


def ablations(graphs, parallel):
    chosen = {name: graphs[name][0] for name in ("MovieLens-100K", "Amherst41") if name in graphs}
    header("Validation AUC", *chosen)
    for name, (model, options, of_items) in ABLATIONS.items():
        cells = []
        for graph in chosen.values():
            if of_items and graph.items is None:
                cells.append("")
                continue
            changed = replace(graph, items=replace(graph.items, **of_items)) if of_items else graph
            cells.append(mean_auc(parallel, changed, options, model, split="val"))
        row(name, *cells)


def seconds(work):
    times = []
    for _ in range(4):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return median(times[1:])


def speed(graphs, _):
    def compare(what, ours, theirs):
        row(what, f"{ours:.3g} s", f"{theirs:.3g} s", f"{theirs / ours:.1f}x")

    header(processor.name(), "gnnfair", "Peer", "Ratio")
    college = graphs["Cornell5"][0]
    prepared, task = encoded(college, {}, 0)
    x = regression.design(prepared)
    searches = []
    for threads in (1, None):  # it is often faster on one
        with threadpool_limits(threads):
            searches.append(seconds(lambda: regression.search(x, task.labels, task.splits)))
    theirs = min(searches)
    for model in ("linear", "linkx"):
        ours = seconds(lambda model=model: gnnfair.train(college, model=model, seed=0, device="cpu"))
        compare(f"A whole `{model}` run on Cornell5, against scikit-learn's search", ours, theirs)
    for name in ("Bail", "Pokec, CatGCN's files"):
        graph, options = graphs[name]
        prepared, task = encoded(graph, options, 0)
        known = [torch.from_numpy(rows) for rows in (task.labels, task.splits["train"], task.splits["val"])]
        for model in backbones.LAYERS:
            ours = jobs.history_of(graph, model=model, epochs=40, patience=0, **options)
            theirs = jobs.timed(
                islice(catgcn.epochs(backbones.of_graph(model, prepared), *known, learning_rate=0.01), 10)
            )
            compare(
                f"A `{model}` epoch on {name}, against PyG",
                *(median(one["seconds"][1:]) for one in (ours, theirs)),
            )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (models, ablations, speed)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--movielens", type=Path, help="a folder with MovieLens-100K's u.user, u.item and u.data"
    )
    parser.add_argument("--parts", nargs="+", choices=list(parts), default=list(parts))
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    places = {"MovieLens-100K": (given.movielens, {})} if given.movielens else {}
    places |= {name: (given.folder / path, options) for name, (path, options) in GRAPHS.items()}
    graphs = {
        name: (gnnfair.load(path, label=options.get("label")), options)
        for name, (path, options) in places.items()
        if path.exists()
    }
    with Parallel(n_jobs=-1, max_nbytes=None) as parallel:
        for part in given.parts:
            parts[part](graphs, parallel)
