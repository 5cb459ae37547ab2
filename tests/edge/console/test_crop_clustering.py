"""Grouping of defects by the appearance of their crops."""

from contextlib import closing

import numpy as np

from edge.capture.simulator import Simulator
from edge.console.crop_clustering import group_similar_events
from tests.support.record_factories import make_event_fields, open_writer, save_coil
from tests.support.stored_records import read_stored_events

# Height, width and brightness gain.
DEFECT_SHAPES = {
    "dark line": (100, 6, 0.5),
    "bright line": (100, 6, 1.6),
    "dark spot": (20, 20, 0.5),
}


def test_group_similar_events_separates_defect_shapes(tmp_path):
    background = Simulator(margin_px=0, defect_chance=0).rows(0, 228)
    events = [make_event_fields(1, "no crop", crop=None)]
    for index, (class_name, (height, width, gain)) in enumerate([*DEFECT_SHAPES.items()] * 4):
        height -= height * index // 60
        crop = background[:, 100 * index : 100 * index + 148].astype(float)
        crop[66 : 62 + height, 66 : 66 + width] *= gain
        fields = make_event_fields(
            1,
            class_name,
            crop=crop.clip(0, 255).astype(np.uint8),
            focus_px=(64, 64, 68 + width, 64 + height),
            crop_px=(0, 0, 148, 228),
        )
        events.append(fields)
    with closing(open_writer(tmp_path)) as store:
        save_coil(store, events)

    groups = group_similar_events(read_stored_events(tmp_path), tmp_path)
    expected = [["no crop"], *([class_name] * 4 for class_name in DEFECT_SHAPES)]
    assert sorted([event["class"] for event in group] for group in groups) == sorted(expected)
