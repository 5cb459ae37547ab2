"""The `[[cameras]]` and `[line]` tables."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from edge.config.base import ConfigSection, NonNegativeNumber, PositiveNumber, ShortName
from edge.domain.source_spec import ScanMode

Face = Literal["top", "bottom"]
PixelSizeMm = Annotated[float, Field(ge=0.001, le=100)]


class CameraConfig(ConfigSection):
    """One camera: its source, its position on the line, its scale and its image quality limits."""

    name: ShortName = Field(
        "camera",
        description="The camera's name, which is stored with every event. It must be unique.",
    )
    source: str | None = Field(
        None,
        description="The frame source: `aravis:NAME` (GigE Vision or USB3 Vision), "
        "`rtsp://HOST/PATH`, `/dev/videoN`, `gst:PIPELINE`, a video file, a directory "
        "of images, or `sim`.",
    )
    mode: ScanMode | None = Field(
        None,
        description="With `line`, frames are consecutive rows of one strip. With `area`, frames "
        "are views that may overlap. The default is `area` for video files, RTSP and "
        "V4L2, and `line` for other sources.",
    )
    bit_depth: Literal[8, 10, 12, 14, 16] | None = Field(
        None,
        description="The number of significant bits in 16-bit pixels. If unset, 16 is assumed "
        "once a pixel reaches 16,384, and a darker first image is an error.",
    )
    features: dict[str, bool | int | float | str] = Field(
        default_factory=dict,
        description="GenICam features of an `aravis:` camera, set in this order at every "
        "connection. The key `Feature[Value]` first sets the feature's selector to "
        "`Value`.",
    )
    timeout_s: PositiveNumber = Field(
        5,
        description="Seconds without a frame after which a gap is recorded and the camera is "
        "reported as not inspecting, unless the line is known to be stopped.",
    )
    max_wait_s: PositiveNumber = Field(
        0.25,
        description="The longest time, in seconds, that rows wait for their first inspection on a "
        "slow or stopped line, in `line` mode.",
    )
    rotate_deg: Literal[0, 90, 180, 270] = Field(
        0,
        description="Clockwise rotation of each frame, in degrees. Choose it so that the strip "
        "moves up the image.",
    )

    face: Face = Field("top", description="The face of the strip that the camera inspects.")
    drive_side: Literal["left", "right"] = Field(
        "left",
        description="The side of the image that shows the line's drive side. Positions across the "
        "strip are measured from that edge.",
    )
    offset_mm: float = Field(
        0,
        ge=-1e4,
        le=1e4,
        description="The distance in mm from the strip's drive-side edge to the image border on "
        "that side; negative if the edge is in view. It is used when the edge is not "
        "detected.",
    )
    distance_m: float = Field(
        0,
        ge=0,
        le=1e4,
        description="The distance in meters down the line from the point that the coil signal and "
        "the length counter refer to. For an area camera, measure to where the strip "
        "enters its view.",
    )
    mm_per_px: PixelSizeMm | None = Field(
        None,
        description="The size of a pixel across the strip, in mm. `edge-inspect check "
        "--strip-width-mm` measures it. If unset, events have no position or size in "
        "mm across the strip.",
    )
    row_pitch_mm: PixelSizeMm | None = Field(
        None,
        description="The strip travel for each image row, in mm. Set it for an encoder-triggered "
        "camera, or for an area camera with non-square pixels. Rows of a free-running "
        "camera on a variable-speed line are resampled to this pitch.",
    )
    rows_per_s: PositiveNumber | None = Field(
        None,
        description="The line rate of a free-running camera, in rows per second. Rows are then "
        "positioned from the line's length or speed. It requires `mm_per_px` or "
        "`row_pitch_mm`.",
    )

    min_brightness: float = Field(
        28,
        ge=0,
        le=255,
        description="Rows darker than this gray level are recorded as a gap. `edge-inspect check` "
        "shows the current value, and 0 disables this test and those "
        "for a partly failed lamp.",
    )
    min_focus: NonNegativeNumber = Field(
        0.8,
        description="Rows whose surface texture is weaker than this, in gray levels, are recorded "
        "as an `out_of_focus` gap, as are rows whose texture is only sensor noise. "
        "`edge-inspect check` shows the current value. A value below the default "
        "relaxes both tests, and 0 disables them.",
    )
    min_width_px: NonNegativeNumber = Field(
        0,
        description="Rows in which the visible strip is narrower than this, in pixels, are "
        "recorded as a `partly_dark` gap. A failed lamp is detected without it.",
    )

    @model_validator(mode="after")
    def _require_scale_for_free_running_camera(self) -> "CameraConfig":
        if self.rows_per_s and not (self.mm_per_px or self.row_pitch_mm):
            raise ValueError("rows_per_s needs mm_per_px, the pitch that rows are resampled to")
        return self


class LineConfig(ConfigSection):
    """The production line: its speed, its default product and its rolls."""

    speed_m_min: PositiveNumber | None = Field(
        None,
        description="The line speed in m/min. Set it only for a line that runs at one speed and "
        "has no PLC to report it.",
    )
    top_speed_m_min: PositiveNumber | None = Field(
        None,
        description="The maximum line speed in m/min. `edge-inspect check` fails if the cameras "
        "or the appliance cannot keep up with it.",
    )
    stale_s: PositiveNumber = Field(
        3,
        description="Seconds for which the length, speed and state from the plant remain valid. "
        "Values that are not repeated within this time are treated as unknown.",
    )
    product: ShortName = Field(
        "default", description="The product of a coil whose signal does not name one."
    )
    rolls_mm: dict[ShortName, PositiveNumber] = Field(
        default_factory=dict,
        description="Roll diameters in mm, by roll name. A periodic defect is attributed to the "
        "roll whose circumference is within 4% of its pitch.",
    )
