"""Tests that lighting and focus faults become gaps with their cause, and clean strip does not."""

import functools
from typing import NamedTuple

import numpy as np
import pytest

from edge.capture.images import list_images, read_image
from edge.config import CameraConfig
from edge.detection.tiling.bands import BandKind, BandSplitter
from edge.strip.quality.image_analysis import ImageAnalyzer, analyze_image
from edge.strip.quality.row_coverage import compute_row_coverage
from tests.support.image_faults import (
    add_glare,
    add_noise,
    blur_columns,
    dim_columns,
    render_strip,
    replace_with_flat_gray,
)
from tests.support.images import split_into_frames

ROW_COUNT = 1536
FAULT_START_ROW = 640
NOISE_BANK = np.random.default_rng(0).standard_normal((ROW_COUNT, 1024), np.float32)
START_ROWS = pytest.mark.parametrize("start_row", [0, FAULT_START_ROW], ids=["before", "mid-coil"])


class CoilQuality(NamedTuple):
    """The gap cause (or "") and the strip edges of each row, and whether an edge is in doubt."""

    causes: np.ndarray
    edges_px: np.ndarray
    has_unconfirmed_edge: bool


@functools.cache
def get_strip(**options):
    return render_strip(ROW_COUNT, **options)


def analyze_coil(image, noise_sigma=0, *, analyzer=None, frame_rows=None, is_single_coil=True):
    """Analyze a coil in bands as the daemon does, with a partial band after every frame."""
    if noise_sigma:
        image = (image + noise_sigma * NOISE_BANK + 0.5).clip(0, 255).astype(np.uint8)
    analyzer = analyzer or ImageAnalyzer(CameraConfig())
    analyzer.start_coil(is_single_coil=is_single_coil)
    splitter, bands = BandSplitter(image.shape[1]), []
    for frame in split_into_frames(image, frame_rows or len(image)):
        bands += splitter.push_rows(frame)
        if frame_rows:
            bands.append(splitter.get_remainder_band(BandKind.PARTIAL))
    bands.append(splitter.get_remainder_band(BandKind.LAST))

    causes, edges_px = np.full(len(image), "", object), np.zeros((len(image), 2))
    has_unconfirmed_edge = False
    for band in bands:
        top_row, pixels = band.unpadded_rows
        analysis = analyzer.analyze_image(pixels, top_row)
        if band.kind is BandKind.PARTIAL:
            continue
        _, start_row, _, end_row = band.valid_captured_box
        coverage = compute_row_coverage(start_row, end_row, analysis, [], is_flooded=False)
        has_unconfirmed_edge |= coverage.has_unconfirmed_edge
        for gap in coverage.gaps:
            causes[gap.start_row : gap.end_row] = gap.cause
        edges = analysis.strip_edges
        block_indices = edges.get_block_indices(np.arange(start_row, end_row))
        edges_px[start_row:end_row] = np.column_stack([edges.left, edges.right])[block_indices]
    return CoilQuality(causes, edges_px, has_unconfirmed_edge)


def assert_gap(quality, expected_cause, start_row):
    assert set(quality.causes[start_row + 64 :]) == {expected_cause}
    assert not any(quality.causes[: max(0, start_row - 96)])


def assert_fully_inspected(quality):
    assert not any(quality.causes)
    assert not quality.has_unconfirmed_edge


@START_ROWS
@pytest.mark.parametrize("border_sigma_px", [0, 10, 40])
@pytest.mark.parametrize("gain", [0.05, 0.08, 0.3])
@pytest.mark.parametrize("columns", [(0, 300), (512, 1024)], ids=["left", "right"])
def test_dim_side_is_gap_and_keeps_true_edges(columns, gain, border_sigma_px, start_row):
    strip = get_strip()
    quality = analyze_coil(dim_columns(strip, columns, gain, start_row, border_sigma_px), 1.5)
    assert_gap(quality, "partly_dark", start_row)
    errors_px = np.abs(quality.edges_px - analyze_coil(strip).edges_px)
    assert np.quantile(errors_px, 0.95) <= 6


@pytest.mark.parametrize("is_single_coil", [True, False], ids=["named", "unnamed"])
@pytest.mark.parametrize("background_level", [0, 21, 255])
@pytest.mark.parametrize("columns", [(0, 170), (512, 1024)], ids=["band", "half"])
def test_total_lamp_failure_mid_coil_is_gap(columns, background_level, is_single_coil):
    strip = get_strip(background_level=background_level)
    image = dim_columns(strip, columns, 0, FAULT_START_ROW)
    quality = analyze_coil(image, 1, is_single_coil=is_single_coil)
    assert_gap(quality, "partly_dark", FAULT_START_ROW)
    assert quality.edges_px == pytest.approx(analyze_coil(strip).edges_px, abs=6)


def test_total_lamp_failure_persists_across_coils_until_repair():
    analyzer, strip = ImageAnalyzer(CameraConfig()), get_strip(wander_px=0)
    analyze_coil(strip, 1, analyzer=analyzer)
    for _ in range(2):
        quality = analyze_coil(dim_columns(strip, (0, 300), 0), 1, analyzer=analyzer)
        assert_gap(quality, "partly_dark", 0)
        assert quality.edges_px[:, 0] == pytest.approx(96, abs=3)
    narrower_strip = get_strip(wander_px=0, margins_px=(200, 200))
    assert_fully_inspected(analyze_coil(narrower_strip, 1, analyzer=analyzer))


@pytest.mark.parametrize(
    ("options", "columns"),
    [
        ({"wander_px": 0}, (0, 170)),
        ({"wander_px": 0}, (96, 170)),
        ({"background_level": 0}, (0, 170)),
        ({"background_level": 0, "wander_px": 0}, (600, 1024)),
    ],
    ids=["backgrounds differ", "dark lane beside edge", "fixed edge", "off center"],
)
def test_total_lamp_failure_before_first_coil_leaves_edge_unconfirmed(options, columns):
    quality = analyze_coil(dim_columns(get_strip(**options), columns, 0), 1)
    assert quality.has_unconfirmed_edge


@START_ROWS
@pytest.mark.parametrize(
    ("columns", "gain"), [((500, 508), 0.1), ((300, 400), 0), ((601, 641), 0.4), ((860, 930), 0.3)]
)
def test_dark_lane_is_gap(columns, gain, start_row):
    quality = analyze_coil(dim_columns(get_strip(), columns, gain, start_row), 2)
    assert_gap(quality, "partly_dark", start_row)


@START_ROWS
@pytest.mark.parametrize("columns", [(400, 440), (600, 900), (0, 300)])
def test_glare_is_gap(columns, start_row):
    quality = analyze_coil(add_glare(get_strip(), columns, start_row), 2)
    assert_gap(quality, "saturated", start_row)


@pytest.mark.parametrize("noise_sigma", [1, 3])
@pytest.mark.parametrize("sigma_px", [4, 14])
@pytest.mark.parametrize("columns", [(0, 1024), (512, 1024), (300, 520), (0, 700)])
def test_blur_under_sensor_noise_is_gap(columns, sigma_px, noise_sigma):
    image = blur_columns(get_strip(), columns, sigma_px, FAULT_START_ROW)
    assert_gap(analyze_coil(image, noise_sigma), "out_of_focus", FAULT_START_ROW)


@pytest.mark.parametrize("noise_sigma", [1, 3, 6])
@pytest.mark.parametrize("level", [50, 128, 210])
def test_flat_noisy_gray_is_gap(level, noise_sigma):
    image = replace_with_flat_gray(get_strip(), level)
    assert_gap(analyze_coil(image, noise_sigma), "out_of_focus", 0)


@pytest.mark.parametrize("noise_sigma", [0, 3])
@pytest.mark.parametrize(
    "options",
    [
        {"wander_px": 30},
        {"wander_px": 0, "background_level": 0},
        {"margins_px": (40, 400), "background_level": 0},
        {"margins_px": (40, 400), "wander_px": 0},
        {"margins_px": (-20, -20), "side_gain": 0.45},
        {"margins_px": (5, 5)},
        {"side_gain": 0.45},
        {"background_level": 255},
        {"steel_level": 215, "texture_gain": 0.3},
        {"steel_level": 215, "texture_gain": 0.3, "margins_px": (-20, -20)},
    ],
    ids=str,
)
def test_ordinary_strip_is_fully_inspected(options, noise_sigma):
    assert_fully_inspected(analyze_coil(get_strip(**options), noise_sigma))


@pytest.mark.parametrize("margins_px", [(60, 300), (300, 60), (-20, 150), (96, 100), (96, 90)])
@pytest.mark.parametrize("transition_rows", [1, 400])
def test_centered_width_change_is_fully_inspected(margins_px, transition_rows):
    margin_px = np.interp(np.arange(ROW_COUNT), [600, 600 + transition_rows], margins_px)
    strip = render_strip(ROW_COUNT, margins_px=(margin_px, margin_px))
    assert_fully_inspected(analyze_coil(strip, 1))


@pytest.mark.parametrize(
    ("columns", "row_count"), [((0, 1024), 130), ((300, 520), 200), ((0, 400), 200)]
)
def test_brief_blur_is_gap(columns, row_count):
    strip, rows = get_strip().copy(), slice(FAULT_START_ROW, FAULT_START_ROW + row_count)
    strip[rows] = blur_columns(strip, columns, 6)[rows]
    assert set(analyze_coil(strip, 1.5).causes) == {"", "out_of_focus"}


def test_blur_that_erases_an_edge_is_not_called_dark():
    strip = blur_columns(get_strip(background_level=35), (0, 500), 14)
    assert_gap(analyze_coil(strip, 1), "out_of_focus", 0)


@pytest.mark.parametrize(
    ("background_level", "gain", "border_sigma_px", "expected_cause"),
    [(21, 0, 30, "partly_dark"), (21, 4, 0, "saturated"), (255, 0, 0, "partly_dark")],
)
@pytest.mark.parametrize("columns", [(0, 400), (400, 640)], ids=["side", "lane"])
def test_brief_lighting_fault_that_is_no_hole_is_gap(
    columns, background_level, gain, border_sigma_px, expected_cause
):
    strip = get_strip(background_level=background_level).copy()
    rows = slice(FAULT_START_ROW, FAULT_START_ROW + 130)
    strip[rows] = dim_columns(strip, columns, gain, 0, border_sigma_px)[rows]
    assert set(analyze_coil(strip, 1).causes) == {"", expected_cause}


@pytest.mark.parametrize(("depth_px", "row_count"), [(12, 60), (30, 200), (120, 120)])
def test_notch_in_steady_strip_leaves_edges_confirmed(depth_px, row_count):
    notch_px = np.interp(range(ROW_COUNT), 700 + row_count * np.array([0, 0.5, 1]), [0, 1, 0])
    strip = render_strip(ROW_COUNT, margins_px=(96 + depth_px * notch_px, 96), wander_px=0)
    assert_fully_inspected(analyze_coil(strip, 1))


@pytest.mark.parametrize(
    "region",
    [np.s_[600:800, 400:600], np.s_[600:900, :216], np.s_[600:830, 150:900]],
    ids=["hole", "notch", "patch"],
)
def test_dark_defect_is_not_gap(region):
    strip = get_strip().copy()
    strip[region] = 21
    quality = analyze_coil(strip, 1)
    assert_fully_inspected(quality)
    assert quality.edges_px[928:] == pytest.approx(analyze_coil(get_strip()).edges_px[928:], abs=2)


def test_fault_gaps_do_not_depend_on_frame_height():
    strip = render_strip(4800, 640, background_level=0)
    strip[1950:3000, :250] = 0
    strip[3700:] = blur_columns(strip[3700:], (0, 640), 5)
    strip = add_noise(strip, 2)
    expected_quality = analyze_coil(strip)
    assert set(expected_quality.causes) == {"", "partly_dark", "out_of_focus"}
    for frame_rows in (77, 1000):
        quality = analyze_coil(strip, frame_rows=frame_rows)
        assert np.array_equal(quality.causes, expected_quality.causes)
        assert np.array_equal(quality.edges_px, expected_quality.edges_px)


def test_lamp_failure_between_area_views_is_gap():
    analyzer = ImageAnalyzer(CameraConfig())
    first_view, *later_views = split_into_frames(get_strip(background_level=0), 512)
    assert not analyzer.analyze_image(first_view, 0).is_partly_dark.any()
    for view in later_views:
        assert analyzer.analyze_image(dim_columns(view, (0, 300), 0), 0).is_partly_dark.all()


@pytest.mark.parametrize("shape", [(1, 1), (1, 600), (3, 70), (40, 3), (33, 515), (300, 63)])
def test_analyze_image_accepts_any_shape(shape):
    analysis = analyze_image(np.zeros(shape, np.uint8), 0, 28, 0.8)
    assert analysis.is_dark.all()


@pytest.mark.parametrize("dataset", ["gc10", "severstal"])
def test_real_frames_are_rarely_unfit(real_data, dataset):
    """Frames with dark rows are left out, since they show the end of the strip."""
    paths = list_images(real_data / dataset / "images/val")
    # This frame has a saturated region of about 300 by 100 px.
    paths = [path for path in paths if path.stem != "19955420c"]
    analyses = [analyze_image(read_image(path), 0, 28, 0.8) for path in paths]
    unfit_count = sum(
        np.any(list(analysis.fault_masks.values())) and not analysis.is_dark.any()
        for analysis in analyses
    )
    assert unfit_count <= 0.02 * len(paths)
