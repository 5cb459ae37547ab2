"""Drawing of holes and edge defects, as masks that are then cut out of an image of strip."""

from typing import Literal

import cv2
import numpy as np

from edge.common.types import GrayImage

FRONT_LIGHT_LEVEL = 20
BACKLIGHT_LEVEL = 255
EdgeDefectKind = Literal["crack", "diagonal_crack", "notch", "bite", "saw"]


def create_hole_mask(shape: tuple[int, ...], x: int, y: int, diameter_px: int) -> GrayImage:
    mask = np.zeros(shape, np.uint8)
    cv2.circle(mask, (x, y), diameter_px // 2, 255, -1)
    return mask


def create_edge_defect_mask(
    shape: tuple[int, ...], kind: EdgeDefectKind, edge_x: int, y: int, depth_px: int, length_px: int
) -> GrayImage:
    """Return a defect of the left edge that is centered on row `y` and `length_px` rows long.

    A crack is `length_px` wide at its mouth. Mirror the finished image for the right edge.
    """
    mask = np.zeros(shape, np.uint8)
    top, bottom = y - length_px // 2, y + length_px // 2
    mouth_x, tip_x = edge_x - 12, edge_x + depth_px
    if kind == "bite":
        cv2.ellipse(mask, (edge_x, y), (depth_px, length_px // 2), 0, 0, 360, 255, -1)
    elif kind == "diagonal_crack":
        cv2.line(mask, (mouth_x, y - 12), (tip_x, y + depth_px), 255, length_px)
    elif kind == "saw":
        for row in range(top, bottom, 24):
            cv2.fillPoly(
                mask, [np.int32([(mouth_x, row), (tip_x, row + 12), (mouth_x, row + 24)])], 255
            )
    else:
        outline = [(mouth_x, top), (edge_x, top), (tip_x, y), (edge_x, bottom), (mouth_x, bottom)]
        cv2.fillPoly(mask, [np.int32(outline)], 255)
    return mask


def cut_out_mask(
    image: GrayImage, mask: GrayImage, level: int = FRONT_LIGHT_LEVEL, blur_px: float = 0.8
) -> GrayImage:
    """Return a copy of `image` that shows a background of `level` under the blurred mask."""
    opacity = cv2.GaussianBlur(mask * np.float32(1 / 255), (0, 0), blur_px)
    return (image * (1 - opacity) + level * opacity + 0.5).astype(np.uint8)


def cut_strip_edges(
    steel: GrayImage,
    left_px: np.ndarray | float,
    right_px: np.ndarray | float,
    level: int = FRONT_LIGHT_LEVEL,
) -> GrayImage:
    """Return `steel` with background outside two edges, which are given for each row or for all."""
    columns = np.arange(steel.shape[1])
    is_outside = (columns < np.reshape(left_px, (-1, 1))) | (
        columns >= np.reshape(right_px, (-1, 1))
    )
    mask = np.broadcast_to(is_outside, steel.shape) * np.uint8(255)
    return cut_out_mask(steel, mask, level)
