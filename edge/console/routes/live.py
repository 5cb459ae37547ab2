"""Routes that show the line's current state: health, status, the live view and the MJPEG stream."""

import asyncio
import contextlib
import math
import sqlite3
import threading
import time
from collections.abc import AsyncIterator
from functools import partial
from typing import Annotated, NamedTuple

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import StreamingResponse

from edge.application.application import Application
from edge.common.annotation import get_class_color
from edge.common.errors import UserError
from edge.console.auth import User
from edge.console.dependencies import read_store, require_found
from edge.console.live_feed import LiveFeed
from edge.console.overlay import FRAME_INTERVAL_S, OverlayRenderer
from edge.console.schemas.live import LiveResponse, RecentCoil
from edge.console.schemas.status import (
    AlarmSummary,
    CameraSummary,
    ClassSummary,
    HealthResponse,
    ShelvedClassSummary,
    StatusResponse,
    UserSummary,
)
from edge.store.records import EventRecord
from edge.store.search import RecordId, SearchQuery, find_coils, find_events

MAX_VIEWERS = 16
_RECENT_EVENT_COUNT = 12
_RECENT_COIL_COUNT = 4
_RECENT_RECORDS_TTL_S = 0.7
"""One store query serves every live view for this long."""


class _RecentRecords(NamedTuple):
    events: list[EventRecord]
    coils: list[RecentCoil]


def create_router(
    application: Application, live_feed: LiveFeed, shutdown_event: threading.Event
) -> APIRouter:
    router = APIRouter(tags=["Live"])
    renderers = {
        camera.name: OverlayRenderer(partial(application.get_camera_status, camera.name))
        for camera in application.config.cameras
    }
    first_camera_name = application.config.cameras[0].name
    viewer_count = 0
    recent_records = _RecentRecords([], [])
    recent_records_time = -math.inf

    @router.get(
        "/healthz", operation_id="healthz_healthz_get", responses={503: {"model": HealthResponse}}
    )
    async def get_health(response: Response) -> HealthResponse:
        """Respond with 200 while inspecting or idle for a valid reason, and with 503 otherwise."""
        status = application.get_status()
        response.status_code = 200 if status.health.is_healthy else 503
        return HealthResponse(
            state=status.health.state, reason=status.health.reason, problems=list(status.problems)
        )

    @router.get("/api/status", operation_id="read_status_api_status_get")
    async def get_status(request: Request) -> StatusResponse:
        """Return the health, alarms, line speed, current coil and the caller's rights."""
        frame_count = sum(renderer.rendered_frame_count for renderer in renderers.values())
        return _build_status_response(application, request.user, viewer_count, frame_count)

    @router.get("/api/live", operation_id="read_live_api_live_get")
    async def get_live_update(
        after_slice_id: Annotated[RecordId, Query(alias="after")] = 0,
    ) -> LiveResponse:
        """Return each camera's detections and slices with IDs above `after`, and recent records."""
        nonlocal recent_records, recent_records_time
        if time.monotonic() - recent_records_time > _RECENT_RECORDS_TTL_S:
            recent_records_time = time.monotonic()
            with contextlib.suppress(UserError):  # The strip is shown even if the store has failed.
                recent_records = await read_store(application, _query_recent_records)
        cameras = await asyncio.to_thread(live_feed.get_updates, after_slice_id)
        return LiveResponse(
            cameras=cameras, events=recent_records.events, coils=recent_records.coils
        )

    async def generate_mjpeg_parts(renderer: OverlayRenderer) -> AsyncIterator[bytes]:
        nonlocal viewer_count
        viewer_count += 1
        try:
            sent_jpeg = None
            yield b"--frame\r\n"
            while not shutdown_event.is_set():
                # The next frame is chosen only after the previous one has been sent, so a slow
                # viewer skips frames and nothing is queued.
                await asyncio.sleep(FRAME_INTERVAL_S)
                if renderer.is_update_due:
                    jpeg = await asyncio.to_thread(renderer.update_jpeg)
                else:
                    jpeg = renderer.latest_jpeg
                if jpeg is not None and jpeg is not sent_jpeg:
                    header = b"Content-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
                    # Browsers show a part only after they have received the next boundary.
                    yield header + jpeg + b"\r\n--frame\r\n"
                    sent_jpeg = jpeg
        finally:
            viewer_count -= 1

    @router.get("/stream.mjpg", operation_id="stream_stream_mjpg_get")
    async def stream_mjpeg(
        camera_name: Annotated[str, Query(alias="camera")] = first_camera_name,
    ) -> StreamingResponse:
        """Stream the strip with labeled bounding boxes, as Motion JPEG."""
        if viewer_count >= MAX_VIEWERS:
            raise HTTPException(503, f"the stream has reached its limit of {MAX_VIEWERS} viewers")
        renderer = require_found(renderers.get(camera_name), f"camera {camera_name!r}")
        return StreamingResponse(
            generate_mjpeg_parts(renderer), media_type="multipart/x-mixed-replace; boundary=frame"
        )

    return router


def _query_recent_records(db: sqlite3.Connection) -> _RecentRecords:
    coils = [
        RecentCoil(
            id=coil["id"],
            coil_name=coil["coil"],
            kind=coil["kind"],
            verdict=coil["verdict"],
            outlook=coil["outlook"],
            event_counts=coil["classes"],
        )
        for coil in find_coils(db, SearchQuery(last=_RECENT_COIL_COUNT))
    ]
    return _RecentRecords(find_events(db, SearchQuery(last=_RECENT_EVENT_COUNT)), coils)


def _build_status_response(
    application: Application, user: User, viewer_count: int, rendered_frame_count: int
) -> StatusResponse:
    status = application.get_status()
    cameras, coil = status.cameras, status.coil
    coil_lengths_m = [
        camera.length_m
        for camera in cameras
        if camera.coil_id == coil.id and camera.length_m is not None
    ]
    return StatusResponse(
        state=status.health.state,
        reason=status.health.reason,
        problems=list(status.problems),
        first_camera_name=cameras[0].settings.name,
        first_camera_mode=cameras[0].mode,
        cameras=[CameraSummary.from_snapshot(camera) for camera in cameras],
        coil_name=coil.name,
        coil_id=coil.id,
        coil_kind=coil.kind,
        product=coil.product,
        products=list(application.config.products),
        length_m=max(coil_lengths_m, default=None),
        speed_m_min=None if status.speed_m_s is None else status.speed_m_s * 60,
        model=status.model.name,
        runtime=status.model.runtime_name,
        inspected_pixel_count=sum(camera.inspected_pixel_count for camera in cameras),
        gap_count=sum(sum(camera.gap_counts.values()) for camera in cameras),
        classes=[
            ClassSummary(
                name=class_name,
                color=get_class_color(class_id),
                event_count=status.coil_event_counts.get(class_name, 0),
            )
            for class_id, class_name in enumerate(status.model.class_names)
        ],
        alarms=[
            AlarmSummary(
                number=alarm.number,
                kind=alarm.kind,
                text=alarm.text,
                time=alarm.time,
                event_id=alarm.event,
            )
            for alarm in status.alarms
        ],
        shelved_classes=[
            ShelvedClassSummary(
                class_name=shelved.class_name,
                remaining_s=round(shelved.remaining_s),
                actor=shelved.actor,
            )
            for shelved in status.shelved_classes
        ],
        viewer_count=viewer_count,
        rendered_frame_count=rendered_frame_count,
        user=UserSummary(name=user.name, rights=list(user.rights)),
    )
