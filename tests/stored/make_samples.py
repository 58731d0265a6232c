"""Make `release-0.1.0.tar.xz`: whole results as commit 074b3ea stored them, on synthetic data.

Run it in an empty folder, with that commit's code on the path:

    PYTHONPATH=CHECKOUT python make_samples.py

`expected/` holds what that code answered, for `tests/test_stored.py` to compare with.
"""

import json
import tarfile
from contextlib import chdir, redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd

import gnnfair
from gnnfair import fairness
from gnnfair.cli import main
from gnnfair.models import trees

RUNS = {
    "catgcn": "--data clicks --model catgcn --field-dim 4",
    "rhgn": "--data clicks --model rhgn --n-inp 8 --n-hid 8 --n-heads 2",
    "features": "--data links --model graphsage --n-hid 8 --train-ratio 0.5 --seed 3",
    "drop-edges": "--data links --model graphsage --n-hid 8 --mitigation drop-edges",
    "drop-clicks": "--data clicks --model catgcn --field-dim 4 --mitigation drop-edges",
    "fairgnn": "--data links --model graphsage --n-hid 8 --mitigation fairgnn reweight",
    "classes": "--data links --model mlp --n-hid 8 --learning-rate 0.05 --label plan --sens-attr sex town",
    "spelling": "--data links --model mlp --n-hid 8 --learning-rate 0.05 --label renews --threshold 0.45",
    "tree": "--data links --model fdt",
    "boosted": "--data links --model flgbm",
}
RULES = {
    "run": "runs/features",
    "classes": "runs/classes --sens-attr sex --constraint statistical-parity",
    "unseeded": "scores.csv --label y --score p --sens-attr sex",
    "seeded": "scores.csv --label y --score p --sens-attr sex town --seed 7 --bins 5",
    "deterministic": "scores.csv --label y --score p --sens-attr sex --deterministic --tolerance 0.1",
}
STUDY = """seeds = 2
data = ["links"]
models = ["mlp"]
mitigations = ["none", "penalty", "postprocess"]
epochs = 12
learning_rate = 0.05
n_hid = 8
train_ratio = 0.5
"""
PARETO_STUDY = """seeds = [0, 1]

[models]
dt = { population = 6, generations = 2 }
fdt = { population = 6, generations = 2 }

[data.people]
label = "buys"
sens_attr = "sex"
without_feature = ["plan", "renews"]
"""


def run(command, to=None):
    print(command, flush=True)
    if to is None:
        main(command.split())
        return
    with Path("expected", to).open("w") as file, redirect_stdout(file):
        main([*command.split(), "--json"])


def write_inputs(n=240):
    rng = np.random.default_rng(0)
    buys, sex = rng.integers(2, size=n), rng.choice(["f", "m"], n)
    people = pd.DataFrame(
        {
            "id": [f"u{number}" for number in rng.permutation(n)],
            "buys": np.array(["no", "yes"])[buys],
            "sex": sex,
            "town": rng.choice(["east", "west"], n),
            "plan": np.array(["basic", "plus", "top"])[buys + rng.integers(2, size=n)],
            "renews": np.array(["no", "Yes"])[buys ^ (rng.random(n) < 0.2)],
            "spend": (rng.normal(50 + 12 * buys + 5 * (sex == "m"), 8)).round(1),
            "visits": rng.poisson(3 + 2 * buys),
            "job": rng.choice(["cook", "nurse", "pilot"], n),
        }
    )
    people.loc[::40, "buys"] = None
    people.loc[5::50, "spend"] = None
    people.to_csv("people.csv", index=False)
    ids, clickers = people["id"].to_numpy(), rng.integers(n, size=900)
    items = 2 * rng.integers(15, size=900) + (buys[clickers] ^ (rng.random(900) < 0.2))
    common = {"users": people, "user_id": "id", "label": "buys", "sens_attr": "sex"}
    gnnfair.prepare(
        "tables",
        items=pd.DataFrame({"item": range(30), "aisle": [f"aisle {item % 6}" for item in range(30)]}),
        clicks=pd.DataFrame({"id": ids[clickers], "item": items}),
        item_id="item",
        category="aisle",
        fields=3,
        out="clicks",
        **common,
    )
    edges = pd.DataFrame(ids[rng.integers(n, size=(600, 2))], columns=["uid1", "uid2"])
    gnnfair.prepare("tables", edges=edges, features=["spend", "visits", "job"], out="links", **common)
    score = 1 / (1 + np.exp(-rng.normal((buys - 0.5) * np.where(sex == "m", 3, 1))))
    scores = people[["id", "sex", "town"]].assign(y=buys, p=score.round(4))
    scores.to_csv("scores.csv", index=False)
    scores.drop(columns="id").to_csv("scores-without-ids.csv", index=False)
    Path("study.toml").write_text(STUDY)
    Path("pareto-study.toml").write_text(PARETO_STUDY)
    return people.dropna(subset="buys"), scores


def write_samples():
    Path("expected").mkdir()
    people, scores = write_inputs()
    for name, flags in RUNS.items():
        run(f"train {flags} --epochs 12 --out runs/{name}")
    run("scan runs/features", "scan.json")
    for name, flags in RULES.items():
        run(f"postprocess {flags} --out repairs/{name}")
    for name in ("unseeded", "seeded", "deterministic"):
        for table in ("scores", "scores-without-ids"):
            run(f"apply repairs/{name}/rule.json {table}.csv --out expected/{name}-{table}.csv")

    rule = fairness.RandomizedPostProcessor().fit(scores["p"], scores["y"], sensitive=scores["sex"])
    Path("rule.json").write_text(rule.to_json())
    run("apply rule.json scores.csv --score p --sens-attr sex --out expected/rule.csv")
    drawn = rule.predict(scores["p"], sensitive=scores["sex"], ids=scores["id"], seed=5)
    Path("expected/rule-seed-5.json").write_text(json.dumps(drawn.tolist()))

    run("experiment study.toml --jobs 1 --out study")
    search = "--population 4 --generations 2 --max-gap 1 --jobs 1"
    table = "people.csv --label buys --sens-attr sex --without-feature plan renews"
    run(f"pareto {table} {search} --out fronts/tree")
    run(f"pareto links --model mlp --n-hid 8 --epochs 12 {search} --out fronts/network")
    run("predict fronts/tree --data people.csv --out expected/front-tree.csv")
    run("predict fronts/network --data links --out expected/front-network.csv")
    run("pareto . --study pareto-study.toml --jobs 1 --out pareto-study")

    Path("trees").mkdir()
    features = people[["spend", "visits", "job"]]
    for tree in (
        trees.FairDecisionTree(fair_param=0.3, max_depth=4),
        trees.FairLGBM(fair_param=0.3, n_estimators=5, n_jobs=1),
        trees.FairGeneticPruning(fair_param=0.3),
    ):
        tree.fit(features, people["buys"], sensitive=people["sex"])
        stored = {"model": tree.to_data(), "scores": tree.predict_proba(features)[:, 1].tolist()}
        Path(f"trees/{type(tree).__name__}.json").write_text(json.dumps(stored))


def without_owner(member):
    member.uid, member.gid, member.uname, member.gname, member.mtime = 0, 0, "", "", 0
    return member


if __name__ == "__main__":
    folder = Path("samples").resolve()
    folder.mkdir()
    with chdir(folder):
        write_samples()
    # Runs record where their data is. The tests put their own folder in place of this one.
    for file in folder.rglob("*"):
        if file.suffix in (".json", ".csv", ".html"):
            file.write_bytes(file.read_bytes().replace(bytes(folder), b"/SAMPLES"))
    with tarfile.open("release-0.1.0.tar.xz", "w:xz") as archive:
        archive.add(folder, arcname=".", filter=without_owner)
