"""What an auditor asks of `gnnfair audit`: parts, clusters, bins, the table, the gate and the graph."""

import json

import numpy as np
import pandas as pd
import pytest

import gnnfair
from gnnfair import InputError, fairness
from gnnfair.graph import Graph, undirected
from tests.helpers import run_cli

COLUMNS = {"prediction": "p", "sens_attr": "g"}


def counted(*cells, columns=("g",)):
    """Each cell is its columns' values, then the numbers selected and of people."""
    rows = [(*values, int(n < selected)) for *values, selected, size in cells for n in range(size)]
    return pd.DataFrame(rows, columns=[*columns, "p"])


def failures(table, limit="statistical_parity=0.1", **options):
    return " ".join(gnnfair.audit(table, **COLUMNS, fail_above=limit, **options).failures)


def test_a_tiny_group_decides_no_gate():
    assert not failures(counted(("a", 500, 1000), ("b", 490, 1000), ("a2", 1, 1)))
    assert "is 0.2, above 0.1" in failures(counted(("a", 600, 1000), ("b", 400, 1000), ("c", 0, 1)))
    assert "cannot be told" in failures(counted(("a", 500, 1000), ("b", 1, 2)))


def test_a_missing_figure_fails_the_gate(notes):
    table = counted(("a", 50, 100), ("b", 50, 100), ("c", 50, 100))
    table["y"] = table.p.where(table.g != "c", 0)
    assert "undefined for c" in failures(table, {"equal-opportunity": 0.1}, label="y")
    assert "The audit fails" in notes.text


@pytest.mark.parametrize("metric", ["conditional_demographic_parity", "statistical_parity"])
def test_strata_that_cancel_fail_the_gate(metric):
    cells = ("f", 0, 80, 100), ("m", 0, 40, 100), ("f", 1, 40, 100), ("m", 1, 80, 100)
    table = counted(*cells, columns="gx")
    assert not failures(table)
    assert "is 0.4, above 0.1" in failures(table, f"{metric}=0.1", given="x")
    assert "where x = 1 is 0.4" in failures(table, by="x")


def test_a_tiny_part_decides_no_gate_and_a_large_one_without_a_figure_fails():
    cells = [("f", "cook", 50, 100), ("m", "cook", 50, 100), ("f", "chief", 0, 1), ("m", "chief", 1, 1)]
    assert not failures(counted(*cells, columns=("g", "job")), by="job")
    lopsided = counted(*cells, ("m", "driver", 50, 100), columns=("g", "job"))
    assert "where job = driver" in failures(lopsided, by="job")


def test_attributes_share_one_correction():
    table = counted(("a", 540, 1000), ("b", 490, 1000))
    table = table.assign(**dict.fromkeys("hij", table.g))
    assert gnnfair.audit(table, **COLUMNS).findings
    assert not gnnfair.audit(table, prediction="p", sens_attr=[*"ghij"]).findings


@pytest.mark.parametrize("name", ["id", "ID", "applicant_id"])
def test_repeated_ids_are_people(tmp_path, notes, name):
    people = counted(("a", 12, 20), ("b", 8, 20))
    table = pd.concat([people.assign(**{name: [f"p{n}" for n in range(40)]})] * 10)
    table.to_csv(tmp_path / "t.csv", index=False)
    for source in (table, tmp_path / "t.csv"):
        assert not gnnfair.audit(source, **COLUMNS).findings
        assert gnnfair.audit(source, **COLUMNS, cluster="none").findings
    assert "400 rows hold 40 people" in notes.text
    homes = table.rename(columns={name: "home"})
    assert gnnfair.audit(homes, **COLUMNS).findings
    assert not gnnfair.audit(homes, **COLUMNS, cluster="home").findings


def test_blank_ids_are_not_one_person(notes):
    table = counted(("a", 120, 200), ("b", 80, 200)).assign(id=None)
    assert gnnfair.audit(table, **COLUMNS).findings
    assert not notes.text


@pytest.mark.parametrize("step", [1, 0.25])
def test_a_quantity_needs_bins(tmp_path, step):
    ages = np.arange(2000) % 50 * step + 40 - 25 * step
    table = pd.DataFrame({"g": ages, "p": np.arange(2000) < np.where(ages < 40, 1200, 900)})
    table.to_csv(tmp_path / "t.csv", index=False)
    for source in (table, tmp_path / "t.csv"):
        with pytest.raises(InputError, match="--bin g="):
            gnnfair.audit(source, **COLUMNS)
        found = gnnfair.audit(source, **COLUMNS, bin="g=40")["g"]["statistical_parity"].finding
        assert (found.group, found.gap) == (">=40", pytest.approx(0.15))
        assert len(gnnfair.audit(source, **COLUMNS, categorical="g")["g"].groups) == 50
    assert len(gnnfair.audit(table.astype({"g": "category"}), **COLUMNS)["g"].groups) == 50


def test_the_auditors_table_is_saved_as_text(tmp_path, capsys):
    cells = ("=A1+1", 30, 100), ("m", 100, 200), ("Unknown", 0, 20), ("-1", 0, 5)
    counted(*cells).to_csv(tmp_path / "t.csv", index=False)
    command = [
        "audit",
        tmp_path / "t.csv",
        "--prediction",
        "p",
        "--sens-attr",
        "g",
        "--csv",
        tmp_path / "o.csv",
    ]
    assert run_cli(*command, "--missing-values", "Unknown", "-1") == 0
    saved = pd.read_csv(tmp_path / "o.csv").set_index("group")
    assert saved["count"].to_dict() == {"'=A1+1": 100, "m": 200, "(unknown)": 25}
    assert saved.loc["'=A1+1", ["impact_ratio", "below_four_fifths"]].tolist() == [0.6, True]
    assert run_cli(*command) == 2
    assert "already exists" in capsys.readouterr().err


def test_a_metric_of_ones_own_is_audited_and_gated(tmp_path, monkeypatch, capsys):
    source = "def missed(y_true, y_pred):\n    return (y_true > y_pred).mean()\n"
    (tmp_path / "my_metrics.py").write_text(source)
    table = counted(("a", 90, 100), ("b", 60, 100)).assign(y=1)
    table.to_csv(tmp_path / "t.csv", index=False)
    monkeypatch.chdir(tmp_path)
    flags = (
        "--label y --prediction p --sens-attr g --metrics my_metrics:missed --fail-above missed=0.2 --json"
    )
    assert run_cli("audit", "t.csv", *flags.split()) == 1
    printed = json.loads(capsys.readouterr().out)["g"]["missed"]
    own = {"missed": lambda y_true, y_pred: (y_true > y_pred).mean()}
    assert printed == gnnfair.audit(table, label="y", metrics=own, **COLUMNS).to_dict()["g"]["missed"]
    assert printed["by_group"] == {"a": 0.1, "b": 0.4}


def test_pages_name_the_label_the_score_and_the_threshold():
    table = pd.DataFrame({"repaid": [0, 1, 1, 0] * 9, "risk": [0.2, 0.4, 0.7] * 12, "g": [*"ab"] * 18})
    columns = {"label": "repaid", "score": "risk"}
    page = gnnfair.audit(table, **columns, sens_attr="g", threshold=0.3).report()
    assert "The label is repaid, the score is risk, and the threshold is 0.3." in page.subtitle
    assert (
        "The label is repaid and the score is risk."
        in gnnfair.scan(table, **columns, features="g").report().html()
    )


def test_a_label_of_zero_can_mean_unlabelled():
    table = counted(("a", 5, 10), ("b", 5, 10)).assign(p=lambda rows: rows.p + 1, y=[0, 1, 2, 1] * 5)
    for mark in (0, "0"):
        assert gnnfair.audit(table, label="y", unlabelled=mark, **COLUMNS)["g"].by_group["size"].sum() == 15


@pytest.fixture(scope="module")
def network():
    rng = np.random.default_rng(0)
    ends = rng.integers(900, size=(2, 2700))
    users = pd.DataFrame(
        {"g": rng.choice([*"ab"], 900), "age": rng.integers(18, 80, 900)}, 7 + np.arange(900)
    )
    return Graph(users=users, links=undirected(*ends, n_users=900))


@pytest.mark.parametrize("attribute", ["g", "age"])
def test_a_graph_adds_its_views_to_predictions_made_elsewhere(network, attribute):
    links = network.links.toarray() & ~np.eye(900, dtype=bool)
    groups = network.users.g.to_numpy(str) if attribute == "g" else network.users.age.to_numpy() >= 40
    degree = links.sum(axis=1)
    share = (links & (groups[:, None] == groups)).sum(axis=1) / np.where(degree, degree, np.nan)
    is_hurt = (share < 0.5) & (groups == groups[0])
    rows = pd.DataFrame(
        {"id": network.users.index.astype(str), "p": np.where(is_hurt, 0, np.arange(900) % 2)}
    )
    rows = rows.sample(700, random_state=0)
    options = {"prediction": "p", "sens_attr": attribute, "bin": ["age=40"] * (attribute == "age")}
    result = gnnfair.audit(rows, graph=network, given="degree", **options)

    by_degree, by_neighbours = result.views
    assert sum(band.users for band in by_degree.bands) == 700
    assert by_neighbours.bands[0].users == (share[rows.index] < 0.25).sum()
    found = [band.name for band in by_neighbours.bands if band.audit.findings]
    assert "25% to 50%" in found
    assert set(found) <= {"under 25%", "25% to 50%"}
    expected = fairness.conditional_demographic_parity(
        rows.p.to_numpy(), sensitive=groups[rows.index], given=degree[rows.index]
    )
    assert result.conditional[attribute].gap == pytest.approx(expected.gap)
    assert {"by_degree", "by_neighbours"} <= set(result.to_dict()[attribute]["statistical_parity"])
    assert {f"degree_{attribute}", f"neighbours_{attribute}"} <= set(result.report().figures)


def test_rows_that_are_not_in_the_graph_are_named(network):
    with pytest.raises(InputError, match=r"7 of the 20 ids .* such as 0, 1, 2"):
        gnnfair.audit(counted(("a", 5, 10), ("b", 5, 10)).assign(id=range(20)), graph=network, **COLUMNS)
    with pytest.raises(InputError, match="--id"):
        gnnfair.audit(counted(("a", 5, 10), ("b", 5, 10)), graph=network, **COLUMNS)


@pytest.mark.parametrize(
    ("command", "status", "words"),
    [
        ("cancel.csv --prediction p --sens-attr g --given x --fail-above statistical_parity=0.1", 1, "0.4"),
        ("people_x10.csv --prediction p --sens-attr g", 0, "no finding"),
        ("age.csv --prediction p --sens-attr age --bin age=40", 0, "13.7 points"),
        ("age.csv --prediction p --sens-attr age", 2, "--bin"),
        ("ranks.csv --prediction rank --sens-attr g", 2, "amounts"),
        ("aggregate.csv --prediction selected --sens-attr sex", 2, "a row for each group and outcome"),
        ("period.csv --label y --sens-attr g --positive-class high", 2, "'high' and 'high.'"),
    ],
)
def test_the_known_cases(shared, capsys, command, status, words):
    file, *flags = command.split()
    assert run_cli("audit", shared / "data/cases" / file, *flags) == status
    assert words in " ".join("".join(capsys.readouterr()).split())


def test_bins_keep_their_order_and_can_be_strata():
    table = counted(("a", 300, 600), ("b", 200, 600)).assign(age=np.arange(1200) % 60 + 18)
    names = ["<30", "[30, 50)", ">=50"]
    assert gnnfair.audit(table, prediction="p", sens_attr="age", bin="age=30,50")["age"].groups == names
    strata = gnnfair.audit(table, **COLUMNS, given="age", bin={"age": [30, 50]}).conditional["g"].strata
    assert set(strata.index) == set(names)


@pytest.mark.parametrize(("positive_is", "ratio"), [("good", "0.3333"), ("bad", "0.5")])
def test_strata_that_cancel_fail_the_four_fifths_rule(positive_is, ratio):
    cells = ("a", "x", 60, 100), ("b", "x", 20, 100), ("a", "z", 20, 100), ("b", "z", 60, 100)
    table = counted(*cells, columns=("g", "job"))
    options = COLUMNS | {"fail_below": "disparate_impact=0.8", "positive_is": positive_is}
    assert gnnfair.audit(table, **options).passed
    assert f"is {ratio}, below 0.8" in gnnfair.audit(table, **options, given="job").failures[0]


def test_two_spellings_of_a_group_are_refused_by_every_command():
    table = counted(("male", 60, 100), ("male.", 60, 100), ("female", 45, 100), ("female.", 45, 100))
    rng = np.random.default_rng(0)
    table = table.assign(y=rng.integers(2, size=len(table)), s=rng.random(len(table)))
    calls = [
        lambda **more: gnnfair.audit(table, **COLUMNS, **more),
        lambda **more: gnnfair.postprocess(table, label="y", score="s", sens_attr="g", **more),
        lambda **more: gnnfair.train(table, model="dt", label="y", sens_attr="g", **more),
    ]
    for call in calls:
        with pytest.raises(InputError, match=r"'female' and 'female\.'"):
            call()
        call(categorical="g")
    with pytest.raises(InputError, match="two spellings"):
        fairness.audit(y_pred=table.p, sensitive=table.g.replace({"male.": "Male ", "female.": "female"}))
    stray = counted(("male", 60, 100), ("male.", 1, 1), ("female", 45, 100))
    assert gnnfair.audit(stray, **COLUMNS)["g"].small_groups == ["male."]


def test_a_small_part_does_not_make_a_large_one_seem_blind():
    cells = ("a", "big", 500, 1000), ("b", "big", 500, 1000), ("a", "few", 1, 3), ("b", "few", 2, 3)
    page = gnnfair.audit(counted(*cells, columns=("g", "job")), **COLUMNS, by="job").report()
    said = " ".join(one.plain for one in page.findings)
    assert "no finding where job is big. A gap in selection rate of up to 4.4 points" in said
    assert "too few people to compare where job is few." in said


@pytest.mark.parametrize(
    ("options", "header"), [({}, "people"), ({"cluster": "who"}, "rows"), ({"weight": "w"}, "weight")]
)
def test_the_table_calls_only_people_people(options, header):
    table = counted(("a", 50, 100), ("b", 40, 100)).assign(who=np.arange(200) // 2, w=[1, 3] * 100)
    assert f">{header}</th>" in gnnfair.audit(table, **COLUMNS, **options).report().html()


@pytest.fixture
def repeated():
    """Forty people with ten equal rows each, whose gap of 20 points could well be chance."""
    people = counted(("a", 12, 20), ("b", 8, 20)).assign(person=range(40))
    return people.loc[people.index.repeat(10)].reset_index(drop=True)


@pytest.mark.parametrize("form", ["index", "beside a row number", "Employee ID", "file"])
def test_people_who_repeat_are_noticed_however_they_are_given(repeated, form, tmp_path):
    assert gnnfair.audit(repeated, **COLUMNS).findings
    table = repeated.rename(columns={"person": form if form == "Employee ID" else "user_id"})
    table = table.set_index("user_id") if form == "index" else table.assign(id=range(400))
    table.to_csv(tmp_path / "rows.csv", index=False)
    assert not gnnfair.audit(tmp_path / "rows.csv" if form == "file" else table, **COLUMNS).findings


def test_a_repair_keeps_a_person_on_one_side_whatever_the_id_is_called(notes):
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"user_id": range(300), "g": rng.choice(["a", "b"], 300), "s": rng.random(300)})
    rows = people.assign(y=rng.random(300) < people.s).loc[people.index.repeat(4)]
    repair = gnnfair.postprocess(rows, label="y", score="s", sens_attr="g")
    assert repair.predictions.groupby("user_id").split.nunique().max() == 1
    assert "taken as the id" in notes.text


def test_deciles_are_no_classes():
    deciles, groups = np.arange(400) % 10 + 1, np.arange(400) // 200
    with pytest.raises(InputError, match="amounts"):
        fairness.audit(y_pred=deciles, sensitive=groups)
    for known in ({"y_true": deciles}, {"classes": range(1, 11)}):
        assert fairness.audit(y_pred=deciles, sensitive=groups, **known)["statistical_parity"].gap == 0


def test_the_audit_of_a_model_that_reads_its_label_says_so():
    table = counted(("a", 100, 200), ("b", 90, 200)).assign(copy=lambda rows: rows.p, x=np.arange(400) % 7)
    run = gnnfair.train(table, model="dt", label="p", sens_attr="g", with_feature="copy")
    assert "reads copy, which gives the label away" in gnnfair.audit(run).report().html()
