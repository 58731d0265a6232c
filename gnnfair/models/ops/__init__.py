"""The hot operations. Each has a plain form in torch, and a fused one that CPU float32 tensors take."""

from gnnfair.models.ops.activations import dropout, gelu
from gnnfair.models.ops.attention import attend
from gnnfair.models.ops.dispatch import pad_rows, use_kernels
from gnnfair.models.ops.fields import bi_interaction, refine_fields
from gnnfair.models.ops.gather import gather_linear
from gnnfair.models.ops.sparse import SparseRows, sum_rows

__all__ = [
    "SparseRows",
    "attend",
    "bi_interaction",
    "dropout",
    "gather_linear",
    "gelu",
    "pad_rows",
    "refine_fields",
    "sum_rows",
    "use_kernels",
]
