"""Checks that the cameras and the appliance can keep up with the line at its top speed."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from edge.config import Config
from edge.diagnostics.benchmark import LINE_FRAME_ROWS, compute_line_speed_m_min, measure_capacity
from edge.diagnostics.cameras import CameraSample
from edge.diagnostics.result import CheckOutcome, CheckResult
from edge.strip.position.calibration import resolve_calibration

_BENCHMARK_DURATION_S = 3
_MAX_RECOMMENDED_UTILIZATION = 0.8


class CameraLoad(NamedTuple):
    """The load that one camera produces.

    Attributes:
        mpx_s: The pixel rate at the line's top speed, in megapixels per second.
        max_speed_m_min: The highest line speed at which a free-running camera images all of the
            strip. It is None for a triggered camera, or if the scale is unknown.
    """

    mpx_s: float
    max_speed_m_min: float | None = None


def check_throughput(config: Config, samples: Sequence[CameraSample]) -> Iterator[CheckResult]:
    """Check each camera's frame rate, and compare their total load with a short benchmark."""
    top_speed_m_min = config.line.top_speed_m_min or config.line.speed_m_min
    required_mpx_s = 0.0
    for sample in samples:
        load = _estimate_camera_load(sample, config, top_speed_m_min)
        if load is None:
            # A configured top speed that cannot be verified must not appear to have passed.
            is_failure = top_speed_m_min and sample.image is not None
            outcome: CheckOutcome = "FAIL" if is_failure else "note"
            yield CheckResult(
                outcome,
                "speed",
                f"not checked: this needs an image from camera {sample.camera.name!r}, "
                "its row_pitch_mm and line.top_speed_m_min",
            )
            return
        required_mpx_s += load.mpx_s
        if top_speed_m_min and load.max_speed_m_min and load.max_speed_m_min < top_speed_m_min:
            yield CheckResult(
                "FAIL",
                sample.camera.name,
                f"the camera covers the whole strip only up to {load.max_speed_m_min:.0f} m/min, "
                f"not {top_speed_m_min:g}: increase its frame rate or line rate",
            )

    first_sample = samples[0]
    assert first_sample.image is not None
    row_count, width = first_sample.image.shape
    frame_shape = (row_count if first_sample.mode == "area" else LINE_FRAME_ROWS), width
    capacity = measure_capacity(
        config, first_sample.camera, first_sample.mode, frame_shape, _BENCHMARK_DURATION_S
    )
    yield evaluate_throughput(
        required_mpx_s, capacity.worst_case_mpx_s, capacity.clean_mpx_s, top_speed_m_min
    )


def evaluate_throughput(
    required_mpx_s: float,
    worst_case_mpx_s: float,
    clean_mpx_s: float,
    top_speed_m_min: float | None,
) -> CheckResult:
    """Compare the cameras' pixel rate with the rates of a `Capacity`."""
    speed_text = f" at {top_speed_m_min:g} m/min" if top_speed_m_min else ""
    summary = (
        f"the cameras produce {required_mpx_s:.1f} Mpx/s{speed_text}, "
        f"and the appliance inspects {worst_case_mpx_s:.1f} Mpx/s"
    )
    if worst_case_mpx_s < required_mpx_s <= _MAX_RECOMMENDED_UTILIZATION * clean_mpx_s:
        caveat = f"or {clean_mpx_s:.1f} on clean strip: a coil with many defects will have gaps"
        return CheckResult("note", "speed", f"{summary}, {caveat}")
    if required_mpx_s > worst_case_mpx_s:
        advice = "use strip-net-tiny, larger pixels, a faster appliance, or one for each camera"
        return CheckResult("FAIL", "speed", f"{summary}: {advice}")
    if required_mpx_s > _MAX_RECOMMENDED_UTILIZATION * worst_case_mpx_s:
        caveat = "which leaves little headroom for a coil with many defects"
        return CheckResult("note", "speed", f"{summary}, {caveat}")
    return CheckResult("ok", "speed", summary)


def _estimate_camera_load(
    sample: CameraSample, config: Config, top_speed_m_min: float | None
) -> CameraLoad | None:
    """Return a camera's load at the top speed, or None if the settings do not determine it."""
    if sample.image is None:
        return None
    calibration = resolve_calibration(
        sample.camera, config.line, sample.mode, is_live=sample.is_live
    )
    row_pitch_mm, rows_per_s = calibration.row_pitch_mm, calibration.rows_per_s
    _, width = sample.image.shape
    if sample.mode == "line" and row_pitch_mm and top_speed_m_min:
        mpx_s = top_speed_m_min / compute_line_speed_m_min(1, width / row_pitch_mm)
        return CameraLoad(mpx_s, rows_per_s * row_pitch_mm * 60 / 1000 if rows_per_s else None)
    if sample.mpx_s and sample.mode == "area" and row_pitch_mm:
        max_speed_m_min = compute_line_speed_m_min(sample.mpx_s, width / row_pitch_mm)
        return CameraLoad(sample.mpx_s, max_speed_m_min)
    if sample.mpx_s and (sample.mode == "area" or not (top_speed_m_min or row_pitch_mm)):
        return CameraLoad(sample.mpx_s)
    return None
