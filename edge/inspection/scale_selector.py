"""Choosing, for each coil, a camera's detector and the pixel size at which it runs."""

import logging
from dataclasses import replace

from edge.config import CameraConfig
from edge.deployment.manager import ModelManager
from edge.deployment.size_acceptance import ScalePlan, plan_camera_scale
from edge.detection.detector import Detector
from edge.domain.camera_coverage import CameraCoverage
from edge.domain.coil import Coil
from edge.inspection.messages import ScaleChanged
from edge.strip.position.calibration import CameraCalibration
from edge.strip.position.pixel_size import PixelSize, compute_zoom_factors

log = logging.getLogger(__name__)


class ScaleSelector:
    """Keeps one pixel size for all rows of a coil, and changes it only at a coil's head.

    Attributes:
        camera_size: The size of the camera's own pixels.
        pixel_size: The size at which the current coil is inspected.
        faults: Why the current coil cannot pass. The caller removes those that it has recorded.
    """

    def __init__(
        self, camera: CameraConfig, calibration: CameraCalibration, model_manager: ModelManager
    ) -> None:
        self.camera_size = calibration.pixel_size
        self.pixel_size = self.camera_size
        self.faults: list[str] = []
        self._camera = camera
        self._calibration = calibration
        self._model_manager = model_manager
        self._detector = self._active_detector = model_manager.get_detector(None)
        self._product = ""
        self._logged_plan = ScalePlan(self.camera_size)

    @property
    def is_resampling(self) -> bool:
        return self.pixel_size != self.camera_size

    @property
    def zoom_factors(self) -> tuple[float, float]:
        return compute_zoom_factors(self.camera_size, self.pixel_size)

    def plan_scale(self, detector: Detector) -> ScalePlan:
        manager = self._model_manager
        return plan_camera_scale(
            manager.registry, manager.config, detector.bundle, self._camera.name, self.camera_size
        )

    def start_coil(self, product: str, recovered: CameraCoverage | None) -> None:
        """Choose the size for a coil, of which an earlier run may have recorded `recovered`."""
        self._product = product
        self._detector = self._active_detector = self._model_manager.get_detector(product)
        plan = self.plan_scale(self._detector)
        self._log_plan(plan)
        self.pixel_size = plan.pixel_size
        self.faults = [plan.fault] if plan.fault else []
        if recovered and recovered.end_row:
            earlier_size = PixelSize(recovered.mm_per_px, recovered.row_pitch_mm)
            if not earlier_size.matches_size(self.pixel_size):
                self._add_change_fault(earlier_size, self.pixel_size, "a restart")

    def select_detector(self, product: str) -> Detector:
        """Return the detector for the next rows of the current coil.

        A model that is activated during a coil, and needs another size, waits for the next coil.
        If the coil's product changes, its model takes over at once, and the coil cannot pass.
        """
        detector = self._model_manager.get_detector(product)
        if (detector, product) == (self._active_detector, self._product):
            return self._detector
        is_same_product = product == self._product
        self._active_detector, self._product = detector, product
        plan = self.plan_scale(detector)
        if not plan.pixel_size.matches_size(self.pixel_size):
            if is_same_product:
                log.warning(
                    "%s: model %s needs pixels of %s, so it takes over at the next coil",
                    self._camera.name,
                    detector.model_info.name,
                    plan.pixel_size.format_size(),
                )
                return self._detector
            self._add_change_fault(self.pixel_size, plan.pixel_size, "a change of product")
        if plan.fault:
            self.faults.append(plan.fault)
        self._detector = detector
        return detector

    def describe_scale(self) -> ScaleChanged:
        """Return the settings and calibration of a camera whose own pixels had `pixel_size`."""
        if not self.is_resampling:
            return ScaleChanged(self._camera, self._calibration)
        across_mm, along_mm = self.pixel_size
        changes = {
            "mm_per_px": across_mm,
            "row_pitch_mm": along_mm,
            "min_width_px": self._camera.min_width_px * self.zoom_factors[0],
        }
        return ScaleChanged(
            self._camera.model_copy(update=changes),
            self._calibration._replace(mm_per_px=across_mm, row_pitch_mm=along_mm),
        )

    def convert_recorded_rows(self, coil: Coil, recovered: CameraCoverage | None) -> Coil:
        """Return a resumed coil with its stored row count converted to the camera's own rows."""
        name, pitch_mm = self._camera.name, self.camera_size.along_mm
        if not (recovered and recovered.row_pitch_mm and pitch_mm):
            return coil
        row_count = coil.recorded_row_counts.get(name, 0) * recovered.row_pitch_mm / pitch_mm
        row_counts = {**coil.recorded_row_counts, name: round(row_count)}
        return replace(coil, recorded_row_counts=row_counts)

    def _add_change_fault(self, old_size: PixelSize, new_size: PixelSize, cause: str) -> None:
        self.faults.append(
            f"camera {self._camera.name} began the coil with pixels of {old_size.format_size()}, "
            f"but needed {new_size.format_size()} after {cause}: inspect the coil again"
        )

    def _log_plan(self, plan: ScalePlan) -> None:
        if plan == self._logged_plan:
            return
        self._logged_plan = plan
        if plan.fault:
            log.warning("no coil can pass: %s", plan.fault)
        elif plan.pixel_size != self.camera_size:
            log.info(
                "%s: resampling pixels of %s to the model's %s",
                self._camera.name,
                self.camera_size.format_size(),
                plan.pixel_size.format_size(),
            )
