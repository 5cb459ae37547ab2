"""Selection of defect-free tiles from the strip."""

import random

import numpy as np

from edge.capture.simulator import Simulator
from edge.common.geometry import intersect_boxes
from edge.domain.strip_edges import StripEdges
from edge.inspection.clean_tile_sampler import find_clean_tiles
from tests.support.fake_line import FakeLine
from tests.support.images import split_into_frames


def test_find_clean_tiles_returns_nothing_without_strip():
    no_strip = StripEdges(0, np.full(64, np.inf), np.full(64, -np.inf))
    assert not find_clean_tiles((0, 0, 2000, 2048), no_strip, [], random.Random(0))


def test_sampled_tiles_match_strip_and_avoid_events_edges_and_dark_rows(model, tmp_path):
    strip = Simulator(3, 1100, margin_px=150).rows(0, 9000)
    strip[5000:5100] //= 12
    line = FakeLine(model, tmp_path, {})
    for frame in split_into_frames(strip, 500):
        line.push_frame(frame)
    line.finish_run()
    assert len(line.clean_tiles) >= 3 and line.events and line.gaps
    for tile in line.clean_tiles:
        x0, y0, x1, y1 = tile.box_px
        assert np.array_equal(tile.pixels, strip[y0:y1, x0:x1])
        assert x0 > 160 and x1 < 940 and (y1 <= 5000 or y0 >= 5100)
        assert not any(intersect_boxes(tile.box_px, event["box_px"]) for event in line.events)
