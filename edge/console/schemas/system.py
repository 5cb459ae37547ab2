"""Response models of /api/system."""

from pydantic import BaseModel, Field

from edge.console.schemas.status import CameraSummary
from edge.domain.source_spec import ScanMode
from edge.store.disk_usage import DiskUsage


class CameraDetail(CameraSummary):
    """A camera's source, image quality and coverage since the daemon started."""

    source: str
    mode: ScanMode
    width_px: int | None
    brightness: float | None
    min_brightness: float
    focus: float | None
    min_focus: float
    inspected_fraction: float | None = Field(serialization_alias="inspected_share")
    gap_counts: dict[str, int] = Field(serialization_alias="gaps", description="By cause.")


class LoadSummary(BaseModel):
    """The rate that the cameras deliver, and the rate that the appliance could inspect."""

    rate_mpx_s: float
    capacity_mpx_s: float | None


class ActiveModelDetail(BaseModel):
    """The model that inspects the current coil."""

    name: str
    digest: str
    runtime: str
    is_taught: bool = Field(serialization_alias="taught")
    is_accepted: bool = Field(serialization_alias="accepted")
    evidence: str = Field(description="The recall that was measured on this line, or `none`.")
    may_pass: bool = Field(description="Whether the model may pass a coil of the current product.")
    approval_faults: list[str] = Field(description="The reasons why it may not.")
    thresholds: dict[str, float]


class LinkSummary(BaseModel):
    """The state of a plant link."""

    name: str
    is_connected: bool = Field(serialization_alias="connected")
    detail: str


class SystemResponse(BaseModel):
    """Diagnostic information about the appliance."""

    version: str
    uptime_s: float = Field(serialization_alias="running_s")
    problems: list[str]
    cameras: list[CameraDetail]
    load: LoadSummary
    model: ActiveModelDetail
    disk: DiskUsage
    links: list[LinkSummary]
