"""Conversion of 16-bit images to 8 bits."""

import numpy as np
from numpy.typing import NDArray

from edge.common.errors import UserError
from edge.common.types import GrayImage

_MIN_16_BIT_VALUE = 1 << 14
"""The smallest value that a 10, 12 or 14-bit camera cannot produce."""


class BitDepthConverter:
    """Converts the images of one source to 8 bits.

    Cameras store 10, 12, 14 or 16 significant bits in the same 16-bit words.

    Args:
        bit_depth: The number of significant bits. With None, the depth is 16 if the first image
            that is not black proves it, and is otherwise an error.
    """

    def __init__(self, bit_depth: int | None) -> None:
        self._bit_depth = bit_depth

    def convert_to_8_bit(self, image: NDArray[np.uint16]) -> GrayImage:
        """Return the top 8 significant bits of each pixel.

        Raises:
            UserError: The bit depth is unknown, or a pixel exceeds it.
        """
        max_value = int(image.max())
        if self._bit_depth is None and max_value >= _MIN_16_BIT_VALUE:
            self._bit_depth = 16
        if self._bit_depth is None and max_value > 0:
            raise UserError(
                f"the largest 16-bit pixel value is {max_value}, so the bit depth is unclear: "
                "set --bit-depth (or the camera's bit_depth) to 10, 12, 14 or 16"
            )
        bit_depth = self._bit_depth or 16
        if max_value >> bit_depth:
            raise UserError(
                f"the pixel value {max_value} does not fit in the declared {bit_depth} bits: "
                "correct --bit-depth (or the camera's bit_depth)"
            )
        return (image >> (bit_depth - 8)).astype(np.uint8)
