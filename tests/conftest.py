import os
import shutil
import zipfile
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

from gnnfair.data_process.synthetic import Shape, click_graph
from gnnfair.errors import collecting_warnings
from gnnfair.models.ops import use_kernels
from tests import ray_cluster
from tests.helpers import write_catgcn_files

os.environ.setdefault("DGLBACKEND", "pytorch")
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads this when it is imported
os.environ.update(ray_cluster.ENVIRONMENT)
BROWSER_FLAGS = "--disable-gpu --disable-quic --no-first-run --disable-background-networking"
BROWSER_FLAGS += " --disable-component-update --disable-sync"


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("no GPU")


@pytest.fixture(scope="session")
def shared():
    folder = os.environ.get("GNNFAIR_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("GNNFAIR_TEST_DATA does not name the folder of reference data")
    return Path(folder)


@pytest.fixture(scope="session")
def real(shared, tmp_path_factory):
    """The real prepared files, unpacked into a folder for each data set and model."""
    root = tmp_path_factory.mktemp("real")
    for name in ("nba_catgcn", "nba_rhgn", "pokec_catgcn", "pokec_rhgn"):
        with zipfile.ZipFile(next((shared / "data/graphs" / name).glob("*.zip"))) as archive:
            archive.extractall(root / name)
    return root


@pytest.fixture(scope="session")
def clicks():
    return click_graph(Shape(users=600, items=200, clicks=2400, categories=20, pairs=40_000))


@pytest.fixture(params=[True, False], ids=["fused", "plain"])
def either_path(request):
    with use_kernels(request.param):
        yield


@pytest.fixture
def catgcn_files(clicks, tmp_path):
    return write_catgcn_files(clicks, tmp_path / "data")


class Notes:
    """What the library has warned of or logged, as the command line would print it."""

    def __init__(self, warned, caplog):
        self._warned, self._caplog = warned, caplog

    @property
    def messages(self):
        return [*self._warned, *self._caplog.messages]

    @property
    def text(self):
        return "".join(f"{message}\n" for message in self.messages)

    def clear(self):
        self._warned.clear()
        self._caplog.clear()


@pytest.fixture
def notes(caplog):
    with collecting_warnings() as warned, caplog.at_level("INFO", "gnnfair"):
        yield Notes(warned, caplog)


@pytest.fixture
def dgl():
    return pytest.importorskip("dgl")


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=BROWSER_FLAGS.split())


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    """No test touches the user's cache."""
    monkeypatch.setenv("GNNFAIR_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))
    monkeypatch.delenv("GNNFAIR_MIRROR", raising=False)


@pytest.fixture(scope="session")
def cluster():
    """A head with one CPU, at `cluster.address`."""
    if not find_spec("ray"):
        pytest.skip("the extra ray is not installed")
    with ray_cluster.running() as started:
        yield started
