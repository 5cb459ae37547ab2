import pytest

from edge.capture.aravis import FrameIdTracker
from tests.support.commands import REPOSITORY_ROOT, run_command
from tests.support.network_namespace import get_isolated_network_prefix


def test_gige_cases_pass_in_isolated_network():
    arguments = "-m", "pytest", "-q", "tests/edge/capture/gige_cases.py"
    result = run_command(
        "python", *arguments, prefix=get_isolated_network_prefix(), cwd=REPOSITORY_ROOT
    )
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize(
    ("previous_id", "incomplete_count", "next_id", "expected_count"),
    [
        (7, 0, 8, 0),
        (7, 0, 11, 3),
        (7, 2, 11, 1),
        (65535, 0, 1, 0),
        (65535, 0, 0, 0),
        (65534, 0, 2, 2),
        (65535, 0, 65536, 0),
        (2**40, 0, 2**40 + 2, 1),
        (900, 0, 1, None),
        (2**40, 0, 1, None),
    ],
)
def test_frame_id_tracker_counts_missing_frames(
    previous_id, incomplete_count, next_id, expected_count
):
    tracker = FrameIdTracker()
    assert tracker.count_missing_frames(previous_id) == 0
    for _ in range(incomplete_count):
        tracker.record_incomplete_frame()
    assert tracker.count_missing_frames(next_id) == expected_count
