"""How much of a coil one camera has inspected."""

from typing import Literal, NamedTuple

WidthFindingKind = Literal["lane", "edge", "scale", "shortfall", "unconfirmed", "declared_partial"]


class WidthFinding(NamedTuple):
    """Coil rows in which a camera's face is not known to be covered across the whole strip.

    They count as not inspected, unless `kind` is "declared_partial".
    """

    kind: WidthFindingKind
    detail: str
    start_row: int
    end_row: int


class CameraCoverage(NamedTuple):
    """The row counts and geometry of one camera for one coil.

    Rows count from the coil's head. Every row before `end_row` is inspected, idle or in a gap.

    Attributes:
        camera: The camera's name.
        face: The face of the strip that the camera inspects.
        mm_per_px: The pixel size across the strip, or None if uncalibrated.
        row_pitch_mm: The distance between rows along the strip, or None if uncalibrated.
        end_row: The number of rows accounted for.
        inspected_rows: The number of rows that were inspected.
        idle_rows: The number of rows that showed no strip while the PLC reported an idle line.
        width_px: The width of the camera's image.
        near_edge_mm: The last measured position of the drive-side edge, in the same frame as the
            cameras' `offset_mm`. None if that edge is out of view.
        far_edge_mm: The same for the opposite edge.
        drive_side: The side of the image, "left" or "right", on which the drive side lies.
        tail_row: The row at which the strip ended, if only idle rows have arrived since.
        width_findings: Derived from the stored edges when the coil is graded, and not stored.
    """

    camera: str
    face: str
    mm_per_px: float | None
    row_pitch_mm: float | None
    end_row: int = 0
    inspected_rows: int = 0
    idle_rows: int = 0
    width_px: int = 0
    near_edge_mm: float | None = None
    far_edge_mm: float | None = None
    drive_side: str = "left"
    tail_row: int | None = None
    width_findings: tuple[WidthFinding, ...] = ()

    @property
    def last_row(self) -> int:
        """The exclusive end row of the strip, without trailing idle rows."""
        return self.end_row if self.tail_row is None else self.tail_row

    @property
    def length_m(self) -> float | None:
        """The strip length up to `last_row`, or None if the row pitch is unknown."""
        if self.row_pitch_mm is None:
            return None
        return self.last_row * self.row_pitch_mm / 1000
