"""Assigns each labeled box to the anchors and grid cells that are trained to predict it."""

from typing import NamedTuple

import torch
from torch import Tensor

_MAX_ANCHOR_RATIO = 4
"""The decoder cannot produce a box more than four times the size of its anchor."""
_MAX_CENTER_STEPS = 6
"""The limit on additional cells in each direction from a box's center."""


class TargetAssignment(NamedTuple):
    """The positive samples of one pyramid level. All tensors have one row for each sample."""

    box_indices: Tensor
    anchor_indices: Tensor
    cells: Tensor
    """[samples, (column, row)]."""


def match_anchors(xyxy: Tensor, anchors: Tensor) -> Tensor:
    """Select the anchors of a size similar to each box's, or the closest one if there are none.

    Args:
        xyxy: [boxes, 4] in pixels.
        anchors: [levels, anchors, (width, height)] in pixels.

    Returns:
        A mask [levels, boxes, anchors].
    """
    ratios = (xyxy[:, None, 2:] - xyxy[:, None, :2]) / anchors[:, None]
    mismatch = torch.maximum(ratios, 1 / ratios).amax(-1)
    return (mismatch < _MAX_ANCHOR_RATIO) | (mismatch == mismatch.amin((0, 2), keepdim=True))


def assign_targets(
    xyxy_cells: Tensor, anchor_mask: Tensor, grid_size: int, center_fraction: float
) -> TargetAssignment:
    """Assign boxes to the cells of one pyramid level.

    As in YOLOv5, a box gets its center cell and the two nearest neighbors. It also gets the cells
    in the center's row and column that lie in its central region. Those cells all see the same
    content on a long streak, so if only two were positive, all would learn a low score.

    Args:
        xyxy_cells: [boxes, 4] in units of cells.
        anchor_mask: [boxes, anchors], one level of the result of `match_anchors`.
        grid_size: The side length of the level's square grid, in cells.
        center_fraction: The size of the central region, as a fraction of the box's size.
    """
    box_indices, anchor_indices = anchor_mask.nonzero(as_tuple=True)
    top_left, bottom_right = xyxy_cells[box_indices, :2], xyxy_cells[box_indices, 2:]
    centers = (top_left + bottom_right) / 2
    center_cells = centers.floor()
    unit_vectors = torch.eye(2, device=centers.device)
    directions = torch.where(centers.frac() < 0.5, -1, 1)
    # [axis, match, (x, y)]: one step toward the nearest neighbor along each axis.
    unit_steps = unit_vectors[:, None] * directions
    nearest_offsets = torch.cat([torch.zeros_like(unit_steps[:1]), unit_steps])
    nearest_cells = (center_cells + nearest_offsets).clamp(0, grid_size - 1).flatten(0, 1)

    distances = torch.arange(1, _MAX_CENTER_STEPS + 1, device=centers.device)[:, None, None, None]
    extra_offsets = torch.cat([(distances + 1) * unit_steps, -distances * unit_steps]).flatten(0, 1)
    extra_cells = center_cells + extra_offsets
    radii = (bottom_right - top_left) * center_fraction / 2
    is_central = ((extra_cells + 0.5 - centers).abs() < radii) | (extra_cells == center_cells)
    is_valid = (is_central & (extra_cells >= 0) & (extra_cells < grid_size)).all(-1)
    offset_indices, match_indices = is_valid.nonzero(as_tuple=True)
    return TargetAssignment(
        box_indices=torch.cat([box_indices.repeat(3), box_indices[match_indices]]),
        anchor_indices=torch.cat([anchor_indices.repeat(3), anchor_indices[match_indices]]),
        cells=torch.cat([nearest_cells, extra_cells[offset_indices, match_indices]]).long(),
    )
