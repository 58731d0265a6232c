"""Tensors in files: the weights of a finished run, and the state of an unfinished one."""

import json
import logging
import time
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from gnnfair.checked import flag
from gnnfair.errors import InputError, listing, require
from gnnfair.models.epoch import Epoch
from gnnfair.models.regression import RowMap
from gnnfair.runs.metadata import FORMAT
from gnnfair.runs.store import replace_file, to_json
from gnnfair.training.learner import Checkpoint, DivergedError
from gnnfair.training.loop import Trainer

log = logging.getLogger(__name__)

# Saving after every short epoch would take longer than training.
SECONDS_BETWEEN_SAVES = 1.0
_MAX_SHARE_OF_TIME = 0.02


def checkpointed(trainer: Trainer, checkpoint: Checkpoint | None, path: dict[str, Any]) -> Iterator[Epoch]:
    """Yield the epochs that remain after any checkpoint, and save one whenever that is due."""
    if checkpoint is None:
        yield from trainer.epochs()
        return
    file, due = checkpoint.path, 0.0
    identity = json.loads(to_json(checkpoint.identity | path | {"format": FORMAT}))
    if file.exists():
        _resume(trainer, file, identity)

    def write(draft: Path) -> None:
        write_tensors(draft, trainer.state(), identity=identity, history=list(map(asdict, trainer.history)))

    try:
        for epoch in trainer.epochs():
            if (started := time.monotonic()) >= due:
                replace_file(file, write)
                due = started + max(SECONDS_BETWEEN_SAVES, (time.monotonic() - started) / _MAX_SHARE_OF_TIME)
            yield epoch
    except DivergedError:
        file.unlink(missing_ok=True)  # it would only diverge again
        raise


def _resume(trainer: Trainer, file: Path, identity: dict[str, Any]) -> None:
    advice = f"Choose another --out, or delete {file.parent}."
    state, stored = read_tensors(file, advice)
    changed = [name for name, value in identity.items() if stored["identity"].get(name) != value]
    named = ["version of your model or method" if name == "code" else flag(name) for name in changed]
    require(not changed, f"An interrupted run with another {listing(named, 5)} is waiting. {advice}")
    trainer.resume(state, [Epoch(**epoch) for epoch in stored["history"]])
    log.info("Resuming after epoch %d.", len(trainer.history))


def write_tensors(file: Path, tensors: dict[str, Tensor], **notes: Any) -> None:
    file.write_bytes(
        save(unshared(tensors), {name: json.dumps(note) for name, note in notes.items()} or None)
    )


def read_tensors(file: Path, advice: str = "") -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Return the tensors and the notes of `write_tensors`."""
    require(file.is_file(), f"{file} is missing.")
    try:
        with safe_open(file, "pt") as opened:
            notes = {name: json.loads(text) for name, text in (opened.metadata() or {}).items()}
            return {name: opened.get_tensor(name).clone() for name in opened.keys()}, notes  # noqa: SIM118
    except (SafetensorError, ValueError) as error:
        raise InputError(f"{file} is damaged: {error}. {advice}".strip()) from error


def unshared(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """safetensors refuses views and tied weights, which a plug-in may have."""
    return {name: tensor.cpu().contiguous().clone() for name, tensor in tensors.items()}


def load_weights(model: nn.Module, weights: dict[str, Tensor], *, allow_new_codes: bool = False) -> None:
    """A code that the run never saw is an error or, with `allow_new_codes`, gets an embedding of zeros."""
    stored = dict(weights)
    for name, module in model.named_modules():
        if isinstance(module, RowMap) and {f"{name}.keys", f"{name}.weight"} <= stored.keys():
            aligned = module.aligned(stored[f"{name}.keys"], stored[f"{name}.weight"])
            stored |= {f"{name}.{part}": tensor for part, tensor in aligned.items()}
        if isinstance(module, nn.Embedding) and (table := stored.get(f"{name}.weight")) is not None:
            if allow_new_codes:
                extra = max(module.num_embeddings - len(table), 0)
                table = stored[f"{name}.weight"] = nn.functional.pad(table, (0, 0, 0, extra))
            require(
                module.num_embeddings <= len(table),
                f"The data has category codes up to {module.num_embeddings - 1}, "
                f"but the run knows only those up to {len(table) - 1}.",
            )
            if table.shape[1] == module.embedding_dim:  # other data need not use the highest codes
                module.weight.data, module.num_embeddings = table, len(table)
    expected = {(name, tensor.shape) for name, tensor in model.state_dict().items()}
    differing = sorted(
        {name for name, _ in expected ^ {(name, tensor.shape) for name, tensor in stored.items()}}
    )
    require(
        not differing,
        f"The run does not fit this data or model: its weights differ at {listing(differing, 3)}.",
    )
    model.load_state_dict(stored)
