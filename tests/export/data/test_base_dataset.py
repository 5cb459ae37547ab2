"""The base model's training set."""

import numpy as np
import pytest
from PIL import Image

from edge.common.errors import UserError
from export.data import load_dataset
from export.data.base_dataset import compose_dataset, is_held_out

COIL_COUNT = 24
SYNTHETIC_COUNT = 12
TILE_COUNT = 3


def write_source_dataset(root, class_name, train_stems, image_size):
    """Write uniform images, each with one box in its top left corner, and one `val` image."""
    for split, stems in {"train": train_stems, "val": ["source-val"]}.items():
        (root / split).mkdir(parents=True)
        for stem in stems:
            Image.new("L", image_size, 120).save(root / split / f"{stem}.png")
            (root / split / f"{stem}.txt").write_text("0 0.1 0.2 0.1 0.2\n")
    (root / "data.yaml").write_text(f"train: train\nval: val\nnames: [{class_name}]\n")
    return root


@pytest.fixture(scope="module")
def source_paths(tmp_path_factory):
    root = tmp_path_factory.mktemp("sources")
    tile_stems = [f"tile{index}" for index in range(TILE_COUNT)]
    frame_stems = [f"img_0{camera}_{coil}_00001" for coil in range(COIL_COUNT) for camera in (1, 2)]
    tile_path = write_source_dataset(root / "tiles", "scratches", tile_stems, (200, 200))
    return tile_path, [write_source_dataset(root / "frames", "weld", frame_stems, (600, 300))]


@pytest.fixture(name="dataset", scope="module")
def write_dataset(source_paths, tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("composed")
    compose_dataset(*source_paths, output_directory, SYNTHETIC_COUNT)
    return load_dataset(output_directory)


def select_samples(dataset, directory_name):
    directory = dataset.root / "train" / directory_name
    return [
        sample for sample in dataset.get_split("train") if directory in sample.image_path.parents
    ]


def get_class_names(dataset, samples):
    return {dataset.classes[class_id] for sample in samples for class_id in sample.labels.class_ids}


def get_coil_ids(samples):
    return {sample.image_path.stem.split("_")[2] for sample in samples}


def test_compose_dataset_keeps_tile_classes_and_merges_the_others(dataset):
    assert dataset.classes == ["scratches", "defect"]
    assert get_class_names(dataset, select_samples(dataset, "tiles")) == {"scratches"}
    for directory_name in "frames", "rescaled", "synthetic":
        assert get_class_names(dataset, select_samples(dataset, directory_name)) == {"defect"}
    assert len(select_samples(dataset, "synthetic")) == SYNTHETIC_COUNT


def test_compose_dataset_holds_out_whole_coils(dataset):
    train_samples = select_samples(dataset, "frames") + select_samples(dataset, "rescaled")
    train_coil_ids, val_coil_ids = map(get_coil_ids, (train_samples, dataset.get_split("val")))
    assert val_coil_ids
    assert train_coil_ids.isdisjoint(val_coil_ids)
    assert len(train_coil_ids | val_coil_ids) == COIL_COUNT


def test_compose_dataset_omits_source_val_images(dataset):
    assert not list(dataset.root.rglob("*source-val*"))


def test_compose_dataset_scales_boxes_with_images(dataset):
    samples = select_samples(dataset, "rescaled")
    assert {sample.size for sample in samples} == {(420, 210), (840, 420)}
    for sample in samples:
        expected_xyxy = np.array([[30, 30, 90, 90]]) * sample.size[0] / 600
        np.testing.assert_allclose(sample.labels.xyxy, expected_xyxy, atol=0.01)


def test_compose_dataset_is_deterministic(dataset, source_paths, tmp_path):
    compose_dataset(*source_paths, tmp_path, SYNTHETIC_COUNT)
    for path in dataset.root.rglob("*"):
        if path.is_file():
            assert (tmp_path / path.relative_to(dataset.root)).read_bytes() == path.read_bytes()


def test_compose_dataset_rejects_nonempty_output_directory(dataset, source_paths):
    with pytest.raises(UserError, match="is not empty"):
        compose_dataset(*source_paths, dataset.root, SYNTHETIC_COUNT)


def test_compose_dataset_rejects_a_single_coil(source_paths, tmp_path):
    frame_path = write_source_dataset(tmp_path / "frames", "weld", ["img_01_7_00001"], (600, 300))
    with pytest.raises(UserError, match="more coils"):
        compose_dataset(source_paths[0], [frame_path], tmp_path / "composed", SYNTHETIC_COUNT)


def test_is_held_out_selects_a_tenth_of_frames_without_coil_ids(tmp_path):
    selections = [is_held_out(tmp_path / f"{index:09x}.jpg") for index in range(2000)]
    assert np.mean(selections) == pytest.approx(0.1, abs=0.02)
