"""End to end: a defect that the model has never seen is detected, reviewed, trained and named."""

import os

import numpy as np
import pytest

from edge.capture.simulator import DEFECT_GENERATORS, Simulator
from edge.common.geometry import intersect_boxes
from tests.support.commands import run_successful_command
from tests.support.images import save_frames, split_into_frames
from tests.support.polling import wait_until
from tests.support.stored_records import read_stored_gaps

STRIP_WIDTH_PX = 1024
COIL_ROW_COUNT = 3072
FRAME_ROW_COUNT = 256


def generate_ring(rng):
    """Return the gain of a ring such as a drop of water leaves when it dries."""
    size_px = int(rng.integers(52, 76))
    y, x = np.mgrid[-1 : 1 : size_px * 1j, -1 : 1 : size_px * 1j]
    return 1 - 0.2 * np.exp(-(((np.hypot(x, y) - 0.8) / 0.1) ** 2))


def render_coil(seed, *, has_crease=False):
    """Render known defects on the left half of a strip, and new ones on the right half.

    Returns:
        The pixels, and the labels as pairs of a class name and a bounding box.
    """
    rng = np.random.default_rng(seed)
    left_half = Simulator(seed, 512, margin_px=0, defect_chance=0.8)
    defects = [
        (defect.class_name, defect.gain, *defect.box[:2])
        for block_index in range(3)
        for defect in left_half.planted(block_index)
    ]
    for y in range(200, 2000, 170):
        defects.append(("ring", generate_ring(rng), rng.integers(560, 900), y))
    if has_crease:
        defects.append(("crease", np.full((4, 400), 0.9), 560, 2600))

    simulator = Simulator(seed, STRIP_WIDTH_PX, margin_px=0, defect_chance=0)
    pixels = np.array(simulator.rows(0, COIL_ROW_COUNT))
    labels = []
    for class_name, gain, x0, y0 in defects:
        x1, y1 = x0 + gain.shape[1], y0 + gain.shape[0]
        region = pixels[y0:y1, x0:x1].astype(np.float32)
        region *= gain
        pixels[y0:y1, x0:x1] = region.clip(0, 255)
        labels.append((class_name, (x0, y0, x1, y1)))
    return pixels, labels


class FakeCamera:
    """A named pipe through which the test sends successive coils to one daemon."""

    def __init__(self, path):
        os.mkfifo(path)
        self._pipe = os.fdopen(os.open(path, os.O_RDWR), "wb")
        frame_format = f"format=gray8 width={STRIP_WIDTH_PX} height={FRAME_ROW_COUNT}"
        self.source = f"gst:filesrc location={path} ! rawvideoparse {frame_format}"
        self._sent_pixel_count = 0

    def inspect_coil(self, daemon, coil_name, pixels):
        """Send one coil, wait for its verdict, and return its events."""
        daemon.http.post("/api/line", json={"coil": coil_name}).raise_for_status()
        self._pipe.write(pixels.tobytes())
        self._pipe.flush()
        self._sent_pixel_count += pixels.size
        wait_until(lambda: daemon.get_status()["inspected_px"] == self._sent_pixel_count)
        daemon.http.post("/api/line", json={"end": True}).raise_for_status()
        query = {"coil": coil_name}
        wait_until(lambda: daemon.http.get("/api/coils", params=query).json()[0]["verdict"])
        return daemon.http.get("/api/events", params=query | {"last": 200}).json()


def get_detected_classes(events, labels, class_name):
    """For each label of one class, return the set of classes of the events that overlap it."""
    return [
        {event["class"] for event in events if intersect_boxes(event["box_px"], box)}
        for label_class, box in labels
        if label_class == class_name
    ]


def review_events(daemon, events, labels):
    """Review each event as an operator would: assign its true class, or dismiss it."""
    for event in events:
        true_classes = [name for name, box in labels if intersect_boxes(box, event["box_px"])]
        review = {"class": true_classes[0]} if true_classes else {"review": "dismissed"}
        response = daemon.http.post("/api/reviews", json={"events": [event["id"]], **review})
        response.raise_for_status()


@pytest.mark.timeout(900)
def test_teaching_loop_turns_an_unknown_defect_into_a_class(start_daemon, tmp_path):
    camera = FakeCamera(tmp_path / "camera")
    config_path = tmp_path / "site.toml"
    config_path.write_text(f"[[cameras]]\nsource = '{camera.source}'\ntimeout_s = 600\n")
    daemon = start_daemon("run", "--config", config_path)
    data_dir_option = "--data-dir", daemon.data_dir

    pixels, _ = render_coil(0)
    frames_directory = save_frames(tmp_path / "frames", split_into_frames(pixels, 1024))
    learned_bundle = tmp_path / "learned"
    run_successful_command("edge-inspect", "learn", frames_directory, "--out", learned_bundle)
    run_successful_command("edge-inspect", "models", "activate", learned_bundle, *data_dir_option)

    for seed in 1, 2, 3:
        pixels, labels = render_coil(seed)
        events = camera.inspect_coil(daemon, f"coil {seed}", pixels)
        ring_classes = get_detected_classes(events, labels, "ring")
        assert sum("unknown" in classes for classes in ring_classes) >= 0.8 * len(ring_classes)
        review_events(daemon, events, labels)

    dataset, run_directory = tmp_path / "steel", tmp_path / "line-3"
    run_successful_command("edge-inspect", "dataset", "--out", dataset, *data_dir_option)
    fit_options = "--from", "strip-net", "--epochs", 30, "--out", run_directory
    run_successful_command("edge-train", "fit", dataset, *fit_options)
    export_options = "--data", dataset, "--target", "x86-cpu", "--out", tmp_path / "bundles"
    run_successful_command("edge-export", "--model", run_directory, *export_options)
    activation = run_successful_command(
        "edge-inspect", "models", "activate", tmp_path / "bundles/line-3", *data_dir_option
    )
    assert "of clean sample" in activation.stdout
    assert "now inspects with line-3" in activation.stdout

    pixels, labels = render_coil(4, has_crease=True)
    events = camera.inspect_coil(daemon, "coil 4", pixels)
    assert {event["model"] for event in events} == {"line-3"}
    ring_classes = get_detected_classes(events, labels, "ring")
    assert ring_classes.count({"ring"}) >= 0.8 * len(ring_classes)
    is_known_defect_detected = [
        class_name in classes
        for class_name in DEFECT_GENERATORS
        for classes in get_detected_classes(events, labels, class_name)
    ]
    assert sum(is_known_defect_detected) >= max(3, 0.7 * len(is_known_defect_detected))
    assert get_detected_classes(events, labels, "crease") == [{"unknown"}]
    assert len(events) <= len(labels) + 3
    assert not read_stored_gaps(daemon.data_dir)
