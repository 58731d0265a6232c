"""The processor that a benchmark runs on, and holding every library to one of its instruction sets."""

import os
import platform
import re
from pathlib import Path

AVX2_ALONE = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "LIBXSMM_TARGET": "hsw",  # DGL's sparse products
}


def _described(field):
    info = Path("/proc/cpuinfo")
    found = re.search(rf"^{field}\s*: (.*)", info.read_text() if info.exists() else "", re.MULTILINE)
    return found[1] if found else ""


def name():
    family = (
        f" (family {_described('cpu family')}, model {_described('model')})" if _described("model") else ""
    )
    return f"{_described('model name') or platform.processor()}{family}, {os.cpu_count()} cores"


def instruction_sets():
    """Yield the name of each set that the processor has, with the environment that keeps to it."""
    flags = _described("flags").split()
    if "avx512f" in flags:
        yield "AVX-512", {}
        yield "AVX2", AVX2_ALONE
    else:
        yield "AVX2" if "avx2" in flags else platform.machine(), {}
