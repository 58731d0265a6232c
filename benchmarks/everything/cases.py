"""Every command and public function, as a call and as a command line, in the inputs' folder."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import get_args

import gnnfair
from benchmarks.everything.inputs import FEATURES
from benchmarks.everything.peers import EPOCHS, GENERATIONS, POPULATION, in_memory
from gnnfair import fairness
from gnnfair.models import trees
from gnnfair.models.catgcn.settings import GraphLayer

OUT = "out"
"""Where a case writes. It is emptied before each call."""
LOG = {"users": "users.csv", "items": "items.csv", "clicks": "clicks.csv"}
LOG |= {"user_id": "user", "item_id": "item", "category": "genre", "label": "kind", "sens_attr": "group"}
TABLE = "predictions.csv"
SCORED = {"label": "label", "score": "score"}
CATGCN = {"model": "catgcn", "own_row": False}  # as published, which is what the peer trains
STUDY = CATGCN | {"data": "graph", "seeds": 4, "epochs": EPOCHS, "device": "cpu"}


@dataclass(frozen=True)
class Case:
    name: str
    call: Callable[[], object]
    reads: list[str]
    command: list[str] | None = None
    peer: str | None = None
    """A function of `peers`."""
    peer_name: str = ""
    trains: int = 0
    """How many epochs of the default CatGCN it holds."""


def both(command, *sources, name=None, reads=None, function=None, peer=(None, ""), trains=0, **options):
    """The function takes the command's flags."""
    words = [command, *sources]
    for flag, value in options.items():
        words += [f"--{flag}", *map(str, value if isinstance(value, list) else [value])]
    call = function or (lambda: getattr(gnnfair, command)(*sources, **options))
    return Case(name or f"`{command}`", call, reads or list(sources), words, *peer, trains)


def of_a_graph():
    yield both("prepare", "tables", reads=list(LOG.values())[:3], peer=("prepare", "pandas"), out=OUT, **LOG)
    yield Case("`load`", lambda: gnnfair.load("graph"), ["graph"], None, "load", "pandas")
    yield both("describe", "graph", peer=("describe", "pandas, SciPy"))
    yield both(
        "train",
        name=f"`train`, {EPOCHS} epochs",
        reads=["graph"],
        peer=("train", "PyG, CSR"),
        trains=EPOCHS,
        **CATGCN | {"data": "graph", "epochs": EPOCHS, "device": "cpu", "out": OUT},
    )
    yield both("predict", "run", reads=["graph"], function=lambda: gnnfair.predict("run"), out=f"{OUT}.csv")
    yield both("audit", "run", name="`audit RUN`")
    yield both("scan", "run", name="`scan RUN`")
    yield both("postprocess", "run", name="`postprocess RUN`", sens_attr="sex", out=OUT)
    yield both("report", "run", function=lambda: gnnfair.make_report("run", out=OUT), out=OUT)
    yield both("sync", "run", mlflow_uri=f"{OUT}.db")
    yield both(
        "experiment", "study.json", name="`experiment`, 4 seeds", reads=["graph"], trains=4 * EPOCHS, out=OUT
    )


def of_a_table():
    table, people = in_memory(TABLE), in_memory("people.csv")
    groups, inputs = {"sensitive": table.group}, people.drop(columns="label")
    columns = {"sens_attr": "group", "label": "label", "prediction": "prediction"}
    yield both("audit", TABLE, name="`audit FILE`", peer=("audit_file", "fairlearn"), **columns)
    columns |= {"label": "kind", "prediction": "guess"}
    yield both("audit", TABLE, name="`audit FILE`, 7 classes", peer=("audit_classes", "fairlearn"), **columns)
    yield both("scan", TABLE, name="`scan FILE`", peer=("scan_file", "AIF360"), features=FEATURES, **SCORED)
    yield both(
        "postprocess",
        TABLE,
        name="`postprocess FILE`",
        peer=("postprocess", "fairlearn"),
        sens_attr="group",
        out=OUT,
        **SCORED,
    )
    yield both("apply", "rule/rule.json", TABLE, peer=("apply", "pandas, one threshold"), out=f"{OUT}.csv")
    search = {"label": "label", "sens_attr": "group", "population": POPULATION, "generations": GENERATIONS}
    yield both(
        "pareto", "people.csv", name="`pareto`, 60 trees", peer=("pareto", "scikit-learn"), out=OUT, **search
    )

    def decide():
        rule = fairness.RandomizedPostProcessor().fit(table.score, table.label, **groups)
        return rule.predict(table.score, seed=0, **groups)

    def fit(kind, **settings):
        return lambda: kind(**settings).fit(inputs, people.label, sensitive=people.group)

    functions = {
        "fairness.audit": (
            lambda: fairness.audit(table.label, table.prediction, **groups),
            "audit",
            "fairlearn",
        ),
        "conditional_demographic_parity": (
            lambda: fairness.conditional_demographic_parity(table.prediction, given=table.plan, **groups),
            *("conditional", "pandas, no interval"),
        ),
        "bias_scan": (
            lambda: fairness.bias_scan(table[FEATURES], table.label, table.score, bins=0, replicates=0),
            *("scan", "AIF360"),
        ),
        "RandomizedPostProcessor": (decide, "rule", "fairlearn"),
    }
    estimators = {
        "FairDecisionTree": (fit(trees.FairDecisionTree, fair_param=0.3), "tree", "scikit-learn"),
        "FairLGBM": (fit(trees.FairLGBM, fair_param=0.3), "ensemble", "LightGBM"),
        "FairGeneticPruning": (fit(trees.FairGeneticPruning),),
    }
    for source, calls in ((TABLE, functions), ("people.csv", estimators)):
        yield from (Case(f"`{name}`", call, [source], None, *peer) for name, (call, *peer) in calls.items())


def epochs():
    """Yield the options of each model whose epoch is timed."""
    yield {}
    yield {"gnn_hops": 8}
    yield from ({"graph_refining": name} for name in ("gat", "cosimi", "none"))
    yield {"bi_interaction": "none"}
    yield from ({"graph_layer": name} for name in get_args(GraphLayer) if name != "pna")
    yield from ({"clustering_method": name} for name in ("random", "metis"))
    yield from ({"mitigation": name} for name in ("penalty", "adversary"))
    yield from (
        {"model": name} for name in ("linkx", "rhgn", "gcn", "gin", "gat", "mlp", "graphsage", "rgcn")
    )
