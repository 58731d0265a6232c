"""Where jobs run. None of it is part of a result's identity."""

from dataclasses import dataclass

from gnnfair.checked import Checked


@dataclass(frozen=True, kw_only=True)
class Placement(Checked):
    jobs: int | None = None
    """How many workers run at once; by default one for each GPU or, without any, for each core."""
    threads: int = 1
    """Threads for each worker. Another number changes how sums round, so it is not set from the cores."""
    cluster: str | None = None
    """Run on the Ray cluster at HOST:PORT, or at auto on one of its nodes."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_range("jobs", 1, 10_000)
        self.require_range("threads", 1, 1024)

    def environment(self) -> dict[str, str]:
        """Libraries that each take every core run many times slower side by side."""
        libraries = ("OMP_NUM", "MKL_NUM", "OPENBLAS_NUM", "NUMBA_NUM", "POLARS_MAX")
        return {f"{name}_THREADS": str(self.threads) for name in libraries}
