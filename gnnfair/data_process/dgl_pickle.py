"""Reading a DGL graph that torch saved, without DGL and without running code from the file.

torch's restricted loader builds only tensors, plain containers and the inert stand-ins below.
"""

import struct
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from gnnfair.data_process.files import File
from gnnfair.data_process.torch_files import as_array, load_restricted
from gnnfair.data_process.typed_graph import Nodes, TypedGraph
from gnnfair.errors import InputError

_COO, _CSR = 1, 2
_VALUES_A_BYTE = 4


class _StandIn:
    state: Any

    def __setstate__(self, state: Any) -> None:
        self.state = state


# The loader keeps one name an object, so each name needs a class of its own.
_CLASSES = {
    name: type(name.rpartition(".")[2], (_StandIn,), {})
    for name in (
        "dgl.heterograph.DGLGraph",
        "dgl.heterograph.DGLHeteroGraph",
        "dgl.heterograph_index.HeteroGraphIndex",
        "dgl.heterograph_index.HeteroPickleStates",
        "dgl.frame.Frame",
        "dgl.frame.Column",
        "dgl.frame.Scheme",
        "dgl.init.zero_initializer",  # a function that `add_nodes` and `add_edges` leave in a frame
    )
}


def _new_index(kind: type) -> _StandIn:
    if kind not in [stand_in for name, stand_in in _CLASSES.items() if "heterograph_index" in name]:
        raise ValueError("it builds an object that is no part of a graph")
    return kind()


def _no_scheme(shape: Any, dtype: Any) -> None:
    return None


def _scheme_getattr(owner: Any, name: str) -> Any:
    """Stand in for `getattr`, through which a file could reach anything."""
    if owner is not _CLASSES["dgl.frame.Scheme"] or name != "_reconstruct_scheme":
        raise ValueError("it looks up an attribute that is no part of a graph")
    return _no_scheme


_STAND_INS: dict[str, Any] = _CLASSES | {
    "dgl._ffi.object._new_object": _new_index,
    "builtins.getattr": _scheme_getattr,
    "no_scheme": _no_scheme,
}


def read_dgl_pickle(file: File) -> TypedGraph:
    loaded = load_restricted(file, "a DGL graph saved by torch", _STAND_INS)
    try:
        state, budget = loaded.state, _Budget(_VALUES_A_BYTE * file.size)
        nodes = {
            str(kind): _nodes(frame.state, budget)
            for kind, frame in zip(state["_ntypes"], state["_node_frames"], strict=True)
        }
        relations = [
            (str(source), str(name), str(target)) for source, name, target in state["_canonical_etypes"]
        ]
        version, meta, tensors = state["_graph"].state.state
        budget.spend(sum(tensor.numel() for tensor in tensors))
        pairs = _edges(version, meta, tensors, [kind.count for kind in nodes.values()], len(relations))
    except (
        AttributeError,
        LookupError,
        TypeError,
        ValueError,
        ArithmeticError,
        RuntimeError,
        struct.error,
    ) as error:
        raise InputError(f"{file} is not a DGL graph that gnnfair can read: {error}.") from error
    return TypedGraph(str(file), nodes, dict(zip(relations, pairs, strict=True)))


@dataclass
class _Budget:
    """A pickle can claim any number of nodes, and use one tensor any number of times."""

    values: int

    def spend(self, values: int) -> None:
        self.values -= max(values, 0)
        if self.values < 0:
            raise ValueError("it claims more nodes or edges than a file of its size can hold")


def _nodes(frame: dict[str, Any], budget: _Budget) -> Nodes:
    budget.spend(int(frame["_num_rows"]))
    columns = {}
    for name, column in frame["_columns"].items():
        values, index = as_array(column.state["storage"]), column.state.get("index")
        budget.spend(values.size if index is None else index.numel() * values[:1].size)
        columns[str(name)] = values if index is None else values[as_array(index)]
    return Nodes(int(frame["_num_rows"]), columns)


def _edges(
    version: int, meta: bytes, tensors: list[torch.Tensor], counts: list[int], n_relations: int
) -> list[NDArray]:
    """`meta` ends with the node counts, a byte from version 2 on, and each relation's format and flags."""
    packed_counts = struct.pack(f"<Q{len(counts)}q", len(counts), *counts)
    offset = meta.rindex(packed_counts) + len(packed_counts) + (version > 1)
    arrays, edges = [as_array(tensor) for tensor in tensors], []
    if any(array.ndim != 1 or array.dtype.kind != "i" for array in arrays):
        raise ValueError("its edges are not lists of whole numbers")
    for _ in range(n_relations):
        (layout,) = struct.unpack_from("<i", meta, offset)
        if layout == _COO:
            sources, targets, *arrays = arrays
            edges.append(np.column_stack([sources, targets]))
            offset += 6
        elif layout == _CSR:
            starts, targets, edge_ids, *arrays = arrays
            if starts[0] != 0 or starts[-1] != len(targets) or (starts[1:] < starts[:-1]).any():
                raise ValueError("its row pointers do not fit its edges")
            pairs = np.column_stack([np.repeat(np.arange(len(starts) - 1), np.diff(starts)), targets])
            edges.append(pairs[np.argsort(edge_ids)] if len(edge_ids) == len(pairs) else pairs)
            offset += 5
        else:
            raise ValueError(f"its edges are in format {layout}, not COO or CSR")
    if arrays or offset != len(meta):
        raise ValueError("it has data left over after its edges")
    return edges
