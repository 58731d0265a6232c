"""One layer of RHGN."""

from typing import cast

import torch
from torch import Tensor, nn

from gnnfair.models.ops import Maps, gated_norm, receive, with_first_rows
from gnnfair.models.rhgn.sampler import NODE_TYPES, Block
from gnnfair.models.rhgn.settings import RHGNSettings


class Layer(nn.Module):
    """For relation r from type s to type t, per head of width d:

        k = K_s(h_src) R_att[r]      v = V_s(h_src) R_msg[r]      q = Q_t(h_dst)
        message_r = Σ softmax(μ[r] q·k / √d) v,   over that relation's edges into the node
        h ← LayerNorm_t(a · dropout(O_t(mean_r message_r)) + (1 − a) h),   a = sigmoid(gate_t)

    K has no bias: it would add the same to every score.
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
        sources, own = dict(h), {}
        for kind, incoming in block.items():
            sources[kind], own[kind] = with_first_rows(h[kind], len(incoming[0].starts) - 1)
        scoring = (self.R_att * (self.mu * self.d**-0.5)[:, :, None, None]).unbind()
        passing, shares, updated = self.R_msg.unbind(), self.gate.sigmoid().unbind(), {}
        for kind, incoming in block.items():
            query, output, received = _map(self.Q, kind), _map(self.O, kind), []
            for r, source, starts, edges in incoming:
                key, value = _map(self.K, source), _map(self.V, source)
                before = query.weight, query.bias, key.weight, scoring[r]
                maps = Maps(*before, value.weight, value.bias, passing[r], output.weight)
                received.append(receive(own[kind], sources[source], starts, edges, maps))
            updated[kind] = gated_norm(
                own[kind],
                sum(received[1:], received[0]) / len(received) if len(received) > 1 else received[0],
                output.bias,
                share=shares[kind],
                rate=self.dropout if self.training else 0.0,
                norm=cast(nn.LayerNorm, self.norm[kind]),
            )
        return updated


def _map(maps: nn.ModuleList, kind: int) -> nn.Linear:
    return cast(nn.Linear, maps[kind])
