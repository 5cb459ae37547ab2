"""Sampling tiles of defect-free steel from one camera, for the anomaly model and data sets."""

import random
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from edge.common.clock import Clock
from edge.common.geometry import BoundingBox
from edge.domain.strip_edges import StripEdges
from edge.inspection.result import InspectionResult
from edge.store.clean_tiles import CleanTile
from edge.strip.imaging.scene import Scene

TILE_SIZE_PX = 256
_MIN_TILE_SIZE_PX = 128
_CLEARANCE_PX = 32
"""The minimum distance from a tile to any event, strip edge or end of the rows."""
_INITIAL_TILE_COUNT = 64
_TILES_PER_COIL = 8
_MAX_TILES_PER_RESULT = 8
_SAMPLING_INTERVAL_S = 60


def find_clean_tiles(
    region: BoundingBox,
    strip_edges: StripEdges,
    event_boxes: Iterable[BoundingBox],
    rng: random.Random,
) -> list[BoundingBox]:
    """Return disjoint tiles of `region` that lie on the strip and clear of all events.

    All boxes are in camera columns and coil rows. The tiles are in random order.
    """
    _, start_row, width_px, end_row = region
    event_boxes = list(event_boxes)
    tiles = []
    for y0, y1 in _split_interval(start_row + _CLEARANCE_PX, end_row - _CLEARANCE_PX, rng):
        first_block, last_block = strip_edges.get_block_indices(np.array([y0, y1 - 1])).tolist()
        blocks = slice(first_block, last_block + 1)
        left_px = min(max(0, strip_edges.left[blocks].max() + _CLEARANCE_PX), width_px)
        right_px = max(min(width_px, strip_edges.right[blocks].min() - _CLEARANCE_PX), 0)
        tiles += [(x0, y0, x1, y1) for x0, x1 in _split_interval(int(left_px), int(right_px), rng)]
    rng.shuffle(tiles)
    return [tile for tile in tiles if _is_clear_of(tile, event_boxes)]


def _split_interval(start: int, end: int, rng: random.Random) -> list[tuple[int, int]]:
    """Return as many tile-sized intervals as fit, at a random offset."""
    size_px = min(TILE_SIZE_PX, end - start)
    if size_px < _MIN_TILE_SIZE_PX:
        return []
    first_start = start + rng.randint(0, (end - start) % size_px)
    starts = range(first_start, end - size_px + 1, size_px)
    return [(tile_start, tile_start + size_px) for tile_start in starts]


def _is_clear_of(tile: BoundingBox, boxes: Iterable[BoundingBox]) -> bool:
    left, top, right, bottom = tile
    return all(
        max(x0 - right, y0 - bottom, left - x1, top - y1) >= _CLEARANCE_PX
        for x0, y0, x1, y1 in boxes
    )


class CleanTileSampler:
    """Samples many tiles when a product first appears, a few for each coil, and one a minute.

    Attributes:
        pixel_size_mm: The size of the rows' pixels, across and along, if both are known.
    """

    def __init__(
        self, camera_name: str, submit_tile: Callable[[CleanTile], None], clock: Clock
    ) -> None:
        self.pixel_size_mm: tuple[float, float] | None = None
        self._camera_name = camera_name
        self._submit_tile = submit_tile
        self._clock = clock
        self._rng = random.Random(0)
        # Each product is sampled again once an anomaly model checks its tiles.
        self._sampled_products: set[tuple[str, bool]] = set()
        self._coil_id: int | None = None
        self._tile_quota = 0
        self._next_sample_time = clock() + _SAMPLING_INTERVAL_S
        self._pending_tiles: list[CleanTile] = []

    def sample_tiles(self, result: InspectionResult, scene: Scene) -> None:
        """Take tiles from a final result, if any are due."""
        coil = scene.coil
        is_anomaly_checked = result.detector.anomaly_model is not None
        self._update_quota(coil.id, coil.product, is_anomaly_checked)
        if not (self._tile_quota or self._pending_tiles):
            return

        # A tile waits for the next rows, since a defect found there may extend back into it.
        event_boxes = [annotation.box_px for annotation in scene.annotations]
        self.flush_tiles(event_boxes)

        coverage = result.row_coverage
        has_fault = coverage.idle_rows or coverage.gaps or coverage.image_fault
        if has_fault or not (coverage.inspected_rows and coil.is_open):
            return
        region = scene.row_buffer.bounds
        if result.view_annotations is None:
            start_row, end_row = result.row_range
            region = 0, start_row, region[2], end_row
        boxes = find_clean_tiles(region, scene.strip_edges, event_boxes, self._rng)
        self._pending_tiles = [
            CleanTile(
                pixels=scene.row_buffer.extract_crop(box),
                product=coil.product,
                coil_id=coil.id,
                coil_name=coil.name,
                camera=self._camera_name,
                box_px=box,
                is_anomaly_checked=is_anomaly_checked,
                pixel_size_mm=self.pixel_size_mm,
            )
            for box in boxes[: min(self._tile_quota, _MAX_TILES_PER_RESULT)]
        ]
        self._tile_quota -= len(self._pending_tiles)

    def flush_tiles(self, event_boxes: Sequence[BoundingBox] = ()) -> None:
        """Submit the pending tiles that are clear of `event_boxes`. Call it at a coil's end."""
        for tile in self._pending_tiles:
            if _is_clear_of(tile.box_px, event_boxes):
                self._submit_tile(tile)
        self._pending_tiles = []

    def _update_quota(self, coil_id: int, product: str, is_anomaly_checked: bool) -> None:
        if (product, is_anomaly_checked) not in self._sampled_products:
            self._sampled_products.add((product, is_anomaly_checked))
            self._tile_quota = _INITIAL_TILE_COUNT
        if coil_id != self._coil_id:
            self._coil_id = coil_id
            self._tile_quota = max(self._tile_quota, _TILES_PER_COIL)
        if (now := self._clock()) > self._next_sample_time:
            self._next_sample_time = now + _SAMPLING_INTERVAL_S
            self._tile_quota = max(self._tile_quota, 1)
