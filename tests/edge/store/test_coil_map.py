"""The axes, marks and gaps of the coil map."""

from edge.store.coil_map import get_map_axes, get_map_gaps, get_map_marks
from edge.strip.position.calibration import CoilRegion
from edge.strip.quality.row_coverage import Gap
from tests.support.record_factories import (
    DEFAULT_COVERAGE,
    make_event_fields,
    run_store_task,
    save_coil,
)


def test_dense_map_counts_every_defect_and_keeps_long_and_decisive_ones(store):
    events = [
        make_event_fields(index / 25, across_mm=index % 3 * 300, crop=None) for index in range(2000)
    ]
    events[1000] |= {"class_name": "patches", "score": 0.1}
    events.append(make_event_fields(40, length_m=30))
    decisive_id, long_id = 1001, 2001
    gaps = [Gap("dark", "", 90_000, 92_000), Gap("camera_lost", "", 95_000, None)]
    coil_id = save_coil(store, events, gaps=gaps, rules=[{"classes": ["patches"]}])

    axes = run_store_task(store, get_map_axes, coil_id)
    assert (axes.along_unit, axes.across_unit) == ("m", "mm")
    assert (axes.length, axes.width, axes.lanes) == (100, 1250, ["top"])
    marks = run_store_task(store, get_map_marks, axes, 0, 100)
    assert len(marks) < sum(mark["count"] for mark in marks) == 2001
    individual_marks = [mark for mark in marks if mark["id"] in (decisive_id, long_id)]
    assert [(mark["end"], mark["count"]) for mark in individual_marks] == [(40.1, 1), (70, 1)]
    zoomed_marks = run_store_task(store, get_map_marks, axes, 50.01, 51.01)
    assert [mark["id"] for mark in zoomed_marks] == [*range(1249, 1277), long_id]
    map_gaps = run_store_task(store, get_map_gaps, axes, 91, 100)
    assert [(gap["start"], gap["end"]) for gap in map_gaps] == [(90, 92), (95, None)]


def test_map_uses_rows_and_pixels_without_calibration_or_coverage(store):
    coverage = DEFAULT_COVERAGE._replace(mm_per_px=None, row_pitch_mm=None)
    coil_id = save_coil(store, [make_event_fields(5, region=CoilRegion())], coverage=coverage)
    axes = run_store_task(store, get_map_axes, coil_id)
    assert (axes.along_unit, axes.across_unit) == ("rows", "px")
    assert (axes.length, axes.width) == (100_000, 1500)

    run_store_task(store, lambda db: db.execute("DELETE FROM tracks").rowcount)
    axes = run_store_task(store, get_map_axes, coil_id)
    [mark] = run_store_task(store, get_map_marks, axes, 0, axes.length)
    assert [mark[key] for key in ("lane", "start", "end", "left")] == ["top", 5000, 5100, 400]


def test_map_ends_at_tail_when_idle_rows_follow(store):
    coil_id = save_coil(store, coverage=DEFAULT_COVERAGE._replace(tail_row=80_000))
    assert run_store_task(store, get_map_axes, coil_id).length == 80
