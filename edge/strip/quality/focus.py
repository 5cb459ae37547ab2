"""Detection of defocus over all or part of the strip's width, independent of sensor noise.

Sensor noise survives defocus, so the amplitude of the finest detail cannot show a blur. Noise has
the same energy at every pixel spacing and is uncorrelated between rows. Texture has neither
property, so subtracting the noise leaves the energy of the texture alone.
"""

from typing import NamedTuple

import cv2
import numpy as np

from edge.common.types import BoolArray, FloatArray
from edge.strip.quality.block_masks import (
    MIN_RUN_BLOCKS,
    compute_window_means,
    expand_windows,
    remove_short_runs,
)
from edge.strip.quality.block_profiles import (
    FINE_CELL_PX,
    BlockProfiles,
    compute_cell_means,
    compute_interior_mask,
    compute_second_differences,
    compute_span_means,
)
from edge.strip.quality.edge_measurement import EdgeMeasurement

_CELL_WIDTH_PX = 64
_FINE_SPACING_PX = 2
_COARSE_SPACING_CELLS = 2
_MIN_FINE_ENERGY = 0.5
"""In squared gray levels. Smooth cold-rolled steel in focus has about 2 or more."""
_REFERENCE_MIN_FOCUS = 0.8
"""Below this `min_focus`, the energy limits fall with its square."""
_MIN_FINE_TO_COARSE_RATIO = 0.03
"""A Gaussian blur of 4 px leaves a ratio of about 0.015."""
_MIN_FINE_TO_NOISE_RATIO = 0.065
"""About two standard errors of the fine energy in one cell of one window."""
_LOCAL_WINDOW_BLOCKS = 2 * MIN_RUN_BLOCKS
_MIN_SHARP_CELL_COUNT = 3
_MIN_SHARP_TO_LIMIT_RATIO = 3
_MAX_TYPICAL_NOISE_ENERGY = 30
"""That of noise of 4.5 gray levels. More is probably texture that is as fine as a pixel."""
_MAX_NOISE_ENERGY = 400
"""That of noise of 16 gray levels. No usable sensor has more, so the rest is rough steel."""
_LOCAL_NOISE_MARGIN = 10
"""A multiple of the noise energy over the root of the sample count: about 7 standard errors."""
_REGION_NOISE_MARGIN = 8
_MAX_REGION_NOISE_ENERGY = 16
"""That of noise of 3.3 gray levels. A small region of rough steel can resemble stronger noise."""
_MIN_REGION_GRAY_LEVEL = 48
"""The texture of darker steel resembles weaker noise too."""
_DEFOCUSED_EDGE_FACTOR = 0.4
"""An edge that has lost its sharpness is evidence of a blur too, so less texture suffices."""
_INVALID_CELL_ENERGY = 1e6


class _BlurRegion(NamedTuple):
    """A region is blurred if it has no fine texture, and the image has `min_ratio` times the least.

    Real steel has small smooth spots, so a smaller region needs a greater ratio.
    """

    block_count: int
    cell_count: int
    min_ratio: float


_BLUR_REGIONS = (
    _BlurRegion(block_count=3, cell_count=6, min_ratio=2),
    _BlurRegion(block_count=4, cell_count=2, min_ratio=4),
    _BlurRegion(block_count=7, cell_count=1, min_ratio=6),
    _BlurRegion(block_count=7, cell_count=2, min_ratio=2),
    _BlurRegion(block_count=12, cell_count=2, min_ratio=2),
    _BlurRegion(block_count=30, cell_count=2, min_ratio=1.5),
    _BlurRegion(block_count=30, cell_count=1, min_ratio=2),
)


class _CellTextures(NamedTuple):
    """Measurements of shape (blocks or windows, cells). An energy is a mean squared difference.

    Attributes:
        fine_energy: The energy at a spacing of 2 px, noise included.
        coarse_energy: The energy at a spacing of 8 px, noise included.
        noise_energy: The part of `fine_energy` that is sensor noise.
        level: The mean gray level.
        valid_fraction: The fraction of the blocks in which the cell shows well-exposed steel.
    """

    fine_energy: FloatArray
    coarse_energy: FloatArray
    noise_energy: FloatArray
    level: FloatArray
    valid_fraction: FloatArray


def analyze_focus(
    profiles: BlockProfiles,
    interior_px: FloatArray,
    edges: EdgeMeasurement,
    level_range: tuple[float, float],
    min_focus: float,
) -> tuple[FloatArray, BoolArray]:
    """Measure the focus, and find the runs of blocks in which any steel has no fine texture.

    Args:
        profiles: The image's profiles.
        interior_px: The columns of each block that show steel, of shape (blocks, 2).
        edges: The detected edges. A uniform lack of texture between two sharp edges is a smooth
            finish.
        level_range: The gray levels between which a cell is exposed well enough to show texture.
        min_focus: The camera's `min_focus`.

    Returns:
        The amplitude of each block's finest detail in gray levels, sensor noise included, and the
        mask of the blurred blocks.
    """
    width_px = profiles.levels.shape[1]
    differences = compute_second_differences(profiles.levels, _FINE_SPACING_PX)
    spans_px = interior_px.clip(_FINE_SPACING_PX, max(width_px - _FINE_SPACING_PX, 0))
    focus = compute_span_means(spans_px, np.abs(differences, out=differences))
    is_blurred = remove_short_runs(focus < min_focus)
    if not min_focus or width_px < _CELL_WIDTH_PX:
        return focus, is_blurred

    fine_cell_count = _CELL_WIDTH_PX // FINE_CELL_PX
    level = compute_cell_means(profiles.fine_cell_levels, fine_cell_count)
    is_valid = compute_interior_mask(interior_px, level.shape[1], _CELL_WIDTH_PX)
    is_valid &= (level >= level_range[0]) & (level < level_range[1])
    coarse_differences = compute_second_differences(
        profiles.fine_cell_levels, _COARSE_SPACING_CELLS
    )
    textures = _CellTextures(
        fine_energy=_compute_energies(differences),
        coarse_energy=_compute_energies(coarse_differences, fine_cell_count),
        noise_energy=_compute_energies(compute_second_differences(profiles.levels, 1)),
        level=level,
        valid_fraction=is_valid.astype(np.float32),
    )
    limit_scale = min(1, min_focus / _REFERENCE_MIN_FOCUS) ** 2
    if _find_textureless_blocks(textures, limit_scale, edges).any():
        # Texture that is as fine as a pixel resembles noise along a row, but not between rows.
        row_noise = compute_second_differences(profiles.compute_row_differences(), _FINE_SPACING_PX)
        noise_energy = (textures.noise_energy + _compute_energies(row_noise)) / 2
        textures = textures._replace(noise_energy=noise_energy)
        is_blurred |= _find_textureless_blocks(textures, limit_scale, edges)
    return focus, is_blurred


def _compute_energies(differences: FloatArray, cell_width: int = _CELL_WIDTH_PX) -> FloatArray:
    """Return the mean square of each cell. This overwrites `differences`."""
    return compute_cell_means(np.square(differences, out=differences), cell_width)


def _find_textureless_blocks(
    textures: _CellTextures, limit_scale: float, edges: EdgeMeasurement
) -> BoolArray:
    """Mark the blocks in which most cells lack fine texture, or some lack what others have."""
    block_count = len(textures.level)
    is_blurred = _find_blurred_regions(textures, limit_scale, edges)
    means, limits, is_valid = _average_windows(textures, MIN_RUN_BLOCKS, limit_scale)
    noise_energies = np.minimum(means.noise_energy, _MAX_TYPICAL_NOISE_ENERGY)
    limits = np.maximum(limits, limit_scale * _MIN_FINE_TO_NOISE_RATIO * noise_energies)
    is_blurred_cell = is_valid & (means.fine_energy - means.noise_energy < limits)
    if not is_blurred_cell.any():
        return is_blurred
    is_mostly_blurred = 2 * is_blurred_cell.sum(axis=1) > is_valid.sum(axis=1)
    is_smooth_finish = remove_short_runs(edges.has_sharp_edges)
    is_blurred |= expand_windows(is_mostly_blurred, block_count) & ~is_smooth_finish
    return is_blurred | expand_windows(_find_local_blur(textures, limit_scale), block_count)


def _find_local_blur(textures: _CellTextures, limit_scale: float) -> BoolArray:
    """Mark the windows in which a cell lacks the fine texture that other cells clearly have."""
    means, limits, is_valid = _average_windows(textures, _LOCAL_WINDOW_BLOCKS, limit_scale)
    energies = means.fine_energy - means.noise_energy
    is_sharp = is_valid & (energies >= limits)
    sharp_counts = is_sharp.sum(axis=1)
    # Texture is proportional to the light, so the sharp cells' median contrast is the reference.
    squared_levels = np.maximum(means.level, 1) ** 2
    contrasts = np.sort(np.where(is_sharp, energies / squared_levels, np.inf), axis=1)
    expected_energies = (
        contrasts[np.arange(len(contrasts)), sharp_counts // 2, None] * squared_levels
    )
    sample_count = _CELL_WIDTH_PX * min(_LOCAL_WINDOW_BLOCKS, len(textures.level))
    noise_margins = _LOCAL_NOISE_MARGIN * means.noise_energy / sample_count**0.5
    is_texture_expected = expected_energies > _MIN_SHARP_TO_LIMIT_RATIO * limits + noise_margins
    is_texture_expected &= means.noise_energy <= _MAX_TYPICAL_NOISE_ENERGY
    has_blurred_cell = (is_valid & ~is_sharp & is_texture_expected).any(axis=1)
    return np.asarray(has_blurred_cell & (sharp_counts >= _MIN_SHARP_CELL_COUNT))


def _find_blurred_regions(
    textures: _CellTextures, limit_scale: float, edges: EdgeMeasurement
) -> BoolArray:
    """Mark the blocks of each region that lacks the fine texture of the rest of the image.

    Pooling adjacent cells finds a blur that is too brief, or too faint under the sensor noise, to
    show in a single cell.
    """
    is_blurred = np.zeros(len(textures.level), bool)
    energies = textures.fine_energy - textures.noise_energy
    is_valid = (textures.valid_fraction > 0) & (textures.level >= _MIN_REGION_GRAY_LEVEL)
    # An invalid cell has so much energy that no region with one is blurred.
    valid_energies = np.where(is_valid, energies, np.float32(_INVALID_CELL_ENERGY))
    min_energy = limit_scale * _MIN_FINE_ENERGY
    for block_count, cell_count, min_ratio in _BLUR_REGIONS:
        if block_count > energies.shape[0] or cell_count > energies.shape[1]:
            continue
        shape = block_count, cell_count
        region_energies = _compute_region_means(valid_energies, shape)
        if region_energies.min() >= min_energy:
            continue
        squared_levels = np.maximum(textures.level, 1) ** 2
        contrast = np.median(energies[is_valid] / squared_levels[is_valid])
        expected_energies = contrast * _compute_region_means(squared_levels, shape)
        noise_energies = _compute_region_means(textures.noise_energy, shape)
        sample_count = _CELL_WIDTH_PX * block_count * cell_count
        min_expected_energies = (
            min_ratio * min_energy + _REGION_NOISE_MARGIN * noise_energies / sample_count**0.5
        )
        is_soft = (
            np.convolve(edges.has_defocused_edge, np.ones(block_count), "valid") == block_count
        )
        min_expected_energies[is_soft] *= _DEFOCUSED_EDGE_FACTOR
        is_blurred_region = region_energies < min_energy
        is_blurred_region &= expected_energies > min_expected_energies
        is_blurred_region &= noise_energies <= _MAX_REGION_NOISE_ENERGY
        is_blurred |= expand_windows(np.asarray(is_blurred_region.any(axis=1)), len(is_blurred))
    return is_blurred


def _compute_region_means(values: FloatArray, shape: tuple[int, int]) -> FloatArray:
    """Return the mean of each region of `shape` that lies wholly within `values`."""
    means = np.asarray(cv2.blur(values, shape[::-1], anchor=(0, 0)), np.float32)
    return means[: len(values) - shape[0] + 1, : values.shape[1] - shape[1] + 1]


def _average_windows(
    textures: _CellTextures, window_blocks: int, limit_scale: float
) -> tuple[_CellTextures, FloatArray, BoolArray]:
    """Return the window means, each cell's minimum fine energy, and the wholly valid cells."""
    stacked_means = compute_window_means(np.concatenate(textures, axis=1), window_blocks)
    means = _CellTextures(
        *stacked_means.reshape(len(stacked_means), len(textures), -1).swapaxes(0, 1)
    )
    means = means._replace(noise_energy=np.minimum(means.noise_energy, _MAX_NOISE_ENERGY))
    coarse_energies = means.coarse_energy - means.noise_energy / FINE_CELL_PX
    limits = limit_scale * np.maximum(_MIN_FINE_ENERGY, _MIN_FINE_TO_COARSE_RATIO * coarse_energies)
    return means, limits, means.valid_fraction > 0.99
