"""The named data sets, their downloads, and `describe`."""

import functools
import hashlib
import http.server
import json
import shutil
import threading
from dataclasses import replace
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import savemat

import gnnfair
from gnnfair import InputError
from gnnfair.data_process.named.catalogue import DATA_SETS
from gnnfair.graph.homophily import homophily
from gnnfair.graph.neighbours import user_neighbours
from tests.helpers import run_cli, shop


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A folder served on loopback in the publishers' place, and an empty cache."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            server.asked.append(self.path)

    (tmp_path / "served").mkdir()
    server = http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path / "served")
    )
    server.asked, server.folder = [], tmp_path / "served"
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setenv("GNNFAIR_MIRROR", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("GNNFAIR_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield server
    server.shutdown()
    server.server_close()


def publish(name, folder, monkeypatch):
    """Make these made-up files the published ones."""
    checksums = {
        address: hashlib.sha256((folder / unquote(address.rpartition("/")[2])).read_bytes()).hexdigest()
        for address in DATA_SETS[name].downloads
    }
    monkeypatch.setitem(DATA_SETS, name, replace(DATA_SETS[name], downloads=checksums))


def write_pokec(folder, stem="region_job"):
    n = np.arange(200)
    table = {
        "user_id": 900 - 3 * n,
        "region": n // 7 % 2,
        "AGE": 20 + n % 31,
        "I_am_working_in_field": n % 6 - 1,
    }
    pd.DataFrame(table).to_csv(folder / f"{stem}.csv", index=False)
    (folder / f"{stem}_relationship.txt").write_text("900\t897\n897\t303\n")


@pytest.mark.parametrize(
    ("name", "counts", "classes", "groups"),
    [
        ("nba", (403, 95, 10_621), {0: 154, 1: 159}, {0: 296, 1: 107}),
        ("german", (1000, 26, 21_742), {-1: 300, 1: 700}, {"Female": 310, "Male": 690}),
        ("bail", (18_876, 16, 311_870), {0: 11_772, 1: 7_104}, {0: 9_317, 1: 9_559}),
        ("credit", (30_000, 12, 137_377), {0: 6_636, 1: 23_364}, {0: 27_315, 1: 2_685}),
    ],
)
def test_the_real_files_download_and_give_the_published_counts(shared, mirror, name, counts, classes, groups):
    shutil.copytree(
        shared / "data/graphs" / name, mirror.folder, dirs_exist_ok=True, copy_function=shutil.copyfile
    )
    found = gnnfair.describe(name.upper(), download=True)
    assert (tuple(found.counts.values())[:3], found.classes) == (counts, classes)
    assert found.groups[DATA_SETS[name].sens_attr].users.to_dict() == groups
    # For credit, the links that follow from the table against the published list.
    assert gnnfair.load(name).digest() == gnnfair.load(shared / "data/graphs" / name).digest()


def test_time_and_the_sensitive_column_are_features_only_on_request(shared):
    folder = shared / "data/graphs/bail"
    plain = gnnfair.train(folder, epochs=1).metadata.data
    assert not {"TIME", "WHITE", "RECID"} & set(plain.features)
    assert (plain.determined_by_a_feature, plain.sensitive_features) == ({}, [])
    asked = gnnfair.train(folder, epochs=1, with_feature=["time", "WHITE"]).metadata.data
    assert (len(asked.features), asked.sensitive_features) == (18, ["WHITE"])
    assert asked.determined_by_a_feature == {"RECID": "TIME"}
    assert gnnfair.describe(folder).clues.query("gives_away")[
        ["column", "is_feature"]
    ].to_numpy().tolist() == [["TIME", False]]


def test_unlabelled_players_stay_in_the_graph_and_out_of_the_splits(shared):
    found = gnnfair.train(shared / "data/graphs/nba", epochs=1).predictions
    assert (len(found), found.split.isna().sum(), found.id.max()) == (403, 90, 1171330003629273088)


def test_nothing_is_fetched_unless_asked_and_then_only_once(mirror, monkeypatch, tmp_path, capsys):
    write_pokec(mirror.folder)
    publish("pokec-z", mirror.folder, monkeypatch)
    assert run_cli("train", "--data", "pokec-z") == 2
    assert ("--download" in capsys.readouterr().err, mirror.asked) == (True, [])
    assert run_cli("train", "--data", "pokec-z", "--download", "--epochs", 1, "--out", tmp_path / "run") == 0
    labels = gnnfair.predict(tmp_path / "run").label
    assert (labels.isna().sum(), labels.value_counts().to_dict()) == (34, {1: 132, 0: 34})
    assert len(mirror.asked) == 2
    (tmp_path / "cache/downloads/pokec-z/region_job.csv").write_text("spoilt")
    with pytest.raises(InputError, match="damaged in the cache"):
        gnnfair.predict(tmp_path / "run")
    assert gnnfair.load("pokec-z", download=True).n_users == 200


def test_a_wrong_or_absent_download_is_not_kept(mirror, tmp_path):
    with pytest.raises(InputError, match=r"could not be downloaded.*404"):
        gnnfair.load("nba", download=True)
    (mirror.folder / "nba.csv").write_text("something else")
    with pytest.raises(InputError, match="checksum differs"):
        gnnfair.load("nba", download=True)
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_a_folder_is_never_answered_from_a_stale_cache(tmp_path):
    write_pokec(tmp_path)
    assert gnnfair.load(tmp_path).counts()["links"] == 2
    (tmp_path / "region_job_relationship.txt").write_text("900\t897\n897\t900\n")
    assert gnnfair.load(tmp_path).counts()["links"] == 1
    write_pokec(tmp_path, "region_job_2")
    with pytest.raises(InputError, match="pokec-z, pokec-n"):
        gnnfair.load(tmp_path)
    assert gnnfair.load(tmp_path / "region_job_2.csv").name == "pokec-n"


MOVIELENS = {
    "ml-100k": {
        "u.user": "2|35|F|other|T8H1N\n1|34|M|writer|05201\n",
        "u.item": "".join(f'{i}|"Misérables, Les|||http://x|0|{i % 2}|0|0|0|1{"|0" * 13}\n' for i in (7, 8)),
        "u.data": "1\t7\t3\t88\n2\t7\t1\t89\n2\t8\t5\t90\n",
    },
    "ml-1m": {
        "users.dat": "2::F::35::10::48067-1\n1::M::25::16::05201\n",
        "movies.dat": '7::"Misérables: Les (1995)::Action|Comedy\n8::Up, Down::Comedy\n',
        "ratings.dat": "1::7::3::88\n2::7::1::89\n2::8::5::90\n",
    },
}


@pytest.mark.parametrize("release", MOVIELENS)
def test_movielens_in_its_own_layout(mirror, monkeypatch, tmp_path, release):
    (tmp_path / release).mkdir()
    for file, content in MOVIELENS[release].items():
        (tmp_path / release / file).write_text(content, encoding="latin-1")
    shutil.make_archive(mirror.folder / release, "zip", tmp_path, release)
    name = release.replace("ml", "movielens")
    publish(name, mirror.folder, monkeypatch)
    graph = gnnfair.load(name, download=True)
    assert graph.users[["gender", "bin_age"]].to_numpy().tolist() == [["M", 0], ["F", 1]]
    assert graph.items.relations["click"].tolist() == [[0, 0], [1, 0], [1, 1]]
    assert graph.users["occupation"].dtype == "category"
    assert (graph.items.values["genres"], graph.items.attributes["genres"].tolist()) == (
        ["Action|Comedy", "Comedy"],
        [0, 1],
    )


def test_homophily_against_counting_every_link(clicks):
    neighbours, codes = (
        user_neighbours(clicks),
        np.random.default_rng(0).integers(-1, 2, 600) + clicks.users.gender.to_numpy(),
    )
    ends = np.array(
        [(codes[u], codes[v]) for u, v in zip(*neighbours.matrix().nonzero(), strict=True) if u != v]
    )
    ends = ends[(ends >= 0).all(axis=1)]
    assert homophily(neighbours, codes).observed == pytest.approx(np.mean(ends[:, 0] == ends[:, 1]))
    binary = ends.clip(max=1)
    assert homophily(neighbours, codes.clip(max=1)).adjusted == pytest.approx(np.corrcoef(binary.T)[0, 1])


def test_describe_against_pandas(tmp_path, capsys):
    tables = shop()
    users = tables["users"].assign(
        sex=lambda t: t.sex.mask(t.age > 75), paid=lambda t: (t.buys == "yes") * t.spend
    )
    gnnfair.prepare(
        "tables",
        **tables | {"users": users},
        features=["paid", "age"],
        label="buys",
        sens_attr="sex",
        out=tmp_path / "g",
    )
    assert run_cli("describe", tmp_path / "g", "--json") == 0
    found = json.loads(capsys.readouterr().out)
    users["degree"] = users.person.map(tables["clicks"].groupby("person").sku.nunique()).fillna(0)
    for row, (_, members) in zip(found["groups"]["sex"], users.groupby("sex", dropna=False), strict=True):
        expected = [
            len(members),
            (members.buys == "yes").mean(),
            members.degree.mean(),
            members.degree.median(),
        ]
        assert [
            row[name] for name in ("users", "share_yes", "mean_degree", "median_degree")
        ] == pytest.approx(expected)
    assert found["homophily"]["buys"]["adjusted"] == 1
    leaks = {clue["column"]: clue["is_feature"] for clue in found["clues"] if clue["gives_away"]}
    assert leaks == {"paid": False, "spend": False, "a click on aisle toys": True}
    assert all(
        abs(clue["balanced_accuracy"] - 0.5) < 0.1 for clue in found["clues"] if clue["target"] == "sex"
    )
    assert run_cli("describe", tmp_path / "g") == 0
    assert "GIVES IT AWAY" in capsys.readouterr().out


def write_college(file):
    n = np.arange(300)
    info = np.column_stack([n % 4, n // 4 % 3, n % 5, n % 2, n % 7, 2004 + n % 3, 60_000 * (n % 2) + n % 3])
    friends = sparse.coo_array((np.ones(299), (n[1:], n[:-1])), shape=(300, 300))
    savemat(file, {"A": (friends + friends.T).tocsc(), "local_info": info.astype(np.uint16)})
    return info


def test_in_facebook100_zero_is_unknown(mirror, monkeypatch):
    file = mirror.folder / "Johns Hopkins55.mat"
    info = write_college(file)
    publish("johns-hopkins55", mirror.folder, monkeypatch)
    graph = gnnfair.load("Johns_Hopkins55", download=True)
    assert graph.digest() == gnnfair.load(file).digest() == gnnfair.load(mirror.folder).digest()
    assert graph.counts() == {"users": 300, "features": 4, "fields": 1, "links": 299}
    assert graph.users["student"][:4].tolist() == [pd.NA, 1, 0, 0]
    assert graph.features["major"].cat.categories.tolist() == [1, 2, 3, 4]
    assert graph.fields[:6, 0].tolist() == [0, 4, 2, 3, 1, 5]
    run = gnnfair.train(file, model="mlp", epochs=1)
    assert run.predictions["label"].fillna(0).tolist() == info[:, 1].tolist()
    assert list(run.audits["student"].groups) == [0, 1]


def test_another_matlab_file_is_refused(tmp_path):
    savemat(tmp_path / "other.mat", {"A": np.eye(3)})
    write_college(tmp_path / "cut.mat")
    (tmp_path / "cut.mat").write_bytes((tmp_path / "cut.mat").read_bytes()[:2000])
    for name, message in (("other.mat", "not a Facebook100 file"), ("cut.mat", "not a whole MATLAB file")):
        with pytest.raises(InputError, match=message):
            gnnfair.load(tmp_path / name)


def test_incomes_codes_are_categories(tmp_path):
    codes = dict.fromkeys(DATA_SETS["income"].categorical, (2.0, 11.0, 2.0))
    pd.DataFrame({"age": [73, 33, 40], "race": 0.0, "income": [0, 1, 0], **codes}).to_csv(
        tmp_path / "income.csv", index=False
    )
    np.savetxt(tmp_path / "income_edges.txt", [[0, 2]])
    for _ in ("built", "cached"):
        graph = gnnfair.load(tmp_path)
        assert list(graph.features.select_dtypes("category")) == list(codes)
        assert (graph.features["age"].tolist(), graph.counts()["links"]) == ([73, 33, 40], 1)


@pytest.mark.parametrize("name", ["income.csv", "credit.csv", "german.csv"])
def test_a_users_own_table_may_have_a_data_sets_name(tmp_path, name):
    shop()["users"].to_csv(tmp_path / name, index=False)
    run = gnnfair.train(tmp_path / name, model="mlp", label="buys", sens_attr="sex", epochs=1)
    assert len(run.predictions) == 300


def test_the_real_cornell_and_income_files_give_the_published_counts(shared):
    cornell = gnnfair.load(shared / "data/graphs/facebook100/Cornell5.mat")
    assert (cornell.n_users, cornell.counts()["links"]) == (18_660, 790_777)
    assert cornell.users["gender"].value_counts().to_dict() == {1: 8_135, 2: 8_687}
    income = gnnfair.load(shared / "data/graphs/income")
    assert (income.n_users, *income.users[["income", "race"]].sum()) == (14_821, 3_210, 4_685)
