"""How any page looks on paper and on a phone."""

import re
import shutil
import subprocess

import numpy as np
import pytest

from gnnfair.report import charts, style
from gnnfair.report.page import Page, Section
from gnnfair.report.tables import table

LONG = "Department of Mechanical Engineering, {} campus, part-time staff"
NUMBERS = 1000 + np.arange(12 * 30).reshape(12, 30) + 0.125


@pytest.fixture
def opened(browser):
    headers = ["data", "model", *(f"treatment equality {n}" for n in range(30))]
    names = [[data, model] for data in ("W" * 60, LONG, "日本語" * 9) for model in ("a", "b", "c", "d")]
    rows = [[*name, *map("{:.3f}".format, row)] for name, row in zip(names, NUMBERS, strict=True)]
    ranges = [[LONG.format(n), *["-0.000 to 0.999"] * 7, "f: 40,000/50,000 vs m: 7/9"] for n in range(50)]
    tables = [table(headers, rows, words=(0, 1)), table(["group", *"abcdefgh"], ranges, words=(0, 8))]
    tables += [
        table(["", *map(str, range(n))], [["a", *["88888"] * n]]) for n in range(13, 19)
    ]  # near the limit
    page = browser.new_page()
    page.set_content(Page("Wide", ["Made up."], [Section("Tables", tables)]).html())
    yield page
    page.close()


def test_on_a4_every_column_is_printed_and_no_number_is_cut(opened, tmp_path):
    opened.emulate_media(media="print")
    opened.set_viewport_size({"width": 680, "height": 1000})  # 180 mm; a wider page would be shrunk or cut
    assert opened.evaluate("document.documentElement.scrollWidth") <= 680
    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext is not on PATH")
    opened.pdf(path=tmp_path / "page.pdf", format="A4")
    printed = subprocess.check_output(["pdftotext", "-raw", tmp_path / "page.pdf", "-"], encoding="utf-8")
    assert sorted(map(float, re.findall(r"\b1\d{3}\.125\b", printed))) == NUMBERS.ravel().tolist()
    assert (printed.count("-0.000 to 0.999"), printed.count("40,000/50,000")) == (350, 50)


def test_an_interval_is_printed_beside_its_figure():
    headers = ["group", *(header for n in range(9) for header in (f"gap {n}", "95% interval"))]
    html = Page("", [], [Section("", [table(headers, [["a", *["0.123", "0.000 to 0.999"] * 9]])])]).html()
    parts = [re.findall("<th .*?>(.*?)</th>", part) for part in html.split('class="table on-paper"')[1:]]
    assert len(parts) > 1
    assert all(part[0] == "group" and part[1].startswith("gap") for part in parts)
    assert [header for part in parts for header in part[1:]] == headers[1:]


def test_on_a_phone_the_names_of_rows_stay_in_view(opened):
    opened.set_viewport_size({"width": 360, "height": 800})
    assert opened.evaluate("document.documentElement.scrollWidth") <= 360
    for wide, name in zip(
        opened.locator(".table:visible").all()[:2], ("W" * 60 + "\na", LONG.format(0)), strict=True
    ):
        assert wide.evaluate("table => (table.scrollLeft = 9999, table.scrollLeft)") > 300
        first = wide.locator("td:visible").first
        box = first.bounding_box()
        assert first.text_content() == name
        assert 0 <= box["x"] < box["x"] + box["width"] < 180


def test_shortened_names_show_where_they_differ():
    names = [LONG.format(place) for place in ("north", "south", "northeast")]
    assert style.labels([*names, "short", names[0]]) == [
        "Department…north campus…",
        "Department…south campus…",
        "Departm…northeast campus…",
        "short",
        "Department…north campus…",
    ]
    rates = [f"graphsage + penalty, learning_rate={rate}, penalty_weight=0.1" for rate in (0.003, 0.01)]
    assert style.labels(rates) == ["graphsage + penal…0.003,…", "graphsage + penalt…0.01,…"]
    series = [charts.Series(name, [0.1, 0.2, 0.3]) for name in names]
    figure = charts.rows(names, series, "rate")
    across = charts.columns(names, series, "x", "y").axes[0]
    for texts in (figure.axes[0].texts, figure.legends[0].get_texts(), across.get_xticklabels()):
        assert len({text.get_text() for text in texts}) == 3


@pytest.mark.parametrize("seed", range(20))
def test_different_names_never_share_a_label(seed):
    rng = np.random.default_rng(seed)
    parts = [
        ["a" * 20, "b"],
        ["x" * 30 + "1", "x" * 30 + "2", ""],
        [" 日本語" * 5],
        ["p", "q"],
        ["z" * 25, ""],
    ]
    names = list({"".join(rng.choice(part) for part in parts) for _ in range(30)})
    longest = int(rng.integers(8, 30))
    labels = style.labels(names, longest)
    assert len(set(labels)) == len(names)
    assert max(map(style.letters, labels)) <= 1.6 * longest
