import base64
import json
import os
import random
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix

import gnnfair
from gnnfair.tracking.mirror import mirroring
from gnnfair.tracking.options import Tracking
from gnnfair.tracking.snapshot import Snapshot, key_part
from tests.helpers import read_json, run_cli
from tests.servers import NeptuneServer, neptune_token, serving, silent

STORED = Path(__file__).parent / "stored/format-1"
GROUPS = ["a=b", "a/b", "a_b", "<script>", "女性", "..", "=1+1", "class", "reason", "counts", "x" * 300]
QUICK = {"model": "constant", "epochs": 2}
TOKEN = neptune_token("http://127.0.0.1:1")


@pytest.fixture(autouse=True)
def nothing_leaves_the_machine(tmp_path, monkeypatch):
    """A request to any other host would go to this proxy, which passes nothing on."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if re.match(r"(?i)neptune_|mlflow_|.*_proxy", name)]:
        monkeypatch.delenv(name)
    strays = []
    with serving(lambda url, *_: strays.append(url) or (403, {})) as proxy:
        for name, value in (("http_proxy", proxy), ("https_proxy", proxy), ("no_proxy", "127.0.0.1")):
            monkeypatch.setenv(name, value)
        yield
    assert strays == []


@pytest.fixture(scope="module")
def repaired(tmp_path_factory):
    """A post-processed table with awkward groups, one of which has no positive test row."""
    folder, rng, rows = tmp_path_factory.mktemp("repaired"), np.random.default_rng(0), 2000
    table = pd.DataFrame({"g/x": rng.choice(GROUPS, rows), "split": rng.choice(["val", "test"], rows)})
    table["y"] = rng.integers(0, 2, rows) * ~((table["g/x"] == "reason") & (table.split == "test"))
    table["p"] = 0.3 * table.y + 0.7 * rng.random(rows)
    table.to_csv(folder / "table.csv", index=False)
    flags = [
        "--label",
        "y",
        "--score",
        "p",
        "--sens-attr",
        "g/x",
        "--out",
        folder / "fair",
    ]
    assert run_cli("postprocess", folder / "table.csv", *flags) == 0
    return folder / "fair"


def offline_runs():
    runs = {}
    for log in Path(".neptune").glob("offline/run__*/data-*.log"):
        run = {}
        for line in log.read_text().splitlines():
            operation = json.loads(line)["obj"]
            key = "/".join(operation["path"])
            if operation["type"] == "LogFloats":
                run[key] = run.get(key, {}) | {point["step"]: point["value"] for point in operation["values"]}
            elif operation["type"] == "UploadFile":
                run[key] = (log.parent / "upload_path" / operation["tmp_file_name"]).read_bytes()
            else:
                run[key] = operation.get("value", operation.get("values", operation.get("file_globs")))
        assert run["sys/name"] not in runs
        runs[run["sys/name"]] = run
    return runs


def assert_mirrors(copy, folder):
    """Compare a tracker's flat keys with the run's own files."""
    metrics, table = read_json(folder / "metrics.json"), pd.read_csv(folder / "predictions.csv")
    for name in ("accuracy", "macro_f1", "auc"):
        assert copy[f"test/{name}"] == metrics["test"][name]
    test = table[table.split == "test"]
    for (label, predicted), count in np.ndenumerate(confusion_matrix(test.label, test.prediction)):
        assert copy[f"test/confusion/label_{label}/predicted_{predicted}"] == count
    for attribute, gaps in metrics["fairness"].items():
        for name, gap in gaps.items():
            key = f"fairness/{key_part(attribute)}/{name}"
            if gap["gap"] is None:
                assert copy[f"{key}/gap"] == f"undefined: {gap['reason']}"
            else:
                assert copy[f"{key}/gap"] == gap["gap"]
                assert [copy[f"{key}/interval/{end}"] for end in ("low", "high")] == gap["interval"]
            for group, value in gap.get("by_group", {}).items():
                assert copy[f"{key}/by_group/{key_part(group)}"] == ("undefined" if value is None else value)
        for row in metrics["groups"][attribute]:
            key = f"groups/{key_part(attribute)}/{key_part(str(row['group']))}"
            assert (copy[f"{key}/group"], copy[f"{key}/size"]) == (str(row["group"]), row["size"])
            assert copy[f"{key}/tpr"] == (f"undefined: {row['reason']}" if row["tpr"] is None else row["tpr"])
    if (folder / "history.csv").exists():
        history = pd.read_csv(folder / "history.csv", index_col="epoch", converters={"val_loss": float})
        assert copy["history/val_loss"] == history.val_loss.to_dict()
    assert copy["files/report"] == (folder / "report.html").read_bytes()


def holders_of(secret):
    return [file for file in Path().rglob("*") if file.is_file() and secret.encode() in file.read_bytes()]


def test_neptune_offline_holds_each_run_once_and_nothing_else(repaired, capsys):
    pytest.importorskip("bravado")
    shutil.copytree(STORED, "study/runs")
    shutil.copytree(STORED / "rhgn", "study/runs/unfinished.partial/staged")
    flags = ["--neptune-mode", "offline", "--neptune-token", TOKEN, "--log-tags", "a,b=c"]
    assert run_cli("train", "--model", "constant", "--epochs", "2", "--out", "study/runs/new", *flags) == 0
    shutil.copytree("study/runs/new", "study/runs/new copy")
    assert run_cli("sync", "study", repaired, "study/runs/rhgn", *flags) == 0
    printed = capsys.readouterr()
    assert "neptune: 3 sent, 2 already there, 0 not sent" in printed.out
    runs = offline_runs()
    assert runs.keys() == {"catgcn", "rhgn", "new", "fair"}
    for name, run in runs.items():
        assert_mirrors(run, repaired if name == "fair" else Path("study/runs", name))
        assert sorted(run["sys/tags"]) == ["a", "b=c"]
        assert not [key for key in run if re.match("monitoring|sys/hostname|source_code/(diff|git)", key)]
        assert run["source_code/files"] == []
    assert runs["catgcn"]["config/learning_rate"] == 0.01
    assert runs["fair"]["groups/" + key_part("g/x") + "/reason/tpr"].startswith("undefined: ")
    assert holders_of(TOKEN) == []
    assert TOKEN not in "".join(printed)


def test_mlflow_holds_each_run_once_and_finishes_one_that_broke_off(repaired, monkeypatch):
    pytest.importorskip("alembic")
    run = gnnfair.train("synthetic", **QUICK, mlflow_uri="store/runs.db", log_tags=["a", "b=c"])
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{Path('store/runs.db').absolute()}")
    experiment = client.get_experiment_by_name("gnnfair").experiment_id
    (first,) = client.search_runs([experiment])
    client.update_run(first.info.run_id, status="RUNNING")
    sent = gnnfair.sync(run, STORED, repaired, shutil.copytree(repaired, "moved"), mlflow_uri="store/runs.db")
    assert [delivery.status for delivery in sent] == ["sent"] * 4 + ["present"]
    assert len(client.search_runs([experiment])) == 4
    for delivery in sent:
        stored = client.get_run(delivery.detail)
        curve = client.get_metric_history(delivery.detail, "history/val_loss")
        copy = stored.data.metrics | stored.data.tags | {"history/val_loss": {m.step: m.value for m in curve}}
        report = client.download_artifacts(delivery.detail, "report.html", ".")
        assert_mirrors(copy | {"files/report": Path(report).read_bytes()}, delivery.run)
        assert (stored.info.status, len(curve)) == ("FINISHED", len(copy["history/val_loss"]))
    assert first.data.params["config/epochs"] == "2"
    assert {text for key, text in first.data.tags.items() if key.startswith("tags/")} == {"a", "b=c"}


def test_a_neptune_server_gets_a_run_whole_and_once(monkeypatch):
    pytest.importorskip("bravado")
    server, run = NeptuneServer(), STORED / "catgcn"
    with serving(server) as address:
        monkeypatch.setenv("NEPTUNE_API_TOKEN", neptune_token(address))
        monkeypatch.setenv("OAUTHLIB_INSECURE_TRANSPORT", "1")  # the server has no certificate
        server.refuses = "files/report"
        (refused,) = gnnfair.sync(run, neptune_project="w/p", tracking_timeout=60)
        server.refuses = None
        with mirroring(Tracking(neptune_project="w/p", tracking_timeout=60)) as mirror:
            mirror.send(run, tags=["first"])
            mirror.send("no such run")
            mirror.send(run, tags=["second"])
    assert refused.status == "failed"
    assert "no room" in refused.detail
    assert [delivery.status for delivery in mirror.deliveries] == ["sent", "failed", "present"]
    (fields,) = server.runs.values()
    assert_mirrors({path: value for path, (_, value) in fields.items()}, run)
    assert fields["sys/tags"][1] == {"first", "second"}
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize("listens", [False, True], ids=["down", "hanging"])
def test_a_dead_server_costs_no_run_and_no_wait_for_each(listens, notes):
    pytest.importorskip("bravado")
    pytest.importorskip("alembic")
    with silent(listens=listens) as address:
        tracking = Tracking(
            neptune_project="w/p",
            neptune_token=neptune_token(address),
            mlflow_uri=address.replace("//", "//me:hunter2@"),
            tracking_timeout=0.5 if listens else 60,
        )
        with mirroring(tracking) as mirror:
            for _ in range(150):
                mirror.send(STORED / "catgcn")
                mirror.send(STORED / "rhgn")
    assert [delivery.status for delivery in mirror.deliveries] == ["failed"] * 600
    assert notes.text.count("no answer in 0.5 seconds" if listens else "Connection refused") == 2
    assert f"gnnfair sync {shlex.quote(str(STORED))} --mlflow-uri {address}\n" in notes.text
    assert not re.search("hunter2|eyJ", notes.text + repr(tracking) + repr(mirror.deliveries))


def test_sync_fails_with_the_server_and_does_not_echo_its_password(capsys):
    pytest.importorskip("alembic")
    logins = set()

    def answer(url, headers, body):
        logins.add(base64.b64decode(headers["Authorization"].split()[1]))
        return 401, {"error_code": "UNAUTHENTICATED", "message": "hunter/2 is wrong"}

    with serving(answer) as address:
        uri = address.replace("//", "//me:hunter%2F2@")
        assert run_cli("sync", STORED / "rhgn", "--mlflow-uri", uri, "--json") == 1
    printed = capsys.readouterr()
    (delivery,) = json.loads(printed.out)
    assert logins == {b"me:hunter/2"}
    assert delivery["status"] == "failed"
    assert "*** is wrong" in delivery["detail"]
    assert "hunter" not in "".join(printed)


def test_without_the_extra_training_goes_on_and_sync_refuses(monkeypatch, capsys):
    monkeypatch.setattr("gnnfair.extras.find_spec", lambda name: None)
    Path("run.toml").write_text(f'model = "constant"\nneptune_project = "w/p"\nneptune_token = "{TOKEN}"\n')
    assert run_cli("train", "--config", "run.toml", "--epochs", "2", "--out", "my run") == 0
    notes = capsys.readouterr().err
    assert 'pip install ".[neptune]"' in notes
    assert "my run' --neptune-project w/p" in notes
    assert holders_of(TOKEN) == [Path("run.toml")]
    assert run_cli("sync", "my run", "--neptune-mode", "offline") == 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([STORED], "Choose a tracker"),
        (["--mlflow-uri", "a.db"], "Name a run"),
        (["missing", "--mlflow-uri", "a.db"], "no folder missing"),
        ([".", "--mlflow-uri", "a.db"], "no finished run"),
        ([STORED, "--neptune-project", "w/p"], "NEPTUNE_API_TOKEN"),
        ([STORED, "--neptune-token", TOKEN], "--neptune-project"),
        ([STORED, "--neptune-project", "w/p", "--neptune-token", "hunter2"], "names no server"),
        ([STORED, "--mlflow-uri", "http://me:hunter2/x@127.0.0.1:1"], "%2F"),
        ([STORED, "--mlflow-uri", "a.db", "--tracking-timeout", "0"], "above 0"),
        ([STORED, "--neptune-tokn=hunter2"], "--neptune-tokn"),
        ([STORED, "--mlflow-url=http://me:hunter2@127.0.0.1:1"], "--mlflow-url"),
        ([STORED, "--neptune-mode", TOKEN], "--neptune-mode"),
        ([TOKEN, "--mlflow-uri", "a.db"], "no folder"),
    ],
)
def test_bad_input_is_named_without_the_secret(arguments, cause, capsys, monkeypatch):
    monkeypatch.setattr("gnnfair.extras.find_spec", lambda name: True)
    assert run_cli("sync", *arguments) == 2
    message = capsys.readouterr().err
    assert cause in message
    assert not re.search("hunter2|eyJ", message)
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.yaml", "neptune_token: hunter2: x"),
        ("c.toml", "neptune_token = hunter2"),
        ("c.toml", 'neptune_tokn = "hunter2"'),
        ("c.toml", f'neptune_token = ["{TOKEN}", "{TOKEN}"]'),
    ],
)
def test_an_error_in_a_config_does_not_quote_the_token(name, text, capsys):
    Path(name).write_text(text)
    assert run_cli("train", "--config", name) == 2
    assert not re.search("hunter2|eyJ", capsys.readouterr().err)


def test_without_a_tracker_nothing_is_imported_whatever_the_environment_says():
    code = """import sys
from gnnfair.tracking.mirror import Tracking, mirroring
with mirroring(Tracking(log_tags="a")) as mirror:
    mirror.send("anything")
print(mirror.deliveries, {"neptune", "mlflow", "pandas", "gnnfair.tracking.courier"} & set(sys.modules))"""
    settings = {"NEPTUNE_API_TOKEN": TOKEN, "NEPTUNE_PROJECT": "w/p", "MLFLOW_TRACKING_URI": "sqlite:///a.db"}
    done = subprocess.run([sys.executable, "-c", code], env=os.environ | settings, capture_output=True)
    assert done.stdout.strip() == b"[] set()"


def test_no_two_names_share_a_key():
    rng = random.Random(0)
    names = {"".join(rng.choices("a_=/ .-é女\n", k=rng.choice([0, 1, 2, 3, 4, 60]))) for _ in range(3000)}
    names |= set(map(key_part, names))
    keys = set(map(key_part, names))
    assert len(keys) == len(names)
    assert all(re.fullmatch(r"[\w-][\w. -]{0,48}", key) for key in keys)


def test_a_curve_leaves_out_what_is_not_finite_and_a_damaged_one_is_named():
    run = shutil.copytree(STORED / "rhgn", Path("run"))
    (run / "history.csv").write_text("epoch,val_loss\n1,0.5\n2,inf\n3,\n4,0.25\n")
    assert Snapshot.of(run).curves == {"history/val_loss": {1: 0.5, 4: 0.25}}
    (run / "history.csv").write_text("val_loss\n0.5\n")
    with pytest.raises(gnnfair.InputError, match=r"history\.csv is damaged"):
        Snapshot.of(run)


def test_a_large_run_is_cut_to_the_fields_that_neptune_allows():
    run = Snapshot.of(STORED / "catgcn")
    many = {f"groups/attribute {n // 640}/{n // 10}/rate {n % 10}": 0.5 for n in range(12_000)}
    kept = replace(run, results=many | run.results).values_within(9000)
    assert len(kept) == 9000
    assert {"test/accuracy", "fairness/bin_age/statistical_parity/interval/low", "omitted"} <= kept.keys()
    assert run.values_within(9000) == run.settings | run.results
