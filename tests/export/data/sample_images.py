"""Twenty blank images, each with one label, for tests that only read annotations."""

import numpy as np

from tests.export.dataset_writers import CLASSES, LabeledImage

BLANK_PIXELS = np.zeros((50, 80), np.uint8)
IMAGES = [
    LabeledImage(
        f"coil {index}.a", BLANK_PIXELS, [(CLASSES[index % 2], (index, 10, 40 + index, 50))]
    )
    for index in range(20)
]
