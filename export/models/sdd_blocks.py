"""The building blocks of SDD-YOLO.

The paper gives no channel counts or depths. Those used here reproduce its parameter count.
"""

import torch
from torch import Tensor, nn

from export.models.blocks import Conv, Shortcut


class GhostConv(nn.Module):
    """Computes half of its channels by convolution, and the rest depthwise from that half.

    In the weights, these two convolutions are named `real` and `ghost`.

    Maps [N, in_channels, H, W] to [N, out_channels, H / stride, W / stride].
    """

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: int = 1, stride: int = 1
    ) -> None:
        super().__init__()
        hidden_channels = out_channels // 2
        self.real = Conv(in_channels, hidden_channels, kernel_size, stride)
        self.ghost = Conv(hidden_channels, hidden_channels, 5, groups=hidden_channels)

    def forward(self, x: Tensor) -> Tensor:
        primary_features = self.real(x)
        return torch.cat([primary_features, self.ghost(primary_features)], dim=1)


class CGH(nn.Module):
    """`C3` built from `GhostConv`, with its two branches added instead of concatenated.

    Maps [N, in_channels, H, W] to [N, out_channels, H, W]. `shortcut` is ignored; it is accepted
    so that this block can replace `C3`. In the weights, the main branch is named `through` and the
    bypass `around`.
    """

    def __init__(
        self, in_channels: int, out_channels: int, depth: int = 1, shortcut: bool = True
    ) -> None:
        super().__init__()
        hidden_channels = out_channels // 2
        self.through = nn.Sequential(
            Conv(in_channels, hidden_channels),
            *(Shortcut(GhostConv(hidden_channels, hidden_channels, 3)) for _ in range(depth - 1)),
            GhostConv(hidden_channels, out_channels),
        )
        self.around = GhostConv(in_channels, out_channels)

    def forward(self, x: Tensor) -> Tensor:
        output: Tensor = self.through(x) + self.around(x)
        return output


class ChannelGate(nn.Module):
    """One attention branch of `MCFF`. Maps [N, C, H, W] to weights in (0, 1) of the same shape.

    It applies a large-kernel convolution, average pooling and a 1D convolution along the channels.
    The paper pools globally, which would span a whole camera frame. Pooling over 13×13 cells is
    global on an image of the paper's size and local on a wide strip. In the weights, the two
    convolutions are named `wide` and `along_channels`.
    """

    def __init__(self, channels: int, kernel_size: int) -> None:
        super().__init__()
        self.wide = Conv(channels, channels, kernel_size)
        self.average = nn.AvgPool2d(kernel_size=13, stride=1, padding=6, count_include_pad=False)
        self.along_channels = nn.Conv2d(1, 1, (5, 1), padding=(2, 0))

    def forward(self, x: Tensor) -> Tensor:
        pooled = self.average(self.wide(x).contiguous())
        attention: Tensor = self.along_channels(pooled.flatten(2)[:, None]).sigmoid()
        return attention.reshape(x.shape)


class MCFF(nn.Module):
    """Multi-convolution feature fusion (equation 2 of the paper). The tensor shape is unchanged.

    The features of a 3×3 convolution are gated by the attention of 5×5 and 7×7 convolutions.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.features = Conv(channels, channels, 3)
        self.gate5 = ChannelGate(channels, 5)
        self.gate7 = ChannelGate(channels, 7)
        self.mix = Conv(channels, channels, 3, activation=nn.ReLU)

    def forward(self, x: Tensor) -> Tensor:
        output: Tensor = self.mix(self.features(x) * self.gate5(x) * self.gate7(x))
        return output


class BiFPNNode(nn.Module):
    """A mean of equally shaped inputs with learned weights (equation 5), followed by `block`."""

    EPSILON = 1e-4

    def __init__(self, input_count: int, block: nn.Module) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.ones(input_count))
        self.block = block

    def forward(self, first_input: Tensor, *other_inputs: Tensor) -> Tensor:
        weights = self.weights.relu()
        normalized_weights = (weights / (weights.sum() + self.EPSILON)).to(first_input.dtype)
        fused = normalized_weights[0] * first_input
        for index, features in enumerate(other_inputs, start=1):
            fused = fused + normalized_weights[index] * features
        output: Tensor = self.block(fused)
        return output
