"""The `record` command."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from edge.cli.options import CameraOption, ConfigOption, DataDirOption, ModeOption, load_cli_config
from edge.common.cli import BitDepthOption
from edge.common.errors import UserError, escape_unprintable, suggest_choice
from edge.config import CameraConfig, Config
from edge.domain.source_spec import SOURCE_SYNTAX_HELP

if TYPE_CHECKING:
    from edge.capture.recording_writer import RecordingItem, RecordingWriter
    from edge.control.recording_sources import RecordingSource

log = logging.getLogger(__name__)

_DEFAULT_LIVE_DURATION_S = 30
_MAX_DURATION_S = 86_400


def record_strip(
    output_directory: Annotated[
        Path, Option("--out", metavar="DIR", help="A new or empty directory.")
    ],
    source_argument: Annotated[
        str | None,
        Argument(metavar="[SRC]", help=f"Default: the daemon's camera. Or {SOURCE_SYNTAX_HELP}."),
    ] = None,
    source_option: Annotated[str | None, Option("--source", hidden=True)] = None,
    duration_s: Annotated[
        float | None,
        Option("--seconds", metavar="N", help="How long to record. Default: 30, or a whole file."),
    ] = None,
    camera: CameraOption = None,
    config_path: ConfigOption = None,
    data_dir: DataDirOption = None,
    mode: ModeOption = None,
    bit_depth: BitDepthOption = None,
) -> None:
    """Record a section of strip losslessly, to replay with `run --source DIR`."""
    from edge.capture.recording_writer import RecordingWriter
    from edge.config.recording_header import INDEX_FILENAME
    from edge.store.disk_usage import compute_reserve_bytes

    if duration_s is not None and not 0 < duration_s <= _MAX_DURATION_S:
        raise UserError(
            f"--seconds {duration_s:g} is out of range: "
            f"give a value above 0 and at most {_MAX_DURATION_S}"
        )
    if output_directory.exists() and (
        not output_directory.is_dir() or any(output_directory.iterdir())
    ):
        raise UserError(f"--out {output_directory} is not an empty directory: give a new one")
    source_spec = source_argument or source_option
    config = load_cli_config(config_path, source_spec, mode, bit_depth=bit_depth, data_dir=data_dir)

    with _open_source(config, camera, has_explicit_source=bool(source_spec)) as source:
        output_directory.mkdir(parents=True, exist_ok=True)
        reserve_bytes = compute_reserve_bytes(output_directory, config.retention)
        with closing(RecordingWriter(output_directory, source.header, reserve_bytes)) as writer:
            if duration_s is None:
                duration_s = _DEFAULT_LIVE_DURATION_S if source.is_live else math.inf
            if source.is_live:
                log.info("recording for %g s; press Ctrl-C to stop earlier", duration_s)
            with suppress(KeyboardInterrupt):
                _write_items(source.items, writer, duration_s)

    if not writer.frame_count:
        (output_directory / INDEX_FILENAME).unlink()
        raise UserError(
            "no frame was recorded: check that the line is moving and that the disk has free space"
        )
    gap_note = (
        f", with {writer.loss_count} gaps where frames were lost" if writer.loss_count else ""
    )
    print(f"Recorded {writer.pixel_count / 1e6:.1f} Mpx in {writer.frame_count} frames{gap_note}.")
    replay_source = escape_unprintable(str(output_directory))
    print(f"Replay it with: edge-inspect run --source {replay_source} --data-dir DIR")


@contextmanager
def _open_source(
    config: Config, camera_name: str | None, *, has_explicit_source: bool
) -> Iterator[RecordingSource]:
    """Use the running daemon's camera, unless a source was given or no daemon is running."""
    from edge.control.client import connect_to_daemon
    from edge.control.recording_sources import open_camera_source, open_daemon_source

    if not has_explicit_source:
        with connect_to_daemon(config.data_dir) as connection:
            if connection is not None:
                yield open_daemon_source(connection, camera_name)
                return
    # An explicit source overrides the source of the first camera only.
    cameras = config.cameras[:1] if has_explicit_source else config.cameras
    camera_config = _select_camera(cameras, camera_name)
    if not camera_config.source:
        raise UserError(f"no daemon is running in {config.data_dir}: give its --config, or a SRC")
    with open_camera_source(camera_config) as source:
        yield source


def _select_camera(cameras: Iterable[CameraConfig], camera_name: str | None) -> CameraConfig:
    cameras_by_name = {camera.name: camera for camera in cameras}
    if camera_name is None:
        return next(iter(cameras_by_name.values()))
    if camera_name not in cameras_by_name:
        hint = suggest_choice(camera_name, cameras_by_name)
        raise UserError(f"there is no camera {camera_name!r}: {hint}")
    return cameras_by_name[camera_name]


def _write_items(
    items: Iterable[RecordingItem | None], writer: RecordingWriter, duration_s: float
) -> None:
    deadline = time.monotonic() + duration_s
    for item in items:
        if not writer.has_free_space:
            log.warning("the recording stopped early, because the disk is nearly full")
            return
        if item is not None:
            writer.write_item(item)
        if time.monotonic() > deadline:
            return
