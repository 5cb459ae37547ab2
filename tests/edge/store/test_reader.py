"""Reading and filtering stored records."""

from contextlib import closing
from datetime import datetime, timedelta, timezone

import numpy as np

from edge.capture.images import read_image
from edge.store.reader import RecordFilter, read_events
from edge.store.records import COIL_FIELDS, EVENT_FIELDS, GAP_FIELDS
from edge.strip.position.calibration import CoilRegion
from edge.strip.quality.row_coverage import Gap
from tests.support.record_factories import DEFAULT_BOX, open_writer, save_coil
from tests.support.stored_records import read_stored_coils, read_stored_events, read_stored_gaps


def record_run(data_dir, events=(), gaps=()):
    """Open the store, save one coil that stays open, and close the store."""
    with closing(open_writer(data_dir)) as store:
        save_coil(store, events, gaps=gaps, end=False)


def test_read_events_returns_crop_and_no_lengths_without_calibration(tmp_path):
    record_run(tmp_path, [{"class_name": "it's"}])
    [event] = read_stored_events(tmp_path)
    expected = {"id": 1, "camera": "top", "class": "it's", "score": 0.5, "box_px": DEFAULT_BOX}
    assert event.items() >= expected.items()
    assert [event[key] for key in ("start_m", "end_m", "left_mm", "right_mm")] == [None] * 4
    assert np.array_equal(read_image(tmp_path / event["crop"]), np.full((8, 9), 77))


def test_read_events_maps_each_coordinate_to_its_key(tmp_path):
    boxes = {"box_px": (1, 2, 3, 4), "focus_px": (5, 6, 7, 8), "crop_px": (9, 10, 11, 12)}
    region = {"start_m": 13, "end_m": 14, "left_mm": 15, "right_mm": 16, "area_mm2": 17}
    record_run(tmp_path, [{**boxes, "region": CoilRegion(**region)}])
    [event] = read_stored_events(tmp_path)
    assert event.items() >= (boxes | region).items()


def test_read_events_applies_filters(tmp_path):
    record_run(
        tmp_path,
        [
            {"score": 0.3},
            {"score": 0.6, "class_name": "it's"},
            {"score": 0.9, "state": "withdrawn"},
        ],
    )
    record_run(tmp_path, [{"score": 0.9}])

    def read_ids(record_filter):
        return get_ids(read_events(tmp_path, record_filter))

    def get_ids(events):
        return [event["id"] for event in events]

    no_filter = RecordFilter()
    assert read_ids(no_filter) == [1, 2, 4]
    assert get_ids(read_events(tmp_path, no_filter, include_withdrawn=True)) == [1, 2, 3, 4]
    assert get_ids(read_events(tmp_path, no_filter, class_names=["it's"])) == [2]
    assert get_ids(read_events(tmp_path, no_filter, min_score=0.6)) == [2, 4]
    assert read_ids(RecordFilter(limit=2)) == [2, 4]
    assert read_ids(RecordFilter(coil_name=read_stored_events(tmp_path)[-1]["coil"])) == [4]
    assert read_ids(RecordFilter(camera="' OR 1 --")) == []
    now = datetime.now(timezone(timedelta(hours=9)))
    assert read_ids(RecordFilter(since=now - timedelta(hours=1))) == [1, 2, 4]
    assert read_ids(RecordFilter(since=now + timedelta(hours=1))) == []


def test_gap_detail_escapes_unprintable_filename(tmp_path):
    record_run(tmp_path, gaps=[Gap("unreadable", "caf\udce9\n.png", 5, None)])
    assert [gap["detail"] for gap in read_stored_gaps(tmp_path)] == [r"caf\udce9\n.png"]


def test_csv_columns_include_every_record_key(tmp_path):
    record_run(tmp_path, [{}], [Gap("dark", "", 0, 5)])
    assert set(read_stored_events(tmp_path)[0]) == set(EVENT_FIELDS)
    assert set(read_stored_gaps(tmp_path)[0]) == set(GAP_FIELDS)
    assert set(read_stored_coils(tmp_path)[0]) == set(COIL_FIELDS)
