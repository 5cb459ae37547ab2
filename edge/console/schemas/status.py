"""Response models of /healthz and /api/status."""

from pydantic import BaseModel, Field

from edge.application.status import CameraSnapshot
from edge.common.errors import escape_unprintable
from edge.config.console import AccessRight
from edge.domain.coil import CoilKind
from edge.domain.health import HealthState
from edge.domain.source_spec import ScanMode


class HealthResponse(BaseModel):
    """The state of the least healthy camera, and problems that do not stop inspection."""

    state: HealthState
    reason: str
    problems: list[str]


class CameraSummary(BaseModel):
    """A camera's mounting, health and calibration."""

    name: str
    face: str
    drive_side: str
    state: HealthState
    reason: str
    mm_per_px: float | None
    row_pitch_mm: float | None

    @staticmethod
    def from_snapshot(camera: CameraSnapshot) -> "CameraSummary":
        return CameraSummary(
            name=camera.settings.name,
            face=camera.settings.face,
            drive_side=camera.settings.drive_side,
            state=camera.health.state,
            reason=escape_unprintable(camera.health.reason),
            mm_per_px=camera.calibration.mm_per_px,
            row_pitch_mm=camera.calibration.row_pitch_mm,
        )


class ClassSummary(BaseModel):
    """A defect class, its display color, and its number of events on the current coil."""

    name: str
    color: str = Field(serialization_alias="colour")
    event_count: int = Field(serialization_alias="events")


class AlarmSummary(BaseModel):
    """An unacknowledged alarm."""

    number: int
    kind: str
    text: str
    time: str
    event_id: int | None = Field(serialization_alias="event")


class ShelvedClassSummary(BaseModel):
    """A class whose alarms are shelved."""

    class_name: str = Field(serialization_alias="class")
    remaining_s: int = Field(serialization_alias="left_s")
    actor: str = Field(serialization_alias="person")


class UserSummary(BaseModel):
    """The sender of the request. The name is null unless the token belongs to a named user."""

    name: str | None
    rights: list[AccessRight]


class StatusResponse(HealthResponse):
    """The current state of the appliance and the line."""

    first_camera_name: str = Field(serialization_alias="camera")
    first_camera_mode: ScanMode = Field(serialization_alias="mode")
    cameras: list[CameraSummary]
    coil_name: str = Field(serialization_alias="coil")
    coil_id: int
    coil_kind: CoilKind
    product: str
    products: list[str] = Field(description="Every configured product.")
    length_m: float | None = Field(description="The length of the coil that has passed so far.")
    speed_m_min: float | None
    model: str
    runtime: str
    inspected_pixel_count: int = Field(serialization_alias="inspected_px")
    gap_count: int = Field(serialization_alias="gaps")
    classes: list[ClassSummary]
    alarms: list[AlarmSummary]
    shelved_classes: list[ShelvedClassSummary] = Field(serialization_alias="shelved")
    viewer_count: int = Field(serialization_alias="viewers", description="Open MJPEG streams.")
    rendered_frame_count: int = Field(serialization_alias="pictures_drawn")
    user: UserSummary
