"""Helpers that fill a store with records, without a camera or a detector."""

import numpy as np

from edge.config import Product
from edge.domain.camera_coverage import CameraCoverage
from edge.store.write_batch import CoilUpdate, WriteBatch
from edge.store.writer import open_store
from edge.strip.grading.context import GradingContext
from edge.strip.position.calibration import CoilRegion
from edge.strip.tracking.event_tracker import Event

DEFAULT_BOX = (1, 2, 3, 4)
DEFAULT_CROP = np.full((8, 9), 77, np.uint8)
DEFAULT_COVERAGE = CameraCoverage(
    camera="top",
    face="top",
    mm_per_px=1,
    row_pitch_mm=1,
    end_row=100_000,
    inspected_rows=100_000,
    width_px=1500,
    near_edge_mm=100,
    far_edge_mm=1350,
)
"""A fully inspected coil of 100 m at 1 mm per pixel, with the drive-side edge in column 100."""

NO_SCRATCHES_RULES = [{"classes": ["scratches"]}]


def open_writer(data_dir, retention=None, **options):
    """Open a store and return only its writer."""
    writer, _, _ = open_store(data_dir, retention, **options)
    return writer


def run_store_task(store, task, *arguments):
    """Run `task(db, *arguments)` on the writer's thread, and return its result."""
    return store.submit_task(lambda db: task(db, *arguments)).result()


def make_event(event_id, coil_id, **fields):
    """Create a closed scratch event, with `fields` replacing the defaults."""
    default_event = Event(
        id=event_id,
        coil_id=coil_id,
        camera="top",
        face="top",
        model="net",
        model_digest="abc",
        class_name="scratches",
        state="closed",
        score=0.5,
        box_px=DEFAULT_BOX,
        focus_px=DEFAULT_BOX,
        crop_px=DEFAULT_BOX,
        region=CoilRegion(),
        crop=DEFAULT_CROP,
    )
    return default_event._replace(**fields)


def make_event_fields(start_m, class_name="scratches", length_m=0.1, across_mm=300, **fields):
    """Return the fields of a 20 mm wide event on `DEFAULT_COVERAGE`, for `save_coil`."""
    x0, y0, y1 = 100 + across_mm, round(1000 * start_m), round(1000 * (start_m + length_m))
    region = CoilRegion(start_m, start_m + length_m, across_mm, across_mm + 20, 20_000 * length_m)
    return {
        "class_name": class_name,
        "box_px": (x0, y0, x0 + 20, y1),
        "focus_px": (x0, y0, x0 + 20, y0 + 100),
        "crop_px": (x0 - 64, y0 - 64, x0 + 84, y0 + 164),
        "region": region,
        **fields,
    }


def save_coil(
    store, events=(), *, name=None, rules=None, gaps=(), coverage=DEFAULT_COVERAGE, end=True
):
    """Submit a coil to a store writer, and return the coil's id.

    Args:
        store: The writer.
        events: For each event, the fields that differ from those of `make_event`.
        name: The coil's name. Without it, the coil is an unnamed run.
        rules: The product's grading rules, as in the config.
        gaps: The camera's gaps.
        coverage: The coverage of the coil's only camera.
        end: Whether to close and grade the coil.
    """
    # Sharing the writer's allocator avoids conflicts with a pipeline that uses the same store.
    id_allocator = store._id_allocator
    coil_id = id_allocator.allocate_coil_id()
    product = None if rules is None else Product.model_validate({"rules": rules})
    context = GradingContext(product="default", rules=product, models=["net abc"])
    kind = "named" if name else "run"
    batch = WriteBatch(
        coils={coil_id: CoilUpdate(coil_id, name or f"run-{coil_id}", kind, context, None)},
        camera_coverage={(coil_id, coverage.camera): coverage},
        ended_coil_ids=[coil_id] if end else [],
    )
    camera_fields = {"camera": coverage.camera, "face": coverage.face}
    batch.add_events(
        make_event(id_allocator.allocate_event_id(), coil_id, **camera_fields | fields)
        for fields in events
    )
    for gap in gaps:
        batch.add_gap(id_allocator.allocate_gap_id(), coil_id, coverage.camera, gap)
    store.submit_batch(batch)
    return coil_id
