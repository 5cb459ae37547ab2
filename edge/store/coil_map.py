"""The coil map: defects and gaps by length and width, with one lane for each face."""

import dataclasses
import sqlite3
from typing import Literal

from typing_extensions import TypedDict

from edge.domain.camera_coverage import CameraCoverage
from edge.store.sql import SqlParameters, select_rows
from edge.store.verdicts import get_camera_coverage
from edge.store.widths import get_narrowest_runs
from edge.strip.grading.coverage import compute_strip_width_mm

MAX_INDIVIDUAL_MARKS = 1500
"""A section with more defects than this is aggregated on a grid."""
_GRID_CELLS_ALONG = 150
_GRID_CELLS_ACROSS = 12
_MAX_UNAGGREGATED_MARKS = 300
_GAP_BIN_COUNT = 1000
_WIDTH_BIN_COUNT = 500
_RECENT_EVENT_COUNT = 200

MapCoordinate = int | float
"""A position or size in a unit of the map's axes. Rows and pixels stay integers in JSON."""

MapMark = TypedDict(
    "MapMark",
    {
        "id": int,
        "lane": str,
        "class": str,
        "start": MapCoordinate,
        "end": MapCoordinate,
        # These are None for an event that was stored before its camera was calibrated.
        "left": MapCoordinate | None,
        "right": MapCoordinate | None,
        "review": str | None,
        "count": int,
    },
)
"""A defect on the map. It represents `count` defects of its grid cell."""


class MapGap(TypedDict):
    """An uninspected section that represents `count` gaps. `end` is null if it is unknown."""

    lane: str
    camera: str
    cause: str
    detail: str
    start: MapCoordinate
    end: MapCoordinate | None
    count: int


class MapWidth(TypedDict):
    """The steel that one camera saw in an inspected section.

    `near_edge` (on the drive side) and `far_edge` are positions across the line, in the frame of
    `offset_mm`, and are null if out of view. `width` is that of the visible steel.
    """

    lane: str
    camera: str
    start: MapCoordinate
    end: MapCoordinate
    near_edge: MapCoordinate | None
    far_edge: MapCoordinate | None
    width: MapCoordinate


class CoilMap(TypedDict):
    """A section of a coil's map. `along` and `across` are the units of its coordinates."""

    coil_id: int
    along: Literal["m", "rows"]
    across: Literal["mm", "px"]
    length: MapCoordinate
    width: MapCoordinate
    lanes: list[str]
    marks: list[MapMark]
    gaps: list[MapGap]
    widths: list[MapWidth]


@dataclasses.dataclass(frozen=True, kw_only=True)
class MapAxes:
    """The units and extent of a coil's map. Unless all cameras are calibrated, it is in pixels.

    Attributes:
        length: The coil's length in `along_unit`.
        width: The strip's width in `across_unit`.
        lanes: The faces, or the cameras if there is no calibration to place them side by side.
    """

    coil_id: int
    along_unit: Literal["m", "rows"]
    across_unit: Literal["mm", "px"]
    length: float
    width: float
    lanes: list[str]
    camera_coverage: list[CameraCoverage]

    def get_lane(self, coverage: CameraCoverage) -> str:
        return coverage.face if self.across_unit == "mm" else coverage.camera

    def get_row_length(self, coverage: CameraCoverage) -> float:
        """Return the length of one of a camera's rows in `along_unit`."""
        return (coverage.row_pitch_mm or 0) / 1000 if self.along_unit == "m" else 1


def get_coil_map(
    db: sqlite3.Connection, axes: MapAxes, start: float, end: float, class_name: str | None = None
) -> CoilMap:
    """Return the map between `start` and `end`, optionally with the marks of only one class."""
    return {
        "coil_id": axes.coil_id,
        "along": axes.along_unit,
        "across": axes.across_unit,
        "length": axes.length,
        "width": axes.width,
        "lanes": axes.lanes,
        "marks": get_map_marks(db, axes, start, end, class_name),
        "gaps": get_map_gaps(db, axes, start, end),
        "widths": get_map_widths(db, axes, start, end),
    }


def get_map_axes(db: sqlite3.Connection, coil_id: int) -> MapAxes:
    """Determine the units, extent and lanes of a coil's map."""
    coverages = get_camera_coverage(db, coil_id) or _infer_camera_coverage(db, coil_id)
    has_row_pitch = coverages and all(coverage.row_pitch_mm for coverage in coverages)
    has_pixel_size = coverages and all(coverage.mm_per_px for coverage in coverages)
    axes = MapAxes(
        coil_id=coil_id,
        along_unit="m" if has_row_pitch else "rows",
        across_unit="mm" if has_pixel_size else "px",
        length=0,
        width=0,
        lanes=[],
        camera_coverage=coverages,
    )

    # Inference on a partial band finds defects in rows that the coverage does not include yet.
    _, end_column, _, right_column = _get_extent_columns(axes)
    length, width = db.execute(
        f"""SELECT coalesce(max({end_column}), 0), coalesce(max({right_column}), 0)
        FROM (SELECT * FROM events WHERE coil_id = :coil_id
            ORDER BY id DESC LIMIT {_RECENT_EVENT_COUNT})""",
        {"coil_id": coil_id},
    ).fetchone()
    lane_widths: dict[str, float] = {}
    for coverage in coverages:
        lane = axes.get_lane(coverage)
        pixel_size = (coverage.mm_per_px or 1) if has_pixel_size else 1
        lane_widths[lane] = lane_widths.get(lane, 0) + coverage.width_px * pixel_size
        length = max(length, coverage.last_row * axes.get_row_length(coverage))
    measured_width = compute_strip_width_mm(coverages) if has_pixel_size else None
    width = max(width, measured_width or max(lane_widths.values(), default=0))
    lanes = sorted(lane_widths, key=lambda lane: (lane != "top", lane))
    return dataclasses.replace(axes, length=length, width=width, lanes=lanes)


def get_map_marks(
    db: sqlite3.Connection, axes: MapAxes, start: float, end: float, class_name: str | None = None
) -> list[MapMark]:
    """Return the defects between `start` and `end`, which are in `axes.along_unit`.

    If there are more than `MAX_INDIVIDUAL_MARKS`, dismissed defects are omitted, and the defect
    with the highest score represents each grid cell. Defects that are longer than a cell or that
    caused the verdict are still returned individually.
    """
    start_column, end_column, left_column, right_column = _get_extent_columns(axes)
    lane_expression = "coalesce(face, 'top')" if axes.across_unit == "mm" else "camera"
    columns = f"""id, {lane_expression} AS lane, class, review,
        {start_column} AS mark_start, {end_column} AS mark_end,
        {left_column} AS mark_left, {right_column} AS mark_right"""
    from_section = f"""FROM events
        WHERE coil_id = :coil_id AND {end_column} >= :start AND {start_column} <= :end
        AND state != 'withdrawn' AND (:class_name IS NULL OR class = :class_name)"""
    parameters = {
        "coil_id": axes.coil_id,
        "start": start,
        "end": end,
        "class_name": class_name,
        "cell_length": (end - start) / _GRID_CELLS_ALONG or 1,
        "cell_width": axes.width / _GRID_CELLS_ACROSS or 1,
    }
    query = f"SELECT {columns}, 1 AS event_count {from_section} LIMIT {MAX_INDIVIDUAL_MARKS + 1}"
    rows = select_rows(db, query, parameters).fetchall()
    if len(rows) > MAX_INDIVIDUAL_MARKS:
        from_section += " AND review IS NOT 'dismissed'"
        rows = _select_aggregated_marks(db, axes, columns, from_section, parameters)
    return [
        {
            "id": row["id"],
            "lane": row["lane"],
            "class": row["class"],
            "start": row["mark_start"],
            "end": row["mark_end"],
            "left": row["mark_left"],
            "right": row["mark_right"],
            "review": row["review"],
            "count": row["event_count"],
        }
        for row in rows
    ]


def get_map_gaps(db: sqlite3.Connection, axes: MapAxes, start: float, end: float) -> list[MapGap]:
    """Return the gaps between `start` and `end`. Gaps too close to distinguish are merged."""
    gaps: list[MapGap] = []
    for coverage in axes.camera_coverage:
        row_length = axes.get_row_length(coverage)
        rows = select_rows(
            db,
            """SELECT cause, detail, min(start_row) AS first_row, max(end_row) AS last_row,
                count(*) AS gap_count
            FROM gaps WHERE coil_id = :coil_id AND camera = :camera
                AND coalesce(end_row, start_row) >= :start_row AND start_row <= :end_row
            GROUP BY CAST(start_row / :rows_per_bin AS INT), cause ORDER BY first_row""",
            {
                "coil_id": axes.coil_id,
                "camera": coverage.camera,
                "start_row": start / row_length,
                "end_row": end / row_length,
                "rows_per_bin": max(1.0, (end - start) / row_length / _GAP_BIN_COUNT),
            },
        )
        gaps += [
            {
                "lane": axes.get_lane(coverage),
                "camera": coverage.camera,
                "cause": row["cause"],
                "detail": row["detail"],
                "start": row["first_row"] * row_length,
                "end": None if row["last_row"] is None else row["last_row"] * row_length,
                "count": row["gap_count"],
            }
            for row in rows
        ]
    return gaps


def get_map_widths(
    db: sqlite3.Connection, axes: MapAxes, start: float, end: float
) -> list[MapWidth]:
    """Return the measured widths. Of sections too close to distinguish, the narrowest is given."""
    widths: list[MapWidth] = []
    for coverage in axes.camera_coverage:
        row_length = axes.get_row_length(coverage)
        row_range = start / row_length, end / row_length
        for run in get_narrowest_runs(
            db, axes.coil_id, coverage.camera, row_range, _WIDTH_BIN_COUNT
        ):
            near, far = run.steel_range_px
            if axes.across_unit == "mm":
                near, far = run.convert_to_line_position(near), run.convert_to_line_position(far)
            widths.append(
                {
                    "lane": axes.get_lane(coverage),
                    "camera": coverage.camera,
                    "start": run.start_row * row_length,
                    "end": run.end_row * row_length,
                    "near_edge": None if run.near_px is None else round(near, 1),
                    "far_edge": None if run.far_px is None else round(far, 1),
                    "width": round(far - near, 1),
                }
            )
    return widths


def _select_aggregated_marks(
    db: sqlite3.Connection,
    axes: MapAxes,
    columns: str,
    from_section: str,
    parameters: SqlParameters,
) -> list[sqlite3.Row]:
    """Select the long and decisive defects individually, and one defect for each grid cell."""
    start_column, end_column, left_column, _ = _get_extent_columns(axes)
    defect_length = f"{end_column} - {start_column}"
    is_decisive = """id IN (SELECT event.value FROM coils, json_each(reasons) AS reason,
        json_each(reason.value, '$.events') AS event WHERE coils.id = :coil_id)"""
    individual_rows = select_rows(
        db,
        f"""SELECT {columns}, 1 AS event_count {from_section}
        AND ({defect_length} > :cell_length OR {is_decisive})
        ORDER BY {is_decisive} DESC, {defect_length} DESC LIMIT {_MAX_UNAGGREGATED_MARKS}""",
        parameters,
    ).fetchall()
    individual_ids = ", ".join(str(row["id"]) for row in individual_rows)
    # With `max(score)` selected, SQLite takes the other columns from the row that has the maximum.
    cell_rows = select_rows(
        db,
        f"""SELECT {columns}, count(*) AS event_count, max(score) {from_section}
        AND id NOT IN ({individual_ids})
        GROUP BY CAST({start_column} / :cell_length AS INT) * 1000
            + CAST({left_column} / :cell_width AS INT), lane""",
        parameters,
    ).fetchall()
    return individual_rows + cell_rows


def _infer_camera_coverage(db: sqlite3.Connection, coil_id: int) -> list[CameraCoverage]:
    """Estimate coverage from events and gaps, for a coil from a version 1 store, which has none."""
    query = """SELECT camera, max(y1), max(crop_x1) FROM (
        SELECT camera, y1, crop_x1 FROM events WHERE coil_id = :coil_id UNION ALL
        SELECT camera, coalesce(end_row, start_row), 0 FROM gaps WHERE coil_id = :coil_id
    ) GROUP BY camera"""
    return [
        CameraCoverage(
            camera=camera,
            face="top",
            mm_per_px=None,
            row_pitch_mm=None,
            end_row=end_row,
            width_px=width_px,
        )
        for camera, end_row, width_px in db.execute(query, {"coil_id": coil_id})
    ]


def _get_extent_columns(axes: MapAxes) -> tuple[str, str, str, str]:
    """Return the `events` columns for a defect's start, end, left and right in the map's units."""
    start, end = ("start_m", "end_m") if axes.along_unit == "m" else ("y0", "y1")
    left, right = ("left_mm", "right_mm") if axes.across_unit == "mm" else ("x0", "x1")
    return start, end, left, right
