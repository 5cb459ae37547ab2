"""The Aravis bindings, and camera configuration by GenICam feature name."""

import re
from collections.abc import Mapping
from typing import Any

import gi

from edge.capture.gstreamer.bindings import GLib, format_glib_error
from edge.common.errors import UserError, suggest_choice

try:
    gi.require_version("Aravis", "0.8")
    from gi.repository import Aravis
except (ImportError, ValueError) as _error:
    raise UserError(
        "Aravis is not installed: run sudo apt-get install gir1.2-aravis-0.8 aravis-tools-cli"
    ) from _error

__all__ = ["Aravis", "CameraFeatures", "apply_features", "parse_pixel_format_bits"]

FeatureValue = bool | int | float | str
CameraFeatures = Mapping[str, FeatureValue]

_NUMBER_PATTERN = re.compile(r"-?[0-9.]+(e[-+]?\d+)?")


def apply_features(device: Any, features: CameraFeatures) -> None:
    """Set features on an `Aravis.Device` in order, because one can limit the values of the next.

    The key `TriggerMode[LineStart]` sets `TriggerSelector` to `LineStart`, and then `TriggerMode`.
    """
    # Without range checks, an out-of-range value is truncated to the register width and sent.
    device.set_range_check_policy(Aravis.RangeCheckPolicy.ENABLE)
    for key, value in features.items():
        feature_name, _, selector_value = key.removesuffix("]").partition("[")
        if selector_value:
            _set_feature(device, _find_selector(device, feature_name), selector_value)
        _set_feature(device, feature_name, value)


def parse_pixel_format_bits(pixel_format: str) -> int:
    """Return the bits per pixel of an unpacked monochrome format, and reject any other format."""
    if not (match := re.fullmatch(r"Mono(8|10|12|14|16)", pixel_format)):
        raise UserError(
            f'the pixel format {pixel_format} is not supported: set PixelFormat = "Mono8" in the '
            "camera's features, or Mono10, Mono12, Mono14 or Mono16"
        )
    return int(match[1])


def _find_selector(device: Any, feature_name: str) -> str:
    """Return a feature's selector, which GenICam names after the feature's leading words."""
    words = re.findall(r"[A-Z][^A-Z]*", feature_name)
    for word_count in range(len(words), 0, -1):
        selector_name = "".join(words[:word_count]) + "Selector"
        if device.get_feature(selector_name):
            return selector_name
    raise UserError(f"{feature_name} has no selector: write it without square brackets")


def _set_feature(device: Any, name: str, value: FeatureValue) -> None:
    node = device.get_feature(name)
    if not isinstance(node, Aravis.GcFeatureNode):
        suggestion = suggest_choice(name, _list_feature_names(device, "Root"))
        raise UserError(f"the camera has no feature {name!r}: {suggestion}")
    try:
        if node.get_actual_access_mode() == Aravis.GcAccessMode.RO:
            raise UserError(f"{name} is read-only: remove it from the camera's features")
        _write_node(node, name, value)
    except GLib.Error as error:
        raise UserError(
            f"{name} cannot be {value!r} ({format_glib_error(error)}): correct the value, or list "
            "the feature that enables it earlier"
        ) from None


def _write_node(node: Any, name: str, value: FeatureValue) -> None:
    if isinstance(node, Aravis.GcCommand | Aravis.GcBoolean):
        if not isinstance(value, bool):
            raise UserError(f"{name} must be true or false, without quotes")
        if isinstance(node, Aravis.GcBoolean):
            node.set_value(value)
        elif value:
            node.execute()
    elif isinstance(node, Aravis.GcEnumeration):
        choices = node.dup_available_string_values()
        if str(value) not in choices:
            raise UserError(f"{name} cannot be {value!r}: {suggest_choice(str(value), choices)}")
        node.set_string_value(str(value))
    elif isinstance(node, Aravis.GcString) or _NUMBER_PATTERN.fullmatch(str(value)):
        node.set_value_from_string(str(value).removesuffix(".0"))
    else:
        raise UserError(f"{name} must be a number, not {value!r}")


def _list_feature_names(device: Any, node_name: str) -> list[str]:
    """Return the names of the leaf features under a node, recursively."""
    node = device.get_feature(node_name)
    if not isinstance(node, Aravis.GcCategory):
        return [node_name]
    return [
        feature_name
        for child_name in node.get_features()
        for feature_name in _list_feature_names(device, child_name)
    ]
