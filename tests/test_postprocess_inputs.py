"""The same people get the same decisions however they arrive, and what cannot be decided is said."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

import gnnfair
from gnnfair import InputError
from gnnfair.analysis import auditing
from gnnfair.data_process.tables.ids import as_ids
from gnnfair.fairness import RandomizedPostProcessor
from tests.test_postprocessor import STORED

ROWS = np.arange(2000)


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    sex, race = rng.integers(2, size=(2, len(ROWS)))
    y = (rng.random(len(ROWS)) < 0.3 + 0.3 * sex).astype(int)
    p = 1 / (1 + np.exp(-rng.normal((y - 0.5) * (1.2 + 1.3 * sex) + 0.8 * sex - 0.5 * race)))
    return pd.DataFrame({"id": ROWS + 100, "y": y, "p": p, "sex": sex, "race": race})


def repaired(source, **options):
    return gnnfair.postprocess(source, **{"label": "y", "score": "p", "sens_attr": "sex"} | options)


def decided(rule, source, **options):
    return gnnfair.apply(rule, source, **options).prediction.tolist()


def in_turn(*values):
    return np.array(values, object)[ROWS % len(values)]


def saved(table, path, **options):
    table.to_csv(path, index=False, **options)
    return path


def as_polars(table):
    return pl.DataFrame({name: values.to_numpy() for name, values in table.items()})


def test_sensitive_columns_pair_by_name_before_position(table, notes):
    repair = repaired(table, sens_attr=["sex", "race"])
    expected = repair.predictions.prediction.tolist()
    assert decided(repair, table.rename(columns=str.title), sens_attr=["Race", "Sex"]) == expected
    assert "by position" not in notes.text
    assert decided(repair, table.rename(columns={"sex": "gender"}), sens_attr=["race", "gender"]) == expected
    assert "gender is taken for sex" in notes.text


def test_a_frame_of_another_attribute_is_refused(table, notes):
    rule = RandomizedPostProcessor().fit(table.p, table.y, sensitive=table[["sex"]])
    with pytest.raises(InputError, match="come from sex, not from race"):
        rule.predict(table.p, sensitive=table[["race"]])
    expected = rule.predict(table.p, sensitive=table.sex).tolist()
    for groups in (table.sex.to_numpy(), table.sex.to_frame("Sex"), table[["sex"]].to_numpy()):
        assert rule.predict(table.p, sensitive=groups).tolist() == expected
    assert "by position" not in notes.text
    rule.predict(table.p, sensitive=table.race)
    assert "race is taken for sex" in notes.text


def test_frames_and_files_are_read_alike(table, tmp_path):
    table = table.assign(Split=in_turn("train", "val", "test")).rename(columns={"id": "ID", "p": "P"})
    expected = repaired(saved(table, tmp_path / "table.csv"))
    assert expected.predictions.split.tolist() == table.Split.tolist()
    for frame in (table, as_polars(table)):
        assert repaired(frame).rule.to_json() == expected.rule.to_json()
        assert decided(expected, frame[::-1])[::-1] == expected.predictions.prediction.tolist()
    with pytest.raises(InputError, match="could be the column 'split'"):
        repaired(table.assign(SPLIT="test"))


def test_columns_may_be_numbered(table):
    expected = repaired(table).predictions.prediction.tolist()
    numbered = table[["y", "p", "sex", "id"]].set_axis(range(4), axis=1)
    assert decided(repaired(numbered, label=0, score=1, sens_attr=2, id=3), numbered) == expected
    with pytest.raises(InputError, match="not a ndarray"):
        repaired(table.to_numpy())


@pytest.mark.parametrize(("own", "other"), [(0, 1), (0, 2), (1, 0), (1, 2), (2, 0), (2, 1)])
def test_a_batch_on_another_scale_is_refused(table, own, other):
    scales = [table.p.to_numpy(), 100 * table.p.to_numpy(), np.log(table.p / (1 - table.p)).to_numpy()]
    groups = table.sex.to_numpy()
    rule = RandomizedPostProcessor().fit(scales[own][:300], table.y[:300], sensitive=groups[:300])
    rule = RandomizedPostProcessor.from_json(rule.to_json())
    with pytest.raises(InputError, match="fitted on scores from"):
        rule.predict(scales[other], sensitive=groups)
    order = scales[own].argsort()
    for rows in (ROWS, order[:50], order[-50:], *np.split(ROWS, 100), *np.split(order, 400)):
        rule.predict(scales[own][rows], sensitive=groups[rows])


def test_a_few_doubtful_scores_get_a_note(table, notes):
    rule = RandomizedPostProcessor().fit(100 * table.p, table.y, sensitive=table.sex)
    rule.predict([0] * 50, sensitive=[0] * 50)
    assert "same scale" not in notes.text
    rule.predict([0.7], sensitive=[0])
    assert "same scale" in notes.text
    with pytest.raises(InputError, match="damaged"):
        RandomizedPostProcessor.from_json(rule.to_json().replace('"low": ', '"low": 9999'))


def test_an_id_is_one_person_in_any_spelling(table, tmp_path):
    repair = repaired(table)
    texts = table.assign(id=table.id.map("{:.6f}".format))
    sources = [texts, saved(texts, tmp_path / "floats.csv")]
    for scale in (3, 4):
        decimals = as_polars(table).cast({"id": pl.Decimal(20, scale)})
        decimals.write_parquet(tmp_path / f"{scale}.parquet")
        sources += [decimals, tmp_path / f"{scale}.parquet"]
    expected = repair.predictions.prediction.tolist()
    assert all(decided(repair, source) == expected for source in sources)
    assert decided(repair, table.assign(id=table.id.map("{:.3f}".format))) != expected
    assert as_ids(pl.Series(["1.000", "1.0000"]), "").to_list() == ["1.000", "1"]
    assert as_ids(pl.Series([Decimal("10.500"), Decimal("100.000")]), "").to_list() == ["10.5", "100"]


@pytest.mark.parametrize(
    ("values", "groups"),
    [
        (["1.1", "1.10", "1.2"], ["1.1", "1.10", "1.2"]),
        (["01", "1", "02"], ["01", "02", "1"]),
        (["10", "2", "2"], [2, 10]),
        ([0.5, 1.0, 10.5], ["0.5", "1", "10.5"]),
        ([True, False, False], ["False", "True"]),
        (["m", "M", "f"], ["f", "m"]),
    ],
)
def test_a_frame_and_its_file_have_the_same_groups(table, tmp_path, values, groups):
    table["sex"] = np.array(values)[np.minimum(ROWS % 4, ROWS % 3)]
    file = saved(table, tmp_path / "table.csv")
    repair, expected = repaired(file, out=tmp_path / "out"), repaired(table).predictions.prediction
    assert repair.rule.groups_ == groups
    assert decided(repair, table) == decided(repair, file) == expected.tolist()
    assert auditing.audit(tmp_path / "out").to_dict() == repair.metrics["fairness"]
    for _, batch in table.groupby("sex"):
        assert decided(repair, saved(batch, file)) == expected[batch.index].tolist()


def test_groups_that_a_rule_tells_apart_stay_apart(table, tmp_path):
    table["sex"] = np.where(table.sex, "m", "M")
    rule = RandomizedPostProcessor().fit(table.p, table.y, sensitive=table.sex)
    expected = rule.predict(table.p, sensitive=table.sex, ids=table.id).tolist()
    assert decided(rule, saved(table, tmp_path / "table.csv"), score="p") == expected


@pytest.mark.parametrize("name", [None, "cust", "ID"])
def test_a_rule_agrees_with_its_own_predictions(table, tmp_path, name):
    table = table.rename(columns={"id": name or "unused", "p": "probability"})
    repair = repaired(table, id=name, score="probability", out=tmp_path / "out")
    assert ("id" in repair.predictions) == bool(name)
    for source in (table, tmp_path / "out/predictions.csv"):
        assert decided(tmp_path / "out", source) == repair.predictions.prediction.tolist()
    assert auditing.audit(tmp_path / "out").to_dict() == repair.metrics["fairness"]


def test_nobody_both_fits_and_judges_the_rule(table):
    table = table.assign(split=in_turn("val", "test"), id=table.id.astype(str))
    table.loc[3, "id"] = "100.0"
    with pytest.raises(InputError, match=r"id of a fitting row.*first in row 4"):
        repaired(table)


def test_rows_of_one_id_share_a_draw_in_the_spread(table, notes):
    table = table.assign(split=in_turn("val", "test"), id=ROWS % 12)
    repair, test = repaired(table, constraint="equalized_odds"), table[1::2]
    once = repaired(table.assign(id=ROWS))
    copies = repaired(pd.concat([table.assign(id=ROWS)] * 9))
    assert copies.figures.spread.accuracy == pytest.approx(once.figures.spread.accuracy, rel=0.25)
    assert repair.metrics["repair"]["repeated_test_rows"] == 994
    decided(repair, test)
    assert "share its draw: 994" in notes.text


def test_rows_that_leave_the_fit_are_counted(table, notes):
    repair = repaired(table.assign(split=in_turn("val", "test", None, "")))
    assert repair.metrics["repair"]["rows_without_split"] == 1000
    assert "no split: 1,000" in repair.report().html()

    table["split"] = in_turn("train", "val", "test", "test")
    assert "train rows" not in notes.text
    repaired(table.assign(y=table.y.mask(table.split == "val")), unlabelled="blank")
    assert "fitted on the train rows" in notes.text

    repair = repaired(table.assign(sex=table.sex.mask(ROWS < 100)), missing_groups="drop")
    assert (repair.metrics["dropped_rows"], repair.rule.dropped_rows_) == ({"sex": 50}, 25)


def test_a_group_without_test_rows_is_named_and_left_out(table):
    table = table.assign(split=np.where(ROWS < 1000, "val", "test"), sex=table.sex.mask(ROWS < 300, -5))
    repair = repaired(table)
    assert repair.figures.after.equalized_odds == pytest.approx(repair.audits["sex"]["equalized_odds"].gap)
    assert repair.figures.loc["equalized_odds"].notna().all()
    assert repair.evaluation.curve.notna().all(axis=None)
    assert "in no test figure: -5" in repair.report().html()


@pytest.mark.parametrize("columns", [["id", "p", "sex"], ["p", "sex"]])
def test_bins_do_not_mind_single_precision(table, tmp_path, columns):
    table["p"] = table.p.round(1).astype(np.float32)
    repair = repaired(saved(table, tmp_path / "fit.csv"), bins=10)
    as_polars(table[columns]).write_parquet(tmp_path / "new.parquet")
    assert decided(repair, tmp_path / "new.parquet") == decided(
        repair, saved(table[columns], tmp_path / "a.csv")
    )


@pytest.mark.parametrize("bins", [None, 10])
def test_a_score_that_runs_the_wrong_way_is_named(table, notes, bins):
    assert repaired(table, bins=bins).metrics["repair"]["caution"] is None
    assert "wrong way in every group" in repaired(table, bins=bins, positive_class=0).report().html()
    RandomizedPostProcessor(bins=bins).fit(
        table.p.where(table.sex == 1, 1 - table.p), table.y, sensitive=table.sex
    )
    assert "wrong way in group 0" in notes.text


def test_weights_of_zero_and_blank_ones(table):
    with pytest.raises(InputError, match="group 1 has a weight of 0"):
        repaired(table.assign(w=1 - table.sex), weight="w")
    table = table.assign(y=table.y.mask(ROWS < 100), w=np.where(ROWS < 100, np.nan, ROWS % 5))
    assert repaired(table, weight="w", unlabelled="blank").metrics["repair"]["rows_without_weight"]
    with pytest.raises(InputError, match=r"weight is missing.*row 201"):
        repaired(table.assign(w=table.w.mask(ROWS == 200)), weight="w", unlabelled="blank")


@pytest.mark.parametrize("name", ["x.parquet", "x.csv.gz", "x.xlsx"])
def test_csv_is_not_written_under_another_name(table, tmp_path, name):
    with pytest.raises(InputError, match="plain CSV"):
        gnnfair.apply(STORED / "two.json", table, out=tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_a_stored_rule_keeps_its_figures(table):
    rule = RandomizedPostProcessor(tolerance=0.1).fit(table.p, table.y, sensitive=table.sex)
    again = RandomizedPostProcessor.from_json(rule.to_json())
    assert (again.accuracy_, again.gap_, again.dropped_rows_) == (rule.accuracy_, rule.gap_, 0)
    with pytest.raises(InputError, match="holds no figures"):
        _ = RandomizedPostProcessor.from_json((STORED / "two.json").read_text()).accuracy_
