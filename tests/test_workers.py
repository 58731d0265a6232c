import os
import re
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from gnnfair import InputError
from gnnfair.errors import warn
from gnnfair.graph.memory import explaining_memory
from gnnfair.sweeps.runner import Runner
from gnnfair.sweeps.workers import local
from gnnfair.sweeps.workers.pool import Failure, Resources
from tests import ray_cluster

GB = 1 << 30


def results(runner, work, jobs):
    store = {}
    failures = {key: failure for key, failure in runner.run(work, dict(enumerate(jobs)), store) if failure}
    return [(store | failures)[position] for position in range(len(jobs))]


@pytest.fixture
def cards(monkeypatch):
    """Stands in for a machine of 16 cores, with the free gigabytes of each GPU."""

    def have(*free):
        monkeypatch.setattr(local, "_free_gpu_memory", lambda device: [size * GB for size in free])
        monkeypatch.setattr("joblib.cpu_count", lambda: 16)
        monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=100 * GB))

    return have


def behaving():
    """A closure travels by value, so the workers need not import this file."""

    def behave(data, item):
        data["seen"] += 1
        warn("the same note")
        if item == "die":
            os._exit(1)
        if item == "refuse":
            raise InputError("bad input")
        return 1 / item, os.getpid(), data["seen"], os.environ["OMP_NUM_THREADS"]

    return behave


@pytest.fixture(params=["local", "ray"])
def resources(request):
    is_local = request.param == "local"
    return Resources(jobs=2) if is_local else Resources(cluster=request.getfixturevalue("cluster").address)


def test_workers_keep_their_data_and_outlive_failures(resources, notes):
    data = {"seen": 0}
    with Runner(resources, most=9) as runner:
        found = results(runner, behaving(), [(data, item) for item in range(1, 7)])
        mixed = results(runner, behaving(), [(data, item) for item in (0, "die", "refuse", 4)])
    assert [found[position][0] for position in range(6)] == [1 / item for item in range(1, 7)]
    for worker in {result[1] for result in found}:
        counts = sorted(result[2] for result in found if result[1] == worker)
        assert counts == list(range(1, len(counts) + 1))
    assert {result[3] for result in found} == {"1"}
    assert "ZeroDivisionError" in mixed[0].trace
    assert "died 3 times" in mixed[1].message
    assert mixed[2] == Failure("bad input")
    assert mixed[3][0] == 0.25
    assert notes.messages.count("the same note") == 1


def test_a_worker_that_holds_much_data_is_not_replaced():
    def grow(data, _):
        data.append(b"x" * 200_000_000)
        time.sleep(0.55)  # the executor looks at a worker's memory once a second
        return len(data)

    with Runner(Resources()) as runner:
        assert results(runner, grow, [([], None)] * 3) == [1, 2, 3]


def test_a_runner_does_only_what_its_store_lacks():
    store = {"a": "kept"}
    ended = dict(Runner().run(divmod, {"a": (1, 1), "b": (7, 2), "c": (1, 0)}, store))
    assert store == {"a": "kept", "b": (3, 1)}
    assert (list(ended), ended["b"]) == (["b", "c"], None)
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        list(Runner().run_all(divmod, {"c": (1, 0)}, store))


@pytest.mark.parametrize(
    ("device", "free", "expected"),
    [
        ("auto", (5, 7), ["3", "5", "3", "5", "3"]),
        ("cuda", (80, 0), ["5"] * 8),
        ("auto", (80, 80), ["5", "3"] * 8),
        ("auto", (0, 1), ["3"]),
        ("cuda:1", (80, 4), [None, None]),  # they see both cards, so that the second is still number 1
    ],
)
def test_workers_share_the_gpus_by_their_free_memory(device, free, expected, cards, monkeypatch):
    cards(*free)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5, 3")
    monkeypatch.setattr(local, "_Process", lambda environment, _: environment.get("CUDA_VISIBLE_DEVICES"))
    with local.workers(Resources(), device) as (start, room):
        assert [start(number) for number in range(room)] == expected
    with local.workers(Resources(threads=16), device) as (_, room):
        assert room == 1


def test_a_gpu_that_is_not_there_is_refused_before_any_run(cards):
    cards(80)
    with pytest.raises(InputError, match="no GPU 1"):
        results(Runner(Resources(), device="cuda:1"), max, [(1, 2)])


def test_the_gpus_are_counted_in_another_process():
    code = "from gnnfair.sweeps.workers import local; import sys; local._free_gpu_memory('cuda')"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'torch' not in sys.modules"], check=True)


def test_a_job_that_ran_out_of_memory_beside_others_runs_again_alone(cards):
    def allocate(parent, size):
        others = [
            one for one in psutil.Process(parent).children() if "LokyProcess" in " ".join(one.cmdline())
        ]
        with explaining_memory("Lower --batch-size."):
            if size == "huge" or (size == "large" and len(others) > 1):
                raise RuntimeError("CUDA out of memory.")
        return size, len(others)

    cards(4)
    with Runner(Resources(), device="cuda", most=9) as runner:
        large, small, huge = results(
            runner, allocate, [(os.getpid(), size) for size in ("large", "small", "huge")]
        )
    assert (large, small) == (("large", 1), ("small", 2))
    assert "The GPU ran out of memory. Lower --batch-size." in huge.message


def test_a_cluster_with_gpus_gives_each_worker_one(cluster):
    node = cluster.add_node(num_cpus=3, num_gpus=2)  # Ray takes the count on trust
    try:
        with Runner(Resources(cluster=cluster.address), most=9, device="auto") as runner:
            seen = results(runner, lambda *_: os.environ["CUDA_VISIBLE_DEVICES"], [(None, None)] * 4)
    finally:
        cluster.remove_node(node, allow_graceful=False)
    assert runner.pool.size == 2
    assert set(seen) <= {"0", "1"}


def test_a_cluster_that_is_down_is_refused():
    pytest.importorskip("ray")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        resources = Resources(cluster=f"127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(InputError, match="Cannot join"):
            results(Runner(resources), max, [(1, 2)])


def test_the_manuals_commands_start_a_cluster_with_tokens_and_run_a_study(tmp_path):
    pytest.importorskip("ray")
    root = Path(__file__).parent.parent
    (tmp_path / "study.toml").write_text("models = ['dt']\nseeds = 2")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    block = re.search(r"```sh\n(ray .*?)```", (root / "docs/studies.md").read_text(), re.DOTALL)[1]
    for words, ours in {"HEAD": "127.0.0.1", "6379": port, "CONFIG": "study.toml", "DIR": "out"}.items():
        block = block.replace(words, ours)
    modules = {"ray": "ray.scripts.scripts", "gnnfair": "gnnfair"}
    with ray_cluster.home() as home, ExitStack() as nodes:
        environment = (
            os.environ | ray_cluster.ENVIRONMENT | {"PYTHONPATH": str(root), "PYTHONUNBUFFERED": "1"}
        )
        del environment["RAY_AUTH_MODE"]
        how = {"env": environment | {"HOME": home, "RAY_TMPDIR": home}, "cwd": tmp_path, "text": True}
        for program, *words in (line.partition("#")[0].split() for line in block.splitlines()):
            if "--address" in words:  # on loopback alone, Ray lets no second node join this way
                continue
            command = [sys.executable, "-m", modules[program], *words]
            if words[0] != "start":
                subprocess.run(command, check=True, stdout=subprocess.DEVNULL, timeout=300, **how)
                continue
            # A node that blocks is this test's to stop. `ray stop` would end the machine's other clusters.
            node = subprocess.Popen([*command, "--block", "--num-cpus=1"], stdout=subprocess.PIPE, **how)
            nodes.enter_context(node)
            nodes.callback(node.terminate)
            assert any("Ray runtime started" in line for line in node.stdout)
    assert len(list(tmp_path.glob("out/runs/*/run.json"))) == 2
