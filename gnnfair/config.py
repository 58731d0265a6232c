"""All the options of one run, under one flat set of names."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gnnfair.checked import flag, option_name
from gnnfair.data_process.options import Source
from gnnfair.errors import listing, require
from gnnfair.models.registry import canonical_name, settings_class
from gnnfair.models.settings import Settings
from gnnfair.models.trees.options import TreeOptions
from gnnfair.training.mitigation.options import Mitigation
from gnnfair.training.options import Hardware, TaskOptions

if TYPE_CHECKING:
    from gnnfair.models.protocol import Model

DEFAULT_MODEL = "catgcn"
RUNS = Path("runs")  # where results go without --out


def names_of(kind: type) -> list[str]:
    return [field.name for field in fields(kind)]


def take(kind: type, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of the options that the dataclass `kind` has."""
    return {name: options[name] for name in names_of(kind) if name in options}


def require_known(job: str, options: Mapping[str, Any], known: Collection[str]) -> None:
    unknown = options.keys() - known
    require(not unknown, f"{job} takes no option {listing(unknown)}.")


def option_kinds(model: "str | type[Model]") -> tuple[type, ...]:
    return Source, TaskOptions, Mitigation, Hardware, settings_class(model)


@dataclass(frozen=True)
class Config:
    model: "str | type[Model]"
    source: Source
    task: TaskOptions
    mitigation: Mitigation
    hardware: Hardware
    settings: Settings | TreeOptions
    given: Mapping[str, Any]
    """The model's settings that the user chose, as against its defaults."""

    def __post_init__(self) -> None:
        if isinstance(self.settings, TreeOptions):
            require(
                not self.mitigation.mitigation,
                f"--mitigation {listing(self.mitigation.mitigation)} is for neural models, not {self.model}. "
                "Use --fair-param of fdt, flgbm or fgp, or post-process the run.",
            )
            require(
                not self.settings.is_fair or self.task.threshold == TaskOptions.threshold,
                "--fair-param closes the gap at a score of 0.5, so it takes no other --threshold.",
            )

    @classmethod
    def of(cls, model: "str | type[Model]", options: Mapping[str, Any]) -> "Config":
        options = {option_name(name): value for name, value in options.items()}
        kinds = option_kinds(model)
        known = [name for kind in kinds for name in names_of(kind)]
        require(len(set(known)) == len(known), f"{model} has a setting with the name of a general option.")
        unknown = [flag(name) for name in options if name not in known]
        require(not unknown, f"The model {canonical_name(model)} has no option {listing(unknown)}.")
        source, task, mitigation, hardware, settings = (kind(**take(kind, options)) for kind in kinds)
        return cls(model, source.absolute(), task, mitigation, hardware, settings, take(kinds[-1], options))

    def to_dict(self) -> dict[str, Any]:
        """Return what decides the result, as `--config` takes it. The hardware is no part of that."""
        options = asdict(self.source) | asdict(self.task) | asdict(self.mitigation) | asdict(self.settings)
        del options["download"]  # a stored config never reaches the network by itself
        return {"model": canonical_name(self.model)} | options
