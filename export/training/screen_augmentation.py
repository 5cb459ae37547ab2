"""Generates training images for the screening network.

The detection network labels these images, so augmentation does not have to preserve any boxes.

Data sets of small images contain no defects that continue along the strip, and a screening network
would miss those most often. Extended defects and streaks are therefore drawn into the images, which
are larger than the screening network's receptive field.
"""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from edge.capture.simulator import Simulator
from edge.common.types import FloatArray
from edge.inference.input_spec import GRID_PX
from export.data.dataset import Sample, create_in_memory_samples
from export.training.augmentation import MosaicBatches
from export.training.recipe import TrainingRecipe

_SIMULATED_BATCH_INTERVAL = 16
_MIXUP_PROBABILITY = 0.15
_EXTENDED_DEFECT_PROBABILITY = 0.2
_STREAK_PROBABILITY = 0.4


def generate_screen_batches(
    samples: Sequence[Sample], clean_samples: Sequence[Sample], recipe: TrainingRecipe
) -> Iterator[tuple[Tensor, Tensor]]:
    """Generate batches without end. Each image consists of 2×2 mosaic crops.

    Yields:
        The uint8 pixels [N, 1, H, W], and a mask [N, 1, H / 32, W / 32] of the cells that a drawn
        streak crosses.
    """
    rng = np.random.default_rng(0)
    defective_samples = [sample for sample in samples if len(sample.labels)]
    simulated_images = np.split(Simulator(defect_chance=1).rows(0, 8192), 8)
    simulated_samples = create_in_memory_samples(simulated_images)
    real_batches = MosaicBatches(samples, clean_samples, recipe, zoom=1, seed=0)
    simulated_batches = MosaicBatches(simulated_samples, [], recipe, zoom=1, seed=0)
    for step in itertools.count(1):
        batches = simulated_batches if step % _SIMULATED_BATCH_INTERVAL == 0 else real_batches
        crops = [_jitter_contrast(rng, crop) for crop in batches[step].pixels[:, 0].float().numpy()]
        for index in np.flatnonzero(rng.random(len(crops)) < _MIXUP_PROBABILITY):
            crops[index] += rng.uniform(0, 0.5) * (crops[index - 1] - crops[index])
        images = _join_crops(crops)
        streak_masks = np.zeros_like(images)
        for image, streak_mask in zip(images, streak_masks, strict=True):
            if defective_samples and rng.random() < _EXTENDED_DEFECT_PROBABILITY:
                sample = defective_samples[rng.integers(len(defective_samples))]
                _draw_extended_defect(rng, image, sample)
            elif rng.random() < _STREAK_PROBABILITY:
                streak_mask[:] = _create_streak_mask(rng, len(image))
                image *= 1 + streak_mask * rng.choice([-0.4, 0.3, 1]) * rng.uniform(0.1, 1)
        pixels = torch.from_numpy(images).round().clamp(0, 255).byte()
        streak_cells = torch.max_pool2d(torch.from_numpy(streak_masks), GRID_PX) > 0.4
        yield pixels[:, None], streak_cells[:, None]


def _jitter_contrast(rng: Generator, crop: FloatArray) -> FloatArray:
    mean = crop.mean()
    return np.asarray(mean + (crop - mean) * float(np.exp(rng.uniform(-0.5, 0.4))))


def _join_crops(crops: list[FloatArray]) -> FloatArray:
    """Join each four crops into one image of 2×2 crops. Any remainder is dropped."""
    groups = (crops[start : start + 4] for start in range(0, len(crops) - 3, 4))
    return np.stack([np.block([group[:2], group[2:]]) for group in groups])


def _draw_extended_defect(rng: Generator, image: FloatArray, sample: Sample) -> None:
    """Tile a defect, or its whole image, over the full height of some columns of `image`.

    The contrast is reduced, and the background is often replaced by a uniform one.
    """
    patch = sample.read_image()
    if rng.random() < 0.5:
        (x0, y0, x1, y1), _, _ = list(sample.labels)[rng.integers(len(sample.labels))]
        patch = patch[max(0, y0 - 8) : y1 + 8, max(0, x0 - 8) : x1 + 8]
    image_px = len(image)
    width = int(image_px * rng.uniform(0.4, 1))
    texture = np.pad(patch, [(0, image_px), (0, width)], "symmetric")[:image_px, :width]
    if rng.random() < 0.6:
        image[:] = rng.uniform(60, 190) + rng.normal(0, rng.uniform(0, 3), image.shape)
    left = rng.integers(image_px - width + 1)
    gain = texture / max(16, float(np.median(patch)))
    image[:, left : left + width] *= 1 + rng.uniform(0.3, 1) * (gain - 1)


def _create_streak_mask(rng: Generator, image_px: int) -> FloatArray:
    """Return the opacity, from 0 to 1, of a uniform straight streak such as a roll leaves.

    Most streaks run along the strip.
    """
    coordinates = np.arange(image_px, dtype=np.float32)
    top_x = rng.uniform(0, image_px)
    slope = 0.3 * rng.uniform(-1, 1) ** 5
    distances = np.abs(coordinates - top_x - slope * coordinates[:, None])
    half_width_px = 20 ** rng.random() / 2
    edge_width_px = 0.3 + 3 * rng.random() ** 2
    mask: FloatArray = ((half_width_px - distances) / edge_width_px + 0.5).clip(0, 1)
    return mask.T if rng.random() < 0.15 else mask
