import itertools

import pytest
import torch

from export.models.fcc_blocks import CAM, PConv
from tests.export.models.reference import HEIGHT, WIDTH, iterate_neighbors


def test_pconv_convolves_a_quarter_of_the_channels_and_copies_the_rest(features):
    block = PConv(8)
    expected = features.clone()
    positions = itertools.product(range(2), range(2), range(HEIGHT), range(WIDTH))
    for image, out_channel, row, column in positions:
        expected[image, out_channel, row, column] = sum(
            block.conv.weight[out_channel, in_channel, kernel_row, kernel_column]
            * features[image, in_channel, y, x]
            for in_channel in range(2)
            for kernel_row, kernel_column, y, x in iterate_neighbors(row, column, 3)
        )
    torch.testing.assert_close(block(features), expected)


@pytest.mark.parametrize("fusion", ["weight", "adaptive", "concatenation"])
def test_cam_fuses_three_dilations(features, fusion):
    block = CAM(8, fusion).eval()
    assert [branch[0].conv.dilation[0] for branch in block.branches] == [1, 3, 5]
    outputs = [branch(features) for branch in block.branches]
    if fusion == "weight":
        expected = sum(outputs)
    elif fusion == "concatenation":
        expected = torch.cat(outputs, 1)
    else:
        weights = block.weigh(torch.cat(outputs, 1)).softmax(1)
        expected = torch.einsum("nbhw,bnchw->nchw", weights, torch.stack(outputs))
    torch.testing.assert_close(block(features), expected)
