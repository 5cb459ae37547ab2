"""The strip edges that one camera measured along a coil."""

from typing import NamedTuple


class WidthRun(NamedTuple):
    """Consecutive inspected rows in which the edges stayed in the same columns.

    Attributes:
        start_row: The first coil row.
        end_row: The exclusive last coil row.
        near_px: The distance of the drive-side edge from the image border on the drive side, or
            None if that edge is out of view.
        far_px: The distance of the opposite edge from the same border, or None likewise.
        view_width_px: The width of the image.
        mm_per_px: The pixel size across the strip, or None if uncalibrated.
        offset_mm: The position of that border across the line.
        has_unconfirmed_edge: Whether the image suggests that an edge is a failed lamp's border.
    """

    start_row: int
    end_row: int
    near_px: float | None
    far_px: float | None
    view_width_px: int
    mm_per_px: float | None
    offset_mm: float = 0
    has_unconfirmed_edge: bool = False

    @property
    def steel_range_px(self) -> tuple[float, float]:
        """The visible steel, which extends to the image border where no edge is in view."""
        return self.near_px or 0, self.view_width_px if self.far_px is None else self.far_px

    def convert_to_line_position(self, column_px: float) -> float:
        """Return a column's position across the line in mm, or in pixels if uncalibrated."""
        return self.offset_mm + column_px * self.mm_per_px if self.mm_per_px else column_px
