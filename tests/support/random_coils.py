"""Random clean coils, random faults over a planted defect, and a fake line that grades them."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from edge.capture.simulator import DEFECT_GENERATORS
from tests.support import image_faults
from tests.support.fake_line import FakeLine

MM_PER_PX = 0.5
CAMERA = {"mm_per_px": MM_PER_PX, "row_pitch_mm": MM_PER_PX}
HOLD_CONFIG = {"model": {"accepted": True}, "products": {"default": {"rules": [{}]}}}
"""The only rule is that any defect holds the coil."""
FRAME_ROWS = 128
FRAME_PERIOD_S = 0.1
FRAME_LENGTH_M = FRAME_ROWS * MM_PER_PX / 1000
SPEED_M_MIN = 60 * FRAME_LENGTH_M / FRAME_PERIOD_S
CAUSES_BY_FAULT_KIND = {
    "dark_side": ("dark", "lamp"),
    "dark_lane": ("dark", "lamp"),
    "glare": ("saturated", "lamp"),
    "blur": ("out of focus",),
    "partial_blur": ("out of focus",),
    "fog": ("out of focus",),
}
"""For each kind of image fault, the words of which a verdict's reasons must contain one."""
_FIELD_SHAPE = 8192, 1792


def choose_item(rng, items):
    return items[rng.integers(len(items))]


@dataclass(frozen=True)
class Optics:
    """The properties of a camera and its lamp, which all coils of a line share."""

    width_px: int
    background_level: int
    side_gain: float
    noise_sigma: float


@dataclass(frozen=True)
class Strip:
    """One coil. Its margins change by `margin_change_px` over `change_rows`, on both sides."""

    seed: int
    row_count: int
    margin_px: int
    wander_px: float
    steel_level: int
    texture_gain: float
    margin_change_px: int = 0
    change_rows: tuple[int, int] = (0, 1)


@dataclass(frozen=True)
class ImageFault:
    """A fault of light or focus. `columns` and `rows` are half-open ranges."""

    kind: str
    columns: tuple[int, int]
    rows: tuple[int, int | None]
    gain: float
    border_sigma_px: int
    blur_sigma_px: float


def draw_optics(rng):
    return Optics(
        width_px=choose_item(rng, (896, 1024, 1280)),
        background_level=choose_item(rng, (2, 10, 21, 21, 35, 255)),
        side_gain=round(rng.uniform(0.6, 1), 2),
        noise_sigma=round(rng.uniform(0.3, 3), 1),
    )


def draw_strip(rng, *, may_change_width=False):
    strip = Strip(
        seed=int(rng.integers(1 << 16)),
        row_count=FRAME_ROWS * int(rng.integers(10, 17)),
        margin_px=int(rng.integers(65, 150)),
        wander_px=choose_item(rng, (0, 3, 10, 20)),
        steel_level=int(rng.integers(110, 175)),
        texture_gain=round(rng.uniform(0.6, 1.1), 2),
    )
    if not may_change_width or rng.random() < 0.6:
        return strip
    start_row = int(rng.integers(300, strip.row_count - 500))
    change_rows = start_row, start_row + choose_item(rng, (1, 100, 400))
    return replace(strip, margin_change_px=int(rng.integers(-30, 70)), change_rows=change_rows)


def draw_image_fault(rng, kind, optics, strip):
    """Return a fault that lasts for a whole coil and covers at least 100 px of its steel."""
    width_px = optics.width_px
    steel_start_px = strip.margin_px + 20
    columns = 0, width_px
    if kind == "dark_lane" or (kind in ("glare", "partial_blur") and rng.random() < 0.4):
        lane_px = int(rng.integers(140, 260))
        start_px = int(rng.integers(steel_start_px, width_px - steel_start_px - lane_px))
        columns = start_px, start_px + lane_px
    elif kind not in ("blur", "fog"):
        end_px = int(rng.integers(steel_start_px + 110, 0.6 * width_px))
        columns = choose_item(rng, ((0, end_px), (width_px - end_px, width_px)))
    return ImageFault(
        kind,
        columns,
        rows=(0, None),
        gain=choose_item(rng, (0, round(rng.uniform(0, 0.1), 2), round(rng.uniform(0.1, 0.5), 2))),
        border_sigma_px=choose_item(rng, (0, 3, 10, 25, 40)),
        blur_sigma_px=round(rng.uniform(4, 14), 1),
    )


@cache
def _render_texture():
    return image_faults.render_texture(_FIELD_SHAPE[0], _FIELD_SHAPE[1], seed=0)


@cache
def _render_noise():
    return np.random.default_rng(0).standard_normal(_FIELD_SHAPE, np.float32)


def _crop_field(field, shape, seed):
    """Return a random region of a cached field, which is much faster than rendering a new one."""
    y, x = np.random.default_rng(seed).integers(np.subtract(field.shape, shape) + 1)
    return field[y : y + shape[0], x : x + shape[1]]


def render_coil(optics, strip):
    """Return the coil's image without sensor noise."""
    changes_px = np.interp(range(strip.row_count), strip.change_rows, (0, strip.margin_change_px))
    return image_faults.render_strip(
        strip.row_count,
        optics.width_px,
        seed=strip.seed,
        margins_px=(strip.margin_px + changes_px,) * 2,
        wander_px=strip.wander_px,
        background_level=optics.background_level,
        steel_level=strip.steel_level,
        texture_gain=strip.texture_gain,
        side_gain=optics.side_gain,
        texture=_crop_field(_render_texture(), (strip.row_count, optics.width_px), strip.seed),
    )


def compute_ordered_width_mm(optics, strip):
    """Return the width of the coil's narrowest part."""
    return MM_PER_PX * (optics.width_px - 2 * (strip.margin_px + max(0, strip.margin_change_px)))


def plant_defect(rng, image, strip, columns, rows):
    """Plant a defect of a random class on the steel within the ranges, and return its class."""
    steel_start_px = strip.margin_px + int(strip.wander_px)
    left_px = max(columns[0], steel_start_px)
    right_px = min(columns[1], image.shape[1] - steel_start_px)
    top_row, end_row = rows[0], rows[1] or len(image)
    while True:
        class_name = choose_item(rng, list(DEFECT_GENERATORS))
        gain = DEFECT_GENERATORS[class_name](rng)
        if gain.shape[0] < end_row - top_row and gain.shape[1] < right_px - left_px:
            break
    y = rng.integers(top_row, end_row - gain.shape[0])
    x = rng.integers(left_px, right_px - gain.shape[1])
    region = np.s_[y : y + gain.shape[0], x : x + gain.shape[1]]
    image[region] = image_faults.to_gray_image(image[region] * gain)
    return class_name


def apply_image_fault(image, fault):
    if fault.kind == "fog":
        faulty = image_faults.replace_with_flat_gray(image, 120)
    elif fault.kind == "glare":
        faulty = image_faults.add_glare(image, fault.columns, 0, fault.border_sigma_px)
    elif fault.kind in ("blur", "partial_blur"):
        faulty = image_faults.blur_columns(image, fault.columns, fault.blur_sigma_px)
    else:
        faulty = image_faults.dim_columns(
            image, fault.columns, fault.gain, 0, fault.border_sigma_px
        )
    result = image.copy()
    result[slice(*fault.rows)] = faulty[slice(*fault.rows)]
    return result


class RandomCoilLine(FakeLine):
    """A fake line with `HOLD_CONFIG`, whose cameras each see a range of one image's columns."""

    def __init__(self, model, data_dir, optics, views=None):
        self._noise_sigma = optics.noise_sigma
        self._views = views or [(0, optics.width_px)]
        self._frame_count = 0
        cameras = [CAMERA | {"offset_mm": MM_PER_PX * start_px} for start_px, _ in self._views]
        super().__init__(model, data_dir, *cameras, **HOLD_CONFIG)

    def push_rows(self, rows):
        """Let one frame period pass, and deliver `rows` with sensor noise."""
        self.now += FRAME_PERIOD_S
        self._frame_count += 1
        noise = _crop_field(_render_noise(), rows.shape, self._frame_count)
        rows = image_faults.to_gray_image(rows + self._noise_sigma * noise)
        for camera_index, view in enumerate(self._views):
            self.push_frame(np.ascontiguousarray(rows[:, slice(*view)]), camera_index)

    def run_coil(self, image, name=None, ordered_width_mm=None):
        """Move a coil past the cameras. With a `name`, a PLC repeats it and counts the length."""
        for index, top_row in enumerate(range(0, len(image), FRAME_ROWS)):
            if name:
                self.send_signal(
                    coil=name,
                    length_m=index * FRAME_LENGTH_M,
                    speed_m_min=SPEED_M_MIN,
                    width_mm=ordered_width_mm,
                )
            self.push_rows(image[top_row : top_row + FRAME_ROWS])
