"""The training batch, and the schedule that decides which batch each step uses."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

_BATCHES_PER_ROUND = 32


class TrainingBatch(NamedTuple):
    """Square crops and all of their labeled boxes."""

    pixels: Tensor
    """[crops, 1, size, size], uint8."""
    crop_indices: Tensor
    """[boxes]: the crop that contains each box."""
    xyxy: Tensor
    """[boxes, 4], in pixels of that crop."""
    class_ids: Tensor
    """[boxes]."""

    def flip_axes(self, axes: Sequence[int]) -> "TrainingBatch":
        """Return the batch mirrored along `axes`, where 0 is x and 1 is y."""
        crop_px = self.pixels.shape[-1]
        xyxy = self.xyxy.clone()
        for axis in axes:
            xyxy[:, [axis, axis + 2]] = crop_px - xyxy[:, [axis + 2, axis]]
        return self._replace(pixels=self.pixels.flip([3 - axis for axis in axes]), xyxy=xyxy)


def get_flip_axes(index: int) -> list[int]:
    """Cycle through the four flips as `index` increases: none, x, y, and both."""
    return [axis for axis in (0, 1) if (index >> axis) & 1]


class BatchScheduleEntry(NamedTuple):
    """The batch that one training step uses.

    Batches are grouped into rounds of 32. Each round is used `repeats` times, with a different flip
    each time, so that a teacher's output for a batch can be reused.
    """

    batch_index: int
    flipped_axes: list[int]
    is_last_repeat: bool

    @classmethod
    def from_step(cls, step: int, repeats: int) -> "BatchScheduleEntry":
        pass_index, index_in_round = divmod(step, _BATCHES_PER_ROUND)
        round_index, repeat_index = divmod(pass_index, repeats)
        return cls(
            batch_index=round_index * _BATCHES_PER_ROUND + index_in_round,
            flipped_axes=get_flip_axes(repeat_index),
            is_last_repeat=repeat_index == repeats - 1,
        )
