"""Writing graphs in the original's layouts, and running the command line."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

import gnnfair
from gnnfair.cli import main
from gnnfair.config import Config
from gnnfair.graph import Graph, Items
from gnnfair.graph.fields import user_fields
from gnnfair.graph.neighbours import user_neighbours
from gnnfair.models.registry import model_class
from gnnfair.training.fitting import make_trainer
from gnnfair.training.groups import trained_groups
from gnnfair.training.task import define_task


def write_catgcn_files(graph, folder):
    folder.mkdir(parents=True, exist_ok=True)
    sources, targets = user_neighbours(graph).matrix().nonzero()
    pd.DataFrame({"uid1": sources, "uid2": targets}).to_csv(folder / "user_edge.csv", index=False)
    np.save(folder / "user_field.npy", user_fields(graph).astype(np.int64))
    users = graph.users.rename_axis("uid")
    users.to_csv(folder / "user_labels.csv")
    users[["gender"]].to_csv(folder / "user_gender.csv")
    return folder


def with_split(graph):
    """Return the graph with masks, which do not depend on its labels as a stratified split does."""
    part = np.arange(graph.n_users) % 10
    masks = {"train_mask": part > 1, "val_mask": part == 1, "test_mask": part == 0}
    return replace(graph, users=graph.users.assign(**masks))


def trainer_on(device, graph, model, options):
    config = Config.of(model, options)
    task = define_task(graph, config.task, 0)
    return make_trainer(
        model_class(model),
        graph,
        task,
        config.settings,
        torch.device(device),
        [choice.make() for choice in config.methods],
        group_names=trained_groups(task.sensitive, task.splits["train"], "a method"),
        metrics=config.mitigation.metrics,
    )


def run_cli(*arguments):
    """Return the exit status."""
    try:
        main([str(argument) for argument in arguments])
    except SystemExit as stop:
        return stop.code
    return 0


def read_json(path):
    def refuse(constant):
        raise AssertionError(f"{constant} is not strict JSON")

    return json.loads(path.read_text(), parse_constant=refuse)


def as_dgl(graph):
    from benchmarks.baselines.rhgn import heterograph

    made = heterograph(graph.items.relations, graph.n_users, graph.items.count)
    for kind, columns in (("user", graph.users), ("item", graph.items.attributes)):
        made.nodes[kind].data.update(
            {name: torch.tensor(np.array(values)) for name, values in columns.items()}
        )
    return made


def write_rhgn_files(graph, folder):
    folder.mkdir(parents=True, exist_ok=True)
    torch.save(as_dgl(graph), folder / "G_new.pkl")
    generator = torch.Generator().manual_seed(0)
    for name, codes in graph.items.attributes.items():
        torch.save(
            torch.randn(codes.max() + 1, 200, generator=generator) / 14, folder / f"{name}_feature.npy"
        )
    return folder


def stored_graph():
    """The made-up graph of the runs in tests/stored, from arithmetic that no library can change."""
    n = np.arange(120)
    return Graph(
        users=pd.DataFrame({"gender": n[:60] % 2, "bin_age": n[:60] // 2 % 2}, index=1000 + 7 * n[:60]),
        items=Items(
            count=25,
            relations={"click": np.column_stack([n % 58, n * n // 3 % 25])},
            attributes={"cid1": n[:25] % 6, "cid2": n[:25] % 4},
        ),
    )


def shop(spell=int):
    """Return made-up tables, with their columns, as `gnnfair.prepare("tables")` takes them."""
    rng = np.random.default_rng(0)
    buys, people, skus = rng.integers(2, size=300), rng.permutation(300), np.arange(60)
    users = {
        "person": map(spell, people.tolist()),
        "buys": np.array(["no", "yes"])[buys[people]],
        "sex": rng.choice(["f", "m"], 300),
        "age": rng.integers(18, 80, 300),
        "spend": (50 + 20 * buys[people] + rng.normal(0, 5, 300)).round(2),
    }
    clickers = rng.integers(290, size=1200)
    clicked = (rng.random(1200) ** 2 * 30).astype(int) * 2 + buys[clickers]
    aisles = np.array(["toys", "tea", "books", "garden"])[skus % 4]
    return {
        "users": pd.DataFrame(users),
        "items": pd.DataFrame({"sku": map(spell, skus.tolist()), "aisle": aisles}),
        "clicks": pd.DataFrame(
            {"person": map(spell, clickers.tolist()), "sku": map(spell, clicked.tolist())}
        ),
        "user_id": "person",
        "item_id": "sku",
        "category": "aisle",
    }


def stored_prepared(out=None):
    """The made-up graph in tests/stored, which has every kind of column."""
    n = np.arange(40)
    users = {"id": [f"u{i}" for i in n], "y": n % 2, "g": ["é", "b", "b", "é"] * 10, "x": n / 4}
    return gnnfair.prepare(
        "tables",
        users=pd.DataFrame(users | {"k": pd.array([None, *n[1:] % 5]), "t": ["p", None] * 20}),
        items=pd.DataFrame({"item": 2**40 + n[:9], "kind": ["a", "b", None] * 3}),
        clicks=pd.DataFrame({"id": users["id"], "item": 2**40 + n * n % 9}),
        orders=pd.DataFrame({"id": users["id"], "item": 2**40 + n % 2}),
        edges=pd.DataFrame({"uid1": users["id"][1:], "uid2": users["id"][:-1]}),
        **{"user_id": "id", "item_id": "item", "category": "kind", "label": "y", "sens_attr": "g"},
        features=["x", "k", "t"],
        fields=3,
        out=out,
    )
