"""Tests of the errors and warnings for data sets with missing, invalid or corrupted files."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge.common.errors import UserError
from export.data import load_dataset
from tests.export.data.sample_images import BLANK_PIXELS, IMAGES
from tests.export.dataset_writers import (
    DATASET_WRITERS,
    LabeledImage,
    write_coco,
    write_text,
    write_voc,
    write_yolo,
)
from tests.support.commands import run_successful_command
from tests.support.file_mutations import corrupt_text


def replace_in_file(path, old_text, new_text):
    content = path.read_text()
    assert old_text in content
    path.write_text(content.replace(old_text, new_text))


def test_data_command_lists_problems_by_file_and_prints_counts(tmp_path):
    write_voc(tmp_path, IMAGES)
    (tmp_path / "ANNOTATIONS/coil 1.a.xml").unlink()
    replace_in_file(tmp_path / "ANNOTATIONS/coil 2.a.xml", "<xmax>42", "<xmax>420")
    replace_in_file(tmp_path / "ANNOTATIONS/coil 3.a.xml", "<width>80", "<width>160")
    result = run_successful_command("edge-train", "data", tmp_path)
    for problem in ("1.a.png has no label", "2.a.xml has a box far outside", "3.a.xml says that"):
        assert problem in result.stderr
    assert ["inclusion", "8", "1", "1"] in [line.split() for line in result.stdout.splitlines()]


@pytest.mark.parametrize(
    ("write_dataset", "filename", "content", "expected_message"),
    [
        (write_yolo, "labels/coil 1.a.txt", "\n2 .5 .5 .1 .1", "line 2: there is no class 2"),
        (write_yolo, "labels/coil 1.a.txt", "-1 .5 .5 .1 .1", "no class -1"),
        (write_yolo, "labels/coil 1.a.txt", "0 40 25 10 10", "fractions"),
        (write_yolo, "labels/coil 1.a.txt", "0 0,5 0,5 0,1 0,1", "decimal points"),
        (write_yolo, "labels/coil 1.a.txt", "0 nan .5 .1 .1", "not a number"),
        (write_yolo, "labels/orphan.txt", "0 .5 .5 .1 .1", "image that does not exist"),
        (write_yolo, "labels/val/coil 1.a.txt", "0 .5 .5 .1 .1", "image that does not exist"),
        (write_yolo, "labels/classes.txt", "patches\ninclusion", "number the classes differently"),
        (write_yolo, "data.yaml", "names: [a, b", "not valid YAML"),
        (write_yolo, "data.yaml", "names: [a, b]\ntrain: missing", "not at missing"),
        (write_voc, "ANNOTATIONS/orphan.xml", "<annotation/>", "image that does not exist"),
        (write_voc, "ANNOTATIONS/coil 1.a.xml", "<annotation><obj", "not valid XML"),
        (write_voc, "ANNOTATIONS/coil 1.a.xml", "<annotation><object/></annotation>", "four"),
        (write_voc, "IMAGES/coil 1.a.png", "plain text", "damaged"),
        (write_coco, "annotations/instances.json", '{"images": [', "not valid JSON"),
    ],
)
def test_load_dataset_names_an_invalid_file(
    tmp_path, write_dataset, filename, content, expected_message
):
    write_text(write_dataset(tmp_path, IMAGES) / filename, content)
    with pytest.raises(UserError, match=expected_message) as error_info:
        load_dataset(tmp_path)
    assert filename in str(error_info.value)


def test_load_dataset_rejects_coco_with_a_missing_image_or_an_unknown_category(tmp_path):
    write_coco(tmp_path, IMAGES)
    (tmp_path / "images/coil 1.a.png").unlink()
    with pytest.raises(UserError, match=r"instances\.json lists coil 1\.a\.png"):
        load_dataset(tmp_path)
    label_path = tmp_path / "annotations/instances.json"
    replace_in_file(label_path, '"category_id": 14', '"category_id": 3')
    with pytest.raises(UserError, match="unknown category 3"):
        load_dataset(tmp_path)


def test_load_dataset_rejects_a_dataset_without_labels(tmp_path):
    with pytest.raises(UserError, match="contains no labels"):
        load_dataset(tmp_path)
    write_yolo(tmp_path, [LabeledImage("a", BLANK_PIXELS, [])])
    with pytest.raises(UserError, match="has a labeled defect"):
        load_dataset(tmp_path).get_split("train")


@pytest.fixture(scope="module", params=DATASET_WRITERS)
def dataset_root(request, tmp_path_factory):
    images = [
        LabeledImage(f"c{index}", BLANK_PIXELS, [("patches", (index, 10, 40, 50))])
        for index in range(3)
    ]
    return request.param(tmp_path_factory.mktemp("dataset"), images)


@settings(max_examples=200)
@given(st.data())
def test_corrupted_labels_give_valid_boxes_or_a_short_error(dataset_root, data):
    label_paths = sorted(path for path in dataset_root.rglob("*.*") if path.suffix != ".png")
    path = data.draw(st.sampled_from(label_paths))
    original_text = path.read_text()
    path.write_bytes(data.draw(corrupt_text(original_text)))
    try:
        samples = load_dataset(dataset_root).get_split("all")
    except UserError as error:
        assert len(str(error)) < 1000
    else:
        boxes = np.vstack([sample.labels.xyxy for sample in samples])
        assert ((boxes >= 0) & (boxes <= [80, 50, 80, 50])).all()
    finally:
        path.write_text(original_text)
