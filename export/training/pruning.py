"""Channel pruning of a trained strip-net. The pruned network needs fine-tuning afterward."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from export.evaluation.activation_ranges import observe_convolution_inputs
from export.models.head import DetectionNetwork
from export.models.registry import Architecture, StripNetConfig, build_network


class _ChannelGroups(NamedTuple):
    """The channel groups that a convolution reads and writes, named as in `StripNetWidths`.

    Tensors that are added together are in the same group, so that they keep the same channels.
    """

    input_group: str
    output_group: str | None
    """None for a head, whose outputs are not pruned."""


def can_prune(source: Architecture, target: Architecture) -> bool:
    """Return whether both are strip-nets of equal depth, and `target` is nowhere wider."""
    if not (isinstance(source, StripNetConfig) and isinstance(target, StripNetConfig)):
        return False
    width_pairs = zip(target.compute_widths(), source.compute_widths(), strict=True)
    return source.depth == target.depth and all(
        target_width <= source_width for target_width, source_width in width_pairs
    )


@torch.no_grad()
def prune_network(
    network: DetectionNetwork, target: StripNetConfig, pixel_batches: Iterable[Tensor]
) -> DetectionNetwork:
    """Return a narrower network that approximates `network`.

    It keeps the channels from which the others are best predicted linearly, and folds that
    prediction into the weights of each layer that read the removed channels.

    Args:
        network: A trained strip-net.
        target: The size of the result. It must satisfy `can_prune`.
        pixel_batches: Calibration images, each [N, 1, H, W].
    """
    gram_matrices = _measure_gram_matrices(network, pixel_batches)
    layer_groups = _map_channel_groups(target.depth)
    retained_channels = {}
    for group, channel_count in {"input": 1, **target.compute_widths()._asdict()}.items():
        readers = [name for name, groups in layer_groups.items() if groups.input_group == group]
        retained_channels[group] = _select_channels(
            [gram_matrices[name] for name in readers], channel_count
        )

    state_dict = network.state_dict()
    for name, (input_group, output_group) in layer_groups.items():
        gram_matrix, channels = gram_matrices[name], retained_channels[input_group]
        if len(channels) < len(gram_matrix):
            retained_columns = gram_matrix[:, channels]
            predictor = retained_columns @ torch.linalg.pinv(retained_columns[channels])
            weight = state_dict[f"{name}.weight"]
            state_dict[f"{name}.weight"] = torch.einsum("oiyx,ik->okyx", weight, predictor.float())
        if output_group is not None:
            block_prefix = name.removesuffix("conv")  # This matches the batch norm's keys too.
            for key, tensor in state_dict.items():
                if key.startswith(block_prefix) and tensor.ndim > 0:
                    state_dict[key] = tensor[retained_channels[output_group]]
    pruned_network = build_network(target, network.cover.out_channels)
    pruned_network.load_state_dict(state_dict)
    return pruned_network


def _measure_gram_matrices(
    network: DetectionNetwork, pixel_batches: Iterable[Tensor]
) -> dict[str, Tensor]:
    """Return the Gram matrix [C, C] of each convolution's input channels, by layer name."""
    gram_matrices: dict[str, Tensor] = {}

    def accumulate_inputs(name: str, inputs: Tensor) -> None:
        channel_values = inputs.transpose(0, 1).flatten(1).double()
        gram_matrices[name] = gram_matrices.get(name, 0) + channel_values @ channel_values.T

    with observe_convolution_inputs(network.eval(), accumulate_inputs):
        for pixels in pixel_batches:
            network(pixels)
    return gram_matrices


def _map_channel_groups(depth: int) -> dict[str, _ChannelGroups]:
    """Return the channel groups of each convolution in a strip-net, by layer name."""
    body = {"down4": _ChannelGroups("input", "down4")}
    for previous_stage, stage in ("down4", "down8"), ("down8", "down16"), ("down16", "down32"):
        body[f"{stage}.0"] = _ChannelGroups(previous_stage, stage)
        residual_count = depth - 1 if stage == "down8" else depth
        for index in range(1, residual_count + 1):
            body[f"{stage}.{index}"] = _ChannelGroups(stage, stage)
    body[f"down32.{depth + 1}"] = _ChannelGroups("down32", "down16")
    body["merge16"] = _ChannelGroups("down16", "out16")
    body["narrow16"] = _ChannelGroups("out16", "down8")
    body["merge8"] = _ChannelGroups("down8", "out8")
    head_inputs = {"heads.0": "out8", "heads.1": "out16", "heads.2": "down16", "cover": "out16"}
    return {
        **{f"body.{name}.conv": groups for name, groups in body.items()},
        **{name: _ChannelGroups(group, None) for name, group in head_inputs.items()},
    }


def _select_channels(gram_matrices: Sequence[Tensor], count: int) -> list[int]:
    """Greedily select `count` channels, each explaining the most of the remaining variance."""
    residuals = torch.stack([matrix / matrix.trace() for matrix in gram_matrices])
    selected_channels: list[int] = []
    for _ in range(count):
        variances = residuals.diagonal(dim1=1, dim2=2).clamp(min=1e-12)
        gains = (residuals.square().sum(1) / variances).sum(0)
        gains[selected_channels] = -1
        channel = int(gains.argmax())
        selected_channels.append(channel)
        outer_products = residuals[:, :, channel, None] * residuals[:, None, channel]
        residuals = residuals - outer_products / variances[:, channel, None, None]
    return sorted(selected_channels)
