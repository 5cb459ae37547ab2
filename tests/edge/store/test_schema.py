"""Stores that released versions wrote. Those fixtures must never be changed."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from pydantic import TypeAdapter

from edge.capture.images import read_image
from edge.common.errors import UserError
from edge.store.coil_map import CoilMap, get_coil_map, get_map_axes
from edge.store.reader import open_read_only
from edge.store.records import CoilDetail, EventRecord
from edge.store.schema import SCHEMA_VERSION
from edge.store.search import get_coil_detail
from tests.support.commands import REPOSITORY_ROOT
from tests.support.record_factories import open_writer, save_coil
from tests.support.stored_records import read_stored_coils, read_stored_events, read_stored_gaps


@pytest.fixture(name="version", params=range(1, SCHEMA_VERSION + 1))
def get_version(request):
    return request.param


@pytest.fixture
def data_dir(tmp_path, version):
    return shutil.copytree(REPOSITORY_ROOT / f"tests/fixtures/store-{version}", tmp_path / "data")


def read_table(database_path, table):
    with closing(sqlite3.connect(database_path)) as db:
        db.row_factory = sqlite3.Row
        return [dict(row) for row in db.execute(f"SELECT * FROM {table}")]


def test_store_of_each_version_opens_without_losing_data(data_dir, version):
    database_path = data_dir / "events.db"
    original_bytes = database_path.read_bytes()
    original_tables = {
        name: read_table(database_path, name) for name in ("coils", "events", "gaps")
    }
    events = read_stored_events(data_dir)
    gaps = read_stored_gaps(data_dir)
    coils = read_stored_coils(data_dir)
    assert events and gaps and coils
    assert database_path.read_bytes() == original_bytes

    with closing(open_writer(data_dir)) as store:
        save_coil(store, [{}])
    assert read_stored_events(data_dir)[:-1] == events
    assert read_stored_gaps(data_dir) == gaps
    assert read_stored_coils(data_dir)[:-1] == coils
    for name, old_rows in original_tables.items():
        for old_row, new_row in zip(old_rows, read_table(database_path, name), strict=False):
            assert old_row.items() <= new_row.items()
    assert all(read_image(data_dir / event["crop"]).size for event in read_stored_events(data_dir))
    if version < SCHEMA_VERSION:
        assert read_table(data_dir / f"events.v{version}.db", "events") == original_tables["events"]


def test_response_models_preserve_records_of_each_version(data_dir):
    def assert_preserved(record_type, record):
        assert TypeAdapter(record_type).validate_python(record) == record

    for event in read_stored_events(data_dir):
        assert_preserved(EventRecord, event)
    with open_read_only(data_dir) as db:
        for coil in read_stored_coils(data_dir):
            assert_preserved(CoilDetail, get_coil_detail(db, coil["id"]))
            axes = get_map_axes(db, coil["id"])
            assert_preserved(CoilMap, get_coil_map(db, axes, 0, axes.length))


@pytest.mark.parametrize("open_function", [open_writer, read_stored_events])
def test_newer_store_is_rejected_and_unchanged(tmp_path, open_function):
    database_path = tmp_path / "events.db"
    with closing(sqlite3.connect(database_path)) as db:
        db.execute("PRAGMA user_version = 99")
    original_bytes = database_path.read_bytes()
    with pytest.raises(UserError, match="upgrade"):
        open_function(tmp_path)
    assert database_path.read_bytes() == original_bytes
