"""Export of a dataset from a store, read back with the trainer's loader."""

import json
from contextlib import closing

import numpy as np
import pytest

from edge.common.errors import UserError
from edge.dataset.builder import write_dataset
from edge.store.clean_tiles import CleanTile, CleanTileWriter
from tests.support.record_factories import open_writer, run_store_task, save_coil

CLASS_NAMES = ["no", 'a: "b" #c', "010", "Walzzunder ü 😀", "../x"]
"""Names that need escaping in YAML or in a path."""


def make_bright_defect(crop_y0, class_name, x0=64):
    """Return the event fields of a bright 30 x 20 px defect with a margin of 64 px."""
    box = x0, crop_y0 + 64, x0 + 30, crop_y0 + 84
    pixels = np.full((148, 158), 100, np.uint8)
    pixels[64:84, 64:94] = 200
    return {
        "class_name": class_name,
        "box_px": box,
        "focus_px": box,
        "crop_px": (x0 - 64, crop_y0, x0 + 94, crop_y0 + 148),
        "crop": pixels,
    }


def test_write_dataset_exports_reviews_that_trainer_reads_back(tmp_path):
    data_dir, output_directory = tmp_path / "data", tmp_path / "dataset"
    events = [
        make_bright_defect(1000 * index, class_name)
        for index, class_name in enumerate([*CLASS_NAMES, "unknown", "speck"])
    ]
    events.append(make_bright_defect(0, "unreviewed", x0=120))
    with closing(open_writer(data_dir)) as store:
        for coil_name in "ABC":
            save_coil(store, events, name=coil_name)
        run_store_task(store, lambda _: None)  # Wait for the commit.
        with pytest.raises(UserError, match="review some"):
            write_dataset(data_dir, output_directory)
        statement = """UPDATE events SET review = iif(class = 'speck', 'dismissed', 'confirmed')
            WHERE class != 'unreviewed'"""
        run_store_task(store, lambda db: db.execute(statement))
    (data_dir / "crops/000000/2.jpg").unlink()
    with closing(CleanTileWriter(data_dir)) as tile_writer:
        for y0 in (1000, 9000):  # The first tile overlaps a confirmed defect.
            pixels = np.full((200, 200), 100, np.uint8)
            tile = CleanTile(pixels, "default", 1, "A", "top", (0, y0, 200, y0 + 200), True)
            tile_writer.submit_tile(tile)

    summary = write_dataset(data_dir, output_directory)
    assert summary.skipped_counts == {"whose class is still unknown": 3, "with no image": 1}
    training_data = pytest.importorskip("export.data", reason="needs the train extra")
    dataset = training_data.load_dataset(output_directory)
    assert (dataset.classes, dataset.problems) == (sorted(CLASS_NAMES), [])
    samples = dataset.get_split("all")
    # The images without labels are three dismissed events and one clean tile.
    assert [len(sample.labels) for sample in samples].count(0) == 3 + 1
    for sample in samples:
        for (x0, y0, x1, y1), _, class_id in sample.labels:
            assert sample.read_image()[y0:y1, x0:x1].min() > 180
            assert (x1 - x0, y1 - y0) == (30, 20)
            # The first class's crop is narrowed to exclude its unreviewed neighbor.
            assert sample.size[0] == (116 if dataset.classes[class_id] == "no" else 158)
    sources = map(json.loads, (output_directory / "sources.jsonl").read_text().splitlines())
    coil_splits = {(source["coil"], source["image"].split("/")[1]) for source in sources}
    assert len(coil_splits) == 3
    with pytest.raises(UserError, match="not an empty directory"):
        write_dataset(data_dir, output_directory)


def test_write_dataset_resamples_to_most_frequent_pixel_size(tmp_path):
    data_dir, output_directory = tmp_path / "data", tmp_path / "dataset"
    with closing(open_writer(data_dir)) as store:
        for coil_name in "ABC":
            save_coil(store, [make_bright_defect(0, "dent")], name=coil_name)
        for statement in (
            "UPDATE events SET review = 'confirmed'",
            "UPDATE tracks SET mm_per_px = iif(coil_id = 1, 1, 0.5), row_pitch_mm = 2",
        ):
            run_store_task(store, lambda db, statement=statement: db.execute(statement))
    write_dataset(data_dir, output_directory)
    training_data = pytest.importorskip("export.data", reason="needs the train extra")
    dataset = training_data.load_dataset(output_directory)
    assert dataset.pixel_size_mm == (0.5, 2)
    boxes = [tuple(box) for sample in dataset.get_split("all") for box, _, _ in sample.labels]
    assert sorted(boxes) == [(64, 64, 94, 84), (64, 64, 94, 84), (128, 64, 188, 84)]
