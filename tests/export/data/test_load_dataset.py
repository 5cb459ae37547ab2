"""Tests of `load_dataset` with valid data sets in each format and directory layout."""

import numpy as np
import pytest

from edge.common.errors import UserError
from export.data import load_dataset
from tests.export.data.sample_images import BLANK_PIXELS, IMAGES
from tests.export.dataset_writers import (
    CLASSES,
    DATASET_WRITERS,
    LabeledImage,
    write_coco,
    write_images,
    write_text,
    write_voc,
    write_yolo,
)

EXPECTED_LABELS = {image.name: image.labels for image in IMAGES}
TRAIN_IMAGES, VAL_IMAGES = IMAGES[:15], IMAGES[15:]


def load_labels(root, split="all"):
    """Return the labels by image name, in the format of `LabeledImage.labels`."""
    dataset = load_dataset(root)
    return {
        sample.image_path.stem: [
            (dataset.classes[class_id], box) for box, _, class_id in sample.labels
        ]
        for sample in dataset.get_split(split)
    }


@pytest.mark.parametrize("write_dataset", DATASET_WRITERS)
def test_load_dataset_gives_the_same_labels_and_split_for_every_format(tmp_path, write_dataset):
    root = write_dataset(tmp_path / "dataset", IMAGES)
    assert load_labels(root) == EXPECTED_LABELS
    split_sizes = {name: len(samples) for name, samples in load_dataset(root).splits.items()}
    assert split_sizes == {"train": 16, "val": 2, "test": 2}
    val_labels = load_labels(root, "val")
    assert val_labels == load_labels(write_voc(tmp_path / "reversed", IMAGES[::-1]), "val")
    assert sorted(class_name for [(class_name, _)] in val_labels.values()) == CLASSES


@pytest.mark.parametrize("write_dataset", DATASET_WRITERS)
def test_load_dataset_accepts_windows_and_macos_file_conventions(tmp_path, write_dataset):
    write_dataset(tmp_path, IMAGES)
    label_paths = [path for path in tmp_path.rglob("*.*") if path.suffix != ".png"]
    for path in label_paths:
        path.write_bytes((path.read_text() + "\n\n").replace("\n", "\r\n").encode("utf-8-sig"))
        path.with_name(f"._{path.name}").write_bytes(b"\xff\x00")
        path.rename(path.with_suffix(path.suffix.upper()))
    for path in list(tmp_path.rglob("*.png")):
        path.rename(path.with_suffix(".PNG"))
    assert load_labels(tmp_path) == EXPECTED_LABELS
    assert load_dataset(tmp_path).problems == []


def write_kaggle_neu_det_layout(root):
    base = root / "NEU-DET"
    write_voc(base, TRAIN_IMAGES, "train/images/inclusion", "train/annotations")
    write_voc(base, VAL_IMAGES, "validation/images/patches", "validation/annotations")
    misplaced_label = base / "train/annotations/coil 3.a.xml"
    misplaced_label.rename(base / "validation/annotations" / misplaced_label.name)


def write_voc_devkit_layout(root):
    write_voc(root, IMAGES, "JPEGImages", "Annotations")
    for split, images in (("train", TRAIN_IMAGES), ("val", VAL_IMAGES), ("trainval", IMAGES)):
        write_text(root / f"ImageSets/Main/{split}.txt", "\n".join(image.name for image in images))
    write_images(root / "SegmentationClass", IMAGES)


def write_voc_filename_list_layout(root):
    write_voc(root, IMAGES)
    for split, images in (("train", TRAIN_IMAGES), ("validation", VAL_IMAGES)):
        filenames = [f"{image.name}.png" for image in images]
        write_text(root / f"ImageSets/{split}.txt", "\n".join(filenames))


def write_darknet_layout(root):
    write_yolo(root, TRAIN_IMAGES, "train/JPEGImages", "train/labels")
    write_yolo(root, VAL_IMAGES, "val/JPEGImages", "val/labels")


def write_ultralytics_layout_with_windows_paths(root):
    write_yolo(root, TRAIN_IMAGES, "images/a", "labels/a")
    write_yolo(root, VAL_IMAGES, "images/b", "labels/b")
    names = "names:\n  1: patches\n  0: inclusion"
    write_text(root / "steel.yaml", f"path: C:\\sets\\x\ntrain: images/a\nval: images\\b\n{names}")


def write_roboflow_layout(root):
    write_yolo(root, TRAIN_IMAGES, "train/images", "train/labels")
    write_yolo(root, VAL_IMAGES, "valid/images", "valid/labels")
    paths = "train: ../train/images\nval: ../valid/images\ntest: ../test/images"
    write_text(root / "data.yaml", f"{paths}\nnc: 2\nnames: {CLASSES}")


def write_yolo_image_list_layout(root):
    write_yolo(root, IMAGES, "all", "all")
    for filename, images in (("a.txt", TRAIN_IMAGES), ("b.txt", VAL_IMAGES)):
        write_text(root / filename, "\n".join(f"./all/{image.name}.png" for image in images))
    write_text(root / "data.yaml", f"train: a.txt\nval: b.txt\nnames: {CLASSES}")


def write_coco_2017_layout(root):
    write_coco(root, TRAIN_IMAGES, "train2017", "annotations/instances_train2017.json")
    write_coco(root, VAL_IMAGES, "val2017", "annotations/instances_val2017.json")


@pytest.mark.parametrize(
    "write_layout",
    [
        write_kaggle_neu_det_layout,
        write_voc_devkit_layout,
        write_voc_filename_list_layout,
        write_darknet_layout,
        write_ultralytics_layout_with_windows_paths,
        write_roboflow_layout,
        write_yolo_image_list_layout,
        write_coco_2017_layout,
    ],
)
def test_load_dataset_keeps_a_predefined_split(tmp_path, write_layout):
    write_layout(tmp_path)
    assert load_labels(tmp_path) == EXPECTED_LABELS
    assert set(load_labels(tmp_path, "val")) == {image.name for image in VAL_IMAGES}


@pytest.mark.parametrize("write_dataset", DATASET_WRITERS)
def test_load_dataset_takes_the_split_from_the_root_directory_name(tmp_path, write_dataset):
    assert load_labels(write_dataset(tmp_path / "val", IMAGES), "val") == EXPECTED_LABELS


def test_load_dataset_ignores_a_directory_name_that_resembles_a_split(tmp_path):
    write_voc(tmp_path / "test coil", VAL_IMAGES)
    write_voc(tmp_path / "other coil", TRAIN_IMAGES)
    assert len(load_labels(tmp_path, "train")) == 16


@pytest.mark.parametrize("write_dataset", DATASET_WRITERS)
def test_load_dataset_accepts_decimals_duplicates_overhang_and_clean_images(
    tmp_path, write_dataset
):
    label = ("patches", (-1.5, 10.5, 48.5, 52))
    images = [LabeledImage("a", BLANK_PIXELS, [label, label]), LabeledImage("b", BLANK_PIXELS, [])]
    dataset = load_dataset(write_dataset(tmp_path, images))
    boxes = {
        sample.image_path.stem: sample.labels.xyxy.round(6).tolist()
        for sample in dataset.get_split("all")
    }
    assert boxes == {"a": [[0, 10.5, 48.5, 50]], "b": []}
    assert dataset.problems == []


def test_load_dataset_converts_yolo_polygons_and_ignores_scores(tmp_path):
    write_yolo(tmp_path, IMAGES[:1])
    write_text(tmp_path / "labels/coil 0.a.txt", "0 .5 .5 .5 .2 0.93\n1.0\t0 0  .5 .2 .25 .6")
    expected_labels = [("patches", (0, 0, 40, 30)), ("inclusion", (20, 20, 60, 30))]
    assert load_labels(tmp_path) == {"coil 0.a": expected_labels}


def test_read_image_uses_the_declared_bit_depth(tmp_path):
    pixels = np.full((50, 80), 100 << 4, np.uint16)
    write_yolo(tmp_path, [IMAGES[0]._replace(pixels=pixels)])
    [sample] = load_dataset(tmp_path, bit_depth=12).get_split("train")
    assert sample.read_image().mean() == 100


def test_get_split_remaps_class_ids_by_name(tmp_path):
    dataset = load_dataset(write_yolo(tmp_path, IMAGES[:1]))
    [sample] = dataset.get_split("all", ["x", "y", "inclusion"])
    assert sample.labels.class_ids.tolist() == [2]
    with pytest.raises(UserError, match="a class that the model lacks"):
        dataset.get_split("all", ["patches"])


@pytest.mark.parametrize(
    ("name", "expected_split_sizes"), [("neu-det", [1440, 180]), ("cr7-det", [700, 210])]
)
def test_load_dataset_reads_real_datasets_without_problems(real_data, name, expected_split_sizes):
    dataset = load_dataset(real_data / name)
    assert [len(samples) for samples in dataset.splits.values()] == expected_split_sizes
    assert dataset.problems == []
