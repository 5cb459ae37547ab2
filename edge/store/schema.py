"""The store's SQL schema, its migrations, and its file names."""

import sqlite3
from pathlib import Path
from typing import Any

from edge.common.format_version import check_format_version
from edge.store.sql import select_value

DATABASE_FILENAME = "events.db"
CROPS_DIRECTORY_NAME = "crops"

MIGRATIONS = (
    """
    CREATE TABLE coils (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        name TEXT NOT NULL,
        time TEXT NOT NULL
    );
    CREATE TABLE events (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        coil_id INTEGER NOT NULL REFERENCES coils,
        camera TEXT NOT NULL,
        model TEXT NOT NULL,
        model_digest TEXT NOT NULL,
        time TEXT NOT NULL,
        class TEXT NOT NULL,
        state TEXT NOT NULL,
        score REAL NOT NULL,
        x0 INTEGER NOT NULL, y0 INTEGER NOT NULL, x1 INTEGER NOT NULL, y1 INTEGER NOT NULL,
        focus_x0 INTEGER NOT NULL, focus_y0 INTEGER NOT NULL,
        focus_x1 INTEGER NOT NULL, focus_y1 INTEGER NOT NULL,
        crop_x0 INTEGER NOT NULL, crop_y0 INTEGER NOT NULL,
        crop_x1 INTEGER NOT NULL, crop_y1 INTEGER NOT NULL,
        crop TEXT,
        start_m REAL, end_m REAL, left_mm REAL, right_mm REAL
    );
    CREATE INDEX events_by_coil ON events (coil_id);
    CREATE INDEX open_events ON events (id) WHERE state = 'open';
    CREATE TABLE gaps (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        coil_id INTEGER NOT NULL REFERENCES coils,
        camera TEXT NOT NULL,
        time TEXT NOT NULL,
        cause TEXT NOT NULL,
        detail TEXT NOT NULL,
        start_row INTEGER NOT NULL,
        end_row INTEGER
    );
    """,
    """
    ALTER TABLE coils ADD kind TEXT NOT NULL DEFAULT 'run';
    ALTER TABLE coils ADD pass INTEGER NOT NULL DEFAULT 1;
    ALTER TABLE coils ADD product TEXT;
    ALTER TABLE coils ADD state TEXT NOT NULL DEFAULT 'closed';
    ALTER TABLE coils ADD end_time TEXT;
    ALTER TABLE coils ADD basis TEXT;
    ALTER TABLE coils ADD head_count_m REAL;
    ALTER TABLE coils ADD verdict TEXT DEFAULT 'ungraded';
    ALTER TABLE coils ADD outlook TEXT;
    ALTER TABLE coils ADD reasons TEXT NOT NULL DEFAULT '[]';
    ALTER TABLE coils ADD repeats TEXT NOT NULL DEFAULT '[]';
    ALTER TABLE coils ADD length_m REAL;
    ALTER TABLE coils ADD width_mm REAL;
    ALTER TABLE coils ADD inspected_share REAL;
    ALTER TABLE coils ADD events INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE coils ADD locked INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE coils ADD thinned INTEGER NOT NULL DEFAULT 0;
    UPDATE coils SET events = (
        SELECT count(*) FROM events WHERE coil_id = coils.id AND state != 'withdrawn'
    );
    CREATE INDEX coils_by_name ON coils (name);
    CREATE INDEX named_coils ON coils (id) WHERE kind = 'named' AND state = 'closed';
    CREATE INDEX locked_coils ON coils (id) WHERE locked;

    ALTER TABLE events ADD face TEXT;
    ALTER TABLE events ADD area_mm2 REAL;
    -- These keep the model's class and box after a reviewer changes them.
    -- Both are empty for a defect that the model missed.
    ALTER TABLE events ADD model_class TEXT;
    ALTER TABLE events ADD model_box TEXT;
    ALTER TABLE events ADD review TEXT;
    ALTER TABLE events ADD reviewed_by TEXT;
    ALTER TABLE events ADD reviewed_time TEXT;
    CREATE INDEX events_with_crops ON events (id) WHERE crop IS NOT NULL;
    CREATE INDEX events_by_class ON events (class);
    CREATE INDEX events_by_review ON events (review) WHERE review IS NOT NULL;
    CREATE INDEX gaps_by_coil ON gaps (coil_id);

    -- Running counts of events that are neither withdrawn nor dismissed. The id range lets a
    -- search by time skip all other events.
    CREATE TABLE tallies (
        coil_id INTEGER, hour TEXT, class TEXT,
        events INTEGER NOT NULL, first_id INTEGER NOT NULL, last_id INTEGER NOT NULL,
        PRIMARY KEY (coil_id, hour, class)
    ) WITHOUT ROWID;
    CREATE INDEX tallies_by_hour ON tallies (hour, class);
    INSERT INTO tallies SELECT coil_id, substr(time, 1, 13), class,
        sum(state != 'withdrawn'), min(id), max(id) FROM events GROUP BY 1, 2, 3;
    CREATE TRIGGER tally_new AFTER INSERT ON events BEGIN
        INSERT INTO tallies VALUES (new.coil_id, substr(new.time, 1, 13), new.class,
            new.state != 'withdrawn' AND new.review IS NOT 'dismissed', new.id, new.id)
        ON CONFLICT (coil_id, hour, class) DO UPDATE SET events = events + excluded.events,
            first_id = min(first_id, new.id), last_id = max(last_id, new.id);
    END;
    CREATE TRIGGER tally_changed AFTER UPDATE OF state, class, review ON events
    WHEN 'withdrawn' IN (old.state, new.state) OR old.class != new.class
        OR old.review IS NOT new.review
    BEGIN
        UPDATE tallies
        SET events = events - (old.state != 'withdrawn' AND old.review IS NOT 'dismissed')
        WHERE (coil_id, hour, class) = (old.coil_id, substr(old.time, 1, 13), old.class);
        INSERT INTO tallies VALUES (new.coil_id, substr(new.time, 1, 13), new.class,
            new.state != 'withdrawn' AND new.review IS NOT 'dismissed', new.id, new.id)
        ON CONFLICT (coil_id, hour, class) DO UPDATE SET events = events + excluded.events,
            first_id = min(first_id, new.id), last_id = max(last_id, new.id);
    END;
    CREATE TRIGGER tally_gone AFTER DELETE ON coils BEGIN
        DELETE FROM tallies WHERE coil_id = old.id;
    END;

    CREATE TABLE tracks (
        coil_id INTEGER NOT NULL REFERENCES coils,
        camera TEXT NOT NULL,
        face TEXT NOT NULL,
        mm_per_px REAL, row_pitch_mm REAL,
        end_row INTEGER NOT NULL, inspected_rows INTEGER NOT NULL, idle_rows INTEGER NOT NULL,
        width_px INTEGER NOT NULL,
        near_edge_mm REAL, far_edge_mm REAL, drive_side TEXT NOT NULL, tail_row INTEGER,
        PRIMARY KEY (coil_id, camera)
    ) WITHOUT ROWID;
    CREATE TABLE tiles (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        coil_id INTEGER NOT NULL REFERENCES coils,
        camera TEXT NOT NULL,
        start_row INTEGER NOT NULL, end_row INTEGER NOT NULL,
        width_px INTEGER NOT NULL, drive_edge_px REAL NOT NULL,
        jpeg BLOB NOT NULL
    );
    CREATE INDEX tiles_by_place ON tiles (coil_id, camera, start_row);
    CREATE TABLE verdicts (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        coil_id INTEGER NOT NULL REFERENCES coils,
        time TEXT NOT NULL,
        verdict TEXT NOT NULL,
        reasons TEXT NOT NULL,
        basis TEXT,
        person TEXT,
        note TEXT
    );
    CREATE INDEX verdicts_by_coil ON verdicts (coil_id);
    CREATE TABLE reviews (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        event_id INTEGER NOT NULL REFERENCES events,
        -- The rows of one action share its number, which is the id of the first.
        action INTEGER NOT NULL,
        time TEXT NOT NULL, person TEXT NOT NULL, note TEXT,
        -- The event's columns that the action set, as JSON.
        before TEXT NOT NULL, after TEXT NOT NULL,
        undoes INTEGER
    );
    CREATE INDEX reviews_by_action ON reviews (action);
    CREATE INDEX reviews_by_event ON reviews (event_id);
    CREATE TABLE journal (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        time TEXT NOT NULL, action TEXT NOT NULL, person TEXT NOT NULL, detail TEXT NOT NULL
    );
    CREATE TABLE outbox (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        kind TEXT NOT NULL, subject_id INTEGER NOT NULL, record TEXT NOT NULL
    );
    CREATE INDEX outbox_by_subject ON outbox (kind, subject_id);
    -- The highest ids at the time when the store had been running for age_s seconds.
    CREATE TABLE ages (age_s REAL PRIMARY KEY, event_id, tile_id, coil_id);
    CREATE TABLE settings (name TEXT PRIMARY KEY, value);
    """,
    """
    CREATE TABLE width_runs (
        coil_id INTEGER NOT NULL REFERENCES coils,
        camera TEXT NOT NULL,
        start_row INTEGER NOT NULL, end_row INTEGER NOT NULL,
        -- From the image border on the drive side. NULL for an edge that is out of view.
        near_px REAL, far_px REAL,
        view_width_px INTEGER NOT NULL, mm_per_px REAL, offset_mm REAL NOT NULL,
        has_unconfirmed_edge INTEGER NOT NULL,
        PRIMARY KEY (coil_id, camera, start_row)
    ) WITHOUT ROWID;
    CREATE TRIGGER delete_width_runs AFTER DELETE ON coils BEGIN
        DELETE FROM width_runs WHERE coil_id = old.id;
    END;
    -- By face, where the strip ran before this coil, as JSON. It is set when the coil closes.
    ALTER TABLE coils ADD edge_references TEXT;
    CREATE INDEX journal_by_time ON journal (time);
    """,
)
"""The script at index N upgrades version N to N + 1. Never change a released statement."""
SCHEMA_VERSION = len(MIGRATIONS)


def read_schema_version(db: sqlite3.Connection, data_dir: Path) -> int:
    """Return the store's schema version, which is 0 for an empty database.

    Raises:
        UserError: The store was written by a newer release.
    """
    version: int = select_value(db, "PRAGMA user_version")
    check_format_version(version, SCHEMA_VERSION, f"the store in {data_dir}")
    return version


def get_setting(db: sqlite3.Connection, name: str) -> Any:
    """Return a value from the `settings` table, or None if it is not set."""
    return select_value(db, "SELECT value FROM settings WHERE name = :name", {"name": name})


def set_setting(db: sqlite3.Connection, name: str, value: object) -> None:
    db.execute(
        "REPLACE INTO settings (name, value) VALUES (:name, :value)", {"name": name, "value": value}
    )


def get_store_id(db: sqlite3.Connection) -> str:
    """Return the random id that distinguishes this store's record ids from another store's."""
    return str(get_setting(db, "store"))


def get_crop_path(event_id: int) -> str:
    """Return the path of an event's crop, relative to the data directory.

    Each directory holds at most 1,000 crops, so that it stays fast to list.
    """
    return f"{CROPS_DIRECTORY_NAME}/{event_id // 1000:06}/{event_id}.jpg"
