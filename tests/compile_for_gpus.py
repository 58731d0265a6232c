"""Compile every Triton kernel for two generations of card, with the arguments that the operations give it."""

import torch
import triton
from scipy import sparse
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from gnnfair.models.ops import SparseRows
from gnnfair.models.ops.gpu import WIDEST, attention, fields
from gnnfair.models.ops.gpu import sparse as products

TYPES = {torch.float32: "*fp32", torch.int32: "*i32", torch.int64: "*i64", int: "i32", float: "fp32"}


def compile_instead(kernel, *arguments, grid, warmup, **constants):
    signature, given = {}, dict(zip(kernel.arg_names, arguments, strict=False)) | constants
    for parameter in kernel.params:
        value = given[parameter.name]
        # A launch makes a constant of None, and of the whole number 1.
        if parameter.is_constexpr or value is None or (isinstance(value, int) and value == 1):
            signature[parameter.name], constants[parameter.name] = "constexpr", value
        else:
            signature[parameter.name] = TYPES[getattr(value, "dtype", type(value))]
    for arch in (80, 90):
        assert triton.compile(ASTSource(kernel, signature, constants), GPUTarget("cuda", arch, 32)).asm[
            "cubin"
        ]
        print(f"{kernel.__name__}:sm_{arch}")


def floats(*shape):
    return torch.ones(shape, requires_grad=True)


if __name__ == "__main__":
    triton.JITFunction.run = compile_instead
    for count, width, value_width in ((4, 64, None), (1, 1, WIDEST)):
        codes, values = (
            torch.zeros(count, count, dtype=torch.int32),
            value_width and floats(count, value_width),
        )
        fields.refine_fields(floats(count, width), codes, probe=1, dropout=0.1).sum().backward()
        fields.bi_interaction(floats(count, width), codes).sum().backward()
        edges = torch.arange(count + 1), codes[0]
        attention.attend(floats(count, count, width), floats(count, width), *edges, values).sum().backward()
        matrix = SparseRows(sparse.eye_array(count, format="csr", dtype=bool if count > 1 else int))
        products.sum_rows(matrix, floats(count, count), None if count > 1 else torch.arange(count))
