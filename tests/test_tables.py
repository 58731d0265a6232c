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
from gnnfair.data_process.files import File
from gnnfair.data_process.tables import blocks, open_table, table_source
from gnnfair.data_process.tables.ids import MISSING, UNKNOWN, Ids, as_ids
from gnnfair.data_process.tables.values import as_values
from gnnfair.runs.columns import open_scored, read_scored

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
        (["male", "\uff4d\uff41\uff4c\uff45", "male"], ["male"] * 3),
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


def test_identical_copies_are_one_column(tmp_path):
    content = "id,priors,sex,priors\n1,0,f,0\n2,,m,\n3,4,m,4\n"
    frame = pd.DataFrame(
        [[1, 0, "f", 0], [2, None, "m", None], [3, 4, "m", 4]], columns=content.split()[0].split(",")
    )
    for source in (saved(tmp_path, "t.csv", content), frame):
        table = open_table(table_source(source), ["priors"])
        assert table.names == ["id", "priors", "sex"]
        assert as_values(table.read({"p": table.column("priors")})["p"]).fillna(-1).tolist() == [0, -1, 4]
    with pytest.raises(InputError, match="'priors', and they differ"):
        open_table(table_source(saved(tmp_path, "t.csv", content + "4,1,f,2\n"))).column("priors")


@pytest.mark.parametrize(
    ("content", "wanted", "expected"),
    [
        (
            "39, State-gov, Male, <=50K\n50, ?, Female, >50K\n38, Private, Male, >50K\n\n",
            "1",
            ["39", "50", "38"],
        ),
        ("|1x3 Cross validator\n25, Private, Male, <=50K.\n38, Private, Male, >50K.\n", "1", ["25", "38"]),
        # The number asked for is also a value, of the first row and of a later one.
        ("A11 4 A93 1\nA12 48 A92 2\nA14 12 A93 1\n", "4", ["1", "2", "1"]),
        ("A11 6 A93 1\nA12 4 A92 2\nA14 12 A93 1\n", "4", ["1", "2", "1"]),
        ("f,yes\nm,no\nf,no\n", "2", ["yes", "no", "no"]),
        ("ann,0,1\nbob,1,1\ncy,0,0\n", "2", ["0", "1", "0"]),
        ("ann,0.25\nbob,0.5\n", "2", ["0.25", "0.5"]),
        ("1,0.25,0\n0,0.5,1\n", "2", ["0.25", "0.5"]),
        # These do have a header.
        ("name,2015,2020\nann,3,4\nbob,5,6\n", "2020", ["4", "6"]),
        ("name,0,1\nann,0.3,0.7\nbob,0.4,0.6\n", "1", ["0.7", "0.6"]),
        ("id,2,5\n8,3,4\n9,2,6\n", "2", ["3", "2"]),
        ("0,1,2\n1,0.25,0\n0,1,2\n", "0", ["1", "0"]),
        (",0,1\n0,7,8\n1,9,1\n", "1", ["8", "1"]),
    ],
)
def test_without_a_header_columns_go_by_number(tmp_path, content, wanted, expected):
    table = open_table(table_source(saved(tmp_path, "t.data", content)), [wanted, "id", "split"])
    assert table.read({"x": table.column(wanted)})["x"].str.strip_chars().to_list() == expected


@pytest.mark.parametrize(
    ("content", "wanted", "message"),
    [
        ("39, Male, no\n50, Female, yes\n", "sex", r"no header row.*1 \(39\), 2 \(Male\), 3 \(no\)"),
        ("39, Male, 0\n50, Female, 1\n", "0", "no header row.*by its number"),
        ("age,sex,y\n39,Male,no\n", "2", "no column '2'. Choose from: age"),
        ("sex,y\nf,no\nsex,y\nm,yes\n", "2", "no column '2'. Choose from: sex"),
        ("0,1,2\n1,0.25,0\n", "1", "may be data or the columns' numbers"),
        ("1,2,3\n1,0.25,0\n", "1", "may be data or the columns' numbers"),
    ],
)
def test_a_header_is_never_guessed_into_data_or_out_of_it(tmp_path, content, wanted, message):
    with pytest.raises(InputError, match=message):
        open_table(table_source(saved(tmp_path, "t.data", content)), [wanted]).column(wanted)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('pay,rate\n"45,781",0.5\n950,1.25\n', [45781, 950]),
        ("pay;rate\n45,781;0,5\n950;1,25\n", [45.781, 950]),
        ("pay;rate\n45.781;0,5\n1.200;1,25\n", [45781, 1200]),
        ("pay,rate\n1.200,0.5\n95,1.25\n", [1.2, 95]),
        ('pay,rate\n"45,781",5\n950,1\n', ["45,781", "950"]),
        ("pay;rate;part\n45,781;0,5;1.1\n950;1,25;1.2\n", ["45,781", "950"]),
    ],
)
def test_other_columns_show_the_decimal_mark(tmp_path, content, expected):
    table = open_table(table_source(saved(tmp_path, "t.csv", content)), ["pay"])
    assert as_values(table.read({"pay": "pay"})["pay"], table.decimal_mark).tolist() == expected


@pytest.mark.parametrize("ending", ["Total,,236.25\n", ",Grand total:,236.25\n,,\n\n", "SUM,60,1.2E+3"])
def test_a_row_of_totals_is_named(tmp_path, monkeypatch, ending):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 300)
    file = saved(tmp_path, "t.csv", text() + ending)
    for source in (file, pd.read_csv(file).dropna(how="all")):
        with pytest.raises(InputError, match="ends with a row of totals"):
            open_table(table_source(source), NAMES).read({"score": "score"})


def test_a_value_named_total_is_data(tmp_path):
    for content in ("brand,n\nTotal,1\nShell,2\nTotal,3\n", "brand,n\nEsso,1\nShell,2\nTotal,fuel\n"):
        for source in (file := saved(tmp_path, "t.csv", content), pl.read_csv(file)):
            assert open_table(table_source(source), ["n"]).read({"n": "n"}).height == 3
