"""Injection of lighting and focus faults into images, and clean strips of varied appearance.

Each injector returns a new image. `columns` is a half-open range, and a fault lasts from
`start_row` to the last row. Apply `add_noise` last, because sensor noise follows the optics.
"""

import cv2
import numpy as np

from edge.capture.simulator import Simulator


def to_gray_image(levels):
    return np.clip(levels + 0.5, 0, 255).astype(np.uint8)


def add_noise(image, sigma, seed=0):
    """Add Gaussian sensor noise with a standard deviation of `sigma` gray levels."""
    noise = np.random.default_rng(seed).standard_normal(image.shape, np.float32)
    return to_gray_image(image + sigma * noise)


def dim_columns(image, columns, gain, start_row=0, border_sigma_px=0):
    """Multiply columns by `gain`, as a failed lamp does. A gain of 3 or more gives glare."""
    return _blend_columns(image, image * np.float32(gain), columns, start_row, border_sigma_px)


def add_glare(image, columns, start_row=0, border_sigma_px=0):
    """Saturate columns, whether they show steel or background."""
    return _blend_columns(image, np.float32(300), columns, start_row, border_sigma_px)


def blur_columns(image, columns, sigma_px, start_row=0):
    """Defocus columns with a Gaussian of `sigma_px`."""
    blurred = cv2.GaussianBlur(image.astype(np.float32), (0, 0), sigma_px)
    return _blend_columns(image, blurred, columns, start_row)


def replace_with_flat_gray(image, level, start_row=0):
    """Replace the whole view with one gray level, as a fogged window does."""
    return _blend_columns(image, np.float32(level), (0, image.shape[1]), start_row)


def render_texture(row_count, width_px, seed):
    """Return the relative deviation of simulated steel's reflectance from its local mean."""
    steel = Simulator(seed, width_px, margin_px=0, defect_chance=0).rows(0, row_count)
    steel = steel.astype(np.float32)
    return steel / cv2.blur(steel, (65, 65)) - 1


def render_strip(
    row_count,
    width_px=1024,
    *,
    seed=0,
    margins_px=(96, 96),
    wander_px=10,
    background_level=21,
    steel_level=132,
    texture_gain=1,
    side_gain=1,
    texture=None,
):
    """Render a defect-free strip without sensor noise.

    Args:
        row_count: The image height.
        width_px: The image width.
        seed: Selects the texture and the phase of the wander.
        margins_px: The left and right background width: numbers, or arrays of one value per row.
        wander_px: The amplitude of the strip's lateral movement.
        background_level: The background's gray level; 255 is a backlight.
        steel_level: The steel's gray level at the center of the lamp.
        texture_gain: The texture's contrast, relative to that of `Simulator`.
        side_gain: The lamp's brightness at the image borders, relative to its center.
        texture: A result of `render_texture` to reuse, which saves most of the time.
    """
    if texture is None:
        texture = render_texture(row_count, width_px, seed)
    reflectance = 1 + texture_gain * texture
    x = np.arange(width_px, dtype=np.float32)
    lamp_profile = 1 - np.float32(1 - side_gain) * (2 * x / width_px - 1) ** 2
    offsets_px = wander_px * np.sin(np.arange(row_count) / 900 + seed)
    left_px = (margins_px[0] + offsets_px).astype(np.float32)[:, None]
    right_px = (width_px - margins_px[1] + offsets_px).astype(np.float32)[:, None]
    opacity = np.clip(0.5 + np.minimum(x - left_px, right_px - x) / 3, 0, 1)
    background = 255 if background_level == 255 else background_level * lamp_profile
    return to_gray_image(
        opacity * steel_level * reflectance * lamp_profile + (1 - opacity) * background
    )


def _blend_columns(image, faulty_levels, columns, start_row, border_sigma_px=0):
    weights = np.zeros((1, image.shape[1]), np.float32)
    weights[0, slice(*columns)] = 1
    if border_sigma_px:
        weights = cv2.GaussianBlur(weights, (0, 0), border_sigma_px)
    result = to_gray_image(weights * faulty_levels + (1 - weights) * image)
    result[:start_row] = image[:start_row]
    return result
