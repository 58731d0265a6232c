"""Raw logs and users' tables to prepared graphs, against the recipe in plain pandas."""

import dataclasses
import inspect
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

import gnnfair
from benchmarks.baselines import recipe
from gnnfair import InputError
from gnnfair.data_process import progress
from gnnfair.data_process.recipes import alibaba, jd
from gnnfair.data_process.recipes.jd import sample_like_pandas
from gnnfair.data_process.recipes.options import JDOptions, TableOptions
from gnnfair.data_process.synthetic_logs import write_alibaba, write_jd
from gnnfair.data_process.tables import blocks
from gnnfair.graph import neighbours
from gnnfair.graph.fields import user_fields
from tests.helpers import run_cli, shop, stored_prepared


@pytest.fixture(scope="module")
def raw(tmp_path_factory):
    folder = tmp_path_factory.mktemp("raw")
    write_alibaba(folder / "alibaba", scale=0.005)
    write_jd(folder / "jd", scale=0.002)
    return folder


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1 << 19)


def pairs_of(graph, relation="click"):
    users, items = graph.items.relations[relation].T
    return sorted(zip(graph.users.index[users], graph.items.ids[items], strict=True))


def attribute(graph, name):
    return pd.Series(
        np.array(graph.items.values[name], object)[graph.items.attributes[name]], graph.items.ids
    )


def assert_as_in_pandas(graph, expected, attributes):
    users, items = expected.users.set_index("uid").sort_index(), expected.items.set_index("pid").sort_index()
    assert graph.users.to_dict() == users.to_dict()
    assert pairs_of(graph) == sorted(zip(expected.clicks.uid, expected.clicks.pid, strict=True))
    for name in attributes:
        assert attribute(graph, name).fillna(-1).to_dict() == items[name].fillna(-1).to_dict()
    assert neighbours.user_neighbours(graph).degrees().sum() == len(recipe.pairs(expected.clicks))


@pytest.mark.parametrize("least", [(2, 2), (1, 1), (3, 2), (1, 9)])
def test_alibaba_as_in_pandas(raw, least):
    result = gnnfair.prepare("alibaba", raw / "alibaba", min_item_users=least[0], min_category_users=least[1])
    expected = recipe.filtered(recipe.alibaba(raw / "alibaba"), *least)
    assert_as_in_pandas(result.graph, expected, ["category", "campaign", "brand"])
    left = {step.table: step.left for step in result.steps}
    assert left == {name: len(table) for name, table in expected._asdict().items()}
    assert not result.published


@pytest.mark.parametrize(("preset", "share"), [(None, 1), ("study", 0.15)])
def test_jd_as_in_pandas(raw, preset, share):
    graph = gnnfair.prepare("jd", raw / "jd", preset=preset).graph
    expected = recipe.filtered(recipe.jd(raw / "jd", share))
    assert_as_in_pandas(graph, expected, ["cid1", "cid2", "cid3"])
    assert graph.legend["cid3"] == dict(
        zip(expected.items.cid3.map(str), expected.items.cid3_name, strict=True)
    )
    assert graph.items.category == "cid3"


def test_orders_and_fields_are_settings(raw):
    graph = gnnfair.prepare("jd", raw / "jd", orders=True, fields=4).graph
    orders = pd.read_csv(raw / "jd/user_order").query(
        "user_id in @graph.users.index and item_id in @graph.items.ids"
    )
    assert pairs_of(graph, "order") == sorted(set(zip(orders.user_id, orders.item_id, strict=True)))
    assert user_fields(graph).shape == (graph.n_users, 4)


@pytest.mark.parametrize("rows", [1, 2, 7, 1000, 400_001])
@pytest.mark.parametrize("share", [0.15, 0.5, 0.99])
def test_the_sample_is_that_of_pandas(rows, share):
    expected = pd.Series(range(rows)).sample(frac=share, random_state=rows)
    assert np.flatnonzero(sample_like_pandas(rows, share=share, seed=rows)).tolist() == sorted(expected)


@pytest.mark.parametrize("way", ["shuffled", "each in a tar.gz", "zip", "gztar"])
def test_row_order_and_compression_change_nothing(raw, tmp_path, way):
    source = tmp_path
    for file in (raw / "alibaba").iterdir():
        if way == "shuffled":
            header, *rows = file.read_text().splitlines(keepends=True)
            (tmp_path / file.name).write_text(header + "".join(np.random.default_rng(0).permutation(rows)))
        elif way == "each in a tar.gz":
            shutil.make_archive(tmp_path / file.name, "gztar", file.parent, file.name)
    if way in ("zip", "gztar"):
        source = shutil.make_archive(tmp_path / "download", way, raw, "alibaba")
    expected = gnnfair.prepare("alibaba", raw / "alibaba").graph.digest()
    assert gnnfair.prepare("alibaba", source).graph.digest() == expected


def test_input_of_the_published_size_is_compared(raw, tmp_path, monkeypatch, capsys):
    rows = {step.table: step.left for step in reversed(gnnfair.prepare("alibaba", raw / "alibaba").steps)}
    monkeypatch.setattr(alibaba, "PUBLISHED_ROWS", rows)
    assert run_cli("prepare", "alibaba", raw / "alibaba", "--out", tmp_path / "g") == 0
    printed, graph = capsys.readouterr().out, gnnfair.load(tmp_path / "g")
    assert f"{(graph.users.gender == 1).sum() - 42_192:+,}" in printed
    assert all(words in printed for words in ("29,061,406", "not a click", "1 is male"))
    assert gnnfair.train(tmp_path / "g", epochs=1).metrics["positive_class"] == 1


@pytest.mark.parametrize(
    ("name", "message"), [("alibaba", "not a click"), ("jd", "join leaves nothing: no item")]
)
def test_the_real_samples_are_read_and_do_not_join(shared, name, message):
    with pytest.raises(InputError, match=message):
        gnnfair.prepare(name, shared / f"data/graphs/{name}_sample")


def test_the_real_jd_rows_once_they_join(shared, tmp_path):
    folder = shutil.copytree(shared / "data/graphs/jd_sample", tmp_path / "jd", copy_function=shutil.copyfile)
    clicks, items = pd.read_csv(folder / "user_click"), pd.read_csv(folder / "item_info")
    clicks.assign(user_id=range(999), item_id=np.resize(items.item_id[::3], 999)).to_csv(
        folder / "user_click", index=False
    )
    assert_as_in_pandas(gnnfair.prepare("jd", folder).graph, recipe.filtered(recipe.jd(folder)), ["cid3"])


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("raw_sample.csv", lambda text: text[:-25], "cut short"),
        ("raw_sample.csv", lambda text: text[:-2], "empty clk"),
        ("user_profile.csv", lambda text: text + text.splitlines()[5], "User ids repeat"),
        ("user_profile.csv", lambda text: text + "9999999,0,0,M,1,1,1,0,1\n", "from 1 to 2, not M"),
        ("ad_feature.csv", lambda text: text + text.splitlines()[5], "Item ids repeat"),
    ],
)
def test_bad_raw_files_leave_nothing_behind(raw, tmp_path, capsys, name, change, message):
    folder = shutil.copytree(raw / "alibaba", tmp_path / "raw")
    (folder / name).write_text(change((folder / name).read_text()))
    assert run_cli("prepare", "alibaba", folder, "--out", tmp_path / "g") == 2
    assert message in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [folder]


def test_progress_is_reported(raw):
    seen = {}
    with progress.reporting_to(lambda name, done, total: seen.setdefault(name, []).append(done / total)):
        gnnfair.prepare("alibaba", raw / "alibaba")
    assert seen["raw_sample.csv"][0] < 0.2 < seen["raw_sample.csv"][-1] == 1


@pytest.mark.parametrize(
    "spell",
    [int, lambda i: f"u-{i}é", lambda i: f"{i:05}", lambda i: 2**63 - 1 - i, lambda i: str(2**64 - i)],
)
def test_any_ids_reach_the_predictions(tmp_path, spell):
    tables = shop(spell)
    for name in ("users", "items", "clicks"):
        tables[name].to_csv(tmp_path / f"{name}.csv", index=False)
    flags = [
        part for name in ("users", "items", "clicks") for part in (f"--{name}", tmp_path / f"{name}.csv")
    ]
    flags += ["--user_id", "person", "--item-id", "SKU", "--category", "aisle", "--bin", "age=40"]
    assert run_cli("prepare", "tables", *flags, "--out", tmp_path / "g") == 0
    assert pairs_of(gnnfair.load(tmp_path / "g")) == sorted(
        set(tables["clicks"].itertuples(index=False, name=None))
    )
    found = gnnfair.train(tmp_path / "g", label="buys", sens_attr="age", epochs=1).predictions.set_index("id")
    users = tables["users"].set_index("person")
    assert found.label.to_dict() == users.buys.to_dict()
    assert found.age.to_dict() == {who: ">=40" if age >= 40 else "<40" for who, age in users.age.items()}


def test_thresholds_on_tables(notes):
    tables = shop()
    assert gnnfair.prepare("tables", **tables).graph.n_users == len(tables["users"])
    clicks = tables["clicks"].drop_duplicates()
    clicks = clicks[clicks.groupby("sku").person.transform("size") <= 20]
    clicks = clicks[clicks.groupby("person").sku.transform("size") >= 2]
    graph = gnnfair.prepare("tables", **tables, max_item_users=20, min_user_clicks=2).graph
    assert pairs_of(graph) == sorted(clicks.itertuples(index=False, name=None))
    assert set(graph.users.index) == set(clicks.person)


def test_a_hub_is_named(monkeypatch, notes):
    monkeypatch.setattr(neighbours, "MAX_PAIR_VISITS", 1000)
    tables = shop(lambda i: f"n{i}")
    hub = tables["clicks"].drop_duplicates().sku.mode()[0]
    result = gnnfair.prepare("tables", **tables, label="buys", sens_attr="sex")
    assert f"most popular item, {hub}," in notes.text
    with pytest.raises(InputError, match=f"{hub}.*--max-item-users"):
        gnnfair.train(result, model="catgcn")


def test_links_with_features(notes):
    users = shop()["users"].assign(name=lambda t: "n" + t.person.astype(str), zip=lambda t: t.person % 3)
    edges = pd.DataFrame({"weight": 1.0, "a": [0, 1, 1, 5], "b": [1, 0, 2, 5]})
    options = {"user_id": "person", "edge_columns": ["a", "b"], "categorical": "zip", "label": "buys"}
    result = gnnfair.prepare("tables", users=users, edges=edges, sens_attr="sex", bin="age=q3", **options)
    graph = result.graph
    assert (list(graph.features), list(graph.users)) == (["age", "spend", "zip"], ["buys", "sex", "name"])
    assert np.ptp(graph.features.age.value_counts()) < 15
    assert (result.steps[-1].dropped, graph.counts()["links"]) == (2, 2)
    with pytest.raises(InputError, match="spend must be numbers, and it holds 'soon'"):
        gnnfair.prepare(
            "tables", users=users.assign(spend=[*users.spend[1:], "soon"]), edges=edges, **options
        )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"category": "shelf"}, "--category: .* no column 'shelf'"),
        ({"bin": "sex=3"}, "sex must be numbers"),
        ({"bin": "age=500"}, "one bin"),
        ({"bin": "spend=50,000"}, "rising"),
        ({"bin": "age"}, "COLUMN=30,50"),
        ({"min_item_users": 999}, "No click is left"),
        ({"clicks": shop(lambda i: f"u{i}")["clicks"]}, "join leaves nothing: no user.*u"),
        ({"users": pd.concat([shop()["users"], pd.DataFrame({"person": ["Total"]})])}, "footer"),
        ({"preset": "study"}, "no option --preset"),
    ],
)
def test_bad_tables_and_settings(change, message):
    with pytest.raises(InputError, match=message):
        gnnfair.prepare("tables", **shop() | change)


def test_a_stored_graph_is_reused_only_for_the_same_content_and_settings(tmp_path, notes):
    tables, out = shop(), tmp_path / "g"
    first = gnnfair.prepare("tables", **tables, out=out)
    written = (out / "arrays.npz").stat().st_mtime_ns
    assert gnnfair.prepare("tables", **tables, out=out).graph.digest() == first.graph.digest()
    assert (out / "arrays.npz").stat().st_mtime_ns == written
    for change in ({"fields": 3}, {"clicks": tables["clicks"][:-50]}):
        with pytest.raises(InputError, match="--overwrite"):
            gnnfair.prepare("tables", **tables | change, out=out)
    gnnfair.prepare("tables", **tables, fields=3, out=out, overwrite=True)
    assert gnnfair.load(out).items.n_fields == 3
    (out / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="other things"):
        gnnfair.prepare("tables", **tables, out=out, overwrite=True)


def test_format_1_still_opens():
    graph, expected = gnnfair.load(Path(__file__).parent / "stored/graph-format-1"), stored_prepared().graph
    assert (graph.digest(), graph.usual) == (expected.digest(), expected.usual)
    pd.testing.assert_frame_equal(graph.features, expected.features)


def test_a_damaged_or_newer_graph_is_refused(tmp_path):
    out = tmp_path / "g"
    expected = stored_prepared(out).graph.digest()
    whole, manifest = (out / "arrays.npz").read_bytes(), json.loads((out / "graph.json").read_text())
    refused = 0
    for at in np.random.default_rng(0).integers(len(whole), size=100):
        (out / "arrays.npz").write_bytes(whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :])
        try:
            assert gnnfair.load(out).digest() == expected
        except InputError:
            refused += 1
    assert refused > 50
    (out / "graph.json").write_text(json.dumps(manifest | {"format": 2}))
    with pytest.raises(InputError, match="Upgrade"):
        gnnfair.load(out)


def test_own_vectors_are_matched_by_value(tmp_path):
    tables = shop()
    aisles = sorted(tables["items"].aisle.unique(), reverse=True)
    (tmp_path / "v.txt").write_text("".join(f"{name.upper()} {len(name)} 0.5 -1\n" for name in aisles))
    result = gnnfair.prepare("tables", **tables, item_attr="sku", vectors=f"aisle={tmp_path / 'v.txt'}")
    items = result.graph.items
    assert items.tables["aisle"].tolist() == [[len(name), 0.5, -1] for name in items.values["aisle"]]
    assert len(gnnfair.train(result, model="rhgn", label="buys", sens_attr="sex", epochs=1).history) == 1
    (tmp_path / "v.txt").write_text(f"aisle,a\n{aisles[0]},1\n")
    with pytest.raises(InputError, match="no vector for 3 values"):
        gnnfair.prepare("tables", **tables, vectors=f"aisle={tmp_path / 'v.txt'}")


def test_embedding_names_needs_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(InputError, match=r"needs the extra text"):
        gnnfair.prepare("tables", **shop(), embed_names=True)


def test_names_of_like_meaning_get_close_vectors():
    pytest.importorskip("sentence_transformers")
    tables = shop()
    tables["items"].aisle = tables["items"].aisle.map(
        {"toys": "玩具", "tea": "茶", "books": "toys", "garden": "tea"}
    )
    items = gnnfair.prepare("tables", **tables, embed_names=True).graph.items
    names, vectors = items.values["aisle"], items.tables["aisle"]
    nearest = (vectors @ vectors.T - 2 * np.eye(4)).argmax(axis=1)
    assert {name: names[other] for name, other in zip(names, nearest, strict=True)}.items() >= {
        ("玩具", "toys"),
        ("茶", "tea"),
    }


def linked_ids(result):
    ids, (sources, targets) = result.graph.users.index, result.graph.links.nonzero()
    return [(a, b) for a, b in zip(ids[sources], ids[targets], strict=True) if a < b]


@pytest.mark.parametrize(
    ("users", "edges", "options"),
    [
        ("id,y,inc\n0,1,10\n1,0,\n2,1,30\n3,0,4\n", "source,target\n0,3\n1,2\n", {}),
        ("Export, 2024\nid,y,inc\n3,1,10\n1,0,7\n2,1,30\n0,0,4\n", "0 3\n1 2\n", {}),
        ("y,inc\n1,10\n0,\n1,30\n0,4\n", "% sym unweighted\n% 2 4 4\n0 3\n1 2\n", {}),
        ("y,inc\n1,10\n0,\n1,30\n0,4\n", "# Nodes: 4\n# From\tTo\n0\t3\n1\t2\n", {}),
        (",y,inc\n3,1,10\n1,0,7\n2,1,30\n0,0,4\n", "0 3 0.5\n1 2 0.9\n", {"edge_columns": ["1", "2"]}),
    ],
)
def test_edge_lists_as_they_come(tmp_path, users, edges, options):
    (tmp_path / "u").write_text(users)
    (tmp_path / "e").write_text(edges)
    result = gnnfair.prepare("tables", users=tmp_path / "u", edges=tmp_path / "e", **options)
    assert (linked_ids(result), list(result.graph.features)) == ([(0, 3), (1, 2)], ["y", "inc"])


@pytest.mark.parametrize("index", [False, True])
def test_the_header_that_pandas_writes_is_no_link(tmp_path, index):
    def links(pairs, ids=range(4), **options):
        pd.DataFrame(pairs).to_csv(tmp_path / "e.csv", index=index)
        users = pd.DataFrame({"id": ids, "y": [0, 1, 0, 1]})
        return linked_ids(gnnfair.prepare("tables", users=users, edges=tmp_path / "e.csv", **options))

    assert links([[2, 3]], edge_columns=["0", "1"]) == [(2, 3)]
    assert links([[2, 3], [0, 1]], edge_columns=["0", "1"]) == [(0, 1), (2, 3)]
    assert links([[2, 3]], ids=range(1, 5)) == [(2, 3)]
    if index:
        assert links([[2, 3]]) == [(2, 3)]
    else:
        with pytest.raises(InputError, match="a link or the header"):
            links([[2, 3]])
        assert links([[2, 3]], edge_columns=["1", "2"]) == [(0, 1), (2, 3)]


def test_a_changed_frame_is_not_up_to_date(tmp_path, notes):
    tables = shop()
    for _ in range(2):
        gnnfair.prepare("tables", **tables, out=tmp_path / "g")
    assert "up to date" in notes.text
    tables["users"].loc[0, "spend"] += 0.01
    with pytest.raises(InputError, match="from other files"):
        gnnfair.prepare("tables", **tables, out=tmp_path / "g")


def test_links_are_row_numbers_only_where_no_column_could_be_their_ids():
    users, edges = pd.DataFrame({"node": [2, 0, 1, 3], "y": [1, 0, 1, 0]}), pd.DataFrame([[2, 3], [1, 3]])
    result = gnnfair.prepare("tables", users=users.set_index("node").rename_axis(None), edges=edges)
    assert (linked_ids(result), result.graph.features.y.tolist()) == ([(1, 3), (2, 3)], [0, 1, 1, 0])
    with pytest.raises(InputError, match="--user-id node"):
        gnnfair.prepare("tables", users=pl.DataFrame(users.to_dict("list")), edges=edges)


def test_sheets_of_one_workbook(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "b.xlsx"
    for row in [["id", "team", "pay"], [0, "a", 987], [1, None, 1.234], [2, "b", 12.345]]:
        book.active.append(row)
    book.active.merge_cells("B2:B3")
    for row in [["person", "friend"], [0, 2]]:
        (book["ties"] if "ties" in book else book.create_sheet("ties")).append(row)
    book.save(path)
    with pytest.raises(InputError, match=r"b\.xlsx#ties"):
        gnnfair.prepare("tables", users=path, edges=path)
    result = gnnfair.prepare("tables", users=path, edges=f"{path}#Ties")
    assert linked_ids(result) == [(0, 2)]
    assert result.graph.features.to_numpy().tolist() == [["a", 987], ["a", 1.234], ["b", 12.345]]


def test_codes_are_not_merged_as_numbers():
    users = pd.DataFrame({"u": [0, 1, 2, 3], "code": ["1.1", "1.10", "01", "1"]})
    clicks = pd.DataFrame({"u": [0, 1, 2, 3], "i": ["007", "7", "aB", "Ab"]})
    options = {"user_id": "u", "item_id": "i", "features": "code", "categorical": "code"}
    graph = gnnfair.prepare("tables", users=users, clicks=clicks, **options).graph
    assert (graph.features.code.nunique(), graph.counts()["categories"]) == (4, 4)


def test_vectors_keep_every_dimension(tmp_path):
    rows = [f"{name} 0.5 0.5 {n}.0\n" for n, name in enumerate(["the", "books", "garden", "tea", "toys"])]
    (tmp_path / "v").write_text("".join(rows))
    table = gnnfair.prepare("tables", **shop(), vectors=f"aisle={tmp_path / 'v'}").graph.items.tables["aisle"]
    assert table.tolist() == [[0.5, 0.5, n] for n in range(1, 5)]
    pd.DataFrame(table, index=["books", "garden", "tea", "toys"]).to_csv(tmp_path / "v")
    again = gnnfair.prepare("tables", **shop(), vectors=f"aisle={tmp_path / 'v'}").graph.items.tables["aisle"]
    np.testing.assert_array_equal(again, table)


def test_a_folder_wins_over_a_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gnnfair.prepare("tables", **shop(), out="synthetic")
    assert (gnnfair.load("synthetic").n_users, gnnfair.load().n_users) == (300, 12_000)


def test_pairs_that_cannot_fit_are_foreseen(notes):
    n = np.arange(40_000)
    clicks = pd.DataFrame({"u": np.tile(n, 2), "i": np.repeat(["hit", "other"], len(n))})
    gnnfair.prepare(
        "tables", users=pd.DataFrame({"u": n, "y": n % 2}), clicks=clicks, user_id="u", item_id="i"
    )
    assert "held in memory. The most popular item, hit, has 40,000 users" in notes.text


def test_predict_refuses_other_vectors_of_the_same_width(tmp_path):
    def prepared(vectors, rows=slice(None)):
        vectors.to_csv(tmp_path / "v.csv")
        tables = shop()
        return gnnfair.prepare(
            "tables", **tables | {"clicks": tables["clicks"][rows]}, vectors=f"aisle={tmp_path / 'v.csv'}"
        )

    vectors = pd.DataFrame(np.eye(4), index=["books", "garden", "tea", "toys"])
    gnnfair.train(prepared(vectors), model="mlp", label="buys", sens_attr="sex", epochs=1, out=tmp_path / "r")
    assert len(gnnfair.predict(tmp_path / "r", prepared(vectors + 1e-6, slice(600))))
    with pytest.raises(InputError, match="other vectors than the run for 4 values of aisle"):
        gnnfair.predict(tmp_path / "r", prepared(vectors.set_axis(vectors.index[::-1])))


@pytest.mark.parametrize(
    ("in_table", "in_clicks", "message"),
    [
        ("{:03}".format, str, r"id '\d\d?' where .* has '0\d+'"),
        (lambda i: f"{'U' if i > 20 else 'u'}{i}", "u{}".format, r"id 'u\d+' where .* has 'U\d+'"),
        (lambda i: 7 * i, lambda i: f"{7 * i:,}".replace(",", "."), r"id '[12]\.\d+' where"),
        (lambda i: 5 * i, lambda i: f"{5 * i:,}", r"id '1,\d+' where .* has 1\d+"),
    ],
)
def test_ids_spelled_in_two_ways_are_refused(in_table, in_clicks, message):
    with pytest.raises(InputError, match=message):
        gnnfair.prepare("tables", **shop(in_table) | {"clicks": shop(in_clicks)["clicks"]})


def test_letter_case_may_tell_ids_apart(notes):
    tables = shop(lambda i: f"{'aA'[i % 2]}{i // 2}")
    steps = gnnfair.prepare("tables", **tables | {"users": tables["users"][:100]}).steps
    unknown = (~tables["clicks"]["person"].isin(tables["users"]["person"][:100])).sum()
    assert [step.dropped for step in steps if step.reason.startswith("user unknown")] == [unknown]
    assert f"{unknown} of 1,200 clicks name a user" in notes.text


def test_values_that_mean_missing(tmp_path, capsys):
    (tmp_path / "u.csv").write_text(
        "id,y,sex,age,debt\n1,-1,f,30,-1\n2,1,unknown,Unknown,0\n3,1,m,-1.0,2\n4,-1,m,50,0\n"
    )
    (tmp_path / "e.csv").write_text("uid1,uid2\n1,2\n")

    def missing(*values):
        tables = ["--users", tmp_path / "u.csv", "--edges", tmp_path / "e.csv", "--label", "y"]
        flags = ["--bin", "age=40", "--missing-values", *values, "--overwrite", "--out", tmp_path / "g"]
        assert run_cli("prepare", "tables", *tables, *flags) == 0
        graph = gnnfair.load(tmp_path / "g")
        return graph.users.join(graph.features).isna().sum().to_dict()

    assert missing("Unknown", "-1") == {"y": 0, "sex": 1, "age": 2, "debt": 1}
    assert "1 in sex, 2 in age, 1 in debt" in capsys.readouterr().err
    assert missing("Unknown", "Age=-1") == {"y": 0, "sex": 1, "age": 2, "debt": 0}


def test_tables_without_headers_and_with_thousands(tmp_path):
    (tmp_path / "u").write_text('ann,f,1,"45,781",0.5\nbob,m,0,950,1.25\ncy,f,0,"1,200",2\n')
    (tmp_path / "c").write_text("ann,tea\nbob,tea\nann,ink\n")
    columns = {"user_id": 1, "item_id": 2, "sens_attr": 2, "label": 3, "features": [4, 5]}
    graph = gnnfair.prepare("tables", users=tmp_path / "u", clicks=tmp_path / "c", **columns).graph
    assert pairs_of(graph) == [("ann", "ink"), ("ann", "tea"), ("bob", "tea")]
    assert graph.features["4"].tolist() == [45781, 950, 1200]


def test_jds_counts_say_why_they_differ(raw, tmp_path, monkeypatch, capsys):
    rows = {step.table: step.left for step in reversed(gnnfair.prepare("jd", raw / "jd").steps)}
    monkeypatch.setattr(jd, "PUBLISHED_ROWS", rows)
    assert run_cli("prepare", "jd", raw / "jd", "--preset", "study", "--out", tmp_path / "g") == 0
    assert "a third of its clicks" in " ".join(capsys.readouterr().out.split())


def test_every_setting_is_a_documented_keyword():
    keywords = inspect.signature(gnnfair.prepare).parameters
    settings = {field.name for kind in (JDOptions, TableOptions) for field in dataclasses.fields(kind)}
    assert set(keywords) - settings == {
        "recipe",
        "raw",
        "out",
        "overwrite",
        "users",
        "items",
        "clicks",
        "edges",
    }
    assert settings <= set(keywords)
    documented = re.findall(
        r"\w+", " ".join(re.findall(r"^[a-z][\w, ]+$", inspect.getdoc(gnnfair.prepare), re.M))
    )
    assert sorted(documented) == sorted(keywords)


def test_two_commands_never_share_one_out(tmp_path):
    refusals = []

    def meanwhile(*_):
        if not refusals:
            with pytest.raises(InputError, match="Another process is writing") as refusal:
                gnnfair.prepare("tables", **shop(), fields=3, overwrite=True, out=tmp_path / "g")
            refusals.append(refusal)

    shop()["clicks"].to_csv(tmp_path / "clicks.csv", index=False)
    with progress.reporting_to(meanwhile):
        gnnfair.prepare("tables", **shop() | {"clicks": tmp_path / "clicks.csv"}, out=tmp_path / "g")
    assert refusals
    assert gnnfair.load(tmp_path / "g").items.n_fields == 10


def test_a_killed_command_keeps_the_old_graph_and_leaves_no_copy_for_good(tmp_path):
    (tmp_path / "u").write_text("id,y\n1,0\n2,1\n")
    (tmp_path / "e").write_text("1 2\n")
    tables = {"users": str(tmp_path / "u"), "edges": str(tmp_path / "e"), "out": str(tmp_path / "g")}
    old = gnnfair.prepare("tables", **tables).graph.digest()
    dying = "import os, gnnfair; os.fsync = lambda _: os._exit(9); "
    dying += f"gnnfair.prepare('tables', label='y', overwrite=True, **{tables})"
    assert subprocess.run([sys.executable, "-c", dying], check=False).returncode == 9
    assert gnnfair.load(tmp_path / "g").digest() == old
    assert sorted(path.name for path in tmp_path.iterdir()) == ["e", "g", "g.partial", "u"]
    gnnfair.prepare("tables", **tables, label="y", overwrite=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["e", "g", "u"]
