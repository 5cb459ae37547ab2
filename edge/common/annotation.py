"""Drawing of labeled bounding boxes on an image."""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from edge.common.geometry import BoundingBox
from edge.common.types import GrayImage

CLASS_COLORS = (
    "#e69f00",
    "#56b4e9",
    "#2ec99c",
    "#f0e442",
    "#e58fc0",
    "#ff7a45",
    "#b39dff",
    "#ffffff",
)
"""Indexed by class id. They are light enough for black text, and distinguishable with the common
forms of color blindness."""
_FONT = ImageFont.load_default(17)
_LABEL_HEIGHT_PX = 22
_LABEL_PADDING_PX = 5
_OUTLINE_WIDTH_PX = 2
_MAX_OVERHANG_PX = 9
"""How far an outline may extend above or below the image, where it is not visible."""


def get_class_color(class_id: int) -> str:
    return CLASS_COLORS[class_id % len(CLASS_COLORS)]


def draw_detections(
    image: GrayImage,
    detections: Iterable[tuple[BoundingBox, float, int]],
    class_names: Sequence[str],
    first_row: int = 0,
    scale: float = 1,
) -> Image.Image:
    """Return a resized RGB copy of an image, with the box, class and score of each detection.

    Args:
        image: The image to annotate.
        detections: (box, score, class id) tuples, with boxes in unscaled pixels.
        class_names: The class names, indexed by class id.
        first_row: The y coordinate of the image's first row, in the frame of the boxes.
        scale: The resize factor.
    """
    if scale != 1:
        output_size = [max(1, round(length * scale)) for length in image.shape[::-1]]
        interpolation = cv2.INTER_AREA if scale < 0.5 else cv2.INTER_LINEAR
        image = np.asarray(cv2.resize(image, output_size, interpolation=interpolation), np.uint8)
    annotated_image = Image.fromarray(image).convert("RGB")
    canvas = ImageDraw.Draw(annotated_image)
    # Draw in ascending order of score, so that the label with the highest score is on top.
    for (x0, y0, x1, y1), score, class_id in sorted(detections, key=lambda detection: detection[1]):
        left, right = x0 * scale - _OUTLINE_WIDTH_PX, x1 * scale + _OUTLINE_WIDTH_PX
        top = (y0 - first_row) * scale - _OUTLINE_WIDTH_PX
        bottom = (y1 - first_row) * scale + _OUTLINE_WIDTH_PX
        if bottom < 0 or top > annotated_image.height:
            continue
        color = get_class_color(class_id)
        outline_top = max(top, -_MAX_OVERHANG_PX)
        outline_bottom = min(bottom, annotated_image.height + _MAX_OVERHANG_PX)
        canvas.rectangle(
            (left, outline_top, right, outline_bottom), outline=color, width=_OUTLINE_WIDTH_PX
        )

        label = f"{class_names[class_id].replace('_', ' ')} {score:.2f}"
        label_width = _FONT.getlength(label) + 2 * _LABEL_PADDING_PX
        label_x = max(0, min(left, annotated_image.width - label_width))
        label_y = max(0, top - _LABEL_HEIGHT_PX)
        canvas.rectangle(
            (label_x, label_y, label_x + label_width, label_y + _LABEL_HEIGHT_PX), fill=color
        )
        canvas.text((label_x + _LABEL_PADDING_PX, label_y + 1), label, fill="black", font=_FONT)
    return annotated_image
