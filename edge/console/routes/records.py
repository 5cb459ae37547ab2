"""Routes that read stored events, coils, maps, trends and the journal.

Each route's `name` is the stable part of its OpenAPI operation id.
"""

import sqlite3
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field
from typing_extensions import TypedDict

from edge.application.application import Application
from edge.common.annotation import get_class_color
from edge.console.dependencies import RequestModel, read_store, require_found
from edge.store.coil_map import CoilMap, MapAxes, get_coil_map, get_map_axes
from edge.store.journal import get_journal_entries
from edge.store.provenance import CoilProvenance, get_coil_provenance
from edge.store.reader import get_events_by_id
from edge.store.records import CoilSummary, EventDetail, EventRecord, JournalRecord
from edge.store.reviews import get_review_history
from edge.store.search import (
    MAX_PAGE_SIZE,
    HourlyTrend,
    RecordId,
    SearchQuery,
    find_coils,
    find_events,
    get_class_names,
    get_coil_detail,
    get_coil_name,
    get_hourly_trend,
)
from edge.store.strip_images import render_strip_jpeg

SearchParameters = Annotated[SearchQuery, Query()]

_MIN_SECTION_LENGTH = 1e-3


class SectionQuery(RequestModel):
    """A section of a coil, measured from the head in the map's `along` unit."""

    start: float = Field(0, alias="start", ge=0, le=1e12)
    end: float | None = Field(None, alias="end", ge=0, le=1e12)

    def resolve_range(self, axes: MapAxes) -> tuple[float, float]:
        """Return the start and end of a non-empty section, by default up to the coil's tail."""
        end = axes.length if self.end is None else self.end
        return self.start, max(end, self.start + _MIN_SECTION_LENGTH)


class MapQuery(SectionQuery):
    class_name: str | None = Field(None, alias="class")


class StripImageQuery(SectionQuery):
    lane: str = Field(alias="lane")


class DefectClassRecord(TypedDict):
    """A defect class and the CSS color in which the console draws it."""

    name: str
    colour: str


async def list_known_class_names(application: Application) -> list[str]:
    """Return the active model's classes, followed by any other classes in the store."""
    model_class_names = application.get_status().model.class_names
    stored_class_names = await read_store(application, get_class_names)
    return list(dict.fromkeys([*model_class_names, *stored_class_names]))


def create_router(application: Application) -> APIRouter:
    router = APIRouter(prefix="/api", tags=["Records"])

    @router.get("/events", name="list_events")
    async def list_events(search: SearchParameters) -> list[EventRecord]:
        """List the newest matching events, oldest first."""
        return await read_store(application, lambda db: find_events(db, search))

    @router.get("/events/{event_id}", name="read_event")
    async def read_event(event_id: RecordId) -> EventDetail:
        """Get one event with its review history."""

        def query_event(db: sqlite3.Connection) -> EventDetail:
            [event] = require_found(get_events_by_id(db, [event_id]) or None, f"defect {event_id}")
            return {**event, "reviews": get_review_history(db, event_id)}

        return await read_store(application, query_event)

    @router.get("/coils", name="list_coils")
    async def list_coils(search: SearchParameters) -> list[CoilSummary]:
        """List the newest matching coils, oldest first."""
        return await read_store(application, lambda db: find_coils(db, search))

    @router.get("/coils/{coil_id}", name="read_coil")
    async def read_coil(coil_id: RecordId) -> CoilProvenance:
        """Get one coil with all its verdicts, its setup and the journal entries during it."""

        def query_coil(db: sqlite3.Connection) -> CoilProvenance:
            coil = require_found(get_coil_detail(db, coil_id), f"coil {coil_id}")
            return get_coil_provenance(db, coil)

        return await read_store(application, query_coil)

    @router.get("/coils/{coil_id}/map", name="read_map")
    async def read_map(coil_id: RecordId, section: Annotated[MapQuery, Query()]) -> CoilMap:
        """Get the defects and gaps of a section. In dense areas, a mark represents `count`."""

        def query_map(db: sqlite3.Connection) -> CoilMap:
            axes = _require_map_axes(db, coil_id)
            start, end = section.resolve_range(axes)
            return get_coil_map(db, axes, start, end, section.class_name)

        return await read_store(application, query_map)

    @router.get("/coils/{coil_id}/strip.jpg", name="read_strip", response_class=Response)
    async def read_strip_image(
        coil_id: RecordId, section: Annotated[StripImageQuery, Query()]
    ) -> Response:
        """Get a downscaled image of one lane of the map."""

        def render_image(db: sqlite3.Connection) -> bytes:
            axes = _require_map_axes(db, coil_id)
            lane = require_found(section.lane if section.lane in axes.lanes else None, "such lane")
            start, end = section.resolve_range(axes)
            return render_strip_jpeg(db, axes, lane, start, end)

        return Response(await read_store(application, render_image), media_type="image/jpeg")

    @router.get("/trend", name="read_trend")
    async def read_trend(search: SearchParameters) -> HourlyTrend:
        """Get the number of defects of each class in each hour."""
        return await read_store(application, lambda db: get_hourly_trend(db, search))

    @router.get("/classes", name="list_classes")
    async def list_classes() -> list[DefectClassRecord]:
        """List the model's classes, followed by any other classes in the store."""
        class_names = await list_known_class_names(application)
        return [
            {"name": name, "colour": get_class_color(index)}
            for index, name in enumerate(class_names)
        ]

    @router.get("/journal", name="read_journal")
    async def read_journal(
        limit: Annotated[int, Query(alias="last", ge=1, le=MAX_PAGE_SIZE)] = 50,
    ) -> list[JournalRecord]:
        """List the newest journal entries, oldest first."""
        return await read_store(application, lambda db: get_journal_entries(db, limit))

    return router


def _require_map_axes(db: sqlite3.Connection, coil_id: int) -> MapAxes:
    """Return a coil's map axes, or raise a 404 error if the coil is not in the store."""
    require_found(get_coil_name(db, coil_id), f"coil {coil_id}")
    return get_map_axes(db, coil_id)
