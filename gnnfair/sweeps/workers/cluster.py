"""Workers on a Ray cluster, as actors. They share no disk with the caller."""

import os
import socket
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any
from urllib.parse import urlsplit

from gnnfair.errors import InputError, require
from gnnfair.extras import import_extra
from gnnfair.sweeps.workers.pool import Resources, Worker

_SECONDS_TO_CONNECT = 5


class _Caller:
    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(*arguments)


class _Actor:
    def __init__(self, ray: Any, options: dict[str, Any]) -> None:
        self._ray, self._actor = ray, ray.remote(_Caller).options(**options).remote()
        self.device: object = self  # Ray gives it a GPU of its own
        self.ready = self.submit(_require_version, version("gnnfair"))

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future:
        return self._actor.call.remote(function, *arguments).future()

    def stop(self) -> None:
        self._ray.kill(self._actor)


@contextmanager
def workers(resources: Resources, device: str) -> Iterator[tuple[Callable[[int], Worker], int]]:
    """Yield what starts a worker, and how many the cluster has room for."""
    require(":" not in device, f"Ray deals a cluster's GPUs out, so --cluster takes no --device {device}.")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    ray = import_extra("ray", extra="ray", needed_by="--cluster")
    with _connected(ray, str(resources.cluster)):
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        on_gpus = device != "cpu" and any(node.get("GPU") for node in nodes)
        cores = [int(node.get("CPU", 0)) // resources.threads for node in nodes]
        gpus = [int(node.get("GPU", 0)) for node in nodes]
        room = sum(map(min, cores, gpus) if on_gpus else cores)
        require(
            room or resources.jobs,
            f"No node of the cluster has {resources.threads} CPU. "
            "Give fewer --threads, or --jobs to wait for nodes to join.",
        )
        options = {
            "num_cpus": resources.threads,
            "num_gpus": int(on_gpus),
            "runtime_env": {"env_vars": resources.environment()},
        }
        yield (lambda _: _Actor(ray, options)), room


@contextmanager
def _connected(ray: Any, address: str) -> Iterator[None]:
    if ray.is_initialized():  # the caller's own connection
        yield
        return
    try:
        if address != "auto":
            _require_listening(address)
        ray.init(address=address, log_to_driver=False, logging_level="error")
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise InputError(f"Cannot join the Ray cluster at {address}: {error}") from error
    try:
        yield
    finally:
        ray.shutdown()


def _require_listening(address: str) -> None:
    """Ray itself goes on trying for minutes."""
    parts = urlsplit(address if "//" in address else f"//{address}")
    require(parts.hostname and parts.port, "--cluster takes HOST:PORT or auto.")
    socket.create_connection((parts.hostname, parts.port or 0), _SECONDS_TO_CONNECT).close()


def _require_version(wanted: str) -> None:
    found = version("gnnfair")
    require(found == wanted, f"A node has gnnfair {found}, and this machine {wanted}.")
