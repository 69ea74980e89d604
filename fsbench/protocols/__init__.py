"""Protocols: how models are trained, chosen and tested."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fsbench.arguments import flatten, read_toml
from fsbench.errors import UsageError, explain, unknown
from fsbench.protocols.schema import Settings, setting_names

BUILT_IN = {path.stem: path for path in Path(__file__).parent.glob("*.toml")}


@dataclass(frozen=True)
class Protocol:
    name: str
    settings: Settings
    changes: dict[str, Any]
    """The settings that differ from those that the name stands for."""

    @property
    def test_changes(self) -> dict[str, Any]:
        return {key: value for key, value in self.changes.items() if key.startswith("test.")}


def load_protocol(name: str, overrides: Mapping[str, Any]) -> Protocol:
    """A built-in protocol or a TOML file, with overrides such as {"train.steps": 500}."""
    if name not in BUILT_IN and not name.lower().endswith(".toml"):
        raise unknown("protocol", name, BUILT_IN)
    values = _read(BUILT_IN.get(name) or Path(name))
    settings = _validate(values | {key: _from_text(value) for key, value in overrides.items()})
    before, after = (flatten(each.model_dump(mode="json")) for each in (_validate(values), settings))
    return Protocol(Path(name).name, settings, {key: after[key] for key in after if after[key] != before[key]})


def _read(path: Path) -> dict[str, Any]:
    document = read_toml(path, "protocol").unwrap()
    if not document:
        raise UsageError(f"The protocol {path} is empty. Give it a base or some settings.")
    base = document.pop("base", None if path in BUILT_IN.values() else "fast")
    if base is not None and str(base) not in BUILT_IN:
        raise unknown("base protocol", str(base), BUILT_IN)
    return (_read(BUILT_IN[base]) if base else {}) | flatten(document)


def _from_text(value: Any) -> Any:
    with suppress(TypeError, ValueError):
        return json.loads(value)
    return value


def _validate(values: Mapping[str, Any]) -> Settings:
    sections: dict[str, dict[str, Any]] = {}
    for name, value in values.items():
        if name not in setting_names():
            raise unknown("setting", name, setting_names())
        section, _, key = name.partition(".")
        sections.setdefault(section, {})[key] = None if value in ("none", "None") else value
    try:
        return Settings.model_validate(sections)
    except ValidationError as error:
        raise UsageError(f"Bad setting {explain(error, depth=2)}.") from error
