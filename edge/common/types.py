"""Type aliases for the arrays that pass between pipeline stages."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

GrayImage = NDArray[np.uint8]
"""An 8-bit grayscale image of shape (rows, columns)."""
FloatArray = NDArray[np.floating[Any]]
IntArray = NDArray[np.intp]
BoolArray = NDArray[np.bool_]
