"""Settings as a flat mapping with dotted keys, and the differences between two such mappings."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel, ConfigDict

SettingValue = bool | int | float | str
Settings = dict[str, SettingValue]
"""Values by dotted key, such as `model.thresholds.scratch`. A setting that is unset has no key."""


class SettingChange(BaseModel):
    """One setting's values before and after a change. None means that it is unset."""

    model_config = ConfigDict(frozen=True)

    key: str
    old: SettingValue | None
    new: SettingValue | None


def flatten_settings(value: Any, key: str = "") -> Settings:
    """Flatten JSON data under `key`. Tables in a list are numbered from 1; other lists are text."""
    if isinstance(value, list | tuple):
        if not all(isinstance(item, dict) for item in value):
            return {key: ", ".join(map(str, value))}
        value = dict(enumerate(value, 1))
    if not isinstance(value, dict):
        return {} if value is None else {key: value}
    settings: Settings = {}
    for name, item in value.items():
        settings |= flatten_settings(item, f"{key}.{name}" if key else name)
    return settings


def diff_settings(
    old: Mapping[str, SettingValue], new: Mapping[str, SettingValue]
) -> list[SettingChange]:
    """Return the settings that were changed, added or removed."""
    return [
        SettingChange(key=key, old=old.get(key), new=new.get(key))
        for key in {**old, **new}
        if old.get(key) != new.get(key)
    ]


def format_setting_value(value: SettingValue | None) -> str:
    if value is None:
        return "unset"
    if isinstance(value, bool):
        return str(value).lower()
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def format_setting_changes(changes: Sequence[SettingChange]) -> str:
    """Return the changes as one line of `key: old -> new`, or `no change`."""
    descriptions = (
        f"{change.key}: {format_setting_value(change.old)} -> {format_setting_value(change.new)}"
        for change in changes
    )
    return "; ".join(descriptions) or "no change"
