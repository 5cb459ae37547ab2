"""YOLOv5s, with a switch for each modification that SDD-YOLO or YOLOv5s-7.0-FCC makes to it."""

from collections.abc import Callable
from typing import Annotated, Literal

import torch
from pydantic import AfterValidator, BaseModel, ConfigDict, Field
from torch import Tensor, nn

from export.models.blocks import C3, SPPF, Conv
from export.models.carafe import CARAFE
from export.models.fcc_blocks import C3F, CAM, FusionMode
from export.models.head import FeatureExtractor, FeaturePyramid
from export.models.sdd_blocks import CGH, MCFF, BiFPNNode, GhostConv

_PyramidLevels = tuple[Tensor, Tensor, Tensor]
_LayerFactory = Callable[..., nn.Module]


def _require_odd(kernel_size: int) -> int:
    if kernel_size % 2 == 0:
        raise ValueError(f"CARAFE's kernel sizes must be odd, not {kernel_size}")
    return kernel_size


_KernelSize = Annotated[int, Field(ge=1, le=15), AfterValidator(_require_odd)]


class YoloConfig(BaseModel):
    """The architecture switches. The defaults give plain YOLOv5s.

    The field names are keys of `model.json` and of the `--set` option.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    block: Literal["c3", "c3f", "cgh"] = "c3"
    ghost: bool = False
    """Use `GhostConv` for every downsampling convolution except the first."""
    cam: FusionMode | None = None
    """Replace `SPPF` by `CAM` with this fusion mode."""
    mcff: bool = False
    carafe: tuple[_KernelSize, _KernelSize] | None = None
    """CARAFE's [k1, k2] from stride 32 to 16. From stride 16 to 8, it then always uses [1, 3]."""
    bifpn: bool = False


class Yolo(FeatureExtractor):
    """The backbone and neck of YOLOv5s. Each backbone stage is named for its output stride."""

    def __init__(self, config: YoloConfig) -> None:
        super().__init__()
        block: _LayerFactory = {"c3": C3, "c3f": C3F, "cgh": CGH}[config.block]
        downsample: _LayerFactory = GhostConv if config.ghost else Conv
        self.down8 = nn.Sequential(
            Conv(1, 32, 6, 2),
            downsample(32, 64, 3, 2),
            block(64, 64),
            downsample(64, 128, 3, 2),
            block(128, 128, depth=2),
        )
        self.down16 = nn.Sequential(
            downsample(128, 256, 3, 2), block(256, 256, depth=1 if block is CGH else 3)
        )
        self.down32 = nn.Sequential(downsample(256, 512, 3, 2), block(512, 512))

        neck_class = BiFPN if config.bifpn else PAN
        top_channels = neck_class.TOP_CHANNELS
        if config.cam:
            cam = CAM(512, config.cam)
            self.down32.extend([cam, Conv(cam.out_channels, top_channels)])
        elif config.bifpn:
            self.down32.append(SPPF(512, top_channels))
        else:
            self.down32.extend([SPPF(512, 512), Conv(512, top_channels)])
        if config.mcff:
            self.down32.append(MCFF(top_channels))

        upsamplers: list[nn.Module]
        if config.carafe:
            upsamplers = [CARAFE(top_channels, *config.carafe), CARAFE(128, 1, 3)]
        else:
            upsamplers = [nn.Upsample(scale_factor=2), nn.Upsample(scale_factor=2)]
        self.neck = neck_class(block, downsample, *upsamplers)
        self.level_channels = neck_class.OUTPUT_CHANNELS

    def forward(self, x: Tensor) -> FeaturePyramid:
        down8 = self.down8(x)
        down16 = self.down16(down8)
        return FeaturePyramid(self.neck(down8, down16, self.down32(down16)), backbone8=down8)


class PAN(nn.Module):
    """YOLOv5's neck: a top-down pass and a bottom-up pass that concatenate adjacent levels."""

    TOP_CHANNELS = 256
    """The input channels at stride 32."""
    OUTPUT_CHANNELS = (128, 256, 512)

    def __init__(
        self, block: _LayerFactory, downsample: _LayerFactory, up32: nn.Module, up16: nn.Module
    ) -> None:
        super().__init__()
        self.up32 = up32
        self.up16 = up16
        self.middle = nn.Sequential(block(512, 256, shortcut=False), Conv(256, 128))
        self.out8 = block(256, 128, shortcut=False)
        self.down8 = downsample(128, 128, 3, 2)
        self.out16 = block(256, 256, shortcut=False)
        self.down16 = downsample(256, 256, 3, 2)
        self.out32 = block(512, 512, shortcut=False)

    def forward(self, in8: Tensor, in16: Tensor, in32: Tensor) -> _PyramidLevels:
        middle = self.middle(torch.cat([self.up32(in32), in16], dim=1))
        out8 = self.out8(torch.cat([self.up16(middle), in8], dim=1))
        out16 = self.out16(torch.cat([self.down8(out8), middle], dim=1))
        out32 = self.out32(torch.cat([self.down16(out16), in32], dim=1))
        return out8, out16, out32


class BiFPN(nn.Module):
    """SDD-YOLO's neck: equally wide levels, weighted fusion and a skip connection at stride 16."""

    TOP_CHANNELS = 128
    """The input channels at stride 32."""
    OUTPUT_CHANNELS = (128, 128, 128)

    def __init__(
        self, block: _LayerFactory, downsample: _LayerFactory, up32: nn.Module, up16: nn.Module
    ) -> None:
        super().__init__()
        self.up32 = up32
        self.up16 = up16
        self.narrow16 = Conv(256, 128)
        self.middle = BiFPNNode(2, block(128, 128, shortcut=False))
        self.out8 = BiFPNNode(2, block(128, 128, shortcut=False))
        self.out16 = BiFPNNode(3, block(128, 128, shortcut=False))
        self.out32 = BiFPNNode(2, block(128, 128, shortcut=False))
        self.down8 = downsample(128, 128, 3, 2)
        self.down16 = downsample(128, 128, 3, 2)

    def forward(self, in8: Tensor, in16: Tensor, in32: Tensor) -> _PyramidLevels:
        in16 = self.narrow16(in16)
        middle = self.middle(in16, self.up32(in32))
        out8 = self.out8(in8, self.up16(middle))
        out16 = self.out16(in16, middle, self.down8(out8))
        out32 = self.out32(in32, self.down16(out16))
        return out8, out16, out32
