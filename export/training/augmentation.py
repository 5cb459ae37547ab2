"""Builds training batches of mosaics, cropped from images of any size at nearly their own scale."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.random import Generator

from edge.common.types import FloatArray, GrayImage, IntArray
from edge.domain.detections import Detections
from edge.inference.input_spec import PAD_GRAY_LEVEL
from export.data.dataset import Sample
from export.training.anchors import compute_large_crop_px
from export.training.batch_schedule import BatchScheduleEntry, TrainingBatch
from export.training.recipe import TrainingRecipe

_MAX_CACHE_BYTES = 4 << 30
_SINGLE_TILE_PROBABILITY = 0.25
"""A single tile on gray padding is how the detector sees a small image or the end of a strip."""
_MAX_CLEAN_TILE_ATTEMPTS = 10
_MIN_VISIBLE_SIDE_PX = 5
_MIN_VISIBLE_AREA_FRACTION = 0.15
_BLEND_PADDING_PX = 4
_BLEND_FEATHER_PX = 10


class MosaicBatches(torch.utils.data.Dataset[TrainingBatch]):
    """An unbounded sequence of augmented batches, indexed by training step.

    A batch depends only on the seed and the step, so a resumed run gets the same batches as an
    uninterrupted one. Each crop is a mosaic of four tiles, or a single tile on gray padding.

    Args:
        samples: The labeled training images.
        clean_samples: Defect-free images. Their labels mark regions that must not be used.
        recipe: The batch size, crop size and mixing fractions.
        zoom: The mean factor by which images are scaled.
        seed: The random seed.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        clean_samples: Sequence[Sample],
        recipe: TrainingRecipe,
        zoom: float,
        seed: int,
    ) -> None:
        self._samples = samples
        self._clean_samples = clean_samples
        self._defective_samples = [sample for sample in samples if len(sample.labels)]
        self._recipe = recipe
        self._zoom = zoom
        self._seed = seed
        clean_areas = np.array([np.prod(sample.size) for sample in clean_samples], np.float64)
        self._clean_probabilities = clean_areas / clean_areas.sum()
        crops_per_epoch = sum(
            max(1, np.prod(sample.size) * zoom**2 / recipe.crop_px**2 / 4) for sample in samples
        )
        self.steps_per_epoch = float(crops_per_epoch) / recipe.batch_size
        self._large_crop_px = compute_large_crop_px(samples, zoom, recipe.crop_px)

        # Read every file now, so that a damaged one stops the run before training starts.
        self._image_cache: dict[Path, GrayImage] = {}
        total_bytes = 0
        for sample in [*samples, *clean_samples]:
            image = sample.read_image()
            total_bytes += image.nbytes
            if total_bytes < _MAX_CACHE_BYTES:
                self._image_cache[sample.image_path] = image

    def __getitem__(self, step: int) -> TrainingBatch:
        entry = BatchScheduleEntry.from_step(step, self._recipe.repeats)
        rng = np.random.default_rng([self._seed, entry.batch_index])
        crop_px, crop_count = self._recipe.crop_px, self._recipe.batch_size
        single_tile_probability = _SINGLE_TILE_PROBABILITY
        # With long defects, half of the batches have fewer, larger crops of the same total area.
        if self._large_crop_px > crop_px and rng.random() < 0.5:
            crop_count = max(2, round(crop_count * (crop_px / self._large_crop_px) ** 2))
            crop_px = self._large_crop_px
            single_tile_probability *= 2
        mosaics = [
            self._build_mosaic(rng, crop_px, single_tile_probability) for _ in range(crop_count)
        ]
        crops, crop_labels = zip(*mosaics, strict=True)
        label_counts = torch.tensor([len(labels) for labels in crop_labels])
        labels = Detections.join_parts(crop_labels)
        batch = TrainingBatch(
            pixels=torch.from_numpy(np.stack(crops))[:, None],
            crop_indices=torch.arange(crop_count).repeat_interleave(label_counts),
            xyxy=torch.from_numpy(labels.xyxy).float(),
            class_ids=torch.from_numpy(labels.class_ids),
        )
        return batch.flip_axes(entry.flipped_axes)

    def _build_mosaic(
        self, rng: Generator, crop_px: int, single_tile_probability: float
    ) -> tuple[GrayImage, Detections]:
        crop = np.full((crop_px, crop_px), PAD_GRAY_LEVEL, np.uint8)
        scale_xy = self._zoom * np.exp(rng.uniform(-0.25, 0.25) + rng.uniform(-0.075, 0.075, 2))
        # Each tile extends from its origin in its direction, to the end of its image or the crop.
        if rng.random() < single_tile_probability:
            margins = rng.integers(-crop_px // 32, crop_px // 4, 2).clip(0)
            directions = rng.choice([-1, 1], 2)
            origin = np.where(directions > 0, margins, crop_px - margins)
            placements = [(*origin, *directions)]
        else:
            x, y = (crop_px * rng.uniform(0.15, 0.85, 2)).astype(int)
            placements = [(x, y, dx, dy) for dx in (-1, 1) for dy in (-1, 1)]

        crop_labels = []
        for x, y, dx, dy in placements:
            max_size = np.array([crop_px - x if dx > 0 else x, crop_px - y if dy > 0 else y])
            tile, labels = self._sample_tile(rng, max_size, scale_xy)
            height, width = tile.shape
            left = x if dx > 0 else x - width
            top = y if dy > 0 else y - height
            crop[top : top + height, left : left + width] = _augment_lighting(rng, tile)
            crop_labels.append(labels.shift_by(left, top))
        return crop, Detections.join_parts(crop_labels)

    def _sample_tile(
        self, rng: Generator, max_size: IntArray, scale_xy: FloatArray
    ) -> tuple[GrayImage, Detections]:
        """Return a tile of a labeled image, of a clean image, or of both blended together."""
        if self._clean_samples and rng.random() < self._recipe.clean_fraction:
            tile = self._sample_clean_tile(rng, max_size, scale_xy)
            if tile is not None:
                if rng.random() >= self._recipe.blend_fraction:
                    return tile, Detections.create_empty()
                source = self._defective_samples[rng.integers(len(self._defective_samples))]
                tile_size = np.array(tile.shape[::-1])
                source_tile, labels = self._crop_labeled_tile(rng, source, tile_size, scale_xy)
                return blend_defects(tile, source_tile, labels)
        sample = self._samples[int(rng.integers(len(self._samples)))]
        return self._crop_labeled_tile(rng, sample, max_size, scale_xy)

    def _sample_clean_tile(
        self, rng: Generator, max_size: IntArray, scale_xy: FloatArray
    ) -> GrayImage | None:
        """Return a clean tile, or None if every attempt overlaps a region marked as not clean."""
        for _ in range(_MAX_CLEAN_TILE_ATTEMPTS):
            sample_index = rng.choice(len(self._clean_samples), p=self._clean_probabilities)
            sample = self._clean_samples[sample_index]
            tile, excluded_regions = _warp_random_tile(
                rng, self._get_image(sample), sample.labels, max_size, scale_xy
            )
            height, width = tile.shape
            if not len(excluded_regions.clip_to(0, 0, width, height)):
                return tile
        return None

    def _crop_labeled_tile(
        self, rng: Generator, sample: Sample, max_size: IntArray, scale_xy: FloatArray
    ) -> tuple[GrayImage, Detections]:
        # A randomly placed tile of a large image would rarely contain a defect.
        is_large = max(sample.size) * self._zoom > 1.25 * self._recipe.crop_px
        target_box_index = None
        if is_large and len(sample.labels) and rng.random() < 0.7:
            target_box_index = int(rng.integers(len(sample.labels)))
        tile, labels = _warp_random_tile(
            rng, self._get_image(sample), sample.labels, max_size, scale_xy, target_box_index
        )
        height, width = tile.shape
        return tile, _keep_visible_boxes(labels, width, height)

    def _get_image(self, sample: Sample) -> GrayImage:
        cached_image = self._image_cache.get(sample.image_path)
        return sample.read_image() if cached_image is None else cached_image


def _warp_random_tile(
    rng: Generator,
    image: GrayImage,
    labels: Detections,
    max_size: IntArray,
    scale_xy: FloatArray,
    target_box_index: int | None = None,
) -> tuple[GrayImage, Detections]:
    """Randomly transpose and flip an image, scale it, and crop it to `max_size` (width, height).

    The tile overlaps the box at `target_box_index`, if given. The returned boxes are in the tile's
    coordinates and are not clipped.
    """
    transposition = np.eye(2)[::-1] if rng.random() < 0.25 else np.eye(2)
    transform = np.diag(scale_xy * rng.choice([-1, 1], 2)) @ transposition
    signed_extent = transform @ image.shape[::-1]
    tile_size = np.clip(np.abs(signed_extent), 1, max_size).astype(int)
    max_offset = np.maximum(np.abs(signed_extent) - tile_size, 0)
    corners = labels.xyxy.reshape(-1, 2, 2) @ transform.T - np.minimum(signed_extent, 0)
    if target_box_index is None:
        offset = max_offset * rng.random(2)
    else:
        target_point = rng.uniform(*np.sort(corners[target_box_index], axis=0))
        offset = np.clip(target_point - tile_size * rng.random(2), 0, max_offset)
    translation = -np.minimum(signed_extent, 0) - offset
    # OpenCV's origin is the center of the first pixel, and the boxes' origin is its corner.
    matrix = np.column_stack([transform, translation + transform.sum(axis=1) / 2 - 0.5])
    tile = cv2.warpAffine(image, matrix, tile_size.tolist(), borderMode=cv2.BORDER_REPLICATE)
    xyxy = np.sort(corners - offset, axis=1).reshape(-1, 4)
    return np.asarray(tile, np.uint8), replace(labels, xyxy=xyxy)


def _keep_visible_boxes(boxes: Detections, width: int, height: int) -> Detections:
    """Clip boxes to a tile, and drop those of which too little remains."""
    clipped_xyxy = boxes.xyxy.clip(0, [width, height, width, height])
    full_sizes = boxes.xyxy[:, 2:] - boxes.xyxy[:, :2]
    visible_sizes = clipped_xyxy[:, 2:] - clipped_xyxy[:, :2]
    # The two `minimum` calls keep a small part of a long scratch, and all of a tiny pit.
    visible_fractions = (visible_sizes / np.minimum(full_sizes, 256)).prod(axis=1)
    has_visible_area = visible_fractions > _MIN_VISIBLE_AREA_FRACTION
    min_sizes = np.minimum(_MIN_VISIBLE_SIDE_PX, 0.9 * full_sizes)
    has_visible_sides = (visible_sizes >= min_sizes).all(axis=1)
    return replace(boxes, xyxy=clipped_xyxy)[has_visible_sides & has_visible_area]


def blend_defects(
    background: GrayImage, source: GrayImage, boxes: Detections
) -> tuple[GrayImage, Detections]:
    """Transfer the defects in `source` to `background`, as a relative change in brightness.

    Without this, a model can learn to separate clean from defective images by the mill that they
    came from.

    Args:
        background: Clean steel, at least as large as `source`. Their top left corners are aligned.
        source: An image with defects.
        boxes: The defects, in pixels of `source`.

    Returns:
        The blended image and `boxes`. If the background is too dark or too bright for a defect to
        be visible, the unchanged background and no boxes.
    """
    height, width = source.shape
    if not 40 < np.median(background[:height, :width]) < 200:
        return background, Detections.create_empty()
    mask = np.zeros(source.shape, np.float32)
    padding = _BLEND_PADDING_PX
    for (x0, y0, x1, y1), _, _ in boxes:
        mask[max(0, y0 - padding) : y1 + padding, max(0, x0 - padding) : x1 + padding] = 1
    surroundings = source[mask == 0]
    source_level = max(16.0, float(np.median(surroundings if surroundings.size > 64 else source)))
    feathered_mask = cv2.blur(mask, (_BLEND_FEATHER_PX + 1, _BLEND_FEATHER_PX + 1))
    gain = 1 + feathered_mask * (source / source_level - 1)
    blended = background.copy()
    blended[:height, :width] = (background[:height, :width] * gain).clip(0, 255)
    return blended, boxes


def _augment_lighting(rng: Generator, tile: GrayImage) -> GrayImage:
    """Apply a random gamma and gain, and sometimes Gaussian noise."""
    gamma = np.exp(rng.uniform(-0.2, 0.2))
    gain = np.exp(rng.uniform(-1, 1) * (0.64 if rng.random() < 0.3 else 0.24))
    lookup_table = 255 * gain * np.linspace(0, 1, 256, dtype=np.float32) ** gamma
    pixels = lookup_table[tile]
    if rng.random() < 0.2:
        pixels += rng.uniform(0, 15) * rng.standard_normal(tile.shape, np.float32)
    return np.asarray(pixels.clip(0, 255) + 0.5, np.uint8)
