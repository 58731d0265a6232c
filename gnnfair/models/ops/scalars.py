"""Scalar functions that the compiler can vectorise, which libm's are not."""

from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import intrinsic

from gnnfair.models.ops.simd import call_llvm

f32 = np.float32
_exact = njit(forceinline=True, error_model="numpy", fastmath={"contract"})


@intrinsic
def larger(typing: Any, a: Any, b: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return call_llvm(builder, "llvm.maxnum.f32", args[0].type, args, fastmath=["nnan", "nsz"])

    return types.float32(types.float32, types.float32), build


@_exact
def exp(x: np.float32) -> np.float32:
    """Return e^x for x ≤ 0, to float32's precision. It stays at e^-60, which keeps slow subnormals away."""
    x = f32(-60) if x < f32(-60) else x
    doublings = np.rint(x * f32(1.4426950408889634))
    r = x - doublings * f32(0.6931471805599453)
    series = f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720))
    series = f32(1) + r * (f32(1) + r * (f32(1 / 2) + r * (f32(1 / 6) + r * series)))
    return series * np.int32((np.int32(doublings) + 127) << 23).view(np.float32)
