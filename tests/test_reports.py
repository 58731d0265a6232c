import json
import re
import shutil
from dataclasses import replace
from html import unescape
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score, roc_curve

import gnnfair
from gnnfair import InputError, fairness
from gnnfair.report import charts, style
from gnnfair.runs import graph_views
from tests.helpers import run_cli

STORED = Path(__file__).parent / "stored/format-1"
LONG = "a name that goes on and on and on and on and on and on, number "
NAMES = ["<script>alert(1)</script>", "$x$", "_a", "=1+1", "日本語", "</svg>&amp;", LONG + "1", LONG + "2"]


def said(result):
    return " ".join(sentence.plain for sentence in result.findings)


def decisions(rates, size=500):
    """Groups with exactly these selection rates."""
    return {
        "y_pred": np.concatenate([np.arange(size) < rate * size for rate in rates.values()]).astype(int),
        "sensitive": np.repeat(list(rates), size),
    }


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("reports")


@pytest.fixture(scope="module")
def run(clicks, folder):
    options = {"label": "gender", "sens_attr": "bin_age", "train_ratio": 0.4}
    return gnnfair.train(clicks, epochs=25, out=folder / "run", **options)


@pytest.fixture(scope="module")
def repair(run, folder):
    return gnnfair.postprocess(run.directory, out=folder / "fair")


@pytest.fixture(scope="module")
def awkward(clicks, folder):
    """Twenty groups, seven classes and two attributes."""
    rng, size = np.random.default_rng(0), clicks.n_users
    columns = {
        "<b>region": rng.choice([*NAMES, *map("g{}".format, range(12))], size),
        "kind": rng.choice(NAMES[:4], size),
        "seven": rng.choice(NAMES[:7], size),
    }
    graph = replace(clicks, users=clicks.users.assign(**columns))
    options = {"label": "seven", "sens_attr": ["<b>region", "kind"], "train_ratio": 0.3}
    return gnnfair.train(graph, model="constant", epochs=1, out=folder / "awkward", **options)


@pytest.fixture
def table(tmp_path):
    rng = np.random.default_rng(1)
    groups, scores = rng.choice(NAMES[:3], 900), rng.random(900)
    labels = rng.random(900) < scores * np.where(groups == "_a", 0.4, 1)
    columns = {"y": labels.astype(int), "s": scores, "g": groups, "job": rng.integers(0, 2, 900)}
    pd.DataFrame(columns).assign(w=rng.integers(0, 4, 900)).to_csv(tmp_path / "table.csv", index=False)
    return tmp_path / "table.csv"


@pytest.mark.parametrize(("positive_is", "hurt"), [(None, "b"), ("good", "b"), ("bad", "a")])
def test_findings_name_who_is_worse_off_in_either_direction(positive_is, hurt):
    result = fairness.audit(**decisions({"a": 0.6, "b": 0.4}), positive_is=positive_is)
    words, (low, high) = said(result.report()), result["statistical_parity"].finding.interval
    own, other = ("40.0%", "60.0%")[:: 1 if hurt == "b" else -1]
    assert words.startswith(
        f"People with group = {hurt} {'are worse off' if positive_is else 'have a lower'}"
    )
    assert f"{own} in group {hurt} and {other} in group" in words
    assert f"20.0 points (corrected 95% interval {100 * low:.1f} to {100 * high:.1f})" in words


def test_findings_blame_nobody_for_chance_and_warn_of_a_collapse():
    words = said(fairness.audit(**decisions({"a": 0.6, "b": 0.4}, size=10)).report())
    assert "no finding in selection rate. A gap of up to 55.5 points could have been missed" in words
    assert "People with" not in words
    assert said(fairness.audit(**decisions({"a": 1, "b": 1})).report()).startswith("The model has collapsed")


def test_findings_tell_a_reversal_within_strata():
    cells = [
        ("m", "easy", 0.7, 800),
        ("f", "easy", 0.9, 200),
        ("m", "hard", 0.1, 200),
        ("f", "hard", 0.3, 800),
    ]
    outcome = np.concatenate([np.arange(size) < rate * size for *_, rate, size in cells])
    sex, course, _, sizes = zip(*cells, strict=True)
    result = fairness.conditional_demographic_parity(
        outcome, sensitive=np.repeat(sex, sizes), given={"course": np.repeat(course, sizes)}
    )
    assert "Given the same course, people with group = m have a lower" in said(result.report())
    assert "Without regard to course, the gap by group runs the other way" in said(result.report())


@pytest.mark.parametrize("seed", range(4))
def test_roc_curves_lie_on_those_of_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    groups, labels = rng.integers(0, 2, 3000), rng.integers(0, 2, 3000)
    scores, weights = (labels * 0.3 + rng.random(3000) * 0.7).round(1 + 5 * (seed // 2)), rng.random(3000)
    weights = weights if seed % 2 else np.ones(3000)
    result = fairness.audit(labels, y_score=scores, sensitive=groups, sample_weight=weights)
    rows = groups == 1
    theirs = roc_curve(labels[rows], scores[rows], sample_weight=weights[rows], drop_intermediate=False)
    fpr, tpr = result.roc(1)
    assert (np.abs(fpr[:, None] - theirs[0]) + np.abs(tpr[:, None] - theirs[1])).min(axis=1).max() < 1e-9
    area = roc_auc_score(labels[rows], scores[rows], sample_weight=weights[rows])
    assert np.trapezoid(tpr, fpr) == pytest.approx(area, abs=1e-3)


def test_the_rates_figure_shows_the_audits_rates(run):
    lines = run.report().figures["rates_bin_age"].axes[0].lines
    rates = run.audits["bin_age"].by_group[["selection_rate", "tpr", "fpr", "accuracy"]].to_numpy()
    np.testing.assert_allclose([line.get_xdata() for line in lines[1::2]], rates)
    ends = np.array([line.get_xdata() for line in lines[::2]])
    assert ((ends[:, ::3] <= rates) & (rates <= ends[:, 1::3])).all()


def test_gaps_by_degree_are_those_of_each_range(run):
    (view,) = graph_views.views_of(run.test, n_audits=1)
    test = run.predictions.assign(degree=run.users.degree).query("split == 'test'")
    for band in view.bands:
        ends = list(map(int, band.name.split(" to ")))
        rows = test[test.degree.between(ends[0], ends[-1])]
        assert (band.users, band.accuracy) == (len(rows), (rows.label == rows.prediction).mean())
        expected = np.ptp(rows.groupby("bin_age").prediction.mean().to_numpy(float))
        assert band.audit["statistical_parity"].gap == pytest.approx(expected)
    assert sum(band.users for band in view.bands) == len(test)
    assert graph_views.parity_given_degree(run.test, 1)["bin_age"].strata.equals(
        gnnfair.audit(run, given="degree", bins=5).conditional["bin_age"].strata
    )


def test_a_stored_result_gives_the_page_that_it_was_written_with(run, repair, table, tmp_path):
    weighted = gnnfair.postprocess(
        table, label="y", score="s", sens_attr=["g", "job"], weight="w", out=tmp_path / "w"
    )
    for result in (run, repair, weighted):
        page = gnnfair.make_report(result.directory, scan=False)
        assert page.html() == (result.directory / "report.html").read_text()


def test_report_adds_a_scan_to_a_runs_own_page(run, tmp_path, capsys):
    copy = shutil.copytree(run.directory, tmp_path / "copy")
    assert run_cli("report", copy, "--json") == 0
    assert json.loads(capsys.readouterr().out)["file"] == str(copy / "report.html")
    page = (copy / "report.html").read_text()
    titles = [
        "Findings",
        "Rates and gaps by bin_age",
        "Training",
        "ROC and calibration",
        "Gaps by node degree",
    ]
    assert re.findall("<h2>(.*)</h2>", page) == [*titles, "Conditional strata", "Scan findings", "The record"]
    assert gnnfair.scan(run, direction="both", top=2).description in unescape(page)


def test_report_opens_runs_of_the_first_format(tmp_path, capsys):
    copy = shutil.copytree(STORED / "catgcn", tmp_path / "old")
    assert run_cli("report", copy) == 0
    assert "did not store its users" in (copy / "report.html").read_text()
    assert "collapsed" in capsys.readouterr().out


def test_a_comparison_ranks_like_with_like(run, repair):
    page = gnnfair.make_report(run, repair.directory, metric="accuracy-parity")
    gaps = {
        name: one.audits["bin_age"]["accuracy_parity"].gap for name, one in (("run", run), ("fair", repair))
    }
    assert f"Fairest in accuracy parity by bin_age: {min(gaps, key=gaps.get)}," in said(page)
    assert "These runs" not in said(page)
    assert said(page).count("may be chance, as the 95% intervals overlap") == 2
    marks = page.figures["accuracy_parity_bin_age"].axes[0].lines[1::2]
    expected = [
        [[gap, one.metrics["test"]["accuracy"]]]
        for gap, one in zip(gaps.values(), (run, repair), strict=True)
    ]
    assert [mark.get_xydata().tolist() for mark in marks] == expected


def test_a_comparison_says_what_differs_and_gives_a_collapse_no_prize(run, awkward, clicks):
    idle = gnnfair.train(clicks, model="constant", label="gender", sens_attr="bin_age", seed=1, epochs=1)
    words = said(gnnfair.make_report(run, idle))
    assert "not on the same split" in words
    assert "run 2: The model has collapsed" in words
    assert "Fairest" not in words
    words = said(gnnfair.make_report(run, awkward, STORED / "rhgn"))
    assert all(part in words for part in ("not on the same data", "different labels", "not ranked"))
    assert "Most accurate" not in words


def test_a_report_replaces_only_an_earlier_report(run, repair, table, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("mine.html").write_text("<p>mine</p>")
    kept = {path: path.read_bytes() for path in (Path("mine.html"), table, repair.directory / "report.html")}
    audit = ["audit", table, "--label", "y", "--score", "s", "--sens-attr", "g"]
    for out in (*kept, repair.directory, "new.pdf"):
        for command in (audit, ["report", run.directory], ["scan", run.directory]):
            assert run_cli(*command, "--out", out) == 2
    assert all(path.read_bytes() == content for path, content in kept.items())
    assert run_cli("report", run.directory, repair.directory) == 0
    (made,) = Path().glob("comparison-*.html")
    capsys.readouterr()
    assert run_cli(*audit, "--given", "job", "--out", made, "--json") == 0
    printed = capsys.readouterr()
    assert "g" in json.loads(printed.out)
    assert "will be replaced" in printed.err
    assert "Conditional strata" in made.read_text()
    assert run_cli("scan", table, "--label", "y", "--score", "s", "--features", "g", "--out", "a/b") == 0
    assert "People whose g is _a are over-predicted" in Path("a/b/report.html").read_text()


@pytest.mark.parametrize(
    ("sources", "options", "message"),
    [
        ([], {}, "Name a run"),
        ([STORED / "absent"], {}, "no run directory"),
        ([STORED], {}, "not a finished run"),
        ([STORED / "rhgn"] * 2, {}, "named twice"),
        ([STORED / "rhgn", STORED / "catgcn"], {"metric": "luck"}, "no metric 'luck'"),
        ([3], {}, "not of this int"),
    ],
)
def test_bad_input_is_named(sources, options, message):
    with pytest.raises(InputError, match=message):
        gnnfair.make_report(*sources, **options)


def test_an_audit_of_labels_alone_blames_no_model(table):
    words = said(gnnfair.audit(table, label="y", sens_attr="g").report())
    assert "g = _a have a lower base rate" in words
    assert "The model" not in words


def test_results_show_in_a_notebook(run, repair):
    for result in (run, repair, run.audits["bin_age"], gnnfair.audit(run), gnnfair.scan(run, replicates=0)):
        shown = result._repr_html_()
        assert re.fullmatch('<iframe title="[^"<]*" style="[^"]*" srcdoc="[^"<]*"></iframe>', shown)
        assert "Findings" in shown


def test_a_page_ignores_the_users_settings_and_figures_follow_them(run, tmp_path):
    with matplotlib.rc_context({"text.usetex": True, "figure.facecolor": "black"}):
        page = run.report()
        assert page.html() == (run.directory / "report.html").read_text()
    with matplotlib.rc_context({"font.family": "serif"}):
        figure = page.figures["roc_bin_age"]
    assert figure.axes[0].xaxis.label.get_fontfamily() == ["serif"]
    figure.savefig(tmp_path / "roc.pdf")


def test_a_run_keeps_its_report_whatever_its_history_and_columns(clicks, tmp_path):
    curve = charts.Curve("gap", [1, 2, 3], [None, np.inf, 0.2])
    assert "<svg" in style.svg(charts.over_epochs([curve], "gap", 1))
    numbered = replace(clicks, users=clicks.users.assign(degree=clicks.users.bin_age))
    for name, attributes in (("none", []), ("degree", ["degree"])):
        made = gnnfair.train(
            numbered, model="constant", label="gender", sens_attr=attributes, epochs=1, out=tmp_path / name
        )
        assert "The model is right for" in (made.directory / "report.html").read_text()


def test_no_two_series_look_alike_without_colour():
    looks = [style.look(position) for position in range(20)]
    assert len({(look["marker"], look["linestyle"]) for look in looks}) == 20


def test_in_a_browser_names_stay_text_and_nothing_is_cut_off(browser, awkward):
    page, events, address = browser.new_page(), [], (awkward.directory / "report.html").as_uri()
    for kind in ("request", "dialog", "pageerror", "console"):
        page.on(kind, events.append)
    page.goto(address)
    assert [event.url for event in events] == [address]
    assert page.locator("script, b").count() == 0
    assert set(NAMES) <= set(page.locator("td").all_text_contents())
    assert set(NAMES[:6]) <= set(page.locator("svg text").all_text_contents())
    cut_off = """[...document.querySelectorAll("svg text")].filter(text => {
        const box = text.getBoundingClientRect(), frame = text.ownerSVGElement.getBoundingClientRect();
        return box.left < frame.left - 1 || box.right > frame.right + 1 || box.bottom > frame.bottom + 1;
    }).map(text => text.textContent)"""
    for width, columns in ((1280, 2), (360, 1)):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate(cut_off) == []
        assert len({one.bounding_box()["x"] for one in page.locator("figure").all()}) == columns
