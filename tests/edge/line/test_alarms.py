"""Alarms and shelvings across restarts."""

import contextlib
import shutil
import sqlite3
import threading
import time
from types import SimpleNamespace

import pytest

from edge.line.alarms import AlarmManager
from edge.store.schema import DATABASE_FILENAME, set_setting
from edge.store.writer import open_store
from tests.support.polling import wait_until
from tests.support.record_factories import run_store_task


@contextlib.contextmanager
def open_alarms(data_dir, clock=time.monotonic):
    store, recovered_state, _ = open_store(data_dir, is_live=True)
    with contextlib.closing(store):
        alarms = AlarmManager(store.add_journal_entry, clock)
        alarms.attach_store(store, recovered_state.alarm_state)
        yield alarms, store


def copy_committed_state(data_dir, output_directory):
    """Copy what a kill at this moment would leave."""
    output_directory.mkdir()
    with (
        contextlib.closing(sqlite3.connect(data_dir / DATABASE_FILENAME)) as db,
        contextlib.closing(sqlite3.connect(output_directory / DATABASE_FILENAME)) as copy,
    ):
        db.backup(copy)


def test_unacknowledged_alarms_survive_restart_and_numbers_continue(tmp_path):
    with open_alarms(tmp_path) as (alarms, _):
        alarms.raise_defect_alarm("scratches", "first", 7)
        alarms.raise_outage_alarm("second")
        alarms.acknowledge_alarms("Kim", up_to=1)
        expected_alarms = alarms.active_alarms
    with open_alarms(tmp_path) as (alarms, _):
        assert alarms.active_alarms == expected_alarms != []
        alarms.acknowledge_alarms("Kim")
    with open_alarms(tmp_path) as (alarms, _):
        alarms.raise_outage_alarm("third")
        assert [alarm.number for alarm in alarms.active_alarms] == [3]


@pytest.mark.parametrize(
    ("wall_time_step_s", "expected_remaining_s"), [(-86_400, 595), (400, 200), (601, None)]
)
def test_shelving_survives_kill_and_never_grows(
    tmp_path, monkeypatch, wall_time_step_s, expected_remaining_s
):
    clock = SimpleNamespace(now=1000.0)
    with open_alarms(tmp_path / "data", lambda: clock.now) as (alarms, store):
        alarms.shelve_class("scratches", 30, "Kim")
        alarms.raise_outage_alarm("dark")
        run_store_task(store, lambda _: None)
        clock.now += 1200
        run_store_task(store, lambda _: None)
        copy_committed_state(tmp_path / "data", tmp_path / "killed")
    restart_time = time.time() + wall_time_step_s
    monkeypatch.setattr("edge.line.alarms.time", SimpleNamespace(time=lambda: restart_time))
    with open_alarms(tmp_path / "killed", lambda: 0) as (alarms, _):
        assert [alarm.text for alarm in alarms.active_alarms] == ["dark"]
        shelving = alarms.shelved_classes.get("scratches")
        assert (shelving and shelving.remaining_s) == pytest.approx(expected_remaining_s, abs=3)


def test_alarms_do_not_wait_for_stalled_store(tmp_path):
    resume_event = threading.Event()
    with open_alarms(tmp_path) as (alarms, store):
        blocking_task = store.submit_task(lambda _: resume_event.wait(10))
        wait_until(blocking_task.running)
        alarms.raise_outage_alarm("dark")
        alarms.shelve_class("scratches", 1, "Kim")
        assert not blocking_task.done()
        resume_event.set()


def test_full_disk_raises_alarm(tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with open_alarms(tmp_path) as (alarms, _):
        [alarm] = wait_until(lambda: alarms.active_alarms)
    assert "the disk is full" in alarm.text


def test_damaged_saved_state_does_not_prevent_start(tmp_path, caplog):
    with open_alarms(tmp_path) as (_, store):
        run_store_task(store, set_setting, "alarms", "{")
    with open_alarms(tmp_path) as (alarms, _):
        assert alarms.active_alarms == []
    assert "damaged" in caplog.text
