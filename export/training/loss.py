"""The loss functions: supervised detection, distillation and generative replay.

In this module, `anchors` is always [levels, anchors, (width, height)], in pixels.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, one_hot

from edge.inference.yolo_head import (
    ANCHORS_PER_CELL,
    HEAD_STRIDES,
    OBJECTNESS_INDEX,
    SEGMENTATION_STRIDE,
)
from export.models.head import FIRST_CLASS_INDEX
from export.training.batch_schedule import TrainingBatch
from export.training.target_assignment import assign_targets, match_anchors

_BOX_WEIGHT = 1.6
_CLASS_WEIGHT = 1.2
_OBJECTNESS_WEIGHT = 9.6
_SEGMENTATION_WEIGHT = 2.0
_LEVEL_OBJECTNESS_WEIGHTS = (4.0, 1.0, 0.4)
_DISTILLATION_OUTPUT_WEIGHT = 2.0
_DISTILLATION_FEATURE_WEIGHT = 3.0
# Larger replay weights retain the source classes better, but new classes are learned less well.
_REPLAY_OUTPUT_WEIGHT = 0.5
_REPLAY_FEATURE_WEIGHT = 2.0
_REPLAY_CLASS_WEIGHT = 20.0

_SEGMENTATION_OUTPUT_INDEX = len(HEAD_STRIDES)
_SEGMENTATION_PADDING_PX = 4
"""Without padding, a box thinner than a cell could lie between two cell centers."""


class DetectionLosses(NamedTuple):
    """The weighted terms of the supervised loss, as scalars."""

    box: Tensor
    objectness: Tensor
    classification: Tensor
    segmentation: Tensor


class NetworkOutput(NamedTuple):
    """A network's output for one batch."""

    logits: Sequence[Tensor]
    """The three detection heads and the segmentation map, each [N, H, W, C]."""
    features: Sequence[Tensor] = ()
    """The inputs of the three heads, each [N, C, H, W]. Empty if they are not distilled."""


def compute_detection_losses(
    logits: Sequence[Tensor], batch: TrainingBatch, anchors: Tensor, center_fraction: float = 0
) -> DetectionLosses:
    """Compute YOLOv5's loss and the segmentation loss.

    Args:
        logits: The network's outputs, in the order of `NetworkOutput.logits`.
        batch: The crops and their labels.
        anchors: The network's anchors.
        center_fraction: See `assign_targets`.
    """
    anchor_masks = match_anchors(batch.xyxy, anchors)
    level_losses = []
    for level, stride in enumerate(HEAD_STRIDES):
        head = _reshape_by_anchor(logits[level])
        losses = _compute_level_losses(
            head, anchors[level], anchor_masks[level], stride, batch, center_fraction
        )
        level_losses.append(losses * head.new_tensor([1, _LEVEL_OBJECTNESS_WEIGHTS[level], 1]))
    box, objectness, classification = torch.stack(level_losses).sum(0)
    segmentation = _compute_segmentation_loss(logits[_SEGMENTATION_OUTPUT_INDEX].float(), batch)
    return DetectionLosses(
        box=_BOX_WEIGHT * box,
        objectness=_OBJECTNESS_WEIGHT * objectness,
        classification=_CLASS_WEIGHT * classification,
        segmentation=_SEGMENTATION_WEIGHT * segmentation,
    )


def compute_distillation_loss(
    student: NetworkOutput,
    teacher: NetworkOutput,
    anchors: Tensor,
    class_weight: float = _CLASS_WEIGHT,
) -> Tensor:
    """Compute the loss of a student against a teacher with the same classes and anchors.

    Objectness is compared in every cell. Boxes and classes are weighted by the teacher's
    objectness. Features are compared only if `teacher.features` is not empty.
    """
    objectness_loss, foreground_loss, foreground_weight = (anchors.new_zeros(()) for _ in range(3))
    for level, (anchor_sizes, stride) in enumerate(zip(anchors, HEAD_STRIDES, strict=True)):
        logits = _reshape_by_anchor(student.logits[level])
        targets = _reshape_by_anchor(teacher.logits[level]).sigmoid()
        teacher_objectness = targets[..., OBJECTNESS_INDEX]
        # The last axis holds objectness, followed by the classes.
        errors = binary_cross_entropy_with_logits(
            logits[..., OBJECTNESS_INDEX:], targets[..., OBJECTNESS_INDEX:], reduction="none"
        )
        giou = compute_generalized_iou(
            decode_cell_boxes(logits.sigmoid(), anchor_sizes, stride),
            decode_cell_boxes(targets, anchor_sizes, stride),
        )
        objectness_loss = objectness_loss + _LEVEL_OBJECTNESS_WEIGHTS[level] * errors[..., 0].mean()
        anchor_losses = _BOX_WEIGHT * (1 - giou) + class_weight * errors[..., 1:].mean(-1)
        foreground_loss = foreground_loss + (teacher_objectness * anchor_losses).sum()
        foreground_weight = foreground_weight + teacher_objectness.sum()
    feature_loss = sum(map(_compute_unexplained_variance, student.features, teacher.features))
    output_loss = _OBJECTNESS_WEIGHT * objectness_loss
    output_loss = output_loss + foreground_loss / foreground_weight.clamp(min=1)
    return _DISTILLATION_OUTPUT_WEIGHT * output_loss + _DISTILLATION_FEATURE_WEIGHT * feature_loss


def compute_replay_loss(current: NetworkOutput, source: NetworkOutput, anchors: Tensor) -> Tensor:
    """Compute how far a network's outputs and features have drifted from its source model's."""
    segmentation_logits = current.logits[_SEGMENTATION_OUTPUT_INDEX].float()
    segmentation_targets = source.logits[_SEGMENTATION_OUTPUT_INDEX].float().sigmoid()
    class_count = segmentation_logits.shape[-1]
    # The class weight is high because, if all labels belong to new classes, nothing else keeps the
    # network from assigning a new class to the source model's defects.
    head_loss = compute_distillation_loss(
        current, NetworkOutput(source.logits), anchors, _REPLAY_CLASS_WEIGHT
    )
    segmentation_loss = binary_cross_entropy_with_logits(segmentation_logits, segmentation_targets)
    segmentation_weight = _DISTILLATION_OUTPUT_WEIGHT * _SEGMENTATION_WEIGHT
    output_loss = head_loss + segmentation_weight * segmentation_loss * class_count
    feature_loss = sum(
        (features.float() - targets.float()).square().mean() / targets.float().square().mean()
        for features, targets in zip(current.features, source.features, strict=True)
    )
    return _REPLAY_OUTPUT_WEIGHT * output_loss + _REPLAY_FEATURE_WEIGHT * feature_loss


def decode_cell_boxes(probabilities: Tensor, anchor_sizes: Tensor, stride: int) -> Tensor:
    """Decode boxes as the inference decoder does, but differentiably.

    Args:
        probabilities: The sigmoid of a head's logits, [..., 5 + classes].
        anchor_sizes: [..., (width, height)] in pixels.
        stride: The level's cell size in pixels.

    Returns:
        [..., (x0, y0, x1, y1)] in pixels, relative to the top left corner of each box's cell.
    """
    centers = (2 * probabilities[..., :2] - 0.5) * stride
    half_sizes = 2 * probabilities[..., 2:4] ** 2 * anchor_sizes
    return torch.cat([centers - half_sizes, centers + half_sizes], dim=-1)


def compute_generalized_iou(xyxy_a: Tensor, xyxy_b: Tensor) -> Tensor:
    """Return the generalized IoU, from -1 to 1, of corresponding boxes [..., 4]."""
    min_a, max_a = xyxy_a.split(2, -1)  # type: ignore[no-untyped-call]
    min_b, max_b = xyxy_b.split(2, -1)  # type: ignore[no-untyped-call]
    intersection = _compute_area(torch.maximum(min_a, min_b), torch.minimum(max_a, max_b))
    union = _compute_area(min_a, max_a) + _compute_area(min_b, max_b) - intersection + 1e-4
    hull = _compute_area(torch.minimum(min_a, min_b), torch.maximum(max_a, max_b)) + 1e-4
    return intersection / union - (hull - union) / hull


def _compute_area(top_left: Tensor, bottom_right: Tensor) -> Tensor:
    width, height = (bottom_right - top_left).clamp(min=0).unbind(-1)
    return width * height


def _reshape_by_anchor(head: Tensor) -> Tensor:
    """Reshape a head's logits to FP32 [N, H, W, anchors, 5 + classes]."""
    return head.float().reshape(*head.shape[:3], ANCHORS_PER_CELL, -1)


def _compute_level_losses(
    head: Tensor,
    anchor_sizes: Tensor,
    anchor_mask: Tensor,
    stride: int,
    batch: TrainingBatch,
    center_fraction: float,
) -> Tensor:
    """Return the unweighted box, objectness and class losses of one pyramid level, as [3]."""
    _, grid_size, _, anchor_count, values_per_anchor = head.shape
    box_indices, anchor_indices, cells = assign_targets(
        batch.xyxy / stride, anchor_mask, grid_size, center_fraction
    )
    columns, rows = cells.unbind(1)
    cell_indices = (batch.crop_indices[box_indices] * grid_size + rows) * grid_size + columns
    positive_indices = cell_indices * anchor_count + anchor_indices

    logits = head.reshape(-1, values_per_anchor)
    positive_logits = logits[positive_indices]
    predicted_xyxy = decode_cell_boxes(
        positive_logits.sigmoid(), anchor_sizes[anchor_indices], stride
    )
    target_xyxy = batch.xyxy[box_indices] - stride * cells.repeat(1, 2)
    giou = compute_generalized_iou(predicted_xyxy, target_xyxy)
    objectness_targets = head.new_zeros(len(logits)).scatter_reduce(
        0, positive_indices, giou.detach(), "amax"
    )
    class_logits = positive_logits[:, FIRST_CLASS_INDEX:]
    class_count = class_logits.shape[1]
    class_targets = one_hot(batch.class_ids[box_indices], class_count).float()
    positive_count = max(1, len(box_indices))

    box_loss = (1 - giou).sum() / positive_count
    objectness_loss = binary_cross_entropy_with_logits(
        logits[:, OBJECTNESS_INDEX], objectness_targets
    )
    class_loss = binary_cross_entropy_with_logits(class_logits, class_targets, reduction="sum")
    return torch.stack([box_loss, objectness_loss, class_loss / class_count / positive_count])


def _compute_segmentation_loss(logits: Tensor, batch: TrainingBatch) -> Tensor:
    """Compare logits [N, H, W, classes] with a mask of the cells whose center is inside a box."""
    crop_count, grid_size, _, class_count = logits.shape
    cell_centers = (torch.arange(grid_size, device=logits.device) + 0.5) * SEGMENTATION_STRIDE
    starts = batch.xyxy[:, :2, None] - _SEGMENTATION_PADDING_PX
    ends = batch.xyxy[:, 2:, None] + _SEGMENTATION_PADDING_PX
    column_masks, row_masks = ((cell_centers > starts) & (cell_centers < ends)).unbind(1)
    box_masks = (row_masks[:, :, None] & column_masks[:, None]).float()
    class_masks = logits.new_zeros(crop_count * class_count, grid_size, grid_size)
    class_masks.index_add_(0, batch.crop_indices * class_count + batch.class_ids, box_masks)
    targets = class_masks.clamp(max=1).view(crop_count, class_count, grid_size, grid_size)
    return binary_cross_entropy_with_logits(logits, targets.permute(0, 2, 3, 1)) * class_count


def _compute_unexplained_variance(student_features: Tensor, teacher_features: Tensor) -> Tensor:
    """Return the fraction of the teacher's variance that a ridge regression on the student leaves.

    Both inputs are [N, C, H, W]. Their channel counts may differ.
    """
    student_cells = student_features.permute(0, 2, 3, 1).flatten(0, 2)
    teacher_cells = teacher_features.permute(0, 2, 3, 1).flatten(0, 2)
    # The sampling stride is odd, or it would select the same columns in every row.
    sampling_stride = (1 + len(student_cells) // 8192) | 1
    inputs = student_cells[::sampling_stride].float()
    targets = teacher_cells[::sampling_stride].float()
    inputs, targets = inputs - inputs.mean(0), targets - targets.mean(0)
    with torch.no_grad():
        gram_matrix = inputs.T @ inputs
        gram_matrix.diagonal().add_(1e-3 * gram_matrix.diagonal().mean() + 1e-6)
        coefficients = torch.linalg.solve(gram_matrix, inputs.T @ targets)
    residual_sum: Tensor = (inputs @ coefficients - targets).square().sum()
    return residual_sum / targets.square().sum().clamp(min=1e-6)
