"""CatGCN before propagation: from each user's fields to logits."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gnnfair.models.catgcn.blocks import MLP, Block, by_chunks, mean_embedding
from gnnfair.models.catgcn.settings import CatGCNSettings
from gnnfair.models.ops import refine_fields


class FieldConvolution(Block):
    """agc: mean_i relu((Σ_j x_j + ρ x_i) / (F + ρ) + b), with x = e W."""

    def __init__(self, settings: CatGCNSettings) -> None:
        super().__init__(settings)
        self.weight = nn.Parameter(
            nn.init.xavier_uniform_(torch.empty(settings.field_dim, settings.field_dim))
        )
        self.bias = nn.Parameter(torch.zeros(settings.field_dim))

    def forward(self, table: Tensor, fields: Tensor) -> Tensor:
        # The mixing weights sum to 1, so W and b can be applied to the categories, not to every field.
        projected = torch.addmm(self.bias, table, self.weight)
        return refine_fields(projected, fields, probe=self.settings.diag_probe, dropout=self.dropout)


class CosineMixing(FieldConvolution):
    """cosimi: mean_i relu(Σ_j cos(e_i, e_j) e_j W / F + b)."""

    def forward(self, table: Tensor, fields: Tensor) -> Tensor:
        return by_chunks(self._pool, table, fields)

    def _pool(self, e: Tensor) -> Tensor:
        unit = F.normalize(e, dim=2)
        mixed = (unit @ unit.mT / e.shape[1]) @ e
        return self.activate(mixed @ self.weight + self.bias).mean(1)


class Branches(nn.Module):
    """α·global + (1 − α)·local. One branch stands alone; with neither, an MLP reads the mean embedding."""

    def __init__(self, settings: CatGCNSettings, n_classes: int) -> None:
        super().__init__()
        self.balance = settings.balance_ratio
        has_global, has_local = settings.graph_refining != "none", settings.bi_interaction != "none"
        self.refine = _refinement(settings) if has_global else None
        self.global_mlp = MLP(settings, "grn_units", n_classes) if has_global else None
        self.local_mlp = MLP(settings, "nfm_units", n_classes) if has_local else None
        self.mean_mlp = None if has_global or has_local else MLP(settings, "gnn_units", n_classes)

    def forward(self, table: Tensor, fields: Tensor) -> Tensor:
        logits = []
        if self.global_mlp is not None and self.refine is not None:
            logits.append(self.global_mlp(self.refine(table, fields)))
        if self.local_mlp is not None:
            logits.append(self.local_mlp.of_interactions(table, fields))
        if self.mean_mlp is not None:
            logits.append(self.mean_mlp(mean_embedding(table, fields)))
        return logits[0] if len(logits) == 1 else torch.lerp(logits[1], logits[0], self.balance)


def _refinement(settings: CatGCNSettings) -> nn.Module:
    if settings.graph_refining == "gat":
        from gnnfair.models.catgcn.field_graphs import FieldAttention  # PyG takes seconds to import

        return FieldAttention(settings)
    return FieldConvolution(settings) if settings.graph_refining == "agc" else CosineMixing(settings)
