"""Produces the targets for knowledge distillation, running the teachers as rarely as possible."""

from collections.abc import Sequence

import torch
from torch import Tensor

from edge.inference.yolo_head import ANCHORS_PER_CELL
from export.models.head import DetectionNetwork, normalize_pixels
from export.models.strip_net import StripNet
from export.training.batch_schedule import BatchScheduleEntry, TrainingBatch
from export.training.loss import NetworkOutput


def run_network(network: DetectionNetwork, pixels: Tensor) -> NetworkOutput:
    """Run a network on gray levels [N, 1, H, W], and return both its logits and its features."""
    pyramid = network.body(normalize_pixels(pixels))
    *logits, _backbone_features = network.apply_heads(pyramid)
    return NetworkOutput(tuple(logits), pyramid.levels)


class TeacherEnsemble:
    """Teacher networks that take batches in rotation.

    On average this distills the mean of their outputs, at the cost of running only one.

    Args:
        networks: The teachers. There may be none.
        repeats: The recipe's `repeats`. A repeated batch reuses the flipped first output.
    """

    def __init__(self, networks: Sequence[DetectionNetwork], repeats: int) -> None:
        self._networks = networks
        self._repeats = repeats
        self._cached_outputs: dict[int, NetworkOutput] = {}

    @torch.no_grad()
    def predict_batch(self, batch: TrainingBatch, step: int) -> NetworkOutput | None:
        """Return a teacher's output for the batch of `step`, or None if there are no teachers."""
        if not self._networks:
            return None
        entry = BatchScheduleEntry.from_step(step, self._repeats)
        network = self._networks[entry.batch_index % len(self._networks)]
        if self._repeats == 1:
            output = run_network(network, batch.pixels)
            # A strip-net lacks the capacity to reproduce the features of the papers' networks.
            return output if isinstance(network.body, StripNet) else NetworkOutput(output.logits)
        if entry.batch_index not in self._cached_outputs:
            unflipped_pixels = batch.flip_axes(entry.flipped_axes).pixels
            logits = run_network(network, unflipped_pixels).logits
            self._cached_outputs[entry.batch_index] = NetworkOutput(logits)
        output = self._cached_outputs[entry.batch_index]
        if entry.is_last_repeat:
            del self._cached_outputs[entry.batch_index]
        return flip_output(output, entry.flipped_axes)


def flip_output(output: NetworkOutput, axes: Sequence[int]) -> NetworkOutput:
    """Return the logits of the same detections in images mirrored along `axes` (0 is x, 1 is y).

    The features are dropped.
    """
    flipped_dims = [2 - axis for axis in axes]
    *heads, segmentation_map = (logits.flip(flipped_dims) for logits in output.logits)
    for head in heads:
        # Negating an offset's logit mirrors the box's center about the center of its cell.
        head.view(*head.shape[:3], ANCHORS_PER_CELL, -1)[..., list(axes)] *= -1
    return NetworkOutput((*heads, segmentation_map))
