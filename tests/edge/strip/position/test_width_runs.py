import pytest

from edge.config import CameraConfig
from edge.domain.width_run import WidthRun
from edge.strip.position.width_runs import WidthRunBuilder


@pytest.mark.parametrize(
    ("head_row", "expected_truncated_rows", "expected_head_rows"),
    [
        (3000, [], []),
        (2000, [(1000, 2000)], [(0, 1000)]),
        (500, [(0, 500), (1000, 1000)], [(0, 500), (500, 2500)]),
        (900, [(0, 900), (1000, 1000)], [(100, 2100)]),
        (1100, [(1000, 1000)], [(0, 1900)]),
    ],
)
def test_split_runs_moves_rows_to_next_coil(head_row, expected_truncated_rows, expected_head_rows):
    builder = WidthRunBuilder(CameraConfig())
    builder.start_coil([WidthRun(0, 1000, 50, 700, 768, 1), WidthRun(1000, 3000, 90, 660, 768, 1)])
    truncated_runs, head_runs = builder.split_runs(head_row)
    assert [(run.start_row, run.end_row) for run in truncated_runs] == expected_truncated_rows
    assert [(run.start_row, run.end_row) for run in head_runs] == expected_head_rows
