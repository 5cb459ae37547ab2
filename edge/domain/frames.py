"""The items that a frame source delivers, and the size limits of a frame."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from edge.common.errors import UserError
from edge.common.types import GrayImage

MAX_WIDTH_PX = 16_384
MAX_PIXELS = 128_000_000

LossCause = Literal[
    "unreadable",
    "dropped",
    "camera_lost",
    "no_frames",
    "line_data",
    "coil_signal",
    "restart",
    "dark",
    "partly_dark",
    "saturated",
    "frozen",
    "out_of_focus",
    "flood",
    "storage",
]
"""Why rows were not inspected. These values are stored and published as a gap's `cause`."""


@dataclass(frozen=True)
class FrameLoss:
    """Frames that are missing at this position in a stream.

    The field names are keys in a recording's index.

    Attributes:
        cause: The category of the loss.
        detail: An explanation for the operator.
        rows: The number of missing rows, or None if it is unknown.
    """

    cause: LossCause
    detail: str
    rows: int | None = None


class CaptureItem(NamedTuple):
    """A frame or a loss, with its arrival time.

    Attributes:
        content: The frame or loss. None means that nothing arrived up to `timestamp`.
        timestamp: Seconds on the monotonic clock.
    """

    content: GrayImage | FrameLoss | None
    timestamp: float


def check_image_size(width: int, height: int) -> None:
    """Raise a `UserError` if an image exceeds `MAX_WIDTH_PX` or `MAX_PIXELS`."""
    if width > MAX_WIDTH_PX or width * height > MAX_PIXELS:
        raise UserError(
            f"an image of {width}×{height} exceeds the limit of {MAX_WIDTH_PX} px in width and "
            f"{MAX_PIXELS // 10**6} Mpx in total: split it or scale it down"
        )
