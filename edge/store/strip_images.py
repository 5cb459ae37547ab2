"""Rendering of a section of strip from its stored thumbnails, aligned with the coil map."""

import sqlite3

import cv2
import numpy as np

from edge.common.types import GrayImage
from edge.domain.camera_coverage import CameraCoverage
from edge.store.coil_map import MapAxes
from edge.store.sql import select_rows

_IMAGE_LENGTH_PX = 1600
_IMAGE_WIDTH_PX = 256
_JPEG_QUALITY = 80
_MIN_COLUMNS_PER_THUMBNAIL = 8
"""Decoding every thumbnail of a coil takes seconds, so one is sampled for this many columns."""
_MAX_COLUMNS_FOR_REDUCED_DECODING = 32
_SELECT_THUMBNAILS = """SELECT start_row, end_row, width_px, drive_edge_px, jpeg FROM tiles
    WHERE coil_id = :coil_id AND camera = :camera"""


def render_strip_jpeg(
    db: sqlite3.Connection, axes: MapAxes, lane: str, start: float, end: float
) -> bytes:
    """Render one lane of the map between `start` and `end`, which are in `axes.along_unit`.

    The head is on the left and the drive side is at the top. Areas without a thumbnail are black.
    """
    image = np.zeros((_IMAGE_WIDTH_PX, _IMAGE_LENGTH_PX), np.uint8)
    for coverage in axes.camera_coverage:
        if axes.get_lane(coverage) == lane and end > start and axes.width:
            _draw_camera(db, axes, coverage, image, start, end)
    _, jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])
    return jpeg.tobytes()


def _draw_camera(
    db: sqlite3.Connection,
    axes: MapAxes,
    coverage: CameraCoverage,
    image: GrayImage,
    start: float,
    end: float,
) -> None:
    """Draw one camera's thumbnails into `image`, whose columns run along the strip."""
    row_length = axes.get_row_length(coverage)
    first_row = start / row_length
    rows_per_column = (end - start) / row_length / _IMAGE_LENGTH_PX
    column = 0
    while column < _IMAGE_LENGTH_PX:
        row = first_row + (column + 0.5) * rows_per_column
        thumbnail = _find_thumbnail(db, axes.coil_id, coverage.camera, row)
        if thumbnail is None:
            return
        if thumbnail["start_row"] > row:
            column = max(column, round((thumbnail["start_row"] - first_row) / rows_per_column))
        end_column = round((thumbnail["end_row"] - first_row) / rows_per_column)
        end_column = min(_IMAGE_LENGTH_PX, max(column + _MIN_COLUMNS_PER_THUMBNAIL, end_column))
        pixels = _decode_thumbnail(thumbnail, rows_per_column)
        if pixels is not None and column < end_column:
            camera_columns = _compute_camera_columns(axes, coverage, thumbnail["drive_edge_px"])
            coil_rows = first_row + (np.arange(column, end_column) + 0.5) * rows_per_column
            patch = _sample_thumbnail(thumbnail, pixels, camera_columns, coil_rows)
            is_in_view = (camera_columns >= 0) & (camera_columns <= thumbnail["width_px"])
            image[is_in_view, column:end_column] = patch[is_in_view]
        column = end_column


def _find_thumbnail(
    db: sqlite3.Connection, coil_id: int, camera: str, row: float
) -> sqlite3.Row | None:
    """Return the thumbnail that contains a coil row, or else the next one after that row."""
    parameters = {"coil_id": coil_id, "camera": camera, "row": row}
    query = f"{_SELECT_THUMBNAILS} AND start_row <= :row ORDER BY start_row DESC LIMIT 1"
    thumbnail: sqlite3.Row | None = select_rows(db, query, parameters).fetchone()
    if thumbnail is None or thumbnail["end_row"] <= row:
        query = f"{_SELECT_THUMBNAILS} AND start_row > :row ORDER BY start_row LIMIT 1"
        thumbnail = select_rows(db, query, parameters).fetchone()
    return thumbnail


def _decode_thumbnail(thumbnail: sqlite3.Row, rows_per_column: float) -> cv2.typing.MatLike | None:
    """Decode a thumbnail, and reduce its height to the number of output columns that it spans."""
    column_count = round((thumbnail["end_row"] - thumbnail["start_row"]) / rows_per_column)
    is_small = column_count <= _MAX_COLUMNS_FOR_REDUCED_DECODING
    mode = cv2.IMREAD_REDUCED_GRAYSCALE_4 if is_small else cv2.IMREAD_GRAYSCALE
    pixels = cv2.imdecode(np.frombuffer(thumbnail["jpeg"], np.uint8), mode)
    if pixels is None:
        return None
    height, width = pixels.shape
    size = width, max(1, min(height, column_count))
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


def _compute_camera_columns(
    axes: MapAxes, coverage: CameraCoverage, drive_edge_px: float
) -> np.ndarray:
    """Return the camera's pixel column for each row of the output image."""
    positions = (np.arange(_IMAGE_WIDTH_PX) + 0.5) * axes.width / _IMAGE_WIDTH_PX
    if axes.across_unit == "px":
        return positions
    direction = 1 if coverage.drive_side == "left" else -1
    return drive_edge_px + direction * positions / (coverage.mm_per_px or 1)


def _sample_thumbnail(
    thumbnail: sqlite3.Row,
    pixels: cv2.typing.MatLike,
    camera_columns: np.ndarray,
    coil_rows: np.ndarray,
) -> cv2.typing.MatLike:
    """Interpolate decoded `pixels` into a patch of shape (camera columns, coil rows)."""
    height, width = pixels.shape
    row_count = max(1, thumbnail["end_row"] - thumbnail["start_row"])
    map_x, map_y = np.meshgrid(
        camera_columns * width / thumbnail["width_px"] - 0.5,
        (coil_rows - thumbnail["start_row"]) * height / row_count - 0.5,
        indexing="ij",
    )
    return cv2.remap(
        pixels,
        map_x.astype(np.float32),
        map_y.astype(np.float32),
        cv2.INTER_LINEAR,
        borderMode=cv2.BORDER_REPLICATE,
    )
