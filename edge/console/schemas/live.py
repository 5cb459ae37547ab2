"""Response models of /api/live. Rows and bounding boxes are in strip pixel coordinates."""

from pydantic import BaseModel, Field

from edge.store.records import EventRecord


class LiveSlice(BaseModel):
    """Consecutive rows of the strip, as a JPEG image that may be scaled down."""

    id: int
    first_row: int = Field(serialization_alias="top")
    end_row: int = Field(serialization_alias="end", description="Exclusive.")
    jpeg_base64: str = Field(serialization_alias="jpeg", description="Base64-encoded.")


class LiveAnnotation(BaseModel):
    """A detection to draw on the live view."""

    box_px: list[int] = Field(description="x0, y0, x1, y1.")
    score: float
    class_name: str = Field(serialization_alias="class")


class CameraUpdate(BaseModel):
    """A camera's current run of adjoining slices."""

    name: str
    run_id: int = Field(serialization_alias="run")
    is_still_image: bool = Field(serialization_alias="still")
    is_sampled: bool = Field(
        serialization_alias="sampled",
        description="The line is too fast to follow, so only samples of the strip are shown.",
    )
    width_px: int
    slices: list[LiveSlice]
    annotations: list[LiveAnnotation] = Field(serialization_alias="marks")


class EmptyCameraUpdate(BaseModel):
    """A camera that has not delivered an image yet."""

    name: str
    run_id: None = Field(default=None, serialization_alias="run")


class RecentCoil(BaseModel):
    """A short summary of a stored coil."""

    id: int
    coil_name: str = Field(serialization_alias="coil")
    kind: str
    verdict: str | None
    outlook: str | None
    event_counts: dict[str, int] = Field(serialization_alias="classes")


class LiveResponse(BaseModel):
    """New image data, and the most recent stored events and coils."""

    cameras: list[CameraUpdate | EmptyCameraUpdate]
    events: list[EventRecord]
    coils: list[RecentCoil]
