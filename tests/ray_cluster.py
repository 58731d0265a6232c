"""A real Ray cluster on loopback: a head, and workers that can be killed."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # binds to loopback alone
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "none",  # a head reports even that statistics are off
    "RAY_AUTH_MODE": "disabled",
}
NO_ACCELERATORS = ["--num-gpus=0", '--resources={"TPU": 0}']


class Cluster:
    def __init__(self, folder):
        self.folder, self.nodes = folder, []
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        # Without this file a head asks the clouds' metadata servers where it runs.
        (folder / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")

    def start_head(self):
        self._start("--head", f"--port={self.port}", "--include-dashboard=false", f"--temp-dir={self.folder}")

    def add_worker(self):
        return self._start(f"--address={self.address}")

    def _start(self, *flags):
        own = self.folder / f"node{len(self.nodes)}"
        own.mkdir()
        command = [Path(sys.executable).with_name("ray"), "start", "--block", "--disable-usage-stats", *flags]
        command += ["--node-ip-address=127.0.0.1", "--num-cpus=1", "--object-store-memory=100000000"]
        command += ["--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"]
        environment = os.environ | ENVIRONMENT | {"HOME": str(self.folder), "PYTHONUNBUFFERED": "1"}
        with (own / "log").open("w") as log:
            node = subprocess.Popen(
                command + NO_ACCELERATORS, cwd=own, env=environment, stdout=log, stderr=log
            )
        self.nodes.append(node)
        deadline = time.monotonic() + 120
        while "Ray runtime started" not in (said := (own / "log").read_text()):
            assert node.poll() is None, said
            assert time.monotonic() < deadline, said
            time.sleep(0.1)
        return node

    @staticmethod
    def kill(node):
        if node.poll() is None:
            root = psutil.Process(node.pid)
            for process in [root, *root.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            node.wait()


@contextmanager
def running():
    # pytest's folders have names too long for Ray's sockets.
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder:
        cluster = Cluster(Path(folder))
        try:
            cluster.start_head()
            yield cluster
        finally:
            for node in cluster.nodes:
                cluster.kill(node)
