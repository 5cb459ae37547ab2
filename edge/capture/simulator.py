"""A procedurally generated steel strip, with defects at known positions.

It is used by the demo, the tests and the bundle probe. Results on it do not indicate accuracy on
real steel.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from edge.common.geometry import BoundingBox
from edge.common.types import FloatArray, GrayImage

SHEET_ROWS = 1024
"""The strip is rendered in sheets of this many rows, each from its own random seed."""
_SLOT_SIZE_PX = 512
"""A sheet is divided into slots of this height and about this width, with at most one defect."""
_EDGE_CLEARANCE_PX = 48
_LATERAL_AMPLITUDE_PX = 10
_CLASS_PROBABILITIES = 0.3, 0.3, 0.3, 0.1
"""In the order of `DEFECT_GENERATORS`."""


class PlantedDefect(NamedTuple):
    """The ground truth of one simulated defect.

    Attributes:
        class_name: The defect class.
        box: The bounding box, with y counted from the start of the strip.
        gain: The factors by which the pixels inside `box` are multiplied.
    """

    class_name: str
    box: BoundingBox
    gain: FloatArray


@dataclass(frozen=True)
class Simulator:
    """An endless strip. A seed always gives the same rows, however the reads are divided.

    Attributes:
        seed: The random seed.
        width_px: The image width.
        margin_px: The width of the background on each side. With 0, the strip fills the image.
        defect_chance: The probability that a slot contains a defect.
    """

    seed: int = 0
    width_px: int = 1536
    margin_px: int = 96
    defect_chance: float = 0.45

    def rows(self, start: int, count: int) -> GrayImage:
        """Render `count` rows from row `start`, as a new array of shape (count, width_px)."""
        end = start + count
        parts = []
        for sheet_index in range(start // SHEET_ROWS, (end - 1) // SHEET_ROWS + 1):
            sheet_top = sheet_index * SHEET_ROWS
            sheet = _render_sheet(self, sheet_index)
            parts.append(sheet[max(0, start - sheet_top) : end - sheet_top])
        return np.concatenate(parts)

    def get_left_edge_px(self, row: float) -> float:
        """Return the x coordinate of the strip's left edge at a row."""
        return float(self.margin_px + _compute_lateral_offset(self, np.float64(row)))

    def planted(self, sheet: int) -> list[PlantedDefect]:
        """Return the defects in the sheet with the given index."""
        rng = np.random.default_rng([self.seed, sheet, 1])
        left = self.margin_px + _EDGE_CLEARANCE_PX
        usable_width = self.width_px - 2 * left
        slots_across = max(1, usable_width // (_SLOT_SIZE_PX - 128))
        slot_width = usable_width // slots_across
        defects = []
        for slot_top in range(sheet * SHEET_ROWS, (sheet + 1) * SHEET_ROWS, _SLOT_SIZE_PX):
            for slot_left in range(left, left + slots_across * slot_width, slot_width):
                class_name = str(rng.choice(list(DEFECT_GENERATORS), p=_CLASS_PROBABILITIES))
                gain = DEFECT_GENERATORS[class_name](rng)
                height, width = gain.shape
                if rng.random() < self.defect_chance and width + 64 < slot_width:
                    x = slot_left + int(rng.integers(32, slot_width - width - 31))
                    y = slot_top + int(rng.integers(64, _SLOT_SIZE_PX - height - 63))
                    defects.append(PlantedDefect(class_name, (x, y, x + width, y + height), gain))
        return defects


@functools.lru_cache(maxsize=2)
def _render_sheet(simulator: Simulator, sheet_index: int) -> GrayImage:
    rng = np.random.default_rng([simulator.seed, sheet_index, 0])
    width = simulator.width_px
    shape, sheet_top = (SHEET_ROWS, width), sheet_index * SHEET_ROWS
    x = np.arange(width, dtype=np.float32)
    y = np.arange(sheet_top, sheet_top + SHEET_ROWS, dtype=np.float64)[:, None]

    # Cross-fade the streak pattern into that of the next sheet, so that the boundary is invisible.
    fade_angle = np.linspace(0, np.pi / 2, SHEET_ROWS, endpoint=False, dtype=np.float32)[:, None]
    start_streaks = _generate_streaks(simulator, sheet_index)
    end_streaks = _generate_streaks(simulator, sheet_index + 1)
    streaks = np.cos(fade_angle) * start_streaks + np.sin(fade_angle) * end_streaks
    fine_grain = 0.016 * _generate_noise(rng, shape, 0.6, 0.8)
    coarse_grain = 0.006 * _generate_noise(rng, shape, 2, 7)
    reflectance = 1 + 0.012 * streaks + (fine_grain + coarse_grain)
    for defect in simulator.planted(sheet_index):
        x0, y0, x1, y1 = defect.box
        reflectance[y0 - sheet_top : y1 - sheet_top, x0:x1] *= defect.gain

    if simulator.margin_px:
        lateral_offset = _compute_lateral_offset(simulator, y)
        edge_distance = width / 2 - simulator.margin_px - np.abs(x - lateral_offset - width / 2)
        reflectance *= np.clip(0.6 + edge_distance / 4, 0.16, 1)
    normalized_x = 2 * x / width - 1
    illumination = 1 - 0.2 * (normalized_x - 0.15) ** 2 + 0.025 * np.sin(x / 110 + simulator.seed)
    brightness_drift = (1 + 0.04 * np.sin(y / 900)).astype(np.float32)
    intensity = 132 * illumination * brightness_drift * reflectance
    sheet: GrayImage = np.clip(intensity + 0.5, 0, 255).astype(np.uint8)
    return sheet


def _compute_lateral_offset(simulator: Simulator, rows: FloatArray | np.float64) -> FloatArray:
    return np.asarray(_LATERAL_AMPLITUDE_PX * np.sin(rows / 1700 + simulator.seed), np.float32)


def _generate_streaks(simulator: Simulator, sheet_index: int) -> FloatArray:
    rng = np.random.default_rng([simulator.seed, sheet_index, 2])
    shape = 1, simulator.width_px
    return 0.6 * _generate_noise(rng, shape, 1.5, 1) + 0.8 * _generate_noise(rng, shape, 12, 1)


def _generate_noise(
    rng: np.random.Generator, shape: tuple[int, int], sigma_x: float, sigma_y: float
) -> FloatArray:
    """Return Gaussian-blurred noise with a standard deviation of 1. The sigmas are in pixels."""
    noise = cv2.GaussianBlur(rng.random(shape, np.float32) - 0.5, (0, 0), sigma_x, sigmaY=sigma_y)
    return np.asarray(noise / noise.std(), np.float32)


def _create_coordinate_grid(height: int, width: int) -> tuple[FloatArray, FloatArray]:
    """Return x of shape (1, width) and y of shape (height, 1), each from -1 to 1."""
    return np.linspace(-1, 1, width)[None], np.linspace(-1, 1, height)[:, None]


def generate_patch(rng: np.random.Generator) -> FloatArray:
    """Return the gain map of a dark blob with an irregular outline."""
    shape = int(rng.integers(70, 140)), int(rng.integers(50, 90))
    x, y = _create_coordinate_grid(*shape)
    radius = (
        np.hypot(x, y)
        + 0.08 * _generate_noise(rng, shape, 7, 9)
        + 0.04 * _generate_noise(rng, shape, 1.2, 1.2)
    )
    texture = 1 + 0.07 * _generate_noise(rng, shape, 0.8, 0.8)
    opacity = np.clip((0.92 - radius) / 0.25, 0, 1) * texture
    gain: FloatArray = 1 - rng.uniform(0.6, 0.8) * opacity
    return gain


def generate_inclusion(rng: np.random.Generator) -> FloatArray:
    """Return the gain map of a dark, tapered mark that is elongated along the strip."""
    height, width = int(rng.integers(70, 140)), int(rng.integers(18, 25))
    x, y = _create_coordinate_grid(height, width)
    half_width = 0.75 * (1 - y**2) ** 0.6 * (1 + 0.12 * _generate_noise(rng, (height, 1), 1, 6))
    center_x = 0.08 * _generate_noise(rng, (height, 1), 1, 12)
    opacity = np.clip((half_width - np.abs(x - center_x)) / 0.5, 0, 1)
    contrast = rng.uniform(0.2, 0.3)
    texture = 1 + 0.2 * _generate_noise(rng, (height, width), 1, 3)
    gain: FloatArray = 1 - contrast * opacity * texture
    return gain


def generate_scratch(rng: np.random.Generator, row_count: int | None = None) -> FloatArray:
    """Return the gain map of a bright line that is nearly parallel to the strip.

    Its length is random unless `row_count` is given.
    """
    height, width = row_count or int(rng.integers(140, 380)), 20
    x, y = _create_coordinate_grid(height, width)
    slope, line_width = rng.uniform(-0.3, 0.3), rng.uniform(0.18, 0.36)
    line_profile = np.exp(-(((x - slope * y) / line_width) ** 2))
    end_taper = np.clip((1 - np.abs(y)) * height / 24, 0, 1)
    texture = (
        1
        + 0.12 * _generate_noise(rng, (height, 1), 1, 9)
        + 0.1 * _generate_noise(rng, (height, width), 0.7, 1.5)
    )
    gain: FloatArray = 1 + rng.uniform(0.55, 0.9) * line_profile * end_taper * texture
    return gain


def generate_pitting(rng: np.random.Generator) -> FloatArray:
    """Return the gain map of a region of small dark spots."""
    shape = int(rng.integers(170, 220)), int(rng.integers(150, 200))
    x, y = _create_coordinate_grid(*shape)
    envelope = np.clip((1 - (x**4 + y**4)) * 3, 0, 1)
    spots = np.clip(_generate_noise(rng, shape, 1.2, 1.6) - 0.3, 0, 1)
    gain: FloatArray = 1 - 0.125 * envelope * spots
    return gain


DEFECT_GENERATORS: dict[str, Callable[[np.random.Generator], FloatArray]] = {
    "scratches": generate_scratch,
    "inclusion": generate_inclusion,
    "patches": generate_patch,
    "pitted_surface": generate_pitting,
}
