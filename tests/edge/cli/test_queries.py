"""The `events` command, run as a process."""

import csv
import io

from tests.support.commands import (
    inspect_source,
    parse_json_lines,
    run_failing_command,
    run_successful_command,
)
from tests.support.images import make_scratched_strip, save_frames


def test_events_lists_same_records_in_each_format(tmp_path):
    image_directory = save_frames(tmp_path / "in", [make_scratched_strip(300, 80, 130)] * 2)
    inspect_source(image_directory, tmp_path / "data")
    command = "edge-inspect", "events", "--data-dir", tmp_path / "data"

    events = parse_json_lines(run_successful_command(*command, "--format", "json"))
    assert set(events[0]) >= {"id", "camera", "coil", "class", "score", "time", "box_px"}
    assert set(events[0]) >= {"start_m", "end_m", "left_mm", "right_mm", "crop", "model"}
    csv_output = run_successful_command(*command, "--format", "csv").stdout
    csv_rows = list(csv.DictReader(io.StringIO(csv_output)))
    assert [int(row["box_px_y0"]) for row in csv_rows] == [event["box_px"][1] for event in events]
    _, *table_lines = run_successful_command(*command).stdout.splitlines()
    assert [line.split()[-1] for line in table_lines] == [event["crop"] for event in events]

    empty_output = run_successful_command(*command, "--class", "patches").stdout
    assert empty_output == "No events. The stored classes are scratches.\n"
    assert "--since" in run_failing_command(*command, "--since", "01/02/2027")


def test_events_without_store_fails_and_creates_nothing(tmp_path):
    assert "no event store" in run_failing_command("edge-inspect", "events", "--data-dir", tmp_path)
    assert not any(tmp_path.iterdir())
