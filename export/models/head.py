"""The detection head. All networks share it, so that one decoder reads all of their outputs."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from edge.inference.yolo_head import ANCHORS_PER_CELL, OBJECTNESS_INDEX

FIRST_CLASS_INDEX = OBJECTNESS_INDEX + 1
"""Each anchor predicts x, y, width, height, objectness and then one logit for each class."""


def normalize_pixels(pixels: Tensor) -> Tensor:
    """Map gray levels from [0, 255] to the network's input range, [-2, 2)."""
    return pixels.float() / 64 - 2


def get_input_range() -> tuple[float, float]:
    """Return the normalized values of black and white."""
    black, white = normalize_pixels(torch.tensor([0, 255])).tolist()
    return black, white


class FeaturePyramid(NamedTuple):
    """The output of a `FeatureExtractor`. Each tensor is [N, C, H / stride, W / stride]."""

    levels: tuple[Tensor, Tensor, Tensor]
    """The neck's features at strides 8, 16 and 32."""
    backbone8: Tensor
    """The backbone's features at stride 8, before the neck mixes in coarser levels."""


class FeatureExtractor(nn.Module):
    """A backbone and a neck. Maps normalized pixels [N, 1, H, W] to a `FeaturePyramid`."""

    level_channels: tuple[int, int, int]


class DetectionNetwork(nn.Module):
    """A feature extractor with YOLOv5's three-level anchor head and a segmentation head.

    The segmentation head is named `cover` in the weights and in the exported graph.
    """

    def __init__(self, body: FeatureExtractor, class_count: int) -> None:
        super().__init__()
        self.body = body
        self.heads = nn.ModuleList(
            nn.Conv2d(channels, ANCHORS_PER_CELL * (FIRST_CLASS_INDEX + class_count), 1)
            for channels in body.level_channels
        )
        self.cover = nn.Conv2d(body.level_channels[1], class_count, 1)
        # Initialize the biases to the prior log-odds of a defect in a cell. Otherwise the first
        # training steps are spent on learning that prior.
        for name, parameter in self.named_parameters():
            if name == "cover.bias":
                nn.init.constant_(parameter, -3)
            elif name.startswith("heads.") and name.endswith(".bias"):
                anchor_biases = parameter.data.view(ANCHORS_PER_CELL, -1)
                anchor_biases[:, OBJECTNESS_INDEX] = -5
                anchor_biases[:, FIRST_CLASS_INDEX:] = -2

    @property
    def device(self) -> torch.device:
        return self.cover.weight.device

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        """Run the network on gray levels [N, 1, H, W]. See `apply_heads` for the outputs."""
        return self.apply_heads(self.body(normalize_pixels(pixels).to(self.cover.weight.dtype)))

    def apply_heads(self, pyramid: FeaturePyramid) -> tuple[Tensor, ...]:
        """Compute the network's outputs from its features.

        Returns:
            Five tensors, all channels-last because INT8 kernels use that layout:
            three detection heads [N, H / stride, W / stride, anchors × (5 + classes)] at strides
            8, 16 and 32; the segmentation logits [N, H / 16, W / 16, classes]; and the backbone's
            features [N, H / 8, W / 8, C].
        """
        outputs = [head(level) for head, level in zip(self.heads, pyramid.levels, strict=True)]
        outputs += [self.cover(pyramid.levels[1]), pyramid.backbone8]
        return tuple(output.permute(0, 2, 3, 1) for output in outputs)
