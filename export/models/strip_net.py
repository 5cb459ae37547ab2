"""strip-net, the default architecture.

It uses only dense convolutions, ReLU and additions, which INT8 kernels run near their peak rate.
"""

from functools import partial
from typing import NamedTuple

from torch import Tensor, nn

from export.models.blocks import Conv
from export.models.head import FeatureExtractor, FeaturePyramid

_ConvReLU = partial(Conv, activation=nn.ReLU)


class Residual(Conv):
    """A 3×3 convolution with a residual connection. The tensor shape is unchanged."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, channels, 3, activation=nn.ReLU)

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class StripNetWidths(NamedTuple):
    """Channel counts by stride: `down` in the backbone, and `out` after the top-down pass."""

    down4: int
    down8: int
    down16: int
    down32: int
    out16: int
    out8: int


class StripNet(FeatureExtractor):
    """A residual backbone with one top-down pass. Each layer is named for its output stride."""

    def __init__(self, widths: StripNetWidths, depth: int) -> None:
        super().__init__()
        self.level_channels = (widths.out8, widths.out16, widths.down16)
        self.down4 = _ConvReLU(1, widths.down4, 6, 4)
        self.down8 = _build_stage(widths.down4, widths.down8, depth - 1)
        self.down16 = _build_stage(widths.down8, widths.down16, depth)
        self.down32 = _build_stage(widths.down16, widths.down32, depth)
        self.down32.append(_ConvReLU(widths.down32, widths.down16))
        self.merge16 = _ConvReLU(widths.down16, widths.out16, 3)
        self.narrow16 = _ConvReLU(widths.out16, widths.down8)
        self.merge8 = _ConvReLU(widths.down8, widths.out8, 3)
        self.up = nn.Upsample(scale_factor=2)

    def forward(self, x: Tensor) -> FeaturePyramid:
        down8 = self.down8(self.down4(x))
        down16 = self.down16(down8)
        out32 = self.down32(down16)
        out16 = self.merge16(down16 + self.up(out32))
        out8 = self.merge8(down8 + self.up(self.narrow16(out16)))
        return FeaturePyramid((out8, out16, out32), backbone8=down8)


def _build_stage(in_channels: int, out_channels: int, residual_count: int) -> nn.Sequential:
    return nn.Sequential(
        _ConvReLU(in_channels, out_channels, 3, 2),
        *(Residual(out_channels) for _ in range(residual_count)),
    )
