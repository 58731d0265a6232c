"""`gnnfair audit` and `gnnfair scan`, on files and on runs."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gnnfair
from gnnfair import fairness
from gnnfair.analysis import auditing, scanning
from gnnfair.fairness.factors import as_factor
from gnnfair.graph import UsualTask
from gnnfair.training.columns import with_usual_task
from gnnfair.training.options import TaskOptions
from tests.helpers import read_json, run_cli

STORED = Path(__file__).parent / "stored/format-1"
AUDIT = ("--label", "y", "--score", "s", "--sens-attr", "g")


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"g": rng.choice(["=1+1", "[bold]b"], 900), "h": rng.integers(3, size=900)})
    table["s"] = rng.integers(1, 64, 900) / 64 * np.where(table.g == "=1+1", 1, 0.75)
    table["y"] = np.where(rng.random(900) < table.s * np.where(table.h == 2, 0.4, 1), "yes", "no")
    return table.assign(age=rng.integers(18, 80, 900), w=rng.integers(1, 4, 900))


@pytest.fixture
def file(table, tmp_path):
    table.to_csv(tmp_path / "table.csv", index=False)
    return tmp_path / "table.csv"


@pytest.fixture
def printed(capsys):
    def run(*arguments, status=0):
        capsys.readouterr()
        assert run_cli(*arguments, "--json") == status
        return json.loads(capsys.readouterr().out, parse_constant=pytest.fail)

    return run


def test_a_file_gives_what_python_gives(table, file, printed):
    result = printed(
        "audit", file, *AUDIT, "h", "--intersect", "--weight", "w", "--threshold", 0.25, "--given", "age"
    )
    assert list(result) == ["g", "h", "g & h"]
    options = {"sensitive": table[["g", "h"]], "sample_weight": table.w, "n_audits": 6}
    expected = fairness.audit(table.y, y_score=table.s, threshold=0.25, **options).to_dict()
    conditional = result["g & h"].pop("conditional_demographic_parity")
    assert result["g & h"] == expected
    decided = np.where(table.s >= 0.25, "yes", "no")
    expected = fairness.conditional_demographic_parity(decided, given=table.age, **options).to_dict()
    assert conditional == expected | {"collapsed": False}


def test_the_tables_show_users_text_as_it_is(file, capsys):
    assert run_cli("audit", file, *AUDIT, "--given", "h", "--reference", "=1+1") == 0
    out = capsys.readouterr().out
    assert all(words in out for words in ("Against =1+1", "[bold]b minus =1+1", "AUC parity", "Cramér's V"))


def test_adult_from_its_label_alone(shared, printed):
    adult = shared / "data/tables/adult.csv"
    result = printed("audit", adult, "--label", "income", "--sens-attr", "sex", "--given", "education.num")
    assert result["sex"]["conditional_demographic_parity"]["gap"] == pytest.approx(0.1844399354)


@pytest.mark.parametrize(
    ("limit", "status"),
    [
        ("--fail-above statistical-parity=0.1", 0),
        ("--fail-above statistical_parity=0.09", 1),
        ("--fail-above statistical_parity=0.2 --fail-above equal_opportunity=1", 1),  # undefined
        ("--fail-below disparate_impact=0.875", 0),
        ("--fail-below disparate_impact=0.9", 1),
        ("--given k --min-size 5 --fail-above conditional_demographic_parity=0.05", 1),
    ],
)
def test_the_gate(limit, status, tmp_path, printed):
    rows = pd.DataFrame({"p": np.repeat([1, 0, 1, 0], [8, 2, 7, 3]), "g": np.repeat(["a", "b"], 10), "k": 1})
    rows.to_csv(tmp_path / "t.csv", index=False)
    result = printed(
        "audit", tmp_path / "t.csv", "--prediction", "p", "--sens-attr", "g", *limit.split(), status=status
    )
    assert result["g"]["statistical_parity"]["gap"] == pytest.approx(0.1)


def test_rows_without_a_label_or_group_are_counted(tmp_path, capsys):
    (tmp_path / "t.csv").write_text("y,p,g\n1,1,a\n0,1,a\n-1,1,a\n,0,b\n1,0,b\n0,0,b\n1,1,\n")
    command = ["audit", tmp_path / "t.csv", "--label", "y", "--prediction", "p", "--sens-attr", "g", "--json"]
    assert run_cli(*command, "--unlabelled", "-1", "--missing-groups", "drop") == 0
    out, err = capsys.readouterr()
    assert json.loads(out)["g"]["equal_opportunity"]["dropped_rows"] == 1
    assert "without a label are left out: 2" in err


def test_scores_of_the_wrong_class_get_a_note(file, capsys):
    assert run_cli("audit", file, *AUDIT, "--positive-class", "no") == 0
    assert "class no rank worse than chance" in capsys.readouterr().err
    scan = ["scan", file, *AUDIT[:4], "--features", "g", "--replicates", 0]
    assert run_cli(*scan, "--positive-class", "no") == 0
    assert "class no rank worse than chance" in capsys.readouterr().err
    assert run_cli(*scan) == 0
    assert not capsys.readouterr().err


def test_scores_taken_by_position_get_one_note_and_their_classes_are_named(tmp_path, capsys):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.dirichlet([1, 1, 1], 600), columns=list("uvw"))
    table.assign(y=table.to_numpy().argmin(axis=1), g=cycle(0, 1), h=cycle(0, 1, 2)).to_csv(
        tmp_path / "t.csv"
    )
    assert run_cli("audit", tmp_path / "t.csv", "--label", "y", "--score", *"uvw", "--sens-attr", *"gh") == 0
    notes = capsys.readouterr().err
    assert notes.count("by position") == notes.count("class 0, 1, 2 rank worse") == 1


def test_a_scan_of_a_file(table, file, printed, capsys):
    command = ["scan", file, "--label", "y", "--score", "s", "--penalty", 3]
    result = printed(*command, "--features", "g", "h", "age", "--top", 2)
    assert (
        result == fairness.bias_scan(table[["g", "h", "age"]], table.y, table.s, penalty=3, top=2).to_dict()
    )
    assert (result["subgroup"], result["p_value"]) == ({"h": [2]}, 0.001)
    assert printed(*command, "--subgroup", "h=2")["score"] == pytest.approx(result["score"])
    assert printed(*command, "--subgroup", "h=2", "--features", "g")["rows"] == result["rows"]
    assert run_cli(*command, "--subgroup", "g=[bold]b", "h=1", "h=2") == 0
    assert "g is [bold]b, and h is 1 or 2" in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("audit nowhere", "no run or file"),
        ("audit FILE --label y --score s", "--sens-attr"),
        ("audit FILE --sens-attr g", "--prediction or --score"),
        ("audit FILE --prediction s --sens-attr g", "threshold"),
        ("audit FILE --score s --sens-attr sex", "no column 'sex'"),
        ("audit FILE --score s --sens-attr g --fail-above parity=0.1", "Choose from"),
        ("audit FILE --score s --sens-attr g --fail-above statistical_parity", "METRIC=NUMBER"),
        ("audit FILE --score s --sens-attr g --fail-above statistical_parity=10", "not in percent"),
        ("audit FILE --score s --sens-attr g --fail-above disparate_impact=0.8", "--fail-below"),
        ("audit FILE --score s --sens-attr g --fail-above auc_parity=0.1", "needs --label and --score"),
        ("audit FILE --label y --sens-attr g --fail-above equalized_odds=0.1", "--prediction or --score"),
        ("audit FILE --score s --sens-attr g --threshold 50", "not in percent"),
        ("audit FILE --score s --sens-attr g --bins 4", "--given"),
        ("audit RUN --label y", "leave out --label"),
        ("audit RUN --given degree", "--graph to use the degree"),
        ("scan RUN --features degree", "--graph to use the degree"),
        ("scan FILE --label y --score s", "--features"),
        ("scan FILE --label y --score s --features y g", "cannot be a feature"),
        ("scan FILE --label y --score s --subgroup g", "COLUMN=VALUE"),
    ],
)
def test_bad_input_exits_with_2(command, message, file, capsys):
    places = {"FILE": file, "RUN": STORED / "catgcn"}
    assert run_cli(*(places.get(word, word) for word in command.split())) == 2
    out, err = capsys.readouterr()
    assert not out
    assert message in err


@pytest.mark.parametrize("model", ["catgcn", "rhgn"])
def test_runs_of_format_1_can_be_audited_and_scanned(model, printed):
    result = printed("audit", STORED / model)["bin_age"]
    for metric, stored in read_json(STORED / model / "metrics.json")["fairness"]["bin_age"].items():
        assert result[metric]["gap"] == stored["gap"]
    assert printed("scan", STORED / model)["features"] == ["bin_age"]


@pytest.mark.parametrize(
    "damage", [lambda text: text[: len(text) // 2], lambda text: text.replace("score", "x"), lambda _: ""]
)
def test_a_damaged_run_is_refused(damage, tmp_path, capsys):
    file = shutil.copytree(STORED / "catgcn", tmp_path / "run") / "predictions.csv"
    file.write_text(damage(file.read_text()))
    assert run_cli("audit", tmp_path / "run") == 2
    assert "predictions.csv" in capsys.readouterr().err


def cycle(*values):
    return np.array(values, object)[np.arange(600) % len(values)]


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"bin_age": cycle("=1+1", "'=1+1", "007", "7", "NA", "na", None)}, {"missing_groups": "drop"}),
        (
            {"gender": cycle("=f", "m"), "bin_age": cycle(1, 1.5, 2)},
            {"positive_class": "=f", "threshold": 0.49},
        ),
        ({"gender": cycle("1", "02", "3", None), "bin_age": cycle(True, False, True)}, {}),
        ({"gender": cycle(True, False)}, {"sens_attr": ["bin_age", "=degree"]}),
    ],
)
def test_a_run_gives_exactly_its_own_fairness(columns, options, clicks, tmp_path, printed):
    users = clicks.users.assign(**columns | {"=degree": cycle(3, 4, 5)})
    run = gnnfair.train(replace(clicks, users=users), epochs=2, out=tmp_path / "run", **options)
    assert printed("audit", run.directory) == read_json(run.directory / "metrics.json")["fairness"]
    assert auditing.audit(run).to_dict() == run.metrics["fairness"]
    found = printed("scan", run.directory, "--replicates", 19)
    assert found == scanning.scan(run, replicates=19).to_dict()
    assert found["dropped_rows"] == run.metrics["dropped_rows"]["bin_age"]


def test_a_runs_scan_leaves_out_what_gives_the_label_away(clicks, tmp_path, printed, notes):
    rng, label = np.random.default_rng(0), clicks.users.gender.to_numpy()
    users = clicks.users[["gender", "bin_age"]].assign(
        field=5 * label + rng.integers(5, size=600),
        salary=label + rng.random(600),
        name=[f"user {n}" for n in range(600)],
        degree=cycle("BSc", "MSc", None),
    )
    run = gnnfair.train(replace(clicks, users=users), epochs=5, out=tmp_path / "run")
    found = printed("scan", run.directory)
    assert found["features"] == ["bin_age", "degree", "node_degree"]
    scanning.scan(run, replicates=0)
    assert "giving gender away: field, salary" in notes.text
    assert printed("scan", run.directory, "--features", "field")["p_value"] <= 0.05

    test = run.predictions.split == "test"
    links = (
        pd.DataFrame(clicks.items.relations["click"])
        .groupby(0)[1]
        .nunique()
        .reindex(range(600), fill_value=0)
    )
    rows, options = run.predictions[test], {"min_size": 3, "bins": 2}
    expected = fairness.conditional_demographic_parity(
        rows.prediction, sensitive=rows.bin_age, given=links[test], **options
    )
    result = printed("audit", run.directory, "--given", "node_degree", "--min-size", 3, "--bins", 2)
    assert result["bin_age"]["conditional_demographic_parity"]["gap"] == expected.gap


def test_a_runs_scan_does_not_find_the_shift_from_class_weights():
    run = gnnfair.train("synthetic", epochs=15)
    raw, recalibrated = (
        scanning.scan(run, features="degree", recalibrate=x, replicates=99) for x in (False, True)
    )
    assert raw.p_value == 0.01 < 0.05 < recalibrated.p_value


def loans(folder, good="approved", bad="denied"):
    decisions = np.repeat([good, bad, good, bad], [100, 400, 25, 475])
    pd.DataFrame({"sex": np.repeat(["m", "f"], 500), "d": decisions}).to_csv(folder / "loans.csv")
    return "audit", folder / "loans.csv", "--prediction", "d", "--sens-attr", "sex"


def test_an_unknown_direction_is_stated(tmp_path, printed, capsys):
    assert run_cli(*loans(tmp_path)) == 0
    assert "No group is called worse off, since denied may be good or bad" in capsys.readouterr().out
    for gap in printed(*loans(tmp_path))["sex"].values():
        assert (gap["positive_is"], gap["direction_assumed"]) == (None, True)
    assert run_cli(*loans(tmp_path), "--positive-is", "bad") == 0
    assert "may be good or bad" not in capsys.readouterr().out


def test_a_gate_on_disparate_impact_is_of_the_favourable_class(tmp_path, printed, capsys):
    gate = ("--fail-below", "disparate_impact=0.8")
    assert run_cli(*loans(tmp_path), *gate) == 2
    assert "--positive-class, or say with --positive-is" in capsys.readouterr().err
    named, bad = (
        printed(*loans(tmp_path), *gate, *flags, status=1)["sex"]["disparate_impact"]
        for flags in (("--positive-class", "approved"), ("--positive-is", "bad"))
    )
    assert (bad["gap"], bad["worse_off"], bad["direction_assumed"]) == (0.25, "f", False)
    assert all(named[key] == bad[key] for key in ("gap", "interval", "by_group"))
    for classes in [(1, 0), (1, -1), (True, False), ("yes", "no"), ("Yes", "no")]:
        assert printed(*loans(tmp_path, *classes), *gate, status=1)["sex"]["disparate_impact"]["gap"] == 0.25


def test_a_run_keeps_the_direction_of_its_data(clicks, tmp_path, printed):
    graph = replace(clicks, usual=UsualTask(positive_class="1", positive_is="bad"))
    for options, expected in [
        ({"positive_class": "1"}, "bad"),
        ({"positive_class": "0"}, None),
        ({"label": "bin_age"}, None),
        ({"positive_is": "good"}, "good"),
    ]:
        assert with_usual_task(TaskOptions(**options), graph).positive_is == expected
    run = gnnfair.train(graph, epochs=2, out=tmp_path / "run")
    assert read_json(run.directory / "config.json")["positive_is"] == "bad"
    assert printed("audit", run.directory) == run.metrics["fairness"]
    own = run.metrics["fairness"]["bin_age"]["disparate_impact"]
    turned = printed("audit", run.directory, "--positive-class", 0)["bin_age"]["disparate_impact"]
    assert (own["positive_is"], turned["positive_is"], own["by_group"]) == ("bad", "good", turned["by_group"])
    repair = gnnfair.postprocess(run, out=tmp_path / "repair")
    assert printed("audit", repair.directory) == repair.metrics["fairness"]
    with pytest.raises(gnnfair.InputError, match="need two classes"):
        gnnfair.train(replace(clicks, users=clicks.users.assign(gender=cycle(0, 1, 2))), positive_is="bad")


def test_recidivism_is_bad_to_get(shared):
    for _ in ("built", "cached"):
        assert with_usual_task(TaskOptions(), gnnfair.load(shared / "data/graphs/bail")).positive_is == "bad"


def test_a_few_kept_rows_explain_nothing_and_fail_the_gate(tmp_path, printed, capsys):
    rows = [(sex, "hq", n % 2) for sex in "mf" for n in range(40)]
    rows += [(sex, f"b{n // 25}", int(n % 25 < k)) for sex, k in (("m", 20), ("f", 5)) for n in range(500)]
    pd.DataFrame(rows, columns=["sex", "branch", "hired"]).to_csv(tmp_path / "t.csv")
    command = [
        "audit",
        tmp_path / "t.csv",
        "--prediction",
        "hired",
        "--sens-attr",
        "sex",
        "--given",
        "branch",
    ]
    found = printed(*command)["sex"]["conditional_demographic_parity"]
    assert (found["explained_fraction"], found["kept_gap"], found["kept_share"]) == (None, 0, 80 / 1080)
    assert run_cli(*command, "--fail-above", "conditional_demographic_parity=0.1") == 1
    out, err = capsys.readouterr()
    assert "unconditional, kept rows" in out
    assert "undefined: the kept strata hold under half of the data (7.4%)" in err


def test_a_reversal_among_three_groups_is_named(tmp_path, capsys):
    rng = np.random.default_rng(0)
    g = rng.integers(3, size=9000)
    s = rng.random(9000) < 0.1 + 0.4 * g
    pd.DataFrame({"g": g, "s": s, "p": rng.random(9000) < 0.3 + 0.5 * s - 0.1 * g}).to_csv(tmp_path / "t.csv")
    assert run_cli("audit", tmp_path / "t.csv", "--prediction", "p", "--sens-attr", "g", "--given", "s") == 0
    out = " ".join(capsys.readouterr().out.split())
    assert "of the gap between 2 and 0" in out
    assert "reversed: 2 is above 0 overall" in out


def test_a_directory_keeps_the_types_of_the_users_columns(clicks, tmp_path):
    numbers = np.arange(600) % 30
    columns = {
        "text": cycle("01", "1", "001", None, "True"),
        "code": pd.Categorical(numbers),
        "holed_code": pd.Categorical(cycle(*range(25), None)),
        "flag": cycle(True, False, None),
        "plain_flag": numbers > 9,
        "count": pd.array(cycle(2**60, 2**60 + 1, None), "Int64"),
        "single": (numbers % 3 / 10).astype(np.float32),
        "double": np.random.default_rng(0).random(15)[numbers % 15],
        "boxed": cycle(1, 2.5, None),
        "mixed": cycle(1, "a", "=b"),
        "band": pd.cut(numbers, [-1, 5, 10, 30]),
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(numbers, "D"),
    }
    graph = replace(clicks, users=clicks.users.assign(**columns))
    run = gnnfair.train(graph, epochs=1, out=tmp_path / "run")
    read = gnnfair.load_run(run.directory).users
    for name in columns:
        ours, theirs = (as_factor(table[name], name, None) for table in (run.users, read))
        assert (ours.levels, ours.codes.tolist()) == (theirs.levels, theirs.codes.tolist()), name
    stored, held = (scanning.scan(one, features=list(columns), replicates=9) for one in (run.directory, run))
    assert stored.to_dict() == held.to_dict()
    (run.directory / "users.json").unlink()
    assert list(gnnfair.load_run(run.directory).users) == list(read)


@pytest.mark.parametrize("codes", [["1.1", "1.10", "2"], ["01", "1", "2"]])
def test_codes_that_are_one_number_stay_apart(table, tmp_path, notes, codes):
    table, path = table.assign(g=np.array(codes)[table.h]), tmp_path / "codes.csv"
    table.to_csv(path, index=False)
    columns = {"label": "y", "score": "s"}
    expected = fairness.audit(table.y, y_score=table.s, sensitive=table.g).to_dict()
    for source in (path, table):
        assert gnnfair.audit(source, **columns, sens_attr="g").to_dict()["g"] == expected
        found = gnnfair.scan(source, **columns, categorical="g", subgroup={"g": [codes[1]]}, replicates=0)
        assert found.members.tolist() == (table.h == 1).tolist()
    assert "one number" not in notes.text
    gnnfair.scan(path, **columns, features="g", replicates=0)
    assert f"one number: {codes[0]}, {codes[1]}" in notes.text or f"{codes[1]}, {codes[0]}" in notes.text


@pytest.mark.parametrize("command", [gnnfair.audit, gnnfair.postprocess])
def test_a_question_mark_among_numbers_is_no_group(table, tmp_path, command):
    table.assign(g=np.array(["0", "1", "?"])[table.h]).to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(gnnfair.InputError, match="missing"):
        command(tmp_path / "t.csv", label="y", score="s", sens_attr="g")


def test_a_collapsed_model_fails_the_gate_unless_the_labels_are_as_one_sided(table, tmp_path, capsys):
    rare = (table.index < 4).astype(int)
    table.assign(y=(table.y == "yes") * 1, p=rare, rare=rare).to_csv(tmp_path / "t.csv", index=False)
    gate = ("audit", tmp_path / "t.csv", "--sens-attr", "h", "--fail-above", "statistical_parity=0.1")
    assert run_cli(*gate, "--label", "y", "--prediction", "p") == 1
    assert "failed: statistical_parity of h says nothing" in capsys.readouterr().err
    assert run_cli(*gate, "--label", "rare", "--prediction", "p") == 0
    assert run_cli(*gate, "--label", "rare") == 0


def test_numbers_never_pass_for_categories_unasked(table, tmp_path):
    table.assign(**{"paye\u0301": [f"{age},500" for age in table.age]}).to_csv(
        tmp_path / "t.csv", index=False
    )
    options = {"label": "y", "score": "s", "features": "payé", "replicates": 0}
    assert gnnfair.scan(tmp_path / "t.csv", **options).bins  # beside decimal points, these are thousands
    assert gnnfair.scan(tmp_path / "t.csv", **options, categorical="payé").score > 0


@pytest.mark.parametrize(("fitted", "held"), [("Train", "test"), ("training", "Testing"), ("train", "dev")])
def test_a_file_with_splits_is_judged_on_its_held_out_rows(fitted, held):
    table = pd.DataFrame(
        {"split": [fitted] * 8 + [held, held.upper()] * 2, "y": [0, 1] * 6, "g": [0, 0, 1, 1] * 3}
    )
    table["p"] = table.y.where(table.index < 8, 1 - table.y)

    def rates(**options):
        return gnnfair.audit(table, label="y", sens_attr="g", **options).by_attribute["g"].by_group

    assert list(rates(prediction="p")["accuracy"]) == [0, 0]
    assert list(rates(prediction="p", split="all")["accuracy"]) == pytest.approx([2 / 3, 2 / 3])
    assert list(rates(prediction="p", split="train")["accuracy"]) == [1, 1]
    assert rates()["size"].sum() == 12  # labels alone judge no model
    with pytest.raises(gnnfair.InputError, match="no split 'other'"):
        rates(prediction="p", split="other")


def test_a_scans_members_are_rows_of_the_whole_table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"split": rng.choice(["train", "test"], 900), "g": rng.integers(3, size=900), "p": 0.3}
    )
    table["y"] = np.where(rng.random(900) < 0.1, -1, rng.random(900) < 0.3 + 0.6 * (table.g == 1))
    table.index = rng.permutation(900)
    found = gnnfair.scan(
        table, label="y", score="p", features="g", unlabelled="-1", replicates=0, direction="under"
    )
    np.testing.assert_array_equal(found.members, (table.split == "test") & (table.g == 1) & (table.y >= 0))


def test_later_subgroups_say_whose_rows_they_leave_out():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.integers(3, size=6000), "b": rng.integers(3, size=6000), "p": 0.8})
    table["y"] = rng.random(6000) < np.select([table.a == 0, table.b == 0], [0.1, 0.6], 0.8)
    first, second, *_ = gnnfair.scan(
        table, label="y", score="p", features=[*"ab"], top=3, penalty=5, replicates=19
    ).findings
    assert (first.description, first.rows) == ("a is 0", (table.a == 0).sum())
    assert second.description == "b is 0, outside the earlier subgroups"
    assert second.rows == ((table.b == 0) & (table.a != 0)).sum() == (table.b == 0).sum() - second.overlap


def test_a_runs_scan_keeps_a_strong_honest_predictor(clicks, notes):
    noise = np.random.default_rng(0).normal(0, 0.3, (2, 600))
    read, unread = clicks.users.gender.to_numpy() + noise
    features = pd.DataFrame({"read": read}, clicks.users.index)
    run = gnnfair.train(
        replace(clicks, users=clicks.users.assign(unread=unread), features=features), model="dt"
    )
    assert {"read", "unread"} <= set(gnnfair.scan(run, replicates=0).features)
    assert "giving" not in notes.text


def test_a_scan_counts_a_person_once():
    rng = np.random.default_rng(0)
    people = pd.DataFrame(
        {"id": range(90), "a": rng.integers(3, size=90), "y": rng.random(90) < 0.5, "p": 0.5}
    )
    table, options = (
        pd.concat([people] * 30),
        {"label": "y", "score": "p", "features": "a", "direction": "both"},
    )
    found = gnnfair.scan(table, **options)
    assert found.p_value > 0.05 > gnnfair.scan(table, cluster="none", **options).p_value
    assert (len(found.members), found.members.sum()) == (2700, found.rows)
