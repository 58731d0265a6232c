"""Input past a limit, under a cap on memory and on time, is refused with advice."""

import resource
import signal
from dataclasses import replace

import numpy as np
import pandas as pd
import psutil
import pytest
import torch

import gnnfair
from gnnfair import InputError
from gnnfair.data_process import loading
from gnnfair.graph import Graph, Items, memory
from gnnfair.graph.neighbours import user_neighbours
from gnnfair.models.catgcn import baselines, edge_attention  # noqa: F401 (imports would use up the caps)
from gnnfair.models.rhgn.settings import RHGNSettings
from gnnfair.training.loop import Trainer
from tests.helpers import run_cli


@pytest.fixture
def capped(monkeypatch):
    """The machine claims 2 GB. Taking 1 GB more, or 20 CPU seconds, fails the test."""
    machine, limits = psutil.virtual_memory(), resource.getrlimit(resource.RLIMIT_AS)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: machine._replace(total=2 * 10**9))
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # each thread reserves addresses of its own
    handler = signal.signal(signal.SIGPROF, lambda *_: pytest.fail("no quick refusal"))
    signal.setitimer(signal.ITIMER_PROF, 20)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 10**9, limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, limits)
    signal.setitimer(signal.ITIMER_PROF, 0)
    signal.signal(signal.SIGPROF, handler)
    torch.set_num_threads(threads)


def crowd(n_users, n_items=1, code=0):
    """Everyone clicks every item."""
    rows = np.arange(n_users)
    clicks = np.column_stack([rows.repeat(n_items), np.tile(np.arange(n_items), n_users)])
    return Graph(
        users=pd.DataFrame({"gender": rows % 2, "bin_age": rows // 2 % 2}),
        items=Items(count=n_items, relations={"click": clicks}, attributes={"kind": np.full(n_items, code)}),
    )


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((80_000, 2), {}, "over the limit of 10,000,000,000.*--max-item-users"),
        ((30_000, 2), {}, "pairs would be held in memory.*--max-item-users"),
        ((10_000, 2), {"model": "graphsage"}, "pairs would be held in memory.*--max-item-users"),
        ((30_000,), {"graph_layer": "gat_1"}, "900,000,000 pairs.*over the limit.*gcn"),
        ((15_000,), {"graph_layer": "gat_2"}, "225,000,000 pairs.*GB or more.*gcn"),
        ((10_000,), {"clustering_method": "metis"}, "100,000,000 pairs.*GB or more.*random"),
        ((80_000,), {"field_dim": 4096}, "GB or more.*--field-dim"),
        ((100, 1, 200_000), {"field_dim": 1024}, "200,002 categories.*--field-dim"),
        ((100, 1, 2_600_000), {"model": "rhgn"}, "attribute codes.*leave out an item attribute"),
        ((80_000,), {"model": "rhgn", "n_hid": 1024}, "GB or more.*--n-hid"),
    ],
)
def test_what_cannot_fit_is_refused_before_it_is_tried(capped, shape, options, message):
    with pytest.raises(InputError, match=message):
        gnnfair.train(crowd(*shape), device="cpu", **{"model": "catgcn"} | options)


@pytest.mark.parametrize("options", [{"field_dim": 8}, {"model": "rhgn", "max_neighbours": 5, "n_inp": 8}])
def test_a_hub_with_a_billion_pairs_trains_under_the_same_caps(capped, options):
    run = gnnfair.train(crowd(32_000), epochs=1, device="cpu", fused=False, **options)
    assert run.metrics["test"]["size"] == 3200


@pytest.mark.parametrize("allocate", [np.ones, torch.ones])
def test_an_allocation_that_fails_gives_advice(capped, clicks, allocate, monkeypatch):
    monkeypatch.setattr(Trainer, "train_epoch", lambda *_: allocate(10**10))
    with pytest.raises(InputError, match=r"machine ran out of memory.*--batch-size"):
        gnnfair.train(clicks, device="cpu")
    monkeypatch.setattr(loading, "click_graph", lambda _: allocate(10**10))
    with pytest.raises(InputError, match=r"machine ran out of memory.*data"):
        gnnfair.load("synthetic")


def test_other_errors_are_not_taken_for_a_lack_of_memory():
    with pytest.raises(RuntimeError, match="size"), memory.explaining_memory(""):
        torch.ones(2) @ torch.ones(3)


@pytest.mark.parametrize(
    ("text", "limit"), [("max\n", None), ("9223372036854771712\n", None), ("5000\n", 5000)]
)
def test_a_containers_limit_counts(text, limit, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "_CONTAINER_LIMITS", [])
    machine = memory.memory_limit()
    (tmp_path / "limit").write_text(text)
    monkeypatch.setattr(memory, "_CONTAINER_LIMITS", [tmp_path / "absent", tmp_path / "limit"])
    assert memory.memory_limit() == (limit or machine)


def test_a_cluster_holds_only_its_own_items(clicks):
    wide = replace(clicks, items=Items(count=10**5, relations=clicks.items.relations))
    whole, members = user_neighbours(wide), np.arange(0, 600, 50)
    assert whole.among(members).clicks.shape[1] < 100
    assert (whole.among(members).matrix() != whole.matrix()[members][:, members]).nnz == 0


def test_rhgns_steps_an_epoch_do_not_grow_with_the_graph():
    sizes = [RHGNSettings.choose({}, n_train).batch_size for n_train in (1000, 32_000, 133_566, 3_300_000)]
    assert sizes == [256, 2000, 4096, 100_000]


def test_any_command_that_runs_out_of_memory_says_so(capped, monkeypatch, capsys):
    monkeypatch.setattr("gnnfair.cli.flags.normalise", lambda _: np.ones(10**10))
    assert run_cli("audit") == 2
    assert "ran out of memory" in capsys.readouterr().err
