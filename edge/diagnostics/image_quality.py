"""Checks of a camera's exposure, focus and scale, from one image."""

from collections.abc import Iterator

import numpy as np

from edge.common.types import GrayImage
from edge.config.cameras import CameraConfig
from edge.diagnostics.result import CheckResult
from edge.domain.frames import LossCause
from edge.strip.quality.image_analysis import analyze_image

_MAX_RELATIVE_SCALE_ERROR = 0.02
_MAX_FAULTY_BLOCK_FRACTION = 0.25
_FAULT_MESSAGES: dict[LossCause, str] = {
    "dark": "dark: check the light and that strip is in view, or increase the exposure",
    "partly_dark": "partly dark: check that the lamp lights the strip's whole width",
    "saturated": "saturated: reduce the exposure or close the aperture",
    "out_of_focus": "blurred: clean the window, and adjust the lens for the highest focus",
}


def check_image_quality(
    image: GrayImage, camera: CameraConfig, strip_width_mm: float | None
) -> Iterator[CheckResult]:
    """Check the brightness and focus of an image and, if they are acceptable, the scale."""
    analysis = analyze_image(image, 0, camera.min_brightness, camera.min_focus, camera.min_width_px)
    measurements = (
        f"brightness {np.median(analysis.brightness):.0f} (minimum {camera.min_brightness:g}), "
        f"focus {np.median(analysis.focus):.1f} (minimum {camera.min_focus:g})"
    )
    fault_masks = analysis.fault_masks
    for cause, fault_message in _FAULT_MESSAGES.items():
        if fault_masks[cause].mean() > _MAX_FAULTY_BLOCK_FRACTION:
            yield CheckResult("FAIL", camera.name, f"{measurements}; the image is {fault_message}")
            return
    yield CheckResult("ok", camera.name, measurements)

    left, right = np.median(analysis.strip_edges.left), np.median(analysis.strip_edges.right)
    strip_width_px = float(right - left) if np.isfinite([left, right]).all() else None
    yield check_scale(camera, strip_width_px, strip_width_mm)


def check_scale(
    camera: CameraConfig, strip_width_px: float | None, strip_width_mm: float | None
) -> CheckResult:
    """Compare the camera's `mm_per_px` with the scale that the strip's width implies.

    Args:
        camera: The camera's settings.
        strip_width_px: The measured width, or None unless both edges are in view.
        strip_width_mm: The true width, or None if the user did not give it.
    """
    name, configured_mm_per_px = camera.name, camera.mm_per_px
    if strip_width_mm and not strip_width_px:
        advice = "both must be visible against a dark background, or measure mm_per_px with a ruler"
        return CheckResult("FAIL", name, f"the strip's two edges are not in view: {advice}")
    if strip_width_mm and strip_width_px:
        mm_per_px = strip_width_mm / strip_width_px
        measurement = f"the strip is {strip_width_px:.0f} px wide"
        correction = f"{measurement}: set mm_per_px = {mm_per_px:.4g}"
        if not configured_mm_per_px:
            return CheckResult("note", name, correction)
        if abs(configured_mm_per_px / mm_per_px - 1) > _MAX_RELATIVE_SCALE_ERROR:
            return CheckResult("FAIL", name, f"{correction}, not {configured_mm_per_px:g}")
        detail = f"{measurement}, so the scale is {mm_per_px:.4g} mm/px, as in the config"
        return CheckResult("ok", name, detail)
    if not configured_mm_per_px:
        detail = "mm_per_px is not set, so events have no size in mm: give --strip-width-mm"
        return CheckResult("note", name, detail)
    if strip_width_px:
        detail = f"the strip is {strip_width_px * configured_mm_per_px:.0f} mm wide"
        return CheckResult("ok", name, detail)
    return CheckResult("ok", name, "the strip extends past the image, so its width is not measured")
