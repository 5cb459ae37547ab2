"""Patch atlases: the patches of a window, packed into one input for the full network.

A runtime is fastest on a few fixed shapes, and one call for each patch would add about 50% to the
cost of the arithmetic.
"""

from collections.abc import Iterable, Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from edge.common.types import FloatArray, GrayImage, IntArray
from edge.detection.tiling.bands import Band
from edge.detection.tiling.window_layout import WindowRegion
from edge.detection.window_result import WindowResult
from edge.domain.detections import Detections
from edge.inference.input_spec import (
    BAND_STEP_ROWS,
    CONTEXT_PX,
    GRID_PX,
    MAX_WINDOW_WIDTH_PX,
    PAD_GRAY_LEVEL,
)
from edge.inference.runtimes import WindowShape
from edge.inference.yolo_head import SEGMENTATION_STRIDE, crop_cells

_ATLAS_WIDTH_PX = 1184
MAX_ATLAS_SHAPE = BAND_STEP_ROWS // 2 + 2 * CONTEXT_PX, _ATLAS_WIDTH_PX
"""Four atlases of this shape hold one window of a camera that is 2048 or 4096 px wide."""
ATLAS_SHAPES = (320, _ATLAS_WIDTH_PX), (608, _ATLAS_WIDTH_PX), MAX_ATLAS_SHAPE
"""The same for every camera, so that they can be compiled before the first frame."""
_SMALL_ATLAS_SHAPES = (160, 704), (160, _ATLAS_WIDTH_PX), (320, 704)
"""Enough for the patches of a narrow window. They are not worth the memory of compiling."""
_MAX_UNPACKED_SHAPE = MAX_ATLAS_SHAPE[0], MAX_WINDOW_WIDTH_PX // 2 + CONTEXT_PX
"""The limit for the parts of a whole window whose width packs poorly into atlases."""
_UNCOMPILED_COST_FACTOR = 1.15

_PatchOrigins = dict[WindowRegion, tuple[int, int]]


class PatchAtlas(NamedTuple):
    """The layout of one network input that holds one or more patches."""

    shape: WindowShape
    patch_origins: _PatchOrigins
    """The atlas position (x, y) at which each patch's `input_box` starts."""

    @classmethod
    def from_region(cls, region: WindowRegion) -> "PatchAtlas":
        """Return an atlas that `region` fills exactly."""
        return cls(region.shape, {region: (0, 0)})

    def render_pixels(self, band: Band) -> GrayImage:
        """Return the network input. If one patch fills the atlas, it is a view of the band."""
        first_patch = next(iter(self.patch_origins))
        if first_patch.shape == self.shape:
            return band.crop_region(first_patch.input_box)
        pixels = np.full(self.shape, PAD_GRAY_LEVEL, np.uint8)
        for patch, (x, y) in self.patch_origins.items():
            height, width = patch.shape
            pixels[y : y + height, x : x + width] = band.crop_region(patch.input_box)
        return pixels

    def split_outputs(
        self, candidates: Detections, source_cells: IntArray, segmentation_map: FloatArray
    ) -> dict[WindowRegion, WindowResult]:
        """Split the network's outputs for this atlas by patch.

        Args:
            candidates: The decoded boxes, in atlas coordinates.
            source_cells: [N] row-major index of the grid cell that predicted each box.
            segmentation_map: [rows, columns, classes] logits of the whole atlas.

        Returns:
            The outputs of each patch's valid box, in strip coordinates.
        """
        patch_index_map = np.full([length_px // GRID_PX for length_px in self.shape], -1)
        results = {}
        for patch_index, (patch, (x, y)) in enumerate(self.patch_origins.items()):
            dx, dy = patch.input_box[0] - x, patch.input_box[1] - y
            x0, y0, x1, y1 = patch.valid_box
            atlas_box = x0 - dx, y0 - dy, x1 - dx, y1 - dy
            crop_cells(patch_index_map, GRID_PX, atlas_box)[:] = patch_index
            results[patch] = WindowResult(
                candidates[patch_index_map.take(source_cells) == patch_index].shift_by(dx, dy),
                crop_cells(segmentation_map, SEGMENTATION_STRIDE, atlas_box).copy(),
                (x0, y0),
            )
        return results


def sum_area_px(inputs: Iterable[PatchAtlas | WindowRegion]) -> int:
    return sum(prod(network_input.shape) for network_input in inputs)


def plan_atlases(patches: Sequence[WindowRegion], region: WindowRegion) -> list[PatchAtlas]:
    """Return atlases that hold `patches`, or that hold their whole window if that is cheaper."""
    window_area_px = sum_area_px([region])
    plans = []
    if sum_area_px(patches) < window_area_px:
        packed_plan = pack_patches(patches)
        if _estimate_cost(packed_plan) <= window_area_px:
            return packed_plan
        plans.append(packed_plan)
    plans.append(pack_patches(region.split_to_fit(MAX_ATLAS_SHAPE)))
    plans.append(list(map(PatchAtlas.from_region, region.split_to_fit(_MAX_UNPACKED_SHAPE))))
    return min(plans, key=_estimate_cost)


def pack_patches(patches: Sequence[WindowRegion]) -> list[PatchAtlas]:
    """Return the cheapest of a few greedy packings. Each patch must fit in `MAX_ATLAS_SHAPE`."""
    tallest_first = sorted(patches, key=lambda patch: patch.shape, reverse=True)
    widest_first = sorted(patches, key=lambda patch: patch.shape[::-1], reverse=True)
    max_patch_height, _ = tallest_first[0].shape
    packings = (
        _pack_skyline(ordered_patches, atlas_height)
        for atlas_height, _ in ATLAS_SHAPES[1:]
        if atlas_height >= max_patch_height
        for ordered_patches in (tallest_first, widest_first)
    )
    return min(packings, key=_estimate_cost)


def _estimate_cost(atlases: Iterable[PatchAtlas]) -> float:
    """Return the inference cost, in pixels of a compiled shape."""
    return sum(
        prod(atlas.shape) * (1 if atlas.shape in ATLAS_SHAPES else _UNCOMPILED_COST_FACTOR)
        for atlas in atlases
    )


def _pack_skyline(patches: Sequence[WindowRegion], max_height_px: int) -> list[PatchAtlas]:
    """Place each patch as near the top as possible, in the first atlas that has room.

    A skyline holds the filled height, in pixels, of each grid column of an atlas.
    """
    open_atlases: list[tuple[list[int], _PatchOrigins]] = []
    for patch in patches:
        height, width = patch.shape
        column_count = width // GRID_PX
        empty_skyline = [0] * (_ATLAS_WIDTH_PX // GRID_PX)
        for skyline, patch_origins in [*open_atlases, (empty_skyline, {})]:
            top, first_column = min(
                (max(skyline[column : column + column_count]), column)
                for column in range(len(skyline) - column_count + 1)
                if column == 0 or skyline[column] < skyline[column - 1]
            )
            if top + height <= max_height_px:
                if skyline is empty_skyline:
                    open_atlases.append((skyline, patch_origins))
                skyline[first_column : first_column + column_count] = [top + height] * column_count
                patch_origins[patch] = first_column * GRID_PX, top
                break
    shapes = (*_SMALL_ATLAS_SHAPES, *ATLAS_SHAPES) if len(open_atlases) == 1 else ATLAS_SHAPES
    return [
        PatchAtlas(_find_first_enclosing_shape(shapes, skyline), patch_origins)
        for skyline, patch_origins in open_atlases
    ]


def _find_first_enclosing_shape(shapes: Iterable[WindowShape], skyline: list[int]) -> WindowShape:
    return next(
        (height, width)
        for height, width in shapes
        if height >= max(skyline) and not any(skyline[width // GRID_PX :])
    )
