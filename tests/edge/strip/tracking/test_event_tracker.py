"""Tests for event IDs, states and crops."""

import itertools

import numpy as np

from edge.strip.imaging.row_buffer import RowBuffer
from edge.strip.tracking.defect_merging import create_defects, merge_defects
from edge.strip.tracking.event_tracker import EventTracker
from edge.strip.tracking.line_tracker import TrackerUpdate
from tests.support.detections import make_detections

STRIP = np.random.default_rng(0).integers(0, 256, (2000, 300), np.uint8)
ROW_BUFFER = RowBuffer(((0, STRIP[:900]), (800, STRIP[800:])))


def make_streaks(*spans):
    """Return the defects in columns 100 to 120, from each detection's y0, y1 and score."""
    detections = make_detections(*[(100, y0, 120, y1, score, 0) for y0, y1, score in spans])
    return merge_defects(create_defects(detections))


def track_defects(tracker, *, open_defects=(), closed_defects=(), row_buffer=ROW_BUFFER):
    tracker_update = TrackerUpdate(list(open_defects), list(closed_defects))
    return tracker.update_events(tracker_update, row_buffer)


def get_states(updates):
    return [(update.id, update.state) for update in updates]


def test_update_events_keeps_id_of_growing_defect_and_omits_unchanged_one():
    tracker = EventTracker(itertools.count(7))
    short_streak, long_streak = make_streaks((0, 100, 0.5)), make_streaks((0, 300, 0.6))
    assert get_states(track_defects(tracker, open_defects=short_streak)) == [(7, "open")]
    assert get_states(track_defects(tracker, open_defects=short_streak)) == []
    assert get_states(track_defects(tracker, closed_defects=long_streak)) == [(7, "closed")]


def test_update_events_withdraws_merged_and_vanished_defects():
    tracker = EventTracker(itertools.count(1))
    streaks = make_streaks((0, 200, 0.5), (400, 450, 0.5), (900, 950, 0.5))
    track_defects(tracker, open_defects=streaks)
    updates = track_defects(tracker, closed_defects=make_streaks((0, 450, 0.5)))
    assert sorted(get_states(updates)) == [(1, "closed"), (2, "withdrawn"), (3, "withdrawn")]


def test_update_events_crops_best_part_of_long_defect():
    long_streak = make_streaks((0, 800, 0.4), (790, 950, 0.9), (940, 1500, 0.4))
    [update] = track_defects(EventTracker(itertools.count()), closed_defects=long_streak)
    assert update.box_px == (100, 0, 120, 1500)
    assert update.focus_px == (100, 790, 120, 950)
    assert np.array_equal(update.crop, STRIP[790 - 128 : 950 + 128, :248])


def test_update_events_extends_crop_when_following_rows_arrive():
    tracker = EventTracker(itertools.count())
    streak = make_streaks((700, 880, 0.5))
    short_buffer = RowBuffer(ROW_BUFFER.chunks[:1])
    [first_update] = track_defects(tracker, open_defects=streak, row_buffer=short_buffer)
    [second_update] = track_defects(tracker, open_defects=streak)
    assert first_update.crop_px[3] == 900
    assert second_update.crop_px[3] == 1008
    assert len(second_update.crop) == 436
