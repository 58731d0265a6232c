"""How many rows each step of a recipe drops, and why."""

from dataclasses import dataclass, field

from gnnfair.data_process.prepared import Step


@dataclass
class Ledger:
    steps: list[Step] = field(default_factory=list)

    def read(self, table: str, rows: int) -> None:
        self.steps.append(Step(table, "read", 0, int(rows)))

    def drop(self, table: str, reason: str, rows: int) -> None:
        self.keep(table, reason, self.left(table) - rows)

    def keep(self, table: str, reason: str, rows: int) -> None:
        """Record that a step leaves `rows`, having dropped the others for `reason`."""
        self.steps.append(Step(table, reason, self.left(table) - int(rows), int(rows)))

    def left(self, table: str) -> int:
        return next(step.left for step in reversed(self.steps) if step.table == table)

    def rows_read(self, table: str) -> int:
        return next(step.left for step in self.steps if step.table == table)
