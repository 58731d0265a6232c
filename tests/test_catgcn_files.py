"""The original CatGCN's files: as they are, as people save them, and damaged."""

import shutil

import numpy as np
import pandas as pd
import pytest

from gnnfair import InputError
from gnnfair.data_process.loading import load_graph
from gnnfair.data_process.options import Source
from gnnfair.graph.neighbours import user_neighbours

TABLES = ["user_edge.csv", "user_labels.csv", "user_gender.csv"]


def load(folder, label="gender"):
    return load_graph(Source(data=str(folder)), label=label, expected=["bin_age"])


def rewrite(path, change):
    changed = change(path.read_text())
    path.write_bytes(changed if isinstance(changed, bytes) else changed.encode())


def backwards(text):
    header, *rows = text.splitlines(keepends=True)
    return "".join([header, *rows[::-1]])


SAVED_AS = {
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", ", "),
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.replace(",", "\t").encode("utf-16"),
    "title": lambda text: "Exported users, März 2024\n\n" + text,
    "blank rows": lambda text: text.replace("\n1,", "\n\n,\n1,") + "\n\n",
    "quoted": lambda text: "".join('"' + line.replace(",", '","') + '"\n' for line in text.splitlines()),
    "row numbers": lambda text: "".join(f"{i or ''},{line}\n" for i, line in enumerate(text.splitlines())),
    "backwards": backwards,
    "no last newline": str.rstrip,
}


def test_files_give_the_graph_they_were_written_from(clicks, catgcn_files):
    graph = load(catgcn_files)
    assert graph.users.to_dict() == clicks.users.to_dict()
    assert (graph.links != user_neighbours(clicks).matrix()).nnz == 0


@pytest.mark.parametrize("change", SAVED_AS)
def test_ways_of_saving_change_nothing(catgcn_files, change):
    expected = load(catgcn_files).digest()
    for name in TABLES:
        rewrite(catgcn_files / name, SAVED_AS[change])
    assert load(catgcn_files).digest() == expected


def test_a_zip_and_an_edge_list_without_a_header(catgcn_files, tmp_path):
    expected = load(catgcn_files).digest()
    rewrite(catgcn_files / "user_edge.csv", lambda text: text.partition("\n")[2].replace(",", " "))
    assert load(shutil.make_archive(tmp_path / "packed", "zip", tmp_path, "data")).digest() == expected


@pytest.mark.parametrize("spell", [lambda i: f"u{i}", lambda i: f"{i:05}", lambda i: 1171330003629273088 - i])
def test_any_kind_of_id_is_kept(catgcn_files, spell):
    expected = load(catgcn_files)
    for name in TABLES:
        table = pd.read_csv(catgcn_files / name)
        table.assign(**{c: table[c].map(spell) for c in table if "uid" in c}).to_csv(
            catgcn_files / name, index=False
        )
    graph = load(catgcn_files)
    assert graph.users.index.tolist() == [spell(i) for i in range(600)]
    assert (graph.links != expected.links).nnz == 0
    (catgcn_files / "user_edge.csv").write_text(f"{spell(1)},{spell(2)}\n{spell(3)},{spell(4)}\n")
    assert load(catgcn_files).links.nnz == 600 + 4


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("user_edge.csv", lambda text: text + "3,600\n", "id 600, which is out of range"),
        ("user_edge.csv", lambda text: text + "-1,3\n", "id -1, which is out of range"),
        ("user_edge.csv", lambda text: text + "3,99999999999999999999\n", "out of range"),
        ("user_edge.csv", lambda text: text + "3,1.5\n", "id 1.5"),
        ("user_edge.csv", lambda text: text + "3", "1 cells where 2.*cut short"),
        ("user_edge.csv", lambda text: text + "3,4,5\n", "3 cells where 2"),
        ("user_edge.csv", lambda text: "", "is empty"),
        ("user_edge.csv", lambda text: "uid1,uid2\n", "no rows"),
        ("user_gender.csv", lambda text: text.rpartition("599,")[0], "differ in length: 599 and 600"),
        ("user_gender.csv", lambda text: text.replace("\n599,", "\n600,"), "different users"),
        ("user_gender.csv", lambda text: text.replace("gender", "bin_age"), "target file holds bin_age"),
        ("user_labels.csv", lambda text: text.replace("\n599,", "\n598,"), "repeat.*598"),
        ("user_labels.csv", lambda text: text + "Total: 600\n", "line 602: 1 cells"),
        ("user_labels.csv", lambda text: text.partition("\n")[2], "header"),
    ],
)
def test_damaged_tables_are_refused(catgcn_files, name, change, message):
    rewrite(catgcn_files / name, change)
    with pytest.raises(InputError, match=message):
        load(catgcn_files)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (np.zeros((599, 10), int), "599 rows, but .* has 600 users"),
        (np.full((600, 10), -1), "out of range"),
        (np.full((600, 10), 0.5), "whole numbers"),
        (np.array([[print]] * 600), "not a whole NumPy array"),
    ],
)
def test_bad_fields_are_refused(catgcn_files, fields, message):
    np.save(catgcn_files / "user_field.npy", fields)
    with pytest.raises(InputError, match=message):
        load(catgcn_files)


def test_the_real_files(shared, real):
    graph = load(shared / "data/graphs/pokec_catgcn", "bin_work_field")
    assert graph.users.to_dict() == pd.read_csv(real / "pokec_catgcn/users.csv", index_col=0).to_dict()
    assert (np.diff(graph.links.indptr) > 1).sum() == 9380
    assert load(real / "nba_catgcn", "salary").links.nnz == 2 * 10_621 + 403
