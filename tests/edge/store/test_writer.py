"""The writer's locking, failure handling and memory limits."""

import time
from contextlib import closing

import numpy as np
import pytest

from edge.common.errors import UserError
from tests.support.polling import wait_until
from tests.support.record_factories import NO_SCRATCHES_RULES, open_writer, save_coil
from tests.support.stored_records import read_stored_coils, read_stored_events


def test_open_store_rejects_second_writer(tmp_path):
    with closing(open_writer(tmp_path)), pytest.raises(UserError, match="another daemon"):
        open_writer(tmp_path)


def test_failed_write_raises_and_leaves_no_row_without_crop(tmp_path):
    (tmp_path / "crops/000000/1.jpg").mkdir(parents=True)
    with (
        pytest.raises(UserError, match="cannot write to the data directory"),
        closing(open_writer(tmp_path)) as store,
    ):
        save_coil(store, [{}], end=False)
    assert read_stored_events(tmp_path) == []


def test_live_writer_drops_records_on_stalled_disk_and_coil_cannot_pass(tmp_path, monkeypatch):
    monkeypatch.setattr("edge.store.writer.MAX_PENDING_RECORDS", 5)
    monkeypatch.setattr("edge.store.writer.MAX_PENDING_IMAGE_BYTES", 100)
    with closing(open_writer(tmp_path, is_live=True)) as store:
        failures = []
        store.subscribe_failure(failures.append)
        blocking_task = store.submit_task(lambda _: time.sleep(1))
        wait_until(blocking_task.running)
        for name in "ABC":
            events = [{"crop": np.zeros((9, 9), np.uint8)}] * 3
            save_coil(store, events, name=name, rules=[{"min_score": 1}])
        assert not blocking_task.done()
        assert "records are being lost" in failures[0]
    has_crop = [bool(event["crop"]) for event in read_stored_events(tmp_path)]
    assert has_crop == [True] * 3 + [False] * 3
    verdicts = [coil["verdict"] for coil in read_stored_coils(tmp_path)]
    assert verdicts == ["pass", "pass", "incomplete"]


def test_subscribe_outlook_reports_grade_of_open_coil(store):
    outlooks = []
    store.subscribe_outlook(lambda coil_id, grade: outlooks.append((coil_id, grade.verdict)))
    coil_id = save_coil(store, [{}], name="A", rules=NO_SCRATCHES_RULES, end=False)
    assert wait_until(lambda: outlooks) == [(coil_id, "hold")]
