"""The camera settings that are stored with a recording, which are the defaults for its replay.

`edge.capture.recording` describes the rest of the recording format.
"""

from __future__ import annotations

import os
from pathlib import Path

from pydantic import BaseModel, ValidationError

from edge.common.errors import UserError, format_validation_error
from edge.common.format_version import check_format_version
from edge.config.cameras import CameraConfig
from edge.domain.source_spec import ScanMode

INDEX_FILENAME = "recording.jsonl"
FORMAT_VERSION = 1
_RECORDED_SETTINGS = {
    "name",
    "face",
    "drive_side",
    "offset_mm",
    "mm_per_px",
    "min_brightness",
    "min_focus",
}
_ALREADY_APPLIED_SETTINGS = frozenset({"rotate_deg", "distance_m", "bit_depth"})
"""Camera settings that are applied before rows are recorded, and so must not be applied again."""


class RecordingHeader(BaseModel):
    """The first line of the index. `camera` contains the camera settings for a replay."""

    format_version: int = FORMAT_VERSION
    camera: dict[str, str | float]

    @classmethod
    def from_camera_config(
        cls,
        config: CameraConfig,
        mode: ScanMode,
        row_pitch_mm: float | None,
        rows_per_s: float | None,
    ) -> RecordingHeader:
        """Create a header. `row_pitch_mm` and `rows_per_s` describe the rows as recorded."""
        settings = config.model_dump(include=_RECORDED_SETTINGS)
        settings |= {"mode": mode, "row_pitch_mm": row_pitch_mm, "rows_per_s": rows_per_s}
        return cls(camera={key: value for key, value in settings.items() if value is not None})


def is_recording(directory: Path) -> bool:
    # `Path.is_file` raises an exception if the name is too long.
    return os.path.isfile(directory / INDEX_FILENAME)  # noqa: PTH113


def build_replay_settings(directory: Path, camera_settings: dict[str, object]) -> dict[str, object]:
    """Return the camera table for a replay: the recorded settings, with `camera_settings` on top.

    Settings that were already applied to the recorded rows are removed from `camera_settings`.
    """
    header = read_recording_header(directory)
    ignored_keys = _ALREADY_APPLIED_SETTINGS
    if "row_pitch_mm" in header.camera:  # The recorded rows already have a constant pitch.
        ignored_keys |= {"rows_per_s"}
    overrides = {key: value for key, value in camera_settings.items() if key not in ignored_keys}
    return {**header.camera, **overrides}


def read_recording_header(directory: Path) -> RecordingHeader:
    """Read the first line of a recording's index.

    Raises:
        UserError: The line is invalid, or the recording has a newer format.
    """
    index_path = directory / INDEX_FILENAME
    with index_path.open(encoding="utf-8-sig", errors="replace") as index_file:
        header_line = index_file.readline().removesuffix("\n")
    try:
        header = RecordingHeader.model_validate_json(header_line)
    except ValidationError as error:
        raise build_invalid_line_error(index_path, 1, error) from error
    check_format_version(header.format_version, FORMAT_VERSION, f"the recording {directory}")
    return header


def build_invalid_line_error(
    index_path: Path, line_number: int, error: ValidationError
) -> UserError:
    return UserError(
        f"{index_path}, line {line_number}, is damaged ({format_validation_error(error)}): "
        "correct that line"
    )
