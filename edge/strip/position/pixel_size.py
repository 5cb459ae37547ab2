"""Pixel sizes, and whether a camera's pixels can be resampled to those of a model."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

SIZE_TOLERANCE = 0.03
"""Two sizes whose ratio is this close to 1 count as equal, so no resampling takes place."""
MAX_ENLARGEMENT = 2.0
"""The largest ratio of a camera's pixel size to a model's. Beyond it, faint defects are lost, and
the resampled image has over four times as many pixels to inspect."""


class PixelSize(NamedTuple):
    """The size of a pixel across and along the strip. An axis without a scale is None."""

    across_mm: float | None = None
    along_mm: float | None = None

    @property
    def complete_mm(self) -> tuple[float, float] | None:
        """Both sizes, or None unless both are known."""
        return (self.across_mm, self.along_mm) if self.across_mm and self.along_mm else None

    def matches_size(self, other: "PixelSize") -> bool:
        """Return whether each axis is equal within `SIZE_TOLERANCE`, or unknown in both sizes."""
        return all(map(_are_lengths_equal, self, other))

    def format_size(self) -> str:
        across, along = (f"{length_mm:.4g}" if length_mm else "unknown" for length_mm in self)
        return f"{across} x {along} mm" if any(self) else "an unknown size"


def select_resampled_size(camera_size: PixelSize, model_size: PixelSize) -> PixelSize:
    """Return the size at which to inspect: the model's on each known axis that differs."""
    return PixelSize(
        *(
            model_mm
            if camera_mm and model_mm and not _are_lengths_equal(camera_mm, model_mm)
            else camera_mm
            for camera_mm, model_mm in zip(camera_size, model_size, strict=True)
        )
    )


def compute_zoom_factors(source_size: PixelSize, target_size: PixelSize) -> tuple[float, float]:
    """Return the output pixels per input pixel, across and along. An unknown axis gives 1."""
    across, along = (
        source_mm / target_mm if source_mm and target_mm else 1.0
        for source_mm, target_mm in zip(source_size, target_size, strict=True)
    )
    return across, along


def is_too_coarse(camera_size: PixelSize, model_size: PixelSize) -> bool:
    max_zoom = max(compute_zoom_factors(camera_size, model_size))
    return max_zoom > MAX_ENLARGEMENT * (1 + SIZE_TOLERANCE)


def find_common_pixel_size(sizes: Iterable[PixelSize]) -> tuple[float, float] | None:
    """Return the size that all of `sizes` share, or None if they differ or are incomplete."""
    first_size, *other_sizes = sizes
    return first_size.complete_mm if all(map(first_size.matches_size, other_sizes)) else None


def find_prevalent_size(
    sizes_mm: Sequence[tuple[float, float] | None],
) -> tuple[float, float] | None:
    """Return the most frequent size, or None if any size is unknown."""
    return Counter(sizes_mm).most_common(1)[0][0] if sizes_mm and all(sizes_mm) else None


def _are_lengths_equal(first_mm: float | None, second_mm: float | None) -> bool:
    if first_mm is None or second_mm is None:
        return first_mm is second_mm
    return max(first_mm, second_mm) <= min(first_mm, second_mm) * (1 + SIZE_TOLERANCE)
