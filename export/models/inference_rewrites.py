"""Equivalent forms of network blocks that run faster. They are for inference only.

Each rewritten block keeps the names of its layers, because activation ranges are looked up by name.
"""

import copy
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from export.models.blocks import Conv
from export.models.carafe import CARAFE
from export.models.sdd_blocks import CGH, ChannelGate, GhostConv

_ModuleT = TypeVar("_ModuleT", bound=nn.Module)


class TiledCARAFE(nn.Module):
    """CARAFE computed as one matrix product for each square tile of cells.

    Adjacent cells share most of their neighbors, so a tile gathers them once, as a patch. With a
    7×7 neighborhood, this copies the input 6 times instead of 49. Maps [N, C, H, W] to
    [N, C, 2H, 2W].
    """

    neighbor_positions: Tensor
    """One-hot [tile cell, neighbor, patch cell]: the position of each neighbor in the patch."""

    def __init__(self, block: CARAFE) -> None:
        super().__init__()
        self.predict = block.predict
        self.neighborhood_size = size = block.neighborhood_size
        self.tile_size = 2 if size <= 3 else 4
        self.patch_size = self.tile_size + size - 1
        patch_indices = torch.arange(self.patch_size**2).view(self.patch_size, self.patch_size)
        neighbor_indices = patch_indices.unfold(0, size, 1).unfold(1, size, 1)
        neighbor_indices = neighbor_indices.reshape(self.tile_size**2, -1)
        self.register_buffer(
            "neighbor_positions", functional.one_hot(neighbor_indices, self.patch_size**2).float()
        )

    def forward(self, x: Tensor) -> Tensor:
        batch_size, channels, height, width = x.shape
        tile_size, tile_area, patch_area = self.tile_size, self.tile_size**2, self.patch_size**2
        tile_rows = (height + tile_size - 1) // tile_size
        tile_columns = (width + tile_size - 1) // tile_size
        patches = self._gather_tiles(x, tile_rows, tile_columns, self.neighborhood_size // 2)
        weights = self._gather_tiles(self.predict(x), tile_rows, tile_columns, margin=0)
        weights = weights.reshape(-1, tile_area, 4, self.neighborhood_size**2).softmax(-1)
        weights = (weights @ self.neighbor_positions).reshape(-1, 4 * tile_area, patch_area)
        subcells = weights @ patches.reshape(-1, patch_area, channels)

        # `subcells` is ordered by tile, input cell and quadrant. Reorder it by row and column.
        row_offsets = _compute_loop_offsets(
            (tile_rows, tile_columns * 4 * tile_area), (tile_size, 4 * tile_size), (2, 2)
        )[: 2 * height]
        column_offsets = _compute_loop_offsets(
            (tile_columns, 4 * tile_area), (tile_size, 4), (2, 1)
        )[: 2 * width]
        subcells = subcells.reshape(batch_size, -1, channels)
        output = subcells.index_select(1, (row_offsets[:, None] + column_offsets).flatten())
        return output.reshape(batch_size, 2 * height, 2 * width, channels).permute(0, 3, 1, 2)

    def _gather_tiles(self, x: Tensor, tile_rows: int, tile_columns: int, margin: int) -> Tensor:
        """Return [N, cells, C]: each tile with its margin, zero-padded outside the feature map."""
        tile_size = self.tile_size
        patch_size = tile_size + 2 * margin
        x = functional.pad(x, [margin, margin + tile_size - 1] * 2)
        batch_size, channels, height, width = x.shape
        cell_indices = _compute_loop_offsets(
            (tile_rows, tile_size * width),
            (tile_columns, tile_size),
            (patch_size, width),
            (patch_size, 1),
        )
        cells = x.permute(0, 2, 3, 1).reshape(batch_size, height * width, channels)
        return cells.index_select(1, cell_indices)


def _compute_loop_offsets(*loops: tuple[int, int]) -> Tensor:
    """Return the flat offsets that nested loops visit, given (count, stride), outermost first."""
    (count, stride), *inner_loops = loops
    offsets = torch.arange(count) * stride
    if not inner_loops:
        return offsets
    return (offsets[:, None] + _compute_loop_offsets(*inner_loops)).flatten()


class BandedChannelGate(nn.Module):
    """`ChannelGate` with its 1D channel convolution expressed as a banded 1×1 convolution."""

    def __init__(self, gate: ChannelGate) -> None:
        super().__init__()
        self.wide = gate.wide
        self.average = gate.average
        channels, channel_conv = gate.wide.conv.out_channels, gate.along_channels
        assert channel_conv.bias is not None
        band_matrix = functional.conv2d(
            torch.eye(channels)[None, None], channel_conv.weight, None, 1, channel_conv.padding
        )
        self.along_channels = nn.Conv2d(channels, channels, 1)
        self.along_channels.weight = nn.Parameter(band_matrix.view(channels, channels, 1, 1))
        self.along_channels.bias = nn.Parameter(channel_conv.bias.repeat(channels))

    def forward(self, x: Tensor) -> Tensor:
        attention: Tensor = self.along_channels(self.average(self.wide(x))).sigmoid()
        return attention


class AddBeforeConcatCGH(nn.Module):
    """`CGH` that adds the halves of its two branches before it concatenates them.

    This leaves one concatenation instead of two, and it can operate on INT8 values.
    """

    def __init__(self, block: CGH) -> None:
        super().__init__()
        self.through = block.through
        self.around = block.around

    def forward(self, x: Tensor) -> Tensor:
        *layers, last_layer = self.through
        assert isinstance(last_layer, GhostConv)
        hidden = x
        for layer in layers:
            hidden = layer(hidden)
        main, bypass = last_layer.real(hidden), self.around.real(x)
        return torch.cat([main + bypass, last_layer.ghost(main) + self.around.ghost(bypass)], dim=1)


_REWRITES: dict[type[nn.Module], Callable[[Any], nn.Module]] = {
    CARAFE: TiledCARAFE,
    ChannelGate: BandedChannelGate,
    CGH: AddBeforeConcatCGH,
}


@torch.no_grad()
def rewrite_for_inference(network: _ModuleT) -> _ModuleT:
    """Return a copy with batch norms fused into convolutions and blocks in their faster forms."""
    network = copy.deepcopy(network).eval()
    for name, layer in reversed(list(network.named_modules())):
        if isinstance(layer, Conv):
            layer.conv = fuse_conv_bn_eval(layer.conv, layer.norm)
            layer.add_module("norm", nn.Identity())
        elif type(layer) in _REWRITES:
            network.set_submodule(name, _REWRITES[type(layer)](layer))
    return network.eval()
