"""RHGN's first hidden state, from fixed random inputs and the items' attributes."""

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from gnnfair import keyed
from gnnfair.graph import Graph
from gnnfair.models.ops import attend, extend, gelu, pad_rows, project_rows
from gnnfair.models.rhgn.sampler import item_ids
from gnnfair.models.rhgn.settings import RHGNSettings

TABLE_WIDTH = 200


def _centred_draws(ids: pd.Index | NDArray, width: int, seed: int, purpose: str) -> NDArray:
    draws = keyed.uniform(ids, width, seed=seed, purpose=purpose)
    draws *= 2
    draws -= 1
    return draws


class RandomInput(nn.Module):
    """linear(x), for a fixed Xavier-uniform x that follows from the seed and the node's id."""

    draws: Tensor
    bound: Tensor

    def __init__(self, ids: pd.Index | NDArray, purpose: str, settings: RHGNSettings) -> None:
        super().__init__()
        draws = _centred_draws(ids, settings.n_inp, settings.seed, purpose)
        self.register_buffer("draws", torch.from_numpy(draws), persistent=False)
        # Saved with the weights, so that x keeps its scale on a graph of another size.
        self.register_buffer("bound", torch.tensor((6 / (len(ids) + settings.n_inp)) ** 0.5))
        self.linear = nn.Linear(settings.n_inp, settings.n_hid)

    def forward(self, rows: Tensor, *, activate: bool = False) -> Tensor:
        weight = self.linear.weight * self.bound
        return project_rows(self.draws, rows, weight, self.linear.bias, gelu=activate)


class AttributeInput(RandomInput):
    """linear(a · (1/m) Σ_j w_j value(t_j) + (1 − a) x),   w = softmax_j(key(t_j) · query(x) / √width).

    Only the attention is not linear, so the maps on each side of it are multiplied out first, and
    applied once to each table row in use. `key` has no bias: it would add the same to every score.
    """

    table: Tensor
    codes: Tensor

    def __init__(
        self, ids: pd.Index | NDArray, codes: NDArray, table: NDArray, settings: RHGNSettings
    ) -> None:
        super().__init__(ids, "item input", settings)
        self.register_buffer("codes", torch.from_numpy(codes.astype(np.int32, order="C")), persistent=False)
        self.register_buffer(
            "table", torch.from_numpy(table.astype(np.float32, copy=False)), persistent=False
        )
        self.query = nn.Linear(settings.n_inp, settings.n_inp)
        self.key = nn.Linear(table.shape[1], settings.n_inp, bias=False)
        self.value = nn.Linear(table.shape[1], settings.n_inp)
        self.gate = nn.Parameter(torch.ones(1))
        if settings.unit_start:
            self._start_at_unit_variance(float(np.sqrt(np.mean(np.square(table)))) or 1.0)

    @torch.no_grad()
    def _start_at_unit_variance(self, table_scale: float) -> None:
        """torch's starting weights, the gate and the 1/m shrink the table about 5m times.

        gelu is then all but linear, and most of training goes into growing these weights.
        """
        gain = (5 * self.codes.shape[1] / table_scale) ** 0.5
        self.value.weight.mul_(gain)
        self.linear.weight.mul_(gain)
        self.value.bias.zero_()

    def forward(self, rows: Tensor, *, activate: bool = False) -> Tensor:
        m, (n_inp, width) = self.codes.shape[1], self.key.weight.shape
        used, edges = extend(rows[:0], self.codes.index_select(0, rows).flatten(), len(self.table))
        vectors = self.table.index_select(0, used.clamp(max=len(self.table) - 1))
        # key(t) · query(x) is (t times these weights) · (x, 1).
        query = torch.cat([self.query.weight * self.bound, self.query.bias[:, None]], dim=1) * width**-0.5
        to_keys = pad_rows(query).T @ self.key.weight
        keys = F.linear(vectors, to_keys)
        x = F.pad(self.draws.index_select(0, rows), (0, len(to_keys) - n_inp), value=1)[None]

        weight = self.linear.weight / m
        values = F.linear(vectors, weight @ self.value.weight, weight @ self.value.bias + self.linear.bias)
        starts = torch.arange(0, len(edges) + 1, m, dtype=torch.int32, device=x.device)
        attended = attend(x, keys, starts, edges, values)
        mixed = torch.lerp(super().forward(rows), attended.squeeze(0), self.gate.sigmoid())
        return gelu(mixed) if activate else mixed


def item_input(graph: Graph, settings: RHGNSettings) -> RandomInput:
    items, ids = graph.items, item_ids(graph)
    if items is None and graph.fields is not None:
        table = _random_table(graph.fields, TABLE_WIDTH, settings.seed, "fields")
        return AttributeInput(ids, graph.fields, table, settings)
    if items is None or not items.attributes:
        return RandomInput(ids, "item input", settings)
    width = max(
        items.tables[name].shape[1] if name in items.tables else TABLE_WIDTH for name in items.attributes
    )
    tables = [
        np.pad(items.tables[name], [(0, 0), (0, width - items.tables[name].shape[1])])
        if name in items.tables
        else _random_table(codes, width, settings.seed, name)
        for name, codes in items.attributes.items()
    ]
    offsets = np.cumsum([0, *map(len, tables[:-1])])
    codes = np.column_stack(list(items.attributes.values())).astype(np.int64) + offsets
    return AttributeInput(ids, codes, np.concatenate(tables), settings)


def _random_table(codes: NDArray, width: int, seed: int, name: str) -> NDArray:
    """Return a vector of about unit length for each code, the length of the original's word vectors."""
    return (
        _centred_draws(np.arange(int(codes.max(initial=0)) + 1), width, seed, f"table {name}")
        * (3 / width) ** 0.5
    )
