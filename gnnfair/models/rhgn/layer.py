"""One layer of RHGN."""

from typing import cast

import torch
from torch import Tensor, nn

from gnnfair.models.ops import attend, dropout, linear
from gnnfair.models.rhgn.sampler import NODE_TYPES, Block, Edges
from gnnfair.models.rhgn.settings import RHGNSettings


class Layer(nn.Module):
    """For relation r from type s to type t, per head of width d:

        k = K_s(h_src) R_att[r]      v = V_s(h_src) R_msg[r]      q = Q_t(h_dst)
        message_r = Σ softmax(μ[r] q·k / √d) v,   over that relation's edges into the node
        h ← LayerNorm_t(a · dropout(O_t(mean_r message_r)) + (1 − a) h),   a = sigmoid(gate_t)

    A batch has far more sources than targets, so the maps before the softmax are multiplied into one on
    the targets' side, and so are those after it. K has no bias: it would add the same to every score.
    """

    def __init__(self, n_relations: int, settings: RHGNSettings) -> None:
        super().__init__()
        width, self.heads, self.dropout = settings.n_hid, settings.n_heads, settings.dropout
        self.d = width // self.heads
        self.K = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in NODE_TYPES)
        self.Q, self.V, self.O = (
            nn.ModuleList(nn.Linear(width, width) for _ in NODE_TYPES) for _ in range(3)
        )
        self.norm = nn.ModuleList(nn.LayerNorm(width) for _ in NODE_TYPES)
        self.gate = nn.Parameter(torch.ones(len(NODE_TYPES)))
        self.mu = nn.Parameter(torch.ones(n_relations, self.heads))
        self.R_att, self.R_msg = (
            nn.Parameter(nn.init.xavier_uniform_(torch.empty(n_relations, self.heads, self.d, self.d)))
            for _ in range(2)
        )

    def forward(self, h: dict[int, Tensor], block: Block) -> dict[int, Tensor]:
        return {kind: self._update(kind, h, incoming) for kind, incoming in block.items()}

    def _update(self, kind: int, h: dict[int, Tensor], incoming: list[Edges]) -> Tensor:
        own = h[kind][: len(incoming[0].starts) - 1]
        first, *others = (self._received(kind, own, h[edges.source_type], edges) for edges in incoming)
        output = (sum(others, first) / len(incoming) if others else first) + _map(self.O, kind).bias
        update = dropout(output, self.dropout if self.training else 0.0)
        return self.norm[kind](torch.lerp(own, update, self.gate[kind].sigmoid()))

    def _received(self, kind: int, own: Tensor, sources: Tensor, edges: Edges) -> Tensor:
        """Return O_t(message_r) without its bias."""
        r, heads, d, width = edges.relation, self.heads, self.d, own.shape[1]
        query, output = _map(self.Q, kind), _map(self.O, kind)
        key, value = _map(self.K, edges.source_type), _map(self.V, edges.source_type)

        scaled = self.R_att[r] * (self.mu[r] * d**-0.5).view(heads, 1, 1)
        to_keys = key.weight.view(heads, d, width).mT.bmm(scaled)
        weight, bias = (
            to_keys.bmm(query.weight.view(heads, d, width)),
            to_keys.bmm(query.bias.view(heads, d, 1)),
        )
        queries = linear(own, weight.view(-1, width), bias.view(-1)).unflatten(1, (heads, width))
        attended = attend(queries, sources, edges.starts, edges.sources).flatten(1)

        to_output = self.R_msg[r].bmm(output.weight.T.unflatten(0, (heads, d)))
        weight = value.weight.view(heads, d, width).mT.bmm(to_output)
        received = linear(attended, weight.view(-1, width).T, value.bias @ to_output.view(-1, width))
        return received * (edges.starts.diff() > 0)[:, None]  # without an edge, not even V's bias arrives


def _map(maps: nn.ModuleList, kind: int) -> nn.Linear:
    return cast(nn.Linear, maps[kind])
