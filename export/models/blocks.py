"""The convolution block that all networks use, and the building blocks of YOLOv5."""

from collections.abc import Callable

import torch
from torch import Tensor, nn


class Conv(nn.Module):
    """Convolution, batch normalization and activation.

    Maps [N, in_channels, H, W] to [N, out_channels, H / stride, W / stride].
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int = 1,
        stride: int = 1,
        *,
        groups: int = 1,
        dilation: int = 1,
        activation: Callable[[], nn.Module] = nn.SiLU,
    ) -> None:
        super().__init__()
        padding = (dilation * (kernel_size - 1) - stride + 2) // 2
        self.conv = nn.Conv2d(
            in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias=False
        )
        self.norm = nn.BatchNorm2d(out_channels, eps=1e-3, momentum=0.03)
        self.act = activation()

    def forward(self, x: Tensor) -> Tensor:
        output: Tensor = self.act(self.norm(self.conv(x)))
        return output


class Shortcut(nn.Sequential):
    """A sequence of layers with a residual connection. The tensor shape is unchanged."""

    def forward(self, x: Tensor) -> Tensor:
        output: Tensor = x + super().forward(x)  # type: ignore[no-untyped-call]
        return output


class C3(nn.Module):
    """YOLOv5's cross-stage partial block.

    Half of the channels pass through `depth` bottlenecks and half bypass them. A 1×1 convolution
    mixes both halves. Maps [N, in_channels, H, W] to [N, out_channels, H, W].
    """

    def __init__(
        self, in_channels: int, out_channels: int, depth: int = 1, shortcut: bool = True
    ) -> None:
        super().__init__()
        hidden_channels = out_channels // 2
        self.through = nn.Sequential(
            Conv(in_channels, hidden_channels),
            *(self.build_bottleneck(hidden_channels, shortcut) for _ in range(depth)),
        )
        self.around = Conv(in_channels, hidden_channels)
        self.mix = Conv(out_channels, out_channels)

    @staticmethod
    def build_bottleneck(channels: int, shortcut: bool) -> nn.Module:
        layers = Conv(channels, channels), Conv(channels, channels, 3)
        return Shortcut(*layers) if shortcut else nn.Sequential(*layers)

    def forward(self, x: Tensor) -> Tensor:
        output: Tensor = self.mix(torch.cat([self.through(x), self.around(x)], dim=1))
        return output


class SPPF(nn.Module):
    """Fast spatial pyramid pooling.

    Three successive 5×5 max poolings give the maxima over 5×5, 9×9 and 13×13 cells. Maps
    [N, in_channels, H, W] to [N, out_channels, H, W].
    """

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.narrow = Conv(in_channels, in_channels // 2)
        self.pool = nn.MaxPool2d(kernel_size=5, stride=1, padding=2)
        self.mix = Conv(2 * in_channels, out_channels)

    def forward(self, x: Tensor) -> Tensor:
        pooled_maps = [self.narrow(x)]
        for _ in range(3):
            pooled_maps.append(self.pool(pooled_maps[-1]))
        output: Tensor = self.mix(torch.cat(pooled_maps, dim=1))
        return output
