"""Tests for the inspection of the steel next to a strip edge."""

import numpy as np
import pytest

from edge.capture.simulator import Simulator, generate_scratch
from edge.detection.edge_fill import fill_background_beside_marks
from edge.detection.tiling.bands import BandSplitter
from edge.strip.quality.image_analysis import analyze_image
from tests.support.frame_processing import collect_final_events, process_frames
from tests.support.geometric_defects import BACKLIGHT_LEVEL, FRONT_LIGHT_LEVEL, cut_strip_edges

LEFT_PX, RIGHT_PX = 96, 672


@pytest.mark.parametrize("level", [FRONT_LIGHT_LEVEL, BACKLIGHT_LEVEL])
@pytest.mark.parametrize(("column", "row_count"), [(LEFT_PX + 8, 200), (RIGHT_PX - 8, 600)])
def test_scratch_8_px_from_the_edge_is_found(detector, level, column, row_count):
    steel = Simulator(1, 768, 0, 0).rows(0, 768)
    region = steel[80 : 80 + row_count, column - 10 : column + 10]
    region[:] = (region * generate_scratch(np.random.default_rng(0), row_count)).clip(0, 255)
    strip = cut_strip_edges(steel, LEFT_PX, RIGHT_PX, level)
    events = collect_final_events(process_frames(detector, [strip]))
    assert {detector.classes[event.class_id] for event in events} == {"scratches"}
    for event in events:
        assert event.box_px[0] < column < event.box_px[2]
        x0, y0, x1, y1 = event.crop_px
        assert np.array_equal(event.crop, strip[y0:y1, x0:x1])


def test_band_with_plain_edges_is_not_copied():
    strip = Simulator(1, 768, 96, 0).rows(0, 768)
    [band], edges = BandSplitter.split_image(strip), analyze_image(strip).strip_edges
    filled_band, filled_edges = fill_background_beside_marks(band, edges)
    assert filled_band is band and filled_edges is edges
