"""Recovery from an interrupted run and from a corrupt database."""

from contextlib import closing

import pytest

from edge.store.write_batch import WriteBatch
from edge.store.writer import open_store
from tests.support.polling import wait_until
from tests.support.record_factories import DEFAULT_COVERAGE, open_writer, save_coil
from tests.support.stored_records import read_stored_coils, read_stored_events

PAGE_BYTES = 4096
CORRUPTION_PROBLEM = "has been moved to damaged-"


def test_next_run_closes_open_events_and_starts_new_coil(tmp_path):
    for state in ("open", "closed"):
        with closing(open_writer(tmp_path)) as store:
            save_coil(store, [{"state": state}], end=False)
    first_event, second_event = read_stored_events(tmp_path)
    assert (first_event["state"], second_event["id"]) == ("closed", 2)
    assert first_event["coil"] != second_event["coil"]


@pytest.mark.parametrize("is_live", [True, False])
def test_open_store_recovers_interrupted_coil_only_when_live(tmp_path, is_live):
    with closing(open_writer(tmp_path)) as store:
        save_coil(store, [{}, {}], name="A", end=False)
    store, recovered_state, id_allocator = open_store(tmp_path, is_live=is_live)
    store.close()
    assert (id_allocator.allocate_coil_id(), id_allocator.allocate_event_id()) == (2, 3)
    if is_live:
        assert recovered_state.interrupted_coil.name == "A"
        assert recovered_state.camera_coverage == {"top": DEFAULT_COVERAGE}
    else:
        assert recovered_state.interrupted_coil is None
        assert recovered_state.camera_coverage == {}
        assert id_allocator.allocate_gap_id() == 2  # The restart gap has id 1.


@pytest.mark.parametrize("page_index", [0, 1, 3], ids=["header", "first table", "other table"])
def test_corrupt_store_is_quarantined_intact_and_writing_continues(tmp_path, page_index):
    with closing(open_writer(tmp_path)) as store:
        save_coil(store, [{}] * 3)
    content = bytearray((tmp_path / "events.db").read_bytes())
    content[page_index * PAGE_BYTES : (page_index + 1) * PAGE_BYTES] = b"\xff" * PAGE_BYTES
    (tmp_path / "events.db").write_bytes(content)

    with closing(open_writer(tmp_path)) as store:
        save_coil(store, [{}])
        assert CORRUPTION_PROBLEM in store.problems[0]
    [quarantine_directory] = tmp_path.glob("damaged-*")
    assert (quarantine_directory / "events.db").read_bytes() == content
    assert len(list(quarantine_directory.rglob("*.jpg"))) == 3
    assert len(read_stored_events(tmp_path)) == 1


def test_corruption_is_detected_at_startup_without_integrity_check(tmp_path, monkeypatch):
    monkeypatch.setattr("edge.store.recovery._INTEGRITY_CHECK_MAX_BYTES", 0)
    with closing(open_writer(tmp_path)) as store:
        save_coil(store, [{}], name="A")
        query = "SELECT rootpage FROM sqlite_schema WHERE name = 'verdicts_by_coil'"
        [page_number] = store.submit_task(lambda db: db.execute(query).fetchone()).result()
    with (tmp_path / "events.db").open("r+b") as file:
        file.seek((page_number - 1) * PAGE_BYTES)
        file.write(b"\xff" * PAGE_BYTES)
    with closing(open_writer(tmp_path)) as store:
        assert CORRUPTION_PROBLEM in store.problems[0]


def test_corruption_while_running_makes_open_coil_incomplete(tmp_path):
    def corrupt_database(db):
        path = tmp_path / "events.db"
        with path.open("r+b") as file:
            file.seek(PAGE_BYTES)
            file.write(b"\xff" * (path.stat().st_size - PAGE_BYTES))
        db.execute("PRAGMA shrink_memory")

    def write_and_get_problems():
        store.add_journal_entry("action", "actor", "detail")
        return store.problems

    with closing(open_writer(tmp_path, is_live=True)) as store:
        coil_id = save_coil(store, [{}], name="A", rules=[{}], end=False)
        checkpoint = "PRAGMA wal_checkpoint(TRUNCATE)"
        store.submit_task(lambda db: db.execute(checkpoint).fetchall()).result()
        store.submit_task(corrupt_database).exception()
        wait_until(write_and_get_problems)
        store.submit_batch(WriteBatch(ended_coil_ids=[coil_id]))
    [coil] = read_stored_coils(tmp_path)
    assert (coil["coil"], coil["verdict"]) == ("A", "incomplete")
