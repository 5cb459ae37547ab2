"""The `detect` command, run as a process."""

import csv
import io
import os
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tests.support.commands import (
    parse_json_lines,
    run_command,
    run_failing_command,
    run_successful_command,
)
from tests.support.images import make_scratched_strip, save_frames


@pytest.fixture
def image_directory(tmp_path):
    return save_frames(tmp_path / "in", [make_scratched_strip(300, 80, 130)] * 2)


def make_coco_annotation(image_id, category_id, box):
    x0, y0, x1, y1 = box
    return {
        "image_id": image_id,
        "category_id": category_id,
        "bbox": [x0, y0, x1 - x0, y1 - y0],
        "area": 1,
        "iscrowd": 0,
    }


def load_voc_ground_truth(annotation_paths, class_names):
    """Load VOC files as a COCO dataset, with each file's index as its image id."""
    annotations = []
    for image_id, path in enumerate(annotation_paths):
        for element in ET.parse(path).findall("object"):
            x0, y0, x1, y1 = (int(coordinate.text) for coordinate in element.find("bndbox"))
            category_id = class_names.index(element.findtext("name"))
            annotation = make_coco_annotation(image_id, category_id, (x0 - 1, y0 - 1, x1, y1))
            annotations.append(annotation | {"id": len(annotations) + 1})
    ground_truth = COCO()
    ground_truth.dataset = {
        "info": {},
        "images": [{"id": image_id} for image_id in range(len(annotation_paths))],
        "categories": [{"id": category_id} for category_id in range(len(class_names))],
        "annotations": annotations,
    }
    ground_truth.createIndex()
    return ground_truth


@pytest.mark.parametrize("instruction_set", ["ALL", "AVX512_CORE", "AVX2"])
def test_detect_with_shipped_bundle_is_accurate_on_each_instruction_set(
    real_data, detector, instruction_set
):
    directory, class_names = real_data / "neu-det/val", detector.classes
    options = "--min-score", 0.001, "--format", "json", "--runtime", "openvino"
    env = os.environ | {"ONEDNN_MAX_CPU_ISA": instruction_set}
    detections = parse_json_lines(
        run_successful_command("edge-inspect", "detect", directory / "images", *options, env=env)
    )

    annotation_paths = list((directory / "annotations").iterdir())
    image_ids = {path.stem: image_id for image_id, path in enumerate(annotation_paths)}
    ground_truth = load_voc_ground_truth(annotation_paths, class_names)
    results = []
    for detection in detections:
        image_id = image_ids[Path(detection["image"]).stem]
        category_id = class_names.index(detection["class"])
        annotation = make_coco_annotation(image_id, category_id, detection["box"])
        results.append(annotation | {"score": detection["score"]})
    evaluation = COCOeval(ground_truth, ground_truth.loadRes(results), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    map50 = evaluation.stats[1]
    assert map50 >= 0.805


def test_detect_prints_only_json_and_continues_after_unreadable_image(image_directory):
    (image_directory / "frame0.png").write_text("not an image")
    result = run_command("edge-inspect", "detect", image_directory, "--format", "json")
    [detection] = parse_json_lines(result)
    assert list(detection) == ["image", "class", "score", "box"]
    assert detection["image"] == str(image_directory / "frame1.png")
    assert detection["class"] == "scratches"
    assert detection["box"] == pytest.approx([200, 80, 220, 210], abs=15)
    assert result.returncode == 1
    assert "frame0.png" in result.stderr


def test_detect_draws_each_image_without_overwriting(image_directory, tmp_path):
    command = "edge-inspect", "detect", image_directory
    run_successful_command(*command, image_directory / "frame0.png", "--draw", tmp_path / "out")
    output_paths = sorted((tmp_path / "out").iterdir())
    expected_stems = ["frame0-2.marked", "frame0.marked", "frame1.marked"]
    assert [path.stem for path in output_paths] == expected_stems
    assert (255, 122, 69) in {color for _, color in Image.open(output_paths[0]).getcolors(10**6)}
    assert "another directory" in run_failing_command(*command, "--draw", image_directory)


def test_detect_escapes_filename_for_spreadsheet_and_terminal(image_directory):
    filename = "=1+1,\x1b[2J.png"
    (image_directory / "frame0.png").rename(image_directory / filename)
    command = "edge-inspect", "detect", filename
    csv_output = run_successful_command(*command, "--format", "csv", cwd=image_directory).stdout
    [row] = csv.DictReader(io.StringIO(csv_output))
    assert row["image"] == r"'=1+1,\x1b[2J.png"
    assert "\x1b" not in run_successful_command(*command, cwd=image_directory).stdout
