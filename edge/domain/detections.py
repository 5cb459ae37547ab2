"""An array-backed collection of scored bounding boxes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from edge.common.geometry import BoundingBox
from edge.common.types import BoolArray, FloatArray, IntArray


@dataclass(frozen=True)
class Detections:
    """N boxes, each with a score and a class. Their producer defines the coordinate frame."""

    xyxy: FloatArray
    """[N, 4]: x0, y0, x1, y1 in pixels. Float64, since float32 cannot count a long coil's rows."""
    scores: FloatArray
    """[N], from 0 to 1."""
    class_ids: IntArray
    """[N] indices into the detector's class names."""

    def __post_init__(self) -> None:
        if self.xyxy.shape != (len(self.scores), 4) or self.class_ids.shape != self.scores.shape:
            raise ValueError(
                "xyxy, scores and class_ids must have the shapes (N, 4), (N,) and (N,), "
                f"not {self.xyxy.shape}, {self.scores.shape} and {self.class_ids.shape}"
            )

    @classmethod
    def create_empty(cls) -> Detections:
        return cls(np.empty((0, 4)), np.empty(0), np.empty(0, np.intp))

    @classmethod
    def join_parts(cls, parts: Iterable[Detections]) -> Detections:
        """Return the boxes of all `parts`, in order. There may be no parts."""
        all_parts = [cls.create_empty(), *parts]
        return cls(
            np.concatenate([part.xyxy for part in all_parts]),
            np.concatenate([part.scores for part in all_parts]),
            np.concatenate([part.class_ids for part in all_parts]),
        )

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, index: IntArray | BoolArray) -> Detections:
        return Detections(self.xyxy[index], self.scores[index], self.class_ids[index])

    def __iter__(self) -> Iterator[tuple[BoundingBox, float, int]]:
        """Yield (box, score, class id), with each box in whole pixels and at least 1 by 1."""
        rounded_xyxy = self.xyxy.round().astype(np.int64)
        rounded_xyxy[:, 2:] = np.maximum(rounded_xyxy[:, 2:], rounded_xyxy[:, :2] + 1)
        boxes = map(tuple, rounded_xyxy.tolist())
        return zip(boxes, self.scores.tolist(), self.class_ids.tolist(), strict=True)

    def shift_by(self, dx: float, dy: float) -> Detections:
        """Return the boxes translated by `dx` and `dy` pixels."""
        return replace(self, xyxy=self.xyxy + np.array([dx, dy, dx, dy]))

    def clip_to(self, x0: float, y0: float, x1: float, y1: float) -> Detections:
        """Return the boxes clipped to a region, without those left under one pixel wide or high."""
        xyxy = self.xyxy.clip([x0, y0, x0, y0], [x1, y1, x1, y1])
        shorter_sides = (xyxy[:, 2:] - xyxy[:, :2]).min(axis=1)
        return replace(self, xyxy=xyxy)[shorter_sides >= 1]

    def sort_by_score(self) -> Detections:
        """Return the boxes by descending score. Boxes with equal scores keep their order."""
        return self[np.argsort(-self.scores, kind="stable")]
