"""CARAFE, the upsampling block of both SDD-YOLO and YOLOv5s-7.0-FCC."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from export.models.blocks import Conv

_COMPRESSED_CHANNELS = 64


class CARAFE(nn.Module):
    """Content-aware reassembly of features. Maps [N, C, H, W] to [N, C, 2H, 2W].

    Each output cell is a weighted mean of an input neighborhood, with weights predicted from the
    input.

    The text of the FCC paper swaps the roles of its [k1, k2]. Only the roles given here reproduce
    the parameter counts in its tables.

    Args:
        channels: The number of input and output channels.
        k1: The kernel size of the convolution that predicts the weights.
        k2: The side length of the neighborhood, in cells.
    """

    def __init__(self, channels: int, k1: int, k2: int) -> None:
        super().__init__()
        self.neighborhood_size = k2
        self.predict = nn.Sequential(
            Conv(channels, _COMPRESSED_CHANNELS),
            Conv(_COMPRESSED_CHANNELS, 4 * k2 * k2, k1, activation=nn.Identity),
        )

    def forward(self, x: Tensor) -> Tensor:
        batch_size, channels, height, width = x.shape
        size = self.neighborhood_size
        # [N·H·W, 4, k2²]: one kernel for each of the four output cells of an input cell.
        weights = self.predict(x).permute(0, 2, 3, 1).reshape(-1, 4, size * size).softmax(-1)
        padded = functional.pad(x, [size // 2] * 4).permute(0, 2, 3, 1)
        shifted_maps = [
            padded[:, dy : dy + height, dx : dx + width] for dy in range(size) for dx in range(size)
        ]
        neighbors = torch.stack(shifted_maps, dim=3).reshape(-1, size * size, channels)
        subcells = weights.to(x.dtype) @ neighbors
        subcells = subcells.reshape(batch_size, height, width, 2, 2, channels).transpose(2, 3)
        output: Tensor = subcells.reshape(batch_size, 2 * height, 2 * width, channels)
        return output.permute(0, 3, 1, 2)
