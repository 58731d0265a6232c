"""The hot operations. Each has a plain form in torch, and fused ones that float32 tensors take."""

from gnnfair.models.ops.activations import dropout, gelu
from gnnfair.models.ops.attention import attend
from gnnfair.models.ops.dense import project_rows
from gnnfair.models.ops.dispatch import are_kernels_enabled, note_fallback, pad_rows, use_kernels
from gnnfair.models.ops.fields import bi_interaction, refine_fields
from gnnfair.models.ops.frontier import extend, with_first_rows
from gnnfair.models.ops.neighbours import attend_to_neighbours
from gnnfair.models.ops.readout import read_out
from gnnfair.models.ops.residual import gated_norm
from gnnfair.models.ops.sparse import SparseRows, sum_rows

__all__ = [
    "SparseRows",
    "are_kernels_enabled",
    "attend",
    "attend_to_neighbours",
    "bi_interaction",
    "dropout",
    "extend",
    "gated_norm",
    "gelu",
    "note_fallback",
    "pad_rows",
    "project_rows",
    "read_out",
    "refine_fields",
    "sum_rows",
    "use_kernels",
    "with_first_rows",
]
