"""Making one run of a study, here or on a worker that shares no disk."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from gnnfair.analysis.postprocessing import postprocess
from gnnfair.config import Config
from gnnfair.errors import collecting_warnings
from gnnfair.graph.cache import caching_in
from gnnfair.runs.directory import claim
from gnnfair.sweeps.study_data import Data
from gnnfair.training.training import train_on


@dataclass(frozen=True, eq=False)
class Training:
    model: Any
    options: dict[str, Any]
    in_memory: bool
    out: Path | None = None
    """None where the worker shares no disk with the caller, and sends the files back."""


def train(data: Data, job: Training) -> dict[str, bytes] | None:
    def train_into(out: Path) -> None:
        with caching_in(data.derived):
            train_on(data.graph, Config.of(job.model, job.options), in_memory=job.in_memory, out=out)

    if job.out is not None:
        if not job.out.exists():  # a worker may have died just after it finished
            train_into(job.out)
        return None
    with TemporaryDirectory() as scratch:
        train_into(Path(scratch) / "run")
        return {file.name: file.read_bytes() for file in Path(scratch, "run").iterdir()}


def receive(out: Path, files: dict[str, bytes]) -> None:
    def write(stage: Path) -> None:
        for name, content in files.items():
            (stage / Path(name).name).write_bytes(content)

    with claim(out, numbered=False) as workspace:
        workspace.publish(write)


def repair(run: Path, options: dict[str, Any]) -> None:
    """Its notes would come once a seed, without a name. The study's findings give them instead."""
    with collecting_warnings():
        postprocess(run, **options)
