"""GAT's attention over the users' edges, in bounded memory.

PyG's own holds a message for every edge, head and channel, which on a co-click graph is tens of GB.
"""

from itertools import pairwise

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from torch_geometric.nn import GATConv
from torch_geometric.utils import softmax

from gnnfair.models.ops import SparseRows

_EDGES_AT_A_TIME = 1 << 21
_NEGATIVE_SLOPE = 0.2


class EdgeAttention(nn.Module):
    """Per head, out_i = Σ_j softmax_j(leaky_relu(source_j + target_i)) x_j, over the columns j of row i."""

    def __init__(self, matrix: sparse.csr_array) -> None:
        super().__init__()
        self.matrix = SparseRows(matrix)
        firsts = np.flatnonzero(np.diff(matrix.indptr[:-1] // _EDGES_AT_A_TIME, prepend=-1)).tolist()
        self.blocks = [
            (slice(start, stop), slice(*matrix.indptr[[start, stop]].tolist()))
            for start, stop in pairwise([*firsts, matrix.shape[0]])
        ]

    def forward(self, x: Tensor, source: Tensor, target: Tensor) -> Tensor:
        """`x` is [users, heads, width], and the two parts of the score are [users, heads]."""
        heads = zip(*(part.transpose(0, 1).contiguous() for part in (x, source, target)), strict=True)
        return torch.stack([self._head(*head) for head in heads], dim=1)

    def _head(self, *inputs: Tensor) -> Tensor:
        if len(self.blocks) > 1 and torch.is_grad_enabled():
            return torch.cat(
                [checkpoint(self._block, *block, *inputs, use_reentrant=False) for block in self.blocks]
            )
        return torch.cat([self._block(*block, *inputs) for block in self.blocks])

    def _block(self, rows: slice, edges: slice, x: Tensor, source: Tensor, target: Tensor) -> Tensor:
        starts = self.matrix.starts[rows.start : rows.stop + 1].long() - edges.start
        columns = self.matrix.columns[edges].long()
        owners = torch.repeat_interleave(starts.diff(), output_size=len(columns))
        scores = source.index_select(0, columns) + target[rows].index_select(0, owners)
        weights = softmax(F.leaky_relu(scores, _NEGATIVE_SLOPE), owners, num_nodes=len(starts) - 1)
        return F.embedding_bag(columns, x, starts[:-1], mode="sum", per_sample_weights=weights)


def gat_layer(inputs: int, outputs: int, **options: int) -> nn.Module:
    """Return a `GATConv` that takes an `EdgeAttention` for its `edge_index`."""
    layer = GATConv(inputs, outputs, add_self_loops=False, **options)
    layer.edge_updater, layer.propagate = _keep_scores_by_node, _attend
    return layer


def _keep_scores_by_node(
    _: EdgeAttention, alpha: tuple[Tensor, Tensor], **__: object
) -> tuple[Tensor, Tensor]:
    return alpha


def _attend(
    attention: EdgeAttention, x: tuple[Tensor, Tensor], alpha: tuple[Tensor, Tensor], **_: object
) -> Tensor:
    return attention(x[0], *alpha)
