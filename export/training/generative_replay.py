"""Generative replay, which keeps a model from forgetting classes that the new data rarely shows.

The source model's training images are not available, so images are synthesized from its weights.
At every step, the network is trained to reproduce the source model's output on those images. On
the new data, only the labels are used.
"""

import logging
import math

import numpy as np
import torch
from torch import Tensor

from edge.capture.simulator import DEFECT_GENERATORS, Simulator
from edge.common.types import GrayImage
from edge.inference.yolo_head import ANCHORS_PER_CELL
from export.data.dataset import create_in_memory_samples
from export.models.head import FIRST_CLASS_INDEX, DetectionNetwork
from export.models.serialization import TrainedModel
from export.training.augmentation import MosaicBatches
from export.training.distillation import run_network
from export.training.initialization import copy_with_classes
from export.training.loss import compute_replay_loss
from export.training.mixed_precision import enable_mixed_precision
from export.training.model_inversion import SYNTHETIC_IMAGE_SIZE_PX, synthesize_images
from export.training.run_config import RunConfig

log = logging.getLogger(__name__)

_ABSENT_CLASS_LOGIT = -12
_NEW_CLASS_LOGIT_MARGIN = 2
"""New classes must be rejected on synthetic images by this margin, so that they are also rejected
on real defects of the source classes."""
_TRAINING_CROPS_PER_SYNTHETIC_IMAGE = 400
"""A longer run needs more images, because it forgets more and would overfit a small set."""
_ESTIMATED_CROPS_PER_MINUTE = 10_000
_MIN_IMAGES_PER_CLASS = 2
_MAX_SYNTHETIC_IMAGE_COUNT = 144
_SYNTHESIS_BATCH_SIZE = 24
_SIMULATED_IMAGES_PER_DEFECT = 3


class GenerativeReplay:
    """Synthesizes images of a run's replayed classes, and computes the replay loss on them.

    Attributes:
        samples: The synthetic and simulated images, without labels.
    """

    def __init__(
        self,
        source_model: TrainedModel,
        config: RunConfig,
        steps_per_epoch: float,
        device: torch.device,
    ) -> None:
        metadata = source_model.metadata
        source_network = copy_with_classes(
            source_model, config.classes, new_class_logit=_ABSENT_CLASS_LOGIT
        ).eval()
        source_network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        anchors = torch.tensor(metadata.anchors_px)
        replayed_class_ids = [config.classes.index(name) for name in config.replayed_classes]
        image_class_ids = replayed_class_ids * _count_images_per_class(config, steps_per_epoch)
        log.info("synthesizing %d replay images from %s", len(image_class_ids), metadata.name)
        images = _render_simulated_defects(config.seed)
        for start in range(0, len(image_class_ids), _SYNTHESIS_BATCH_SIZE):
            class_ids = image_class_ids[start : start + _SYNTHESIS_BATCH_SIZE]
            images += synthesize_images(source_network, anchors, class_ids, config.seed + start)

        self.samples = create_in_memory_samples(images)
        batch_size = max(2, config.recipe.batch_size // 3)
        recipe = config.recipe.model_copy(update={"batch_size": batch_size})
        self._batches = MosaicBatches(self.samples, [], recipe, zoom=1, seed=config.seed)
        margins = torch.zeros(FIRST_CLASS_INDEX + len(config.classes), dtype=torch.long)
        for class_id, name in enumerate(config.classes):
            if name not in metadata.classes:
                margins[FIRST_CLASS_INDEX + class_id] = _NEW_CLASS_LOGIT_MARGIN
        self._logit_margins = margins.repeat(ANCHORS_PER_CELL).to(device)
        self._source_network = source_network.to(device)
        self._anchors = anchors.to(device)
        self._device = device

    def compute_loss(self, network: DetectionNetwork, step: int) -> Tensor:
        """Return the replay loss of `network` on this step's batch of synthetic images."""
        pixels = self._batches[step].pixels.to(self._device)
        with enable_mixed_precision(self._device):
            output = run_network(network, pixels)
            with torch.no_grad():
                source_output = run_network(self._source_network, pixels)
        *heads, segmentation_map = output.logits
        logits = [*(head + self._logit_margins for head in heads), segmentation_map]
        return compute_replay_loss(output._replace(logits=logits), source_output, self._anchors)


def _count_images_per_class(config: RunConfig, steps_per_epoch: float) -> int:
    training_crop_count = min(
        (config.epochs or math.inf) * steps_per_epoch * config.recipe.batch_size,
        (config.minutes or math.inf) * _ESTIMATED_CROPS_PER_MINUTE,
    )
    image_count = min(
        training_crop_count / _TRAINING_CROPS_PER_SYNTHETIC_IMAGE, _MAX_SYNTHETIC_IMAGE_COUNT
    )
    return max(_MIN_IMAGES_PER_CLASS, round(image_count / len(config.replayed_classes)))


def _render_simulated_defects(seed: int) -> list[GrayImage]:
    """Render single defects on plain steel, because synthesized images are textured everywhere."""
    rng = np.random.default_rng(seed)
    image_px = SYNTHETIC_IMAGE_SIZE_PX
    simulator = Simulator(seed, width_px=image_px, margin_px=0, defect_chance=0)
    generators = list(DEFECT_GENERATORS.values()) * _SIMULATED_IMAGES_PER_DEFECT
    images = []
    for index, generate_defect in enumerate(generators):
        gain = generate_defect(rng)[:image_px, :image_px]
        padding = [(total // 2, total - total // 2) for total in image_px - np.array(gain.shape)]
        centered_gain = np.pad(gain, padding, constant_values=1)
        image = simulator.rows(index * image_px, image_px) * centered_gain
        images.append(image.clip(0, 255).astype(np.uint8))
    return images
