"""A real Ray cluster on loopback: a head, and worker nodes that can be killed."""

import os
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

# Ray reads these when it is imported.
ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # binds to loopback alone
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "none",  # a head reports even that statistics are off
    "RAY_AUTH_MODE": "disabled",
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "500",
}


@contextmanager
def home():
    """Yield a home folder for Ray. pytest's folders have names too long for its sockets."""
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder:
        # Without this file in its home, a head asks the clouds' metadata servers where it runs.
        (Path(folder) / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        yield folder


@contextmanager
def running():
    from ray.cluster_utils import Cluster

    with home() as folder:
        head = {"include_dashboard": False}
        with patch.dict(os.environ, HOME=folder, RAY_TMPDIR=folder):
            cluster = Cluster(initialize_head=True, head_node_args=head, enable_token_auth=False)
        with patch.dict(os.environ, RAY_TMPDIR=folder):
            try:
                yield cluster
            finally:
                cluster.shutdown()
