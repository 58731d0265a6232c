import json
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from gnnfair import fairness
from tests.helpers import read_json, run_cli, write_rhgn_files

ROOT = Path(__file__).parent.parent
CATGCN = """--seed 11 --gpu 0 --weight-decay 1e-5 --dropout 0.1 --graph-refining agc --aggr-pooling mean
    --grn-units 64 --bi-interaction nfm --nfm-units none --graph-layer pna --gnn-hops 1 --gnn-units none
    --aggr-style sum --balance-ratio 0.7 --edge-path data/user_edge.csv --field-path data/user_field.npy
    --target-path data/user_gender.csv --labels-path data/user_labels.csv
    --sens-attr bin_age --label gender"""
RHGN = "--gpu 0 --model RHGN --data_dir data --graph G_new --n_epoch 100 --label gender --sens_attr bin_age"
PUBLISHED = {
    "catgcn_alibaba": f"{CATGCN} --learning-rate 0.1 --diag-probe 1",
    "catgcn_jd": f"{CATGCN} --learning-rate 1e-2 --diag-probe 39",
    "rhgn_alibaba": f"{RHGN} --seed 42 --max_lr 0.1 --n_hid 32 --clip 2",
    "rhgn_jd": f"{RHGN} --seed 3 --max_lr 1e-3 --n_hid 64 --clip 1",
}


@pytest.fixture(autouse=True)
def in_a_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_published_command_and_its_config_give_one_run(name, clicks, catgcn_files, capsys):
    if name.startswith("rhgn"):
        pytest.importorskip("dgl")
        write_rhgn_files(clicks, catgcn_files)
    tracking = ["--neptune-project", "P", "--neptune-token", "SECRET", "--log-tags", "a,b"]
    assert run_cli("train", *PUBLISHED[name].split(), *tracking, "--out", "typed") == 0
    assert run_cli("train", "--config", ROOT / f"configs/{name}.toml", "--data", "data", "--out", "file") == 0
    assert Path("typed/predictions.csv").read_text() == Path("file/predictions.csv").read_text()
    assert read_json(Path("typed/config.json"))["batch_size"] == (512 if name.startswith("rhgn") else None)
    assert "SECRET" not in "".join(capsys.readouterr())
    assert not any(b"SECRET" in file.read_bytes() for file in Path("typed").iterdir())


def test_the_script_writes_the_documented_run():
    result = subprocess.run(
        [sys.executable, ROOT / "train.py", "--json", "--epochs", "20"], capture_output=True, check=True
    )
    (run,) = Path("runs").iterdir()
    metrics, table = (
        read_json(run / "metrics.json"),
        pd.read_csv(run / "predictions.csv", converters={"score": float}),
    )
    assert json.loads(result.stdout) == metrics
    assert list(table) == ["id", "split", "label", "prediction", "score", "bin_age"]
    assert list(pd.read_csv(run / "history.csv")) == [
        "epoch",
        "seconds",
        "train_loss",
        "val_loss",
        "val_accuracy",
    ]
    test = table[table.split == "test"]
    assert metrics["test"]["accuracy"] == (test.label == test.prediction).mean()
    assert metrics["test"]["auc"] == pytest.approx(roc_auc_score(test.label, test.score))
    again = fairness.audit(test.label, test.prediction, y_score=test.score, sensitive=test.bin_age)
    assert metrics["fairness"]["bin_age"] == {name: gap.to_dict() for name, gap in again.gaps.items()}


def test_a_second_run_gets_its_own_folder_and_a_stored_config_repeats_it(catgcn_files, capsys):
    assert (
        run_cli("train", "--data", "data", "--epochs", 3, "--weight_balanced", "False", "--label", "GENDER")
        == 0
    )
    assert "equal opportunity" in capsys.readouterr().out
    (first,) = Path("runs").iterdir()
    assert read_json(first / "config.json")["weight_balanced"] is False
    assert run_cli("train", "--config", first / "config.json") == 0
    assert run_cli("predict", first, "--out", "again.csv") == 0
    assert run_cli("predict", first, "--out", "again.csv") == 2
    for path in (Path(f"{first}-2/predictions.csv"), Path("again.csv")):
        assert path.read_text() == (first / "predictions.csv").read_text()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.toml", "n-epoch = 2\nseed = 5\ngpu = 0\ngrn_units = 8"),
        ("c.yaml", "epochs: 2\nseed: 5\ngrn_units: 8"),
    ],
)
def test_flags_win_over_the_config(catgcn_files, name, text):
    Path(name).write_text(text, encoding="utf-8-sig")
    assert (
        run_cli("train", "--config", name, "--data", "data", "--seed=6", "--device=cpu", "--out", "run") == 0
    )
    config = read_json(Path("run/config.json"))
    assert (config["epochs"], config["seed"], config["grn_units"]) == (2, 6, "8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--label income", "no column 'income'. Choose from: gender, bin_age"),
        ("--sens-attr bin_age --sens-attr race", "no column 'race'"),
        ("--sens-attr gender", "both the label and a sensitive attribute"),
        ("--learning-rate 1e9", "diverged in epoch 1"),
        ("--model rhgn --max_lr 1e30", "diverged"),
        ("--model gpt", "no model 'gpt'"),
        ("--model nowhere:Net", "Cannot import"),
        ("--model json:JSONDecoder", "not a subclass"),
        ("--model rhgn --diag-probe 3", "--diag-probe"),
        ("--epochs many", "--epochs"),
        ("--epochs 0", "--epochs must be at least 1"),
        ("--device tpu", "cpu, cuda or cuda:N"),
        ("--edge-path nowhere.csv", "no file"),
        ("--graph G_old", "no G_old.pkl"),
        ("--config nowhere.toml", "no file"),
        ("--config bad.toml", "bad.toml"),
        ("--config nested.toml", "top level, not under train"),
        ("--train-ratio 0.9999", "split without anyone"),
    ],
)
def test_bad_input_exits_with_2_and_leaves_nothing(catgcn_files, capsys, arguments, message):
    Path("bad.toml").write_text("epochz = 3")
    Path("nested.toml").write_text("[train]\nepochs = 3")
    assert run_cli("train", "--data", "data", "--out", "run", *arguments.split()) == 2
    printed = capsys.readouterr()
    assert message in printed.err
    assert not printed.out
    assert not list(Path().glob("run*"))


def test_the_documented_plug_in(catgcn_files, capsys, monkeypatch):
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/plug-ins.md").read_text(), re.DOTALL)[1]
    Path("my_model.py").write_text(code)
    monkeypatch.delitem(sys.modules, "my_model", raising=False)
    model = ["--model", "my_model:NeighbourMean"]
    assert run_cli("train", *model, "--width", 8, "--data", "data", "--out", "run") == 0
    assert read_json(Path("run/config.json"))["width"] == 8
    assert pd.read_csv("run/predictions.csv")[["label", "score"]].corr().label.score > 0.4
    assert run_cli("predict", "run", "--out", "again.csv") == 2
    assert "If you trust that code" in capsys.readouterr().err
    assert run_cli("predict", "run", *model, "--out", "again.csv") == 0
    assert Path("again.csv").read_text() == Path("run/predictions.csv").read_text()

    Path("mine-1.0.dist-info").mkdir()
    Path("mine-1.0.dist-info/METADATA").write_text("Name: mine\nVersion: 1.0\n")
    Path("mine-1.0.dist-info/entry_points.txt").write_text(
        "[gnnfair.models]\nmean = my_model:NeighbourMean\n"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    assert run_cli("train", "--model", "Mean", "--width", 8, "--data", "data", "--out", "named") == 0
    assert run_cli("predict", "named", "--out", "named.csv") == 0
    assert Path("named.csv").read_text() == Path("run/predictions.csv").read_text()


@pytest.mark.parametrize("model", ["catgcn", "rhgn"])
@pytest.mark.parametrize("files", ["nba_catgcn", "nba_rhgn"])
def test_either_model_on_either_real_layout(shared, model, files):
    task = ["--label", "salary", "--sens-attr", "age", "--sens-attr", "country", "--epochs", 5]
    assert (
        run_cli("train", "--model", model, "--data", shared / "data/graphs" / files, *task, "--out", "run")
        == 0
    )
    table = pd.read_csv("run/predictions.csv")
    assert list(table)[4:] == ["score_0", "score_1", "score_2", "age", "country"]
    assert (table.label == 0).sum() == 90
    assert list(read_json(Path("run/metrics.json"))["fairness"]) == ["age", "country"]
    assert run_cli("predict", "run", "--out", "again.csv") == 0
    assert Path("again.csv").read_text() == Path("run/predictions.csv").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train --epochs 1.6", "--epochs must be a whole number, not 1.6"),
        ("train --config c.toml", "--epochs must be a whole number, not 1.6"),
        ("audit t.csv --bins 2.5", "--bins must be a whole number"),
        ("prepare alibaba raw --out g --fields 2.5", "--fields must be a whole number"),
        ("train --cluster-number 4", "no effect without --clustering-method"),
    ],
)
def test_an_option_is_never_rounded_or_ignored(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "c.toml").write_text("epochs = 1.6")
    assert run_cli(*arguments.split()) == 2
    assert message in capsys.readouterr().err


def test_a_command_that_has_loaded_triton_ends_without_noise():
    pytest.importorskip("triton")
    script = "import triton; from gnnfair import cli; cli.run_process('--version')"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stderr == b""
