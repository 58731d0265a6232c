"""G.pkl from a stranger, or from a bad disk."""

import codecs
import os
import pickletools
import struct
import zipfile

import numpy as np
import psutil
import pytest
import torch

from gnnfair import InputError
from gnnfair.data_process.dgl_pickle import read_dgl_pickle
from gnnfair.data_process.files import File
from gnnfair.data_process.loading import load_graph
from gnnfair.data_process.options import Source
from tests.helpers import as_dgl, write_rhgn_files

resource = pytest.importorskip("resource")


class Call:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call[0], self.call[1:]


@pytest.fixture
def little_memory():
    """Make an allocation of over 300 MB fail. What is refused for that reason alone is a failure."""
    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 300 * 2**20, limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, limits)


def refusal(read):
    try:
        read()
    except InputError as error:
        assert not isinstance(error.__cause__, MemoryError)  # noqa: PT017
        assert "allocate" not in str(error.__cause__)  # noqa: PT017
        return str(error)
    return None


@pytest.mark.parametrize("way", ["function", "getattr"])
def test_a_pickle_runs_no_code(tmp_path, way):
    marker = tmp_path / "made"
    payload = Call(os.mkdir, str(marker)) if way == "function" else Call(getattr, torch.ones(1), "__class__")
    torch.save(payload, tmp_path / "G.pkl")
    with pytest.raises(InputError, match="not a DGL graph saved by torch"):
        read_dgl_pickle(File.at(tmp_path / "G.pkl"))
    assert not marker.exists()


@pytest.mark.parametrize("way", ["bytearray", "tensor", "storage", "doubling", "deflated"])
def test_a_claimed_size_is_not_allocated(tmp_path, way, little_memory):
    doubling = b"ab"
    for _ in range(32):
        doubling = Call(codecs.encode, doubling, "hex")
    payloads = {
        "bytearray": Call(bytearray, 10**9),
        "tensor": Call(torch.FloatTensor, 10**9),
        "storage": Call(torch.UntypedStorage, 10**9),
        "doubling": doubling,
    }
    if way == "deflated":
        with zipfile.ZipFile(tmp_path / "G.pkl", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("G/data.pkl", bytes(10**6))
    else:
        torch.save(payloads[way], tmp_path / "G.pkl")
    assert refusal(lambda: read_dgl_pickle(File.at(tmp_path / "G.pkl")))


def test_a_claimed_number_of_nodes_is_refused(dgl, tmp_path):
    torch.save(dgl.graph(([0], [1]), num_nodes=40_000_000), tmp_path / "G.pkl")
    with pytest.raises(InputError, match="claims more nodes"):
        read_dgl_pickle(File.at(tmp_path / "G.pkl"))


def mutated_pickle(content, rng):
    content = bytearray(content)
    numbers = [place for op, _, place in pickletools.genops(bytes(content)) if op.name.startswith("BININT")]
    at, way = rng.integers(len(content)), rng.integers(4)
    if way == 0:
        content[at] = rng.integers(256)
    elif way == 1:
        del content[at : at + rng.integers(1, 30)]
    else:  # a size, count, stride or offset becomes huge or negative
        at = rng.choice(numbers)
        length = {b"K": 2, b"M": 3, b"J": 5}[bytes(content[at : at + 1])]
        content[at : at + length] = b"J" + struct.pack("<i", rng.choice([2**31 - 1, 45_000_000, -1, 0]))
    return bytes(content)


@pytest.mark.parametrize("form", ["coo", "csr"])
def test_a_mutated_graph_is_read_or_refused_cleanly(dgl, clicks, tmp_path, form, little_memory):
    path, rng = write_rhgn_files(clicks, tmp_path) / "G_new.pkl", np.random.default_rng(0)
    torch.save(as_dgl(clicks).formats(form), path)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    refused = 0
    for _ in range(200):
        victim = rng.choice(list(members)) if rng.random() < 0.2 else None
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in members.items():
                if name == victim:
                    content = rng.bytes(len(content) // rng.integers(1, 3))
                elif victim is None and name.endswith("data.pkl"):
                    content = mutated_pickle(content, rng)
                archive.writestr(name, content)
        refused += bool(refusal(lambda: load_graph(Source(data=str(tmp_path)))))
    assert refused > 100


def test_a_flipped_or_lost_byte_never_gives_another_graph(dgl, clicks, tmp_path):
    path, rng = write_rhgn_files(clicks, tmp_path) / "G_new.pkl", np.random.default_rng(0)
    whole, expected = path.read_bytes(), load_graph(Source(data=str(tmp_path))).digest()
    for at in rng.integers(len(whole), size=100):
        path.write_bytes(whole[:at] + (bytes([whole[at] ^ 1]) + whole[at + 1 :]) * int(rng.random() < 0.8))
        found = []
        refusal(lambda found=found: found.append(load_graph(Source(data=str(tmp_path))).digest()))
        assert found in ([], [expected])
