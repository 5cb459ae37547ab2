"""Generation of a month's store: a million events, of which 50,000 lie on one 5 km coil.

It inserts rows with its own SQL, which is much faster than the store's writer.
"""

import contextlib
import itertools
import random
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from pathlib import Path

import cv2

from edge.capture.simulator import Simulator
from edge.common.timestamps import format_timestamp
from edge.config import Product, Rule
from edge.domain.camera_coverage import CameraCoverage
from edge.store.batch_sql import save_batch
from edge.store.crops import write_crops
from edge.store.recovery import open_database
from edge.store.schema import get_crop_path
from edge.store.verdicts import regrade_coil
from edge.store.write_batch import WriteBatch
from edge.strip.grading.context import GradingContext

EVENT_COUNT = 1_000_000
_COIL_COUNT = 2001
CROWDED_COIL_ID = _COIL_COUNT - 1
_CROWDED_COIL_EVENT_COUNT = 50_000
_ORDINARY_COIL_EVENT_COUNT = (EVENT_COUNT - _CROWDED_COIL_EVENT_COUNT) // (_COIL_COUNT - 1)
_HISTORY_DURATION = timedelta(days=30)
_COIL_ROWS = 10_000_000
_WIDTH_PX = 2560
_PIXEL_SIZE_MM = 0.5
_THUMBNAIL_ROWS = 2048
_CROP_COUNT = 400
_FACES = "top", "bottom"
_CLASS_WEIGHTS = {"scratches": 40, "inclusion": 30, "patches": 20, "unknown": 10, "crazing": 0.002}
_RULES = [Rule(classes=["scratches"], min_length_mm=5000), Rule(verdict="reject", repeating=True)]
_INSERT_COIL = """
    INSERT INTO coils (id, name, time, end_time, kind, product, basis, verdict, events,
        length_m, inspected_share)
    VALUES (?, ?, ?3, ?3, 'named', 'default', ?, ?, ?, 5000, 1)
"""
# Parameters: ID, coil ID, time, face (?4), class, score, crop, x0 (?8), y0 (?9), row count (?10).
_INSERT_EVENT = """
    INSERT INTO events (id, coil_id, time, camera, face, class, score, crop,
        x0, x1, y0, y1, left_mm, right_mm, start_m, end_m, model, model_digest, state,
        focus_x0, focus_y0, focus_x1, focus_y1, crop_x0, crop_y0, crop_x1, crop_y1)
    VALUES (?, ?, ?, ?4, ?4, ?, ?, ?, ?8, ?8 + 40, ?9, ?9 + ?10, ?8 / 2.0, ?8 / 2.0 + 20,
        ?9 / 2000.0, (?9 + ?10) / 2000.0, 'strip-net', 'b15ebc8b0822', 'closed',
        ?8, ?9, ?8 + 40, ?9 + 80, ?8 - 64, ?9 - 64, ?8 + 104, ?9 + 144)
"""
_INSERT_THUMBNAIL = """
    INSERT INTO tiles (coil_id, camera, start_row, end_row, width_px, drive_edge_px, jpeg)
    VALUES (?, ?, ?, ?, 2560, 96, ?)
"""


def create_large_store(data_dir: Path) -> None:
    """Create the store in an empty data directory. Only the crowded coil has thumbnails."""
    rng = random.Random(0)
    event_ids = itertools.count(1)
    history_start = datetime.now(timezone.utc) - _HISTORY_DURATION
    context = GradingContext(product="default", rules=Product(rules=_RULES))
    context_json = context.model_dump_json(by_alias=True)
    strip = Simulator(width_px=_WIDTH_PX, defect_chance=1).rows(0, _THUMBNAIL_ROWS)
    _, encoded_thumbnail = cv2.imencode(".jpg", strip[::8, ::10], [cv2.IMWRITE_JPEG_QUALITY, 70])
    thumbnail_jpeg = encoded_thumbnail.tobytes()
    crops = {}
    for crop_id in range(_CROP_COUNT):
        y, x = rng.randrange(1800), rng.randrange(100, 2200)
        crops[crop_id] = strip[y : y + 208, x : x + 168]
    write_crops(data_dir, crops)

    with contextlib.closing(open_database(data_dir, publish=False)) as connection, connection:
        for coil_id in range(1, _COIL_COUNT + 1):
            timestamp = format_timestamp(history_start + _HISTORY_DURATION * coil_id / _COIL_COUNT)
            is_crowded = coil_id == CROWDED_COIL_ID
            event_count = _CROWDED_COIL_EVENT_COUNT if is_crowded else _ORDINARY_COIL_EVENT_COUNT
            [verdict] = rng.choices(("pass", "hold", "reject"), weights=(90, 9, 1))
            connection.execute(
                _INSERT_COIL,
                (coil_id, f"C{coil_id:05}", timestamp, context_json, verdict, event_count),
            )
            connection.executemany(
                _INSERT_EVENT, _generate_event_rows(rng, event_ids, coil_id, timestamp, event_count)
            )
        for face in _FACES:
            coverage = CameraCoverage(
                camera=face,
                face=face,
                mm_per_px=_PIXEL_SIZE_MM,
                row_pitch_mm=_PIXEL_SIZE_MM,
                end_row=_COIL_ROWS,
                inspected_rows=_COIL_ROWS,
                width_px=_WIDTH_PX,
                near_edge_mm=0,
                far_edge_mm=1250,
            )
            batch = WriteBatch(camera_coverage={(CROWDED_COIL_ID, face): coverage})
            save_batch(connection, batch, set())
            thumbnail_rows = (
                (CROWDED_COIL_ID, face, start_row, start_row + _THUMBNAIL_ROWS, thumbnail_jpeg)
                for start_row in range(0, _COIL_ROWS, _THUMBNAIL_ROWS)
            )
            connection.executemany(_INSERT_THUMBNAIL, thumbnail_rows)
        regrade_coil(connection, CROWDED_COIL_ID)


def _generate_event_rows(
    rng: random.Random, event_ids: Iterator[int], coil_id: int, timestamp: str, event_count: int
) -> Iterator[tuple[object, ...]]:
    """Yield the parameters of `_INSERT_EVENT` for events spread evenly along one coil."""
    class_names = rng.choices(list(_CLASS_WEIGHTS), list(_CLASS_WEIGHTS.values()), k=event_count)
    for index, class_name in enumerate(class_names):
        event_id = next(event_ids)
        face = rng.choice(_FACES)
        row_count = 40_000 if rng.random() < 0.001 else 80
        x0 = rng.randrange(2400)
        y0 = int((index + rng.random()) / event_count * (_COIL_ROWS - row_count))
        score = rng.random()
        crop_path = get_crop_path(event_id % _CROP_COUNT)
        yield event_id, coil_id, timestamp, face, class_name, score, crop_path, x0, y0, row_count
