"""The building blocks of YOLOv5s-7.0-FCC."""

from typing import Literal

import torch
from torch import Tensor, nn

from export.models.blocks import C3, Conv, Shortcut

FusionMode = Literal["weight", "adaptive", "concatenation"]


class PConv(nn.Module):
    """Partial convolution: convolves the first quarter of the channels and copies the rest.

    The paper only says "half or fewer" of the channels. The tensor shape is unchanged.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(channels // 4, channels // 4, 3, padding=1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        split_index = self.conv.in_channels
        return torch.cat([self.conv(x[:, :split_index]), x[:, split_index:]], dim=1)


class C3F(C3):
    """`C3` with FasterNet's block as its bottleneck. That block always has a shortcut."""

    @staticmethod
    def build_bottleneck(channels: int, shortcut: bool) -> nn.Module:
        return Shortcut(
            PConv(channels),
            Conv(channels, 2 * channels, activation=nn.ReLU),
            nn.Conv2d(2 * channels, channels, 1, bias=False),
        )


class CAM(nn.Module):
    """Context augmentation module: fuses three branches with dilations 1, 3 and 5.

    `weight` fusion sums the branches, and `adaptive` fusion sums them with weights predicted for
    each cell. Both keep the shape [N, C, H, W]. `concatenation` returns [N, 3C, H, W].
    """

    def __init__(self, channels: int, fusion: FusionMode) -> None:
        super().__init__()
        self.fusion = fusion
        self.out_channels = 3 * channels if fusion == "concatenation" else channels
        self.branches = nn.ModuleList(
            nn.Sequential(Conv(channels, channels, 3, dilation=dilation), Conv(channels, channels))
            for dilation in (1, 3, 5)
        )
        if fusion == "adaptive":
            self.weigh = Conv(3 * channels, 3)

    def forward(self, x: Tensor) -> Tensor:
        outputs: list[Tensor] = [branch(x) for branch in self.branches]
        if self.fusion == "concatenation":
            return torch.cat(outputs, dim=1)
        if self.fusion == "adaptive":
            weights = self.weigh(torch.cat(outputs, dim=1)).softmax(1).to(outputs[0].dtype)
            outputs = [
                output * weights[:, index : index + 1] for index, output in enumerate(outputs)
            ]
        return outputs[0] + outputs[1] + outputs[2]
