from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse, stats

from gnnfair import InputError, keyed
from gnnfair.data_process.synthetic import SHAPES, click_graph
from gnnfair.graph import Graph, Items, neighbours, undirected
from gnnfair.graph.fields import user_fields
from gnnfair.graph.neighbours import user_neighbours
from gnnfair.models.catgcn.propagation import Propagation


def graph_of(clicked, categories=None):
    attributes = {} if categories is None else {"category": categories}
    items = Items(count=clicked.shape[1], relations={"click": np.argwhere(clicked)}, attributes=attributes)
    return Graph(users=pd.DataFrame(index=range(len(clicked))), items=items)


def dense(found):
    shared = 0 if found.clicks is None else (found.clicks @ found.clicks.T).toarray()
    return found.pairs.toarray() + shared


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("items", "density", "circles", "factor"),
    [(4, 0.15, 1, 4), (60, 0.16, 1, None), (40, 0.4, 1, 1), (90, 0.6, 3, None)],
    ids=["sparse", "between", "dense", "dense circles"],
)
def test_co_clicks_match_brute_force(seed, items, density, circles, factor, monkeypatch):
    monkeypatch.setattr(neighbours, "_VISITS_AT_A_TIME", 500)
    monkeypatch.setattr(neighbours, "_BYTES_AT_A_TIME", 6000)
    clicked = np.random.default_rng(seed).random((200, items)) < density
    clicked &= np.arange(200)[:, None] % circles == np.arange(items) % circles
    clicked[7], clicked[8, 1:] = False, False
    expected = (clicked @ clicked.T) | np.eye(200, dtype=bool)
    found = user_neighbours(graph_of(clicked))
    assert (None if found.clicks is None else found.clicks.shape[1]) == factor
    np.testing.assert_array_equal(dense(found), expected)
    np.testing.assert_array_equal(found.matrix().toarray(), expected)
    np.testing.assert_array_equal(found.degrees(), expected.sum(1))
    some = np.arange(0, 200, 7)
    np.testing.assert_array_equal(dense(found.among(some)), expected[np.ix_(some, some)])


def test_a_few_busy_users_do_not_make_a_log_dense():
    clicked = np.zeros((900, 402), bool)
    clicked[:90, :400], clicked[90::2, 400], clicked[91::2, 401] = True, True, True
    assert user_neighbours(graph_of(clicked)).pairs.nnz == 90**2


def test_the_exceptions_to_a_clique_are_counted_from_bits():
    rng = np.random.default_rng(0)
    linked, members = (
        neighbours._linked_bits(sparse.csr_array(rng.random((131, 9)) < 0.3)),
        rng.random(131) < 0.7,
    )
    assert neighbours._count_exceptions(linked, members) == neighbours._clique_exceptions(linked, members).nnz


def test_a_dense_log_propagates_precisely_for_its_loners_too(either_path):
    rng = np.random.default_rng(0)
    clicked = rng.random((2000, 100)) < 0.3
    clicked[:5], clicked[:, 0] = False, False
    clicked[:3, 0] = True
    linked = (clicked @ clicked.T) | np.eye(2000, dtype=bool)
    found, scale, x = user_neighbours(graph_of(clicked)), linked.sum(1) ** -0.5, rng.random((2000, 3))
    assert found.pairs.nnz < linked.sum() / 100
    expected = (scale[:, None] * linked * scale) @ x
    np.testing.assert_allclose(Propagation(found)(torch.from_numpy(x).float()), expected, rtol=1e-5)


def test_links_are_symmetric_with_one_self_loop():
    links = undirected([0, 0, 1, 2], [1, 1, 0, 2], n_users=4)
    assert links.toarray().astype(int).tolist() == [[1, 1, 0, 0], [1, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    assert links.nnz == 6


def test_an_item_that_links_too_many_is_refused_quickly():
    with pytest.raises(InputError, match="most popular item, 0, has 200,000 users"):
        user_neighbours(graph_of(np.ones((200_000, 2), bool)))


def test_fields_come_from_each_users_categories():
    rng = np.random.default_rng(0)
    clicked = rng.random((300, 80)) < rng.random((300, 1)) * 0.4
    categories = rng.integers(30, size=80)
    for row, fields in zip(clicked, user_fields(graph_of(clicked, categories)), strict=True):
        own = set(categories[row] + 1) or {0}
        assert set(fields) <= own
        assert len(own) < 10 or len(set(fields)) == 10


def test_keyed_draws_follow_the_id_and_are_uniform():
    ids = np.arange(2000)
    draws = keyed.uniform(ids, 51, seed=3, purpose="test")
    np.testing.assert_array_equal(keyed.uniform(ids[::-1], 51, seed=3, purpose="test"), draws[::-1])
    assert stats.kstest(draws.ravel(), "uniform").pvalue > 0.001
    assert np.abs(np.corrcoef(draws.T) - np.eye(51)).max() < 0.11
    assert not np.isclose(draws, keyed.uniform(ids, 51, seed=4, purpose="test")).all(axis=1).any()


@pytest.mark.parametrize("name", ["synthetic-alibaba", "synthetic-jd"])
def test_synthetic_graphs_have_the_published_shapes(name):
    published = {
        "synthetic-alibaba": (166_958, 64_553, 427_464, 2_820, 29_061_406),
        "synthetic-jd": (38_322, 49_634, 315_970, 2_056, 14_559_244),
    }
    graph = click_graph(SHAPES[name])
    users, items = graph.items.relations["click"].T
    counts = [len(set(users)), len(set(items)), len(users), len(set(graph.items.attributes["cid1"]))]
    assert [*counts, user_neighbours(graph).degrees().sum()] == pytest.approx(published[name], rel=0.1)


def test_the_digest_follows_the_content(clicks):
    assert click_graph().digest() == click_graph().digest() != click_graph(seed=1).digest()
    assert replace(clicks, name="other").digest() == clicks.digest()
    assert replace(clicks, users=1 - clicks.users).digest() != clicks.digest()


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"fields": np.zeros((2, 3), int)}, "a row for each of 3"),
        ({"fields": np.full((3, 1), -1)}, "out of range"),
        ({"fields": np.full((3, 1), 10**12)}, "out of range"),
        ({"fields": np.zeros((3, 1))}, "whole numbers"),
        ({"links": np.eye(3)}, "undirected"),
        ({"links": sparse.csr_array(np.tri(3, dtype=bool))}, "undirected"),
        ({"items": Items(count=2, relations={"click": np.array([[0, 2]])})}, "item side"),
        ({"users": pd.DataFrame(index=[1, 1, 2])}, "repeat"),
    ],
)
def test_bad_graphs_are_refused(parts, message):
    with pytest.raises(InputError, match=message):
        Graph(**{"users": pd.DataFrame(index=range(3))} | parts)
