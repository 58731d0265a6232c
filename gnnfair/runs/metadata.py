"""run.json: what a run was made from, and how."""

import json
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from gnnfair.errors import InputError, require

FORMAT = 2
"""Format 1 has no ids in users.csv, and its split is not stratified."""
REPAIR = "repair"
"""The key that config.json, run.json and metrics.json have if the run is post-processed."""
_WEAK_MITIGATION = 0.5


@dataclass(frozen=True, kw_only=True)
class DataInfo:
    """The data of a run. A post-processed table has only its name and its number of rows."""

    name: str
    users: int
    sha256: str | None = None
    structure: dict[str, Any] = field(default_factory=dict)
    features: list[str] = field(default_factory=list)
    sensitive_features: list[str] = field(default_factory=list)
    legend: dict[str, dict[str, str]] = field(default_factory=dict)
    """By column, what its codes mean."""
    determined_by_a_feature: dict[str, str] = field(default_factory=dict)
    test_users: str | None = None
    """Equal for runs that test on the same users with the same labels."""
    in_memory: bool = False


@dataclass(frozen=True, kw_only=True)
class Metadata:
    format: int = FORMAT
    classes: list[Any]
    positive: int | None
    """The positive class's place among the classes, if there are two."""
    data: DataInfo
    versions: dict[str, str]
    best_epoch: int | None = None
    best_epochs: list[int] | None = None
    """Of each fold."""
    choice: str | None = None
    """How a model without epochs was chosen, as a sentence."""
    regression: dict[str, float] | None = None
    """Its `inverse_strength` and, if it was mixed with a network, its `share` and the `network_share`."""
    device: str | None = None
    fused: bool | None = None
    fallbacks: dict[str, str] = field(default_factory=dict)
    """What took its plain form on a GPU though `fused` was asked for, with the reason."""
    mitigation_strength: float | None = None
    split: str | None = None
    """stratified, random, or given, which is the same for every seed. Format 1 has None, for random."""
    folds: int | None = None
    leaks_dropped: list[str] = field(default_factory=list)
    leaks_kept: list[str] = field(default_factory=list)
    """Features that give the label away, and that the user asked for all the same."""
    ignored: list[str] = field(default_factory=list)
    """What the data has and the model did not read, such as the edges' weights."""
    methods_at_prediction: list[str] = field(default_factory=list)
    repaired_from: str | None = None
    """The run or table that was post-processed."""

    @property
    def fading_note(self) -> str | None:
        """What to say of a mitigated run that has learnt little."""
        if self.mitigation_strength is None or self.mitigation_strength >= _WEAK_MITIGATION:
            return None
        return (
            "The model is near guessing on the validation users, so its gaps say little about the "
            "mitigation. If it is as weak in training, the mitigation faded; --no-fade keeps it whole, at "
            "the risk of one answer for everyone."
        )

    def to_dict(self) -> dict[str, Any]:
        content = {name: one for name, one in asdict(self).items() if one is not None or name == "positive"}
        if source := content.pop("repaired_from", None):
            content[REPAIR] = {"source": source}
        return content

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> Self:
        parts: dict[str, Any] = {"data": DataInfo(**_own(DataInfo, content["data"]))}
        return cls(**_own(cls, content) | parts, repaired_from=content.get(REPAIR, {}).get("source"))


def read_metadata(folder: Path) -> tuple[dict[str, Any], Metadata]:
    """Return a stored run's config and metadata."""
    require((folder / "run.json").is_file(), f"{folder} is not a finished run: it has no run.json.")
    try:
        config, content = (json.loads((folder / f"{name}.json").read_bytes()) for name in ("config", "run"))
        version, _ = content["format"], config["model"]
        metadata = Metadata.from_dict(content) if version in range(1, FORMAT + 1) else None
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"config.json or run.json in {folder} is damaged: {error}.") from error
    if metadata is None:
        raise InputError(f"{folder} has format {version}, and this gnnfair reads {FORMAT}. Upgrade gnnfair.")
    return config, metadata


def _own(kind: type, content: dict[str, Any]) -> dict[str, Any]:
    return {one.name: content[one.name] for one in fields(kind) if one.name in content}
