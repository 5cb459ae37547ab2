"""Routes that return files: CSV exports and the coil report.

Each route's `name` is the stable part of its OpenAPI operation id.
"""

import asyncio
import codecs
import re
import sqlite3
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from datetime import timezone
from functools import partial
from typing import Annotated, Literal
from urllib.parse import quote
from zoneinfo import ZoneInfo

from fastapi import APIRouter, HTTPException, Query
from fastapi.responses import HTMLResponse, StreamingResponse
from pydantic import Field

from edge.application.application import Application
from edge.common.formatting import format_csv_lines
from edge.console.coil_report import CONTENT_SECURITY_POLICY, render_coil_report
from edge.console.dependencies import read_store, require_found
from edge.store.reader import get_coils_by_id, get_events_by_id
from edge.store.records import COIL_FIELDS, EVENT_FIELDS, flatten_coil_record
from edge.store.search import RecordId, SearchQuery, find_coil_ids, find_event_ids, get_coil_detail

MAX_CSV_ROWS = 100_000
_ROWS_PER_CHUNK = 250
_SLEEP_TO_WORK_RATIO = 2
"""Limits all CSV downloads together to one third of a CPU core."""

RecordFetcher = Callable[[sqlite3.Connection, Sequence[int]], Sequence[Mapping[str, object]]]
"""Returns the CSV rows for a list of record ids."""


class CsvExportQuery(SearchQuery):
    """A search whose matches are all exported, regardless of `last`."""

    decimal_separator: Literal["point", "comma"] = Field(
        "point", alias="decimal", description="With `comma`, cells are separated by `;`."
    )


def create_router(application: Application) -> APIRouter:
    router = APIRouter(prefix="/api", tags=["Downloads"])
    throttle_lock = asyncio.Lock()

    def create_csv_response(
        record_type: Literal["events", "coils"],
        record_ids: list[int],
        fetch_records: RecordFetcher,
        fields: Sequence[str],
        query: CsvExportQuery,
    ) -> StreamingResponse:
        if len(record_ids) > MAX_CSV_ROWS:
            raise HTTPException(
                413,
                f"more than {MAX_CSV_ROWS:,} {record_type} match: "
                f"narrow the search, or use edge-inspect {record_type} --format csv",
            )

        def format_chunk(start_index: int, db: sqlite3.Connection) -> bytes:
            records = fetch_records(db, record_ids[start_index : start_index + _ROWS_PER_CHUNK])
            header, *rows = format_csv_lines(
                records, fields, decimal_comma=query.decimal_separator == "comma"
            )
            lines = [header, *rows] if start_index == 0 else rows
            return "".join(lines).encode()

        async def generate_chunks() -> AsyncIterator[bytes]:
            yield codecs.BOM_UTF8
            # An export without records still has one chunk, for the header.
            for start_index in range(0, len(record_ids) or 1, _ROWS_PER_CHUNK):
                async with throttle_lock:
                    start_time = time.monotonic()
                    chunk = await read_store(application, partial(format_chunk, start_index))
                    await asyncio.sleep(_SLEEP_TO_WORK_RATIO * (time.monotonic() - start_time))
                yield chunk

        headers = _build_attachment_headers(f"{record_type}.csv")
        return StreamingResponse(generate_chunks(), headers=headers, media_type="text/csv")

    @router.get("/events.csv", name="events_csv")
    async def export_events(query: Annotated[CsvExportQuery, Query()]) -> StreamingResponse:
        """Export the matching events as CSV."""
        event_ids = await read_store(
            application, lambda db: find_event_ids(db, query, MAX_CSV_ROWS + 1)
        )
        return create_csv_response("events", event_ids, get_events_by_id, EVENT_FIELDS, query)

    @router.get("/coils.csv", name="coils_csv")
    async def export_coils(query: Annotated[CsvExportQuery, Query()]) -> StreamingResponse:
        """Export the matching coils as CSV."""
        coil_ids = await read_store(
            application, lambda db: find_coil_ids(db, query, MAX_CSV_ROWS + 1)
        )
        return create_csv_response("coils", coil_ids, _get_flattened_coils, COIL_FIELDS, query)

    @router.get("/coils/{coil_id}/report", name="report", response_class=HTMLResponse)
    async def download_report(
        coil_id: RecordId, zone_name: Annotated[str | None, Query(alias="zone")] = None
    ) -> HTMLResponse:
        """Get a self-contained HTML report. `zone` is its time zone, such as Europe/Oslo."""
        try:
            time_zone = ZoneInfo(zone_name) if zone_name else timezone.utc
        except (KeyError, ValueError, OSError) as error:
            raise HTTPException(
                422, f"zone: {zone_name!r} is not a time zone: use a name such as Europe/Oslo"
            ) from error
        class_names = application.get_status().model.class_names

        def render_response(db: sqlite3.Connection) -> HTMLResponse:
            coil = require_found(get_coil_detail(db, coil_id), f"coil {coil_id}")
            html = render_coil_report(db, application.config.data_dir, coil, time_zone, class_names)
            pass_suffix = f"-pass-{coil['pass']}" if coil["pass"] > 1 else ""
            headers = _build_attachment_headers(f"coil-{coil['coil']}{pass_suffix}.html")
            headers["Content-Security-Policy"] = CONTENT_SECURITY_POLICY
            return HTMLResponse(html, headers=headers)

        return await read_store(application, render_response)

    return router


def _get_flattened_coils(
    db: sqlite3.Connection, coil_ids: Sequence[int]
) -> list[dict[str, object]]:
    return [flatten_coil_record(coil) for coil in get_coils_by_id(db, coil_ids)]


def _build_attachment_headers(filename: str) -> dict[str, str]:
    safe_filename = quote(re.sub(r"[^\w.-]", "_", filename))
    return {"Content-Disposition": f"attachment; filename*=UTF-8''{safe_filename}"}
