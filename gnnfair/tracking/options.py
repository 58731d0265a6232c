"""Where runs are mirrored. None of this decides a result, so none of it is stored."""

import os
import shlex
from dataclasses import dataclass, field
from typing import Literal

from gnnfair.checked import Checked, flag
from gnnfair.errors import require
from gnnfair.tracking.secrets import without_credentials


@dataclass(frozen=True, kw_only=True)
class Tracking(Checked):
    neptune_project: str | None = None
    """Mirror runs to this Neptune project, as WORKSPACE/PROJECT."""
    neptune_token: str | None = field(default=None, repr=False)
    """It names the server too. Prefer NEPTUNE_API_TOKEN, which other users cannot list."""
    neptune_mode: Literal["online", "offline"] | None = None
    """offline writes Neptune's files under .neptune, and needs no project, token or server."""
    mlflow_uri: str | None = field(default=None, repr=False)
    """Mirror runs to MLflow: a SQLite file, or the address of a server."""
    mlflow_experiment: str = "gnnfair"
    """It is made if it is missing."""
    log_tags: tuple[str, ...] = ()
    """Tags for the mirrored runs, apart or joined by commas."""
    tracking_timeout: float = 10.0
    """The seconds that a server may stay silent."""

    def __post_init__(self) -> None:
        # An error about these two would quote them.
        for name in ("neptune_token", "mlflow_uri"):
            require(
                isinstance(getattr(self, name), str | os.PathLike | None), f"{flag(name)} must be one text."
            )
        super().__post_init__()
        self.require_range("tracking_timeout", 0, 86_400, open_low=True)

    @property
    def trackers(self) -> list[str]:
        """The extras that are asked for. The environment alone never asks for one."""
        neptune = self.neptune_project or self.neptune_token or self.neptune_mode
        return [name for name, asked in (("neptune", neptune), ("mlflow", self.mlflow_uri)) if asked]

    @property
    def tags(self) -> list[str]:
        return [tag.strip() for tags in self.log_tags for tag in tags.split(",") if tag.strip()]

    def flags(self, tracker: str) -> str:
        """Return the flags that choose this tracker again, less the secrets."""
        names = [name for name in vars(self) if name.startswith(tracker) and name != "neptune_token"]
        values = {
            name: getattr(self, name) for name in names if getattr(self, name) != getattr(Tracking, name)
        }
        values["log_tags"] = ",".join(self.tags)
        return " ".join(
            f"{flag(name)} {shlex.quote(without_credentials(value))}"
            for name, value in values.items()
            if value
        )
