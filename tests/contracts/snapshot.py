"""Snapshot comparison, and reduction of JSON values to their structure."""

import difflib
import json
import os
import re
from pathlib import Path

SNAPSHOT_DIRECTORY = Path(__file__).parent / "snapshots"
UPDATE_VARIABLE = "EDGE_UPDATE_SNAPSHOTS"

# For these keys, 1 and 1.0 are equivalent. For all others, an integer must remain an integer.
_REAL_VALUED_KEY = re.compile(
    r"(^|_)(m|mm|mm2|s|min|share|score|brightness|focus|length|start|end|left|right|width|zoom"
    r"|times|decay|minimum|maximum|default)$|^(mm_per_px|min_width_px|exclusiveM\w+)$"
)
# Objects under these keys are indexed by data, such as class names, instead of by field names.
_MAPPING_KEYS = {"classes", "events", "gaps", "ranges", "thresholds"}


def assert_matches_snapshot(name, value):
    """Compare `value` with `snapshots/NAME.json`, including the order of object keys."""
    path = SNAPSHOT_DIRECTORY / f"{name}.json"
    actual = json.dumps(_normalize_numbers(value), indent=1) + "\n"
    if os.environ.get(UPDATE_VARIABLE):
        path.write_text(actual, "utf-8")
    expected = path.read_text("utf-8")
    if actual != expected:
        diff = difflib.unified_diff(
            expected.splitlines(), actual.splitlines(), str(path), "actual", n=6, lineterm=""
        )
        raise AssertionError("\n".join(list(diff)[:150]))


def _normalize_numbers(value, key=""):
    if isinstance(value, dict):
        return {name: _normalize_numbers(item, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_normalize_numbers(item, key) for item in value]
    if isinstance(value, float) or (type(value) is int and _REAL_VALUED_KEY.search(key)):
        return round(float(value), 6)
    return value


def describe_structure(value, nullable=(), ignored=()):
    """Replace scalars with type names, and merge the elements of each array.

    Args:
        value: Parsed JSON.
        nullable: Keys whose value is a number or null, depending on timing.
        ignored: Keys whose content depends on timing. Only their presence is recorded.
    """

    def describe_values(values, key, is_element=False):
        if key in ignored:
            return "any"
        objects = [item for item in values if isinstance(item, dict)]
        arrays = [item for item in values if isinstance(item, list)]
        scalars = [item for item in values if not isinstance(item, dict | list)]
        type_names = {_get_type_name(item, key) for item in scalars}
        if key in nullable:
            type_names = (type_names - {"integer"}) | {"null", "number"}
        variants = ["|".join(sorted(type_names))] if type_names else []
        if objects and key in _MAPPING_KEYS and not is_element:
            items = [item for mapping in objects for item in mapping.values()]
            variants.append({"*": describe_values(items, "")})
        elif objects:
            names = dict.fromkeys(name for record in objects for name in record)
            variants.append(
                {
                    name: describe_values([item[name] for item in objects if name in item], name)
                    for name in names
                }
            )
        if arrays:
            elements = [item for array in arrays for item in array]
            variants.append([describe_values(elements, key, is_element=True)])
        if not variants:
            return "empty"
        return variants[0] if len(variants) == 1 else {"anyOf": variants}

    return describe_values([value], "")


def _get_type_name(value, key):
    if type(value) is int and not _REAL_VALUED_KEY.search(key):
        return "integer"
    if isinstance(value, str):
        is_timestamp = re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", value)
        return "timestamp" if is_timestamp else "string"
    return {type(None): "null", bool: "boolean", int: "number", float: "number"}[type(value)]


def mask_values(value, *keys):
    """Replace the values of `keys`, at any depth, with a placeholder."""
    if isinstance(value, dict):
        return {
            key: "<masked>" if key in keys else mask_values(item, *keys)
            for key, item in value.items()
        }
    return [mask_values(item, *keys) for item in value] if isinstance(value, list) else value
