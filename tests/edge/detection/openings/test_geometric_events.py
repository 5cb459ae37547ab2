"""Tests for the geometric classes in the detector, the scan modes, the verdict and `detect`."""

import numpy as np
import pytest

from edge.capture.images import list_images, read_image
from edge.capture.simulator import generate_scratch
from edge.common.geometry import compute_box_area, compute_iou, intersect_boxes
from edge.detection.detector import Detector
from edge.inference.session import InferenceSession
from tests.edge.detection.openings.helpers import (
    BAND_BOUNDARY_ROW,
    LEFT_PX,
    detect_openings,
    render_strip,
)
from tests.support.fake_line import FakeLine
from tests.support.frame_processing import collect_final_events, process_frames
from tests.support.geometric_defects import create_edge_defect_mask, create_hole_mask, cut_out_mask
from tests.support.images import split_into_frames
from tests.support.model_registry import rename_class


def make_damaged_strip(row, row_count=None):
    strip = render_strip()[:row_count]
    mask = create_hole_mask(strip.shape, 380, row, 240)
    mask |= create_edge_defect_mask(strip.shape, "bite", LEFT_PX, row, 60, 300)
    return cut_out_mask(strip, mask)


def collect_geometric_events(detector, frames, **options):
    events = collect_final_events(process_frames(detector, frames, **options))
    named_boxes = [(detector.classes[event.class_id], event.box_px) for event in events]
    return sorted((name, box) for name, box in named_boxes if name in ("hole", "edge_defect"))


def test_geometric_classes_follow_those_of_the_model(model, detector):
    assert detector.classes == [*model.metadata.classes, "hole", "edge_defect"]
    assert Detector(model, use_geometry=False).classes == model.metadata.classes


def test_geometric_events_are_independent_of_frame_height_and_mode(detector):
    strip = make_damaged_strip(BAND_BOUNDARY_ROW - 20)
    expected_events = sorted(detect_openings(strip))
    assert [name for name, _ in expected_events] == ["edge_defect", "hole"]
    assert collect_geometric_events(detector, [strip], mode="area") == expected_events
    assert collect_geometric_events(detector, split_into_frames(strip, 77)) == expected_events
    slow_frames = split_into_frames(strip, 700)
    assert collect_geometric_events(detector, slow_frames, max_wait_s=1e-6) == expected_events


def test_endless_saw_edge_is_one_event(detector):
    strip = np.tile(render_strip()[:, :520], (3, 1))
    mask = create_edge_defect_mask(strip.shape, "saw", LEFT_PX, 4200, 30, 7800)
    [(_, (_, y0, _, y1))] = collect_geometric_events(detector, [cut_out_mask(strip, mask)])
    assert (y0, y1) == pytest.approx((300, 8100), abs=32)


def test_threshold_of_a_geometric_class_applies(model):
    detector = Detector(model, {"edge_defect": 0.99})
    events = collect_geometric_events(detector, [make_damaged_strip(300, 600)])
    assert [name for name, _ in events] == ["hole"]


def test_model_class_of_the_same_name_gives_no_second_box(model):
    strip = render_strip()[:400].copy()
    strip[50:350, 290:310] = strip[50:350, 290:310] * generate_scratch(
        np.random.default_rng(0), 300
    ).clip(0, 1.7)
    image = cut_out_mask(strip, create_hole_mask(strip.shape, 300, 340, 30))
    assert [name for name, _ in detect_openings(image)] == ["hole"]
    session = InferenceSession(rename_class(model.bundle, "patches", "hole"), [model.runtime_name])
    hole_id = session.metadata.classes.index("hole")
    network_boxes = Detector(session, use_geometry=False).detect_image(image)
    assert hole_id in network_boxes.class_ids
    detector = Detector(session)
    assert detector.classes == [*session.metadata.classes, "edge_defect"]
    assert detector.detect_image(image).class_ids.tolist().count(hole_id) == 1


@pytest.mark.parametrize("class_name", ["hole", "edge_defect"])
def test_rule_on_a_geometric_class_rejects_the_coil(model, tmp_path, class_name):
    products = {"default": {"rules": [{"classes": [class_name], "verdict": "reject"}]}}
    camera = {"mm_per_px": 0.5, "row_pitch_mm": 0.5}
    line = FakeLine(model, tmp_path, camera, products=products)
    line.push_frame(make_damaged_strip(400, 800))
    line.finish_run()
    assert [coil["verdict"] for coil in line.coils] == ["reject"]
    [event] = [event for event in line.events if event["class"] == class_name]
    expected_width_mm = 120 if class_name == "hole" else 30
    assert event["right_mm"] - event["left_mm"] == pytest.approx(expected_width_mm, abs=2)


def read_label_boxes(image_path, class_id):
    label_path = image_path.parents[2] / "labels/val" / f"{image_path.stem}.txt"
    labels = np.array(label_path.read_text().split(), float).reshape(-1, 5)
    centers, sizes = np.hsplit(labels[labels[:, 0] == class_id, 1:] * [1024, 500, 1024, 500], 2)
    return np.hstack([centers - sizes / 2, centers + sizes / 2]).tolist()


def is_match(box, label_box):
    overlap = intersect_boxes(box, label_box)
    is_inside = overlap and compute_box_area(overlap) >= compute_box_area(box) / 2
    return is_inside or compute_iou(np.array([box]), np.array([label_box]))[0, 0] >= 0.1


def test_real_holes_and_crescent_gaps_are_found(real_data):
    label_class_ids = {"hole": 8, "edge_defect": 0}
    is_found = {class_name: [] for class_name in label_class_ids}
    false_box_count = pixel_count = 0
    for path in list_images(real_data / "gc10/images/val"):
        image = read_image(path)
        pixel_count += image.size
        openings = detect_openings(image)
        for class_name, class_id in label_class_ids.items():
            labels = read_label_boxes(path, class_id)
            boxes = [box for name, box in openings if name == class_name]
            is_found[class_name] += [any(is_match(box, label) for box in boxes) for label in labels]
            false_box_count += sum(
                not any(is_match(box, label) for label in labels) for box in boxes
            )
    assert np.mean(is_found["hole"]) >= 0.9
    assert np.mean(is_found["edge_defect"]) >= 0.7
    assert false_box_count <= 0.1 * pixel_count / 1e6


@pytest.mark.parametrize("directory", ["severstal/images/val", "neu-det/val/images"])
def test_real_surface_defects_are_rarely_openings(real_data, directory):
    images = [read_image(path) for path in list_images(real_data / directory)]
    false_box_count = sum(len(detect_openings(image)) for image in images)
    assert false_box_count <= 0.1 * sum(image.size for image in images) / 1e6
