"""Detection of JPEG damage that libjpeg reports only as a warning, which its callers discard.

When the compressed data ends early, libjpeg fills the remaining blocks with mid-gray. When the data
outlasts the image, it skips the rest. Both are found by decoding an altered copy: bytes appended to
intact data change no pixel, and replacing its last bytes does. Only an image with a sign of damage
is decoded again.
"""

import io
import re
from typing import NamedTuple

import numpy as np
from PIL import Image

_START_OF_SCAN, _END_OF_IMAGE, _PROGRESSIVE_FRAME = 0xDA, 0xD9, 0xC2
_MARKER_PATTERN = re.compile(rb"\xff[^\x00\xff\xd0-\xd7]")
"""Matches every marker except the restart markers, which are part of a scan's data."""
_FILLER = bytes(range(37, 250, 13))
_FILLER_WITH_RESTARTS = _FILLER + b"".join(
    bytes([0xFF, marker]) + _FILLER for marker in range(0xD0, 0xD8)
)
_ZERO_RUN = bytes(128)
_FILL_LEVELS = range(128, 131)
"""Mid-gray, also after an expansion from the limited range of video."""
_COEFFICIENT_COUNT = 64


class _Layout(NamedTuple):
    """The byte range of the last scan's data, and what the headers say about all scans."""

    data_start: int
    data_end: int
    is_progressive: bool
    has_all_luma_scans: bool


def find_jpeg_fault(content: bytes, pixels: np.ndarray) -> str | None:
    """Return why a JPEG is incomplete, or None if it shows no damage.

    Args:
        content: The encoded image.
        pixels: The grayscale result of decoding it, in any orientation.
    """
    layout = _parse_layout(content)
    if layout is None or not layout.has_all_luma_scans:
        return "the JPEG data is truncated"
    zero_run_start = content.find(_ZERO_RUN, layout.data_start, layout.data_end)
    if not (layout.is_progressive or zero_run_start >= 0 or _has_filled_corner(pixels)):
        return None

    original_pixels = _decode_or_none(content)

    def is_altered_by(start: int, end: int, replacement: bytes) -> bool:
        return _decode_or_none(content[:start] + replacement + content[end:]) != original_pixels

    end = layout.data_end
    if is_altered_by(end, end, _FILLER_WITH_RESTARTS):
        return "the JPEG data ends before the image is complete"
    # Zeros that alter no pixel are padding. A progressive scan may end in invisible detail.
    if (
        zero_run_start >= 0
        and not layout.is_progressive
        and not is_altered_by(end - len(_FILLER), end, _FILLER)
        and is_altered_by(zero_run_start + len(_FILLER), end, _FILLER)
    ):
        return "part of the JPEG data is overwritten with zeros"
    return None


def _parse_layout(content: bytes) -> _Layout | None:
    """Parse the segments of the first image. Return None if it has no scan or no end marker."""
    offset, data_start, data_end = 2, 0, 0
    is_progressive, luma_id = False, b""
    final_coefficients: set[int] = set()
    while match := _MARKER_PATTERN.search(content, offset):
        marker, header_start = match[0][1], match.end() + 2
        if offset == data_start:
            data_end = match.start()
        if marker == _END_OF_IMAGE:
            is_complete = not is_progressive or len(final_coefficients) >= _COEFFICIENT_COUNT
            layout = _Layout(data_start, data_end, is_progressive, is_complete)
            return layout if data_start else None
        offset = match.end() + int.from_bytes(content[match.end() : header_start], "big")
        header = content[header_start:offset]
        if marker == _PROGRESSIVE_FRAME:
            is_progressive, luma_id = True, header[6:7]
        elif marker == _START_OF_SCAN and len(header) >= 6:
            data_start = offset
            first_coefficient, last_coefficient, bit_positions = header[-3:]
            if luma_id in header[1:-3:2] and bit_positions & 0xF == 0:
                final_coefficients.update(range(first_coefficient, last_coefficient + 1))
    return None


def _has_filled_corner(pixels: np.ndarray) -> bool:
    """Return whether any corner is mid-gray for 8 pixels along one of its sides."""
    sides = pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]
    side_ends = [side[:8].tolist() for side in sides] + [side[-8:].tolist() for side in sides]
    return any(len(set(levels)) == 1 and levels[0] in _FILL_LEVELS for levels in side_ends)


def _decode_or_none(content: bytes) -> bytes | None:
    try:
        with Image.open(io.BytesIO(content), formats=["JPEG"]) as image:
            return image.tobytes()
    except (OSError, ValueError, SyntaxError):
        return None
