"""Selection of the images and rows that the anomaly model can be fitted to."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from edge.common.errors import UserError
from edge.common.types import BoolArray, GrayImage
from edge.config.cameras import CameraConfig
from edge.detection.anomaly.contrast_features import (
    CELL_PX,
    ContrastFeatures,
    compute_contrast_features,
)
from edge.domain.frames import LossCause
from edge.domain.strip_edges import EDGE_BLOCK_ROWS, StripEdges
from edge.learning.stationary_rows import (
    TextureSignature,
    compute_texture_signature,
    find_stationary_blocks,
)
from edge.strip.quality.image_analysis import analyze_image, find_strip_edges

MIN_STRIP_PIXELS = 1_000_000
"""The least steel that a fit needs. Fifteen tiles of 256 by 256 px fall just short of it."""
MIN_BRIGHTNESS = CameraConfig().min_brightness
MIN_FOCUS = CameraConfig().min_focus
_VIDEO_WHITE_LEVEL = 235
_MAX_LINE_SCAN_FRAME_ROWS = 128
"""A frame with fewer rows that is also four times as wide as tall is from a line-scan camera."""
_MAX_SEGMENT_PIXELS = 32_000_000
_FAULT_REMEDIES = {
    "black": "check the lamp, the lens cap and the exposure",
    "partly dark": "repair the lamp, or remove what shades the strip",
    "saturated": "shorten the exposure or dim the lamp",
    "frozen": "the same steel is seen repeatedly, so learn while the line is moving",
    "out of focus": "clean the window and focus the lens, or lower min_focus for a mirror finish",
}
_FAULT_NAMES: dict[LossCause, str] = {
    "dark": "black",
    "partly_dark": "partly dark",
    "saturated": "saturated",
    "out_of_focus": "out of focus",
}


class StripSegment(NamedTuple):
    """Consecutive rows with no gap. Unusable rows are marked as showing no steel."""

    pixels: GrayImage
    strip_edges: StripEdges | None
    features: ContrastFeatures

    @property
    def strip_pixel_count(self) -> int:
        return int(self.features.strip_mask.sum()) * CELL_PX**2


class ImageSelection(NamedTuple):
    """The usable part of the input, and how much of it was rejected."""

    segments: list[StripSegment]
    rejected_pixel_counts: dict[str, int]
    """By fault: "black", "partly dark", "saturated", "out of focus" or "frozen"."""

    @property
    def strip_pixel_count(self) -> int:
        return sum(segment.strip_pixel_count for segment in self.segments)


def select_images(
    images: Iterable[GrayImage],
    *,
    consecutive: bool,
    min_brightness: float,
    min_focus: float = MIN_FOCUS,
) -> ImageSelection:
    """Join images into segments, without duplicates, frozen rows or rows unfit for inspection.

    Args:
        images: Frames or tiles.
        consecutive: Whether each image continues the previous one with no gap.
        min_brightness: The gray level below which rows are black.
        min_focus: The texture amplitude, in gray levels, below which rows are out of focus.

    Raises:
        UserError: If most of the input is unusable, or under `MIN_STRIP_PIXELS` of steel remain.
    """
    rejected_counts: Counter[str] = Counter()
    segments: list[StripSegment] = []
    previous_signature: TextureSignature | None = None
    unique_images = _drop_duplicates(images, min_brightness, rejected_counts)
    for pixels in _join_consecutive_frames(unique_images, consecutive):
        strip_edges = find_strip_edges(pixels, has_anomaly_model=True)
        features = compute_contrast_features(pixels, strip_edges=strip_edges)
        signature = compute_texture_signature(pixels, features.strip_mask)
        # Each of these masks has one element for each block of rows.
        fault_masks = _find_image_faults(pixels, min_brightness, min_focus)
        is_fit = ~np.any(list(fault_masks.values()), axis=0)
        fault_masks["frozen"] = is_fit & find_stationary_blocks(signature, previous_signature)
        is_usable = is_fit & ~fault_masks["frozen"]
        previous_signature = signature

        block_indices = np.arange(len(pixels)) // EDGE_BLOCK_ROWS
        for fault, block_mask in fault_masks.items():
            rejected_counts[fault] += int(block_mask[block_indices].sum()) * pixels.shape[1]
        if not is_usable.any():
            continue
        features.strip_mask[np.repeat(~is_usable, EDGE_BLOCK_ROWS // CELL_PX)] = False
        if strip_edges:
            strip_edges = strip_edges._replace(left=np.where(is_usable, strip_edges.left, np.inf))
        segments.append(StripSegment(pixels, strip_edges, features))

    selection = ImageSelection(
        segments, {fault: count for fault, count in rejected_counts.items() if count}
    )
    _check_selection(selection)
    return selection


def _check_selection(selection: ImageSelection) -> None:
    rejected_counts = selection.rejected_pixel_counts
    if rejected_counts and sum(rejected_counts.values()) >= selection.strip_pixel_count:
        fault = max(rejected_counts, key=rejected_counts.__getitem__)
        raise UserError(f"the strip is {fault}, so nothing was learned: {_FAULT_REMEDIES[fault]}")
    if selection.strip_pixel_count < MIN_STRIP_PIXELS:
        # Rounded down, so that the value never appears to reach the minimum.
        strip_mpx = selection.strip_pixel_count // 10**4 / 100
        raise UserError(
            f"there is too little strip to learn from ({strip_mpx} Mpx of steel; the minimum is "
            f"{MIN_STRIP_PIXELS // 10**6} Mpx): give more images, or watch for longer"
        )


def _find_image_faults(
    pixels: GrayImage, min_brightness: float, min_focus: float
) -> dict[str, BoolArray]:
    """Return disjoint [blocks] masks of the rows that the daemon records as gaps, by fault."""
    analysis = analyze_image(pixels, 0, min_brightness, min_focus)
    is_clipped_video = (analysis.brightness >= _VIDEO_WHITE_LEVEL) & (analysis.focus == 0)
    analysis = analysis._replace(is_saturated=analysis.is_saturated | is_clipped_video)
    return {_FAULT_NAMES[cause]: mask for cause, mask in analysis.fault_masks.items()}


def _drop_duplicates(
    images: Iterable[GrayImage], min_brightness: float, rejected_counts: Counter[str]
) -> Iterator[GrayImage]:
    """Yield each distinct image once.

    An image that repeats immediately is a fault, and is added to `rejected_counts`. One that
    recurs later is only a copy.
    """
    known_digests: set[bytes] = set()
    previous_digest = b""
    for pixels in images:
        digest = hashlib.blake2b(np.ascontiguousarray(pixels).data).digest()
        if digest not in known_digests:
            known_digests.add(digest)
            yield pixels
        elif digest == previous_digest:
            rejected_counts[_classify_repeated_image(pixels, min_brightness)] += pixels.size
        previous_digest = digest


def _classify_repeated_image(pixels: GrayImage, min_brightness: float) -> str:
    fault_masks = _find_image_faults(pixels, min_brightness, min_focus=0)
    return next((fault for fault, mask in fault_masks.items() if mask.all()), "frozen")


def _join_consecutive_frames(images: Iterable[GrayImage], consecutive: bool) -> Iterator[GrayImage]:
    """Concatenate runs of consecutive frames. Short line-scan frames always count as such."""
    frames: list[GrayImage] = []
    pixel_count = 0
    for pixels in images:
        height, width = pixels.shape
        is_joinable = consecutive or height < min(_MAX_LINE_SCAN_FRAME_ROWS, width // 4)
        if frames and (
            not is_joinable or width != frames[0].shape[1] or pixel_count >= _MAX_SEGMENT_PIXELS
        ):
            yield np.concatenate(frames)
            frames, pixel_count = [], 0
        if is_joinable:
            frames.append(pixels)
            pixel_count += pixels.size
        else:
            yield pixels
    if frames:
        yield np.concatenate(frames)
