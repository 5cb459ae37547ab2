"""Immutable snapshots of the daemon's state. HTTP, Modbus, MQTT and systemd all read these."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from edge.config import CameraConfig
from edge.domain.alarm import Alarm
from edge.domain.camera_coverage import CameraCoverage
from edge.domain.coil import Coil
from edge.domain.health import Health
from edge.domain.link_status import LinkStatus
from edge.domain.source_spec import ScanMode
from edge.line.alarms import ShelvedClass
from edge.store.verdicts import LatestVerdict
from edge.strip.imaging.scene import Scene
from edge.strip.position.calibration import CameraCalibration
from edge.strip.tracking.event_tracker import Event


@dataclass(frozen=True)
class CameraSnapshot:
    """One camera. Counts are totals for this run.

    Attributes:
        source_name: The source, without any password.
        coil_id: The coil under this camera, which may be behind the one at the signal point.
        length_m: How much of that coil has passed the camera, or None without a scale.
        gap_counts: The number of gaps, by cause.
    """

    settings: CameraConfig
    source_name: str
    mode: ScanMode
    calibration: CameraCalibration
    health: Health
    scene: Scene | None
    coil_id: int | None
    length_m: float | None
    coverage: CameraCoverage | None
    brightness: float | None
    focus: float | None
    inspected_pixel_count: int
    inspected_row_count: int
    gap_row_count: int
    gap_counts: Mapping[str, int]


@dataclass(frozen=True)
class ActiveModel:
    """The model that inspects the coil at the signal point. `thresholds` is by class name."""

    name: str
    digest: str
    runtime_name: str
    is_taught: bool
    class_names: Sequence[str]
    thresholds: Mapping[str, float]


@dataclass(frozen=True)
class LastDefect:
    """The most recent event. `class_index` is None if the active model lacks its class."""

    event: Event
    coil_name: str
    class_index: int | None


@dataclass(frozen=True)
class StatusSnapshot:
    """The whole appliance at one moment.

    Attributes:
        health: That of the camera in the worst state.
        problems: Conditions that need attention although inspection continues.
        coil: The coil at the signal point.
        coil_event_counts: That coil's events in this run, by class name.
        total_event_counts: All events of this run by class name, including any withdrawn later.
        alarms: The unacknowledged alarms, oldest first.
        latest_verdict: That of the coil that was graded last.
    """

    health: Health
    problems: Sequence[str]
    uptime_s: float
    cameras: Sequence[CameraSnapshot]
    coil: Coil
    coil_event_counts: Mapping[str, int]
    total_event_counts: Mapping[str, int]
    last_defect: LastDefect | None
    speed_m_s: float | None
    is_line_data_stale: bool
    model: ActiveModel
    alarms: Sequence[Alarm]
    raised_alarm_count: int
    shelved_classes: Sequence[ShelvedClass]
    links: Sequence[LinkStatus]
    latest_verdict: LatestVerdict | None


@dataclass(frozen=True)
class InferenceLoad:
    """`samples` holds the pixel count and the duration in seconds of each recent window."""

    samples: Sequence[tuple[int, float]]
    thread_count: int
