"""The state of an unfinished run."""

import json
import logging
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from gnnfair.checked import flag
from gnnfair.errors import InputError, listing, require
from gnnfair.runs.metadata import FORMAT
from gnnfair.runs.store import replace_file, to_json
from gnnfair.runs.weights import unshared
from gnnfair.training.epoch import Epoch
from gnnfair.training.loop import Trainer

log = logging.getLogger(__name__)

# Saving after every short epoch would take longer than training.
SECONDS_BETWEEN_SAVES = 1.0
_MAX_SHARE_OF_TIME = 0.02


class Checkpoints:
    def __init__(self, path: Path, identity: dict[str, Any]) -> None:
        """`identity` is everything that must be the same for a run to go on from here."""
        self.path, self.identity = path, json.loads(to_json(identity | {"format": FORMAT}))
        self.next_save = 0.0

    def resume(self, trainer: Trainer) -> None:
        if not self.path.exists():
            return
        advice = f"Choose another --out, or delete {self.path.parent}."
        try:
            with safe_open(self.path, "pt") as file:
                stored = {name: json.loads(text) for name, text in file.metadata().items()}
                state = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        except SafetensorError as error:
            raise InputError(f"{self.path} is damaged. {advice}") from error
        changed = [name for name, value in self.identity.items() if stored["identity"].get(name) != value]
        require(
            not changed,
            f"An interrupted run with another {listing(map(flag, changed), 5)} is waiting. {advice}",
        )
        trainer.resume(state, [Epoch(**epoch) for epoch in stored["history"]])
        log.info("Resuming after epoch %d.", len(trainer.history))

    def save_if_due(self, trainer: Trainer) -> None:
        started = time.monotonic()
        if started < self.next_save:
            return
        metadata = {
            "identity": to_json(self.identity),
            "history": json.dumps([asdict(e) for e in trainer.history]),
        }
        replace_file(self.path, lambda draft: draft.write_bytes(save(unshared(trainer.state()), metadata)))
        self.next_save = started + max(
            SECONDS_BETWEEN_SAVES, (time.monotonic() - started) / _MAX_SHARE_OF_TIME
        )
