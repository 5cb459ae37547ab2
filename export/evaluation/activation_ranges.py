"""Calibration for quantization: measures the input range of each convolution on real images."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from edge.common.types import GrayImage
from edge.detection.tiling.bands import pad_to_window
from export.data.dataset import Sample
from export.models.head import DetectionNetwork, get_input_range
from export.models.serialization import ActivationRanges

_MAX_CALIBRATION_IMAGE_COUNT = 120
_MAX_CROP_PX = 512


@contextmanager
def observe_convolution_inputs(
    network: DetectionNetwork, observer: Callable[[str, Tensor], None]
) -> Iterator[None]:
    """Within the context, call `observer` with each convolution's name and input [N, C, H, W]."""

    def notify_observer(name: str, _layer: nn.Module, inputs: tuple[Tensor]) -> None:
        observer(name, inputs[0])

    with ExitStack() as hooks:
        for name, layer in network.named_modules():
            if isinstance(layer, nn.Conv2d):
                hooks.enter_context(layer.register_forward_pre_hook(partial(notify_observer, name)))
        yield


def measure_activation_ranges(
    network: DetectionNetwork, samples: Sequence[Sample], extra_samples: Sequence[Sample] = ()
) -> ActivationRanges:
    """Measure ranges on up to 120 evenly spaced `samples` and on all `extra_samples`.

    Every range includes zero.
    """
    ranges: ActivationRanges = {}

    def update_range(name: str, inputs: Tensor) -> None:
        minimum, maximum = ranges.get(name, (0.0, 0.0))
        ranges[name] = min(minimum, inputs.min().item()), max(maximum, inputs.max().item())

    indices = np.unique(np.linspace(0, len(samples) - 1, _MAX_CALIBRATION_IMAGE_COUNT).astype(int))
    with observe_convolution_inputs(network, update_range), torch.inference_mode():
        for sample in [*(samples[index] for index in indices), *extra_samples]:
            window = pad_to_window(_crop_around_defect(sample))
            network(torch.tensor(window, device=network.device)[None, None])
    # The first layer must represent all 256 gray levels exactly, even if the images used fewer.
    first_layer_name = next(iter(ranges))
    return ranges | {first_layer_name: get_input_range()}


def _crop_around_defect(sample: Sample) -> GrayImage:
    """Crop a large image around its first label, because defects cause the extreme activations."""
    x, y = 0, 0
    if len(sample.labels):
        x, y = (sample.labels.xyxy[0, :2] - _MAX_CROP_PX / 2).clip(0).astype(int)
    return sample.read_image()[y : y + _MAX_CROP_PX, x : x + _MAX_CROP_PX]
