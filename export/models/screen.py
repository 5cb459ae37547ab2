"""The screening network, which selects the regions that the detection network must process."""

from torch import Tensor, nn

from export.models.blocks import Conv
from export.models.head import get_input_range, normalize_pixels

_LAYER_SPECS = (32, 8, 8), (48, 3, 2), (48, 3, 1), (64, 3, 2), (64, 3, 1), (64, 3, 1)
"""The output channels, kernel size and stride of each layer."""
_RELU6_RANGE = 0.0, 6.0


class ScreeningNetwork(nn.Module):
    """A classifier of 32×32 px cells that needs 1/16 of strip-net's computation."""

    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential()
        in_channels = 1
        for out_channels, kernel_size, stride in _LAYER_SPECS:
            layer = Conv(in_channels, out_channels, kernel_size, stride, activation=nn.ReLU6)
            self.body.append(layer)
            in_channels = out_channels
        self.head = nn.Conv2d(in_channels, 1, 1)

    def forward(self, pixels: Tensor) -> Tensor:
        """Map gray levels [N, 1, H, W] to defect logits [N, H / 32, W / 32, 1]."""
        logits: Tensor = self.head(self.body(normalize_pixels(pixels)))
        return logits.permute(0, 2, 3, 1)

    def get_activation_ranges(self) -> dict[str, tuple[float, float]]:
        """Return each convolution's input range. ReLU6 bounds it, so no calibration is needed."""
        names = [name for name, layer in self.named_modules() if isinstance(layer, nn.Conv2d)]
        return dict.fromkeys(names, _RELU6_RANGE) | {names[0]: get_input_range()}
