"""Assembles the FastAPI application from its routes, static files and error handlers."""

import asyncio
import threading
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse, Response
from fastapi.staticfiles import StaticFiles
from starlette.types import Scope

from edge.application.application import Application
from edge.application.journal import JournaledError
from edge.common.errors import UserError, escape_unprintable
from edge.console.live_feed import LiveFeed
from edge.console.refusal_journal import IS_JOURNALED_KEY
from edge.console.routes import controls, downloads, live, models, records, reviews, system
from edge.store.database import StoreError
from edge.store.reviews import NoteRequiredError

_STATIC_DIRECTORY = Path(__file__).parent / "static"


class _CropFiles(StaticFiles):
    """Serves crop images, which the store replaces while their defects grow.

    A file is read in one operation, so that its content matches its length. It is cacheable only
    if the URL identifies one version of the crop with the `at` parameter.
    """

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        if not isinstance(response, FileResponse):
            return response
        try:
            jpeg = await asyncio.to_thread(Path(response.path).read_bytes)
        except FileNotFoundError as error:
            raise HTTPException(404, "retention has deleted that crop") from error
        is_versioned = scope["query_string"].startswith(b"at=")
        headers = {"Cache-Control": "private, max-age=600"} if is_versioned else None
        return Response(jpeg, headers=headers, media_type="image/jpeg")


def create_app(application: Application, shutdown_event: threading.Event) -> FastAPI:
    """Create the console. Setting `shutdown_event` ends its open MJPEG streams."""
    app = FastAPI(
        title="Edge Inspect",
        version=version("edge-inspect"),
        openapi_url="/api/openapi.json",
        # FastAPI's documentation pages load their scripts from the internet.
        docs_url=None,
        redoc_url=None,
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
    )
    camera_names = [camera.name for camera in application.config.cameras]
    live_feed = LiveFeed(camera_names, application.get_camera_status)
    for router in (
        live.create_router(application, live_feed, shutdown_event),
        controls.create_router(application),
        downloads.create_router(application),
        records.create_router(application),
        reviews.create_router(application, live_feed),
        system.create_router(application),
        models.create_router(application),
    ):
        app.include_router(router)
    app.exception_handler(UserError)(_handle_user_error)
    app.exception_handler(RequestValidationError)(_handle_validation_error)

    @app.get("/", include_in_schema=False)
    async def get_index_page() -> FileResponse:
        return FileResponse(_STATIC_DIRECTORY / "index.html")

    app.mount("/static", StaticFiles(directory=_STATIC_DIRECTORY))
    app.mount("/crops", _CropFiles(directory=application.config.data_dir / "crops"))
    return app


async def _handle_user_error(request: Request, error: UserError) -> JSONResponse:
    request.scope[IS_JOURNALED_KEY] = isinstance(error, JournaledError)
    body: dict[str, object] = {"detail": escape_unprintable(str(error))}
    if isinstance(error, NoteRequiredError):
        body["needs_note"] = True
    return JSONResponse(body, status_code=503 if isinstance(error, StoreError) else 409)


async def _handle_validation_error(_: Request, error: RequestValidationError) -> JSONResponse:
    """Report only the first error, as one line of the form `field: reason`."""
    first_error = error.errors()[0]
    request_part, *field_path = first_error["loc"]
    field_name = ".".join(key for key in field_path if isinstance(key, str)) or request_part
    reason = first_error["msg"].removeprefix("Value error, ")
    if isinstance(first_error.get("input"), bytes):
        reason = "send it as Content-Type: application/json"
    return JSONResponse({"detail": escape_unprintable(f"{field_name}: {reason}")}, status_code=422)
