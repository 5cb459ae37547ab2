import numpy as np
import pytest
import torch

from export.data.clean_images import load_clean_images
from export.training.anchors import fit_anchors
from export.training.augmentation import MosaicBatches
from export.training.recipe import TrainingRecipe
from tests.export.dataset_writers import (
    LabeledImage,
    create_white_box_samples,
    write_images,
    write_text,
)

SQUARE_BOX = (30, 20, 70, 60)


def create_batches(samples, batch_size, seed=0):
    return MosaicBatches(samples, [], TrainingRecipe(batch_size=batch_size), zoom=1, seed=seed)


def get_box_sizes(batch):
    return batch.xyxy[:, 2:] - batch.xyxy[:, :2]


@pytest.mark.parametrize("image_shape", [(100, 120), (200, 200), (256, 1600), (3000, 2048)])
def test_mosaic_boxes_follow_their_pixels_and_keep_their_scale(tmp_path, image_shape):
    samples = create_white_box_samples(tmp_path, image_shape, SQUARE_BOX)
    batch = create_batches(samples, batch_size=64)[0]
    assert len(batch.xyxy) >= 32
    boxes = batch.xyxy.round().int()
    for crop_index, (x0, y0, x1, y1) in zip(batch.crop_indices, boxes, strict=True):
        assert (batch.pixels[crop_index, 0, y0:y1, x0:x1] > 60).float().mean() > 0.8
    assert get_box_sizes(batch).max() < 40 * 1.4
    assert 32 < get_box_sizes(batch).median() < 48


def test_mosaic_batches_use_larger_crops_for_long_defects(tmp_path):
    samples = create_white_box_samples(tmp_path, (400, 400), (30, 10, 45, 390))
    batches = [create_batches(samples, batch_size=16)[step] for step in range(8)]
    assert {batch.pixels.shape for batch in batches} == {(16, 1, 256, 256), (6, 1, 416, 416)}
    assert max(get_box_sizes(batch).max() for batch in batches) > 340
    assert fit_anchors(samples, zoom=1, crop_px=256).max() > 340


def test_mosaic_batch_depends_only_on_seed_and_step(tmp_path):
    samples = create_white_box_samples(tmp_path, (200, 200), SQUARE_BOX)
    batches, same_seed, other_seed = (create_batches(samples, 4, seed) for seed in (0, 0, 1))
    batches[0]  # Reading an earlier batch must not affect later ones.
    assert torch.equal(batches[5].pixels, same_seed[5].pixels)
    assert not torch.equal(batches[5].pixels, other_seed[5].pixels)


def test_mosaic_batches_avoid_labeled_regions_of_clean_images(tmp_path):
    samples = create_white_box_samples(tmp_path / "dataset", (200, 200), SQUARE_BOX)
    frame = np.zeros((1000, 1000), np.uint8)
    frame[450:550, 450:550] = 255
    write_images(tmp_path / "clean", [LabeledImage("a", frame, [])])
    write_text(tmp_path / "clean/a.txt", "9 .5 .5 .1 .1")
    clean_samples = load_clean_images([tmp_path / "clean"])
    recipe = TrainingRecipe(batch_size=64, clean_fraction=1, blend_fraction=0)
    batch = MosaicBatches(samples, clean_samples, recipe, zoom=1, seed=0)[0]
    assert len(batch.xyxy) == 0
    assert batch.pixels.max() == 128
