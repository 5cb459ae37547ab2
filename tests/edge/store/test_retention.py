"""Deletion of images and records by age and by free space."""

import logging
import shutil
from contextlib import closing
from types import SimpleNamespace

import pytest

from edge.config import RetentionConfig
from edge.store.disk_usage import SECONDS_PER_DAY
from edge.store.journal import get_journal_entries
from edge.store.retention import SHORTAGE_GRACE_PERIOD_S, RetentionManager
from edge.store.verdicts import regrade_coil
from tests.support.polling import wait_until
from tests.support.record_factories import open_writer, run_store_task, save_coil
from tests.support.stored_records import read_stored_coils, read_stored_events

PROTECTED_EVENT_IDS = [3, 5, 6, 8]


@pytest.fixture(name="store")
def create_store(tmp_path):
    """Four coils of two events each. Event 3 is reviewed, 5 and 6 are locked, and 8 is unsent."""
    with closing(open_writer(tmp_path)) as writer:
        for name in "ABCD":
            save_coil(writer, [{}, {}], name=name, rules=[{"max_count": 1}])
        script = """
            UPDATE events SET review = 'confirmed' WHERE id = 3;
            UPDATE coils SET locked = 1 WHERE name = 'C';
            INSERT INTO outbox (kind, subject_id, record) VALUES ('event', 8, '{}');
        """
        run_store_task(writer, lambda db: db.executescript(script))
        yield writer


@pytest.fixture(name="disk")
def create_disk(monkeypatch):
    """The usage that `shutil.disk_usage` reports for a disk of 100 GB."""
    usage = SimpleNamespace(total=10**11, free=10**11)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    return usage


def read_deletion_details(store):
    entries = run_store_task(store, get_journal_entries, 100)
    return [entry["detail"] for entry in entries if entry["action"] == "delete"]


def read_crop_flags(data_dir):
    """Return whether each stored event has a crop, by event id."""
    return {event["id"]: bool(event["crop"]) for event in read_stored_events(data_dir)}


def test_full_disk_deletes_records_in_priority_order_if_site_opts_in(store, tmp_path, monkeypatch):
    crop_flags_by_step = []

    def run_retention_on_full_disk(db):
        usage = shutil.disk_usage(tmp_path)._replace(free=0)
        with monkeypatch.context() as patch:
            patch.setattr(shutil, "disk_usage", lambda _: usage)
            manager = RetentionManager(db, tmp_path)
            while manager.delete_expired(RetentionConfig(delete_records_when_full=True), 0):
                crop_flags_by_step.append(read_crop_flags(tmp_path))
        return manager.problem

    assert "disk is full" in run_store_task(store, run_retention_on_full_disk)
    protected_flags = dict.fromkeys(PROTECTED_EVENT_IDS, True)
    assert crop_flags_by_step[0] == dict.fromkeys(range(1, 9), False) | protected_flags
    assert crop_flags_by_step[1] == dict.fromkeys(range(1, 9), False) | {5: True, 6: True}
    assert {3: False, 5: True, 6: True, 8: False} in crop_flags_by_step
    assert crop_flags_by_step[-1] == {5: True, 6: True}
    assert [coil["coil"] for coil in read_stored_coils(tmp_path)] == ["C"]
    assert sorted(path.name for path in tmp_path.rglob("*.jpg")) == ["5.jpg", "6.jpg"]
    [detail] = read_deletion_details(store)
    assert "6 events, 3 coil records" in detail
    assert "(coils A to D)" in detail


def test_full_disk_deletes_images_then_ballast_and_keeps_records(store, tmp_path, disk, caplog):
    caplog.set_level(logging.INFO)
    failures = []
    store.subscribe_failure(failures.append)
    tile_path = tmp_path / "samples/product/0000000001.npz"
    tile_path.parent.mkdir(parents=True)
    tile_path.touch()
    wait_until((tmp_path / "ballast").exists)
    coils = read_stored_coils(tmp_path)

    disk.free = 0
    assert "disk is full" in wait_until(lambda: failures)[0]
    assert read_crop_flags(tmp_path) == dict.fromkeys(range(1, 9), False) | {5: True, 6: True}
    assert read_stored_coils(tmp_path) == coils
    assert not tile_path.exists()
    assert not (tmp_path / "ballast").exists()
    expected = "deleted to free disk space: 6 crops, 1 clean tile, 1 ballast file (coils A to D)"
    assert read_deletion_details(store) == [expected]
    assert expected in caplog.text

    save_coil(store, [{}], name="E")
    run_store_task(store, lambda _: None)
    assert 9 in read_crop_flags(tmp_path)
    assert len(failures) == 1


@pytest.mark.parametrize(
    ("free_bytes", "duration_s", "crop_bytes", "expects_deletion"),
    [
        pytest.param(1.95e9, 0, 0, True, id="own growth"),
        pytest.param(20e6, 60, 50e9, False, id="brief shortage"),
        pytest.param(20e6, SHORTAGE_GRACE_PERIOD_S, 50e9, True, id="lasting shortage"),
        pytest.param(20e6, SHORTAGE_GRACE_PERIOD_S, 1e9, False, id="deletion cannot help"),
        pytest.param(10e6, 0, 0, True, id="below the minimum"),
    ],
)
def test_shortage_deletes_crops_only_where_that_helps(
    store, tmp_path, disk, monkeypatch, free_bytes, duration_s, crop_bytes, expects_deletion
):
    monkeypatch.setattr("edge.store.retention.estimate_crop_bytes", lambda *_: crop_bytes)

    def run_retention_step(db):
        disk.free = free_bytes
        RetentionManager(db, tmp_path).delete_expired(RetentionConfig(), duration_s)
        disk.free = disk.total

    run_store_task(store, run_retention_step)
    assert read_crop_flags(tmp_path)[1] != expects_deletion


def test_low_disk_space_deletes_crops_but_keeps_records(store, tmp_path):
    store.retention = RetentionConfig(min_free_mb=1e9)
    wait_until(lambda: "no old images" in str(store.problems))
    expected = {event_id: event_id in PROTECTED_EVENT_IDS for event_id in range(1, 9)}
    assert read_crop_flags(tmp_path) == expected


def test_age_deletes_crops_then_records_except_protected_ones(store, tmp_path):
    store.retention = RetentionConfig(crop_days=0.1 / SECONDS_PER_DAY)
    wait_until(lambda: not read_crop_flags(tmp_path)[1])
    assert len(read_crop_flags(tmp_path)) == 8

    store.retention = RetentionConfig(record_days=0.1 / SECONDS_PER_DAY)
    wait_until(lambda: list(read_crop_flags(tmp_path)) == PROTECTED_EVENT_IDS)
    assert all(read_crop_flags(tmp_path).values())
    expected_detail = "deleted by age: 4 crops, 4 events, 1 coil record (coils A to D)"
    assert read_deletion_details(store) == [expected_detail]
    # Coil 2 has lost one of its two defects and no longer violates the rule, but must not pass.
    assert run_store_task(store, regrade_coil, 2).verdict == "incomplete"
