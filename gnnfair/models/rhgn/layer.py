"""One layer of RHGN."""

from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gnnfair.models.ops import attend, gated_norm, with_first_rows
from gnnfair.models.rhgn.sampler import NODE_TYPES, Block, Edges
from gnnfair.models.rhgn.settings import RHGNSettings


class Layer(nn.Module):
    """For relation r from type s to type t, per head of width d:

        k = K_s(h_src) R_att[r]      v = V_s(h_src) R_msg[r]      q = Q_t(h_dst)
        message_r = Σ softmax(μ[r] q·k / √d) v,   over that relation's edges into the node
        h ← LayerNorm_t(a · dropout(O_t(mean_r message_r)) + (1 − a) h),   a = sigmoid(gate_t)

    K has no bias: it would add the same to every score. A batch has far more sources than targets, so the
    maps of k and v are applied on the targets' side: to the query, and to the weighted sum of the sources.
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
        scoring, passing = (
            (self.R_att * (self.mu * self.d**-0.5)[:, :, None, None]).unbind(),
            self.R_msg.unbind(),
        )
        gates, updated = self.gate.sigmoid().unbind(), {}
        for kind, incoming in block.items():
            queries = _map(self.Q, kind)(own[kind]).unflatten(1, (self.heads, self.d)).transpose(0, 1)
            messages = [
                self._message(
                    queries,
                    sources[edges.source_type],
                    edges,
                    scoring[edges.relation],
                    passing[edges.relation],
                )
                for edges in incoming
            ]
            mean = sum(messages[1:], messages[0]) / len(messages) if len(messages) > 1 else messages[0]
            output = _map(self.O, kind)
            updated[kind] = gated_norm(
                own[kind],
                F.linear(mean.transpose(0, 1).flatten(1), output.weight),
                output.bias,
                gate=gates[kind],
                rate=self.dropout if self.training else 0.0,
                norm=cast(nn.LayerNorm, self.norm[kind]),
            )
        return updated

    def _message(
        self, queries: Tensor, sources: Tensor, edges: Edges, scoring: Tensor, passing: Tensor
    ) -> Tensor:
        """`queries` and the result are [heads, targets, d]."""
        key, value, by_head = (
            _map(self.K, edges.source_type),
            _map(self.V, edges.source_type),
            (self.heads, self.d, -1),
        )
        attended = attend(
            queries.bmm(scoring.mT.bmm(key.weight.view(by_head))), sources, edges.starts, edges.sources
        )
        has_edge = (edges.starts.diff() > 0)[:, None]  # without one, not even the value's bias arrives
        message = attended.bmm(value.weight.view(by_head).mT.bmm(passing))
        return message.addcmul_(has_edge.to(message.dtype), value.bias.view(self.heads, 1, -1).bmm(passing))


def _map(maps: nn.ModuleList, kind: int) -> nn.Linear:
    return cast(nn.Linear, maps[kind])
