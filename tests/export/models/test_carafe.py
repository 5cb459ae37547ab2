import itertools

import pytest
import torch

from export.models.carafe import CARAFE
from tests.export.models.reference import HEIGHT, WIDTH, iterate_neighbors


@pytest.mark.parametrize(("k1", "k2"), [(1, 3), (3, 5), (5, 7), (3, 1)])
def test_carafe_reassembles_each_neighborhood_with_its_predicted_kernel(features, k1, k2):
    block = CARAFE(8, k1, k2)
    kernel_logits = block.predict(features).reshape(2, 2, 2, k2 * k2, HEIGHT, WIDTH)
    expected = torch.zeros(2, 8, 2 * HEIGHT, 2 * WIDTH)
    for image, row, column in itertools.product(range(2), range(2 * HEIGHT), range(2 * WIDTH)):
        kernel = kernel_logits[image, row % 2, column % 2, :, row // 2, column // 2].softmax(0)
        for kernel_row, kernel_column, y, x in iterate_neighbors(row // 2, column // 2, k2):
            weight = kernel[kernel_row * k2 + kernel_column]
            expected[image, :, row, column] += weight * features[image, :, y, x]
    torch.testing.assert_close(block(features), expected)
