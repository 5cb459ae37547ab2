"""Detection with the screening network, compared with detection without it."""

from dataclasses import replace

import numpy as np
import pytest

from edge.capture.images import read_image
from edge.capture.simulator import Simulator
from edge.common.geometry import compute_iou
from edge.detection.detector import Detector
from edge.detection.screening.atlas import ATLAS_SHAPES
from edge.detection.tiling.bands import BandSplitter
from edge.inference.bundle import SCREEN_FILENAME, load_bundle, save_bundle
from edge.inference.session import InferenceSession
from tests.support.commands import inspect_source, parse_json_lines, run_successful_command
from tests.support.frame_processing import collect_final_events, process_frames
from tests.support.images import make_scratched_strip, save_frames, split_into_frames
from tests.support.stored_records import get_event_keys, read_stored_events


def record_input_shapes(monkeypatch, *runtimes):
    """Return a list that receives the shape of every later input of the runtimes."""
    shapes = []
    for runtime in runtimes:

        def record_and_run(window, run_inference=runtime.run_inference):
            shapes.append(window.shape)
            return run_inference(window)

        monkeypatch.setattr(runtime, "run_inference", record_and_run)
    return shapes


def detect_events(detector, strip):
    return collect_final_events(process_frames(detector, split_into_frames(strip, 500)))


def make_wide_scratched_strip(start_row, length):
    return np.pad(make_scratched_strip(7000, start_row, length), [(0, 0), (0, 768)], "edge")


def test_screening_finds_same_boxes_with_fewer_pixels(model, monkeypatch):
    strip = Simulator(3, 2048).rows(0, 6400)
    expected = Detector(model, use_screening=False).detect_image(strip)
    input_shapes = record_input_shapes(monkeypatch, model.runtime)
    actual = Detector(model).detect_image(strip)
    assert len(actual) == len(expected) > 15
    is_same_class = expected.class_ids[:, None] == actual.class_ids
    assert (compute_iou(expected.xyxy, actual.xyxy) * is_same_class).max(axis=1).min() > 0.6
    assert sum(height * width for height, width in input_shapes) < 0.4 * strip.size


def test_screening_uses_only_compiled_shapes_including_last_band(model, monkeypatch):
    strip = Simulator(3, 2048, margin_px=0).rows(0, 9500)
    detector = Detector(model)
    detector.warm_up(next(BandSplitter.split_image(strip)), None)
    input_shapes = record_input_shapes(monkeypatch, model.runtime, model.screen_runtime)
    assert detect_events(detector, strip)
    assert set(input_shapes) - set(ATLAS_SHAPES) == {(2240, 2080)}


def test_screening_keeps_long_scratch_as_one_event(detector):
    [event] = detect_events(detector, make_wide_scratched_strip(700, 5500))
    assert event.box_px[1::2] == pytest.approx((700, 6200), abs=48)


def test_verification_region_finds_long_defect_that_screening_misses(model, monkeypatch):
    run_screening = model.screen_runtime.run_inference
    strip = make_wide_scratched_strip(100, 6800)
    detector = Detector(model)
    detector.warm_up(next(BandSplitter.split_image(strip)), None)
    monkeypatch.setattr(
        model.screen_runtime, "run_inference", lambda window: [run_screening(window)[0] - 99]
    )
    [event] = detect_events(detector, strip)
    assert event.box_px[1::2] == pytest.approx((100, 6900), abs=48)


@pytest.mark.parametrize(("image_number", "contrast"), [(57, 0.6), (14, 0.55), (243, 0.4)])
def test_screening_keeps_faint_area_of_real_pitting(real_data, model, image_number, contrast):
    tile = read_image(real_data / f"neu-det/val/images/pitted_surface_{image_number}.jpg")
    gain = np.pad(tile / tile.mean(), [(0, 3600), (0, 200)], "symmetric")
    strip = Simulator(1, 800, margin_px=0, defect_chance=0).rows(0, 4300).copy()
    strip[200:4000, 200:600] = (125 + 125 * contrast * (gain - 1)).clip(0, 255)

    def measure_longest_event(*, use_screening):
        detector = Detector(model, use_screening=use_screening)
        events = collect_final_events(process_frames(detector, [strip]))
        return max(event.box_px[3] - event.box_px[1] for event in events)

    screened_length_px = measure_longest_event(use_screening=True)
    assert screened_length_px > 0.9 * measure_longest_event(use_screening=False) > 1000


def test_screening_can_be_disabled_by_flag_config_or_bundle(model, tmp_path):
    strip = Simulator(3, 1280, margin_px=0).rows(0, 2000)
    frame_directory, bundle_directory = save_frames(tmp_path / "frames", [strip]), tmp_path / "b"
    save_bundle(model.bundle, bundle_directory)
    unscreened_bundle = replace(model.bundle, extra_files={})
    # Replacing any file recomputes the manifest's checksums.
    save_bundle(unscreened_bundle.replace_file("probe.npz", model.bundle.probe), bundle_directory)
    assert not (bundle_directory / SCREEN_FILENAME).exists()
    assert not InferenceSession(load_bundle(bundle_directory)).screen_runtime

    def run_detect(*options):
        arguments = "detect", frame_directory, "--format", "json", *options
        return parse_json_lines(run_successful_command("edge-inspect", *arguments))

    def run_daemon(data_dir, *options):
        inspect_source(frame_directory, data_dir, *options)
        return get_event_keys(read_stored_events(data_dir))

    assert run_detect("--no-screen") == run_detect("--model", bundle_directory) != run_detect()
    (tmp_path / "site.toml").write_text("[model]\nscreen = false\n")
    event_keys = run_daemon(tmp_path / "by-config", "--config", tmp_path / "site.toml")
    assert event_keys == run_daemon(tmp_path / "by-bundle", "--model", bundle_directory) != []
