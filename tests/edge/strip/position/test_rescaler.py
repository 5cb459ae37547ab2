import cv2
import numpy as np
import pytest

from edge.domain.frames import FrameLoss
from edge.strip.position.coil_segmenter import LocatedFrame
from edge.strip.position.rescaler import FrameRescaler
from tests.support.images import split_into_frames

IMAGE = np.random.default_rng(0).integers(60, 200, (600, 120), np.uint8)
ZOOM_FACTORS = [(2, 2), (0.5, 0.5), (1.35, 0.3), (0.7, 1.6), (1, 0.85), (1.5, 1), (0.1, 0.1)]


def rescale_items(items, zoom_factors, start_row=0, is_area_scan=False):
    rescaler = FrameRescaler(zoom_factors, start_row, is_area_scan=is_area_scan)
    outputs = [output for item in items for output in rescaler.rescale_item(item)]
    return [*outputs, *rescaler.flush_rows()]


def rescale_image(zoom_factors, frame_rows, start_row=0):
    frames = map(LocatedFrame, split_into_frames(IMAGE, frame_rows))
    return np.concatenate(
        [frame.pixels for frame in rescale_items(frames, zoom_factors, start_row)]
    )


@pytest.mark.parametrize("zoom_factors", ZOOM_FACTORS)
@pytest.mark.parametrize("start_row", [0, 1001])
def test_rescaler_output_is_independent_of_frame_height(zoom_factors, start_row):
    expected = rescale_image(zoom_factors, len(IMAGE), start_row)
    for frame_rows in (1, 7, 9, 256):
        assert np.array_equal(rescale_image(zoom_factors, frame_rows, start_row), expected)


@pytest.mark.parametrize("zoom_factors", [(2, 2), (1.35, 1.6), (0.5, 0.5), (0.85, 0.3)])
def test_rescaler_agrees_with_resizing_the_whole_image(zoom_factors):
    column_zoom, row_zoom = zoom_factors
    interpolation = cv2.INTER_CUBIC if row_zoom > 1 else cv2.INTER_AREA
    expected = cv2.resize(IMAGE, None, fx=column_zoom, fy=row_zoom, interpolation=interpolation)
    assert cv2.absdiff(rescale_image(zoom_factors, 64), expected).max() <= 2


def test_rescaler_keeps_row_positions_across_losses_and_conditions():
    items = [
        LocatedFrame(IMAGE[:11]),
        LocatedFrame(IMAGE[:10], "idle"),
        FrameLoss("dropped", "", 7),
    ]
    outputs = rescale_items(items * 100, (1, 1.3))
    frames = [output for output in outputs if isinstance(output, LocatedFrame)]
    lost_row_count = sum(output.rows for output in outputs if isinstance(output, FrameLoss))
    assert sum(len(frame.pixels) for frame in frames) + lost_row_count == 3640
    assert sum(len(frame.pixels) for frame in frames if frame.condition) == pytest.approx(
        1300, abs=50
    )


def test_rescaler_converts_views_and_their_travel_without_drift():
    views = rescale_items([LocatedFrame(IMAGE, None, 3)] * 10, (2, 0.5), is_area_scan=True)
    assert {view.pixels.shape for view in views} == {(300, 240)}
    assert sum(view.travel_rows for view in views) == 15


def test_rescaler_passes_frames_through_at_equal_sizes():
    frame = LocatedFrame(IMAGE)
    assert rescale_items([frame], (1, 1))[0] is frame
