"""Trains a screening network by distillation, to predict where a detection network finds defects.

No labels are used as targets.
"""

import copy
import logging
from collections import deque
from collections.abc import Sequence
from time import monotonic

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.optim import AdamW, Optimizer

from edge.inference.input_spec import GRID_PX
from edge.inference.yolo_head import (
    ANCHORS_PER_CELL,
    HEAD_STRIDES,
    OBJECTNESS_INDEX,
    SEGMENTATION_STRIDE,
)
from export.data.dataset import Sample
from export.models.head import FIRST_CLASS_INDEX, DetectionNetwork
from export.models.inference_rewrites import rewrite_for_inference
from export.models.screen import ScreeningNetwork
from export.training.loop import open_progress_display
from export.training.mixed_precision import enable_mixed_precision
from export.training.muon import KernelMuon
from export.training.recipe import TrainingRecipe
from export.training.screen_augmentation import generate_screen_batches

log = logging.getLogger(__name__)

_RECIPE = TrainingRecipe(
    clean_fraction=0.8, blend_fraction=0.2, learning_rate=0.01, weight_decay=0.05
)
# The target is 0.5 where the teacher's score is 0.17, and nearly 1 at any detection threshold.
_TARGET_MIDPOINT_LOGIT = -1.6
_TARGET_STEEPNESS = 2
# Labeling a batch takes the teacher longer than a training step takes, so batches are reused.
_STEPS_PER_NEW_BATCH = 4
_BUFFERED_BATCH_COUNT = 200
_WARMUP_STEP_COUNT = 30


def train_screening_network(
    detection_network: DetectionNetwork,
    initial_network: ScreeningNetwork | None,
    samples: Sequence[Sample],
    clean_samples: Sequence[Sample],
    duration_s: float,
    device: torch.device,
) -> ScreeningNetwork:
    """Train a screening network, and return it on the CPU in evaluation mode.

    Args:
        detection_network: The teacher.
        initial_network: A network to continue from, which is not modified. None starts from random
            weights.
        samples: Images with defects.
        clean_samples: Defect-free images.
        duration_s: The training time.
        device: The device to train on.
    """
    log.info("training the screening network for %.0f s", duration_s)
    network = copy.deepcopy(initial_network).train() if initial_network else ScreeningNetwork()
    teacher = rewrite_for_inference(detection_network)
    for module in (network, teacher):
        module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizers = _create_optimizers(network)
    batches = generate_screen_batches(samples, clean_samples, _RECIPE)
    rng = np.random.default_rng(0)
    labeled_batches: deque[tuple[Tensor, Tensor]] = deque(maxlen=_BUFFERED_BATCH_COUNT)

    start_time, step, completed_fraction = monotonic(), 0, 0.0
    with open_progress_display() as report_progress:
        while completed_fraction < 1:
            if step % _STEPS_PER_NEW_BATCH == 0:
                pixels, streak_cells = (tensor.to(device) for tensor in next(batches))
                labeled_batches.append((pixels, _compute_targets(teacher, pixels, streak_cells)))
            flipped_dims = [dim for dim in (2, 3) if rng.random() < 0.5]
            pixels, targets = labeled_batches[int(rng.integers(len(labeled_batches)))]
            with enable_mixed_precision(device):
                logits = network(pixels.flip(flipped_dims))
            loss = binary_cross_entropy_with_logits(
                logits[..., 0].float(), targets.flip(flipped_dims)[:, 0]
            )
            network.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            step += 1
            warmup_factor = min(1, step / _WARMUP_STEP_COUNT)
            learning_rate = _RECIPE.learning_rate * warmup_factor * (1 - completed_fraction)
            for optimizer in optimizers:
                optimizer.param_groups[0]["lr"] = learning_rate
                optimizer.step()
            completed_fraction = min(1, (monotonic() - start_time) / duration_s)
            report_progress(
                completed_fraction, f"screening network, step {step}, loss {loss.item():.3f}"
            )
    return network.eval().cpu()


def _create_optimizers(network: ScreeningNetwork) -> list[Optimizer]:
    muon = KernelMuon(network.body.parameters(), _RECIPE.weight_decay, _RECIPE.momentum)
    other_parameters = [tensor for tensor in network.parameters() if tensor not in muon.kernels]
    return [muon, AdamW(other_parameters, weight_decay=0, foreach=True)]


@torch.no_grad()
def _compute_targets(teacher: DetectionNetwork, pixels: Tensor, streak_cells: Tensor) -> Tensor:
    """Return the target probability of each cell, [N, 1, H / 32, W / 32]."""
    scores = _compute_cell_scores(teacher, pixels)
    targets = (_TARGET_STEEPNESS * (scores.logit(1e-6) - _TARGET_MIDPOINT_LOGIT)).sigmoid()
    # A detection anywhere on a streak counts for all of it, because its middle looks harmless.
    streak_targets = streak_cells * (targets * streak_cells).amax((2, 3), keepdim=True)
    return torch.maximum(targets, streak_targets)


def _compute_cell_scores(teacher: DetectionNetwork, pixels: Tensor) -> Tensor:
    """Return the highest box or segmentation score in each cell, [N, 1, H / 32, W / 32]."""
    with enable_mixed_precision(pixels.device):
        *heads, segmentation_map, _ = teacher(pixels)
    scores_by_stride = {SEGMENTATION_STRIDE: segmentation_map.amax(-1).float().sigmoid()}
    for head, stride in zip(heads, HEAD_STRIDES, strict=True):
        logits = head.unflatten(-1, (ANCHORS_PER_CELL, -1)).float()
        objectness = logits[..., OBJECTNESS_INDEX].sigmoid()
        scores = (objectness * logits[..., FIRST_CLASS_INDEX:].amax(-1).sigmoid()).amax(-1)
        scores_by_stride[stride] = torch.maximum(scores, scores_by_stride.get(stride, scores))
    pooled_scores = [
        torch.max_pool2d(scores, GRID_PX // stride) for stride, scores in scores_by_stride.items()
    ]
    return torch.stack(pooled_scores, dim=1).amax(1, keepdim=True)
