"""The `models` and `record` commands, against a running daemon."""

from edge.capture.images import read_image
from edge.inference.bundle import save_bundle
from edge.inference.input_spec import BAND_ROWS, BAND_STEP_ROWS
from tests.support.commands import inspect_source, parse_json_lines, run_successful_command
from tests.support.learning_cases import learn_clean_strip
from tests.support.stored_records import get_event_keys, read_stored_events, read_stored_gaps


def read_events_between_rows(data_dir, first_row, end_row):
    return [
        event
        for event in read_stored_events(data_dir)
        if first_row < event["box_px"][1] < event["box_px"][3] < end_row
    ]


def test_activation_loses_no_rows_and_recording_replays_identically(start_daemon, tmp_path):
    daemon = start_daemon("run", "--source", "sim:rows_per_s=1200")

    def run_against_daemon(*arguments):
        return run_successful_command("edge-inspect", *arguments, "--data-dir", daemon.data_dir)

    bundle, bundle_directory = learn_clean_strip().bundle, tmp_path / "learned"
    save_bundle(bundle, bundle_directory)
    output = run_against_daemon("models", "activate", bundle_directory).stdout
    assert f"now inspects with strip-net-{bundle.digest}" in output
    recording_directory = tmp_path / "recording"
    run_against_daemon("record", "--out", recording_directory, "--seconds", 5.5)
    assert daemon.stop() == 0
    assert not read_stored_gaps(daemon.data_dir)
    [listing] = parse_json_lines(run_against_daemon("models", "--format", "json"))
    assert listing["default"]

    replay_data_dir = tmp_path / "replay"
    inspect_source(recording_directory, replay_data_dir, "--model", listing["folder"])
    start_row = max((gap["end_row"] for gap in read_stored_gaps(replay_data_dir)), default=0)
    row_count = sum(len(read_image(path)) for path in recording_directory.glob("*.png"))
    # The first and last windows of a replay differ from the live ones, so they are excluded.
    band_count = (row_count - BAND_ROWS) // BAND_STEP_ROWS + 1
    first_row, end_row = start_row + BAND_ROWS, start_row + band_count * BAND_STEP_ROWS - 256
    live_events = read_events_between_rows(daemon.data_dir, first_row, end_row)
    replayed_events = read_events_between_rows(replay_data_dir, first_row, end_row)
    assert {event["model_digest"] for event in live_events} == {bundle.digest}
    assert get_event_keys(live_events) == get_event_keys(replayed_events)
