"""Run directories: written whole, never overwritten, resumed and reloaded."""

import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gnnfair
from gnnfair import InputError
from gnnfair.graph import Graph, undirected
from gnnfair.training import checkpoint
from tests.helpers import read_json, stored_graph


def stop_after(last):
    def on_epoch(epoch):
        if epoch.epoch == last:
            raise KeyboardInterrupt

    return on_epoch


@pytest.fixture
def saving_every_epoch(monkeypatch):
    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(checkpoint, "_MAX_SHARE_OF_TIME", np.inf)


@pytest.mark.parametrize(
    "options", [{"model": "catgcn"}, {"model": "rhgn"}, {"clustering_method": "metis", "cluster_number": 2}]
)
def test_an_interrupted_run_ends_as_an_unbroken_one(clicks, tmp_path, saving_every_epoch, options):
    out, seen = tmp_path / "run", []
    with pytest.raises(KeyboardInterrupt):
        gnnfair.train(clicks, epochs=6, out=out, on_epoch=stop_after(3), **options)
    assert not out.exists()
    with pytest.raises(InputError, match="interrupted run with another --seed"):
        gnnfair.train(clicks, epochs=6, out=out, seed=1, **options)
    resumed, unbroken = (
        gnnfair.train(clicks, epochs=6, out=out, on_epoch=seen.append, **options),
        gnnfair.train(clicks, epochs=6, **options),
    )
    assert [epoch.epoch for epoch in seen] == [4, 5, 6]
    assert resumed.predictions.equals(unbroken.predictions)
    assert resumed.history.val_loss.equals(unbroken.history.val_loss)
    assert list(tmp_path.iterdir()) == [out]


def test_a_killed_command_resumes_in_its_default_folder(catgcn_files, tmp_path):
    command = [
        sys.executable,
        "-m",
        "gnnfair",
        "train",
        "--data",
        catgcn_files,
        "--epochs",
        "400",
        "--patience",
        "0",
    ]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        while not list(tmp_path.glob("runs/*/checkpoint.safetensors")) and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert (
        "Resuming after epoch" in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    )
    (run,) = tmp_path.glob("runs/*")
    assert pd.read_csv(run / "history.csv").epoch.tolist() == list(range(1, 401))


def test_a_failed_write_leaves_no_run_and_loses_no_training(
    clicks, tmp_path, monkeypatch, saving_every_epoch
):
    def full_disk(_):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("gnnfair.report.page.Page.html", full_disk)
        with pytest.raises(OSError, match="No space"):
            gnnfair.train(clicks, epochs=2, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
    assert len(gnnfair.train(clicks, epochs=2, out=tmp_path / "run", on_epoch=pytest.fail).history) == 2


def test_a_run_overwrites_nothing(clicks, tmp_path):
    def rival(_):
        with pytest.raises(InputError, match="Another process"):
            gnnfair.train(clicks, epochs=1, out=tmp_path / "run")

    (tmp_path / "run").mkdir()
    gnnfair.train(clicks, epochs=1, out=tmp_path / "run", on_epoch=rival)
    before = {file.name: file.read_bytes() for file in (tmp_path / "run").iterdir()}
    with pytest.raises(InputError, match="already exists"):
        gnnfair.train(clicks, epochs=2, out=tmp_path / "run")
    assert {file.name: file.read_bytes() for file in (tmp_path / "run").iterdir()} == before
    (tmp_path / "mine.partial").mkdir()
    (tmp_path / "mine.partial/notes.txt").touch()
    with pytest.raises(InputError, match="no part of a run"):
        gnnfair.train(clicks, epochs=1, out=tmp_path / "mine")
    assert (tmp_path / "mine.partial/notes.txt").exists()


@pytest.mark.parametrize("model", ["catgcn", "rhgn"])
def test_predict_on_other_data_follows_the_ids(model, tmp_path):
    """Users who keep their neighbourhood keep their score, in a smaller graph with its rows reversed."""
    rng = np.random.default_rng(0)
    users = pd.DataFrame(
        rng.integers(2, size=(200, 2)), columns=["gender", "bin_age"], index=[f"u{i}" for i in range(200)]
    )
    fields, ends = rng.integers(5, size=(200, 3)), rng.integers(100, size=(2, 150))
    fields[-1] = 9
    whole = Graph(users=users, fields=fields, links=undirected(*ends, n_users=200))
    run = gnnfair.train(whole, model=model, epochs=3, out=tmp_path / "run")
    assert gnnfair.predict(run.directory, whole).equals(run.predictions)
    part = Graph(users=users[99::-1][[]], fields=fields[99::-1], links=undirected(*(99 - ends), n_users=100))
    table = gnnfair.predict(run.directory, part)
    assert list(table) == ["id", "prediction", "score"]
    np.testing.assert_allclose(table.score, run.predictions.set_index("id").score[table.id], atol=1e-5)
    with pytest.raises(InputError, match="graph in memory"):
        gnnfair.predict(run.directory)
    if model == "catgcn":
        with pytest.raises(InputError, match="knows only those up to 9"):
            gnnfair.predict(run.directory, replace(part, fields=part.fields + 10))


def test_predict_refuses_changed_data_and_a_newer_format(catgcn_files, tmp_path):
    out = gnnfair.train(catgcn_files, epochs=1, out=tmp_path / "run").directory
    np.save(catgcn_files / "user_field.npy", np.zeros((600, 10), int))
    with pytest.raises(InputError, match="has changed"):
        gnnfair.predict(out)
    (out / "run.json").write_text((out / "run.json").read_text().replace('"format": 2', '"format": 3'))
    with pytest.raises(InputError, match="format 3"):
        gnnfair.predict(out)


def test_users_text_stays_text(clicks, tmp_path):
    names = np.array(["=1+1", "<script>[/b]", "-25"])[np.arange(600) % 3]
    out = gnnfair.train(
        replace(clicks, users=clicks.users.assign(bin_age=names)), epochs=1, out=tmp_path / "run"
    ).directory
    assert set(pd.read_csv(out / "predictions.csv").bin_age) == {"'=1+1", "<script>[/b]", "-25"}
    assert "&lt;script&gt;[/b]" in (out / "report.html").read_text()
    assert [row["group"] for row in read_json(out / "metrics.json")["groups"]["bin_age"]] == sorted(
        set(names)
    )


def test_predict_matches_relations_and_attributes_by_name(clicks, tmp_path):
    def with_items(**changes):
        return replace(clicks, items=replace(clicks.items, **changes))

    pairs, attributes = clicks.items.relations["click"], clicks.items.attributes
    run = gnnfair.train(
        with_items(relations={"click": pairs, "order": pairs[::9]}),
        model="rhgn",
        epochs=1,
        out=tmp_path / "run",
    )
    assert gnnfair.predict(run.directory, with_items(relations={"order": pairs[::9], "click": pairs})).equals(
        run.predictions
    )
    with pytest.raises(InputError, match="differ in relations"):
        gnnfair.predict(run.directory, with_items(relations={"click": pairs, "view": pairs[::9]}))
    with pytest.raises(InputError, match="differ in item attributes"):
        gnnfair.predict(
            run.directory,
            with_items(relations={"click": pairs, "order": pairs}, attributes={"cid1": attributes["cid1"]}),
        )


def test_predict_on_users_who_have_only_ids(catgcn_files, tmp_path):
    run = gnnfair.train(catgcn_files, epochs=1, out=tmp_path / "run")
    (catgcn_files / "user_gender.csv").unlink()
    run.predictions[["id"]].to_csv(catgcn_files / "user_labels.csv", index=False)
    assert gnnfair.predict(run.directory, catgcn_files).score.equals(run.predictions.score)


@pytest.mark.parametrize("model", ["catgcn", "rhgn"])
def test_runs_of_format_1_keep_opening(model):
    stored = Path(__file__).parent / "stored/format-1"
    expected = pd.read_csv(stored / model / "predictions.csv")
    table = gnnfair.predict(stored / model, stored_graph(), device="cpu")
    pd.testing.assert_frame_equal(table, expected, check_dtype=False, atol=1e-4)
