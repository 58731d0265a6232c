"""Where runs are mirrored. None of this decides a result, so none of it is stored."""

import base64
import json
import os
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from gnnfair.checked import Checked, flag
from gnnfair.errors import InputError, require
from gnnfair.extras import require_extra
from gnnfair.tracking.secrets import passwords_in, redacted, without_credentials

_SERVER = re.compile(r"https?://([^/?#]*@)?[^/?#@\s]+(/[^?#@\s]*)?")
_SQLITE = re.compile(r"sqlite:///([^?]+)|((?!.*://)[^?]+\.(?:db|sqlite3?))")


@dataclass(frozen=True, kw_only=True)
class Tracking(Checked):
    neptune_project: str | None = None
    """Mirror runs to this Neptune project, as WORKSPACE/PROJECT."""
    neptune_token: str | None = field(default=None, repr=False)
    """It names the server too. Prefer NEPTUNE_API_TOKEN, which other users cannot list."""
    neptune_mode: Literal["online", "offline"] | None = None
    """offline writes Neptune's files under .neptune, and needs no project, token or server."""
    mlflow_uri: str | None = field(default=None, repr=False)
    """Mirror runs to MLflow: a SQLite file such as mlflow.db, or the address of a server."""
    mlflow_experiment: str = "gnnfair"
    """It is made if it is missing."""
    log_tags: tuple[str, ...] = ()
    """Tags for the mirrored runs, apart or joined by commas."""
    tracking_timeout: float = 10.0
    """The seconds that a server may take over one step."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_range("tracking_timeout", 0, 86_400, open_low=True)
        require(self.mlflow_experiment.strip(), "--mlflow-experiment cannot be blank.")
        require(
            not self.mlflow_uri or self.mlflow_file or _SERVER.fullmatch(self.mlflow_uri),
            "--mlflow-uri takes FILE.db, sqlite:///FILE or http(s)://HOST. "
            "In a password, write / ? and # as %2F, %3F and %23.",
        )

    @property
    def trackers(self) -> list[str]:
        """The extras that are asked for. The environment alone never asks for one."""
        neptune = self.neptune_project or self.neptune_token or self.neptune_mode
        return [name for name, asked in (("neptune", neptune), ("mlflow", self.mlflow_uri)) if asked]

    @property
    def tags(self) -> list[str]:
        return [tag.strip() for tags in self.log_tags for tag in tags.split(",") if tag.strip()]

    @property
    def is_neptune_offline(self) -> bool:
        return (self.neptune_mode or os.environ.get("NEPTUNE_MODE")) == "offline"

    @property
    def mlflow_file(self) -> Path | None:
        found = _SQLITE.fullmatch(self.mlflow_uri or "")
        return found and Path(found[1] or found[2]).expanduser().absolute()

    def token(self) -> str:
        return (self.neptune_token or os.environ.get("NEPTUNE_API_TOKEN", "")).strip()

    def secrets(self) -> list[str]:
        others = (os.environ.get(f"MLFLOW_TRACKING_{name}", "") for name in ("PASSWORD", "TOKEN"))
        return [self.token(), *passwords_in(self.mlflow_uri or ""), *others]

    def require_usable(self, tracker: str) -> None:
        """Refuse what is bound to fail, without importing the client."""
        require_extra(tracker, extra=tracker, needed_by="Tracking")
        if tracker != "neptune" or self.is_neptune_offline:
            return
        advice = "Without a server, use --neptune-mode offline."
        require(self.token(), f"Neptune needs NEPTUNE_API_TOKEN or --neptune-token. {advice}")
        try:
            # This also refuses ANONYMOUS, which the client takes to mean the closed public service.
            json.loads(base64.b64decode(self.token()))["api_address"]
        except (ValueError, KeyError, TypeError):
            raise InputError(f"The Neptune token is not one: it names no server. {advice}") from None
        require(
            self.neptune_project or os.environ.get("NEPTUNE_PROJECT"),
            "Neptune needs --neptune-project or NEPTUNE_PROJECT.",
        )

    def flags(self, tracker: str) -> str:
        """Return the flags that choose this tracker again, less the secrets."""
        values = {
            name: without_credentials(value)
            for name, value in vars(self).items()
            if name.startswith(tracker) and name != "neptune_token" and value != getattr(Tracking, name)
        }
        values = (values or {"neptune_mode": "online"}) | {"log_tags": ",".join(self.tags)}
        return redacted(
            " ".join(f"{flag(name)} {shlex.quote(value)}" for name, value in values.items() if value)
        )
