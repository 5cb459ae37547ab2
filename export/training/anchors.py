"""Fits the detection head's anchors and the crop size to a data set's boxes."""

from collections.abc import Sequence

import cv2
import numpy as np

from edge.common.types import FloatArray
from edge.detection.tiling.bands import round_up_to_grid
from edge.inference.input_spec import MARGIN_PX
from export.data.dataset import Sample

_ANCHOR_COUNT = 9
_MIN_ANCHOR_PX = 4
_MAX_CROP_PX = 448
_CLUSTERED_BOX_COUNT = 8000


def compute_large_crop_px(samples: Sequence[Sample], zoom: float, crop_px: int) -> int:
    """Return a crop size, at least `crop_px`, that contains 95% of the boxes if the limit allows.

    A network that only sees parts of a long defect learns to predict a box for each part.
    """
    sizes = _get_box_sizes(samples)
    long_side_px = np.quantile(sizes.max(axis=1), 0.95) if len(sizes) else 0
    return max(crop_px, min(round_up_to_grid(int(long_side_px * zoom)) + MARGIN_PX, _MAX_CROP_PX))


def fit_anchors(
    samples: Sequence[Sample], zoom: float, crop_px: int, *, sort_by_short_side: bool = False
) -> FloatArray:
    """Cluster the labeled boxes by k-means on the logarithms of their sizes.

    Returns:
        [level, anchor, (width, height)] in pixels. The smallest anchors, by area or by their short
        side, are on the finest level.
    """
    max_size_px = compute_large_crop_px(samples, zoom, crop_px)
    log_sizes = np.log(np.clip(_get_box_sizes(samples) * zoom, _MIN_ANCHOR_PX, max_size_px))
    # Imitate augmentation, which scales boxes and transposes a quarter of them. This also gives
    # k-means enough distinct points when there are few boxes.
    rng = np.random.default_rng(0)
    log_sizes = log_sizes[rng.integers(len(log_sizes), size=_CLUSTERED_BOX_COUNT)]
    log_sizes = log_sizes + rng.uniform(-0.25, 0.25, (_CLUSTERED_BOX_COUNT, 1))
    log_sizes[::4] = log_sizes[::4, ::-1]
    cv2.setRNGSeed(0)
    _, _, centers = cv2.kmeans(
        log_sizes.astype(np.float32),
        K=_ANCHOR_COUNT,
        bestLabels=np.empty(0, np.int32),
        criteria=(cv2.TERM_CRITERIA_MAX_ITER, 50, 0),
        attempts=3,
        flags=cv2.KMEANS_PP_CENTERS,
    )
    order = np.argsort(centers.min(axis=1) if sort_by_short_side else centers.sum(axis=1))
    anchors: FloatArray = np.exp(centers[order].astype(np.float64)).round()
    return anchors.reshape(3, 3, 2)


def _get_box_sizes(samples: Sequence[Sample]) -> FloatArray:
    xyxy = np.concatenate([sample.labels.xyxy for sample in samples])
    return np.asarray(xyxy[:, 2:] - xyxy[:, :2])
