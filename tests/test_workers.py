import os
import socket
import time

import pytest

from gnnfair import InputError
from gnnfair.errors import warn
from gnnfair.sweeps.workers import local
from gnnfair.sweeps.workers.jobs import Failure
from gnnfair.sweeps.workers.options import Placement
from gnnfair.sweeps.workers.pool import open_pool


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
def placement(request):
    is_local = request.param == "local"
    return Placement(jobs=2) if is_local else Placement(cluster=request.getfixturevalue("cluster").address)


def test_workers_keep_their_data_and_outlive_failures(placement, notes):
    data = {"seen": 0}
    with open_pool(placement, most=9, use_gpus=False) as pool:
        found = dict(pool.map(behaving(), [(data, item) for item in range(1, 7)]))
        mixed = dict(pool.map(behaving(), [(data, item) for item in (0, "die", "refuse", 4)]))
    assert [found[position][0] for position in range(6)] == [1 / item for item in range(1, 7)]
    for worker in {result[1] for result in found.values()}:
        counts = sorted(result[2] for result in found.values() if result[1] == worker)
        assert counts == list(range(1, len(counts) + 1))
    assert {result[3] for result in found.values()} == {"1"}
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

    with open_pool(Placement(), most=1, use_gpus=False) as pool:
        assert [result for _, result in pool.map(grow, [([], None)] * 3)] == [1, 2, 3]


def test_each_local_worker_sees_one_of_the_visible_gpus(monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,3")
    monkeypatch.setattr(local, "_Process", lambda environment: environment["CUDA_VISIBLE_DEVICES"])
    with local.workers(Placement(), use_gpus=True) as (start, room):
        assert [start(number) for number in range(3)] == ["5", "3", "5"]
        assert room <= 2


def test_a_cluster_with_gpus_gives_each_worker_one(cluster):
    node = cluster.add_node(num_cpus=3, num_gpus=2)  # Ray takes the count on trust
    try:
        with open_pool(Placement(cluster=cluster.address), most=9, use_gpus=True) as pool:
            seen = dict(pool.map(lambda *_: os.environ["CUDA_VISIBLE_DEVICES"], [(None, None)] * 4))
    finally:
        cluster.remove_node(node, allow_graceful=False)
    assert pool.size == 2
    assert set(seen.values()) <= {"0", "1"}


def test_a_cluster_that_is_down_is_refused():
    pytest.importorskip("ray")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        placement = Placement(cluster=f"127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(InputError, match="Cannot join"), open_pool(placement, most=1, use_gpus=False):
            pass
