"""Loading of the site config from a TOML file and command-line overrides."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli
from pydantic import ValidationError

from edge.common.errors import UserError, format_validation_error
from edge.config.recording_header import build_replay_settings, is_recording
from edge.config.site import Config
from edge.domain.source_spec import is_path

_MAX_FILE_BYTES = 1 << 20

_Table = dict[str, Any]


def load_config(path: Path | None, overrides: Mapping[str, object] | None = None) -> Config:
    """Load and validate the site config.

    A camera whose source is a recording takes its default settings from that recording.

    Args:
        path: The TOML file, or None for the default settings.
        overrides: Values by `section.key`, which replace those in the file. None values are
            ignored. The section `cameras` is the first camera.

    Raises:
        UserError: The file cannot be read, or a setting is invalid.
    """
    document = _read_config_file(path) if path else {}
    for dotted_key, value in (overrides or {}).items():
        section_name, _, key = dotted_key.rpartition(".")
        if value is not None:
            _get_section_tables(document, section_name)[0][key] = value
    for camera_table in _get_section_tables(document, "cameras"):
        _apply_recorded_settings(camera_table)
    base_directory = (path or Path()).absolute().parent
    try:
        return Config.model_validate(document, context={"base_directory": base_directory})
    except ValidationError as error:
        message = format_validation_error(error)
        raise UserError(f"{path}: {message}" if path else message) from error


def _read_config_file(path: Path) -> _Table:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
        if len(content) > _MAX_FILE_BYTES:
            raise UserError(f"{path} is over 1 MB, the limit for a site config: check --config")
        document = tomli.loads(content.decode("utf-8-sig"))
    except OSError as error:
        raise UserError(f"cannot read {path} ({error.strerror}): check --config") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text: save it as UTF-8") from error
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid TOML: {error}") from error
    _resolve_source_and_bundle_paths(document, path.parent)
    return document


def _resolve_source_and_bundle_paths(document: _Table, base_directory: Path) -> None:
    """Make `cameras.source` and `model.bundle` absolute where they are paths.

    This cannot be left to validation, because the same keys are relative to the working directory
    when they are given on the command line.
    """
    for section_name, key in (("cameras", "source"), ("model", "bundle")):
        for table in _get_section_tables(document, section_name):
            value = table.get(key)
            if not (isinstance(value, str) and value and is_path(value) and value.isprintable()):
                continue
            path = base_directory / os.path.expanduser(value)
            # `Path.is_dir` raises an exception if the name is too long.
            is_model_name = key == "bundle" and "/" not in value and not os.path.isdir(path)  # noqa: PTH112
            if not is_model_name:
                table[key] = str(path.absolute())


def _apply_recorded_settings(camera_table: _Table) -> None:
    source = camera_table.get("source")
    if isinstance(source, str) and is_recording(directory := Path(os.path.expanduser(source))):
        replay_settings = build_replay_settings(directory, camera_table)
        camera_table.clear()
        camera_table.update(replay_settings)


def _get_section_tables(document: _Table, section_name: str) -> list[_Table]:
    """Return the tables of a section for in-place editing, and create the section if necessary.

    An empty name selects the root table. A section of the wrong type is left for validation to
    report, and an unattached table is returned instead.
    """
    if not section_name:
        return [document]
    section = document.setdefault(section_name, [{}] if section_name == "cameras" else {})
    tables = section if isinstance(section, list) else [section]
    return [table for table in tables if isinstance(table, dict)] or [{}]
