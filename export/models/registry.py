"""The named architectures, and functions that build and measure networks."""

from collections.abc import Sequence

import torch
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from torch.utils.flop_counter import FlopCounterMode

from edge.common.errors import UserError, format_validation_error, suggest_choice
from export.models.head import DetectionNetwork
from export.models.strip_net import StripNet, StripNetWidths
from export.models.yolo import Yolo, YoloConfig


class StripNetConfig(BaseModel):
    """The size of a strip-net. The field names are keys of `model.json` and of `--set`."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    width: int = Field(ge=4, le=256)
    """The channel count at stride 4. All other channel counts are proportional to it."""
    depth: int = Field(ge=1, le=16)
    """The number of residual blocks at strides 16 and 32. Stride 8 has one fewer."""
    slim: bool = False
    """Use fewer channels after stride 8, which nearly halves the computation."""

    def compute_widths(self) -> StripNetWidths:
        multipliers = (1, 2, 2.5, 4, 2, 1) if self.slim else (1, 2, 4, 6, 4, 2)
        return StripNetWidths(*(int(self.width * multiplier) for multiplier in multipliers))


Architecture = StripNetConfig | YoloConfig

ARCHITECTURES: dict[str, Architecture] = {
    "strip-net": StripNetConfig(width=32, depth=2),
    "strip-net-tiny": StripNetConfig(width=16, depth=3),
    "sdd-yolo": YoloConfig(block="cgh", ghost=True, mcff=True, carafe=(3, 5), bifpn=True),
    "yolov5s-fcc": YoloConfig(block="c3f", cam="adaptive", carafe=(5, 7)),
    "yolov5s": YoloConfig(),
}


def resolve_architecture(name: str, overrides: Sequence[str] = ()) -> Architecture:
    """Look up an architecture and apply overrides to it.

    Args:
        name: A key of `ARCHITECTURES`.
        overrides: `switch=value` strings, such as `cam=off` or `carafe=3,5`.

    Raises:
        UserError: The name, a switch or a value is invalid.
    """
    if name not in ARCHITECTURES:
        raise UserError(f"there is no network {name!r}: {suggest_choice(name, ARCHITECTURES)}")
    config_class = type(ARCHITECTURES[name])
    switches = ARCHITECTURES[name].model_dump()
    for override in overrides:
        key, _, value = (part.strip() for part in override.lower().partition("="))
        if key not in switches:
            raise UserError(f"{name} has no switch {key!r}: {suggest_choice(key, switches)}")
        field = config_class.model_fields[key]
        if value == "off" and not field.is_required():
            switches[key] = field.default
        elif key == "carafe":
            switches[key] = value.strip("[]").split(",")
        else:
            switches[key] = value
    try:
        return config_class.model_validate(switches)
    except ValidationError as error:
        raise UserError(f"--set {format_validation_error(error)}") from error


def build_network(architecture: Architecture, class_count: int) -> DetectionNetwork:
    """Build a network with random weights."""
    if isinstance(architecture, StripNetConfig):
        body = StripNet(architecture.compute_widths(), architecture.depth)
        return DetectionNetwork(body, class_count)
    return DetectionNetwork(Yolo(architecture), class_count)


def count_parameters(network: DetectionNetwork) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def count_gflops(network: DetectionNetwork) -> float:
    """Count GFLOPs for a 640×640 image. As in the papers, a multiply-add is two operations."""
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        network(torch.zeros(1, 1, 640, 640, device=network.device))
    return round(float(counter.get_total_flops()) / 1e9, 3)
