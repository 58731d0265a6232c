"""rule.json. It holds names and numbers only, and all of them are checked when it is read."""

import json
from dataclasses import asdict
from typing import Any

import numpy as np

from gnnfair.errors import InputError, require
from gnnfair.fairness.columns import name_of
from gnnfair.fairness.estimates import Floats
from gnnfair.fairness.gaps import json_name
from gnnfair.fairness.inputs import require_whole
from gnnfair.fairness.postprocessing.draws import MAX_SEED
from gnnfair.fairness.postprocessing.goal import Settings
from gnnfair.fairness.postprocessing.rule import FORMAT, Fit, Offsets, Rule, Steps
from gnnfair.fairness.postprocessing.scale import Scale

KIND = "gnnfair rule"
_FIELDS = {Steps: ("cuts", "probabilities"), Offsets: ("offsets", "shares")}


def to_json(rule: Rule) -> str:
    fields, decider = _FIELDS[type(rule.decider)], rule.decider
    content = {
        "kind": KIND,
        "format": rule.format,
        "settings": asdict(rule.settings),
        "classes": [json_name(name) for name in rule.classes],
        "columns": {
            "sensitive": rule.attributes,
            "score": rule.score_columns,
            "id": rule.id_column,
            "label": rule.label_column,
        },
        "seed": rule.seed,
        "takes_probabilities": rule.takes_probabilities,
        "collapsed": rule.collapsed,
        "scale": rule.scale and asdict(rule.scale),
        "fit": rule.fit and asdict(rule.fit),
        "groups": [
            {"group": list(map(json_name, group if len(rule.attributes) > 1 else [group]))}
            | {name: part.tolist() for name, part in zip(fields, parts, strict=True)}
            for group, parts in zip(rule.groups, decider.by_group, strict=True)
        ],
    }
    return json.dumps(content, indent=2, allow_nan=False) + "\n"


def from_json(text: str | bytes, name: object = "The rule") -> Rule:
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is damaged, or is no rule: {error}.") from error
    require(
        isinstance(content, dict) and content.get("kind") == KIND,
        f"{name} is no rule. Give the rule.json that `gnnfair postprocess` wrote.",
    )
    version = content.get("format")
    require(
        not isinstance(version, int) or version <= FORMAT,
        f"{name} has format {version}, and this gnnfair reads {FORMAT}. Upgrade gnnfair.",
    )
    try:
        return _rule(content)
    except KeyError as error:
        raise InputError(f"{name} is damaged: it lacks {error}.") from error
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"{name} is damaged: {str(error).rstrip('.')}.") from error


def _rule(content: dict[str, Any]) -> Rule:
    classes, columns, entries = _names(content["classes"], "classes"), content["columns"], content["groups"]
    attributes = _names(columns["sensitive"], "sensitive columns", str)
    scores = _names(columns["score"], "score columns", str)
    for optional in ("id", "label"):
        _names([columns[optional]], f"{optional} column", str | None)
    takes_probabilities, collapsed = _names(
        [content["takes_probabilities"], content["collapsed"]], "flags", bool
    )
    groups = [tuple(_names(entry["group"], "groups")) for entry in entries]
    require(content["format"] in range(1, FORMAT + 1), "its format is unknown")
    require(len(sorted(set(classes))) == len(classes) > 1, "it needs two different classes or more")
    require(len(set(attributes)) == len(attributes) > 0, "it needs different sensitive columns")
    require(len(set(map(name_of, groups))) == len(groups) > 1, "it needs two different groups or more")
    require({len(group) for group in groups} == {len(attributes)}, "its groups do not fit its columns")
    require_whole("Its seed", content["seed"], 0, MAX_SEED)
    return Rule(
        Settings(**content["settings"]),
        classes,
        attributes,
        groups if len(attributes) > 1 else [group[0] for group in groups],
        _steps(entries) if len(classes) == 2 else _offsets(entries, len(classes), takes_probabilities),
        takes_probabilities,
        collapsed,
        content["seed"],
        tuple(scores),
        columns["id"],
        columns["label"],
        _scale(content.get("scale")),
        _fit(content.get("fit")),
        content["format"],
    )


def _scale(entry: Any) -> Scale | None:
    if entry is None:
        return None
    low, high = map(float, _numbers([entry["low"], entry["high"]]))
    require(low <= high, "its range of scores must rise")
    return Scale(low, high, float(_chances([entry["share_from_0_to_1"]])[0]))


def _fit(entry: Any) -> Fit | None:
    if entry is None:
        return None
    require_whole("Its count of dropped rows", entry["dropped_rows"], 0)
    accuracy, gap = map(float, _numbers([entry["accuracy"], entry["gap"]]))
    return Fit(accuracy, gap, entry["dropped_rows"])


def _steps(entries: list[Any]) -> Steps:
    steps = [(_numbers(entry["cuts"]), _chances(entry["probabilities"])) for entry in entries]
    for cuts, chances in steps:
        require(cuts.shape == (len(chances) - 1,), "a group needs one more probability than it has cuts")
        require((np.diff(cuts) > 0).all(), "a group's cuts must rise")
    return Steps(steps)


def _offsets(entries: list[Any], n_classes: int, on_logs: bool) -> Offsets:
    mixes = [(_numbers(entry["offsets"]), _chances(entry["shares"])) for entry in entries]
    for offsets, shares in mixes:
        require(offsets.shape == (len(shares), n_classes), "each share needs an offset for each class")
        require(abs(shares.sum() - 1) < 1e-9, "a group's shares must add up to 1")
    return Offsets(mixes, on_logs)


def _names(values: Any, what: str, kinds: Any = str | int | float) -> list[Any]:
    is_right = isinstance(values, list) and all(isinstance(value, kinds) for value in values)
    require(is_right, f"its {what} cannot be read")
    return values


def _numbers(values: Any) -> Floats:
    numbers = np.array(values)
    require(numbers.dtype.kind in "if" and np.isfinite(numbers).all(), "it holds a value that is no number")
    return numbers.astype(float)


def _chances(values: Any) -> Floats:
    numbers = _numbers(values)
    require(numbers.ndim == 1 and ((numbers >= 0) & (numbers <= 1)).all(), "a chance must be from 0 to 1")
    return numbers
