import pytest
import torch

from export.training.target_assignment import assign_targets


@pytest.mark.parametrize(
    ("xyxy_cells", "center_fraction", "expected_cells"),
    [
        ((3, 0.2, 3.8, 24.2), 0, {(2, 12), (3, 11), (3, 12)}),
        ((3, 0.2, 3.8, 24.2), 1 / 3, {(2, 12), *((3, row) for row in range(8, 16))}),
        ((0.2, 3, 24.2, 3.8), 1 / 3, {(12, 2), *((column, 3) for column in range(8, 16))}),
        ((3, 3, 4.2, 4.2), 1 / 3, {(3, 3), (4, 3), (3, 4)}),
    ],
)
def test_assign_targets_selects_the_central_cells(xyxy_cells, center_fraction, expected_cells):
    anchor_mask = torch.tensor([[False, True]])
    assignment = assign_targets(torch.tensor([xyxy_cells]), anchor_mask, 26, center_fraction)
    assert sorted(map(tuple, assignment.cells.tolist())) == sorted(expected_cells)
    assert assignment.anchor_indices.tolist() == [1] * len(expected_cells)
