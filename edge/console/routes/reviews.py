"""Routes that review defects, add missed ones and lock coils.

Each route's `name` is the stable part of its OpenAPI operation id.
"""

import asyncio
import sqlite3
import statistics
from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter
from pydantic import Field, model_validator
from typing_extensions import TypedDict

from edge.application.application import Application
from edge.common.errors import UserError
from edge.common.geometry import BoundingBox, pad_box
from edge.console.auth import require_right
from edge.console.crop_clustering import group_similar_events
from edge.console.dependencies import RequestModel, read_store, require_found, write_store
from edge.console.live_feed import LiveFeed, PausedView
from edge.console.routes.records import SearchParameters, list_known_class_names
from edge.domain.line_signal import PrintableName
from edge.store import reviews
from edge.store.crops import write_crops
from edge.store.records import EventRecord, ReviewResult
from edge.store.search import RecordId, find_events
from edge.strip.position.calibration import find_drive_edge_px, to_coil_region
from edge.strip.quality.image_analysis import analyze_image
from edge.strip.tracking.event_tracker import TRAINING_MARGIN_PX, Event

MAX_EVENTS_PER_REVIEW = 500
_MIN_BOX_SIZE_PX = 2
_EDGE_SEARCH_ROWS = 256

ReviewerName = Annotated[str, require_right("judge")]
PixelCoordinate = Annotated[int, Field(ge=-(1 << 20), le=1 << 50)]
BoxCoordinates = tuple[PixelCoordinate, PixelCoordinate, PixelCoordinate, PixelCoordinate]


class NoteRequest(RequestModel):
    note: str | None = Field(
        None, alias="note", max_length=1000, description="Required to lift a hold."
    )


class ReviewRequest(NoteRequest):
    event_ids: list[RecordId] = Field(
        alias="events", min_length=1, max_length=MAX_EVENTS_PER_REVIEW
    )
    review: reviews.Review = Field("confirmed", alias="review")
    class_name: PrintableName | None = Field(
        None, alias="class", description="The corrected class, which may be a new one."
    )
    box_px: BoxCoordinates | None = Field(
        None, alias="box_px", description="The corrected box of a single event, inside its crop."
    )

    @model_validator(mode="after")
    def _validate_single_event_for_box(self) -> "ReviewRequest":
        if self.box_px and len(self.event_ids) > 1:
            raise ValueError(f"box_px applies to one event, but events has {len(self.event_ids)}")
        return self


class PauseRequest(RequestModel):
    run_id: RecordId = Field(alias="run", description="A `run` value from /api/live.")


class PauseResponse(TypedDict):
    """The id of the paused view, to pass when adding a missed defect."""

    paused: int


class MissedDefectRequest(NoteRequest):
    paused_view_id: RecordId = Field(alias="paused")
    class_name: PrintableName = Field(alias="class")
    box_px: BoxCoordinates = Field(alias="box_px")


class LockRequest(RequestModel):
    is_locked: bool = Field(alias="locked")


def create_router(application: Application, live_feed: LiveFeed) -> APIRouter:
    router = APIRouter(prefix="/api", tags=["Review"])

    async def save_review(
        action: str, reviewer: str, write_review: Callable[[sqlite3.Connection], ReviewResult]
    ) -> ReviewResult:
        result = await write_store(application, write_review)
        application.commands.journal.record_entry(action, reviewer, _format_review_result(result))
        return result

    @router.post("/reviews", name="judge")
    async def review_events(reviewer: ReviewerName, request: ReviewRequest) -> ReviewResult:
        """Confirm, accept, dismiss or reclassify events, or correct one's box, and regrade."""
        author = reviews.Author(reviewer, request.note or None)
        class_name = None
        if request.class_name:
            class_name = await _resolve_class_name(application, request.class_name)
        return await save_review(
            "review",
            reviewer,
            lambda db: reviews.review_events(
                db, request.event_ids, author, request.review, class_name, request.box_px
            ),
        )

    @router.post("/reviews/{action}/undo", name="undo")
    async def undo_review(
        reviewer: ReviewerName, action: RecordId, request: NoteRequest | None = None
    ) -> ReviewResult:
        """Restore the events of a review action. The action and its undo stay in the history."""
        note = request.note if request else None
        author = reviews.Author(reviewer, note or None)
        return await save_review(
            "undo review", reviewer, lambda db: reviews.undo_review(db, action, author)
        )

    @router.post("/live/pause", name="pause")
    async def pause_live_view(_: ReviewerName, request: PauseRequest) -> PauseResponse:
        """Keep the displayed rows at full resolution, so that a missed defect can be marked."""
        return {"paused": await asyncio.to_thread(live_feed.pause_run, request.run_id)}

    @router.post("/events", name="add_missed")
    async def add_missed_event(
        reviewer: ReviewerName, request: MissedDefectRequest
    ) -> ReviewResult:
        """Record a defect that the model missed. It is graded like any other."""
        author = reviews.Author(reviewer, request.note or None)
        paused_view = live_feed.get_paused_view(request.paused_view_id)
        class_name = await _resolve_class_name(application, request.class_name)
        event_id = application.id_allocator.allocate_event_id()
        event = _create_missed_event(event_id, paused_view, class_name, request.box_px)

        def save_event(db: sqlite3.Connection) -> ReviewResult:
            result = reviews.add_missed_event(db, event, author)
            # The crop is written last, so that a refusal leaves no file, but before the commit.
            assert event.crop is not None
            write_crops(application.config.data_dir, {event.id: event.crop})
            return result

        return await save_review("add defect", reviewer, save_event)

    @router.get("/groups", name="list_groups")
    async def list_event_groups(search: SearchParameters) -> list[list[EventRecord]]:
        """List the same events as /api/events, grouped by the similarity of their crops."""
        data_dir = application.config.data_dir
        return await read_store(
            application, lambda db: group_similar_events(find_events(db, search), data_dir)
        )

    @router.post("/coils/{coil_id}/lock", name="lock", status_code=204)
    async def set_coil_lock(
        reviewer: ReviewerName, coil_id: RecordId, request: LockRequest
    ) -> None:
        """Protect a coil's records and images from retention, or remove that protection."""
        coil_name = await write_store(
            application, lambda db: reviews.set_coil_locked(db, coil_id, request.is_locked)
        )
        coil_name = require_found(coil_name, f"coil {coil_id}")
        action = "lock" if request.is_locked else "unlock"
        application.commands.journal.record_entry(action, reviewer, coil_name)

    return router


def _format_review_result(result: ReviewResult) -> str:
    descriptions = [f"review action {result['action']} on {len(result['events'])} defect(s)"]
    descriptions += [
        f"{coil['coil']}: {coil['was']} -> {coil['verdict']}" for coil in result["coils"]
    ]
    return "; ".join(descriptions)


async def _resolve_class_name(application: Application, name: str) -> str:
    """Return the known class that differs from `name` only in case and separators, or `name`.

    For example, `Rolled in scale` becomes `rolled-in_scale`, not a new class that no rule matches.
    """
    known_names = await list_known_class_names(application)
    if name in known_names:
        return name
    for known_name in known_names:
        if _normalize_class_name(known_name) == _normalize_class_name(name):
            return known_name
    return name


def _normalize_class_name(name: str) -> str:
    return "".join(character for character in name.casefold() if character not in " _-")


def _create_missed_event(
    event_id: int, paused_view: PausedView, class_name: str, drawn_box: BoundingBox
) -> Event:
    """Create a closed event from a box, in camera columns and coil rows, on a paused view."""
    camera_config = paused_view.camera.settings
    row_buffer = paused_view.scene.row_buffer
    x0, y0, x1, y1 = box = row_buffer.clip_box(drawn_box)
    if min(x1 - x0, y1 - y0) < _MIN_BOX_SIZE_PX:
        raise UserError(
            f"box_px {list(drawn_box)} must cover at least {_MIN_BOX_SIZE_PX} x "
            f"{_MIN_BOX_SIZE_PX} pixels of the paused image"
        )
    crop_box = row_buffer.clip_box(pad_box(box, TRAINING_MARGIN_PX))

    # The scene's edges belong to later rows and the strip moves sideways, so measure them here.
    _, _, image_width_px, _ = row_buffer.bounds
    edge_search_box = (0, y0 - _EDGE_SEARCH_ROWS, image_width_px, y1 + _EDGE_SEARCH_ROWS)
    edge_rows = row_buffer.extract_crop(row_buffer.clip_box(edge_search_box))
    edges = analyze_image(edge_rows, min_brightness=camera_config.min_brightness).strip_edges
    median_edges = statistics.median_high(edges.left), statistics.median_low(edges.right)
    drive_edge_px = find_drive_edge_px(camera_config, image_width_px, median_edges)
    return Event(
        id=event_id,
        coil_id=paused_view.scene.coil.id,
        camera=camera_config.name,
        face=camera_config.face,
        model="person",
        model_digest="",
        class_name=class_name,
        state="closed",
        score=1,
        box_px=box,
        focus_px=box,
        crop_px=crop_box,
        region=to_coil_region(box, 0, paused_view.camera.calibration, camera_config, drive_edge_px),
        crop=row_buffer.extract_crop(crop_box),
    )
