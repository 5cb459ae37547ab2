"""A statistical model of a line's normal surface: an upper limit for each contrast measure."""

from __future__ import annotations

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from edge.common.format_version import check_format_version
from edge.common.types import BoolArray, FloatArray
from edge.detection.anomaly.contrast_features import ContrastFeatures, upsample_to_cells

ANOMALY_CLASS_NAME = "unknown"
DEFAULT_ANOMALY_THRESHOLD = 0.5
"""The score of a cell whose contrast is exactly at a limit."""
FORMAT_VERSION = 1

_STORED_LIMIT_ORDER = ("grain", "spot", "stain", "streak", "crease", "roughness")
"""The measure of each element of the array `limits` in surface.npz. It is part of the format."""


class _LimitRule(NamedTuple):
    spread_count: int
    """How far the limit is above the median, in units of the median-to-upper-quartile distance."""
    min_limit: float
    """On very uniform steel, this keeps the limit at a contrast that a person could see."""


# Real steel has much longer tails than noise, and the longest are in the coarse measures.
_LIMIT_RULES = {
    "grain": _LimitRule(12, 0.035),
    "spot": _LimitRule(20, 0.07),
    "stain": _LimitRule(24, 0.15),
    "streak": _LimitRule(26, 0.025),
    "crease": _LimitRule(28, 0.025),
    "roughness": _LimitRule(18, 0),
}
_MIN_LIMIT_TO_MEDIAN_RATIO = 2.5
_MIN_GRAIN = 0.004
_MAX_SAMPLED_CELLS = 300_000


@dataclass(frozen=True)
class ContrastAnomalyModel:
    """The normal contrast of one steel surface. Contrasts are fractions of the local brightness."""

    brightness: float
    """The median gray level."""
    grain: float
    """The median grain."""
    limits: Mapping[str, float]
    """The highest normal value of each measure, by name."""
    thresholds: Mapping[str, float]
    """Score thresholds by class: always that of `unknown`, and any that were raised."""

    @classmethod
    def fit_features(cls, samples: Sequence[ContrastFeatures]) -> ContrastAnomalyModel:
        """Estimate the limits from images of mostly defect-free steel.

        The limits come from quartiles, and are then estimated again without the anomalous cells,
        so that defects in the samples do not affect them.
        """
        strip_masks = [sample.strip_mask for sample in samples]
        brightness_maps = [upsample_to_cells(sample.local_brightness) for sample in samples]
        model = cls(
            brightness=float(np.median(_sample_cells(brightness_maps, strip_masks))),
            grain=0,
            limits={},
            thresholds={ANOMALY_CLASS_NAME: DEFAULT_ANOMALY_THRESHOLD},
        )
        grain_maps = [
            sample.measures.grain / upsample_to_cells(model._compute_reference_brightness(sample))
            for sample in samples
        ]
        median_grain = float(np.median(_sample_cells(grain_maps, strip_masks)))
        model = replace(model, grain=max(median_grain, _MIN_GRAIN))
        model = model._fit_limits(samples, strip_masks)

        normal_masks = []
        for sample in samples:
            anomaly_mask = model.compute_anomaly_map(sample) >= 1
            dilated_mask = cv2.dilate(anomaly_mask.view(np.uint8), np.ones((7, 7), np.uint8))
            normal_masks.append(sample.strip_mask & (dilated_mask == 0))
        if not any(mask.any() for mask in normal_masks):
            return model
        return model._fit_limits(samples, normal_masks)

    def compute_anomaly_map(self, features: ContrastFeatures) -> FloatArray:
        """Return each cell's highest ratio of a measure to its limit, or 0 beside the strip.

        The map is [rows, columns] of cells, and starts at (0, `features.top_row`).
        """
        ratios = np.zeros_like(features.measures.grain)
        for name, values in self._normalize_measures(features).items():
            np.maximum(ratios, values * np.float32(1 / self.limits[name]), out=ratios)
        ratios[~features.strip_mask] = 0
        return ratios

    def to_bytes(self) -> bytes:
        """Return the content of a bundle's surface.npz."""
        archive = io.BytesIO()
        np.savez(
            archive,
            format_version=FORMAT_VERSION,
            brightness=self.brightness,
            grain=self.grain,
            limits=[self.limits[name] for name in _STORED_LIMIT_ORDER],
            classes=list(self.thresholds),
            thresholds=list(self.thresholds.values()),
        )
        return archive.getvalue()

    @classmethod
    def from_bytes(cls, archive: bytes) -> ContrastAnomalyModel:
        """Parse a bundle's surface.npz. Raises UserError if a later release wrote it."""
        with np.load(io.BytesIO(archive), allow_pickle=False) as arrays:
            check_format_version(
                int(arrays["format_version"]),
                FORMAT_VERSION,
                "the bundle's anomaly model",
                advice="upgrade Edge Inspect, or run edge-inspect learn again",
            )
            class_names = arrays["classes"].tolist()
            return cls(
                brightness=float(arrays["brightness"]),
                grain=float(arrays["grain"]),
                limits=dict(zip(_STORED_LIMIT_ORDER, arrays["limits"].tolist(), strict=True)),
                thresholds=dict(zip(class_names, arrays["thresholds"].tolist(), strict=True)),
            )

    def _compute_reference_brightness(self, features: ContrastFeatures) -> FloatArray:
        """Return the gray level by which contrasts are divided, for each grid cell.

        Where the lighting is dim, noise falls only as the square root of the brightness.
        """
        median_brightness = np.float32(self.brightness)
        local_brightness = features.local_brightness
        reference: FloatArray = np.maximum(
            local_brightness, np.sqrt(local_brightness * median_brightness)
        ).clip(median_brightness / 4)
        return reference

    def _normalize_measures(self, features: ContrastFeatures) -> dict[str, FloatArray]:
        reference = self._compute_reference_brightness(features)
        # On rough steel a feature must be stronger to be anomalous. The measure of roughness
        # itself gets no such allowance.
        allowance = np.sqrt((features.local_grain / reference / np.float32(self.grain)).clip(1))
        brightness_scale = upsample_to_cells(1 / reference)
        allowance_scale = upsample_to_cells(1 / (reference * allowance))
        measures = features.measures
        return {
            "grain": measures.grain * allowance_scale,
            "spot": measures.spot * allowance_scale,
            "stain": measures.stain * allowance_scale,
            "streak": measures.streak * allowance_scale,
            "crease": measures.crease * allowance_scale,
            "roughness": measures.roughness * brightness_scale,
        }

    def _fit_limits(
        self, samples: Sequence[ContrastFeatures], masks: Sequence[BoolArray]
    ) -> ContrastAnomalyModel:
        normalized_samples = [self._normalize_measures(sample) for sample in samples]
        limits = {}
        for name, rule in _LIMIT_RULES.items():
            values = _sample_cells([measures[name] for measures in normalized_samples], masks)
            median, upper_quartile = np.quantile(values, [0.5, 0.75]).tolist()
            limits[name] = max(
                median + rule.spread_count * (upper_quartile - median),
                rule.min_limit,
                _MIN_LIMIT_TO_MEDIAN_RATIO * max(median, _MIN_GRAIN),
            )
        return replace(self, limits=limits)


def _sample_cells(cell_maps: Sequence[FloatArray], masks: Sequence[BoolArray]) -> FloatArray:
    """Return a reproducible random sample of the values under the masks."""
    values = np.concatenate(
        [cell_map[mask] for cell_map, mask in zip(cell_maps, masks, strict=True)]
    )
    # A fixed step could select the same few columns in every row.
    sample_size = min(len(values), _MAX_SAMPLED_CELLS)
    return np.random.default_rng(0).choice(values, sample_size, replace=False)
