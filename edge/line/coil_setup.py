"""Detects changes of a coil's setup, at a cost per batch that does not depend on its size."""

import weakref
from collections.abc import Mapping

from edge.config import Config
from edge.detection.detector import Detector
from edge.domain.camera_coverage import CameraCoverage
from edge.domain.coil import Coil
from edge.strip.grading.context import GradingContext
from edge.strip.grading.setup import (
    UNKNOWN_SETUP,
    SetupHistory,
    collect_line_settings,
    collect_model_settings,
)


class CoilSetupRecorder:
    """Keeps the `SetupHistory` of one coil up to date.

    Args:
        stored_context: What an earlier run stored of the coil, if it is being resumed.
    """

    def __init__(self, coil: Coil, stored_context: GradingContext | None = None) -> None:
        self.history = SetupHistory({})
        if stored_context:
            initial = stored_context.setup or UNKNOWN_SETUP
            self.history = SetupHistory(initial, stored_context.setup_changes)
        self._config: Config | None = None
        self._order: tuple[str, float | None] | None = None
        self._detector_states: dict[str, tuple[object, ...]] = {}
        self._inspected_end_rows = dict(coil.recorded_row_counts)
        self._row_pitches_mm: dict[str, float] = {}

    def record_config(self, config: Config, coil: Coil, end_rows: Mapping[str, int]) -> None:
        """Record any change of the config or the coil's order, at each camera's `end_rows`."""
        order = coil.product, coil.ordered_width_mm
        if config is self._config and order == self._order:
            return
        self._config, self._order = config, order
        rows = {**coil.recorded_row_counts, **end_rows}
        positions = {
            camera.name: self._locate_row(camera.name, rows.get(camera.name, 0))
            for camera in config.cameras
        }
        self.history.record_line_settings(collect_line_settings(config, coil), positions)

    def record_detector(
        self, camera_name: str, detector: Detector, config: Config, coverage: CameraCoverage
    ) -> None:
        """Record that `detector` inspected this camera's latest rows, up to `coverage.end_row`."""
        if coverage.row_pitch_mm and camera_name not in self._row_pitches_mm:
            self._row_pitches_mm[camera_name] = coverage.row_pitch_mm
            self._locate_earlier_changes(camera_name)
        # A session changes its runtime if that fails a probe.
        state = weakref.ref(detector), detector.session.runtime_name, config.model.accepted
        if state != self._detector_states.get(camera_name):
            self._detector_states[camera_name] = state
            position = self._locate_row(camera_name, self._inspected_end_rows.get(camera_name, 0))
            settings = collect_model_settings(detector, config.model)
            self.history.record_model_settings(settings, camera_name, position)
        self._inspected_end_rows[camera_name] = coverage.end_row

    def _locate_earlier_changes(self, camera_name: str) -> None:
        """Add meters to the changes that were recorded before the camera's row pitch was known."""
        changes = []
        for change in self.history.changes:
            if change.camera == camera_name and change.position_m is None:
                _, position_m = self._locate_row(camera_name, change.row)
                changes.append(change.model_copy(update={"position_m": position_m}))
            else:
                changes.append(change)
        self.history.changes = changes

    def _locate_row(self, camera_name: str, row: int) -> tuple[int, float | None]:
        row_pitch_mm = self._row_pitches_mm.get(camera_name)
        return row, None if row_pitch_mm is None else round(row * row_pitch_mm / 1000, 4)
