"""The one table reader."""

import bz2
import csv
import gzip
import io
import lzma
import tarfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

from gnnfair import InputError
from gnnfair.analysis.scored import open_scored, read_scored
from gnnfair.data_process.files import File
from gnnfair.data_process.tables import blocks, open_table
from gnnfair.data_process.tables.ids import MISSING, UNKNOWN, Ids, as_ids
from gnnfair.data_process.tables.values import as_values

NAMES = ["id", "home town", "score"]
ROWS = [[i, ["Zürich", "NA", "Rio, Sul", 'the "Bay"'][i % 4], i / 8 + 0.0625] for i in range(60)]


def text(delimiter=",", point=".", header=NAMES, **dialect):
    out = io.StringIO()
    rows = [[i, town, str(score).replace(".", point)] for i, town, score in ROWS]
    csv.writer(out, delimiter=delimiter, lineterminator="\n", **dialect).writerows([header, *rows])
    return out.getvalue()


def workbook():
    book, out = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Notes on the data"])
    sheet = book.create_sheet("people")
    for row in [["Export", None, "2024"], [], NAMES, *ROWS[:9], [], *ROWS[9:]]:
        sheet.append([None, *row])
    book.save(out)
    return out.getvalue()


def parquet():
    out = io.BytesIO()
    pl.DataFrame(ROWS, schema=NAMES, orient="row").cast(
        {"id": pl.UInt8, "home town": pl.Categorical}
    ).with_columns(tags=[1], wait=pl.duration(days=1)).write_parquet(out)
    return out.getvalue()


def tarred():
    out, content = io.BytesIO(), text().encode()
    with tarfile.open(fileobj=out, mode="w:gz") as tar:
        for name in ("._t.csv", "t.csv"):
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return out.getvalue()


SAVED_AS = {
    "plain.csv": text,
    "tabs.tsv": lambda: text("\t"),
    "bars.txt": lambda: text("|"),
    "decimal commas.csv": lambda: text(";", ","),
    "quoted decimal commas.csv": lambda: text(",", ","),
    "quoted.csv": lambda: text(quoting=csv.QUOTE_ALL),
    "stray quotes.tsv": lambda: text("\t", quoting=csv.QUOTE_NONE, quotechar=None),
    "spaces after.csv": lambda: text(";").replace(";", "; "),
    "header case.csv": lambda: text(header=[" ID", "Home_Town ", "SCORE"]),
    "title.csv": lambda: "Score, by id\nsep=,\n\n" + text(),
    "padded title.csv": lambda: "score;;\n;;\n" + text(";"),
    "blank rows.csv": lambda: text().replace("\n7,", "\n\n,,\n  \n7,") + "\n\n",
    "header again.csv": lambda: text().replace("\n7,", "\nid,home town,score\n7,"),
    "trailing separators.csv": lambda: text().replace("5\n", "5,\n"),
    "no last newline.csv": lambda: text().rstrip(),
    "windows.csv": lambda: text().replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac.csv": lambda: text().replace("\n", "\r"),
    "cp1252.csv": lambda: text(";", ",").encode("cp1252"),
    "utf-16.txt": lambda: text("\t").encode("utf-16"),
    "t.csv.gz": lambda: gzip.compress(text().encode()),
    "t.csv.bz2": lambda: bz2.compress(text().encode()),
    "t.csv.xz": lambda: lzma.compress(text().encode()),
    "t.csv.tar.gz": tarred,
    "t.xlsx": workbook,
    "t.parquet": parquet,
}


def read_columns(path, names):
    return read_scored(open_scored(path, names), {"": names}, optional=())[0]


def saved(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


@pytest.mark.parametrize("block_bytes", [300, 1 << 20])
@pytest.mark.parametrize("name", SAVED_AS)
def test_every_way_of_saving_gives_the_same_values(tmp_path, monkeypatch, name, block_bytes):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", block_bytes)
    assert read_columns(saved(tmp_path, name, SAVED_AS[name]()), NAMES).to_numpy().tolist() == ROWS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", text()[:-12], "line 61.*(cut short|quote)"),
        ("t.csv", text() + "Total: 60\n", "line 62: 1 cells where 3"),
        ("t.csv", text().replace("\n40,Zürich", "\n40,Zürich,CH"), "line 42: 4 cells"),
        # A long row and a short one, which leave the number of separators right.
        ("t.csv", text().replace("\n40,Zürich", "\n40,Z,H").replace("\n41,NA", "\n41"), "line 42"),
        ("t.csv", text().replace("\n40,Zürich,", '\n40,Zürich,"'), "line 42: a quote opens"),
        ("t.csv", text(header=["id", "score", "score"]), "no column 'home town'"),
        ("t.csv", "id,home town,score,score\n1,a,2,3\n", "more than one column named 'score'"),
        ("t.csv", "id,home town,score\n", "no rows"),
        ("t.tsv", 'id\thome town\tscore\n1\t"Odd\t2\n2\tb\t3\n3\t12"\t4\n', "line 2.*join several"),
        ("t.csv", "\n \n", "is empty"),
        ("t.csv", bytes(range(256)) * 9, "not text"),
        ("t.csv.gz", gzip.compress(text().encode())[:-30], "damaged or cut short"),
        ("t.csv.tar.gz", tarred()[:-200], "damaged or cut short"),
        ("t.parquet", parquet()[:-30], "damaged or cut short"),
        ("t.xlsx", workbook()[:-300], "not a whole spreadsheet"),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_a_damaged_table_is_refused_with_its_cause(tmp_path, monkeypatch, name, content, message):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 300)
    with pytest.raises(InputError, match=message):
        read_columns(saved(tmp_path, name, content), NAMES)


@pytest.mark.parametrize("seed", range(20))
def test_any_cells_come_back_as_the_csv_module_wrote_them(tmp_path, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", int(rng.integers(200, 900)))
    letters = rng.choice(list('ab,;|"\n é'), rng.integers(2, 9), replace=False)
    rows = [["x" + "".join(rng.choice(letters, rng.integers(6))) + "x" for _ in range(4)] for _ in range(80)]
    with (tmp_path / "t.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=rng.choice(list(",;\t"))).writerows([list("pqrs"), *rows])
    cells = open_table(File.at(tmp_path / "t.csv"), "q").read({"q": "q", "r": "r"})
    assert cells.rows() == [(row[1], row[2]) for row in rows]


@pytest.mark.parametrize(
    ("encoding", "name"), [("utf-8", "Loë Gîfâ"), ("cp1252", "Zürich"), ("gb18030", "北京市海淀区")]
)
def test_the_first_accent_may_come_late(tmp_path, monkeypatch, encoding, name):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 2000)
    content = "id,city\n" + "1,other\n" * 5000 + f"2,{name}\n" * 30
    assert read_columns(saved(tmp_path, "t.csv", content.encode(encoding)), ["city"]).city.iloc[-1] == name


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "1.0", " 2", "0,5"], ["1", "1.0", "2", "0,5"]),
        (["1", "1,0", " 2", "0,5", "−3"], [1, 1, 2, 0.5, -3]),
        (["1", "1,000"], ["1", "1,000"]),
        (["987", "1.234"], ["987", "1.234"]),
        (["0", "95", "1.200"], ["0", "95", "1.200"]),
        (["1.750", "1.625"], [1.75, 1.625]),
        (["1,234.5", "12,000"], [1234.5, 12000]),
        (["1.234,5", "12 000"], [1234.5, 12000]),
        (["12.5%", "50%"], [0.125, 0.5]),
        (["1", "NA", "", "?", None], [1, None, None, None, None]),
        (["9007199254740993", "1.0"], [9007199254740993, 1]),
        (["99999999999999999998", "99999999999999999999"], ["99999999999999999998", "99999999999999999999"]),
        (["EU", "NA", "", "NULL"], ["EU", "NA", None, None]),
        (["Male", "male ", "Male", "F"], ["Male", "Male", "Male", "F"]),
        (["New  York", "new york", "New York"], ["New York"] * 3),
        (["TRUE", "false"], ["True", "False"]),
        ([None, None], [None, None]),
    ],
)
def test_cells_become_the_values_meant(cells, values):
    found = [None if pd.isna(value) else value for value in as_values(pl.Series(cells, dtype=pl.String))]
    assert found == values


def test_ids_are_numbers_only_if_nothing_is_lost():
    assert as_ids(pl.Series(["7", "8.0", "0"]), "").to_list() == [7, 8, 0]
    assert as_ids(pl.Series(["7", "NA"]), "").to_list() == [7, None]
    assert as_ids(pl.Series(["7", "007"]), "").to_list() == ["7", "007"]
    assert as_ids(pl.Series([2**64 - 1], dtype=pl.UInt64), "").to_list() == [str(2**64 - 1)]
    for rounded in (pl.Series(["1.17133E+18"]), pl.Series([2.0**60])):
        with pytest.raises(InputError, match="rounded numbers"):
            as_ids(rounded, "")


@pytest.mark.parametrize("far", [9, 1171330003629273088])
def test_cells_find_the_rows_of_their_ids(far):
    cells = pl.Series(
        [str(far), "3.0", " 5", "5.000000000000000000e+00", str(far + 1), "x", "-1", "3.5", "", None]
    )
    expected = [2, 1, 0, 0, UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN, MISSING, MISSING]
    assert Ids(pl.Series([5, 3, far]), "").rows(cells, "").tolist() == expected
    assert Ids(pl.Series(["a", "7"]), "").rows(pl.Series(["7.0", "a ", "A", None]), "").tolist() == [
        1,
        0,
        -1,
        -2,
    ]
