"""The placement of windows in a band."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.common.geometry import compute_iou
from edge.detection.band_merger import BandMerger
from edge.detection.detector import Detector
from edge.detection.tiling.bands import BandKind, BandSplitter
from edge.detection.tiling.window_layout import SLICE_ROWS, compute_window_layout
from edge.domain.strip_edges import StripEdges
from edge.inference.input_spec import CONTEXT_PX
from edge.strip.quality.image_analysis import analyze_image
from tests.support.images import make_defective_strip


def make_strip_edges(left, right):
    return StripEdges(0, np.array([left], float), np.array([right], float))


def make_blank_band(width):
    return next(BandSplitter.split_image(np.zeros((64, width), np.uint8)))


@given(st.integers(1, 9000), st.floats(0, 1), st.floats(0.01, 1))
def test_layout_covers_steel_once_and_aligns_to_grid(width, offset_fraction, width_fraction):
    left = offset_fraction * (width - 1)
    right = left + width_fraction * (width - left)
    strip_edges = make_strip_edges(left, right)
    regions = compute_window_layout(make_blank_band(width), strip_edges, is_unsliced=True)
    assert len({region.shape for region in regions}) == 1
    assert not (np.array(regions) % 32).any()
    valid_lefts = [region.valid_box[0] for region in regions]
    valid_rights = [region.valid_box[2] for region in regions]
    assert valid_lefts[1:] == valid_rights[:-1]
    assert -32 <= valid_lefts[0] <= max(-32, left - CONTEXT_PX)
    assert min(width, right + CONTEXT_PX - 1) <= valid_rights[-1] < width + 32


def test_layout_keeps_one_reduced_width_as_strip_drifts():
    band = make_blank_band(2048)
    for left in range(0, 848, 7):
        regions = compute_window_layout(band, make_strip_edges(left, left + 1200), is_unsliced=True)
        assert regions[0].shape[1] == 1568


def test_band_without_steel_has_no_windows(detector):
    job = detector.submit_band(
        make_blank_band(640), is_recurring_shape=True, strip_edges=make_strip_edges(np.inf, -np.inf)
    )
    assert not job.window_futures
    assert np.isneginf(BandMerger().merge_band(job).segmentation_map).all()


@pytest.mark.parametrize("left", [0, 333, 1248])
def test_reduced_width_windows_match_full_width_windows(model, left):
    detector = Detector(model, use_screening=False)
    image = np.pad(
        make_defective_strip(1024, 800), [(0, 0), (left, 1248 - left)], constant_values=12
    )
    [band] = BandSplitter.split_image(image)
    strip_edges = analyze_image(image).strip_edges
    reduced_result = BandMerger().merge_band(
        detector.submit_band(band, is_recurring_shape=False, strip_edges=strip_edges)
    )
    full_result = BandMerger().merge_band(detector.submit_band(band, is_recurring_shape=False))
    all_boxes = full_result.final_detections
    expected = all_boxes[strip_edges.contains_box_centers(all_boxes.xyxy)]
    actual = reduced_result.final_detections
    assert len(actual) == len(expected) >= 2
    assert compute_iou(actual.xyxy, expected.xyxy).max(axis=1).min() > 0.9
    reduced_map, full_map = reduced_result.segmentation_map, full_result.segmentation_map
    strip_mask = strip_edges.compute_cell_mask((-32, -32, 2048, 1024), 16)
    assert np.array_equal(np.isfinite(reduced_map[..., 0]), strip_mask)
    assert np.mean((reduced_map > 0) != (full_map > 0)) < 0.002


def test_partial_bands_are_sliced_and_reuse_finished_slices(detector):
    strip, splitter = make_defective_strip(2000, 640), BandSplitter(640)
    earlier_futures = set()
    for top in range(0, 2000, 100):
        assert not list(splitter.push_rows(strip[top : top + 100]))
        band = splitter.get_remainder_band(BandKind.PARTIAL)
        job = detector.submit_band(band, is_recurring_shape=False)
        assert len(set(job.window_futures) - earlier_futures) <= 2
        earlier_futures.update(job.window_futures)
    heights = [region.shape[0] for region in compute_window_layout(band, None, is_unsliced=False)]
    assert max(heights) == SLICE_ROWS + 2 * CONTEXT_PX
    tentative = BandMerger().merge_band(job).tentative_detections
    expected = detector.detect_image(strip)
    assert len(tentative) == len(expected) > 2
    assert compute_iou(tentative.xyxy, expected.xyxy).max(axis=0).min() > 0.7
