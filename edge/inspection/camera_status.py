"""The live state of one camera pipeline."""

import math
from collections import Counter
from dataclasses import dataclass, field

from edge.config import CameraConfig
from edge.domain.camera_coverage import CameraCoverage
from edge.domain.coil import Coil
from edge.domain.frames import FrameLoss
from edge.domain.health import Health
from edge.domain.source_spec import ScanMode
from edge.strip.imaging.scene import Scene
from edge.strip.position.calibration import CameraCalibration
from edge.strip.position.odometer import LineReading
from edge.strip.quality.row_coverage import Gap

_GAP_DISPLAY_S = 5
"""A camera counts as not inspecting for this long after a gap."""
_MIN_STALL_TIMEOUT_S = 5
_IDLE_DELAY_S = 2
"""While no coil is open, a camera counts as idle once it has inspected nothing for this long."""


@dataclass
class CameraStatus:
    """Written by the pipeline's recorder thread, and copied by `Application` into snapshots.

    Counts are totals for this run, and times are monotonic.

    Attributes:
        settings: The camera's settings. Like `calibration`, they describe the rows that the
            detector receives, so both change when the camera is resampled to a model's pixel size.
        source_name: The source, without any password.
        last_heartbeat_time: When the pipeline last completed a message, from camera to store.
        coil: The coil under this camera.
        end_row: The end of that coil's rows that were inspected or are known to be lost.
        image_fault: What is wrong with the latest rows, such as darkness or blur.
        failure: The error with which the source ended.
    """

    settings: CameraConfig
    source_name: str
    mode: ScanMode
    is_live: bool
    calibration: CameraCalibration
    last_heartbeat_time: float
    scene: Scene | None = None
    coil: Coil | None = None
    coverage: CameraCoverage | None = None
    end_row: int = 0
    brightness: float | None = None
    focus: float | None = None
    image_fault: Gap | None = None
    last_gap: Gap | None = None
    failure: str | None = None
    inspected_pixel_count: int = 0
    inspected_row_count: int = 0
    gap_row_count: int = 0
    gap_counts: Counter[str] = field(default_factory=Counter)
    last_inspection_time: float = -math.inf
    last_gap_time: float = -math.inf
    finish_time: float | None = None

    @property
    def length_m(self) -> float | None:
        """The length of its coil that has passed the camera, or None without a scale."""
        pitch_mm = self.calibration.row_pitch_mm
        return self.end_row * pitch_mm / 1000 if pitch_mm else None

    def evaluate_health(self, reading: LineReading, outage: FrameLoss | None, now: float) -> Health:
        """Return the camera's health, given the line's state and any outage of its frames."""
        if self.failure:
            return Health("not inspecting", self.failure)
        if self.finish_time:
            return Health("finished", "the source has ended")
        stall_s = now - self.last_heartbeat_time
        if self.is_live and stall_s > max(self.settings.timeout_s, _MIN_STALL_TIMEOUT_S):
            return Health("not inspecting", f"the pipeline has been stalled for {stall_s:.0f} s")
        idle_reason = None
        if reading.is_idle:
            idle_reason = f"the line is {reading.state}"
        elif self.coil and not self.coil.is_open:
            idle_reason = "no coil is open"
        if fault := outage or self.image_fault:
            if idle_reason and fault.cause not in ("camera_lost", "flood"):
                return Health("idle", idle_reason)
            return Health("not inspecting", fault.detail)
        if self.last_gap and now - self.last_gap_time < _GAP_DISPLAY_S:
            return Health("not inspecting", self.last_gap.detail)
        if idle_reason and (reading.is_idle or now - self.last_inspection_time > _IDLE_DELAY_S):
            return Health("idle", idle_reason)
        if self.scene is None:
            return Health("starting", "waiting for the first frame")
        return Health("inspecting")
