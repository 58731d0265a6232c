"""One layer of RHGN."""

from typing import cast

import torch
from torch import Tensor, nn

from gnnfair.models.ops import attend, dropout
from gnnfair.models.rhgn.sampler import NODE_TYPES, Block, Edges
from gnnfair.models.rhgn.settings import RHGNSettings


class Layer(nn.Module):
    """For relation r from type s to type t, per head of width d:

        k = K_s(h_src) R_att[r]      v = V_s(h_src) R_msg[r]      q = Q_t(h_dst)
        message_r = Σ softmax(μ[r] q·k / √d) v,   over that relation's edges into the node
        h ← LayerNorm_t(a · dropout(O_t(mean_r message_r)) + (1 − a) h),   a = sigmoid(gate_t)

    A batch has far more sources than targets, so K and V are applied on the targets' side. K has no
    bias: it would add the same to every score of a softmax.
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
        q = self.Q[kind](own).unflatten(1, (self.heads, self.d)).transpose(0, 1)
        first, *others = (self._message(q, h[edges.source_type], edges) for edges in incoming)
        message = (sum(others, first) / len(incoming) if others else first).transpose(0, 1).flatten(1)
        update = dropout(self.O[kind](message), self.dropout if self.training else 0.0)
        return self.norm[kind](torch.lerp(own, update, self.gate[kind].sigmoid()))

    def _message(self, q: Tensor, sources: Tensor, edges: Edges) -> Tensor:
        """Return [heads, targets, d]."""
        r, by_head = edges.relation, (self.heads, self.d, -1)
        key, value = (cast(nn.Linear, maps[edges.source_type]) for maps in (self.K, self.V))
        to_keys = (self.R_att[r] * (self.mu[r] * self.d**-0.5)[:, None, None]).mT @ key.weight.view(by_head)
        attended = attend(q @ to_keys, sources, edges.starts, edges.sources)
        has_edge = (edges.starts.diff() > 0)[:, None]
        v = attended @ value.weight.view(by_head).mT + has_edge * value.bias.view(by_head).mT
        return v @ self.R_msg[r]
