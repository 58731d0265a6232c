"""Remembering a search's scores across a kill.

A search depends only on its seed and its scores. So it resumes by starting again, and finding them known.
"""

import json
import time
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from gnnfair.errors import InputError, listing, require
from gnnfair.runs.directory import replace_file
from gnnfair.runs.record import to_json

FORMAT = 1
_SECONDS_BETWEEN_SAVES = 1.0


class Memory:
    """The scores of the genomes tried so far. With a `file`, it is saved about once a second."""

    def __init__(self, file: Path | None = None, identity: dict[str, Any] | None = None) -> None:
        self.scores: dict[tuple[int, ...], NDArray] = {}
        self._file, self._identity = file, to_json({"format": FORMAT} | (identity or {}))
        self._next_save = time.monotonic() + _SECONDS_BETWEEN_SAVES
        if file and file.exists():
            self._load(file)

    def save_if_due(self) -> None:
        if (start := time.monotonic()) >= self._next_save:
            self.save()
            self._next_save = start + max(_SECONDS_BETWEEN_SAVES, 50 * (time.monotonic() - start))

    def save(self) -> None:
        if self._file and self.scores:
            arrays = {"genomes": np.array(list(self.scores)), "scores": np.array(list(self.scores.values()))}
            replace_file(self._file, lambda draft: save_file(arrays, draft, {"identity": self._identity}))

    def _load(self, file: Path) -> None:
        afresh = f"delete {file.parent} to start afresh"
        try:
            with safe_open(file, "np") as stored:
                theirs, ours = json.loads(stored.metadata()["identity"]), json.loads(self._identity)
                # As text, since the order of the space is that of the genes.
                differing = [name for name in ours if to_json(ours[name]) != to_json(theirs.get(name))]
                require(
                    not differing,
                    f"An interrupted search with another {listing(differing)} is in the way. "
                    f"Repeat its command, choose another --out, or {afresh}.",
                )
                genomes, scores = stored.get_tensor("genomes"), stored.get_tensor("scores")
        except (SafetensorError, KeyError, TypeError, json.JSONDecodeError) as error:
            raise InputError(f"{file} is damaged ({error}): {afresh}.") from error
        self.scores = dict(zip(map(tuple, genomes.tolist()), scores, strict=True))
