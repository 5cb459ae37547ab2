"""The check that the cameras of each face cover the strip from edge to edge."""

from collections.abc import Iterator, Sequence

from edge.common.types import GrayImage
from edge.config import CameraConfig, Config, Product
from edge.diagnostics.cameras import CameraSample
from edge.diagnostics.result import CheckResult
from edge.domain.width_run import WidthRun
from edge.strip.grading.face_span import combine_camera_runs
from edge.strip.grading.width import find_span_fault
from edge.strip.position.width_runs import measure_edge_offsets_px
from edge.strip.quality.image_analysis import analyze_image


def check_width_coverage(
    config: Config, samples: Sequence[CameraSample], strip_width_mm: float | None
) -> Iterator[CheckResult]:
    """Check each face whose cameras all show steel, by the settings of `line.product`.

    Args:
        strip_width_mm: The true width of the strip in view, if the user gave it.
    """
    product = config.products.get(config.line.product) or Product()
    runs_by_camera = {
        sample.camera.name: run
        for sample in samples
        if sample.image is not None and (run := _measure_run(sample.image, sample.camera))
    }
    for face in dict.fromkeys(camera.face for camera in config.cameras):
        camera_names = [camera.name for camera in config.cameras if camera.face == face]
        if not runs_by_camera.keys() >= set(camera_names):
            continue
        span = combine_camera_runs({name: runs_by_camera[name] for name in camera_names})
        # For a single camera, `check_scale` compares the measured width with `strip_width_mm`.
        required_width_mm = strip_width_mm if len(camera_names) > 1 else None
        subject, covered_width = f"{face} face", span.format_length(span.covered_width)
        if fault := find_span_fault(span, product, required_width_mm):
            _, detail = fault
            yield CheckResult("FAIL", subject, detail)
        elif span.is_edge_to_edge:
            yield CheckResult("ok", subject, f"{covered_width} is covered, from edge to edge")
        else:
            detail = f"only part of the width ({covered_width}) is covered, as partial_width allows"
            yield CheckResult("note", subject, detail)


def _measure_run(image: GrayImage, camera: CameraConfig) -> WidthRun | None:
    """Return None for a dark image, which `check_image_quality` reports."""
    analysis = analyze_image(image, 0, camera.min_brightness, camera.min_focus)
    if analysis.is_dark.all():
        return None
    row_count, width_px = image.shape
    near_px, far_px = measure_edge_offsets_px(analysis.strip_edges, 0, row_count, width_px, camera)
    return WidthRun(0, row_count, near_px, far_px, width_px, camera.mm_per_px, camera.offset_mm)
