"""Rendering of the strip from stored thumbnails."""

import cv2
import numpy as np
import pytest

from edge.store.coil_map import get_map_axes
from edge.store.strip_images import render_strip_jpeg
from edge.store.write_batch import WriteBatch
from edge.strip.imaging.thumbnails import ThumbnailBuilder
from tests.support.record_factories import DEFAULT_COVERAGE, run_store_task, save_coil


@pytest.mark.parametrize(
    ("drive_side", "edge_px", "spot_column"), [("left", 100, 400), ("right", 1350, 1050)]
)
def test_render_strip_jpeg_aligns_with_map(store, drive_side, edge_px, spot_column):
    coil_id = save_coil(store, coverage=DEFAULT_COVERAGE._replace(drive_side=drive_side))
    pixels = np.full((8192, 1500), 100, np.uint8)
    pixels[5000:5200, spot_column - 30 : spot_column + 30] = 250
    builder = ThumbnailBuilder()
    batch = WriteBatch()
    for start_row in (0, 4096):
        for thumbnail in builder.add_rows(start_row, pixels[start_row : start_row + 4096], edge_px):
            batch.thumbnails.append((coil_id, "top", thumbnail))
    store.submit_batch(batch)

    axes = run_store_task(store, get_map_axes, coil_id)
    jpeg = run_store_task(store, render_strip_jpeg, axes, "top", 2, 10)
    image = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)
    across_fraction, along_fraction = np.argwhere(image > 180).mean(axis=0) / image.shape
    assert 2 + 8 * along_fraction == pytest.approx(5.1, abs=0.02)
    assert 1250 * across_fraction == pytest.approx(300, abs=6)
    assert image[:, -300:].max() < 10  # There are no thumbnails beyond 8.2 m.
