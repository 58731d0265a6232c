"""What release 0.1.0 stored opens whole, through the public commands and functions alone.

`stored/make_samples.py` made the samples. Never make them again with newer code.
"""

import json
import shutil
import tarfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gnnfair
from gnnfair import fairness
from gnnfair.models import trees
from tests.helpers import read_json, run_cli

needs_lightgbm = pytest.mark.skipif(not find_spec("lightgbm"), reason="needs the extra lightgbm")
RUNS = ["catgcn", "rhgn", "features", "drop-edges", "drop-clicks", "fairgnn", "classes", "spelling", "tree"]
REPAIRS = ["run", "classes", "unseeded", "seeded", "deterministic"]


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(Path(__file__).parent / "stored/release-0.1.0.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    place = json.dumps(str(folder))[1:-1].encode()
    for file in folder.rglob("*.json"):
        file.write_bytes(file.read_bytes().replace(b"/SAMPLES", place))
    return folder


@pytest.fixture(autouse=True)
def _among_the_samples(unpacked, monkeypatch):
    monkeypatch.chdir(unpacked)


@pytest.fixture
def printed(capsys):
    def run(*words):
        capsys.readouterr()
        assert run_cli(*words, "--json") == 0
        return json.loads(capsys.readouterr().out)

    return run


def assert_holds(file, expected_file):
    """Every stored column is there, with the stored values."""
    expected = pd.read_csv(expected_file)
    pd.testing.assert_frame_equal(pd.read_csv(file)[expected.columns], expected, check_dtype=False, atol=1e-5)


@pytest.mark.parametrize("name", [*RUNS, pytest.param("boosted", marks=needs_lightgbm)])
def test_a_run_predicts_what_it_stored_on_the_split_that_it_had(name, tmp_path):
    assert run_cli("predict", f"runs/{name}", "--out", tmp_path / "again.csv") == 0
    assert_holds(tmp_path / "again.csv", f"runs/{name}/predictions.csv")


@pytest.mark.parametrize(("name", "data"), [("catgcn", "clicks"), ("drop-edges", "links"), ("tree", "links")])
def test_a_run_predicts_on_data_that_has_moved(name, data, tmp_path):
    found = gnnfair.predict(f"runs/{name}", shutil.copytree(data, tmp_path / "moved"))
    stored = pd.read_csv(f"runs/{name}/predictions.csv")
    assert found["id"].tolist() == stored["id"].tolist()
    np.testing.assert_allclose(found["score"], stored["score"], atol=1e-5)


@pytest.mark.parametrize("folder", [f"runs/{n}" for n in RUNS] + [f"repairs/{n}" for n in REPAIRS])
def test_an_audit_finds_the_stored_gaps(folder, printed):
    found, stored = printed("audit", folder), read_json(Path(folder, "metrics.json"))["fairness"]
    assert set(found) >= set(stored)
    for metric in ("statistical_parity", "accuracy_parity"):
        assert found["sex"][metric]["gap"] == pytest.approx(stored["sex"][metric]["gap"])


def test_a_runs_other_columns_can_be_audited(printed):
    people = pd.read_csv("runs/features/predictions.csv").merge(pd.read_csv("people.csv")[["id", "town"]])
    rates = (people["prediction"] == "yes")[people["split"] == "test"].groupby(people["town"]).mean()
    found = printed("audit", "runs/features", "--sens-attr", "town")
    assert found["town"]["statistical_parity"]["gap"] == pytest.approx(rates.max() - rates.min())
    assert run_cli("audit", "runs/features", "--given", "degree") == 0


def test_a_scan_finds_what_it_found(printed):
    found, stored = printed("scan", "runs/features"), read_json(Path("expected/scan.json"))
    assert found["scanned_rows"] == stored["scanned_rows"]
    assert (found["subgroup"], found["score"]) == (stored["subgroup"], pytest.approx(stored["score"]))


@pytest.mark.parametrize("name", ["features", "classes", "spelling", "tree"])
def test_a_run_is_repaired_on_its_own_split(name, tmp_path):
    flags = ["--sens-attr", "sex", "--constraint", "statistical-parity", "--out", tmp_path / "fair"]
    assert run_cli("postprocess", f"runs/{name}", *flags) == 0
    found, stored = (
        pd.read_csv(tmp_path / "fair/predictions.csv"),
        pd.read_csv(f"runs/{name}/predictions.csv"),
    )
    assert found[["id", "split", "label"]].equals(stored[["id", "split", "label"]])
    assert found["original_prediction"].equals(stored["prediction"])


@pytest.mark.parametrize(
    "folders",
    [
        "runs/rhgn",
        "runs/classes",
        "runs/fairgnn",
        "runs/tree",
        "repairs/run",
        "repairs/classes",
        "repairs/seeded",
        "runs/features runs/drop-edges repairs/run",
        "study",
        "fronts/tree",
        "fronts/network",
        "fronts/network/models/0",
    ],
)
def test_a_page_is_written_again(folders, tmp_path, printed):
    assert printed("report", *folders.split(), "--no-scan", "--out", tmp_path / "page.html")["findings"]
    assert "<table" in (tmp_path / "page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("table", ["scores", "scores-without-ids"])
@pytest.mark.parametrize("name", ["unseeded", "seeded", "deterministic"])
def test_a_rule_keeps_its_decisions(name, table, tmp_path):
    assert run_cli("apply", f"repairs/{name}/rule.json", f"{table}.csv", "--out", tmp_path / "new.csv") == 0
    assert_holds(tmp_path / "new.csv", f"expected/{name}-{table}.csv")


@pytest.mark.parametrize("name", ["run", "classes"])
def test_a_runs_rule_agrees_with_its_stored_decisions(name):
    stored = Path("repairs", name, "predictions.csv")
    found = gnnfair.apply(f"repairs/{name}/rule.json", stored)
    assert found["prediction"].tolist() == pd.read_csv(stored)["prediction"].tolist()


def test_a_rule_from_python_keeps_its_decisions(tmp_path):
    flags = ["--score", "p", "--sens-attr", "sex", "--out", tmp_path / "new.csv"]
    assert run_cli("apply", "rule.json", "scores.csv", *flags) == 0
    assert_holds(tmp_path / "new.csv", "expected/rule.csv")
    rule, rows = (
        fairness.RandomizedPostProcessor.from_json(Path("rule.json").read_text()),
        pd.read_csv("scores.csv"),
    )
    for again in (rule, fairness.RandomizedPostProcessor.from_json(rule.to_json())):
        drawn = again.predict(rows["p"], sensitive=rows["sex"], ids=rows["id"], seed=5)
        assert drawn.tolist() == read_json(Path("expected/rule-seed-5.json"))


@pytest.mark.parametrize("name", ["clicks", "links"])
def test_a_prepared_graph_holds_its_users_and_trains(name):
    people = pd.read_csv("people.csv", index_col="id")
    users = gnnfair.load(name).users
    assert users["sex"].to_dict() == people["sex"].to_dict()
    run = gnnfair.train(name, model="mlp", epochs=1)
    assert run.predictions["label"].notna().sum() == people["buys"].notna().sum()


def test_a_study_is_given_again_and_loses_no_run(tmp_path):
    out = shutil.copytree("study", tmp_path / "study")
    before = {file: file.read_bytes() for file in out.glob("runs/*/predictions.csv")}
    assert run_cli("experiment", "study.toml", "--jobs", "1", "--out", out) == 0
    assert all(file.read_bytes() == content for file, content in before.items())
    found = pd.read_csv(out / "results.csv")
    assert found["mitigation"].tolist() == ["none", "penalty", "postprocess"]
    assert found["seeds"].tolist() == [2, 2, 2]


def test_a_studys_page_has_its_stored_means(tmp_path):
    page = gnnfair.make_report("study", out=tmp_path / "page.html").html()
    for accuracy in pd.read_csv("study/results.csv")["accuracy"]:
        assert f"{accuracy:.3f}" in page


@pytest.mark.parametrize(("name", "data"), [("tree", "people.csv"), ("network", "links")])
def test_a_front_opens_and_predicts_with_its_pick(name, data, tmp_path):
    front, stored = gnnfair.load_front(f"fronts/{name}"), pd.read_csv(f"fronts/{name}/front.csv")
    for column in ("gmean_inv", "fpr_diff", "val_gmean_inv", "val_fpr_diff"):
        np.testing.assert_allclose(front.table[column], stored[column])
    assert run_cli("predict", f"fronts/{name}", "--data", data, "--out", tmp_path / "new.csv") == 0
    assert_holds(tmp_path / "new.csv", f"expected/front-{name}.csv")


def test_a_fronts_tree_is_an_estimator():
    tree = gnnfair.load_front("fronts/tree").model(max_gap=1)
    found = tree.predict(pd.read_csv("people.csv")[tree.feature_names_in_])
    assert found.tolist() == pd.read_csv("expected/front-tree.csv")["prediction"].tolist()


def test_a_study_of_fronts_is_given_again_and_loses_no_search(tmp_path):
    out = shutil.copytree("pareto-study", tmp_path / "study")
    before = {file: file.read_bytes() for file in out.glob("searches/*.json")}
    assert run_cli("pareto", ".", "--study", "pareto-study.toml", "--jobs", "1", "--out", out) == 0
    assert all(file.read_bytes() == content for file, content in before.items())
    found, stored = pd.read_csv(out / "results.csv"), pd.read_csv("pareto-study/results.csv")
    np.testing.assert_allclose(found.filter(like="hypervolume"), stored.filter(like="hypervolume"))


@pytest.mark.parametrize(
    "kind", ["FairDecisionTree", "FairGeneticPruning", pytest.param("FairLGBM", marks=needs_lightgbm)]
)
def test_a_tree_keeps_its_scores(kind):
    stored = read_json(Path(f"trees/{kind}.json"))
    rows = pd.read_csv("people.csv").dropna(subset="buys")[["spend", "visits", "job"]]
    tree = getattr(trees, kind).from_data(stored["model"])
    np.testing.assert_allclose(tree.predict_proba(rows)[:, 1], stored["scores"], atol=1e-7)


def test_a_row_added_to_a_study_gets_the_splits_of_its_stored_runs(tmp_path):
    out = shutil.copytree("study", tmp_path / "study")
    stored = {run.name for run in out.glob("runs/*")}
    for _ in range(2):  # the second start reads what the first wrote
        study = gnnfair.experiment("study.toml", mitigations=["none", "reweight"], jobs=1, out=out)
        assert [Path(run).name in stored for run in study.runs["run"].unique()] == [True, True, False, False]
        assert (study.unpaired, set(study.comparisons["seeds"])) == ([], {2})
        shutil.rmtree(out / study.runs["run"].iloc[-1])
