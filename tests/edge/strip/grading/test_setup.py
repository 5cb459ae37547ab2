"""The history of a coil's setup."""

from edge.strip.grading.setup import MAX_SETTING_CHANGES, UNKNOWN_SETUP, SetupHistory


def test_history_merges_changes_beyond_its_limit():
    history = SetupHistory({"model.threshold": 0})
    for index in range(1, 501):
        for camera_name in "top", "bottom":
            history.record_model_settings({"model.threshold": index}, camera_name, (index, None))
    assert len(history.changes) == MAX_SETTING_CHANGES + 2
    assert sum(change.merged_count for change in history.changes) == 1000
    [net_change] = history.changes[-1].settings
    assert (net_change.old, net_change.new) == (MAX_SETTING_CHANGES // 2, 500)
    assert history.initial == {"model.threshold": 0}


def test_history_assigns_camera_setting_to_its_own_camera():
    history = SetupHistory({"model.name": "net", "cameras.top.min_focus": 0.8})
    history.record_line_settings({"cameras.top.min_focus": 0}, {"top": (7, 1), "bottom": (3, 1)})
    assert [(change.camera, change.row) for change in history.changes] == [("top", 7)]


def test_history_does_not_attribute_new_setup_to_rows_of_older_release():
    history = SetupHistory(UNKNOWN_SETUP)
    history.record_model_settings({"model.name": "net"}, "top", (900, 1.8))
    assert history.initial == UNKNOWN_SETUP
    assert (history.changes[0].row, history.changes[0].settings[0].new) == (900, "net")
