"""Fitting of the anomaly model through `learn`."""

import numpy as np
import pytest

from edge.capture.images import list_images, read_image
from edge.cli.batch_detection import BatchDetection
from edge.common.errors import UserError
from edge.detection.detector import Detector
from edge.inference.bundle import load_bundle, save_bundle
from edge.inference.session import InferenceSession
from edge.learning import learn
from tests.support.images import make_defective_strip, split_into_frames
from tests.support.learning_cases import (
    apply_gain,
    learn_clean_strip,
    load_shipped_bundle,
    make_clean_strip,
    make_repeatedly_scratched_strip,
    make_speck_gain,
    parse_anomaly_model,
)


def count_boxes(bundle, image, class_name):
    detector = Detector(InferenceSession(bundle))
    class_ids = detector.detect_image(image).class_ids
    return np.count_nonzero(class_ids == detector.classes.index(class_name))


def make_rough_strip(seed):
    gain = np.random.default_rng(seed).normal(1, 0.2, (1536, 768))
    return apply_gain(make_clean_strip(1536, seed), gain, 0, 0)


def make_clean_tiles():
    frames = split_into_frames(make_clean_strip(2048), 256)
    return [tile for frame in frames for tile in np.hsplit(frame, 3)]


def make_frames_with_lamp_failure():
    black_frame, white_frame = (np.full((256, 768), level, np.uint8) for level in (0, 255))
    return [make_clean_strip(2048), black_frame, white_frame]


def test_learn_marks_bundle_taught_and_finds_nothing_in_clean_input():
    learned = learn_clean_strip()
    assert learned.bundle.manifest.taught
    assert learned.bundle.digest != load_shipped_bundle().digest
    assert learned.events["unknown"] == 0
    assert learned.suspects == learned.rejected_pixel_counts == {}


@pytest.mark.parametrize(
    "make_images",
    [
        pytest.param(lambda: [make_defective_strip(2048)], id="defects"),
        pytest.param(make_clean_tiles, id="tiles"),
        pytest.param(lambda: split_into_frames(make_clean_strip(2048), 16), id="short frames"),
        pytest.param(lambda: split_into_frames(make_clean_strip(2048), 512) * 3, id="looped"),
        pytest.param(make_frames_with_lamp_failure, id="lamp failure"),
    ],
)
def test_learn_recovers_limits_of_clean_steel(make_images):
    limits = parse_anomaly_model(learn(load_shipped_bundle(), make_images()).bundle).limits
    assert limits == pytest.approx(parse_anomaly_model(learn_clean_strip().bundle).limits, rel=0.2)


def test_learn_replaces_previous_anomaly_model():
    shipped_bundle = load_shipped_bundle()
    disabling_thresholds = dict.fromkeys(shipped_bundle.manifest.classes, 1.0)
    smooth_bundle = learn_clean_strip().bundle.replace_manifest_fields(
        thresholds=disabling_thresholds
    )
    training_images, test_image = [make_rough_strip(1)], make_rough_strip(2)
    rough_bundle = learn(smooth_bundle, training_images).bundle
    assert count_boxes(smooth_bundle, test_image, "unknown") > 0
    assert count_boxes(rough_bundle, test_image, "unknown") == 0
    assert rough_bundle.extra_files == learn(shipped_bundle, training_images).bundle.extra_files


def test_learn_counts_events_at_given_threshold():
    strip = make_clean_strip(1536)
    for y in 200, 509, 1200:
        strip = apply_gain(strip, make_speck_gain(), 300, y)
    frames = split_into_frames(strip, 512)
    assert learn(load_shipped_bundle(), frames, consecutive=True).events["unknown"] == 3
    assert learn(load_shipped_bundle(), frames, threshold=0.99).events["unknown"] == 0


def test_proposed_threshold_applies_only_once_confirmed():
    strip = make_repeatedly_scratched_strip()
    learned = learn(load_shipped_bundle(), [strip])
    proposal = learned.suspects["scratches"]
    assert proposal.proposed_threshold > proposal.current_threshold
    for pixels, (x0, _, x1, _), score in proposal.crops:
        assert x0 <= pixels.mean(axis=0).argmax() < x1
        assert score < proposal.proposed_threshold

    assert learned.confirmed(["crazing"]) == learned.bundle
    assert count_boxes(learned.bundle, strip, "scratches") == proposal.box_count
    confirmed_bundle = learned.confirmed(["scratches"])
    assert count_boxes(confirmed_bundle, strip, "scratches") <= 1
    relearned_bundle = learn(confirmed_bundle, [make_clean_strip(1536)]).bundle
    assert parse_anomaly_model(relearned_bundle).thresholds == {"unknown": 0.5}
    with pytest.raises(UserError, match="did you mean 'scratches'"):
        learned.confirmed(["scratch"])


def test_learned_bundle_finds_defects_of_another_mill(real_data, tmp_path):
    dataset_directory, side_px = real_data / "cr7-det", 400
    training_images = map(read_image, list_images(dataset_directory / "images/train")[::4])
    save_bundle(learn(load_shipped_bundle(), training_images).bundle, tmp_path)
    image_paths = list_images(dataset_directory / "images/val")
    detection_masks = {str(path): np.zeros((side_px, side_px), bool) for path in image_paths}
    for record in BatchDetection(image_paths, Detector(InferenceSession(load_bundle(tmp_path)))):
        x0, y0, x1, y1 = record["box"]
        detection_masks[record["image"]][y0:y1, x0:x1] = True

    is_label_detected, background_detections = [], []
    for path in image_paths:
        detection_mask = detection_masks[str(path)]
        labels = np.loadtxt(dataset_directory / f"labels/val/{path.stem}.txt", ndmin=2)
        centers, sizes = side_px * labels[:, 1:3], side_px * labels[:, 3:]
        label_xyxy = np.hstack([centers - sizes / 2, centers + sizes / 2])
        label_mask = np.zeros((side_px, side_px), bool)
        for x0, y0, x1, y1 in label_xyxy.round().clip(0).astype(int):
            label_mask[y0:y1, x0:x1] = True
            is_label_detected.append(detection_mask[y0:y1, x0:x1].any())
        background_detections.append(detection_mask[~label_mask])
    assert np.mean(is_label_detected) >= 0.85
    assert np.concatenate(background_detections).mean() <= 0.015


def test_learn_records_a_pixel_size_and_resamples_to_a_recorded_one():
    strip = make_clean_strip(1536)
    learned = learn(load_shipped_bundle(), [strip], pixel_size_mm=(0.5, 0.5))
    assert learned.bundle.manifest.pixel_size_mm == (0.5, 0.5)
    assert learned.bundle.manifest.evidence is None

    relearned = learn(learned.bundle, [strip.repeat(2, axis=0)], pixel_size_mm=(0.5, 0.25))
    assert relearned.bundle.manifest.pixel_size_mm == (0.5, 0.5)
    assert relearned.strip_pixel_count == learned.strip_pixel_count
