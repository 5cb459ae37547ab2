"""The `bench` command."""

import json
import logging
from typing import TYPE_CHECKING, Annotated

from typer import Option

from edge.cli.options import (
    ConfigOption,
    ModelOption,
    RuntimeOption,
    TableOrJsonOption,
    load_cli_config,
    resolve_config_path,
)
from edge.common.errors import UserError
from edge.domain.frames import MAX_WIDTH_PX

if TYPE_CHECKING:
    from edge.diagnostics.benchmark import Capacity

_EXAMPLE_ROW_PITCHES_MM = (0.2, 0.5, 1.0)


def measure_speed(
    config_path: ConfigOption = None,
    model: ModelOption = None,
    runtime: RuntimeOption = None,
    width_px: Annotated[
        int, Option(metavar="PX", min=64, max=MAX_WIDTH_PX, help="Image width of each camera.")
    ] = 2048,
    seconds: Annotated[
        int, Option(metavar="S", min=1, max=3600, help="Duration of each measurement.")
    ] = 10,
    output_format: TableOrJsonOption = "table",
) -> None:
    """Measure the throughput in Mpx/s, and the line speed that it supports."""
    from edge.diagnostics.benchmark import (
        LINE_FRAME_ROWS,
        compute_line_speed_m_min,
        measure_capacity,
    )
    from edge.diagnostics.system import is_daemon_running

    config = load_cli_config(resolve_config_path(config_path), model=model, runtime=runtime)
    if is_daemon_running(config.data_dir):
        raise UserError(
            "the daemon is running, and a benchmark would slow down its inspection: "
            "first run sudo systemctl stop edge-inspect"
        )
    camera, camera_count = config.cameras[0], len(config.cameras)
    capacity = measure_capacity(config, camera, "line", (LINE_FRAME_ROWS, width_px), seconds)
    if fallback_reason := capacity.model_info.fallback_reason:
        logging.warning("this is the speed of the CPU: %s", fallback_reason)

    configured_pitch_mm = camera.row_pitch_mm or camera.mm_per_px
    row_pitches_mm = [configured_pitch_mm] if configured_pitch_mm else _EXAMPLE_ROW_PITCHES_MM
    speeds_by_pitch = {
        row_pitch_mm: compute_line_speed_m_min(
            capacity.worst_case_mpx_s, camera_count * width_px / row_pitch_mm
        )
        for row_pitch_mm in row_pitches_mm
    }
    print_result = _print_json if output_format == "json" else _print_text
    print_result(capacity, camera_count, width_px, speeds_by_pitch)


def _print_json(
    capacity: "Capacity", camera_count: int, width_px: int, speeds_by_pitch: dict[float, float]
) -> None:
    result = {
        "model": capacity.model_info.name,
        "runtime": capacity.model_info.runtime_name,
        "cameras": camera_count,
        "width_px": width_px,
        "mpx_s": round(capacity.worst_case_mpx_s, 2),
        "clean_mpx_s": round(capacity.clean_mpx_s, 2),
        "top_speeds": [
            {"row_pitch_mm": row_pitch_mm, "m_min": round(speed_m_min, 1)}
            for row_pitch_mm, speed_m_min in speeds_by_pitch.items()
        ],
    }
    print(json.dumps(result))


def _print_text(
    capacity: "Capacity", camera_count: int, width_px: int, speeds_by_pitch: dict[float, float]
) -> None:
    model_name, runtime_name = capacity.model_info.name, capacity.model_info.runtime_name
    camera_noun = "camera" if camera_count == 1 else "cameras"
    print(f"{capacity.worst_case_mpx_s:.1f} Mpx/s with {model_name} on {runtime_name}")
    print(f"With {camera_count} {camera_noun} of {width_px} px, the maximum line speed is")
    for row_pitch_mm, speed_m_min in speeds_by_pitch.items():
        print(f"{speed_m_min:7.0f} m/min at {row_pitch_mm:g} mm per row")
    if capacity.clean_mpx_s > capacity.worst_case_mpx_s:
        print(f"On mostly clean strip, screening gives {capacity.clean_mpx_s:.1f} Mpx/s")
