import json
import os
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from scipy import stats

import gnnfair
from gnnfair import InputError
from gnnfair.analysis.studies import open_study
from gnnfair.sweeps import experiment
from gnnfair.sweeps.experiment import _Jobs, read_study_config
from gnnfair.training.hardware import running_on
from gnnfair.training.options import Hardware
from tests.helpers import write_catgcn_files

ROOT = Path(__file__).parent.parent
SHARED_ERROR = (1 / 3 + 1.25 / 8) ** 0.5  # of three seeds, each with an eighth as many test as training users
PLUG_INS = """
import errno, os, pathlib, time
from gnnfair.models.baselines.layered import MLP

class Broken(MLP):
    def forward(self, users):
        raise ZeroDivisionError("a bug")

class Waiting(MLP):
    def __init__(self, graph, n_classes, settings):
        super().__init__(graph, n_classes, settings)
        self.seed, self.steps = settings.seed, 0

    def batches(self, users):
        self.steps += 1
        order = pathlib.Path("order")
        if (self.seed, self.steps) == (1, 3) and order.exists():
            if order.read_text() == "full":
                raise OSError(errno.ENOSPC, "No space left on device")
            pathlib.Path("waiting").touch()
            time.sleep(600)
        return super().batches(users)
"""


def stamps(out):
    return {file.parent.name: file.stat().st_mtime_ns for file in out.glob("runs/*/run.json")}


def start(folder, *arguments):
    return subprocess.Popen(
        [sys.executable, "-m", "gnnfair", "experiment", *map(str, arguments)],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


@pytest.fixture(scope="module")
def files(clicks, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    write_catgcn_files(clicks, folder / "data")
    (folder / "study_plug_ins.py").write_text(PLUG_INS)
    return folder


@pytest.fixture(scope="module")
def config(files):
    return {
        "title": "<script>alert(1)</script>",
        "data": {"=1+1": str(files / "data")},
        "models": {"catgcn": {"published": {"accuracy": 0.787}, "weight_balanced": True}, "mlp": {}},
        "mitigations": ["none", "postprocess"],
        "seeds": 3,
        "epochs": 8,
        "learning_rate": 0.03,
    }


@pytest.fixture(scope="module")
def study(config, files):
    return gnnfair.experiment(config, out=files / "out", jobs=2)


def test_the_table_is_the_mean_of_the_runs_own_files(study):
    assert study.failures.empty
    assert len(study.table) == 4
    for row in study.table.itertuples():
        runs = study.runs[study.runs.variant == row.variant].run
        stored = [json.loads((study.directory / run / "metrics.json").read_text()) for run in runs]
        gaps = [one["fairness"]["bin_age"]["equal_opportunity"]["gap"] for one in stored]
        assert row.accuracy == pytest.approx(sum(one["test"]["accuracy"] for one in stored) / 3)
        limits = stats.t.interval(0.95, 2, np.mean(gaps), np.std(gaps, ddof=1) * SHARED_ERROR)
        assert (row.equal_opportunity_low, row.equal_opportunity_high) == pytest.approx(limits)
        assert ("repair" in stored[0]) == (row.mitigation == "postprocess")


def test_a_run_is_the_one_that_train_makes(study, files):
    row = study.runs.query("model == 'mlp' and mitigation == 'none' and seed == 2").iloc[0]
    alone = gnnfair.train(files / "data", model="mlp", seed=2, epochs=8, learning_rate=0.03)
    again = gnnfair.predict(study.directory / row.run)
    assert again.score.to_numpy() == pytest.approx(alone.predictions.score.to_numpy(), abs=1e-5)


def test_variants_that_differ_in_one_thing_are_compared(study):
    pairs = study.comparisons.query("metric == 'accuracy'").set_index(["first", "second"])
    assert set(pairs.index) == {
        ("catgcn", "catgcn + postprocess"),
        ("catgcn", "mlp"),
        ("catgcn + postprocess", "mlp + postprocess"),
        ("mlp", "mlp + postprocess"),
    }
    plain = study.runs.query("mitigation == 'none'").pivot(index="seed", columns="model", values="accuracy")
    expected = stats.ttest_rel(plain.mlp, plain.catgcn)
    t = abs(expected.statistic) / 3**0.5 / SHARED_ERROR
    assert 0 < pairs.p["catgcn", "mlp"] - 2 * stats.t.sf(t, 2) < 0.01  # the strata's shares add a little
    assert pairs.difference["catgcn", "mlp"] == pytest.approx((plain.mlp - plain.catgcn).mean())
    smallest = study.comparisons.sort_values("p").iloc[0]
    assert smallest.p_holm == pytest.approx(min(1, smallest.p * len(study.comparisons)))


def test_the_files_keep_names_as_text(study):
    out = study.directory
    assert set(pd.read_csv(out / "results.csv").data) == {"'=1+1"}
    assert "<script>" not in (out / "report.html").read_text()
    assert (out / "results.md").read_text().count("| 0.787 |  |") == 1
    assert r"\textless{}script" in (out / "results.tex").read_text()


def test_the_table_says_that_the_class_weights_differ(study):
    lines = (study.directory / "results.md").read_text().splitlines()
    assert "| class weights |" in lines[0]
    assert "| catgcn | none | balanced |" in lines[2]
    assert "| mlp | postprocess | none |" in lines[6]


def test_a_finished_study_opens_as_it_ended(study):
    again = open_study(study.directory)
    assert (again.to_dict(), again.report().html()) == (study.to_dict(), study.report().html())


def test_running_it_again_repeats_nothing(study, config, monkeypatch):
    before = stamps(study.directory)
    monkeypatch.setattr("gnnfair.sweeps.runner.Pool", None)
    again = gnnfair.experiment(config, out=study.directory)
    assert stamps(study.directory) == before
    pd.testing.assert_frame_equal(again.table, study.table)


def test_other_data_or_settings_are_not_taken_for_finished_runs(study, config, clicks):
    def missing(data=None, **options):
        jobs = _Jobs(read_study_config(config, data, options)[0], study.directory, shares_disk=True)
        return len({*jobs.trainings, *jobs.repairs} - stamps(study.directory).keys())

    assert [missing(), missing(seeds=4), missing(epochs=9), missing({"=1+1": clicks})] == [0, 4, 12, 12]


def test_a_folder_of_other_files_is_left_alone(config, files):
    with pytest.raises(InputError, match="no part of a study"):
        gnnfair.experiment(config, out=files / "data")


def test_failures_are_reported_and_stop_nothing(files):
    (files / "failing.toml").write_text("""
        data = ["data", "nowhere"]
        seeds = 2
        epochs = 2
        models = {broken = "study_plug_ins:Broken", mlp = {settings = {train_ratio = [0.8, 0.6]}}}
        settings.learning_rate = [0.01, 1e30]
    """)
    process = start(files, "failing.toml", "--json", "--jobs=1", "--mlflow-uri", files / "runs.db")
    printed, said = process.communicate()
    assert process.returncode == 1, said
    result = json.loads(printed)
    assert [row["seeds"] for row in result["table"]] == [0, 0, 2, 2, 0, 0] + [0] * 6
    assert result["comparisons"] == []  # the two that finished were tested on other users
    errors = " ".join(row["error"] for row in result["failures"])
    assert all(cause in errors for cause in ("a bug", "diverged", "no folder"))
    assert "so they are not compared" in (files / "runs/failing/report.html").read_text()
    assert "Traceback" not in said
    assert "Traceback" in (files / "runs/failing/errors.log").read_text()
    if find_spec("mlflow"):
        with closing(sqlite3.connect(files / "runs.db")) as store:
            assert store.execute("select count(*) from runs").fetchone() == (4,)


def test_interruptions_lose_and_repeat_nothing(files):
    (files / "long.yaml").write_text(
        "{data: data, model: 'study_plug_ins:Waiting', seeds: 3, epochs: 6, jobs: 1}"
    )
    out, order, waiting = files / "runs/long", files / "order", files / "waiting"
    order.write_text("wait")
    for stop, code in (
        (lambda pid: os.kill(pid, signal.SIGKILL), -9),
        (lambda pid: os.killpg(pid, signal.SIGINT), 130),
    ):
        process = start(files, "long.yaml")
        while not waiting.exists():
            assert process.poll() is None, process.communicate()
            time.sleep(0.05)
        with pytest.raises(InputError, match="Another process"):
            gnnfair.experiment({}, out=out)
        workers = psutil.Process(process.pid).children()
        stop(process.pid)
        assert "Traceback" not in process.communicate(timeout=60)[1]
        assert process.returncode == code
        assert not any(
            one.is_running() and one.status() != "zombie" for one in psutil.wait_procs(workers, 1)[1]
        )
        waiting.unlink()
    first = stamps(out)
    order.write_text("full")
    process = start(files, "long.yaml")
    assert "The disk is full" in process.communicate()[1]
    order.unlink()
    process = start(files, "long.yaml")
    said = process.communicate()[1]
    assert (process.returncode, len(first), len(stamps(out))) == (0, 1, 3), said
    assert "Resuming after epoch" in said
    assert first.items() <= stamps(out).items()
    unbroken = gnnfair.train(files / "data", model="mlp", seed=1, epochs=6)
    assert open_study(out).runs.auc[1] == pytest.approx(unbroken.metrics["test"]["auc"])


def test_the_synthetic_twin_of_the_cikm_study(tmp_path):
    process = start(tmp_path, ROOT / "configs/cikm2022_synthetic.toml", "--seeds=2")
    printed, said = process.communicate()
    assert process.returncode == 0, said
    assert "synthetic." in printed
    table = pd.read_csv(tmp_path / "runs/cikm2022_synthetic/results.csv")
    assert list(table.model) == ["catgcn", "rhgn"]
    assert (table.accuracy > 0.7).all()


def test_a_cluster_gives_the_same_results_though_a_node_is_killed(
    study, config, cluster, clicks, tmp_path, notes
):
    write_catgcn_files(clicks, tmp_path / "data")
    node = cluster.add_node()

    def on_run(done, *_):
        if done == 0:
            (tmp_path / "data").rename(tmp_path / "gone")  # so no node can read it
        if done == 2:
            cluster.remove_node(node, allow_graceful=False)

    remote = gnnfair.experiment(
        config, out=tmp_path / "out", data={"=1+1": tmp_path / "data"}, cluster=cluster.address, on_run=on_run
    )
    assert "A worker died" in notes.text
    pd.testing.assert_frame_equal(remote.table, study.table, check_exact=True)
    for run in study.runs.run:
        ours, theirs = (one.directory / run / "predictions.csv" for one in (study, remote))
        assert ours.read_bytes() == theirs.read_bytes()


def test_a_stored_study_opens():
    stored = open_study(ROOT / "tests/stored/study-format-1")
    assert stored.failures.empty
    assert list(stored.table.seeds) == [2, 2]
    assert len(stored.comparisons) > 0


def test_a_study_trains_on_the_card_that_it_names_and_goes_on_after_running_out_of_memory(
    clicks, tmp_path, monkeypatch
):
    """The stand-in for training notes which card it was asked for, and then uses the CPU."""
    full = tmp_path / "full"

    def on_a_card(data, job):
        (tmp_path / job.options["device"].replace(":", "-")).write_text(os.environ["CUDA_VISIBLE_DEVICES"])
        with running_on(Hardware(device="cpu")):
            if job.options["seed"] == 1 and full.exists():
                raise RuntimeError("CUDA out of memory.")
        return experiment._train(data, replace(job, options=job.options | {"device": "cpu"}))

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,7")
    monkeypatch.setattr("gnnfair.sweeps.workers.local._free_gpu_memory", lambda _: [80 << 30, 3 << 30])
    monkeypatch.setattr(experiment, "_train", on_a_card)
    options = {
        "data": clicks,
        "model": "mlp",
        "epochs": 1,
        "seeds": 2,
        "device": "cuda:1",
        "out": tmp_path / "out",
    }
    full.touch()
    (error,) = gnnfair.experiment(**options).failures["error"]
    assert "The GPU ran out of memory" in error
    assert "--batch-size" in error
    assert (tmp_path / "cuda-1").read_text() == "4,7"
    full.unlink()
    first = stamps(tmp_path / "out")
    assert gnnfair.experiment(**options).failures.empty
    assert first.items() < stamps(tmp_path / "out").items()


def test_differences_are_told_with_the_widest_gap_first(study):
    rows = study.comparisons.query("first == 'catgcn' and second == 'mlp'").set_index("metric")
    sizes = pd.Series({"accuracy": 0.3, "statistical_parity": -0.1, "equal_opportunity": 0.2, "auc": 0.4})
    rows = rows.loc[sizes.index].assign(
        difference=sizes, low=sizes - 0.05, high=sizes + 0.05, p_holm=[0.01, 0.01, 0.02, 0.06]
    )
    page = replace(study, comparisons=rows.rename_axis("metric").reset_index()).report()
    said = [one.plain for one in page.findings if "than catgcn" in one.plain or "as large as" in one.plain][
        -4:
    ]
    assert "mlp has a higher equal opportunity gap" in said[0]
    assert "mlp has a lower statistical parity gap" in said[1]
    assert "10.0 points (95% interval 5.0 to 15.0)" in said[1]
    assert "mlp has a higher accuracy" in said[2]
    assert said[3] == "The others could be as large as 45.0 points in AUC."
