"""What a camera currently sees, for the live view and the clean tile sampler."""

from collections.abc import Sequence
from typing import NamedTuple

from edge.common.geometry import BoundingBox
from edge.domain.coil import Coil
from edge.domain.strip_edges import StripEdges
from edge.strip.imaging.row_buffer import RowBuffer


class Annotation(NamedTuple):
    """A bounding box to draw, in camera columns and coil rows."""

    box_px: BoundingBox
    score: float
    class_id: int


class Scene(NamedTuple):
    """A camera's latest rows and the detections on them. `class_id` indexes `class_names`."""

    row_buffer: RowBuffer
    annotations: tuple[Annotation, ...]
    class_names: Sequence[str]
    strip_edges: StripEdges
    coil: Coil
