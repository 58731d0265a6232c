"""Writing graphs in the original's layouts, and running the command line."""

import json

import numpy as np
import pandas as pd
import torch

from gnnfair.cli import main
from gnnfair.graph import Graph, Items
from gnnfair.graph.fields import user_fields
from gnnfair.graph.neighbours import user_neighbours


def write_catgcn_files(graph, folder):
    folder.mkdir(parents=True, exist_ok=True)
    sources, targets = user_neighbours(graph).matrix().nonzero()
    pd.DataFrame({"uid1": sources, "uid2": targets}).to_csv(folder / "user_edge.csv", index=False)
    np.save(folder / "user_field.npy", user_fields(graph).astype(np.int64))
    users = graph.users.rename_axis("uid")
    users.to_csv(folder / "user_labels.csv")
    users[["gender"]].to_csv(folder / "user_gender.csv")
    return folder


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
