"""Synthesizes images of a network's classes from its weights alone (DeepInversion).

The pixels are optimized until the network detects a given defect, and until its activations match
the running statistics of its batch norms (Yin et al., "Dreaming to Distill", 2020).
"""

from collections.abc import Sequence
from contextlib import ExitStack

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from edge.common.types import GrayImage
from export.models.head import DetectionNetwork
from export.training.batch_schedule import TrainingBatch, get_flip_axes
from export.training.loss import compute_detection_losses
from export.training.mixed_precision import enable_mixed_precision

SYNTHETIC_IMAGE_SIZE_PX = 192
_STEP_COUNT = 48
_LEARNING_RATE = 0.12
_BATCH_NORM_LOSS_WEIGHT = 10
_PYRAMID_STRIDES = (1, 2, 4, 8, 16)
"""An image is the sum of layers at these strides. A single layer would converge to high-frequency
noise, which rescaling destroys."""


def synthesize_images(
    network: DetectionNetwork, anchors: Tensor, class_ids: Sequence[int], seed: int
) -> list[GrayImage]:
    """Synthesize one image for each of `class_ids`, with a defect the size of a random anchor.

    Args:
        network: A network in evaluation mode, on the CPU.
        anchors: The network's anchors, [levels, anchors, (width, height)] in pixels.
        class_ids: The class of the defect in each image.
        seed: The random seed.
    """
    rng = torch.Generator().manual_seed(seed)
    image_count, image_px = len(class_ids), SYNTHETIC_IMAGE_SIZE_PX
    anchor_sizes = anchors.flatten(0, 1).clamp(max=image_px - 16)
    box_sizes = anchor_sizes[torch.randint(len(anchor_sizes), (image_count,), generator=rng)]
    top_left = torch.rand(image_count, 2, generator=rng) * (image_px - box_sizes)
    xyxy = torch.cat([top_left, top_left + box_sizes], dim=1)
    background_levels = 70 + 110 * torch.rand(image_count, 1, 1, 1, generator=rng)
    pyramid = []
    for stride in _PYRAMID_STRIDES:
        noise = torch.randn(image_count, 1, image_px // stride, image_px // stride, generator=rng)
        pyramid.append((0.1 * noise).requires_grad_())

    def render_images() -> Tensor:
        layers = (interpolate(layer, image_px, mode="bilinear") for layer in pyramid)
        return (background_levels + 16 * sum(layers)).clamp(0, 255)

    batch_norm_losses: list[Tensor] = []

    def record_batch_norm_loss(batch_norm: nn.BatchNorm2d, inputs: tuple[Tensor]) -> None:
        batch_norm_losses.append(_compute_batch_norm_loss(batch_norm, inputs[0]))

    optimizer = torch.optim.Adam(pyramid, betas=(0.5, 0.9))
    with ExitStack() as hooks:
        for module in network.modules():
            if isinstance(module, nn.BatchNorm2d):
                hooks.enter_context(module.register_forward_pre_hook(record_batch_norm_loss))
        for step in range(_STEP_COUNT):
            batch = TrainingBatch(
                render_images(), torch.arange(image_count), xyxy, torch.tensor(class_ids)
            ).flip_axes(get_flip_axes(step))
            jitter_px = torch.randint(-4, 5, (2,), generator=rng).tolist()
            batch_norm_losses.clear()
            with enable_mixed_precision(anchors.device):
                outputs = network(batch.pixels.roll(jitter_px, (2, 3)))
            losses = [
                *compute_detection_losses(outputs, batch, anchors),
                *(_BATCH_NORM_LOSS_WEIGHT * loss for loss in batch_norm_losses),
            ]
            optimizer.zero_grad()
            torch.autograd.backward(losses, inputs=pyramid)
            optimizer.param_groups[0]["lr"] = _LEARNING_RATE * (1 - step / _STEP_COUNT)
            optimizer.step()
    return list(render_images().detach()[:, 0].round().byte().numpy())


def _compute_batch_norm_loss(batch_norm: nn.BatchNorm2d, inputs: Tensor) -> Tensor:
    """Return how far the statistics of `inputs` [N, C, H, W] are from the running statistics."""
    assert batch_norm.running_mean is not None
    assert batch_norm.running_var is not None
    sampled_cells = inputs.permute(0, 2, 3, 1).flatten(0, 2)[::5].float()
    centered = sampled_cells - batch_norm.running_mean
    normalized = centered / (batch_norm.running_var + batch_norm.eps).sqrt()
    mean = normalized.mean(0)
    std = ((normalized - mean).square().mean(0) + 1e-6).sqrt()
    return (mean.square() + (std - 1).square()).mean()
