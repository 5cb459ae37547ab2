"""The daemon side of the control socket, which passes typed requests to the application."""

import contextlib
import logging
import os
import socket
import socketserver
import threading
from collections.abc import Iterable, Iterator
from multiprocessing.connection import Connection
from typing import Any

from pydantic import TypeAdapter, ValidationError

from edge.application.application import Application
from edge.application.journal import JournaledError
from edge.capture.recording import CoilEntry, LossEntry
from edge.capture.recording_writer import RecordingItem
from edge.common.errors import UserError, suggest_choice
from edge.common.types import GrayImage
from edge.config.recording_header import RecordingHeader
from edge.control.frame_stream import send_frame_stream
from edge.control.protocol import (
    ActivateModelRequest,
    ControlRequest,
    ListModelsRequest,
    RecordRequest,
    RollBackModelRequest,
    get_peer_uid,
    get_socket_address,
    receive_message,
    send_message,
)
from edge.domain.frames import FrameLoss
from edge.domain.source_spec import ScanMode
from edge.strip.position.calibration import resolve_calibration
from edge.strip.position.coil_segmenter import CoilStarted

log = logging.getLogger(__name__)

_REQUEST_ADAPTER: TypeAdapter[ControlRequest] = TypeAdapter(ControlRequest)
_DRAIN_TIMEOUT_S = 5
"""How long shutdown waits for open requests, such as a recording that is sending its last rows."""


@contextlib.contextmanager
def run_control_server(application: Application) -> Iterator[None]:
    """Serve requests until the block ends. If the socket cannot be bound, only log a warning."""
    try:
        server = _ControlServer(application)
    except OSError as error:
        log.warning(
            "cannot bind the control socket (%s): the models and record commands cannot reach "
            "this daemon",
            error.strerror,
        )
        yield
        return
    with server:
        thread = threading.Thread(target=server.serve_until_stopped, name="control")
        thread.start()
        try:
            yield
        finally:
            server.request_stop()
            thread.join()


class _ControlServer(socketserver.ThreadingUnixStreamServer):
    # A client that never sends its request must not prevent the daemon from exiting.
    daemon_threads = True
    request_queue_size = 128
    timeout = 1

    def __init__(self, application: Application) -> None:
        self.application = application
        self._stop_event = threading.Event()
        self._request_finished = threading.Condition()
        self._open_request_count = 0
        super().__init__(get_socket_address(application.config.data_dir), _ControlRequestHandler)

    def serve_until_stopped(self) -> None:
        # Unlike `serve_forever`, this loop can be stopped without waiting for a poll interval.
        while not self._stop_event.is_set():
            self.handle_request()
        with self._request_finished:
            self._request_finished.wait_for(lambda: not self._open_request_count, _DRAIN_TIMEOUT_S)

    def request_stop(self) -> None:
        self._stop_event.set()
        # A connection wakes the serving thread, and `verify_request` then discards it.
        with socket.socket(socket.AF_UNIX) as wakeup_socket:
            wakeup_socket.connect_ex(self.socket.getsockname())

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return not self._stop_event.is_set()

    def process_request(self, request: Any, client_address: Any) -> None:
        with self._request_finished:
            super().process_request(request, client_address)
            self._open_request_count += 1

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        try:
            super().process_request_thread(request, client_address)
        finally:
            with self._request_finished:
                self._open_request_count -= 1
                self._request_finished.notify_all()


class _ControlRequestHandler(socketserver.BaseRequestHandler):
    server: _ControlServer

    def handle(self) -> None:
        application, client_uid = self.server.application, get_peer_uid(self.request)
        peer_name = f"uid {client_uid}"
        with Connection(self.request.detach()) as connection, contextlib.suppress(ConnectionError):
            try:
                # Read first, so that a rejected client gets the reason instead of a broken pipe.
                message = receive_message(connection)
                if client_uid not in (0, os.geteuid()):
                    raise UserError("only root and the daemon's user may do that: use sudo")
                _dispatch_request(application, _parse_request(message), connection, peer_name)
            except (UserError, OSError) as error:
                if not isinstance(error, JournaledError | ConnectionError):
                    reason = f"control socket: {error}"
                    application.commands.journal.record_refusal(peer_name, "request", reason)
                send_message(connection, {"error": str(error)})


def _parse_request(message: dict[str, Any]) -> ControlRequest:
    try:
        return _REQUEST_ADAPTER.validate_python(message)
    except ValidationError as error:
        raise UserError(
            "the daemon is from another release and does not support this request: restart it"
        ) from error


def _dispatch_request(
    application: Application, request: ControlRequest, connection: Connection, peer_name: str
) -> None:
    commands = application.commands
    match request:
        case ListModelsRequest():
            listings = [listing.to_dict() for listing in application.list_models()]
            send_message(connection, {"models": listings})
        case ActivateModelRequest():
            messages = commands.activate_model(
                request.actor, request.bundle_name, request.product, relearn=request.relearn
            )
            send_message(connection, {"said": messages})
        case RollBackModelRequest():
            messages = commands.roll_back_model(request.actor, request.product)
            send_message(connection, {"said": messages})
        case RecordRequest():
            _stream_camera(application, request.camera_name, connection, peer_name)


def _stream_camera(
    application: Application, camera_name: str | None, connection: Connection, actor: str
) -> None:
    """Send a camera's frames until the source ends or the client disconnects."""
    camera_names = [camera.name for camera in application.config.cameras]
    if camera_name is None:
        camera_name = camera_names[0]
    elif camera_name not in camera_names:
        hint = suggest_choice(camera_name, camera_names)
        raise UserError(f"there is no camera {camera_name!r}: {hint}")
    application.commands.journal.record_entry("record", actor, f"camera {camera_name}")
    camera = application.get_camera_status(camera_name)
    # A recording keeps the camera's own pixels, whereas the status may describe resampled ones.
    settings = application.config.cameras[camera_names.index(camera_name)]
    calibration = resolve_calibration(settings, application.config.line, camera.mode, is_live=True)
    header = RecordingHeader.from_camera_config(
        settings, camera.mode, calibration.row_pitch_mm, None
    )
    with application.subscribe_to_frames(camera_name) as subscription:
        send_frame_stream(connection, header, _to_recording_items(subscription, camera.mode))


def _to_recording_items(
    subscription: Iterable[GrayImage | FrameLoss | CoilStarted | None], mode: ScanMode
) -> Iterator[RecordingItem | None]:
    for item in subscription:
        if isinstance(item, FrameLoss):
            yield LossEntry(lost=item)
        elif isinstance(item, CoilStarted):
            yield CoilEntry(coil=item.coil.name, product=item.coil.product)
            # Recording the earlier rows as lost preserves row indices and the window grid.
            if item.start_row and mode == "line":
                detail = "this passed before the recording began"
                yield LossEntry(lost=FrameLoss("dropped", detail, item.start_row))
        else:
            yield item
